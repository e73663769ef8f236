"""Binning stars by their fractions, and each bin's medians."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel
from nmf_core.errors import InputError
from nmf_core.grouping.kmeans import kmeans
from nmf_core.limits import FEWEST_GROUPS, LEAST_MEMBERS, MOST_GROUPS

NO_GROUP = -1


@dataclass(frozen=True)
class Groups:
    labels: Integers
    """Each star's group, from 0, or NO_GROUP."""

    @cached_property
    def count(self) -> int:
        """k, or the number of distinct stars where that is smaller."""
        return int(self.labels.max(initial=NO_GROUP)) + 1

    @cached_property
    def _members(self) -> tuple[Integers, Integers]:
        order = np.argsort(self.labels.astype(np.int16), kind="stable")
        return order, np.searchsorted(self.labels[order], np.arange(self.count + 1))

    def sizes(self, members: Mask) -> Integers:
        """How many of `members` each group has."""
        members = _mask(members, "members", len(self.labels))
        return np.bincount(self.labels[members] + 1, minlength=self.count + 1)[1:]

    def medians(self, values: Floats, members: Mask, least: int = LEAST_MEMBERS) -> Floats:
        """Each group's median over `members`; NaN where fewer than `least` have a value."""
        # The kernel checks no bounds.
        values = _per_star(values, "values", len(self.labels))
        members = _mask(members, "members", len(self.labels))
        return _medians(values, members, *self._members, least)


def group_stars(fractions: Floats, k: int, among: Mask | None = None) -> Groups:
    """k-means on the (stars, M) fractions. Stars not `among` those, or with NaN, get no group."""
    if not (isinstance(k, Integral) and FEWEST_GROUPS <= k <= MOST_GROUPS):
        raise InputError(
            f"k must be a whole number from {FEWEST_GROUPS} to {MOST_GROUPS:,}, not {k}"
        )
    fractions = np.asarray(fractions)
    if fractions.ndim != 2 or not fractions.shape[1]:
        raise InputError(f"fractions must be stars by channels, but the shape is {fractions.shape}")
    usable = np.isfinite(fractions.sum(axis=1))
    if among is not None:
        usable &= _mask(among, "among", len(fractions))
    labels = np.full(len(fractions), NO_GROUP, np.int32)
    if usable.any():
        labels[usable] = kmeans(fractions.compress(usable, axis=0), int(k))
    return Groups(labels)


def _per_star(data: Any, name: str, n_stars: int) -> NDArray[Any]:
    array = np.asarray(data)
    if array.shape != (n_stars,):
        raise InputError(f"{name} must have one entry for each of the {n_stars:,} stars")
    return array


def _mask(data: Any, name: str, n_stars: int) -> Mask:
    mask = _per_star(data, name, n_stars)
    if mask.dtype != np.bool_:
        raise InputError(f"{name} must be true or false for each star, not {mask.dtype}")
    return mask


@kernel
def _medians(
    values: Floats, members: Mask, order: Integers, bounds: Integers, least: int
) -> Floats:
    medians = np.full(len(bounds) - 1, np.nan)
    for group in range(len(medians)):
        found, count = np.empty(bounds[group + 1] - bounds[group]), 0
        for star in order[bounds[group] : bounds[group + 1]]:
            found[count] = values[star]
            count += members[star] & np.isfinite(values[star])
        if count >= max(least, 1):
            medians[group] = np.median(found[:count])
    return medians
