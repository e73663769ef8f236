"""Are the high- and low-alpha discs made of the same channels?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Chart, Count, Line, Mark, Plot, Points, Rule
from decoded_app.charts.colours import INK
from decoded_app.figures import parts
from decoded_app.figures.counts import binned_count, group_count
from decoded_app.figures.figure import AnyColumn, Number, figure
from decoded_app.figures.parts import ALERT, MEMBERS, counted
from decoded_app.figures.stars import Stars
from nmf_core import analysis
from nmf_core.analysis.alpha_sequences import DEFAULT_ALPHA_LINE, transfer_basis
from nmf_core.channels.model import ChannelModel
from nmf_core.errors import InputError

_LINE = (
    Number("alpha_level", "α line: [Mg/Fe] at [Fe/H] ≥ 0", DEFAULT_ALPHA_LINE.level, -2, 2),
    Number("alpha_slope", "α line: slope at [Fe/H] < 0", DEFAULT_ALPHA_LINE.slope, -2, 2),
)
_PLANES = [("J_R", "J_z"), ("L_z", "J_z"), ("fe_h", "J_z"), ("mg_fe", "J_z")]


@figure("High and low α", AnyColumn("groups_by", "Colour by", default="f1"), *_LINE, MEMBERS)
def alpha_sequences(
    stars: Stars, groups_by: str, alpha_level: float, alpha_slope: float, members: int
) -> Chart:
    """Plot the medians of the high-α and of the low-α groups."""
    labels, line = stars.groups, analysis.AlphaLine(alpha_level, alpha_slope)
    coordinates = {name: stars[name] for plane in _PLANES for name in plane}
    medians = analysis.group_medians(
        labels, coordinates, {"colour": stars[groups_by]}, least=members
    )
    split = analysis.split_groups(labels, stars["fe_h"], stars["mg_fe"], line=line, least=members)
    table = medians.merge(split.drop(columns="stars"), on="group")
    scale = parts.value_scale(stars.label(groups_by), table["colour"])
    plots = []
    for name, high in (("high α", True), ("low α", False)):
        own = table[table["high_alpha"] == high]
        for x, y in _PLANES:
            # The other sequence lies behind in grey, so that both rows have the same axes.
            behind = Points(table[x], table[y], "#e3e6ea", size=4)
            points = Points(own[x], own[y], values=own["colour"], groups=own["group"])
            title = f"{name}: {len(own):,} of {len(table):,}" if x == _PLANES[0][0] else ""
            rulers, count = (stars.ruler(x), stars.ruler(y)), group_count(own, *coordinates)
            plots.append(Plot(*rulers, [behind, points], title, scale=scale, count=count))
    colour = f"median {groups_by}" if groups_by in table else groups_by
    return Chart(
        f"Medians of {len(table):,} group{'s' * (len(table) > 1)} with "
        f"{counted(table['stars'].sum())} in all, divided by which side of the α line their mean "
        "abundances lie on.",
        plots,
        {"groups": table.rename(columns={"colour": colour})},
        columns=len(_PLANES),
        notes=parts.group_notes(stars, table["stars"], members),
    )


@figure("Low-α basis", *_LINE, about_fit_quality=True, fits_again=True)
def low_alpha_basis(stars: Stars, alpha_level: float, alpha_slope: float) -> Chart:
    """Learn channels on the low-α stars, and plot how well they fit both sequences."""
    if stars.dataset.store.options(stars.choices.model).shift != "star":
        raise InputError("This test uses the per-star shift. For this model, see Train and test.")
    line, fe_h = analysis.AlphaLine(alpha_level, alpha_slope), stars["fe_h"]
    store, own, rows = stars.of_store
    found = transfer_basis(
        ChannelModel(len(stars.channels), error_floor=stars.error_floor),
        store.measurements(own).take(rows),
        *line.split(fe_h, stars["mg_fe"]),
        stars["chi2_red"],
    )
    model, (low, high) = found.model, (int(mask.sum()) for mask in (found.low, found.high))
    ends = np.sort([np.nanmin(fe_h), np.clip(0, np.nanmin(fe_h), np.nanmax(fe_h)), np.nanmax(fe_h)])
    divide = Line(ends, line.at(ends), "#00D5B0", "α line", dashed=True, width=2.5)
    plane, density = parts.Scatter(stars, "fe_h", "mg_fe", fine=True).density("", divide)

    learned = pd.DataFrame(model.patterns_, model.names_, model.elements_)
    chi2_plots, histograms = _chi2_plots(stars, found)
    medians = found.summary.set_index(["population", "basis"])["median"]
    notes = [
        f"Median reduced χ² of the {population} stars: {medians[population, 'low-alpha']:.2f} on "
        f"the low-α basis and {medians[population, 'full']:.2f} on the model's."
        for population in medians.index.unique("population")
    ]
    notes.append(f"The low-α channels are {', '.join(model.names_)}.")
    if model.doubt_:
        notes.append(f"The low-α channels are not determined: {model.doubt_}.")
    return Chart(
        f"Channels learned on the {low:,} low-α stars, and how well they generate the "
        f"{high:,} high-α ones.",
        [plane, *chi2_plots],
        {"chi2": found.summary, "patterns": learned.reset_index(names="name")}
        | histograms
        | {"density": density.table},
        columns=3,
        notes=[note.replace("-alpha", "-α") for note in notes],
    )


def _chi2_plots(
    stars: Stars, found: analysis.BasisTransfer
) -> tuple[list[Plot], dict[str, pd.DataFrame]]:
    bases = {"low-α basis": (found.chi2_red, ALERT), "model's basis": (stars["chi2_red"], INK)}
    bins = analysis.Bins(low=0.1, high=100, log=True)
    plots, tables = [], {}
    for population, members in (("low-α stars", found.low), ("high-α stars", found.high)):
        counts = []
        marks: list[Mark] = [Rule(stars.choices.chi2_limit, label="χ² cut")]
        for basis, (chi2, colour) in bases.items():
            table = tables[f"{population} on the {basis}"] = analysis.histogram(
                chi2[members], bins=bins
            )
            marks += parts.histogram_marks(table, colour, basis)
            counts.append(binned_count(table, log=True))
        plot = parts.histogram_plot(stars.ruler("chi2_red"), marks, population)
        plots.append(replace(plot, count=Count.of((c.stars[0] for c in counts), counts[0].bins)))
    return plots, tables
