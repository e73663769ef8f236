"""The sidebar on a page of figures: the options of the one that is shown, and the page's tools."""

from collections.abc import Callable
from functools import partial
from typing import Any

from decoded_app.dashboard.analysis.refitting import refit_tools
from decoded_app.dashboard.analysis.tools import sample_tools, star_tools, upload_tools
from decoded_app.dashboard.controls import Controls, Rows
from decoded_app.dashboard.fields import Field, Menu, NumberField
from decoded_app.dashboard.layouts import stack
from decoded_app.dashboard.visit import Visit
from decoded_app.figures.choices import model_label
from decoded_app.figures.figure import (
    AnyColumn,
    AnyModel,
    AnySubset,
    Hidden,
    Number,
    OneOf,
    Visible,
)
from decoded_app.view.columns import column_choices
from decoded_app.view.state import ViewState

_TOOLS: dict[str, Callable[[Visit], Any]] = {
    "Sample": sample_tools,
    "Stars": star_tools,
    "Your stars": upload_tools,
    "Refit": refit_tools,
}
_FOLLOWED = ["page", "figures", "options", "model", "renamed", "subsets", "derived", "dataset"]


class FigureControls:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._tools: dict[str, Any] = {}
        self.layout = stack(Controls(visit.state, _rows, _FOLLOWED).layout)
        self._show_tools()
        visit.state.param.watch(self._show_tools, "page")

    def _show_tools(self, *_: object) -> None:
        page = self._visit.state.page
        if page in _TOOLS and page not in self._tools:
            self._tools[page] = _TOOLS[page](self._visit)
        self.layout[1:] = [self._tools[page]] if page in _TOOLS else []


def _rows(state: ViewState) -> Rows:
    options = state.figure.options if state.figure else ()
    return [[_field(state, option)] for option in options if not isinstance(option, Hidden)]


def _field(state: ViewState, option: Visible) -> Field:
    value = state.options.get(option.name, option.default)
    shown = option.label, value, partial(state.set_option, option.name)
    if isinstance(option, Number):
        return NumberField(*shown, option.low, option.high, isinstance(option.default, int))
    if isinstance(option, OneOf):
        return Menu(*shown, {"": option.labels})
    usual: dict[Any, str] = {"": option.otherwise} if option.otherwise else {}
    if isinstance(option, AnyColumn):
        groups = {"": usual} | column_choices(state)
    elif isinstance(option, AnySubset):
        groups = {"": usual | {subset.name: f"“{subset.name}”" for subset in state.subsets}}
    elif isinstance(option, AnyModel):
        groups = {"": usual | {model: model_label(model) for model in state.dataset.models}}
    else:
        return Field(*shown)
    # A chosen one that is gone stays on offer, so that no other seems to be chosen.
    if not any(value in offers for offers in groups.values()):
        groups[""][value] = f"{value} (gone)"
    return Menu(*shown, groups)
