"""Plots, marks, colour scales and counts of stars that several figures share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from bokeh.palettes import Viridis256

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Bars,
    Chart,
    Count,
    Line,
    Map,
    Mark,
    Numbers,
    Plot,
    Points,
    star_count,
    star_range,
)
from decoded_app.charts.colours import (
    INK,
    MAX_POINTS,
    MUTED,
    SIGNED_PALETTE,
    Scale,
    central_range,
    density_scale,
    palette_scale,
)
from decoded_app.figures.figure_stars import FRACTIONS, Stars
from nmf_core import analysis
from nmf_core.analysis.binning import map_bin_count
from nmf_core.analysis.inputs import all_finite, require_stars
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.limits import MIN_GROUPS
from nmf_core.parallel import thread_map
from nmf_core.trust import OrbitErrors, PatternBands

Item = TypeVar("Item")
Result = TypeVar("Result")


_FEW_GROUPS = 20
_STARS_TO_SPARE = 3
"""Most groups are large enough if the mean one is this many times the least size."""
ALERT = "#AA3377"
"""The colour of failures and highlights, which no channel has."""
BANDS_PENDING = "The error bars are on the way."


def collect_available(
    make: Callable[[Item], Result], items: Iterable[Item]
) -> tuple[list[Result], list[str]]:
    """Call `make` on each item, and return the results and a note on those that failed.

    If every call raises an InputError, the first is raised again.
    """

    def attempt(item: Item) -> Result | InputError:
        try:
            return make(item)
        except InputError as error:
            return error

    outcomes = thread_map(attempt, items)
    results = [outcome for outcome in outcomes if not isinstance(outcome, InputError)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if not results:
        raise errors[0]
    reasons = dict.fromkeys(map(str, errors))
    return results, [f"Some plots are left out. {' '.join(reasons)}"] if reasons else []


def split_by(table: pd.DataFrame, column: str = "name") -> dict[Any, pd.DataFrame]:
    """Split a table by the values of a column, in their order of appearance."""
    return dict(iter(table.groupby(column, sort=False)))


def values_in_window(stars: Stars, name: str, oldest: float) -> Floats:
    """Return a column, with NaN for ages outside 0 to `oldest`."""
    stars.require(name)
    return analysis.age_window(stars[name], (0, oldest)).age if name == "age" else stars[name]


@dataclass(frozen=True)
class StarLayer:
    """Stars in a plane, ready to be given a colour scale."""

    mark: Map | Points
    values: Floats
    """Those that its colour scale should cover."""
    table: pd.DataFrame
    count: Count
    why_empty: str = ""


class Scatter:
    """Stars in a plane, which are drawn as cells if they are many and as points if they are few.

    `columns` replaces the values of `x` and `y`. The cells reach far enough to hold the points
    `including`, which will be drawn over them.
    """

    def __init__(
        self,
        stars: Stars,
        x: str,
        y: str,
        columns: tuple[Floats, Floats] | None = None,
        fine: bool = False,
        including: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.name = f"{x}, {y}"
        self.x, self.y = stars.axis(x), stars.axis(y)
        self._columns = columns or (stars[x], stars[y])
        self._stars, self._needed = stars, () if columns else (x, y)
        stars.require(*self._needed)
        self._square = (x, y) == ("x", "y")
        self._placed: Mask = all_finite(*self._columns)
        count = int(np.count_nonzero(self._placed))
        require_stars(count, 1, f"{describe(y).label} against {describe(x).label}")
        bins: Iterable[analysis.Bins] = (
            analysis.Bins(None if fine else cells_per_side(count), log=axis.log)
            for axis in (self.x, self.y)
        )
        if including:
            bins = map(_widened, bins, self._columns, including)
        self._cells = analysis.Plane(*self._columns, *bins) if count > MAX_POINTS else None

    @property
    def is_sparse(self) -> bool:
        """Whether the stars are few enough to be drawn as points."""
        return self._cells is None

    def layer(self, name: str, least: int, median: bool = False) -> StarLayer:
        """Return each cell's mean or median of a column, or each star's own value."""
        values, needed = self._stars[name], (*self._needed, name)
        shown = self._placed & np.isfinite(values)
        if self._cells and np.count_nonzero(shown) > MAX_POINTS:
            average = self._cells.median if median else self._cells.mean
            return mean_layer(average(values, least), least, *needed)
        x, y, own = (column[shown] for column in (*self._columns, values))
        table = pd.DataFrame({"x": x, "y": y, "stars": 1, "value": own})
        points = Points(x, y, size=4, values=own, stars=self._stars.ids_by_row(shown))
        lack = "" if len(own) else f"None of these stars has {self._stars.choices.symbol(name)}."
        return StarLayer(points, own, table, Count.of(len(own), columns=needed), lack)

    def plot(self, layer: StarLayer, scale: Scale | None, title: str = "", *over: Mark) -> Plot:
        """Plot a layer, with any other marks over it."""
        marks = [layer.mark, *over]
        return Plot(self.x, self.y, marks, title, layer.why_empty, scale, self._square, layer.count)

    def density(self, title: str = "", *over: Mark) -> tuple[Plot, StarLayer]:
        """Plot where the stars are, and return the plot and its layer."""
        if self._cells is None:
            x, y = (column[self._placed] for column in self._columns)
            table = pd.DataFrame({"x": x, "y": y, "stars": 1})
            count = Count.of(len(x), columns=self._needed)
            # Columns that are handed in can be those of other stars.
            ids = self._stars.ids_by_row(self._placed) if self._needed else None
            points = Points(x, y, INK, size=3, stars=ids)
            layer = StarLayer(points, np.ones(len(x)), table, count)
            return self.plot(layer, None, title, *over), layer
        cells = self._cells.count()
        layer = StarLayer(Map(cells), cells.values, cells.table(), map_count(cells, *self._needed))
        return self.plot(layer, count_scale(layer.values), title, *over), layer


def mean_layer(cells: analysis.BinnedMap, least: int, *columns: str) -> StarLayer:
    """Make a layer of means, whose cells fade as they hold fewer stars.

    The fuller half of the cells sets the range of colours, which noise would otherwise stretch.
    """
    filled = np.isfinite(cells.values)
    values, counts = cells.values[filled], cells.counts[filled]
    fuller = values[counts >= np.median(counts)] if len(values) else values
    why_empty = "" if len(values) else f"No cell holds {least:,} or more stars with a value."
    return StarLayer(
        Map(cells, fade=True), fuller, cells.table(), map_count(cells, *columns), why_empty
    )


def require_drawn(layers: Sequence[StarLayer]) -> None:
    """Raise an InputError with the reason, if none of these layers has anything to draw."""
    if all(layer.why_empty for layer in layers):
        raise InputError(layers[0].why_empty)


def cells_per_side(stars: int) -> int:
    """Return how many cells a map has along a side, so that most hold enough stars for a mean."""
    return min(map_bin_count(stars), 60)


def layer_tables(layers: Mapping[str, StarLayer]) -> dict[str, pd.DataFrame]:
    """Return the table of each layer, by the same names."""
    return {name: layer.table for name, layer in layers.items()}


def value_scale(title: str, *values: Any, log: bool = False) -> Scale:
    """Return a sequential colour scale that covers most of the values."""
    numbers = _finite(values)
    numbers = np.log10(numbers[numbers > 0]) if log else numbers
    return palette_scale(title, Viridis256, *central_range(np.sort(numbers)), log)


def signed_scale(title: str, *values: Any) -> Scale:
    """Return a diverging colour scale, centred on 0, that covers most of the values."""
    reach = central_range(np.sort(np.abs(_finite(values))))[1]
    return palette_scale(title, SIGNED_PALETTE, -reach, reach)


def count_scale(*counts: Floats) -> Scale:
    """Return one colour scale for the counts of several maps."""
    return density_scale("Stars per cell", int(_finite(counts).max(initial=1)))


def histogram_marks(table: pd.DataFrame, colour: str = MUTED, label: str = "") -> list[Mark]:
    """Draw a table from `analysis.histogram` as a filled outline."""
    x, stars = table[["low", "high"]].to_numpy().ravel(), np.repeat(table["stars"].to_numpy(), 2)
    return [Band(x, 0 * stars, stars, colour), Line(x, stars, colour, label, width=1.3)]


def histogram_plot(x: AxisSpec, marks: Sequence[Mark], title: str = "", note: str = "") -> Plot:
    """Plot the marks of one or more histograms."""
    return Plot(x, AxisSpec("Stars per bin", low=0), marks, title, note)


def histogram_panel(
    x: AxisSpec,
    table: pd.DataFrame,
    *columns: str,
    colour: str = MUTED,
    title: str = "",
    note: str = "",
) -> Plot:
    """Plot one histogram, of the stars that have `columns`."""
    plot = histogram_plot(x, histogram_marks(table, colour), title, note)
    return replace(plot, count=binned_count(table, *columns, log=x.log))


def trend_marks(trend: pd.DataFrame, colour: str, label: str = "") -> list[Mark]:
    """Draw a smoothed running mean, with its standard error."""
    x, mean, error = (trend[name] for name in ("x_smooth", "smooth", "smooth_error"))
    return [Band(x, mean - error, mean + error, colour), Line(x, mean, colour, label)]


def pattern_interval(
    bands: PatternBands | None, channel: str, elements: Sequence[str], scale: float = 1
) -> tuple[Floats, Floats] | None:
    """Return the ends of a pattern's error bars, if it has any."""
    if bands is None:
        return None
    low, high = (table.loc[channel, list(elements)].to_numpy() for table in (bands.low, bands.high))
    return scale * low, scale * high


