"""The observed stars' true populations, ages, positions and velocities. Gyr, kpc and km/s."""

from enum import IntEnum

import numpy as np
from scipy.special import expit, ndtri

from nmf_core.arrays import Floats
from nmf_core.catalog.mock.footprint import draw_targets, is_observed
from nmf_core.catalog.mock.potential import SUN, circular_speed, draw_heights
from nmf_core.catalog.mock.table import Columns, take


class Population(IntEnum):
    LOW_ALPHA = 0
    HIGH_ALPHA = 1
    ACCRETED = 2


_ACCRETED_SHARE = 0.022
_ACCRETED_DISPERSIONS = {"v_R": 150.0, "v_phi": 35.0, "v_z": 70.0}
_CANDIDATES_PER_STAR = 2


def draw_galaxy(rng: np.random.Generator, n: int) -> Columns:
    """`population`, `age`, `R`, `x`, `y`, `z`, `v_R`, `v_phi` and `v_z` of `n` observed stars."""
    batches: list[Columns] = []
    while sum(len(batch["R"]) for batch in batches) < n:
        candidates = _draw_candidates(rng, _CANDIDATES_PER_STAR * n)
        batches.append(take(candidates, is_observed(rng, candidates)))
    stars = {name: np.concatenate([batch[name] for batch in batches])[:n] for name in batches[0]}
    return stars | _draw_velocities(rng, stars)


def _draw_candidates(rng: np.random.Generator, n: int) -> Columns:
    stars = draw_targets(rng, n)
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


def _vertical_dispersion(stars: Columns) -> Floats:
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


def _draw_velocities(rng: np.random.Generator, stars: Columns) -> Columns:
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
