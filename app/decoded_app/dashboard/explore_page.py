"""The Explore page: the linked views with their toolbar, the patterns, and the panel beside."""

from collections.abc import Callable
from functools import partial
from typing import Any

from decoded_app.charts.table_view import TableView
from decoded_app.dashboard.components import ColumnLayout, bar_data
from decoded_app.dashboard.controls import Field
from decoded_app.dashboard.linked_view import Key, LinkedViews
from decoded_app.dashboard.pattern_table import PatternTable
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.star_panel import StarPanel
from decoded_app.dashboard.table_panel import TablePanel
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.dashboard.view_controls import typed_number
from decoded_app.explore.scene import Colouring
from decoded_app.figures.star_details import selection_table
from decoded_app.state.pages import EXPLORE
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_spec import CHEMISTRY, GALAXY, MOST_VIEWS, preset_planes
from decoded_app.state.view_state import (
    BLEND,
    BOX,
    COLUMN,
    DIFFERENCE,
    DOMINANT,
    LASSO,
    ONE_CHANNEL,
    PAN,
    ZOOM,
)
from nmf_core.errors import InputError
from nmf_core.parallel import Progress
from nmf_core.store import Store

TABLE, STAR = "table", "star"
_FIELDS = ("drag", "colour_mode", "colour_map", "show_groups", "k")
_COLOUR_SETTINGS = {
    ONE_CHANNEL: ["colour_channel"],
    DIFFERENCE: ["colour_channel", "colour_minus"],
    COLUMN: ["colour_column"],
}
_HINTS = {
    BOX: "Box: drag to select stars. Drag the box or its edges to change it",
    LASSO: "Lasso: draw around stars to select them",
    PAN: "Pan: drag to move a view. A double click resets it",
    ZOOM: "Zoom: drag a box to enlarge it, or turn the wheel. A double click resets it",
}


class ExplorePage:
    """The Explore page of one visitor. It needs no shell, so a notebook can show it too.

    Attributes
    ----------
    layout : LinkedViews
        The whole page, which fills the room that it is given.
    """

    def __init__(self, session: Session) -> None:
        self._state = session.state
        self._panel = _SidePanel(session, self._on_panel_change)
        self._toolbar = _Toolbar(session, self._panel)
        self._patterns = PatternTable(session)
        self.layout = LinkedViews(
            session,
            on_means=self._patterns.draw,
            on_key=self._toolbar.draw,
            on_star=self._panel.show_star,
            toolbar=self._toolbar.layout,
            patterns=self._patterns.layout,
            panel=self._panel.layout,
        )

    def _on_panel_change(self) -> None:
        self.layout.param.update(has_panel=bool(self._panel.shown))
        self.layout.mark_star(self._panel.shown == STAR)
        self._toolbar.draw()


class _SidePanel:
    """The selection's table or one star. Neither is built until it is first asked for."""

    def __init__(self, session: Session, on_change: Callable[[], None]) -> None:
        self._session, self._state, self._on_change = session, session.state, on_change
        self._table: TablePanel | None = None
        self._parts: dict[str, Any] = {}
        self._listing = LatestTaskRunner(
            session.document, self._listed, _list_stars, self._draw_table, lambda: None
        )
        self._under_star = ""
        """What the panel goes back to when the star is closed."""
        self.shown = ""
        self.layout = ColumnLayout(sizing_mode="stretch_both")
        session.state.watch(self._listing.request, lambda _: self._listed())

    def show(self, name: str) -> None:
        """Show `TABLE` or `STAR` or, given "", close the panel."""
        if name == STAR and self.shown != STAR:
            self._under_star = self.shown
        self.shown = name
        if name and name not in self._parts:
            self._parts[name] = self._build(name)
            self.layout.append(self._parts[name])
        for own, part in self._parts.items():
            part.visible = own == name
        if name == TABLE:
            self._listing.request()
        self._on_change()

    def show_star(self, row: int) -> None:
        """Show the star in this row of the store."""
        self._state.set_option("star", row)
        self.show(STAR)

    def _build(self, name: str) -> Any:
        if name == STAR:
            return StarPanel(self._session, on_close=lambda: self.show(self._under_star)).layout
        self._table = TablePanel(self._session, lambda message: self.show_star(message["row"]))
        return self._table.layout

    def _listed(self) -> Snapshot | None:
        """Return the choices that the table depends on, while it is in sight."""
        in_sight = self.shown == TABLE and self._state.page == EXPLORE
        return self._state.snapshot.without_layout() if in_sight else None

    def _draw_table(self, view: TableView | None) -> None:
        if self._table and view is not None:
            self._table.show(view)


