"""k-means for many centres in few dimensions, with no random start."""

import numpy as np
from scipy.spatial import KDTree

from nmf_core.arrays import Floats, Integers
from nmf_core.compiled import kernel
from nmf_core.parallel import chunks, thread_map

_NEIGHBOURS = 24
_MOST_STEPS = 100
_LEAST_GAIN = 1.5e-3
_POINTS_PER_TASK = 16_384


def kmeans(points: Floats, k: int) -> Integers:
    """Label finite (n, dimensions) points from 0, with k labels if as many points are distinct.

    Splits the cell of largest variance until there are k, then takes Lloyd steps in which each
    point looks only at the centres near its own.
    """
    points = np.array(points, np.float32, order="C")
    order = np.arange(len(points))
    # Sorted by cell from here on, which keeps each step's lookups in cache.
    labels, centres = _split(points, order, k)
    parts = chunks(len(points), max(_POINTS_PER_TASK, len(points) // 16))
    ranks = np.arange(1, min(_NEIGHBOURS, len(centres)) + 1)
    # With few centres a step is cheap and the start is poor, so they run on for longer.
    least_gain = _LEAST_GAIN * min(1.0, len(centres) / 500)

    def lloyd_step() -> tuple[float, Floats]:
        gaps, near = KDTree(centres).query(centres, ranks)
        results = thread_map(lambda s: _reassign(points[s], labels[s], centres, near, gaps), parts)
        return sum(inertia for inertia, _ in results), np.sum([s for _, s in results], axis=0)

    previous = np.inf
    for _ in range(_MOST_STEPS):
        before = labels.copy()
        inertia, sums = lloyd_step()
        if not sums[:, -1].all():
            labels = before  # a step that empties a group would leave fewer than k
            break
        centres = sums[:, :-1] / sums[:, -1:]
        if inertia >= previous * (1 - least_gain):
            break
        previous = inertia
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
def _reassign(
    points: Floats, labels: Integers, centres: Floats, near: Integers, gaps: Floats
) -> tuple[float, Floats]:
    """Move each point to its closest centre. Returns the inertia, and sums with counts last."""
    dimensions = points.shape[1]
    sums = np.zeros((len(centres), dimensions + 1))
    inertia = 0.0
    for i in range(len(points)):
        own = labels[i]
        best, least = own, 0.0
        for a in range(dimensions):
            least += (points[i, a] - centres[own, a]) ** 2
        # A centre more than twice as far from the point's own cannot be closer to the point.
        reach = 2 * np.sqrt(least)
        for rank in range(1, near.shape[1]):
            if gaps[own, rank] >= reach:
                break
            other, distance = near[own, rank], 0.0
            for a in range(dimensions):
                distance += (points[i, a] - centres[other, a]) ** 2
            if distance < least:
                best, least = other, distance
        labels[i] = best
        inertia += least
        for a in range(dimensions):
            sums[best, a] += points[i, a]
        sums[best, dimensions] += 1
    return inertia, sums
