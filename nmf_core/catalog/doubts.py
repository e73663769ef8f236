"""What is unclear about a file's columns, and the lines of settings that would settle it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from nmf_core.catalog.table import Field
from nmf_core.errors import InputError

SETTINGS_ADVICE = "Complete these lines in a settings file, and pass it with --config"


@dataclass(frozen=True)
class Doubt:
    cause: str
    line: str
    """For the table of columns. A ? in it is for the user to fill in, and is refused if left."""


def quoted(text: str) -> str:
    """As a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def unit_doubt(name: str, fields: Sequence[Field], cause: str, units: str) -> Doubt:
    column = f"column = {quoted(fields[0].name)}, " if len(fields) == 1 else ""
    return Doubt(
        f"column {fields[0].name} {cause}",
        f'{name} = {{ {column}unit = "?" }}  # such as {units}; or {name} = false to do without',
    )


def unclear(doubts: Sequence[Doubt], section: str) -> InputError:
    causes = "; ".join(dict.fromkeys(doubt.cause for doubt in doubts))
    lines = "\n".join(doubt.line for doubt in doubts)
    return InputError(f"{causes}. {SETTINGS_ADVICE}:\n\n[{section}columns]\n{lines}")
