"""A chart as a file: a picture, a web page, or its numbers."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decoded_app.charts.chart import (
    Band,
    Bars,
    Chart,
    Line,
    Map,
    Mark,
    Numbers,
    Plot,
    Points,
    Rule,
    Text,
    Tracks,
)
from decoded_app.charts.chart_html import standalone_page
from decoded_app.charts.layers import flatten
from nmf_core.errors import InputError
from nmf_core.io.writers import csv_table, write_stacked_csv

FORMATS = ("pdf", "svg", "png", "html", "csv")


def chart_files(chart: Chart, suffixes: Sequence[str], synthetic: bool) -> dict[str, bytes]:
    """Return the content of the chart's file in each format, marked if its stars are synthetic."""
    from decoded_app.charts.matplotlib_figure import render  # slow to import

    chart = replace(chart, synthetic=synthetic or chart.synthetic)
    writers = {"csv": _csv, "html": standalone_page}
    files = {suffix: write(chart) for suffix, write in writers.items() if suffix in suffixes}
    pictures = [suffix for suffix in suffixes if suffix not in writers]
    return files | (render(chart, pictures) if pictures else {})


def _csv(chart: Chart) -> bytes:
    """Write all the chart's tables under one header; the column `table` tells them apart."""
    own = [(name, csv_table(table)) for name, table in chart.tables.items()]
    tables = [
        table.add_column(0, "table", pa.repeat(name, len(table)))
        for name, table in [*own, *_drawn_tables(chart)]
    ]
    if not tables:
        raise InputError("This view has no numbers to write.")
    names = [name for table in tables for name in table.column_names]
    if chart.synthetic:
        tables = [_with_constants(table, synthetic="True") for table in tables]
        names.append("synthetic")
    write_stacked_csv(list(dict.fromkeys(names)), tables, file := io.BytesIO())
    return file.getvalue()


def _drawn_tables(chart: Chart) -> Iterator[tuple[str, pa.Table]]:
    """Make tables from the plots themselves, so that no file can lack what is drawn."""
    if not chart.plots:
        return
    texts = [text for text in (chart.caption, *chart.notes) if text]
    yield "drawn caption", pa.table({"text": texts})
    plots = [{"plot": number, **_plot_row(plot)} for number, plot in enumerate(chart.plots, 1)]
    yield "drawn plots", csv_table(pd.DataFrame(plots))
    for number, plot in enumerate(chart.plots, 1):
        for series, mark in enumerate(plot.marks, 1):
            yield (
                "drawn marks",
                _with_constants(_mark_table(mark, plot), plot=number, series=series),
            )


def _with_constants(table: pa.Table, **constants: object) -> pa.Table:
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _plot_row(plot: Plot) -> dict[str, object]:
    layers = flatten(plot)
    return {
        "title": plot.title,
        "sample": str(plot.count or ""),
        "text": plot.note.replace("\n", "; "),
        "x_label": plot.x.label,
        "y_label": plot.y.label,
        "value_label": plot.scale.bar.title if plot.scale else "",
        **dict(zip(("x_min", "x_max", "y_min", "y_max"), (*layers.x, *layers.y), strict=True)),
    }


def _mark_table(mark: Mark, plot: Plot) -> pa.Table:
    """Return a table with a row for each point, vertex, bar or cell."""
    numbers, group = _mark_numbers(mark)
    columns: dict[str, Any] = {
        name: np.asarray(values, np.float64)
        for name, values in numbers.items()
        if values is not None
    }
    counts = {"group": group}
    if isinstance(mark, Tracks):
        counts["track"] = np.repeat(np.arange(1, len(mark.xs) + 1), list(map(len, mark.xs)))
    elif isinstance(mark, Map):
        counts["stars"] = mark.cells.table()["stars"]
    for name, values in counts.items():
        if values is not None:
            columns[name] = np.asarray(values, np.int64)
    if isinstance(mark, Points):
        is_drawn = ~(np.isnan(columns["x"]) | np.isnan(columns["y"]))
        columns = {name: values[is_drawn] for name, values in columns.items()}
    for side, spec in (("x", plot.x), ("y", plot.y)):
        if spec.names and side in columns:
            columns["category"] = list(map(dict(enumerate(spec.names)).get, columns[side]))
    label = mark.text if isinstance(mark, Text) else getattr(mark, "label", "")
    colour = getattr(mark, "colour", "") if "value" not in columns else ""
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    return _with_constants(table, mark=type(mark).__name__.lower(), label=label, colour=colour)


def _mark_numbers(mark: Mark) -> tuple[dict[str, Numbers | None], Numbers | None]:
    """Return the mark's columns of numbers, and the group that each row stands for."""
    match mark:
        case Line():
            return {"x": mark.x, "y": mark.y}, None
        case Band() | Bars():
            return {"x": mark.x, "low": mark.low, "high": mark.high}, None
        case Points():
            low, high = mark.interval or (None, None)
            ends = {"low": low, "high": high}
            return {"x": mark.x, "y": mark.y, **ends, "value": mark.values}, mark.groups
        case Tracks():
            lengths = list(map(len, mark.xs))
            x, y = np.concatenate(mark.xs), np.concatenate(mark.ys)
            groups = None if mark.groups is None else np.repeat(mark.groups, lengths)
            return {"x": x, "y": y, "value": np.repeat(mark.values, lengths)}, groups
        case Map():
            cells = mark.cells.table()
            return {name: cells[name] for name in ("x", "y", "value")}, None
        case Rule() | Text():
            return {"x": [mark.x], "y": [mark.y]}, None
