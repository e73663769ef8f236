"""The Explore page: the linked views, their controls and the patterns beneath them."""

import json
from dataclasses import dataclass
from functools import lru_cache
from math import isnan
from typing import Any

import numpy as np

from decoded_app.charts.chart_files import FORMATS
from decoded_app.charts.colours import channel_colours
from decoded_app.dashboard.components import ColumnLayout, GridLayout, Template, stack
from decoded_app.dashboard.controls import Controls, Field, Rows
from decoded_app.dashboard.linked_view import LinkedView
from decoded_app.dashboard.session import Session, StarCounts
from decoded_app.dashboard.tasks import LatestTaskRunner, low_priority
from decoded_app.dataset import Dataset
from decoded_app.explore.linked_chart import LinkedChart
from decoded_app.explore.painting import Medians, Painter, Picture, group_medians
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import Viewport, ViewRequest
from decoded_app.state.downloads import python_script
from decoded_app.state.snapshot import (
    LONGEST_NAME,
    Snapshot,
)
from decoded_app.state.view_spec import CHEMISTRY, GALAXY, preset_planes
from decoded_app.state.view_state import (
    COLUMN,
    DIFFERENCE,
    EXPLORE,
    ONE_CHANNEL,
    ViewState,
    column_choices,
    menu_key,
)
from nmf_core.arrays import Floats
from nmf_core.limits import MIN_GROUP_SIZE
from nmf_core.parallel import Progress, silent, thread_map
from nmf_core.store import Model, Store

_BANDS_DELAY_MS = 1500
"""The error bands are computed only for a model that the visitor stays with."""
_COLOUR_SETTINGS = {
    ONE_CHANNEL: ["colour_channel"],
    DIFFERENCE: ["colour_channel", "colour_minus"],
    COLUMN: ["colour_column"],
}

_MediansRequest = tuple[Scene, int, tuple[Viewport, ...]] | None


@dataclass(frozen=True)
class _PaintRequest:
    scene: Scene
    views: tuple[ViewRequest, ...]
    shown: tuple[Picture | None, ...]


@dataclass(frozen=True)
class _MeanFractions:
    """Each channel's mean fraction among all stars that pass the cut, and among those selected."""

    whole: Floats
    selected: Floats
    has_selection: bool
    warning: str
    """Says how many stars the means rest on, if some have no fractions."""

    @classmethod
    def of(cls, scene: Scene) -> "_MeanFractions":
        """Average the fractions of a scene's stars."""
        cut, has_selection = (scene.model, scene.chi2_max), scene.selection is not None
        whole, selected = (scene.dataset.mean_fractions(*cut, s) for s in (None, scene.selection))
        return cls(whole, selected, has_selection, _missing_fractions_warning(scene))


@dataclass(frozen=True)
class _PaintResult:
    pictures: list[Picture | None]
    """None for a view that is up to date."""
    counts: StarCounts
    means: _MeanFractions


