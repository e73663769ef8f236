"""The stars and the patterns of a view, as tables to export."""

from dataclasses import replace

import pandas as pd

from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from nmf_core.export import pattern_table, star_table
from nmf_core.selection import AllOf, Expression, Selection
from nmf_core.selection.expression import column_text


def shown_selection(choices: Choices) -> Selection | None:
    """The selection and the chi^2 cut as one: the stars that are on the screen."""
    parts = [choices.selection] if choices.selection else []
    if choices.chi2_max < float("inf"):
        chi2_red = column_text("chi2_red", choices.model)
        parts.append(Expression(expression=f"{chi2_red} < {choices.chi2_max!r}"))
    return AllOf(parts=tuple(parts)) if parts else None


def shown_stars(dataset: Dataset, choices: Choices, errors: bool = False) -> pd.DataFrame:
    return selected_stars(dataset, replace(choices, selection=shown_selection(choices)), errors)


def selected_stars(dataset: Dataset, choices: Choices, errors: bool = False) -> pd.DataFrame:
    """Whether or not they pass the cut."""
    return star_table(
        dataset.store,
        choices.model,
        choices.k,
        choices.chi2_max,
        selection=choices.selection,
        names=choices.names,
        derived=dict(choices.derived),
        errors=errors,
        source=dataset,
    )


def shown_patterns(dataset: Dataset, choices: Choices) -> pd.DataFrame:
    return pattern_table(dataset.store, choices.model, choices.names)
