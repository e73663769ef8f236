"""Figures on how the mixture of channels changes across the disc and with time."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from bokeh.palettes import Cividis256

from decoded_app.charts.chart import (
    AxisSpec,
    Chart,
    Count,
    Finding,
    Line,
    Mark,
    Plot,
    Points,
    Rule,
    star_count,
)
from decoded_app.charts.colours import MUTED
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import ALERT, Scatter, StarLayer, split_by, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import FRACTIONS, Stars, difference_note
from nmf_core import analysis
from nmf_core.analysis.alpha_sequences import MIN_STARS_FOR_VALLEY
from nmf_core.analysis.fit_quality import MIN_STARS_FOR_SHARE
from nmf_core.analysis.inputs import all_finite
from nmf_core.analysis.mean_trends import contrast_names, delayed_names, prompt_names
from nmf_core.arrays import Floats
from nmf_core.errors import InputError

_PLANES = {
    "sections": [("R", "z"), ("fe_h", "z"), ("fe_h", "mg_fe")],
    "disc": [("x", "y"), ("R", "z")],
    "face_on": [("x", "y")],
    "edge_on": [("R", "z")],
    "actions": [("J_R", "J_z"), ("L_z", "J_z")],
}
_PEAK_SCALE = "if each pattern is scaled to a peak of 1"
_PUBLISHED_CROSSOVERS = ("mg_fe", "age")
_HEIGHT_COLOURS = dict(zip(analysis.HEIGHT_EDGES, Cividis256[::55], strict=False))
_TRANSITION_FIELDS = ("stars", "age", "low", "high", "bias", "reason")
_Tables = dict[str, pd.DataFrame]
_PlotColumn = tuple[Plot, Plot, _Tables]


@figure("mean_fractions", "Mean fractions")
def mean_fractions(stars: Stars, against: str, per_bin: int, smooth: float, oldest: float) -> Chart:
    """Plot each channel's running mean, and where prompt and delayed enrichment cross."""
    fractions, suggested, balance = stars.fractions, stars.suggested_names, None
    with suppress(InputError):  # channels without names have no crossover
        balance = analysis.prompt_and_delayed(fractions, suggested)
    sides = (stars.channels_named(kind(suggested)) for kind in (prompt_names, delayed_names))
    legend = f"crossover: {' = '.join(map(' + '.join, sides))}"

    def trend(name: str) -> tuple[str, Plot, pd.DataFrame, list[str]]:
        x = common.values_in_window(stars, name, oldest)
        table = analysis.mean_trend(x, fractions, per_bin=per_bin, smooth=smooth)
        marks: list[Mark] = []
        for channel, means in split_by(table).items():
            marks += common.trend_marks(means, stars.colours[channel], stars.label(channel))
        title, notes = "", []
        cross = partial(analysis.crossover, x, per_bin=per_bin, smooth=smooth)
        if balance and (found := cross(*balance)).x is not None:
            marks.append(Rule(found.x, label=legend))
            title = f"crossover at {found.x:.3g}"
            note = (
                f"{stars.choices.symbol(name)} {found.x:.3g} ({found.low:.3g} to {found.high:.3g})"
            )
            if name in _PUBLISHED_CROSSOVERS:
                other = cross(*analysis.prompt_and_delayed(stars.peak_fractions, suggested)).x
                note += f", or {'none' if other is None else f'{other:.3g}'} {_PEAK_SCALE}"
            notes.append(note)
        y = AxisSpec("Mean fraction", low=0)
        plot = Plot(
            stars.axis(name), y, marks, title, count=common.trend_count(table, name, FRACTIONS)
        )
        return name, plot, table, notes

    names = [against] if against else ["fe_h", "mg_fe", "abs_z", "R", "age"]
    found, notes = common.collect_available(trend, names)
    plots = [plot for _, plot, _, _ in found]
    if crossovers := [note for *_, own in found for note in own]:
        notes.insert(0, f"Crossovers, with 68% intervals: {'; '.join(crossovers)}.")
    return Chart(
        "Smoothed mean fractions in equally full bins, with their standard errors, for "
        f"{stars_in(plots)}.",
        plots,
        {name: table for name, _, table, _ in found},
        notes=notes + _trend_age_notes(stars, plots, oldest),
    )


