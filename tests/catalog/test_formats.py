import bz2
import gzip
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from nmf_core.catalog import select_stars
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.io.format_detection import open_table
from nmf_core.io.table_reader import parse_numbers

CSV = "sdss_id,mg_h,e_mg_h,fe_h,e_fe_h,age\n1,0.1,0.02,-0.2,0.01,4.5\n2,0.3,0.03,0.1,0.02,\n"


@pytest.fixture
def varied(giants):
    rng, rows = np.random.default_rng(2), 400
    return giants(
        rows,
        sdss_id=rng.integers(-20, 300, rows),
        gaia_dr3_source_id=rng.integers(2**61, 2**62, rows),
        ra=rng.uniform(0, 360, rows),
        si_h=rng.normal(0, 0.5, rows),
        e_si_h=rng.choice([0.05, 0.2 - 1e-12, np.nan], rows),
        plx=rng.uniform(-1, 3, rows).astype(np.float32),
        e_plx=0.1,
        flag_bad=rng.random(rows) < 0.1,
    )


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.parquet", "a.csv", "a.csv.gz"])
def test_every_format_and_batch_size_gives_the_same_sample(varied, save, monkeypatch, name):
    expected = select_stars(save(varied, "reference.parquet"))
    monkeypatch.setattr("nmf_core.io.table_reader.BATCH_BYTES", 5000)
    steps = []
    sample = select_stars(save(varied, name), progress=lambda *step: steps.append(step[1:]))
    assert_frame_equal(sample.stars, expected.stars, check_exact=True)
    assert sample.cuts == expected.cuts
    assert len(steps) > 5 and steps == sorted(steps) and steps[-1] == (100, 100)
    for column, dtype in sample.stars.dtypes.items():
        wanted = {"Identity": "str"}.get(describe(column).topic, "float32")
        assert dtype == ("float64" if column == "ra" else wanted)


def test_fits_encodings_among_other_extensions(tmp_path):
    def column(name, form, values, **keywords):
        return fits.Column(name, form, array=values, **keywords)

    big = np.array([2**63 + 1, 7], np.uint64)
    table = fits.BinTableHDU.from_columns(
        [
            column("bits", "11X", np.ones((2, 11), bool)),
            column("targets", "57B", np.ones((2, 57), np.uint8)),
            column("visits", "PJ()", [[1], [2, 3]]),
            column("SOURCE_ID", "K", big, bzero=2**63),
            column("flag_bad", "L", [False, True]),
            column("teff", "I", [2400, 32000], null=32000),
            column("mg_h", "D", [0.1, 0.2]),
            column("e_mg_h", "E", [0.01, 0.02]),
        ]
    )
    empty = fits.BinTableHDU.from_columns([column("mg_h", "E", [])])
    later = fits.BinTableHDU.from_columns([column("x", "E", [1])])
    later.header["SYNTHETC"] = True
    path = tmp_path / "stars.csv"
    fits.HDUList([fits.PrimaryHDU(np.ones((30, 30))), empty, table, later]).writeto(path)
    fits.setval(path, "TSCAL6", value=2, ext=2)

    sample = select_stars(path, cuts="none")
    assert list(sample.stars["gaia_id"]) == [str(2**63 + 1), "7"]
    assert_allclose(sample.stars[["teff", "mg_h"]], [[4800, 0.1], [np.nan, 0.2]])
    assert sample.synthetic
    assert any("flag_bad is set for 1" in note for note in sample.notes)
    assert any("first of its 2 tables" in note for note in sample.notes)


@pytest.mark.parametrize("name", ["stars.fits", "stars.parquet", "stars.ecsv"])
@pytest.mark.parametrize("method", ["null_value", "data_mask"])
def test_masked_values_are_missing(giants, tmp_path, name, method):
    table = Table.from_pandas(giants())
    table["age"] = MaskedColumn([1.0, 2.0, 3.0], mask=[False, True, False])
    table["age"].info.serialize_method.update(fits=method, ecsv=method)
    table.write(tmp_path / name)
    assert_allclose(select_stars(tmp_path / name).stars["age"], [1, np.nan, 3])


@pytest.mark.parametrize("name", ["stars.fits", "stars.parquet"])
def test_an_array_where_a_number_belongs(giants, tmp_path, name):
    table = Table.from_pandas(giants())
    table["age"] = np.ones((3, 4))
    table.write(tmp_path / name)
    (warning,) = select_stars(tmp_path / name).warnings
    assert "age went unused, because column age holds" in warning and "for each star" in warning


