"""Colours and colour scales, so that each means the same on every page and in every figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, cycle

import colorcet
import numpy as np
from bokeh.palettes import interp_palette
from matplotlib.ticker import MaxNLocator

from nmf_core.arrays import Floats, Integers
from nmf_core.channels import naming

INK, MUTED, FAINT, RULE = "#1d2733", "#5c6773", "#a9b1bb", "#d5dae0"
FONT = "Roboto, Helvetica, Arial, sans-serif"
UPLOAD_COLOURS = ("#EE3377", "#2F6BFF", "#00A889", "#D99A00", "#A940D9", "#84922A")
"""One for each table that a visitor can upload."""
SUBSET_COLOURS = (
    "#E8384F", "#00A5CF", "#A463F2", "#F28500", "#4DA82F", "#E55FC4", "#A67C52", "#7C8BA1",
)  # fmt: skip
"""Each can be seen on a light page and on a dark one."""
MAX_POINTS = 1500
"""Up to this many stars are drawn as points; more become a map."""
NO_VALUE = (176, 182, 191)
_BACKGROUND_GREYS = np.linspace([233, 235, 239], [196, 201, 209], 32).astype(np.uint8)
_DENSITY_PALETTE = interp_palette(["#cfdcee", "#86aadb", "#4f6cc6", "#59339b", "#240a3c"], 256)
SIGNED_PALETTE = tuple(colorcet.coolwarm)
RATE_PALETTE = interp_palette(["#e6e9ed", "#AA3377", "#3d0a28"], 256)
_DARK_PALETTES: dict[tuple[str, ...], tuple[str, ...]] = {
    SIGNED_PALETTE: interp_palette(["#8fc2ff", "#3f73c9", "#3b424d", "#c9503f", "#ffab8f"], 256),
    _DENSITY_PALETTE: interp_palette(["#2b3a54", "#4268be", "#b566c9", "#ffa27e", "#fff4bd"], 256),
    RATE_PALETTE: interp_palette(["#39414d", "#c2458d", "#ffd6ec"], 256),
}
"""For palettes whose least striking colour has to be the one nearest to the page's."""
_DARK_PAGE, _DARK_INK = np.array([[17, 22, 29], [240, 244, 250]])
_LUMA = np.array([0.2126, 0.7152, 0.0722])
_MOST_CHROMA_OF_GREY = 30

# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
_CHANNEL_COLOURS = {
    naming.EARLY: "#D55E00",
    naming.CORE_COLLAPSE: "#882255",
    naming.LATE: "#E9B000",
    naming.TYPE_IA: "#0072B2",
    naming.AGB: "#009E73",
}
_SPARE = ("#CC79A7", "#56B4E9", "#332288", "#999933", "#444444", "#AA4499", "#44AA99", "#663300")
_COMMON_NAMES = (
    naming.UNNAMED,
    *(f"{x}-dominated" for x in ("K", "Co", "Cr", "S", "V", "Nd", "Ti")),
)
"""Other frequent names of channels, each of which keeps one of the spare colours."""


@dataclass(frozen=True)
class ColourBar:
    """The key to a colour scale. A logarithmic one holds its limits and ticks as log10."""

    title: str
    palette: tuple[str, ...]
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]


@dataclass(frozen=True)
class Scale:
    """A mapping from values to colours, with its colour bar."""

    bar: ColourBar
    to_rgb: Callable[[Floats], Integers]
    """From (values, n) finite numbers to (n, 3) colours."""
    log: bool = False

    def rgba(self, values: Floats) -> Integers:
        """Turn (values, n) numbers into (n, 4) colour bytes, grey where a value is missing."""
        known = np.isfinite(values).all(axis=0)
        colours = np.full((values.shape[1], 4), (*NO_VALUE, 255), np.uint8)
        colours[known, :3] = self.to_rgb(values[:, known])
        return colours


def channel_colours(suggested_names: Sequence[str]) -> list[str]:
    """Return a colour for each channel. A named channel has the same colour at every M."""
    claimed = _CHANNEL_COLOURS | dict(zip(_COMMON_NAMES, _SPARE, strict=True))
    taken = {claimed.get(name) for name in suggested_names}
    others = chain((colour for colour in reversed(_SPARE) if colour not in taken), cycle(_SPARE))
    return [claimed.pop(name) if name in claimed else next(others) for name in suggested_names]