def pattern_marks(
    shares: Numbers, colour: str, interval: tuple[Floats, Floats] | None
) -> list[Mark]:
    """Draw a pattern as a bar for each element, with the error bars of `pattern_interval`."""
    places = np.arange(len(shares))
    errors = [Points(places, shares, size=2.5, interval=interval)] if interval else []
    return [Bars(places, 0 * places, shares, colour), *errors]


def abundance_marks(star: pd.DataFrame) -> list[Mark]:
    """Draw a star from the columns measured, sigma and generated, with a row for each element."""
    places, measured, sigma = range(len(star)), star["measured"], star["sigma"]
    return [
        Line(places, star["generated"], ALERT, "generated"),
        Points(places, measured, INK, "measured", 4, (measured - sigma, measured + sigma)),
    ]


def rate_points(table: pd.DataFrame, colour: str, label: str = "") -> Points:
    """Draw a table of rates as percentages, with their intervals."""
    percent = 100 * table[["rate", "rate_low", "rate_high"]].to_numpy().T
    return Points(table["x"], percent[0], colour, label, interval=(percent[1], percent[2]))


def trend_count(trend: pd.DataFrame, *columns: str) -> Count:
    """Count the stars in a table from `mean_trend`, whose series all have the same stars."""
    sizes = trend.loc[trend["name"] == trend["name"].iloc[0], "stars"]
    return Count.of(sizes.sum(), per_bin_text(sizes), columns)


