"""When did delayed enrichment take over from prompt?"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from bokeh.palettes import Cividis256

from decoded_app.charts.chart import AxisSpec, Chart, Count, Line, Mark, Plot, Points, Rule
from decoded_app.charts.colours import MUTED
from decoded_app.figures import counts, parts
from decoded_app.figures.figure import Number, figure
from decoded_app.figures.parts import ALERT, OLDEST, PER_BIN, SMOOTH
from decoded_app.figures.stars import Stars
from nmf_core import analysis
from nmf_core.analysis.age_transition import DEFAULT_TRANSITION
from nmf_core.analysis.alpha_sequences import MIN_STARS_FOR_VALLEY
from nmf_core.analysis.inputs import all_finite
from nmf_core.analysis.mean_trends import contrast_names
from nmf_core.arrays import Floats
from nmf_core.errors import InputError

_KERNEL = Number("age_kernel", "Slope's kernel (Gyr)", DEFAULT_TRANSITION.bandwidth, 0.1, 5)
_HEIGHT_COLOURS = dict(zip(analysis.HEIGHT_EDGES, Cividis256[::55], strict=False))

_RESULT = ("stars", "age", "low", "high", "bias", "reason")

_Tables = dict[str, pd.DataFrame]
_Found = tuple[Plot, Plot, _Tables]


@figure("Transition", _KERNEL, PER_BIN, SMOOTH, OLDEST)
def transition(
    stars: Stars, age_kernel: float, per_bin: int, smooth: float, oldest: float
) -> Chart:
    """Plot where [Mg/Fe] and the balance of the channels change fastest with age."""
    alpha, z = stars["mg_fe"], stars["z"] if stars.has("z") else None
    contrast = analysis.channel_contrast(stars.fractions, stars.suggested_names)
    pair = [stars.channels_named([name])[0] for name in contrast_names(stars.suggested_names)]
    difference = " − ".join(pair)
    rulers = {
        "[Mg/Fe]": stars.ruler("mg_fe"),
        difference: AxisSpec(" − ".join(map(stars.label, pair))),
    }
    e_age = stars["e_age"] if stars.has("e_age") else None
    settings = analysis.TransitionSettings(age_kernel, age_limits=(0, oldest))
    results: dict[str, str] = {}

    def trends(name: str, x: Floats, y: Floats, column: str) -> tuple[list[Mark], Count, _Tables]:
        tables = {name: analysis.mean_trend(x, y, per_bin=per_bin, smooth=smooth)}
        count = counts.trend_count(tables[name], column)
        marks: list[Mark] = []
        with suppress(InputError):  # few of the stars may have heights
            if z is not None:
                layers = analysis.trend_by_height(x, y, z, per_bin=per_bin, smooth=smooth)
                tables[f"{name}, by height"] = layers
                for low, trend in parts.by_name(layers, "z_low").items():
                    label = f"|z| {low:g}–{trend['z_high'].iloc[0]:g} kpc"
                    marks += parts.trend_marks(trend, _HEIGHT_COLOURS[low], label)
                layered = f"{layers['stars'].sum():,} by height, {counts.per_bin(layers['stars'])}"
                count = replace(count, bins=f"{count.bins}; {layered}")
        return marks + parts.trend_marks(tables[name], ALERT, "all stars"), count, tables

    def against_age(label: str, values: Floats) -> _Found:
        age, ruler = parts.windowed(stars, "age", oldest), stars.ruler("age")
        marks, count, tables = trends(f"{label} against age", age, values, "age")
        whole = analysis.transition_age(age, values, e_age, settings=settings)
        row = {name: getattr(whole, name) for name in _RESULT}
        found = pd.DataFrame([row]).astype(dict.fromkeys(_RESULT[1:-1], float))
        results[label] = f"{label}, all stars: {_describe(found.iloc[0])}"
        with suppress(InputError):
            if z is not None:
                layers = analysis.transition_by_height(age, values, z, e_age, settings=settings)
                found, lowest = pd.concat([found, layers]), layers.iloc[0]
                results[label] += f"; at |z| < {lowest['z_high']:g} kpc: {_describe(lowest)}"
        tables[f"transition in {label}"] = found
        title = "no transition age" if whole.age is None else f"steepest at {whole.age:.1f} Gyr"
        if whole.age is not None:
            marks.append(Rule(whole.age, label="steepest, for all stars", colour=ALERT))
        below = (
            _distribution(stars, "age", age) if label == difference else _bias(age, e_age, settings)
        )
        return Plot(ruler, rulers[label], marks, title, count=count), below[0], tables | below[1]

    def against_alpha() -> _Found:
        marks, count, tables = trends(f"{difference} against [Mg/Fe]", alpha, contrast, "mg_fe")
        valley = analysis.alpha_valley(alpha)
        title = "no significant α valley" if valley is None else f"α valley at {valley:.2f}"
        if valley is not None:
            marks.append(Rule(valley, label="α valley"))
        elif count.stars[0] < MIN_STARS_FOR_VALLEY:
            title = "too few stars to find an α valley"
        below, histogram = _distribution(stars, "mg_fe", alpha)
        above = Plot(rulers["[Mg/Fe]"], rulers[difference], marks, title, count=count)
        return above, below, tables | histogram

    columns: list[Callable[[], _Found]] = [
        lambda: against_age("[Mg/Fe]", alpha),
        lambda: against_age(difference, contrast),
        against_alpha,
    ]
    found, notes = parts.where_possible(lambda column: column(), columns)
    means = [above for above, _, _ in found]
    notes += parts.age_notes(stars, oldest) if results else []
    if z is not None and any(name.endswith("by height") for *_, own in found for name in own):
        notes += filter(None, [counts.difference_note(stars, "z")])
    return Chart(
        f"Running means of {counts.stars_in(means)}, also by height, over the distributions that "
        "they rest on.",
        [*means, *(below for _, below, _ in found)],
        {name: table for *_, tables in found for name, table in tables.items()},
        columns=len(found),
        notes=[*(f"{result}." for _, result in sorted(results.items())), *notes],
    )


@figure(
    "Transition check", Number("planted", "Plant a step at (Gyr)", 8.0, 0.1, 100), _KERNEL, OLDEST
)
def planted_transition(stars: Stars, planted: float, age_kernel: float, oldest: float) -> Chart:
    """Plot where a planted step is found, once the stars' age errors blur it."""
    age, e_age = parts.windowed(stars, "age", oldest), stars["e_age"]
    settings = analysis.TransitionSettings(age_kernel, age_limits=(0, oldest))
    steps = sorted({planted, *np.arange(1, oldest, max(0.5, oldest / 28)).tolist()})
    table = analysis.transition_bias(age, e_age, planted=steps, settings=settings)
    found = table.set_index("planted")["found"][planted]
    marks: list[Mark] = [
        Line([0, oldest], [0, oldest], MUTED, "no bias", dashed=True, width=1),
        Line(table["planted"], table["found"]),
        Points([planted], [found], ALERT, "your step", 10),
    ]
    count = replace(_with_errors(age, e_age), columns=("age", "e_age"))
    plots = [Plot(AxisSpec("Planted at (Gyr)"), AxisSpec("Found at (Gyr)"), marks, count=count)]
    outcome = "is lost" if np.isnan(found) else f"is found at {found:.1f} Gyr"
    return Chart(
        "Where the estimator finds a step that is planted in age and blurred by the age errors of "
        f"{counts.stars_in(plots)}.",
        plots,
        {"steps": table},
        notes=[f"A step at {planted:g} Gyr {outcome}.", *parts.age_notes(stars, oldest, "e_age")],
    )


