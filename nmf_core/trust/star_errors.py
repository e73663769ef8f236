"""Errors of each star's fractions and orbit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.inputs import require_stars
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.orbits import Status
from nmf_core.orbits.conventions import QUANTITIES
from nmf_core.parallel import Progress, ProgressReporter, silent
from nmf_core.store import Model, Store
from nmf_core.trust.subsamples import Rows, distinct_rows, require_count, row_numbers, subsample

_ORBITS_PER_STEP = 4000  # few enough that a page can cancel promptly


@readable
@dataclass(frozen=True, eq=False)
class OrbitErrors:
    """Errors of orbital quantities, from redrawing each star's astrometry.

    Attributes
    ----------
    stars : int
        The size of the random sample whose orbits were redrawn.
    available : int
        The number of stars with an orbit and an astrometric error.
    draws : int
        The number of draws for each star.
    low, high : DataFrame
        The 16th and 84th percentiles, indexed by row, with a column for each orbital quantity in
        its stored unit. NaN where over 16% of the draws have no such value.
    error : DataFrame
        Half the distance between them.
    summary : DataFrame
        Columns quantity, stars, median_error and error_90 (its 90th percentile).
    taken_as_exact : dict
        For each input, the number of stars whose error of it is unknown.
    """

    stars: int
    available: int
    draws: int
    low: pd.DataFrame
    high: pd.DataFrame
    error: pd.DataFrame
    summary: pd.DataFrame
    taken_as_exact: dict[str, int]


def fraction_errors(
    store: Store, model: Model | None = None, rows: Rows = None, *, progress: Progress = silent
) -> pd.DataFrame:
    """Estimate the error of each fraction of some stars, with the patterns held fixed.

    The error is the standard deviation over 128 draws of the star's abundances, each shifted and
    fitted anew. For a star that lacks elements, what their absence costs is added in quadrature.
    A star's errors do not depend on which other rows are asked for.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str, optional
        The M of a stored model, or the key of a refit.
    rows : array of int or bool, optional
        Row numbers, or a mask over the store. By default, all stars.
    progress : callable, optional
        Called as the work advances. An exception from it cancels the work.

    Returns
    -------
    DataFrame
        Columns e_f1..e_fM, indexed by row in the order given. NaN where the fraction is.
    """
    numbers, fitted = row_numbers(store, rows), store.fitted(model)
    reporter = ProgressReporter(progress)
    reporter.start("Redrawing abundances", int(np.isfinite(fitted.column("f1")[numbers]).sum()))
    errors = fitted.fraction_errors(numbers, reporter)
    names = [f"e_{name}" for name in store.channels(model)]
    return pd.DataFrame(errors, pd.Index(numbers, name="row"), names)


def orbit_errors(
    store: Store,
    rows: Rows = None,
    *,
    draws: int = 100,
    most_stars: int = 300,
    seed: int = 0,
    progress: Progress = silent,
) -> OrbitErrors:
    """Estimate the errors of orbits by redrawing each star's astrometry.

    Distances are drawn log-normally and the rest normally, with Gaia's correlations where the
    store has them. Each draw's orbit is computed with the store's method, potential and frame.

    Parameters
    ----------
    store : Store
        The stars and their models.
    rows : array_like of int or bool, optional
        The stars to consider; by default all. A star's draws do not depend on the others.
    draws : int
        The number of draws for each star.
    most_stars : int
        Of a larger selection, this many are taken at random.
    seed : int
        The seed of the random draws.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    OrbitErrors
        Each star's intervals, and their summary.
    """
    # Imported here, because astropy takes a second.
    from nmf_core.orbits.batches import Runner
    from nmf_core.orbits.uncertainties import input_errors, orbit_intervals

    require_count(10, draws=draws)
    require_count(1, most_stars=most_stars)
    stars = store.stars.drop(columns=list(store.manifest.carried))
    candidates = distinct_rows(store, rows)
    candidates = candidates[(stars["orbit_status"] == Status.OK.value).to_numpy()[candidates]]
    require_stars(len(candidates), 1, "an orbit")
    candidates = candidates[(input_errors(stars, candidates) > 0).any(axis=1).to_numpy()]
    if not len(candidates):
        raise InputError("No star here has an error of its distance, proper motion or velocity.")
    numbers = np.sort(subsample(candidates, most_stars, seed))
    runner = Runner(progress=lambda _, done, total: progress("Redrawing orbits", done, total))
    options = {"draws": draws, "seed": seed, "orbits_per_chunk": _ORBITS_PER_STEP}
    chunks = orbit_intervals(stars, numbers, store.orbit_model, runner, **options)
    ends = np.concatenate([found for _, found in chunks], axis=2)
    index = pd.Index(numbers, name="row")
    low, high = (pd.DataFrame(end.T, index, list(QUANTITIES)) for end in ends)
    error = (high - low) / 2
    summary = pd.DataFrame(
        {"stars": error.count(), "median_error": error.median(), "error_90": error.quantile(0.9)}
    ).reset_index(names="quantity")
    unknown = input_errors(stars, numbers).isna().sum()
    exact = {str(name): int(count) for name, count in unknown.items() if count}
    return OrbitErrors(len(numbers), len(candidates), draws, low, high, error, summary, exact)
