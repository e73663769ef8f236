"""The numbers beside the views: star counts, and each channel's pattern and mean fraction."""

from dataclasses import dataclass
from math import isnan
from typing import Any

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.dataset import Dataset
from decoded_app.dashboard.explore.scene import Scene
from decoded_app.dashboard.state import LONGEST_NAME, ONE_CHANNEL, Brush, ViewState
from decoded_app.dashboard.theme import channel_colours
from nmf_core.arrays import Floats
from nmf_core.columns import describe
from nmf_core.selection import Polygon

STRIP_HEIGHT = 148


@dataclass(frozen=True)
class Totals:
    passing: int
    selected: int
    whole_means: Floats
    selected_means: Floats

    @classmethod
    def of(cls, dataset: Dataset, scene: Scene) -> "Totals":
        subsets = [(scene.n_channels, scene.chi2_max, s) for s in (None, scene.selection)]
        passing, selected = (len(dataset.rows(*subset)) for subset in subsets)
        return cls(passing, selected, *(dataset.mean_fractions(*subset) for subset in subsets))


class Summary:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.counts = Template("counts.html", self._act, sizing_mode="stretch_width", min_height=70)
        self.strip = Template(
            "patterns.html", self._act, sizing_mode="stretch_width", height=STRIP_HEIGHT
        )

    def draw(self, totals: Totals) -> None:
        state = self._state
        self.counts.fill(
            failed=False,
            total=len(state.store),
            passing=totals.passing,
            selected=totals.selected,
            brushes=[_describe_brush(brush) for brush in state.brushes],
        )
        patterns = state.store.patterns(state.n_channels)
        colours = channel_colours(state.store.names(state.n_channels))
        rows = [
            {
                "channel": channel,
                "name": name,
                "colour": colours[place],
                "pattern": dict(zip(patterns.columns, patterns.to_numpy()[place], strict=True)),
                "whole": _or_none(totals.whole_means[place]),
                "selected": _or_none(totals.selected_means[place]),
            }
            for place, (channel, name) in enumerate(state.channel_names.items())
        ]
        self.strip.fill(
            elements=list(patterns.columns),
            rows=rows,
            has_selection=bool(state.brushes),
            longest_name=LONGEST_NAME,
        )

    def fail(self) -> None:
        self.counts.fill(failed=True)
        self.strip.markup = ""

    def _act(self, message: dict[str, Any]) -> None:
        state = self._state
        if message["action"] == "remove":
            state.remove_brush(int(message["place"]))
        elif message["channel"] not in state.channel_names:
            return
        elif message["action"] == "rename":
            state.rename(message["channel"], message["value"])
        else:
            state.param.update(colour_mode=ONE_CHANNEL, colour_channel=message["channel"])


def _describe_brush(brush: Brush) -> dict[str, str]:
    x, y = (describe(column.name).label for column in (brush.x, brush.y))
    model = brush.x.n_channels or brush.y.n_channels
    xs, ys = zip(*brush.corners, strict=True)
    kind = "A lasso within" if isinstance(brush.shape, Polygon) else "The box"
    return {
        "label": f"{x}, {y}" + (f" at M={model}" if model else ""),
        "limits": f"{kind} {min(xs):.4g} ≤ {x} ≤ {max(xs):.4g}, {min(ys):.4g} ≤ {y} ≤ {max(ys):.4g}",
    }


def _or_none(value: float) -> float | None:
    return None if isnan(value) else float(value)
