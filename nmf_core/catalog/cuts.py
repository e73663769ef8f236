"""The quality cuts of Ness et al. 2026, Papers I and II, and one row for each star."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmf_core.catalog.identity import best_rows
from nmf_core.catalog.layout import flag_column
from nmf_core.catalog.results import CutResult
from nmf_core.columns import abundance_column, error_column
from nmf_core.errors import InputError

CutSet = Literal["paper2", "paper1", "none"]


@dataclass(frozen=True)
class Limits:
    """Every limit is exclusive."""

    snr: float
    fe_h: float
    teff: tuple[float, float]
    e_teff: float
    logg: tuple[float, float]
    e_logg: float
    abundance: tuple[float, float]
    e_abundance: float


LIMITS: dict[CutSet, Limits | None] = {
    "paper2": Limits(
        snr=50, fe_h=-1, teff=(4500, 5300), e_teff=100, logg=(0, 3.5), e_logg=0.3,
        abundance=(-2.3, 1), e_abundance=0.2,
    ),
    "paper1": Limits(
        snr=100, fe_h=-1, teff=(4700, 5300), e_teff=100, logg=(1, 3), e_logg=0.1,
        abundance=(-2.2, 1), e_abundance=0.15,
    ),
    "none": None,
}  # fmt: skip


@dataclass(frozen=True)
class _Cut:
    name: str
    columns: Sequence[str]
    """A row must pass in each of these that the catalogue has."""
    passes: Callable[[NDArray[np.generic]], NDArray[np.bool_]]


def _between(name: str, columns: Sequence[str], low: float, high: float) -> _Cut:
    # In float32, so that a catalogued 0.3 is on the limit 0.3 whatever the file's precision.
    return _Cut(name, columns, lambda x: np.greater(x, np.float32(low)) & (x < np.float32(high)))


def _cuts(limits: Limits, elements: Sequence[str]) -> list[_Cut]:
    values = [abundance_column(element) for element in elements]
    errors = [error_column(element) for element in elements]
    teff, logg, abundance = limits.teff, limits.logg, limits.abundance
    return [
        _between(f"S/N > {limits.snr}", ["snr"], limits.snr, np.inf),
        _between(f"[Fe/H] > {limits.fe_h}", ["fe_h"], limits.fe_h, np.inf),
        _between(f"{teff[0]} < Teff < {teff[1]} K", ["teff"], *teff),
        _between(f"Teff error < {limits.e_teff} K", ["e_teff"], 0, limits.e_teff),
        _between(f"{logg[0]} < log g < {logg[1]}", ["logg"], *logg),
        _between(f"log g error < {limits.e_logg}", ["e_logg"], 0, limits.e_logg),
        # Before the ranges, which would otherwise be blamed for flagged and missing values.
        _Cut("No element flagged", [flag_column(e) for e in elements], np.logical_not),
        _Cut("Every element measured", values, np.isfinite),
        _between(f"{abundance[0]} < [X/H] < {abundance[1]}", values, *abundance),
        _between(f"[X/H] errors < {limits.e_abundance}", errors, 0, limits.e_abundance),
    ]


def apply_cuts(
    rows: pd.DataFrame, limits: Limits | None, elements: Sequence[str], notes: list[str]
) -> tuple[NDArray[np.intp], list[CutResult]]:
    """The positions of the screened `rows` that remain, in order, and what each cut did."""
    kept = np.ones(len(rows), bool)
    results: list[CutResult] = []

    def record(name: str, remaining: int, missing: str | None) -> None:
        removed = (results[-1].remaining if results else len(rows)) - remaining
        results.append(
            CutResult(name=name, removed=removed, remaining=remaining, missing_column=missing)
        )

    for cut in _cuts(limits, elements) if limits else []:
        absent = [name for name in cut.columns if name not in rows]
        for name in cut.columns:
            if name in rows:
                kept &= cut.passes(rows[name].to_numpy())
        skipped = len(absent) == len(cut.columns)
        record(cut.name, int(kept.sum()), absent[0] if skipped else None)
        if absent and not skipped:
            notes.append(f"The cut '{cut.name}' was applied without {', '.join(absent)}.")
    if not kept.any():
        worst = max(results, key=lambda result: result.removed)
        raise InputError(
            f"no stars pass the cuts: '{worst.name}' removed the most, {worst.removed:,} of "
            f"{len(rows):,} rows (a missing value fails a cut); try --cuts none"
        )

    candidates = np.flatnonzero(kept)
    best = best_rows(rows, "star_id", candidates)
    record("One row per star", len(best), None if rows["star_id"].notna().any() else "star_id")
    if len(best) < len(candidates) and "snr" not in rows:
        notes.append("With no snr column to choose by, each repeated star's first row was kept.")
    return best, results