def background_greys(counts: Integers) -> Integers:
    """Return RGBA greys for cells of stars that are only a background."""
    pixels, filled = np.zeros((*counts.shape, 4), np.uint8), counts > 0
    depth = np.log(counts[filled]) / np.log(max(int(counts.max()), 2))
    pixels[filled, :3] = _BACKGROUND_GREYS[(depth * (len(_BACKGROUND_GREYS) - 1)).astype(np.intp)]
    pixels[filled, 3] = 255
    return pixels


def density_scale(title: str, most: int) -> Scale:
    """Return a logarithmic scale for counts from 1 to `most`."""
    return palette_scale(title, _DENSITY_PALETTE, 0.0, float(np.log10(max(most, 5))), log=True)


def central_range(ordered: Floats) -> tuple[float, float]:
    """Return the 3rd and 97th percentiles of sorted values, as the limits of a colour scale."""
    if not len(ordered):
        return 0.0, 1.0
    low, high = (float(ordered[round(share * (len(ordered) - 1))]) for share in (0.03, 0.97))
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def palette_scale(
    title: str, palette: Sequence[str], low: float, high: float, log: bool = False
) -> Scale:
    """Spread a palette from `low` to `high`, which are log10 values if `log` is set."""
    table = rgb_table(palette)

    def to_rgb(values: Floats) -> Integers:
        drawn = np.log10(np.maximum(values[0], 1e-30)) if log else values[0]
        places = np.clip((drawn - low) / (high - low) * len(table), 0, len(table) - 1)
        return table[places.astype(np.intp)]

    return Scale(ColourBar(title, tuple(palette), low, high, _ticks(low, high, log)), to_rgb, log)


def on_dark(colour: str) -> str:
    """Return what stands for a mark's colour on a dark page: greys swap, and dark hues lighten."""
    rgb = rgb_table([colour])
    is_grey = np.ptp(rgb) <= _MOST_CHROMA_OF_GREY
    return _names(swap_greys(rgb) if is_grey else _lightened(rgb, 100))[0]


def swap_greys(rgb: Integers) -> Integers:
    """Turn (..., 3) greys for a white page into those that stand out as much on a dark one."""
    ink = 1 - (rgb @ _LUMA)[..., None] / 255
    return np.asarray(_DARK_PAGE + ink**0.85 * (_DARK_INK - _DARK_PAGE), np.uint8)


def dark_scale(scale: Scale) -> Scale:
    """Return a scale from `palette_scale` in colours that can all be seen on a dark page."""
    bar = scale.bar
    rgb = rgb_table(bar.palette)
    is_grey = np.ptp(rgb, axis=1).max() <= _MOST_CHROMA_OF_GREY
    adapted = swap_greys(rgb) if is_grey else _lightened(rgb, 52)
    palette = _DARK_PALETTES.get(bar.palette) or _names(adapted)
    return palette_scale(bar.title, palette, bar.low, bar.high, scale.log)


def _lightened(rgb: Integers, least: float) -> Integers:
    """Mix white into dark colours, so that black gets the luma `least` and their order stays."""
    luma = (rgb @ _LUMA)[:, None]
    wanted = np.maximum(luma, least + 0.35 * luma)
    return np.asarray(rgb + (255 - rgb) * (wanted - luma) / np.maximum(255 - luma, 1), np.uint8)


def _names(rgb: Integers) -> list[str]:
    return [f"#{colour.tobytes().hex()}" for colour in rgb]


def rgb_table(palette: Sequence[str]) -> Integers:
    """Turn colours such as "#1d2733" into (n, 3) bytes."""
    return np.frombuffer(bytes.fromhex("".join(c[1:7] for c in palette)), np.uint8).reshape(-1, 3)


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
        (float(place), _tick_label(float(value)))
        for place, value in zip(places, values, strict=True)
        if low <= place <= high
    )


def _tick_label(value: float) -> str:
    text = f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{round(value, 10) + 0:g}"
    return text.replace("-", "−")
