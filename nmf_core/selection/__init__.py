"""Selections as data: a tree of predicates that picks the same stars wherever it is evaluated."""

from nmf_core.selection.expression import FORMULA, Scope, column_values, compile_expression
from nmf_core.selection.ids import find_ids, split_ids
from nmf_core.selection.operators import Source
from nmf_core.selection.predicates import (
    AllOf,
    AnyOf,
    ColumnRef,
    Complement,
    Expression,
    IdList,
    InGroup,
    Not,
    Polygon,
    Range,
    Selection,
    where,
)
from nmf_core.selection.star_sets import select_positions, selection_of

__all__ = [
    "FORMULA",
    "AllOf",
    "AnyOf",
    "ColumnRef",
    "Complement",
    "Expression",
    "IdList",
    "InGroup",
    "Not",
    "Polygon",
    "Range",
    "Scope",
    "Selection",
    "Source",
    "column_values",
    "compile_expression",
    "find_ids",
    "select_positions",
    "selection_of",
    "split_ids",
    "where",
]
