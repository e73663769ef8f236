"""Figures on how far each channel can be trusted: the choice of M, errors and systematics."""

from math import floor, log10

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Bars,
    Chart,
    Count,
    Finding,
    Line,
    Mark,
    Plot,
    Points,
    Rule,
    Text,
    star_count,
    star_range,
)
from decoded_app.charts.colours import FAINT, INK
from decoded_app.charts.table_view import TableView
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import ALERT, Scatter, split_by
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import FRACTIONS, Stars
from nmf_core import analysis, trust
from nmf_core.columns import describe
from nmf_core.trust.subsamples import subsample

_MAX_STARS_FOR_ERRORS = 20_000
_ORBIT_COLUMNS = ["R", "L_z", "J_R", "J_z", "ecc", "z_max"]


@figure("choosing_m", "Choosing M", about_fit_quality=True, work="fit")
def choosing_m(stars: Stars, seed: int) -> Chart:
    """Plot the held-out error, the mode of chi^2 and the agreement of starts against M."""
    found = trust.choose_channels(*stars.trust_arguments, seed=seed, progress=stars.progress)
    table = found.table
    places = np.arange(len(table))
    x = AxisSpec("Number of channels, M", names=tuple(map(str, table["n_channels"])))
    error, supported = table["held_out"], table["supported"].to_numpy()
    held_out: list[Mark] = [
        Line(places, error),
        Points(
            places,
            error,
            interval=(error - table["held_out_error"], error + table["held_out_error"]),
        ),
        Points(places[supported], error[supported], ALERT, "supported", 9),
    ]
    modes: list[Mark] = [
        Line(places, table["perfect_mode"], FAINT, "perfect fit's mode", dashed=True),
        Line(places, table["mode"]),
        Points(places, table["mode"]),
    ]
    agreed = 100 * table["agreement"]
    agreement: list[Mark] = [Line(places, agreed), Points(places, agreed)]
    used = common.subsample_text(found.train_stars + found.test_stars, found.available)
    tested, trained = Count.of(found.test_stars), Count.of(found.train_stars)
    return Chart(
        f"Three tests of each M, for {used}: patterns are learned on {found.train_stars:,} and "
        f"judged on the other {found.test_stars:,}.",
        [
            Plot(x, AxisSpec("Held-out error, mean min(z², 25)"), held_out, count=tested),
            Plot(x, AxisSpec("Mode of reduced χ²", low=0), modes, count=tested),
            Plot(
                x,
                AxisSpec("Starts that found the best fit (%)", low=0, high=103),
                agreement,
                count=trained,
            ),
        ],
        {"choice": table},
        columns=3,
        findings=[Finding(found.sentence)],
        notes=[
            "An M is supported if its error is within 5% plus two standard errors of the lowest.",
        ],
    )


@figure("fraction_errors", "Errors of f")
def fraction_errors(stars: Stars) -> Chart:
    """Plot the distribution of each fraction's error, and the error against the fraction."""
    fitted = stars.where(np.isfinite(stars["f1"]), "has fractions")
    some = stars.at_rows(np.sort(subsample(fitted.rows, _MAX_STARS_FOR_ERRORS, seed=0)))
    errors = trust.fraction_errors(*some.trust_arguments, progress=stars.progress)
    spreads, maps, tables = [], [], {}
    for channel, colour in stars.colours.items():
        own = errors[f"e_{channel}"].to_numpy()
        tables[channel] = analysis.histogram(own)
        labels = {"title": stars.label(channel), "note": f"median {np.median(own):.3f}"}
        spreads.append(
            common.histogram_panel(AxisSpec("Error"), tables[channel], colour=colour, **labels)
        )
        maps.append(Scatter(some, channel, f"e_{channel}", (some[channel], own)).density()[0])
    tables["medians"] = errors.median().rename_axis("column").reset_index(name="median")
    medians = dict(zip(stars.channels, errors.median(), strict=True))
    listed = ", ".join(f"{error:.3f} in {channel}" for channel, error in medians.items())
    finding = f"A typical star's fractions have errors of {listed}."
    shares = {f: error / spread for f, error in medians.items() if (spread := np.std(some[f])) > 0}
    if shares:
        worst = max(shares, key=shares.__getitem__)
        finding += (
            f" They blur {stars.label(worst)} most, where they are {shares[worst]:.0%} of the "
            "scatter between these stars."
        )
    chart = Chart(
        "Errors of the fractions, from the measurement errors and any missing elements with the "
        f"patterns held fixed, for {common.subsample_text(len(some), len(fitted))}.",
        spreads + maps,
        tables,
        columns=len(spreads),
        findings=[Finding(finding)],
        notes=["They are also columns, e_f1 and so on, for colours, filters and exports."],
    )
    return common.needing_fractions(chart)


