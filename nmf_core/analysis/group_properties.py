"""Each group's medians, and the spread of its members beyond their errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.ages import AGE_LIMITS, age_window
from nmf_core.analysis.bins import moments
from nmf_core.analysis.dispersion import Noise, dispersion_columns, noise_variance
from nmf_core.analysis.inputs import Table, floats, named
from nmf_core.analysis.members import Members
from nmf_core.limits import LEAST_MEMBERS


@dataclass(frozen=True)
class MonoAge:
    share: float
    """Of groups whose age spread is unresolved. Truly mono-age groups give about a half."""
    median_dispersion: float | None
    """Of the other groups, in Gyr."""
    groups: pd.DataFrame
    """`group_dispersions` of the ages."""


def group_medians(
    labels: ArrayLike,
    coordinates: Table,
    carried: Table | None = None,
    *,
    least: int = LEAST_MEMBERS,
) -> pd.DataFrame:
    """Columns group, stars, and the median of each column over members with every coordinate.

    A `carried` column, such as a colour, costs no member or group: its median may be NaN.
    """
    columns = named(coordinates)
    members = Members(labels, list(columns.values()), least)
    # A coordinate may be carried as well, but no other column may take its name.
    others = {
        name: column
        for name, column in named(carried).items()
        if name not in columns or not _same(column, columns[name])
    }
    return members.table(members.medians(columns), members.medians(others))


def group_dispersions(
    labels: ArrayLike,
    values: ArrayLike,
    errors: ArrayLike,
    age: ArrayLike,
    carried: Table | None = None,
    *,
    noise: Noise = "mean_square",
    least: int = LEAST_MEMBERS,
    age_limits: tuple[float, float] = AGE_LIMITS,
) -> pd.DataFrame:
    """The intrinsic dispersion of `values` in each group, beside its mean age.

    Columns group, stars, age, the mean of each `carried` column, scatter, noise, excess_variance,
    resolved, intrinsic.
    """
    sigma = floats(errors)
    sigma[sigma < 0] = np.nan
    members = Members(labels, [values, sigma, age_window(age, age_limits).age], max(least, 2))
    column, sigma, ages = members.columns
    variance = moments(members.index, column, len(members)).variance
    explained = noise_variance(members.index, sigma, len(members), noise)
    others = {k: v for k, v in named(carried).items() if k != "age" or not _same(v, age)}
    return members.table(
        members.means({"age": ages}), members.means(others), dispersion_columns(variance, explained)
    )


def mono_age(
    labels: ArrayLike,
    age: ArrayLike,
    e_age: ArrayLike,
    *,
    noise: Noise = "mean_square",
    least: int = LEAST_MEMBERS,
    age_limits: tuple[float, float] = AGE_LIMITS,
) -> MonoAge:
    """The share of groups whose ages scatter by no more than their errors."""
    groups = group_dispersions(
        labels, age, e_age, age, noise=noise, least=least, age_limits=age_limits
    )
    resolved = groups["intrinsic"][groups["resolved"]].to_numpy(np.float64)
    median = float(np.median(resolved)) if len(resolved) else None
    return MonoAge(1 - len(resolved) / len(groups), median, groups)


def _same(first: ArrayLike, second: ArrayLike) -> bool:
    return np.array_equal(floats(first), floats(second), equal_nan=True)
