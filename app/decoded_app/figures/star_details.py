"""Figures on single stars: the table of the selection, and one star's fit and orbit."""

from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Bars,
    Chart,
    Count,
    Line,
    Mark,
    Plot,
    Points,
    Rule,
    TableView,
    star_count,
)
from decoded_app.charts.colours import MUTED
from decoded_app.figures.common_plots import ALERT, abundance_marks, exact_input_notes
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from nmf_core import trust
from nmf_core.arrays import Integers
from nmf_core.channels.gaps import FIT_OK
from nmf_core.errors import InputError
from nmf_core.star import nearest_stars, star_fit, star_links, star_orbit

ROWS_PER_PAGE = 25
_TABLE_COLUMNS = ("fe_h", "mg_fe", "age", "R", "z", "L_z", "ecc")
_NEIGHBOURS = 10


@figure("table", "Table")
def table(stars: Stars, also_list: str, sort: str, descending: int, table_page: int) -> Chart:
    """List one page of the selected stars, sorted by any of its columns."""
    usual = [name for name in _TABLE_COLUMNS if stars.has(name)]
    derived = list(stars.choices.formulas)
    names = list(dict.fromkeys(["chi2_red", *stars.channels, *usual, *derived]))
    names += [also_list] if also_list and also_list not in names else []
    stars.require_some()
    order = _order(stars, sort if sort in ("star_id", *names) else "", bool(descending))
    pages = ceil(len(stars) / ROWS_PER_PAGE)
    page = min(max(table_page, 0), pages - 1)
    shown = stars.take(order[page * ROWS_PER_PAGE :][:ROWS_PER_PAGE])
    cells = pd.DataFrame({"star_id": shown.ids} | {name: shown[name] for name in names})
    labels = {name: name if name in stars.channels else stars.label(name) for name in names}
    table_view = TableView.of(
        cells,
        {"star_id": "Star", **labels},
        actions=[{"action": "star", "row": row} for row in shown.rows.tolist()],
        sort=(sort, bool(descending)),
        paging=(page, pages),
    )
    caption = f"The {star_count(len(stars))} of the selection: click a heading to sort, or a star."
    return Chart(caption, [], {}, table_view=table_view)


@figure("star", "Star", about_fit_quality=True)
def star(stars: Stars, star: int) -> Chart:
    """Show one star's fit, fractions, orbit and neighbours."""
    store, model = stars.store, stars.model
    if not 0 <= star < len(store):
        raise InputError("Click a row of the table, or a single star in an Explore view.")
    own = stars.at_rows(np.array([star]))
    fit, fitted = star_fit(store, star, model), bool(np.isfinite(own["chi2_red"][0]))
    plots, tables, notes, table_view = _fit_plots(stars, fit), {"fit": fit}, [], None
    if np.isfinite(own["f1"][0]):
        errors = np.asarray(trust.fraction_errors(store, model, own.rows))[0]
        shares = (
            f"{stars.label(f)} {own[f][0]:z.3f} ± {error:.3f}"
            for f, error in zip(stars.channels, errors, strict=True)
        )
        notes.append(f"Fractions, with Monte Carlo errors: {', '.join(shares)}.")
        if lacking := ", ".join(fit["element"][fit["measured"].isna()]):
            notes.append(f"The errors include the cost of lacking {lacking}.")
            if (status := store.fit_status(model, own.rows)[0]) != FIT_OK:
                notes.append(f"Do not rely on these stored fractions: {status}.")
        tables["neighbours"], table_view = _neighbours(stars, star)
    else:
        plots = plots[:1]
        lack = "Its fractions are withheld" if fitted else "It has no fractions"
        notes.append(f"{lack}: {store.fit_status(model, own.rows)[0]}.")
    try:
        orbit = tables["orbit"] = star_orbit(store, star)
    except InputError as error:
        notes.append(str(error))
    else:
        plots += [_orbit_plot(stars, orbit, x, y) for x, y in (("x", "y"), ("R", "z"))]
        notes.append(f"The orbit is integrated for {orbit['t'].max():.2g} Gyr from the dot.")
        notes += _orbit_errors(own)
    quality = f", with a reduced χ² of {own['chi2_red'][0]:.2f}" if fitted else ""
    return Chart(
        f"The one star {own.ids[0]}{quality}.",
        [replace(plot, count=Count.of(1)) for plot in plots],
        tables,
        columns=2,
        notes=notes,
        table_view=table_view,
        links=star_links(store, star),
    )


def _order(stars: Stars, sort: str, descending: bool) -> Integers:
    """Return the order of the stars, in which those without the value always come last."""
    if not sort:
        return np.arange(len(stars))
    if sort == "star_id":
        ids = stars.dataset.stars["star_id"].take(stars.rows).reset_index(drop=True)
        return np.asarray(ids.sort_values(ascending=not descending, kind="stable").index)
    return np.argsort(-stars[sort] if descending else stars[sort], kind="stable")


def _fit_plots(stars: Stars, fit: pd.DataFrame) -> list[Plot]:
    x, places = AxisSpec("", names=tuple(fit["element"])), np.arange(len(fit))
    shares: list[Mark] = []
    floor = np.zeros(len(fit))
    for channel, colour in stars.colours.items():
        shares.append(Bars(places, floor, floor + fit[channel], colour, stars.label(channel)))
        floor = floor + fit[channel]
    misses: list[Mark] = [Bars(places, 0 * places, fit["chi2"], MUTED), Rule(y=1)]
    return [
        Plot(x, AxisSpec("[X/H] (dex)"), abundance_marks(fit)),
        Plot(x, AxisSpec("Above the star's offset (dex)", low=0), shares),
        Plot(x, AxisSpec("χ² of the element", low=0), misses),
    ]


def _orbit_plot(stars: Stars, orbit: pd.DataFrame, x: str, y: str) -> Plot:
    track = Line(orbit[x], orbit[y], MUTED, width=0.8)
    now = Points(orbit[x][:1], orbit[y][:1], ALERT, size=8)
    return Plot(stars.axis(x), stars.axis(y), [track, now], square=x == "x")


def _orbit_errors(own: Stars) -> list[str]:
    try:
        found = trust.orbit_errors(own.store, own.rows)
    except InputError as error:
        return [str(error)]
    quoted = (
        f"{own.label(name)} {_with_error(own[name][0], found.error[name].iloc[0])}"
        for name in ("L_z", "J_R", "J_z", "ecc", "z_max")
    )
    return [f"With astrometric errors: {', '.join(quoted)}.", *exact_input_notes(found)]


def _with_error(value: float, error: float) -> str:
    """Write a value and its error, both to the second digit of the error."""
    places = max(0, 1 - int(np.floor(np.log10(error)))) if 0 < error < np.inf else 3
    return f"{value:z.{places}f} ± {error:.{places}f}"


def _neighbours(stars: Stars, row: int) -> tuple[pd.DataFrame, TableView]:
    near = nearest_stars(stars.store, row, stars.model, _NEIGHBOURS)
    others = stars.at_rows(near["row"].to_numpy())
    names = [name for name in ("fe_h", "chi2_red") if stars.has(name)]
    cells = pd.DataFrame({"star_id": others.ids, "distance": near["distance"].to_numpy()})
    cells = cells.assign(**{name: others[name] for name in names})
    labels = {
        "star_id": "Nearest in fractions",
        "distance": "Apart in f",
        "fe_h": "[Fe/H]",
        "chi2_red": "Red. χ²",
    }
    actions = [{"action": "star", "row": other} for other in others.rows.tolist()]
    return cells, TableView.of(cells, labels, actions=actions)
