import re

import pytest
from pandas.testing import assert_frame_equal

from nmf_core.catalog import Requirements, select_stars
from nmf_core.errors import InputError
from nmf_core.io.format_detection import open_table

HEADER = "sdss_id,mg_h,e_mg_h,fe_h,e_fe_h,age\n"
ROWS = "1,0.1,0.02,-0.2,0.01,4.5\n2,0.3,0.03,0.1,0.02,\n"
CSV = HEADER + ROWS
SPACED = CSV.replace(",\n", ",nan\n").replace(",", "   ")
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
VIZIER_UNITS = " ,[-],[-],[Sun],[Sun],Gyr\n--,-----,-----,-----,-----,---\n"
VIZIER = "#Column\tmg_h\t(F5.2)\n" * 500 + (HEADER + VIZIER_UNITS + ROWS).replace(",", "\t")


def with_remarks(first, second="b"):
    lines = zip(CSV.splitlines(), ["remark", first, second], strict=True)
    return "".join(f"{line},{remark}\n" for line, remark in lines)


UNTIDY = {
    "Windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old Mac": CSV.replace("\n", "\r"),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "padded": CSV.replace(",", " , "),
    "spaces": SPACED,
    "spaces under a title": "Table 2, with ages\n" + SPACED,
    "spaces under a commented header": "# Stars of the disc\n# " + SPACED,
    "commented header": "#" + CSV,
    "blank rows": CSV.replace("\n", "\n\n,,,,,\n  \n"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "unused namesakes": CSV.replace("\n", ",x,x\n"),
    "dashes": CSV.replace("0.02,\n", "0.02,---"),
    "typeset": CSV.replace("-", "−").replace("0.02,\n", "0.02,…\n"),
    "Fortran": CSV.replace("4.5", "0.45D+01"),
    "quotes": CSV.replace("mg_h,", '"mg_h",', 1).replace("4.5", '"+4.5"'),
    "comments": "# Stars; 2 of them\n\n" + CSV + "#3,0.1,0.02,-0.2,0.01,4.5\n",
    "title": "Table 1\n" + CSV,
    "authors": "Ade, Bo, Cy, Di, Ed, Flo, Gus, Hal\n" + CSV,
    "padded titles": "Survey,APOGEE,,,,\nYear,2024,,,,\n" + CSV,
    "grouped header": "id,magnesium,,iron,,\n" + CSV,
    "Excel's separator": "sep=;\n" + CSV.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CSV),
    "units": HEADER + ",dex,dex,dex,dex,Myr\n" + ROWS.replace("4.5", "4500"),
    "bracketed units": HEADER + "[-],[dex],[dex],[dex],[dex],[Myr]\n" + ROWS.replace("4.5", "4500"),
    "VizieR": VIZIER,
    "remark of two lines": with_remarks('"seen twice,\n\n# in ""May"""'),
    "arcseconds": with_remarks('5" away', '7" away'),
    "references": with_remarks('"1,2"', '"3,4"'),
}


@pytest.mark.parametrize("text", UNTIDY.values(), ids=UNTIDY)
def test_untidy_text_reads_like_the_clean_file(save, text):
    assert_frame_equal(select_stars(save(text)).stars, select_stars(save(CSV)).stars)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (UNTIDY["padded titles"], "line 3 was read as the header"),
        (UNTIDY["units"], "line 2 was read as the columns' units"),
        (EUROPEAN, "decimal marks"),
        (CSV.rstrip(), "no line end"),
        (UNTIDY["comments"], "skipped as # comments: 1"),
    ],
)
def test_what_was_inferred_is_reported(save, text, note):
    assert sum(note in line for line in select_stars(save(text)).notes) == 1


def test_a_title_as_wide_as_a_narrow_header(save):
    table = open_table(save("Ages, from isochrones\nsdss_id,age\n1,4.5\n"))
    assert [field.name for field in table.fields] == ["sdss_id", "age"]


def test_viziers_brackets_still_mean_a_logarithm(save):
    assert open_table(save(VIZIER.replace("Gyr", "[Gyr]"))).fields[-1].unit == "[Gyr]"


def test_a_first_star_without_values_is_not_a_row_of_units(save):
    text = CSV.replace("sdss_id", "star_id").replace("age\n", "age\nVega,nan,,NA,--,\n")
    assert select_stars(save(text)).rows == 3


def test_a_spreadsheets_missing_id_is_not_a_comment(save):
    stars = select_stars(save(CSV.replace("\n2,", "\n#N/A,"))).stars
    assert list(stars["star_id"].isna()) == [False, True]


def test_another_encoding_matters_only_in_cells_that_are_used(save):
    path = save(CSV)
    expected = select_stars(path).stars
    path.write_bytes(with_remarks("Mészáros").encode("cp1252"))
    assert_frame_equal(select_stars(path).stars, expected)
    path.write_bytes(with_remarks("Mészáros").replace("remark", "star_id").encode("cp1252"))
    with pytest.raises(InputError, match=r"column star_id .*UTF-8"):
        select_stars(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("# nothing\n\n", "only blank lines and comments"),
        (HEADER, "no rows"),
        (ROWS, "line 1 holds numbers.*add a header"),
        (ROWS + CSV, "line 1 holds numbers"),
        (CSV + CSV, "holds '\\w+', which is not a"),
        (CSV[:-8], "truncated"),
        (SPACED.replace("nan", ""), "has 6 columns.*has 5"),
        (CSV.replace("4.5", "4,5"), "has 6 columns.*has 7"),
        (CSV.replace(",", ";").replace("4.5", "4,500"), "'4,500'.*decimal point"),
        (EUROPEAN.replace("4,5", "4.500"), "'4.500'.*thousands"),
        (CSV.replace("0.02", "<0.02"), "column e_mg_h holds '<0.02'.*a limit"),
        (CSV.replace("0.3", "0.3±0.1"), "a column of its own"),
        (CSV.replace("age", "MG_H"), "2 columns are named mg_h"),
        (CSV.replace("4.5", '"4.5'), "quote is never closed"),
        (with_remarks('"', '"'), "quote is never closed"),
        (CSV.replace("sdss_id", "star_id") + "Mean,0.2,0.02,0,0.01,4.5\n", "'Mean', is not a star"),
        (CSV.replace("sdss_id", "star_id") + "Mean,0,1,0,1,4\nSD,0,1,0,1,4\n", "'Mean', is not a"),
        (CSV + "From Smith et al.\n", "a remark may lack its #"),
        ("# %ECSV 1.0\n" + CSV, "header that holds its units"),
    ],
)
def test_ambiguous_or_damaged_text_is_refused(save, text, cause):
    with pytest.raises(InputError, match=f"^stars.csv: .*{cause}"):
        select_stars(save(text), needs=Requirements(columns=["age"]))
