from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from decoded_app.cli import main
from nmf_core import open_store
from nmf_core.errors import InputError
from nmf_core.settings import Settings, read_settings

NAN = np.nan
EXAMPLE = Path(__file__).parents[2] / "data" / "settings.example.toml"


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("sead = 1", "unknown key sead; did you mean seed?"),
        ("Error-Floor = 0.1", "did you mean error_floor?"),
        ("qqq = 1", "the keys there are survey, "),
        ("[frame]\nsolarmotion = [0, 0, 0]", "frame.solarmotion; did you mean solar_motion?"),
        ("[frame]\nseed = 1", "seed belongs above the first [table]"),
        ("[limits]\nseed = 1", "seed belongs above the first [table]"),
        ("[columns]\ncuts = 'none'", "cuts belongs above the first [table]"),
        ("[error_floors]\nseed = 1", "seed belongs above the first [table]"),
        ("ro = 8.2", "belongs under [frame]"),
        ("columns.distnce = 'd'", "unknown key 'distnce'; did you mean distance?"),
        ("columns.age = { colunm = 't' }", "did you mean column?"),
        ("columns.age = { value = 5 }", "age is not an error"),
        ("columns.e_age = 0.5", "{ value = ... }"),
        ("columns.e_age = { column = 'a', value = 1 }", "give one of"),
        ("columns = { mg_h = 'a', mg_fe = 'b' }", "not both"),
        ("limits.snr = { abov = 5 }", "did you mean above?"),
        ("limits.snr = 50", "{ above = "),
        ("limits.teff = { above = 5, below = 4 }", "nothing is above 5 and below 4"),
        ("joined.'a.csv'.cary = []", "did you mean carry?"),
        ("joined.'a.csv'.limits.x.belo = 1", "did you mean below?"),
        ("zero_points.mg = 0.1", "did you mean Mg?"),
        ("zero_points.Mg = 7.55", "zero_points.Mg = 7.55"),
        ("error_floor = true", "error_floor = true"),
        ("error_floor = nan", "error_floor"),
        ("seed = '3'", 'seed = "3"'),
        ("cuts = 'paper3'", "'paper2'"),
        ("survey = 'galah'", "galah-dr4"),
        ("channels = []", "channels"),
        ("frame.ro = 8200", "frame.ro = 8200"),
        ("frame.solar_motion = [11.1, 12, 7]", "did you mean -11.1?"),
        ("cuts = none", "not valid TOML"),
    ],
)
def test_a_wrong_file_gets_one_short_line(save, toml, cause):
    with pytest.raises(InputError, match=r"^[^\n]*my\.toml: [^\n]{,250}$") as error:
        read_settings(save(toml, "my.toml"))
    assert cause in str(error.value)


def test_a_file_as_notepad_saves_it(save):
    assert read_settings(save("\ufeffseed = 3\r\ncuts = 'none'\r\n", "a.toml")).seed == 3


def test_the_example_holds_the_defaults_and_valid_suggestions(save):
    assert read_settings(EXAMPLE) == Settings()
    everything = read_settings(save(EXAMPLE.read_text().replace("\n#~ ", "\n"), "all.toml"))
    assert everything.model_fields_set == set(Settings.model_fields)
    assert read_settings(save(everything.to_toml(), "again.toml")) == everything


def test_options_win_and_the_recorded_settings_repeat_the_run(
    small_catalog, save, tmp_path, capsys
):
    config = save(
        """
        seed = 4
        channels = [2]
        max_missing = 1
        carry = ["telescope"]
        limits = { snr = { above = 150 }, teff = {} }
        columns = { e_k_h = { value = 0.08 }, age = false }
        zero_points = { Mg = 0.03 }
        error_floors = { Fe = 0.02 }
        frame = { ro = 8.3 }
        """,
        "first.toml",
    )
    command = ["precompute", str(small_catalog), "--config"]
    options = ["--seed", "0", "--channels", "3", "--max-missing", "2"]
    assert main([*command, str(config), "-o", str(tmp_path / "first"), *options]) == 0
    first = open_store(tmp_path / "first").manifest
    changed = {"seed": 0, "channels": (3,), "max_missing": 2}
    assert first.settings == read_settings(config).model_copy(update=changed)

    capsys.readouterr()
    assert main(["info", str(tmp_path / "first"), "--settings"]) == 0
    recorded = save(capsys.readouterr().out, "recorded.toml")
    assert main([*command, str(recorded), "-o", str(tmp_path / "second")]) == 0
    assert open_store(tmp_path / "second").manifest.files == first.files


def test_limits_replace_remove_and_add_cuts(giants, configured):
    table = giants(5, snr=[30, 10, 99, 99, 99], teff=3000.0, RUWE=[1, 1, 2, -9999, 1])
    sample = configured(table, "[limits]\nsnr.above = 20\nteff = {}\nruwe.below = 1.4")
    assert list(sample.stars["sdss_id"]) == ["1", "5"]
    removed = {cut.name: cut.removed for cut in sample.cuts if cut.removed}
    assert removed == {"S/N > 20": 1, "ruwe < 1.4": 2}
    assert len(configured(table, "cuts = 'none'\nlimits.snr.above = 20").stars) == 4


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("limits.tef = {}", "did you mean teff"),
        ("limits.age.below = 5", "no column 'age'"),
        ("limits.TEFF.above = 4000", "write teff in place of TEFF"),
        ("cuts = 'none'\nlimits.snr.above = 999", "no stars pass.*loosen"),
    ],
)
def test_limits_that_cannot_be_met(giants, configured, toml, cause):
    with pytest.raises(InputError, match=cause):
        configured(giants(), toml)


def test_zero_points_shift_one_element_each_before_the_cuts(giants, configured):
    table = giants(2, fe_h=[-0.2, -0.95], ca_fe=0.3, e_ca_fe=0.02, plx=0.48, e_plx=0.01)
    stars = configured(table, "zero_points = { Fe = 0.1, Mg = -0.05, parallax = -0.02 }").stars
    assert_allclose(stars[["fe_h", "mg_h", "ca_h", "distance"]], [[-0.3, 0.15, 0.1, 2]], rtol=1e-6)


def test_error_floors_raise_stored_errors_after_the_cuts(giants, configured):
    table = giants(e_mg_h=[0.01, 0.06, NAN])
    stars = configured(table, "max_missing = 1\nerror_floors = { Mg = 0.05, Ni = 0.3 }").stars
    assert_allclose(stars["e_mg_h"], [0.05, 0.06, NAN], rtol=1e-6)
    assert_allclose(stars[["e_ni_h", "e_fe_h"]], [[0.3, 0.02]] * 3, rtol=1e-6)


def test_the_order_of_distances(giants, configured):
    table = giants(2, r_med_geo=1000.0, dist_kpc=[2.0, NAN], plx=0.25, e_plx=0.01)
    for order, expected in {"distance', 'parallax": [2, 4], "r_med_geo": [1, 1]}.items():
        assert_allclose(configured(table, f"distances = ['{order}']").stars["distance"], expected)
    assert "distance" not in configured(table, "distances = ['r_est']").stars
