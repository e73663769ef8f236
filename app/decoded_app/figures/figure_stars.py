"""The stars that a figure is drawn from, and whether a plot's stars are like the others."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from decoded_app.charts.chart import AxisSpec, Chart
from decoded_app.charts.colours import channel_colours
from decoded_app.dataset import Dataset
from decoded_app.state.snapshot import Snapshot
from nmf_core.analysis import compare_subsets, element_table, peak_scaled
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe, error_column
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent
from nmf_core.selection import FORMULA, column_values
from nmf_core.store import Model, Store
from nmf_core.trust import PatternBands

FRACTIONS = "f1"
"""Stands for all fractions among the columns that a plot needs: a star has all of them or none."""

_MATCHING = ("fe_h", "mg_fe")
_MIN_SHARE_LACKING = 0.05
"""If a smaller share of the stars lacks a value, the others are representative."""
_MIN_EFFECT, _MIN_SIGNIFICANCE = 0.2, 4
"""A difference counts if it is this share of the stars' scatter, and this many standard errors."""
_MAX_COMPARED = 20_000


class MissingDataError(InputError):
    """The store lacks data that a second file, joined to its catalogue, could supply."""


@dataclass(frozen=True)
class Stars:
    """Some rows of a store, whose columns are read under a visitor's choice of model."""

    choices: Snapshot
    rows: Integers
    progress: Progress = silent
    allow_draft: bool = False
    """Whether the figure may leave out a slow part, and return a draft."""
    _columns: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        """Return a column, or raise an InputError that says what the store lacks."""
        if name not in self._columns:
            if not self.has(name):
                raise _missing_column(name)
            self._columns[name] = self.column(name, self.model)
        return self._columns[name]

    @property
    def dataset(self) -> Dataset:
        """The store with its caches."""
        return self.choices.dataset

    @property
    def store(self) -> Store:
        """The store, with the visitor's refits."""
        return self.choices.store

    @property
    def model(self) -> Model:
        """The chosen M, or the name of the chosen refit."""
        return self.choices.model

    def column(self, name: str, model: Model) -> Floats:
        """Return a column under any model, with NaN for orbits that the choices do not trust."""
        self.require_some()
        values = column_values(self.dataset, name, model)
        if (trusted := self.choices.trusted_orbits) is not None and is_orbital(name):
            values = np.where(self.dataset.mask(model, np.inf, trusted), values, np.nan)
        return values if self.rows is self._all_rows else values.take(self.rows)

    def require_some(self) -> None:
        """Raise an InputError that says why, if there are no stars."""
        if not len(self):
            raise InputError(self.dataset.why_none(self.model, self.choices.selection))

    def require_fractions(self) -> None:
        """Raise an InputError if no star has fractions, and so none has residuals either."""
        if not np.isfinite(self[FRACTIONS]).any():
            raise InputError(
                "These stars have no generated abundances or residuals, because they lack too "
                "many elements to be given fractions."
            )

    def require(self, *names: str) -> None:
        """Raise an InputError that names the first of these columns that none of the stars has."""
        for name in names:
            if not np.isfinite(self[name]).any():
                what = "an orbit" if is_orbital(name) else f"a value of {self.choices.symbol(name)}"
                what = "an age" if name == "age" else what
                raise InputError(f"None of these stars has {what}.")

    def has(self, name: str) -> bool:
        """Return whether a column is available."""
        return name in self._available or name.startswith(FORMULA)

    def where(self, kept: Mask, which: str) -> "Stars":
        """Keep the masked stars. `which` ends the error "None of these stars ..." if none is."""
        if not kept.any():
            raise InputError(f"None of these stars {which}.")
        return self.take(np.flatnonzero(kept))

    def take(self, places: Integers) -> "Stars":
        """Return the stars at these positions among these stars."""
        return self.at_rows(self.rows[places])

    def at_rows(self, rows: Integers) -> "Stars":
        """Return the stars in these rows of the store."""
        return replace(self, rows=rows, _columns={})

    def whole_store(self) -> "Stars":
        """Return all stars, whatever the selection and the χ² cut."""
        return self.at_rows(self._all_rows)

    @property
    def _all_rows(self) -> Integers:
        return self.dataset.rows(self.model, np.inf, None)

    @property
    def ids(self) -> NDArray[np.object_]:
        """The stars' identifiers."""
        return self.dataset.star_ids(self.rows)

    def ids_by_row(self, kept: Mask | Integers | slice = slice(None)) -> dict[int, str]:
        """Return the ids of some of these stars by their rows in the store, as `Points` takes."""
        rows = self.rows[kept]
        return dict(zip(rows.tolist(), self.dataset.star_ids(rows), strict=True))

    @cached_property
    def _available(self) -> set[str]:
        return set(self.dataset.column_names(self.model))

    @property
    def channels(self) -> list[str]:
        """The model's channels, "f1" and so on."""
        return self.store.channels(self.model)

    @property
    def fractions(self) -> dict[str, Floats]:
        """The fractions by channel."""
        return {channel: self[channel] for channel in self.channels}

    @cached_property
    def peak_fractions(self) -> dict[str, Floats]:
        """The fractions if each pattern peaked at 1, where the stored ones sum to 1."""
        return peak_scaled(self.fractions, self.store.patterns(self.model))

    def channels_named(self, names: Collection[str]) -> list[str]:
        """Return the channels, such as "f1", whose suggested name is among these."""
        pairs = zip(self.channels, self.suggested_names, strict=True)
        return [channel for channel, name in pairs if name in names]

    @property
    def suggested_names(self) -> list[str]:
        """The channels' suggested names, such as "SN Ia", whatever the visitor calls them."""
        return self.store.names(self.model)

    @cached_property
    def colours(self) -> Mapping[str, str]:
        """The colour of each channel."""
        return dict(zip(self.channels, channel_colours(self.suggested_names), strict=True))

    @property
    def groups(self) -> Integers:
        """Each star's k-means group."""
        self.require_some()
        choices = self.choices
        labels = self.dataset.groups(choices.model, choices.k, choices.chi2_max).labels
        return np.asarray(labels.take(self.rows))

    @property
    def elements(self) -> list[str]:
        """The elements of the model."""
        return list(self.store.patterns(self.model).columns)

    def bands(self, *models: Model) -> dict[Model, PatternBands | None]:
        """Return the models' error bands. A draft leaves out those that are not computed yet.

        They can take half a minute, so a figure that calls this has no `Figure.work`.
        """
        wanted = (m for m in models if not self.allow_draft or self.dataset.knows_bands(m))
        return {model: self.dataset.bands(model, self.progress) for model in wanted}

    def training_size(self, model: Model) -> int:
        """Return the number of stars that a model was learned on."""
        summary = self.store.summary(model)
        return summary.training_stars or summary.stars

    def by_element(self, name: str) -> dict[str, Floats]:
        """Return a column for each element, from a template such as "e_{}_h"."""
        return element_table(self.__getitem__, self.elements, name)

    @property
    def sigma(self) -> dict[str, Floats]:
        """The errors by element, as the model's fit used them."""
        widened = self.store.summary(self.model).corrections.widened
        errors = ((x, self.column(error_column(x), self.model)) for x in self.elements)
        return {x: np.maximum(widened(error), self.error_floor) for x, error in errors}

    @property
    def trust_arguments(self) -> tuple[Store, Model, Integers]:
        """The store, the model and the rows, as the functions of `nmf_core.trust` take them."""
        self.require_some()
        return self.store, self.model, self.rows

    def subset(self, name: str, cut: bool = True) -> Mask:
        """Return a mask over the whole store, of a named subset or, for "", of the selection."""
        choices = self.choices
        subsets = {subset.name: subset.selection for subset in choices.subsets}
        selection = subsets.get(name) if name else choices.selection
        if selection is None and name:
            raise InputError(f"There is no longer a subset called {name}: choose another.")
        if selection is None:
            raise InputError("Select some stars, or choose a subset, to set against the others.")
        return self.dataset.mask(choices.model, choices.chi2_max if cut else np.inf, selection)

    @property
    def error_floor(self) -> float:
        """The smallest error that the model's fit allowed, in dex."""
        return self.store.recipe(self.model).error_floor

    def label(self, name: str) -> str:
        """Return a column's label, with the visitor's names for the channels."""
        return self.choices.label(name)

    def axis(self, name: str) -> AxisSpec:
        """Return the usual axis for a column."""
        return AxisSpec(self.label(name), describe(name).log)