@pytest.mark.parametrize("name", ["stars.fits", "stars.parquet", "stars.ecsv"])
def test_a_logarithmic_unit_is_kept(tmp_path, name):
    table = QTable({"age": [9.5] * units.dex(units.yr)})
    table["age"].info.description = "long enough to go on in the next FITS card " * 3
    with warnings.catch_warnings(action="ignore"):  # FITS has no such unit
        table.write(tmp_path / name)
    assert [field.unit for field in open_table(tmp_path / name).fields] == ["dex(yr)"]


def test_ascii_fits_nulls_exponents_and_implied_points(tmp_path):
    columns = [fits.Column("age", "A8", array=["4.5D+00", "", "99.90", "1.5"])]
    path = tmp_path / "ascii.fits"
    fits.TableHDU.from_columns(columns).writeto(path)
    content = path.read_bytes().replace(b"'A8      '", b"'D8.2    '")
    end = b"END".ljust(160)
    before, _, after = content.rpartition(end)
    content = before + b"TNULL1  = '99.9'".ljust(80) + end[:80] + after
    path.write_bytes(content)
    table = open_table(path)
    (batch,) = table.batches(table.fields)
    assert_allclose(parse_numbers(batch.columns[0], "age"), [4.5, np.nan, np.nan, 1.5])

    path.write_bytes(content.replace(b"1.5", b"150"))
    with pytest.raises(InputError, match=r"'150'.*implied"):
        list(table.batches(table.fields))


def test_a_field_may_be_asked_for_twice_and_out_of_order(save):
    table = open_table(save(CSV))
    (batch,) = table.batches([table.fields[i] for i in (1, 0, 1)])
    assert [column[1].as_py() for column in batch.columns] == ["0.3", "2", "0.3"]


def test_parquet_with_a_categorical_index(giants, save):
    table = giants(without=["sdss_id"]).set_index(pd.CategoricalIndex(list("abc"), name="star_id"))
    assert list(select_stars(save(table, "a.parquet")).stars["star_id"]) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.fits.gz", b"<html>Not found</html>", "a web page"),
        ("a.vot", b'<?xml version="1.0"?>\n<!DOCTYPE html>', "a web page"),
        ("a.xml", b'<?xml version="1.0"?>\n<svg/>', "not a VOTable"),
        ("a.fits", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("a.parquet", CSV.encode(), "not a Parquet file"),
        ("a.png", b"\x89PNG\r\n", "a picture"),
        ("a.xlsx", b"PK\x03\x04", "truncated"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        ("a.bin", b"\x01\x00\x02", "NUL bytes"),
        ("a.csv.bz2", bz2.compress(CSV.encode()), "unpack it"),
        ("a.h5", b"\x89HDF\r\n", "HDF5"),
        ("a.json", b'[{"mg_h": 0.1}]', "JSON"),
        ("a.npy", b"\x93NUMPY\x01\x00", "truncated"),
        ("a.csv", CSV.encode("utf-16"), "UTF-16"),
        ("a.csv", CSV.encode("utf-16-le"), "UTF-16"),
        ("a.csv", b"x" * 200_000, "too long"),
        ("a.csv.gz", gzip.compress(b""), "empty"),
        ("a.fits", fits.PrimaryHDU().header.tostring().encode(), "no table with rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_kind_of_file(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"^{name}: [^\n]*{cause}[^\n]*$"):
        select_stars(tmp_path / name)


def test_missing_file_and_folder(giants, save, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        select_stars(save(giants()), joins=[tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="is a folder"):
        select_stars(tmp_path)


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.parquet", "a.csv.gz"])
def test_truncated_files(varied, save, name):
    path = save(varied, name)
    content = path.read_bytes()
    for size in (100, 2880, 4000, len(content) // 2, len(content) - 2881):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"^[^\n]*truncated[^\n]*$"):
            select_stars(path)


def test_gzip_checksum_is_verified(varied, save):
    path = save(varied, "a.fits")
    content = bytearray(gzip.compress(path.read_bytes(), compresslevel=0))
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        select_stars(path)


def test_a_damaged_gzip_stream(varied, save):
    path = save(varied, "a.csv.gz")
    content = path.read_bytes()
    path.write_bytes(content[:40] + b"\xff" * 200 + content[240:])
    with pytest.raises(InputError, match="damaged"):
        select_stars(path)


def test_importing_the_package_leaves_astropy_alone():
    check = "import sys, nmf_core.catalog; print('astropy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"
