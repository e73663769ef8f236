"""Which stars are these, one by one?"""

from math import ceil

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Chart, TableView
from decoded_app.figures.figure import AnyColumn, Hidden, figure
from decoded_app.figures.parts import counted
from decoded_app.figures.star import star
from decoded_app.figures.stars import Stars
from nmf_core.arrays import Integers

ROWS_PER_PAGE = 25
_USUAL = ("fe_h", "mg_fe", "age", "R", "z", "L_z", "ecc")


@figure(
    "Table",
    AnyColumn("also_list", "Add a column", otherwise="None"),
    Hidden("sort", ""),
    Hidden("descending", 0),
    Hidden("table_page", 0),
)
def table(stars: Stars, also_list: str, sort: str, descending: int, table_page: int) -> Chart:
    usual = [name for name in _USUAL if stars.has(name)]
    derived = [name for name, _ in stars.choices.formulas]
    names = list(dict.fromkeys(["chi2_red", *stars.channels, *usual, *derived]))
    names += [also_list] if also_list and also_list not in names else []
    stars.require_some()
    order = _order(stars, sort if sort in ("star_id", *names) else "", bool(descending))
    pages = ceil(len(stars) / ROWS_PER_PAGE)
    page = min(max(table_page, 0), pages - 1)
    shown = stars.take(order[page * ROWS_PER_PAGE :][:ROWS_PER_PAGE])
    cells = pd.DataFrame({"star_id": shown.ids} | {name: shown[name] for name in names})
    labels = {name: name if name in stars.channels else stars.label(name) for name in names}
    listing = TableView.of(
        cells,
        {"star_id": "Star", **labels},
        actions=[{"action": "star", "row": row} for row in shown.rows.tolist()],
        sort=(sort, bool(descending)),
        paging=(page, pages),
    )
    caption = f"The {counted(len(stars))} of the selection: click a heading to sort, or a star."
    return Chart(caption, [], {}, listing=listing)


def _order(stars: Stars, sort: str, descending: bool) -> Integers:
    """Stars without the value come last either way."""
    if not sort:
        return np.arange(len(stars))
    if sort == "star_id":
        ids = stars.dataset.stars["star_id"].take(stars.rows).reset_index(drop=True)
        return np.asarray(ids.sort_values(ascending=not descending, kind="stable").index)
    return np.argsort(-stars[sort] if descending else stars[sort], kind="stable")


FIGURES = (table, star)
