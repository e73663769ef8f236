"""Each star's distance and velocity, from the best source that it has."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.diagnostics import Note, Notes, toml_string
from nmf_core.catalog.quantities import DISTANCES, PARALLAX_CHECKS, UVW, UVW_WITH_ERRORS
from nmf_core.catalog.sample_settings import VelocityConvention
from nmf_core.errors import Advice, Ambiguity

_MAX_PARALLAX_ERROR = 0.2
"""Relative. Beyond it, 1/parallax is a biased distance."""

_WIDTH_OF_A_PRIOR = 0.3
"""The relative error that marks a distance as mostly its prior, where the parallax is unknown."""
_WARNING_SHARE = 0.1
_PARALLAX_COLUMNS = ("parallax", "e_parallax", "e_parallax_dr2", *PARALLAX_CHECKS)

_STORED_AS = dict.fromkeys(DISTANCES, "distance") | {"spare_v_rad": "v_rad"}
STORED_AS = _STORED_AS | {f"e_{name}": f"e_{stored}" for name, stored in _STORED_AS.items()}

_LABELS = {"distance": "the catalogued distance", "parallax": "1/parallax"}

_Candidates = dict[str, tuple[pd.Series, pd.Series | None]]

_MAGNITUDES_AND_ABUNDANCES = (-3, 30)
"""The range that holds both. Velocities in km/s seldom keep to it."""
_LARGEST_MEDIAN_V = 100
"""In km/s. No population runs this far ahead of the Sun."""
_MIN_FOR_MEDIAN = 5
_USUAL_SUN_UVW = (11.1, 12.24, 7.25)
"""The Sun's motion through the LSR in km/s, by Schoenrich, Binney and Dehnen (2010)."""


def add_distances(
    stars: pd.DataFrame,
    order: Sequence[str],
    least_snr: float,
    distance_column: str,
    notes: Notes,
) -> None:
    """Set `distance` and `e_distance`, in kpc, if any of the columns in `order` can give them.

    A distance that was inferred from a parallax of under `least_snr` times its error is passed
    over. `distance_column` is the file's name for `distance`, which may show it to be of that kind.
    """
    candidates: _Candidates = {}
    seen = passed_over = unchecked = pd.Series(False, index=stars.index)
    for name in order:
        if name not in stars:
            continue
        label, value, error = _LABELS.get(name, name), stars[name], stars.get(f"e_{name}")
        if name != "parallax":
            if least_snr and (name != "distance" or _is_from_parallax(stars, distance_column)):
                weak, unknown = _mostly_prior(stars, name, least_snr)
                passed_over = passed_over | (weak & value.notna() & ~seen)
                value = value.mask(weak)
                unchecked = unchecked | (unknown & value.notna() & ~seen)
            seen = seen | value.notna()
            candidates[label] = value, error
        elif error is None:
            notes.add("Parallaxes gave no distances: without e_parallax their quality is unknown.")
        else:
            relative = error / value.where(value > 0)
            # Rounded, or float32 would let some errors of exactly 20% pass and others fail.
            largest = 1 / max(least_snr, 1 / _MAX_PARALLAX_ERROR)
            precise = value.where(relative.astype(float).round(6) < largest)
            candidates[label] = 1 / precise, relative / precise
    for name in {"distance", "e_distance"} & set(stars.columns):
        del stars[name]  # they may be left out of the order
    if candidates:
        notes.add(f"Stars' distances: {_take_first(stars, 'distance', candidates)}.")
    if passed_over.any():
        lost = (passed_over & stars["distance"].isna()).sum()
        notes.append(
            Note(
                f"Distances that are mostly the prior were not used: {passed_over.sum():,} stars "
                f"have a parallax of under {least_snr:g} times its error, or none and a distance "
                f"error of {_WIDTH_OF_A_PRIOR:.0%} or more. Of these, {lost:,} have no other "
                "distance, and so no orbit.",
                Advice(command="The setting min_parallax_snr = 0 uses them, as the papers do."),
                is_warning=bool(lost > _WARNING_SHARE * len(stars)),
            )
        )
    if unchecked.any():
        notes.add(
            "Distances that may be mostly the prior, with no parallax and parallax error to check "
            f"them by: {unchecked.sum():,}.",
            Advice(command="To have them checked, --join a file with parallaxes and errors."),
        )


