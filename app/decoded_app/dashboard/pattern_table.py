"""The channels' patterns and mean fractions, which stand under the linked views."""

from dataclasses import dataclass
from math import ceil, isnan
from typing import Any

import numpy as np
from markupsafe import Markup

from decoded_app.charts.colours import channel_colours, on_dark
from decoded_app.dashboard.components import TEMPLATES, Template
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.tasks import LatestTaskRunner, low_priority
from decoded_app.dataset import Dataset
from decoded_app.explore.scene import Scene
from decoded_app.state.snapshot import LONGEST_NAME
from decoded_app.state.view_state import ONE_CHANNEL
from nmf_core.arrays import Floats
from nmf_core.parallel import Progress
from nmf_core.store import Model

_BANDS_DELAY_MS = 1500
"""The error bands are computed only for a model that the visitor stays with."""
_SCALE_STEP = 0.05


@dataclass(frozen=True)
class MeanFractions:
    """Each channel's mean fraction among all stars that pass the cut, and among those selected."""

    whole: Floats
    selected: Floats
    has_selection: bool
    warning: str
    """Says how many stars the means rest on, if some have no fractions."""

    @classmethod
    def of(cls, scene: Scene) -> "MeanFractions":
        """Average the fractions of a scene's stars."""
        whole = scene.dataset.mean_fractions(scene.model, scene.chi2_max, None)
        has_selection = scene.selection is not None
        selected = scene.dataset.means_among(scene.model, scene.chosen) if has_selection else whole
        return cls(whole, selected, has_selection, _missing_fractions_warning(scene))


class PatternTable:
    """Each channel's name, pattern and mean fractions. The error bands follow later."""

    def __init__(self, session: Session) -> None:
        self._state, self._doc = session.state, session.document
        self._drawn_model: tuple[Dataset, Model] | None = None
        self._drawn_means: MeanFractions | None = None
        self._bars: list[Markup] = []
        self._colours: list[str] = []
        self._bands = LatestTaskRunner(
            session.document, self._model, self._find_bands, self._add_bands, lambda: None
        )
        self.layout = Template("patterns.html", self._on_action, css="explore.css")
        # Without its means yet, so that the views above know how much room it leaves them.
        unknown = np.full(len(self._state.snapshot.channel_names), np.nan)
        self.draw(MeanFractions(unknown, unknown, False, ""))

    def draw(self, means: MeanFractions) -> None:
        """Draw the current model's patterns beside these means."""
        state, (dataset, model) = self._state, self._model()
        if self._drawn_model != (dataset, model):
            self._colours = _themed_colours(dataset, model)
            self._drawn_model, self._bars = (dataset, model), _pattern_bars(dataset, model)
            if not dataset.knows_bands(model) and dataset.has_quick_bands(model):
                self._doc.add_timeout_callback(self._bands.request, _BANDS_DELAY_MS)
        self._drawn_means = means
        rows = [
            {
                "channel": channel,
                "name": name,
                "colour": self._colours[index],
                "bars": self._bars[index],
                "whole": None if isnan(means.whole[index]) else means.whole[index],
                "selected": None if isnan(means.selected[index]) else means.selected[index],
            }
            for index, (channel, name) in enumerate(state.snapshot.channel_names.items())
        ]
        self.layout.fill(
            elements=state.store.fitted(model).elements,
            rows=rows,
            has_selection=means.has_selection,
            warning=means.warning,
            longest_name=LONGEST_NAME,
        )

    def _model(self) -> tuple[Dataset, Model]:
        return self._state.dataset, self._state.model

    def _find_bands(self, request: tuple[Dataset, Model], progress: Progress) -> None:
        dataset, model = request
        dataset.bands(model, low_priority(progress), in_background=True)

    def _add_bands(self, _: None) -> None:
        if self._drawn_means and self._drawn_model == self._model():
            self._bars = _pattern_bars(*self._model())
            self.draw(self._drawn_means)

    def _on_action(self, message: dict[str, Any]) -> None:
        state, channel = self._state, message["channel"]
        if self._drawn_model != self._model() or channel not in state.snapshot.channel_names:
            return
        if message["action"] == "rename":
            state.rename(channel, message["value"])
            self.layout.reset_sent_fields()
        else:
            state.param.update(colour_mode=ONE_CHANNEL, colour_channel=channel)


def _themed_colours(dataset: Dataset, model: Model) -> list[str]:
    colours = channel_colours(dataset.store.names(model))
    return [f"light-dark({colour}, {on_dark(colour)})" for colour in colours]


def _pattern_bars(dataset: Dataset, model: Model) -> list[Markup]:
    """Render each channel's bars, which stay the same while the means beside them follow a drag."""
    store, template = dataset.store, TEMPLATES.get_template("pattern_bars.html")
    bands = dataset.bands(model) if dataset.knows_bands(model) else None
    patterns, colours = store.patterns(model), _themed_colours(dataset, model)

    def bars(index: int, channel: str) -> str:
        shares = patterns.to_numpy()[index]
        return template.render(
            channel=channel,
            colour=colours[index],
            pattern=dict(zip(patterns.columns, shares, strict=True)),
            top=_SCALE_STEP * ceil(shares.max() / _SCALE_STEP),
            band=bands and (bands.low.to_numpy()[index], bands.high.to_numpy()[index]),
            caveat=bands and bands.caveat,
        )

    return [Markup(bars(*channel)) for channel in enumerate(store.channels(model))]


def _missing_fractions_warning(scene: Scene) -> str:
    store = scene.dataset.store
    if not store.fitted(scene.model).has_gaps:
        return ""
    known = [np.isfinite(scene.column(channel)) for channel in store.channels(scene.model)]
    samples = {"selected stars": scene.chosen} if scene.selection else {}
    phrases = []
    for name, stars in (samples | {"stars that pass the cut": scene.mask(None)}).items():
        used = sorted({np.count_nonzero(stars & channel) for channel in known})
        if used[0] < (total := np.count_nonzero(stars)):
            span = f"{used[0]:,}" if len(used) == 1 else f"{used[0]:,} to {used[-1]:,}"
            phrases.append(f"{span} of the {total:,} {name}")
    if not phrases:
        return ""
    return f"The means use {' and '.join(phrases)}; the others lack elements."
