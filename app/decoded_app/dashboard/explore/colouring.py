"""The ways to colour stars: which values are averaged in a cell, and how means become colours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import colorcet
import numpy as np
from bokeh.palettes import Viridis256, interp_palette
from matplotlib.ticker import MaxNLocator

from decoded_app.dashboard import state as modes
from decoded_app.dashboard.dataset import Dataset
from decoded_app.dashboard.theme import channel_colours
from nmf_core.arrays import Floats, Integers
from nmf_core.columns import describe, fraction_columns

NO_VALUE = (176, 182, 191)
_DENSITY_PALETTE = tuple(colorcet.bmy[:240])
_MIDPOINT = "#3d4047"
_BLEND_CONTRAST = 3


@dataclass(frozen=True)
class ColourBar:
    """Limits and tick positions are log10 values on a logarithmic bar."""

    title: str
    palette: tuple[str, ...]
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]


@dataclass(frozen=True)
class Scale:
    bar: ColourBar
    to_rgb: Callable[[Floats], Integers]
    """From (values, n) finite numbers to (n, 3) colours."""

    def rgba(self, values: Floats) -> Integers:
        """(n, 4) bytes; grey where a value is missing."""
        known = np.isfinite(values).all(axis=0)
        colours = np.full((values.shape[1], 4), (*NO_VALUE, 255), np.uint8)
        colours[known, :3] = self.to_rgb(values[:, known])
        return colours


@dataclass(frozen=True)
class Colouring:
    """A choice of colouring, with only the settings that it depends on."""

    mode: str
    n_channels: int
    columns: tuple[str, ...]
    title: str

    @classmethod
    def of(cls, state: modes.ViewState) -> "Colouring":
        mode, channel = state.colour_mode, state.colour_channel
        every_channel = tuple(fraction_columns(state.n_channels))
        columns, title = {
            modes.ONE_CHANNEL: ((channel,), f"mean {state.label(channel)}"),
            modes.DIFFERENCE: (
                (channel, state.colour_minus),
                f"mean {channel} − {state.colour_minus}",
            ),
            modes.DOMINANT: (every_channel, "largest mean fraction"),
            modes.BLEND: (every_channel, "fractions over their means"),
            modes.DENSITY: ((), "stars per cell"),
            modes.COLUMN: ((state.colour_column,), f"mean {state.label(state.colour_column)}"),
        }[mode]
        return cls(mode, state.n_channels, columns, title)

    @property
    def labels(self) -> list[str]:
        """What each of `values` is."""
        if self.mode == modes.DIFFERENCE:
            return [" − ".join(self.columns)]
        return [describe(name).title for name in self.columns]

    def values(self, column: Callable[[str], Floats]) -> list[Floats]:
        arrays = [column(name) for name in self.columns]
        return [arrays[0] - arrays[1]] if self.mode == modes.DIFFERENCE else arrays

    def scale(self, dataset: Dataset) -> Scale | None:
        """Set by all stars, so that a colour keeps its meaning under any cut or selection.

        None for density, whose scale depends on the view.
        """
        if self.mode == modes.DENSITY:
            return None
        colours = channel_colours(dataset.store.names(self.n_channels))
        if self.mode in (modes.DOMINANT, modes.BLEND):
            return self._by_channel(colours, dataset.mean_fractions(self.n_channels, np.inf, None))
        if self.mode == modes.DIFFERENCE:
            step = max(1, len(dataset.store) // 20_000)
            (difference,) = self.values(lambda name: dataset.values(name, self.n_channels)[::step])
            reach = _bulk(np.sort(np.abs(difference[np.isfinite(difference)])))[1]
            plus, minus = (colours[int(name[1:]) - 1] for name in self.columns)
            return _ramp(self.title, interp_palette([minus, _MIDPOINT, plus], 255), -reach, reach)
        column = describe(self.columns[0])
        low, high = _bulk(dataset.sample(column.name, self.n_channels, column.log))
        return _ramp(self.title, Viridis256, low, high, column.log)

    def _by_channel(self, colours: Sequence[str], means: Floats) -> Scale:
        table = _rgb_table(colours)

        def dominant(fractions: Floats) -> Integers:
            return table[fractions.argmax(axis=0)]

        def blend(fractions: Floats) -> Integers:
            # Mixed as they are, the fractions of nearly all stars give the same brown.
            weights = (fractions / np.maximum(means, 0.01)[:, None]) ** _BLEND_CONTRAST
            return np.einsum("mn,mc->nc", weights / weights.sum(axis=0), table).astype(np.uint8)

        ticks = tuple((place + 0.5, name) for place, name in enumerate(self.columns))
        bar = ColourBar(self.title, tuple(colours), 0, len(colours), ticks)
        return Scale(bar, dominant if self.mode == modes.DOMINANT else blend)


def density_scale(title: str, most: int) -> Scale:
    return _ramp(title, _DENSITY_PALETTE, 0.0, float(np.log10(max(most, 5))), log=True)


def _bulk(ordered: Floats) -> tuple[float, float]:
    """The 3rd and 97th percentiles: cell means vary less than single stars."""
    if not len(ordered):
        return 0.0, 1.0
    low, high = (float(ordered[round(share * (len(ordered) - 1))]) for share in (0.03, 0.97))
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def _ramp(title: str, palette: Sequence[str], low: float, high: float, log: bool = False) -> Scale:
    table = _rgb_table(palette)

    def to_rgb(values: Floats) -> Integers:
        drawn = np.log10(np.maximum(values[0], 1e-30)) if log else values[0]
        places = np.clip((drawn - low) / (high - low) * len(table), 0, len(table) - 1)
        return table[places.astype(np.intp)]

    return Scale(ColourBar(title, tuple(palette), low, high, _ticks(low, high, log)), to_rgb)


def _ticks(low: float, high: float, log: bool) -> tuple[tuple[float, str], ...]:
    if log and high - low > 0.6:
        steps = (1,) if high - low > 2.5 else (1, 3) if high - low > 1.5 else (1, 2, 5)
        values = np.outer(10.0 ** np.arange(np.floor(low), high), steps).ravel()
    else:
        values = np.asarray(
            MaxNLocator(4).tick_values(*((10**low, 10**high) if log else (low, high)))
        )
    values = values[values > 0] if log else values
    places = np.log10(values) if log else values
    return tuple(
        (float(place), _short(value))
        for place, value in zip(places, values, strict=True)
        if low <= place <= high
    )


def _short(value: float) -> str:
    text = f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{round(value, 10) + 0:g}"
    return text.replace("-", "−")


def _rgb_table(palette: Sequence[str]) -> Integers:
    return np.frombuffer(bytes.fromhex("".join(c[1:7] for c in palette)), np.uint8).reshape(-1, 3)
