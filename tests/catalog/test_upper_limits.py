"""An upper or lower limit is a missing value, and the output counts it."""

import pytest

from nmf_core.catalog import select_stars
from nmf_core.errors import InputError

NO_CUTS = "cuts = 'none'\n"


def missing(sample, column):
    return list(sample.stars[column].isna())


def noted(sample, text):
    return any(text in note for note in sample.notes)


@pytest.mark.parametrize("name", ["stars.csv", "stars.parquet"])
@pytest.mark.parametrize("cell", ["<0.3", "< -0.3", ">.3", "≤0.3", "<=0.3", "$<$0.3", r"\leq 0.3"])
def test_a_limit_in_the_cell(giants, save, cell, name):
    sample = select_stars(save(giants(mg_h=["0.1", cell, "-0.2"]), name), cuts="none")
    assert missing(sample, "mg_h") == missing(sample, "e_mg_h") == [False, True, False]
    assert noted(sample, "limits and values marked as doubtful made missing: mg_h 1.")


@pytest.mark.parametrize(
    "name", ["l_[Mg/H]", "l__Mg_Fe_", "l_Mg", "mg_h_limit", "ul_mg_fe", "Mg_upper_limit"]
)
@pytest.mark.parametrize("signs", [["", "<", "NA"], [False, True, False], [0, 1, None]])
def test_a_limit_in_a_column_of_its_own(giants, configured, name, signs):
    sample = configured(giants(**{name: signs}), NO_CUTS)
    assert missing(sample, "mg_h") == [False, True, False]
    assert noted(sample, "made missing: mg_h 1.")


def test_a_flag_named_after_the_element_alone_unless_it_may_be_a_band(giants, configured):
    table = giants(2, without=["mg_h_flags"], flag_Mg=[0, 1], k_h=0.1, e_k_h=0.1, K_flag=1, l_K="<")
    sample = configured(table, NO_CUTS)
    assert (missing(sample, "mg_h"), missing(sample, "k_h")) == ([False, True], [False, False])


def test_limits_on_ages_in_either_file(giants, configured):
    ages = {"sdss_id": [1, 2, 3], "Age": ["5", "13", ">12"], "e_Age": 1, "l_Age": ["", ">", ""]}
    for sample in configured(giants(**ages)), configured(giants(), ages=ages):
        assert missing(sample, "age") == [False, True, True]
        assert missing(sample, "e_age")[:2] == [False, True]
        assert noted(sample, "made missing: Age 2.")
    assert missing(configured(giants(**ages), "columns.age_limit = false"), "age")[1] is False
    assert not any(missing(configured(giants(age=4.0), ages=ages), "age"))


def test_signs_in_a_column_of_flags_get_the_line_that_reads_them(giants, configured):
    table, line = giants(mg_h_flags=["", "<", ""]), 'mg_h_limit = "mg_h_flags"'
    with pytest.raises(InputError, match=line):
        configured(table)
    assert list(configured(table, f"[columns]\n{line}").stars["sdss_id"]) == ["1", "3"]


def test_flags_that_are_blank_when_good_get_it_too(giants, configured):
    assert noted(configured(giants(mg_h_flags=[None, 1, None])), 'set mg_h_limit = "mg_h_flags"')


def test_hrv_goes_before_what_may_be_the_extinction_ratio(giants, configured):
    assert configured(giants(1, Rv=3.1, HRV=40.0)).stars["v_rad"][0] == 40
