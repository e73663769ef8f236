"""How does the mixture of channels change across the disc and with time?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Chart, Plot, Ruler
from decoded_app.charts.marks import Mark, Rule
from decoded_app.figures import parts
from decoded_app.figures.figure import AnyColumn, OneOf, figure
from decoded_app.figures.parts import LEAST, OLDEST, PER_BIN, SMOOTH, counted, counted_range
from decoded_app.figures.stars import Stars
from decoded_app.figures.transition import transition
from nmf_core import analysis
from nmf_core.channels.naming import CORE_COLLAPSE, EARLY, LATE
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
_AGAINST = AnyColumn("against", "Against", otherwise="The papers' choice")


@figure("Mean fractions", _AGAINST, PER_BIN, SMOOTH, OLDEST)
def mean_fractions(stars: Stars, against: str, per_bin: int, smooth: float, oldest: float) -> Chart:
    fractions, crossings = stars.fractions, {}
    balance = None
    with suppress(InputError):  # channels without names have no crossover
        balance = analysis.prompt_and_delayed(fractions, stars.suggested_names)

    def trend(name: str) -> tuple[str, Plot, pd.DataFrame]:
        x = parts.windowed(stars, name, oldest)
        table = analysis.mean_trend(x, fractions, per_bin=per_bin, smooth=smooth)
        marks: list[Mark] = []
        for channel, means in parts.by_name(table).items():
            marks += parts.trend_marks(means, stars.colours[channel], stars.label(channel))
        at = analysis.crossover(x, *balance, per_bin=per_bin, smooth=smooth).x if balance else None
        crossings[name] = at
        if at is not None:
            marks.append(Rule(at, label="crossover: SN II = SN Ia + AGB"))
        title = "" if at is None else f"crossover at {at:.3g}"
        return name, Plot(stars.ruler(name), Ruler("Mean fraction", low=0), marks, title), table

    names = [against] if against else ["fe_h", "mg_fe", "abs_z", "R", "age"]
    found, notes = parts.where_possible(trend, names)
    counts = counted_range(table["stars"].sum() // len(fractions) for _, _, table in found)
    return Chart(
        f"Smoothed mean fractions in equally full bins, with their standard errors, for {counts}.",
        [plot for _, plot, _ in found],
        {name: table for name, _, table in found},
        notes=notes + _age_notes(stars, names, oldest),
        numbers={f"crossover_{name}": at for name, at in crossings.items()},
    )


@figure("Star by star", _AGAINST, OLDEST)
def star_fractions(stars: Stars, against: str, oldest: float) -> Chart:
    def row(name: str) -> list[tuple[str, Plot, parts.Layer]]:
        x, found = parts.windowed(stars, name, oldest), []
        for channel in stars.channels:
            scatter = parts.Scatter(stars, name, channel, (x, stars[channel]))
            plot, layer = scatter.density(stars.label(channel))
            found.append((scatter.name, replace(plot, y=Ruler("Fraction")), layer))
        if found[0][1].scale is None:
            return found
        scale = parts.count_scale(*(layer.values for _, _, layer in found))
        return [(key, replace(plot, scale=scale), layer) for key, plot, layer in found]

    names = [against] if against else ["age", "fe_h", "v_z"]
    rows, notes = parts.where_possible(row, names)
    return _by_channel(
        "Each star's fractions, for {} within the axes.",
        rows,
        notes + _age_notes(stars, names, oldest),
    )


@figure("Maps", _WHICH_PLANES, LEAST)
def fraction_maps(stars: Stars, planes: str, least: int) -> Chart:
    def row(plane: tuple[str, str]) -> list[tuple[str, Plot, parts.Layer]]:
        scatter, found = parts.Scatter(stars, *plane), []
        for channel in stars.channels:
            layer = scatter.layer(stars[channel], least)
            plot = scatter.plot(layer, parts.value_scale("", layer.values), stars.label(channel))
            found.append((f"{channel} in {scatter.name}", plot, layer))
        return found

    rows, notes = parts.where_possible(row, _PLANES[planes])
    return _by_channel(
        "Each channel's fraction, as a mean in cells or by star, for {}.", rows, notes
    )


@figure("Dominant channel", _AGAINST)
def dominant_channel(stars: Stars, against: str) -> Chart:
    fractions = stars.fractions
    shares = analysis.dominant_shares(fractions)

    def row(name: str) -> tuple[str, list[Plot], pd.DataFrame]:
        x = stars.ruler(name)
        table = analysis.dominant_histograms(stars[name], fractions, bins=analysis.Bins(log=x.log))
        plots = [
            parts.histogram_plot(
                x, parts.histogram_marks(bins, stars.colours[channel]), stars.label(channel)
            )
            for channel, bins in parts.by_name(table).items()
        ]
        return name, plots, table

    usual = ["z", "R"] if stars.has("R") else ["fe_h", "mg_fe"]
    found, notes = parts.where_possible(row, [against] if against else usual)
    quoted = ", ".join(f"{r['name']} {r['share']:.1%}" for r in shares.to_dict("records"))
    prompt = np.isin(stars.suggested_names, (EARLY, LATE, CORE_COLLAPSE))
    return Chart(
        "Histograms of the stars in which each channel has the largest fraction, for "
        f"{counted_range(table['stars'].sum() for _, _, table in found)} within the axes.",
        _titled_once([plots for _, plots, _ in found]),
        {name: table for name, _, table in found} | {"shares": shares},
        columns=len(fractions),
        notes=[f"Dominant among all {counted(shares['stars'].sum())}: {quoted}.", *notes],
        numbers={"prompt_dominant": 100 * shares["share"][prompt].sum() if prompt.any() else None},
    )


def _by_channel(
    caption: str, rows: list[list[tuple[str, Plot, parts.Layer]]], notes: list[str]
) -> Chart:
    layers = {name: layer for row in rows for name, _, layer in row}
    return Chart(
        caption.format(counted_range(layer.stars for layer in layers.values())),
        _titled_once([[plot for _, plot, _ in row] for row in rows]),
        parts.layer_tables(layers),
        columns=len(rows[0]),
        notes=notes,
    )


def _titled_once(rows: list[list[Plot]]) -> list[Plot]:
    return [*rows[0], *(replace(plot, title="") for row in rows[1:] for plot in row)]


def _age_notes(stars: Stars, names: Sequence[str], oldest: float) -> list[str]:
    return parts.age_notes(stars, oldest) if "age" in names else []


FIGURES = (mean_fractions, star_fractions, fraction_maps, dominant_channel, transition)
