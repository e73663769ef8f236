"""Where the imagined survey looks: a bright all-sky sample, and deeper fields on a grid."""

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog.mock.potential import SUN
from nmf_core.catalog.mock.table import Columns

_DEEP_SHARE = 0.42
_FIELD_LONGITUDES = 48
_FIELD_SPACING_L, _FIELD_SPACING_B = 2 * np.pi / _FIELD_LONGITUDES, np.radians(6.0)
# Uneven, as in a real survey, but the same survey whatever the catalogue's seed.
_FIELD_DEPTHS = np.random.default_rng(0).uniform(0.65, 1.35, _FIELD_LONGITUDES)
_FIELD_RADIUS = np.radians(1.5)
_DUST_HEIGHT = 0.12


def draw_targets(rng: np.random.Generator, n: int) -> Columns:
    """Candidates' x and y in the plane, and whether a deep field is to find each."""
    deep = rng.random(n) < _DEEP_SHARE
    longitude = rng.uniform(-np.pi, np.pi, n)
    # The deep fields favour the bulge and the anticentre.
    favoured = deep & (rng.random(n) < 0.35)
    longitude[favoured] = rng.normal(rng.choice([0, np.pi], favoured.sum()), 0.4)
    field = np.round(longitude / _FIELD_SPACING_L).astype(int) % _FIELD_LONGITUDES
    longitude = np.where(deep, rng.normal(field * _FIELD_SPACING_L, _FIELD_RADIUS), longitude)
    reach = np.where(deep, _FIELD_DEPTHS[field] * (0.9 + 0.6 * np.cos(longitude) ** 2), 0.55)
    distance = rng.gamma(np.where(deep, 3.4, 2.8), reach)
    return {
        "x": SUN.ro - distance * np.cos(longitude),
        "y": distance * np.sin(longitude),
        "deep": deep,
    }


def sight_line(stars: Columns) -> tuple[Floats, Floats]:
    """Distance from the Sun (kpc) and angle above the plane (radians)."""
    along, above = np.hypot(stars["x"] - SUN.ro, stars["y"]), stars["z"] - SUN.zo
    return np.hypot(along, above), np.arctan2(above, along)


def reddening(stars: Columns) -> Floats:
    """E(B-V) through an exponential layer of dust that thickens toward the centre."""
    distance, _ = sight_line(stars)
    depth = np.abs(stars["z"]) / _DUST_HEIGHT
    halfway = (np.hypot(stars["x"], stars["y"]) - SUN.ro) / 2
    return 0.25 * distance * np.exp(-halfway / 4) * -np.expm1(-depth) / depth


def is_observed(rng: np.random.Generator, candidates: Columns) -> Mask:
    """Thin the candidates by dust, by distance and by the fields' latitudes."""
    distance, latitude = sight_line(candidates)
    off_centre = latitude - _FIELD_SPACING_B * np.round(latitude / _FIELD_SPACING_B)
    in_field = 0.25 + 0.75 * np.exp(-0.5 * (off_centre / _FIELD_RADIUS) ** 2)
    # Fibres are scarce in the crowded plane, so high latitudes are more complete.
    uncrowded = 1 - 0.7 * np.exp(-np.abs(latitude) / 0.35)
    chance = (
        np.where(candidates["deep"], in_field, 0.8)
        * uncrowded
        * np.exp(-0.2 * reddening(candidates) - (distance / 15) ** 6)
    )
    return rng.random(len(chance)) < chance
