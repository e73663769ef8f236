"""Figures on the two-process model: its vectors, and how it fares beside the channels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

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
from decoded_app.charts.colours import INK, MUTED
from decoded_app.figures.common_plots import ALERT, Scatter, stars_in, value_scale
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from nmf_core import discovery
from nmf_core.columns import AMPLITUDES

_CORE_COLLAPSE, _TYPE_IA = "#0077BB", "#EE7733"
_RIVALS = {
    "processes": ("two processes", _CORE_COLLAPSE),
    "plane": ("cubic in [Fe/H], [Mg/Fe]", _TYPE_IA),
}
_STARS_TO_MAP = 300_000


@figure("three_models", "Beside the channels", about_fit_quality=True)
def three_models(stars: Stars, seed: int, least: int) -> Chart:
    """Set the channels beside the two-process model and a plain function of [Fe/H] and [Mg/Fe]."""
    contest = discovery.compare_with_processes(*stars.trust_arguments, seed, stars.progress)
    errors, count = contest.errors, Count.of(contest.test_stars)
    x, places = AxisSpec("", names=tuple(errors["element"])), np.arange(len(errors))
    marks: list[Mark] = [Line(places, errors["noise"], MUTED, "measurement errors", dashed=True)]
    models = {"channels": (f"{len(stars.channels)} channels", ALERT), **_RIVALS}
    for shift, (name, (label, colour)) in zip((-0.2, 0, 0.2), models.items(), strict=True):
        marks.append(Points(places + shift, errors[name], colour, label, 6))
    excess, spread = 100 * (errors["ratio"] - 1), 100 * errors["ratio_error"]
    versus: list[Mark] = [
        Rule(y=0),
        Points(places, excess, INK, interval=(excess - spread, excess + spread)),
    ]
    plots = [
        Plot(x, AxisSpec("Held-out error (dex)", low=0), marks, "Lower is better", count=count),
        Plot(
            x, AxisSpec("Channels' extra error (%)"), versus, "Over the better rival", count=count
        ),
        *(maps := _fraction_maps(stars, contest.mapping, least)),
    ]
    mapped = f"; and the fractions of {stars_in(maps)} over the amplitudes"
    return Chart(
        f"Three models, learned on the same {star_count(contest.training_stars)}, predict each "
        f"hidden element of {contest.test_stars:,} others{mapped}.",
        plots,
        {"held_out": errors, "mapping": contest.mapping},
        notes=[
            f"For each star the channels fit {len(stars.channels) + 1} numbers and the processes "
            "2, while the cubic is given Mg and Fe and so cannot be tested on them. Each model's "
            "constant offset in an element is removed first."
        ],
        findings=[Finding(f"{_verdict(errors)} {_mapping_text(stars, contest.mapping)}")],
    )


@figure("process_vectors", "Process vectors", about_fit_quality=True)
def process_vectors(stars: Stars) -> Chart:
    """Plot what each process makes of each element, against [Mg/H]."""
    model = stars.store.process_model()
    x, y, count = stars.axis("mg_h"), AxisSpec("q", low=0), Count.of(model.n_stars_)
    mg_h = np.unique(np.linspace(model.knots_[:-1], model.knots_[1:], 6))
    plots = []
    for element in model.elements_:
        marks: list[Mark] = []
        for own, label, colour in (((1, 0), "q_cc", _CORE_COLLAPSE), ((0, 1), "q_Ia", _TYPE_IA)):
            a_cc, a_ia = np.outer(own, np.ones(len(mg_h)))
            marks.append(
                Line(mg_h, 10 ** model.abundance(element, a_cc, a_ia, mg_h), colour, label)
            )
        plots.append(Plot(x, y, marks, element, count=count))
    return Chart(
        f"The process vectors, learned on {star_count(model.n_stars_)} of the store, whatever the "
        "selection.",
        plots,
        {"vectors": model.vectors()},
        notes=[
            "[X/H] = log10(A_cc q_cc + A_Ia q_Ia), after Griffith et al. (2024). The vectors of Mg "
            "and Fe are assumed, not fitted."
        ],
    )


def _fraction_maps(stars: Stars, mapping: pd.DataFrame, least: int) -> list[Plot]:
    few = stars.take(np.arange(0, len(stars), 1 + len(stars) // _STARS_TO_MAP))
    a_cc, a_ia = (stars.store.on_demand.amplitude(name)[few.rows] for name in AMPLITUDES)
    scatter = Scatter(few, *AMPLITUDES, columns=(np.log10(a_cc), a_ia / a_cc))
    layers = [scatter.layer(channel, least) for channel in stars.channels]
    scale = value_scale("Mean fraction", *(layer.values for layer in layers))
    return [
        replace(
            scatter.plot(layer, scale, f"{stars.label(channel)}: {_percent(explained)} explained"),
            x=AxisSpec("log A_cc"),
            y=AxisSpec("A_Ia / A_cc"),
        )
        for layer, channel, explained in zip(
            layers, stars.channels, mapping["explained"], strict=True
        )
    ]


def _verdict(errors: pd.DataFrame) -> str:
    def listed(verdict: str) -> list[Mapping[Any, Any]]:
        own = errors[errors["verdict"] == verdict]
        return list(own.loc[(own["ratio"] - 1).abs().sort_values().index[::-1]].to_dict("records"))

    clauses = []
    for verdict, word, side in (
        ("channels lose", "worse", "higher"),
        ("channels win", "better", "lower"),
    ):
        if rows := listed(verdict):
            names, most = ", ".join(row["element"] for row in rows), abs(rows[0]["ratio"] - 1)
            clauses.append(f"{word} in {names} (errors up to {most:.0%} {side})")
        else:
            clauses.append(f"{word} in no element")
    return (
        f"Against the better of the two simpler models, the channels predict {clauses[0]}, and "
        f"{clauses[1]}. {len(listed('tie'))} of {len(errors)} elements are ties."
    )


def _mapping_text(stars: Stars, mapping: pd.DataFrame) -> str:
    known = mapping.dropna(subset="explained").sort_values("explained").to_dict("records")
    if len(known) < 2:
        return ""
    least, most = (
        f"{_percent(r['explained'])} for {stars.label(r['channel'])}" for r in (known[0], known[-1])
    )
    return f"The two amplitudes explain a share of each fraction's variance from {least} to {most}."


def _percent(share: float) -> str:
    return f"{share:.0%}" if np.isfinite(share) else "none"
