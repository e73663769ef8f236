"""Where do the stars of each group lie, and would any stars do the same?"""

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Chart, Plot, Ruler
from decoded_app.charts.marks import Line, Map, Tracks
from decoded_app.figures import parts
from decoded_app.figures.figure import Number, OneOf, figure
from decoded_app.figures.parts import MEMBERS, OLDEST, counted_groups
from decoded_app.figures.stars import Stars
from nmf_core import analysis
from nmf_core.analysis.paths import PATH_SMOOTHING, STARS_PER_POINT
from nmf_core.arrays import Floats

_TRACING = (
    Number("per_point", "Stars per point", STARS_PER_POINT, 1, 10_000),
    Number("path_smooth", "Smoothing (points)", PATH_SMOOTHING, 0, 50),
    MEMBERS,
    OLDEST,
)
_NULL = OneOf("null", "Shuffle the labels", {"all": "Over all stars", "age": "Within 1 Gyr bins"})
_FEW_AGES = 0.2
_MOST_VERTICES = 40
"""Of a drawn path. A smooth one looks the same with more, and the tables have them all."""


@figure("Paths", *_TRACING)
def paths(stars: Stars, per_point: int, path_smooth: float, members: int, oldest: float) -> Chart:
    labels = stars.groups

    def trace(columns: tuple[str, str, str]) -> tuple[str, Plot, analysis.Paths]:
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
        marks = [_tracks(found, colour, True)]
        return f"{x}, {y}", Plot(stars.ruler(x), stars.ruler(y), marks, scale=scale), found

    planes = [("R", "fe_h", _time(stars)), ("L_z", "ecc", "abs_z")]
    found, notes = parts.where_possible(trace, planes)
    sizes = found[0][2].groups["stars"]
    return Chart(
        f"Smoothed running means, one for each group, through {counted_groups(sizes)}.",
        [plot for _, plot, _ in found],
        {k: t for name, _, traced in found for k, t in _tables(name, traced).items()},
        columns=len(found),
        notes=notes + parts.group_notes(stars, sizes, members) + parts.age_notes(stars, oldest),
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
    colour = _time(stars)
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
        Ruler(stars.label(name), low=axis.edges[0], high=axis.edges[-1])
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
        plots.append(Plot(x, y, [_tracks(traced, colour, not prefix)], title, scale=by_time))
        plots.append(Plot(x, y, [Map(cells, "points"), ridge], title, scale=by_share))
    notes = parts.group_notes(stars, found.paths.groups["stars"], members)
    notes += parts.age_notes(stars, oldest)
    if found.spread is not None and found.null_spread is not None:
        notes.append(
            f"At fixed R the paths scatter by {found.spread:.3f} kpc in height, and by "
            f"{found.null_spread:.3f} kpc once shuffled."
        )
    shuffled = "within 1 Gyr bins of age" if null == "age" else "over all stars"
    return Chart(
        f"Paths in R and height of {counted_groups(found.paths.groups['stars'])}, their density "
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


def _tracks(found: analysis.Paths, colour: str, real: bool) -> Tracks:
    def thinned(line: Floats) -> Floats:
        if len(line) <= _MOST_VERTICES:
            return line
        return line[np.linspace(0, len(line) - 1, _MOST_VERTICES).round().astype(int)]

    xs, ys = ([thinned(line) for line in lines] for lines in found.lines())
    return Tracks(xs, ys, found.groups[colour], found.groups["group"] if real else None)


def _tables(name: str, found: analysis.Paths) -> dict[str, pd.DataFrame]:
    return {f"{name} groups": found.groups, f"{name} paths": found.points}
