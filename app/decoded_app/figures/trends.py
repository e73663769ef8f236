"""How does the mixture of channels change across the disc and with time?"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pandas as pd

from decoded_app.charts.chart import AxisSpec, Chart, Mark, Plot, Rule
from decoded_app.figures import parts
from decoded_app.figures.counts import stars_in, trend_count
from decoded_app.figures.figure import AnyColumn, OneOf, figure
from decoded_app.figures.parts import LEAST, OLDEST, PER_BIN, SMOOTH, counted
from decoded_app.figures.stars import Stars
from decoded_app.figures.transition import transition
from nmf_core import analysis
from nmf_core.analysis.fit_quality import MIN_STARS_FOR_SHARE
from nmf_core.analysis.mean_trends import delayed_names, prompt_names
from nmf_core.errors import InputError

_PLANES = {
    "sections": [("R", "z"), ("fe_h", "z"), ("fe_h", "mg_fe")],
    "disc": [("x", "y"), ("R", "z")],
    "face_on": [("x", "y")],
    "edge_on": [("R", "z")],
    "actions": [("J_R", "J_z"), ("L_z", "J_z")],
}
_WHICH_PLANES = OneOf(
    "planes",
    "Planes",
    {
        "sections": "Position and abundance",
        "disc": "Face-on and edge-on",
        "face_on": "Face-on",
        "edge_on": "Edge-on",
        "actions": "Actions",
    },
)
_PEAK_SCALE = "if each pattern is scaled to a peak of 1"
_PUBLISHED_CROSSOVERS = ("mg_fe", "age")
_AGAINST = AnyColumn("against", "Against", otherwise="The papers' choice")


@figure("Mean fractions", _AGAINST, PER_BIN, SMOOTH, OLDEST)
def mean_fractions(stars: Stars, against: str, per_bin: int, smooth: float, oldest: float) -> Chart:
    """Plot each channel's running mean, and where prompt and delayed enrichment cross."""
    fractions, suggested, balance = stars.fractions, stars.suggested_names, None
    with suppress(InputError):  # channels without names have no crossover
        balance = analysis.prompt_and_delayed(fractions, suggested)
    sides = (stars.channels_named(kind(suggested)) for kind in (prompt_names, delayed_names))
    legend = f"crossover: {' = '.join(map(' + '.join, sides))}"

    def trend(name: str) -> tuple[str, Plot, pd.DataFrame, list[str]]:
        x = parts.windowed(stars, name, oldest)
        table = analysis.mean_trend(x, fractions, per_bin=per_bin, smooth=smooth)
        marks: list[Mark] = []
        for channel, means in parts.by_name(table).items():
            marks += parts.trend_marks(means, stars.colours[channel], stars.label(channel))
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
        plot = Plot(stars.ruler(name), y, marks, title, count=trend_count(table, name))
        return name, plot, table, notes

    names = [against] if against else ["fe_h", "mg_fe", "abs_z", "R", "age"]
    found, notes = parts.where_possible(trend, names)
    plots = [plot for _, plot, _, _ in found]
    if crossovers := [note for *_, own in found for note in own]:
        notes.insert(0, f"Crossovers, with 68% intervals: {'; '.join(crossovers)}.")
    return Chart(
        "Smoothed mean fractions in equally full bins, with their standard errors, for "
        f"{stars_in(plots)}.",
        plots,
        {name: table for name, _, table, _ in found},
        notes=notes + _age_notes(stars, plots, oldest),
    )


