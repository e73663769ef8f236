"""Figures on stars that stand out, and on stars that are alike: anomalies and twins."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Chart,
    Count,
    Finding,
    Line,
    Mark,
    Plot,
    Points,
    Rule,
    star_count,
    star_range,
)
from decoded_app.charts.colours import INK, MUTED, palette_scale
from decoded_app.figures.common_plots import ALERT, Scatter, collect_available, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from decoded_app.figures.star_details import star_table, twins_table
from nmf_core import discovery
from nmf_core.arrays import Integers
from nmf_core.columns import anomaly_column, describe
from nmf_core.discovery.unusual import PARAMETERS, Sign, smallest_first
from nmf_core.errors import InputError

_LISTED = 100
_TWINS, _TWINS_DRAWN = 50, 5
_HIGHLIGHT, _PREDICTED = "#EE7733", "#0077BB"
_GREYS = [f"#{level:02x}{level:02x}{level:02x}" for level in range(205, 85, -2)]
_BROAD_CLUSTER = 0.1
"""No cluster's stars differ by this much, in dex."""


@figure("unusual", "Ranked list", about_fit_quality=True, uses_channels=False)
def unusual(stars: Stars, element: str, direction: Sign, star: int) -> Chart:
    """List the most anomalous of the selected stars, and draw the pattern of one of them."""
    stars.require_some()
    store = stars.store
    found = discovery.unusual_stars(store, element or None, direction, stars.rows, _LISTED)
    if found.empty:
        raise InputError("None of these stars has an anomaly of that element and sign.")
    listed = stars.at_rows(found["row"].to_numpy())
    place = int(np.argmax(listed.rows == star))  # the first, unless a listed star was clicked
    shown = found.to_dict("records")[place]
    pattern = discovery.star_anomalies(store, shown["row"])
    symbol, is_high = shown["element"], shown["anomaly"] > 0
    sign: Sign = "high" if is_high else "low"
    trends = discovery.anomaly_trends(store, symbol, sign)
    judged = np.count_nonzero(np.isfinite(store.on_demand.anomaly(symbol)))
    lead = (
        f"{listed.ids[place]} has {abs(shown['excess']):.2f} dex {'more' if is_high else 'less'} "
        f"{symbol} than its other elements predict: {abs(shown['anomaly']):.1f}σ, and rank "
        f"{shown['rank']:,} of {judged:,}."
    )
    ratio = "mg_fe" if symbol == "Fe" else f"{symbol.lower()}_fe"
    alike = listed.take(np.flatnonzero(found["element"] == symbol))
    headings = {"element": "Element", "anomaly": "σ", "rank": "Rank", "excess": "dex"}
    if element:
        del headings["element"]
    if (found["caution"] != "").any():
        headings["caution"] = "Caution"
    own = found[list(headings)].rename(columns=headings)
    context = _in_context(stars, ratio, alike, f"listed for {symbol}", listed.take(np.r_[place]))
    return Chart(
        f"The {star_count(len(found))} of {len(stars):,} with the largest "
        f"{_kind(element, direction)}, and the pattern of 1 (click a row for another)"
        f"{_among(context)}.",
        [_pattern_plot(pattern, listed.ids[place], symbol), *context],
        {"stars": found, "pattern": pattern, "trends": trends},
        columns=1,
        notes=[
            "σ holds the star's own errors and the intrinsic spread. Real tails are heavier than a "
            "Gaussian's, so quote the rank, which is for that element among all the store's stars."
        ],
        table_view=star_table(listed, list(filter(stars.has, ("fe_h", *PARAMETERS))), own),
        findings=[Finding(f"{lead} {_artefact_text(trends, _kind(symbol, sign))}")],
    )


