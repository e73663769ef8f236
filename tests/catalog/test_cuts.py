import numpy as np
import pandas as pd
import pytest

from nmf_core.catalog import select_stars
from nmf_core.errors import InputError

# The column, a value on the published limit, and one just within it.
LIMITS = {
    "paper2": [
        ("snr", 50, 50.01), ("fe_h", -1, -0.999), ("teff", 4500, 4501), ("teff", 5300, 5299),
        ("e_teff", 100, 99), ("logg", 0, 0.01), ("logg", 3.5, 3.49), ("e_logg", 0.3, 0.299),
        ("si_h", -2.3, -2.299), ("si_h", 1, 0.999), ("e_ni_h", 0.2, 0.199), ("mg_h_flags", 512, 0),
    ],
    "paper1": [
        ("snr", 100, 100.01), ("fe_h", -1, -0.999), ("teff", 4700, 4701), ("teff", 5300, 5299),
        ("e_teff", 100, 99), ("logg", 1, 1.01), ("logg", 3, 2.99), ("e_logg", 0.1, 0.099),
        ("si_h", -2.2, -2.199), ("si_h", 1, 0.999), ("e_ni_h", 0.15, 0.149), ("mg_h_flags", 1, 0),
    ],
}  # fmt: skip


@pytest.mark.parametrize("cuts", LIMITS)
def test_limits_are_exclusive_and_missing_values_fail(giants, save, cuts):
    cases = LIMITS[cuts]
    table = giants(4 * len(cases)).astype(float)
    for number, (column, on_limit, within) in enumerate(cases):
        table.loc[4 * number : 4 * number + 3, column] = [within, on_limit, np.nan, -9999]
    sample = select_stars(save(table), cuts=cuts)
    assert list(sample.stars["star_id"]) == [str(4 * n + 1) for n in range(len(cases))]


def test_each_cut_reports_what_it_removed_or_lacked(giants, save):
    table = giants(
        6,
        without=["e_teff"],
        sdss_id=[1, 2, 3, 4, 5, 5],
        snr=[10, 20, 99, 99, 99, 99],
        teff=[4000, 4800, 4000, 4800, 4800, 4800],
        ni_h_flags=[0, 0, 0, 4, 0, 0],
    )
    sample = select_stars(save(table))
    assert sample.rows == 6
    assert [(cut.name, cut.removed, cut.remaining) for cut in sample.cuts if cut.removed] == [
        ("S/N > 50", 2, 4),
        ("4500 < Teff < 5300 K", 1, 3),
        ("No element flagged", 1, 2),
        ("One row per star", 1, 1),
    ]
    assert [cut.missing_column for cut in sample.cuts if cut.missing_column] == ["e_teff"]


def test_flag_cut_uses_the_flags_that_exist(giants, save):
    sample = select_stars(save(giants(without=["si_h_flags"], mg_h_flags=[0, 1, 0])))
    assert list(sample.stars["star_id"]) == ["1", "3"]
    assert any("without si_h_flags" in note for note in sample.notes)


def test_no_stars_left_names_the_worst_cut(giants, save):
    with pytest.raises(InputError, match=r"'\[Fe/H\] > -1' removed the most, 2 of 3.*cuts='none'"):
        select_stars(save(giants(snr=[10, 99, 99], fe_h=-1.5)))


def test_unknown_cuts(giants, save):
    with pytest.raises(InputError, match="unknown cuts 'paper3'"):
        select_stars(save(giants()), cuts="paper3")


def test_flag_bad_is_reported_and_not_cut(giants, save):
    table = giants(flag_bad=[True, False, True], snr=[99, 99, 10])
    sample = select_stars(save(table, "stars.fits"))
    assert len(sample.stars) == 2
    assert any("flag_bad is set for 1 of" in note for note in sample.notes)


def test_highest_snr_row_is_kept_and_rows_without_id_are_never_merged(giants, save):
    table = giants(
        8,
        sdss_id=[7, 7, 7, -1, -1, 0, 9, 9],
        snr=[60, 90, 90, 70, 70, 70, np.nan, 5],
        age=np.arange(1.0, 9),
    )
    stars = select_stars(save(table), cuts="none").stars
    assert list(stars["age"]) == [2, 4, 5, 6, 8]
    assert list(stars["star_id"].isna()) == [False, True, True, True, False]


def test_duplicates_are_removed_after_the_cuts(giants, save):
    table = giants(2, sdss_id=[7, 7], snr=[300, 80], teff=[4000, 4800])
    assert list(select_stars(save(table)).stars["snr"]) == [80]


def test_first_row_is_kept_without_snr(giants, save):
    sample = select_stars(save(giants(without=["snr"], sdss_id=[7, 8, 7], age=[1, 2, 3])))
    assert list(sample.stars["age"]) == [1, 2]
    assert any("first row" in note for note in sample.notes)


def test_random_catalogue_matches_plain_pandas(giants, save):
    rng, rows = np.random.default_rng(0), 3000
    table = giants(
        rows,
        sdss_id=rng.integers(1, 1500, rows),
        snr=rng.integers(40, 70, rows),
        teff=rng.normal(4900, 300, rows).round(),
        fe_h=rng.normal(-0.3, 0.5, rows).round(2),
        e_si_h=rng.uniform(0.01, 0.25, rows).round(2),
        ni_h_flags=rng.choice([0, 0, 0, 2**40], rows),
        age=np.arange(1, rows + 1) / 256,
    )
    expected = (
        table.query("snr > 50 and 4500 < teff < 5300 and -1 < fe_h < 1")
        .query("e_si_h < 0.2 and ni_h_flags == 0")
        .sort_values("snr", ascending=False, kind="stable")
        .drop_duplicates("sdss_id")
        .sort_index()
    )
    stars = select_stars(save(table, "stars.fits")).stars
    assert 500 < len(stars) < 1500
    assert list(stars["age"]) == list(expected["age"])
    assert isinstance(stars.index, pd.RangeIndex)


def test_max_missing_admits_stars_without_their_failing_values(giants, configured):
    table = giants(
        5, mg_h_flags=[0, 1, 0, 1, 0], e_si_h=[0.1, 0.1, 0.5, 0.5, 0.1], ni_h=[0, 0, 0, 0, np.nan]
    )
    assert len(configured(table).stars) == 1
    stars = configured(table, "max_missing = 1").stars.set_index("sdss_id")
    gaps = stars[["mg_h", "si_h", "ni_h"]].isna()
    assert {star: list(gaps.columns[row]) for star, row in gaps.iterrows()} == {
        "1": [], "2": ["mg_h"], "3": ["si_h"], "5": ["ni_h"],
    }  # fmt: skip
    assert len(configured(table, "cuts = 'none'").stars) == 5
    assert len(configured(table, "cuts = 'none'\nmax_missing = 0").stars) == 2


def test_the_element_that_costs_most_is_named_with_true_counts(giants, configured):
    table = giants(10, e_ni_h=[0.5] * 7 + [0.1] * 3, si_h_flags=[1] + [0] * 8 + [1])
    most, element = configured(table).warnings
    assert "`cuts='none'`" in most
    assert "Ni is missing, flagged or beyond the limits in 7 of the 10 rows" in element
    without = len(configured(table, "elements = ['Mg', 'Si', 'Fe']").stars)
    admitted = len(configured(table, "max_missing = 1").stars)
    assert f"`elements` keeps {without}; `max_missing=1` keeps {admitted}." in element
    assert not configured(table[6:9]).warnings
    with pytest.raises(InputError, match=r"no stars pass.*Ni is missing"):
        configured(table[:7])