class ExplorePage:
    """The six linked views with the patterns under them, and their part of the sidebar."""

    def __init__(self, session: Session) -> None:
        state, counts, document = session.state, session.counts, session.document
        self._state, self._counts = state, counts
        self._patterns, self._group_note = _PatternTable(session), Template("group_note.html")
        # Two runners, so that clustering never holds up the maps.
        self._maps = LatestTaskRunner(
            document, self._paint_request, _paint, self._draw, counts.fail
        )
        self._medians = LatestTaskRunner(
            document, lambda: self._medians_request, _find_medians, self._draw_medians, counts.fail
        )
        self._medians_request: _MediansRequest = None
        self._medians_snapshot = state.snapshot
        self._upload_notice = ""
        self._views = [LinkedView(n, state, self._repaint) for n in range(len(state.planes))]
        grid = GridLayout(
            *(view.layout for view in self._views),
            ncols=3,
            sizing_mode="stretch_both",
            margin=(8, 4, 6, 6),
            styles={"row-gap": "8px"},
        )
        self.layout = ColumnLayout(grid, self._patterns.layout, sizing_mode="stretch_both")
        controls = Controls(state, _fields, state.choose)
        self.sidebar = stack(controls.layout, self._group_note, _views_form(session))

        is_own = state.dataset is not state.stored or state.parts or state.subsets or state.upload
        self._draw((_paint if is_own else _paint_cached)(self._paint_request()))
        # Any change may show in the maps, except one to the medians or to the drag tool.
        state.watch(self._repaint, lambda now: now.replace(k=0, show_groups=False, drag=""))
        state.watch(self._update_medians, lambda now: (now.k, now.show_groups))

    def _repaint(self) -> None:
        if self._state.page == EXPLORE:
            self._maps.request()

    def _paint_request(self) -> _PaintRequest | None:
        """Return None while another page is open, whose counts a late paint must not replace."""
        snapshot, views = self._state.snapshot, self._views
        if snapshot.page != EXPLORE:
            return None
        requests = (ViewRequest.of(snapshot, index, view.size) for index, view in enumerate(views))
        return _PaintRequest(Scene.of(snapshot), tuple(requests), tuple(v.picture for v in views))

    def _draw(self, result: _PaintResult | None) -> None:
        if result is None:
            return
        menus = {
            topic: {menu_key(name): label for name, label in labels.items()}
            for topic, labels in column_choices(self._state.snapshot).items()
        }
        choices = json.dumps(menus)
        for view, picture in zip(self._views, result.pictures, strict=True):
            view.draw(picture, choices)
        self._counts.draw(result.counts)
        self._patterns.draw(result.means)
        self._explain_upload()
        self._update_medians()

    def _explain_upload(self) -> None:
        """Say once why the uploaded stars have no fractions, for as long as that holds."""
        state = self._state
        reason = state.upload.why_no_fractions(state.store, state.model) if state.upload else ""
        if reason != self._upload_notice:
            state.notice = f"{state.notice.replace(self._upload_notice, '')} {reason}".strip()
            self._upload_notice = reason

    def _update_medians(self) -> None:
        """Remove medians that no longer hold, and ask for new ones."""
        if self._maps.is_busy:  # this is called again once the maps are drawn
            return
        snapshot = self._state.snapshot
        viewports = tuple(view.picture.viewport for view in self._views if view.picture)
        shown = snapshot.show_groups and snapshot.page == EXPLORE
        request = (Scene.of(snapshot), snapshot.k, viewports) if shown else None
        if request == self._medians_request:
            return
        self._medians_request, self._medians_snapshot = request, snapshot
        for view in self._views:
            view.draw_medians(None, snapshot)
        self._group_note.fill(text="Finding the groups…" if request else "", warning="")
        self._medians.request()

    def _draw_medians(self, medians: Medians | None) -> None:
        if medians is None:
            return
        for view, markers in zip(self._views, medians.markers, strict=True):
            view.draw_medians(markers, self._medians_snapshot)
        drawn = [len(markers.x) for markers in medians.markers if markers]
        enough, warnings = f"{MIN_GROUP_SIZE} stars to show", []
        if medians.count < medians.k:
            warnings.append(f"k is capped at {medians.count:,}, the stars that pass the cut.")
        if not all(drawn):
            where = f"In {drawn.count(0)} of the views no" if any(drawn) else "No"
            warnings.append(f"{where} group has {enough}: try a lower k.")
        text = f"{medians.count:,} groups; up to {max(drawn):,} have {enough}."
        self._group_note.fill(text=text if any(drawn) else "", warning=" ".join(warnings))


def _paint(request: _PaintRequest | None, _: Progress = silent) -> _PaintResult | None:
    """Paint the views that have changed, and count the stars. This runs off the event loop."""
    if request is None:
        return None
    scene = request.scene
    viewports = [view.viewport(scene) for view in request.views]
    painter = Painter(scene)

    def paint(view: tuple[Viewport, Picture | None]) -> Picture | None:
        viewport, shown = view
        if shown and (shown.scene, shown.viewport) == (scene, viewport):
            return None
        return painter.paint(viewport, shown)

    pictures = thread_map(paint, zip(viewports, request.shown, strict=True))
    return _PaintResult(pictures, StarCounts.of(scene), _MeanFractions.of(scene))


_paint_cached = lru_cache(4)(_paint)
"""Most visitors open on the same pictures."""


def _missing_fractions_warning(scene: Scene) -> str:
    store = scene.dataset.store
    if not store.fitted(scene.model).has_gaps:
        return ""
    known = [np.isfinite(scene.column(channel)) for channel in store.channels(scene.model)]
    samples = {"selected stars": scene.selection} if scene.selection else {}
    phrases = []
    for name, selection in (samples | {"stars that pass the cut": None}).items():
        stars = scene.mask(selection)
        used = sorted({np.count_nonzero(stars & channel) for channel in known})
        if used[0] < (total := np.count_nonzero(stars)):
            span = f"{used[0]:,}" if len(used) == 1 else f"{used[0]:,} to {used[-1]:,}"
            phrases.append(f"{span} of the {total:,} {name}")
    if not phrases:
        return ""
    return f"The means use {' and '.join(phrases)}; the others lack elements."


