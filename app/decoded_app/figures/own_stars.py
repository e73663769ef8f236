"""Figures of a visitor's own tables: over the store's stars, as a list, and what they lack."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Bars,
    Chart,
    Count,
    Map,
    Mark,
    Plot,
    Points,
    Rule,
    star_count,
)
from decoded_app.charts.colours import FAINT, INK, UPLOAD_COLOURS, background_greys
from decoded_app.charts.table_view import TableColumn, TableView
from decoded_app.figures.common_plots import Scatter, collect_available
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from decoded_app.figures.star_details import StarSummary
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.uploads import Upload
from nmf_core.errors import InputError
from nmf_core.offsets import AbundanceScale

_TABLE = "upload"
"""The column that names each row's table, where there are several."""


@figure("guests_over_the_disc", "Over the disc", about_fit_quality=True)
def upload_over_the_disc(stars: Stars) -> Chart:
    """Draw the uploaded stars over the store's, in abundances, fit quality and fractions."""
    store, model = stars.store, stars.model
    found = {upload: upload.projected(store, model) for upload in _uploads(stars)}
    table = _joined({upload: each.stars for upload, each in found.items()})
    # The largest first, so that it hides no other.
    layers = sorted(found, key=lambda upload: -len(found[upload].stars))

    def plot(plane: tuple[str, str]) -> Plot:
        values = [[upload.column(store, model, name) for name in plane] for upload in layers]
        x, y = np.hstack(values)
        limit = [stars.choices.chi2_limit] if plane[1] == "chi2_red" else []
        scatter = Scatter(stars, *plane, fine=True, including=(x, np.r_[y, limit]))
        if not np.isfinite(x + y).any():
            raise InputError(f"No uploaded star has both {scatter.x.label} and {scatter.y.label}.")
        layer = scatter.density()[1]
        behind, count = layer.mark, Count.of(np.isfinite(x + y).sum(), f"over {layer.count}")
        marks: list[Mark] = [
            Map(behind.cells, rgba=background_greys(behind.cells.counts))
            if isinstance(behind, Map)
            else Points(behind.x, behind.y, FAINT, size=3)
        ]
        marks += [
            Points(x, y, UPLOAD_COLOURS[upload.colour], upload.name, 6 if len(x) < 300 else 3)
            for upload, (x, y) in zip(layers, values, strict=True)
        ]
        cut = [Rule(y=at, label="χ² cut") for at in limit]
        return Plot(scatter.x, scatter.y, [*marks, *cut], count=count)

    why_none = [upload.why_no_fractions(store, model) for upload in found]
    planes = [("fe_h", "mg_fe")] + [("fe_h", "chi2_red")] * bool(table["chi2_red"].count())
    if not all(why_none):
        planes += zip(stars.channels[::2], stars.channels[1::2] + stars.channels[:1], strict=False)
    try:
        plots, notes = collect_available(plot, planes)
    except InputError as error:
        raise InputError(" ".join([*filter(None, why_none), str(error)])) from None
    notes = [*_by_table({upload: _fit_notes(stars, upload) for upload in found}), *notes]
    notes += filter(None, why_none)
    tables = {"stars": table}
    if scales := {upload: each.scale for upload, each in found.items() if each.scale.is_checked}:
        plots = [*plots, *(_offset_plot(upload, scale) for upload, scale in scales.items())]
        offsets = {upload: scale.offsets.reset_index() for upload, scale in scales.items()}
        tables["offsets"] = _joined(offsets, named=len(found) > 1)
    caption = f"{_these_stars(found, len(table))}, over {star_count(len(stars))} of the store."
    return Chart(caption, plots, tables, notes=notes)


def _fit_notes(stars: Stars, upload: Upload) -> list[str]:
    """Say how well a table's stars are fitted, and on which scale."""
    from nmf_core.projection import fraction_notes

    found, notes = upload.projected(stars.store, stars.model), []
    if (chi2 := found.stars["chi2_red"]).count():
        poor = int((chi2 >= stars.choices.chi2_limit).sum())
        notes.append(f"Their median reduced χ² is {chi2.median():.2f}; {poor:,} fail the cut.")
    if len(stars.choices.shown_uploads) > 1:  # briefly, to leave room for the plots
        if lacking := found.stars[list(stars.channels)].isna().any(axis=1).sum():
            notes.append(f"Without some of their fractions: {lacking:,}.")
        return [*notes, f"Scale: {found.scale.status}."]
    notes += fraction_notes(found.stars, stars.channels) if chi2.count() else []
    if len(found.cost):
        notes.append('Some lack elements of the model: see "Missing elements".')
    return [*notes, found.scale.describe()]


def _offset_plot(upload: Upload, scale: AbundanceScale) -> Plot:
    """Plot each element's measured offset from the store's scale, and what was subtracted."""
    offsets = scale.offsets.dropna(subset="offset")
    places, measured, error = np.arange(len(offsets)), offsets["offset"], offsets["error"]
    marks: list[Mark] = [
        Bars(places, 0 * measured, offsets["subtracted"], FAINT, label="subtracted"),
        Rule(y=0),
        Points(places, measured, INK, "offset", interval=(measured - error, measured + error)),
    ]
    x, y = AxisSpec("", names=tuple(offsets.index)), AxisSpec("Offset in [X/H] (dex)")
    count = Count.of(offsets["stars"].max(), scale.status)
    return Plot(x, y, marks, f"{upload.name} − the store", count=count)


