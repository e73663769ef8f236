"""Which stars do the channels fail to generate?"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from bokeh.palettes import interp_palette

from decoded_app.charts.chart import AxisSpec, Chart, Count, Line, Map, Mark, Plot, Points, Rule
from decoded_app.charts.colours import FAINT, INK, MOST_POINTS, MUTED, ramp
from decoded_app.figures import parts
from decoded_app.figures.counts import binned_count, map_count, stars_in
from decoded_app.figures.figure import AnyColumn, Number, figure
from decoded_app.figures.parts import ALERT, LEAST, counted_range
from decoded_app.figures.stars import Stars
from nmf_core import analysis
from nmf_core.analysis.fit_quality import METAL_POOR, METAL_RICH, MIN_STARS_FOR_SHARE
from nmf_core.analysis.inputs import all_finite

_GOOD = Number("chi2_good", "Well fitted: χ² below", 3.0, 0.1, 10_000)
_POOR = Number("metal_poor", "Metal-poor: [Fe/H] below", METAL_POOR, -5, 2)
_RICH = Number("metal_rich", "Metal-rich: [Fe/H] above", METAL_RICH, -5, 2)
_TAIL_COLOURS = {"well fitted": MUTED, "metal-poor failures": "#332288"}
_FAILING = AxisSpec("Failures (%)", low=0)


@figure(
    "Fit rate", AnyColumn("rate_against", "Against", default="fe_h"), _GOOD, about_fit_quality=True
)
def fit_rate(stars: Stars, rate_against: str, chi2_good: float) -> Chart:
    """Plot the share of well-fitted stars against a column."""
    x, thresholds = stars.ruler(rate_against), sorted({chi2_good, stars.choices.chi2_limit})
    table = analysis.fit_rate(
        stars[rate_against], stars["chi2_red"], thresholds=thresholds, bins=analysis.Bins(log=x.log)
    )
    marks: list[Mark] = []
    for limit, rates in parts.by_name(table, "threshold").items():
        colour = ALERT if limit == stars.choices.chi2_limit else INK
        marks.append(Line(rates["x"], 100 * rates["rate"], colour, f"reduced χ² < {limit:g}"))
        marks.append(parts.rate_points(rates, colour))
    count = binned_count(rates, rate_against, log=x.log)
    plots = [Plot(x, AxisSpec("Stars (%)", low=0, high=102), marks, count=count)]
    return Chart(
        f"The share of stars that are well fitted against {x.label}, with 68% binomial intervals, "
        f"for {stars_in(plots)} within the axis.",
        plots,
        {"rates": table},
    )


@figure("Circularity", LEAST, about_fit_quality=True)
def chi2_by_circularity(stars: Stars, least: int) -> Chart:
    """Map reduced χ² by orbital circularity and [Mg/Fe]."""
    scatter = parts.Scatter(stars, "mg_fe", "eta")
    layer = scatter.layer("chi2_red", least)
    what = "Reduced χ²" if scatter.is_sparse else "Mean reduced χ²"
    return Chart(
        f"{what} by orbital circularity and [Mg/Fe], for {counted_range(layer.count.stars)}.",
        [scatter.plot(layer, parts.value_scale(what, layer.values, log=True))],
        {"chi2_red": layer.table},
    )


@figure(
    "Orbits",
    Number("low_L_z", "Low L_z: below (kpc km/s)", 1000.0, -10_000, 10_000),
    Number("high_ecc", "Eccentric: above", 0.5, 0, 1),
    _POOR,
    _RICH,
    about_fit_quality=True,
)
def failures_by_orbit(
    stars: Stars, low_L_z: float, high_ecc: float, metal_poor: float, metal_rich: float
) -> Chart:
    """Plot the share of failed fits by L_z, eccentricity and [Fe/H]."""
    L_z, ecc, chi2, limit = stars["L_z"], stars["ecc"], stars["chi2_red"], stars.choices.chi2_limit
    found = analysis.failure_map(L_z, ecc, chi2, chi2_max=limit, low_L_z=low_L_z, high_ecc=high_ecc)
    placed, rules = all_finite(L_z, ecc, chi2), [Rule(x=low_L_z), Rule(y=high_ecc)]
    x, y = stars.ruler("L_z"), stars.ruler("ecc")
    if placed.sum() > MOST_POINTS:
        scale = ramp("Share that fails", interp_palette(["#e6e9ed", ALERT, "#3d0a28"], 256), 0, 1)
        count = map_count(found.rate, "L_z", "ecc")
        plane = Plot(x, y, [Map(found.rate), *rules], scale=scale, count=count)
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
            stars.ruler(name),
            _FAILING,
            [parts.rate_points(table, ALERT)],
            count=binned_count(table, name),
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


def _quoted_rate(row: Mapping[Any, Any]) -> str:
    name = "all with orbits" if row["name"] == "all" else row["name"]
    counts = f"{name} {row['count']:,} of {row['stars']:,}"
    if row["stars"] < MIN_STARS_FOR_SHARE:
        return f"{counts} (too few for a rate)"
    return (
        f"{counts} ({row['rate']:.1%}, from {100 * row['rate_low']:.1f} to {row['rate_high']:.1%})"
    )


@figure("Elements", _GOOD, _POOR, _RICH, about_fit_quality=True)
def failures_by_element(
    stars: Stars, chi2_good: float, metal_poor: float, metal_rich: float
) -> Chart:
    """Plot each element's median χ² in good fits and in the failures of each tail."""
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
    for name, medians in parts.by_name(table).items():
        places = [stars.elements.index(element) for element in medians["element"]]
        colour = _TAIL_COLOURS.get(name, ALERT)
        label = f"{name} ({counted_range(medians['stars'])})"
        marks.append(Line(places, medians["median"], colour, label, name == "well fitted"))
        marks.append(Points(places, medians["median"], colour))
    rates = analysis.tail_failures(fe_h, chi2, **tails)
    x, y = AxisSpec("", names=tuple(stars.elements)), AxisSpec("Median χ²", low=0)
    plots = [Plot(x, y, marks, count=Count.of(table["stars"]))]
    return Chart(
        f"Each element's median χ² in well-fitted stars and in failures (reduced χ² of {limit:g} "
        f"or more) at [Fe/H] < {metal_poor:g} and > {metal_rich:g}, of {stars_in(plots)} each.",
        plots,
        {"elements": table, "failure rates": rates},
    )


FIGURES = (fit_rate, chi2_by_circularity, failures_by_orbit, failures_by_element)