def _find_medians(request: _MediansRequest, _: Progress) -> Medians | None:
    return group_medians(*request) if request else None


class _PatternTable:
    """Each channel's name, pattern and mean fractions. The error bands follow later."""

    def __init__(self, session: Session) -> None:
        self._state, self._doc = session.state, session.document
        self._drawn_model: tuple[Dataset, Model] | None = None
        self._drawn_means: _MeanFractions | None = None
        self._bands = LatestTaskRunner(
            session.document, self._model, self._find_bands, self._redraw, lambda: None
        )
        self.layout = Template("patterns.html", self._on_action, height=148)

    def draw(self, means: _MeanFractions) -> None:
        """Draw the current model's patterns beside these means."""
        state, (dataset, model) = self._state, self._model()
        known = dataset.knows_bands(model)
        if not known and dataset.has_quick_bands(model) and self._model() != self._drawn_model:
            self._doc.add_timeout_callback(self._bands.request, _BANDS_DELAY_MS)
        self._drawn_model, self._drawn_means = self._model(), means
        bands = dataset.bands(model) if known else None
        patterns = state.store.patterns(model)
        colours = channel_colours(state.store.names(model))
        rows = [
            {
                "channel": channel,
                "name": name,
                "colour": colours[index],
                "pattern": dict(zip(patterns.columns, patterns.to_numpy()[index], strict=True)),
                "band": bands and (bands.low.to_numpy()[index], bands.high.to_numpy()[index]),
                "whole": None if isnan(means.whole[index]) else means.whole[index],
                "selected": None if isnan(means.selected[index]) else means.selected[index],
            }
            for index, (channel, name) in enumerate(state.snapshot.channel_names.items())
        ]
        self.layout.fill(
            elements=list(patterns.columns),
            rows=rows,
            caveat=bands and bands.caveat,
            has_selection=means.has_selection,
            warning=means.warning,
            longest_name=LONGEST_NAME,
        )

    def _model(self) -> tuple[Dataset, Model]:
        return self._state.dataset, self._state.model

    def _find_bands(self, request: tuple[Dataset, Model], progress: Progress) -> None:
        dataset, model = request
        dataset.bands(model, low_priority(progress), in_background=True)

    def _redraw(self, _: None) -> None:
        if self._drawn_means and self._drawn_model == self._model():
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


def _fields(state: ViewState) -> Rows:
    names = ["colour_mode", *_COLOUR_SETTINGS.get(state.colour_mode, [])]
    return [
        *([Field.of(state, name)] for name in names),
        [Field.of(state, "drag", as_buttons=True)],
    ]


def _views_form(session: Session) -> Template:
    """Build the buttons that choose a preset of axes and download a view."""
    state, messenger = session.state, session.messenger

    def on_action(message: dict[str, Any]) -> None:
        if message["action"] == "preset":
            planes = preset_planes(state.store, message["name"], state.model)
            state.param.update(planes=planes, zooms={})
            return
        index, suffix = int(message["view"]), message["format"]
        chart = LinkedChart.of(state.snapshot, index)
        if suffix == "py":
            messenger.download("figure.py", python_script(state, index + 1).encode)
        else:
            messenger.download_chart(f"view{index + 1}", suffix, chart.draw)

    presets = {GALAXY: "R" in state.store.column_names(), CHEMISTRY: True}
    fixed = {"presets": presets, "hint": _orbit_hint(state.store), "formats": (*FORMATS, "py")}

    def context(snapshot: Snapshot) -> dict[str, Any]:
        symbol = snapshot.symbol
        titles = [f"{symbol(p.y.name)} against {symbol(p.x.name)}" for p in snapshot.planes]
        return fixed | {"titles": titles}

    return session.template("linked_views.html", on_action).bind(state, context)


def _orbit_hint(store: Store) -> str:
    with_orbits = store.manifest.orbits.get("ok", 0)
    if 2 * with_orbits >= len(store):
        return ""
    return (
        f"{f'Only {with_orbits:,}' if with_orbits else 'No'} stars have orbits. To add them, "
        "precompute again and --join a file of parallaxes, proper motions and radial velocities."
    )
