"""Figures on what stars with the same mixture of channels have in common."""

from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd

from decoded_app.charts.chart import AxisSpec, Chart, Count, Line, Map, Mark, Plot, Points, Tracks
from decoded_app.charts.colours import FAINT
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import Scatter, stars_in
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from nmf_core import analysis
from nmf_core.analysis.fit_quality import MIN_STARS_FOR_SHARE
from nmf_core.analysis.recovery import Noise
from nmf_core.errors import InputError

_ACTION_PLANES = [("J_R", "J_z"), ("L_z", "J_z"), ("L_z", "fe_h"), ("J_z", "mg_fe")]
_MEDIANS_COLUMNS = ("group", "stars", "x", "y")
_MIN_SHARE_WITH_AGES = 0.2
_MAX_PATH_POINTS = 100_000
"""In all the paths of a plot. More would be slow to send and to draw."""


@figure("group_medians", "Medians")
def group_medians(stars: Stars, medians_by: str, members: int) -> Chart:
    """Plot each group's median in four planes of actions, below the density of the stars."""
    labels, names = stars.groups, [medians_by] if medians_by else stars.channels
    # The table's own columns, x and y among them, keep their names.
    colours = {name: f"median {name}" if name in _MEDIANS_COLUMNS else name for name in names}
    carried = {key: stars[name] for name, key in colours.items()}

    def column(plane: tuple[str, str]) -> tuple[Scatter, pd.DataFrame, Count]:
        stars.require(*plane)
        coordinates = {"x": stars[plane[0]], "y": stars[plane[1]]}
        table = analysis.group_medians(labels, coordinates, carried, least=members)
        return Scatter(stars, *plane), table, common.group_count(table, *plane)

    found, notes = common.collect_available(column, _ACTION_PLANES)
    plots = [scatter.density()[0] for scatter, _, _ in found]
    density = stars_in(plots)
    for name, key in colours.items():
        scale = common.value_scale(stars.label(name), *(table[key] for _, table, _ in found))
        for scatter, table, count in found:
            points = Points(table["x"], table["y"], values=table[key], groups=table["group"])
            plots.append(Plot(scatter.x, scatter.y, [points], scale=scale, count=count))
    return Chart(
        f"The density of {density}, and below it the medians of {common.groups_in(plots)}.",
        plots,
        {scatter.name: table for scatter, table, _ in found},
        columns=len(found),
        notes=notes + common.group_notes(stars, plots, members),
    )


@figure("dispersions", "Dispersions")
def dispersions(stars: Stars, groups_by: str, noise: Noise, members: int, oldest: float) -> Chart:
    """Plot each group's intrinsic scatter in [Fe/H], [Mg/Fe] and age."""
    stars.require("age")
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
    scale = common.value_scale(stars.label(groups_by), tables["fe_h"]["colour"])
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
        count = common.group_count(table, name, "age")
        plots.append(Plot(AxisSpec("Mean age (Gyr)"), y, marks, title, scale=scale, count=count))
    notes = common.age_notes(stars, oldest)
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
        f"The scatter beyond measurement errors within {common.groups_in(plots)}.",
        plots,
        {
            name: table.rename(columns={"colour": f"mean {groups_by}"})
            for name, table in tables.items()
        },
        columns=len(plots),
        notes=notes + common.group_notes(stars, plots, members),
    )


@figure("paths", "Paths")
def paths(stars: Stars, per_point: int, path_smooth: float, members: int, oldest: float) -> Chart:
    """Plot each group's running mean in R and [Fe/H], and in L_z and eccentricity."""
    labels = stars.groups
    per_point, members, remarks = _path_sampling(stars, per_point, members)

    def trace(columns: tuple[str, str, str]) -> tuple[str, Plot, analysis.Paths, list[str]]:
        x, y, colour = columns
        found = analysis.group_paths(
            labels,
            stars[x],
            stars[y],
            {colour: common.values_in_window(stars, colour, oldest)},
            per_point=per_point,
            smooth=path_smooth,
            least=members,
        )
        scale = common.value_scale(f"{stars.label(colour)}, median", found.groups[colour])
        marks, count = [_tracks(found, colour, True)], _path_count(found, per_point, x, y)
        plot = Plot(stars.axis(x), stars.axis(y), marks, scale=scale, count=count)
        return f"{x}, {y}", plot, found, _colour_notes(stars, found, colour, members, oldest)

    planes = [("R", "fe_h", _path_colour(stars)), ("L_z", "ecc", "abs_z")]
    found, notes = common.collect_available(trace, planes)
    plots = [plot for _, plot, _, _ in found]
    notes += common.group_notes(stars, plots, members)
    return Chart(
        f"Smoothed running means, one for each group, through {common.groups_in(plots)}.",
        plots,
        {k: t for name, _, traced, _ in found for k, t in _path_tables(name, traced).items()},
        columns=len(found),
        notes=[*remarks, *notes, *(note for *_, own in found for note in own)],
    )


