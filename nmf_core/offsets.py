"""The offsets between another analysis' abundances and a store's, and which of them to remove."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtr

from nmf_core.arrays import Floats, Integers
from nmf_core.catalog.quantities import IDS, SURVEY_IDS
from nmf_core.columns import SYMBOLS, abundance_column
from nmf_core.errors import InputError
from nmf_core.sky import match_positions, separation
from nmf_core.store import Store

OffsetSource = Literal["common", "population", "none"]

MIN_STARS = 5
"""The fewest stars from which an element's offset is measured."""
COMMON_RADIUS = 2.0
"""In arcsec. It allows for the motion of most stars between two surveys."""

_MIN_ELEMENTS = 3
_FALSE_ALARM = 0.0027
"""That of three standard deviations."""
_SMALLEST_OFFSET = 0.005
_MEDIAN_ERROR = np.sqrt(np.pi / 2)
_MAD_TO_SIGMA = 1.4826
_OUTLIER_SIGMAS = 4
_NEVER_AN_OUTLIER = 0.1
"""In dex. The median deviation of a few stars can be far too small."""

_MAX_CHANCE_SHARE = 0.05
_FAR_APART = 1 / 60
_TWO_MASS = r"^(?:2MASS ?J|2M|J)?([0-9]{8}[+-][0-9]{7})$"
_UNMISTAKABLE = rf"{_TWO_MASS}|^[0-9]{{16,}}$"

_LIKENESS = {"fe_h": 0.1, "teff": 150.0, "logg": 0.3}
"""How far a store's star may differ from one that it stands in for."""
_NEIGHBOURS = 20
_MOST_CANDIDATES = 200_000

_COLUMNS = ["stars", "offset", "error", "offset_fe", "error_fe", "subtracted"]


@dataclass(frozen=True)
class AbundanceScale:
    """How a table's abundances compare with a store's, and what was done about it.

    Attributes
    ----------
    source : {"common", "population", "none"}
        What was asked for.
    stars : int
        The number of stars that were compared.
    matched_by : dict of int
        How many of them were found by "id", by "position", or as part of a "population".
    offsets : DataFrame
        A row for each element, in dex. `offset` is the table's [X/H] less the store's, from
        `stars` stars, and `offset_fe` is the same for [X/Fe]; both are NaN with too few stars.
        `error` and `error_fe` are their errors. `subtracted` is what was taken off [X/H].
    """

    source: OffsetSource
    stars: int
    matched_by: dict[str, int]
    offsets: pd.DataFrame

    @property
    def is_checked(self) -> bool:
        """Whether any offset could be measured."""
        return bool(self.offsets["offset"].notna().any())

    @property
    def subtracted(self) -> dict[str, float]:
        """What was taken off each element's [X/H], in dex, where it is not zero."""
        return {str(x): float(value) for x, value in self.offsets["subtracted"].items() if value}

    @property
    def status(self) -> str:
        """The outcome in a few words, such as "unchecked"."""
        if not self.is_checked:
            return "unchecked"
        basis = "a matched population" if self.source == "population" else "stars in common"
        return f"{'corrected by' if self.subtracted else 'compared with'} {basis}"

    def describe(self) -> str:
        """Say in a few sentences what was compared, what was subtracted and what stays open."""
        if not self.is_checked:
            return (
                f"The abundance scale is unchecked: that needs {MIN_STARS} stars in common with "
                f"the store, each with {_MIN_ELEMENTS} of its elements, and the table has "
                f"{self.stars:,}. If it comes from another analysis, offsets between the two "
                "scales move the fractions and raise χ²."
            )
        if self.source == "population":
            text = (
                f"{self.stars:,} stars were compared with the store's stars of like parameters. "
                "This takes any real difference of their population for an offset."
            )
        else:
            how = ", ".join(f"{count:,} by {key}" for key, count in self.matched_by.items())
            text = (
                f"The scale was compared on {self.stars:,} stars in common with the store ({how})."
            )
        if self.subtracted:
            each = ", ".join(f"{x} {value:+.3f}" for x, value in self.subtracted.items())
            text += f" Subtracted from [X/H], in dex: {each}."
        elif self.source == "none":
            text += " Nothing was subtracted, as asked."
        else:
            text += " Nothing was subtracted, since chance could explain the differences."
        errors = self.offsets["error"]
        if errors.max() > _SMALLEST_OFFSET:
            text += (
                f" The offsets are uncertain by up to {errors.max():.2f} dex ({errors.idxmax()}), "
                "which the fractions' errors leave out."
            )
        if unchecked := list(errors.index[errors.isna()]):
            text += f" Unchecked, with under {MIN_STARS} stars: {', '.join(unchecked)}."
        return text

    def record(self) -> dict[str, Any]:
        """Return all of this as plain data, for a file's provenance."""
        offsets = self.offsets.astype(object).where(self.offsets.notna(), None)
        return {
            "status": self.status,
            "source": self.source,
            "stars": self.stars,
            "matched_by": self.matched_by,
            "offsets": offsets.to_dict("index"),
        }


