"""The choices that decide what a store holds, and the TOML file that states them."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from nmf_core.catalog.sample_settings import (
    ColumnChoice,
    FileSettings,
    Limit,
    SampleSettings,
    VelocityConvention,
)
from nmf_core.channels.options import Element, FitOptions, ZeroPoint
from nmf_core.errors import InputError, did_you_mean
from nmf_core.orbits.conventions import (
    DEFAULT_POTENTIAL,
    POTENTIAL_SCALES,
    Frame,
    OrbitMethod,
    PotentialName,
)


class Settings(FitOptions, SampleSettings):
    channels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None = None
    """The values of M to fit; by default those of 2 to 8 that the data allow."""
    train_on: str | None = None
    """An expression for the stars that the patterns are learned on. All stars get fractions."""
    fit_elements: Annotated[tuple[Element, ...], Field(min_length=1)] | None = None
    """Some of `elements`. Unlike those, they have no say in which stars pass the cuts."""
    fit_zero_points: dict[Element, ZeroPoint] = Field(default_factory=dict)
    """Subtracted in the fit only: the cuts and the stored [X/H] are without them."""
    orbits: OrbitMethod = "integrate"
    potential: PotentialName | Literal["custom"] = DEFAULT_POTENTIAL
    """A store records "custom" for a galpy potential that was passed to `precompute`."""
    orbit_errors: bool = False
    """Whether to give every star errors on its orbit, which takes 100 times as long."""
    frame: Frame = Frame()

    def to_toml(self) -> str:
        """Return these settings as TOML, with the defaults, which a later release may change."""
        frame = self.frame.with_scales(POTENTIAL_SCALES.get(self.potential), self.potential)
        content = self.model_dump(mode="json", exclude_none=True)
        return tomli_w.dumps(_without_empty(content | {"frame": frame.model_dump(mode="json")}))


def read_settings(path: str | Path) -> Settings:
    """Raises InputError, naming the first key that is unknown or wrong."""
    try:
        content = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not text saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    try:
        # As JSON, strict validation takes lists for tuples but not true or "3" for numbers.
        return Settings.model_validate_json(json.dumps(content, default=str), strict=True)
    except ValidationError as error:
        # A misspelt key can make other things look wrong.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_misplaced(content) or _explain(first)}") from None


def _misplaced(content: dict[str, Any]) -> str | None:
    """In TOML, every line below a [table] belongs to that table."""
    for name, value in content.items():
        if name in Frame.model_fields:
            return f"{name} belongs under [frame]"
        if isinstance(value, dict) and (keys := sorted(value.keys() & Settings.model_fields)):
            return f"{keys[0]} belongs above the first [table], not under [{name}]"
    return None


def _explain(fault: Any) -> str:
    keys = [key for key in fault["loc"] if isinstance(key, str)]
    where = ".".join(keys)
    if fault["type"] == "value_error":
        return f"{where}: {fault['ctx']['error']}"
    if fault["type"] == "extra_forbidden":
        known = _table_of(keys[:-1]).model_fields
        listed = shorten(", ".join(known), 180, placeholder=" and more")
        hint = did_you_mean(keys[-1], known) or f"; the keys there are {listed}"
        return f"unknown key {where}{hint}"
    expected = fault["msg"].replace("an object", "a table").replace("valid ", "")
    return f"{where} = {json.dumps(fault['input'])[:60]}: {expected}"


def _table_of(keys: Sequence[str]) -> type[BaseModel]:
    if keys[:1] == ["joined"]:
        return _table_of(keys[2:]) if keys[2:] else FileSettings
    tables: dict[str, type[BaseModel]] = {"frame": Frame, "columns": ColumnChoice, "limits": Limit}
    tables["velocities"] = VelocityConvention
    return tables[keys[0]] if keys else Settings


def _without_empty(settings: dict[str, Any]) -> dict[str, Any]:
    if "joined" in settings:
        settings["joined"] = {name: _without_empty(f) for name, f in settings["joined"].items()}
    return {key: value for key, value in settings.items() if value not in ([], {})}
