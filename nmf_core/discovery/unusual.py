"""The stars with the largest anomalies, and whether those anomalies may be artefacts."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from nmf_core.arrays import Floats, Integers
from nmf_core.columns import abundance_column, describe
from nmf_core.errors import InputError
from nmf_core.limits import MIN_STARS_FOR_ANOMALIES
from nmf_core.store import Store
from nmf_core.trust.subsamples import Rows, distinct_rows, require_count, row_numbers

Sign = Literal["high", "low", "either"]

PARAMETERS = ("teff", "logg", "snr")
"""An anomaly that goes with one of these may come from the spectra, not from the star."""

_MIN_STARS_TO_CHECK = 100
_MAX_STARS_TO_CHECK = 20_000
_BINS = 5
_TAIL_SHARES = (0.02, 0.1)
_TAIL_STARS = 50
"""The tail is the top 2% of the stars, or up to 10% if it takes that to hold this many."""
_MIN_EXCESS = 1.5
_MIN_CORRELATION = 0.15
_FALSE_ALARM = 1e-3
_SIGMAS_OF_FALSE_ALARM = 3.3
_FAR_BEYOND = 0.02
"""In dex outside the sample's range."""


def unusual_stars(
    store: Store,
    element: str | None = None,
    sign: Sign = "either",
    rows: Rows = None,
    count: int = 100,
) -> pd.DataFrame:
    """List the stars whose abundance lies furthest from what their other elements predict.

    The channels and the chi^2 cut play no part.

    Parameters
    ----------
    store : Store
        The stars. The prediction is learned from the whole store.
    element : str, optional
        A symbol such as "Ce". By default, each star's most anomalous element.
    sign : {"either", "high", "low"}
        Whether to list excesses, deficits or both.
    rows : array of int or bool, optional
        The stars to choose from. By default, all.
    count : int
        The greatest number of stars to list.

    Returns
    -------
    DataFrame
        The most anomalous star first, with row, star_id, element, anomaly (sigma), rank (among all
        the store's stars, in that element and direction, from 1), excess (measured minus predicted,
        dex), scatter (dex) and caution, which gives any reason to suspect an artefact.
    """
    require_count(1, count=count)
    sigmas, places = _anomalies(store), _places(store, element)
    sizes = _sizes(store, element, sign, slice(None))
    chosen = None if rows is None else distinct_rows(store, rows)
    listed = smallest_first(-(sizes if chosen is None else sizes[chosen]), count)
    listed = listed if chosen is None else chosen[listed]
    listed = listed[sizes[listed] > 0]
    own = _signed(sigmas[np.ix_(places, listed)], sign)
    which = places[np.nan_to_num(own, nan=-np.inf).argmax(axis=0)]
    found, cells = store.on_demand.anomaly_finder().assess(listed), (which, np.arange(len(listed)))
    table = pd.DataFrame(
        {
            "row": listed,
            "star_id": store.stars["star_id"].array.take(listed),
            "element": pd.array(np.array(store.on_demand.elements)[which], "str"),
            "anomaly": sigmas[which, listed].astype(np.float64),
            "rank": _ranks(sigmas, which, listed),
            "excess": found.excess[cells],
            "scatter": found.scatter[cells],
        }
    )
    return table.assign(caution=_cautions(store, table, found.beyond[cells] > _FAR_BEYOND))


def star_anomalies(store: Store, row: int) -> pd.DataFrame:
    """Set each of one star's abundances against what its other elements predict.

    Parameters
    ----------
    store : Store
        The stars.
    row : int
        The star's row in the store.

    Returns
    -------
    DataFrame
        A row for each element, with measured, predicted, excess and scatter (dex), anomaly (sigma)
        and rank, as in `unusual_stars`. They are missing for an element that the star lacks.
    """
    rows, sigmas, elements = row_numbers(store, [row]), _anomalies(store), store.on_demand.elements
    found = store.on_demand.anomaly_finder().assess(rows)
    measured = np.array([store.column(abundance_column(x))[row] for x in elements], np.float64)
    ranks = _ranks(sigmas, np.arange(len(elements)), rows.repeat(len(elements)))
    return pd.DataFrame(
        {
            "element": elements,
            "measured": measured,
            "predicted": measured - found.excess[:, 0],
            "excess": found.excess[:, 0],
            "scatter": found.scatter[:, 0],
            "anomaly": sigmas[:, row].astype(np.float64),
            "rank": pd.arrays.IntegerArray(ranks, np.isnan(sigmas[:, row])),
        }
    )


