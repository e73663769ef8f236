"""Each format, read back by the library that users would read it with."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.io import fits, votable
from astropy.io.votable.ucd import check_ucd
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.cli import main
from nmf_core import InputError, open_store
from nmf_core.export import export, pattern_table, stand_in_table, star_table, write_table
from nmf_core.io.writers import estimate_sizes
from nmf_core.projection import project_catalog
from nmf_core.selection import Scope, where

UNITS = {
    **dict.fromkeys(["age", "e_age"], "Gyr"),
    **dict.fromkeys(["R", "x", "y", "z", "z_max", "r_peri", "r_apo"], "kpc"),
    **dict.fromkeys(["v_R", "v_phi", "v_z"], "km/s"),
    **dict.fromkeys(["L_z", "J_R", "J_z"], "kpc km/s"),
    "energy": "km2/s2",
    "nu_z": "km/(s kpc)",
}
PURE_NUMBERS = ["f1", "f2", "f3", "chi2", "chi2_red", "ecc", "eta"]


def read_with_astropy(path):
    table = Table.read(path)
    table.convert_bytestring_to_unicode()
    return table.to_pandas()


READERS = {
    "parquet": pd.read_parquet,
    "csv": lambda path: pd.read_csv(path, dtype={"star_id": str}),
    "fits": read_with_astropy,
    "ecsv": read_with_astropy,
    "vot": read_with_astropy,
}


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def exported(store, tmp_path_factory):
    paths = {ending: tmp_path_factory.mktemp("export") / f"stars.{ending}" for ending in READERS}
    for path in paths.values():
        export(store, path, n_channels=3, k=40, chi2_max=3)
    return paths


@pytest.mark.parametrize("ending", READERS)
def test_every_star_comes_back_under_the_documented_names(store, exported, ending):
    table = READERS[ending](exported[ending])
    symbols = [element.lower() for element in store.elements]
    abundances = [form.format(x) for form in ("{}_h", "e_{}_h", "{}_h_model") for x in symbols]
    ratios = [f"{x}_fe" for x in symbols if x != "fe"]

    for name in (*PURE_NUMBERS, *UNITS, *abundances, *ratios):
        is_rounded = "csv" in ending and name.endswith(("_fe", "_model"))
        values = table[name].to_numpy(np.float32), store.column(name, 3)
        np.testing.assert_allclose(*values, rtol=0, atol=6.2e-7 * is_rounded, err_msg=name)
    assert "f4" not in table
    assert table["star_id"].fillna("").tolist() == store.stars["star_id"].fillna("").tolist()
    assert table["group"].isna().tolist() == (store.column("chi2_red", 3) >= 3).tolist()
    assert_array_equal(table["group"].fillna(-1), store.groups(3, 40, 3).labels)
    assert table["synthetic"].dtype == bool
    assert table["synthetic"].all()


@pytest.mark.parametrize("ending", ["fits", "ecsv", "vot"])
def test_astropy_finds_the_units(exported, ending):
    table = Table.read(exported[ending])
    assert {name: table[name].unit for name in UNITS} == {
        name: units.Unit(unit) for name, unit in UNITS.items()
    }
    assert all(table[name].unit is None for name in PURE_NUMBERS)


def test_four_formats_say_how_they_were_made(store, exported):
    for record in (
        pd.read_parquet(exported["parquet"]).attrs,
        Table.read(exported["ecsv"]).meta,
        json.loads(fits.getheader(exported["fits"], 1)["PROVNANC"]),
        json.loads(votable.parse(exported["vot"]).resources[0].infos[0].value),
    ):
        assert [record[key] for key in ("M", "k", "chi2_max", "synthetic")] == [3, 40, 3, True]
        assert record["inputs"][0]["sha256"] == store.manifest.inputs[0].sha256
        assert_allclose(record["patterns"]["Mg"], store.patterns(3)["Mg"])


AWKWARD = pd.DataFrame(
    {
        "B-V": [0.5, np.inf],
        "b_v": pd.array([1.5, None], "Float32"),
        "B_V": pd.array([True, None], "boolean"),
        "[α/Fe]": pd.array([None, 3], "Int8"),
        "2mass": pd.array(["α Boo\n", None], "str"),
        "<&>": ["it's", ""],
    }
)


@pytest.mark.skipif(not shutil.which("fitsverify"), reason="fitsverify is not installed")
def test_every_kind_of_fits_export_passes_fitsverify(store, tmp_path):
    stars = star_table(store, k=10, errors=True, selection=where("fe_h < -0.5", Scope(store)))
    projected = project_catalog(store, store.stars[:20].filter(regex="_h$|^ra$|^dec$")).stars
    for table in (stars, stars[:0], projected, pattern_table(store, names="αβγδ"), AWKWARD):
        write_table(table, path := tmp_path / "table.fits")
        report = subprocess.run(["fitsverify", path], capture_output=True, text=True)
        assert "found 0 warning(s) and 0 error(s)" in report.stdout, report.stdout + report.stderr
    with fits.open(path) as hdus:
        assert hdus[1].columns.names == ["B_V__", "b_v", "B_V_", "Fe", "2mass", "column"]
        assert hdus[1].header["TCOMM1"].startswith("B-V: ")


def test_a_votable_is_valid_and_says_what_its_columns_are(exported, tmp_path):
    parsed = votable.parse(exported["vot"], verify="exception").get_first_table()
    ucds = {field.name: field.ucd for field in parsed.fields}
    assert all(ucd and check_ucd(ucd, check_controlled_vocabulary=True) for ucd in ucds.values())
    assert (ucds["ra"], ucds["e_fe_h"]) == ("pos.eq.ra;meta.main", "stat.error;phys.abund.Fe")
    write_table(AWKWARD, path := tmp_path / "awkward.vot")
    back = Table.read(path, use_names_over_ids=True)
    assert back.colnames == list(AWKWARD)
    assert (back["2mass"][0], back["[α/Fe]"].tolist()) == ("α Boo\n", [None, 3])


def test_any_column_can_be_chosen(store):
    names = ["ce_h_resid", "abs_z", "e_f2", "f2[3]", "light", "fit_status", "group"]
    chosen = where("fe_h < -0.5", Scope(store))
    table = star_table(
        store, k=10, selection=chosen, derived={"light": "mg_h - al_h"}, columns=names
    )
    whole = star_table(store, k=10, selection=chosen, errors=True)
    assert list(table) == ["star_id", *names, "synthetic"]
    assert table[["e_f2", "group"]].equals(whole[["e_f2", "group"]])
    assert_allclose(table["ce_h_resid"], whole["ce_h"] - whole["ce_h_model"], atol=1e-6)
    assert_array_equal(table["f2[3]"], store.column("f2", 3)[chosen.mask(store)])
    assert_array_equal(table["light"], whole["mg_h"] - whole["al_h"])
    assert table.attrs["units"] == {"ce_h_resid": "dex", "abs_z": "kpc"}
    with pytest.raises(InputError, match="the closest is ce_h_resid"):
        star_table(store, columns=["ce_resid"])


def test_a_column_that_was_selected_on_joins_the_usual_ones(store):
    usual = set(star_table(store, k=10))
    chosen = where("ce_h_resid > 0.1 and mg_h_resid[3] < 1", Scope(store))
    table = star_table(store, k=10, selection=chosen, columns=["default", "al_h_resid"])
    assert set(table) - usual == {"ce_h_resid", "al_h_resid"}
    assert table["ce_h_resid"].min() > 0.1


@pytest.mark.parametrize("header", [False, ["RA [deg]", "Dec [deg]"]])
def test_the_command_exports_chosen_columns_at_given_positions(store, tmp_path, capsys, header):
    stars = store.stars.dropna(subset="ra")[:30]
    places = stars[["ra", "dec"]] + [0, 1.5 / 3600]
    places.to_csv(tmp_path / "near.csv", index=False, header=header)
    options = ["--near", str(tmp_path / "near.csv"), "--match-radius", "2", "--where", "fe_h < 0"]
    output = tmp_path / "out.parquet"
    main(["export", str(store.path), "-o", str(output), "--columns", "fe_h,mg_h_resid", *options])
    assert "30 of 30 positions match within 2 arcsec" in capsys.readouterr().out
    table = pd.read_parquet(output)
    assert list(table) == ["star_id", "fe_h", "mg_h_resid", "synthetic"]
    assert table["fe_h"].tolist() == stars.query("fe_h < 0")["fe_h"].tolist()


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_every_kind_of_cell_survives_being_written_in_pieces(ending, rows, tmp_path, monkeypatch):
    monkeypatch.setattr("nmf_core.io.writers._ROWS_AT_ONCE", 1600)
    places = np.arange(rows)
    table = pd.DataFrame(
        {
            "star_id": pd.array([f"α{'é' * (n % 4)}{n}" for n in places], "str"),
            "count": pd.Series(places - 7, dtype="Int64").mask(places % 3 == 1),
            "ra": places / 8,
            "synthetic": places % 2 == 0,
        }
    )
    write_table(table, path := tmp_path / f"cells.{ending}")
    back = READERS[ending](path)
    assert list(back) == list(table)
    names = back["star_id"].tolist()
    if ending == "fits":  # which holds ASCII only
        names = [name.encode().decode("unicode_escape") for name in names]
    assert names == table["star_id"].tolist()
    for name in ("count", "ra", "synthetic"):
        assert_array_equal(*(t[name].astype("Float64").fillna(0.5) for t in (back, table)))


@pytest.mark.parametrize("suffix", ["csv", "ecsv"])
def test_text_has_the_fewest_digits_that_give_each_number_back(suffix, tmp_path):
    bits = np.random.default_rng(0).integers(0, 0x7F000000, 20_000, dtype=np.uint32)
    single = np.append(bits.view(np.float32), np.float32([0.1, -4644.7227, 1e-5]))
    write_table(pd.DataFrame({"fe_h": single, "ra": 1 / 3}), path := tmp_path / f"a.{suffix}")
    cells = pd.read_csv(path, comment="#", dtype=str)
    assert np.array_equal(cells["fe_h"].map(float).astype(np.float32), single)
    shortest = [np.format_float_scientific(value, unique=True) for value in single]
    assert list(map(float, cells["fe_h"])) == list(map(float, shortest))
    assert set(cells["ra"]) == {repr(1 / 3)}


@pytest.mark.parametrize("suffix", ["csv", "ecsv"])
def test_text_gives_a_difference_of_abundances_without_the_noise_of_its_rounding(suffix, tmp_path):
    mg, fe = np.random.default_rng(0).integers(-2000, 600, (2, 5000))
    table = pd.DataFrame({"mg_h": mg / 1000, "fe_h": fe / 1000}, dtype=np.float32)
    table["mg_fe"] = table["mg_h"] - table["fe_h"]
    assert not np.array_equal(table["mg_fe"], np.float32((mg - fe) / 1000))
    write_table(table, path := tmp_path / f"a.{suffix}")
    cells = pd.read_csv(path, comment="#", dtype=str)
    assert_array_equal(cells["mg_fe"].map(float), (mg - fe) / 1000)


@pytest.mark.parametrize("columns", [None, ["fe_h", "f2", "e_f1", "ra"]])
def test_a_files_size_is_known_before_its_table_is_made(small_store, columns, tmp_path):
    store, choices = open_store(small_store), {"errors": False, "columns": columns}
    table = star_table(store, 4, 2, **choices)
    stand_in = stand_in_table(store, 4, selection=None, derived=None, **choices)
    assert list(stand_in) == list(table)
    for suffix, size in estimate_sizes(stand_in, len(table)).items():
        write_table(table, path := tmp_path / f"stars.{suffix}")
        most = 2 if suffix == "parquet" else 1.25  # its compression is not foreseen
        assert 0.9 < size / path.stat().st_size < most, suffix
