"""The controls that every page follows: M, the chi^2 cut and k."""

from typing import Any

import panel_material_ui as pmui

from decoded_app.dashboard import fields
from decoded_app.dashboard.controls import Controls
from decoded_app.dashboard.fields import BUTTONS, NumberField
from decoded_app.view.saved import CHI2_LIMITS
from decoded_app.view.state import EXPLORE, ViewState
from nmf_core.limits import FEWEST_GROUPS, MOST_GROUPS


class ModelControls(Controls):
    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.layout = fields.stack(*self._channels(), self._cut(), self._groups())
        self.follow(["model", "dataset", "chi2_limit", "use_chi2_cut", "k", "show_groups", "page"])

    def _channels(self) -> list[Any]:
        state = self.state
        picker = pmui.RadioButtonGroup(**BUTTONS)
        self.show(lambda: picker.param.update(options={str(m): m for m in state.dataset.models}))
        caveats = fields.note()
        self.show(lambda: caveats.fill(**_caveats(state)))
        heading = fields.note("Number of channels, M", top=4)
        return [heading, self.bind(picker, "model", state.set_model), caveats]

    def _cut(self) -> Any:
        state = self.state
        limit = NumberField(
            "Reduced χ² below",
            *CHI2_LIMITS,
            whole=False,
            change=lambda value: state.param.update(chi2_limit=value, use_chi2_cut=True),
        )
        self.show(lambda: limit.show(state.chi2_limit))
        return fields.row(limit.widget, self.bind(fields.switch("Cut"), "use_chi2_cut"), top=8)

    def _groups(self) -> Any:
        state = self.state
        k = NumberField("Groups, k", FEWEST_GROUPS, MOST_GROUPS, whole=True, change=state.set_k)
        self.show(lambda: k.show(state.k))
        medians = self.bind(fields.switch("Medians"), "show_groups")
        self.show(lambda: medians.param.update(visible=state.page == EXPLORE))
        return fields.row(k.widget, medians)


def _caveats(state: ViewState) -> dict[str, str]:
    model = state.store.summary(state.model)
    text = "Other patterns fit as well; these are the tightest." if model.tie_broken else ""
    warning = f"These channels are not determined: {model.doubt}." if model.doubt else ""
    return {"text": text, "warning": warning}
