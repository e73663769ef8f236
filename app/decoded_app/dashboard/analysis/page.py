"""The pages of figures: one board, which shows the chosen figure of the chosen page."""

from dataclasses import dataclass
from typing import Any

import panel as pn

from decoded_app.charts.chart import Chart
from decoded_app.charts.files import FORMATS, chart_files
from decoded_app.dashboard.analysis.board import Board, Sheet
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.counts import Totals
from decoded_app.dashboard.newest import Newest
from decoded_app.dashboard.state import Part
from decoded_app.dashboard.visit import Visit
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
    dataset: Dataset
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
    def __init__(self, visit: Visit) -> None:
        state = self._state = visit.state
        self._visit = visit
        self._shown: _Result | None = None
        self._board = Board(self._follow, self._select_group)
        self._menu = Template("figures.html", self._choose, sizing_mode="stretch_width")
        self._caption = Template("caption.html", sizing_mode="stretch_width")
        self.layout = pn.Column(
            self._menu,
            self._board.layout,
            self._caption,
            sizing_mode="stretch_both",
            margin=(8, 12, 4, 12),
        )
        self._work = Newest(visit.document, self._wanted, self._compute, self._draw, self._fail)
        state.param.watch(self._follow, _FOLLOWED)
        self._follow()

    def _wanted(self) -> _Request | None:
        state = self._state
        if state.figure is None:
            return None
        return _Request(
            state.dataset, state.figure, state.choices, state.figure.values(state.options)
        )

    def _follow(self, *_: object) -> None:
        wanted = self._wanted()
        if wanted is None:
            return
        self._menu.fill(page=PAGES[self._state.page], chosen=wanted.figure, formats=FORMATS)
        self._board.layout.busy = True
        if self._board.ready:
            self._work.request()

    def _compute(self, request: _Request | None) -> _Result | None:
        if request is None:
            return None
        if self._shown and self._shown.request == request:
            return self._shown
        choices = request.choices
        totals = Totals.of(request.dataset, choices.n_channels, choices.chi2_max, choices.selection)
        try:
            chart = self._chart(request)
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
        self._visit.counts.draw(result.totals)
        self._caption.fill(chart=result.chart, figure=figure, numbers=paper_numbers(figure))

    def _fail(self) -> None:
        self._shown = None
        self._board.draw(Sheet.blank("This view could not be drawn. The server's log says why."))
        self._caption.fill(chart=None)

    def _choose(self, message: dict[str, Any]) -> None:
        if message["action"] == "figure":
            self._state.show_figure(message["figure"])
        elif (request := self._wanted()) and (suffix := message["format"]) in FORMATS:
            synthetic = self._state.store.manifest.synthetic

            def make() -> bytes:
                return chart_files(self._chart(request), [suffix], synthetic)[suffix]

            self._visit.downloads.send(f"{request.figure.key}.{suffix}", make)

    def _chart(self, request: _Request) -> Chart:
        shown = self._shown
        if shown and shown.chart and shown.request == request:
            return shown.chart
        return request.figure.chart(request.dataset, request.choices, request.options)

    def _select_group(self, group: int) -> None:
        if self._shown is None:
            return
        drawn = self._shown.request.choices
        members = InGroup(
            group=group, n_channels=drawn.n_channels, k=drawn.k, chi2_max=drawn.chi2_max
        )
        label = f"Group {group} of {drawn.k:,} at M={drawn.n_channels}"
        self._state.add_part(Part(selection=members, label=label, slot="group"))
