"""A plot as limits and five layers of simple shapes, which Bokeh and Matplotlib draw alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Bars,
    Limits,
    Line,
    Map,
    Mark,
    Numbers,
    Plot,
    Points,
    Rule,
    Text,
    Tracks,
)
from decoded_app.charts.colours import dark_scale, on_dark, rgb_table, swap_greys
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.grouping import NO_GROUP

_MARGIN = 0.04
_HEADROOM = 0.13
"""The share of a plot's span in y that is added above its marks for each line of its note."""
_FEW_GROUPS = 50
"""Up to this many groups are drawn boldly, as they have the room."""
FADING = np.array([105, 160, 210, 255], np.uint8)
"""The opacities of a map's cells. There are few, so that a linked view's picture packs well."""
_SOLID_FROM = 20
_SHORTEST_TRACK = 0.01
"""As a share of the span of all tracks. A shorter one might cover no pixel, so it gets a dot."""


class Stroke(NamedTuple):
    """A line, with the tooltip, value and group that it stands for."""

    x: Floats
    y: Floats
    rgba: Integers
    width: float
    dashed: bool = False
    tip: str = ""
    value: float = np.nan
    group: int = NO_GROUP


class Patch(NamedTuple):
    """A filled polygon."""

    x: Floats
    y: Floats
    rgba: Integers


class Dots(NamedTuple):
    """A set of dots. Each field has a value for each dot."""

    x: Floats
    y: Floats
    rgba: Integers
    size: Floats
    tip: list[str]
    value: Floats
    group: Integers
    stars: Mapping[int, str] | None = None


class Image(NamedTuple):
    """A map with the colour of each of its cells."""

    map: Map
    rgba: Integers


@dataclass
class Layers:
    """A plot's limits, and its shapes from back to front. Dashed strokes lie over the dots."""

    x: Limits = (0, 1)
    y: Limits = (0, 1)
    image: Image | None = None
    patches: list[Patch] = field(default_factory=list)
    strokes: list[Stroke] = field(default_factory=list)
    dots: list[Dots] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)


def flatten(plot: Plot) -> Layers:
    """Turn a plot's marks into layers, and work out its limits."""
    layers = Layers()
    for mark in plot.marks:
        _add(layers, mark, plot)
    rules = [mark for mark in plot.marks if isinstance(mark, Rule)]
    layers.x, layers.y = (_limits(layers, rules, plot, side) for side in "xy")
    for rule in rules:
        x, y = (layers.x, (rule.y,) * 2) if rule.x is None else ((rule.x,) * 2, layers.y)
        layers.strokes.append(Stroke(_array(x), _array(y), _rgba(rule.colour), 1, True, rule.label))
    return layers


def dark_plot(plot: Plot) -> Plot:
    """Return a plot in the colours for a dark page."""

    def dark(mark: Mark) -> Mark:
        if isinstance(mark, Map) and mark.rgba is not None and plot.scale is None:
            greys = np.dstack([swap_greys(mark.rgba[..., :3]), mark.rgba[..., 3]])
            return replace(mark, rgba=greys)
        if isinstance(mark, Line | Band | Bars | Points | Rule):
            return replace(mark, colour=on_dark(mark.colour))
        return mark

    return replace(
        plot, marks=list(map(dark, plot.marks)), scale=plot.scale and dark_scale(plot.scale)
    )


def fading(stars: Integers, enough: int = _SOLID_FROM) -> tuple[Integers, int]:
    """Return the opacity of cells with so many stars, and the number from which a cell is solid.

    That is `enough`, or the number in the typical star's cell if that is less.
    """
    stars = stars.astype(np.intp)
    by_count = np.cumsum(np.bincount(np.minimum(stars, enough), stars, 1))
    solid_from = max(2, int(np.searchsorted(by_count, by_count[-1] / 2)))
    levels = (stars.clip(1, solid_from) - 1) * (len(FADING) - 1) // (solid_from - 1)
    return FADING[levels], solid_from


def fading_note(solid_from: Iterable[int]) -> list[str]:
    """Say what a pale cell means, given the number from which each map's cells are solid."""
    limits = sorted({limit for limit in solid_from if limit > 1})
    if len(limits) > 1:
        return [f"Cells of under {limits[0]} to {limits[-1]} stars fade, depending on the plot."]
    return [f"Cells of under {limit} stars fade." for limit in limits]


def fading_notes(plots: Sequence[Plot]) -> list[str]:
    """Say what a pale cell means, if any of these plots fades its cells."""
    maps = [m.cells for plot in plots for m in plot.marks if isinstance(m, Map) and m.fade]
    return fading_note(fading(cells.counts[np.isfinite(cells.values)])[1] for cells in maps)


def equal_spans(limits: Sequence[Limits], size: Sequence[int]) -> list[Limits]:
    """Widen the limits in x or in y, so that the face-on disc looks round in this frame."""
    spans = np.max(np.ptp(limits, axis=1) / size) * np.array(size)
    widened = np.mean(limits, axis=1, keepdims=True) + np.outer(spans, [-0.5, 0.5])
    return [(low, high) for low, high in widened.tolist()]


