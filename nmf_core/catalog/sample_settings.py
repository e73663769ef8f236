"""The settings that decide which stars and columns a sample has."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator, model_validator

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog.quantities import mappable_names
from nmf_core.catalog.surveys import SURVEYS
from nmf_core.columns import SYMBOLS
from nmf_core.errors import did_you_mean
from nmf_core.sky import MAX_MATCH_RADIUS

CutSet = Literal["paper2", "paper1", "none"]
DistanceSource = Literal["r_med_geo", "distance", "r_med_photogeo", "r_est", "parallax"]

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
        origins = [self.column, self.ignore, self.value, self.mean_of, self.between]
        given = sum(origin is not None for origin in origins)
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
            if "_fe" in name.removeprefix("e_") and name.replace("_fe", "_h") in columns:
                raise ValueError(f"give {name} or {name.replace('_fe', '_h')}, not both")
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


def _refuse_unknown(keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown key {key!r}{did_you_mean(key, known)}")
