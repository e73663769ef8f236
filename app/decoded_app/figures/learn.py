"""Where do I start, and what does this column mean?"""

from dataclasses import dataclass

import pandas as pd

from decoded_app.charts.chart import Chart, TableView
from decoded_app.figures.figure import Words, figure
from decoded_app.figures.stars import Stars
from nmf_core.errors import InputError


@dataclass(frozen=True)
class Tour:
    about: str
    where: str
    planes: tuple[tuple[str, str], ...]
    colour: str
    cut: bool = True


TOURS = {
    "The α valley": Tour(
        "The few stars between the two α sequences: do their fractions jump, or join the two?",
        "abs(mg_fe - (0.12 - 0.13 * min(fe_h, 0))) < 0.025",
        (("fe_h", "mg_fe"), ("mg_fe", "f1"), ("age", "mg_fe"), ("R", "z")),
        "f1",
    ),
    "Accreted stars": Tour(
        "Metal-poor stars with little Al, as dwarf galaxies make them, with the χ² cut lifted: "
        "do the disc's channels fit them?",
        "fe_h < -0.6 and al_fe < 0",
        (("fe_h", "al_fe"), ("fe_h", "chi2_red"), ("L_z", "energy"), ("L_z", "ecc")),
        "chi2_red",
        cut=False,
    ),
    "The outer disc": Tour(
        "Stars beyond 11 kpc: which channels gain outward, and does the disc flare?",
        "R > 11 and abs(z) < 3",
        (("R", "z"), ("x", "y"), ("R", "fe_h"), ("R", "f1"), ("fe_h", "mg_fe")),
        "fe_h",
    ),
}


@figure("Ready-made views")
def ready_made_views(stars: Stars) -> Chart:
    cells = [(name, tour.about, tour.where) for name, tour in TOURS.items()]
    listing = TableView.of(
        pd.DataFrame(cells, columns=["View", "What it asks", "Its filter"]),
        actions=[{"action": "tour", "name": name} for name in TOURS],
    )
    return Chart(
        "Click a view to open it. Undo brings your selection back.", [], {}, listing=listing
    )


@figure("Glossary", Words("search", "Search"))
def glossary(stars: Stars, search: str) -> Chart:
    store = stars.dataset.store
    names = dict.fromkeys([*stars.dataset.column_names(stars.choices.model), *store.stars, "group"])
    columns = [store.describe(name) for name in names]
    rows = [(c.name, stars.label(c.name), c.topic, c.meaning) for c in columns]
    rows += [(name, name, "Derived", text) for name, text in stars.choices.derived]
    words = search.lower().split()
    found = [row for row in rows if all(word in " ".join(row).lower() for word in words)]
    if not found:
        raise InputError("No column has all of these words.")
    table = pd.DataFrame(found, columns=["Name", "Label", "Topic", "Meaning"])
    caption = f"{len(found):,} of the {len(rows):,} columns, by their names in filters and exports."
    return Chart(caption, [], {"glossary": table}, listing=TableView.of(table, labels="Label"))


FIGURES = (ready_made_views, glossary)
