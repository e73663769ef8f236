"""Gaia's correlations, and space velocities in place of proper motions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nmf_core.catalog import select_stars
from nmf_core.errors import InputError

CORRELATIONS = ["pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr"]
UVW = np.random.default_rng(0).normal([-10, -30, -7], [40, 25, 20], (12, 3)).round(1)
SUN = np.array([11.1, 12.24, 7.25])
HELIOCENTRIC = '[velocities]\nu_toward = "centre"\nrelative_to = "sun"\n'


def named(values, pattern="{}"):
    return {pattern.format(name): column for name, column in zip("UVW", values.T, strict=True)}


def question(sample):
    (warning,) = [note for note in sample.remarks if note.is_warning]
    return warning.advice.settings


@pytest.mark.parametrize("names", [CORRELATIONS, ["pmRApmDEcor", "PlxpmRAcor", "PlxpmDEcor"]])
def test_correlations_are_read_from_either_file(giants, configured, names):
    columns = dict(zip(names, ([0.1, 0, 5], [-0.2, 0, 0], [0.3, 0, -9999]), strict=True))
    expected = [[0.1, -0.2, 0.3], [0, 0, 0], [np.nan, 0, np.nan]]
    own = configured(giants(**columns))
    joined = configured(giants(pmra=1.0, pmdec=2.0), gaia={"sdss_id": [1, 2, 3], **columns})
    for sample in (own, joined):
        assert_allclose(sample.stars[CORRELATIONS], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "columns",
    [
        {"pmra_pmdec_corr": "high"},
        {"pmra_pmdec_corr [mas]": 0.1},
        {"U": "a", "V": "b", "W": "c"},
        {"u": 15.0, **named(UVW)},
        named(1000 * UVW),
    ],
)
def test_a_faulty_optional_column_costs_only_itself(giants, configured, columns):
    sample = configured(giants(12, **columns))
    assert len(sample.stars) == 12
    assert not {"pmra_pmdec_corr", "U", "V", "W"} & set(sample.stars.columns)
    assert any("not used" in note.cause or "unused" in note.cause for note in sample.remarks)


@pytest.mark.parametrize(
    ("answers", "written"),
    [
        (["centre", "sun"], UVW),
        (["anticenter", "Sun"], UVW * [-1, 1, 1]),
        (["centre", "LSR"], UVW + SUN),
        (["anticentre", "lsr"], (UVW + SUN) * [-1, 1, 1]),
    ],
)
@pytest.mark.parametrize("joined", [False, True])
def test_the_question_once_answered_gives_heliocentric_velocities(
    giants, configured, answers, written, joined
):
    columns = named(written) | named(np.full((12, 3), [1, 2, 3]), "e_{}")
    table = giants(12, ra=100.0, dec=50.0, dist_pc=200.0, **({} if joined else columns))
    other = {"motions": {"sdss_id": np.arange(1, 13), **columns}} if joined else {}
    asked = configured(table, **other)
    assert "U" not in asked.stars and "U" not in asked.readings[-1].columns
    assert all("U" not in join.columns for join in asked.joins)
    with pytest.raises(InputError, match="u_toward"):
        configured(table, question(asked), **other)
    settings = question(asked).replace("?", answers[0], 1).replace("?", answers[1], 1)
    sample = configured(table, settings, **other)
    assert_allclose(sample.stars[["U", "V", "W"]], UVW, atol=1e-4)
    assert_allclose(sample.stars[["e_U", "e_V", "e_W"]], np.full((12, 3), [1, 2, 3]))
    assert not sample.warnings and "No orbits" not in str(sample.notes)


def test_a_name_states_the_rest_frame_and_the_suns_motion_can_be_given(giants, configured):
    table = giants(12, V=12.0, **named(UVW + np.array([10, 5.25, 7.17]), "{}LSR"))
    settings = question(configured(table)).replace("?", "centre") + "\nsun_uvw = [10, 5.25, 7.17]"
    assert_allclose(configured(table, settings).stars[["U", "V", "W"]], UVW, atol=1e-4)


@pytest.mark.parametrize(
    "columns",
    [
        {"U": np.linspace(13, 16, 12), "V": np.linspace(11, 14, 12), "W": 1.0},
        named(UVW / 200),  # uranium, vanadium and tungsten
        named(UVW) | {"V": np.linspace(5, 9, 12)},
        named(UVW, "{} [mag]"),
        named(UVW, "{} [dex]"),
    ],
)
def test_magnitudes_and_elements_are_never_velocities(giants, configured, columns):
    assert not configured(giants(12, **columns)).warnings
    insisted = configured(giants(12, **columns), HELIOCENTRIC)
    assert "U" not in insisted.stars and insisted.warnings


def test_a_unit_or_a_mapping_vouches_for_a_slow_cluster(giants, configured):
    slow = np.abs(UVW) / 10
    mapped = HELIOCENTRIC + '[columns]\nU = "U"\nV = "V"'
    for columns, settings in [(named(slow, "{} [km/s]"), HELIOCENTRIC), (named(slow), mapped)]:
        stars = configured(giants(12, **columns), settings).stars
        assert_allclose(stars[["U", "V", "W"]], slow, atol=1e-5)


def test_a_v_that_includes_the_rotation_is_withheld(giants, configured):
    table = giants(12, **named(UVW + SUN + np.array([0, 220, 0])))
    sample = configured(table, HELIOCENTRIC)
    assert "U" not in sample.stars and "rotation" in sample.warnings[0]
    settings = HELIOCENTRIC.replace('"sun"', '"lsr"') + "sun_uvw = [11.1, 232.24, 7.25]"
    assert_allclose(configured(table, settings).stars[["U", "V", "W"]], UVW, atol=1e-4)


def test_proper_motions_make_the_question_needless(giants, save):
    sample = select_stars(save(giants(12, pmra=1.0, pmdec=2.0, v_rad=3.0, **named(UVW))))
    assert "U" not in sample.stars and not sample.warnings


def test_a_limit_on_a_v_magnitude_still_cuts(giants, configured):
    table = giants(12, U=15.0, V=np.arange(12.0), W=1.0)
    assert len(configured(table, "[limits]\nV = { below = 4 }").stars) == 4


def test_a_misspelt_key_of_the_convention_is_named(giants, configured):
    with pytest.raises(InputError, match="did you mean u_toward"):
        configured(giants(), HELIOCENTRIC.replace("toward", "towards"))


def test_carried_columns_keep_their_names_unless_velocities_take_them(giants, configured):
    table = giants(12, pmra_pmdec_corr=0.25, **named(UVW * [-1, 1, 1]))
    carry = 'carry = ["U", "pmra_pmdec_corr"]\n'
    plain = configured(table, carry).stars
    assert plain.columns.is_unique and "V" not in plain
    assert_allclose(plain["U"], -UVW[:, 0])
    assert_allclose(plain["pmra_pmdec_corr"], 0.25)
    both = configured(table, carry + HELIOCENTRIC.replace("centre", "anticentre")).stars
    assert_allclose(both[["U", "cat_U"]], UVW[:, :1] * [1, -1], atol=1e-5)
