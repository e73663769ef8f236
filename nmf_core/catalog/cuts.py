"""Quality control: the papers' cuts, the user's limits, and the screening of abundances."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmf_core.arrays import Integers, Mask
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.column_sources import ColumnSource, ColumnSources
from nmf_core.catalog.diagnostics import (
    CutResult,
    Notes,
)
from nmf_core.catalog.quantities import best_rows, flag_column
from nmf_core.catalog.sample_settings import CutSet, Limit, SampleSettings
from nmf_core.columns import abundance_column, error_column
from nmf_core.errors import Advice, AdvisedError, InputError, did_you_mean
from nmf_core.io.format_detection import file_errors

_PER_ELEMENT_LIMITS = ("abundance", "e_abundance")
"""The limits that apply to each fitted element."""

PAPER_LIMITS: dict[CutSet, dict[str, Limit]] = {
    "paper2": {
        "snr": Limit(above=50),
        "fe_h": Limit(above=-1),
        "teff": Limit(above=4500, below=5300),
        "e_teff": Limit(below=100),
        "logg": Limit(above=0, below=3.5),
        "e_logg": Limit(below=0.3),
        "abundance": Limit(above=-2.3, below=1),
        "e_abundance": Limit(below=0.2),
    },
    "paper1": {
        "snr": Limit(above=100),
        "fe_h": Limit(above=-1),
        "teff": Limit(above=4700, below=5300),
        "e_teff": Limit(below=100),
        "logg": Limit(above=1, below=3),
        "e_logg": Limit(below=0.1),
        "abundance": Limit(above=-2.2, below=1),
        "e_abundance": Limit(below=0.15),
    },
    "none": {},
}

_LABELS = {
    "snr": ("S/N",),
    "fe_h": ("[Fe/H]",),
    "teff": ("Teff", "K"),
    "e_teff": ("Teff error", "K"),
    "logg": ("log g",),
    "e_logg": ("log g error",),
    "abundance": ("[X/H]",),
    "e_abundance": ("[X/H] errors",),
}

_MAX_NAMED = 3

_Passes = Callable[[Any], Mask]
_ElementTest = tuple[str, Callable[[str], str], _Passes]
"""Its name, the column that it reads for an element, and the test."""


class CutRunner:
    """Applies the cuts in order to screened rows, and counts what each one removes."""

    def __init__(self, rows: pd.DataFrame, settings: SampleSettings, notes: Notes) -> None:
        self.results: list[CutResult] = []
        self._rows, self._settings, self._notes = rows, settings, notes
        self._costly_elements: tuple[str, Advice] | None = None
        self._lost_to_flags = np.zeros(len(rows), bool)
        self._kept = np.ones(len(rows), bool)
        self._limits = active_limits(settings)

    def on_stars(self, columns: Mapping[str, str], cut_bad_stars: bool) -> None:
        """Apply the cuts on whole stars. `columns` maps a limit to its column where they differ."""
        if cut_bad_stars:
            self._cut("Star not flagged as bad", "flag_bad", np.logical_not)
        for key, limit in self._limits.items():
            if key not in _PER_ELEMENT_LIMITS:
                name = limit.describe(*_LABELS.get(key, (key,)))
                self._cut(name, columns.get(key, key), limit.passes)

    def on_elements(self, elements: Sequence[str]) -> None:
        """Apply the cuts on each element. In a star that stays, a value that fails becomes NaN."""
        spare, reached = self._settings.max_missing, self._kept.copy()
        if spare is None and self._settings.cuts != "none":
            spare = 0
        failed = {element: np.zeros(len(reached), bool) for element in elements}
        for name, column_of, passes in self._element_tests(spare):
            absent = [column_of(x) for x in elements if column_of(x) not in self._rows]
            for element in elements:
                if column_of(element) in self._rows:
                    failed[element] |= ~passes(self._rows[column_of(element)].to_numpy())
            if spare is not None:
                self._kept &= _count(failed) <= spare
            if column_of is flag_column:
                self._lost_to_flags = reached & ~self._kept
            skipped = len(absent) == len(elements)
            self._record(name, int(self._kept.sum()), absent[0] if skipped else None)
            if absent and not skipped:
                self._notes.add(f"The cut '{name}' was applied without {', '.join(absent)}.")
        if spare != 0:
            self._blank(failed)
        if spare is not None and 2 * self._kept.sum() < reached.sum():
            candidates = {element: mask[reached] for element, mask in failed.items()}
            self._costly_elements = _costly_elements(candidates, _count(candidates), spare)

    def count_flag_bits(
        self, masks: Mapping[str, NDArray[np.integer]], meanings: Mapping[int, str]
    ) -> None:
        """Note how many rows each bit of the flags cost. `masks` holds them by element."""
        lost = {x: mask[self._lost_to_flags].astype(np.int64) for x, mask in masks.items()}
        if not lost or not self._lost_to_flags.any():
            return
        of_any_element = np.bitwise_or.reduce(list(lost.values()))
        counts = []
        for bit in range(int(of_any_element.max()).bit_length()):
            if rows := np.count_nonzero(of_any_element >> bit & 1):
                worst = max(lost, key=lambda x: np.count_nonzero(lost[x] >> bit & 1))
                meaning = f" ({meanings[bit]})" if bit in meanings else ""
                alone = np.count_nonzero(of_any_element == 1 << bit)
                counts.append(
                    f"bit {bit}{meaning} {rows:,}, alone {alone:,}, most often in {worst}"
                )
        if blank := np.count_nonzero(of_any_element == 0):
            counts.append(f"a blank flag or a marked limit {blank:,}")
        self._notes.add(
            f"Rows lost to the elements' flags: {len(of_any_element):,}. By bit: "
            f"{'; '.join(counts)}.",
            Advice(precompute="The setting flag_bits chooses the bits that count."),
        )

    def best_rows(self) -> NDArray[np.intp]:
        """Return the positions of the rows that remain, one for each star, in order."""
        rows, candidates = self._rows, np.flatnonzero(self._kept)
        if 2 * len(candidates) < len(rows):
            self._report_losses(len(candidates))
        if self._costly_elements:
            self._notes.warn(*self._costly_elements)
        best = best_rows(rows, "star_id", candidates)
        missing = None if rows["star_id"].notna().any() else "star_id"
        self._record("One row per star", len(best), missing)
        if len(best) < len(candidates) and "snr" not in rows:
            self._notes.add(
                "With no snr column to choose by, each repeated star's first row was kept."
            )
        return best

    def _element_tests(self, spare: int | None) -> list[_ElementTest]:
        tests: list[_ElementTest] = []
        but = f" ({spare} may fail)" if spare else ""
        # Before the ranges, which would otherwise be blamed for flagged and missing values.
        if spare is not None:
            tests.append((f"No element flagged{but}", flag_column, np.logical_not))
            tests.append((f"Every element measured{but}", abundance_column, np.isfinite))
        for key, column_of in zip(
            _PER_ELEMENT_LIMITS, (abundance_column, error_column), strict=True
        ):
            if limit := self._limits.get(key):
                tests.append((limit.describe(*_LABELS[key]) + but, column_of, limit.passes))
        return tests

    def _cut(self, name: str, column: str, passes: _Passes) -> None:
        if column in self._rows:
            self._kept &= passes(self._rows[column].to_numpy())
        self._record(name, int(self._kept.sum()), None if column in self._rows else column)

    def _record(self, name: str, remaining: int, missing: str | None) -> None:
        removed = (self.results[-1].remaining if self.results else len(self._rows)) - remaining
        self.results.append(
            CutResult(name=name, removed=removed, remaining=remaining, missing_column=missing)
        )

    def _blank(self, failed: Mapping[str, Mask]) -> None:
        counts = []
        for element, mask in failed.items():
            value, error = abundance_column(element), error_column(element)
            if count := (self._rows[value].notna() & mask & self._kept).sum():
                counts.append(f"{element} {count:,}")
                for name in (value, error):
                    self._rows[name] = self._rows[name].mask(mask)
        if counts:
            self._notes.add(f"Abundances made missing by the limits: {', '.join(counts)}.")

    def _report_losses(self, left: int) -> None:
        rows, worst = len(self._rows), max(self.results, key=lambda result: result.removed)
        cause = f"'{worst.name}' removed the most, {worst.removed:,} of {rows:,} rows"
        cure = "loosen the settings' limits" if self._settings.cuts == "none" else "try --cuts none"
        if not left:
            elements, advice = self._costly_elements or ("", Advice())
            message = f"no stars pass the cuts: {cause} (a missing value fails a cut). {elements}"
            options = f"To keep some, {cure}. {advice.precompute}".strip()
            raise AdvisedError(message.strip(), Advice(precompute=options))
        aim = "" if self._settings.cuts == "none" else " The papers' cuts select disc giants."
        self._notes.warn(
            f"The cuts remove most of the catalogue, leaving {left:,} rows: {cause}.{aim}",
            Advice(precompute=f"To keep more, {cure}."),
        )


def active_limits(settings: SampleSettings) -> dict[str, Limit]:
    """Return the papers' cuts as the settings change them, by the column that each tests."""
    limits = PAPER_LIMITS[settings.cuts] | settings.limits
    return {key: limit for key, limit in limits.items() if limit.cuts}


