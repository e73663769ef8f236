"""Workbooks, NumPy files, later tables of a file, and unusual cells and units."""

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.io.votable import from_table
from astropy.io.votable.tree import TableElement
from astropy.table import Table
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from nmf_core.catalog import SizeLimit, TableTooLargeError, select_stars
from nmf_core.errors import InputError

CLUSTERS = pd.DataFrame({"cluster": ["A", "B"], "fe_h": [-0.1, 0.2], "n": [6, 8]})


def workbook(table, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["About these stars"]}).to_excel(book, sheet_name="Notes")
        CLUSTERS.to_excel(book, sheet_name="Clusters", index=False)
        table.to_excel(book, sheet_name="Stars", index=False, startrow=2)
        book.sheets["Stars"]["A1"] = "Table 2. Abundances"


def records(table, path):
    np.save(path, table.to_records(index=False, column_dtypes={"star_id": "U9"}))


def later_fits(table, path):
    tables = [fits.table_to_hdu(Table.from_pandas(each)) for each in (CLUSTERS, table)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path)


def later_votable(table, path):
    document = from_table(Table.from_pandas(CLUSTERS))
    document.resources[0].tables.append(TableElement.from_table(document, Table.from_pandas(table)))
    document.to_xml(str(path))


def variable_text(table, path):
    columns = [fits.Column("star_id", "PA()", array=table["star_id"].to_numpy(object))]
    columns += [fits.Column(n, "D", array=table[n]) for n in table if n != "star_id"]
    fits.BinTableHDU.from_columns(columns).writeto(path)


WRITERS = {"a.xlsx": workbook, "a.npy": records, "a.fits": later_fits, "a.vot": later_votable}
WRITERS["text.fits"] = variable_text


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_stars_as_from_csv(giants, save, tmp_path, name):
    table = giants(star_id=["18 Sco", "HD 122563", "x"], si_h=[0.1, np.nan, -0.25])
    WRITERS[name](table, path := tmp_path / name)
    assert_frame_equal(*(select_stars(file, cuts="none").stars for file in (path, save(table))))
    with pytest.raises(TableTooLargeError):
        select_stars(path, size_limit=SizeLimit(rows=2, unpacked_bytes=10**6))
    path.write_bytes(path.read_bytes()[: -2880 - 20 if name == "a.fits" else 600])
    with pytest.raises(InputError, match="truncated"):
        select_stars(path)


def test_a_long_id_in_a_workbook_is_known_to_be_rounded(giants, tmp_path):
    workbook(giants(1, source_id=4614272211511868161), tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="an id that was rounded"):
        select_stars(tmp_path / "a.xlsx")


@pytest.mark.parametrize("array", [np.ones((3, 4)), np.array([(None,)], [("mg_h", object)])])
def test_numpy_files_without_names_or_with_objects_are_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=r"no named columns|not of plain values"):
        select_stars(tmp_path / "a.npy")


def test_asterisks_and_apostrophes(giants, save):
    table = giants(4, mg_h=["*", "'-0.3", "*****", "$-$0.1"])
    stars = select_stars(save(table), cuts="none").stars
    assert_allclose(stars["mg_h"], [np.nan, -0.3, np.nan, -0.1], rtol=1e-6)


@pytest.mark.parametrize("unit", ["log(Sun)", "'dex'", "[dex]", "Dex"])
def test_units_as_archives_write_them(giants, save, unit):
    path = save(giants(1, ra=120.0), units={"mg_h": unit, "ra": "Degree"})
    assert_allclose(select_stars(path).stars[["mg_h", "ra"]], [[0.1, 120]], rtol=1e-6)


@pytest.mark.parametrize(
    "pair",
    [{"e_age": 0.5, "e_age_lc": 2.5}, {"b_age": 4.0, "b_age_lc": 7}, {"B_age": 7, "b_age_lc": 4.0}],
)
def test_viziers_renamed_errors_and_bounds(giants, save, pair):
    assert_allclose(select_stars(save(giants(age=5.0, **pair))).stars["e_age"], 1.5)
