"""The controls. Each writes to the state, and shows what the state then holds."""

from collections.abc import Callable
from typing import Any

import panel as pn
import panel_material_ui as pmui

from decoded_app.dashboard import state as modes
from decoded_app.dashboard.choices import column_choices
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.planes import CHEMISTRY, GALAXY, preset_planes
from decoded_app.dashboard.state import ViewState
from nmf_core.limits import FEWEST_GROUPS, MOST_GROUPS

_MOST_BUTTONS = 8
_FIELD: dict[str, Any] = {"size": "small", "sizing_mode": "stretch_width", "margin": (7, 0)}
_BUTTONS = {**_FIELD, "margin": (2, 0), "sx": {"& .MuiToggleButton-root": {"py": 0.4, "px": 0}}}
_LEAST_CHI2 = 0.01


class Sidebar:
    def __init__(self, state: ViewState, counts: Template, group_note: Template) -> None:
        self._state = state
        self._shown: list[Callable[[], None]] = []
        self._refreshing = False
        self.layout = pn.Column(
            counts,
            *self._selection(),
            *self._channels(),
            *self._colour(),
            *self._groups(),
            group_note,
            *self._planes(),
            sizing_mode="stretch_width",
            margin=(8, 12),
        )
        self._refresh()
        state.param.watch(self._refresh, list(state.param))

    def _selection(self) -> list[Any]:
        state = self._state
        drag = pmui.RadioButtonGroup(options=state.param.drag.objects, **_BUTTONS)
        self._bind(drag, "drag")
        clear = _button("Clear selection", lambda: state.param.update(brushes=()))
        reset = _button("Reset zoom", lambda: state.param.trigger("reset_zoom"))
        return [drag, _row(clear, reset)]

    def _channels(self) -> list[Any]:
        state, counts = self._state, list(self._state.store.channel_counts)
        many = len(counts) > _MOST_BUTTONS
        picker = (pmui.Select if many else pmui.RadioButtonGroup)(options=counts, **_BUTTONS)
        self._bind(picker, "n_channels", state.set_channels)
        note = Template("note.html", sizing_mode="stretch_width")
        self._shown.append(lambda: note.fill(**_caveats(state)))
        limit = pmui.FloatInput(label="Reduced χ² below", start=_LEAST_CHI2, step=0.5, **_FIELD)
        self._bind(
            limit,
            "chi2_limit",
            lambda value: state.param.update(chi2_limit=value, use_chi2_cut=True),
        )
        switch = _switch("Cut")
        self._bind(switch, "use_chi2_cut")
        return [_heading("Number of channels, M"), picker, note, _row(limit, switch, top=8)]

    def _colour(self) -> list[Any]:
        state = self._state
        mode = pmui.Select(label="Colour by", options=state.param.colour_mode.objects, **_FIELD)
        channel = pmui.Select(label="Channel", **_FIELD)
        minus = pmui.Select(label="Minus", **_FIELD)
        column = pmui.Select(label="Column", searchable=True, **_FIELD)

        def show_choices() -> None:
            choices = {
                topic: {label: name for name, label in columns}
                for topic, columns in column_choices(state).items()
            }
            channel.options = minus.options = choices["Channels"]
            channel.visible = state.colour_mode in (modes.ONE_CHANNEL, modes.DIFFERENCE)
            minus.visible = state.colour_mode == modes.DIFFERENCE
            column.visible = state.colour_mode == modes.COLUMN
            column.groups = choices

        self._shown.append(show_choices)
        self._bind(mode, "colour_mode", state.set_colour_mode)
        self._bind(channel, "colour_channel")
        self._bind(minus, "colour_minus")
        self._bind(column, "colour_column")
        return [mode, channel, minus, column]

    def _groups(self) -> list[Any]:
        k = pmui.IntInput(label="Groups, k", start=FEWEST_GROUPS, end=MOST_GROUPS, **_FIELD)
        self._bind(k, "k", lambda value: self._state.param.update(k=value, show_groups=True))
        switch = _switch("Medians")
        self._bind(switch, "show_groups")
        return [_row(k, switch)]

    def _planes(self) -> list[Any]:
        state = self._state

        def preset(name: str) -> pmui.Button:
            def show() -> None:
                state.planes = preset_planes(state.store, name, state.n_channels)

            return _button(name, show)

        galaxy, note = preset(GALAXY), Template("note.html", sizing_mode="stretch_width")
        galaxy.disabled = "R" not in state.store.column_names()
        note.fill(text=_orbit_hint(state), warning="")
        return [
            _heading("Views (click an axis label to change it)"),
            _row(galaxy, preset(CHEMISTRY)),
            note,
        ]

    def _bind(self, widget: Any, name: str, change: Callable[[Any], object] | None = None) -> None:
        def write(event: Any) -> None:
            if self._refreshing:
                return
            if event.new is None:  # a field left empty
                self._refresh()
            elif change:
                change(event.new)
            else:
                setattr(self._state, name, event.new)

        widget._debounce = 0  # Panel would otherwise sit on each change for 50 ms
        widget.param.watch(write, "value")
        self._shown.append(lambda: widget.param.update(value=getattr(self._state, name)))

    def _refresh(self, *events: Any) -> None:
        if events and all(event.name in ("brushes", "planes") for event in events):
            return
        self._refreshing = True
        try:
            with pn.io.hold():
                for show in self._shown:
                    show()
        finally:
            self._refreshing = False


def _caveats(state: ViewState) -> dict[str, str]:
    model = state.store.manifest.models[state.n_channels]
    text = "Other patterns fit as well; these are the tightest." if model.tie_broken else ""
    warning = f"These channels are not determined: {model.doubt}." if model.doubt else ""
    return {"text": text, "warning": warning}


def _orbit_hint(state: ViewState) -> str:
    with_orbits = state.store.manifest.orbits.get("ok", 0)
    if 2 * with_orbits >= len(state.store):
        return ""
    return (
        f"{f'Only {with_orbits:,}' if with_orbits else 'No'} stars have orbits. To add them, "
        "precompute again and --join a file of parallaxes, proper motions and radial velocities."
    )


def _heading(text: str) -> Template:
    heading = Template("note.html", sizing_mode="stretch_width")
    heading.fill(text=text, warning="")
    heading.margin = (8, 0, 0, 0)
    return heading


def _button(label: str, act: Callable[[], object]) -> pmui.Button:
    return pmui.Button(label=label, on_click=lambda _: act(), variant="outlined", **_FIELD)


def _switch(label: str) -> pmui.Switch:
    return pmui.Switch(label=label, size="small", width=88, align="center", margin=0)


def _row(*items: Any, top: int = 0) -> pn.Row:
    return pn.Row(*items, sizing_mode="stretch_width", margin=(top, 0, 0, 0), styles={"gap": "6px"})
