"""The integrator, against galpy's at a tolerance of 1e-12 and against what must be conserved."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import mannwhitneyu

from nmf_core.orbits import Frame, compute_orbits, integration
from nmf_core.orbits.conventions import TURNING_POINTS
from nmf_core.orbits.potentials import named_potential
from tests.orbits.reference import GALAXY, galpy_integration, galpy_staeckel, observe, population

pytestmark = pytest.mark.filterwarnings("ignore:Using C implementation")

FIVE_GYR = 140.6


@pytest.mark.parametrize(
    ("name", "frame"), [("disc", Frame()), ("halo", Frame(ro=8.275, vo=236)), ("bulge", Frame())]
)
def test_95_percent_of_stars_agree_with_galpy(name, frame):
    stars = population(name, 40)
    ours, theirs = compute_orbits(stars, frame=frame), galpy_integration(stars, frame)
    agree = ((ours.ecc - theirs.ecc).abs() < 1e-4) & ((ours.z_max / theirs.z_max - 1).abs() < 1e-3)
    agree &= (ours.r_apo / theirs.r_apo - 1).abs() < 1e-4
    assert agree.mean() >= 0.95
    approximated = compute_orbits(stars, method="staeckel", frame=frame)
    unchanged = ours.columns.difference(TURNING_POINTS)
    assert_frame_equal(ours[unchanged], approximated[unchanged])


AWKWARD = {
    "through the axis": (8, -150, 0, 3, 130),
    "starts on the axis": (1e-9, 180, 0, 9, 20),
    "crosses the plane at 1 m/s": (9, 20, 200, 0, 0.001),
    "crosses the plane at 50 m/s": (9, 20, 200, 0, 0.05),
    "at rest 1 pc above the plane": (9, 20, 200, 0.001, 0),
    "nearly circular": (8, 0.1, 220.1, 0.001, 0.3),
    "retrograde": (7, 30, -180, 0.4, 20),
    "barely bound": (8, 100, 380, 1, 230),
    "50 pc from the centre": (0.05, 20, 60, 0.01, 30),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_orbits_agree_with_galpy(name):
    star = observe(*AWKWARD[name])
    ours, theirs = compute_orbits(star).iloc[0], galpy_integration(star).iloc[0]
    assert ours.ecc == pytest.approx(theirs.ecc, abs=2e-4)
    assert (ours.z_max, ours.r_apo) == pytest.approx((theirs.z_max, theirs.r_apo), rel=1e-3)


@pytest.mark.parametrize("start", [(9, 20, 200), (60, -50, 2), (8, 0, 220)])
def test_orbits_in_the_plane_have_their_exact_turning_points(start):
    # In the plane the Staeckel turning points are exact. The second star passes 0.2 kpc from the
    # centre, and the third is circular.
    star = observe(*start, 0, 0)
    ours, exact = compute_orbits(star).iloc[0], galpy_staeckel(star).iloc[0]
    assert ours.orbit_status == "ok"
    assert (ours.r_peri, ours.r_apo) == pytest.approx((exact.r_peri, exact.r_apo), rel=1e-4)
    assert ours.z_max < 1e-8


def test_a_star_that_falls_along_the_axis_passes_the_centre_and_rises_as_high():
    # The force is infinite at the centre, so this is the least exact of orbits.
    star = compute_orbits(observe(1e-9, 0, 0, 6, 0)).iloc[0]
    assert (star.ecc, star.z_max, star.r_apo) == pytest.approx((1, 6, 6), rel=5e-3)


def test_chaotic_orbits_scatter_as_galpys_do():
    nudged = observe(5 + np.linspace(0, 3e-5, 12), 90, 5, 0, 30)
    ours, theirs = compute_orbits(nudged), galpy_integration(nudged, tolerance=1e-10)
    assert theirs.z_max.std() > 1e-3  # a hundred times that of the nudges
    assert mannwhitneyu(ours.z_max, theirs.z_max).pvalue > 0.001
    assert_allclose(ours[["ecc", "r_apo"]], theirs[["ecc", "r_apo"]], rtol=1e-3)


@pytest.mark.parametrize("name", ["disc", "halo", "bulge"])
def test_energy_and_angular_momentum_are_conserved(name):
    orbits = compute_orbits(population(name, 10))
    field = named_potential("MWPotential2014").field
    for star in orbits.itertuples():
        start = np.r_[[star.R, 0, star.z], star.v_R, star.v_phi, star.v_z] / np.repeat([8, 220], 3)
        x, y, z, v_x, v_y, v_z = integration.trace(field, start, np.array([0, FIVE_GYR]))
        assert np.hypot(x[1] - x[0], y[1] - y[0]) > 0
        energy = GALAXY(np.hypot(x, y), z) + (v_x**2 + v_y**2 + v_z**2) / 2
        assert abs(np.diff(energy)) < 1e-4 * abs(star.energy) / 220**2
        assert_allclose(np.diff(x * v_y - y * v_x), 0, atol=1e-4)


def test_a_star_at_the_very_centre_ends_its_integration():
    star = compute_orbits(observe(1e-4, 1, 1, 1e-5, 1)).iloc[0]
    assert 1e-4 <= star.r_apo < 1.1e-4


def test_the_method_is_of_sixth_order():
    nodes = integration._NODES
    for power in range(6):
        assert integration._VELOCITY_WEIGHTS @ nodes**power == pytest.approx(1 / (power + 1))
    assert_allclose(integration._POSITION_WEIGHTS.sum(axis=1), nodes**2 / 2, atol=1e-7)
