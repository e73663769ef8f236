"""How much of each measurement's own noise a star's fit absorbs."""

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.compiled import kernel

_BLOCK = 128
_DEPENDENT = 1e-18


@kernel
def leverage(inverse_errors: Floats, active: Mask, patterns: Floats) -> Floats:
    """The diagonal of each star's hat matrix, over the channels that the star uses.

    `inverse_errors` is (elements, stars), 0 where missing; `active` is (M, stars). The weighted
    patterns are orthonormalised for a block of stars at a time, so that the loops vectorise.
    """
    n_channels, n_elements = patterns.shape
    n_stars = inverse_errors.shape[1]
    result = np.zeros((n_elements, n_stars))
    basis = np.zeros((n_channels, n_elements, _BLOCK))
    length, overlap = np.zeros(_BLOCK), np.zeros(_BLOCK)
    for start in range(0, n_stars, _BLOCK):
        size = min(_BLOCK, n_stars - start)
        for channel in range(n_channels):
            vector, used = basis[channel], active[channel, start : start + size]
            for element in range(n_elements):
                weight, share = inverse_errors[element, start:], patterns[channel, element]
                for star in range(size):
                    vector[element, star] = weight[star] * share * used[star]
            _dot(vector, vector, length)
            for earlier in range(channel):
                _dot(vector, basis[earlier], overlap)
                for element in range(n_elements):
                    for star in range(size):
                        vector[element, star] -= overlap[star] * basis[earlier, element, star]
            _dot(vector, vector, overlap)
            for star in range(size):
                independent = overlap[star] > _DEPENDENT * length[star]
                length[star] = 1 / np.sqrt(overlap[star]) if independent else 0.0
            for element in range(n_elements):
                total = result[element, start:]
                for star in range(size):
                    vector[element, star] *= length[star]
                    total[star] += vector[element, star] ** 2
    return result


@kernel
def _dot(first: Floats, second: Floats, out: Floats) -> None:
    out[:] = 0.0
    for element in range(len(first)):
        for star in range(len(out)):
            out[star] += first[element, star] * second[element, star]
