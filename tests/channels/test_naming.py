import numpy as np
import pytest

from nmf_core.channels.naming import channel_order, match_channels, pattern_distance, suggest_names
from nmf_core.columns import ELEMENTS


def pattern(elements=ELEMENTS, **strengths):
    """A unit-sum pattern with these multiples of its mean; the other elements share the rest."""
    rest = (len(elements) - sum(strengths.values())) / (len(elements) - len(strengths))
    assert rest >= 0
    return np.array([strengths.get(element, rest) for element in elements]) / len(elements)


@pytest.mark.parametrize(
    ("strengths", "name"),
    [
        ({}, "unnamed"),
        ({"O": 1.51, "Mg": 1.51}, "early SN II"),
        ({"O": 1.49, "Mg": 1.49}, "unnamed"),
        ({"O": 5}, "unnamed"),  # one element does not move a median
        ({"Al": 2, "Si": 2, "Ca": 2}, "late SN II"),
        ({"Mn": 4}, "SN Ia"),
        ({"Ce": 2.51, "Nd": 2.51}, "AGB"),
        ({"Ce": 2.49, "Nd": 2.49}, "unnamed"),
        ({"O": 2.51, "Mg": 2.51, "Mn": 2, "Fe": 2, "Ni": 2}, "early SN II"),
        ({"O": 2.49, "Mg": 2.49, "Mn": 2, "Fe": 2, "Ni": 2}, "unnamed"),
        ({"O": 2, "Mg": 2, "Al": 1.8, "Si": 1.8, "Ca": 1.8}, "SN II"),
        ({"O": 2, "Mg": 2, "Al": 1.8, "Si": 1.8, "Ca": 1.8, "Ce": 1.8, "Nd": 1.8}, "unnamed"),
        ({"Al": 0.41 * 16}, "Al-dominated"),
        ({"Al": 0.39 * 16}, "unnamed"),
        ({"Ce": 0.6 * 16}, "AGB"),
    ],
)
def test_a_name_needs_a_high_score_and_a_lead(strengths, name):
    assert suggest_names(pattern(**strengths)[None], ELEMENTS) == [name]


def test_type_ia_needs_manganese():
    elements = [element for element in ELEMENTS if element != "Mn"]
    assert suggest_names(pattern(elements, Fe=4, Ni=4)[None], elements) == ["unnamed"]


def test_other_neutron_capture_elements_name_the_agb_channel():
    elements = ["O", "Mg", "Si", "Ca", "Mn", "Fe", "Ni", "Y", "Ba", "La"]
    assert suggest_names(pattern(elements, Y=3, Ba=3, La=3)[None], elements) == ["AGB"]


def test_a_name_goes_once_to_the_highest_score():
    patterns = np.array([pattern(Mn=4), pattern(Mn=4, Fe=4, Ni=4), pattern(Mn=8)])
    assert suggest_names(patterns, ELEMENTS) == ["unnamed", "SN Ia", "Mn-dominated"]


@pytest.mark.parametrize("elements", [None, ["Li", "C", "N", "Na"]])
def test_without_tracers_there_are_no_names(elements):
    assert suggest_names(np.array([[0.3, 0.3, 0.3, 0.1]]), elements) == ["unnamed"]


def test_named_channels_come_in_the_papers_order_and_the_rest_by_size():
    names = ["unnamed", "AGB", "K-dominated", "SN Ia", "late SN II", "early SN II"]
    sizes = np.array([0.2, 0.15, 0.3, 0.1, 0.2, 0.05])
    assert channel_order(names, sizes) == [5, 4, 3, 1, 2, 0]


def test_matching_undoes_a_shuffle():
    patterns = np.random.default_rng(0).random((5, 8))
    shuffled = patterns[[3, 0, 4, 1, 2]]
    shuffled[0, 0] += 0.02
    assert match_channels(patterns, shuffled).tolist() == [1, 3, 4, 0, 2]
    assert pattern_distance(patterns, shuffled) == pytest.approx(0.02)
