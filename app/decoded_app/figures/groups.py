"""What do stars with the same mixture of channels have in common?"""

import numpy as np
import pandas as pd

from decoded_app.charts.chart import AxisSpec, Chart, Count, Mark, Plot, Points
from decoded_app.charts.colours import FAINT
from decoded_app.figures import parts
from decoded_app.figures.alpha import alpha_sequences, low_alpha_basis
from decoded_app.figures.counts import binned_count, group_count, stars_in
from decoded_app.figures.figure import AnyColumn, OneOf, figure
from decoded_app.figures.parts import ACTION_PLANES, MEMBERS, OLDEST, counted_groups
from decoded_app.figures.paths import height_paths, paths
from decoded_app.figures.stars import Stars
from nmf_core import analysis
from nmf_core.analysis.fit_quality import MIN_STARS_FOR_SHARE
from nmf_core.analysis.recovery import Noise
from nmf_core.errors import InputError

_MEDIANS_COLUMNS = ("group", "stars", "x", "y")
_NOISE = OneOf(
    "noise",
    "Noise to subtract",
    {"mean_square": "mean σ²", "squared_mean": "(mean σ)², as in the papers"},
)


@figure("Medians", AnyColumn("medians_by", "Colour by", "Every channel", "f1"), MEMBERS)
def group_medians(stars: Stars, medians_by: str, members: int) -> Chart:
    """Plot each group's median in four planes of actions, below the density of the stars."""
    labels, names = stars.groups, [medians_by] if medians_by else stars.channels
    # The table's own columns, x and y among them, keep their names.
    colours = {name: f"median {name}" if name in _MEDIANS_COLUMNS else name for name in names}
    carried = {key: stars[name] for name, key in colours.items()}

    def column(plane: tuple[str, str]) -> tuple[parts.Scatter, pd.DataFrame, Count]:
        coordinates = {"x": stars[plane[0]], "y": stars[plane[1]]}
        table = analysis.group_medians(labels, coordinates, carried, least=members)
        return parts.Scatter(stars, *plane), table, group_count(table, *plane)

    found, notes = parts.where_possible(column, ACTION_PLANES)
    plots = [scatter.density()[0] for scatter, _, _ in found]
    density = stars_in(plots)
    for name, key in colours.items():
        scale = parts.value_scale(stars.label(name), *(table[key] for _, table, _ in found))
        for scatter, table, count in found:
            points = Points(table["x"], table["y"], values=table[key], groups=table["group"])
            plots.append(Plot(scatter.x, scatter.y, [points], scale=scale, count=count))
    sizes = max((table["stars"] for _, table, _ in found), key=len)
    return Chart(
        f"The density of {density}, and below it the medians of {counted_groups(plots)}.",
        plots,
        {scatter.name: table for scatter, table, _ in found},
        columns=len(found),
        notes=notes + parts.group_notes(stars, sizes, members),
    )


@figure("Dispersions", AnyColumn("groups_by", "Colour by", default="f1"), _NOISE, MEMBERS, OLDEST)
def dispersions(stars: Stars, groups_by: str, noise: Noise, members: int, oldest: float) -> Chart:
    """Plot each group's intrinsic scatter in [Fe/H], [Mg/Fe] and age."""
    age, labels, limits = stars["age"], stars.groups, (0.0, oldest)
    errors = {"fe_h": stars["e_fe_h"], "mg_fe": np.hypot(stars["e_mg_h"], stars["e_fe_h"])}
    tables = {
        name: analysis.group_dispersions(
            labels,
            stars[name],
            sigma,
            age,
            {"colour": stars[groups_by]},
            noise=noise,
            least=members,
            age_limits=limits,
        )
        for name, sigma in errors.items()
    }
    scale = parts.value_scale(stars.label(groups_by), tables["fe_h"]["colour"])
    plots = []
    for name, table in tables.items():
        known, unresolved = table[table["resolved"]], table[~table["resolved"]]
        marks = [
            Points(known["age"], known["intrinsic"], values=known["colour"], groups=known["group"])
        ]
        if len(unresolved):
            at_zero, label = np.zeros(len(unresolved)), "unresolved, drawn at 0"
            marks.append(
                Points(unresolved["age"], at_zero, FAINT, label, groups=unresolved["group"])
            )
        y = AxisSpec(f"Intrinsic σ of {stars.label(name)}")
        title = f"{len(unresolved):,} of {len(table):,} unresolved"
        count = group_count(table, name, "age")
        plots.append(Plot(AxisSpec("Mean age (Gyr)"), y, marks, title, scale=scale, count=count))
    notes = parts.age_notes(stars, oldest)
    try:
        mono = analysis.mono_age(
            labels, age, stars["e_age"], noise=noise, least=members, age_limits=limits
        )
    except InputError:
        notes.append("The dispersions of age are left out, because too few stars have age errors.")
    else:
        tables["age"] = mono.groups
        plots.append(_age_spreads(mono))
        notes.append("Groups that each had one true age would be unresolved about half the time.")
    return Chart(
        f"The scatter beyond measurement errors within {counted_groups(plots)}.",
        plots,
        {
            name: table.rename(columns={"colour": f"mean {groups_by}"})
            for name, table in tables.items()
        },
        columns=len(plots),
        notes=notes + parts.group_notes(stars, tables["fe_h"]["stars"], members),
    )


def _age_spreads(mono: analysis.MonoAge) -> Plot:
    spreads = mono.groups["intrinsic"][mono.groups["resolved"]].astype(float)
    marks, median, bins = list[Mark](), "", ""
    if len(spreads):
        table = analysis.histogram(spreads)
        marks, bins = parts.histogram_marks(table), binned_count(table).bins
        median = f"median {mono.median_dispersion:.2f} Gyr"
    x, y = AxisSpec("Intrinsic σ of age (Gyr)"), AxisSpec("Resolved groups per bin", low=0)
    title = f"{len(mono.groups) - len(spreads):,} of {len(mono.groups):,} unresolved"
    title += f" ({mono.share:.0%})" if len(mono.groups) >= MIN_STARS_FOR_SHARE else ""
    return Plot(
        x, y, marks, title, median, count=group_count(mono.groups, "age", "e_age", bins=bins)
    )


FIGURES = (group_medians, dispersions, paths, height_paths, alpha_sequences, low_alpha_basis)
