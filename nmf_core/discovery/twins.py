"""The stars whose abundances match those of a star or a cluster, and how often that is chance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from nmf_core.anomalies.regression import robust_scatter, row_medians
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.corrections import Corrections
from nmf_core.channels.measurements import HIGHEST_ABUNDANCE, LOWEST_ABUNDANCE, is_measured
from nmf_core.columns import abundance_column, error_column
from nmf_core.compiled import kernel
from nmf_core.discovery.unusual import smallest_first
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import chunks, thread_map
from nmf_core.store import Store
from nmf_core.trust.subsamples import Rows, distinct_rows, require_count, subsample

MATCH_LEVEL = 0.95
"""A star matches if its chi^2 is below that of this share of true twins."""

_STARS_PER_TASK = 32_768
_STARS_FOR_SPREADS = 2000
_TARGETS_FOR_RATES, _STARS_FOR_RATES = 300, 20_000
_MAX_MEMBERS = 20_000
_FEWEST_ELEMENTS = 3
_MEMBERS_TO_CLIP = 5
_INTERLOPER = 4
"""A member's value this many robust sigma from the cluster's median is left out of the mean."""


@readable
@dataclass(frozen=True)
class Twins:
    """The best matches to a star or a cluster.

    Attributes
    ----------
    table : DataFrame
        The best match first, with row, star_id, elements (how many it shares with the target),
        chi2, chi2_red, p_value (the chance that a true twin has a higher chi^2), rate (the share
        of the compared stars whose reduced chi^2 is as low) and mismatch, which sets the order.
    target : DataFrame
        A row for each element compared: value, error and spread (intrinsic), in dex, and stars.
        A gap counts as an error of gap_error, and mismatch is relative to typical_error.
    members : int
        The stars that make up the target.
    compared : int
        The other stars that have at least half of the target's elements.
    matches : int
        How many of them match as well as 95% of true twins would.
    """

    table: pd.DataFrame
    target: pd.DataFrame
    members: int
    compared: int
    matches: int

    @property
    def match_rate(self) -> float:
        """The share of the compared stars that match. Nearly all are unrelated to the target."""
        return self.matches / self.compared


def find_twins(store: Store, target: int | Rows, among: Rows = None, count: int = 20) -> Twins:
    """Find the stars whose abundances are most likely to be the same as a star's or a cluster's.

    chi^2 sums the squared differences in [X/H] over both stars' variances. Alone it would favour
    stars with gaps or large errors, which match anything, so the order is that of the likelihood:
    chi^2 plus the logarithm of those variances, with a gap counted as a very large error.

    Parameters
    ----------
    store : Store
        The stars. The channels and the chi^2 cut play no part.
    target : int, or array of int or bool
        One star's row, or the members of a cluster. A cluster is compared by its mean, within the
        error of that mean and its intrinsic spread.
    among : array of int or bool, optional
        The stars to search. By default, all. The target's own stars are never listed.
    count : int
        The greatest number of stars to list.

    Returns
    -------
    Twins
        The list, and the rate at which unrelated stars match.
    """
    require_count(1, count=count)
    if target is None:
        raise InputError("Give the row of a star, or the rows of a cluster.")
    members = distinct_rows(store, np.atleast_1d(target))
    wanted = _describe_target(store, members)
    searched = np.full(len(store), among is None)
    if among is not None:
        searched[distinct_rows(store, among)] = True
    searched[members] = False
    variance = (wanted["error"] ** 2 + wanted["spread"] ** 2).to_numpy()
    typical, gap = (wanted[n].to_numpy() ** 2 + variance for n in ("typical_error", "gap_error"))
    terms = np.column_stack([wanted["value"], variance, 1 / typical, np.e * gap / typical])
    read, reduced = _ColumnReader(store, list(wanted["element"])), np.empty(len(store), np.float32)

    def search(rows: slice) -> tuple[Floats, int, int]:
        sums, compared, matches = _compare(
            read(rows), read.floor, terms, searched[rows], reduced[rows]
        )
        best = smallest_first(sums[-1], count)
        return np.vstack([best + rows.start, sums[:, best]]), compared, matches

    best, compared, matches = zip(
        *thread_map(search, chunks(len(store), _STARS_PER_TASK)), strict=True
    )
    if not sum(compared):
        raise InputError(f"No other star here has enough of the target's {len(wanted)} elements.")
    found = np.hstack(best)
    rows, chi2, shared, mismatch = found[:, smallest_first(found[-1], count)]
    rows = rows.astype(np.intp)
    as_low = np.sort(reduced[reduced <= reduced[rows].max()])
    table = pd.DataFrame(
        {
            "row": rows,
            "star_id": store.stars["star_id"].array.take(rows),
            "elements": shared.astype(np.int64),
            "chi2": chi2,
            "chi2_red": chi2 / shared,
            "p_value": chdtrc(shared, chi2),
            "rate": np.searchsorted(as_low, reduced[rows], "right") / sum(compared),
            "mismatch": mismatch,
        }
    )
    return Twins(table, wanted, len(members), sum(compared), sum(matches))


def match_rates(store: Store, rows: Rows = None, seed: int = 0) -> pd.DataFrame:
    """Measure, for some stars drawn at random, how many unrelated stars would pass as their twins.

    Parameters
    ----------
    store : Store
        The stars.
    rows : array of int or bool, optional
        By default, all stars. Up to 300 are each compared with up to 20,000 of the others.
    seed : int
        Decides which.

    Returns
    -------
    DataFrame
        A row for each of those stars, with row, error (its median, in dex), compared, matches and
        rate, as in `Twins`. The mean rate is that at which two random stars match.
    """
    chosen = subsample(distinct_rows(store, rows), _STARS_FOR_RATES, seed)
    values, errors = (np.ascontiguousarray(array) for array in _read(store, chosen))
    reduced, results = np.empty(len(chosen), np.float32), []
    for star, row in enumerate(chosen[:_TARGETS_FOR_RATES]):
        own = np.flatnonzero(np.isfinite(values[:, star]))
        terms = np.column_stack([values[own, star], errors[own, star] ** 2, np.ones((len(own), 2))])
        columns = ((values[j], errors[j]) for j in own)
        _, compared, matches = _compare(columns, 0.0, terms, chosen != row, reduced)
        if compared:
            results.append((row, np.median(errors[own, star]), compared, matches))
    if not results:
        raise InputError(f"A rate needs two stars with {_FEWEST_ELEMENTS} elements in common.")
    table = pd.DataFrame(results, columns=["row", "error", "compared", "matches"])
    return table.assign(rate=table["matches"] / table["compared"])


def _compare(
    columns: Iterator[tuple[Floats, Floats]],
    floor: float,
    terms: Floats,
    searched: Mask,
    reduced: Floats,
) -> tuple[Floats, int, int]:
    """Compare stars with a target, which has a row of `terms` for each element, and fill `reduced`.

    Return their chi^2, shared elements and mismatch, (3, stars), and the counts of `_finish`.
    """
    sums = np.zeros((3, len(searched)))
    chi2, shared, mismatch = sums
    mismatch[:] = 1
    for (values, errors), own in zip(columns, terms, strict=True):
        _add_element(values, errors, floor, own, chi2, shared, mismatch)
    np.log(mismatch, out=mismatch)
    fewest = max(_FEWEST_ELEMENTS, -(-len(terms) // 2))
    limits = np.r_[0, chdtri(np.arange(1, len(terms) + 1), 1 - MATCH_LEVEL)]
    return sums, *_finish(chi2, shared, mismatch, searched, fewest, limits, reduced)


class _ColumnReader:
    """Reads corrected abundances and errors an element at a time, with no copy if it can."""

    def __init__(self, store: Store, elements: list[str]) -> None:
        self.floor = float(store.recipe().error_floor)
        self._corrected = None
        if store.summary().corrections != Corrections():
            self._corrected = store.measurements().of_elements(
                np.isin(store.on_demand.elements, elements)
            )
        self._columns = [
            (store.column(abundance_column(x)), store.column(error_column(x))) for x in elements
        ]

    def __call__(self, rows: slice) -> Iterator[tuple[Floats, Floats]]:
        if self._corrected is None:
            return ((values[rows], errors[rows]) for values, errors in self._columns)
        values, errors = (np.ascontiguousarray(a.T) for a in self._corrected.read(rows))
        return zip(values, errors, strict=True)


@kernel
def _add_element(
    values: Floats,
    errors: Floats,
    floor: float,
    terms: Floats,
    chi2: Floats,
    shared: Floats,
    widths: Floats,
) -> None:
    """Add one element to each star's chi^2, and multiply its variance into `widths`."""
    target, target_variance, per_typical, gap_width = terms[0], terms[1], terms[2], terms[3]
    for star in range(len(values)):
        value, error = np.float64(values[star]), np.float64(errors[star])
        measured = (value > LOWEST_ABUNDANCE) & (value < HIGHEST_ABUNDANCE)
        measured &= (error > 0) & (error < np.inf)
        # Everything is computed before anything is chosen, so that the loop vectorises.
        error = error if error > floor else np.float64(floor)
        variance = error * error + target_variance
        square, width = (value - target) * (value - target) / variance, variance * per_typical
        square = square if measured else 0.0
        width = width if measured else gap_width
        chi2[star] += square
        shared[star] += measured
        widths[star] *= width