@figure("star_fractions", "Star by star")
def star_fractions(stars: Stars, against: str, oldest: float) -> Chart:
    """Plot each star's fractions against other columns."""

    def row(name: str) -> list[tuple[str, Plot, StarLayer]]:
        x, found = common.values_in_window(stars, name, oldest), []
        for channel in stars.channels:
            scatter = Scatter(stars, name, channel, (x, stars[channel]))
            plot, layer = scatter.density(stars.label(channel))
            plot = replace(
                plot, y=AxisSpec("Fraction"), count=replace(layer.count, columns=(name, channel))
            )
            found.append((scatter.name, plot, layer))
        if found[0][1].scale is None:
            return found
        scale = common.count_scale(*(layer.values for _, _, layer in found))
        return [(key, replace(plot, scale=scale), layer) for key, plot, layer in found]

    names = [against] if against else ["age", "fe_h", "v_z"]
    rows, notes = common.collect_available(row, names)
    notes += _trend_age_notes(stars, (plot for row in rows for _, plot, _ in row), oldest)
    return _by_channel("Each star's fractions, for {} within the axes.", rows, notes)


@figure("fraction_maps", "Maps")
def fraction_maps(stars: Stars, planes: str, least: int) -> Chart:
    """Map each channel's fraction in some planes."""

    def row(plane: tuple[str, str]) -> list[tuple[str, Plot, StarLayer]]:
        scatter, found = Scatter(stars, *plane), []
        for channel in stars.channels:
            layer = scatter.layer(channel, least)
            plot = scatter.plot(layer, common.value_scale("", layer.values), stars.label(channel))
            found.append((f"{channel} in {scatter.name}", plot, layer))
        common.require_drawn([layer for *_, layer in found])
        return found

    rows, notes = common.collect_available(row, _PLANES[planes])
    return _by_channel(
        "Each channel's fraction, as a mean in cells or by star, for {}.", rows, notes
    )


@figure("dominant_channel", "Dominant channel")
def dominant_channel(stars: Stars, against: str) -> Chart:
    """Plot where the stars lie in which each channel is the largest."""
    fractions = stars.fractions
    shares = analysis.dominant_shares(fractions)

    def row(name: str) -> tuple[str, list[Plot], pd.DataFrame]:
        stars.require(name)
        x = stars.axis(name)
        table = analysis.dominant_histograms(stars[name], fractions, bins=analysis.Bins(log=x.log))
        plots = [
            common.histogram_panel(
                x, bins, name, channel, colour=stars.colours[channel], title=stars.label(channel)
            )
            for channel, bins in split_by(table).items()
        ]
        return name, plots, table

    usual = ["z", "R"] if stars.has("R") else ["fe_h", "mg_fe"]
    found, notes = common.collect_available(row, [against] if against else usual)
    at_peak = analysis.dominant_shares(stars.peak_fractions)
    shares["share_with_peak_of_1"] = at_peak["share"]
    plots = _titled_once([plots for _, plots, _ in found])
    return Chart(
        "Histograms of the stars in which each channel has the largest fraction, with "
        f"{stars_in(plots)} in each.",
        plots,
        {name: table for name, _, table in found} | {"shares": shares},
        columns=len(fractions),
        notes=[*_share_notes(stars, shares), *notes],
    )


