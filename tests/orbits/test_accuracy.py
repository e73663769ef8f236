import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import CartesianDifferential, Galactocentric, SkyCoord
from pandas.testing import assert_frame_equal

from nmf_core.orbits import Frame, compute_orbits
from tests.orbits.reference import (
    STAR,
    galpy_staeckel,
    observe,
    population,
)

OTHER_FRAME = Frame(ro=8.275, vo=236, zo=0.005, solar_motion=(-8.4, 15.5, 8.6))


def assert_equals_galpy(stars, frame, atol=1e-9):
    ours, theirs = (
        compute_orbits(stars, method="staeckel", frame=frame),
        galpy_staeckel(stars, frame),
    )
    assert (ours.pop("orbit_status") == "ok").all()
    # galpy's own route back from the Galactocentric frame is good to 0.1 arcseconds.
    for name in ("gal_l", "gal_b"):
        np.testing.assert_allclose(ours.pop(name), theirs.pop(name), atol=1e-4)
    assert_frame_equal(ours, theirs, check_like=True, rtol=1e-6, atol=atol)


@pytest.mark.parametrize("frame", [Frame(), OTHER_FRAME], ids=["default", "other"])
@pytest.mark.parametrize("name", ["disc", "halo", "bulge"])
def test_staeckel_equals_galpy(name, frame):
    assert_equals_galpy(population(name, 30), frame)


def test_awkward_orbits_equal_galpy():
    awkward = {
        "in the plane": (9, 20, 200, 0, 15),
        "never leaves the plane": (9, 20, 200, 0, 0),
        "nearly circular": (8, 0.1, 220.1, 0.001, 0.3),
        "retrograde": (7, 30, -180, 0.4, 20),
        "plunging": (8, -150, 0.01, 0.5, 30),
        "above the centre": (0.002, 50, 60, 4, 80),
        "at the centre": (0.005, 50, 60, 0.003, 40),
        "distant": (120, 30, 80, 60, 40),
    }
    assert_equals_galpy(observe(*np.transpose(list(awkward.values()))), Frame(), atol=1e-7)


def test_regression_values():
    star = compute_orbits(**STAR, method="staeckel").iloc[0]
    expected = {"R": 8.38502, "z": -0.65758, "v_R": 16.589, "v_phi": 238.251, "v_z": 3.743}
    expected |= {"ecc": 0.12285, "z_max": 0.81771, "J_R": 20.441, "L_z": 1997.74, "J_z": 11.789}
    assert star[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)


def test_the_sun():
    sun = compute_orbits(0, 0, 1e-9, 0, 0, 0, method="staeckel").iloc[0]
    expected = {"x": 8, "z": 0.0208, "v_R": -11.1, "v_phi": 232.24, "v_z": 7.25, "nu_z": 74.95}
    expected |= {"ecc": 0.07294, "z_max": 0.11004, "r_peri": 7.9195, "r_apo": 9.1656}
    expected |= {"J_R": 6.632, "L_z": 1857.92, "J_z": 0.3707, "eta": 1857.92 / 1867.77}
    expected["R_guide"] = 8.4986
    expected["energy"] = -39_413.4 - 65_094
    assert sun[list(expected)].to_dict() == pytest.approx(expected, rel=2e-4)


def test_frame_is_astropys_with_x_reversed():
    stars, frame = population("halo", 20), OTHER_FRAME
    minus_u, v, w = frame.solar_motion
    theirs = SkyCoord(
        ra=stars.ra.to_numpy() * units.deg,
        dec=stars.dec.to_numpy() * units.deg,
        distance=stars.distance.to_numpy() * units.kpc,
        pm_ra_cosdec=stars.pmra.to_numpy() * units.mas / units.yr,
        pm_dec=stars.pmdec.to_numpy() * units.mas / units.yr,
        radial_velocity=stars.v_rad.to_numpy() * units.km / units.s,
    ).transform_to(
        Galactocentric(
            galcen_distance=np.hypot(frame.ro, frame.zo) * units.kpc,
            z_sun=frame.zo * units.kpc,
            galcen_v_sun=CartesianDifferential([-minus_u, frame.vo + v, w], unit="km/s"),
        )
    )
    ours = compute_orbits(stars, frame=frame)
    x, y, z = theirs.cartesian.xyz.to_value("kpc")
    v_x, v_y, v_z = theirs.velocity.d_xyz.to_value("km/s")
    np.testing.assert_allclose(ours[["x", "y", "z"]].T, [-x, y, z], atol=1e-5)
    np.testing.assert_allclose(ours.L_z, y * v_x - x * v_y, atol=0.01)
    np.testing.assert_allclose(ours.v_z, v_z, atol=1e-3)


def test_galactic_coordinates_are_astropys_and_need_no_distance():
    ra, dec = np.random.default_rng(0).uniform([0, -90], [360, 90], (50, 2)).T
    theirs = SkyCoord(ra, dec, unit="deg").galactic
    ours = compute_orbits(ra, dec, *[np.nan] * 4)
    np.testing.assert_allclose(ours[["gal_l", "gal_b"]].T, [theirs.l.deg, theirs.b.deg], atol=1e-9)


@pytest.mark.parametrize("method", ["integrate", "staeckel"])
def test_published_orbits(real_data, method):
    published = pd.read_csv(real_data / "published_orbits.csv")
    stars = published.assign(distance=1 / published.parallax, v_rad=published.radial_velocity)
    ours = compute_orbits(
        stars, method=method, frame=Frame(ro=8.125, solar_motion=(-11.1, 25.6, 7.25))
    )
    has_orbit = published.ecc_MB2018 >= 0
    assert (ours.orbit_status == np.where(has_orbit, "ok", "no radial velocity")).all()
    for name, theirs in {"ecc": "ecc", "z_max": "zmax", "r_peri": "rperi", "r_apo": "rap"}.items():
        difference = (ours[name] / published[f"{theirs}_MB2018"] - 1).abs()[has_orbit]
        # The published values are Staeckel's, whose z_max is itself only good to a few percent.
        limit = 0.05 if (method, name) == ("integrate", "z_max") else 0.01
        assert (difference < limit).mean() > 0.9, name
