"""Between the corners of a drag and a part of the selection."""

from collections.abc import Sequence
from math import floor, log10

from decoded_app.figures.choices import model_label
from decoded_app.view.pieces import Part
from decoded_app.view.planes import Plane
from decoded_app.view.state import BOX, ViewState
from nmf_core.selection import AllOf, Polygon, Range, Selection

_MOST_VERTICES = 300


def brush(
    state: ViewState, plane: Plane, kind: str, corners: Sequence[Sequence[float]]
) -> Part | None:
    x, y = state.references(plane)
    across, up = zip(*corners[:: 1 + len(corners) // _MOST_VERTICES], strict=True)
    xs, ys = _rounded(across, plane.x.log), _rounded(up, plane.y.log)
    vertices = tuple(dict.fromkeys(zip(xs, ys, strict=True)))
    shape: Selection
    if len(vertices) < 3:
        return None
    if kind == BOX:
        sides = ((x, xs), (y, ys))
        shape = AllOf(parts=tuple(Range(column=c, low=min(v), high=max(v)) for c, v in sides))
    else:
        shape = Polygon(x=x, y=y, vertices=vertices, log_x=plane.x.log, log_y=plane.y.log)
    model = x.n_channels or y.n_channels
    label = ", ".join(state.choices.symbol(column.name) for column in (x, y))
    label += f" at {model_label(model)}" if model else ""
    return Part(selection=shape, label=label, slot=(x, y))


def outline(selection: Selection) -> Sequence[tuple[float, float]]:
    match selection:
        case Polygon():
            return selection.vertices
        case AllOf(parts=(Range() as x, Range() as y)):
            return (x.low, y.low), (x.high, y.low), (x.high, y.high), (x.low, y.high)
    return ()


def _rounded(values: Sequence[float], log: bool) -> list[float]:
    """To well under a pixel, so that links stay short and expressions can be read."""
    low, high = min(values), max(values)
    step = (min(high / low - 1, 1) if log else high - low) or 1
    return [round(v, 3 - floor(log10(step * v if log else step))) for v in values]
