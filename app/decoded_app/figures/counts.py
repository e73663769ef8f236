"""How many stars each plot shows, in what bins, and whether they are like the others."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Chart, Count, Plot, counted_range
from decoded_app.figures.stars import Stars, is_orbital
from nmf_core import analysis
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.errors import InputError

_MATCHING = ("fe_h", "mg_fe")
_LEAST_REST = 0.05
"""Of all the stars. Fewer that lack a value cannot make the others unrepresentative."""
_LEAST_EFFECT, _LEAST_ERRORS = 0.2, 4
"""A difference counts if it is this share of the stars' scatter, and this many standard errors."""
_MOST_COMPARED = 20_000


def stars_in(plots: Iterable[Plot]) -> str:
    """Write the number of stars in these plots, or its range, for a caption."""
    return counted_range(stars for plot in plots if plot.count for stars in plot.count.stars)


def trend_count(trend: pd.DataFrame, *columns: str) -> Count:
    """Count the stars in a table from `mean_trend`, whose series all have the same stars."""
    sizes = trend.loc[trend["name"] == trend["name"].iloc[0], "stars"]
    return Count.of(sizes.sum(), per_bin(sizes), columns)


def per_bin(sizes: "pd.Series[int] | Integers") -> str:
    """Write how many stars the bins of a trend hold."""
    least, most = sizes.min(), sizes.max()
    return f"{most:,} per bin" if least == most else f"{least:,}–{most:,} per bin"


def binned_count(table: pd.DataFrame, *columns: str, log: bool = False) -> Count:
    """Count the stars in a histogram or a table of rates, whose bins are equally wide."""
    ends = table[["low", "high"]].to_numpy()[0]
    return Count.of(table["stars"].sum(), f"bins of {_width(ends, log)}", columns)


def cell_size(cells: analysis.BinnedMap) -> str:
    """Write the width and the height of a map's cells."""
    return f"cells {_width(cells.x.edges, cells.x.log)} × {_width(cells.y.edges, cells.y.log)}"


def map_count(cells: analysis.BinnedMap, *columns: str) -> Count:
    """Count the stars in those cells of a map that are drawn."""
    return Count.of(cells.stars, cell_size(cells), columns)


def group_count(groups: pd.DataFrame, *columns: str, bins: str = "") -> Count:
    """Count the groups in a table that has a row for each, and their stars."""
    return Count.of(groups["stars"].sum(), bins, columns, len(groups))


def _width(edges: Floats, log: bool) -> str:
    width = np.log10(edges[1] / edges[0]) if log else edges[1] - edges[0]
    return f"{float(f'{width:.2g}'):g}" + " dex" * log


def with_differences(chart: Chart, stars: Stars) -> Chart:
    """Mark each plot whose stars differ from those that lack its columns, and note how."""
    notes: dict[bytes, str] = {}
    plots = []
    for plot in chart.plots:
        count = plot.count
        if count and count.columns and any(count.stars):
            present, partial = _having(stars, count.columns)
            # Many columns, such as all those of an orbit, belong to the same stars.
            key = np.packbits(present).tobytes()
            if key not in notes:
                notes[key] = _difference(stars, present, partial)
            count = replace(count, unlike_rest=bool(notes[key]))
        plots.append(replace(plot, count=count))
    return replace(chart, plots=plots, notes=[*chart.notes, *filter(None, notes.values())])


def difference_note(stars: Stars, *columns: str) -> str:
    """Say how the stars that have these columns differ from the rest; "" if they do not."""
    return _difference(stars, *_having(stars, columns))


def _having(stars: Stars, columns: Sequence[str]) -> tuple[Mask, list[str]]:
    """The stars that have every column, and the columns that many stars lack."""
    present = {name: np.isfinite(stars[name]) for name in columns}
    enough = (1 - _LEAST_REST / len(present)) * len(stars)
    partial = [name for name, has in present.items() if np.count_nonzero(has) <= enough]
    return np.logical_and.reduce(list(present.values())), partial


def _difference(stars: Stars, present: Mask, partial: list[str]) -> str:
    having = int(np.count_nonzero(present))
    if len(stars) - having < _LEAST_REST * len(stars):
        return ""
    sides = (np.flatnonzero(side) for side in (present, ~present))
    places = np.concatenate([side[:: 1 + len(side) // _MOST_COMPARED] for side in sides])
    few, first = stars.take(places), present[places]
    chemistry = {name: few[name] for name in _MATCHING if few.has(name)}
    matched = len(chemistry) == len(_MATCHING) and _largest(stars, few.fractions, first, chemistry)
    overall = _largest(stars, chemistry if matched else chemistry | few.fractions, first, None)
    clauses = [f"at the same [Fe/H] and [Mg/Fe], {matched}"] if matched else []
    clauses += [overall] if overall else []
    if not clauses:
        return ""
    words = {"age": "an age", "e_age": "an age error"}
    words |= {name: "an orbit" for name in partial if is_orbital(name)}
    needs = dict.fromkeys(words.get(name) or stars.choices.symbol(name) for name in partial)
    return (
        f"The {having:,} stars with {' and '.join(needs)} are unlike the other "
        f"{len(stars) - having:,}: {'; overall, '.join(clauses)}."
    )


def _largest(
    stars: Stars, columns: dict[str, Floats], first: Mask, match: dict[str, Floats] | None
) -> str:
    """Describe the largest clear difference between `first` and the other stars, if any."""
    with suppress(InputError):  # either side may be too small to tell
        table = analysis.compare_subsets(columns, first, ~first, match=match).table
        significant = table["difference"].abs() > _LEAST_ERRORS * table["difference_error"]
        for row in table[significant & (table["effect"].abs() > _LEAST_EFFECT)].to_dict("records"):
            means = f"{row['mean_first']:z.2f} against {row['mean_second']:z.2f}"
            return f"their mean {stars.choices.symbol(row['name'])} is {means}"
    return ""
