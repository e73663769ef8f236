"""The sidebar on a page of figures: the figure's options and the page's tools."""

from base64 import b64decode
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import param

from decoded_app.dashboard.components import Template, stack
from decoded_app.dashboard.controls import Controls, Field, Menu, NumberField, Rows
from decoded_app.dashboard.session import Session
from decoded_app.figures.figure import ColumnOption, NameOption, SubsetOption
from decoded_app.figures.gallery import current_figure, sample_selection
from decoded_app.state.actions import add_refit, discard_unused, read_recipe, select_ids
from decoded_app.state.downloads import shown_patterns, shown_selection, shown_stars
from decoded_app.state.snapshot import Part, model_label
from decoded_app.state.uploads import LARGEST_UPLOAD, Upload, too_large
from decoded_app.state.view_state import ViewState, column_choices
from nmf_core.analysis import SAMPLES
from nmf_core.errors import InputError
from nmf_core.selection import Scope, compile_expression
from nmf_core.trust import Recipe, recipe_toml

_REFITTING = "Refitting"
_DETRENDED = {"teff": "T_eff", "logg": "log g", "snr": "S/N"}


def refit_tools(visit: Session) -> Any:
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


_FORMATS = {"fits": "FITS", "parquet": "Parquet", "csv": "CSV", "ecsv": "ECSV"}
_MOST_EXPORTED = 300_000
_LONGEST_SHOWN = 500_000
"""Characters in a text box. Two such boxes fit one message to the browser, however escaped."""
_LONGEST_ARGUMENT = 128 * 1024
"""In bytes: what Linux allows one argument of a command."""


def sample_tools(visit: Session) -> Any:
    state = visit.state

    def select(message: dict[str, Any]) -> None:
        sample = SAMPLES[message["sample"]]
        selection, caveat = sample_selection(sample, state.store, state.model)
        label = f"{sample.name} (in part)" if caveat else sample.name
        state.param.update(parts=(Part(selection=selection, label=label),), notice=caveat)

    buttons = visit.template("samples.html", select)
    buttons.fill(samples=SAMPLES)
    return buttons


def star_tools(visit: Session) -> Any:
    state, shown = visit.state, Template("expression.html", sizing_mode="stretch_width")

    def show(unknown: list[str]) -> None:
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
        shown.fill(unknown=unknown, listed=listed, expression=text, portable=portable)

    def act(message: dict[str, Any]) -> None:
        if message["action"] == "ids":
            show(select_ids(state, message["text"]))
            return
        dataset, choices, what = state.dataset, state.snapshot, message["what"]

        def stars() -> pd.DataFrame:
            if (
                len(dataset.rows(choices.model, choices.chi2_max, choices.selection))
                > _MOST_EXPORTED
            ):
                raise InputError(
                    f"A download holds up to {_MOST_EXPORTED:,} stars. For more, save the view "
                    "and run `decoded export STORE --view FILE`."
                )
            return shown_stars(choices, errors=what == "errors")

        if what == "patterns":
            _send(visit, "patterns", message["format"], lambda: shown_patterns(choices))
        else:
            _send(visit, "stars", message["format"], stars)

    def follow(*_: object) -> None:
        if state.page == "stars":
            show([])

    form = visit.template("exports.html", act)
    form.fill(formats=_FORMATS)
    show([])
    state.param.watch(follow, ["page", "parts", "model", "use_chi2_cut", "chi2_limit"])
    return stack(form, shown)


def upload_tools(visit: Session) -> Any:
    state = visit.state

    def act(message: dict[str, Any]) -> None:
        store, model, upload = state.store, state.model, state.upload
        if message["action"] == "discard":
            state.upload = None
        elif message["action"] == "export":
            _send(
                visit, "projected", message["format"], lambda: upload.projected(store, model).stars
            )
        elif "content" not in message:
            raise InputError(too_large(message["value"]))
        else:
            new = Upload(message["value"][-100:], b64decode(message["content"]))
            visit.messenger.run(
                f"Reading {new.name}",
                lambda _: new.projected(store, model),
                lambda _: state.param.update(upload=new, notice=""),
            )

    def show(*_: object) -> None:
        form.fill(upload=state.upload, limit=LARGEST_UPLOAD, formats=_FORMATS)

    form = visit.template("upload.html", act)
    show()
    state.param.watch(show, "upload")
    return form


def _send(visit: Session, stem: str, suffix: str, table: Callable[[], pd.DataFrame]) -> None:
    def make() -> bytes:
        from nmf_core.export import write_table

        with TemporaryDirectory() as folder:
            path = Path(folder, f"{stem}.{suffix}")
            write_table(table(), path)
            return path.read_bytes()

    if suffix in _FORMATS:
        visit.messenger.send(f"{stem}.{suffix}", make)


_TOOLS: dict[str, Callable[[Session], Any]] = {
    "sample": sample_tools,
    "stars": star_tools,
    "your_stars": upload_tools,
    "refit": refit_tools,
}
_FOLLOWED = ["page", "figures", "options", "model", "renamed", "subsets", "derived", "dataset"]


class FigureControls:
    def __init__(self, visit: Session) -> None:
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
    figure = current_figure(state.page, state.figures)
    if figure is None:
        return []
    values, options = figure.values(state.options), figure.options.items()
    return [
        [_field(state, own, values[name])] for name, own in options if (own.precedence or 0) >= 0
    ]


def _field(state: ViewState, option: Any, value: Any) -> Field:
    shown = option.label, value, partial(state.set_option, option.name)
    if isinstance(option, param.Number):
        return NumberField(*shown, *option.bounds, isinstance(option, param.Integer))
    if isinstance(option, param.Selector):
        return Menu(*shown, {"": {own: label for label, own in option.get_range().items()}})
    if not isinstance(option, NameOption):
        return Field(*shown)
    usual: dict[Any, str] = {"": option.placeholder} if option.placeholder else {}
    if isinstance(option, ColumnOption):
        groups = {"": usual} | column_choices(state.snapshot)
    elif isinstance(option, SubsetOption):
        groups = {"": usual | {subset.name: f"“{subset.name}”" for subset in state.subsets}}
    else:
        groups = {"": usual | {model: model_label(model) for model in state.dataset.models}}
    # A chosen one that is gone stays on offer, so that no other seems to be chosen.
    if not any(value in offers for offers in groups.values()):
        groups[""][value] = f"{value} (gone)"
    return Menu(*shown, groups)