@figure("anomaly_checks", "Artefacts and tails", about_fit_quality=True, uses_channels=False)
def anomaly_checks(stars: Stars, element: str, direction: Sign) -> Chart:
    """Plot an anomaly against Teff, log g and S/N, and its tails against a Gaussian's."""
    stars.require_some()
    trends = discovery.anomaly_trends(stars.store, element or None, direction)
    name = anomaly_column(element) if element else "anomaly"
    columns = stars.store.on_demand
    sigmas = columns.anomaly(element.capitalize()) if element else columns.largest_anomaly()
    sigmas = sigmas[stars.rows]
    if not (count := int(np.count_nonzero(np.isfinite(sigmas)))):
        raise InputError(f"None of these stars has {element or 'enough elements'}.")

    def against(parameter: str) -> Plot:
        values = stars[parameter]
        # A map's usual limits would leave out the very stars in question.
        largest = smallest_first(np.where(np.isfinite(values), -np.abs(sigmas), np.nan), _LISTED)
        scatter = Scatter(
            stars, parameter, name, (values, sigmas), including=(values[largest], sigmas[largest])
        )
        return scatter.density("", Rule(y=0))[0]

    present = [n for n in PARAMETERS if stars.has(n) and np.isfinite(stars[n] + sigmas).any()]
    plots = collect_available(against, present)[0] if present else []
    levels = np.arange(1, 10.25, 0.25)
    tails = pd.DataFrame({"sigma": levels})
    for side, sign in (("high", 1), ("low", -1)):
        tails[side] = [np.count_nonzero(sign * sigmas > level) for level in levels]
    tries = 1 if element else len(columns.elements)
    tails["gaussian"] = count * (1 - (1 - 2 * ndtr(-levels)) ** tries) / 2
    drawn = tails.where(tails >= 0.5)
    marks: list[Mark] = [
        Line(levels, drawn["high"], ALERT, "excesses"),
        Line(levels, drawn["low"], _HIGHLIGHT, "deficits"),
        Line(levels, drawn["gaussian"], MUTED, "either, if Gaussian", dashed=True),
    ]
    y = AxisSpec("Stars beyond it", log=True, low=0.5, high=max(count, 2))
    plots.append(Plot(AxisSpec("Size of the anomaly (σ)"), y, marks, count=Count.of(count)))
    return Chart(
        f"The anomaly of {element or 'the most anomalous element'} in {stars_in(plots)}.",
        plots,
        {"trends": trends, "tails": tails},
        notes=["The tests use the whole store, whatever the selection."],
        findings=[Finding(_artefact_text(trends, _kind(element, direction)))],
    )


@figure("twins", "Of a star", about_fit_quality=True, uses_channels=False)
def twins(stars: Stars, star: int) -> Chart:
    """List the selected stars whose abundances best match those of one star."""
    stars.require_some()
    if 0 <= star < len(stars.store):
        return _twins_chart(stars, np.array([star]))
    chart = _twins_chart(stars, stars.rows[:1])
    hint = "This is the first selected star. For another, open it from any table and press Twins."
    return replace(chart, notes=[hint, *chart.notes])


@figure("cluster_twins", "Of a cluster", about_fit_quality=True, uses_channels=False)
def cluster_twins(stars: Stars, cluster: str) -> Chart:
    """List the stars whose abundances best match the mean of the selection or of a subset."""
    if not cluster and stars.choices.selection is None:
        raise InputError("Select the stars of a cluster, or choose a subset that holds them.")
    stars.require_some()
    return _twins_chart(stars, np.flatnonzero(stars.subset(cluster, cut=False)))


@figure("chance_twins", "By chance", about_fit_quality=True, uses_channels=False)
def chance_twins(stars: Stars, seed: int) -> Chart:
    """Plot how often unrelated stars match, against metallicity and the size of the errors."""
    stars.require_some()
    rates = discovery.match_rates(stars.store, stars.rows, seed)
    own, percent = stars.at_rows(rates["row"].to_numpy()), 100 * rates["rate"]
    axes = [(own.axis("fe_h"), own["fe_h"])] if own.has("fe_h") else []
    axes.append((AxisSpec("The star's median error (dex)"), rates["error"].to_numpy()))
    y, mean = AxisSpec("Other stars that match (%)", low=0), float(percent.mean())
    plots = [
        Plot(
            x,
            y,
            [
                Points(values, percent, INK, size=4, stars=own.ids_by_row()),
                Rule(y=mean, label="mean"),
            ],
            count=Count.of(len(own)),
        )
        for x, values in axes
    ]
    matches = float(rates["rate"].median()) * (len(stars) - 1)
    return Chart(
        f"For each of {star_count(len(own))} drawn at random, the share of up to "
        f"{rates['compared'].max():,} others that match it as well as 95% of true twins would.",
        plots,
        {"rates": rates},
        findings=[
            Finding(
                f"Of all pairs of these stars, {mean:.2g}% match within their errors, and the "
                f"median star has {matches:,.0f} such matches among them."
            )
        ],
    )


def _twins_chart(stars: Stars, members: Integers) -> Chart:
    store = stars.store
    # A selection that holds only the target leaves nothing to search, so all stars are searched.
    if len(stars) <= len(members) and np.isin(stars.rows, members).all():
        stars = stars.whole_store()
    among = None if len(stars) == len(store) else stars.rows
    found = discovery.find_twins(store, members, among, _TWINS)
    own, listed = stars.at_rows(members), stars.at_rows(found.table["row"].to_numpy())
    name = own.ids[0] if len(own) == 1 else f"the mean of {star_count(len(own))}"
    best = found.table.to_dict("records")[0]
    if found.matches:
        lead = (
            f"{found.matches:,} of {star_count(found.compared)} ({100 * found.match_rate:.2g}%) "
            f"match{'es' * (found.matches == 1)} {name} as well as a true twin would. Nearly all "
            "stars are unrelated to it, so take that as the rate of matches by chance."
        )
    else:
        lead = (
            f"None of {star_count(found.compared)} matches {name} within the errors. The first "
            f"listed has χ² = {best['chi2']:.1f} in {best['elements']} elements."
        )
    if (spread := found.target["spread"].median()) > _BROAD_CLUSTER:
        lead = (
            f"These {star_count(len(own))} differ among themselves by {spread:.2f} dex, so they "
            f"are no cluster. {100 * found.match_rate:.2g}% of the others lie within that spread."
        )
    drawn = listed.take(np.arange(len(listed))[:_TWINS_DRAWN])
    context = _in_context(stars, "mg_fe", listed, "listed", own.take(np.arange(len(own))[:_LISTED]))
    return Chart(
        f"Of {'all' if among is None else 'the selected'} stars, the {len(listed):,} most like "
        f"{name} in {len(found.target)} elements, and the differences of the best "
        f"{len(drawn)}{_among(context)}.",
        [_differences_plot(drawn, found.target), *context],
        {"twins": found.table, "target": found.target},
        columns=1,
        notes=[
            "χ² holds both sides' errors. Gaps and large errors lower a star's place, as they make "
            "a match easier. As close: how rare so low a χ² per element is among these stars."
        ],
        table_view=twins_table(stars, found),
        findings=[Finding(lead)],
    )


