"""The figures, by the question that they answer."""

from dataclasses import dataclass
from types import ModuleType

from decoded_app.figures import (
    catalogue,
    channels,
    compare,
    disc,
    failures,
    groups,
    guests,
    learn,
    models,
    residuals,
    sample,
    trends,
    trust,
)
from decoded_app.figures.figure import Figure


@dataclass(frozen=True)
class Page:
    question: str
    figures: tuple[Figure, ...]


_MODULES: dict[str, ModuleType] = {
    "Stars": catalogue,
    "Compare": compare,
    "Sample": sample,
    "Channels": channels,
    "Failures": failures,
    "Residuals": residuals,
    "Trends": trends,
    "Disc": disc,
    "Groups": groups,
    "Refit": models,
    "Trust": trust,
    "Your stars": guests,
    "Learn": learn,
}
PAGES = {name: Page(str(module.__doc__), module.FIGURES) for name, module in _MODULES.items()}
FIGURES = {figure.key: figure for page in PAGES.values() for figure in page.figures}
