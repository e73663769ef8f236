"""Errors of orbits from those of the astrometry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from nmf_core import compute_orbits, trust
from nmf_core.errors import InputError
from tests.orbits.reference import as_orbit
from tests.trust.planting import plant, with_astrometry


def test_intervals_cover_the_true_orbits_about_68_percent_of_the_time(small):
    found = trust.orbit_errors(small.store, draws=20, most_stars=990)
    assert (found.stars, found.available, found.taken_as_exact) == (990, 1000, {})
    truth = compute_orbits(small.truth.astrometry).loc[found.low.index, found.low.columns]
    covered = ((found.low <= truth) & (truth <= found.high)).mean()
    assert covered.mean() == pytest.approx(0.68, abs=0.03)
    assert_allclose(covered, 0.68, atol=0.07)


@pytest.mark.parametrize("row", [0, 1, 2])
def test_they_are_the_spread_of_galpys_orbits_from_independent_draws(store, row):
    star, rng, n = store.stars.iloc[row], np.random.default_rng(row), 4000
    drawn = [np.full(n, star["ra"]), np.full(n, star["dec"])]
    drawn += [rng.lognormal(np.log(star["distance"]), star["e_distance"] / star["distance"], n)]
    drawn += [rng.normal(star[name], star[f"e_{name}"], n) for name in ("pmra", "pmdec", "v_rad")]
    orbits = as_orbit(np.column_stack(drawn))
    found = trust.orbit_errors(store, [row], draws=1000)
    for name, values in {"R": orbits.R(), "v_z": orbits.vz(), "L_z": orbits.Lz()}.items():
        low, high = np.percentile(values, [15.865, 84.135])
        ends = found.low.loc[row, name], found.high.loc[row, name]
        assert_allclose(ends, (low, high), atol=0.06 * (high - low))
        assert found.error.loc[row, name] == pytest.approx((high - low) / 2, rel=0.08)


def test_a_stars_errors_do_not_depend_on_the_others(store):
    alone, among = (trust.orbit_errors(store, rows).error for rows in ([7], [3, 7, 9]))
    assert_frame_equal(alone, among.loc[[7]])


def test_unknown_errors_are_counted_and_stars_without_any_are_left_out(built):
    truth = with_astrometry(plant(40))
    truth.table.loc[:9, "e_v_rad"] = np.nan
    truth.table.loc[:3, ["e_dist_kpc", "e_pmra", "e_pmdec"]] = np.nan
    truth.table.loc[39, "pmra"] = np.nan
    store = built(truth).store
    found = trust.orbit_errors(store, draws=10)
    assert list(found.error.index) == list(range(4, 39))
    assert found.taken_as_exact == {"v_rad": 6}
    with pytest.raises(InputError, match="No star here has an error"):
        trust.orbit_errors(store, [0])
    with pytest.raises(InputError, match="needed for an orbit"):
        trust.orbit_errors(store, [39])


def test_a_star_whose_draws_are_often_unbound_has_no_error_of_its_actions(built):
    truth = with_astrometry(plant(40))
    truth.table.loc[0, "e_v_rad"] = 600
    error = trust.orbit_errors(built(truth).store, [0]).error.loc[0]
    assert error[["J_R", "ecc"]].isna().all()
    assert np.linalg.norm(error[["v_R", "v_phi", "v_z"]]) == pytest.approx(600, rel=0.02)