def is_orbital(name: str) -> bool:
    """Return whether only stars with an orbit have this column."""
    return describe(name).topic in ("Orbit", "Position and velocity")


def flag_unrepresentative(chart: Chart, stars: Stars) -> Chart:
    """Mark each plot whose stars differ from those that lack its columns, and note how."""
    notes: dict[bytes, str] = {}
    plots = []
    for plot in chart.plots:
        count = plot.count
        if count and count.columns and any(count.stars):
            present, partial = _having_columns(stars, count.columns)
            # Many columns, such as all those of an orbit, belong to the same stars.
            key = np.packbits(present).tobytes()
            if key not in notes:
                notes[key] = _difference(stars, present, partial)
            count = replace(count, unlike_rest=bool(notes[key]))
        plots.append(replace(plot, count=count))
    return replace(chart, plots=plots, notes=[*chart.notes, *filter(None, notes.values())])


def difference_note(stars: Stars, *columns: str) -> str:
    """Say how the stars that have these columns differ from the rest; "" if they do not."""
    return _difference(stars, *_having_columns(stars, columns))


def _missing_column(name: str) -> InputError:
    if is_orbital(name):
        return MissingDataError(
            "This store has no orbits, which need parallaxes, proper motions and radial velocities."
        )
    if name == "age":
        return MissingDataError("This store has no ages.")
    label = describe(name).label
    return InputError(f"This store has no {label}: its catalogue would need the column {name}.")


