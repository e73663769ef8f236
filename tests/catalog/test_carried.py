"""Carried columns, long ids and further elements, from the catalogue to every export."""

import re

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import open_store
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.export import export
from nmf_core.precompute import precompute
from nmf_core.settings import Settings

ROWS = 40
NAN = np.nan
ELEMENTS = ("Na", "Mg", "Fe", "Y", "Eu")
GAIA = [None, *(str(2**62 + 1 + 2 * row) for row in range(1, ROWS))]
TEXT = ["<b>Na</b>", "None", "Ωmega, 'Cen'", None] * (ROWS // 4)
VISITS = [999_999, None, 0, 131116000501116] * (ROWS // 4)
ODD_NAME = "<i>μ</i> {x}"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("carried"), np.random.default_rng(0)
    main = {"source_id": GAIA, "sdss_id": np.arange(1, ROWS + 1)}
    for element in ELEMENTS:
        main |= {f"[{element}/H]": rng.normal(0, 0.2, ROWS).round(3), f"e_[{element}/H]": 0.05}
    main |= {"cluster": TEXT, "visits": pd.array(VISITS, "Int64"), "r": 0.5, ODD_NAME: 1.5}
    pd.DataFrame(main).to_csv(folder / "main.csv", index=False)
    other = {"source_id": np.array(GAIA[1:], np.int64), "mass": np.arange(1.0, ROWS)}
    other["other_id"] = other["source_id"] + 2
    Table(other, units={"mass": "solMass"})[::-1].write(folder / "other.fits")
    carry = ("cluster", "visits", "r", ODD_NAME, "MASS", "other_id")
    settings = Settings(cuts="none", elements=ELEMENTS, channels=(2,), carry=carry)
    precompute(folder / "main.csv", folder / "s", joins=[folder / "other.fits"], settings=settings)
    return open_store(folder / "s")


def test_numeric_ones_are_columns_of_the_store(store):
    carried = [name for name in store.column_names() if describe(name).topic == "Catalogue"]
    assert sorted(carried) == sorted(["visits", "cat_r", ODD_NAME, "mass"])
    assert_array_equal(store.column("mass"), [NAN, *range(1, ROWS)])
    assert_array_equal(store.column("visits"), np.array(VISITS, float))
    assert store.describe("mass").title == "mass (solMass)"
    assert describe(ODD_NAME).label == ODD_NAME


def test_elements_beyond_the_16_have_every_derived_column(store):
    assert store.elements == tuple(store.patterns().columns) == ELEMENTS
    names = {"eu_h", "e_eu_h", "eu_fe", "y_h_model", "na_h_resid"}
    assert names <= set(store.column_names())
    assert describe("eu_fe").label == "[Eu/Fe]"
    assert_allclose(store.column("eu_fe"), store.column("eu_h") - store.column("fe_h"))


def _cells(column):
    values = column.tolist()
    return [None if value is None or value is pd.NA or value == "" else value for value in values]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "fits", "ecsv"])
def test_they_reach_every_export_unchanged(store, tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    export(store, path, k=2)
    if suffix in ("fits", "ecsv"):
        table = Table.read(path)
        assert table["mass"].unit == "solMass"
    elif suffix == "csv":
        types = {"gaia_id": "string", "other_id": "string", "cluster": "string", "visits": "Int64"}
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    else:
        table = pd.read_parquet(path, dtype_backend="pyarrow")
    assert _cells(table["gaia_id"]) == GAIA
    assert _cells(table["other_id"]) == [None, *(str(int(number) + 2) for number in GAIA[1:])]
    escaped = [text and text.replace("Ω", "\\u03a9") for text in TEXT]
    assert _cells(table["cluster"]) == (escaped if suffix == "fits" else TEXT)
    assert _cells(table["visits"]) == VISITS
    assert list(table["mass"][1:]) == list(range(1, ROWS))
    odd_name = "_".join(re.findall("[A-Za-z0-9_]+", ODD_NAME)) if suffix == "fits" else ODD_NAME
    assert list(table[odd_name]) == [1.5] * ROWS
    assert_allclose(np.array(table["eu_h_model"]), store.column("eu_h_model"), atol=6e-7)


def test_types_and_names(giants, configured):
    table = giants(plate=["007", "8", "9"], mass=[1.5, -9999, NAN], F1=1, MG_FE=0.3, flag_bad=1)
    sample = configured(table, "carry = ['plate', 'mass', 'F1', 'MG_FE', 'flag_bad', 'Mass']")
    assert list(sample.carried) == ["plate", "mass", "cat_F1", "cat_MG_FE", "flag_bad"]
    assert list(sample.stars["plate"]) == ["007", "8", "9"]
    assert_allclose(sample.stars["mass"], [1.5, NAN, NAN])


def test_a_name_in_two_files(giants, configured):
    ages = {"sdss_id": [3, 1], "mass": [3.0, 1.0]}
    sample = configured(giants(mass=9.0), "carry = ['mass']", ages=ages)
    assert any("not from ages.csv" in note for note in sample.notes)
    toml = "carry = ['mass']\njoined.'ages.csv'.carry = ['mass']"
    stars = configured(giants(mass=9.0), toml, ages=ages).stars
    assert_allclose(stars[["mass", "cat_mass"]], [[9, 1], [9, NAN], [9, 3]])


def test_a_misspelt_name(giants, configured):
    with pytest.raises(InputError, match="no file has a column 'mas' to carry; did you mean mass"):
        configured(giants(mass=1.0), "carry = ['mas']")
