"""Figures on what the channels are, and how well they generate the abundances."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Chart,
    Count,
    Line,
    Map,
    Mark,
    Plot,
    Points,
    Rule,
    star_count,
    star_range,
)
from decoded_app.charts.colours import FAINT, INK, MAX_POINTS, MUTED
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import ALERT, split_by, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import FRACTIONS, Stars
from nmf_core import analysis
from nmf_core.analysis.inputs import all_finite


@figure("patterns", "Patterns", work=None)
def patterns(stars: Stars) -> Chart:
    """Plot each channel's pattern, as bars, with their errors."""
    store, model = stars.store, stars.model
    table, ready = store.patterns(model), stars.bands(model)
    bands = ready.get(model)
    elements = tuple(table.columns)
    highest = 1.06 * (bands.high if bands else table).to_numpy().max()
    x, y = AxisSpec("", names=elements), AxisSpec("Share", low=0, high=highest)
    count, plots = Count.of(stars.training_size(model)), []
    for channel, colour in stars.colours.items():
        interval = common.pattern_interval(bands, channel, elements)
        marks = common.pattern_marks(table.loc[channel], colour, interval)
        plots.append(Plot(x, y, marks, stars.label(channel), count=count))
    tables = {"patterns": table}
    notes = ["There are too few stars for error bars." if ready else common.BANDS_PENDING]
    if bands:
        tables |= {
            "band low": bands.low,
            "band high": bands.high,
            "error": bands.error,
            "bias": bands.bias,
        }
        typical = np.median((bands.error / bands.patterns).to_numpy()[bands.patterns > 0.02])
        notes = [
            f"Entries above 0.02 have a median bootstrap error of {typical:.1%}.",
            bands.caveat or "",
        ]
    return Chart(
        f"Each element's share of the {len(table)} patterns, as learned on "
        f"{star_count(stars.training_size(model))} whatever the selection, with error bars of one "
        "bootstrap error and the shift's bias.",
        plots,
        {name: shares.reset_index(names="channel") for name, shares in tables.items()},
        columns=1 if len(plots) < 4 else 2,
        notes=notes,
        is_draft=not ready,
    )


@figure("chi2_against_m", "χ² against M", about_fit_quality=True)
def chi2_against_m(stars: Stars, chi2_bandwidth: float) -> Chart:
    """Plot the mode and the median of reduced χ² at each stored M."""
    chi2 = {m: stars.column("chi2_red", m) for m in stars.store.channel_counts}
    table = analysis.chi2_by_channels(
        chi2, stars.store.patterns().shape[1], bandwidth=chi2_bandwidth
    )
    places, counts = range(len(table)), table["n_channels"].tolist()
    marks: list[Mark] = [Line(places, table["perfect_mode"], FAINT, "perfect fit's mode", True)]
    for name, colour in (("mode", INK), ("median", ALERT)):
        marks += [Line(places, table[name], colour, name), Points(places, table[name], colour)]
    if len(stars.channels) in counts:
        marks.append(Rule(counts.index(len(stars.channels)), label="chosen M"))
    x = AxisSpec("Number of channels, M", names=tuple(map(str, counts)))
    return Chart(
        "The mode and the median of reduced χ² at each stored M, "
        f"for {star_range(table['stars'])}.",
        [Plot(x, AxisSpec("Reduced χ²", low=0), marks, count=Count.of(table["stars"]))],
        {"chi2": table},
        notes=["These stars have no mode at some M."] if table["mode"].isna().any() else [],
    )


@figure("chi2_distribution", "χ² distribution", about_fit_quality=True)
def chi2_distribution(stars: Stars, chi2_bandwidth: float) -> Chart:
    """Plot the histogram of reduced χ², with its mode and the cut."""
    chi2, limit = stars["chi2_red"], stars.choices.chi2_limit
    thresholds = sorted({2.0, 3.0, 5.0, limit})
    summary = analysis.chi2_summary(chi2, thresholds=thresholds, bandwidth=chi2_bandwidth)
    top = max(10.0, 1.2 * limit, 2 * summary.median)
    table = analysis.histogram(chi2, bins=analysis.Bins(low=0, high=top))
    marks = [*common.histogram_marks(table), Rule(limit, label=f"cut at {limit:g}", colour=ALERT)]
    if summary.mode is not None:
        marks.append(Rule(summary.mode, label=f"mode {summary.mode:.2f}", colour=INK))
    shares = ", ".join(f"{share:.1%} below {end:g}" for end, share in summary.below.items())
    beyond = summary.stars - table["stars"].sum()
    plot = common.histogram_plot(AxisSpec("Reduced χ²", low=0, high=top), marks)
    plots = [replace(plot, count=common.binned_count(table))]
    return Chart(
        f"The distribution of reduced χ² for {star_count(summary.stars)}, with {stars_in(plots)} "
        "within the axis.",
        plots,
        {"histogram": table, "summary": pd.DataFrame([summary.row()])},
        notes=[f"Median {summary.median:.2f}; {shares}; {beyond:,} beyond the axis."],
    )


