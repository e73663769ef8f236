"""Figures on single stars: the table of the selection, and one star's fit and orbit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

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
    star_count,
)
from decoded_app.charts.colours import MUTED
from decoded_app.charts.table_view import Arrangement, TableColumn, TableView
from decoded_app.figures.common_plots import ALERT, abundance_marks, exact_input_notes
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from decoded_app.state.snapshot import Snapshot
from nmf_core import discovery, trust
from nmf_core.channels.gaps import FIT_OK
from nmf_core.errors import InputError
from nmf_core.selection import column_values
from nmf_core.star import star_fit, star_links, star_orbit

_TABLE_COLUMNS = ("fe_h", "mg_fe", "age", "R", "z", "L_z", "ecc")
_SUMMARY_COLUMNS = ("fe_h", "mg_fe", "age", "teff", "logg", "snr", "R", "z", "ecc")
_TWIN_COLUMNS = ("fe_h", "mg_fe", "age", "teff", "logg", "L_z")
_TWINS = 10


@dataclass(frozen=True)
class StarSummary:
    """What the panel beside a table or the linked views shows of one star."""

    name: str
    chi2_red: float
    numbers: list[tuple[str, str]]
    """The label and the formatted value of each."""
    fractions: list[tuple[str, str, float, float]]
    """The label, colour, value and error of each that the star has."""
    fit: pd.DataFrame
    """A row for each element, with the columns element, measured, sigma and generated."""
    notes: list[str]
    links: Mapping[str, str]
    row: int | None = None
    """In the store; None for an uploaded star."""

    @classmethod
    def of(cls, stars: Stars, name: str, values: Mapping[Any, Any], **fields: Any) -> "StarSummary":
        """Summarise a star from the values of its columns, with e_f1 and so on and fit_status."""
        known = {key: value for key, value in values.items() if pd.notna(value)}
        numbers = [
            (stars.label(key), TableColumn(key, key, pd.Series([known[key]])).text(np.r_[0])[0])
            for key in _SUMMARY_COLUMNS
            if key in known
        ]
        fractions = [
            (stars.label(f), colour, float(known[f]), float(known.get(f"e_{f}", np.nan)))
            for f, colour in stars.colours.items()
            if f in known
        ]
        if (status := values["fit_status"]) != FIT_OK:
            fields["notes"] = [*fields["notes"], f"Its fractions are missing or unsure: {status}."]
        return cls(name, float(known.get("chi2_red", np.nan)), numbers, fractions, **fields)


def star_summary(choices: Snapshot) -> StarSummary | None:
    """Summarise the star that the option "star" names; None if it names none."""
    row, store, model = choices.options.get("star"), choices.store, choices.model
    if not isinstance(row, int) or not 0 <= row < len(store):
        return None
    own = Stars(choices, np.array([row]))
    names = ["chi2_red", *own.channels, *filter(own.has, _SUMMARY_COLUMNS)]
    values, notes = {name: own[name][0] for name in names}, _selection_notes(own)
    if np.isfinite(values["f1"]):
        errors = trust.fraction_errors(store, model, own.rows).iloc[0]
        values |= {str(name): error for name, error in errors.items()}
    values["fit_status"] = store.fit_status(model, own.rows)[0]
    fit, links = star_fit(store, row, model), star_links(store, row)
    return StarSummary.of(own, own.ids[0], values, fit=fit, notes=notes, links=links, row=row)


def star_table(
    stars: Stars, names: Sequence[str] | None = None, own: pd.DataFrame | None = None
) -> TableView:
    """List some stars, in a table that takes any other column and opens a star on a click.

    Parameters
    ----------
    stars : Stars
        The stars, in the order in which they are listed.
    names : sequence of str, optional
        The store's columns to list. By default the fit, the fractions and the usual numbers.
    own : DataFrame, optional
        Further columns, under their headings and with a row for each star. They follow the ids.
    """
    dataset, dtypes = stars.dataset, stars.store.stars.dtypes
    texts = [str(name) for name, dtype in dtypes.items() if dtype.kind not in "iufb"]
    headings = {name: stars.store.describe(name).label for name in texts}

    def column(name: str) -> TableColumn:
        if name in texts:
            heading, values = headings[name], dataset.stars[name]
        else:
            dataset.check_column(name, stars.model)
            heading = name if name in stars.channels else stars.label(name)
            values = pd.Series(column_values(dataset, name, stars.model), copy=False)
        # Whole columns are not copied, so a table of millions costs only the rows in sight.
        return TableColumn(name, heading, values if own is None else values.take(stars.rows))

    if names is None:
        usual = filter(stars.has, _TABLE_COLUMNS)
        names = ["chi2_red", *stars.channels, *usual, *stars.choices.formulas]
    extra = [] if own is None else TableView.of(own).own_columns
    places = stars.rows if own is None else np.arange(len(stars))
    columns = [column("star_id"), *extra, *map(column, names)]
    return TableView(columns, places, stars.rows, more=column, more_texts=headings)


def twins_table(stars: Stars, twins: discovery.Twins) -> TableView:
    """List twins with how well they match."""
    table = twins.table
    one_in = (1 / table["rate"]).round().astype(int)
    own = {"χ²": table["chi2"], "Elements": table["elements"], "As close: 1 in": one_in}
    listed = stars.at_rows(table["row"].to_numpy())
    return star_table(listed, list(filter(stars.has, _TWIN_COLUMNS)), pd.DataFrame(own))


def selection_table(choices: Snapshot) -> TableView:
    """List the selected stars that pass the cut. There may be none."""
    rows = choices.dataset.rows(choices.model, choices.chi2_max, choices.selection)
    return star_table(Stars(choices, rows))


@figure("table", "Table")
def table(
    stars: Stars, also_list: str, not_listed: str, sort: str, descending: int, table_page: int
) -> Chart:
    """List the selected stars."""
    stars.require_some()
    arrangement = Arrangement(sort, descending, table_page, also_list, not_listed)
    caption = f"The {star_count(len(stars))} of the selection: click a heading to sort, or a star."
    return Chart(caption, [], {}, table_view=star_table(stars).arranged(arrangement))


@figure("star", "Star", about_fit_quality=True)
def star(stars: Stars, star: int) -> Chart:
    """Show one star's fit, fractions, orbit and twins."""
    store, model = stars.store, stars.model
    if not 0 <= star < len(store):
        raise InputError("Click a row of the table, paste an id above, or click a star on Explore.")
    own = stars.at_rows(np.array([star]))
    fit, fitted = star_fit(store, star, model), bool(np.isfinite(own["chi2_red"][0]))
    plots, tables, notes, table_view = _fit_plots(stars, fit), {"fit": fit}, [], None
    notes += _selection_notes(own)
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
    else:
        plots = plots[:1]
        lack = "Its fractions are withheld" if fitted else "It has no fractions"
        notes.append(f"{lack}: {store.fit_status(model, own.rows)[0]}.")
    with suppress(InputError):  # the star may have too few elements
        twins = discovery.find_twins(store, star, count=_TWINS)
        tables["twins"], table_view = twins.table, twins_table(stars, twins)
        notes.append(
            f"The table lists its closest twins in abundances. {twins.matches:,} of "
            f"{star_count(twins.compared)} match it within the errors."
        )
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


def _selection_notes(own: Stars) -> list[str]:
    choices = own.choices
    if choices.selection and not own.dataset.mask(own.model, np.inf, choices.selection)[own.rows]:
        return ["This star is not in the selection."]
    return []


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
