"""Figures on what the channels leave unexplained: failed fits and residuals."""

from collections.abc import Mapping
from typing import Any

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
    star_range,
)
from decoded_app.charts.colours import FAINT, INK, MAX_POINTS, MUTED, RATE_PALETTE, palette_scale
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import ALERT, Scatter, StarLayer, split_by, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import FRACTIONS, MissingDataError, Stars
from nmf_core import analysis
from nmf_core.analysis.fit_quality import MIN_STARS_FOR_SHARE
from nmf_core.analysis.inputs import all_finite
from nmf_core.parallel import thread_map

_TAIL_COLOURS = {"well fitted": MUTED, "metal-poor failures": "#332288"}
_FAILURE_AXIS = AxisSpec("Failures (%)", low=0)
_CAUSES = ("teff", "logg", "snr", "v_rad")
_GALAXY, _CHEMISTRY = ("R", "z"), ("fe_h", "mg_fe")


@figure("fit_rate", "Fit rate", about_fit_quality=True)
def fit_rate(stars: Stars, rate_against: str, chi2_good: float) -> Chart:
    """Plot the share of well-fitted stars against a column."""
    x, thresholds = stars.axis(rate_against), sorted({chi2_good, stars.choices.chi2_limit})
    stars.require(rate_against)
    table = analysis.fit_rate(
        stars[rate_against], stars["chi2_red"], thresholds=thresholds, bins=analysis.Bins(log=x.log)
    )
    marks: list[Mark] = []
    for limit, rates in split_by(table, "threshold").items():
        colour = ALERT if limit == stars.choices.chi2_limit else INK
        marks.append(Line(rates["x"], 100 * rates["rate"], colour, f"reduced χ² < {limit:g}"))
        marks.append(common.rate_points(rates, colour))
    count = common.binned_count(rates, rate_against, log=x.log)
    plots = [Plot(x, AxisSpec("Stars (%)", low=0, high=102), marks, count=count)]
    return Chart(
        f"The share of stars that are well fitted against {x.label}, with 68% binomial intervals, "
        f"for {stars_in(plots)} within the axis.",
        plots,
        {"rates": table},
    )


@figure("chi2_by_circularity", "Circularity", about_fit_quality=True)
def chi2_by_circularity(stars: Stars, least: int) -> Chart:
    """Map reduced χ² by orbital circularity and [Mg/Fe]."""
    scatter = Scatter(stars, "mg_fe", "eta")
    layer = scatter.layer("chi2_red", least)
    common.require_drawn([layer])
    what = "Reduced χ²" if scatter.is_sparse else "Mean reduced χ²"
    return Chart(
        f"{what} by orbital circularity and [Mg/Fe], for {star_range(layer.count.stars)}.",
        [scatter.plot(layer, common.value_scale(what, layer.values, log=True))],
        {"chi2_red": layer.table},
    )


@figure("failures_by_orbit", "Orbits", about_fit_quality=True)
def failures_by_orbit(
    stars: Stars, low_L_z: float, high_ecc: float, metal_poor: float, metal_rich: float
) -> Chart:
    """Plot the share of failed fits by L_z, eccentricity and [Fe/H]."""
    stars.require("L_z")
    L_z, ecc, chi2, limit = stars["L_z"], stars["ecc"], stars["chi2_red"], stars.choices.chi2_limit
    found = analysis.failure_map(L_z, ecc, chi2, chi2_max=limit, low_L_z=low_L_z, high_ecc=high_ecc)
    placed, rules = all_finite(L_z, ecc, chi2), [Rule(x=low_L_z), Rule(y=high_ecc)]
    x, y = stars.axis("L_z"), stars.axis("ecc")
    if placed.sum() > MAX_POINTS:
        scale = palette_scale("Share that fails", RATE_PALETTE, 0, 1)
        count = common.map_count(found.rate, "L_z", "ecc")
        plane = Plot(x, y, [Map(found.rate, fade=True), *rules], scale=scale, count=count)
    else:
        failed = Points(L_z[found.failed_rows], ecc[found.failed_rows], ALERT, "failure")
        marks: list[Mark] = [Points(L_z[placed], ecc[placed], FAINT, size=4), failed, *rules]
        plane = Plot(x, y, marks, count=Count.of(placed.sum(), columns=("L_z", "ecc")))
    margins, rates = {"L_z": found.by_L_z, "ecc": found.by_ecc}, found.regions
    if stars.has("fe_h") and all_finite(stars["fe_h"], chi2).any():
        margins["fe_h"] = analysis.failure_rate(stars["fe_h"], chi2, chi2_max=limit)
        tails = analysis.tail_failures(
            stars["fe_h"], chi2, chi2_max=limit, metal_poor=metal_poor, metal_rich=metal_rich
        )
        rates = pd.concat([rates, tails], ignore_index=True)
    plots = [
        Plot(
            stars.axis(name),
            _FAILURE_AXIS,
            [common.rate_points(table, ALERT)],
            count=common.binned_count(table, name),
        )
        for name, table in margins.items()
    ]
    quoted = map(_quoted_rate, rates.to_dict("records"))
    return Chart(
        f"Where fits fail (reduced χ² of {limit:g} or more), with 68% binomial intervals, for "
        f"{stars_in([plane, *plots])} within the axes; the rate by [Fe/H] needs no orbit.",
        [plane, *plots],
        {"rate in L_z, ecc": found.rate.table(), **margins, "regions": rates},
        columns=2,
        notes=[f"Failures: {'; '.join(quoted)}."],
    )