def measure_scale(
    store: Store,
    stars: pd.DataFrame,
    source: OffsetSource = "common",
    *,
    radius: float | None = None,
    fixed: Collection[str] = (),
) -> AbundanceScale:
    """Measure each element's offset from a store's scale, and decide what to subtract.

    Parameters
    ----------
    store : Store
        Gives the scale.
    stars : DataFrame
        Abundances, ids and positions, under a store's column names.
    source : {"common", "population", "none"}
        Whether to compare with the same stars in the store, or with its stars of like [Fe/H],
        Teff and log g. "none" compares with the same stars, but subtracts nothing.
    radius : float, optional
        Within which two stars are the same, in arcsec. The default is 2.
    fixed : collection of str
        Elements that the user has corrected, from which nothing more is subtracted.

    Returns
    -------
    AbundanceScale
        The offsets with their errors.
    """
    if source not in ("common", "population", "none"):
        raise InputError(f"offsets must be common, population or none, not {source!r}")
    elements = [x for x in SYMBOLS if _has(stars, abundance_column(x))]
    names = [abundance_column(element) for element in elements]
    values = stars[names].to_numpy(np.float64)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # medians of no values
        if source == "population":
            differences, floors = _from_population(store, stars, names, values)
            matched_by = {"population": len(differences)}
        else:
            rows, matched_by = _stars_in_common(store, stars, names, radius or COMMON_RADIUS)
            differences = values[rows >= 0] - _abundances(store, names, rows[rows >= 0])
            floors = np.zeros(len(elements))
        own = [
            _Estimate.of(column, floor) for column, floor in zip(differences.T, floors, strict=True)
        ]
        if source == "population":
            subtracted = np.array([estimate.if_significant() for estimate in own])
        else:
            subtracted = _significant_offsets(differences, np.array([each.value for each in own]))
    iron = differences[:, elements.index("Fe")] if "Fe" in elements else np.nan
    ratios = [
        _Estimate.of(column - iron, floor)
        for column, floor in zip(differences.T, floors, strict=True)
    ]
    subtracted[np.isin(elements, list(fixed)) | (source == "none")] = 0
    table = pd.DataFrame(
        [
            (a.stars, a.value, a.error, b.value, b.error, taken)
            for a, b, taken in zip(own, ratios, subtracted, strict=True)
        ],
        pd.Index(elements, name="element"),
        _COLUMNS,
    )
    return AbundanceScale(source, len(differences), matched_by, table.round(4) + 0)


class _Estimate(NamedTuple):
    """The median of some differences, with its error."""

    stars: int
    value: float
    error: float

    @classmethod
    def of(cls, differences: Floats, added_error: float = 0.0) -> "_Estimate":
        """The error comes from the scatter, since catalogues' own errors are often too small."""
        known = differences[np.isfinite(differences)]
        if len(known) < MIN_STARS:
            return cls(len(known), np.nan, np.nan)
        median = np.median(known)
        apart = np.abs(known - median)
        limit = max(_OUTLIER_SIGMAS * _MAD_TO_SIGMA * float(np.median(apart)), _NEVER_AN_OUTLIER)
        # Outliers are drawn in rather than dropped, which would flatter the scatter of a few stars.
        scatter = np.clip(known - median, -limit, limit).std(ddof=1)
        error = np.hypot(_MEDIAN_ERROR * scatter / np.sqrt(len(known)), added_error)
        return cls(len(known), float(median), float(error))

    def if_significant(self) -> float:
        """Return the value if chance is unlikely to explain it, by Student's t, and else 0."""
        if not abs(self.value) >= _SMALLEST_OFFSET:
            return 0.0
        chance = 2 * stdtr(self.stars - 1, -abs(self.value) / max(self.error, 1e-9))
        return self.value if chance < _FALSE_ALARM else 0.0


