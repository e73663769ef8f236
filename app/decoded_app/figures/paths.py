"""Where do the stars of each group lie, and would any stars do the same?"""

from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd

from decoded_app.charts.chart import AxisSpec, Chart, Count, Line, Map, Plot, Tracks
from decoded_app.figures import parts
from decoded_app.figures.counts import cell_size, group_count
from decoded_app.figures.figure import Number, OneOf, figure
from decoded_app.figures.parts import MEMBERS, OLDEST, counted_groups
from decoded_app.figures.stars import Stars
from nmf_core import analysis
from nmf_core.analysis.group_statistics import PATH_SMOOTHING, STARS_PER_POINT

_TRACING = (
    Number("per_point", "Stars per point", STARS_PER_POINT, 1, 10_000),
    Number("path_smooth", "Smoothing (points)", PATH_SMOOTHING, 0, 50),
    MEMBERS,
    OLDEST,
)
_NULL = OneOf("null", "Shuffle the labels", {"all": "Over all stars", "age": "Within 1 Gyr bins"})
_FEW_AGES = 0.2
_MOST_POINTS = 100_000
"""Of all the paths in a plot. More would be slow to send and to draw."""


@figure("Paths", *_TRACING)
def paths(stars: Stars, per_point: int, path_smooth: float, members: int, oldest: float) -> Chart:
    """Plot each group's running mean in R and [Fe/H], and in L_z and eccentricity."""
    labels = stars.groups
    per_point, members, remarks = _tracing(stars, per_point, members)

    def trace(columns: tuple[str, str, str]) -> tuple[str, Plot, analysis.Paths, list[str]]:
        x, y, colour = columns
        found = analysis.group_paths(
            labels,
            stars[x],
            stars[y],
            {colour: parts.windowed(stars, colour, oldest)},
            per_point=per_point,
            smooth=path_smooth,
            least=members,
        )
        scale = parts.value_scale(f"{stars.label(colour)}, median", found.groups[colour])
        marks, count = [_tracks(found, colour, True)], _count(found, per_point, x, y)
        plot = Plot(stars.ruler(x), stars.ruler(y), marks, scale=scale, count=count)
        return f"{x}, {y}", plot, found, _colour_notes(stars, found, colour, members, oldest)

    planes = [("R", "fe_h", _time(stars)), ("L_z", "ecc", "abs_z")]
    found, notes = parts.where_possible(trace, planes)
    plots = [plot for _, plot, _, _ in found]
    notes += parts.group_notes(stars, found[0][2].groups["stars"], members)
    return Chart(
        f"Smoothed running means, one for each group, through {counted_groups(plots)}.",
        plots,
        {k: t for name, _, traced, _ in found for k, t in _tables(name, traced).items()},
        columns=len(found),
        notes=[*remarks, *notes, *(note for *_, own in found for note in own)],
    )


@figure("Heights and the null test", _NULL, *_TRACING, parts.SEED)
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
    colour, needed = _time(stars), ["R", "abs_z", *["age"] * (null == "age")]
    per_point, members, notes = _tracing(stars, per_point, members)
    found = analysis.paths_with_null(
        stars.groups,
        stars["R"],
        stars["abs_z"],
        {colour: parts.windowed(stars, colour, oldest)},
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
    by_time = parts.value_scale(f"{stars.label(colour)}, median", found.paths.groups[colour])
    by_share = parts.value_scale("Share of its column", found.map.values, found.null_map.values)
    plots = []
    for title, traced, cells, prefix in (
        ("groups", found.paths, found.map, ""),
        ("shuffled labels", found.null, found.null_map, "null_"),
    ):
        ridge = Line(found.ridge["x"], found.ridge[f"{prefix}mean"], "#EE6677", "mean of the paths")
        tracks, count = _tracks(traced, colour, not prefix), _count(traced, per_point, *needed)
        plots.append(Plot(x, y, [tracks], title, scale=by_time, count=count))
        count = replace(count, bins=cell_size(cells))
        plots.append(Plot(x, y, [Map(cells, "points"), ridge], title, scale=by_share, count=count))
    notes += parts.group_notes(stars, found.paths.groups["stars"], members)
    notes += parts.age_notes(stars, oldest, *needed) if null == "age" else []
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
        f"Paths in R and height of {counted_groups(plots)}, their density "
        f"normalised in each column, and both again with the labels shuffled {shuffled}.",
        plots,
        {
            "ridges": found.ridge,
            "density": found.map.table(),
            "null density": found.null_map.table(),
        }
        | _tables("real", found.paths)
        | _tables("null", found.null),
        columns=2,
        notes=notes,
    )


def _time(stars: Stars) -> str:
    """What paths are coloured by: age or, if few of their stars have one, the usual stand-in."""
    if stars.has("age") and stars.has("R"):
        placed = np.isfinite(stars["R"])
        if np.count_nonzero(np.isfinite(stars["age"]) & placed) > _FEW_AGES * placed.sum():
            return "age"
    return "mg_fe" if stars.has("mg_fe") else "f1"


def _tracing(stars: Stars, per_point: int, members: int) -> tuple[int, int, list[str]]:
    """The stars per point and the fewest in a group with which every path can be drawn in full."""
    notes = []
    if (fewest := ceil(np.count_nonzero(np.isfinite(stars["R"])) / _MOST_POINTS)) > per_point:
        per_point = fewest
        notes.append(f"A point holds {per_point} stars, to keep to {_MOST_POINTS:,} points.")
    if members < 2 * per_point:
        members = 2 * per_point
        notes.append(f"A path needs two points, and so a group of {members:,} stars.")
    return per_point, members, notes


def _count(found: analysis.Paths, per_point: int, *columns: str) -> Count:
    return group_count(found.groups, *columns, bins=f"{per_point:,} or more per point")


def _colour_notes(
    stars: Stars, found: analysis.Paths, colour: str, members: int, oldest: float
) -> list[str]:
    """A colour costs a path no star, but may be missing."""
    notes = []
    if colour == "age" and analysis.age_window(stars["age"], (0, oldest)).left_out:
        notes.append(f"The colours use ages from 0 to {oldest:g} Gyr.")
    if grey := int(found.groups[colour].isna().sum()):
        lack = f"under {members:,} of their stars have {stars.choices.symbol(colour)}"
        notes.append(f"Paths are grey where {lack} ({grey:,} of {len(found.groups):,}).")
    return notes


def _tracks(found: analysis.Paths, colour: str, real: bool) -> Tracks:
    return Tracks(*found.lines(), found.groups[colour], found.groups["group"] if real else None)


def _tables(name: str, found: analysis.Paths) -> dict[str, pd.DataFrame]:
    return {f"{name} groups": found.groups, f"{name} paths": found.points}
