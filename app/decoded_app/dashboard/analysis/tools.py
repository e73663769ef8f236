"""The sidebar's tools that belong to one page."""

from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.layouts import stack
from decoded_app.dashboard.visit import Visit
from decoded_app.figures.papers import sample_selection
from decoded_app.guests import LARGEST_UPLOAD, Upload, too_large
from decoded_app.view.pieces import Part
from decoded_app.view.selecting import select_ids
from decoded_app.view.tables import shown_patterns, shown_selection, shown_stars
from nmf_core.analysis import SAMPLES
from nmf_core.errors import InputError
from nmf_core.selection import Scope, compile_expression

_FORMATS = {"fits": "FITS", "parquet": "Parquet", "csv": "CSV", "ecsv": "ECSV"}
_MOST_EXPORTED = 300_000
_LONGEST_SHOWN = 500_000
"""Characters in a text box. Two such boxes fit one message to the browser, however escaped."""
_LONGEST_ARGUMENT = 128 * 1024
"""In bytes: what Linux allows one argument of a command."""


def sample_tools(visit: Visit) -> Any:
    state = visit.state

    def select(message: dict[str, Any]) -> None:
        sample = SAMPLES[message["sample"]]
        selection, caveat = sample_selection(sample, state.store, state.model)
        label = f"{sample.name} (in part)" if caveat else sample.name
        state.param.update(parts=(Part(selection=selection, label=label),), notice=caveat)

    buttons = visit.template("samples.html", select)
    buttons.fill(samples=SAMPLES)
    return buttons


def star_tools(visit: Visit) -> Any:
    state, shown = visit.state, Template("expression.html", sizing_mode="stretch_width")

    def show(unknown: list[str]) -> None:
        selection = shown_selection(state.choices)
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
        dataset, choices, what = state.dataset, state.choices, message["what"]

        def stars() -> pd.DataFrame:
            if (
                len(dataset.rows(choices.model, choices.chi2_max, choices.selection))
                > _MOST_EXPORTED
            ):
                raise InputError(
                    f"A download holds up to {_MOST_EXPORTED:,} stars. For more, save the view "
                    "and run `decoded export STORE --view FILE`."
                )
            return shown_stars(dataset, choices, errors=what == "errors")

        if what == "patterns":
            _send(visit, "patterns", message["format"], lambda: shown_patterns(dataset, choices))
        else:
            _send(visit, "stars", message["format"], stars)

    def follow(*_: object) -> None:
        if state.page == "Stars":
            show([])

    form = visit.template("exports.html", act)
    form.fill(formats=_FORMATS)
    show([])
    state.param.watch(follow, ["page", "parts", "model", "use_chi2_cut", "chi2_limit"])
    return stack(form, shown)


def upload_tools(visit: Visit) -> Any:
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


def _send(visit: Visit, stem: str, suffix: str, table: Callable[[], pd.DataFrame]) -> None:
    def make() -> bytes:
        from nmf_core.export import write_table

        with TemporaryDirectory() as folder:
            path = Path(folder, f"{stem}.{suffix}")
            write_table(table(), path)
            return path.read_bytes()

    if suffix in _FORMATS:
        visit.messenger.send(f"{stem}.{suffix}", make)
