"""A chart as a file: a picture, or its numbers."""

import io
from collections.abc import Sequence

import pandas as pd

from decoded_app.charts.chart import Chart
from nmf_core.errors import InputError
from nmf_core.export import write_csv

FORMATS = ("pdf", "svg", "png", "csv")


def chart_files(chart: Chart, suffixes: Sequence[str], synthetic: bool) -> dict[str, bytes]:
    from decoded_app.charts.paper import render  # Matplotlib's figures take long to import

    if not (chart.plots or (chart.tables and set(suffixes) == {"csv"})):
        raise InputError("This view is a table, and has no figure to draw.")
    files = {"csv": _numbers(chart, synthetic)} if "csv" in suffixes else {}
    pictures = [suffix for suffix in suffixes if suffix != "csv"]
    return files | (render(chart, pictures, synthetic) if pictures else {})


def _numbers(chart: Chart, synthetic: bool) -> bytes:
    """All the chart's tables under one header; the column `table` tells them apart."""
    tables = {name: _with_room_for_gaps(table) for name, table in chart.tables.items()}
    numbers = pd.concat(tables, names=["table", None]).reset_index("table")
    numbers = numbers.astype(dict.fromkeys(numbers.columns[numbers.dtypes == "object"], "str"))
    file = io.BytesIO()
    write_csv(numbers.assign(synthetic=True) if synthetic else numbers, file)
    return file.getvalue()


def _with_room_for_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """So that counts stay whole where another table lacks their column."""
    return table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64"))
