"""Under the views: each channel's pattern, and its mean fraction in the selection and overall."""

from dataclasses import dataclass
from math import isnan
from typing import Any

from decoded_app.colours import channel_colours
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.explore.scene import Scene
from decoded_app.dashboard.newest import Newest, giving_way
from decoded_app.dashboard.visit import Visit
from decoded_app.dataset import Dataset
from decoded_app.view.pieces import LONGEST_NAME
from decoded_app.view.state import ONE_CHANNEL
from nmf_core.arrays import Floats
from nmf_core.progress import Progress
from nmf_core.store import Model

_HEIGHT = 148
_PAUSE = 1500
"""In milliseconds. The bootstrap is for a model that the visitor stays with."""


@dataclass(frozen=True)
class Means:
    """Each channel's mean fraction among all stars that pass the cut, and among those selected."""

    whole: Floats
    selected: Floats
    has_selection: bool

    @classmethod
    def of(cls, scene: Scene) -> "Means":
        dataset = scene.dataset
        model = scene.model, scene.chi2_max
        whole, selected = (dataset.mean_fractions(*model, each) for each in (None, scene.selection))
        return cls(whole, selected, scene.selection is not None)


class Strip:
    def __init__(self, visit: Visit) -> None:
        self._state, self._document = visit.state, visit.document
        self._drawn: tuple[Dataset, Model, Means] | None = None
        self._bands = Newest(
            visit.document, self._model, self._find_bands, self._redraw, lambda: None
        )
        self.layout = Template(
            "patterns.html", self._act, sizing_mode="stretch_width", height=_HEIGHT
        )

    def draw(self, means: Means) -> None:
        state = self._state
        known = state.dataset.knows_bands(state.model)
        wanted = not known and state.dataset.has_quick_bands(state.model)
        if wanted and self._model() != (self._drawn or ())[:2]:
            self._document.add_timeout_callback(self._bands.request, _PAUSE)
        self._drawn = (*self._model(), means)
        bands = state.dataset.bands(state.model) if known else None
        patterns = state.store.patterns(state.model)
        colours = channel_colours(state.store.names(state.model))
        rows = [
            {
                "channel": channel,
                "name": name,
                "colour": colours[place],
                "pattern": dict(zip(patterns.columns, patterns.to_numpy()[place], strict=True)),
                "band": bands and (bands.low.to_numpy()[place], bands.high.to_numpy()[place]),
                "whole": _or_none(means.whole[place]),
                "selected": _or_none(means.selected[place]),
            }
            for place, (channel, name) in enumerate(state.channel_names.items())
        ]
        self.layout.fill(
            elements=list(patterns.columns),
            rows=rows,
            caveat=bands and bands.caveat,
            has_selection=means.has_selection,
            longest_name=LONGEST_NAME,
        )

    def _model(self) -> tuple[Dataset, Model]:
        return self._state.dataset, self._state.model

    def _find_bands(self, wanted: tuple[Dataset, Model], progress: Progress) -> None:
        wanted[0].bands(wanted[1], giving_way(progress), in_background=True)

    def _redraw(self, _: None) -> None:
        if self._drawn and self._drawn[:2] == self._model():
            self.draw(self._drawn[2])

    def _act(self, message: dict[str, Any]) -> None:
        state = self._state
        is_current = self._drawn and self._drawn[:2] == self._model()
        if not is_current or message["channel"] not in state.channel_names:
            return
        if message["action"] == "rename":
            state.rename(message["channel"], message["value"])
            self.layout.reset_sent_fields()
        else:
            state.param.update(colour_mode=ONE_CHANNEL, colour_channel=message["channel"])


def _or_none(value: float) -> float | None:
    return None if isnan(value) else float(value)
