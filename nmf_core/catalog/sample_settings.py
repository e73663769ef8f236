"""The settings that decide which stars and columns a sample has."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    field_validator,
    model_validator,
)

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog.abundance_scales import DEFAULT_SOLAR_SCALE, SolarScale
from nmf_core.catalog.quantities import SCALES, AbundanceScale, mappable_names
from nmf_core.catalog.surveys import SURVEYS
from nmf_core.columns import SYMBOLS
from nmf_core.errors import InputError, did_you_mean
from nmf_core.sky import MAX_MATCH_RADIUS

CutSet = Literal["paper2", "paper1", "none"]
DistanceSource = Literal["r_med_geo", "distance", "r_med_photogeo", "r_est", "parallax"]

_ORIGINS = ("column", "ignore", "value", "mean_of", "between")
_Bits = list[Annotated[int, Field(ge=0, le=62)]]
_Pair = Annotated[list[str], Field(min_length=2, max_length=2)]


class SettingsTable(BaseModel):
    """A table of the settings file: frozen, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Limit(SettingsTable):
    """A range that a column's values must lie in. Both ends are exclusive, and optional."""

    above: float | None = None
    below: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _says_which_end(cls, given: Any) -> Any:
        if not isinstance(given, dict | cls):
            raise ValueError("expected { above = ..., below = ... }, or {} for no cut")
        return given

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"nothing is above {self.above:g} and below {self.below:g}")
        return self

    @property
    def cuts(self) -> bool:
        """Whether either end is set."""
        return self.above is not None or self.below is not None

    def passes(self, values: Floats) -> Mask:
        """Test `values` in their own precision, so that 0.3 is on the limit 0.3 in any format."""
        low = -np.inf if self.above is None else self.above
        high = np.inf if self.below is None else self.below
        with np.errstate(over="ignore"):
            return (values > values.dtype.type(low)) & (values < values.dtype.type(high))

    def describe(self, label: str, unit: str = "") -> str:
        """Return the limit as text, such as "4500 < Teff < 5300 K"."""
        if self.below is None:
            return f"{label} > {self.above:g} {unit}".strip()
        start = "" if self.above is None else f"{self.above:g} < "
        return f"{start}{label} < {self.below:g} {unit}".strip()


class ColumnChoice(SettingsTable):
    """Where one of our columns comes from. A name alone is short for `column`; false, `ignore`."""

    column: str | None = None
    unit: str | None = None
    ignore: Literal[True] | None = None
    bits: _Bits | None = None
    """Of a column of flags, the bits that count, from 0."""
    # The rest are for errors.
    value: Annotated[float, Field(gt=0)] | None = None
    """The same for every star."""
    mean_of: _Pair | None = None
    """The columns of the lower and the upper error."""
    between: _Pair | None = None
    """The columns of the 16th and 84th percentiles."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if given is False:
            return {"ignore": True}
        if isinstance(given, int | float):
            raise ValueError("expected a column's name in quotes, false, or { value = ... }")
        return {"column": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        given = sum(getattr(self, origin) is not None for origin in _ORIGINS)
        if given > 1 or not (given or self.unit or self.bits is not None):
            raise ValueError(
                "give one of column, value, mean_of and between, or a unit or bits alone"
            )
        return self

    @property
    def named(self) -> list[str]:
        """The names of the file's columns that the choice uses."""
        return [self.column] if self.column is not None else self.mean_of or self.between or []


class VelocityConvention(SettingsTable):
    """What a table means by its U, V and W."""

    u_toward: Literal["centre", "anticentre"]
    relative_to: Literal["sun", "lsr"]
    sun_uvw: tuple[float, float, float] | None = None
    """The Sun's motion that the table's authors added, in km/s, with U toward the centre."""

    @field_validator("u_toward", "relative_to", mode="before")
    @classmethod
    def _in_any_spelling(cls, given: Any) -> Any:
        if isinstance(given, str):
            return given.lower().replace("center", "centre").replace("-", "")
        return given

    @model_validator(mode="after")
    def _has_a_use_for_the_suns_motion(self) -> Self:
        if self.sun_uvw and self.relative_to == "sun":
            raise ValueError('sun_uvw is for relative_to = "lsr"')
        return self


