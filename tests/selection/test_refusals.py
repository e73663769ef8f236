"""Mistakes, text that is not arithmetic, and the limits."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from nmf_core.errors import InputError
from nmf_core.selection import Scope, Selection, column_values, where
from nmf_core.selection.syntax import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_TERMS,
    MAX_UNQUOTED_LENGTH,
)

pytestmark = pytest.mark.filterwarnings("error")

SELECTIONS = TypeAdapter(Selection)
LEAF = {"kind": "range", "column": {"name": "a"}, "low": -1, "high": 1}
VOCABULARY = (
    "fe_h f1 f9 group abs min col ids polygon in_group missing inf pi M k log_x True None "
    "and or not if else in is lambda for ( ) ( ) [ ] { } , , . : = == < >= + - * ** / % @ "
    "0 1 3 -1 2.5 1e400 1j 0xff 'a' \"\" ''' \\ # é \0 \ud800 \x02 ... := f'{1}'"
)


@pytest.mark.parametrize(
    ("text", "start", "cause"),
    [
        ("fe_h < 0 and feh > 1", "feh", "the closest is fe_h"),
        ("  lz < 0", "lz", "the closest is L_z"),
        ("col('é') < 0", "col", "no star has a number called é"),
        ("ids('é−') or nope < 0", "nope", "no star has"),
        ("z < 0 and f5 > 0", "f5", "at M=4"),
        ("z < f1[7]", "f1[7]", "no model with M=7"),
        ("z < f1['gone']", "f1['gone']", "no refit"),
        ("z < 0 & R > 8", "&", "write and"),
        ("z < 0 || R > 8", "||", "write or"),
        ("z < 0 AND R > 8", "AND", "write and"),
        ("R ^ 2 > 8", "^", r"write \*\*"),
        ("R ≤ 8", "≤", "write <="),
        ("R => 8", "=>", "write >="),
        ("R = 8", "=", "write =="),
        ("R >= and z", "and", "invalid syntax"),
        ("R < 8 # disc\nand z < 1", "#", "no comments"),
        ("R < 8kpc", "8kpc", "operator is missing"),
        ("ids('a' 'b')", "' 'b'", "comma"),
        ("ids('a", "'a", "not closed"),
        ("z < 1 and (R < 8", "(R", "never closed"),
        ("z < 1 and R", "R", "compare it"),
        ("z < log(R)", "log", "there are abs, sqrt"),
        ("z < min(R)", "min", "does not take"),
        ("z < [Fe/H]", "[Fe", "fe_h"),
        ("z < 1e999", "1e999", "too large"),
        ("z < 0 or group < 3", "group", "no order"),
        ("group == -1", "-1", "from 0 to 1,499"),
        ("group == 2.5", "2.5", "whole number"),
        ("in_group(1, k=99999)", "99999", "from 2 to 5,000"),
        ("in_group(1, chi2_max=0)", "0)", "above 0"),
        ("z < 0 or in_group(1, M=7)", "in_group", "no model with M=7"),
        ("in_group(1, seed=7)", "7", "the options here are M, k"),
        ("polygon(R, z, [(0, 0), (1, 1)])", "[", "3 to 5,000"),
        ("polygon(R, z, [(0, 0), (1, 1), (2, z)])", "z)]", "plain number"),
        ("ids(1.5e18)", "1.5", "whole number"),
    ],
)
def test_a_message_names_the_place_and_the_cause(store, text, start, cause):
    with pytest.raises(InputError, match=rf"^At character {text.index(start) + 1} .*{cause}"):
        where(text, Scope(store))


def test_a_faulty_alias_is_named_where_it_is_used(store):
    with pytest.raises(InputError, match=r"^At character 5 .*loop cannot be used"):
        where("0 < loop", Scope(store, aliases={"loop": "loop + 1"}))


@pytest.mark.parametrize(
    "text",
    ["", " ", "__import__('math')", "print(1)", "R.real", "R.__class__", "abs.__call__(R)", "abs",
     "(lambda: 1)()", "[R for R in z]", "(q := 1)", "R if z else 0", "f'{R}'", "b'R'", "'R'",
     "'''R'''", "R[0:1]", "R[z]", "R[True]", "R[4][4]", "abs(*R)", "abs(x=R)", "in_group(1, **z)",
     "abs(R, z)", "{1: 2}", "(R, z)", "R in (1, 2)", "R is None", "None", "True", "...", "1j",
     "R @ z", "R // 2", "R << 2", "await R", "(yield)", "import math", "R; z", "R\0", "\ud800",
     "col('\ud800')", "col(R)", "col('\\q')", "ids()", "ids(True)", "ids(R)", "star_id",
     "orbit_status", "9" * 400, "9" * 5000, "f1[" + "9" * 400 + "]", "0x" + "f" * 9000,
     "1if R else 2"],
    ids=lambda text: ascii(text[:24]),
)  # fmt: skip
def test_what_is_not_arithmetic_on_columns_is_refused(store, text):
    with pytest.raises(InputError) as refusal:
        column_values(store, f"={text}", None)
    assert len(str(refusal.value).encode()) < 300


@settings(max_examples=600)
@given(st.lists(st.sampled_from(VOCABULARY.split()), max_size=8), st.sampled_from([" ", ""]))
def test_any_text_gives_a_column_or_an_input_error(store, words, gap):
    with suppress(InputError):
        assert column_values(store, "=" + gap.join(words), None).shape == (len(store),)


def test_a_huge_power_is_missing_and_not_computed(table):
    assert where("missing(9 ** 9 ** 9 ** 9)", Scope(table)).mask(table).all()


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a < 1" + " " * MAX_UNQUOTED_LENGTH, "characters outside quotes"),
        ("ids(" + "''," * 1_000_000 + ")", "characters outside quotes"),
        ("ids('" + "a" * MAX_CHARACTERS + "')", "characters"),
        ("(" * 100_000 + "a" + ")" * 100_000, "terms"),
        ("(" * 2000 + "a" + ")" * 2000, "nested"),
        ("-" * 4000 + "a < 1", "nested"),
        ("not " * 4000 + "a < 1", "nested"),
        ("a" + "+a" * 2000 + " < 1", "nested"),
        ("a" + "**a" * 1500 + " < 1", "nested"),
        ("abs(" * MAX_DEPTH + "a" + ")" * MAX_DEPTH + " < 1", "nested"),
        ("a" + "<a" * 140_000, "terms"),
        (" or ".join(["a < 1"] * MAX_TERMS), "terms"),
        (" or ".join(f"in_group(0, k={k})" for k in range(2, 28)), "terms"),
        (" or ".join(["group == 1"] * 26), "terms"),
        ("a < '" + "\\'" * 1000, "not closed"),
    ],
    ids=lambda text: text[:12],
)
def test_the_limits_refuse_before_any_column_is_looked_at(text, limit):
    with pytest.raises(InputError, match=limit):
        where(text, Scope(source=None))


def test_what_is_just_within_the_limits_is_computed(table):
    expected = table.stars["a"].abs() < 1
    deep = "abs(" * (MAX_DEPTH - 2) + "a" + ")" * (MAX_DEPTH - 2) + " < 1"
    wide = " or ".join(["-1 < a < 1"] * (MAX_TERMS // 4 - 1))
    for text in (deep, wide):
        assert (where(text, Scope(table)).mask(table) == expected).all()


@pytest.mark.parametrize(
    ("alias", "text", "limit"),
    [
        (" or ".join(["a < 1"] * 100), "q or q", "terms"),
        ("-" * 30 + "a", "-" * 30 + "q < 1", "nested"),
        ("ids('" + "a" * (MAX_CHARACTERS // 2) + "')", "q or q or q", "characters"),
    ],
    ids=["terms", "depth", "length"],
)
def test_aliases_count_as_written_out(table, alias, text, limit):
    with pytest.raises(InputError, match=limit):
        where(text, Scope(table, aliases={"q": alias}))


@pytest.mark.parametrize("depth", [MAX_DEPTH, 150, 100_000])
def test_a_deep_tree_is_refused(depth):
    with pytest.raises(ValidationError):
        SELECTIONS.validate_json('{"kind":"not","part":' * depth + json.dumps(LEAF) + "}" * depth)


@pytest.mark.parametrize(
    "tree",
    [
        {"kind": "or", "parts": [LEAF] * 20_000},
        {"kind": "or", "parts": [{"kind": "and", "parts": [LEAF] * 20}] * 20},
        {"kind": "or", "parts": [{"kind": "group", "group": 0, "n_channels": 4}] * 26},
        {"kind": "or", "parts": [{"kind": "expression", "expression": "a<1 or " * 99 + "a<1"}] * 2},
        {"kind": "ids", "ids": ["1"] * 100_001},
        {"kind": "ids", "ids": ["1" * MAX_CHARACTERS]},
        {"kind": "polygon", "x": {"name": "a"}, "y": {"name": "b"}, "vertices": [[0, 1]] * 5001},
        {"kind": "expression", "expression": "a < 1) or (b < 1"},
        {"kind": "group", "group": -1, "n_channels": 4},
        {"kind": "group", "group": 0, "n_channels": 4, "k": 10**6},
        LEAF | {"hihg": 0},
    ],
)
def test_a_huge_or_malformed_tree_is_refused(tree):
    with pytest.raises(ValidationError):
        SELECTIONS.validate_json(json.dumps(tree))
