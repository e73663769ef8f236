"""Sentences on what the projected stars lack, and on how far they compare with the store's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog import StarSample
from nmf_core.orbits import Status
from nmf_core.store import Model, Store


def missing_notes(elements: Sequence[str], missing: Mask) -> list[str]:
    """Say which of the model's elements no star has, and how many stars lack each other one."""
    counts = dict(zip(elements, missing.sum(axis=0), strict=True))
    notes = []
    if absent := [x for x in elements if counts[x] == len(missing)]:
        notes.append(f"Of the model's {len(elements)} elements, no star has {', '.join(absent)}.")
    if some := [f"{x} {counts[x]:,}" for x in elements if 0 < counts[x] < len(missing)]:
        notes.append(f"Stars that lack an element: {', '.join(some)}.")
    return notes


def fraction_notes(table: pd.DataFrame, channels: Sequence[str]) -> list[str]:
    """Say how many stars have no fit and why, and how many fractions are withheld."""
    fitted = table["chi2"].notna()
    notes = status_notes(table["fit_status"][~fitted], "fractions")
    withheld = table.loc[fitted, list(channels)].isna()
    if count := withheld.any(axis=1).sum():
        each = ", ".join(f"{name} of {n:,}" for name, n in withheld.sum().items() if n)
        notes.append(
            f"Stars whose elements cannot constrain every fraction: {count:,}. Withheld: {each}. "
            "Channels that are fitted without the missing elements can place these stars."
        )
    return notes


def status_notes(statuses: "pd.Series[str] | None", lack: str) -> list[str]:
    """Count the reasons for which stars lack something, such as "an orbit"."""
    counts = {} if statuses is None else statuses.value_counts().to_dict()
    reasons = [f"{why} ({count:,})" for why, count in counts.items() if count and why != Status.OK]
    return [f"Stars without {lack}: {'; '.join(reasons)}."] if reasons else []


def scale_notes(store: Store, model: Model, sample: StarSample, sigma: Floats) -> list[str]:
    """Say what the model does to the abundances, and what could put them on another scale."""
    notes = []
    floor, corrections = store.options(model).error_floor, store.summary(model).corrections
    if corrections.added_error:
        notes.append(f"The model adds {corrections.added_error:g} dex to each error in quadrature.")
    if floored := np.count_nonzero(np.hypot(sigma, corrections.added_error) < floor):
        notes.append(f"Errors that count as the model's floor of {floor:g} dex: {floored:,}.")
    if corrections.zero_points:
        notes.append(f"The model takes zero points off {', '.join(corrections.zero_points)}.")
    notes += [f"In the fit: {trend}." for trend in corrections.describe_trends(sample.stars)]
    survey = sample.readings[0].survey
    if survey is None or survey not in [reading.survey for reading in store.manifest.readings[:1]]:
        notes.append(
            "If these abundances come from another analysis than the store's, offsets between the "
            "two scales move the fractions and raise χ²; zero_points in the settings remove them."
        )
    if store.manifest.synthetic and not sample.synthetic:
        notes.append("The store's channels are synthetic, so these fractions mean nothing real.")
    return notes
