"""Groups of stars with similar fractions, found by k-means without a random start."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.limits import MAX_GROUPS, MIN_GROUP_SIZE, MIN_GROUPS

_NEIGHBOURS = 24
_MAX_PASSES = 100
_MIN_GAIN = 1.5e-3

NO_GROUP = -1


@readable
@dataclass(frozen=True)
class Groups:
    """A division of the stars into groups.

    Attributes
    ----------
    labels : ndarray of int, shape (stars,)
        Each star's group, counted from 0, or -1 for none.
    """

    labels: Integers

    @cached_property
    def count(self) -> int:
        """The number of groups: k, or the number of distinct stars where that is smaller."""
        return int(self.labels.max(initial=NO_GROUP)) + 1

    @cached_property
    def _members(self) -> tuple[Integers, Integers]:
        order = np.argsort(self.labels.astype(np.int16), kind="stable")
        return order, np.searchsorted(self.labels[order], np.arange(self.count + 1))

    def sizes(self, members: Mask) -> Integers:
        """Count some of the stars in each group.

        Parameters
        ----------
        members : ndarray of bool, shape (stars,)
            The stars to include.

        Returns
        -------
        ndarray of int, shape (count,)
            How many of them each group has.
        """
        members = _mask(members, "members", len(self.labels))
        return np.bincount(self.labels[members] + 1, minlength=self.count + 1)[1:]

    def medians(self, values: Floats, members: Mask, least: int = MIN_GROUP_SIZE) -> Floats:
        """Find each group's median of one quantity.

        Parameters
        ----------
        values : ndarray, shape (stars,)
            The quantity, with NaN where it is missing.
        members : ndarray of bool, shape (stars,)
            The stars to include.
        least : int, optional
            The fewest members with a value that give a median.

        Returns
        -------
        ndarray, shape (count,)
            The medians, or NaN for a group with too few members.
        """
        # The kernel checks no bounds.
        values = _per_star(values, "values", len(self.labels))
        members = _mask(members, "members", len(self.labels))
        return _medians(values, members, *self._members, least)


def group_stars(fractions: Floats, k: int, among: Mask | None = None) -> Groups:
    """Divide stars into groups of similar fractions by k-means. The result is deterministic.

    Parameters
    ----------
    fractions : array_like, shape (stars, M)
        Each star's fractions. A star with NaN gets no group.
    k : int
        The number of groups, from 2 to 5,000.
    among : ndarray of bool, shape (stars,), optional
        The stars to group. The others get no group.

    Returns
    -------
    Groups
        Each star's group.
    """
    if not (isinstance(k, Integral) and MIN_GROUPS <= k <= MAX_GROUPS):
        raise InputError(f"k must be a whole number from {MIN_GROUPS} to {MAX_GROUPS:,}, not {k}")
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


def kmeans(points: Floats, k: int) -> Integers:
    """Label finite (n, dimensions) points from 0, with k labels if as many points are distinct.

    Splits the cell of largest variance until there are k, then moves single points to nearby
    centres by Hartigan's rule. Unlike Lloyd's steps, it never empties a group.
    """
    points = np.array(points, np.float32, order="C")
    order = np.arange(len(points))
    # Sorted by cell from here on, which keeps each pass's lookups in cache.
    labels, centres = _split(points, order, k)
    sizes = np.bincount(labels)
    near = np.tile(np.arange(min(_NEIGHBOURS, len(centres))), (len(centres), 1))
    # With few centres a pass is cheap and the start is poor, so they run on for longer.
    min_gain = _MIN_GAIN * min(1.0, len(centres) / 500)
    for _ in range(_MAX_PASSES):
        gaps = _update_neighbours(centres, near)
        inertia, gain = _move_points(points, labels, centres, sizes, near, gaps)
        if gain <= min_gain * inertia:
            break
    unsorted = np.empty_like(labels)
    unsorted[order] = labels
    return unsorted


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
def _split(points: Floats, order: Integers, k: int) -> tuple[Integers, Floats]:
    """Sort `points` and `order` into cells. Returns each point's cell and the cells' centres."""
    dimensions = points.shape[1]
    starts, stops = np.zeros(k, np.int64), np.zeros(k, np.int64)
    centres, scatters = np.zeros((k, dimensions)), np.zeros((k, dimensions, dimensions))
    inertias = np.zeros(k)
    stops[0] = len(points)
    inertias[0] = _moments(points, centres[0], scatters[0])
    n_cells = 1
    while n_cells < k:
        cell = int(inertias[:n_cells].argmax())
        if inertias[cell] <= 0:
            break
        start, stop = starts[cell], stops[cell]
        axis = _principal_axis(scatters[cell])
        middle = start + _partition(points[start:stop], order[start:stop], centres[cell], axis)
        if middle in (start, stop):
            inertias[cell] = 0
            continue
        stops[cell], starts[n_cells], stops[n_cells] = middle, middle, stop
        for half in (cell, n_cells):
            own = points[starts[half] : stops[half]]
            inertias[half] = _moments(own, centres[half], scatters[half])
        n_cells += 1
    labels = np.empty(len(points), np.int32)
    for cell in range(n_cells):
        labels[starts[cell] : stops[cell]] = cell
    return labels, centres[:n_cells]


@kernel
def _moments(points: Floats, centre: Floats, scatter: Floats) -> float:
    """Fill in the mean and the scatter matrix, and return the sum of squares."""
    inertia = 0.0
    for a in range(points.shape[1]):
        total = 0.0
        for i in range(len(points)):
            total += points[i, a]
        centre[a] = total / len(points)
        for b in range(a + 1):
            mean_a, mean_b, total = centre[a], centre[b], 0.0
            for i in range(len(points)):
                total += (points[i, a] - mean_a) * (points[i, b] - mean_b)
            scatter[a, b] = scatter[b, a] = total
        inertia += scatter[a, a]
    return inertia


@kernel
def _principal_axis(scatter: Floats) -> Floats:
    """Find the direction of largest scatter, by power iteration from the widest coordinate."""
    dimensions = len(scatter)
    widest = 0
    for a in range(dimensions):
        if scatter[a, a] > scatter[widest, widest]:
            widest = a
    axis = scatter[widest].copy()
    for _ in range(12):
        previous, axis = axis, np.zeros(dimensions)
        for a in range(dimensions):
            for b in range(dimensions):
                axis[a] += scatter[a, b] / scatter[widest, widest] * previous[b]
    return axis


@kernel
def _partition(points: Floats, order: Integers, centre: Floats, axis: Floats) -> int:
    """Move the points behind the plane through `centre` to the front, and count them."""
    front = 0
    for i in range(len(points)):
        height = 0.0
        # Swapping every time avoids a branch that cannot be predicted.
        for a in range(points.shape[1]):
            value = points[i, a]
            height += (value - centre[a]) * axis[a]
            points[i, a], points[front, a] = points[front, a], value
        order[i], order[front] = order[front], order[i]
        front += height < 0
    return front


@kernel
def _update_neighbours(centres: Floats, near: Integers) -> Floats:
    """Fill each row of `near` with that centre's nearest ones, and return their distances.

    For so few centres, trying every pair is as quick as SciPy's KD-tree, which is slow to import.
    """
    gaps, by_axis, squares = np.full(near.shape, np.inf), centres.T.copy(), np.empty(len(centres))
    for own in range(len(centres)):
        squares[:] = 0
        for a in range(len(by_axis)):
            for other in range(len(centres)):
                squares[other] += (by_axis[a, other] - by_axis[a, own]) ** 2
        reach = 0.0  # no new neighbour is farther than all the earlier ones
        for other in near[own]:
            reach = max(reach, squares[other])
        for other in range(len(centres)):
            if squares[other] <= reach and squares[other] < gaps[own, -1]:
                rank = near.shape[1] - 1
                while rank and gaps[own, rank - 1] > squares[other]:
                    gaps[own, rank], near[own, rank] = gaps[own, rank - 1], near[own, rank - 1]
                    rank -= 1
                gaps[own, rank], near[own, rank] = squares[other], other
    return np.sqrt(gaps)


@kernel
def _move_points(
    points: Floats, labels: Integers, centres: Floats, sizes: Integers, near: Integers, gaps: Floats
) -> tuple[float, float]:
    """Move each point to where it adds least inertia, and both centres with it.

    Returns the inertia, roughly, and how much the moves lowered it.
    """
    dimensions = points.shape[1]
    inertia, gain = 0.0, 0.0
    for i in range(len(points)):
        own = labels[i]
        if sizes[own] == 1:
            continue
        distance = 0.0
        for a in range(dimensions):
            distance += (points[i, a] - centres[own, a]) ** 2
        inertia += distance
        saving = distance * sizes[own] / (sizes[own] - 1)
        best, least = own, saving
        # A centre more than twice as far from the point's own is no closer to the point.
        reach = 2 * np.sqrt(least)
        for rank in range(near.shape[1]):
            if gaps[own, rank] >= reach:
                break
            other, distance = near[own, rank], 0.0
            if other == own:
                continue
            for a in range(dimensions):
                distance += (points[i, a] - centres[other, a]) ** 2
            if distance * sizes[other] < least * (sizes[other] + 1):
                best, least = other, distance * sizes[other] / (sizes[other] + 1)
        if best != own:
            gain += saving - least
            labels[i] = best
            sizes[own] -= 1
            sizes[best] += 1
            for a in range(dimensions):
                centres[own, a] -= (points[i, a] - centres[own, a]) / sizes[own]
                centres[best, a] += (points[i, a] - centres[best, a]) / sizes[best]
    return inertia, gain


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
