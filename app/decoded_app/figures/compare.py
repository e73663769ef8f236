"""How do two sets of stars differ?"""

import pandas as pd

from decoded_app.charts.chart import AxisSpec, Chart, Count, Plot, Points, Rule, TableView
from decoded_app.figures.figure import AnySubset, OneOf, figure
from decoded_app.figures.parts import counted, counted_range
from decoded_app.figures.stars import Stars
from nmf_core.analysis import compare_subsets
from nmf_core.columns import describe

_MATCHED = OneOf(
    "control", "Control", {"all": "All of them", "matched": "Matched in [Fe/H], [Mg/Fe]"}
)
_MATCHING = ("fe_h", "mg_fe")
_LISTED = 20


@figure(
    "Two subsets",
    AnySubset("first", "These stars", "The selection"),
    AnySubset("second", "Against", "All other stars"),
    _MATCHED,
)
def two_subsets(stars: Stars, first: str, second: str, control: str) -> Chart:
    """Rank the differences between two sets of stars."""
    ours, passing = (
        stars.subset(first),
        stars.dataset.mask(stars.choices.model, stars.choices.chi2_max, None),
    )
    everyone = stars.everyone()
    symbols = [element.lower() for element in stars.elements]
    abundances = (
        ["fe_h", *(f"{x}_fe" for x in symbols)]
        if stars.has("fe_h")
        else [f"{x}_h" for x in symbols]
    )
    kinds = {
        "Fractions": stars.channels,
        "Abundances": [name for name in abundances if stars.has(name)],
        "Residuals": [f"{x}_h_resid" for x in symbols],
    }
    match = {name: everyone[name] for name in _MATCHING} if control == "matched" else None
    columns = {n: everyone[n] for names in kinds.values() for n in names if n not in (match or ())}
    found = compare_subsets(columns, ours, stars.subset(second) if second else passing, match=match)
    table = found.table
    plots = [_ranking(kind, table[table["name"].isin(names)]) for kind, names in kinds.items()]
    notes = ["An effect is the difference of the means over the stars' scatter; bars are 1σ."]
    if found.shared and second:
        notes.append(f"The {counted(found.shared)} in both count only as the first.")
    if found.unmatched:
        notes.append(f"For want of a control, {counted(found.unmatched)} are left out.")
    matched = ", matched in [Fe/H] and [Mg/Fe]" if match else ""
    return Chart(
        f"{first or 'The selection'} ({counted(found.first)}) less {second or 'all other stars'} "
        f"({counted(found.second)}{matched}), ranked by the size of the effect.",
        plots,
        {"comparison": table},
        columns=1,
        notes=notes,
        listing=_listing(table.head(_LISTED)),
    )


def _ranking(kind: str, table: pd.DataFrame) -> Plot:
    effect, error = table["effect"], table["effect_error"]
    labels = tuple(map(_short_label, table["name"]))
    points = Points(range(len(table)), effect, size=6, interval=(effect - error, effect + error))
    count = Count.of(table["stars_first"], f"against {counted_range(table['stars_second'])}")
    return Plot(
        AxisSpec("", names=labels), AxisSpec("Effect"), [Rule(y=0), points], kind, count=count
    )


def _short_label(name: str) -> str:
    return name.split("_")[0].capitalize() if name.endswith("_resid") else describe(name).label


def _listing(table: pd.DataFrame) -> TableView:
    def with_errors(name: str, digits: int) -> list[str]:
        pairs = zip(table[name], table[f"{name}_error"], strict=True)
        return [f"{value:+.{digits}f} ± {error:.{digits}f}" for value, error in pairs]

    cells = {
        "Column": [describe(name).label for name in table["name"]],
        "Difference": with_errors("difference", 4),
        "Effect": with_errors("effect", 2),
    }
    return TableView.of(pd.DataFrame(cells), labels="Column")


FIGURES = (two_subsets,)