@figure("transition", "Transition")
def transition(
    stars: Stars, age_kernel: float, per_bin: int, smooth: float, oldest: float
) -> Chart:
    """Plot where [Mg/Fe] and the balance of the channels change fastest with age."""
    alpha, z = stars["mg_fe"], stars["z"] if stars.has("z") else None
    contrast = analysis.channel_contrast(stars.fractions, stars.suggested_names)
    pair = [stars.channels_named([name])[0] for name in contrast_names(stars.suggested_names)]
    difference = " − ".join(pair)
    axes = {
        "[Mg/Fe]": stars.axis("mg_fe"),
        difference: AxisSpec(" − ".join(map(stars.label, pair))),
    }
    e_age = stars["e_age"] if stars.has("e_age") else None
    settings = analysis.TransitionSettings(age_kernel, age_limits=(0, oldest))
    results: dict[str, str] = {}

    def trends(name: str, x: Floats, y: Floats, *needed: str) -> tuple[list[Mark], Count, _Tables]:
        tables = {name: analysis.mean_trend(x, y, per_bin=per_bin, smooth=smooth)}
        count = common.trend_count(tables[name], *needed)
        marks: list[Mark] = []
        with suppress(InputError):  # few of the stars may have heights
            if z is not None:
                layers = analysis.trend_by_height(x, y, z, per_bin=per_bin, smooth=smooth)
                tables[f"{name}, by height"] = layers
                for low, trend in split_by(layers, "z_low").items():
                    label = f"|z| {low:g}–{trend['z_high'].iloc[0]:g} kpc"
                    marks += common.trend_marks(trend, _HEIGHT_COLOURS[low], label)
                sizes = layers["stars"]
                layered = f"{sizes.sum():,} by height, {common.per_bin_text(sizes)}"
                count = replace(count, bins=f"{count.bins}; {layered}")
        return marks + common.trend_marks(tables[name], ALERT, "all stars"), count, tables

    def against_age(label: str, values: Floats) -> _PlotColumn:
        age, axis = common.values_in_window(stars, "age", oldest), stars.axis("age")
        needed = ["age", FRACTIONS] if label == difference else ["age"]
        marks, count, tables = trends(f"{label} against age", age, values, *needed)
        whole = analysis.transition_age(age, values, e_age, settings=settings)
        row = {name: getattr(whole, name) for name in _TRANSITION_FIELDS}
        found = pd.DataFrame([row]).astype(dict.fromkeys(_TRANSITION_FIELDS[1:-1], float))
        results[label] = f"{label}, all stars: {_describe(found.iloc[0])}"
        with suppress(InputError):
            if z is not None:
                layers = analysis.transition_by_height(age, values, z, e_age, settings=settings)
                found, lowest = pd.concat([found, layers]), layers.iloc[0]
                results[label] += f"; at |z| < {lowest['z_high']:g} kpc: {_describe(lowest)}"
        tables[f"transition in {label}"] = found
        title = "no transition age" if whole.age is None else f"steepest at {whole.age:.1f} Gyr"
        if whole.age is not None:
            marks.append(Rule(whole.age, label="steepest, for all stars", colour=ALERT))
        if label == difference:
            below, more = _histogram(stars, "age", age)
        else:
            below, more = _bias_plot(age, e_age, settings)
        return Plot(axis, axes[label], marks, title, count=count), below, tables | more

    def against_alpha() -> _PlotColumn:
        marks, count, tables = trends(
            f"{difference} against [Mg/Fe]", alpha, contrast, "mg_fe", FRACTIONS
        )
        valley = analysis.alpha_valley(alpha)
        title = "no significant α valley" if valley is None else f"α valley at {valley:.2f}"
        if valley is not None:
            marks.append(Rule(valley, label="α valley"))
        elif count.stars[0] < MIN_STARS_FOR_VALLEY:
            title = "too few stars to find an α valley"
        below, histogram = _histogram(stars, "mg_fe", alpha)
        above = Plot(axes["[Mg/Fe]"], axes[difference], marks, title, count=count)
        return above, below, tables | histogram

    columns: list[Callable[[], _PlotColumn]] = [
        partial(against_age, "[Mg/Fe]", alpha),
        partial(against_age, difference, contrast),
        against_alpha,
    ]
    found, notes = common.collect_available(lambda column: column(), columns)
    means = [above for above, _, _ in found]
    notes += common.age_notes(stars, oldest) if results else []
    if z is not None and any(name.endswith("by height") for *_, own in found for name in own):
        notes += filter(None, [difference_note(stars, "z")])
    return Chart(
        f"Running means of {stars_in(means)}, also by height, over the distributions that "
        "they rest on.",
        [*means, *(below for _, below, _ in found)],
        {name: table for *_, tables in found for name, table in tables.items()},
        columns=len(found),
        notes=[*(f"{result}." for _, result in sorted(results.items())), *notes],
    )


