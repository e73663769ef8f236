"""The synthetic stars' true ages, positions, velocities and abundances.

Units are Gyr, kpc, km/s and dex. The mass model is MWPotential2014 (Bovy 2015).
The imagined survey has a bright all-sky sample, and deeper fields on a grid.
"""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import map_coordinates
from scipy.special import expit, gammainc, ndtr, ndtri

from nmf_core.arrays import Floats, Mask
from nmf_core.columns import ELEMENTS, abundance_column, fraction_columns
from nmf_core.orbits import Frame

Arrays = dict[str, NDArray[Any]]
"""Arrays of equal length by name, one entry to a star or to a spectrum."""

SUN = Frame()

_DISC_LENGTH, _DISC_HEIGHT = 3.0, 0.28

# The axes of the table of heights; each is evenly spaced.
_RADII = np.linspace(0.0, 30.0, 61)
_LOG_DISPERSIONS = np.linspace(np.log(3.0), np.log(130.0), 32)
_DEVIATES = np.linspace(0.0, 4.5, 46)

_DEEP_SHARE = 0.42
_FIELD_LONGITUDES = 48
_FIELD_SPACING_L, _FIELD_SPACING_B = 2 * np.pi / _FIELD_LONGITUDES, np.radians(6.0)
# Uneven, as in a real survey, but the same survey whatever the catalogue's seed.
_FIELD_DEPTHS = np.random.default_rng(0).uniform(0.65, 1.35, _FIELD_LONGITUDES)
_FIELD_RADIUS = np.radians(1.5)
_DUST_HEIGHT = 0.12

_ACCRETED_SHARE = 0.022
_ACCRETED_DISPERSIONS = {"v_R": 150.0, "v_phi": 35.0, "v_z": 70.0}
_CANDIDATES_PER_STAR = 2

# An element's shares sum to 1, so an error in a star's offset moves fractions but spoils no fit.
# O, Al, Mn and Ce each trace one channel. V belongs to none: it marks the offset, which lets the
# per-star shift find the planted coefficients again.
# fmt: off
_ELEMENTS = {
    #       early  late  Ia    AGB    scatter  accreted [X/Fe]
    "O":  ((1.00, 0.00, 0.00, 0.00),  0.012,   0.25),
    "Mg": ((0.78, 0.16, 0.06, 0.00),  0.009,   0.15),
    "Al": ((0.00, 1.00, 0.00, 0.00),  0.016,  -0.18),
    "Si": ((0.30, 0.50, 0.12, 0.08),  0.010,   0.11),
    "S":  ((0.85, 0.00, 0.00, 0.15),  0.030,   0.30),
    "K":  ((0.52, 0.33, 0.15, 0.00),  0.040,   0.16),
    "Ca": ((0.05, 0.65, 0.10, 0.20),  0.012,   0.08),
    "Ti": ((0.08, 0.62, 0.12, 0.18),  0.020,  -0.02),
    "V":  ((0.00, 0.00, 0.00, 0.00),  0.005,  -0.20),
    "Cr": ((0.00, 0.24, 0.76, 0.00),  0.030,  -0.13),
    "Mn": ((0.00, 0.00, 1.00, 0.00),  0.013,  -0.30),
    "Fe": ((0.03, 0.32, 0.53, 0.12),  0.007,   0.00),
    "Co": ((0.35, 0.00, 0.65, 0.00),  0.038,  -0.14),
    "Ni": ((0.24, 0.12, 0.64, 0.00),  0.010,  -0.08),
    "Ce": ((0.00, 0.00, 0.00, 1.00),  0.040,  -0.15),
    "Nd": ((0.15, 0.00, 0.00, 0.85),  0.050,   0.10),
}
# fmt: on
_SHARES = np.array([_ELEMENTS[element][0] for element in ELEMENTS]).T
_SCATTER = np.array([_ELEMENTS[element][1] for element in ELEMENTS])
_ACCRETED_RATIOS = np.array([_ELEMENTS[element][2] for element in ELEMENTS])
_IRON = ELEMENTS.index("Fe")

TRUE_PATTERNS: Floats = _SHARES / _SHARES.sum(axis=1, keepdims=True)
"""Early SN II, late SN II, SN Ia and AGB, by `ELEMENTS`. Each pattern sums to 1."""
TRUE_PATTERNS.flags.writeable = False


