"""One whole fit of the channels: screening the stars, finding the patterns, and naming them.

Stores are fitted with this directly. `ChannelModel` adds scikit-learn, which is slow to import.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from nmf_core.arrays import Mask
from nmf_core.channels.coefficients import (
    EPSILON,
    Basis,
    Projection,
    ScreenedStars,
    draw_shuffle_seed,
    solve,
)
from nmf_core.channels.gaps import GapEstimator, ReferenceStars, missing_elements
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.naming import channel_order, suggest_names
from nmf_core.channels.solvers import SearchResult, multiplicative, variable_projection
from nmf_core.errors import InputError
from nmf_core.limits import SPARE_ELEMENTS
from nmf_core.parallel import ProgressReporter

PAPERS_UPDATES = 5000


@dataclass(frozen=True)
class ChannelFit:
    """The channels that were found, in their final order, and the fit of their stars."""

    basis: Basis
    kept: Mask
    """Which of the given elements are in the patterns. One that no star has is not."""
    elements: tuple[str, ...] | None
    names: list[str]
    search: SearchResult
    projection: Projection
    loss: float
    n_stars: int
    n_floored: int


def fit_channels(
    given: Measurements,
    n_channels: int,
    rng: np.random.Generator,
    reporter: ProgressReporter,
    *,
    shift: str,
    solver: str,
    error_floor: float,
    n_starts: int | None = None,
    max_iter: int = PAPERS_UPDATES,
) -> ChannelFit:
    """Learn the patterns of some stars. `ChannelModel` describes the settings."""
    reporter.start("Preparing the stars")
    stars, kept = _training_stars(given, n_channels, error_floor, draw_shuffle_seed(rng))
    reporter.update()
    offset = float(stars.lowest[stars.rows].min()) - EPSILON if shift == "global" else None
    blocks = stars.blocks(offset)
    if solver == "varpro":
        search, solved = variable_projection(blocks, n_channels, n_starts, rng, reporter)
    else:
        search = multiplicative(blocks, n_channels, max_iter, rng, reporter)
        solved = solve(blocks, search.patterns)
    del blocks  # the largest arrays, and more are about to be made
    fit = stars.place(solved, offset)
    elements = given.elements and tuple(compress(given.elements, kept))
    names = suggest_names(search.patterns, elements)
    order = channel_order(names, np.nansum(fit.fractions, axis=0))
    return ChannelFit(
        basis=Basis(search.patterns[order], offset, error_floor),
        kept=kept,
        elements=elements,
        names=[names[channel] for channel in order],
        search=search,
        projection=replace(fit, coefficients=fit.coefficients[:, order]),
        loss=float(fit.chi2[stars.rows].sum()),
        n_stars=len(stars.rows),
        n_floored=stars.n_floored,
    )


def gap_estimator(
    basis: Basis, stars: Measurements, known: ReferenceStars | None = None
) -> GapEstimator:
    """Return an estimator that borrows from any `known` stars and from corrected `stars`."""
    reference = ReferenceStars.sample(stars) if known is None else known.extended(stars)
    return GapEstimator(basis, reference)


def withhold_unconstrained(
    fit: Projection,
    basis: Basis,
    stars: Measurements,
    known: ReferenceStars | None = None,
    reporter: ProgressReporter | None = None,
) -> Projection:
    """Mark the fractions of `fit` that the elements of the corrected `stars` leave open."""
    if not missing_elements(stars).any():
        return replace(fit, withheld=np.zeros(fit.coefficients.shape, np.bool_))
    gaps = gap_estimator(basis, stars, known).assess(stars, reporter)
    return replace(fit, withheld=gaps.unconstrained)


def check_channel_count(n_channels: int, n_elements: int) -> None:
    """Raise an InputError if there are too few elements to fit this many channels."""
    if n_channels > n_elements - SPARE_ELEMENTS:
        raise InputError(
            f"M={n_channels} is too large: it needs {n_channels + SPARE_ELEMENTS} elements, "
            f"and there are {n_elements}"
        )


def _training_stars(
    given: Measurements, n_channels: int, error_floor: float, shuffle_seed: int
) -> tuple[ScreenedStars, Mask]:
    """Return the stars that can be fitted, in the elements that any of them has, and those."""
    check_channel_count(n_channels, given.shape[1])
    stars = ScreenedStars(given, n_channels, error_floor, shuffle_seed)
    if len(stars.rows) < (needed := n_channels + SPARE_ELEMENTS):
        raise InputError(
            f"M={n_channels} needs at least {needed} stars with {needed} measured "
            f"elements each, but there are {len(stars.rows)}"
        )
    if not (kept := stars.elements_in_use).all():
        stars = ScreenedStars(given.of_elements(kept), n_channels, error_floor, shuffle_seed)
    return stars, kept
