"""The definition of a figure, and the options that figures have."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import inf
from typing import Any

import param

from decoded_app.charts.chart import Chart
from decoded_app.charts.layers import fading_notes
from decoded_app.charts.table_view import Arrangement
from decoded_app.dataset import Work
from decoded_app.figures.figure_stars import Stars, flag_unrepresentative
from decoded_app.state.snapshot import Snapshot
from nmf_core.analysis import AGE_LIMITS
from nmf_core.analysis.age_transition import DEFAULT_TRANSITION
from nmf_core.analysis.alpha_sequences import DEFAULT_ALPHA_LINE
from nmf_core.analysis.fit_quality import BANDWIDTH, METAL_POOR, METAL_RICH
from nmf_core.analysis.group_statistics import PATH_SMOOTHING, STARS_PER_POINT
from nmf_core.analysis.maps import MIN_STARS_PER_CELL
from nmf_core.analysis.mean_trends import SMOOTHING, STARS_PER_BIN
from nmf_core.analysis.radial import PAPERS_MODE_COUNT, SEPARATE, SHARED
from nmf_core.errors import InputError
from nmf_core.limits import MIN_GROUP_SIZE
from nmf_core.parallel import Progress, silent
from nmf_core.trust.budget import EXTRA_ERROR, ZERO_POINT

MAX_MODES = 9


@dataclass(frozen=True, eq=False)
class Figure:
    """A function from stars to a chart, as the dashboard, the notebook and the report use it."""

    key: str
    """Saved views, scripts and file names hold it, so it never changes."""
    title: str
    draw: Callable[..., Chart]
    """Takes the stars, then some of the `FigureOptions`. An InputError says why there is none."""
    about_fit_quality: bool = False
    """Whether the figure ignores the χ² cut."""
    work: Work | None = "figure"
    """The kind of work whose limit the figure waits for; None if it does its own waiting."""
    uses_channels: bool = True
    """Whether a doubt about the channels bears on the figure."""

    @cached_property
    def options(self) -> dict[str, "param.Parameter[Any]"]:
        """The figure's options by name, in the order in which `draw` takes them."""
        _, *names = inspect.signature(self.draw).parameters
        return {name: FigureOptions.param[name] for name in names}

    @property
    def uses_groups(self) -> bool:
        """Whether the figure depends on k."""
        return "members" in self.options

    def values(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Return each option's chosen value, or its default if that is missing or invalid."""
        return {
            name: chosen[name] if name in chosen and _is_valid(name, chosen[name]) else own.default
            for name, own in self.options.items()
        }

    def check(self, chosen: Mapping[str, Any]) -> None:
        """Raise an InputError for an option that the figure lacks, or for an invalid value."""
        for name, value in chosen.items():
            if name not in self.options or not _is_valid(name, value):
                known = "; ".join(map(_describe, self.options.values())) or "none"
                raise InputError(f"{name}={value!r} is no option of {self.key}, which has {known}.")

    def chart(
        self,
        choices: Snapshot,
        options: Mapping[str, Any],
        progress: Progress = silent,
        allow_draft: bool = False,
    ) -> Chart:
        """Draw the figure from the chosen stars, with notes on how far it can be trusted.

        With `allow_draft`, a figure may leave out a slow part and set `Chart.is_draft`. The caller
        then asks again without it.
        """
        dataset = choices.dataset
        chi2_max = inf if self.about_fit_quality else choices.chi2_max
        rows = dataset.rows(choices.model, chi2_max, choices.selection)
        stars = Stars(choices, rows, progress, allow_draft)
        size = len(dataset) if self.work == "fit" else len(rows)
        with dataset.reserve(self.work, size, progress) if self.work else nullcontext():
            chart = flag_unrepresentative(self.draw(stars, **self.values(options)), stars)
        chart = replace(chart, notes=[*chart.notes, *fading_notes(chart.plots)])
        doubt = dataset.store.summary(choices.model).doubt
        return chart.with_doubt(doubt if self.uses_channels else None)


def figure(
    key: str,
    title: str,
    about_fit_quality: bool = False,
    work: Work | None = "figure",
    uses_channels: bool = True,
) -> Callable[[Callable[..., Chart]], Figure]:
    """Return a decorator that turns a drawing function into a `Figure`."""
    return lambda draw: Figure(key, title, draw, about_fit_quality, work, uses_channels)


class NameOption(param.ClassSelector):
    """The name of something whose choices depend on the store and the visitor.

    `placeholder` is the label of the empty name, which is not on offer without one.
    """

    __slots__ = ["placeholder"]
    _types: tuple[type, ...] = (str,)

    def __init__(self, label: str, placeholder: str = "", default: str = "") -> None:
        super().__init__(default=default, class_=self._types, label=label)
        self.placeholder = placeholder


class ColumnOption(NameOption):
    """The name of a column."""


class ColumnsOption(ColumnOption):
    """The names of any number of columns, one to a line."""


class SubsetOption(NameOption):
    """The name of one of the visitor's subsets."""


class ElementOption(NameOption):
    """The symbol of one of the store's elements."""


class ModelOption(NameOption):
    """An M, or the name of a refit."""

    _types = (int, str)


def _choice(label: str, values: dict[str, str]) -> "param.Selector[str]":
    """Make an option from values by their labels. The first is the default."""
    return param.Selector(objects=values, label=label)


class FigureOptions(param.Parameterized):
    """Every option of the figures.

    A figure has those that its function takes as arguments, and the figures of one page share their
    values. Saved views and scripts hold the names, so they never change.
    """

    # Shared by several pages
    per_bin = param.Integer(STARS_PER_BIN, bounds=(5, 1_000_000), label="Stars per bin")
    smooth = param.Number(SMOOTHING, bounds=(0, 50), label="Smoothing (bins)")
    least = param.Integer(MIN_STARS_PER_CELL, bounds=(1, 10_000), label="Fewest stars in a cell")
    oldest = param.Number(AGE_LIMITS[1], bounds=(1, 100), label="Greatest age (Gyr)")
    seed = param.Integer(0, bounds=(0, 1_000_000), label="Seed")

    # Stars. A negative precedence hides an option that is set by clicks on the figure.
    also_list = param.String(precedence=-1)
    not_listed = param.String(precedence=-1)
    sort = param.String(precedence=-1)
    descending = param.Integer(0, precedence=-1)
    table_page = param.Integer(0, precedence=-1)
    star = param.Integer(-1, precedence=-1)

    # Unusual and Twins
    element = ElementOption("Element", "Any")
    direction = _choice("Sign", {"Either": "either", "Too high": "high", "Too low": "low"})
    cluster = SubsetOption("Cluster", "The selection")

    # Compare and Sample
    first = SubsetOption("These stars", "The selection")
    second = SubsetOption("Against", "All other stars")
    control = _choice("Control", {"All of them": "all", "Matched in [Fe/H], [Mg/Fe]": "matched"})
    also_compare = ColumnsOption("Also compare (add or remove)", "No other columns")
    histogram_of = ColumnOption("Column", "The usual ones")

    # Channels
    chi2_bandwidth = param.Number(BANDWIDTH, bounds=(0.01, 2), label="Kernel width in ln χ²")
    residual_noise = _choice(
        "Noise to subtract",
        {"mean σ² (1 − leverage)": "leverage", "(mean σ)², as in the papers": "papers"},
    )
    examples = param.Integer(6, bounds=(1, 16), label="Stars")
    example_chi2 = param.Number(2.0, bounds=(0.1, 10_000), label="With reduced χ² below")

    # Failures and Residuals
    rate_against = ColumnOption("Against", default="fe_h")
    chi2_good = param.Number(3.0, bounds=(0.1, 10_000), label="Well fitted: χ² below")
    low_L_z = param.Number(1000.0, bounds=(-10_000, 10_000), label="Low L_z: below (kpc km/s)")
    high_ecc = param.Number(0.5, bounds=(0, 1), label="Eccentric: above")
    metal_poor = param.Number(METAL_POOR, bounds=(-5, 2), label="Metal-poor: [Fe/H] below")
    metal_rich = param.Number(METAL_RICH, bounds=(-5, 2), label="Metal-rich: [Fe/H] above")
    residual_scale = _choice("Colour scale", {"One per element": "own", "Shared": "shared"})

    # Trends
    against = ColumnOption("Against", "The papers' choice")
    planes = _choice(
        "Planes",
        {
            "Position and abundance": "sections",
            "Face-on and edge-on": "disc",
            "Face-on": "face_on",
            "Edge-on": "edge_on",
            "Actions": "actions",
        },
    )
    age_kernel = param.Number(
        DEFAULT_TRANSITION.bandwidth, bounds=(0.1, 5), label="Slope's kernel (Gyr)"
    )
    planted = param.Number(8.0, bounds=(0.1, 100), label="Plant a step at (Gyr)")

    # Disc
    vertical_height = param.Number(1.0, bounds=(0.01, 1000), label="|z| below (kpc)")
    inner_radius = param.Number(6.0, bounds=(0, 1000), label="R above (kpc)")
    outer_radius = param.Number(11.0, bounds=(0, 1000), label="R below (kpc)")
    n_modes = param.Integer(PAPERS_MODE_COUNT, bounds=(1, MAX_MODES), label="Modes, D")
    radial_bin = param.Number(0.5, bounds=(0.1, 5), label="Bin width (kpc)")
    radial_height = param.Number(3.0, bounds=(0.01, 1000), label="|z| below (kpc)")
    basis = _choice("Basis drawn", {"One for all channels": SHARED, "One per channel": SEPARATE})

    # Groups
    members = param.Integer(MIN_GROUP_SIZE, bounds=(2, 100_000), label="Fewest stars in a group")
    medians_by = ColumnOption("Colour by", "Every channel", default="f1")
    groups_by = ColumnOption("Colour by", default="f1")
    noise = _choice(
        "Noise to subtract",
        {"mean σ²": "mean_square", "(mean σ)², as in the papers": "squared_mean"},
    )
    per_point = param.Integer(STARS_PER_POINT, bounds=(1, 10_000), label="Stars per point")
    path_smooth = param.Number(PATH_SMOOTHING, bounds=(0, 50), label="Smoothing (points)")
    null = _choice("Shuffle the labels", {"Over all stars": "all", "Within 1 Gyr bins": "age"})
    alpha_level = param.Number(
        DEFAULT_ALPHA_LINE.level, bounds=(-2, 2), label="α line: [Mg/Fe] at [Fe/H] ≥ 0"
    )
    alpha_slope = param.Number(
        DEFAULT_ALPHA_LINE.slope, bounds=(-2, 2), label="α line: slope at [Fe/H] < 0"
    )

    # Verdict
    zero_point = param.Number(ZERO_POINT, bounds=(0.001, 1), label="Zero points off by (dex)")
    added_error = param.Number(EXTRA_ERROR, bounds=(0.001, 1), label="Errors lack (dex)")

    # Refit
    other_model = ModelOption("Compare with")
    train = SubsetOption("Train on", "The selection")
    test = SubsetOption("Test on", "All other stars")


def arrangement_keys(table: str) -> dict[str, str]:
    """Return the key in a view's options of each field of a table's `Arrangement`.

    `table` is the key of the figure that has the table. That of the stars has the plain names.
    """
    prefix = "" if table == "table" else f"{table}."
    return {field.name: prefix + field.name for field in fields(Arrangement)}


def read_arrangement(options: Mapping[str, Any], table: str) -> Arrangement:
    """Return how a table is arranged in a view's options, ignoring invalid values."""
    saved = {name: options[key] for name, key in arrangement_keys(table).items() if key in options}
    return Arrangement(**{name: value for name, value in saved.items() if _is_valid(name, value)})


def _is_valid(name: str, value: object) -> bool:
    try:
        FigureOptions(**{name: value})
    except ValueError:
        return False
    return not callable(value)  # param takes a function for a number that changes


def _describe(option: "param.Parameter[Any]") -> str:
    """Write an option's name with the values that it takes."""
    if isinstance(option, param.Selector):
        return f"{option.name} ({' or '.join(map(repr, option.objects))})"
    if isinstance(option, param.Number) and option.bounds:
        kind = "a whole number" if isinstance(option, param.Integer) else "a number"
        return "{} ({} from {:,} to {:,})".format(option.name, kind, *option.bounds)
    return str(option.name)