def plan_limits(file: CatalogFile) -> dict[str, str]:
    """Have `file` read what its limits need, and return the column that each limit tests."""
    # An optional column may be dropped, and a limit on it must hold all the same.
    ours = {
        name: s
        for name, s in file.sources.items()
        if (s.kind == "number" or s.is_error) and not s.optional
    }
    papers = () if file.section else tuple(PAPER_LIMITS["paper2"])
    columns = {}
    with file_errors(file.path):
        for key, limit in file.settings.limits.items():
            if key in papers and (key in _PER_ELEMENT_LIMITS or not limit.cuts):
                continue
            column = key if key in ours else _plan_raw(file, key, ours, papers)
            if limit.cuts:
                columns[key] = column
    return columns


def apply_error_floors(stars: pd.DataFrame, floors: Mapping[str, float], notes: Notes) -> None:
    """Raise each element's errors to its floor, for the store and so for every later fit."""
    for element, floor in floors.items():
        if (name := error_column(element)) in stars:
            raised = (stars[name] < floor).sum()
            stars[name] = np.maximum(stars[name], np.float32(floor))
            notes.add(f"Errors of {element} raised to {floor:g} dex: {raised:,}.")


def _count(failed: Mapping[str, Mask]) -> NDArray[np.uint8]:
    return np.asarray(sum(mask.view(np.uint8) for mask in failed.values()))


