import numpy as np
import pandas as pd
import pytest

from nmf_core.errors import InputError
from nmf_core.selection import IdList, Scope, find_ids, split_ids, where
from nmf_core.selection.ids import MAX_IDS

GAIA, NEXT = "4295806720123456789", "4295806720123456790"
NORTH, SOUTH = "2M00001717+6147500", "2M19021427-0412345"


@pytest.fixture
def source(source_of):
    return source_of(
        star_id=pd.array(["54321987", "NGC 6791 12", None, "19021427-0412345"], "str"),
        sdss_id=pd.array(["54321987", None, "122563", None], "str"),
        gaia_id=pd.array([GAIA, NEXT, None, None], "str"),
        apogee_id=pd.array([None, None, NORTH, None], "str"),
        cluster=pd.array([GAIA] * 4, "str"),
    )


@pytest.mark.parametrize(
    "pasted",
    [
        f"{GAIA}\r\n{NEXT}\r\n",
        f"\ufeff{GAIA},\u00a0{NEXT}\u200b, {GAIA}",
        f"Gaia DR3 {GAIA}\nGaia EDR3  {NEXT}",
        f"gaia_dr3_{GAIA};GaiaDR3{NEXT}",
        f"[{GAIA}, {NEXT}]",
        f"[np.int64({GAIA}), np.int64({NEXT})]",
        f"('{GAIA}', b'{NEXT}')",
        f"“Gaia DR3 {GAIA}”\t'{NEXT}",
        f'"{GAIA} {NEXT}"',
        f"| {GAIA} |\n| {NEXT} |",
    ],
)
def test_gaia_ids_keep_every_digit_however_they_are_pasted(pasted):
    assert split_ids(pasted) == (GAIA, NEXT)


@pytest.mark.parametrize(
    ("pasted", "row"),
    [
        (NEXT, 1),
        (NORTH, 2),
        (NORTH.lower(), 2),
        ("2MASS J00001717+6147500", 2),
        ("2MASS 00001717+6147500", 2),
        ("J00001717+6147500", 2),
        ("00001717+6147500", 2),
        (SOUTH, 3),
        ("2MASS J19021427−0412345", 3),
        ("2MASS\u00a0J19021427\u20130412345", 3),
        ("54321987.0", 0),
        ("SDSS ID 54321987", 0),
        ("sdss_id=54321987", 0),
        ('"NGC 6791 12"', 1),
        ("NGC  6791 12", 1),
    ],
)
def test_a_star_is_found_by_any_spelling_of_any_id(source, pasted, row):
    mask, unknown = find_ids(source, split_ids(pasted))
    assert (np.flatnonzero(mask).tolist(), unknown) == ([row], [])


def test_ids_that_no_star_has_are_listed_in_order(source):
    mask, unknown = find_ids(source, split_ids(f"source_id\n{GAIA}\nnan\n<b>\n5432198 \ud800"))
    assert mask.tolist() == [1, 0, 0, 0]
    assert unknown == ["source_id", "nan", "<b>", "5432198", "\ud800"]


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("4.29581E+18", "lost digits"),
        ("4,29581E+18", "lost digits"),
        ("4295806720123456512.0", "lost digits"),
        ("12\n54,321,987\n", "one id or several"),
        ("TIC\n54321987\n122563", "TIC numbers"),
        ("KIC_ID,54321987", "KIC numbers"),
        ("HD\t122563", "HD numbers"),
        (f"Gaia DR2 {GAIA}", "paste DR3"),
        (f"Gaia_DR2_{GAIA}", "paste DR3"),
        (" ".join(map(str, range(MAX_IDS + 1))), "the limit"),
    ],
    ids=lambda text: text[:16],
)
def test_ids_that_could_name_other_stars_are_refused(pasted, cause):
    with pytest.raises(InputError, match=cause):
        split_ids(pasted)


def test_nothing_pasted_is_no_ids(source):
    assert split_ids(" ,\n[]") == ()
    assert not find_ids(source, ())[0].any()


def test_the_longest_list_is_still_an_expression(source):
    longest = IdList(ids=tuple(str(int(NEXT) + step) for step in range(MAX_IDS)))
    assert where(longest.text(), Scope(source)).mask(source).tolist() == [0, 1, 0, 0]


def test_ids_in_an_expression_are_not_rounded(source):
    assert where(f"not ids({NEXT}, '{NORTH}')", Scope(source)).mask(source).tolist() == [1, 0, 0, 1]


NAMES = [
    "TIC 54321987", "TIC ID 54321987", "TIC: 54321987", "HD 122563", "HD 122563 B", "BD+44 493",
    "CD-38 245", "BPS CS 22892-052", "G 64-12", "TYC 1234-567-1", "UCAC4 122563", "M67 122563",
    "SDSS J102915+172927", "18 Sco", "61 Cyg A", "47 Tuc 122563", "Cl* NGC 6752 122563",
]  # fmt: skip


@pytest.mark.parametrize("name", NAMES)
def test_a_name_in_another_catalogue_is_one_id_and_selects_nobody(source, name):
    mask, unknown = find_ids(source, split_ids(name))
    assert (mask.any(), unknown) == (False, [name])


@pytest.mark.parametrize("separator", ["\n", ", ", "\t", " "])
@pytest.mark.parametrize(
    "ids",
    [
        ("HD 122563", "HD 140283", GAIA, NORTH, "BD+44 493", "HD2", "HD3", "Vega"),
        ("122563", "7", GAIA, NORTH, "J00001717+6147500", "Vega"),
    ],
)
def test_ids_that_cannot_be_mistaken_can_be_mixed(ids, separator):
    assert split_ids(separator.join(ids)) == ids


@pytest.mark.parametrize(
    "name", ["HD 140283", "HD140283", "hd_140283", "BD+44 493", "TYC 1-2-1", "47 Tuc 9", "XYZ 17"]
)
@pytest.mark.parametrize("form", ["{}, 122563", "122563\n{}", "['{}', 122563.0]", "{}; 1234-567-1"])
def test_a_bare_number_beside_another_catalogues_name_is_refused(name, form):
    with pytest.raises(InputError, match="bare number"):
        split_ids(form.format(name))


def test_a_number_with_its_surveys_name_is_found_beside_another_catalogues_name(source):
    mask, unknown = find_ids(source, split_ids("HD 140283, SDSS ID 122563"))
    assert (mask.tolist(), unknown) == ([0, 0, 1, 0], ["HD 140283"])


def test_a_surveys_number_is_sought_among_that_surveys_ids_alone(source_of):
    source = source_of(
        star_id=pd.array(["7", "8", "9"], "str"), sdss_id=pd.array(["8", "7", None], "str")
    )
    ids = split_ids("SDSS ID 7\nGaia DR3 8\nsdss_id=9")
    assert ids == ("7", "8", "9")
    mask, unknown = find_ids(source, ids)
    assert (mask.tolist(), unknown) == ([0, 1, 0], ["8", "9"])
    assert where(IdList(ids=ids).text(), Scope(source)).mask(source).tolist() == [0, 1, 0]
