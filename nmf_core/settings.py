"""The settings of one fit and of a whole store, and the TOML file that states them."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, Literal, Protocol

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from nmf_core.catalog.sample_settings import (
    ColumnChoice,
    FileSettings,
    Limit,
    SampleSettings,
    VelocityConvention,
)
from nmf_core.channels.corrections import PARAMETERS, Parameter
from nmf_core.channels.measurements import ERROR_FLOOR
from nmf_core.columns import SYMBOLS
from nmf_core.errors import InputError, did_you_mean
from nmf_core.limits import PAPERS_CHANNEL_COUNT
from nmf_core.orbits.conventions import (
    DEFAULT_POTENTIAL,
    POTENTIAL_SCALES,
    Frame,
    OrbitMethod,
    PotentialName,
)
from nmf_core.selection import Expression, Selection

_MAX_REFIT_CHANNELS = 20


def _known_element(symbol: str) -> str:
    if symbol not in SYMBOLS:
        raise ValueError(f"unknown element {symbol[:20]!r}{did_you_mean(symbol[:20], SYMBOLS)}")
    return symbol


def _in_order_of(known: Sequence[str]) -> AfterValidator:
    return AfterValidator(lambda chosen: tuple(name for name in known if name in chosen))


def _as_pairs(given: Any) -> Any:
    return tuple(given.items()) if isinstance(given, Mapping) else given


def _without_zeros(pairs: tuple[tuple[str, float], ...]) -> tuple[tuple[str, float], ...]:
    shifts = dict(pairs)
    return tuple((symbol, shifts[symbol]) for symbol in SYMBOLS if shifts.get(symbol))


Element = Annotated[str, AfterValidator(_known_element)]
Elements = Annotated[tuple[Element, ...], Field(min_length=1, max_length=len(SYMBOLS))]
Dex = Annotated[float, Field(ge=0, le=1)]
ZeroPoint = Annotated[float, Field(ge=-1, le=1)]


class _FitKeys(BaseModel):
    """The fields of a `Recipe` that have the same name and form in a settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: Annotated[NonNegativeInt, Field(lt=2**63)] = 0
    error_floor: Dex = ERROR_FLOOR
    added_error: Dex = 0.0
    shift: Literal["star", "global"] = "star"
    solver: Literal["varpro", "multiplicative"] = "varpro"
    detrend: Annotated[tuple[Parameter, ...], _in_order_of(PARAMETERS)] = ()

    def _fit_keys(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FitKeys.model_fields}


class _HasRecipes(Protocol):
    def recipe(self, n_channels: int | str | None, /) -> "Recipe": ...


class Recipe(_FitKeys):
    """The settings of one fit, whether it is a stored model or a refit.

    Lists are put in a fixed order, so that recipes that mean the same are equal.

    Parameters
    ----------
    selection : Selection, optional
        The training stars; by default all. No chi^2 cut is applied.
    n_channels : int
        M, from 1 to 20.
    elements : sequence of str, optional
        The symbols of the elements to fit; by default all of the store's.
    zero_points : dict or sequence of pairs
        What to subtract from an element's [X/H] in the fit, in dex.
    detrend : sequence of {"teff", "logg", "snr"}
        The parameters whose trends at fixed [Fe/H] and [Mg/Fe] are removed from the abundances.
    added_error : float
        Added to every error in quadrature before the floor, in dex.
    error_floor : float
        Smaller errors are raised to this, in dex.
    shift : {"star", "global"}
        Whether to subtract each star's own lowest abundance, or the lowest of all stars.
    solver : {"varpro", "multiplicative"}
        Converged variable projection, or the papers' multiplicative updates.
    seed : int
        The seed of the random starts.
    """

    selection: Selection | None = None
    n_channels: Annotated[int, Field(ge=1, le=_MAX_REFIT_CHANNELS)] = PAPERS_CHANNEL_COUNT
    elements: Annotated[Elements, _in_order_of(SYMBOLS)] | None = None
    zero_points: Annotated[
        tuple[tuple[Element, ZeroPoint], ...],
        Field(max_length=len(SYMBOLS)),
        BeforeValidator(_as_pairs),
        AfterValidator(_without_zeros),
    ] = ()

    @classmethod
    def of(cls, store: _HasRecipes, model: int | str | None = None) -> "Recipe":
        """Return the recipe that gives one of a store's models.

        Parameters
        ----------
        store : Store
            The store that has the model.
        model : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        Recipe
            The same as ``store.recipe(model)``.
        """
        return store.recipe(model)

    def changed(self, **fields: Any) -> "Recipe":
        """Return a copy with other values. Unlike `model_copy`, this checks them.

        Parameters
        ----------
        **fields
            The new values, by name.

        Returns
        -------
        Recipe
            The changed copy.
        """
        return Recipe(**(dict(self) | fields))


