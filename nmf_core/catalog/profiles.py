"""What surveys call our columns. A new survey is one more entry in PROFILES."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """Names are in lower case, and in order of preference."""

    signature: frozenset[str]
    """Columns that together identify the survey's files."""
    names: Mapping[str, tuple[str, ...]]
    """Our name and the survey's, where they may differ. Our own is always understood."""
    errors: tuple[str, ...]
    """How a value's error is named; {} is the value's name."""
    flags: tuple[str, ...]
    """How an abundance's flag is named; {} is the abundance's name."""


MILKY_WAY_MAPPER_STYLE = Profile(
    signature=frozenset(),
    names={
        "apogee_id": ("sdss4_apogee_id",),
        "gaia_id": ("gaia_dr3_source_id", "dr3_source_id", "gaia_source_id", "source_id"),
        "distance": ("dist",),
        "parallax": ("plx",),
        "pmdec": ("pmde",),
        "v_rad": ("vrad", "rv", "radial_velocity"),
    },
    errors=("e_{}", "{}_error", "{}_err"),
    flags=("{}_flags", "{}_flag", "flag_{}"),
)

PROFILES = (MILKY_WAY_MAPPER_STYLE,)
"""The most particular first; the last has no signature and so takes any table."""


def profile_for(names: Collection[str]) -> Profile:
    return next(profile for profile in PROFILES if profile.signature.issubset(names))
