"""The Galaxy's potential, in galpy's natural units: lengths in ro and velocities in vo.

galpy defines every potential. MWPotential2014 is evaluated from its formulae. Any other is sampled
once on a grid in R and z and interpolated, so that it is fast and can be kept in a store.
"""

import hashlib
import runpy
import warnings
from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.ndimage import spline_filter

from nmf_core.arrays import Floats
from nmf_core.errors import InputError
from nmf_core.orbits import integration
from nmf_core.orbits.conventions import CUSTOM, DEFAULT_POTENTIAL
from nmf_core.orbits.guarded_galpy import eval_potential_c
from nmf_core.orbits.guarded_galpy import potential as galpy
from nmf_core.orbits.integration import ForceField

_GALPY_NAMES = {"Irrgang13": "Irrgang13I"}
_FORCE_TOLERANCE = 1e-3  # of the interpolated force, relative to galpy's


class Derivatives(NamedTuple):
    """First and second derivatives of a potential."""

    R: Floats
    z: Floats
    RR: Floats
    zz: Floats
    Rz: Floats


class Potential(ABC):
    """A static, axisymmetric potential. Its methods take and return 1-D arrays."""

    escape_energy = 0.0
    """The potential at infinity: zero, or infinite if no star can escape."""
    field: ForceField

    @abstractmethod
    def value(self, R: Floats, z: Floats) -> Floats:
        """Return the potential."""

    @abstractmethod
    def derivatives(self, R: Floats, z: Floats) -> Derivatives:
        """Return the derivatives at points off the axis."""

    @abstractmethod
    def vertical_frequency(self, R: Floats) -> Floats:
        """Return the angular frequency of small oscillations about the plane."""

    def circular_speed_squared(self, R: Floats) -> Floats:
        """Return the squared speed of circular orbits in the plane."""
        return R * self.derivatives(R, np.zeros_like(R)).R

    def circular_momentum(self, energy: Floats) -> Floats:
        """Return the angular momentum of the circular orbit of each energy."""
        return np.asarray(np.exp(self._circular_orbits[0](energy)))

    def guiding_radius(self, L_z: Floats) -> Floats:
        """Return the radius of the circular orbit with angular momentum |L_z|."""
        spline = self._circular_orbits[1]
        radius = np.exp(spline(np.log(np.maximum(np.abs(L_z), 1e-300))))
        return np.where(np.abs(L_z) <= np.exp(spline.x[0]), 0.0, radius)

    _circular_radii = (1e-8, 1e4)
    _spline: Any = CubicSpline

    @cached_property
    def _circular_orbits(self) -> tuple[CubicSpline, CubicSpline]:
        """Splines of log L against energy, and of log R against log L."""
        R = np.geomspace(*self._circular_radii, 4001)
        speed_squared = self.circular_speed_squared(R)
        R, speed_squared = R[speed_squared > 0], speed_squared[speed_squared > 0]
        energy = self.value(R, np.zeros_like(R)) + speed_squared / 2
        log_momentum = np.log(R * np.sqrt(speed_squared))
        # Both rise outward wherever circular orbits are stable.
        stable = _is_record(energy) & _is_record(log_momentum)
        return (
            self._spline(energy[stable], log_momentum[stable], extrapolate=False),
            self._spline(log_momentum[stable], np.log(R[stable]), extrapolate=False),
        )


def _is_record(values: Floats) -> Any:
    return np.diff(np.maximum.accumulate(values), prepend=-np.inf) > 0


class MilkyWay2014(Potential):
    """galpy's MWPotential2014."""

    def __init__(self) -> None:
        # Built afresh, because scripts rescale galpy's shared MWPotential2014 in place.
        bulge = galpy.PowerSphericalPotentialwCutoff(alpha=1.8, rc=1.9 / 8, normalize=0.05)
        a, b = 3 / 8, 0.28 / 8
        disc = galpy.MiyamotoNagaiPotential(a=a, b=b, normalize=0.6)
        halo = galpy.NFWPotential(a=16 / 8, normalize=0.35)
        self._galaxy = bulge + disc + halo
        self._at_infinity = self._galaxy(1e30, 0.0)

        self._disc, self._sphere = disc, bulge + halo
        # The bulge's incomplete gamma functions take three quarters of the Staeckel solver's time.
        # A monopole expansion is the same potential, and moves an action by 2e-6 of it at most.
        monopole = galpy.MultipoleExpansionPotential.from_density(
            lambda r: self._sphere.dens(r, 0.0),
            symmetry="spherical",
            rgrid=np.geomspace(1e-10, 100, 1201),
        )
        self.for_staeckel = monopole + disc
        """For galpy's Staeckel code only: it is slow in Python, and has another zero point."""

        disc_mass = -disc(0.0, 0.0) * (a + b)
        self.field = ForceField.of_disc_and_sphere(
            disc_mass, a, b, lambda r: -self._sphere.Rforce(r, np.zeros_like(r))
        )

    def value(self, R: Floats, z: Floats) -> Floats:
        """Return the potential, which is zero at infinity."""
        return np.asarray(self._galaxy(R, z) - self._at_infinity)

    def derivatives(self, R: Floats, z: Floats) -> Derivatives:
        """Return the analytic derivatives at points off the axis."""
        # The spherical parts are slow, and Poisson's equation gives all five from two calls.
        r, disc = np.hypot(R, z), self._disc
        pull = -self._sphere.Rforce(r, np.zeros_like(r)) / r
        shear = (4 * np.pi * self._sphere.dens(r, np.zeros_like(r)) - 3 * pull) / r**2
        return Derivatives(
            R=pull * R - disc.Rforce(R, z),
            z=pull * z - disc.zforce(R, z),
            RR=pull + shear * R * R + disc.R2deriv(R, z),
            zz=pull + shear * z * z + disc.z2deriv(R, z),
            Rz=shear * R * z + disc.Rzderiv(R, z),
        )

    def vertical_frequency(self, R: Floats) -> Floats:
        """Return the analytic frequency of small oscillations about the plane."""
        return np.asarray(np.sqrt(self._galaxy.z2deriv(R, np.zeros_like(R))))


