"""The pages of figures: one board, which shows the chosen figure of the chosen page."""

from dataclasses import dataclass
from typing import Any

from decoded_app.charts.chart import Chart
from decoded_app.charts.files import FORMATS, chart_files
from decoded_app.dashboard.analysis.board import Board, Sheet
from decoded_app.dashboard.components import Template, sentence
from decoded_app.dashboard.counts import Totals
from decoded_app.dashboard.layouts import Column
from decoded_app.dashboard.newest import Newest
from decoded_app.dashboard.visit import Visit
from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from decoded_app.figures.figure import Figure
from decoded_app.figures.pages import PAGES
from decoded_app.figures.papers import paper_numbers
from decoded_app.view.script import script
from decoded_app.view.tours import open_tour
from nmf_core.errors import InputError
from nmf_core.progress import Progress, silent

_FOLLOWED = [
    "page", "figures", "options", "model", "k", "use_chi2_cut", "chi2_limit", "parts", "renamed",
    "subsets", "derived", "upload", "dataset",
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
        self._visit, self._state = visit, visit.state
        self._shown: _Result | None = None
        self._board = Board(self._ask, self._select_group)
        self._menu = visit.template("figures.html", self._act)
        self._listing = visit.template("listing.html", self._act, sizing_mode="stretch_both")
        self._caption = Template("caption.html", sizing_mode="stretch_width")
        self._board.layout.listing = self._listing
        self.layout = Column(
            self._menu,
            self._board.layout,
            self._caption,
            sizing_mode="stretch_both",
            margin=(8, 12, 4, 12),
        )
        self._work = Newest(
            visit.document, self._wanted, self._compute, self._draw, self._fail, self._board.report
        )
        self._state.param.watch(self._follow, _FOLLOWED)
        self._follow()

    def _wanted(self) -> _Request | None:
        state, figure = self._state, self._state.figure
        if figure is None:
            return None
        return _Request(state.dataset, figure, state.choices, figure.values(state.options))

    def _follow(self, *_: object) -> None:
        if self._state.figure is not None:
            self._board.layout.busy = True
            self._fill_menu()
        self._ask()

    def _ask(self) -> None:
        if self._board.ready:
            self._work.request()

    def _fill_menu(self) -> None:
        chart = self._shown and self._shown.chart
        formats = (
            (*FORMATS, "py") if chart and chart.plots else ["csv"] if chart and chart.tables else []
        )
        self._menu.fill(page=PAGES[self._state.page], chosen=self._state.figure, formats=formats)

    def _compute(self, request: _Request | None, progress: Progress) -> _Result | None:
        if request is None:
            return None
        shown = self._shown if self._shown and self._shown.request == request else None
        if shown and not (shown.chart and shown.chart.is_draft):
            return shown
        choices = request.choices
        totals = Totals.of(request.dataset, choices.model, choices.chi2_max, choices.selection)
        try:
            chart = self._chart(request, progress, allow_draft=shown is None)
        except InputError as error:
            return _Result(request, totals, None, Sheet.blank(sentence(error)))
        return _Result(request, totals, chart, Sheet.of(chart))

    def _chart(self, request: _Request, progress: Progress, allow_draft: bool = False) -> Chart:
        shown = self._shown
        if shown and shown.chart and not shown.chart.is_draft and shown.request == request:
            return shown.chart
        return request.figure.chart(
            request.dataset, request.choices, request.options, progress, allow_draft
        )

    def _draw(self, result: _Result | None) -> None:
        if result is None:
            return
        if result is not self._shown:
            self._board.draw(result.sheet)
        self._board.layout.param.update(busy=False, progress="")
        self._shown, figure, chart = result, result.request.figure, result.chart
        self._visit.counts.draw(result.totals)
        self._listing.fill(listing=chart and chart.listing)
        self._caption.fill(chart=chart, figure=figure, numbers=paper_numbers(figure))
        self._fill_menu()
        if chart and chart.is_draft:
            self._ask()

    def _fail(self) -> None:
        self._shown = None
        self._board.draw(Sheet.blank("This view could not be drawn. The server's log says why."))
        self._board.layout.param.update(busy=False, progress="")
        self._caption.fill(chart=None)

    def _act(self, message: dict[str, Any]) -> None:
        state = self._state
        match message["action"]:
            case "figure":
                state.show_figure(message["figure"])
            case "download":
                self._download(message["format"])
            case "star":
                state.show_star(int(message["row"]))
            case "tour":
                open_tour(state, message["name"])
            case "turn":
                state.set_option("table_page", int(message["page"]))
            case "sort":
                again = state.options.get("sort") == message["name"]
                descending = int(again and not state.options.get("descending"))
                order = {"sort": message["name"], "descending": descending, "table_page": 0}
                state.options = state.options | order

    def _download(self, suffix: str) -> None:
        request, synthetic = self._wanted(), self._state.store.manifest.synthetic
        # Until the wanted figure is drawn, the plots in sight are another's.
        zooms = self._board.zooms if self._shown and self._shown.request == request else {}
        if request and suffix == "py":
            self._visit.messenger.send("figure.py", script(self._state, None, zooms).encode)
        elif request and suffix in FORMATS:
            self._visit.messenger.send(
                f"{request.figure.key}.{suffix}",
                lambda: chart_files(
                    self._chart(request, silent).zoomed(zooms), [suffix], synthetic
                )[suffix],
            )

    def _select_group(self, group: int) -> None:
        if self._shown:
            self._state.select_group(group, self._shown.request.choices)