class FileSettings(SettingsTable):
    """How one file is read."""

    survey: str = "auto"
    carry: tuple[str, ...] = ()
    """Further columns to keep in the store."""
    columns: dict[str, ColumnChoice] = {}
    """By our name."""
    limits: dict[str, Limit] = {}
    """By our name or the file's. Each replaces the papers' cut of that name, or adds one."""
    velocities: VelocityConvention | None = None
    """Without it, the file's U, V and W are not used."""
    match_radius: Annotated[float, Field(gt=0, le=MAX_MATCH_RADIUS)] | None = None
    """In arcsec. A joined file that has one is matched by position."""

    @field_validator("survey")
    @classmethod
    def _is_known(cls, survey: str) -> str:
        known = ["auto", "none", *SURVEYS]
        if survey not in known:
            raise ValueError(f"expected one of {', '.join(known)}, not {survey!r}")
        return survey

    @field_validator("columns")
    @classmethod
    def _are_ours(cls, columns: dict[str, ColumnChoice]) -> dict[str, ColumnChoice]:
        _refuse_unknown(columns, mappable_names())
        for name, choice in columns.items():
            if not name.startswith("e_") and (choice.value or choice.mean_of or choice.between):
                raise ValueError(f"{name} is not an error, so it takes a column and a unit only")
            if choice.bits is not None and name != "flag_bad" and not name.endswith("_flags"):
                raise ValueError(f"{name} is not a column of flags, so it takes no bits")
            if twins := [twin for twin in _on_other_scales(name) if twin in columns]:
                raise ValueError(f"give {twins[0]} or {name}, not both")
        return columns