@figure("generated_abundances", "Measured against generated", about_fit_quality=True)
def generated_abundances(stars: Stars, residual_noise: str) -> Chart:
    """Plot each element's generated abundance against the measured one."""
    stars.require_fractions()
    measured, generated = stars.by_element("{}_h"), stars.by_element("{}_h_model")
    table = analysis.element_recovery(
        measured,
        generated,
        stars.sigma,
        stars.fractions,
        stars.store.patterns(stars.model),
        error_floor=stars.error_floor,
        papers_noise=residual_noise == "papers",
    )
    maps = analysis.recovery_maps(measured, generated)
    dense = len(stars) > MAX_POINTS
    scale = common.count_scale(*(cells.values for cells in maps.values())) if dense else None
    axes = AxisSpec("Measured [X/H] (dex)"), AxisSpec("Generated [X/H] (dex)")
    plots = []
    for row in table.to_dict("records"):
        element, intrinsic = row["element"], row["intrinsic"]
        cells = maps[element]
        ends = cells.x.edges[[0, -1]]
        x, y = measured[element], generated[element]
        mark = Map(cells) if dense else Points(x, y, size=3, stars=stars.ids_by_row())
        spread = f"{intrinsic:.3f}" if row["resolved"] else intrinsic
        note = f"bias {row['bias']:+z.3f}\nσ {row['scatter']:.3f}\nσ_int {spread}"
        equal = Line(ends, ends, MUTED, dashed=True, width=1)
        needed = f"{element.lower()}_h", f"{element.lower()}_h_model"
        both = all_finite(x, y).sum()
        count = common.map_count(cells, *needed) if dense else Count.of(both, columns=needed)
        plots.append(Plot(*axes, [mark, equal], element, note, scale, count=count))
    return Chart(
        f"Generated against measured abundances of {stars_in(plots)} within the axes, with the "
        f"bias, scatter σ and intrinsic scatter σ_int of measured − generated in dex over "
        f"{star_range(table['stars'])}.",
        plots,
        {"elements": table},
    )


@figure("example_stars", "Example stars", about_fit_quality=True)
def example_stars(stars: Stars, examples: int, example_chi2: float, seed: int) -> Chart:
    """Plot the measured and generated abundances of a few well-fitted stars."""
    stars.require_fractions()
    chi2 = np.where(np.isfinite(stars[FRACTIONS]), stars["chi2_red"], np.nan)
    chosen = analysis.example_stars(
        stars["fe_h"], chi2, count=examples, chi2_max=example_chi2, seed=seed
    )
    few = stars.take(chosen["row"].to_numpy())
    columns = few.by_element("{}_h"), few.by_element("{}_h_model"), few.sigma
    table = analysis.star_abundances(range(len(few)), *columns)
    ids = few.ids
    axes = AxisSpec("", names=tuple(stars.elements)), AxisSpec("[X/H] (dex)")
    plots = []
    for row, star in split_by(table, "row").items():
        fit = f"[Fe/H] {few['fe_h'][row]:+.2f}, χ² {few['chi2_red'][row]:.2f}"
        marks = common.abundance_marks(star)
        plots.append(Plot(*axes, marks, f"{ids[row]}: {fit}", count=Count.of(1)))
    table.insert(0, "star_id", ids[table.pop("row")])
    pool, fitted = (np.count_nonzero(own < example_chi2) for own in (chi2, stars["chi2_red"]))
    having = "with" if pool == fitted else "with fractions and"
    return Chart(
        f"Measured and generated abundances of {star_count(len(few))}, drawn at random across "
        f"[Fe/H] from the {pool:,} {having} reduced χ² below {example_chi2:g}.",
        plots,
        {"stars": table.sort_values("star_id", kind="stable")},
        columns=min(len(plots), 2 if len(plots) <= 8 else 4),
    )
