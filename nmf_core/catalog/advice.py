"""Sentences on a sample that is valid, but may not be the one that the user wants."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nmf_core.arrays import Integers, Mask
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.quantities import SURVEY_IDS
from nmf_core.catalog.results import CutResult, JoinResult

_ORBIT_INPUTS = ("ra", "dec", "distance", "pmra", "pmdec", "v_rad")
_MOST_NAMED = 3


def costly_elements(failed: Mapping[str, Mask], failures: Integers, spare: int) -> str:
    """`failed` marks each element's unusable values, and `failures` counts them in each row."""
    counts = {element: int(mask.sum()) for element, mask in failed.items()}
    ranked = sorted((x for x in counts if counts[x]), key=counts.__getitem__, reverse=True)
    worst = ranked[0]
    others = "".join(f", {x} in {counts[x]:,}" for x in ranked[1:_MOST_NAMED])
    without = np.count_nonzero(failures - failed[worst] <= spare)
    return (
        f"Poorly measured elements cost most of the sample: {worst} is missing, flagged or beyond "
        f"the limits in {counts[worst]:,} of the {len(failures):,} rows that pass the other "
        f"cuts{others}. Leaving {worst} out of --elements keeps {without:,}; --max-missing "
        f"{spare + 1} keeps {np.count_nonzero(failures <= spare + 1):,}."
    )


def doubtful_stars(stars: pd.DataFrame, main: CatalogFile) -> list[str]:
    """Those that the selection lets through."""
    notes = []
    if "flag_bad" in stars and (bad := stars["flag_bad"].sum()):
        notes.append(
            f"{main.sources['flag_bad']} is set for {bad:,} of the selected stars; "
            "the setting cut_bad_stars = true removes them."
        )
    nameless = stars["star_id"].isna().sum()
    if nameless == len(stars):
        notes.append(
            "No star has an id, so repeats cannot be told apart; if a column holds one, name it in "
            'the settings, as in star_id = "Name" under [columns].'
        )
    elif nameless:
        notes.append(f"Rows without an id, each kept as a star of its own: {nameless:,}.")
    for name in SURVEY_IDS:
        if name in stars and (repeats := stars[name].dropna().duplicated().sum()):
            notes.append(
                f"Stars that repeat another's {name} under a different star_id, and so may be "
                f"counted twice: {repeats:,}."
            )
    return notes


def joined_too_late(cuts: Sequence[CutResult], joins: Sequence[JoinResult]) -> list[str]:
    """The store has such a column, so its cut would seem to have been made."""
    skipped = {cut.missing_column for cut in cuts}
    if not (late := [name for join in joins for name in join.columns if name in skipped]):
        return []
    return [f"The cuts read the main catalogue only, so not the joined {', '.join(late)}."]


def missing_for_orbits(stars: pd.DataFrame, main: CatalogFile) -> list[str]:
    if not (absent := [name for name in _ORBIT_INPUTS if name not in stars]):
        return []
    companion = main.layout.survey and "pmra" in absent and main.layout.survey.motions_in
    return [
        f"No orbits, for want of {', '.join(absent)}: --join {companion or 'a file that has them'}"
        ", or name their columns in the settings."
    ]