@figure("planted_transition", "Transition check")
def planted_transition(stars: Stars, planted: float, age_kernel: float, oldest: float) -> Chart:
    """Plot where a planted step is found, once the stars' age errors blur it."""
    age, e_age = common.values_in_window(stars, "age", oldest), stars["e_age"]
    settings = analysis.TransitionSettings(age_kernel, age_limits=(0, oldest))
    steps = sorted({planted, *np.arange(1, oldest, max(0.5, oldest / 28)).tolist()})
    table = analysis.transition_bias(age, e_age, planted=steps, settings=settings)
    found = table.set_index("planted")["found"][planted]
    marks: list[Mark] = [
        Line([0, oldest], [0, oldest], MUTED, "no bias", dashed=True, width=1),
        Line(table["planted"], table["found"]),
        Points([planted], [found], ALERT, "your step", 10),
    ]
    count = replace(_count_with_errors(age, e_age), columns=("age", "e_age"))
    plots = [Plot(AxisSpec("Planted at (Gyr)"), AxisSpec("Found at (Gyr)"), marks, count=count)]
    outcome = "is lost" if np.isnan(found) else f"is found at {found:.1f} Gyr"
    return Chart(
        "Where the estimator finds a step that is planted in age and blurred by the age errors of "
        f"{stars_in(plots)}.",
        plots,
        {"steps": table},
        findings=[Finding(f"A step at {planted:g} Gyr {outcome}.")],
        notes=common.age_notes(stars, oldest, "e_age"),
    )


def _share_notes(stars: Stars, shares: pd.DataFrame) -> list[str]:
    total, rows = shares["stars"].sum(), shares.to_dict("records")
    few = total < MIN_STARS_FOR_SHARE
    quoted = (f"{r['name']} {r['stars']}" if few else f"{r['name']} {r['share']:.1%}" for r in rows)
    among = (
        f"all {star_count(total)}" if total == len(stars) else f"{star_count(total)} with fractions"
    )
    notes = [f"Dominant among {among}: {', '.join(quoted)}."]
    prompt = shares[shares["name"].isin(stars.channels_named(prompt_names(stars.suggested_names)))]
    if len(prompt) and not few:
        notes.append(
            f"An SN II channel dominates in {prompt['share'].sum():.1%}, or in "
            f"{prompt['share_with_peak_of_1'].sum():.1%} {_PEAK_SCALE}."
        )
    return notes


def _by_channel(
    caption: str, rows: list[list[tuple[str, Plot, StarLayer]]], notes: list[str]
) -> Chart:
    layers = {name: layer for row in rows for name, _, layer in row}
    plots = _titled_once([[plot for _, plot, _ in row] for row in rows])
    return Chart(
        caption.format(stars_in(plots)),
        plots,
        common.layer_tables(layers),
        columns=len(rows[0]),
        notes=notes,
    )


def _titled_once(rows: list[list[Plot]]) -> list[Plot]:
    return [*rows[0], *(replace(plot, title="") for row in rows[1:] for plot in row)]


def _trend_age_notes(stars: Stars, plots: Iterable[Plot], oldest: float) -> list[str]:
    by_age = any(plot.count and "age" in plot.count.columns for plot in plots)
    return common.age_notes(stars, oldest) if by_age else []


def _describe(found: "pd.Series[Any]") -> str:
    if np.isnan(found["age"]):
        return f"no transition ({found['reason'][0].lower()}{found['reason'][1:-1]})"
    bias = "unknown" if np.isnan(found["bias"]) else f"{found['bias']:+.1f} Gyr"
    return (
        f"steepest at {found['age']:.1f} Gyr (68%: {found['low']:.1f} to {found['high']:.1f}; "
        f"bias from age errors {bias})"
    )


def _histogram(stars: Stars, name: str, values: Floats) -> tuple[Plot, _Tables]:
    axis, table = stars.axis(name), analysis.histogram(values)
    return common.histogram_panel(axis, table, name), {f"histogram of {axis.label}": table}


def _count_with_errors(age: Floats, e_age: Floats) -> Count:
    return Count.of(int(np.count_nonzero(all_finite(age, e_age) & (e_age >= 0))))


def _bias_plot(
    age: Floats, e_age: Floats | None, settings: analysis.TransitionSettings
) -> tuple[Plot, _Tables]:
    x, y = AxisSpec("Age of a planted step (Gyr)"), AxisSpec("Found − planted (Gyr)")
    title = "bias from these stars' age errors"
    e_age = age * np.nan if e_age is None else e_age
    count = _count_with_errors(age, e_age)
    try:
        table = analysis.transition_bias(age, e_age, settings=settings)
    except InputError:
        return Plot(x, y, [], title, "Too few stars have age errors", count=count), {}
    planted, bias = table["planted"], table["bias"]
    marks: list[Mark] = [Line(planted, bias, MUTED), Points(planted, bias), Rule(y=0)]
    return Plot(x, y, marks, title, count=count), {"bias from age errors": table}
