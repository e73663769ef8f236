"""The controls that every page follows: M, the chi^2 cut and k."""

from functools import partial

from decoded_app.dashboard.controls import Controls, Rows
from decoded_app.dashboard.fields import Buttons, Field, NumberField, Switch, plain
from decoded_app.view.saved import CHI2_LIMITS
from decoded_app.view.state import EXPLORE, ViewState
from nmf_core.channels.support import caveat_sentences
from nmf_core.limits import FEWEST_GROUPS, MOST_GROUPS

_FOLLOWED = ["model", "dataset", "chi2_limit", "use_chi2_cut", "k", "show_groups", "page"]


def model_controls(state: ViewState) -> Controls:
    """Build the sidebar's controls for M, the chi^2 cut and k."""
    return Controls(state, _rows, _FOLLOWED)


def _rows(state: ViewState) -> Rows:
    def cut_at(limit: float) -> None:
        state.param.update(chi2_limit=limit, use_chi2_cut=True)

    def switch(label: str, name: str) -> Field:
        return Switch(label, getattr(state, name), partial(setattr, state, name))

    models = plain(state.dataset.models)
    limit = NumberField("Reduced χ² below", state.chi2_limit, cut_at, *CHI2_LIMITS, whole=False)
    k = NumberField("Groups, k", state.k, state.set_k, FEWEST_GROUPS, MOST_GROUPS, whole=True)
    return [
        [Buttons("Number of channels, M", state.model, state.set_model, models)],
        _caveats(state),
        [limit, switch("Cut", "use_chi2_cut")],
        [k, switch("Medians", "show_groups")] if state.page == EXPLORE else [k],
    ]


def _caveats(state: ViewState) -> str:
    model = state.store.summary(state.model)
    tie = ["Other patterns fit as well; these are the tightest."] if model.tie_broken else []
    return " ".join([*caveat_sentences(model.caveats), *tie])