class TabulatedPotential(Potential):
    """A potential interpolated from its values on a fixed grid.

    Parameters
    ----------
    values : ndarray, shape (n, n)
        The potential in units of vo^2, with R and z each at `integration.GRID`.
    name : str
        One of `POTENTIALS`, or "custom".
    description : str
        The galpy components that were sampled.
    scales : (float, float) or None
        The ro (kpc) and vo (km/s) that it is defined for; None if it takes the frame's.
    zero_at_infinity : bool
        False for a potential that rises without limit, from which no star escapes.
    """

    _circular_radii = (1e-6, integration.GRID_REACH)
    _spline = PchipInterpolator  # cannot overshoot where unstable orbits leave a gap

    def __init__(
        self,
        values: Floats,
        name: str,
        description: str,
        scales: tuple[float, float] | None,
        zero_at_infinity: bool,
    ) -> None:
        self.values = np.reshape(values, (len(integration.GRID), -1))
        self.name, self.description, self.scales = name, description, scales
        self.zero_at_infinity = zero_at_infinity
        self.escape_energy = 0.0 if zero_at_infinity else np.inf
        self.checksum = hashlib.sha256(self.values.tobytes() + bytes(zero_at_infinity)).hexdigest()
        # The potential is even in R and z, so the grid continues as its mirror image.
        margin, cut = 48, 48 - integration.GRID_MARGIN
        mirrored = np.pad(self.values, (margin, 0), mode="symmetric")
        self.field = ForceField.of_grid(spline_filter(mirrored, order=5)[cut:, cut:])

    def __repr__(self) -> str:
        return f"<Potential {self.name}: {self.description}>"

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.values, self.name, self.description, self.scales, self.zero_at_infinity
        return type(self), arguments

    def value(self, R: Floats, z: Floats) -> Floats:
        """Return the interpolated potential."""
        return np.asarray(self.field.interpolate(R, z)[0])

    def derivatives(self, R: Floats, z: Floats) -> Derivatives:
        """Return the interpolated gradient, and second derivatives by finite differences."""

        def gradient(R: Floats, z: Floats) -> Floats:
            return self.field.interpolate(R, z)[1:]

        dR, dz = 1e-3 * R, 1e-3 * np.abs(z) + 1e-6 * R
        RR, Rz = (gradient(R + dR, z) - gradient(R - dR, z)) / (2 * dR)
        _, zz = (gradient(R, z + dz) - gradient(R, z - dz)) / (2 * dz)
        by_R, by_z = gradient(R, z)
        return Derivatives(by_R, by_z, RR, zz, Rz)

    def vertical_frequency(self, R: Floats) -> Floats:
        """Return the vertical frequency, from the interpolated force just above the plane."""
        z = 2e-5 * R + 1e-9
        with np.errstate(invalid="ignore"):
            return np.sqrt(self.field.interpolate(R, z)[2] / z)


@cache
def named_potential(name: str) -> Potential:
    """Return one of `POTENTIALS`. galpy needs up to 40 s to build it, once in a process."""
    if name == DEFAULT_POTENTIAL:
        return MilkyWay2014()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Run afresh, because scripts change galpy's shared objects in place.
        module = runpy.run_module(f"galpy.potential.{name}")
    return _tabulate(module[_GALPY_NAMES.get(name, name)], name)


def as_table(potential: Any) -> TabulatedPotential:
    """Return the table of a name other than MWPotential2014, of a galpy potential, or itself."""
    if isinstance(potential, str):
        potential = named_potential(potential)
    return potential if isinstance(potential, TabulatedPotential) else _tabulate(potential, CUSTOM)


