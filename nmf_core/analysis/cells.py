"""Two subsets sorted into cells of like stars, and the sums that describe a column in each cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.analysis.inputs import known
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel

SPARE_CONTROLS = 3
"""Beyond one for each coefficient of a cell's plane, so that the scatter about it is known."""


class Cells:
    """The cells that hold a star of the first subset and enough of the second.

    `positions` are in cell widths. Without any, all stars share one cell.
    """

    def __init__(self, first: Mask, second: Mask, positions: Sequence[Floats]) -> None:
        rows = np.flatnonzero((first | second) & (known(*positions) if positions else True))
        places = np.array([each[rows] for each in positions]).reshape(len(positions), len(rows))
        is_control = second[rows]
        self.least_controls = len(places) + 1 + SPARE_CONTROLS if positions else 2
        cell = self._assign(places, is_control)
        kept = np.flatnonzero(cell >= 0)
        slots = 2 * cell[kept] + is_control[kept]
        # NumPy sorts small integers in linear time.
        small = slots.astype(np.min_scalar_type(slots.max(initial=0)))
        order = kept[np.argsort(small, kind="stable")]
        self._rows = rows[order]
        self._starts = np.append(0, np.cumsum(np.bincount(slots)))
        places = places.take(order, axis=1)
        centres = places.take(self._starts[1::2], axis=1)
        self._offsets = places - np.repeat(centres, np.diff(self._starts[::2]), axis=1)

    def sums(self, values: Floats) -> tuple[Floats, float]:
        """Sums of v vᵀ over the stars with a value, for v = (1, position..., y, y²), and y's zero.

        The sums are (cells, 2, terms, terms): the first subset's, then the second's.
        """
        return _sum_products(values.take(self._rows), self._offsets, self._starts)

    def _assign(self, places: Floats, is_control: Mask) -> Integers:
        """Stars in cells with too few controls try again, in cells twice as wide. -1 for none."""
        cell = np.full(len(is_control), -1)
        waiting = np.arange(len(cell))
        for width in (1, 2):
            labels = np.zeros(len(waiting), np.intp)
            for place in places:
                steps, distinct = pd.factorize(np.floor(place[waiting] / width))
                labels = pd.factorize(labels * len(distinct) + steps)[0]
            controls = np.bincount(labels, is_control[waiting])
            wanted = np.bincount(labels) > controls
            full = controls >= self.least_controls
            numbers = np.where(full & wanted, cell.max(initial=-1) + np.cumsum(full & wanted), -1)
            cell[waiting] = numbers[labels]
            waiting = waiting[~(full & wanted)[labels]]
        return cell


@kernel
def _sum_products(values: Any, offsets: Any, starts: Any) -> tuple[Floats, float]:
    # Powers of values far from zero would cancel.
    zero = 0.0
    for value in values:
        if np.isfinite(value):
            zero = float(value)
            break
    n_terms, batch = len(offsets) + 3, 256
    sums = np.zeros((len(starts) // 2, 2, n_terms, n_terms))
    terms = np.empty((n_terms, batch))
    for slot in range(len(starts) - 1):
        total = sums[slot // 2, slot % 2]
        for start in range(starts[slot], starts[slot + 1], batch):
            count = min(batch, starts[slot + 1] - start)
            part = values[start : start + count]
            for i in range(count):
                present = abs(part[i]) < np.inf
                y = part[i] - zero if present else 0.0
                terms[0, i], terms[n_terms - 2, i], terms[n_terms - 1, i] = present, y, y * y
            for axis in range(len(offsets)):
                along = offsets[axis, start : start + count]
                for i in range(count):
                    terms[axis + 1, i] = terms[0, i] * along[i]
            for a in range(n_terms):
                for b in range(a + 1):
                    product = 0.0
                    for i in range(count):
                        product += terms[a, i] * terms[b, i]
                    total[a, b] += product
                    total[b, a] = total[a, b]
    return sums, zero
