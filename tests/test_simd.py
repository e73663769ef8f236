"""Each operation on vectors gives what NumPy gives, lane by lane."""

import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import simd
from nmf_core.simd import WIDTH


@njit
def _arithmetic(numbers, results, flags):
    sums = []
    for first in range(0, numbers.shape[1], WIDTH):
        given, out, flag = (
            simd.vectors(numbers, first),
            simd.vectors(results, first),
            simd.vectors(flags, first),
        )
        a, b = given[0], given[1]
        out[0], out[1] = (2 - a) * b + 0.1, 1 / simd.sqrt(abs(a)) - a / b
        flag[0], flag[1] = (a < b) & ~(a >= 1), (a > 0) ^ (b >= 0.5) | False
        out[2] = simd.where(flag[0], a, -3)
        out[2] += simd.zero(out)
        sums.append((simd.total(b), simd.any_lane(a > 2)))
    return sums


@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("stored", [np.float32, np.float64])
def test_vectors_compute_in_their_own_precision_as_numpy_does(given, stored):
    a, b = numbers = np.random.default_rng(0).normal(size=(2, 8 * WIDTH)).astype(given)
    a[3] = np.nan
    results, flags = np.empty((3, len(a)), stored), np.empty((2, len(a)), bool)
    totals, anys = zip(*_arithmetic(numbers, results, flags), strict=True)
    assert_array_equal(flags, [(a < b) & ~(a >= 1), (a > 0) ^ (b >= 0.5)])
    expected = [(2 - a) * b + 0.1, 1 / np.sqrt(abs(a)) - a / b, np.where(flags[0], a, -3)]
    assert_array_equal(results, np.array(expected).astype(stored))
    assert_allclose(totals, b.reshape(-1, WIDTH).sum(axis=1), atol=1e-5)
    assert_array_equal(anys, (a > 2).reshape(-1, WIDTH).any(axis=1))
    assert len(set(anys)) == 2


def test_two_precisions_and_strided_arrays_are_refused():
    add = njit(lambda x, y: simd.total(simd.vectors(x, 0)[0] + simd.vectors(y, 0)[0]))
    ones = np.ones((2, 2 * WIDTH))
    assert add(ones, ones) == 2 * WIDTH
    for other in (ones.astype(np.float32), ones[:, ::2]):
        with pytest.raises(TypingError):
            add(ones, other)


@pytest.mark.parametrize("dtype", [np.bool_, np.float32, np.float64])
def test_new_arrays_begin_on_a_cache_line(dtype):
    make = njit(lambda rows: simd.aligned_zeros((rows, simd.padded(WIDTH + 1)), dtype))
    for rows, array in enumerate([make(rows) for rows in range(1, 9)], 1):
        assert (array.shape, array.ctypes.data % 64) == ((rows, 2 * WIDTH), 0)
        assert not array.any()
