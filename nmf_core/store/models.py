"""One model of a store's stars, stored or refitted."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import Measurements
from nmf_core.columns import abundance_column
from nmf_core.store.manifest import ModelSummary
from nmf_core.store.stars import Getters, difference

Model = int | str
"""The M of a stored model, or the key of a refit."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    summary: ModelSummary
    fits: pd.DataFrame
    """f1..fM, chi2, chi2_red, amplitude and offset of every star."""
    patterns: pd.DataFrame
    """A column `channel`, then one for each element."""

    def columns(self, stars: pd.DataFrame, measured: Getters) -> Getters:
        """The model's own columns around those of the stars."""
        getters: Getters = {name: self.fits[name].to_numpy for name in self.fits.columns}
        getters |= measured
        for element in self.patterns.columns.drop("channel"):
            name = abundance_column(element)
            generated = getters[f"{name}_model"] = partial(self._generated, element, stars)
            getters[f"{name}_resid"] = partial(difference, measured[name], generated)
        return getters

    def _generated(self, element: str, stars: pd.DataFrame) -> Floats:
        """With the corrections put back, so that it compares with the measured [X/H]."""
        fits = self.fits
        shares = zip(self.patterns["channel"], self.patterns[element], strict=True)
        mixture = sum(fits[channel].to_numpy() * share for channel, share in shares)
        generated = np.asarray(fits["offset"].to_numpy() + fits["amplitude"].to_numpy() * mixture)
        generated += self.summary.corrections.subtracted([element], stars)[..., 0]
        return generated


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
        return Measurements.of(self.abundances, self.sigma, self.elements)
