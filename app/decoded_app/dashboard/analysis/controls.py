"""The sidebar on a page of figures: the options of the one that is shown, and the page's tools."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel_material_ui as pmui

from decoded_app.dashboard import fields
from decoded_app.dashboard.analysis.refitting import refit_tools
from decoded_app.dashboard.analysis.tools import sample_tools, star_tools, upload_tools
from decoded_app.dashboard.controls import Controls
from decoded_app.dashboard.fields import FIELD, NumberField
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
from decoded_app.view.columns import column_groups

_TOOLS: dict[str, Callable[[Visit], Any]] = {
    "Sample": sample_tools,
    "Stars": star_tools,
    "Your stars": upload_tools,
    "Refit": refit_tools,
}


class FigureControls(Controls):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit.state)
        self._visit = visit
        self._widgets: dict[Visible | str, Any] = {}
        self.layout = fields.stack()
        self.show(self._list_widgets)
        self.follow(
            ["page", "figures", "options", "model", "renamed", "subsets", "derived", "dataset"]
        )

    def _list_widgets(self) -> None:
        state = self.state
        if state.figure is None:
            return
        wanted: list[Visible | str] = [o for o in state.figure.options if not isinstance(o, Hidden)]
        wanted += [state.page] if state.page in _TOOLS else []
        for key in wanted:
            if key not in self._widgets:
                made = _TOOLS[key](self._visit) if isinstance(key, str) else self._widget(key)
                self._widgets[key] = made
        widgets = [self._widgets[key] for key in wanted]
        if widgets != self.layout.objects:
            self.layout.objects = widgets

    def _widget(self, option: Visible) -> Any:
        state, change = self.state, partial(self.state.set_option, option.name)

        def value() -> Any:
            return state.options.get(option.name, option.default)

        if isinstance(option, Number):
            whole = isinstance(option.default, int)
            field = NumberField(option.label, option.low, option.high, whole, change)
            self.show(lambda: field.show(value()))
            return field.widget
        if isinstance(option, AnyColumn):
            widget = pmui.Select(label=option.label, searchable=True, **FIELD)
            usual = {"Usual": {option.otherwise: ""}} if option.otherwise else {}
            self.show(lambda: widget.param.update(groups=usual | column_groups(state)))
        elif isinstance(option, OneOf | AnySubset | AnyModel):
            widget = pmui.Select(label=option.label, **FIELD)
            self.show(lambda: widget.param.update(options=self._offers(option, value())))
        else:
            widget = pmui.TextInput(label=option.label, **FIELD)
        self.show(lambda: widget.param.update(value=value()))
        return self.on_value(widget, change)

    def _offers(self, option: OneOf | AnySubset | AnyModel, chosen: Any) -> dict[str, Any]:
        """Values by label. A chosen one that is gone stays on offer, so that none jumps in."""
        if isinstance(option, OneOf):
            return {label: value for value, label in option.labels.items()}
        state = self.state
        if isinstance(option, AnySubset):
            offers = {f"“{subset.name}”": subset.name for subset in state.subsets}
        else:
            offers = {model_label(model): model for model in state.dataset.models}
        offers = {option.otherwise: ""} | offers
        return offers if chosen in offers.values() else offers | {f"{chosen} (gone)": chosen}
