"""The stars and the patterns of a view, as tables to export."""

import pandas as pd

from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from nmf_core import export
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
    return export.star_table(
        dataset.store,
        choices.model,
        choices.k,
        choices.chi2_max,
        selection=shown_selection(choices),
        names=choices.names,
        derived=dict(choices.derived),
        errors=errors,
    )


def shown_patterns(dataset: Dataset, choices: Choices) -> pd.DataFrame:
    return export.pattern_table(dataset.store, choices.model, choices.names)
