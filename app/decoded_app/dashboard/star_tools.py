"""The tools of the table of stars: exporting them, and finding them by id or position."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from param.parameterized import batch_call_watchers

from decoded_app.dashboard.components import stack
from decoded_app.dashboard.session import Session, StarCounts
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.limiter import return_free_memory
from decoded_app.state.actions import find_pasted_ids
from decoded_app.state.downloads import (
    metered,
    shown_patterns,
    shown_selection,
    shown_stars,
)
from decoded_app.state.snapshot import Part, Snapshot, require_room
from decoded_app.state.view_state import column_choices, column_named, menu_key
from nmf_core.errors import InputError
from nmf_core.export import stand_in_table
from nmf_core.io.writers import estimate_sizes, writer_for
from nmf_core.parallel import Progress
from nmf_core.selection import (
    FORMULA,
    Scope,
    Selection,
    Source,
    compile_expression,
    select_positions,
)
from nmf_core.sky import split_positions

TABLE_FORMATS = {
    "fits": "FITS", "parquet": "Parquet", "csv": "CSV", "ecsv": "ECSV", "vot": "VOTable",
}  # fmt: skip
_STYLES = "figure_page.css"
_MOST_EXPORTED = 300_000
_TOO_MANY = (
    f"A download holds up to {_MOST_EXPORTED:,} stars. For more, save the view "
    "and run `decoded export STORE --view FILE`."
)
_LONGEST_LISTED = 500_000
"""Characters in the box of what was not found. They fit one message, however escaped."""
_LONGEST_ARGUMENT = 128 * 1024
"""In bytes: what Linux allows one argument of a command."""


def star_tools(session: Session) -> Any:
    """Build the forms that export stars and find them."""
    return stack(ExportForm(session).layout, StarFinder(session).layout)


def download_table(
    session: Session,
    stem: str,
    suffix: str,
    make: Callable[[], pd.DataFrame],
    count: Callable[[], int] = lambda: 0,
) -> None:
    """Have the browser download a table, which is made once there is room for `count()` stars."""
    dataset, name = session.state.dataset, f"{stem}.{suffix}"

    def write_table(file: BinaryIO, progress: Progress) -> None:  # whose end frees the table
        stage = f"Writing {name}"
        progress(stage, 0, 1)
        table = make()
        size = estimate_sizes(table, len(table))[suffix]
        file = metered(file, lambda written: progress(stage, min(written, size), size))
        writer_for(name)(table, file)

    def write(file: BinaryIO, progress: Progress) -> None:
        with dataset.reserve("download", count(), progress):
            try:
                write_table(file, progress)
            finally:
                return_free_memory()

    if suffix in TABLE_FORMATS:
        session.messenger.download_written(name, write)


@dataclass(frozen=True)
class _Export:
    """What the form would export."""

    snapshot: Snapshot
    what: str
    columns: tuple[str, ...]

    def count(self) -> int:
        """Count the stars, and raise an InputError if they are too many."""
        count = 0 if self.what == "patterns" else StarCounts.of(self.snapshot).selected
        if count > _MOST_EXPORTED:
            raise InputError(_TOO_MANY)
        return count

    def table(self) -> pd.DataFrame:
        """Make the table."""
        if self.what == "patterns":
            return shown_patterns(self.snapshot)
        return shown_stars(self.snapshot, self.what == "errors", self.columns)

    def describe(self, _: Progress) -> dict[str, Any]:
        """Return the table's shape, and its size in each format."""
        try:
            rows = self.count()
        except InputError as error:
            return {"summary": str(error), "sizes": {}}
        if self.what == "patterns":
            sample = self.table()
            rows = len(sample)
        else:
            sample = stand_in_table(
                self.snapshot.store,
                self.snapshot.model,
                selection=shown_selection(self.snapshot),
                derived=self.snapshot.derived,
                errors=self.what == "errors",
                columns=self.columns,
            )
        sizes = {suffix: size_text(size) for suffix, size in estimate_sizes(sample, rows).items()}
        width = len(sample.columns)
        summary = f"{rows:,} row{'s' * (rows != 1)}, {width} column{'s' * (width != 1)}"
        return {"summary": summary, "sizes": sizes}


def size_text(size: float) -> str:
    """Write a number of bytes with the two digits that an estimate is good for."""
    rounded = float(f"{max(size, 1000):.2g}")
    unit, scale = next(u for u in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if rounded >= u[1])
    return f"{rounded / scale:g} {unit}"