def _significant_offsets(differences: Floats, medians: Floats) -> Floats:
    """Return what to subtract: a level that all elements share, plus each one's departure from it.

    The two are tested apart. A star's elements err together, so a departure is known better than
    an offset in [X/H]. And removing the level from only some elements would invent ratios.
    """
    measured = np.count_nonzero(np.isfinite(medians))
    if measured < _MIN_ELEMENTS:
        return np.zeros(len(medians))
    levelled = differences - (medians - np.nanmedian(medians))
    level = _Estimate.of(np.nanmedian(levelled, axis=1))
    departures = [
        _Estimate.of(column - np.nanmedian(np.delete(levelled, place, axis=1), axis=1))
        for place, column in enumerate(differences.T)
    ]
    # The level is itself a median of noisy elements.
    wobble = _MEDIAN_ERROR * np.nanmedian([each.error for each in departures]) / np.sqrt(measured)
    widened = (each._replace(error=np.hypot(each.error, wobble)) for each in departures)
    total = level.if_significant() + np.array([each.if_significant() for each in widened])
    return np.where(np.abs(total) < _SMALLEST_OFFSET, 0.0, total)


def _stars_in_common(
    store: Store, stars: pd.DataFrame, names: Sequence[str], radius: float
) -> tuple[Integers, dict[str, int]]:
    """Return each star's row in the store, or -1, and how many were found in each way.

    A match that could be an accident, such as one of two running numbers, counts only if the
    abundances of all such pairs bear it out.
    """
    ours = store.stars
    rows, by_name = _rows_by_id(ours, stars, store.manifest.synthetic)
    by_position = np.full(len(stars), -1)

    def confirmed(candidates: Integers) -> Integers:
        pairs = (candidates >= 0) & (rows < 0)
        own = stars[list(names)].to_numpy(np.float64)[pairs]
        alike = _are_the_same_stars(own, _abundances(store, names, candidates[pairs]))
        return candidates if alike else np.full(len(stars), -1)

    if all(_has(table, name) for table in (ours, stars) for name in ("ra", "dec")):
        match = match_positions(stars["ra"], stars["dec"], ours["ra"], ours["dec"], radius)
        by_position = np.where(match.ambiguous, -1, match.rows)
        expected = match.chance_rate * np.count_nonzero(rows < 0)
        if expected > _MAX_CHANCE_SHARE * np.count_nonzero(by_position[rows < 0] >= 0):
            by_position = confirmed(by_position)
        there = (ours[name].to_numpy()[by_name] for name in ("ra", "dec"))
        by_name[
            separation(stars["ra"].to_numpy(), stars["dec"].to_numpy(), *there) > _FAR_APART
        ] = -1
    placed = (rows < 0) & (by_position >= 0)
    rows = np.where(placed, by_position, rows)
    rows = np.where(rows < 0, confirmed(by_name), rows)
    # A star that is listed twice is no second witness.
    rows[pd.Index(rows).duplicated()] = -1
    rows[stars[list(names)].notna().sum(axis=1).to_numpy() < _MIN_ELEMENTS] = -1
    counts = {"id": np.sum(~placed & (rows >= 0)), "position": np.sum(placed & (rows >= 0))}
    return rows, {key: int(count) for key, count in counts.items() if count}


