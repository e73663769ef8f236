"""How many channels the stars support, judged by how well hidden abundances are predicted."""

from itertools import compress

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.coefficients import ScreenedStars, draw_shuffle_seed, solve
from nmf_core.channels.descent import Objective, descend, unit_sum
from nmf_core.channels.least_squares import LANES, Blocks, pack, unpack
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.support import Support, Verdict
from nmf_core.errors import InputError
from nmf_core.limits import SPARE_ELEMENTS
from nmf_core.parallel import ProgressReporter, silent, thread_map

_MIN_TEST_STARS = 30
MAX_SQUARE = 25
_OFFSET_RANGE = 10.0
"""How far below a star's lowest abundance its free offset can lie, in dex."""
_MARGIN = 0.05
"""A real but weak channel, which few elements show, can raise the held-out error by this share."""
_STARS_PER_HALF = 4096
_STARS_TO_SCORE_DIRECTLY = 16_384
"""Patterns learned on this many stars depend too little on any test star to favour it."""
_QUICK_STARTS = 3
_STARS_PER_START = 1024
_FIRST_MAX_CHANNELS = 5


class SupportTest:
    """Judges models of one set of stars against quick fits with other numbers of channels.

    The other fits run from M = 1 to two beyond the best, and are made once. So a model gets the
    same verdict whichever other models are fitted beside it.

    Parameters
    ----------
    stars : Measurements
        The corrected training stars, in the elements of the models.
    error_floor : float
        Smaller errors are raised to this, in dex.
    global_offset : float or None
        What the global shift subtracts; None for the per-star shift.
    seed : int
        Decides the split of the stars, and the starts.
    """

    def __init__(
        self, stars: Measurements, error_floor: float, global_offset: float | None, seed: int
    ) -> None:
        self._global_offset, self._seed = global_offset, seed
        shuffled = ScreenedStars(
            stars, 1, error_floor, draw_shuffle_seed(np.random.default_rng(seed))
        ).rows
        abundances, sigma = stars.read(shuffled[: 2 * _STARS_PER_HALF])
        measured = is_measured(abundances, sigma)
        abundances, sigma = np.where(measured, abundances, np.nan), np.maximum(sigma, error_floor)
        half = len(abundances) // 2
        first, second = (
            Measurements.of(abundances[part], sigma[part])
            for part in (slice(half), slice(half, None))
        )
        self._is_large = len(shuffled) >= _STARS_TO_SCORE_DIRECTLY
        # Few stars give noisy patterns, so each half is used for both training and testing.
        self._folds = [(second, first)] if self._is_large else [(second, first), (first, second)]
        self._max_channels = int(np.median(measured.sum(axis=1))) - SPARE_ELEMENTS
        self._other_fits: dict[int, Floats] = {}

    def judge(self, patterns: Floats, reporter: ProgressReporter) -> Support:
        """Compare the held-out error of `patterns`, (M, elements), with that of other M."""
        n_channels = len(patterns)
        if self._is_large:
            own = held_out_squares(patterns, self._folds[0][1], reporter)
        else:
            own = self._cross_validate(n_channels, reporter, start=patterns)
        highest = _FIRST_MAX_CHANNELS
        while True:
            counts = [m for m in range(1, min(highest, self._max_channels) + 1) if m != n_channels]
            new = [m for m in reversed(counts) if m not in self._other_fits]
            squares = thread_map(lambda m: self._cross_validate(m, reporter), new)
            self._other_fits.update(zip(new, squares, strict=True))
            stacked = np.array([own, *(self._other_fits[m] for m in counts)])
            if (test_stars := _count_common_stars(stacked)) < _MIN_TEST_STARS:
                return Support(verdict="too few stars", test_stars=test_stars)
            scores = compare_scores(stacked)
            best = [n_channels, *counts][int(scores["held_out"].argmin())]
            if highest >= best + 2:
                break
            highest = best + 2
        wrong: Verdict = "too many channels" if best < n_channels else "too few channels"
        return Support(
            verdict="supported" if scores["supported"][0] else wrong,
            test_stars=test_stars,
            best=best,
            supported=tuple(sorted(compress([n_channels, *counts], scores["supported"]))),
            held_out=round(float(scores["held_out"][0]), 3),
            best_held_out=round(float(scores["held_out"].min()), 3),
        )

    def _cross_validate(
        self, n_channels: int, reporter: ProgressReporter, start: Floats | None = None
    ) -> Floats:
        """Return the `held_out_squares` of loose fits to the other half, from `start` if given."""
        squares = []
        for train, test in self._folds:
            blocks = ScreenedStars(train, n_channels, 0.0).blocks(self._global_offset)
            if not len(blocks):
                squares.append(np.full(test.shape, np.nan))
                continue
            first = self._best_start(blocks, n_channels, reporter) if start is None else start
            fit = descend(
                Objective(blocks, n_channels, reporter), first, tolerance=1e-4, damping=1e-4
            )
            squares.append(held_out_squares(fit.patterns, test, reporter))
        return np.concatenate(squares)

    def _best_start(self, blocks: Blocks, n_channels: int, reporter: ProgressReporter) -> Floats:
        rng = np.random.default_rng([self._seed, n_channels])
        objective = Objective(blocks[: _STARS_PER_START // LANES], n_channels, reporter)
        starts = rng.random((_QUICK_STARTS, n_channels, blocks.values.shape[1]))
        minima = (descend(objective, unit_sum(s), tolerance=1e-3, damping=1e-2) for s in starts)
        return min(minima, key=lambda minimum: minimum.loss).patterns


def held_out_squares(patterns: Floats, stars: Measurements, reporter: ProgressReporter) -> Floats:
    """Return min(z^2, 25) of the `held_out_misses`, where z is a miss over its error."""
    return np.minimum(
        (held_out_misses(patterns, stars, reporter) / stars.read()[1]) ** 2, MAX_SQUARE
    )


def held_out_misses(patterns: Floats, stars: Measurements, reporter: ProgressReporter) -> Floats:
    """Predict each abundance from the star's others, and return measured minus predicted.

    The others are fitted with f >= 0 and a free offset. The shift cannot stand in for that offset:
    it passes the noise of the lowest element to all the rest, and a further channel can follow it.

    Parameters
    ----------
    patterns : array, (M, elements)
    stars : Measurements
        Corrected abundances in dex, with their errors already floored.
    reporter : ProgressReporter
        Lets the caller cancel.

    Returns
    -------
    array, (stars, elements)
        In dex. NaN where there is no measurement, and for stars that cannot be fitted with M
        channels.
    """
    n_channels, n_elements = patterns.shape
    usable = ScreenedStars(stars, n_channels, 0.0)
    # From a level far below the star, a flat pattern that is not negative acts as a free offset.
    blocks = pack(stars, usable.lowest - _OFFSET_RANGE, 0.0, usable.rows)
    basis = np.vstack([patterns, np.full(n_elements, 1 / n_elements)])
    misses = blocks.values.copy()
    for hidden in range(n_elements):
        reporter.update()
        weights = blocks.weights.copy()
        weights[:, hidden] = 0
        coefficients, _ = solve(Blocks(blocks.values, weights), basis)
        misses[:, hidden] -= np.einsum("m,bms->bs", basis[:, hidden], coefficients)
    misses[blocks.weights == 0] = np.nan
    placed = np.full(stars.shape, np.nan)
    placed[usable.rows] = unpack(misses)[: len(usable.rows)]
    return placed


def held_out_error(patterns: Floats, stars: Measurements, error_floor: float) -> float:
    """Average `held_out_squares` over measurements that are the same at every M.

    They are those of the stars with at least the median number of elements. Where M is too large
    to fit such a star, its values count as the worst miss, so no model gains by dropping stars.
    """
    abundances, sigma = stars.read()
    measured = is_measured(abundances, sigma)
    counts = measured.sum(axis=1)
    if not (enough := counts > SPARE_ELEMENTS).any():
        raise InputError(f"no star has the {SPARE_ELEMENTS + 1} elements that a score needs")
    rows = counts >= np.median(counts[enough])
    scored = Measurements.of(
        np.where(measured, abundances, np.nan)[rows], np.maximum(sigma[rows], error_floor)
    )
    squares = held_out_squares(patterns, scored, ProgressReporter(silent))
    return float(np.nan_to_num(squares[measured[rows]], nan=MAX_SQUARE).mean())


def compare_scores(squares: Floats) -> dict[str, Floats]:
    """Average several models' `held_out_squares` over the measurements that all of them predict.

    Parameters
    ----------
    squares : array, (models, stars, elements)

    Returns
    -------
    dict of arrays, (models,)
        held_out, excess (over the lowest), the standard errors of both, and supported, which is
        false where the excess is above 5% of the lowest by more than two standard errors.
    """
    known = np.isfinite(squares).all(axis=0)
    # A star's elements err together, so the standard errors count stars.
    sums, counts = np.where(known, squares, 0).sum(axis=2), known.sum(axis=1)
    means = sums.sum(axis=1) / counts.sum()
    deviations = (sums - means[:, None] * counts) / counts.sum()
    best = means.argmin()
    excess = means - means[best]
    excess_error = np.linalg.norm(deviations - deviations[best], axis=1)
    return {
        "held_out": means,
        "held_out_error": np.linalg.norm(deviations, axis=1),
        "excess": excess,
        "excess_error": excess_error,
        "supported": excess <= _MARGIN * means[best] + 2 * excess_error,
    }


def _count_common_stars(squares: Floats) -> int:
    known = np.asarray(np.isfinite(squares).all(axis=0))
    return int(np.count_nonzero(known.any(axis=1)))
