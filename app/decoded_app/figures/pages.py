"""The figures, by the question that they answer."""

from dataclasses import dataclass
from types import ModuleType

from decoded_app.figures import channels, disc, failures, groups, residuals, sample, trends
from decoded_app.figures.figure import Figure


@dataclass(frozen=True)
class Page:
    question: str
    figures: tuple[Figure, ...]


_MODULES: dict[str, ModuleType] = {
    "Sample": sample,
    "Channels": channels,
    "Failures": failures,
    "Residuals": residuals,
    "Trends": trends,
    "Disc": disc,
    "Groups": groups,
}
PAGES = {name: Page(str(module.__doc__), module.FIGURES) for name, module in _MODULES.items()}
FIGURES = {figure.key: figure for page in PAGES.values() for figure in page.figures}
