"""What missing elements do to a star's fractions, measured with the stars most like it.

A star borrows each element that it lacks from each of its nearest neighbours in turn, and is
shifted and fitted again. How far its fractions move is the error that the gap causes. This includes
the change of shift where the missing element would have been the lowest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.coefficients import EPSILON, Basis, project
from nmf_core.channels.measurements import (
    HIGHEST_ABUNDANCE,
    LOWEST_ABUNDANCE,
    Measurements,
    is_measured,
)
from nmf_core.columns import fraction_columns
from nmf_core.compiled import kernel
from nmf_core.limits import SPARE_ELEMENTS
from nmf_core.parallel import ProgressReporter, chunks, thread_map

_MAX_GAP_ERROR = 0.1
"""A fraction that missing elements make more uncertain than this is withheld."""
_MIN_PATTERN_SHARE = 0.25
"""So is one whose pattern has less than this share in the star's measured elements."""
_NEIGHBOURS = 32
FIT_OK = "ok"

_MIN_TO_POOL = 10
_CANDIDATES = 20_000
_TYPICAL_STARS = 768
_STARS_PER_TASK = 256
_INTRINSIC_SCATTER = 0.03
"""In dex. It keeps a few precise elements from deciding alone which stars are alike."""
_LEVEL_WEIGHT = 0.05
"""Stars 0.2 dex apart in metallicity are as unlike as stars 0.045 dex apart in every ratio."""
_PRECISION_WEIGHT = 0.004
"""Errors twice as large count as 0.044 dex, which favours stars of the same survey and S/N."""
_UNSHARED_PENALTY = 0.01
"""In dex^2, for an element that the star has and its neighbour lacks."""
_CLOSE_DISTANCE = 0.035
"""In dex. A value from a farther neighbour is less sure, and is scattered by the excess."""