class ExportForm:
    """Chooses a table and its columns, and shows each format's size before it is downloaded."""

    def __init__(self, session: Session) -> None:
        self._session, state = session, session.state
        self._what, self._has_usual = "stars", True
        self._added: list[str] = []
        self.layout = session.template("exports.html", self._on_action, css=_STYLES)
        self._runner = LatestTaskRunner(
            session.document, self._export, _Export.describe, self._draw, self._draw
        )
        self._refresh()
        state.watch(self._refresh, _what_decides_the_table)

    def _offered(self) -> dict[str, str]:
        """Return what an export calls each added column that the present model has."""
        snapshot = self._session.state.snapshot
        offered = {name for labels in column_choices(snapshot).values() for name in labels}
        return {
            name: snapshot.formulas.get(name, name.removeprefix(FORMULA))
            for name in self._added
            if name in offered
        }

    def _export(self) -> _Export:
        columns = "default" if self._has_usual else "star_id", *self._offered().values()
        return _Export(self._session.state.snapshot, self._what, columns)

    def _refresh(self) -> None:
        self._draw()
        if self._session.state.page == "stars":
            self._runner.request()

    def _draw(self, described: dict[str, Any] | None = None) -> None:
        self.layout.fill(
            formats=TABLE_FORMATS,
            what=self._what,
            has_usual=self._has_usual,
            added={menu_key(name): label for name, label in self._offered().items()},
            **(described or {"summary": "", "sizes": {}}),
        )

    def _on_action(self, message: dict[str, Any]) -> None:
        match message["action"]:
            case "export":
                export = self._export()
                stem = "patterns" if export.what == "patterns" else "stars"
                download_table(self._session, stem, message["value"], export.table, export.count)
                return
            case "what":
                self._what = message["value"]
            case "usual":
                self._has_usual = message["value"] == "usual"
            case "add":
                name = column_named(self._session.state.snapshot, message["value"])
                self._added = list(dict.fromkeys([*self._added, name]))
            case "remove":
                self._added = [name for name in self._added if menu_key(name) != message["value"]]
        self._refresh()


def _what_decides_the_table(snapshot: Snapshot) -> object:
    if snapshot.page != "stars":
        return None
    return snapshot.dataset, snapshot.model, shown_selection(snapshot), snapshot.derived


@dataclass(frozen=True)
class _Found:
    """The outcome of a search: the stars, a notice, and the ids or positions without a star."""

    part: Part | None
    notice: str
    unknown: list[str]


class StarFinder:
    """Selects stars by pasted ids or positions, and shows the expression for the stars shown."""

    def __init__(self, session: Session) -> None:
        self._session, self._state = session, session.state
        self._unknown: list[str] = []
        self._expression: str | None = ""
        self.layout = session.template("find_stars.html", self._on_action, css=_STYLES)
        self._runner = LatestTaskRunner(
            session.document,
            lambda: shown_selection(self._state.snapshot),
            self._portable_text,
            self._show_expression,
            lambda: self._show_expression(None),
        )
        self._draw()
        self._refresh()
        self._state.watch(self._refresh, _what_decides_the_table)

    def _refresh(self) -> None:
        self._unknown, self._expression = [], ""
        if self._state.page == "stars":
            self._runner.request()

    def _portable_text(self, selection: Selection | None, _: Progress) -> str | None:
        """Return the selection as `--where` takes it, or None if a command cannot take it."""
        text = selection.text() if selection else ""
        if len(text.encode(errors="replace")) >= _LONGEST_ARGUMENT:
            return None
        try:
            compile_expression(text or "0", Scope(self._state.stored))
        except InputError:
            return None
        return text

    def _show_expression(self, text: str | None) -> None:
        self._expression = text
        self._draw()

    def _draw(self) -> None:
        listed = "\n".join(self._unknown)
        if len(listed) > _LONGEST_LISTED:
            listed = listed[:_LONGEST_LISTED].rpartition("\n")[0] + "\n… and more"
        self.layout.fill(unknown=self._unknown, listed=listed, expression=self._expression)

    def _on_action(self, message: dict[str, Any]) -> None:
        dataset, model = self._state.dataset, self._state.model
        search = (
            partial(_find_positions, dataset, message["text"], message["radius"])
            if "positions" in message
            else partial(_find_ids, dataset, message["text"])
        )

        def work(_: Progress) -> _Found:
            found = search()
            if found.part:  # so that the event loop finds them in the cache
                dataset.rows(model, np.inf, found.part.selection)
            return found

        self._session.messenger.run(
            "Finding the stars", work, partial(self._select, self._state.parts)
        )

    def _select(self, earlier: tuple[Part, ...], found: _Found) -> None:
        """Put the stars in place of the `earlier` parts. Any added during the search stay."""
        state = self._state
        with batch_call_watchers(state):
            if found.part:
                parts = found.part, *(part for part in state.parts if part not in earlier)
                require_room([part.selection for part in parts])
                state.parts = parts
                # Open the first selected star, unless the one that is open is selected.
                rows = state.dataset.rows(state.model, np.inf, state.snapshot.selection)
                if len(rows) and state.options.get("star") not in rows:
                    state.set_option("star", int(rows[0]))
            state.notice = found.notice or state.notice
        self._unknown = found.unknown
        self._draw()


def _find_ids(source: Source, text: str) -> _Found:
    part, unknown = find_pasted_ids(source, text)
    return _Found(part, "", unknown)


def _find_positions(source: Source, text: str, radius: str) -> _Found:
    try:
        arcsec = float(radius)
    except ValueError:
        raise InputError("Give the radius as a number of arcsec.") from None
    ra, dec = split_positions(text)
    selection, match = select_positions(source, ra, dec, arcsec)
    lost = zip(ra[~match.matched], dec[~match.matched], strict=True)
    count = int(match.matched.sum())
    part = Part(selection=selection, label=f"{count:,} pasted position{'s' * (count > 1)}")
    unknown = [f"{x:.6f} {y:+.6f}" for x, y in lost]
    return _Found(part if count else None, f"{match.describe()}.", unknown)