def _add(layers: Layers, mark: Mark, plot: Plot) -> None:
    match mark:
        case Line():
            x, y, rgba = _array(mark.x), _array(mark.y), _rgba(mark.colour)
            layers.strokes.append(Stroke(x, y, rgba, mark.width, mark.dashed, mark.label))
        case Band():
            x, low, high = (_array(each) for each in (mark.x, mark.low, mark.high))
            known = np.isfinite(x + low + high)
            outline = np.r_[x[known], x[known][::-1]], np.r_[low[known], high[known][::-1]]
            if known.any():
                layers.patches.append(Patch(*outline, _rgba(mark.colour, mark.alpha)))
        case Bars():
            for x, low, high in zip(*map(_array, (mark.x, mark.low, mark.high)), strict=True):
                if np.isfinite(low + high):
                    corners = x + 0.38 * np.array([-1, 1, 1, -1]), np.array([low, low, high, high])
                    layers.patches.append(Patch(*corners, _rgba(mark.colour)))
        case Points():
            _add_points(layers, mark, plot)
        case Tracks():
            values, groups = _array(mark.values), _groups(mark.groups, len(mark.xs))
            colours = _scaled(plot, values)
            width = 2.2 if len(values) <= _FEW_GROUPS else 1
            colours[:, 3] = 110 if len(values) > 200 else 220
            for x, y, rgba, value, group in zip(
                mark.xs, mark.ys, colours, values, groups.tolist(), strict=True
            ):
                tip = "" if group == NO_GROUP else f"group {group}"
                layers.strokes.append(Stroke(x, y, rgba, width, False, tip, value, group))
            if (short := _too_short(mark)).any():
                x, y = (_array([line[0] for line in lines])[short] for lines in (mark.xs, mark.ys))
                own = None if mark.groups is None else groups[short]
                _add_points(layers, Points(x, y, size=2.5, values=values[short], groups=own), plot)
        case Map() if mark.rgba is not None:
            layers.image = Image(mark, mark.rgba)
        case Map():
            values = mark.cells.values
            filled = np.isfinite(values)
            pixels = np.zeros((*values.shape, 4), np.uint8)
            pixels[filled] = _scaled(plot, values[filled])
            if mark.fade:
                pixels[filled, 3] = fading(mark.cells.counts[filled])[0]
            layers.image = Image(mark, pixels)
        case Text():
            layers.texts.append(mark)


def _too_short(mark: Tracks) -> Mask:
    starts = np.cumsum([0, *map(len, mark.xs)])[:-1]
    short = np.ones(len(starts), np.bool_)
    for side in map(np.concatenate, (mark.xs, mark.ys)):
        spans = np.maximum.reduceat(side, starts) - np.minimum.reduceat(side, starts)
        short &= spans <= _SHORTEST_TRACK * np.ptp(side)
    return short


def _add_points(layers: Layers, mark: Points, plot: Plot) -> None:
    x, y = _array(mark.x), _array(mark.y)
    if mark.values is None:
        values, colours = np.full(len(x), np.nan), np.tile(_rgba(mark.colour), (len(x), 1))
    else:
        values = _array(mark.values)
        colours = _scaled(plot, values)
    colours = colours if mark.rgba is None else mark.rgba
    groups = _groups(mark.groups, len(x))
    size = mark.size * (1.8 if mark.groups is not None and len(x) <= _FEW_GROUPS else 1)
    tips = [mark.label] * len(x) if mark.groups is None else [f"group {g}" for g in groups.tolist()]
    sizes = np.full(len(x), size)
    layers.dots.append(Dots(x, y, colours, sizes, tips, values, groups, mark.stars))
    if mark.interval is not None:
        # One stroke, broken by NaN after each bar.
        ends = np.column_stack([*map(_array, mark.interval), np.full(len(x), np.nan)])
        layers.strokes.append(Stroke(np.repeat(x, 3), ends.ravel(), _rgba(mark.colour), 1))


def _limits(layers: Layers, rules: list[Rule], plot: Plot, side: str) -> Limits:
    spec: AxisSpec = getattr(plot, side)
    if spec.names and spec.low is None:
        return -0.6, len(spec.names) - 0.4
    values = getattr(layers.image.map.cells, side).edges if layers.image else np.empty(0)
    margin = 0.0
    if not layers.image:
        drawn = [getattr(part, side) for part in (*layers.patches, *layers.strokes, *layers.dots)]
        values = np.concatenate([values, *drawn, _array([getattr(rule, side) for rule in rules])])
        margin = _MARGIN
    values = values[np.isfinite(values) & (values > (0 if spec.log else -np.inf))]
    fixed = [end for end in (spec.low, spec.high) if end is not None]
    values = np.r_[values, fixed] if len(values) or fixed else np.ones(1)
    ends = np.array([values.min(), values.max()])
    ends = np.log10(ends) if spec.log else ends
    ends += np.array([-1, 1]) * (margin * np.ptp(ends) if np.ptp(ends) else 0.5)
    if side == "y" and plot.note and not layers.image:
        ends[1] += _HEADROOM * (plot.note.count("\n") + 1.7) * np.ptp(ends)
    low, high = (10**ends if spec.log else ends).tolist()
    return low if spec.low is None else spec.low, high if spec.high is None else spec.high


def _array(numbers: Numbers) -> Floats:
    return np.asarray(numbers, np.float64)


def _groups(groups: Numbers | None, count: int) -> Integers:
    return np.full(count, NO_GROUP) if groups is None else np.asarray(groups)


def _rgba(colour: str, alpha: float = 1) -> Integers:
    return np.append(rgb_table([colour])[0], np.uint8(255 * alpha))


def _scaled(plot: Plot, values: Floats) -> Integers:
    assert plot.scale is not None, "a mark that has values needs a plot that has a scale"
    return plot.scale.rgba(values[None])