def _tabulate(potential: Any, name: str) -> TabulatedPotential:
    """Sample a galpy potential, or a list of them, on the grid.

    Raises
    ------
    InputError
        If it is not static, axisymmetric and symmetric about the plane, or if the interpolation
        does not reproduce its forces.
    """
    parts = _components(potential)
    scales = _own_scales(parts)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if name == CUSTOM:
            for part in parts:
                _check_symmetries(part)
        R, z = (axis.ravel() for axis in np.meshgrid(*[integration.GRID] * 2, indexing="ij"))
        values = np.sum([_sample(part, R, z) for part in parts], axis=0)
        if not np.isfinite(values).all():
            first = np.argmin(np.isfinite(values))
            raise _refusal(f"galpy gives it no value at R = {R[first]:.3g}, z = {z[first]:.3g} ro")
        far, farther = (sum(_evaluate(part, r, 0.0) for part in parts) for r in (1e12, 1e15))
        levels_off = bool(abs(farther - far) < 1e-5)
        description = " + ".join(type(part).__name__ for part in parts)
        values -= farther if levels_off else 0.0
        table = TabulatedPotential(values, name, description, scales, levels_off)
        _check_forces(table, parts)
    return table


def _refusal(reason: str) -> InputError:
    return InputError(f"Cannot use this potential: {reason}.")


def _components(potential: Any) -> list[Any]:
    if isinstance(potential, list | tuple | galpy.CompositePotential):
        if not len(potential):
            raise _refusal("it has no components")
        return [part for each in potential for part in _components(each)]
    kind = type(potential).__name__
    if getattr(potential, "isDissipative", False):
        raise _refusal(f"the force of {kind} depends on velocity, so energy is not conserved")
    if not isinstance(potential, galpy.Potential):
        raise _refusal(f"{kind} is not a three-dimensional galpy potential")
    return [potential]


def _own_scales(parts: list[Any]) -> tuple[float, float] | None:
    """The ro and vo of the components that were given them."""
    scales = {(float(part._ro), float(part._vo)) for part in parts if part._roSet or part._voSet}
    if len(scales) > 1:
        raise _refusal(f"its components have different ro and vo, {sorted(scales)}")
    return scales.pop() if scales else None


def _evaluate(part: Any, R: Any, z: Any, t: float = 0.0) -> Any:
    try:
        return part(R, z, phi=0.0, t=t, use_physical=False)
    except (galpy.PotentialError, NotImplementedError) as error:
        raise _refusal(f"galpy cannot evaluate {type(part).__name__} ({error})") from error


def _check_symmetries(part: Any) -> None:
    kind = type(part).__name__
    if part.isNonAxi:
        raise _refusal(f"{kind} is not axisymmetric, so L_z and the actions are not conserved")
    # galpy does not mark potentials that change, so look: unit times are about 36 Myr.
    times = np.concatenate([np.linspace(0, 150, 151), np.geomspace(1e-3, 1e4, 30)])
    now = _evaluate(part, 0.9, 0.2)
    if not np.allclose([_evaluate(part, 0.9, 0.2, t) for t in [*times, *-times[151:]]], now, 1e-10):
        raise _refusal(f"{kind} changes with time, so energy and the actions are not conserved")
    for R, z in ((0.1, 0.05), (0.9, 0.2), (3.0, 4.0)):
        if not np.isclose(_evaluate(part, R, z), _evaluate(part, R, -z), rtol=1e-9):
            raise _refusal(f"{kind} differs above and below the plane, which the actions rule out")


def _sample(part: Any, R: Floats, z: Floats) -> Floats:
    """Evaluate one component by the fastest of galpy's routes that gives its Python values."""
    probes = np.linspace(0, len(R) - 1, 24).astype(int)
    expected = [_evaluate(part, R[probe], z[probe]) for probe in probes]
    routes = [lambda R, z: _evaluate(part, R, z)]
    if part.hasC:
        routes.insert(0, lambda R, z: eval_potential_c(part, R, z)[0])
    for route in routes:
        try:
            if np.allclose(route(R[probes], z[probes]), expected, rtol=1e-9, atol=1e-12):
                return np.asarray(route(R, z))
        except (TypeError, ValueError, IndexError):  # it takes only scalars
            continue
    return np.array([_evaluate(part, *point) for point in zip(R, z, strict=True)])


def _check_forces(table: TabulatedPotential, parts: list[Any]) -> None:
    r = np.geomspace(0.01, 30, 40)
    latitude = np.resize([0.02, 0.1, 0.5, 1.3], len(r))
    R, z = r * np.cos(latitude), r * np.sin(latitude)
    exact = np.zeros((2, len(r)))
    for part in parts:
        for row, force in enumerate((part.Rforce, part.zforce)):
            exact[row] -= [force(*point, use_physical=False) for point in zip(R, z, strict=True)]
    error = np.hypot(*(table.field.interpolate(R, z)[1:] - exact)) / np.hypot(*exact)
    if not table.circular_speed_squared(np.ones(1))[0] > 0:
        raise _refusal("it has no circular orbit at the Sun")
    if not (error < _FORCE_TOLERANCE).all():
        worst = np.argmax(error)
        raise _refusal(
            f"it is not smooth enough to interpolate; at R = {R[worst]:.3g}, z = {z[worst]:.3g} ro "
            f"the force would be off by {error[worst]:.1%}"
        )
