"""The Explore page: it keeps the views and their summaries in step with the state."""

import json
from dataclasses import dataclass
from functools import lru_cache

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.counts import Totals
from decoded_app.dashboard.explore.medians import Medians, group_medians
from decoded_app.dashboard.explore.picture import Painter, Picture
from decoded_app.dashboard.explore.scene import Frame, Scene, Viewport
from decoded_app.dashboard.explore.strip import Means, Strip
from decoded_app.dashboard.explore.view import LinkedView
from decoded_app.dashboard.layouts import Column, Grid
from decoded_app.dashboard.newest import Newest
from decoded_app.dashboard.visit import Visit
from decoded_app.view.columns import column_choices, menu_key
from decoded_app.view.planes import Plane
from decoded_app.view.state import EXPLORE
from nmf_core.limits import LEAST_MEMBERS
from nmf_core.parallel import thread_map
from nmf_core.progress import Progress

_SCENE = [
    "model", "use_chi2_cut", "chi2_limit", "parts", "planes", "page", "zooms", "dataset",
    "subsets", "derived", "upload", "renamed", "colour_mode", "colour_channel", "colour_minus",
    "colour_column",
]  # fmt: skip

_Painted = tuple[list[Picture | None], Totals, Means]
_MediansRequest = tuple[Scene, int, tuple[Plane, ...]] | None


@dataclass(frozen=True)
class _Request:
    scene: Scene
    frames: tuple[Frame, ...]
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

    def __init__(self, visit: Visit, group_note: Template) -> None:
        state, counts, document = visit.state, visit.counts, visit.document
        self._state, self._counts = state, counts
        self._strip, self._group_note = Strip(visit), group_note
        # Two queues, so that clustering never holds up the maps.
        self._maps = Newest(document, self._wanted, _paint_if_wanted, self._draw, counts.fail)
        self._medians = Newest(
            document, lambda: self._grouping, self._find_medians, self._draw_medians, counts.fail
        )
        self._grouping: _MediansRequest = None
        self._upload_notice = ""
        self._grouping_choices = state.choices
        self._views = [LinkedView(n, state, self._follow) for n in range(len(state.planes))]
        grid = Grid(
            *(view.layout for view in self._views),
            ncols=3,
            sizing_mode="stretch_both",
            margin=(8, 4, 6, 6),
            styles={"row-gap": "8px"},
        )
        self.layout = Column(grid, self._strip.layout, sizing_mode="stretch_both")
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
        frames = [Frame.of(state, place, view.size) for place, view in enumerate(views)]
        return _Request(Scene.of(state), tuple(frames), tuple(view.picture for view in views))

    def _draw(self, painted: _Painted | None) -> None:
        if painted is None:
            return
        pictures, totals, means = painted
        menus = {
            topic: {menu_key(name): label for name, label in labels.items()}
            for topic, labels in column_choices(self._state).items()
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
        self._grouping, self._grouping_choices = wanted, self._state.choices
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
            warnings.append(f"{where} group has {LEAST_MEMBERS} stars to show: try a lower k.")
        text = f"{medians.count:,} groups; up to {max(drawn):,} have {LEAST_MEMBERS} stars to show."
        self._group_note.fill(text=text if any(drawn) else "", warning=" ".join(warnings))
