"""Each format, read back by the library that users would read it with."""

import json

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import open_store
from nmf_core.export import export, write_table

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
        assert_array_equal(table[name].to_numpy(np.float32), store.column(name, 3), err_msg=name)
    assert "f4" not in table
    assert table["star_id"].fillna("").tolist() == store.stars["star_id"].fillna("").tolist()
    assert table["group"].isna().tolist() == (store.column("chi2_red", 3) >= 3).tolist()
    assert_array_equal(table["group"].fillna(-1), store.groups(3, 40, 3).labels)
    assert table["synthetic"].dtype == bool
    assert table["synthetic"].all()


@pytest.mark.parametrize("ending", ["fits", "ecsv"])
def test_astropy_finds_the_units(exported, ending):
    table = Table.read(exported[ending])
    assert {name: table[name].unit for name in UNITS} == {
        name: units.Unit(unit) for name, unit in UNITS.items()
    }
    assert all(table[name].unit is None for name in PURE_NUMBERS)


def test_three_formats_say_how_they_were_made(store, exported):
    for record in (
        pd.read_parquet(exported["parquet"]).attrs,
        Table.read(exported["ecsv"]).meta,
        json.loads(fits.getheader(exported["fits"], 1)["PROVNANC"]),
    ):
        assert [record[key] for key in ("M", "k", "chi2_max", "synthetic")] == [3, 40, 3, True]
        assert record["inputs"][0]["sha256"] == store.manifest.inputs[0].sha256
        assert_allclose(record["patterns"]["Mg"], store.patterns(3)["Mg"])


def test_the_fits_file_is_standard(exported):
    with fits.open(exported["fits"]) as hdus:
        hdus.verify("exception")
        names = hdus["STARS"].columns.names
    assert len({name.lower() for name in names}) == len(names)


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
    assert back["star_id"].tolist() == table["star_id"].tolist()
    for name in ("count", "ra", "synthetic"):
        assert_array_equal(*(t[name].astype("Float64").fillna(0.5) for t in (back, table)))