class Population(IntEnum):
    """The part of the synthetic Galaxy that a star belongs to."""

    LOW_ALPHA = 0
    HIGH_ALPHA = 1
    ACCRETED = 2


def draw_galaxy(rng: np.random.Generator, n: int) -> Arrays:
    """Draw the population, age, position and velocity of `n` observed stars."""
    batches: list[Arrays] = []
    while sum(len(batch["R"]) for batch in batches) < n:
        candidates = _draw_candidates(rng, _CANDIDATES_PER_STAR * n)
        batches.append(take_rows(candidates, _is_observed(rng, candidates)))
    stars = {name: np.concatenate([batch[name] for batch in batches])[:n] for name in batches[0]}
    return stars | _draw_velocities(rng, stars)


def draw_chemistry(rng: np.random.Generator, stars: Arrays) -> Arrays:
    """Draw `{x}_h`, and the `offset`, `amplitude` and fractions behind them (NaN if accreted)."""
    fe_h = _draw_metallicity(rng, stars)
    coefficients = _draw_levels(rng, stars, fe_h) * _SHARES.sum(axis=1)
    shifted = coefficients @ TRUE_PATTERNS
    offset = fe_h - shifted[:, _IRON]
    abundances = offset[:, None] + shifted

    accreted = stars["population"] == Population.ACCRETED
    abundances[accreted] = _draw_accreted(rng, fe_h[accreted])
    coefficients[accreted] = offset[accreted] = np.nan

    # A few stars stray far from the channels, and more of them at either end in [Fe/H].
    straying = rng.lognormal(-0.1, 0.63, len(fe_h)) * (1 + np.minimum(2 * (fe_h + 0.15) ** 2, 1))
    abundances += straying[:, None] * _SCATTER * rng.normal(size=abundances.shape)

    amplitude = coefficients.sum(axis=1)
    return {
        "offset": offset,
        "amplitude": amplitude,
        **dict(zip(fraction_columns(4), coefficients.T / amplitude, strict=True)),
        **dict(zip(map(abundance_column, ELEMENTS), abundances.T, strict=True)),
    }


def take_rows(columns: Arrays, rows: NDArray[Any] | slice) -> Arrays:
    """Return the given rows of every array."""
    return {name: values[rows] for name, values in columns.items()}


def sight_line(stars: Arrays) -> tuple[Floats, Floats]:
    """Return the distance from the Sun (kpc) and the angle above the plane (radians)."""
    along, above = np.hypot(stars["x"] - SUN.ro, stars["y"]), stars["z"] - SUN.zo
    return np.hypot(along, above), np.arctan2(above, along)


def reddening(stars: Arrays) -> Floats:
    """Return E(B-V) through an exponential layer of dust that thickens toward the centre."""
    distance, _ = sight_line(stars)
    depth = np.abs(stars["z"]) / _DUST_HEIGHT
    halfway = (np.hypot(stars["x"], stars["y"]) - SUN.ro) / 2
    return 0.25 * distance * np.exp(-halfway / 4) * -np.expm1(-depth) / depth


def circular_speed(radius: Floats) -> Floats:
    """Return the speed of a circular orbit in the plane, in km/s, at `radius` in kpc."""
    return np.sqrt(_spherical_speed_squared(radius) + radius**2 * _disc_acceleration(radius, 0.0))


def vertical_pull(radius: Floats, z: Floats) -> Floats:
    """Return the acceleration toward the plane, in km^2/s^2/kpc."""
    r = np.hypot(radius, z)
    disc = _disc_acceleration(radius, z) * (1 + _DISC_LENGTH / np.hypot(z, _DISC_HEIGHT))
    return z * (_spherical_speed_squared(r) / r**2 + disc)


def draw_heights(rng: np.random.Generator, radius: Floats, dispersion: Floats) -> Floats:
    """Draw heights in vertical equilibrium, for a Gaussian v_z of the given `dispersion`."""
    deviate = rng.normal(size=len(radius))
    axes = (_RADII, _LOG_DISPERSIONS, _DEVIATES)
    values = (radius, np.log(dispersion), np.abs(deviate))
    cells = [(v - axis[0]) / (axis[1] - axis[0]) for v, axis in zip(values, axes, strict=True)]
    return np.sign(deviate) * map_coordinates(_height_table(), cells, order=1, mode="nearest")