@figure("orbit_errors", "Orbit errors")
def orbit_errors(stars: Stars) -> Chart:
    """Plot the errors of six orbital quantities against their values."""
    stars["R"]  # raises the usual error if the store has no orbits
    found = trust.orbit_errors(stars.store, stars.rows, progress=stars.progress)
    drawn = stars.at_rows(found.error.index.to_numpy())

    def plot(name: str) -> Plot:
        x = stars.axis(name)
        points = Points(drawn[name], found.error[name], size=4)
        # A logarithmic axis would hide the errors of 0 that exact inputs give.
        errors = found.error[name].dropna()
        y = AxisSpec("Its error", log=bool(len(errors) and (errors > 0).all()))
        count = Count.of(np.isfinite(drawn[name] + found.error[name]).sum(), columns=[name])
        return Plot(x, y, [points], count=count)

    summary = found.summary.assign(quantity=found.summary["quantity"].map(stars.label))
    headings = {
        "quantity": "Quantity",
        "median_error": "Median error",
        "error_90": "90th percentile",
    }
    typical = found.summary.set_index("quantity")["median_error"].reindex(_ORBIT_COLUMNS).dropna()
    listed = ", ".join(
        f"{error:,.{max(0, 1 - floor(log10(error or 1)))}f} {describe(str(name)).unit}".strip()
        + f" in {describe(str(name)).label}"
        for name, error in typical.items()
    )
    return Chart(
        f"Errors of orbits, from {found.draws} draws of the astrometry of "
        f"{common.subsample_text(found.stars, found.available)}.",
        [plot(name) for name in _ORBIT_COLUMNS],
        {"summary": found.summary, "stars": found.error.assign(star_id=drawn.ids)},
        columns=2,
        findings=[Finding(f"A typical orbit has errors of {listed}.")],
        notes=common.exact_input_notes(found),
        table_view=TableView.of(summary[list(headings)], headings, labels="quantity"),
    )


@figure("stellar_parameters", "Stellar parameters", about_fit_quality=True)
def stellar_parameters(stars: Stars) -> Chart:
    """Plot fractions and residuals against Teff, log g and S/N at fixed [Fe/H] and [Mg/Fe]."""
    found = trust.parameter_trends(*stars.trust_arguments, progress=stars.progress)
    curves, ranks = [], []
    for parameter, table in split_by(found.table, "parameter").items():
        own = split_by(found.curves[found.curves["parameter"] == parameter], "column")
        marks: list[Mark] = [Rule(y=0)]
        for channel, colour in stars.colours.items():
            if channel in own:
                at, mean, error = (own[channel][name] for name in ("at", "mean", "error"))
                marks.append(Band(at, mean - error, mean + error, colour))
                marks.append(Line(at, mean, colour, stars.label(channel)))
        count = Count.of(table["stars"], columns=[parameter])
        drawn = [own[channel]["stars"] for channel in stars.colours if channel in own]
        binned = Count.of(
            [sizes.sum() for sizes in drawn] or 0,
            common.per_bin_text(pd.concat(drawn)) if drawn else "",
            [parameter, FRACTIONS],
        )
        curves.append(
            Plot(stars.axis(parameter), AxisSpec("Fraction left over"), marks, count=binned)
        )
        names = np.where(table["kind"] == "channel", table["column"], table["label"])
        bars: list[Mark] = [
            Bars([place], [0], [correlation], stars.colours.get(name, INK))
            for place, (name, correlation) in enumerate(
                zip(names, table["correlation"], strict=True)
            )
        ]
        x = AxisSpec("Channel, or element's residual", names=tuple(names))
        y = AxisSpec(f"Correlation with {stars.choices.symbol(parameter)}")
        ranks.append(Plot(x, y, [*bars, Rule(y=0)], count=count))
    strongest = found.table.iloc[int(found.table["correlation"].abs().fillna(-1).argmax())]
    notes = [
        f"The strongest is {stars.choices.symbol(str(strongest['column']))} with "
        f"{stars.choices.symbol(str(strongest['parameter']))}: {strongest['correlation']:+.2f} in "
        f"{strongest['stars']:,} stars. A refit can remove a trend from the stars that "
        "have the parameter."
    ]
    if found.skipped:
        notes.append(f"Too few stars have {', '.join(map(stars.choices.symbol, found.skipped))}.")
    return Chart(
        "How fractions and residuals depend on the stars' parameters at fixed [Fe/H] and [Mg/Fe], "
        f"for {star_range(found.table['stars'])}.",
        [plot for pair in zip(curves, ranks, strict=True) for plot in pair],
        {"trends": found.table, "curves": found.curves},
        columns=2,
        findings=[Finding(found.sentence)],
        notes=notes,
    )


