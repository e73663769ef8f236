"""What the linked views have in common: their stars, their colours and what is drawn over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from math import log10
from threading import Lock
from typing import Any, Concatenate, ParamSpec, TypeVar, cast
from weakref import WeakKeyDictionary

import colorcet
import numpy as np
from bokeh.palettes import Cividis256, Plasma256, Turbo256, Viridis256, interp_palette
from cachetools import LRUCache

from decoded_app.charts.colours import (
    SUBSET_COLOURS,
    UPLOAD_COLOURS,
    ColourBar,
    Scale,
    central_range,
    channel_colours,
    palette_scale,
    rgb_table,
)
from decoded_app.dataset import Dataset, logarithm
from decoded_app.explore.aggregation import exact_step
from decoded_app.state.snapshot import Part, Snapshot
from decoded_app.state.uploads import Upload
from decoded_app.state.view_spec import ViewAxis, plausible_limits
from decoded_app.state.view_state import BLEND, COLUMN, DENSITY, DIFFERENCE, DOMINANT, ONE_CHANNEL
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe
from nmf_core.selection import FORMULA, AllOf, Selection, Source
from nmf_core.store import Model

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_COLOUR_STEPS = 60
"""With four levels of fading, a picture then has under 256 colours, and packs small."""
# Without their darkest and lightest ends, which vanish on a dark or a light page.
_PALETTES = {
    "viridis": Viridis256[24:250], "plasma": Plasma256[20:240], "cividis": Cividis256[30:250],
    "turbo": Turbo256[12:246], "coolwarm": colorcet.coolwarm, DENSITY: colorcet.bmy[45:235],
}  # fmt: skip
_MIDPOINT = "#666b73"
_BLEND_CONTRAST, _BLEND_STEP = 3, 16


def cached_by_dataset(
    compute: Callable[Concatenate[Dataset, Arguments], Result],
) -> Callable[Concatenate[Dataset, Arguments], Result]:
    """Cache a function's latest small results for as long as its dataset lives."""
    caches, lock = WeakKeyDictionary[Dataset, LRUCache[Any, Result]](), Lock()

    @wraps(compute)
    def lookup(dataset: Dataset, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (*args, *kwargs.items())
        with lock:
            cache = caches.setdefault(dataset, LRUCache(32))
            if key in cache:
                return cache[key]
        result = compute(dataset, *args, **kwargs)
        with lock:
            cache[key] = result
        return result

    return lookup


@dataclass(frozen=True)
class Colouring:
    """A choice of colouring, with only the settings that it depends on."""

    mode: str
    model: Model
    columns: tuple[str, ...]
    title: str
    labels: tuple[str, ...]
    """What each of `values` is."""
    colour_map: str = "auto"
    limits: tuple[float, float] | None = None
    """The values at the ends of the colour bar, if the visitor has set them."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Colouring":
        """Return the colouring that a visitor has chosen."""
        mode, channel, minus = snapshot.colour_mode, snapshot.colour_channel, snapshot.colour_minus
        every_channel, column = tuple(snapshot.channel_names), snapshot.colour_column
        columns, title = {
            ONE_CHANNEL: ((channel,), f"mean {snapshot.label(channel)}"),
            DIFFERENCE: ((channel, minus), f"mean {channel} − {minus}"),
            DOMINANT: (every_channel, "largest mean fraction"),
            BLEND: (every_channel, "fractions over their means"),
            DENSITY: ((), "stars per cell"),
            COLUMN: ((column,), f"mean {snapshot.label(column)}"),
        }[mode]
        labels = [" − ".join(columns)] if mode == DIFFERENCE else map(snapshot.symbol, columns)
        style = snapshot.colour_map, snapshot.colour_range
        return cls(mode, snapshot.model, columns, title, tuple(labels), *style)

    def values(self, column: Callable[[str], Floats]) -> list[Floats]:
        """Return the arrays that the colours show, given a function that reads a column."""
        arrays = [column(name) for name in self.columns]
        return [arrays[0] - arrays[1]] if self.mode == DIFFERENCE else arrays

    def scale(self, dataset: Dataset, most_per_cell: int = 1) -> Scale:
        """Return the colour scale. That of density depends on a view's fullest cell.

        It is set by all stars, so that a colour keeps its meaning under any selection.
        """
        return _cached_scale(dataset, self, most_per_cell if self.mode == DENSITY else 1)

    def _scale(self, dataset: Dataset, most_per_cell: int) -> Scale:
        colours = channel_colours(dataset.store.names(self.model))
        if self.mode in (DOMINANT, BLEND):
            return self._by_channel(colours, dataset.mean_fractions(self.model, np.inf, None))
        if self.mode == DENSITY:
            return self._by_value(_PALETTES[DENSITY], 0.0, log10(max(most_per_cell, 5)), True)
        if self.mode == DIFFERENCE:
            step = max(1, len(dataset.store) // 20_000)
            (difference,) = self.values(lambda name: dataset.values(name, self.model)[::step])
            reach = central_range(np.sort(np.abs(difference[np.isfinite(difference)])))[1]
            plus, minus = (colours[int(name[1:]) - 1] for name in self.columns)
            return self._by_value(interp_palette([minus, _MIDPOINT, plus], 255), -reach, reach)
        column = describe(self.columns[0])
        limits = central_range(dataset.sample(column.name, self.model, column.log))
        limits = plausible_limits(ViewAxis.usual(column.name), limits)
        return self._by_value(_PALETTES["viridis"], *limits, column.log)

    def _by_value(self, usual: Sequence[str], low: float, high: float, log: bool = False) -> Scale:
        palette = _PALETTES.get(self.colour_map, usual)
        places = np.linspace(0, len(palette) - 1, _COLOUR_STEPS).round().astype(int)
        if self.limits:
            log = log and self.limits[0] > 0
            low, high = map(log10, self.limits) if log else self.limits
        return palette_scale(self.title, [palette[place] for place in places], low, high, log)

    def _by_channel(self, colours: Sequence[str], means: Floats) -> Scale:
        table = rgb_table(colours)

        def dominant(fractions: Floats) -> Integers:
            return table[fractions.argmax(axis=0)]

        def blend(fractions: Floats) -> Integers:
            # Mixed as they are, the fractions of nearly all stars give the same brown.
            weights = (fractions / np.maximum(means, 0.01)[:, None]) ** _BLEND_CONTRAST
            mixed = np.einsum("mn,mc->nc", weights / weights.sum(axis=0), table).astype(np.uint8)
            return mixed // _BLEND_STEP * _BLEND_STEP + _BLEND_STEP // 2

        ticks = tuple((index + 0.5, name) for index, name in enumerate(self.columns))
        bar = ColourBar(self.title, tuple(colours), 0, len(colours), ticks)
        return Scale(bar, dominant if self.mode == DOMINANT else blend)


@dataclass(frozen=True)
class OverlaySource:
    """Named stars to draw over the views: a subset of the store, or an uploaded table."""

    name: str
    colour: str
    stars: Selection | Upload

    @property
    def is_upload(self) -> bool:
        """Whether the stars are a visitor's own, and not the store's."""
        return isinstance(self.stars, Upload)


@dataclass(frozen=True)
class Scene:
    """What all the linked views have in common."""

    dataset: Dataset
    model: Model
    chi2_max: float
    selection: Selection | None
    colouring: Colouring
    overlays: tuple[OverlaySource, ...]
    dragged: Part | None = None
    """A brush that is still being dragged, which is the last of the selection's parts."""

    @classmethod
    def of(cls, snapshot: Snapshot, dragged: Part | None = None) -> "Scene":
        """Return the scene of a visitor's choices, with any brush that is being dragged."""
        overlays = [
            OverlaySource(s.name, SUBSET_COLOURS[s.colour % len(SUBSET_COLOURS)], s.selection)
            for s in snapshot.subsets
            if s.overlaid
        ]
        overlays += [
            OverlaySource(table.name, UPLOAD_COLOURS[table.colour], table)
            for table in snapshot.shown_uploads
        ]
        if dragged:
            others = (part for part in snapshot.parts if part.slot != dragged.slot)
            snapshot = snapshot.replace(parts=(*others, dragged))
        stars = snapshot.dataset, snapshot.model, snapshot.chi2_max, snapshot.selection
        return cls(*stars, Colouring.of(snapshot), tuple(overlays), dragged)

    @property
    def chosen(self) -> Mask:
        """The selected stars that pass the cut."""
        # Before Python 3.12 a cached_property has one lock, which a slow selection would hold
        # against every other visitor.
        if "_chosen" not in vars(self):
            vars(self)["_chosen"] = self._find_chosen()
        return cast(Mask, vars(self)["_chosen"])

    def _find_chosen(self) -> Mask:
        """Evaluate the selection. A drag's steps stay out of the caches that visitors share."""
        if not (self.dragged and isinstance(self.selection, AllOf)):
            return self.mask(self.selection)
        others, slot = self.selection.parts[:-1], self.dragged.slot
        names = [column.name for column in slot] if isinstance(slot, tuple) else []
        brushed = self.dragged.selection.mask(cast(Source, _BrushedColumns(self.dataset, names)))
        return self.mask(AllOf(parts=others) if others else None) & brushed

    @property
    def steps(self) -> tuple[float | None, ...]:
        """The `exact_step` of each value that colours the stars."""
        colouring = replace(self.colouring, colour_map="auto", limits=None)
        return _exact_steps(self.dataset, colouring)

    def column(self, name: str, log: bool = False) -> Floats:
        """Return a column, or its log10, for all stars of the store."""
        return self.dataset.values(name, self.model, log)

    def values(self, rows: Integers | slice) -> list[Floats]:
        """Return the values that colour the stars in these rows."""
        return self.colouring.values(lambda name: self.column(name)[rows])

    def mask(self, selection: Selection | None) -> Mask:
        """Return which stars are in a selection and pass the cut."""
        return self.dataset.mask(self.model, self.chi2_max, selection)

    def overlay_column(self, source: OverlaySource, axis: ViewAxis) -> Floats:
        """Return the values of an overlay's stars on an axis, as drawn."""
        if not isinstance(source.stars, Upload):
            return self.column(axis.name, axis.log)[self.mask(source.stars)]
        values = source.stars.column(self.dataset.store, self.model, axis.name).astype(np.float32)
        return logarithm(values) if axis.log else values


@cached_by_dataset
def _cached_scale(dataset: Dataset, colouring: Colouring, most_per_cell: int) -> Scale:
    return colouring._scale(dataset, most_per_cell)


@cached_by_dataset
def _exact_steps(dataset: Dataset, colouring: Colouring) -> tuple[float | None, ...]:
    return tuple(map(exact_step, colouring.values(lambda n: dataset.values(n, colouring.model))))


@dataclass(frozen=True)
class _BrushedColumns:
    """The columns that a brush reads, without working out a derived one at each step of a drag."""

    dataset: Dataset
    names: list[str]

    def column_names(self, n_channels: Model | None) -> list[str]:
        return self.names

    def column(self, name: str, n_channels: Model | None) -> Floats:
        read = self.dataset.values if name.startswith(FORMULA) else self.dataset.column
        return read(name, n_channels)
