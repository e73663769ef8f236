"""Space velocities U, V and W, for tables that have no proper motions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nmf_core.catalog.advice import Notes, quoted
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.choices import VelocityConvention
from nmf_core.catalog.quantities import UVW
from nmf_core.errors import Advice

_MOTIONS = {"pmra", "pmdec", "v_rad"}
_WITH_ERRORS = (*UVW, *(f"e_{name}" for name in UVW))
_MAGNITUDES_AND_ABUNDANCES = (-3, 30)
"""The range that holds both. Velocities in km/s seldom keep to it."""
_LARGEST_MEDIAN_V = 100
"""In km/s. No population runs this far ahead of the Sun."""
_FEWEST_TO_JUDGE = 5
_USUAL_SUN_UVW = (11.1, 12.24, 7.25)
"""The Sun's motion through the LSR in km/s, by Schoenrich, Binney and Dehnen (2010)."""


def plan_velocities(files: Sequence[CatalogFile], notes: Notes) -> CatalogFile | None:
    """Choose the file that gives U, V and W, if they are needed, and have it read them."""
    if stated := [file for file in files if file.settings.velocities]:
        file = stated[0]
        if not (sources := file.layout.velocity_columns()):
            lines = "\n".join([f"[{file.section}columns]", *(f'{name} = "?"' for name in UVW)])
            cause = f"{file.path.name}: no columns of velocities U, V and W were found."
            notes.warn(cause, Advice(settings=lines))
            return None
        file.sources |= sources
        return file
    names = {name for file in files for name in file.sources}
    if _MOTIONS - {"v_rad"} <= names and names & {"v_rad", "spare_v_rad"}:
        return None
    for file in files:
        if sources := file.layout.velocity_columns():
            file.sources |= sources
            return file
    return None


def convert_velocities(stars: pd.DataFrame, file: CatalogFile, notes: Notes) -> None:
    """Make U, V and W heliocentric with U toward the centre, or remove them if that is unsure."""
    convention = file.settings.velocities
    if set(UVW) <= set(stars.columns) and _are_velocities(stars, file, notes):
        if convention is None:
            notes.warn(*_ask_for_convention(file))
        elif _to_heliocentric(stars, convention, file, notes):
            return
    for name in _WITH_ERRORS:
        file.sources.pop(name, None)
        if name in stars:
            del stars[name]


def _are_velocities(stars: pd.DataFrame, file: CatalogFile, notes: Notes) -> bool:
    """Whether they are not magnitudes or abundances, which have the same names."""
    for name in ("U", "V"):
        source, values = file.sources[name], stars[name].dropna()
        column = source.fields[0].name
        vouched_for = source.basis != "customary" or name in file.settings.columns
        if vouched_for or len(column.strip()) > 1:
            continue
        if values.empty or values.between(*_MAGNITUDES_AND_ABUNDANCES).mean() > 0.9:
            if file.settings.velocities:
                line = f'{name} = "?"  # {quoted(column)}, if that is the velocity after all'
                notes.warn(
                    f"{file.path.name}: U, V and W were not used, because the values of {column} "
                    "look like magnitudes or abundances.",
                    Advice(settings=f"[{file.section}columns]\n{line}"),
                )
            return False
    return True


def _ask_for_convention(file: CatalogFile) -> tuple[str, Advice]:
    names = [file.sources[name].fields[0].name for name in UVW]
    named = [frame for frame, key in (("lsr", "lsr"), ("sun", "hel")) if key in names[1].lower()]
    lines = [
        f"[{file.section}velocities]",
        'u_toward = "?"  # "centre" or "anticentre"',
        f'relative_to = "{named[0] if named else "?"}"  # "sun" or "lsr"',
        f'# sun_uvw = {list(_USUAL_SUN_UVW)}  # with "lsr": the Sun\'s motion that was added',
    ]
    cause = (
        f"{file.path.name}: {', '.join(names)} look like space velocities and could give orbits, "
        "but were not used, because tables differ in the sign of U and in whether they are "
        "relative to the Sun or to the local standard of rest."
    )
    return cause, Advice(settings="\n".join(lines))


def _to_heliocentric(
    stars: pd.DataFrame, convention: VelocityConvention, file: CatalogFile, notes: Notes
) -> bool:
    """Convert in place, and return whether the result is believable."""
    steps = []
    if convention.u_toward == "anticentre":
        stars["U"] = -stars["U"]
        steps.append("the sign of U was reversed")
    if convention.relative_to == "lsr":
        sun = convention.sun_uvw or _USUAL_SUN_UVW
        for name, speed in zip(UVW, sun, strict=True):
            stars[name] -= np.float32(speed)
        steps.append(f"the Sun's motion of {sun} km/s was subtracted")
    if stars["V"].count() >= _FEWEST_TO_JUDGE and stars["V"].median() > _LARGEST_MEDIAN_V:
        notes.warn(
            f"{file.path.name}: U, V and W were not used. The median V would be "
            f"{stars['V'].median():.0f} km/s ahead of the Sun, so V seems to include the Galaxy's "
            "rotation.",
            Advice(
                command='If so, set relative_to = "lsr" and give the Sun\'s whole motion, as in '
                "sun_uvw = [11.1, 232.24, 7.25]."
            ),
        )
        return False
    done = " and ".join(steps) or "they were taken as they stand"
    notes.add(f"U, V and W are relative to the Sun, with U toward the Galactic centre: {done}.")
    return True
