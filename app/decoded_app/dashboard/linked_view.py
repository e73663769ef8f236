"""The linked views of a page: painting them off the event loop, and answering their gestures.

The browser sends one step of a drag at a time, and the next only when a frame has answered it. A
drag changes the state just once, at the release.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
import param
from panel.custom import Child

from decoded_app.charts.chart import LegendEntry
from decoded_app.charts.colours import ColourBar
from decoded_app.dashboard.components import Component, read_scripts, read_styles
from decoded_app.dashboard.pattern_table import MeanFractions
from decoded_app.dashboard.session import Session, StarCounts
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.dashboard.view_controls import apply_control, controls_markup
from decoded_app.dashboard.view_frames import (
    Layers,
    axes_and_texts,
    changed_layers,
    dot_layer,
    pack,
    ring_marks,
)
from decoded_app.explore.gestures import brush, nearest_group, nearest_star, outlines, tooltip
from decoded_app.explore.painting import GroupDots, Medians, Painter, Picture, group_medians
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import Viewport, ViewRequest
from decoded_app.state.pages import EXPLORE
from decoded_app.state.snapshot import Part, Snapshot
from decoded_app.state.view_spec import MIXTURE, MOST_VIEWS, ViewSpec, Window
from decoded_app.state.view_state import BOX, DENSITY, LASSO
from nmf_core.columns import depends_on_model
from nmf_core.errors import InputError
from nmf_core.limits import MIN_GROUP_SIZE
from nmf_core.parallel import Progress, thread_map
from nmf_core.selection import InGroup

Size = tuple[int, int]

_LARGEST_SIDE = 4000
_MOST_STRETCH, _MOST_DISTORTION = 0.12, 0.02
"""Of a picture that is reused after a resize. The face-on disc must stay round."""
_MEDIAN_SIZE = 5.5


@dataclass(frozen=True)
class Key:
    """What explains the colours and lines of all views at once."""

    bar: ColourBar | None = None
    legend: tuple[LegendEntry, ...] = ()
    notes: tuple[str, ...] = ()
    warning: str = ""


@dataclass(frozen=True)
class _PaintRequest:
    scene: Scene
    views: tuple[ViewRequest | None, ...]
    """None for a view that is hidden behind a maximised one."""
    shown: tuple[Picture | None, ...]
    step: int


@dataclass(frozen=True)
class _Painted:
    request: _PaintRequest
    pictures: list[tuple[Picture | None, Layers]]
    """Each view's picture, with the layers that the browser lacks."""
    counts: StarCounts
    means: MeanFractions


@dataclass(frozen=True)
class _MediansRequest:
    scene: Scene
    k: int
    columns: tuple[object, ...]
    """What each view shows. Its limits and its size do not change the medians."""
    viewports: tuple[Viewport | None, ...] = field(compare=False)