def binned_count(table: pd.DataFrame, *columns: str, log: bool = False) -> Count:
    """Count the stars in a histogram or a table of rates, whose bins are equally wide."""
    ends = table[["low", "high"]].to_numpy()[0]
    return Count.of(table["stars"].sum(), f"bins of {_width(ends, log)}", columns)


def map_count(cells: analysis.BinnedMap, *columns: str) -> Count:
    """Count the stars in those cells of a map that are drawn."""
    return Count.of(cells.stars, cell_size(cells), columns)


def group_count(groups: pd.DataFrame, *columns: str, bins: str = "") -> Count:
    """Count the groups in a table that has a row for each, and their stars."""
    return Count.of(groups["stars"].sum(), bins, (*columns, FRACTIONS), len(groups))


def needing_fractions(chart: Chart) -> Chart:
    """Record that every plot of a chart is drawn from the stars that have fractions."""
    plots = [
        replace(plot, count=plot.count and replace(plot.count, columns=(FRACTIONS,)))
        for plot in chart.plots
    ]
    return replace(chart, plots=plots)


def per_bin_text(sizes: "pd.Series[int] | Integers") -> str:
    """Write how many stars the bins of a trend hold."""
    least, most = sizes.min(), sizes.max()
    return f"{most:,} per bin" if least == most else f"{least:,}–{most:,} per bin"