def _having_columns(stars: Stars, columns: Sequence[str]) -> tuple[Mask, list[str]]:
    """Return which stars have every column, and the columns that many stars lack."""
    present = {name: np.isfinite(stars[name]) for name in columns}
    enough = (1 - _MIN_SHARE_LACKING / len(present)) * len(stars)
    partial = [name for name, has in present.items() if np.count_nonzero(has) <= enough]
    return np.logical_and.reduce(list(present.values())), partial


def _difference(stars: Stars, present: Mask, partial: list[str]) -> str:
    having = int(np.count_nonzero(present))
    if len(stars) - having < _MIN_SHARE_LACKING * len(stars):
        return ""
    sides = (np.flatnonzero(side) for side in (present, ~present))
    places = np.concatenate([side[:: 1 + len(side) // _MAX_COMPARED] for side in sides])
    few, first = stars.take(places), present[places]
    chemistry = {name: few[name] for name in _MATCHING if few.has(name)}
    matched = len(chemistry) == len(_MATCHING) and _largest_difference(
        stars, few.fractions, first, chemistry
    )
    overall = _largest_difference(
        stars, chemistry if matched else chemistry | few.fractions, first, None
    )
    clauses = [f"at the same [Fe/H] and [Mg/Fe], {matched}"] if matched else []
    clauses += [overall] if overall else []
    if not clauses:
        return ""
    words = {"age": "an age", "e_age": "an age error"}
    words |= dict.fromkeys(stars.channels, "fractions")
    words |= {name: "an orbit" for name in partial if is_orbital(name)}
    needs = dict.fromkeys(words.get(name) or stars.choices.symbol(name) for name in partial)
    return (
        f"The {having:,} stars with {' and '.join(needs)} are unlike the other "
        f"{len(stars) - having:,}: {'; overall, '.join(clauses)}."
    )


def _largest_difference(
    stars: Stars, columns: dict[str, Floats], first: Mask, match: dict[str, Floats] | None
) -> str:
    """Describe the largest clear difference between `first` and the other stars, if any."""
    with suppress(InputError):  # either side may be too small to tell
        table = compare_subsets(columns, first, ~first, match=match).table
        significant = table["difference"].abs() > _MIN_SIGNIFICANCE * table["difference_error"]
        for row in table[significant & (table["effect"].abs() > _MIN_EFFECT)].to_dict("records"):
            means = f"{row['mean_first']:z.2f} against {row['mean_second']:z.2f}"
            return f"their mean {stars.choices.symbol(row['name'])} is {means}"
    return ""