class Settings(_FitKeys, SampleSettings):
    """Every choice that decides what a store holds. The fields are the keys of a settings file.

    Besides the parameters below, it takes the keys that choose the sample, such as `cuts`,
    `elements` and `columns`, and `seed`, `error_floor`, `added_error`, `shift`, `solver` and
    `detrend` as in `Recipe`.

    Parameters
    ----------
    channels : sequence of int, optional
        The values of M to fit; by default those of 2 to 8 that the data allow.
    train_on : str, optional
        An expression for the stars that the patterns are learned on. All stars get fractions.
    fit_elements : sequence of str, optional
        Some of `elements`. Unlike those, they do not decide which stars pass the cuts.
    fit_zero_points : dict
        Subtracted in the fit only, in dex. The cuts and the stored [X/H] are without them.
    orbits : str
        The method of the orbits: "integrate" by default, or "staeckel".
    potential : str
        The potential's name. A store records "custom" for one that was passed to `precompute`.
    orbit_errors : bool
        Whether to give every star errors on its orbit, which takes 100 times as long.
    frame : Frame
        The Sun's position and motion.
    """

    channels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None = None
    train_on: str | None = None
    fit_elements: Elements | None = None
    fit_zero_points: dict[Element, ZeroPoint] = Field(default_factory=dict)
    orbits: OrbitMethod = "integrate"
    potential: PotentialName | Literal["custom"] = DEFAULT_POTENTIAL
    orbit_errors: bool = False
    frame: Frame = Frame()

    def recipe(self, n_channels: int = PAPERS_CHANNEL_COUNT) -> Recipe:
        """Return the recipe with which these settings fit one model.

        Parameters
        ----------
        n_channels : int
            The model's M.

        Returns
        -------
        Recipe
            With `train_on`, `fit_elements` and `fit_zero_points` under the recipe's names.
        """
        recipe = Recipe(
            **self._fit_keys(),
            selection=Expression(expression=self.train_on) if self.train_on else None,
            elements=self.fit_elements,
            zero_points=tuple(self.fit_zero_points.items()),
        )
        # Not validated, since _MAX_REFIT_CHANNELS limits refits only.
        return recipe.model_copy(update={"n_channels": n_channels})

    def with_recipe(self, recipe: Recipe) -> "Settings":
        """Return these settings, changed to fit only the model of `recipe`.

        Parameters
        ----------
        recipe : Recipe
            Its selection must use measured columns only, as `train_on` must.

        Returns
        -------
        Settings
            The changed copy.
        """
        renamed = {
            "channels": (recipe.n_channels,),
            "train_on": recipe.selection.text() if recipe.selection else None,
            "fit_elements": recipe.elements,
            "fit_zero_points": dict(recipe.zero_points),
        }
        return self.model_copy(update=recipe._fit_keys() | renamed)

    def to_toml(self) -> str:
        """Return these settings as the text of a settings file.

        Returns
        -------
        str
            TOML that also states the defaults, since a later release may change them.
        """
        frame = self.frame.with_scales(POTENTIAL_SCALES.get(self.potential), self.potential)
        content = self.model_dump(mode="json", exclude_none=True)
        return tomli_w.dumps(_without_empty(content | {"frame": frame.model_dump(mode="json")}))


def read_settings(path: str | Path) -> Settings:
    """Read a settings file.

    Parameters
    ----------
    path : str or Path
        A TOML file.

    Returns
    -------
    Settings
        With the default of every key that the file leaves out.

    Raises
    ------
    InputError
        If the file cannot be read. It names the first key that is unknown or wrong.
    """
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
        raise InputError(
            f"{path}: {_misplaced(content) or _explain(_first_fault(error))}"
        ) from None


def changed_settings(settings: Settings, keys: Mapping[str, Any]) -> Settings:
    """Return a copy with other values, or raise an InputError that names the first wrong key."""
    if isinstance(keys.get("channels"), int):
        keys = {**keys, "channels": (keys["channels"],)}
    try:
        return Settings(**(dict(settings) | dict(keys)))
    except ValidationError as error:
        raise InputError(_explain(_first_fault(error))) from None


def _first_fault(error: ValidationError) -> Any:
    """Prefer a misspelt key, which can make other things look wrong."""
    return min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")


def _misplaced(content: dict[str, Any]) -> str | None:
    """Describe a key that stands in the wrong TOML table, if there is one."""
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
    return f"{where} = {json.dumps(fault['input'], default=str)[:60]}: {expected}"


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
