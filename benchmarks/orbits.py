"""Orbits against galpy's and gala's integrators, in CPU seconds, and their agreement with galpy."""

import time

import astropy.units as u
import numpy as np
import pandas as pd
from gala.dynamics import PhaseSpacePosition
from gala.integrate import LeapfrogIntegrator
from gala.potential import BovyMWPotential2014, Hamiltonian

from benchmarks.timing import Comparison, Measurement
from nmf_core.orbits import POTENTIALS, Frame, OrbitModel, compute_orbits
from nmf_core.orbits.astrometry import COORDINATES
from nmf_core.orbits.guarded_galpy import potential, time_in_Gyr
from nmf_core.orbits.integration import turning_points
from nmf_core.orbits.potentials import named_potential
from tests.orbits.reference import as_orbit, galpy_integration, galpy_staeckel

FRAME = Frame()
GALAXY = potential.MWPotential2014
DURATION = 5 / time_in_Gyr(FRAME.vo, FRAME.ro)
OUR_STARS = 100_000
BASELINE_STARS = 400  # the first of ours; galpy needs half an hour for all
STAECKEL_STARS = 10_000
STAECKEL_TOLERANCE = 1e-6
SMALLEST_SCALE = 0.01  # nearer zero, a relative difference measures only rounding


def run(stars: pd.DataFrame) -> list[Comparison | Measurement]:
    stars = stars.query("orbit_status == 'ok'")[list(COORDINATES)].astype(float)
    stars = stars.sample(min(len(stars), OUR_STARS), random_state=0).reset_index(drop=True)
    return [*_integration(stars), _staeckel(stars), *_other_potentials(stars)]


def _cpu_seconds(function, stars):
    """For each star, over all threads, so that a baseline with one thread is not penalised."""
    function(stars[:8])
    start = time.process_time()
    result = function(stars)
    return (time.process_time() - start) / len(stars), result


def _integration(stars):
    starts, few = as_orbit(stars).vxvv, stars[:BASELINE_STARS]
    field = named_potential("MWPotential2014").field
    kernel, _ = _cpu_seconds(lambda some: turning_points(field, some.T[:5], DURATION), starts)
    whole, ours = _cpu_seconds(compute_orbits, stars)
    galpy, _ = _cpu_seconds(_galpy_turning_points, few)
    gala, gala_ecc = _cpu_seconds(_gala_eccentricity, starts[:BASELINE_STARS])
    if not np.median(abs(gala_ecc - ours.ecc[: len(few)])) < 1e-3:
        raise AssertionError("gala is not integrating the same orbits")

    def compare(work, baseline, theirs, seconds, target):
        note = f"CPU time, {seconds * 1e3:.3f} ms a star; baseline scaled from {len(few)} stars"
        count = len(stars)
        return Comparison(
            f"{work}, {count:,} stars", baseline, theirs * count, seconds * count, target, note
        )

    return [
        compare("5 Gyr orbits with turning points", "galpy's dop853_c", galpy, kernel, 250),
        compare("5 Gyr orbits with turning points", "gala's leapfrog at 1 Myr", gala, kernel, 15),
        compare("compute_orbits, actions included", "galpy's dop853_c", galpy, whole, 100),
        _agreement("MWPotential2014", ours[:200], galpy_integration(stars[:200])),
    ]


def _galpy_turning_points(stars):
    """At a tolerance of 1e-9, which is quicker than galpy's default."""
    orbit = as_orbit(stars)
    times = np.linspace(0, DURATION, 5001)
    orbit.integrate(times, GALAXY, "dop853_c", progressbar=False, rtol=1e-9, atol=1e-9)
    return orbit.e(), orbit.zmax(), orbit.rperi(), orbit.rap()


def _gala_eccentricity(starts):
    R, v_R, v_phi, z, v_z, _ = starts.T
    start = PhaseSpacePosition(
        [R, 0 * R, z] * (FRAME.ro * u.kpc), [v_R, v_phi, v_z] * (FRAME.vo * u.km / u.s)
    )
    orbit = Hamiltonian(BovyMWPotential2014()).integrate_orbit(
        start, dt=1 * u.Myr, n_steps=5000, Integrator=LeapfrogIntegrator
    )
    # gala's own methods for the turning points would take longer than its integration.
    x, y, z = orbit.x.value, orbit.y.value, orbit.z.value
    r2, _ = x**2 + y**2 + z**2, abs(z).max(axis=0)
    r_peri, r_apo = np.sqrt([r2.min(axis=0), r2.max(axis=0)])
    return (r_apo - r_peri) / (r_apo + r_peri)


def _agreement(name, ours, theirs, note=""):
    ecc = np.percentile(abs(ours.ecc - theirs.ecc), 95)
    z_max = np.percentile(abs(ours.z_max / theirs.z_max - 1), 95)
    return Measurement(
        f"Orbits in {name} against galpy's, {len(ours)} stars",
        f"95% within {ecc:.1e} in ecc and {z_max:.1e} in z_max{note}",
        met=bool(ecc < 1e-4 and z_max < 1e-3),
    )


def _other_potentials(stars):
    from galpy.potential import mwpotentials

    for name in POTENTIALS[1:]:
        galaxy = getattr(mwpotentials, name.replace("Irrgang13", "Irrgang13I"))
        frame = OrbitModel.create("integrate", name, FRAME).frame
        if (frame.ro, frame.vo) != (galaxy._ro, galaxy._vo):
            raise AssertionError(f"{name} does not have galpy's ro and vo")
        seconds, ours = _cpu_seconds(
            lambda some, name=name: compute_orbits(some, potential=name), stars[:2000]
        )
        theirs = galpy_integration(stars[:20], frame, galaxy, tolerance=1e-10)
        yield _agreement(name, ours[:20], theirs, f"; {seconds * 1e3:.2f} CPU ms a star")


def _staeckel(stars):
    seconds, ours = _cpu_seconds(lambda some: compute_orbits(some, method="staeckel"), stars)
    baseline, _ = _cpu_seconds(_galpy_analytic, stars[:STAECKEL_STARS])
    # For more than 500 stars, Orbit.LcE interpolates and is no longer good to 1e-6.
    theirs = galpy_staeckel(stars[:500]).drop(columns=["gal_l", "gal_b"])
    difference = (ours.loc[theirs.index, theirs.columns] - theirs).abs()
    worst = (difference / theirs.abs().clip(lower=SMALLEST_SCALE)).to_numpy().max()
    if not worst <= STAECKEL_TOLERANCE:
        raise AssertionError(f"Staeckel orbits differ from galpy's by {worst:.1e}")
    return Comparison(
        work=f"Staeckel orbits of {len(stars):,} stars",
        baseline="galpy's Orbit methods",
        baseline_seconds=baseline * len(stars),
        seconds=seconds * len(stars),
        target=4,
        note=f"CPU time; worst relative difference {worst:.1e}; baseline scaled",
    )


def _galpy_analytic(stars):
    orbit = as_orbit(stars)
    actions = orbit.jr(pot=GALAXY), orbit.jz(pot=GALAXY), orbit.Lz() / orbit.LcE(pot=GALAXY)
    extremes = orbit.e(pot=GALAXY, analytic=True), orbit.zmax(pot=GALAXY, analytic=True)
    return actions, extremes, potential.verticalfreq(GALAXY, orbit.R() / FRAME.ro)