def _rows_by_id(
    ours: pd.DataFrame, stars: pd.DataFrame, synthetic: bool
) -> tuple[Integers, Integers]:
    """Return each star's row by an id that is surely its own, and by one that may not be."""
    sure, doubtful = np.full(len(stars), -1), np.full(len(stars), -1)

    def find(rows: Integers, ids: "pd.Series[str]", column: str) -> None:
        if column in ours and ids.notna().any():
            among, wanted = (pa.array(each, pa.large_string()) for each in (ours[column], ids))
            own = np.asarray(pc.index_in(among, value_set=wanted, skip_nulls=True).fill_null(-1))
            found = np.flatnonzero(own >= 0)
            found = found[rows[own[found]] < 0]
            rows[own[found]] = found

    for name in SURVEY_IDS:
        if name in stars:  # a synthetic store's made-up numbers can be those of real stars
            find(doubtful if synthetic else sure, stars[name], name)
    ids = stars["star_id"]
    unmistakable = ids.where(ids.str.fullmatch(_UNMISTAKABLE))
    for prefix in ("2M", ""):
        spelled = unmistakable.str.replace(_TWO_MASS, rf"{prefix}\1", regex=True)
        for name in IDS:
            find(sure, spelled, name)
    find(doubtful, ids, "star_id")
    return sure, doubtful


def _are_the_same_stars(first: Floats, second: Floats) -> bool:
    """Return whether pairs of stars agree in overall metallicity as unrelated ones would not."""
    both = np.isfinite(first + second)
    levels = pd.DataFrame([np.mean(v, axis=1, where=both) for v in (first, second)]).T.dropna()
    if len(levels) < MIN_STARS:
        return False
    # Unrelated stars differ by at least as much as either list's own stars do among themselves.
    apart, *spreads = (
        (v - v.median()).abs().median() for v in (levels[0] - levels[1], levels[0], levels[1])
    )
    correlation = min(levels.corr().to_numpy()[0, 1], 1 - 1e-12)
    freedom = len(levels) - 2
    chance = stdtr(freedom, -correlation * np.sqrt(freedom / (1 - correlation**2)))
    return bool(apart < min(spreads) / 2 and chance < _FALSE_ALARM)


def _from_population(
    store: Store, stars: pd.DataFrame, names: Sequence[str], values: Floats
) -> tuple[Floats, Floats]:
    """Return each star's [X/Fe] less the median of the store's stars of like parameters.

    Stars with too few such neighbours are left out. The second result is the error of the
    neighbours' median for each element, which does not shrink with the number of stars compared.
    """
    from scipy.spatial import KDTree  # slow to import

    ours = store.stars[:: 1 + len(store) // _MOST_CANDIDATES]
    shared = [
        n for n in _LIKENESS if all(n in t and t[n].notna().mean() > 0.5 for t in (ours, stars))
    ]
    if "fe_h" not in shared or "fe_h" not in names:
        raise InputError("offsets from a matched population need [Fe/H] for most stars")
    ours, iron, widths = (
        ours.dropna(subset=shared),
        names.index("fe_h"),
        [_LIKENESS[n] for n in shared],
    )
    known, places = (table[shared].to_numpy(np.float64) / widths for table in (ours, stars))
    usable = np.flatnonzero(np.isfinite(places).all(axis=1))
    apart, neighbours = KDTree(known).query(places[usable], _NEIGHBOURS)
    close = apart[:, -1] <= 1
    if np.count_nonzero(close) < MIN_STARS:
        raise InputError(
            f"offsets from a matched population need {MIN_STARS} stars that each have "
            f"{_NEIGHBOURS} like them in the store, and there are {np.count_nonzero(close)}"
        )
    own, theirs = (
        v - v[:, [iron]]
        for v in (values[usable[close]], ours.reindex(columns=list(names)).to_numpy(np.float64))
    )
    typical = np.column_stack(
        [np.nanmedian(column[neighbours[close]], axis=1) for column in theirs.T]
    )
    used = theirs[np.unique(neighbours[close])]
    floors = _MEDIAN_ERROR * np.nanstd(used, axis=0) / np.sqrt(np.isfinite(used).sum(axis=0))
    return own - typical, floors


def _abundances(store: Store, names: Sequence[str], rows: Integers) -> Floats:
    return store.stars.take(rows).reindex(columns=list(names)).to_numpy(np.float64)


def _has(table: pd.DataFrame, name: str) -> bool:
    return name in table and bool(table[name].notna().any())
