"""k-means for many centres in few dimensions, with no random start."""

import numpy as np
from scipy.spatial import KDTree

from nmf_core.arrays import Floats, Integers
from nmf_core.compiled import kernel

_NEIGHBOURS = 24
_MOST_PASSES = 100
_LEAST_GAIN = 1.5e-3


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
    ranks = np.arange(1, min(_NEIGHBOURS, len(centres)) + 1)
    # With few centres a pass is cheap and the start is poor, so they run on for longer.
    least_gain = _LEAST_GAIN * min(1.0, len(centres) / 500)
    for _ in range(_MOST_PASSES):
        gaps, near = KDTree(centres).query(centres, ranks)
        inertia, gain = _move_points(points, labels, centres, sizes, near, gaps)
        if gain <= least_gain * inertia:
            break
    unsorted = np.empty_like(labels)
    unsorted[order] = labels
    return unsorted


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
    """Power iteration from the widest coordinate."""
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
