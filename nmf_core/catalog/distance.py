"""Each star's distance, from the best source that it has."""

import numpy as np
import pandas as pd

LARGEST_PARALLAX_ERROR = 0.2
"""Relative. Beyond it, 1/parallax is a biased distance."""

STORED_AS = {"r_med_geo": "distance", "r_lo_geo": "e_distance", "r_hi_geo": "e_distance"}


def add_distances(stars: pd.DataFrame, notes: list[str]) -> None:
    """Set `distance` and `e_distance`, in kpc, if any column can give them."""
    sources: dict[str, tuple[pd.Series, pd.Series | None]] = {}
    if "r_med_geo" in stars:
        error = None
        if "r_lo_geo" in stars and "r_hi_geo" in stars:
            width = stars["r_hi_geo"] - stars["r_lo_geo"]
            error = width.where(width >= 0) / 2000
        sources["r_med_geo"] = stars["r_med_geo"] / 1000, error
    if "distance" in stars:
        sources["the catalogued distance"] = stars["distance"], stars.get("e_distance")
    if "parallax" in stars and "e_parallax" in stars:
        parallax = stars["parallax"].where(stars["parallax"] > 0)
        relative = stars["e_parallax"] / parallax
        # Rounded, or float32 would let some errors of exactly 20% pass and others fail.
        precise = parallax.where(relative.astype(float).round(6) < LARGEST_PARALLAX_ERROR)
        sources["1/parallax"] = 1 / precise, relative / precise
    elif "parallax" in stars:
        notes.append("Parallaxes gave no distances: without e_parallax their quality is unknown.")
    if not sources:
        notes.append("No distances: they need r_med_geo, a distance with its unit, or a parallax.")
        return

    distance = errors = pd.Series(np.nan, index=stars.index, dtype=np.float32)
    counts = []
    for name, (value, error) in sources.items():
        taken = distance.isna() & value.notna()
        distance = distance.mask(taken, value)
        if error is not None:
            errors = errors.mask(taken, error)
        if taken.any():
            counts.append(f"{taken.sum():,} from {name}")
    stars["distance"] = distance
    if any(error is not None for _, error in sources.values()):
        stars["e_distance"] = errors
    if without := distance.isna().sum():
        counts.append(f"{without:,} without")
    notes.append(f"Stars' distances: {', '.join(counts)}.")
