"""What the dashboard and the report know of a figure, and the kinds of option that it can have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from decoded_app.charts.chart import Chart
from decoded_app.dataset import Dataset
from decoded_app.figures.stars import Choices, Stars


@dataclass(frozen=True)
class Number:
    """A whole number if its default is one."""

    name: str
    label: str
    default: float
    low: float
    high: float


@dataclass(frozen=True)
class OneOf:
    name: str
    label: str
    labels: Mapping[str, str] = field(hash=False)
    """By value; the first is the default."""

    @property
    def default(self) -> str:
        return next(iter(self.labels))


@dataclass(frozen=True)
class AnyColumn:
    """A column of the store, or "" for what `otherwise` names."""

    name: str
    label: str
    default: str = ""
    otherwise: str = ""


Option = Number | OneOf | AnyColumn


@dataclass(frozen=True)
class Figure:
    title: str
    draw: Callable[..., Chart]
    """Takes the stars, and each option by its name. An InputError says why there is no chart."""
    options: tuple[Option, ...] = ()
    about_fit_quality: bool = False
    """Such a figure ignores the chi^2 cut."""

    @property
    def key(self) -> str:
        return self.draw.__name__

    def values(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {option.name: chosen.get(option.name, option.default) for option in self.options}

    def chart(self, dataset: Dataset, choices: Choices, options: Mapping[str, Any]) -> Chart:
        chi2_max = inf if self.about_fit_quality else choices.chi2_max
        rows = dataset.rows(choices.n_channels, chi2_max, choices.selection)
        chart = self.draw(Stars(dataset, choices, rows), **self.values(options))
        if doubt := dataset.store.manifest.models[choices.n_channels].doubt:
            warning = f"These channels are not determined: {doubt}."
            return replace(chart, notes=[*chart.notes, warning])
        return chart


def figure(
    title: str, *options: Option, about_fit_quality: bool = False
) -> Callable[[Callable[..., Chart]], Figure]:
    return lambda draw: Figure(title, draw, options, about_fit_quality)
