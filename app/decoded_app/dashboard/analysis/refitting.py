"""The form that refits the channels."""

from functools import partial
from typing import Any

from decoded_app.dashboard.visit import Visit
from decoded_app.figures.choices import model_label
from decoded_app.view.refits import add_refit, discard_unused, read_recipe
from nmf_core.trust import Recipe, recipe_toml

_REFITTING = "Refitting"
_DETRENDED = {"teff": "T_eff", "logg": "log g", "snr": "S/N"}


def refit_tools(visit: Visit) -> Any:
    """Build the Refit page's form."""
    state, messenger = visit.state, visit.messenger
    started: Recipe | None = None

    def act(message: dict[str, Any]) -> None:
        nonlocal started
        dataset = state.dataset
        if message["action"] == "discard":
            discard_unused(state, started if messenger.running == _REFITTING else None)
        elif message["action"] == "settings":
            own = Recipe.of(dataset.store, state.model)
            messenger.send("settings.toml", lambda: recipe_toml(dataset.store, own).encode())
        else:
            recipe = read_recipe(state, message)
            state.notice = ""
            started = started if messenger.running else recipe
            messenger.run(_REFITTING, partial(dataset.refit, recipe), partial(add_refit, state))

    def show(*_: object) -> None:
        store = state.store
        form.fill(
            recipe=Recipe.of(store, state.model),
            model=model_label(state.model),
            elements=store.elements,
            parameters={n: label for n, label in _DETRENDED.items() if n in store.column_names()},
            has_refits=bool(store.refits),
        )
        form.reset_fields()

    form = visit.template("refit.html", act)
    show()
    state.param.watch(show, ["model", "dataset"])
    return form