@dataclass(frozen=True, eq=False)
class ReferenceStars:
    """The stars from which others borrow the elements that they lack."""

    abundances: Floats
    """[X/H], (stars, elements); NaN where missing."""
    sigma: Floats

    @classmethod
    def sample(cls, stars: Measurements) -> Self:
        """Pick about 1,500 stars: typical ones, and ones at every metallicity."""
        rows = np.arange(0, len(stars), max(1, len(stars) // _CANDIDATES))
        abundances, sigma = stars.read(rows)
        scarce = is_measured(abundances, sigma).sum(axis=0) < _NEIGHBOURS
        if scarce.any() and len(rows) < len(stars):
            held = np.concatenate(stars.map(lambda _, x, s: is_measured(x, s)[:, scarce]))
            holders = [np.flatnonzero(column)[:_NEIGHBOURS] for column in held.T]
            abundances, sigma = stars.read(np.unique(np.concatenate([rows, *holders])))
        measured = is_measured(abundances, sigma)
        usable = np.flatnonzero(measured.sum(axis=1) >= 2)
        level = np.mean(abundances[usable], axis=1, where=measured[usable])
        order = usable[np.argsort(level, kind="stable")]
        if len(order) > 2 * _TYPICAL_STARS:
            level.sort()
            steps = np.searchsorted(level, np.linspace(level[0], level[-1], _TYPICAL_STARS))
            picks = [_evenly(order, _TYPICAL_STARS), order[steps]]
            for column in measured.T:
                if np.count_nonzero(column[picks[0]]) < 4 * _NEIGHBOURS:
                    picks.append(_evenly(order[column[order]], 4 * _NEIGHBOURS))
            order = order[np.isin(order, np.concatenate(picks))]
        # The search is quickest where the stars are not sorted by anything.
        order = np.random.default_rng(0).permutation(order)
        return cls(*(np.where(measured[order], a[order], np.nan) for a in (abundances, sigma)))

    def extended(self, stars: Measurements) -> Self:
        """Add a sample of `stars`. The best neighbours of a table's star are often in the table."""
        more = self.sample(stars)
        values = np.vstack([self.abundances, more.abundances])
        _, first = np.unique(np.nan_to_num(values).round(5), axis=0, return_index=True)
        first.sort()
        return type(self)(values[first], np.vstack([self.sigma, more.sigma])[first])


@dataclass(frozen=True, eq=False)
class Gaps:
    """What some stars lack, and what that does to their fractions."""

    missing: Mask
    """(stars, elements)."""
    errors: Floats
    """The error that the gaps add to each fraction, (stars, M); 0 for a complete star."""
    unconstrained: Mask
    """The fractions to withhold, (stars, M)."""


class GapEstimator:
    """Measures the cost of missing elements for one set of patterns."""

    def __init__(self, basis: Basis, reference: ReferenceStars) -> None:
        self._basis = basis
        self._reference = reference.abundances, np.maximum(reference.sigma, basis.error_floor)
        known = np.isfinite(reference.abundances)
        self._known_elements = known.any(axis=0)
        quantiles = np.tile(
            ndtri((np.arange(_NEIGHBOURS) + 0.5) / _NEIGHBOURS), (known.shape[1], 1)
        )
        self._deviates = np.random.default_rng(0).permuted(quantiles, axis=1)
        # Elements by stars, so that the search runs on vector instructions.
        mask, values, log_sigma = (
            np.ascontiguousarray(np.where(known, array, 0).T, np.float32)
            for array in (known, reference.abundances, np.log(self._reference[1]))
        )
        self._search = mask, values, log_sigma

    def assess(
        self, stars: Measurements, reporter: ProgressReporter | None = None, pool: bool = True
    ) -> Gaps:
        """Find each star's gaps, their errors, and the fractions that they leave unconstrained.

        With `pool`, a fraction that most stars with some gap lose is withheld from all with that
        gap. Otherwise each star is judged alone.
        """
        missing = missing_elements(stars)
        errors = np.zeros((len(stars), len(self._basis.patterns)), np.float32)
        unconstrained = np.zeros(errors.shape, np.bool_)
        rows, judged = np.flatnonzero(missing.any(axis=1)), np.zeros(len(stars), np.bool_)

        def fill(part: slice) -> None:
            own = rows[part]
            fitted, moves = self.moves(*stars.read(own))
            own = own[fitted]
            judged[own] = True
            errors[own] = _typical_size(moves)
            unseen = ~missing[own] @ self._basis.patterns.T < _MIN_PATTERN_SHARE
            unconstrained[own] = unseen | ~(errors[own] <= _MAX_GAP_ERROR)
            if reporter:
                reporter.update()

        thread_map(fill, chunks(len(rows), _STARS_PER_TASK))
        if pool:
            unconstrained[judged] |= _withheld_from_most(missing[judged], unconstrained[judged])
        return Gaps(missing, errors, unconstrained)

    def moves(self, abundances: Floats, sigma: Floats) -> tuple[Mask, Floats]:
        """Return which stars have a fit, and how their fractions change with borrowed elements.

        The changes are (fitted stars, _NEIGHBOURS, M), and NaN if no reference star has an element.
        """
        fractions = self._fractions(abundances, sigma)
        fitted = np.isfinite(fractions[:, 0])
        measured = is_measured(abundances, sigma)[fitted]
        errors = np.maximum(sigma[fitted], self._basis.error_floor)
        filled = _impute(
            abundances[fitted], errors, measured, *self._reference, *self._search, self._deviates
        )
        completed = self._fractions(*filled).reshape(-1, _NEIGHBOURS, len(self._basis.patterns))
        # A star that falls below a global shift has lost all of every channel.
        moves = np.nan_to_num(completed) - fractions[fitted, None]
        moves[(~measured & ~self._known_elements).any(axis=1)] = np.nan
        return fitted, moves

    def _fractions(self, abundances: Floats, sigma: Floats) -> Floats:
        return project(Measurements.of(abundances, sigma), self._basis).fractions


def missing_sets(missing: Mask) -> tuple[Mask, Integers, Integers]:
    """Return the distinct rows of `missing`, each star's index among them, and their counts."""
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, labels, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return missing[first], labels, counts


def fit_statuses(
    stars: Measurements, missing: Mask, unconstrained: Mask, fitted: Mask
) -> NDArray[np.object_]:
    """Return "ok" for each star, or why some or all of its fractions cannot be given.

    `fitted` marks the stars that have a least-squares fit, whether or not it is withheld.
    """
    channels = fraction_columns(unconstrained.shape[1])
    statuses = np.full(len(stars), FIT_OK, object)
    rows = np.flatnonzero(~fitted)
    abundances, measured = stars.read(rows)[0], ~missing[rows]
    needed = len(channels) + SPARE_ELEMENTS
    highest = abundances.max(axis=1, where=measured, initial=-np.inf)
    lowest = abundances.min(axis=1, where=measured, initial=np.inf)
    statuses[rows] = np.select(
        [measured.sum(axis=1) < needed, highest - lowest <= EPSILON],
        [f"fewer than {needed} elements", "all abundances equal"],
        "below the model's global shift",
    )
    for row in np.flatnonzero(fitted & unconstrained.any(axis=1)):
        lost = "fractions" if unconstrained[row].all() else _listed(channels, unconstrained[row])
        statuses[row] = (
            f"{lost} not constrained without {_listed(stars.elements or (), missing[row])}"
        )
    return statuses


def missing_elements(stars: Measurements) -> Mask:
    """Return which elements each star lacks, (stars, elements)."""
    pieces = stars.map(lambda _, abundances, sigma: ~is_measured(abundances, sigma))
    return np.concatenate(pieces) if pieces else np.zeros(stars.shape, np.bool_)


def _evenly(rows: Integers, count: int) -> Integers:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(np.intp)]


def _withheld_from_most(missing: Mask, unconstrained: Mask) -> Mask:
    """Mark the fractions that most stars with the same gaps, or only some of them, have lost.

    Which stars escape depends on their fitted fractions, so those few would be a biased sample.
    If most lose some fraction but not the same one, the one that is lost most often is marked.
    """
    sets, labels, counts = missing_sets(missing)
    losses = np.column_stack([np.bincount(labels, lost, len(sets)) for lost in unconstrained.T])
    lose_any = np.bincount(labels, unconstrained.any(axis=1), len(sets))
    pooled = (2 * lose_any > counts) & (counts >= _MIN_TO_POOL)
    commonest = losses == losses.max(axis=1, keepdims=True)
    by_most = pooled[:, None] & (commonest | (2 * losses > counts[:, None]))
    lost = np.zeros_like(by_most)
    for costly in np.flatnonzero(by_most.any(axis=1)):
        lost[sets[:, sets[costly]].all(axis=1)] |= by_most[costly]
    return lost[labels]


def _typical_size(moves: Floats) -> Floats:
    """Return the root mean square, or the 68th percentile where a bias makes that larger."""
    sizes = np.sort(np.abs(moves), axis=1)
    return np.maximum(np.sqrt(np.mean(sizes**2, axis=1)), sizes[:, round(0.68 * _NEIGHBOURS)])


def _listed(names: Sequence[str], chosen: Mask) -> str:
    return ", ".join(compress(names, chosen))


@kernel
def _weights(sigma: Floats, measured: Mask) -> Floats:
    weights = np.where(measured, 1 / (sigma**2 + _INTRINSIC_SCATTER**2), 0.0)
    return weights / weights.sum()


@kernel
def _compare(
    star: Floats, sigma: Floats, measured: Mask, known: Floats, values: Floats, log_sigma: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each reference star's squared distance, and mean differences in [X/H] and ln sigma."""
    n_others = known.shape[1]
    shared, level = np.zeros(n_others, np.float32), np.zeros(n_others, np.float32)
    distance, log_ratio = np.zeros(n_others, np.float32), np.zeros(n_others, np.float32)
    weights = _weights(sigma, measured)
    for k in np.flatnonzero(measured):
        weight, value = np.float32(weights[k]), np.float32(star[k])
        log_error = np.float32(np.log(sigma[k]))
        for other in range(n_others):
            share, difference = weight * known[k, other], value - values[k, other]
            shared[other] += share
            level[other] += share * difference
            distance[other] += share * difference * difference
            log_ratio[other] += share * (log_error - log_sigma[k, other])
    for other in range(n_others):
        scale = np.float32(1) / max(shared[other], np.float32(1e-9))
        level[other] *= scale
        log_ratio[other] *= scale
        distance[other] = (
            distance[other] * scale
            + (_LEVEL_WEIGHT - 1) * level[other] ** 2
            + _PRECISION_WEIGHT * log_ratio[other] ** 2
            + _UNSHARED_PENALTY * (scale - 1)
        )
    return distance, level, log_ratio


@kernel
def _nearest(distance: Floats, allowed: Floats) -> Integers:
    """Return up to _NEIGHBOURS of the allowed indices, the nearest first."""
    places, best = np.empty(_NEIGHBOURS, np.intp), np.full(_NEIGHBOURS, np.inf, np.float32)
    for other in range(len(distance)):
        if distance[other] < best[-1] and allowed[other]:
            rank = _NEIGHBOURS - 1
            while rank and best[rank - 1] > distance[other]:
                places[rank], best[rank] = places[rank - 1], best[rank - 1]
                rank -= 1
            places[rank], best[rank] = other, distance[other]
    return places[: np.count_nonzero(best < np.inf)]


@kernel
def _paired(donors: Integers, earlier: Integers) -> Integers:
    """Reorder `donors` so that each copy takes its elements from one donor where it can.

    Elements that go together, such as Ce and Nd, then stay together.
    """
    for place in range(min(len(donors), len(earlier))):
        for other in range(len(donors)):
            if donors[other] == earlier[place]:
                donors[place], donors[other] = donors[other], donors[place]
                break
    return donors


@kernel
def _impute(
    abundances: Floats,
    sigma: Floats,
    measured: Mask,
    reference_values: Floats,
    reference_sigma: Floats,
    known: Floats,
    values: Floats,
    log_sigma: Floats,
    deviates: Floats,
) -> tuple[Floats, Floats]:
    """Return _NEIGHBOURS completed copies of each star, and their errors.

    A borrowed value is moved to the star's metallicity, and its error scaled to the star's errors.
    """
    n_stars, n_elements = abundances.shape
    filled = np.empty((n_stars * _NEIGHBOURS, n_elements))
    errors = np.empty_like(filled)
    for star in range(n_stars):
        distance, level, log_ratio = _compare(
            abundances[star], sigma[star], measured[star], known, values, log_sigma
        )
        # Two measurements of one star are this far apart.
        noise = 2 * np.sum(
            _weights(sigma[star], measured[star]) * np.where(measured[star], sigma[star], 0) ** 2
        )
        close = _CLOSE_DISTANCE**2 + noise
        donors: Integers = np.empty(0, np.intp)
        for k in range(n_elements):
            if not measured[star, k]:
                donors = _paired(_nearest(distance, known[k]), donors)
            for draw in range(_NEIGHBOURS):
                row = star * _NEIGHBOURS + draw
                filled[row, k], errors[row, k] = abundances[star, k], sigma[star, k]
                if not measured[star, k] and len(donors):
                    other = donors[draw % len(donors)]
                    excess = np.sqrt(max(distance[other] - close, 0.0))
                    value = reference_values[other, k] + level[other]
                    value += excess * deviates[k, draw]
                    filled[row, k] = min(
                        max(value, LOWEST_ABUNDANCE + 0.01), HIGHEST_ABUNDANCE - 0.01
                    )
                    errors[row, k] = reference_sigma[other, k] * np.exp(log_ratio[other])
    return filled, errors