@figure("Star by star", _AGAINST, OLDEST)
def star_fractions(stars: Stars, against: str, oldest: float) -> Chart:
    """Plot each star's fractions against other columns."""

    def row(name: str) -> list[tuple[str, Plot, parts.Layer]]:
        x, found = parts.windowed(stars, name, oldest), []
        for channel in stars.channels:
            scatter = parts.Scatter(stars, name, channel, (x, stars[channel]))
            plot, layer = scatter.density(stars.label(channel))
            plot = replace(
                plot, y=AxisSpec("Fraction"), count=replace(layer.count, columns=(name,))
            )
            found.append((scatter.name, plot, layer))
        if found[0][1].scale is None:
            return found
        scale = parts.count_scale(*(layer.values for _, _, layer in found))
        return [(key, replace(plot, scale=scale), layer) for key, plot, layer in found]

    names = [against] if against else ["age", "fe_h", "v_z"]
    rows, notes = parts.where_possible(row, names)
    notes += _age_notes(stars, (plot for row in rows for _, plot, _ in row), oldest)
    return _by_channel("Each star's fractions, for {} within the axes.", rows, notes)


@figure("Maps", _WHICH_PLANES, LEAST)
def fraction_maps(stars: Stars, planes: str, least: int) -> Chart:
    """Map each channel's fraction in some planes."""

    def row(plane: tuple[str, str]) -> list[tuple[str, Plot, parts.Layer]]:
        scatter, found = parts.Scatter(stars, *plane), []
        for channel in stars.channels:
            layer = scatter.layer(channel, least)
            plot = scatter.plot(layer, parts.value_scale("", layer.values), stars.label(channel))
            found.append((f"{channel} in {scatter.name}", plot, layer))
        return found

    rows, notes = parts.where_possible(row, _PLANES[planes])
    return _by_channel(
        "Each channel's fraction, as a mean in cells or by star, for {}.", rows, notes
    )


@figure("Dominant channel", _AGAINST)
def dominant_channel(stars: Stars, against: str) -> Chart:
    """Plot where the stars lie in which each channel is the largest."""
    fractions = stars.fractions
    shares = analysis.dominant_shares(fractions)

    def row(name: str) -> tuple[str, list[Plot], pd.DataFrame]:
        x = stars.ruler(name)
        table = analysis.dominant_histograms(stars[name], fractions, bins=analysis.Bins(log=x.log))
        plots = [
            parts.histogram_panel(
                x, bins, name, colour=stars.colours[channel], title=stars.label(channel)
            )
            for channel, bins in parts.by_name(table).items()
        ]
        return name, plots, table

    usual = ["z", "R"] if stars.has("R") else ["fe_h", "mg_fe"]
    found, notes = parts.where_possible(row, [against] if against else usual)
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


def _share_notes(stars: Stars, shares: pd.DataFrame) -> list[str]:
    total, rows = shares["stars"].sum(), shares.to_dict("records")
    few = total < MIN_STARS_FOR_SHARE
    quoted = (f"{r['name']} {r['stars']}" if few else f"{r['name']} {r['share']:.1%}" for r in rows)
    notes = [f"Dominant among all {counted(total)}: {', '.join(quoted)}."]
    prompt = shares[shares["name"].isin(stars.channels_named(prompt_names(stars.suggested_names)))]
    if len(prompt) and not few:
        notes.append(
            f"An SN II channel dominates in {prompt['share'].sum():.1%}, or in "
            f"{prompt['share_with_peak_of_1'].sum():.1%} {_PEAK_SCALE}."
        )
    return notes


def _by_channel(
    caption: str, rows: list[list[tuple[str, Plot, parts.Layer]]], notes: list[str]
) -> Chart:
    layers = {name: layer for row in rows for name, _, layer in row}
    plots = _titled_once([[plot for _, plot, _ in row] for row in rows])
    return Chart(
        caption.format(stars_in(plots)),
        plots,
        parts.layer_tables(layers),
        columns=len(rows[0]),
        notes=notes,
    )


def _titled_once(rows: list[list[Plot]]) -> list[Plot]:
    return [*rows[0], *(replace(plot, title="") for row in rows[1:] for plot in row)]


def _age_notes(stars: Stars, plots: Iterable[Plot], oldest: float) -> list[str]:
    by_age = any(plot.count and "age" in plot.count.columns for plot in plots)
    return parts.age_notes(stars, oldest) if by_age else []


FIGURES = (mean_fractions, star_fractions, fraction_maps, dominant_channel, transition)