@figure("leaving_out", "Without an element", about_fit_quality=True, work="fit")
def leaving_out(stars: Stars) -> Chart:
    """Plot how each pattern and fraction changes when one element is left out of the fit."""
    found = trust.leave_out_elements(*stars.trust_arguments, progress=stars.progress)
    elements = list(found.elements["element"])
    similar, moved = list[Mark](), list[Mark]()
    for channel, table in split_by(found.channels, "channel").items():
        places, colour = [elements.index(x) for x in table["element"]], stars.colours[channel]
        for marks, name in ((similar, "similarity"), (moved, "median_change")):
            marks.append(Line(places, table[name], colour, stars.label(channel), width=1))
            marks.append(Points(places, table[name], colour))
    x = AxisSpec("Element left out", names=tuple(elements))
    compared = Count.of(found.elements["stars"], columns=[FRACTIONS])
    doubted = found.elements.loc[found.elements["doubt"] != "", "element"]
    return Chart(
        "How each channel changes when the fit is made without one element, for "
        f"{common.subsample_text(found.stars, found.available)}.",
        [
            Plot(x, AxisSpec("Cosine with the full pattern"), similar, count=Count.of(found.stars)),
            Plot(x, AxisSpec("Median change of the fraction", low=0), moved, count=compared),
        ],
        {"elements": found.elements, "channels": found.channels},
        columns=1,
        findings=[Finding(found.sentence)],
        notes=[f"Without {', '.join(doubted)} the channels are not determined."]
        * bool(len(doubted)),
    )


@figure("explained", "Beyond Fe and Mg")
def explained(stars: Stars) -> Chart:
    """Plot the share of each fraction's variance that [Fe/H] and [Mg/Fe] explain."""
    found = trust.plane_share(*stars.trust_arguments)
    marks: list[Mark] = []
    for place, row in enumerate(found.table.to_dict("records")):
        percent = 100 * row["explained"]
        marks.append(Bars([place], [0], [percent], stars.colours[row["channel"]]))
        left = f"{percent:.0f}%; scatter {row['spread']:.3f} → {row['spread_left']:.3f}"
        marks.append(Text(place - 0.38, max(percent, 0) + 3, left))
    x = AxisSpec("", names=tuple(map(stars.label, found.table["channel"])))
    chart = Chart(
        "The share of each fraction's variance that [Fe/H] and [Mg/Fe] already explain, for "
        f"{star_count(found.stars)}.",
        [Plot(x, AxisSpec("Explained (%)", low=0, high=106), marks, count=Count.of(found.stars))],
        {"explained": found.table},
        findings=[Finding(found.sentence)],
        notes=["The rest holds both what other elements add and their measurement noise."],
    )
    return common.needing_fractions(chart)