def cell_size(cells: analysis.BinnedMap) -> str:
    """Write the width and the height of a map's cells."""
    return f"cells {_width(cells.x.edges, cells.x.log)} × {_width(cells.y.edges, cells.y.log)}"


def stars_in(plots: Iterable[Plot]) -> str:
    """Write the number of stars in these plots, or its range, for a caption."""
    return star_range(stars for plot in plots if plot.count for stars in plot.count.stars)


def groups_in(plots: Iterable[Plot]) -> str:
    """Write how many groups these plots draw, and how many stars those hold."""
    counts = [plot.count for plot in plots if plot.count and plot.count.groups]
    least, most = (pick(count.groups or 0 for count in counts) for pick in (min, max))
    groups = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    hold = "group that holds" if most == 1 else "groups that hold"
    return f"{groups} {hold} {star_range(n for count in counts for n in count.stars)}"


def subsample_text(used: int, available: int) -> str:
    """Write how many stars were used, and of how many if they were drawn at random."""
    return (
        star_count(used) if used == available else f"a random {used:,} of {star_count(available)}"
    )


def are_few_groups(groups: int, k: int) -> bool:
    """Return whether so few of the k groups are drawn that a lower k is called for."""
    return groups < min(_FEW_GROUPS, k / 2)


def group_notes(stars: Stars, plots: Iterable[Plot], members: int) -> list[str]:
    """Suggest a k that suits these stars, if the plots have few groups."""
    counts = (plot.count for plot in plots if plot.count and plot.count.groups is not None)
    count = max(counts, key=lambda count: count.groups or 0)
    if not are_few_groups(count.groups or 0, stars.choices.k):
        return []
    having = int(np.count_nonzero(all_finite(*(stars[name] for name in count.columns))))
    suited = max(having // (_STARS_TO_SPARE * members), MIN_GROUPS)
    few = f"Few groups have {members} of the {star_count(having)} with these values"
    return [f"{few}: try k = {suited:,}."] if suited < stars.choices.k else []


def age_notes(stars: Stars, oldest: float, *needed: str) -> list[str]:
    """Say how many stars with the `needed` columns the window of ages leaves out."""
    age = stars["age"][all_finite(*(stars[name] for name in ("age", *needed)))]
    left_out = analysis.age_window(age, (0, oldest)).left_out
    return (
        [f"Ages outside 0 to {oldest:g} Gyr leave out {star_count(left_out)}."] if left_out else []
    )


def exact_input_notes(errors: OrbitErrors) -> list[str]:
    """Say which inputs of the orbits had no error, and for how many stars."""
    exact = [f"{describe(name).label} ({n:,})" for name, n in errors.taken_as_exact.items() if n]
    return [f"Taken as exact, as no error is given: {', '.join(exact)}."] if exact else []


def _widened(bins: analysis.Bins, values: Floats, others: Floats) -> analysis.Bins:
    ends = np.r_[bins.over(values, 1).edges, others]
    ends = _finite([np.log(ends[ends > 0]) if bins.log else ends])
    ends = np.array([ends.min(), ends.max()]) + np.ptp(ends) * np.array([-0.04, 0.04])
    return bins.within(*(np.exp(ends) if bins.log else ends))


def _finite(arrays: Sequence[Any]) -> Floats:
    numbers = np.concatenate([np.ravel(array) for array in arrays]).astype(np.float64)
    return np.asarray(numbers[np.isfinite(numbers)])


def _width(edges: Floats, log: bool) -> str:
    width = np.log10(edges[1] / edges[0]) if log else edges[1] - edges[0]
    return f"{float(f'{width:.2g}'):g}" + " dex" * log
