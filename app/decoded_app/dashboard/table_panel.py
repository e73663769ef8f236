"""The table component, which scrolls through any number of rows, sorts, and takes any columns."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import param

from decoded_app.charts.table_view import Arrangement, TableView
from decoded_app.dashboard.components import Component, read_scripts, read_styles
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.figures.figure import arrangement_keys, read_arrangement
from decoded_app.state.view_state import column_named
from nmf_core.errors import InputError
from nmf_core.parallel import Progress

_BLOCK = 80
"""Rows in one message."""
_LONGEST_WHOLE = 400
"""A table of text is sent whole up to this length, so that its cells can wrap."""
_EMPTY = {"version": 0, "columns": [], "length": 0, "block": _BLOCK, "start": 0, "first": []}


class TableRows(Component):
    """The part of a table in the browser, which asks for blocks of rows as it is scrolled."""

    content = param.Dict(_EMPTY, doc="The headings, the length and the first block of rows")
    chosen = param.Integer(-1, doc="The row in the store of the star that is open")
    script = read_scripts("typeset.js", "pick_column.js", "table.js")
    css = read_styles("table.css")


@dataclass(frozen=True)
class _Request:
    view: TableView | None
    key: str
    arrangement: Arrangement


class TablePanel:
    """Shows a `TableView`. Its order and columns are options of the state, so links hold them.

    Parameters
    ----------
    session : Session
        The visitor's session.
    on_open : callable, optional
        Takes what a click on a row asks for, such as ``{"action": "star", "row": 12}``. By
        default the star becomes the option "star", which a `StarPanel` shows.

    Attributes
    ----------
    layout
        Fills the room that it is given.
    """

    def __init__(
        self, session: Session, on_open: Callable[[dict[str, Any]], object] | None = None
    ) -> None:
        state = self._state = session.state
        self._on_open = on_open or (lambda message: state.set_option("star", message["row"]))
        self._view: TableView | None = None
        self._key = ""
        self._shown = _Request(None, "", Arrangement())
        self._arranged: TableView | None = None
        self.layout = TableRows(self._on_action, sizing_mode="stretch_both")
        self._runner = LatestTaskRunner(
            session.document, self._request, self._compute, self._draw, self._clear
        )
        state.watch(self._refresh, lambda snapshot: snapshot.options)

    def show(self, view: TableView | None, key: str = "table") -> None:
        """List a table, or nothing. Its order and columns are kept under `key`, its figure's."""
        self._view, self._key = view, key
        self._refresh()

    def _request(self) -> _Request:
        return _Request(self._view, self._key, read_arrangement(self._state.options, self._key))

    def _refresh(self) -> None:
        star = self._state.options.get("star")
        self.layout.chosen = star if isinstance(star, int) else -1
        if self._view is None:
            self._clear()
        elif self._request() != self._shown:
            self._runner.request()

    def _compute(self, request: _Request, _: Progress) -> tuple[_Request, Any, dict[str, Any]]:
        if request.view is None:
            return request, None, _EMPTY
        view = request.view.arranged(request.arrangement)
        is_text = view.more is None and view.stars is None
        block = _LONGEST_WHOLE if is_text and len(view) <= _LONGEST_WHOLE else _BLOCK
        columns = [
            {"name": c.name, "label": c.heading, "numeric": c.is_numeric}
            | {"removable": bool(place and view.more)}
            for place, c in enumerate(view.columns)
        ]
        shown = {column.name for column in view.columns}
        content = {
            "columns": columns,
            "labels": view.labels,
            "length": len(view),
            "block": block,
            "start": view.first_row,
            "first": _block(view, view.first_row // block, block),
            "opens": view.stars is not None or bool(view.actions),
            "takes_more": view.more is not None,
            "texts": [item for item in view.more_texts.items() if item[0] not in shown],
            "sort": request.arrangement.sort,
            "descending": request.arrangement.descending,
        }
        return request, view, content

    def _draw(self, result: tuple[_Request, TableView | None, dict[str, Any]]) -> None:
        before = self._arranged
        self._shown, view, content = result
        self._arranged = view
        keeps_place = before is not None and view is not None and _same_rows(before, view)
        version = self.layout.content["version"] + 1
        self.layout.content = content | {"version": version, "keeps_place": keeps_place}

    def _clear(self) -> None:
        if self._arranged is not None:
            self._draw((_Request(None, "", Arrangement()), None, _EMPTY))

    def _on_action(self, message: dict[str, Any]) -> None:
        view, content = self._arranged, self.layout.content
        # A message about rows that have since been replaced would open another star.
        if view is None or message.get("version", content["version"]) != content["version"]:
            return
        arrangement = self._request().arrangement
        match message["action"]:
            case "rows":
                rows = _block(view, int(message["block"]), content["block"])
                self.layout.send_message(message | {"rows": rows})
            case "open" if content["opens"]:
                place = view.order[int(message["index"])]
                star = None if view.stars is None else int(view.stars[place])
                asked = view.actions[place] if star is None else {"action": "star", "row": star}
                self._on_open(dict(asked))
            case "sort":
                self._arrange(arrangement.sorted_by(str(message["name"])))
            case "remove":
                self._arrange(arrangement.removing(str(message["name"])))
            case "add":
                with suppress(InputError):  # the picker's list was out of date
                    name = column_named(self._state.snapshot, message["key"])
                    self._arrange(arrangement.adding(name))
            case "add text" if message["name"] in view.more_texts:
                self._arrange(arrangement.adding(message["name"]))

    def _arrange(self, arrangement: Arrangement) -> None:
        keys = arrangement_keys(self._key)
        others = {key: v for key, v in self._state.options.items() if key not in keys.values()}
        self._state.options = others | {keys[n]: v for n, v in asdict(arrangement).items() if v}


def _same_rows(first: TableView, second: TableView) -> bool:
    """Return whether two tables list the same rows in the same order, whatever their columns."""
    one, other = (replace(t.arrangement, also_list="", not_listed="") for t in (first, second))
    return one == other and np.array_equal(first.places, second.places)


def _block(view: TableView, number: int, size: int) -> list[dict[str, Any]]:
    start, stop = number * size, (number + 1) * size
    rows: list[dict[str, Any]] = [{"cells": cells} for cells in view.rows(start, stop)]
    if view.stars is not None:
        for row, star in zip(rows, view.stars[view.order[start:stop]].tolist(), strict=True):
            row["star"] = star
    return rows