class SampleSettings(FileSettings):
    """Every choice that decides which stars and columns a sample has.

    Parameters
    ----------
    cuts : {"paper2", "paper1", "none"}, optional
        Whose quality cuts to apply.
    cut_bad_stars : bool, optional
        Whether to remove stars that the survey marks as bad. By default the papers' cuts do so for
        APOGEE and GALAH.
    elements : sequence of str, optional
        The elements to fit. The default is those of the papers' 16 that the catalogue has.
    max_missing : int, optional
        How many fitted elements a star may lack. The default is none, or any number without cuts.
    flag_bits : list of int, optional
        The bits of an element's flags, counted from 0, that make its value missing. The default is
        all.
    bare_symbols : {"h", "fe", "logeps"}, optional
        Whether columns named only Mg, Ca and so on hold [X/H], [X/Fe] or log epsilon. By default
        their values decide, if they can.
    solar_scale : {"asplund2009", "asplund2021", "grevesse2007"}, optional
        The Sun's abundances, with which log epsilon is converted to [X/H].
    ions_over : {"Fe I", "Fe II"}, optional
        The iron that a ratio such as [Ti II/Fe] is relative to, in a table that has both.
    missing_error : float, optional
        The error, in dex, of every abundance that has none.
    min_parallax_snr : float, optional
        A distance inferred from a parallax of fewer times its error is not used. 0 uses all.
    distances : sequence of str, optional
        The sources of distance, in order of preference.
    zero_points : dict of float, optional
        What to subtract from an element's [X/H], in dex, or from "parallax", in mas.
    error_floors : dict of float, optional
        The smallest error of each element, in dex.
    survey : str, optional
        The survey whose layout the main catalogue has, or "auto" or "none".
    carry : sequence of str, optional
        Further columns to keep in the store.
    columns : dict, optional
        The source of each standard column, as under ``[columns]`` in a settings file.
    limits : dict, optional
        The values `above` and `below` which a column must lie. Each replaces the papers' cut of
        that name, or adds one.
    velocities : dict, optional
        What the catalogue means by U, V and W. Without this, they are not used.
    match_radius : float, optional
        Joined files that share no survey's id with the catalogue are matched by position, within
        this many arcsec.
    joined : dict, optional
        For each joined file's name, its own `survey`, `carry`, `columns`, `limits`, `velocities`
        and `match_radius`, which matches it by position whatever ids it has.
    """

    cuts: CutSet = "paper2"
    cut_bad_stars: bool | None = None
    elements: tuple[str, ...] | None = None
    max_missing: NonNegativeInt | None = None
    flag_bits: _Bits | None = None
    bare_symbols: AbundanceScale | None = None
    solar_scale: SolarScale = DEFAULT_SOLAR_SCALE
    ions_over: Literal["Fe I", "Fe II"] = "Fe I"
    missing_error: Annotated[float, Field(gt=0, lt=1)] | None = None
    min_parallax_snr: Annotated[float, Field(ge=0)] = 2.0
    distances: Annotated[tuple[DistanceSource, ...], Field(min_length=1)] | None = None
    zero_points: dict[str, Annotated[float, Field(ge=-1, le=1)]] = {}
    error_floors: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    joined: dict[str, FileSettings] = {}

    @field_validator("zero_points")
    @classmethod
    def _shift_known_columns(cls, zero_points: dict[str, float]) -> dict[str, float]:
        _refuse_unknown(zero_points, [*SYMBOLS, "parallax"])
        return zero_points

    @field_validator("error_floors")
    @classmethod
    def _floor_elements(cls, floors: dict[str, float]) -> dict[str, float]:
        _refuse_unknown(floors, SYMBOLS)
        return floors

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return these settings with some of them changed, and checked as a settings file is.

        Parameters
        ----------
        changes : dict
            Values by setting, with dots between a setting's keys, as in
            ``{"columns.distance.unit": "pc", "columns.age": False}``. None removes a setting. A
            choice for a column replaces any earlier one that it contradicts.

        Returns
        -------
        SampleSettings

        Raises
        ------
        InputError
            If a key is unknown or a value is wrong.
        """
        content = self.model_dump(mode="json", exclude_defaults=True)
        for setting, value in changes.items():
            *tables, key = path = setting.split(".")
            if path[0] == "columns" and len(path) > 1 and value is not None:
                _make_room(content.setdefault("columns", {}), path[1:], value)
            table = content
            for name in tables:
                if not isinstance(table.get(name), dict):
                    table[name] = {}
                table = table[name]
            table[key] = value
            if value is None:
                del table[key]
        columns = content.get("columns")
        if isinstance(columns, dict):
            content["columns"] = {name: choice for name, choice in columns.items() if choice != {}}
        try:
            return self.model_validate_json(json.dumps(content), strict=True)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"{'.'.join(map(str, fault['loc']))}: {cause}") from None


def _on_other_scales(name: str) -> list[str]:
    """Return mg_fe and mg_logeps for mg_h, and likewise for its error, flags and limits."""
    if not (match := re.fullmatch(r"((?:e_)?[a-z]+)_(h|fe|logeps)(_flags|_limit)?", name)):
        return []
    return [f"{match[1]}_{scale}{match[3] or ''}" for scale in SCALES if scale != match[2]]


def _make_room(columns: dict[str, Any], path: list[str], value: Any) -> None:
    """Remove the choices under [columns] that a new one, at `path`, contradicts."""
    name, part = path[0], "".join(path[1:2])
    for twin in _on_other_scales(name):
        columns.pop(twin, None)
    if part in ("", *_ORIGINS):
        columns.pop(name, None)
        for other, choice in list(columns.items()):
            if isinstance(value, str) and choice in (value, {"column": value}):
                del columns[other]
    elif isinstance(columns.get(name), str):
        columns[name] = {"column": columns[name]}
    elif isinstance(columns.get(name), dict):
        columns[name].pop("ignore", None)


def _refuse_unknown(keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown key {key!r}{did_you_mean(key, known)}")