@figure("height_paths", "Heights and the null test")
def height_paths(
    stars: Stars,
    null: str,
    per_point: int,
    path_smooth: float,
    members: int,
    oldest: float,
    seed: int,
) -> Chart:
    """Plot each group's running mean in R and height, and the same with shuffled groups."""
    colour, needed = _path_colour(stars), ["R", "abs_z", *["age"] * (null == "age")]
    per_point, members, notes = _path_sampling(stars, per_point, members)
    found = analysis.paths_with_null(
        stars.groups,
        stars["R"],
        stars["abs_z"],
        {colour: common.values_in_window(stars, colour, oldest)},
        within_age=stars["age"] if null == "age" else None,
        age_limits=(0, oldest),
        per_point=per_point,
        smooth=path_smooth,
        least=members,
        seed=seed,
    )
    x, y = (
        AxisSpec(stars.label(name), low=axis.edges[0], high=axis.edges[-1])
        for name, axis in (("R", found.map.x), ("abs_z", found.map.y))
    )
    by_time = common.value_scale(f"{stars.label(colour)}, median", found.paths.groups[colour])
    by_share = common.value_scale("Share of its column", found.map.values, found.null_map.values)
    plots = []
    for title, traced, cells, prefix in (
        ("groups", found.paths, found.map, ""),
        ("shuffled labels", found.null, found.null_map, "null_"),
    ):
        ridge = Line(found.ridge["x"], found.ridge[f"{prefix}mean"], "#EE6677", "mean of the paths")
        tracks, count = _tracks(traced, colour, not prefix), _path_count(traced, per_point, *needed)
        plots.append(Plot(x, y, [tracks], title, scale=by_time, count=count))
        count = replace(count, bins=common.cell_size(cells))
        plots.append(Plot(x, y, [Map(cells, "points"), ridge], title, scale=by_share, count=count))
    notes += common.group_notes(stars, plots, members)
    notes += common.age_notes(stars, oldest, *needed) if null == "age" else []
    notes += _colour_notes(stars, found.paths, colour, members, oldest)
    if len(found.paths.groups) == 1:
        notes.append("With one group, shuffling changes nothing and tests nothing.")
    elif found.spread is not None and found.null_spread is not None:
        notes.append(
            f"At fixed R the paths scatter by {found.spread:.3f} kpc in height, and by "
            f"{found.null_spread:.3f} kpc once shuffled."
        )
    shuffled = "within 1 Gyr bins of age" if null == "age" else "over all stars"
    return Chart(
        f"Paths in R and height of {common.groups_in(plots)}, their density "
        f"normalised in each column, and both again with the labels shuffled {shuffled}.",
        plots,
        {
            "ridges": found.ridge,
            "density": found.map.table(),
            "null density": found.null_map.table(),
        }
        | _path_tables("real", found.paths)
        | _path_tables("null", found.null),
        columns=2,
        notes=notes,
    )


def _age_spreads(mono: analysis.MonoAge) -> Plot:
    spreads = mono.groups["intrinsic"][mono.groups["resolved"]].astype(float)
    marks, median, bins = list[Mark](), "", ""
    if len(spreads):
        table = analysis.histogram(spreads)
        marks, bins = common.histogram_marks(table), common.binned_count(table).bins
        median = f"median {mono.median_dispersion:.2f} Gyr"
    x, y = AxisSpec("Intrinsic σ of age (Gyr)"), AxisSpec("Resolved groups per bin", low=0)
    title = f"{len(mono.groups) - len(spreads):,} of {len(mono.groups):,} unresolved"
    title += f" ({mono.share:.0%})" if len(mono.groups) >= MIN_STARS_FOR_SHARE else ""
    return Plot(
        x, y, marks, title, median, count=common.group_count(mono.groups, "age", "e_age", bins=bins)
    )


def _path_colour(stars: Stars) -> str:
    """Choose the column that colours the paths: age or, if few stars have one, a proxy."""
    if stars.has("age") and stars.has("R"):
        placed = np.isfinite(stars["R"])
        if (
            np.count_nonzero(np.isfinite(stars["age"]) & placed)
            > _MIN_SHARE_WITH_AGES * placed.sum()
        ):
            return "age"
    return "mg_fe" if stars.has("mg_fe") else "f1"


def _path_sampling(stars: Stars, per_point: int, members: int) -> tuple[int, int, list[str]]:
    """Raise the stars per point and per group until every path can be drawn in full."""
    stars.require("R")
    notes = []
    if (fewest := ceil(np.count_nonzero(np.isfinite(stars["R"])) / _MAX_PATH_POINTS)) > per_point:
        per_point = fewest
        notes.append(f"A point holds {per_point} stars, to keep to {_MAX_PATH_POINTS:,} points.")
    if members < 2 * per_point:
        members = 2 * per_point
        notes.append(f"A path needs two points, and so a group of {members:,} stars.")
    return per_point, members, notes


def _path_count(found: analysis.Paths, per_point: int, *columns: str) -> Count:
    return common.group_count(found.groups, *columns, bins=f"{per_point:,} or more per point")


def _colour_notes(
    stars: Stars, found: analysis.Paths, colour: str, members: int, oldest: float
) -> list[str]:
    """Say which ages colour the paths, and how many paths have no colour."""
    notes = []
    if colour == "age" and analysis.age_window(stars["age"], (0, oldest)).left_out:
        notes.append(f"The colours use ages from 0 to {oldest:g} Gyr.")
    if grey := int(found.groups[colour].isna().sum()):
        lack = f"under {members:,} of their stars have {stars.choices.symbol(colour)}"
        notes.append(f"Paths are grey where {lack} ({grey:,} of {len(found.groups):,}).")
    return notes


def _tracks(found: analysis.Paths, colour: str, real: bool) -> Tracks:
    return Tracks(*found.lines(), found.groups[colour], found.groups["group"] if real else None)


def _path_tables(name: str, found: analysis.Paths) -> dict[str, pd.DataFrame]:
    return {f"{name} groups": found.groups, f"{name} paths": found.points}
