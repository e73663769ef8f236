"""One fitted model of a store's stars, and the columns that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import Measurements
from nmf_core.columns import abundance_column, describe, error_column, fraction_columns
from nmf_core.errors import InputError
from nmf_core.store.manifest import ModelSummary

if TYPE_CHECKING:
    from nmf_core.channels.coefficients import Projection


Getters = dict[str, Callable[[], Floats]]


def star_columns(stars: pd.DataFrame) -> Getters:
    """Return a function for each numeric column, stored or derived, that computes it."""
    getters: Getters = {
        name: stars[name].to_numpy for name in stars.select_dtypes(["float32", "float64"]).columns
    }
    for name in stars.select_dtypes("integer").columns:
        getters[name] = partial(stars[name].to_numpy, np.float64, na_value=np.nan)
    if "z" in getters:
        getters["abs_z"] = lambda: np.abs(getters["z"]())
    for name in [name for name in stars.columns if describe(name).topic == "[X/H]"]:
        if name != "fe_h" and "fe_h" in stars:
            ratio = name.removesuffix("_h") + "_fe"
            getters[ratio] = partial(difference, getters[name], getters["fe_h"])
    return getters


def difference(first: Callable[[], Floats], second: Callable[[], Floats]) -> Floats:
    """Return one column minus another."""
    return first() - second()


def measurements(stars: pd.DataFrame, elements: Sequence[str]) -> Measurements:
    """Return the [X/H] and errors of these elements from a table of stars."""
    values, errors = (
        [stars[name(element)].to_numpy() for element in elements]
        for name in (abundance_column, error_column)
    )
    return Measurements.of_columns(values, errors, tuple(elements))


class Unfitted:
    """The stars before any fit, as a source of columns for selecting the training stars."""

    def __init__(self, stars: pd.DataFrame) -> None:
        self.stars = stars
        self._getters = star_columns(stars)

    def __len__(self) -> int:
        return len(self.stars)

    def resolve(self, n_channels: int | str | None) -> int:
        """Return a placeholder, since there is no model yet."""
        return 0

    def column_names(self, n_channels: int | str | None) -> list[str]:
        """List the columns, and a model's too, so that those are refused for the right reason."""
        abundances = [name for name in self._getters if describe(name).topic == "[X/H]"]
        generated = [f"{name}_{kind}" for name in abundances for kind in ("model", "resid")]
        fractions = [f"f{number}" for number in range(1, 100)]
        return [*self._getters, *generated, *fractions, "chi2", "chi2_red", "amplitude", "offset"]

    def column(self, name: str, n_channels: int | str | None = None) -> Floats:
        """Return a measured column; raise an InputError for one that needs a fit."""
        if name not in self._getters:
            _refuse(name)
        return self._getters[name]()

    def groups(self, n_channels: int | str, k: int, chi2_max: float) -> NoReturn:
        """Raise an InputError, since groups need a fit."""
        _refuse("a group")


def _refuse(name: str) -> NoReturn:
    raise InputError(
        f"Settings cannot choose the training stars by {name}, which exists only after a fit; "
        "choose them by measured columns or by id."
    )


Model = int | str
"""The M of a stored model, or the key of a refit."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model's summary, its patterns, and its fit to each star."""

    summary: ModelSummary
    fits: pd.DataFrame
    """f1..fM, chi2, chi2_red, amplitude and offset of every star."""
    patterns: pd.DataFrame
    """A column `channel`, then one for each element."""
    cache: dict[str, object] = field(default_factory=dict, init=False, repr=False)
    """What the store has worked out for this model."""

    def columns(self, stars: pd.DataFrame, measured: Getters) -> Getters:
        """Return a function for each column: the model's own, and the `measured` ones."""
        getters: Getters = {name: self.fits[name].to_numpy for name in self.fits.columns}
        getters |= measured
        for element in self.patterns.columns.drop("channel"):
            name = abundance_column(element)
            generated = getters[f"{name}_model"] = partial(self._generated, element, stars)
            getters[f"{name}_resid"] = partial(difference, measured[name], generated)
        return getters

    def _generated(self, element: str, stars: pd.DataFrame) -> Floats:
        """Return the model's [X/H] with the corrections put back; NaN where none was measured."""
        fits = self.fits
        shares = zip(self.patterns["channel"], self.patterns[element], strict=True)
        mixture = sum(fits[channel].to_numpy() * share for channel, share in shares)
        generated = np.asarray(fits["offset"].to_numpy() + fits["amplitude"].to_numpy() * mixture)
        generated += self.summary.corrections.subtracted([element], stars)[..., 0]
        generated[np.isnan(stars[abundance_column(element)].to_numpy())] = np.nan
        return generated


def fit_table(fit: "Projection") -> pd.DataFrame:
    """Return a model's `fits`. A star with a withheld fraction loses all, and keeps its chi^2.

    Groups, means and colours need fractions that sum to 1, so a store holds all or none.
    """
    amplitude, fractions = fit.coefficients.sum(axis=1), fit.fractions
    if fit.withheld is not None and fit.withheld.any():
        fractions = np.where(fit.withheld.any(axis=1, keepdims=True), np.nan, fractions)
    columns = dict(zip(fraction_columns(fractions.shape[1]), fractions.T, strict=True))
    columns |= {"chi2": fit.chi2, "chi2_red": fit.chi2_red}
    columns |= {"amplitude": amplitude, "offset": fit.offset}
    # A star that lies below a global shift has no fractions, and so no fit at all.
    fitted = amplitude > 0
    fits = {name: np.where(fitted, v, np.nan).astype(np.float32) for name, v in columns.items()}
    return pd.DataFrame(fits, copy=False)


def withheld_notes(
    stars: pd.DataFrame, elements: Sequence[str], fits: Mapping[int, pd.DataFrame]
) -> list[str]:
    """Say how many stars lose their fractions at each M, and which elements they lack most."""
    withheld = {m: table["f1"].isna() & table["chi2"].notna() for m, table in fits.items()}
    counts = [f"{lost.sum():,} at M={m}" for m, lost in withheld.items() if lost.any()]
    if not counts:
        return []
    rows = np.logical_or.reduce(list(withheld.values()))
    lacking = pd.Series({x: stars[abundance_column(x)][rows].isna().sum() for x in elements})
    commonest = ", ".join(f"{x} ({n:,})" for x, n in lacking[lacking > 0].nlargest(3).items())
    return [
        f"Stars whose elements cannot constrain their fractions, which are withheld: "
        f"{', '.join(counts)}. They most often lack {commonest}. A fit without those elements "
        "can place them."
    ]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Stars as a model's fit saw them: corrected, but not yet shifted. NaN where missing."""

    elements: tuple[str, ...]
    abundances: Floats
    """[X/H], (stars, elements), less the zero points and trends."""
    sigma: Floats
    """With the added error and the floor."""

    @property
    def measurements(self) -> Measurements:
        """These stars as `Measurements`."""
        return Measurements.of(self.abundances, self.sigma, self.elements)
