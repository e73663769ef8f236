"""The samples and the numbers that Ness et al. (2026) publish."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Mask
from nmf_core.display import readable
from nmf_core.errors import InputError


@dataclass(frozen=True)
class Condition:
    """A strict limit on a column, or on its ratio to another.

    Parameters
    ----------
    column : str
        The column's name.
    relation : {"<", ">"}
        The side of the limit on which a star passes.
    limit : float
        The limit, in the column's unit or as a ratio.
    over : str, optional
        A column by which the first is divided.
    """

    column: str
    relation: Literal["<", ">"]
    limit: float
    over: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that the condition reads."""
        return (self.column,) if self.over is None else (self.column, self.over)

    def __str__(self) -> str:
        return f"{' / '.join(self.columns)} {self.relation} {self.limit:g}"

    def holds(self, values: Floats, divisor: Floats | None = None) -> Mask:
        """Test each star.

        Parameters
        ----------
        values : ndarray, shape (stars,)
            The values of `column`.
        divisor : ndarray, shape (stars,), optional
            The values of `over`.

        Returns
        -------
        ndarray of bool, shape (stars,)
            The stars that pass. A missing value fails, and so does a divisor that is not positive.
        """
        if divisor is not None:
            with np.errstate(invalid="ignore", over="ignore"):
                values = values / np.where(divisor > 0, divisor, np.nan)
        met = values < self.limit if self.relation == "<" else values > self.limit
        return met & np.isfinite(values)


@readable
@dataclass(frozen=True)
class SampleMask:
    """The stars of one of the papers' samples.

    Attributes
    ----------
    mask : ndarray of bool, shape (stars,)
        The stars that pass every condition that could be applied.
    skipped : tuple of Condition
        The conditions on a column that is absent or empty.
    steps : DataFrame
        A row for each condition: `condition`, the `stars` left after it, and whether it was
        `skipped`.
    """

    mask: Mask
    skipped: tuple[Condition, ...]
    steps: pd.DataFrame


@dataclass(frozen=True)
class Sample:
    """The definition of one of the papers' samples.

    Attributes
    ----------
    name : str
        Its title.
    figures : tuple of str
        The figures that use it, such as "II.1" for Figure 1 of Paper II.
    description : str
        Its conditions in words.
    conditions : tuple of Condition
        The conditions that its stars meet.
    """

    name: str
    figures: tuple[str, ...]
    description: str
    conditions: tuple[Condition, ...]

    def select(self, column: Callable[[str], Floats]) -> SampleMask:
        """Apply the sample's conditions.

        Parameters
        ----------
        column : callable
            Returns a column by its name, as `Store.column` does, and raises KeyError or InputError
            if there is none.

        Returns
        -------
        SampleMask
            The stars that pass, and the count after each condition.
        """
        names = {name for condition in self.conditions for name in condition.columns}
        columns = {name: found for name in names if (found := _look_up(column, name)) is not None}
        if not columns:
            raise InputError(
                f"None of the columns that define the sample '{self.name}' is present."
            )
        mask = np.ones(len(next(iter(columns.values()))), np.bool_)
        filled = {name for name, values in columns.items() if np.isfinite(values).any()}
        skipped, steps = [], []
        for condition in self.conditions:
            if filled.issuperset(condition.columns):
                mask &= condition.holds(*(columns[name] for name in condition.columns))
            else:
                skipped.append(condition)
            steps.append((str(condition), np.count_nonzero(mask), condition in skipped))
        table = pd.DataFrame(steps, columns=["condition", "stars", "skipped"])
        return SampleMask(mask, tuple(skipped), table)


def _look_up(column: Callable[[str], Floats], name: str) -> Floats | None:
    try:
        return np.asarray(column(name))
    except (KeyError, InputError):
        return None


_WELL_FITTED = Condition("chi2_red", "<", 5)
_GOOD_PARALLAX = Condition("e_parallax", "<", 0.2, over="parallax")


def _analysis_cuts(height: float) -> tuple[Condition, ...]:
    return (
        Condition("R", "<", 20),
        Condition("abs_z", "<", height),
        Condition("L_z", ">", -10_000),
        Condition("L_z", "<", 10_000),
        Condition("age", ">", 0),
        _GOOD_PARALLAX,
        _WELL_FITTED,
    )


SAMPLES = {
    "analysis": Sample(
        "Paper II analysis sample",
        ("II.1", "II.3", "II.4", "II.5", "II.6", "II.7", "II.9"),
        "Well-fitted disc stars with an age and a parallax better than 20%",
        _analysis_cuts(5),
    ),
    "face_on": Sample(
        "Paper II face-on sample",
        ("II.1",),
        "The analysis sample within 1.5 kpc of the plane",
        _analysis_cuts(1.5),
    ),
    "radial": Sample(
        "Paper II radial sample",
        ("II.2", "II.12"),
        "The analysis sample within 3 kpc of the plane",
        _analysis_cuts(3),
    ),
    "best_fitted": Sample(
        "Paper I best fits",
        ("I.6",),
        "Stars with reduced χ² below 2, from which the examples are drawn",
        (Condition("chi2_red", "<", 2),),
    ),
    "circularity": Sample(
        "Paper I circularity sample",
        ("I.9",),
        "Stars within 5 kpc of the plane with a distance better than 30%, however well fitted",
        (Condition("e_distance", "<", 0.3, over="distance"), Condition("abs_z", "<", 5)),
    ),
    "well_fitted": Sample(
        "Paper I well-fitted sample",
        ("I.12", "I.13", "I.14"),
        "Stars with reduced χ² below 5",
        (_WELL_FITTED,),
    ),
    "vertical": Sample(
        "Paper I vertical sample",
        ("I.15",),
        "Well-fitted stars at 6-11 kpc, within 1 kpc of the plane, with a parallax better than 20%",
        (
            Condition("abs_z", "<", 1),
            Condition("R", ">", 6),
            Condition("R", "<", 11),
            _GOOD_PARALLAX,
            _WELL_FITTED,
        ),
    ),
}
"""The papers' samples, by key. A figure that no sample lists uses every star."""