def _describe(found: "pd.Series[Any]") -> str:
    if np.isnan(found["age"]):
        return f"no transition ({found['reason'][0].lower()}{found['reason'][1:-1]})"
    bias = "unknown" if np.isnan(found["bias"]) else f"{found['bias']:+.1f} Gyr"
    return (
        f"steepest at {found['age']:.1f} Gyr (68%: {found['low']:.1f} to {found['high']:.1f}; "
        f"bias from age errors {bias})"
    )


def _distribution(stars: Stars, name: str, values: Floats) -> tuple[Plot, _Tables]:
    ruler, table = stars.ruler(name), analysis.histogram(values)
    return parts.histogram_panel(ruler, table, name), {f"histogram of {ruler.label}": table}


def _with_errors(age: Floats, e_age: Floats) -> Count:
    return Count.of(int(np.count_nonzero(all_finite(age, e_age) & (e_age >= 0))))


def _bias(
    age: Floats, e_age: Floats | None, settings: analysis.TransitionSettings
) -> tuple[Plot, _Tables]:
    x, y = AxisSpec("Age of a planted step (Gyr)"), AxisSpec("Found − planted (Gyr)")
    title = "bias from these stars' age errors"
    e_age = age * np.nan if e_age is None else e_age
    count = _with_errors(age, e_age)
    try:
        table = analysis.transition_bias(age, e_age, settings=settings)
    except InputError:
        return Plot(x, y, [], title, "Too few stars have age errors", count=count), {}
    planted, bias = table["planted"], table["bias"]
    marks: list[Mark] = [Line(planted, bias, MUTED), Points(planted, bias), Rule(y=0)]
    return Plot(x, y, marks, title, count=count), {"bias from age errors": table}
