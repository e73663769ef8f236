"""What is planted in the stars' positions, motions and measurements."""

import numpy as np
import pandas as pd
import pytest

from nmf_core.catalog.mock.milky_way import circular_speed, draw_heights, vertical_pull
from nmf_core.columns import ELEMENTS, abundance_column, error_column
from nmf_core.orbits import compute_orbits

PHASE_SPACE = ["R", "x", "y", "z", "v_R", "v_phi", "v_z"]


@pytest.fixture(scope="module")
def disc(stars):
    return stars[stars["true_population"] != "accreted"]


@pytest.fixture(scope="module")
def young(disc):
    return disc[disc["true_age"] < 4]


def true_orbits(stars):
    motion = ("true_distance", "true_pmra", "true_pmde", "true_v_rad")
    return compute_orbits(stars["ra"], stars["dec"], *(stars[name] for name in motion))


def test_the_footprint_is_like_the_survey(stars):
    assert stars["true_R"].between(6, 10).mean() == pytest.approx(0.75, abs=0.04)
    assert (stars["true_z"].abs() < 1).mean() == pytest.approx(0.85, abs=0.03)
    assert stars["true_R"].min() < 1
    assert stars["true_R"].max() > 19


def test_sky_coordinates_invert_to_the_truth_in_galpy(stars):
    some = stars[:300]
    orbits = true_orbits(some)
    for name in PHASE_SPACE:
        np.testing.assert_allclose(orbits[name], some[f"true_{name}"], atol=1e-3)


def test_the_mass_model_is_that_of_the_orbits(stars):
    orbits = true_orbits(stars[:300])
    radius, height = orbits["R"].to_numpy(), np.full(300, 1e-5)
    nu_z = np.sqrt(vertical_pull(radius, height) / height)
    np.testing.assert_allclose(nu_z, orbits["nu_z"], rtol=1e-5)
    assert circular_speed(np.array([8.0])) == pytest.approx(220)


@pytest.mark.parametrize(("radius", "dispersion"), [(3.3, 60.0), (8.0, 12.0), (14.2, 25.0)])
def test_heights_obey_the_vertical_virial_theorem(radius, dispersion):
    radii = np.full(50_000, radius)
    z = draw_heights(np.random.default_rng(0), radii, np.full_like(radii, dispersion))
    assert np.mean(z * vertical_pull(radii, z)) == pytest.approx(dispersion**2, rel=0.03)


def test_older_stars_are_hotter_thicker_and_slower(disc):
    local = disc[disc["true_R"].between(7, 9)]
    by_age = local.groupby(pd.cut(local["true_age"], [0, 2, 4, 7, 10, 14]))
    spreads = by_age[["true_v_R", "true_v_z", "true_z"]].std()
    assert (spreads.diff().dropna() > 0).all(axis=None)
    assert spreads["true_v_z"].iloc[0] < 15 < 35 < spreads["true_v_z"].iloc[-1]
    assert by_age["true_v_phi"].mean().is_monotonic_decreasing


def test_the_disc_flares(young):
    # Both zones are as far from the Sun, so the survey's reach does not make the difference.
    inner, outer = (young[young["true_R"].between(*zone)]["true_z"] for zone in ((3, 6), (10, 13)))
    assert outer.std() > 1.3 * inner.std()


def test_metallicity_falls_outward_and_upward(disc, young):
    assert np.polyfit(young["true_R"], young["fe_h"], 1)[0] == pytest.approx(-0.055, abs=0.015)
    local = disc[disc["true_R"].between(7, 9) & (disc["true_z"].abs() < 2)]
    assert -0.35 < np.polyfit(local["true_z"].abs(), local["fe_h"], 1)[0] < -0.15


def test_two_alpha_sequences_with_a_valley_at_the_dividing_line(stars):
    above = stars["mg_h"] - stars["fe_h"] - (0.12 - 0.13 * stars["fe_h"].clip(upper=0))
    assert (above > 0).mean() == pytest.approx(0.3, abs=0.03)
    counts, _ = np.histogram(above[stars["fe_h"].between(-0.6, -0.2)], np.linspace(-0.12, 0.18, 6))
    assert counts.argmin() == 2
    assert counts[2] < 0.5 * min(counts[:2].max(), counts[3:].max())


def test_accreted_stars_are_few_radial_and_poor_in_al_mn_and_ni(stars, disc):
    accreted = stars[stars["true_population"] == "accreted"]
    assert 0.01 < len(accreted) / len(stars) < 0.02
    orbits = true_orbits(accreted)
    assert (orbits["orbit_status"] == "ok").all()
    assert abs(orbits["L_z"].mean()) < 60
    assert orbits["ecc"].median() > 0.8
    poor_disc = disc[disc["fe_h"] < -0.6]
    for name in ("al_h", "mn_h", "ni_h"):
        ratios = [(group[name] - group["fe_h"]).median() for group in (accreted, poor_disc)]
        assert ratios[0] < ratios[1] - 0.08


@pytest.mark.parametrize("element", ELEMENTS)
def test_abundance_errors_are_honest(stars, element):
    name = abundance_column(element)
    pulls = (stars[name] - stars[f"true_{name}"]) / stars[error_column(element)]
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.03)


def test_errors_grow_at_low_snr_and_low_metallicity(stars):
    correlations = stars[["snr", "fe_h"]].corrwith(stars["e_mg_h"], method="spearman")
    assert (correlations < -0.3).all()


def test_astrometric_and_age_errors_are_honest(rows):
    gaia = rows.dropna(subset="plx")
    for name, truth in (("plx", 1 / gaia["true_distance"]), ("pmde", gaia["true_pmde"])):
        assert ((gaia[name] - truth) / gaia[f"e_{name}"]).std() == pytest.approx(1, abs=0.03)
    covered = (1000 * gaia["true_distance"]).between(gaia["r_lo_geo"], gaia["r_hi_geo"])
    assert covered.mean() == pytest.approx(0.68, abs=0.015)

    aged = rows.dropna(subset="age")
    assert np.log10(aged["age"] / aged["true_age"]).std() == pytest.approx(0.15, abs=0.01)
    covered = aged["true_age"].between(aged["e_n_age"], aged["e_p_age"])
    assert covered.mean() == pytest.approx(0.68, abs=0.015)