def _is_from_parallax(stars: pd.DataFrame, column: str) -> bool:
    """Whether the catalogued distance has Bailer-Jones's name, or is just 1/parallax."""
    if re.search(r"(?i)(^|_)(r_med|r_est|rp?geo)", column):
        return True
    if "parallax" not in stars:
        return False
    product = (stars["distance"] * stars["parallax"]).dropna()
    # Those of good parallaxes are 1/parallax by any method, so they show nothing.
    poor = product[_parallax_snr(stars, "distance", 0) < 1 / _MAX_PARALLAX_ERROR]
    return bool(((poor - 1).abs() < 0.01).mean() > 0.9)


def _parallax_snr(stars: pd.DataFrame, distance: str, least_snr: float) -> pd.Series:
    """Return parallax over error, by preference from the Gaia release that gave the distance."""
    columns = stars.reindex(columns=_PARALLAX_COLUMNS).astype(float)
    latest = (columns["parallax"] / columns["e_parallax"]).fillna(columns["parallax_over_error"])
    dr2 = columns["parallax_dr2"] / columns["e_parallax_dr2"]
    # A good DR2 parallax vouches for the better ones of later releases. A poor one says little.
    snr = dr2.fillna(latest) if distance == "r_est" else latest.fillna(dr2.where(dr2 >= least_snr))
    return snr.round(5)  # or float32 would let some ratios of exactly 2 pass and others fail


def _mostly_prior(stars: pd.DataFrame, name: str, least_snr: float) -> tuple[pd.Series, pd.Series]:
    """Return which distances say little more than their prior, and which cannot be judged."""
    snr = _parallax_snr(stars, name, least_snr)
    width = stars.get(f"e_{name}", np.nan) / stars[name]
    weak = (snr < least_snr) | (snr.isna() & (width >= _WIDTH_OF_A_PRIOR))
    return weak, snr.isna()


def fill_velocities(stars: pd.DataFrame, notes: Notes) -> None:
    """Fill the gaps in `v_rad` from the survey's second choice of radial velocity."""
    if "spare_v_rad" in stars:
        names = [name for name in ("v_rad", "spare_v_rad") if name in stars]
        candidates = {name: (stars[name], stars.get(f"e_{name}")) for name in names}
        notes.add(f"Stars' radial velocities: {_take_first(stars, 'v_rad', candidates)}.")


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


def plan_velocities(files: Sequence[CatalogFile], notes: Notes) -> CatalogFile | None:
    """Choose the file that gives U, V and W, if they are needed, and have it read them."""
    if stated := [file for file in files if file.settings.velocities]:
        file = stated[0]
        if not (sources := file.mapping.velocity_columns()):
            lines = "\n".join([f"[{file.section}columns]", *(f'{name} = "?"' for name in UVW)])
            cause = f"{file.path.name}: no columns of velocities U, V and W were found."
            notes.warn(cause, Advice(settings=lines))
            return None
        file.sources |= sources
        return file
    names = {name for file in files for name in file.sources}
    if {"pmra", "pmdec"} <= names and names & {"v_rad", "spare_v_rad"}:
        return None
    for file in files:
        if sources := file.mapping.velocity_columns():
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
    for name in UVW_WITH_ERRORS:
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
                line = f'{name} = "?"  # {toml_string(column)}, if that is the velocity after all'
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
    answers = {
        f"U toward the {u_toward}, relative to the {label}": {
            "velocities": {"u_toward": u_toward, "relative_to": frame}
        }
        for frame, label in (("sun", "Sun"), ("lsr", "LSR"))
        for u_toward in ("centre", "anticentre")
    }
    question = Ambiguity(cause, "\n".join(lines), "", "velocities", answers)
    return cause, Advice(settings=question.line, questions=(question,))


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
            stars[name] -= speed
        steps.append(f"the Sun's motion of {sun} km/s was subtracted")
    if stars["V"].count() >= _MIN_FOR_MEDIAN and stars["V"].median() > _LARGEST_MEDIAN_V:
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