def _list_stars(snapshot: Snapshot | None, _: Progress) -> TableView | None:
    return selection_table(snapshot) if snapshot else None


class _Toolbar:
    """The controls that all views share, over the key to their colours and lines."""

    def __init__(self, session: Session, panel: _SidePanel) -> None:
        self._session, self._state, self._panel = session, session.state, panel
        self._key = Key()
        self._drawn: object = None
        self._refusal: tuple[object, str] = None, ""
        """Why an entry was refused, with the settings that it is shown for."""
        self.layout = session.template("explore_toolbar.html", self._on_action, css="explore.css")
        self.draw()
        session.state.watch(self.draw)

    def draw(self, key: Key | None = None) -> None:
        """Show the state's values, and the key of the pictures that were drawn last."""
        state, self._key = self._state, key or self._key
        colour_settings = _COLOUR_SETTINGS.get(state.colour_mode, [])
        error = self._refusal[1] if self._refusal[0] == self._settings() else ""
        shown = self._settings(), state.drag, len(state.planes), self._key, self._panel.shown, error
        if shown == self._drawn:  # as for every step of a drag
            return
        self._drawn, bar = shown, self._key.bar
        self.layout.fill(
            fields={name: Field.of(state, name) for name in (*_FIELDS, *colour_settings)},
            colour_settings=colour_settings,
            hints=_HINTS,
            bar=bar and bar_data(bar),
            has_range=state.colour_mode not in (DOMINANT, BLEND),
            colour_range=state.snapshot.colour_range,
            is_full=len(state.planes) >= MOST_VIEWS,
            presets={
                GALAXY: ("Positions, velocities and actions", "R" in state.store.column_names()),
                CHEMISTRY: ("Abundances, ages and the sky", True),
            },
            orbit_hint=_orbit_hint(state.store),
            panel=self._panel.shown,
            key=self._key,
            error=error,
        )

    def _settings(self) -> object:
        now = self._state.snapshot
        return Colouring.of(now), now.dataset, now.renamed, now.k, now.show_groups

    def _on_action(self, message: dict[str, Any]) -> None:
        state, value = self._state, message["value"]
        match message["action"]:
            case "set":
                self._set(message["name"], value)
            case "range":
                low, high = (typed_number(message, end) for end in ("low", "high"))
                if (low is None) != (high is None):
                    raise InputError("Give both ends of the colour range, or neither.")
                state.set_colour_range(None if low is None or high is None else (low, high))
            case "add":
                state.add_view()
            case "preset":
                state.set_planes(preset_planes(state.store, value, state.model))
            case "offline":
                self._session.messenger.download("views.html", partial(_offline, state.snapshot))
            case "panel" if value in (TABLE, STAR):
                self._panel.show("" if value == self._panel.shown else value)

    def _set(self, name: str, text: str) -> None:
        if name not in (*_FIELDS, *_COLOUR_SETTINGS.get(self._state.colour_mode, [])):
            return
        field, self._refusal = Field.of(self._state, name), (None, "")
        try:
            self._state.choose(name, field.parse(text))
        except InputError as error:
            self._refusal = self._settings(), f"{field.parameter.label}: {error}"
            self.layout.reset_fields()
        self.draw()


def _offline(snapshot: Snapshot) -> bytes:
    from decoded_app.explore.standalone import linked_html  # slow to import

    return linked_html(snapshot)


def _orbit_hint(store: Store) -> str:
    with_orbits = store.manifest.orbits.get("ok", 0)
    if 2 * with_orbits >= len(store):
        return ""
    return (
        f"{f'Only {with_orbits:,}' if with_orbits else 'No'} stars have orbits. To add them, "
        "precompute again and --join a file of parallaxes, proper motions and radial velocities."
    )
