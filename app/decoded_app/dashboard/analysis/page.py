"""The pages of figures: one board, which shows the chosen figure of the chosen page."""

import asyncio
import io
from dataclasses import dataclass
from functools import partial
from typing import Any

import panel as pn
import panel_material_ui as pmui
from bokeh.document import Document

from decoded_app.charts.chart import Chart
from decoded_app.charts.files import FORMATS, chart_files
from decoded_app.dashboard.analysis.board import Board, Sheet
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.counts import Counts, Totals
from decoded_app.dashboard.newest import Newest
from decoded_app.dashboard.state import Part, ViewState
from decoded_app.dataset import Dataset
from decoded_app.figures.figure import Figure
from decoded_app.figures.pages import PAGES
from decoded_app.figures.papers import paper_numbers
from decoded_app.figures.stars import Choices
from nmf_core.errors import InputError
from nmf_core.selection import InGroup

_FOLLOWED = [
    "page", "figures", "options", "n_channels", "k", "use_chi2_cut", "chi2_limit", "parts",
    "renamed",
]  # fmt: skip


@dataclass(frozen=True)
class _Request:
    figure: Figure
    choices: Choices
    options: dict[str, Any]


@dataclass(frozen=True)
class _Result:
    request: _Request
    totals: Totals
    chart: Chart | None
    sheet: Sheet


class AnalysisPage:
    def __init__(
        self, dataset: Dataset, state: ViewState, counts: Counts, document: Document
    ) -> None:
        self._dataset, self._state, self._counts = dataset, state, counts
        self._shown: _Result | None = None
        self._board = Board(self._follow, self._select_group)
        self._menu = Template("figures.html", self._choose, sizing_mode="stretch_width")
        self._caption = Template("caption.html", sizing_mode="stretch_width")
        self._downloads = {
            suffix: pmui.FileDownload(
                label=suffix.upper(),
                callback=partial(self._file, suffix),
                filename=f"figure.{suffix}",
                size="small",
                variant="text",
                margin=0,
                disabled=True,
            )
            for suffix in FORMATS
        }
        self.layout = pn.Column(
            pn.Row(self._menu, *self._downloads.values(), sizing_mode="stretch_width"),
            self._board.layout,
            self._caption,
            sizing_mode="stretch_both",
            margin=(8, 12, 4, 12),
        )
        self._work = Newest(document, self._wanted, self._compute, self._draw, self._fail)
        state.param.watch(self._follow, _FOLLOWED)
        self._follow()

    def _wanted(self) -> _Request | None:
        state = self._state
        if state.figure is None:
            return None
        return _Request(state.figure, state.choices, state.figure.values(state.options))

    def _follow(self, *_: object) -> None:
        wanted = self._wanted()
        if wanted is None:
            return
        self._menu.fill(page=PAGES[self._state.page], chosen=wanted.figure)
        self._board.layout.busy = True
        if self._board.ready:
            self._work.request()

    def _compute(self, request: _Request | None) -> _Result | None:
        if request is None:
            return None
        if self._shown and self._shown.request == request:
            return self._shown
        choices = request.choices
        totals = Totals.of(self._dataset, choices.n_channels, choices.chi2_max, choices.selection)
        try:
            chart = request.figure.chart(self._dataset, choices, request.options)
        except InputError as error:
            return _Result(request, totals, None, Sheet.blank(str(error)))
        return _Result(request, totals, chart, Sheet.of(chart))

    def _draw(self, result: _Result | None) -> None:
        if result is None:
            return
        if result is self._shown:
            self._board.layout.busy = False
        else:
            self._board.draw(result.sheet)
        self._shown, figure = result, result.request.figure
        self._counts.draw(result.totals)
        self._caption.fill(chart=result.chart, figure=figure, numbers=paper_numbers(figure))
        prefix = "synthetic_" if self._dataset.store.manifest.synthetic else ""
        for suffix, button in self._downloads.items():
            name = f"{prefix}{figure.key}.{suffix}"
            button.param.update(filename=name, disabled=result.chart is None)

    def _fail(self) -> None:
        self._shown = None
        self._board.draw(Sheet.blank("This view could not be drawn. The server's log says why."))
        self._caption.fill(chart=None)
        for button in self._downloads.values():
            button.disabled = True

    async def _file(self, suffix: str) -> io.BytesIO:
        assert self._shown is not None and self._shown.chart is not None
        synthetic = self._dataset.store.manifest.synthetic
        files = await asyncio.to_thread(chart_files, self._shown.chart, [suffix], synthetic)
        return io.BytesIO(files[suffix])

    def _choose(self, message: dict[str, Any]) -> None:
        self._state.show_figure(message["figure"])

    def _select_group(self, group: int) -> None:
        if self._shown is None:
            return
        drawn = self._shown.request.choices
        members = InGroup(
            group=group, n_channels=drawn.n_channels, k=drawn.k, chi2_max=drawn.chi2_max
        )
        label = f"Group {group} of {drawn.k:,} at M={drawn.n_channels}"
        self._state.add_part(Part(selection=members, label=label, slot="group"))