def _spherical_speed_squared(r: Floats) -> Floats:
    """v_c^2 of the bulge and the dark halo, which give 5% and 35% of it at the Sun."""

    def bulge(r: Floats | float) -> Floats:
        return gammainc(0.6, (r / 1.9) ** 2) / r

    def halo(r: Floats | float) -> Floats:
        return (np.log1p(r / 16) - r / (16 + r)) / r

    shares = 0.05 * bulge(r) / bulge(SUN.ro) + 0.35 * halo(r) / halo(SUN.ro)
    return SUN.vo**2 * shares


def _disc_acceleration(radius: Floats | float, z: Floats | float) -> Floats:
    """The Miyamoto-Nagai disc's inward acceleration over R; it gives 60% of v_c^2 at the Sun."""
    at_sun = SUN.ro**2 + (_DISC_LENGTH + _DISC_HEIGHT) ** 2
    here = radius**2 + (_DISC_LENGTH + np.hypot(z, _DISC_HEIGHT)) ** 2
    return 0.6 * (SUN.vo / SUN.ro) ** 2 * (at_sun / here) ** 1.5


@cache
def _height_table() -> Floats:
    """|z| in an isothermal layer by radius, dispersion and the normal deviate of equal rank."""
    z = np.geomspace(1e-5, 12.0, 400)
    potentials = cumulative_trapezoid(vertical_pull(_RADII[:, None], z), z, initial=0)
    density = np.exp(-potentials[:, None] / np.exp(2 * _LOG_DISPERSIONS)[:, None])
    below = cumulative_trapezoid(density, z, initial=0)
    ranks = 2 * ndtr(_DEVIATES) - 1
    return np.apply_along_axis(lambda mass: np.interp(ranks * mass[-1], mass, z), -1, below)


def _draw_candidates(rng: np.random.Generator, n: int) -> Arrays:
    stars = _draw_targets(rng, n)
    radius = stars["R"] = np.hypot(stars["x"], stars["y"])
    # The high-alpha disc is the more compact, so its share falls outward.
    high_alpha = rng.random(n) < 0.6 * expit((7.2 - radius) / 1.9)
    stars["population"] = np.where(rng.random(n) < _ACCRETED_SHARE, Population.ACCRETED, high_alpha)
    # The low-alpha disc grew from the inside out.
    youth = np.clip(2.3 + 0.16 * (radius - SUN.ro), 1.3, 4.0)
    stars["age"] = np.where(
        stars["population"] == Population.LOW_ALPHA,
        0.4 + 9.0 * rng.beta(1.6, youth),
        7.0 + 6.2 * rng.beta(np.where(stars["population"] == Population.ACCRETED, 6, 2.6), 2.2),
    )
    stars["z"] = draw_heights(rng, radius, _vertical_dispersion(stars))
    return stars


def _draw_targets(rng: np.random.Generator, n: int) -> Arrays:
    """Draw candidates' `x` and `y`, and whether each lies in a `deep` field."""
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


def _is_observed(rng: np.random.Generator, candidates: Arrays) -> Mask:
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


def _vertical_dispersion(stars: Arrays) -> Floats:
    """Grows with age. It falls outward more slowly than the disc's pull, so the disc flares."""
    age, outward = stars["age"], stars["R"] - SUN.ro
    return np.choose(
        stars["population"],
        [
            9.5 * (age + 0.2) ** 0.47 * (0.45 + 0.55 * np.exp(-outward / 7)),
            (40 + 3.5 * (age - 10)) * np.exp(-outward / 11),
            _ACCRETED_DISPERSIONS["v_z"],
        ],
    )


