import numpy as np
import pytest

from nmf_core.catalog import select_stars
from nmf_core.errors import InputError


def test_screening_blanks_value_and_error_and_floors_nothing(giants, save):
    table = giants(
        8,
        si_h=[0.1, -9999.03, 2, -5, 0.1, 0.1, 0.1, 0.1],
        e_si_h=[0.001, 0.02, 0.02, 0.02, 0, np.inf, np.nan, 0.02],
        si_h_flags=[0, 0, 0, 0, 0, 0, 0, 256],
    )
    sample = select_stars(save(table), cuts="none")
    np.testing.assert_array_equal(sample.stars["si_h"], np.float32([0.1] + [np.nan] * 7))
    np.testing.assert_array_equal(sample.stars["e_si_h"], np.float32([0.001] + [np.nan] * 7))
    assert sample.stars["mg_h"].notna().all()
    assert any("Si 7" in note for note in sample.notes)


def test_chosen_elements_alone_are_cut_on_but_iron_and_magnesium_stay(giants, save):
    table = giants(mg_h_flags=[1, 0, 0], fe_h=[0, 0, -1.5], ca_h="junk")
    sample = select_stars(save(table), elements=["NI", "si", "Ni"])
    assert sample.elements == ("Si", "Ni")
    assert list(sample.stars["mg_h"].isna()) == [True, False]
    assert {"fe_h", "e_fe_h", "e_mg_h"} <= set(sample.stars)


def test_an_element_that_nobody_has_is_dropped_before_the_cuts(giants, save):
    sample = select_stars(save(giants(nd_h=np.nan, e_nd_h=np.nan)))
    assert sample.elements == ("Mg", "Si", "Fe", "Ni")
    assert len(sample.stars) == 3
    assert "nd_h" not in sample.stars
    assert any("Dropped Nd" in note for note in sample.notes)


def test_an_element_lost_with_a_duplicate_is_dropped(giants, save):
    table = giants(2, sdss_id=[1, 1], snr=[99, 60], si_h=[np.nan, 0.1])
    assert select_stars(save(table), cuts="none").elements == ("Mg", "Fe", "Ni")


@pytest.mark.parametrize(
    ("changes", "elements", "cause"),
    [
        ({}, ["Mg", "Xx"], "unknown element 'Xx'"),
        ({}, [], "no elements were asked for"),
        ({}, ["Mg", "Ce"], "no column ce_h"),
        ({"without": ["e_si_h"]}, ["Mg", "Si", "Fe"], "no error column for Si.*e_si_h"),
        ({"without": ["mg_h", "si_h", "fe_h", "ni_h"]}, None, r"no \[X/H\] columns"),
        ({"without": ["fe_h"], "Ca_Fe": 0.1}, None, r"no column of \[Fe/H\]"),
        ({"e_mg_h": 0}, ["Mg"], "no element is measured"),
    ],
)
def test_unusable_elements(giants, save, changes, elements, cause):
    with pytest.raises(InputError, match=cause):
        select_stars(save(giants(**changes)), elements=elements)