@figure("failures_by_element", "Elements", about_fit_quality=True)
def failures_by_element(
    stars: Stars, chi2_good: float, metal_poor: float, metal_rich: float
) -> Chart:
    """Plot each element's median χ² in good fits and in the failures of each tail."""
    stars.require_fractions()
    fe_h, chi2, limit = stars["fe_h"], stars["chi2_red"], stars.choices.chi2_limit
    tails = {"chi2_max": limit, "metal_poor": metal_poor, "metal_rich": metal_rich}
    table = analysis.tail_element_chi2(
        stars.by_element("{}_h_resid"),
        stars.sigma,
        fe_h,
        chi2,
        chi2_good=chi2_good,
        error_floor=stars.error_floor,
        **tails,
    )
    marks: list[Mark] = []
    for name, medians in split_by(table).items():
        places = [stars.elements.index(element) for element in medians["element"]]
        colour = _TAIL_COLOURS.get(name, ALERT)
        label = f"{name} ({star_range(medians['stars'])})"
        marks.append(Line(places, medians["median"], colour, label, name == "well fitted"))
        marks.append(Points(places, medians["median"], colour))
    rates = analysis.tail_failures(fe_h, chi2, **tails)
    x, y = AxisSpec("", names=tuple(stars.elements)), AxisSpec("Median χ²", low=0)
    plots = [Plot(x, y, marks, count=Count.of(table["stars"], columns=[FRACTIONS]))]
    return Chart(
        f"Each element's median χ² in well-fitted stars and in failures (reduced χ² of {limit:g} "
        f"or more) at [Fe/H] < {metal_poor:g} and > {metal_rich:g}, of {stars_in(plots)} each.",
        plots,
        {"elements": table, "failure rates": rates},
    )


@figure("residuals_in_the_galaxy", "In the Galaxy", about_fit_quality=True)
def residuals_in_the_galaxy(stars: Stars, least: int, residual_scale: str) -> Chart:
    """Map each element's residual in R and z."""
    return _residual_maps(stars, _GALAXY, least, residual_scale == "shared")


@figure("residuals_in_abundances", "In the abundance plane", about_fit_quality=True)
def residuals_in_abundances(stars: Stars, least: int, residual_scale: str) -> Chart:
    """Map each element's residual in [Fe/H] and [Mg/Fe]."""
    return _residual_maps(stars, _CHEMISTRY, least, residual_scale == "shared")


@figure("possible_causes", "Possible causes", about_fit_quality=True)
def possible_causes(stars: Stars, least: int) -> Chart:
    """Map quantities that the model does not see, in the planes of the residual maps."""
    causes = [name for name in _CAUSES if stars.has(name)]
    if not causes:
        raise MissingDataError("This store has no T_eff, log g, S/N or line-of-sight velocity.")

    def row(plane: tuple[str, str]) -> dict[str, tuple[Plot, StarLayer]]:
        scatter = Scatter(stars, *plane)
        found = {f"{n} in {scatter.name}": _cause_plot(stars, scatter, n, least) for n in causes}
        common.require_drawn([layer for _, layer in found.values()])
        return found

    rows, notes = common.collect_available(row, [_GALAXY, _CHEMISTRY])
    found = {name: cause for causes_in_plane in rows for name, cause in causes_in_plane.items()}
    return Chart(
        "Quantities that the model does not see, in the planes of the residual maps, by star or as "
        f"medians in cells, for {stars_in(plot for plot, _ in found.values())}.",
        [plot for plot, _ in found.values()],
        {name: layer.table for name, (_, layer) in found.items()},
        columns=len(causes),
        notes=notes,
    )


def _quoted_rate(row: Mapping[Any, Any]) -> str:
    name = "all with orbits" if row["name"] == "all" else row["name"]
    counts = f"{name} {row['count']:,} of {row['stars']:,}"
    if row["stars"] < MIN_STARS_FOR_SHARE:
        return f"{counts} (too few for a rate)"
    return (
        f"{counts} ({row['rate']:.1%}, from {100 * row['rate_low']:.1f} to {row['rate_high']:.1%})"
    )


def _residual_maps(stars: Stars, plane: tuple[str, str], least: int, shared: bool) -> Chart:
    stars.require_fractions()
    scatter = Scatter(stars, *plane)
    columns = [f"{element.lower()}_h_resid" for element in stars.elements]
    layers = thread_map(lambda name: scatter.layer(name, least), columns)
    common.require_drawn(layers)
    scale = common.signed_scale("dex", *(layer.values for layer in layers)) if shared else None
    plots = [
        scatter.plot(layer, scale or common.signed_scale("", layer.values), element)
        for element, layer in zip(stars.elements, layers, strict=True)
    ]
    names = [name for name in _CAUSES if stars.has(name)]
    causes = thread_map(lambda name: _cause_plot(stars, scatter, name, least), names)
    tables = zip([*stars.elements, *names], [*layers, *(layer for _, layer in causes)], strict=True)
    plots += [plot for plot, _ in causes]
    mean = "" if scatter.is_sparse else "mean "
    median = "medians of " if any(isinstance(layer.mark, Map) for _, layer in causes) else ""
    beside = f", beside {median}quantities that the model does not see" if causes else ""
    return Chart(
        f"Each element's {mean}residual (measured − generated, in dex){beside}, for "
        f"{stars_in(plots)}.",
        plots,
        common.layer_tables(dict(tables)),
    )


def _cause_plot(stars: Stars, scatter: Scatter, name: str, least: int) -> tuple[Plot, StarLayer]:
    layer = scatter.layer(name, least, median=True)
    return scatter.plot(layer, common.value_scale("", layer.values), stars.label(name)), layer
