"""A view as a short Python program, which gives the same stars and figure and can be edited.

Everything of the visitor's goes in through `repr`, and so stays text.
"""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from decoded_app.figures.gallery import current_figure, figure_options
from decoded_app.state.saved_view import StoreIdentity
from decoded_app.state.snapshot import Layout
from decoded_app.state.view_state import ViewState
from nmf_core.store import Store

_WIDTH = 96
_NOT_DRAWN = {"page", "figures", "options", "planes", "zooms", "maximised", "drag"}
"""The choices of layout that a linked view's figure does not depend on, or gets another way."""

_SCRIPT = '''\
"""Rebuilds a selection and a figure. Usage: python this_script.py {arguments}"""
{warning}
import sys

from decoded_app.notebook import {imports}
from nmf_core import InputError
from nmf_core.export import write_table

if len(sys.argv) != {count}:
    sys.exit(f"Name {needs}: python {{sys.argv[0]}} {arguments}")

try:
{steps}

    stars_file, figure_file = unused_names("stars.parquet", "figure.pdf")
    stars = view.table()
    write_table(stars, stars_file)
    print(f"Wrote {{len(stars):,}} stars to {{stars_file}}")

{chart}
    figure = chart.to_matplotlib()
    # Restyle it here, for example: figure.axes[0].set_title("My title")
    figure.savefig(figure_file)
    print(f"Wrote {{figure_file}}")
except InputError as error:
    sys.exit(f"Error: {{error}}")
'''


def python_script(
    state: ViewState, plane: int | None, zooms: Mapping[int, object] | None = None
) -> str:
    """Return the script's text, which holds no path of the server, and no upload's name or stars.

    It does hold the corrections to an upload's reading, without which its numbers would differ.
    `plane` is the linked view to draw, from 1; None for the figure that is open, whose plots
    have the limits in `zooms`. A linked view's zoom is part of the state.
    """
    figure = None if plane else current_figure(state.page, state.figures)
    opening, arguments = _opening(state.store)
    if figure:
        values = figure_options(figure, state.options)
        options = {n: value for n, value in values.items() if value != figure.options[n].default}
        layout: dict[str, Any] = {}
        subsets = [subset for subset in state.subsets if subset.name in options.values()]
        chart = _call(
            "chart = view.chart", figure.key, **options, **({"zoom": zooms} if zooms else {})
        )
    else:
        layout, subsets = _layout(state, (plane or 1) - 1), [s for s in state.subsets if s.overlaid]
        chart = _call("chart = view.chart", plane=1)

    steps = [opening, "    # Remove the next line to make the same choices on any store."]
    steps.append(_call("view.require_store", StoreIdentity.of(state.store).fingerprint))
    steps += _refits(state)
    cut = {"chi2_limit": state.chi2_limit} | ({} if state.use_chi2_cut else {"use_chi2_cut": False})
    steps.append(_call("view.set", model=state.model, k=state.k, **cut))
    steps += [
        _call("view.rename", channel, name)
        for model, channel, name in state.renamed
        if model == state.model
    ]
    steps += [_call("view.select", f"{name} = {text}") for name, text in state.derived.items()]
    steps += [
        _call("view.add_subset", s.name, s.selection.text(), overlaid=s.overlaid, colour=s.colour)
        for s in subsets
    ]
    steps += [_call("view.select", part.selection.text()) for part in state.parts]
    steps += [_call("view.set", **layout)] * bool(layout)
    uploads = state.snapshot.shown_uploads
    for number, upload in enumerate(uploads, 1):
        arguments.append(f"TABLE{number}" if len(uploads) > 1 else "TABLE")
        name = [f"Table {number}"] * (len(uploads) > 1)
        keys = upload.settings.model_dump(mode="json", exclude_defaults=True)
        keys |= {} if upload.offsets == "common" else {"offsets": upload.offsets}
        steps.append(_call("view.upload", _Code(f"sys.argv[{len(arguments)}]"), *name, **keys))

    imports = ["ViewAxis", "ViewSpec", *["Window"] * ("zooms" in layout)] if layout else []
    imports += ["open_view" if state.store.path else "explore", "unused_names"]
    needs = "the store's folder" if state.store.path else "the catalogue"
    synthetic = state.store.manifest.synthetic
    return _SCRIPT.format(
        warning="\n# The store is synthetic: no star is real.\n" * synthetic,
        imports=", ".join(imports),
        arguments=" ".join(arguments),
        count=len(arguments) + 1,
        needs=needs + " and your table" * bool(uploads) + "s" * (len(uploads) > 1),
        steps="\n".join(steps),
        chart=chart,
    )