@figure("guest_fits", "Their fits", about_fit_quality=True)
def upload_fits(stars: Stars) -> Chart:
    """List the uploaded stars' fractions with their errors, or why they have none."""
    store, model = stars.store, stars.model
    found = {upload: upload.projected(store, model) for upload in _uploads(stars)}
    table = _joined({upload: each.stars for upload, each in found.items()})

    def column(name: str) -> TableColumn:
        if name in stars.channels:
            return TableColumn(name, name, table[name], table[f"e_{name}"])
        if name in table:
            return TableColumn(name, "Table" if name == _TABLE else stars.label(name), table[name])
        values = np.concatenate([upload.column(store, model, name) for upload in found])
        return TableColumn(name, stars.label(name), pd.Series(values))

    usual = ["star_id", _TABLE, "chi2_red", *stars.channels, "fe_h", "mg_fe", "fit_status"]
    table_view = TableView(
        [column(name) for name in usual if name in table],
        np.arange(len(table)),
        actions=[{"action": "own_star", "row": row} for row in range(len(table))],
        more=column,
    )
    caption = f"{_these_stars(found, len(table))}: click a heading to sort, or a star."
    notes = _by_table(
        {u: each.notes if len(found) == 1 else _fit_notes(stars, u) for u, each in found.items()}
    )
    return Chart(caption, [], {"stars": table}, notes=notes, table_view=table_view)


def upload_summary(choices: Snapshot) -> StarSummary | None:
    """Summarise the uploaded star that the option "own_star" names; None if it names none.

    The option counts rows through all the tables that are shown.
    """
    row, stars = choices.options.get("own_star"), Stars(choices, np.arange(0))
    if not isinstance(row, int):
        return None
    for upload in choices.shown_uploads:
        table = upload.projected(choices.store, choices.model).stars
        if 0 <= row < len(table):
            break
        row -= len(table)
    else:
        return None
    values = table.iloc[row].to_dict()
    fit = pd.DataFrame({"element": stars.elements})
    for name, template in {"measured": "{}_h", "sigma": "e_{}_h", "residual": "{}_h_resid"}.items():
        fit[name] = [float(values.get(template.format(x.lower()), np.nan)) for x in stars.elements]
    fit["generated"] = fit["measured"] - fit["residual"]
    name = values["star_id"] if pd.notna(values.get("star_id")) else f"Row {row + 1:,}"
    notes = [f"From {upload.name}."] * (len(choices.shown_uploads) > 1)
    return StarSummary.of(stars, str(name), values, fit=fit, notes=notes, links={})


@figure("missing_elements", "Missing elements", about_fit_quality=True)
def missing_elements(stars: Stars) -> Chart:
    """List what each common set of missing elements costs the uploaded stars."""
    store, model = stars.store, stars.model
    found = {upload: upload.projected(store, model) for upload in _uploads(stars)}
    why_none = list(filter(None, (upload.why_no_fractions(store, model) for upload in found)))
    costs = {upload: each.cost for upload, each in found.items() if len(each.cost)}
    if not costs:
        raise InputError(
            " ".join(why_none) or "Every fitted star of yours has all the elements of the model."
        )
    cost = _joined(costs, named=len(found) > 1)
    headings = {_TABLE: "Table"} if _TABLE in cost else {}
    headings |= {"missing": "Missing", "stars": "Your stars"}
    headings["withheld"] = "With a fraction withheld"
    for channel in stars.channels:
        headings[f"{channel}_median"] = f"{channel}: median move"
        headings[f"{channel}_p84"] = f"{channel}: 84th percentile"
    total = sum(len(each.stars) for each in found.values())
    return Chart(
        f"{_these_stars(found, total)}: how far the fractions move for those that lack elements, "
        "when they borrow them from the most similar stars.",
        [],
        {"cost": cost},
        notes=[
            "Only the commonest sets of missing elements are listed, and they hold "
            f"{cost['stars'].sum():,} of these stars.",
            *why_none,
        ],
        table_view=TableView.of(cost[list(headings)], headings),
    )


def _uploads(stars: Stars) -> tuple[Upload, ...]:
    """Return the tables to draw, or raise an InputError that says why there are none."""
    uploads = stars.choices.uploads
    if shown := stars.choices.shown_uploads:
        return shown
    if refused := [upload.name for upload in uploads if upload.refusal]:
        raise InputError(f"The reading of {', '.join(refused)} needs a correction first.")
    if uploads:
        raise InputError("Your tables are hidden. Click the dot beside a name to show it.")
    raise InputError(
        "Upload a table with [X/H] or [X/Fe] and their errors, such as a cluster's or a "
        "stream's, to see it on these channels. Some elements may be missing."
    )


def _joined(tables: Mapping[Upload, pd.DataFrame], named: bool = False) -> pd.DataFrame:
    """Put tables one below another, with each row's table named if there are several."""
    if len(tables) == 1 and not named:
        return next(iter(tables.values()))
    parts = [table.assign(**{_TABLE: upload.name}) for upload, table in tables.items()]
    joined = pd.concat(parts, ignore_index=True)
    return joined[[_TABLE, *joined.columns.drop(_TABLE)]].copy()  # or pandas warns of fragments


def _these_stars(uploads: Iterable[Upload], count: int) -> str:
    *others, last = (upload.name for upload in uploads)
    return f"The {star_count(count)} of {', '.join(others)}{' and ' * bool(others)}{last}"


def _by_table(notes: Mapping[Upload, list[str]]) -> list[str]:
    """List each table's notes, after its name if there are several."""
    if len(notes) == 1:
        return next(iter(notes.values()))
    return [f"{upload.name}: {' '.join(own)}" for upload, own in notes.items()]
