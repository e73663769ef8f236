"""What sits with a figure: its options, and its page's tools for exports, uploads and refits."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import param
from param.parameterized import batch_call_watchers

from decoded_app.dashboard.components import read_styles, stack
from decoded_app.dashboard.controls import Controls, Field, Rows
from decoded_app.dashboard.session import Session, StarCounts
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
from decoded_app.state.actions import add_refit, discard_unused, read_recipe, select_ids
from decoded_app.state.downloads import shown_patterns, shown_selection, shown_stars
from decoded_app.state.snapshot import Part, Snapshot, model_label
from decoded_app.state.view_state import ViewState, column_choices
from nmf_core.analysis import SAMPLES
from nmf_core.errors import InputError
from nmf_core.selection import Scope, Selection, Source, compile_expression, select_positions
from nmf_core.sky import SkyMatch, split_positions
from nmf_core.trust import Recipe, recipe_toml

STYLES = "figure_page.css"
_REFITTING = "Refitting"
_DETRENDED = {"teff": "T_eff", "logg": "log g", "snr": "S/N"}
_FORMATS = {"fits": "FITS", "parquet": "Parquet", "csv": "CSV", "ecsv": "ECSV", "vot": "VOTable"}
_MOST_EXPORTED = 300_000
_LONGEST_SHOWN = 500_000
"""Characters in a text box. Two such boxes fit one message to the browser, however escaped."""
_LONGEST_ARGUMENT = 128 * 1024
"""In bytes: what Linux allows one argument of a command."""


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


def _star_tools(session: Session) -> Any:
    """Build the forms that export stars and find them by id or position."""
    state = session.state

    def draw(unknown: list[str]) -> None:
        selection = shown_selection(state.snapshot)
        text, portable = selection.text() if selection else "", True
        if len(text) > _LONGEST_SHOWN:
            text, portable = "", False
        try:
            compile_expression(text or "0", Scope(state.stored))
        except InputError:
            portable = False
        portable &= len(text.encode(errors="replace")) < _LONGEST_ARGUMENT
        listed = "\n".join(unknown)
        if len(listed) > _LONGEST_SHOWN:
            listed = listed[:_LONGEST_SHOWN].rpartition("\n")[0] + "\n… and more"
        form.fill(
            formats=_FORMATS, unknown=unknown, listed=listed, expression=text, portable=portable
        )

    def select_found(found: tuple[Selection, SkyMatch, list[str]]) -> None:
        selection, match, unknown = found
        with batch_call_watchers(state):
            if count := int(match.matched.sum()):
                state.select_only(selection, f"{count:,} pasted position{'s' * (count > 1)}")
                _follow_selection(state)
            state.notice = f"{match.describe()}."
        draw(unknown)

    def on_action(message: dict[str, Any]) -> None:
        if "positions" in message:
            search = partial(_find_positions, state.dataset, message["text"], message["radius"])
            session.messenger.run("Finding the stars", lambda _: search(), select_found)
            return
        if message["action"] == "ids":
            with batch_call_watchers(state):
                unknown = select_ids(state, message["text"])
                _follow_selection(state)
            draw(unknown)
            return
        snapshot, what, suffix = state.snapshot, message["what"], message["format"]

        def stars() -> pd.DataFrame:
            if StarCounts.of(snapshot).selected > _MOST_EXPORTED:
                raise InputError(
                    f"A download holds up to {_MOST_EXPORTED:,} stars. For more, save the view "
                    "and run `decoded export STORE --view FILE`."
                )
            return shown_stars(snapshot, errors=what == "errors")

        if what == "patterns":
            _download_table(session, "patterns", suffix, lambda: shown_patterns(snapshot))
        else:
            _download_table(session, "stars", suffix, stars)

    def expression(snapshot: Snapshot) -> object:
        return [shown_selection(snapshot)] if snapshot.page == "stars" else None

    form = session.template("exports.html", on_action, css=STYLES)
    draw([])
    state.watch(lambda: draw([]) if state.page == "stars" else None, expression)
    return form


def _find_positions(
    source: Source, text: str, radius: str
) -> tuple[Selection, SkyMatch, list[str]]:
    """Return the stars at pasted positions, how they matched, and the positions without a star."""
    try:
        arcsec = float(radius)
    except ValueError:
        raise InputError("Give the radius as a number of arcsec.") from None
    ra, dec = split_positions(text)
    selection, match = select_positions(source, ra, dec, arcsec)
    lost = zip(ra[~match.matched], dec[~match.matched], strict=True)
    return selection, match, [f"{x:.6f} {y:+.6f}" for x, y in lost]


def _follow_selection(state: ViewState) -> None:
    """Open the first selected star, unless the one that is open is selected."""
    rows = state.dataset.rows(state.model, np.inf, state.snapshot.selection)
    if len(rows) and state.options.get("star") not in rows:
        state.set_option("star", int(rows[0]))


def _upload_tools(session: Session) -> Any:
    """Build the form that uploads the visitor's own stars and exports their fractions."""
    return UploadForm(session, _FORMATS, partial(_download_table, session)).layout


def _download_table(
    session: Session, stem: str, suffix: str, table: Callable[[], pd.DataFrame]
) -> None:
    def make() -> bytes:
        from nmf_core.export import write_table

        with TemporaryDirectory() as folder:
            path = Path(folder, f"{stem}.{suffix}")
            write_table(table(), path)
            return path.read_bytes()

    if suffix in _FORMATS:
        session.messenger.download(f"{stem}.{suffix}", make)


_TOOLS: dict[str, tuple[str, Callable[[Session], Any]]] = {
    "stars": ("toolbar", _star_tools),
    "your_stars": ("form", _upload_tools),
    "refit": ("form", refit_tools),
}
"""By page: the part of `PageTools` that holds them, and what builds them."""