def anomaly_trends(store: Store, element: str | None = None, sign: Sign = "either") -> pd.DataFrame:
    """Test whether an anomaly goes with Teff, log g or S/N, and so may be an artefact.

    It does if the most anomalous stars crowd into one fifth of the parameter's values, or if the
    anomaly of all stars correlates with the parameter.

    Parameters
    ----------
    store : Store
        All its stars that have a parameter are used, up to 20,000.
    element, sign
        As for `unusual_stars`.

    Returns
    -------
    DataFrame
        A row for each parameter, with stars, verdict ("goes with", "no sign" or "not checked"),
        evidence (in words), correlation (Spearman's), low and high (the fifth that holds most of
        the anomalous stars), and crowding (their share there over that of all stars).
    """
    _anomalies(store)  # which says why, if there are none
    return _trends(store, element, sign, _stars_to_check(store))


def smallest_first(values: Floats, count: int) -> Integers:
    """Return the places of the `count` smallest values, without NaN. Ties keep their order."""
    if not len(values):
        return np.empty(0, np.intp)
    last = min(count, len(values)) - 1
    places = np.flatnonzero(values <= np.fmin(np.partition(values, last)[last], np.inf))
    return places[np.argsort(values[places], kind="stable")[:count]]


def _anomalies(store: Store) -> Floats:
    if not store.on_demand.anomaly_finder().has_learned:
        raise InputError(
            f"Anomalies are learned from the store itself, which needs {MIN_STARS_FOR_ANOMALIES} "
            f"stars with three or more elements in common. It has {len(store):,} stars."
        )
    return store.on_demand.anomalies()


def _places(store: Store, element: str | None) -> Integers:
    """Return the place of an element among the store's, or those of all."""
    elements = store.on_demand.elements
    if element is None:
        return np.arange(len(elements))
    if str(element).capitalize() not in elements:
        raise InputError(f"This store has no {element!s:.20}: it has {', '.join(elements)}.")
    return np.array([elements.index(element.capitalize())])


def _signed(sigmas: Floats, sign: Sign) -> Floats:
    if sign not in ("high", "low", "either"):
        raise InputError(f"The sign must be 'high', 'low' or 'either', not {sign!r}.")
    return np.abs(sigmas) if sign == "either" else sigmas if sign == "high" else -sigmas


def _sizes(store: Store, element: str | None, sign: Sign, rows: Integers | slice) -> Floats:
    """Return how anomalous these stars are in the direction asked for."""
    sigmas = store.on_demand.anomalies()
    if element is not None:
        return _signed(sigmas[_places(store, element)[0], rows], sign)
    if sign == "either":
        return np.abs(store.on_demand.largest_anomaly()[rows])
    return _signed((np.fmax if sign == "high" else np.fmin).reduce(sigmas)[rows], sign)


def _ranks(sigmas: Floats, which: Integers, rows: Integers) -> Integers:
    """Rank each anomaly among all of its element and direction."""
    own, ranks = sigmas[which, rows], np.zeros(len(rows), np.int64)
    for place in np.unique(which):
        for direction in (1, -1):
            if (asked := (which == place) & (direction * own >= 0)).any():
                column, sizes = direction * sigmas[place], direction * own[asked]
                if len(sizes) == 1:
                    ranks[asked] = 1 + np.count_nonzero(column > sizes[0])
                else:
                    above = np.sort(column[column > sizes.min()])
                    ranks[asked] = 1 + len(above) - np.searchsorted(above, sizes, "right")
    return ranks


