"""Shifted abundances and weights, laid out so that one instruction serves several stars."""

from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.screening import is_measured
from nmf_core.compiled import kernel
from nmf_core.parallel import chunks, thread_map

LANES = 128
"""Stars in a block."""
BLOCKS_PER_TASK = 32
_LEFT_OUT = -1


@dataclass(frozen=True)
class Blocks:
    """Shifted abundances and their weights, each (blocks, elements, LANES).

    Missing values and the padding of the last block have value and weight 0.
    """

    values: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Blocks":
        return Blocks(self.values[part], self.weights[part])

    def take(self, blocks: Integers, lanes: Integers) -> "Blocks":
        """Return the stars at these block and lane indices, packed into new blocks."""
        shape = (-(-len(lanes) // LANES), self.values.shape[1], LANES)
        taken = Blocks(np.zeros(shape), np.zeros(shape))
        new_blocks, new_lanes = np.divmod(np.arange(len(lanes)), LANES)
        taken.values[new_blocks, :, new_lanes] = self.values[blocks, :, lanes]
        taken.weights[new_blocks, :, new_lanes] = self.weights[blocks, :, lanes]
        return taken


def pack(stars: Measurements, offsets: Floats, floor: float, rows: Integers) -> Blocks:
    """Shift and weight the stars in `rows`, and pack them into blocks in that order."""
    shape = (-(-len(rows) // LANES), stars.shape[1], LANES)
    blocks = Blocks(np.zeros(shape), np.zeros(shape))
    places = np.full(len(stars), _LEFT_OUT)
    places[rows] = np.arange(len(rows))
    # Each star first goes to its block in one piece, which spares a cache miss for each element.
    values, weights = (each.reshape(-1, shape[1]) for each in (blocks.values, blocks.weights))

    def fill(part: slice, abundances: Floats, sigma: Floats) -> None:
        measured = is_measured(abundances, sigma)
        _fill(abundances, sigma, measured, offsets[part], floor, places[part], values, weights)

    def transpose(part: slice) -> None:
        for array in (blocks.values[part], blocks.weights[part]):
            array[...] = array.reshape(len(array), LANES, -1).transpose(0, 2, 1).copy()

    stars.map(fill)
    thread_map(transpose, chunks(len(blocks), BLOCKS_PER_TASK))
    return blocks


def unpack(blocked: Floats) -> Floats:
    """Turn (blocks, columns, LANES) back into (stars, columns), padding included."""
    return blocked.transpose(0, 2, 1).reshape(-1, blocked.shape[1])


@kernel
def _fill(
    abundances: Floats,
    sigma: Floats,
    measured: Mask,
    offsets: Floats,
    floor: float,
    places: Integers,
    values: Floats,
    weights: Floats,
) -> None:
    for row, place in enumerate(places):
        for k in range(abundances.shape[1]):
            if place != _LEFT_OUT and measured[row, k]:
                values[place, k] = abundances[row, k] - offsets[row]
                weights[place, k] = 1 / max(sigma[row, k], floor) ** 2


@kernel
def extremes(abundances: Floats, measured: Mask) -> tuple[Floats, Floats, Integers]:
    """Return each star's lowest and highest measured value, and its number of measurements."""
    n_stars = len(abundances)
    lowest, highest = np.empty(n_stars), np.empty(n_stars)
    counts = np.empty(n_stars, np.int64)
    for row in range(n_stars):
        low, high, count = np.inf, -np.inf, 0
        for k in range(abundances.shape[1]):
            if measured[row, k]:
                value = abundances[row, k]
                low = value if value < low else low
                high = value if value > high else high
                count += 1
        lowest[row], highest[row], counts[row] = low, high, count
    return lowest, highest, counts


@kernel
def shuffle_keys(abundances: Floats, measured: Mask, salt: int) -> Integers:
    """Hash each star's values. Sorting by the hash gives one shuffle whatever the input order."""
    keys = np.empty(len(abundances), np.uint64)
    bits = abundances.view(np.uint64)
    for row in range(len(abundances)):
        key = np.uint64(salt)
        for k in range(abundances.shape[1]):
            if measured[row, k]:
                key ^= bits[row, k]
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        keys[row] = key
    return keys
