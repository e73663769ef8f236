"""The pages of Find, Model and Figures: one layout, which shows the chosen figure."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import param
from panel.custom import Child

from decoded_app.charts.chart import Chart, Zooms
from decoded_app.charts.chart_files import FORMATS
from decoded_app.dashboard.chart_grid import ChartGrid, PreparedChart
from decoded_app.dashboard.components import Component, read_scripts, read_styles
from decoded_app.dashboard.page_tools import STYLES, PageTools, select_sample
from decoded_app.dashboard.session import OUT_OF_MEMORY, Session, StarCounts
from decoded_app.dashboard.star_panel import StarPanel
from decoded_app.dashboard.table_panel import TablePanel
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.figures.figure import Figure
from decoded_app.figures.gallery import (
    PAGE_FIGURES,
    PREVIEWS,
    current_figure,
    figure_options,
    paper_numbers,
    saved_zooms,
    zoom_option,
)
from decoded_app.figures.odd_stars import unusual
from decoded_app.figures.own_stars import upload_summary
from decoded_app.figures.script import python_script
from decoded_app.figures.star_details import StarSummary, star_summary
from decoded_app.state.pages import GALLERY, section_of
from decoded_app.state.snapshot import Snapshot
from nmf_core.analysis import SAMPLES
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent

_FAILED = "This view could not be drawn. The server's log says why."
_STAR_OPTIONS = {"table": "star", "guest_fits": "own_star"}
"""The figures that show a star beside their table, and the option that names it."""


class FigureLayout(Component):
    """Places the parts of a page, side by side or, on a phone, in one column."""

    navigation = Child()
    options = Child()
    toolbar = Child()
    figure = Child()
    caption = Child()
    form = Child()
    star = Child()
    shown = param.List([], doc="The names of the parts that are in sight")
    script = read_scripts("typeset.js", "figure_page.js")
    css = read_styles(STYLES)


@dataclass(frozen=True)
class _Request:
    """Everything that a figure depends on. The gallery has none, and needs only the counts."""

    figure: Figure | None
    snapshot: Snapshot
    options: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Request | None":
        """Return the request for the open page, or None if it is not one of these pages."""
        figure = current_figure(snapshot.page, snapshot.figures)
        if figure is None and snapshot.page != GALLERY:
            return None
        options = figure_options(figure, snapshot.options) if figure else {}
        return cls(figure, snapshot.without_layout(), options)


@dataclass(frozen=True)
class _Result:
    request: _Request
    dark: bool
    counts: StarCounts
    chart: Chart | None
    prepared: PreparedChart


class FigurePage:
    """Every page of figures: its navigation, and the chosen figure with its options and tools."""

    def __init__(self, session: Session) -> None:
        state = self._state = session.state
        self._session = session
        self._shown: _Result | None = None
        self._views_opened = -1
        """`ViewState.views_opened` when a figure was last drawn."""
        self._marked: int | None = None
        self._grid = ChartGrid(self._redraw, self._mark_group, self._save_zoom)
        self._table = TablePanel(session, self._on_action)
        self._grid.listing = self._table.layout
        self._tools = PageTools(session)
        self._navigation = session.template("section_navigation.html", self._on_action, css=STYLES)
        self._caption = session.template("caption.html", self._on_action, css=STYLES)
        self.layout = FigureLayout(
            navigation=self._navigation,
            options=self._tools.options,
            toolbar=self._tools.toolbar,
            figure=self._grid,
            caption=self._caption,
            form=self._tools.form,
            star=StarPanel(session, _star_beside_table, self._close_star).layout,
            sizing_mode="stretch_both",
        )
        report = partial(setattr, self._grid, "progress")
        self._runner = LatestTaskRunner(
            session.document,
            self._themed_request,
            self._compute,
            self._draw,
            self._fail,
            report,
            priority="low",
            prepare=lambda result: result is None or self._grid.make_plots_for(result.prepared),
        )
        state.watch(self._on_change, _Request.of)
        state.watch(self._show_parts, lambda snapshot: (_Request.of(snapshot), snapshot.options))
        state.param.watch(lambda _: self._on_change(), "views_opened")
        session.messenger.param.watch(lambda _: self._redraw(), "dark")
        self._show_parts()
        self._on_change()

    def _request(self) -> _Request | None:
        return _Request.of(self._state.snapshot)

    def _themed_request(self) -> tuple[_Request | None, bool]:
        return self._request(), self._session.messenger.dark

    def _on_change(self) -> None:
        if request := self._request():
            stale = self._shown is not None and self._shown.request.figure is not request.figure
            self._grid.param.update(busy=True, stale=stale)
            if stale:
                self._mark_group(None)
        self._redraw()

    def _redraw(self) -> None:
        # The grid is out of sight in the gallery, and so may never have become ready.
        if self._grid.is_ready or self._state.page == GALLERY:
            self._runner.request()

    def _show_parts(self) -> None:
        if (request := self._request()) is None:
            return
        state, figure = self._state, request.figure
        parts = ["options", "figure", "caption", *self._tools.show(state.page)] if figure else []
        has_star = _star_option(state.snapshot) in state.options
        self.layout.shown = ["navigation", *parts, *(["star"] if has_star else [])]
        chart = self._shown and self._shown.chart
        for_tables = ["csv", "html"] if chart and chart.tables else []
        section = section_of(state.page)
        self._navigation.fill(
            section=section,
            page=state.page,
            figures=PAGE_FIGURES,
            chosen=figure,
            formats=(*FORMATS, "py") if chart and chart.plots else for_tables,
            is_zoomed=bool(self._saved_zooms()),
            samples=SAMPLES if GALLERY in section.pages else {},
            previews=PREVIEWS,
            numbers=paper_numbers,
        )

    def _compute(self, themed: tuple[_Request | None, bool], progress: Progress) -> _Result | None:
        request, dark = themed
        if request is None:
            return None
        shown = self._shown if self._shown and self._shown.request == request else None
        if shown and shown.dark == dark and not (shown.chart and shown.chart.is_draft):
            return shown
        result = partial(_Result, request, dark, StarCounts.of(request.snapshot))
        if request.figure is None:
            return result(None, PreparedChart.blank(""))
        try:
            chart = self._chart(request, progress, draft=shown is None)
        except InputError as error:
            return result(None, PreparedChart.blank(error.sentence()))
        except MemoryError:
            return result(None, PreparedChart.blank(OUT_OF_MEMORY))
        return result(chart, PreparedChart.of(chart, dark))

    def _chart(self, request: _Request, progress: Progress = silent, draft: bool = False) -> Chart:
        shown = self._shown
        if shown and shown.chart and not shown.chart.is_draft and shown.request == request:
            return shown.chart
        assert request.figure is not None
        return request.figure.chart(request.snapshot, request.options, progress, draft)

    def _draw(self, result: _Result | None) -> None:
        if result is None:
            return
        before, self._shown, state = self._shown, result, self._state
        figure, chart = result.request.figure, result.chart
        if result is not before:
            self._grid.draw(result.prepared)
        # A zoom lasts until the figure changes, unless it came with the view that changed it.
        is_new = before is None or before.request != result.request
        if is_new and self._views_opened == state.views_opened:
            self._remove_option("zoom")
        self._views_opened = state.views_opened
        self._grid.set_zooms(self._saved_zooms())
        self._grid.param.update(busy=False, stale=False, progress="")
        self._session.counts.draw(result.counts)
        self._table.show(chart.table_view if chart else None, figure.key if figure else "")
        self._mark_group(None if is_new else self._marked)
        self._show_parts()
        if chart and chart.is_draft:
            self._redraw()

    def _fail(self) -> None:
        self._shown = None
        self._grid.draw(PreparedChart.blank(_FAILED))
        self._grid.param.update(busy=False, progress="")
        self._caption.fill(chart=None)

    def _on_action(self, message: dict[str, Any]) -> None:
        state = self._state
        match message["action"]:
            case "page":
                state.page = message["page"]
            case "figure" if (shown := current_figure(state.page, state.figures)) and (
                shown.key == message["figure"]
            ):
                pass  # it would add a step to the browser's history that changes nothing
            case "figure":
                state.show_figure(message["in"], message["figure"])
            case "sample":
                select_sample(state, message["sample"])
            case "download":
                self._download(message["format"])
            case "reset zoom":
                self._grid.set_zooms({})
                self._save_zoom()
            case "star" if current_figure(state.page, state.figures) is unusual:
                state.set_option("star", int(message["row"]))  # it draws the star itself
            case "star" if not _star_option(state.snapshot):
                state.show_star(int(message["row"]))
            case "star" | "own_star":
                state.set_option(message["action"], int(message["row"]))
            case "select group" if self._shown and self._marked is not None:
                state.select_group(self._marked, self._shown.request.snapshot)

    def _download(self, suffix: str) -> None:
        if (request := self._request()) is None or request.figure is None:
            return
        messenger, key = self._session.messenger, request.figure.key
        # Until the requested figure is drawn, the plots in sight are another's.
        zooms = self._grid.zooms if self._shown and self._shown.request == request else {}
        if suffix == "py":
            messenger.download("figure.py", python_script(self._state, None, zooms).encode)
        else:
            messenger.download_chart(key, suffix, lambda: self._chart(request).zoomed(zooms))

    def _mark_group(self, group: int | None) -> None:
        """Outline a group among the others, and offer below the figure to select it."""
        if self._shown is None:
            return
        self._marked, request = group, self._shown.request
        self._grid.mark_group(group)
        choices, members = request.snapshot, 0
        if group is not None:  # the figure that is shown has just put these in the caches
            labels = choices.dataset.groups(choices.model, choices.k, choices.chi2_max).labels
            shown = choices.dataset.mask(choices.model, choices.chi2_max, choices.selection)
            members = int(np.count_nonzero(shown & (labels == group)))
        self._caption.fill(
            chart=self._shown.chart,
            figure=request.figure,
            numbers=request.figure and paper_numbers(request.figure),
            stale=self._grid.stale,
            group=group,
            members=members,
        )

    def _save_zoom(self) -> None:
        figure = self._shown and self._shown.request.figure
        if figure and (zooms := dict(self._grid.zooms)):
            self._state.set_option("zoom", zoom_option(figure, zooms))
        else:
            self._remove_option("zoom")

    def _saved_zooms(self) -> Zooms:
        """Return the view's zooms, if they are valid for the figure that is shown."""
        shown = self._shown
        if not (shown and shown.chart and shown.request.figure):
            return {}
        return saved_zooms(shown.request.figure, shown.chart, self._state.options)

    def _close_star(self) -> None:
        self._remove_option(_star_option(self._state.snapshot))

    def _remove_option(self, key: str) -> None:
        if key in self._state.options:
            self._state.options = {k: v for k, v in self._state.options.items() if k != key}


def _star_beside_table(choices: Snapshot) -> StarSummary | None:
    summarise = {"star": star_summary, "own_star": upload_summary}.get(_star_option(choices))
    return summarise(choices) if summarise else None


def _star_option(choices: Snapshot) -> str:
    """Return the option that names the star beside the open figure; empty if it shows none."""
    figure = current_figure(choices.page, choices.figures)
    return _STAR_OPTIONS.get(figure.key, "") if figure else ""