def _cautions(store: Store, table: pd.DataFrame, is_beyond: Any) -> list[str]:
    """Name the parameters at which each star's kind of anomaly is unduly common."""
    reasons: list[list[str]] = [["outside the sample"] if far else [] for far in is_beyond]
    rows, checked = table["row"].to_numpy(), _stars_to_check(store)
    for (element, is_high), group in table.groupby(["element", table["anomaly"] > 0]):
        trends = _trends(store, str(element), "high" if is_high else "low", checked)
        crowded = (trends["verdict"] == "goes with") & (trends["crowding"] >= _MIN_EXCESS)
        for trend in trends[crowded].to_dict("records"):
            values = store.column(trend["parameter"])[rows[group.index]]
            for place in group.index[(values >= trend["low"]) & (values <= trend["high"])]:
                reasons[place].append(f"common at this {describe(trend['parameter']).label}")
    return ["; ".join(own) for own in reasons]


def _stars_to_check(store: Store) -> dict[str, Integers]:
    """Return, for each parameter, evenly spaced stars that have it."""
    having: dict[str, Integers] = dict.fromkeys(PARAMETERS, np.empty(0, np.intp))
    for name in set(PARAMETERS) & set(store.column_names()):
        rows = np.flatnonzero(np.isfinite(store.column(name)))
        having[name] = rows[:: 1 + len(rows) // _MAX_STARS_TO_CHECK].copy()
    return having


def _trends(
    store: Store, element: str | None, sign: Sign, checked: dict[str, Integers]
) -> pd.DataFrame:
    results = []
    for name, rows in checked.items():
        sizes = _sizes(store, element, sign, rows)
        values = store.column(name)[rows] if len(rows) else sizes
        known = np.isfinite(sizes)
        results.append({"parameter": name, **_trend(values[known], sizes[known])})
    return pd.DataFrame(results)


def _trend(values: Floats, sizes: Floats) -> dict[str, Any]:
    count = len(values)
    result = {"stars": count, "verdict": "not checked", "evidence": ""}
    result |= dict.fromkeys(["correlation", "low", "high", "crowding"], np.nan)
    if count < _MIN_STARS_TO_CHECK or not np.ptp(values) or not np.ptp(sizes):
        return result

    tail = smallest_first(-sizes, int(np.clip(_TAIL_STARS, *(count * np.array(_TAIL_SHARES)))))
    edges = np.r_[-np.inf, np.quantile(values, np.arange(1, _BINS) / _BINS), np.inf]
    inside = (values >= edges[:-1, None]) & (values <= edges[1:, None])
    shares, found = inside.mean(axis=1), inside[:, tail].sum(axis=1)
    best = int(np.argmax(found / shares))
    low, high = edges[best : best + 2]
    crowding, evidence = found[best] / len(tail) / shares[best], []
    chance = _BINS * bdtrc(found[best] - 1, len(tail), shares[best])
    if crowding >= _MIN_EXCESS and chance < _FALSE_ALARM:
        ends = {0: f"below {high:.4g}", _BINS - 1: f"above {low:.4g}"}
        where = ends.get(best, f"from {low:.4g} to {high:.4g}")
        evidence.append(f"{crowding:.1f} times as common {where}")
    correlation = float(np.corrcoef(_in_order(values), _in_order(sizes))[0, 1])
    if abs(correlation) > max(_MIN_CORRELATION, _SIGMAS_OF_FALSE_ALARM / np.sqrt(count)):
        change = np.median(sizes[inside[-1]]) - np.median(sizes[inside[0]])
        evidence.append(f"a drift of {abs(change):.1f}σ over its range")
    result |= {"verdict": "goes with" if evidence else "no sign", "evidence": ", ".join(evidence)}
    return result | {"correlation": correlation, "low": low, "high": high, "crowding": crowding}


def _in_order(values: Floats) -> Floats:
    """Return each value's rank, with ties sharing their mean rank."""
    return pd.Series(values).rank().to_numpy()
