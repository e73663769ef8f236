"""Potentials other than the default, in Python and in a store."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from decoded_app.cli import main
from nmf_core import InputError, open_store, trust
from nmf_core.orbits import Frame, OrbitModel, compute_orbits
from nmf_core.orbits.conventions import POTENTIAL_SCALES, QUANTITIES, TURNING_POINTS
from nmf_core.orbits.guarded_galpy import actionAngleStaeckel
from nmf_core.orbits.guarded_galpy import potential as galpy
from nmf_core.precompute import precompute
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings, read_settings
from nmf_core.star import star_orbit
from tests.orbits.reference import GALAXY, STAR, as_orbit, galpy_integration, observe, population

pytestmark = pytest.mark.filterwarnings("ignore:Using C implementation")

DISC = galpy.MiyamotoNagaiPotential(a=0.5, b=0.04, normalize=0.5)
FLAT_CURVE = DISC + galpy.LogarithmicHaloPotential(q=0.9, core=0.1, normalize=0.5)


@pytest.fixture(scope="module")
def mixed():
    sizes = {"disc": 8, "halo": 6, "bulge": 2}
    return pd.concat([population(*each) for each in sizes.items()], ignore_index=True)


def assert_same_turning_points(ours, theirs):
    assert np.median(abs(ours.ecc - theirs.ecc)) < 1e-5
    assert (abs(ours.ecc - theirs.ecc) < 1e-4).mean() > 0.9
    assert (abs(ours.z_max / theirs.z_max - 1) < 1e-3).mean() > 0.9


def test_a_table_of_the_default_potential_gives_its_orbits(mixed):
    exact, tabulated = (compute_orbits(mixed, potential=p) for p in ("MWPotential2014", GALAXY))
    assert_same_turning_points(tabulated, exact)
    rest = exact.columns.difference([*TURNING_POINTS, "J_R", "J_z"])
    assert_frame_equal(tabulated[rest], exact[rest], rtol=1e-5)


def test_actions_from_a_table_are_galpys(mixed):
    ours = compute_orbits(mixed, potential=FLAT_CURVE, method="staeckel")
    R, v_R, v_phi, z, v_z, _ = as_orbit(mixed).vxvv.T
    from galpy.actionAngle import estimateDeltaStaeckel

    delta = estimateDeltaStaeckel(FLAT_CURVE, R, z, no_median=True)
    solver = actionAngleStaeckel(pot=FLAT_CURVE, delta=delta, c=True, order=200)
    J_R, _, J_z = solver(R, v_R, v_phi, z, v_z)
    assert_allclose(ours[["J_R", "J_z"]].T / 1760, [J_R, J_z], rtol=2e-4)
    theirs = np.multiply(solver.EccZmaxRperiRap(R, v_R, v_phi, z, v_z), [[1], [8], [8], [8]])
    assert_allclose(ours[list(TURNING_POINTS)].T, theirs, rtol=2e-4)


def test_a_named_potential_is_galpys_with_its_own_sun(mixed):
    from galpy.potential.mwpotentials import Irrgang13I

    ours, frame = compute_orbits(mixed, potential="Irrgang13"), Frame(ro=8.4, vo=242)
    assert (Irrgang13I._ro, Irrgang13I._vo) == POTENTIAL_SCALES["Irrgang13"]
    assert_same_turning_points(ours[:8], galpy_integration(mixed[:8], frame, Irrgang13I, 1e-10))
    orbit = as_orbit(mixed, frame)
    assert_allclose(ours.energy, orbit.E(pot=Irrgang13I), rtol=1e-7)
    assert_allclose(ours.R_guide, orbit.rguiding(pot=Irrgang13I), rtol=1e-5)


def test_a_thin_exponential_disc_is_crossed_accurately():
    # The kind of disc that McMillan17 and Cautun20 have, which take galpy too long to build here.
    disc = galpy.DiskSCFPotential(
        dens=lambda R, z: 13.5 * np.exp(-3 * R - 40 * np.abs(z)),
        Sigma={"type": "exp", "h": 1 / 3, "amp": 0.675},
        hz={"type": "exp", "h": 1 / 40},
        N=2,
        L=2,
    )
    galaxy, stars = disc + galpy.NFWPotential(a=2, normalize=0.6), population("disc", 12)
    theirs = galpy_integration(stars, galaxy=galaxy, tolerance=1e-11)
    assert_same_turning_points(compute_orbits(stars, potential=galaxy), theirs)


class OwnPlummer(galpy.Potential):
    """Written in Python, with no second derivatives, as users write theirs."""

    def _evaluate(self, R, z, phi=0.0, t=0.0):
        return -3 / np.sqrt(1 + R**2 + z**2)

    def _Rforce(self, R, z, phi=0.0, t=0.0):
        return -3 * R / (1 + R**2 + z**2) ** 1.5

    def _zforce(self, R, z, phi=0.0, t=0.0):
        return -3 * z / (1 + R**2 + z**2) ** 1.5


def test_a_spherical_potential_in_python_gives_the_exact_vertical_action():
    orbits = compute_orbits(population("disc", 8), potential=OwnPlummer())
    L_x, L_y = orbits.z * orbits.v_phi, orbits.z * orbits.v_R - orbits.R * orbits.v_z
    total = np.sqrt(L_x**2 + L_y**2 + orbits.L_z**2)
    assert_allclose(orbits.J_z, total - orbits.L_z.abs(), rtol=1e-3)


def test_no_star_escapes_a_potential_that_rises_without_limit():
    star = observe(8, 0, 420, 0.1, 10)
    ours = compute_orbits(star, potential=FLAT_CURVE).iloc[0]
    assert (ours.orbit_status, ours.energy > 0) == ("ok", True)
    assert ours.energy == pytest.approx(as_orbit(star).E(pot=FLAT_CURVE)[0])
    theirs = galpy_integration(star, galaxy=FLAT_CURVE)
    assert ours.r_apo == pytest.approx(theirs.r_apo[0], rel=1e-4)


@pytest.mark.parametrize(
    ("potential", "reason"),
    [
        (DISC + galpy.DehnenBarPotential(), "DehnenBarPotential is not axisymmetric"),
        (galpy.DehnenSmoothWrapperPotential(pot=DISC, tform=20, tsteady=5), "changes with time"),
        ([DISC, galpy.ChandrasekharDynamicalFrictionForce(sigmar=abs, nr=5)], "on velocity"),
        (DISC.toPlanar(), "not a three-dimensional galpy potential"),
        (galpy.SCFPotential(Acos=np.array([[[1.0], [0.1]]])), "above and below the plane"),
        (galpy.PlummerPotential(amp=-1), "no circular orbit"),
        ([galpy.NFWPotential(ro=8, vo=220), galpy.NFWPotential(ro=9, vo=220)], "different ro"),
        ([], "no components"),
        (np.sqrt, "not a three-dimensional galpy potential"),
        ("McMillan", "use MWPotential2014, McMillan17, Cautun20, Irrgang13"),
        ("custom", "Pass that object"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_used_is_refused_with_the_reason(potential, reason):
    with pytest.raises(InputError, match=reason):
        compute_orbits(**STAR, potential=potential)


def test_a_frame_cannot_rescale_a_potential_that_has_its_own_sun(tmp_path):
    with pytest.raises(InputError, match=r"ro = 8\.21 kpc.*the frame has vo = 220"):
        compute_orbits(**STAR, potential="McMillan17", frame=Frame(vo=220))
    own = galpy.NFWPotential(normalize=1, ro=8.3, vo=230)
    frame = OrbitModel.create("integrate", own, Frame(zo=0)).frame
    assert frame == Frame(ro=8.3, vo=230, zo=0)
    (tmp_path / "s.toml").write_text(Settings(potential="Cautun20").to_toml())
    assert read_settings(tmp_path / "s.toml").frame == Frame(ro=8.122, vo=229)


def test_the_command_records_the_potential_and_its_sun(catalog, tmp_path, capsys):
    options = ["-o", str(tmp_path / "s"), "--channels=2", "--potential=Irrgang13"]
    assert main(["precompute", str(catalog), *options]) == 0
    assert "Irrgang13" in capsys.readouterr().out
    store = open_store(tmp_path / "s")
    settings = store.manifest.settings
    assert (settings.potential, settings.frame.ro, settings.frame.vo) == ("Irrgang13", 8.4, 242)
    expected = compute_orbits(store.stars, potential="Irrgang13")
    assert_allclose(store.stars[list(QUANTITIES)], expected[list(QUANTITIES)], rtol=1e-6)


def test_a_store_keeps_a_custom_potential_for_all_that_follows(catalog, settings, tmp_path):
    precompute(catalog, tmp_path / "s", settings=settings, potential=FLAT_CURVE)
    store = open_store(tmp_path / "s")
    assert store.manifest.settings.potential == "custom"
    assert "LogarithmicHaloPotential" in store.manifest.potential.description
    stars = store.stars.query("orbit_status == 'ok'")
    assert_allclose(stars.z_max, compute_orbits(stars, potential=FLAT_CURVE).z_max, rtol=1e-6)
    assert np.median(abs(stars.z_max / compute_orbits(stars).z_max - 1)) > 0.02

    projected = project_catalog(store, catalog).stars.merge(stars, on=["star_id", "v_rad"])
    assert len(projected) > 40
    for name in QUANTITIES:
        assert_allclose(projected[f"{name}_x"], projected[f"{name}_y"], rtol=1e-6)
    row = stars.index[0]
    track = star_orbit(store, row, 5)
    assert track.z.abs().max() == pytest.approx(stars.z_max[row], rel=1e-3)
    errors = trust.orbit_errors(store, [row], draws=20)
    assert errors.low.energy[row] < stars.energy[row] < errors.high.energy[row]

    with pytest.raises(InputError, match="Pass that object"):
        precompute(catalog, tmp_path / "again", settings=store.manifest.settings)
    again = {"settings": store.manifest.settings, "potential": store.orbit_model.potential}
    assert precompute(catalog, tmp_path / "again", **again).files == store.manifest.files
