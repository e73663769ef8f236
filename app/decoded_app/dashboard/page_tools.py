"""What sits with a figure: its options, and its page's tools for exports, uploads and refits."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import param

from decoded_app.dashboard.components import read_styles, stack
from decoded_app.dashboard.controls import Controls, Field, Rows
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.star_tools import TABLE_FORMATS, download_table, star_tools
from decoded_app.dashboard.upload_form import UploadForm
from decoded_app.figures.figure import (
    ColumnOption,
    ColumnsOption,
    ElementOption,
    NameOption,
    SubsetOption,
)
from decoded_app.figures.gallery import current_figure, figure_options, option_key, sample_selection
from decoded_app.figures.model_comparison import compared_model
from decoded_app.state.actions import add_refit, discard_unused, read_recipe
from decoded_app.state.snapshot import Part, Snapshot, model_label
from decoded_app.state.view_state import ViewState, column_choices
from nmf_core.analysis import SAMPLES
from nmf_core.trust import Recipe, recipe_toml

STYLES = "figure_page.css"
_REFITTING = "Refitting"
_DETRENDED = {"teff": "T_eff", "logg": "log g", "snr": "S/N"}


class PageTools:
    """The open figure's `options`, and its page's `toolbar` above it or `form` beside it."""

    def __init__(self, session: Session) -> None:
        state = self._state = session.state
        self.options = Controls(state, option_fields, self._set_option, inline=True).layout
        self.options.css = read_styles(STYLES)
        self.toolbar, self.form = stack(), stack()
        self._build = cache(lambda page: _TOOLS[page][1](session))

    def show(self, page: str) -> list[str]:
        """Show a page's tools, building them the first time, and name the parts that hold them."""
        if page not in _TOOLS:
            return []
        part, tools = _TOOLS[page][0], self._build(page)
        if tools not in (holder := getattr(self, part)).objects:
            holder.objects = [tools]
        return [part]

    def _set_option(self, name: str, value: Any) -> None:
        state = self._state
        figure = current_figure(state.page, state.figures)
        if figure is None or name not in figure.options:
            state.choose(name, value)
            return
        if value and isinstance(figure.options[name], ColumnsOption):
            chosen = figure_options(figure, state.options)[name].splitlines()
            kept = [other for other in chosen if other != value]
            value = "\n".join(kept if value in chosen else [*kept, value])
        state.set_option(option_key(figure, name), value)


def option_fields(state: ViewState) -> Rows:
    """Return the fields of the open figure's options, with k if it draws groups."""
    figure = current_figure(state.page, state.figures)
    if figure is None:
        return []
    snapshot, values = state.snapshot, figure_options(figure, state.options)
    if "other_model" in values:
        values["other_model"] = compared_model(snapshot, values["other_model"])
    fields = [Field.of(state, "k")] if figure.uses_groups else []
    fields += [
        Field(option, values[name], _option_menu(snapshot, option, values[name]))
        for name, option in figure.options.items()
        if (option.precedence or 0) >= 0
    ]
    return [[field] for field in fields]


def _option_menu(snapshot: Snapshot, option: Any, value: Any) -> dict[str, dict[Any, str]] | None:
    """Return an option's possible values as `Field.menu` takes them; None if it is typed in."""
    if isinstance(option, param.Selector):
        return {"": {key: label for label, key in option.get_range().items()}}
    if not isinstance(option, NameOption):
        return None
    menu: dict[str, dict[Any, str]] = {"": {"": option.placeholder} if option.placeholder else {}}
    if isinstance(option, ColumnOption):
        menu |= column_choices(snapshot)
        if isinstance(option, ColumnsOption) and "\n" in value:
            menu[""][value] = ", ".join(map(snapshot.symbol, value.splitlines()))
    elif isinstance(option, ElementOption):
        menu[""] |= {element: element for element in snapshot.store.on_demand.elements}
    elif isinstance(option, SubsetOption):
        menu[""] |= {subset.name: f"“{subset.name}”" for subset in snapshot.subsets}
    else:
        others = [model for model in snapshot.dataset.models if model != snapshot.model]
        menu[""] |= {model: model_label(model) for model in others or [snapshot.model]}
    # A chosen value that is gone stays in the menu, so that no other seems to be chosen.
    if not any(value in labels for labels in menu.values()):
        menu[""][value] = f"{value} (gone)"
    return menu


def refit_tools(session: Session) -> Any:
    """Build the Refit page's form."""
    state, messenger = session.state, session.messenger
    started: Recipe | None = None

    def on_action(message: dict[str, Any]) -> None:
        nonlocal started
        dataset = state.dataset
        if message["action"] == "discard":
            discard_unused(state, started if messenger.running == _REFITTING else None)
        elif message["action"] == "settings":
            own = dataset.store.recipe(state.model)
            messenger.download("settings.toml", lambda: recipe_toml(dataset.store, own).encode())
        else:
            recipe = read_recipe(state, message)
            state.notice = ""
            started = started if messenger.running else recipe
            messenger.run(_REFITTING, partial(dataset.refit, recipe), partial(add_refit, state))

    def context(snapshot: Snapshot) -> dict[str, Any]:
        return {
            "recipe": snapshot.store.recipe(snapshot.model),
            "model": model_label(snapshot.model),
            "elements": snapshot.store.elements,
            "parameters": parameters,
            "has_refits": bool(snapshot.store.refits),
        }

    parameters = {n: label for n, label in _DETRENDED.items() if n in state.store.column_names()}
    form = session.template("refit.html", on_action, css=STYLES).bind(state, context)
    state.watch(form.reset_fields, context)
    return form


def select_sample(state: ViewState, key: str) -> None:
    """Select one of the papers' samples, or as much of it as the store has columns for."""
    sample = SAMPLES[key]
    selection, caveat = sample_selection(sample, state.store, state.model)
    label = f"{sample.name} (in part)" if caveat else sample.name
    state.param.update(parts=(Part(selection=selection, label=label),), notice=caveat)


def _upload_tools(session: Session) -> Any:
    """Build the form that uploads the visitor's own stars and exports their fractions."""
    return UploadForm(session, TABLE_FORMATS, partial(download_table, session)).layout


_TOOLS: dict[str, tuple[str, Callable[[Session], Any]]] = {
    "stars": ("toolbar", star_tools),
    "your_stars": ("form", _upload_tools),
    "refit": ("form", refit_tools),
}
"""By page: the part of `PageTools` that holds them, and what builds them."""