def _draw_velocities(rng: np.random.Generator, stars: Arrays) -> Arrays:
    radius, age, n = stars["R"], stars["age"], len(stars["R"])
    low_alpha = stars["population"] == Population.LOW_ALPHA
    dispersion_length, disc_length = 12.0, np.where(low_alpha, 3.0, 2.0)
    sigma_r = np.where(low_alpha, 23 * (age + 0.2) ** 0.31, 58 + 3.5 * (age - 10))
    sigma_r *= np.exp((SUN.ro - radius) / dispersion_length)
    sigma_phi = 0.66 * sigma_r
    speed = circular_speed(radius)
    # Asymmetric drift, from the radial Jeans equation; it must not reverse the inner disc.
    pressure = sigma_r**2 * (radius / disc_length + 2 * radius / dispersion_length - 1)
    drift = np.clip((pressure + sigma_phi**2) / (2 * speed), 0, 0.6 * speed)
    # A gamma variate of unit variance gives v_phi its tail toward slow rotation.
    skewed = (rng.gamma(16, size=n) - 16) / 4
    velocities = {
        "v_R": rng.normal(0, sigma_r),
        "v_phi": speed - drift - sigma_phi * skewed,
        "v_z": rng.normal(0, _vertical_dispersion(stars)),
    }
    accreted = stars["population"] == Population.ACCRETED
    for name, dispersion in _ACCRETED_DISPERSIONS.items():
        # Without its far tails, which would be unbound, the Gaussian suits the debris.
        velocities[name][accreted] = dispersion * ndtri(rng.uniform(0.01, 0.99, accreted.sum()))
    return velocities


def _draw_metallicity(rng: np.random.Generator, stars: Arrays) -> Floats:
    age, deviate = stars["age"], rng.normal(size=len(stars["age"]))
    guiding_radius = stars["R"] * stars["v_phi"] / circular_speed(stars["R"])
    # Older stars have migrated further from the radius whose gas they were made of.
    birth_radius = guiding_radius + deviate * 1.35 * np.sqrt(age)
    gradient = -0.066 * (birth_radius - SUN.ro) - 0.018 * age
    thin = -0.1 + 0.68 * np.tanh((gradient + 0.1) / 0.68)
    thick = -0.41 - 0.115 * (age - 10.3) + 0.15 * deviate
    return np.choose(stars["population"], [thin, thick, -1.02 + 0.24 * deviate])


def _draw_levels(rng: np.random.Generator, stars: Arrays, fe_h: Floats) -> Floats:
    """How far each channel's tracer lies above the star's offset, in dex; stars by channels."""
    age, n = stars["age"], len(fe_h)
    low_alpha = stars["population"] == Population.LOW_ALPHA
    knots = [-1.0, -0.6, -0.35, -0.1, 0.15, 0.45]

    def track(low: list[float], high: list[float]) -> Floats:
        """A tracer's [X/Fe] along the star's own alpha sequence."""
        return np.where(low_alpha, np.interp(fe_h, knots, low), np.interp(fe_h, knots, high))

    prompt = rng.normal(0, 0.02, n) + np.where(low_alpha, 0.009 * (age - 4), 0)
    early = track([0.19, 0.16, 0.11, 0.05, 0.02, 0.03], [0.40, 0.37, 0.31, 0.20, 0.13, 0.10])
    late = track([0.02, 0.04, 0.06, 0.04, -0.02, -0.08], [0.14, 0.23, 0.26, 0.21, 0.1, 0.03])
    agb = track([0.0, 0.03, 0.04, 0.0, -0.1, -0.17], [-0.1, -0.13, -0.13, -0.12, -0.14, -0.15])
    lateness = rng.normal(0, 0.06, n)
    early += prompt - 0.3 * lateness
    late += prompt + 0.7 * lateness
    agb += rng.normal(0, 0.06, n) - np.where(low_alpha, 0.026 * (age - 4), 0)
    # SN Ia make the rest of the iron, which leaves [Fe/Fe] at 0.
    early_share, late_share, ia_share, agb_share = _SHARES[:, _IRON]
    ia = -(early_share * early + late_share * late + agb_share * agb) / ia_share
    tracers = np.column_stack([early, late, ia, agb])
    floor = np.minimum(rng.normal(-0.13, 0.015, n), tracers.min(axis=1))
    return tracers - floor[:, None]


def _draw_accreted(rng: np.random.Generator, fe_h: Floats) -> Floats:
    """A dwarf galaxy's [X/H]: SN Ia set in early, so its alpha elements fall with [Fe/H]."""
    dilution = -0.14 * (fe_h + 1.1) + rng.normal(0, 0.035, len(fe_h))
    prompt_share = _SHARES[:2].sum(axis=0)
    ratios = _ACCRETED_RATIOS + np.outer(dilution, prompt_share)
    # Its gas was poorly mixed, which no small set of patterns can describe.
    ratios += rng.normal(0, 0.055, ratios.shape)
    return ratios + (fe_h - ratios[:, _IRON])[:, None]
