"""The columns that do not depend on a model, and selections on them alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import Measurements
from nmf_core.columns import abundance_column, describe, error_column
from nmf_core.errors import InputError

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
