"""Each star's distance and radial velocity, from the best source that it has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nmf_core.catalog.quantities import DISTANCES

LARGEST_PARALLAX_ERROR = 0.2
"""Relative. Beyond it, 1/parallax is a biased distance."""

_STORED_AS = dict.fromkeys(DISTANCES, "distance") | {"spare_v_rad": "v_rad"}
STORED_AS = _STORED_AS | {f"e_{name}": f"e_{stored}" for name, stored in _STORED_AS.items()}

_LABELS = {"distance": "the catalogued distance", "parallax": "1/parallax"}

_Candidates = dict[str, tuple[pd.Series, pd.Series | None]]


def add_distances(stars: pd.DataFrame, order: Sequence[str], notes: list[str]) -> None:
    """Set `distance` and `e_distance`, in kpc, if any of the columns in `order` can give them."""
    candidates: _Candidates = {}
    for name in order:
        if name not in stars:
            continue
        label, value, error = _LABELS.get(name, name), stars[name], stars.get(f"e_{name}")
        if name != "parallax":
            candidates[label] = value, error
        elif error is None:
            notes.append(
                "Parallaxes gave no distances: without e_parallax their quality is unknown."
            )
        else:
            relative = error / value.where(value > 0)
            # Rounded, or float32 would let some errors of exactly 20% pass and others fail.
            precise = value.where(relative.astype(float).round(6) < LARGEST_PARALLAX_ERROR)
            candidates[label] = 1 / precise, relative / precise
    for name in {"distance", "e_distance"} & set(stars.columns):
        del stars[name]  # they may be left out of the order
    if candidates:
        notes.append(f"Stars' distances: {_take_first(stars, 'distance', candidates)}.")


def fill_velocities(stars: pd.DataFrame, notes: list[str]) -> None:
    if "spare_v_rad" in stars:
        names = [name for name in ("v_rad", "spare_v_rad") if name in stars]
        candidates = {name: (stars[name], stars.get(f"e_{name}")) for name in names}
        notes.append(f"Stars' radial velocities: {_take_first(stars, 'v_rad', candidates)}.")


def _take_first(stars: pd.DataFrame, column: str, candidates: _Candidates) -> str:
    """Set the column and its error star by star, and say how many came from where."""
    values = errors = pd.Series(np.nan, index=stars.index, dtype=np.float32)
    counts = []
    for label, (value, error) in candidates.items():
        taken = values.isna() & value.notna()
        values = values.mask(taken, value)
        if error is not None:
            errors = errors.mask(taken, error)
        if taken.any():
            counts.append(f"{taken.sum():,} from {label}")
    stars[column] = values
    if any(error is not None for _, error in candidates.values()):
        stars[f"e_{column}"] = errors
    if without := values.isna().sum():
        counts.append(f"{without:,} without")
    return ", ".join(counts)
