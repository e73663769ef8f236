"""Under the views: each channel's pattern, and its mean fraction in the selection and overall."""

from dataclasses import dataclass
from math import isnan
from typing import Any

from decoded_app.colours import channel_colours
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.explore.scene import Scene
from decoded_app.view.pieces import LONGEST_NAME
from decoded_app.view.state import ONE_CHANNEL, ViewState
from nmf_core.arrays import Floats

_HEIGHT = 148


@dataclass(frozen=True)
class Means:
    whole: Floats
    selected: Floats

    @classmethod
    def of(cls, scene: Scene) -> "Means":
        dataset = scene.dataset
        model = scene.model, scene.chi2_max
        return cls(*(dataset.mean_fractions(*model, each) for each in (None, scene.selection)))


class Strip:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.layout = Template(
            "patterns.html", self._act, sizing_mode="stretch_width", height=_HEIGHT
        )

    def draw(self, means: Means) -> None:
        state = self._state
        patterns = state.store.patterns(state.model)
        colours = channel_colours(state.store.names(state.model))
        rows = [
            {
                "channel": channel,
                "name": name,
                "colour": colours[place],
                "pattern": dict(zip(patterns.columns, patterns.to_numpy()[place], strict=True)),
                "whole": _or_none(means.whole[place]),
                "selected": _or_none(means.selected[place]),
            }
            for place, (channel, name) in enumerate(state.channel_names.items())
        ]
        self.layout.fill(
            elements=list(patterns.columns),
            rows=rows,
            has_selection=bool(state.parts),
            longest_name=LONGEST_NAME,
        )

    def _act(self, message: dict[str, Any]) -> None:
        state = self._state
        if message["channel"] not in state.channel_names:
            return
        if message["action"] == "rename":
            state.rename(message["channel"], message["value"])
        else:
            state.param.update(colour_mode=ONE_CHANNEL, colour_channel=message["channel"])


def _or_none(value: float) -> float | None:
    return None if isnan(value) else float(value)
