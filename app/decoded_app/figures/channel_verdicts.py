"""Figures of the verdict on each channel, and of the error budget behind it."""

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Chart,
    Count,
    Finding,
    Mark,
    Plot,
    Points,
    Rule,
    star_count,
)
from decoded_app.charts.table_view import TableView
from decoded_app.figures.common_plots import needing_fractions, split_by, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import FRACTIONS, Stars, difference_note
from nmf_core import trust
from nmf_core.trust import variations
from nmf_core.trust.budget import BALANCE, CROSSOVER, MEAN, SIGNIFICANCE, SURVIVES, TREND_COLUMNS

_SOURCES = {
    variations.SAMPLING: "Sampling",
    variations.ZERO_POINTS: "Zero points",
    variations.ADDED_ERROR: "Added error",
    variations.PATTERN_SCALE: "Scale",
    variations.DROPPED_ELEMENTS: "Elements",
    variations.SHIFT: "Shift",
    variations.STELLAR_PARAMETERS: "Parameters",
}
_NUMBERS = ["value", "sampling", "low", "high"]
_GROUP_WIDTH = 0.6
_TRENDS_NOTE = (
    "A trend is the mean fraction in the highest third of the stars, minus that in the lowest. "
    "Each source gives its largest change on either side, and the sources add in quadrature. "
    f"The range holds one sampling error, but a result must clear {SIGNIFICANCE} to survive."
)


@figure("verdict", "Verdict", work="fit")
def verdict(stars: Stars, zero_point: float, added_error: float) -> Chart:
    """Grade each channel, and plot how far the tests move its mean fraction and its trends."""
    found = trust.judge_channels(
        *stars.trust_arguments,
        zero_point=zero_point,
        added_error=added_error,
        progress=stars.progress,
    )
    budget = found.budget
    cards = [
        Finding(
            row["text"], stars.label(row["channel"]), row["grade"], stars.colours[row["channel"]]
        )
        for row in found.channels.to_dict("records")
    ]
    trends = _trends_plot(stars, budget)
    also = f", and their trends in {stars_in(trends)}" if trends else ""
    chart = Chart(
        f"The mean fractions of {star_count(budget.stars)}{also}, with the range over "
        f"{len(budget.tests)} changed assumptions.",
        [_means_plot(stars, budget), *trends],
        {"verdict": found.channels, "budget": budget.table, "tests": budget.tests},
        findings=[*cards, Finding(" ".join(found.conclusions), "The model as a whole")],
        notes=[f"{_TRENDS_NOTE} A large dot marks a trend that does."],
    )
    return needing_fractions(chart)


@figure("error_budget", "Error budget", work="fit")
def error_budget(stars: Stars, zero_point: float, added_error: float) -> Chart:
    """List every mean fraction and trend, with its error from each source."""
    budget = trust.error_budget(
        *stars.trust_arguments,
        zero_point=zero_point,
        added_error=added_error,
        progress=stars.progress,
    )
    table = budget.table
    headings = {"result": "Result", "value": "Value", **_SOURCES, "low": "Low", "high": "High"}
    headings |= {"status": "Status", "limited_by": "Most against it"}
    results = [_result_label(stars, row) for row in table.to_dict("records")]
    judged = table["status"][table["status"] != ""]
    finding = f"{sum(judged == SURVIVES)} of these {len(judged)} results survive all errors."
    return Chart(
        f"The error budget of the mean fractions of {star_count(budget.stars)}, and of their "
        "trends.",
        [],
        {"budget": table, "changes": budget.changes},
        findings=[Finding(finding)] if len(judged) else [],
        notes=[
            f"{_TRENDS_NOTE} The status is that of a result's sign or, for the [Mg/Fe] of the "
            "balance, of its existence. A source has a dash where too few stars allow its test.",
            *filter(None, [difference_note(stars, FRACTIONS)]),
        ],
        table_view=TableView.of(
            table.assign(result=results)[list(headings)], headings, labels="result"
        ),
    )


def _result_label(stars: Stars, row: dict[object, str]) -> str:
    subject = row["name"] if row["channel"] == BALANCE else stars.label(row["channel"])
    known = {MEAN: "mean", CROSSOVER: "[Mg/Fe] where 0"}
    what = known.get(row["quantity"]) or f"with {stars.choices.symbol(row['quantity'])}"
    return f"{subject}: {what}"


def _offsets(stars: Stars) -> dict[str, float]:
    """Return where each channel's marks stand within a group of all channels'."""
    places = (np.arange(len(stars.channels)) + 0.5) / len(stars.channels) - 0.5
    return dict(zip(stars.channels, _GROUP_WIDTH * places, strict=True))


def _means_plot(stars: Stars, budget: trust.ErrorBudget) -> Plot:
    means = budget.table[budget.table["quantity"] == MEAN].set_index("channel")
    changes = split_by(budget.changes[budget.changes["quantity"] == MEAN], "channel")
    marks: list[Mark] = []
    for channel, offset in _offsets(stars).items():
        value, sampling, low, high = means.loc[[channel], _NUMBERS].to_numpy()[0]
        ends = changes[channel].groupby("source")["change"].agg(["min", "max"])
        ends.loc[variations.SAMPLING] = pd.Series({"min": -sampling, "max": sampling})
        ends = ends.reindex(list(_SOURCES))
        lows = np.r_[value + ends["min"].clip(upper=0), low].clip(0, 1)
        highs = np.r_[value + ends["max"].clip(lower=0), high].clip(0, 1)
        values = np.where(np.isnan(lows), np.nan, value)
        places, colour = np.arange(len(lows)) + offset, stars.colours[channel]
        marks.append(Points(places, values, colour, stars.label(channel), 6, (lows, highs)))
    x = AxisSpec("Source of error", names=(*_SOURCES.values(), "All"))
    return Plot(x, AxisSpec("Mean fraction", low=0), marks, count=Count.of(budget.stars))


def _trends_plot(stars: Stars, budget: trust.ErrorBudget) -> list[Plot]:
    """Return the plot of the trends, unless the stars have none of their columns."""
    trends = budget.table[budget.table["quantity"].isin(TREND_COLUMNS)]
    if trends.empty:
        return []
    names, by_channel = list(trends["quantity"].unique()), split_by(trends, "channel")
    marks: list[Mark] = [Rule(y=0)]
    for channel, offset in _offsets(stars).items():
        own, colour = by_channel[channel], stars.colours[channel]
        places, sure = np.arange(len(own)) + offset, (own["status"] == SURVIVES).to_numpy()
        marks.append(Points(places, own["value"], colour, "", 4, (own["low"], own["high"])))
        marks.append(Points(places[sure], own["value"][sure], colour, size=10))
    x = AxisSpec("Trend with", names=tuple(map(stars.choices.symbol, names)))
    return [
        Plot(x, AxisSpec("Change of the mean fraction"), marks, count=Count.of(trends["stars"]))
    ]
