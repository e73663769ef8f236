"""An upload's columns and open questions in a visitor's words, and the settings that correct them.

A column's role is its key under ``[columns]`` in the settings, such as ``mg_fe`` or ``e_age``.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from nmf_core.catalog import SampleSettings, TableReview
from nmf_core.catalog.elements import ALWAYS_READ
from nmf_core.catalog.quantities import ERROR_OF, QUANTITIES, SCALES
from nmf_core.columns import SYMBOLS, describe
from nmf_core.errors import InputError

Changes = dict[str, Any]
"""As `SampleSettings.updated` takes them."""

_ABUNDANCE = re.compile(r"([a-z]{1,2})_(h|fe|logeps)")
_ABUNDANCE_LABELS = {"h": "[{}/H]", "fe": "[{}/Fe]", "logeps": "log ε({})"}
_IDS = {"star_id": "Name or id", "gaia_id": "Gaia DR3 id", "apogee_id": "APOGEE id"}
_LABELS = _IDS | {
    "sdss_id": "SDSS id", "galah_id": "GALAH id", "flag_bad": "Flag of a bad star",
    "r_med_geo": "Geometric distance", "r_med_photogeo": "Photogeometric distance",
    "r_est": "Distance from Gaia DR2", "parallax_dr2": "Parallax from Gaia DR2",
    "parallax_over_error": "Parallax over error", "spare_v_rad": "Second radial velocity",
}  # fmt: skip
_OFFERED = (
    "teff", "logg", "snr", "age", "ra", "dec", "distance", "parallax", "pmra", "pmdec", "v_rad",
    "U", "V", "W",
)  # fmt: skip


@dataclass(frozen=True)
class ColumnRole:
    """One of a table's columns, and what it is taken for."""

    name: str
    role: str
    """Empty if the column is not used."""
    unit: str
    is_assumed: bool
    """Whether the unit is only the customary one."""
    is_unread: bool
    """Whether it looks like an abundance, and is not used."""

    @property
    def label(self) -> str:
        """The role in words."""
        return role_label(self.role)

    @property
    def units(self) -> list[str]:
        """The units that such a column often has; none for an abundance, an id or a flag."""
        quantity = QUANTITIES.get(self.role.removeprefix("e_"))
        return [quantity.unit, *quantity.lookalikes] if quantity and quantity.unit else []


@dataclass(frozen=True)
class Question:
    """Something unclear, with the answers that can be clicked and those that must be entered."""

    cause: str
    answers: dict[str, Changes] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    """The label of each setting that takes a unit, a number or a column's name."""


def role_label(role: str) -> str:
    """Return a role in words, such as "Error of [Mg/Fe]"."""
    for pattern, words in (("e_(.+)", "Error"), ("(.+)_flags", "Flags"), ("(.+)_limit", "Limits")):
        if match := re.fullmatch(pattern, role):
            return f"{words} of {role_label(match[1])}"
    if match := _ABUNDANCE.fullmatch(role):
        return _ABUNDANCE_LABELS[match[2]].format(match[1].capitalize())
    return _LABELS.get(role) or describe(role).label if role else "Not used"


def column_roles(review: TableReview, settings: SampleSettings) -> list[ColumnRole]:
    """List a table's columns in its own order."""
    # A refusal can come before the visitor's choices are reached, and must not hide them.
    chosen = {name: role for role, choice in settings.columns.items() for name in choice.named}
    columns = []
    for name, stated in review.columns.items():
        role = review.taken_as.get(name, "")
        role = chosen.get(name, "" if role in chosen.values() else role)
        origin = review.taken.get(role)
        unit = origin.unit if origin else stated
        is_assumed = bool(origin and origin.unit_from == "customary")
        columns.append(ColumnRole(name, role, unit, is_assumed, name in review.unread and not role))
    return columns


def role_menu(elements: Iterable[str], columns: Iterable[ColumnRole]) -> dict[str, dict[str, str]]:
    """Return the labels of the roles that a column can be given, by heading and then by role."""
    wanted = {*elements, *ALWAYS_READ}
    taken = {match[1]: match[0] for c in columns if (match := _ABUNDANCE.fullmatch(c.role))}
    menu = {"": ["", *_IDS]}
    for symbol in (x for x in SYMBOLS if x in wanted):
        x = symbol.lower()
        values = [f"{x}_{scale}" for scale in SCALES if (x, scale) != ("fe", "fe")]
        value = taken.get(x, values[0])
        menu[symbol] = [*values, f"e_{value}", f"{value}_flags", f"{value}_limit"]
    menu["Other"] = [role for name in _OFFERED for role in (name, ERROR_OF.get(name)) if role]
    return {heading: {role: role_label(role) for role in roles} for heading, roles in menu.items()}


def role_changes(column: ColumnRole, role: str, unit: str) -> Changes:
    """Return the changes that give a column a role, or none, and a unit."""
    changes: Changes = {}
    if role != column.role:
        if column.role:
            changes[f"columns.{column.role}"] = None if role else False
        if column.role in ERROR_OF:  # an error without its value would be refused
            changes[f"columns.{ERROR_OF[column.role]}"] = None
        if role:
            changes[f"columns.{role}.column"] = column.name
    # The unit of the earlier role says nothing about the new one.
    if role and (unit != column.unit or (role == column.role and column.is_assumed and unit)):
        changes[f"columns.{role}.unit"] = unit or None
    return changes


def open_questions(review: TableReview) -> list[Question]:
    """List what is unclear. One answer settles all the columns that are unclear for one cause."""
    questions: dict[str, Question] = {}
    for ambiguity in review.questions:
        cause, setting = InputError(ambiguity.cause).sentence(), ambiguity.setting
        question = questions.setdefault(cause, Question(cause))
        for label, changes in ambiguity.answers.items():
            question.answers.setdefault(label, {}).update(changes)
        match setting.split("."):
            case ["missing_error"]:
                question.fields[setting] = "One error for all of them (dex)"
            case ["columns", role, "value"]:
                question.fields[setting] = f"{role_label(role)} for all stars (dex)"
            case ["columns", _, "unit"]:
                question.fields[setting] = "Another unit"
            case ["columns", role, "column"] if not ambiguity.answers:
                question.fields[setting] = f"The column of {role_label(role)}"
    return list(questions.values())


def entered_value(setting: str, text: str) -> object:
    """Return what a field's text means for a setting. A blank removes the setting."""
    if not text.strip():
        return None
    if setting != "missing_error" and not setting.endswith(".value"):
        return text if setting.endswith(".column") else text.strip()
    try:
        if 0 < (error := float(text)) < 1:
            return error
    except ValueError:
        pass
    raise InputError("Give the error in dex, as a number above 0 and below 1, such as 0.05.")


def in_page_words(text: str, file_name: str) -> str:
    """Return a message without the file's name before it, and with roles in place of settings."""
    text = re.sub(r"\bcolumns\.(\w+)", lambda key: f"your choice for {role_label(key[1])}", text)
    misnamed = "whose name says otherwise. If that name is wrong, change it in the file"
    text = re.sub(r"which is [a-z]+_(h|fe)\b", misnamed, text)
    text = re.sub(r", such as e_\w+", "", text)
    return InputError(text.removeprefix(f"{file_name}: ")).sentence()