class _Code(str):
    """Text that goes into the script as code."""

    def __repr__(self) -> str:
        return str(self)


def _opening(store: Store) -> tuple[str, list[str]]:
    """Return the line that makes the view, and the names of the arguments that it reads."""
    if store.path:
        return "    view = open_view(sys.argv[1])", ["STORE"]
    joins = [_Code(f"sys.argv[{n}]") for n in range(2, len(store.manifest.inputs) + 1)]
    settings = store.manifest.settings.model_dump(mode="json", exclude_defaults=True)
    keys = ({"joins": joins} if joins else {}) | settings
    return _call("view = explore", _Code("sys.argv[1]"), **keys), [
        "CATALOG",
        *["JOIN"] * len(joins),
    ]


def _refits(state: ViewState) -> Iterator[str]:
    for key, recipe in state.dataset.recipes.items():
        keys = recipe.model_dump(mode="json", exclude_defaults=True, exclude={"selection"})
        keys |= {"selection": recipe.selection.text()} if recipe.selection else {}
        keys |= {"partial_trends": True} if recipe.detrend else {}  # it has been accepted once
        yield _call("view.refit", key, **keys)


def _layout(state: ViewState, index: int) -> dict[str, Any]:
    """Return the choices that make this linked view the only one, as it is drawn now."""
    usual = ViewState(state.dataset)
    usual.set_model(state.model)
    layout: dict[str, Any] = {"planes": [state.planes[index]]}
    if index in state.zooms:
        layout["zooms"] = {0: state.zooms[index]}
    names = [name for name in Layout.model_fields if name not in _NOT_DRAWN]
    return layout | {n: getattr(state, n) for n in names if getattr(state, n) != getattr(usual, n)}


def _call(function: str, /, *arguments: object, **keywords: object) -> str:
    """Write a statement that calls a function, on one line if it fits."""
    items = [("", value) for value in arguments] + [(f"{k}=", v) for k, v in keywords.items()]
    line = f"    {function}({', '.join(name + _literal(value) for name, value in items)})"
    if len(line) <= _WIDTH:
        return line
    lines = ("\n        ".join(_wrapped(name, value)) for name, value in items)
    return f"    {function}(\n" + "".join(f"        {line},\n" for line in lines) + "    )"


def _wrapped(name: str, value: object) -> list[str]:
    """Write an argument. Long text is cut into adjacent strings, after a space where possible."""
    if type(value) is not str:
        return [name + _literal(value)]
    pieces, start, room = [], 0, _WIDTH - 12 - len(name)
    while len(value) - start > room:
        end = value.rfind(" ", start + room // 2, start + room) + 1 or start + room
        pieces.append(value[start:end])
        start = end
    first, *others = map(_literal, [*pieces, value[start:]])
    return [name + first, *others]


def _literal(value: Any) -> str:
    """Write a value as Python, leaving out the fields of a dataclass that have their default."""
    if is_dataclass(value):
        own = [(f, getattr(value, f.name)) for f in fields(value)]
        parts = [
            _literal(item) if f.default is MISSING else f"{f.name}={_literal(item)}"
            for f, item in own
            if item != f.default
        ]
        return f"{type(value).__name__}({', '.join(parts)})"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    # A NumPy number's own repr would need an import.
    return repr(value.item() if hasattr(value, "item") else value)
