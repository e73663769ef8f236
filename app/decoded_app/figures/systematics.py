"""Might a channel be an artefact of the spectra, or rest on a single element?"""

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Bars,
    Chart,
    Count,
    Line,
    Mark,
    Plot,
    Points,
    Rule,
    Text,
)
from decoded_app.charts.colours import INK
from decoded_app.figures import parts
from decoded_app.figures.counts import per_bin
from decoded_app.figures.figure import figure
from decoded_app.figures.parts import counted, counted_range, of_available
from decoded_app.figures.stars import Stars
from nmf_core import trust


@figure("Stellar parameters", about_fit_quality=True)
def stellar_parameters(stars: Stars) -> Chart:
    """Plot fractions and residuals against Teff, log g and S/N at fixed [Fe/H] and [Mg/Fe]."""
    found = trust.parameter_trends(*stars.of_store, progress=stars.progress)
    curves, ranks = [], []
    for parameter, table in parts.by_name(found.table, "parameter").items():
        own = parts.by_name(found.curves[found.curves["parameter"] == parameter], "column")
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
            per_bin(pd.concat(drawn)) if drawn else "",
            [parameter],
        )
        curves.append(
            Plot(stars.ruler(parameter), AxisSpec("Fraction left over"), marks, count=binned)
        )
        names = np.where(table["kind"] == "channel", table["column"], table["label"])
        bars: list[Mark] = [
            Bars([place], [0], [correlation], stars.colours.get(name, INK))
            for place, (name, correlation) in enumerate(
                zip(names, table["correlation"], strict=True)
            )
        ]
        x = AxisSpec("Channel, or element's residual", names=tuple(names))
        ranks.append(Plot(x, AxisSpec("Correlation"), [*bars, Rule(y=0)], count=count))
    strongest = found.table.iloc[int(found.table["correlation"].abs().fillna(-1).argmax())]
    notes = [
        f"The strongest is {stars.choices.symbol(str(strongest['column']))} with "
        f"{stars.choices.symbol(str(strongest['parameter']))}: {strongest['correlation']:+.2f} in "
        f"{strongest['stars']:,} stars. The Refit page can remove a trend from the stars that "
        "have the parameter."
    ]
    if found.skipped:
        notes.append(f"Too few stars have {', '.join(map(stars.choices.symbol, found.skipped))}.")
    return Chart(
        "How fractions and residuals depend on the stars' parameters at fixed [Fe/H] and [Mg/Fe], "
        f"for {counted_range(found.table['stars'])}.",
        [plot for pair in zip(curves, ranks, strict=True) for plot in pair],
        {"trends": found.table, "curves": found.curves},
        columns=2,
        notes=notes,
    )


@figure("Without an element", about_fit_quality=True, fits_again=True)
def leaving_out(stars: Stars) -> Chart:
    """Plot how each pattern and fraction changes when one element is left out of the fit."""
    found = trust.leave_out_elements(*stars.of_store, progress=stars.progress)
    elements = list(found.elements["element"])
    similar, moved = list[Mark](), list[Mark]()
    for channel, table in parts.by_name(found.channels, "channel").items():
        places, colour = [elements.index(x) for x in table["element"]], stars.colours[channel]
        for marks, name in ((similar, "similarity"), (moved, "median_change")):
            marks.append(Line(places, table[name], colour, stars.label(channel), width=1))
            marks.append(Points(places, table[name], colour))
    x = AxisSpec("Element left out", names=tuple(elements))
    compared = Count.of(found.elements["stars"])
    doubted = found.elements.loc[found.elements["doubt"] != "", "element"]
    return Chart(
        "How each channel changes when the fit is made without one element, for "
        f"{of_available(found.stars, found.available)}.",
        [
            Plot(x, AxisSpec("Cosine with the full pattern"), similar, count=Count.of(found.stars)),
            Plot(x, AxisSpec("Median change of the fraction", low=0), moved, count=compared),
        ],
        {"elements": found.elements, "channels": found.channels},
        columns=1,
        notes=[f"Without {', '.join(doubted)} the channels are not determined."]
        * bool(len(doubted)),
    )


@figure("Beyond Fe and Mg")
def explained(stars: Stars) -> Chart:
    """Plot the share of each fraction's variance that [Fe/H] and [Mg/Fe] explain."""
    found = trust.plane_share(*stars.of_store)
    marks: list[Mark] = []
    for place, row in enumerate(found.table.to_dict("records")):
        percent = 100 * row["explained"]
        marks.append(Bars([place], [0], [percent], stars.colours[row["channel"]]))
        left = f"{percent:.0f}%; scatter {row['spread']:.3f} → {row['spread_left']:.3f}"
        marks.append(Text(place - 0.38, max(percent, 0) + 3, left))
    x = AxisSpec("", names=tuple(map(stars.label, found.table["channel"])))
    return Chart(
        "The share of each fraction's variance that [Fe/H] and [Mg/Fe] already explain, for "
        f"{counted(found.stars)}.",
        [Plot(x, AxisSpec("Explained (%)", low=0, high=106), marks, count=Count.of(found.stars))],
        {"explained": found.table},
        notes=["The rest holds both what other elements add and their measurement noise."],
    )