@kernel
def _finish(
    chi2: Floats,
    shared: Floats,
    mismatch: Floats,
    searched: Mask,
    fewest: int,
    limits: Floats,
    reduced: Floats,
) -> tuple[int, int]:
    """Complete `mismatch` and fill `reduced`. Count the stars compared, and those that match."""
    compared = matches = 0
    for star in range(len(chi2)):
        counts = searched[star] & (shared[star] >= fewest)
        mismatch[star] = mismatch[star] + chi2[star] if counts else np.nan
        reduced[star] = chi2[star] / shared[star] if counts else np.nan
        compared += counts
        matches += counts & (chi2[star] <= limits[int(shared[star])])
    return compared, matches


def _read(store: Store, rows: Integers) -> tuple[Floats, Floats]:
    """Return corrected values and errors, (elements, stars), with NaN for gaps."""
    values, errors = (array.T for array in store.measurements(None, rows).read())
    measured = is_measured(values, errors)
    return np.where(measured, values, np.nan), np.where(measured, errors, np.nan)


def _describe_target(store: Store, members: Integers) -> pd.DataFrame:
    if not len(members):
        raise InputError("The cluster has no stars.")
    values, errors = _read(store, members[:: 1 + len(members) // _MAX_MEMBERS])
    means = [_cluster_mean(*own) for own in zip(values, errors, strict=True)]
    table = pd.DataFrame(means, columns=["value", "error", "spread", "stars"])
    table.insert(0, "element", store.on_demand.elements)

    # Without a measurement, an element is known only as well as the star's metallicity gives it.
    field, field_errors = _read(
        store, np.arange(0, len(store), 1 + len(store) // _STARS_FOR_SPREADS)
    )
    field -= row_medians(field)[:, None]
    level = np.nansum(field, axis=0) / np.maximum(np.isfinite(field).sum(axis=0), 1)
    typical = pd.Series(row_medians(field_errors)).fillna(table["error"])
    table["typical_error"] = typical
    table["gap_error"] = np.hypot(np.nan_to_num(robust_scatter(field - level), nan=0.1), typical)
    table = table[table["stars"] > 0].reset_index(drop=True)
    if len(table) < _FEWEST_ELEMENTS:
        raise InputError(
            f"A search for twins needs {_FEWEST_ELEMENTS} measured elements, and this "
            f"{'star' if len(members) == 1 else 'cluster'} has {len(table)}."
        )
    return table


def _cluster_mean(values: Floats, errors: Floats) -> tuple[float, float, float, int]:
    """Return one element's weighted mean, its error, the intrinsic spread and the stars used.

    The spread is DerSimonian and Laird's estimate from the excess of chi^2.
    """
    used = np.isfinite(values)
    values, errors = values[used], errors[used]
    if len(values) >= _MEMBERS_TO_CLIP:
        apart = values - np.median(values)
        used = np.abs(apart) <= _INTERLOPER * np.maximum(robust_scatter(apart[None])[0], errors)
        values, errors = values[used], errors[used]
    if not len(values):
        return np.nan, np.nan, np.nan, 0
    weights, variance = errors**-2.0, 0.0
    if len(values) > 1:
        chi2 = weights @ (values - np.average(values, weights=weights)) ** 2
        variance = max(chi2 - len(values) + 1, 0) / (
            weights.sum() - weights @ weights / weights.sum()
        )
    weights = 1 / (errors**2 + variance)
    mean = float(np.average(values, weights=weights))
    return mean, float(weights.sum() ** -0.5), float(np.sqrt(variance)), len(values)
