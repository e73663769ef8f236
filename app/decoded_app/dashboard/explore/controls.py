"""The Explore page's own controls: the drag, the colouring and the planes."""

from typing import Any

import panel_material_ui as pmui

from decoded_app.dashboard import fields
from decoded_app.dashboard import state as modes
from decoded_app.dashboard.choices import column_groups
from decoded_app.dashboard.controls import Controls
from decoded_app.dashboard.fields import BUTTONS, FIELD
from decoded_app.dashboard.planes import CHEMISTRY, GALAXY, preset_planes
from decoded_app.dashboard.state import ViewState


class ExploreControls(Controls):
    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.group_note = fields.note()
        drag = pmui.RadioButtonGroup(options=state.param.drag.objects, **BUTTONS)
        self.layout = fields.stack(
            self.group_note,
            *self._colour(),
            fields.note("Dragging (double-click resets a zoom)", top=4),
            self.bind(drag, "drag"),
            *self._planes(),
        )
        colours = (name for name in state.param if name.startswith("colour_"))
        self.follow(["drag", "n_channels", "renamed", *colours])

    def _colour(self) -> list[Any]:
        state = self.state
        mode = pmui.Select(label="Colour by", options=state.param.colour_mode.objects, **FIELD)
        channel = pmui.Select(label="Channel", **FIELD)
        minus = pmui.Select(label="Minus", **FIELD)
        column = pmui.Select(label="Column", searchable=True, **FIELD)

        def show_choices() -> None:
            column.groups = groups = column_groups(state)
            channel.options = minus.options = groups["Channels"]
            channel.visible = state.colour_mode in (modes.ONE_CHANNEL, modes.DIFFERENCE)
            minus.visible = state.colour_mode == modes.DIFFERENCE
            column.visible = state.colour_mode == modes.COLUMN

        self.show(show_choices)
        return [
            self.bind(mode, "colour_mode", state.set_colour_mode),
            self.bind(channel, "colour_channel"),
            self.bind(minus, "colour_minus"),
            self.bind(column, "colour_column"),
        ]

    def _planes(self) -> list[Any]:
        state = self.state

        def preset(name: str) -> pmui.Button:
            def show() -> None:
                state.planes = preset_planes(state.store, name, state.n_channels)
                state.param.trigger("reset_zoom")

            return fields.button(name, show)

        galaxy = preset(GALAXY)
        galaxy.disabled = "R" not in state.store.column_names()
        return [
            fields.note("Views (click an axis label to change it)", top=8),
            fields.row(galaxy, preset(CHEMISTRY)),
            fields.note(_orbit_hint(state)),
        ]


def _orbit_hint(state: ViewState) -> str:
    with_orbits = state.store.manifest.orbits.get("ok", 0)
    if 2 * with_orbits >= len(state.store):
        return ""
    return (
        f"{f'Only {with_orbits:,}' if with_orbits else 'No'} stars have orbits. To add them, "
        "precompute again and --join a file of parallaxes, proper motions and radial velocities."
    )