@dataclass(frozen=True)
class Published:
    """A number that one of the papers reports.

    Attributes
    ----------
    key : str
        The quantity's key, which is the same in both papers.
    paper : {"I", "II"}
        The paper.
    section : str
        The section or figure that gives it.
    quantity : str
        What it measures.
    value : float
        The number.
    unit : str
        Its unit. Shares are given in "%".
    note : str
        A qualification, or another value that the paper gives.
    """

    key: str
    paper: Literal["I", "II"]
    section: str
    quantity: str
    value: float
    unit: str = ""
    note: str = ""


PUBLISHED = (
    Published("stars", "I", "2", "Stars", 70_057),
    Published("stars", "II", "2.1", "Stars", 199_290),
    Published("elements", "I", "2", "Elements", 16),
    Published("elements", "II", "2.1", "Elements", 16),
    Published("analysis_stars", "II", "3.1", "Stars in the analysis sample", 169_443),
    Published("face_on_stars", "II", "Figure 1", "Stars in the face-on sample", 160_519),
    Published("circularity_stars", "I", "4.2", "Stars in the circularity sample", 65_313),
    Published("well_fitted_stars", "I", "4.3.1", "Stars with reduced χ² < 5", 65_580),
    Published("vertical_stars", "I", "4.5", "Stars in the vertical sample", 44_473),
    Published("chi2_mode", "I", "3.3", "Mode of reduced χ²", 1.0),
    Published("chi2_mode", "II", "2.2", "Mode of reduced χ²", 1.2),
    Published("below_2", "I", "3.3", "Reduced χ² < 2", 58, "%"),
    Published("below_3", "I", "3.3", "Reduced χ² < 3", 80, "%"),
    Published("below_3", "II", "2.2", "Reduced χ² < 3", 75, "%"),
    Published("below_5", "I", "4.2", "Reduced χ² < 5", 95, "%", "Figures 13 and 14 say 90%"),
    Published("below_5", "II", "2.2", "Reduced χ² < 5", 90, "%"),
    Published("metal_poor_failures", "I", "Figure 10", "Failures at [Fe/H] < -0.6", 30, "%"),
    Published("metal_rich_failures", "I", "Figure 10", "Failures at [Fe/H] > 0.3", 30, "%"),
    Published("low_L_z_failures", "I", "4.2", "Failures at L_z < 1000", 15, "%"),
    Published("eccentric_failures", "I", "Figure 10", "Failures at L_z < 1000, e > 0.5", 45, "%"),
    Published("crossover_mg_fe", "I", "4.3.1", "Prompt/delayed crossover in [Mg/Fe]", 0.05, "dex"),
    Published("crossover_age", "I", "4.3.1", "Prompt/delayed crossover in age", 3, "Gyr"),
    Published("prompt_dominant", "I", "4.4", "Stars dominated by an SN II channel", 60, "%"),
    Published("alpha_valley", "I", "5.2", "[Mg/Fe] of the α valley", 0.2, "dex"),
    Published("best_radial_modes", "II", "3.1.1", "Radial modes up to which AIC and BIC fall", 9),
    Published("transition_age", "II", "3.1.2", "Transition age", 6, "Gyr", "In the lowest |z| bin"),
    Published("groups", "II", "3.2.1", "Groups of ten or more stars, of 1,500", 1497),
    Published("group_size", "II", "3.2", "Mean stars in a group", 112),
    Published("group_size_scatter", "II", "3.2", "Standard deviation of group sizes", 50),
    Published("mono_age_share", "II", "3.3", "Groups with no measurable age spread", 48, "%"),
    Published(
        "age_dispersion", "II", "3.3", "Median intrinsic age spread of the other groups", 0.8,
        "Gyr", "Section 4 says 0.9 Gyr",
    ),
    Published("low_alpha_stars", "II", "Figure 8", "Low-α stars", 137_624),
    Published("high_alpha_stars", "II", "Figure 8", "High-α stars", 61_666),
)  # fmt: skip
"""The papers' headline numbers. They describe DR19 and enter no computation."""


def published_values(key: str) -> dict[str, Published]:
    """Look up what the papers report for one quantity.

    Parameters
    ----------
    key : str
        The key of an entry of `PUBLISHED`.

    Returns
    -------
    dict of Published
        The entries, keyed by paper: "I", "II" or both.

    Raises
    ------
    KeyError
        If neither paper reports it.
    """
    found: dict[str, Published] = {entry.paper: entry for entry in PUBLISHED if entry.key == key}
    if not found:
        raise KeyError(key)
    return found
