"""What a plot is made of. Positions are in the axes' own values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from decoded_app.colours import INK, MUTED
from nmf_core.analysis import BinnedMap
from nmf_core.arrays import Integers

Numbers = Any
"""Anything that NumPy makes a one-dimensional array of."""


@dataclass(frozen=True)
class Line:
    x: Numbers
    y: Numbers
    colour: str = INK
    label: str = ""
    dashed: bool = False
    width: float = 1.8


@dataclass(frozen=True)
class Band:
    x: Numbers
    low: Numbers
    high: Numbers
    colour: str = INK
    alpha: float = 0.22


@dataclass(frozen=True)
class Bars:
    """Upright, at whole-numbered places."""

    x: Numbers
    low: Numbers
    high: Numbers
    colour: str = INK
    label: str = ""


@dataclass(frozen=True)
class Points:
    x: Numbers
    y: Numbers
    colour: str = INK
    label: str = ""
    size: float = 5
    interval: tuple[Numbers, Numbers] | None = None
    """The ends of error bars in y."""
    values: Numbers | None = None
    """Coloured by the plot's scale, in place of `colour`."""
    groups: Numbers | None = None
    """The group that each point stands for."""
    rgba: Integers | None = None
    """Each point's own colour."""


@dataclass(frozen=True)
class Tracks:
    """A line for each group, coloured by the plot's scale."""

    xs: Sequence[Numbers]
    ys: Sequence[Numbers]
    values: Numbers
    groups: Numbers | None


@dataclass(frozen=True)
class Map:
    """Cells coloured by the plot's scale."""

    cells: BinnedMap
    unit: str = "stars"
    """What the cells' counts are counts of."""
    rgba: Integers | None = None
    """Each cell's own colour, in place of the scale's."""


@dataclass(frozen=True)
class Rule:
    """A dashed line across the plot, at an x or at a y."""

    x: float | None = None
    y: float | None = None
    label: str = ""
    colour: str = MUTED


@dataclass(frozen=True)
class Text:
    """Written to the right of its place."""

    x: float
    y: float
    text: str


Mark = Line | Band | Bars | Points | Tracks | Map | Rule | Text
