import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nmf_core.errors import InputError
from nmf_core.io.format_detection import open_table
from nmf_core.io.table_reader import parse_numbers

RULE = "-" * 80 + "\n"
DESCRIPTION = f"""\
Byte-by-byte Description of file: table1.dat
{RULE}   Bytes Format Units   Label     Explanations
{RULE}   1- 19 I19    ---     Gaia      ? Source identifier
  21- 22 I2     h       RAh       Hour of right ascension
  24- 25 I2     min     RAm       Minute of right ascension
  27- 31 F5.2   s       RAs       Second of right ascension
      33 A1     ---     DE-       Sign of the declination
  34- 35 I2     deg     DEd       Degree of declination
  37- 38 I2     arcmin  DEm       Arcminute of declination
  40- 43 F4.1   arcsec  DEs       Arcsecond of declination
  45- 50 F6.3   [-]     [Mg/H]    ?=0.99 Magnesium abundance, in a line
                                   that goes on (1)
  52- 55 F4.2   [yr]    Age       ? Age
{RULE}Note (1): Not corrected for NLTE.
{RULE}"""
ROWS = """\
4611686018427387905 01 30 00.00 -00 30 36.0 -0.125 9.55
                    12 00 36.00 +45 15 00.0  0.990
"""
MRT = "Title: Two stars\nAuthors: Nobody\n" + "=" * 80 + "\n" + DESCRIPTION + ROWS
README = f"File Summary:\n{RULE}table1.dat    55      2   Stars\n{RULE}\n{DESCRIPTION}(End)\n"


def read(path):
    table = open_table(path)
    (batch,) = table.batches(table.fields)
    return {f.name: (f.unit, cells) for f, cells in zip(table.fields, batch.columns, strict=True)}


def test_units_nulls_ids_and_sexagesimal_coordinates(save):
    columns = read(save(MRT, "datafile1.txt"))
    assert columns["Gaia"][1].to_pylist()[0] == "4611686018427387905"
    expected = {
        "[Mg/H]": ("[-]", [-0.125, np.nan]),
        "Age": ("[yr]", [9.55, np.nan]),
        "RAdeg": ("deg", [22.5, 180.15]),
        "DEdeg": ("deg", [-0.51, 45.25]),
    }
    for name, (unit, values) in expected.items():
        assert columns[name][0] == unit
        assert_allclose(parse_numbers(columns[name][1], name), values)


@pytest.mark.parametrize("ending", ["\r\n", "\r", "   \n\n"])
def test_line_ends_do_not_matter(save, ending):
    assert read(save(MRT.replace("\n", ending), "a.txt"))["Age"] == read(save(MRT, "b.txt"))["Age"]


def test_a_vizier_file_is_described_by_the_readme_beside_it(save, tmp_path):
    readme = save(README, "ReadMe")
    (tmp_path / "table1.dat.gz").write_bytes(gzip.compress(ROWS.encode()))
    assert read(tmp_path / "table1.dat.gz")["Age"] == read(save(MRT, "mrt.txt"))["Age"]
    assert list(read(save("id,age\n1,2.5\n", "other.csv"))) == ["id", "age"]
    with pytest.raises(InputError, match="1 rows; its ReadMe says 2"):
        read(save(ROWS.splitlines(keepends=True)[0], "table1.dat"))
    with pytest.raises(InputError, match="this is a ReadMe"):
        read(readme)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MRT[:-3], "truncated: its last row"),
        (MRT[:600], "truncated: it ends within the description"),
        (MRT.replace("-0.125", " -0.125"), r"runs past the bytes described for \[Mg/H\]"),
        (MRT.replace(" -0.125", "-0.125 "), "runs past the bytes"),
        (MRT.replace(" " * 20 + "12", "\t12"), "tabs"),
        (MRT + MRT, "several tables"),
    ],
    ids=["cut row", "cut header", "right", "left", "tabs", "two"],
)
def test_damaged_tables_are_refused(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read(save(text, "a.txt"))
