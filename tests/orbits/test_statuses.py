from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from nmf_core.orbits import ORBIT_COLUMNS, compute, compute_orbits
from tests.orbits.reference import MOTION, POSITION, SKY, STAR, known, observe, population

EVERYTHING = set(ORBIT_COLUMNS) - {"orbit_status"}
CASES = [
    ({"ra": np.nan}, "no sky position", set()),
    ({"ra": -9999}, "no sky position", set()),
    ({"dec": 90.5}, "no sky position", set()),
    ({"distance": np.nan}, "no distance", SKY),
    ({"distance": -1}, "no distance", SKY),
    ({"distance": 0}, "no distance", SKY),
    ({"distance": np.inf}, "no distance", SKY),
    ({"distance": 999}, "no distance", SKY),
    ({"distance": np.nan, "v_rad": np.nan}, "no distance", SKY),
    ({"distance": 1500}, "distance above 1 Mpc", SKY),
    ({"e_distance": 1.1}, "distance error above 100%", SKY),
    ({"e_distance": np.inf}, "distance error above 100%", SKY),
    ({"pmra": np.nan}, "no proper motion", POSITION),
    ({"pmdec": np.float32(-9999.99)}, "no proper motion", POSITION),
    ({"pmdec": 1e300}, "no proper motion", POSITION),
    ({"v_rad": np.nan}, "no radial velocity", POSITION),
    ({"v_rad": -999}, "no radial velocity", POSITION),
    ({"v_rad": 99_999}, "no radial velocity", POSITION),
    ({"v_rad": -np.inf}, "no radial velocity", POSITION),
    ({"e_pmra": 1.1, "e_pmdec": 1.1}, "proper-motion error above 100%", POSITION),
    ({"e_pmra": 2}, "proper-motion error above 100%", POSITION),
    ({"v_rad": 900}, "unbound", MOTION),
    ({"pmra": 0.001, "e_pmra": 0.05, "e_pmdec": 0.05}, "ok", EVERYTHING),
    ({"e_distance": -9999, "e_pmra": -9999, "e_pmdec": np.nan}, "ok", EVERYTHING),
    ({"e_distance": 1}, "ok", EVERYTHING),
    ({"dec": 90}, "ok", EVERYTHING),
    ({"ra": -10}, "ok", EVERYTHING),
    ({"distance": 0.00183, "pmra": -801.6, "pmdec": 10_362.4, "v_rad": -110}, "ok", EVERYTHING),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("change", "status", "kept"), CASES, ids=[str(case[0]) for case in CASES])
def test_status_and_what_is_kept(change, status, kept):
    star = compute_orbits(**STAR | change).iloc[0]
    assert (star.orbit_status, known(star)) == (status, kept)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["staeckel", "integrate"])
@pytest.mark.parametrize(
    ("phase_space", "status"),
    [
        ((8, 0, 514, 0, 0), "unbound"),
        ((8, 0, 512, 0, 0), "barely bound"),
        ((8, 0, 506, 0.08, 22), "barely bound"),
        ((1e-7, 50, 50, 3, 50), "no Staeckel solution"),
        ((1e-9, 50, 50, 0, 50), "no Staeckel solution"),
    ],
)
def test_stars_without_a_solution_keep_their_motion(phase_space, status, method):
    star = compute_orbits(observe(*phase_space), method=method).iloc[0]
    integrated = method == "integrate" and status == "no Staeckel solution"
    kept = EVERYTHING - {"J_R", "J_z"} if integrated else MOTION
    assert (star.orbit_status, known(star)) == (status, kept)
    assert (star.energy > 0) == (status == "unbound")


def test_an_unfinished_integration_gives_no_turning_points():
    slow = observe(260, -10, 80, 20, 10)
    assert compute_orbits(slow, method="staeckel").orbit_status[0] == "ok"
    star = compute_orbits(slow, method="integrate").iloc[0]
    assert star.orbit_status == "period above 5 Gyr"
    assert known(star) == MOTION | {"J_R", "J_z", "eta", "R_guide"}


@pytest.mark.parametrize("method", ["staeckel", "integrate"])
def test_a_star_is_unaffected_by_its_neighbours_and_by_chunks(method, monkeypatch):
    good = population("disc", 7)
    alone = compute_orbits(good, method=method)
    bad = pd.DataFrame([STAR | change for change, status, _ in CASES if status != "ok"])
    mixed = pd.concat([good, bad.set_axis(bad.index + 100)]).sample(frac=1, random_state=0)
    monkeypatch.setattr(compute, "_STARS_PER_CHUNK", 4)
    reports = []
    together = compute_orbits(mixed, method=method, progress=lambda *report: reports.append(report))
    assert_frame_equal(together.loc[good.index], alone, rtol=1e-9)

    located = together.R.count()
    stage = "Integrating orbits" if method == "integrate" else "Orbits"
    assert reports == [(stage, done, located) for done in [*range(0, located, 4), located]]


def test_threads_get_the_same_answers():
    stars = pd.concat([population("halo", 200), *[observe(8, 0, 512, 0, 0)] * 20])
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(compute_orbits, [stars] * 6)
    for other in others:
        assert_frame_equal(other, first)


def plausible_or_wild(low, high):
    return st.floats(low, high) | st.floats(low, high) | st.floats()


@pytest.mark.filterwarnings("error")
@given(
    st.lists(
        st.tuples(
            plausible_or_wild(0, 360),
            plausible_or_wild(-90, 90),
            plausible_or_wild(0, 30),
            plausible_or_wild(-10, 10),
            plausible_or_wild(-10, 10),
            plausible_or_wild(-500, 500),
        ),
        min_size=5,
    )
)
def test_every_orbit_is_complete_and_holds_its_star(rows):
    orbits = compute_orbits(*np.transpose(rows))
    solved = orbits.pop("orbit_status") == "ok"
    assert orbits.loc[~solved, ["ecc", "J_R"]].isna().any(axis=1).all()
    orbits = orbits[solved]
    assert np.isfinite(orbits).all(axis=None)
    assert np.hypot(orbits.R, orbits.z).between(orbits.r_peri - 1e-6, orbits.r_apo + 1e-6).all()
    assert (orbits.z.abs() <= orbits.z_max + 1e-6).all()
    assert (orbits.eta.abs() <= 1 + 1e-9).all()
