"""The form that refits the channels."""

from typing import Any

from decoded_app.dashboard.visit import Visit
from decoded_app.figures.choices import model_label
from decoded_app.view.refits import add_refit, discard_unused, read_recipe
from nmf_core.trust import Recipe, Refit, recipe_toml

_DETRENDED = {"teff": "T_eff", "logg": "log g", "snr": "S/N"}


def refit_tools(visit: Visit) -> Any:
    state = visit.state

    def act(message: dict[str, Any]) -> None:
        dataset = state.dataset

        def finish(fitted: Refit) -> None:
            if state.dataset is dataset:  # else a view has been opened meanwhile
                add_refit(state, fitted)

        if message["action"] == "discard":
            discard_unused(state)
        elif message["action"] == "settings":
            own = Recipe.of(dataset.store, state.model)
            visit.messenger.send("settings.toml", lambda: recipe_toml(dataset.store, own).encode())
        else:
            recipe = read_recipe(state, message)
            state.notice = ""
            visit.messenger.run(
                "Refitting", lambda progress: dataset.refit(recipe, progress), finish
            )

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