class LinkedViews(Component):
    """The grid of linked views, with a place for the toolbar, the patterns and a side panel.

    Parameters
    ----------
    session : Session
        The visitor's session.
    on_means, on_key : callable
        Take the mean fractions and the `Key` that go with each new set of pictures.
    on_star : callable
        Takes the row of a star that is clicked.
    """

    toolbar, patterns, panel = Child(), Child(), Child()
    has_panel = param.Boolean(False, doc="Whether the side panel is open")
    count = param.Integer(doc="The number of views, so that they can be measured before any paint")
    drag = param.String(doc="What a drag does")
    css = read_styles("explore.css")
    script = read_scripts(
        "typeset.js", "morph_dom.js", "pick_column.js", "bokeh_compat.js", "axis_ticks.js",
        "view_plot.js", "view_gestures.js", "linked_views.js",
    )  # fmt: skip

    def __init__(
        self,
        session: Session,
        on_means: Callable[[MeanFractions], object],
        on_key: Callable[[Key], object],
        on_star: Callable[[int], object],
        **children: Any,
    ) -> None:
        state, document = session.state, session.document
        options = {"count": len(state.planes), "drag": state.drag, "sizing_mode": "stretch_both"}
        super().__init__(self._on_message, **options, **children)
        self._session, self._state = session, state
        self._on_means, self._on_key, self._on_star = on_means, on_key, on_star
        self._sizes: list[Size] = []
        self._pictures: list[Picture | None] = []
        self._sent: list[dict[str, Any]] = []
        """What the browser has of each view, besides its layers."""
        self._step, self._drawn_step = 0, 0
        self._dragged: Part | None = None
        self._click: tuple[Picture, float, float] | None = None
        self._marks_star, self._upload_notice = False, ""
        self._medians: Medians | None = None
        self._medians_request: _MediansRequest | None = None
        self._medians_snapshot = state.snapshot
        # Runners of their own, so that clustering and searching never hold up the maps.
        runner, fail = partial(LatestTaskRunner, document), session.counts.fail
        self._painter = runner(
            self._paint_request, _paint, self._draw, self._fail, priority="urgent"
        )
        self._grouper = runner(lambda: self._medians_request, _group, self._draw_medians, fail)
        self._finder = runner(lambda: self._click, _find_star, self._open_star, lambda: None)
        state.watch(self._repaint, lambda now: now.replace(drag=""))
        state.watch(lambda: setattr(self, "drag", state.drag), lambda now: now.drag)

    def mark_star(self, marked: bool) -> None:
        """Draw a ring around the star that is open in every view, or stop doing so."""
        self._marks_star = marked
        self._repaint()

    def _repaint(self) -> None:
        if self._state.page == EXPLORE and self._sizes:
            self._painter.request()

    def _paint_request(self) -> _PaintRequest | None:
        """Return None while another page is open, whose counts a late paint must not replace."""
        snapshot = self._state.snapshot
        if snapshot.page != EXPLORE:
            return None
        indices = range(len(snapshot.planes))
        views = tuple(
            ViewRequest.of(snapshot, index, self._size(index))
            if snapshot.maximised in (None, index)
            else None
            for index in indices
        )
        shown = tuple(map(self._picture, indices))
        return _PaintRequest(Scene.of(snapshot, self._dragged), views, shown, self._step)

    def _picture(self, index: int) -> Picture | None:
        return self._pictures[index] if 0 <= index < len(self._pictures) else None

    def _size(self, index: int) -> Size:
        """Return the size to paint at: the last picture's, if that can be stretched to fit."""
        measured = self._sizes[min(index, len(self._sizes) - 1)]
        if picture := self._picture(index):
            drawn, is_square = picture.viewport.request.size, self._state.planes[index].is_square
            width, height = measured[0] / drawn[0], measured[1] / drawn[1]
            fits = max(abs(width - 1), abs(height - 1)) < _MOST_STRETCH
            if fits and not (is_square and abs(height / width - 1) > _MOST_DISTORTION):
                return drawn
        return measured

    def _draw(self, painted: _Painted | None) -> None:
        if painted is None:
            return
        self._pictures, self._drawn_step = [p for p, _ in painted.pictures], painted.request.step
        self.count = len(self._pictures)
        changes = [layers for _, layers in painted.pictures]
        if self._renew_medians():
            changes = [layers | {"medians": None} for layers in changes]
        elif self._medians:  # in limits that may have changed
            changes = [own | self._median_layer(n) if own else own for n, own in enumerate(changes)]
        self._send_frame(changes)
        self._session.counts.draw(painted.counts, self._dragged is not None)
        self._on_means(painted.means)
        self._explain_upload()

    def _fail(self) -> None:
        self._session.counts.fail()
        self._pictures, self._sent = [], []  # the browser may lack them
        self._medians = self._medians_request = None
        self.send_message(pack({"step": self._step}))  # or the browser would wait for ever

    def _send_frame(self, layers: list[Layers]) -> None:
        snapshot, key, views = self._state.snapshot, self._key(), []
        self._sent = [*self._sent, *({} for _ in layers)][: len(layers)]
        for index, (picture, sent) in enumerate(zip(self._pictures, self._sent, strict=True)):
            is_shown = picture and snapshot.maximised in (None, index)
            wanted = self._describe(index, picture, key.bar) if picture and is_shown else {}
            changes = {name: new for name, new in wanted.items() if sent.get(name) != new}
            sent.update(changes)
            views.append(changes | {"layers": layers[index]})
        frame = {"step": self._drawn_step, "maximised": snapshot.maximised, "views": views}
        has_overlays = any(picture and picture.scene.overlays for picture in self._in_sight())
        self.send_message(pack(frame | {"hasOverlays": has_overlays}))
        if not self._dragged:  # a key that grew or shrank would move the views under the mouse
            self._on_key(key)

    def _describe(self, index: int, picture: Picture, shared: ColourBar | None) -> dict[str, Any]:
        """Return all that the browser shows of a view besides its layers, as plain values."""
        snapshot, viewport, markers = self._state.snapshot, picture.viewport, self._markers(index)
        star = snapshot.options.get("star") if self._marks_star else None
        group = self._chosen_group()
        described = axes_and_texts(picture) | {
            "key": _axes_key(snapshot, viewport.spec),
            "marks": ring_marks(picture, star, markers, group),
            "dimmed": bool(markers and len(markers.x) and group is None)
            or picture.has_sampled_rings,
        }
        if self._dragged:  # the browser draws the outline, and the controls stay as they are
            return described
        bar = picture.scale.bar if picture.scale and picture.scale.bar != shared else None
        return described | {
            "markup": controls_markup(snapshot, index, viewport, bar),
            "outlines": [
                {"kind": BOX if each.is_box else LASSO, "corners": each.corners}
                for each in outlines(snapshot, viewport)
            ],
        }

    def _in_sight(self) -> list[Picture | None]:
        maximised = self._state.maximised
        return [p if maximised in (None, index) else None for index, p in enumerate(self._pictures)]

    def _key(self) -> Key:
        pictures = [picture for picture in self._in_sight() if picture]
        bars = Counter(picture.scale.bar for picture in pictures if picture.scale)
        is_shared = bars and self._state.colour_mode != DENSITY
        overlays = {(each.name, each.colour) for p in pictures for each in p.scene.overlays}
        entries = {(e.label, e.colour): e for p in reversed(pictures) for e in p.legend}
        text, warning = self._group_notes()
        return Key(
            bars.most_common(1)[0][0] if is_shared else None,
            tuple(entry for name, entry in entries.items() if name in overlays),
            (*dict.fromkeys(note for picture in pictures for note in picture.key), *text),
            warning,
        )

    def _explain_upload(self) -> None:
        """Say once why the uploaded stars have no fractions, for as long as that holds."""
        state = self._state
        reasons = (
            u.why_no_fractions(state.store, state.model) for u in state.snapshot.shown_uploads
        )
        reason = " ".join(filter(None, reasons))
        if reason != self._upload_notice:
            state.notice = f"{state.notice.replace(self._upload_notice, '')} {reason}".strip()
            self._upload_notice = reason

    def _renew_medians(self) -> bool:
        """Ask for new medians if those shown no longer hold, and return whether they did not."""
        snapshot, request = self._state.snapshot, None
        if snapshot.show_groups and not self._dragged:
            # Without a group that was clicked, so that the others stay in sight.
            parts = tuple(part for part in snapshot.parts if part.slot != "group")
            viewports = tuple(p.viewport if p else None for p in self._in_sight())
            columns = tuple(viewport and viewport.spec for viewport in viewports)
            scene = Scene.of(snapshot.replace(parts=parts))
            request = _MediansRequest(scene, snapshot.k, columns, viewports)
        if request == self._medians_request:
            return False
        self._medians, self._medians_request, self._medians_snapshot = None, request, snapshot
        self._grouper.request()
        return True

    def _draw_medians(self, medians: Medians | None) -> None:
        if medians is None:
            return
        if self._painter.is_busy:  # the pictures are out of date, and their successors ask again
            self._medians_request = None
            return
        self._medians = medians
        self._send_frame([self._median_layer(index) for index in range(len(self._pictures))])

    def _median_layer(self, index: int) -> Layers:
        picture, markers = self._pictures[index], self._markers(index)
        return {"medians": picture and dot_layer(markers, picture.viewport.window, _MEDIAN_SIZE)}

    def _markers(self, index: int) -> GroupDots | None:
        return self._medians.markers[index] if self._medians else None

    def _chosen_group(self) -> int | None:
        """Return the selected group, if it is one of those that are drawn."""
        drawn = self._medians_snapshot
        for part in self._state.parts if self._medians else ():
            if isinstance(own := part.selection, InGroup) and part.slot == "group":
                same = (own.n_channels, own.k, own.chi2_max) == (
                    drawn.model,
                    drawn.k,
                    drawn.chi2_max,
                )
                return own.group if same else None
        return None

    def _group_notes(self) -> tuple[list[str], str]:
        if (medians := self._medians) is None:
            return ["Finding the groups…"] if self._state.show_groups else [], ""
        drawn = [len(markers.x) for markers in medians.markers if markers]
        enough, warnings = f"{MIN_GROUP_SIZE} stars to show", []
        if medians.count < medians.k:
            warnings.append(f"k is capped at {medians.count:,}, the stars that pass the cut.")
        if not drawn:
            warnings.append("The groups' medians are drawn only in maps, points and mixtures.")
        elif not all(drawn):
            where = f"In {drawn.count(0)} of the views no" if any(drawn) else "No"
            warnings.append(f"{where} group has {enough}: try a lower k.")
        text = f"{medians.count:,} groups; up to {max(drawn, default=0):,} have {enough}."
        return [f"{text} Click one to select it."] if any(drawn) else [], " ".join(warnings)

    def _on_message(self, message: dict[str, Any]) -> None:
        if message["action"] == "sizes":
            self._resize(message["sizes"], message["is_new"])
            return
        if "step" in message:
            self._step, self._dragged = int(message["step"]), None
            self._repaint()  # whatever comes of it, a frame must answer it
        state, index = self._state, int(message["view"])
        picture = self._picture(index) if index < len(state.planes) else None
        is_current = picture and message.get("key") == _axes_key(
            state.snapshot, state.planes[index]
        )
        try:
            if message["action"] == "hover":
                x, y = message["at"]
                rows = tooltip(picture, x, y, self._markers(index)) if picture else []
                self.send_message({"tooltip": rows})
            elif picture and is_current:
                self._on_gesture(index, picture, message)
            elif picture and message["action"] in ("kind", "column", "log", "frame", "maximise"):
                apply_control(self._session, index, picture.viewport, message)
        except InputError as error:
            state.notice = error.sentence()

    def _on_gesture(self, index: int, picture: Picture, message: dict[str, Any]) -> None:
        state, viewport = self._state, picture.viewport
        match message["action"]:
            case "drag":
                self._dragged = brush(state.snapshot, viewport, message["kind"], message["corners"])
            case "brush":
                if part := brush(state.snapshot, viewport, message["kind"], message["corners"]):
                    state.add_part(part)
            case "unbrush":
                drawn = [each.part for each in outlines(state.snapshot, viewport)]
                state.parts = tuple(part for part in state.parts if part not in drawn)
            case "zoom":
                left, right, bottom, top = map(float, (*message["x"], *message["y"]))
                state.set_zoom(index, Window((left, right), (bottom, top)))
            case "pick":
                self._pick(picture, self._markers(index), *message["at"])
            case _:
                apply_control(self._session, index, viewport, message)

    def _resize(self, sizes: list[list[int]], is_new: bool) -> None:
        if is_new:  # the page has been built afresh, and has nothing that was sent before
            self._pictures, self._sent, self._step, self._dragged = [], [], 0, None
            self._medians = self._medians_request = None
        bounded = np.clip(sizes[:MOST_VIEWS], 20, _LARGEST_SIDE).astype(int).tolist()
        self._sizes = [(width, height) for width, height in bounded]
        self._repaint()

    def _pick(self, picture: Picture, markers: GroupDots | None, x: float, y: float) -> None:
        """Select the group at a place, or let go of it; or else open the star there."""
        state, group = self._state, nearest_group(picture, markers, x, y)
        if group is None:
            self._click = picture, x, y
            self._finder.request()
        elif group == self._chosen_group():
            state.parts = tuple(part for part in state.parts if part.slot != "group")
        else:
            state.select_group(group, self._medians_snapshot)

    def _open_star(self, row: int | None) -> None:
        self._click = None
        if row is not None:
            self._on_star(row)


