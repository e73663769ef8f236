"""Screened measurements of some stars, and their projection onto patterns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.blocks import Blocks, extremes, pack, shuffle_keys, unpack
from nmf_core.channels.screening import is_measured
from nmf_core.channels.sweep import Objective

EPSILON = 1e-6
SPARE_ELEMENTS = 2
"""A fit needs this many more elements than channels: the shift uses up one."""


@dataclass(frozen=True)
class Projection:
    """Each star's fit. Stars with too few elements, or no spread among them, have NaN."""

    coefficients: Floats
    """f, (stars, M), in dex."""
    offset: Floats
    """The generated [X/H] is `coefficients @ patterns + offset[:, None]`."""
    chi2: Floats
    chi2_red: Floats

    @cached_property
    def fractions(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.coefficients / self.coefficients.sum(axis=1, keepdims=True)


class Stars:
    """The stars that can be fitted with M channels, shifted, weighted and packed."""

    def __init__(self, abundances: Floats, sigma: Floats, n_channels: int) -> None:
        self.abundances, self.sigma = abundances, sigma
        self.measured = is_measured(abundances, sigma)
        self.lowest, highest, self.counts = extremes(abundances, self.measured)
        enough = self.counts >= n_channels + SPARE_ELEMENTS
        self.rows: Integers = np.flatnonzero(enough & (highest - self.lowest > EPSILON))

    def elements_in_use(self) -> Mask:
        return np.asarray(self.measured.take(self.rows, axis=0).any(axis=0))

    def shuffle(self, rng: np.random.Generator) -> None:
        """Order the stars at random, but the same way whatever order they came in."""
        keys = shuffle_keys(self.abundances, self.measured, int(rng.integers(2**62)))
        self.rows = self.rows[np.argsort(keys[self.rows])]

    def offsets(self, global_offset: float | None) -> Floats:
        if global_offset is None:
            return self.lowest - EPSILON
        return np.full(len(self.lowest), global_offset)

    def blocks(self, offsets: Floats, error_floor: float) -> Blocks:
        return pack(self.abundances, self.sigma, self.measured, offsets, error_floor, self.rows)

    def project(self, blocks: Blocks, offsets: Floats, patterns: Floats) -> Projection:
        n_stars, n_channels = len(self.abundances), len(patterns)
        coefficients = np.full((n_stars, n_channels), np.nan)
        chi2 = np.full(n_stars, np.nan)
        if len(blocks):
            objective = Objective(blocks, n_channels)
            coefficients[self.rows] = unpack(objective.solve(patterns))[: len(self.rows)]
            chi2[self.rows] = objective.chi2.ravel()[: len(self.rows)]
        freedom = np.maximum(self.counts - n_channels, 1)
        return Projection(
            coefficients, np.where(np.isnan(chi2), np.nan, offsets), chi2, chi2 / freedom
        )
