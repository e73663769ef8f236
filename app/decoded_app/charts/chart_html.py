"""A chart as HTML: the output of a notebook's cell, or one file that works without a network."""

import threading
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from decoded_app.charts.chart import SUBSCRIPT, Chart, GridCell

_ROWS_IN_A_CELL, _ROWS_IN_A_FILE = 40, 5000
_STATIC = Path(__file__).parent / "static"
_TEMPLATES = Environment(
    loader=FileSystemLoader(_STATIC), autoescape=True, undefined=StrictUndefined
)
# HoloViews keeps the options of all its objects in one global tree.
_LOCK = threading.Lock()


def typeset_html(text: str) -> Markup:
    """Escape text for HTML, and set its subscripts as in J_z."""
    return Markup("").join(
        Markup("<sub>{}</sub>").format(part) if index % 2 else part
        for index, part in enumerate(SUBSCRIPT.split(text))
    )


_TEMPLATES.filters["typeset"] = typeset_html


def cell_output(chart: Chart, png: bytes | None) -> str:
    """Return the chart's picture with its findings, caption, notes and table. It has no script."""
    picture = png and b64encode(png).decode()
    return _TEMPLATES.get_template("chart.html").render(
        chart=chart, picture=picture, grid=[], most_rows=_ROWS_IN_A_CELL
    )


def standalone_page(chart: Chart) -> bytes:
    """Return a page with zoom and hover, whose plots share a selection of stars or groups."""
    grid = chart.grid(aspect=1.4, most_columns=4)
    places: list[Markup] = []
    scripts, linked = "", False
    if cells := [cell for row in grid for cell in row if not cell.plot.is_blank]:
        with _LOCK:
            scripts, places, linked = _embedded(cells, len(grid[0]))
    page = _TEMPLATES.get_template("chart_page.html").render(
        chart=chart,
        picture=None,
        grid=grid,
        places=places,
        scripts=scripts,
        linked=linked,
        most_rows=_ROWS_IN_A_FILE,
    )
    return page.encode()


def _embedded(cells: Sequence[GridCell], columns: int) -> tuple[Markup, list[Markup], bool]:
    """Return the scripts, each plot's element, and whether the plots share a selection."""
    import holoviews as hv  # slow to import
    from bokeh.document import Document
    from bokeh.embed import components
    from bokeh.resources import Resources

    from decoded_app.charts.holoviews_plot import frame_size, plot_overlay

    overlays = [plot_overlay(cell.plot, cell.bar, frame_size(columns)) for cell in cells]
    # With a document of its own, since the current one may be a visitor's page.
    plots = [hv.renderer("bokeh").get_plot(overlay, Document()).state for overlay in overlays]
    for plot in plots:
        plot.toolbar.update(logo=None, autohide=True)
        plot.update(toolbar_location="below", title=None)
    linked = _link_selections(plots)
    script, places = components(plots)
    # Not `render_js`, which adds links to the scripts of whatever Panel has loaded.
    library = "\n".join(Resources("inline", components=["bokeh"], log_level="warn").js_raw)
    return Markup(f"<script>{library}</script>{script}"), list(map(Markup, places)), linked


def _link_selections(plots: Sequence[Any]) -> bool:
    """Make a selection in one plot select the same stars or groups in the others."""
    from bokeh import models

    from decoded_app.charts.holoviews_plot import KEY

    keyed = [[r for r in plot.renderers if KEY in r.data_source.data] for plot in plots]
    if sum(map(bool, keyed)) < 2:
        return False
    every = [renderer for renderers in keyed for renderer in renderers]
    code = (_STATIC / "linked_selection.js").read_text(encoding="utf-8")
    for plot, renderers in zip(plots, keyed, strict=True):
        if renderers:
            kinds = models.BoxSelectTool, models.LassoSelectTool, models.TapTool
            tools = [kind(renderers=renderers) for kind in kinds]
            plot.add_tools(*tools)
            if any(isinstance(renderer.glyph, models.Scatter) for renderer in renderers):
                plot.toolbar.active_drag = tools[0]  # Bokeh selects lines by a click only
            link = models.CustomJS(code=code, args={"own": renderers, "every": every, "key": KEY})
            plot.js_on_event("selectiongeometry", link)
            plot.js_on_event("reset", link)
    return True
