"""The mass model of MWPotential2014 (Bovy 2015), as far as placing stars needs it. kpc and km/s."""

from functools import cache

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import map_coordinates
from scipy.special import gammainc, ndtr

from nmf_core.arrays import Floats
from nmf_core.orbits import Frame

SUN = Frame()

_DISC_LENGTH, _DISC_HEIGHT = 3.0, 0.28

# The axes of the table of heights; each is evenly spaced.
_RADII = np.linspace(0.0, 30.0, 61)
_LOG_DISPERSIONS = np.linspace(np.log(3.0), np.log(130.0), 32)
_DEVIATES = np.linspace(0.0, 4.5, 46)


def _spherical_speed_squared(r: Floats) -> Floats:
    """v_c^2 of the bulge and the dark halo, which give 5% and 35% of it at the Sun."""

    def bulge(r: Floats | float) -> Floats:
        return gammainc(0.6, (r / 1.9) ** 2) / r

    def halo(r: Floats | float) -> Floats:
        return (np.log1p(r / 16) - r / (16 + r)) / r

    shares = 0.05 * bulge(r) / bulge(SUN.ro) + 0.35 * halo(r) / halo(SUN.ro)
    return SUN.vo**2 * shares


def _disc_pull(radius: Floats | float, z: Floats | float) -> Floats:
    """The Miyamoto-Nagai disc's inward acceleration over R; it gives 60% of v_c^2 at the Sun."""
    at_sun = SUN.ro**2 + (_DISC_LENGTH + _DISC_HEIGHT) ** 2
    here = radius**2 + (_DISC_LENGTH + np.hypot(z, _DISC_HEIGHT)) ** 2
    return 0.6 * (SUN.vo / SUN.ro) ** 2 * (at_sun / here) ** 1.5


def circular_speed(radius: Floats) -> Floats:
    return np.sqrt(_spherical_speed_squared(radius) + radius**2 * _disc_pull(radius, 0.0))


def vertical_pull(radius: Floats, z: Floats) -> Floats:
    """The acceleration toward the plane, in km^2/s^2/kpc."""
    r = np.hypot(radius, z)
    disc = _disc_pull(radius, z) * (1 + _DISC_LENGTH / np.hypot(z, _DISC_HEIGHT))
    return z * (_spherical_speed_squared(r) / r**2 + disc)


@cache
def _height_table() -> Floats:
    """|z| in an isothermal layer by radius, dispersion and the normal deviate of equal rank."""
    z = np.geomspace(1e-5, 12.0, 400)
    potentials = cumulative_trapezoid(vertical_pull(_RADII[:, None], z), z, initial=0)
    density = np.exp(-potentials[:, None] / np.exp(2 * _LOG_DISPERSIONS)[:, None])
    below = cumulative_trapezoid(density, z, initial=0)
    ranks = 2 * ndtr(_DEVIATES) - 1
    return np.apply_along_axis(lambda mass: np.interp(ranks * mass[-1], mass, z), -1, below)


def draw_heights(rng: np.random.Generator, radius: Floats, dispersion: Floats) -> Floats:
    """Heights of stars in vertical equilibrium, given that v_z is Gaussian with `dispersion`."""
    deviate = rng.normal(size=len(radius))
    axes = (_RADII, _LOG_DISPERSIONS, _DEVIATES)
    values = (radius, np.log(dispersion), np.abs(deviate))
    cells = [(v - axis[0]) / (axis[1] - axis[0]) for v, axis in zip(values, axes, strict=True)]
    return np.sign(deviate) * map_coordinates(_height_table(), cells, order=1, mode="nearest")
