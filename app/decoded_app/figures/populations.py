"""Figures on how sets of stars differ: two subsets, and the two α sequences."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Bars,
    Chart,
    Count,
    Line,
    Mark,
    Plot,
    Points,
    Rule,
    star_count,
    star_range,
)
from decoded_app.charts.colours import FAINT, INK, RULE
from decoded_app.charts.table_view import TableView
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import ALERT, Scatter
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from nmf_core import analysis
from nmf_core.analysis import compare_subsets
from nmf_core.analysis.alpha_sequences import transfer_basis
from nmf_core.errors import InputError

_MATCHING = ("fe_h", "mg_fe")
_ALPHA_PLANES = [("J_R", "J_z"), ("L_z", "J_z"), ("fe_h", "J_z"), ("mg_fe", "J_z")]


@figure("two_subsets", "Two subsets")
def two_subsets(stars: Stars, first: str, second: str, control: str, also_compare: str) -> Chart:
    """Rank the differences between two sets of stars."""
    ours, passing = (
        stars.subset(first),
        stars.dataset.mask(stars.model, stars.choices.chi2_max, None),
    )
    everyone = stars.whole_store()
    symbols = [element.lower() for element in stars.elements]
    abundances = (
        ["fe_h", *(f"{x}_fe" for x in symbols)]
        if stars.has("fe_h")
        else [f"{x}_h" for x in symbols]
    )
    kinds = {
        "Fractions": stars.channels,
        "Abundances": [name for name in abundances if stars.has(name)],
        "Residuals": [f"{x}_h_resid" for x in symbols],
    }
    usual = {name for names in kinds.values() for name in names}
    if others := [n for n in also_compare.splitlines() if stars.has(n) and n not in usual]:
        kinds["Your columns"] = others
    match = {name: everyone[name] for name in _MATCHING} if control == "matched" else None
    columns = {n: everyone[n] for names in kinds.values() for n in names if n not in (match or ())}
    found = compare_subsets(columns, ours, stars.subset(second) if second else passing, match=match)
    table = found.table
    ranked = {kind: table[table["name"].isin(names)] for kind, names in kinds.items()}
    plots = [_ranking(stars, kind, rows) for kind, rows in ranked.items() if len(rows)]
    notes = ["An effect is the difference of the means over the stars' scatter; bars are 1σ."]
    if found.shared and second:
        notes.append(f"The {star_count(found.shared)} in both count only as the first.")
    if found.unmatched:
        notes.append(f"Stars with no matching control are left out: {found.unmatched:,}.")
    matched = ", matched in [Fe/H] and [Mg/Fe]" if match else ""
    return Chart(
        f"{first or 'The selection'} ({star_count(found.first)}) less "
        f"{second or 'all other stars'} ({star_count(found.second)}{matched}), "
        "ranked by the size of the effect.",
        plots,
        {"comparison": table},
        columns=1,
        notes=notes,
        table_view=_comparison_table(stars, table),
    )


@figure("alpha_sequences", "High and low α")
def alpha_sequences(
    stars: Stars, groups_by: str, alpha_level: float, alpha_slope: float, members: int
) -> Chart:
    """Plot the medians of the high-α and of the low-α groups."""
    labels, line = stars.groups, analysis.AlphaLine(alpha_level, alpha_slope)
    coordinates = {name: stars[name] for plane in _ALPHA_PLANES for name in plane}
    stars.require(*coordinates)
    medians = analysis.group_medians(
        labels, coordinates, {"colour": stars[groups_by]}, least=members
    )
    split = analysis.split_groups(labels, stars["fe_h"], stars["mg_fe"], line=line, least=members)
    table = medians.merge(split.drop(columns="stars"), on="group")
    scale = common.value_scale(stars.label(groups_by), table["colour"])
    plots = []
    for name, high in (("high α", True), ("low α", False)):
        own = table[table["high_alpha"] == high]
        for x, y in _ALPHA_PLANES:
            # The other sequence lies behind in grey, so that both rows have the same axes.
            behind = Points(table[x], table[y], RULE, size=4)
            points = Points(own[x], own[y], values=own["colour"], groups=own["group"])
            title = f"{name}: {len(own):,} of {len(table):,}" if x == _ALPHA_PLANES[0][0] else ""
            axes, count = (stars.axis(x), stars.axis(y)), common.group_count(own, *coordinates)
            plots.append(Plot(*axes, [behind, points], title, scale=scale, count=count))
    colour = f"median {groups_by}" if groups_by in table else groups_by
    return Chart(
        f"Medians of {len(table):,} group{'s' * (len(table) > 1)} with "
        f"{star_count(table['stars'].sum())} in all, divided by which side of the α line their "
        "mean abundances lie on.",
        plots,
        {"groups": table.rename(columns={"colour": colour})},
        columns=len(_ALPHA_PLANES),
        notes=common.group_notes(stars, plots, members),
    )


@figure("low_alpha_basis", "Low-α basis", about_fit_quality=True, work="fit")
def low_alpha_basis(stars: Stars, alpha_level: float, alpha_slope: float) -> Chart:
    """Learn channels on the low-α stars, and plot how well they fit both sequences."""
    from nmf_core.channels.model import ChannelModel  # slow to import

    if stars.store.recipe(stars.model).shift != "star":
        raise InputError("This test uses the per-star shift. For this model, see Train and test.")
    line, fe_h = analysis.AlphaLine(alpha_level, alpha_slope), stars["fe_h"]
    store, own, rows = stars.trust_arguments
    found = transfer_basis(
        ChannelModel(len(stars.channels), error_floor=stars.error_floor),
        store.measurements(own).take(rows),
        *line.split(fe_h, stars["mg_fe"]),
        stars["chi2_red"],
    )
    model, (low, high) = found.model, (int(mask.sum()) for mask in (found.low, found.high))
    ends = np.sort([np.nanmin(fe_h), np.clip(0, np.nanmin(fe_h), np.nanmax(fe_h)), np.nanmax(fe_h)])
    divide = Line(ends, line.at(ends), "#F28500", "α line", dashed=True, width=2.5)
    plane, density = Scatter(stars, "fe_h", "mg_fe", fine=True).density("", divide)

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


def _ranking(stars: Stars, kind: str, table: pd.DataFrame) -> Plot:
    effect, error = table["effect"], table["effect_error"]
    labels = tuple(
        name.split("_")[0].capitalize() if kind == "Residuals" else stars.choices.symbol(name)[:16]
        for name in table["name"]
    )
    points = Points(range(len(table)), effect, size=6, interval=(effect - error, effect + error))
    count = Count.of(table["stars_first"], f"against {star_range(table['stars_second'])}")
    marks: list[Mark] = [Bars(range(len(table)), 0 * effect, effect, FAINT), Rule(y=0), points]
    return Plot(AxisSpec("", names=labels), AxisSpec("Effect"), marks, kind, count=count)


def _comparison_table(stars: Stars, table: pd.DataFrame) -> TableView:
    headings = {
        "name": "Column",
        "effect": "Effect",
        "difference": "Difference",
        "mean_first": "Mean of these",
        "mean_second": "Mean of the others",
    }
    cells = table[[*headings, "effect_error", "difference_error"]]
    cells = cells.assign(name=table["name"].map(stars.choices.symbol))
    return TableView.of(cells, headings, labels="name")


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
            marks += common.histogram_marks(table, colour, basis)
            counts.append(common.binned_count(table, log=True))
        plot = common.histogram_plot(stars.axis("chi2_red"), marks, population)
        plots.append(replace(plot, count=Count.of((c.stars[0] for c in counts), counts[0].bins)))
    return plots, tables
