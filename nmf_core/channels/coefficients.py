"""Each star's coefficients on fixed patterns, and the screening that comes before a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.descent import Objective
from nmf_core.channels.least_squares import LANES, Blocks, extremes, pack, shuffle_keys, unpack
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.limits import SPARE_ELEMENTS

EPSILON = 1e-6

Solved = tuple[Floats, Floats]
"""Coefficients and chi^2, in blocks."""


class Basis(NamedTuple):
    """All that is needed to fit corrected stars with fixed patterns."""

    patterns: Floats
    """(M, elements), in C order."""
    global_offset: float | None = None
    """What the global shift subtracts, in dex; None for the per-star shift."""
    error_floor: float = 0.0
    """Smaller errors are raised to this, in dex."""


@dataclass(frozen=True)
class Projection:
    """Each star's fit. Stars with too few elements, or no spread among them, have NaN.

    Attributes
    ----------
    coefficients : ndarray, (stars, M)
        The least-squares f on the measured elements, in dex.
    offset : ndarray, (stars,)
        The shift in dex. The generated [X/H] is `coefficients @ patterns + offset[:, None]`.
    chi2, chi2_red : ndarray, (stars,)
        The sum of squares, and that over the number of measured elements less M.
    withheld : ndarray of bool, (stars, M), or None
        The fractions that the star's elements cannot constrain. None where nothing was judged.
    """

    coefficients: Floats
    offset: Floats
    chi2: Floats
    chi2_red: Floats
    withheld: Mask | None = None

    @cached_property
    def fractions(self) -> Floats:
        """The fractions f / sum(f), (stars, M); NaN where withheld."""
        with np.errstate(invalid="ignore"):
            fractions = self.coefficients / self.coefficients.sum(axis=1, keepdims=True)
        if self.withheld is not None:
            fractions[self.withheld] = np.nan
        return fractions


def project(measurements: Measurements, basis: Basis) -> Projection:
    """Fit each star with the patterns held fixed, withholding no fraction."""
    patterns, global_offset, floor = basis
    n_stars, n_channels = len(measurements), len(patterns)
    offset, chi2, chi2_red = (np.empty(n_stars) for _ in range(3))
    whole = Projection(np.empty((n_stars, n_channels)), offset, chi2, chi2_red)

    def fill(part: slice, abundances: Floats, sigma: Floats) -> None:
        stars = ScreenedStars(Measurements.of(abundances, sigma), n_channels, floor)
        piece = stars.place(solve(stars.blocks(global_offset), patterns), global_offset)
        for name in ("coefficients", "offset", "chi2", "chi2_red"):
            getattr(whole, name)[part] = getattr(piece, name)

    measurements.map(fill)
    return whole


class ScreenedStars:
    """Finds the rows of some `Measurements` that M channels can fit, and packs them for a solver.

    A `shuffle_seed` puts them in a random order, which is the same whatever order they came in.
    """

    def __init__(
        self,
        measurements: Measurements,
        n_channels: int,
        floor: float,
        shuffle_seed: int | None = None,
    ) -> None:
        self._measurements, self._floor = measurements, floor
        n_stars, n_elements = measurements.shape
        self.lowest, self._counts = np.empty(n_stars), np.empty(n_stars, np.int16)
        usable, keys = np.empty(n_stars, np.bool_), np.empty(n_stars, np.uint64)

        def summarise(part: slice, abundances: Floats, sigma: Floats) -> tuple[Mask, int]:
            measured = is_measured(abundances, sigma)
            lowest, highest, counts = extremes(abundances, measured)
            self.lowest[part], self._counts[part] = lowest, counts
            usable[part] = (counts >= n_channels + SPARE_ELEMENTS) & (highest - lowest > EPSILON)
            if shuffle_seed is not None:
                keys[part] = shuffle_keys(abundances, measured, shuffle_seed)
            in_use = np.asarray(measured.compress(usable[part], axis=0).any(axis=0))
            return in_use, int(np.count_nonzero(measured & (sigma < floor) & usable[part, None]))

        self.elements_in_use: Mask = np.zeros(n_elements, np.bool_)
        self.n_floored = 0
        for in_use, floored in measurements.map(summarise):
            self.elements_in_use |= in_use
            self.n_floored += floored
        rows = np.flatnonzero(usable)
        self.rows: Integers = rows if shuffle_seed is None else rows[np.argsort(keys[rows])]

    def offsets(self, global_offset: float | None) -> Floats:
        """Return what the shift subtracts from each star, in dex."""
        if global_offset is None:
            return self.lowest - EPSILON
        return np.full(len(self.lowest), global_offset)

    def blocks(self, global_offset: float | None) -> Blocks:
        """Return the usable stars, shifted and weighted for the solver."""
        return pack(self._measurements, self.offsets(global_offset), self._floor, self.rows)

    def place(self, solved: Solved, global_offset: float | None) -> Projection:
        """Return the result of `solve` in the order of the input, with NaN for unusable stars."""
        blocked, blocked_chi2 = solved
        n_stars, n_channels = len(self.lowest), blocked.shape[1]
        coefficients, chi2 = np.full((n_stars, n_channels), np.nan), np.full(n_stars, np.nan)
        coefficients[self.rows] = unpack(blocked)[: len(self.rows)]
        chi2[self.rows] = blocked_chi2.ravel()[: len(self.rows)]
        offsets = np.where(np.isnan(chi2), np.nan, self.offsets(global_offset))
        freedom = np.maximum(self._counts - n_channels, 1)
        return Projection(coefficients, offsets, chi2, chi2 / freedom)


def draw_shuffle_seed(rng: np.random.Generator) -> int:
    """Draw the number that seeds the shuffle of `ScreenedStars`."""
    return int(rng.integers(2**62))


def solve(blocks: Blocks, patterns: Floats) -> Solved:
    """Return each star's non-negative least-squares coefficients and chi^2, in blocks."""
    if not len(blocks):
        return np.empty((0, len(patterns), LANES)), np.empty((0, LANES))
    objective = Objective(blocks, len(patterns))
    return objective.solve(patterns), objective.chi2
