"""The options of the figure that is shown, and the papers' samples."""

from functools import partial
from typing import Any

import panel_material_ui as pmui

from decoded_app.dashboard import fields
from decoded_app.dashboard.choices import column_groups
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.controls import Controls
from decoded_app.dashboard.fields import FIELD, NumberField
from decoded_app.dashboard.state import Part, ViewState
from decoded_app.figures.figure import AnyColumn, Number, Option
from decoded_app.figures.papers import sample_selection
from nmf_core.analysis import SAMPLES
from nmf_core.errors import InputError


class FigureControls(Controls):
    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self._widgets: dict[Option, Any] = {}
        self._options = fields.stack()
        self._samples = Template("samples.html", self._select, sizing_mode="stretch_width")
        self._samples.fill(samples=SAMPLES)
        self._refusal = fields.note()
        self.layout = fields.stack(self._options, self._samples, self._refusal)
        self.show(self._list_options)
        self.follow(["page", "figures", "options", "n_channels", "renamed"])

    def _list_options(self) -> None:
        state = self.state
        self._samples.visible = self._refusal.visible = state.page == "Sample"
        if state.figure is None:
            return
        for option in state.figure.options:
            if option not in self._widgets:
                self._widgets[option] = self._widget(option)
        widgets = [self._widgets[option] for option in state.figure.options]
        if widgets != self._options.objects:
            self._options.objects = widgets

    def _widget(self, option: Option) -> Any:
        state, change = self.state, partial(self.state.set_option, option.name)

        def value() -> Any:
            return state.options.get(option.name, option.default)

        if isinstance(option, Number):
            whole = isinstance(option.default, int)
            field = NumberField(option.label, option.low, option.high, whole, change)
            self.show(lambda: field.show(value()))
            return field.widget
        if isinstance(option, AnyColumn):
            select = pmui.Select(label=option.label, searchable=True, **FIELD)
            usual = {"Usual": {option.otherwise: ""}} if option.otherwise else {}
            self.show(lambda: select.param.update(groups=usual | column_groups(state)))
        else:
            labels = {label: name for name, label in option.labels.items()}
            select = pmui.Select(label=option.label, options=labels, **FIELD)
        self.show(lambda: select.param.update(value=value()))
        return self.on_value(select, change)

    def _select(self, message: dict[str, Any]) -> None:
        state, sample = self.state, SAMPLES[message["sample"]]
        try:
            selection, caveat = sample_selection(sample, state.store, state.n_channels)
        except InputError as error:
            self._refusal.fill(text="", warning=str(error))
            return
        self._refusal.fill(text="", warning=caveat)
        label = f"{sample.name} (in part)" if caveat else sample.name
        state.parts = (Part(selection=selection, label=label, slot="sample"),)
