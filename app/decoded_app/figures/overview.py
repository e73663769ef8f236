"""Figures on what a store holds: its cuts, its coverage and its errors."""

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Chart,
    Count,
    Mark,
    Plot,
    Points,
    Text,
    star_count,
    star_range,
)
from decoded_app.charts.colours import FAINT, MUTED
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import Scatter, StarLayer, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from nmf_core import analysis

_USUAL_COLUMNS = ("fe_h", "mg_fe", "teff", "logg", "snr", "age", "R", "z", "distance")


@figure("cuts", "Cuts")
def cuts(stars: Stars) -> Chart:
    """Plot the stars that are left after each cut."""
    manifest, choices = stars.store.manifest, stars.choices
    steps = [("Rows in the catalogue", manifest.rows, "")]
    steps += [(cut.name, cut.remaining, cut.missing_column or "") for cut in manifest.cuts]
    if np.isfinite(choices.chi2_max):
        passing = len(stars.dataset.rows(choices.model, choices.chi2_max, None))
        steps.append((f"Reduced χ² < {choices.chi2_max:g}", passing, ""))
    if choices.selection:
        steps.append(("Selected", len(stars), ""))
    table = pd.DataFrame(steps, columns=["cut", "left", "missing_column"])
    table.insert(1, "removed", -table["left"].diff().fillna(0).astype(int))
    marks: list[Mark] = []
    for place, (_, removed, left, missing) in enumerate(table[::-1].itertuples(index=False)):
        sides = [place - 0.36] * 2, [place + 0.36] * 2
        marks.append(Band([0, left], *sides, FAINT if missing else MUTED, 0.3 if missing else 0.8))
        loss = f" (−{removed:,})" if removed else ""
        text = f"not applied: no column {missing}" if missing else f"{left:,}{loss}"
        marks.append(Text(left, place, text))
    x = AxisSpec("Stars left", low=0, high=1.45 * manifest.rows)
    return Chart(
        f"Stars left after each cut, from {manifest.rows:,} rows to {star_count(len(stars))}.",
        [Plot(x, AxisSpec("", names=tuple(table["cut"][::-1])), marks, count=Count.of(len(stars)))],
        {"cuts": table},
    )


@figure("coverage", "Coverage")
def coverage(stars: Stars) -> Chart:
    """Map the stars in the Galaxy and in the abundance plane."""

    def density(plane: tuple[str, str]) -> tuple[str, Plot, StarLayer]:
        scatter = Scatter(stars, *plane, fine=True)
        return scatter.name, *scatter.density()

    found, notes = common.collect_available(density, [("R", "z"), ("fe_h", "mg_fe")])
    counts = stars_in(plot for _, plot, _ in found)
    return Chart(
        f"Where the sample lies, for {counts} within the axes.",
        [plot for _, plot, _ in found],
        {name: layer.table for name, _, layer in found},
        columns=len(found),
        notes=notes,
    )


@figure("distributions", "Distributions")
def distributions(stars: Stars, histogram_of: str, oldest: float) -> Chart:
    """Plot the histograms of one column, or of the usual ones."""

    def distribution(name: str) -> tuple[str, Plot, pd.DataFrame]:
        values, axis = common.values_in_window(stars, name, oldest), stars.axis(name)
        table = analysis.histogram(values, bins=analysis.Bins(log=axis.log))
        note = f"median {np.median(values[np.isfinite(values)]):.4g}"
        return name, common.histogram_panel(axis, table, name, note=note), table

    usual = [name for name in _USUAL_COLUMNS if stars.has(name)] or ["chi2_red"]
    found, notes = common.collect_available(distribution, [histogram_of] if histogram_of else usual)
    if any(name == "age" for name, _, _ in found):
        notes += common.age_notes(stars, oldest)
    counts = stars_in(plot for _, plot, _ in found)
    return Chart(
        f"Histograms of {counts} within the axes.",
        [plot for _, plot, _ in found],
        {name: table for name, _, table in found},
        notes=notes,
    )


@figure("median_errors", "Errors")
def median_errors(stars: Stars) -> Chart:
    """Plot each element's median catalogued error."""
    table = analysis.median_errors(stars.by_element("e_{}_h"))
    interval = table["low"], table["high"]
    points = Points(range(len(table)), table["median"], size=7, interval=interval)
    x, y = AxisSpec("", names=tuple(table["element"])), AxisSpec("Error of [X/H] (dex)", low=0)
    return Chart(
        "Each element's median catalogued error, with bars from the 16th to the 84th percentile, "
        f"for {star_range(table['stars'])}.",
        [Plot(x, y, [points], count=Count.of(table["stars"]))],
        {"errors": table},
    )
