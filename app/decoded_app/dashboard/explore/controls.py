"""The Explore page's own controls: the drag, the colouring and the planes."""

from functools import partial
from typing import Any

from decoded_app.charts.files import FORMATS, chart_files
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.controls import Controls, Rows
from decoded_app.dashboard.explore.chart import LinkedChart
from decoded_app.dashboard.fields import Buttons, Menu, plain
from decoded_app.dashboard.layouts import stack
from decoded_app.dashboard.visit import Visit
from decoded_app.view import state as modes
from decoded_app.view.columns import column_choices
from decoded_app.view.planes import CHEMISTRY, GALAXY, preset_planes
from decoded_app.view.script import script
from decoded_app.view.state import ViewState

_LABELS = ["model", "dataset", "renamed", "derived"]
_COLOURS = ["colour_mode", "colour_channel", "colour_minus", "colour_column"]


class ExploreControls:
    def __init__(self, visit: Visit) -> None:
        self.group_note = Template("note.html", sizing_mode="stretch_width")
        controls = Controls(visit.state, _rows, ["drag", *_LABELS, *_COLOURS])
        self.layout = stack(controls.layout, self.group_note, _views(visit))


def _rows(state: ViewState) -> Rows:
    def menu(label: str, name: str, groups: dict[str, dict[str, str]]) -> list[Menu]:
        return [Menu(label, getattr(state, name), partial(setattr, state, name), groups)]

    mode, channels = state.colour_mode, {"": {f: state.label(f) for f in state.channel_names}}
    rows = [
        [Menu("Colour by", mode, state.set_colour_mode, plain(state.param.colour_mode.objects))]
    ]
    if mode in (modes.ONE_CHANNEL, modes.DIFFERENCE):
        rows.append(menu("Channel", "colour_channel", channels))
    if mode == modes.DIFFERENCE:
        rows.append(menu("Minus", "colour_minus", channels))
    if mode == modes.COLUMN:
        rows.append(menu("Column", "colour_column", column_choices(state)))
    drags, set_drag = plain(state.param.drag.objects), partial(setattr, state, "drag")
    return [*rows, [Buttons("Dragging (double-click resets a zoom)", state.drag, set_drag, drags)]]


def _views(visit: Visit) -> Template:
    state, send = visit.state, visit.messenger.send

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

    def list_views(*_: object) -> None:
        symbol = state.choices.symbol
        titles = [f"{symbol(p.y.name)} against {symbol(p.x.name)}" for p in state.planes]
        form.fill(presets=presets, hint=_orbit_hint(state), titles=titles, formats=(*FORMATS, "py"))

    form = visit.template("views.html", act)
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
