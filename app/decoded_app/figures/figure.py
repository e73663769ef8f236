"""What the dashboard and the report know of a figure, and the kinds of option that it can have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from decoded_app.charts.chart import Chart
from decoded_app.dataset import Dataset, Work
from decoded_app.figures.counts import with_differences
from decoded_app.figures.stars import Stars
from decoded_app.state.snapshot import Snapshot
from nmf_core.parallel import Progress, silent


@dataclass(frozen=True)
class Number:
    """A whole number if its default is one."""

    name: str
    label: str
    default: float
    low: float
    high: float

    def accepts(self, value: object) -> bool:
        kinds = int if isinstance(self.default, int) else (int, float)
        return isinstance(value, kinds) and self.low <= value <= self.high


@dataclass(frozen=True)
class OneOf:
    name: str
    label: str
    labels: Mapping[str, str] = field(hash=False)
    """By value; the first is the default."""

    @property
    def default(self) -> str:
        return next(iter(self.labels))

    def accepts(self, value: object) -> bool:
        return value in self.labels


@dataclass(frozen=True)
class Words:
    name: str
    label: str
    otherwise: str = ""
    """What the empty text stands for."""
    default: str = ""

    def accepts(self, value: object) -> bool:
        return isinstance(value, str)


class AnyColumn(Words):
    """The name of a column."""


class AnySubset(Words):
    """The name of one of the visitor's subsets."""


class AnyModel(Words):
    """An M, or the name of a refit."""

    def accepts(self, value: object) -> bool:
        return isinstance(value, int | str)


@dataclass(frozen=True)
class Hidden:
    """Set by clicks on the figure itself."""

    name: str
    default: int | str

    def accepts(self, value: object) -> bool:
        return isinstance(value, type(self.default))


Visible = Number | OneOf | Words
Option = Visible | Hidden


@dataclass(frozen=True)
class Figure:
    title: str
    draw: Callable[..., Chart]
    """Takes the stars, and each option by its name. An InputError says why there is no chart."""
    options: tuple[Option, ...] = ()
    about_fit_quality: bool = False
    """Such a figure ignores the chi^2 cut."""
    fits_again: bool = False
    """Such a figure takes turns with other visitors' fits."""

    @property
    def key(self) -> str:
        return self.draw.__name__

    def values(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {option.name: chosen.get(option.name, option.default) for option in self.options}

    def chart(
        self,
        dataset: Dataset,
        choices: Snapshot,
        options: Mapping[str, Any],
        progress: Progress = silent,
        allow_draft: bool = False,
    ) -> Chart:
        """Draw the figure from the chosen stars, with notes on how far it can be trusted."""
        chi2_max = inf if self.about_fit_quality else choices.chi2_max
        rows = dataset.rows(choices.model, chi2_max, choices.selection)
        stars = Stars(dataset, choices, rows, progress, allow_draft)
        work: tuple[Work, int] = ("fit", len(dataset)) if self.fits_again else ("figure", len(rows))
        with dataset.turn(*work, progress):
            chart = with_differences(self.draw(stars, **self.values(options)), stars)
        if stars.put_off and not allow_draft:
            for model in stars.put_off:  # outside the turn, as they can take half a minute
                dataset.bands(model, progress)
            return self.chart(dataset, choices, options, progress)
        if stars.put_off:
            chart = replace(chart, is_draft=True, notes=[*chart.notes, "The bands are on the way."])
        return chart.with_doubt(dataset.store.summary(choices.model).doubt)


def figure(
    title: str, *options: Option, about_fit_quality: bool = False, fits_again: bool = False
) -> Callable[[Callable[..., Chart]], Figure]:
    return lambda draw: Figure(title, draw, options, about_fit_quality, fits_again)
