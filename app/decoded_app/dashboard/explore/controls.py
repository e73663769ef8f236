"""The Explore page's own controls: the drag, the colouring and the planes."""

from typing import Any

import panel_material_ui as pmui

from decoded_app.charts.files import FORMATS, chart_files
from decoded_app.dashboard import fields
from decoded_app.dashboard.controls import Controls
from decoded_app.dashboard.explore.chart import LinkedChart
from decoded_app.dashboard.fields import BUTTONS, FIELD
from decoded_app.dashboard.visit import Visit
from decoded_app.view import state as modes
from decoded_app.view.columns import column_groups
from decoded_app.view.planes import CHEMISTRY, GALAXY, preset_planes
from decoded_app.view.script import script
from decoded_app.view.state import ViewState


class ExploreControls(Controls):
    def __init__(self, visit: Visit) -> None:
        state, self._visit = visit.state, visit
        super().__init__(state)
        self.group_note = fields.note()
        drag = pmui.RadioButtonGroup(options=state.param.drag.objects, **BUTTONS)
        self.layout = fields.stack(
            self.group_note,
            *self._colour(),
            fields.note("Dragging (double-click resets a zoom)", top=4),
            self.bind(drag, "drag"),
            self._views(),
        )
        colours = (name for name in state.param if name.startswith("colour_"))
        self.follow(["drag", "model", "renamed", "derived", "planes", *colours])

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

    def _views(self) -> Any:
        state, send = self.state, self._visit.messenger.send

        def act(message: dict[str, Any]) -> None:
            if message["action"] == "preset":
                planes = preset_planes(state.store, message["name"], state.model)
                state.param.update(planes=planes, zooms={})
                return
            place, suffix = int(message["view"]), message["format"]
            chart, synthetic = LinkedChart.of(state, place), state.store.manifest.synthetic
            if suffix == "py":
                send("figure.py", script(state, place + 1).encode)
            elif suffix in FORMATS:
                send(
                    f"view{place + 1}.{suffix}",
                    lambda: chart_files(chart.draw(), [suffix], synthetic)[suffix],
                )

        presets = {GALAXY: "R" in state.store.column_names(), CHEMISTRY: True}

        def list_views() -> None:
            symbol = state.choices.symbol
            titles = [f"{symbol(p.y.name)} against {symbol(p.x.name)}" for p in state.planes]
            form.fill(
                presets=presets, hint=_orbit_hint(state), titles=titles, formats=(*FORMATS, "py")
            )

        form = self._visit.template("views.html", act)
        self.show(list_views)
        return form


def _orbit_hint(state: ViewState) -> str:
    with_orbits = state.store.manifest.orbits.get("ok", 0)
    if 2 * with_orbits >= len(state.store):
        return ""
    return (
        f"{f'Only {with_orbits:,}' if with_orbits else 'No'} stars have orbits. To add them, "
        "precompute again and --join a file of parallaxes, proper motions and radial velocities."
    )