def _axes_key(snapshot: Snapshot, spec: ViewSpec) -> str:
    """Return a text that changes whenever a place in a view comes to mean something else."""
    has_model = spec.kind == MIXTURE or any(depends_on_model(axis.name) for axis in spec.axes)
    return str(hash((spec, snapshot.model if has_model else None)))


def _paint(request: _PaintRequest | None, _: Progress) -> _Painted | None:
    """Paint the views that have changed, and count the stars. This runs off the event loop."""
    if request is None:
        return None
    scene, painter = request.scene, Painter(request.scene)

    def paint(view: ViewRequest | None, shown: Picture | None) -> tuple[Picture | None, Layers]:
        if view is None:
            return shown, {}
        is_kept = shown and scene.dragged and shown.viewport.request == view
        viewport = shown.viewport if shown and is_kept else view.viewport(scene)
        if shown and (shown.scene, shown.viewport) == (scene, viewport):
            return shown, {}
        picture = painter.paint(viewport, shown)
        _ = picture.note, picture.notice  # they count stars, which the event loop should not
        return picture, changed_layers(picture, shown)

    def count() -> StarCounts:
        masks = scene.mask(None), scene.chosen, replace(scene, chi2_max=inf).chosen
        return StarCounts(*(int(np.count_nonzero(mask)) for mask in masks))

    jobs: list[Callable[[], Any]] = [count, partial(MeanFractions.of, scene)]
    jobs += [partial(paint, *pair) for pair in zip(request.views, request.shown, strict=True)]
    counts, means, *pictures = thread_map(lambda job: job(), jobs)
    return _Painted(request, pictures, counts, means)


def _group(request: _MediansRequest | None, _: Progress) -> Medians | None:
    if request is None:
        return None
    medians = group_medians(request.scene, request.k, [v for v in request.viewports if v])
    found = iter(medians.markers)
    return replace(medians, markers=[next(found) if v else None for v in request.viewports])


def _find_star(click: tuple[Picture, float, float] | None, _: Progress) -> int | None:
    return nearest_star(*click) if click else None