def _differences_plot(best: Stars, target: pd.DataFrame) -> Plot:
    elements, places = list(target["element"]), np.arange(len(target))
    stars = best.store.measurements(None, best.rows)
    values = (
        stars.read()[0][:, np.isin(stars.elements or (), elements)] - target["value"].to_numpy()
    )
    reach = np.sqrt(target["error"] ** 2 + target["spread"] ** 2 + target["typical_error"] ** 2)
    marks: list[Mark] = [Band(places, -reach, reach, MUTED), Rule(y=0)]
    marks += [Line(places, own, MUTED, "next best", width=1) for own in values[1:]]
    marks += [Line(places, values[0], ALERT, "best match"), Points(places, values[0], ALERT)]
    x, y = AxisSpec("", names=tuple(elements)), AxisSpec("Twin − target (dex)")
    return Plot(x, y, marks, "Shaded: 1σ for a true twin", count=Count.of(len(best)))


def _pattern_plot(pattern: pd.DataFrame, name: str, element: str) -> Plot:
    places, odd = np.arange(len(pattern)), (pattern["element"] == element).to_numpy()
    measured, predicted, scatter = (pattern[n] for n in ("measured", "predicted", "scatter"))
    marks: list[Mark] = [
        Band(places, predicted - scatter, predicted + scatter, _PREDICTED),
        Line(places, predicted, _PREDICTED, "predicted from the others"),
        Points(places[~odd], measured[~odd], INK, "measured", 5),
        Points(places[odd], measured[odd], ALERT, size=9),
    ]
    x = AxisSpec("", names=tuple(pattern["element"]))
    return Plot(x, AxisSpec("[X/H] (dex)"), marks, name, count=Count.of(1))


def _in_context(stars: Stars, y: str, listed: Stars, label: str, shown: Stars) -> list[Plot]:
    """Plot some stars over the selection in an [X/Fe] plane. Without that plane, there is none."""
    if not stars.has(y) or not np.isfinite(stars[y]).any():
        return []
    both = tuple(np.r_[listed[name], shown[name]] for name in ("fe_h", y))
    marks = (
        Points(listed["fe_h"], listed[y], _HIGHLIGHT, label, 5, stars=listed.ids_by_row()),
        Points(shown["fe_h"], shown[y], ALERT, "", 9 if len(shown) == 1 else 4),
    )
    plot, _ = Scatter(stars, "fe_h", y, including=(both[0], both[1])).density("", *marks)
    if plot.scale:  # in grey, so that the marked stars stand out
        bar = plot.scale.bar
        return [replace(plot, scale=palette_scale(bar.title, _GREYS, bar.low, bar.high, log=True))]
    return [plot]


def _among(context: list[Plot]) -> str:
    """End a caption with the stars that `_in_context` has drawn, if any."""
    return f"; the lower plot shows {stars_in(context)}" if context else ""


def _kind(element: str, sign: Sign) -> str:
    kind = {"high": "excesses", "low": "deficits", "either": "anomalies"}[sign]
    return f"{kind} of {element or 'any element'}"


def _artefact_text(trends: pd.DataFrame, kind: str) -> str:
    """Put the results of `anomaly_trends` in a few sentences, with any warning first."""
    labels = trends["parameter"].map(lambda name: describe(name).label)
    sentences, subject = [], kind[0].upper() + kind[1:]
    if (suspect := trends["verdict"] == "goes with").any():
        reasons = " and with ".join(labels[suspect] + " (" + trends["evidence"][suspect] + ")")
        sentences.append(f"{subject} may be artefacts, as they go with {reasons}.")
    if (clear := trends["verdict"] == "no sign").any():
        sentences.append(
            f"{'They' if sentences else subject} show no sign of going with "
            f"{' or '.join(labels[clear])} ({star_range(trends['stars'][clear])})."
        )
    if len(unchecked := labels[trends["verdict"] == "not checked"]):
        sentences.append(f"Too few stars have {' or '.join(unchecked)} to check for an artefact.")
    return " ".join(sentences)
