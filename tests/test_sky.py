"""Matching, cones and pasted positions, against astropy."""

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import InputError, open_store
from nmf_core.selection import IdList, Scope, select_positions, selection_of, where
from nmf_core.sky import in_cone, match_positions, split_positions

CENTRES = [(0, 0), (359.99, -30), (0, 90), (123, -89.99), (180, 45)]


def field(rng, centre, count, radius=0.2):
    """Stars spread evenly over a circle of `radius` degrees."""
    angles, distances = rng.uniform(0, 360, count), radius * np.sqrt(rng.random(count))
    middle = SkyCoord(*centre, unit="deg")
    return middle.directional_offset_by(angles * units.deg, distances * units.deg)


@pytest.mark.parametrize("centre", CENTRES)
def test_matches_are_astropys_across_ra_zero_and_the_poles(centre):
    rng = np.random.default_rng(0)
    ours, theirs = field(rng, centre, 2000), field(rng, centre, 3000)
    match = match_positions(ours.ra.deg, ours.dec.deg, theirs.ra, theirs.dec, 0.1 * units.arcmin)

    nearest, apart, _ = ours.match_to_catalog_sky(theirs)
    second = ours.match_to_catalog_sky(theirs, nthneighbor=2)[1].arcsec
    near = apart.arcsec < 6
    rivals = near & near[:, None] & (nearest == nearest[:, None])
    wins = near & ~(rivals & (apart.arcsec < apart.arcsec[:, None])).any(axis=1)
    assert_array_equal(match.rows, np.where(wins, nearest, -1))
    assert_allclose(match.separation[wins], apart.arcsec[wins], atol=1e-6)
    assert_array_equal(match.ambiguous, (second < 6) | (rivals.sum(axis=1) > 1))
    assert match.ambiguous.sum() > 20
    # The two lists are unrelated, so every match is by chance.
    assert match.chance_rate == pytest.approx(near.mean(), rel=0.15)


def test_true_counterparts_do_not_count_as_chance():
    rng = np.random.default_rng(1)
    stars = field(rng, (0, 0), 3000, radius=1)
    match = match_positions(stars.ra.deg, stars.dec.deg + 1e-4, stars.ra.deg, stars.dec.deg)
    assert_array_equal(match.rows, np.arange(3000))
    assert match.chance_rate == pytest.approx(3000 / 3600**2, rel=0.15)
    assert match.describe().startswith(
        "3,000 of 3,000 positions match within 1 arcsec (median 0.36)"
    )


def test_missing_positions_match_nothing():
    ra = MaskedColumn([1.0, 1.0, np.nan], mask=[True, False, False], unit="hourangle")
    assert match_positions(ra, [2, 2, 2], [np.nan, 15], [2, 2]).rows.tolist() == [-1, 1, -1]
    assert match_positions([1], [2], [], []).rows.tolist() == [-1]
    assert match_positions([], [], [1], [2]).rows.tolist() == []


@pytest.mark.parametrize(
    ("dec", "radius", "cause"),
    [
        ([0], 0, "radius"),
        ([0], np.nan, "radius"),
        ([0], 601, "radius"),
        ([95], 1, "swapped"),
        ([0, 1], 1, "one length"),
    ],
)
def test_impossible_matches_are_refused(dec, radius, cause):
    with pytest.raises(InputError, match=cause):
        match_positions([0], dec, [0], [0], radius)


@pytest.mark.parametrize("centre", CENTRES)
@pytest.mark.parametrize("radius", [0.1, 170])
def test_a_cone_holds_the_stars_within_its_radius(centre, radius):
    stars = field(np.random.default_rng(2), centre, 500, min(2 * radius, 180))
    inside = stars.separation(SkyCoord(*centre, unit="deg")).deg <= radius
    assert_array_equal(in_cone(stars.ra.deg, stars.dec.deg, centre, radius), inside)


@pytest.mark.parametrize(
    "text",
    [
        "10.68458333 -0.26916667",
        "ra,dec\r\n10.68458333,-.26916667\r\n\n",
        "(1.068458333e1, −0.26916667)",
        "00:42:44.3 -00:16:09",
        "0 42 44.30\t-0 16 9",
        "00h42m44.3s-00d16m09s",
        "0h 42m 44.3s −0° 16′ 09″",
    ],
)
def test_pasted_positions_are_read(text):
    truth = SkyCoord("00h42m44.3s -00d16m09s")
    assert_allclose(split_positions(text), [[truth.ra.deg], [truth.dec.deg]], atol=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "10",
        "1 10.5 20.5",
        "41 100",
        "-5 3",
        "25:00:00 +10:00:00",
        "00:61:00 +10:00:00",
        "dec,ra\n1,2",
        "10,5 20,5",
        "M31",
        "1 2\n" * 100_001,
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_a_position_is_refused(text):
    with pytest.raises(InputError, match="position"):
        split_positions(text)


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


def test_a_cone_in_a_filter(store):
    stars = SkyCoord(store.column("ra"), store.column("dec"), unit="deg")
    apart = stars.separation(SkyCoord(0, -10, unit="deg")).deg
    assert (apart < 40).sum() > 20
    assert_array_equal(where("cone(0, -10, 2400 / 60)", Scope(store)).mask(store), apart < 40)
    assert_array_equal(where("not cone(0, -10, 40)", Scope(store)).mask(store), apart > 40)
    for text, cause in {
        "cone(10, 95, 1)": "Dec must be",
        "cone(10, 5, -1)": "radius must be",
        "cone(10, 5, 1 / 0)": "radius must be",
        "cone(ra, dec, 1)": "plain number",
        "cone(10, 5)": "all in degrees",
    }.items():
        with pytest.raises(InputError, match=cause):
            where(text, Scope(store))


def test_positions_select_their_stars(store):
    rows = np.flatnonzero(np.isfinite(store.column("ra")))[[5, 70, 900]]
    ra, dec = store.column("ra")[rows], store.column("dec")[rows] + np.array([0.5, 0.9, 1.1]) / 3600
    selection, match = select_positions(store, ra, dec)
    assert match.rows.tolist() == [*rows[:2], -1]
    assert np.flatnonzero(selection.mask(store)).tolist() == rows[:2].tolist()


@pytest.mark.parametrize("share", [0, 0.002, 0.95, 1])
def test_any_mask_becomes_a_selection(store, share):
    mask = np.random.default_rng(3).random(len(store)) < share
    selection = selection_of(store, mask)
    assert isinstance(selection, IdList) == (share == 0.002)
    assert_array_equal(where(selection.text(), Scope(store)).mask(store), mask)


def test_rows_are_refused_for_other_stars(store):
    class Reversed:
        stars = store.stars[::-1]

        def __len__(self):
            return len(store)

    selection = selection_of(store, np.ones(len(store), bool))
    with pytest.raises(InputError, match="not rows of this store"):
        selection.mask(Reversed())
    for text in ("rows('')", "rows('é')", selection.text()[:20] + "')"):
        with pytest.raises(InputError, match="not rows of this store"):
            where(text, Scope(store))