def _costly_elements(
    failed: Mapping[str, Mask], failures: Integers, spare: int
) -> tuple[str, Advice]:
    """Name the worst elements. `failed` marks unusable values, and `failures` counts a row's."""
    counts = {element: int(mask.sum()) for element, mask in failed.items()}
    ranked = sorted((x for x in counts if counts[x]), key=counts.__getitem__, reverse=True)
    worst = ranked[0]
    others = "".join(f", {x} in {counts[x]:,}" for x in ranked[1:_MAX_NAMED])
    without = np.count_nonzero(failures - failed[worst] <= spare)
    cause = (
        f"Poorly measured elements cost most of the sample: {worst} is missing, flagged or beyond "
        f"the limits in {counts[worst]:,} of the {len(failures):,} rows that pass the other "
        f"cuts{others}."
    )
    options = (
        f"Leaving {worst} out of --elements keeps {without:,}; --max-missing {spare + 1} keeps "
        f"{np.count_nonzero(failures <= spare + 1):,}."
    )
    return cause, Advice(precompute=options)


def _plan_raw(file: CatalogFile, key: str, ours: ColumnSources, papers: Sequence[str]) -> str:
    if not file.header.matching(key):
        known = [*(field.name for field in file.header.fields), *ours, *_PER_ELEMENT_LIMITS]
        raise InputError(
            f"no column {key!r} for [{file.section}limits], which read this file only"
            + did_you_mean(key, known)
        )
    field = file.header.named(key, "limits")
    for name in papers:
        # It would add to the papers' cut, where the user means to replace it.
        if name in ours and ours[name].fields == (field,):
            raise InputError(f"under [limits], write {name} in place of {key}")
    file.sources[f"limit:{key}"] = ColumnSource("", "raw", (field,))
    return f"limit:{key}"
