"""The Explore page: the linked views, their controls and the patterns beneath them."""

import json
from dataclasses import dataclass
from functools import lru_cache, partial
from math import isnan
from typing import Any

from decoded_app.charts.chart_files import FORMATS, chart_files
from decoded_app.charts.colours import channel_colours
from decoded_app.dashboard.components import ColumnLayout, GridLayout, Template, stack
from decoded_app.dashboard.controls import Buttons, Controls, Menu, Rows
from decoded_app.dashboard.linked_view import LinkedView
from decoded_app.dashboard.session import Session, Totals
from decoded_app.dashboard.tasks import LatestTaskRunner, low_priority
from decoded_app.dataset import Dataset
from decoded_app.explore.linked_chart import LinkedChart
from decoded_app.explore.painting import Medians, Painter, Picture, group_medians
from decoded_app.explore.scene import Scene, Viewport, ViewRequest
from decoded_app.state import view_state as modes
from decoded_app.state.downloads import python_script
from decoded_app.state.planes import CHEMISTRY, GALAXY, ViewAxes, preset_planes
from decoded_app.state.snapshot import LONGEST_NAME
from decoded_app.state.view_state import EXPLORE, ONE_CHANNEL, ViewState, column_choices, menu_key
from nmf_core.arrays import Floats
from nmf_core.limits import MIN_GROUP_SIZE
from nmf_core.parallel import Progress, thread_map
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
    def __init__(self, visit: Session) -> None:
        self._state, self._document = visit.state, visit.document
        self._drawn: tuple[Dataset, Model, Means] | None = None
        self._bands = LatestTaskRunner(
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
            for place, (channel, name) in enumerate(state.snapshot.channel_names.items())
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
        wanted[0].bands(wanted[1], low_priority(progress), in_background=True)

    def _redraw(self, _: None) -> None:
        if self._drawn and self._drawn[:2] == self._model():
            self.draw(self._drawn[2])

    def _act(self, message: dict[str, Any]) -> None:
        state = self._state
        is_current = self._drawn and self._drawn[:2] == self._model()
        if not is_current or message["channel"] not in state.snapshot.channel_names:
            return
        if message["action"] == "rename":
            state.rename(message["channel"], message["value"])
            self.layout.reset_sent_fields()
        else:
            state.param.update(colour_mode=ONE_CHANNEL, colour_channel=message["channel"])


def _or_none(value: float) -> float | None:
    return None if isnan(value) else float(value)


_LABELS = ["model", "dataset", "renamed", "derived"]
_COLOURS = ["colour_mode", "colour_channel", "colour_minus", "colour_column"]


class ExploreControls:
    def __init__(self, visit: Session) -> None:
        self.group_note = Template("group_note.html", sizing_mode="stretch_width")
        controls = Controls(visit.state, _rows, ["drag", *_LABELS, *_COLOURS])
        self.layout = stack(controls.layout, self.group_note, _views(visit))


def _rows(state: ViewState) -> Rows:
    def menu(label: str, name: str, groups: dict[str, dict[str, str]]) -> list[Menu]:
        return [Menu(label, getattr(state, name), partial(setattr, state, name), groups)]

    mode, channels = (
        state.colour_mode,
        {"": {f: state.snapshot.label(f) for f in state.snapshot.channel_names}},
    )
    rows = [
        [Menu("Colour by", mode, partial(state.choose, "colour_mode"), state.menu("colour_mode"))]
    ]
    if mode in (modes.ONE_CHANNEL, modes.DIFFERENCE):
        rows.append(menu("Channel", "colour_channel", channels))
    if mode == modes.DIFFERENCE:
        rows.append(menu("Minus", "colour_minus", channels))
    if mode == modes.COLUMN:
        rows.append(menu("Column", "colour_column", column_choices(state.snapshot)))
    drags, set_drag = state.menu("drag"), partial(setattr, state, "drag")
    return [*rows, [Buttons("Dragging (double-click resets a zoom)", state.drag, set_drag, drags)]]


def _views(visit: Session) -> Template:
    state, send = visit.state, visit.messenger.send

    def act(message: dict[str, Any]) -> None:
        if message["action"] == "preset":
            planes = preset_planes(state.store, message["name"], state.model)
            state.param.update(planes=planes, zooms={})
            return
        place, suffix = int(message["view"]), message["format"]
        chart, synthetic = LinkedChart.of(state, place), state.store.manifest.synthetic
        if suffix == "py":
            send("figure.py", python_script(state, place + 1).encode)
        elif suffix in FORMATS:
            send(
                f"view{place + 1}.{suffix}",
                lambda: chart_files(chart.draw(), [suffix], synthetic)[suffix],
            )

    presets = {GALAXY: "R" in state.store.column_names(), CHEMISTRY: True}

    def list_views(*_: object) -> None:
        symbol = state.snapshot.symbol
        titles = [f"{symbol(p.y.name)} against {symbol(p.x.name)}" for p in state.planes]
        form.fill(presets=presets, hint=_orbit_hint(state), titles=titles, formats=(*FORMATS, "py"))

    form = visit.template("linked_views.html", act)
    list_views()
    state.param.watch(list_views, ["planes", *_LABELS])
    return form


def _orbit_hint(state: ViewState) -> str:
    with_orbits = state.store.manifest.orbits.get("ok", 0)
    if 2 * with_orbits >= len(state.store):
        return ""
    return (
        f"{f'Only {with_orbits:,}' if with_orbits else 'No'} stars have orbits. To add them, "
        "precompute again and --join a file of parallaxes, proper motions and radial velocities."
    )


_SCENE = [
    "model", "use_chi2_cut", "chi2_limit", "parts", "planes", "page", "zooms", "dataset",
    "subsets", "derived", "upload", "renamed", "colour_mode", "colour_channel", "colour_minus",
    "colour_column",
]  # fmt: skip

_Painted = tuple[list[Picture | None], Totals, Means]
_MediansRequest = tuple[Scene, int, tuple[ViewAxes, ...]] | None


@dataclass(frozen=True)
class _Request:
    scene: Scene
    frames: tuple[ViewRequest, ...]
    shown: tuple[Picture | None, ...]


def _paint(request: _Request) -> _Painted:
    scene = request.scene
    viewports = [frame.viewport(scene) for frame in request.frames]
    painter = Painter(scene)

    def paint(view: tuple[Viewport, Picture | None]) -> Picture | None:
        viewport, shown = view
        if shown and (shown.scene, shown.viewport) == (scene, viewport):
            return None
        return painter.paint(viewport, shown.backdrop if shown else None)

    pictures = thread_map(paint, zip(viewports, request.shown, strict=True))
    totals = Totals.of(scene.dataset, scene.model, scene.chi2_max, scene.selection)
    return pictures, totals, Means.of(scene)


def _paint_if_wanted(request: _Request | None, _: Progress) -> _Painted | None:
    return _paint(request) if request else None


_opening = lru_cache(4)(_paint)
"""Most visitors open on the same pictures."""


class ExplorePage:
    """The six linked views, with the patterns under them."""

    def __init__(self, visit: Session, group_note: Template) -> None:
        state, counts, document = visit.state, visit.counts, visit.document
        self._state, self._counts = state, counts
        self._strip, self._group_note = Strip(visit), group_note
        # Two queues, so that clustering never holds up the maps.
        self._maps = LatestTaskRunner(
            document, self._wanted, _paint_if_wanted, self._draw, counts.fail
        )
        self._medians = LatestTaskRunner(
            document, lambda: self._grouping, self._find_medians, self._draw_medians, counts.fail
        )
        self._grouping: _MediansRequest = None
        self._upload_notice = ""
        self._grouping_choices = state.snapshot
        self._views = [LinkedView(n, state, self._follow) for n in range(len(state.planes))]
        grid = GridLayout(
            *(view.layout for view in self._views),
            ncols=3,
            sizing_mode="stretch_both",
            margin=(8, 4, 6, 6),
            styles={"row-gap": "8px"},
        )
        self.layout = ColumnLayout(grid, self._strip.layout, sizing_mode="stretch_both")
        first = self._snapshot()
        usual = first.scene.dataset is state.stored and not (state.parts or state.subsets)
        self._draw((_opening if usual and not state.upload else _paint)(first))

        state.param.watch(self._follow, _SCENE)
        state.param.watch(self._follow_groups, ["k", "show_groups"])

    def _follow(self, *_: object) -> None:
        if self._state.page == EXPLORE:
            self._maps.request()

    def _wanted(self) -> _Request | None:
        """Return None while another page is open, whose counts a late paint must not replace."""
        return self._snapshot() if self._state.page == EXPLORE else None

    def _snapshot(self) -> _Request:
        state, views = self._state, self._views
        frames = [ViewRequest.of(state, place, view.size) for place, view in enumerate(views)]
        return _Request(Scene.of(state), tuple(frames), tuple(view.picture for view in views))

    def _draw(self, painted: _Painted | None) -> None:
        if painted is None:
            return
        pictures, totals, means = painted
        menus = {
            topic: {menu_key(name): label for name, label in labels.items()}
            for topic, labels in column_choices(self._state.snapshot).items()
        }
        choices = json.dumps(menus)
        for view, picture in zip(self._views, pictures, strict=True):
            view.draw(picture, choices)
        self._counts.draw(totals)
        self._strip.draw(means)
        if shown := self._views[0].picture:
            self._explain_upload(shown.scene)
        self._follow_groups()

    def _explain_upload(self, scene: Scene) -> None:
        """Say once why the uploaded stars have no fractions, for as long as that holds."""
        upload, state = scene.upload, self._state
        reason = upload.why_no_fractions(scene.dataset.store, scene.model) if upload else ""
        if reason != self._upload_notice:
            state.notice = f"{state.notice.replace(self._upload_notice, '')} {reason}".strip()
            self._upload_notice = reason

    def _follow_groups(self, *_: object) -> None:
        """Take down medians that no longer hold, and ask for new ones."""
        if self._maps.is_busy:  # medians belong to the maps under them, which will ask again
            return
        wanted = self._medians_wanted()
        if wanted == self._grouping:
            return
        self._grouping, self._grouping_choices = wanted, self._state.snapshot
        for view in self._views:
            view.draw_medians({}, self._grouping_choices)
        self._group_note.fill(text="Finding the groups…" if wanted else "", warning="")
        self._medians.request()

    def _medians_wanted(self) -> _MediansRequest:
        state = self._state
        shown = state.show_groups and state.page == EXPLORE
        return (Scene.of(state), state.k, state.planes) if shown else None

    def _find_medians(self, wanted: _MediansRequest, _: Progress) -> Medians | None:
        return group_medians(*wanted) if wanted else None

    def _draw_medians(self, medians: Medians | None) -> None:
        if medians is None:
            return
        for view, markers in zip(self._views, medians.markers, strict=True):
            view.draw_medians(markers, self._grouping_choices)
        drawn = [len(markers["x"]) for markers in medians.markers]
        warnings = []
        if medians.count < medians.k:
            warnings.append(f"k is capped at {medians.count:,}, the stars that pass the cut.")
        if not all(drawn):
            where = f"In {drawn.count(0)} of the views no" if any(drawn) else "No"
            warnings.append(f"{where} group has {MIN_GROUP_SIZE} stars to show: try a lower k.")
        text = (
            f"{medians.count:,} groups; up to {max(drawn):,} have {MIN_GROUP_SIZE} stars to show."
        )
        self._group_note.fill(text=text if any(drawn) else "", warning=" ".join(warnings))
