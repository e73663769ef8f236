import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.explore.aggregation import (
    CellGrid,
    SignedStars,
    aligned_cells,
    count_cells,
    exact_step,
)
from decoded_app.state.view_spec import Window

GRID = CellGrid(Window((-1.0, 1.5), (-0.5, 2.0)), 37, 23)


def awkward_columns(stars):
    """Four columns with gaps, infinities, and stars on each of the window's edges."""
    rng = np.random.default_rng(stars)
    numbers = rng.normal(size=(4, stars)).astype(np.float32)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    numbers[0, 5::97], numbers[1, 7::89], numbers[0, 9::83], numbers[1, 3::79] = -1, 2, 1.5, np.inf
    numbers[2, 11::71], numbers[3] = -np.inf, 10 ** (2 * numbers[3].clip(-3, 2))
    return numbers


def sums(numbers, now, before=None):
    steps = [exact_step(values) for values in numbers[2:]]
    return SignedStars(now, before, lambda rows: numbers[2:, rows], steps).sums(
        GRID, *numbers[:2], 500
    )


@pytest.mark.parametrize(("stars", "share"), [(1, 1), (1024, 0.2), (50_001, 0.2), (50_001, 0.9)])
def test_cells_are_those_of_numpy(stars, share):
    numbers = awkward_columns(stars)
    among = np.random.default_rng(0).random(stars) < share
    x, y, *values = numbers[:, among].astype(float)

    def histogram(weights):
        return np.histogram2d(y, x, (23, 37), (GRID.window.y, GRID.window.x), weights=weights)[0]

    found = sums(numbers, among)
    assert_array_equal(found.counts, histogram(None))
    for means, own in zip(found.means, values, strict=True):
        known = np.isfinite(own)
        with np.errstate(invalid="ignore"):
            expected = histogram(np.where(known, own, 0)) / histogram(1.0 * known)
        assert_allclose(means, expected, rtol=1e-7, atol=3e-7)


def test_sums_after_many_steps_equal_fresh_ones_to_the_last_bit():
    numbers, rng = awkward_columns(20_000), np.random.default_rng(1)
    now = rng.random(20_000) < 0.5
    running = sums(numbers, now)
    for share in (0.001, 0.7, 0, 0.05, 1, 0.3, 0.01):
        before, now = now, now ^ (rng.random(20_000) < share)
        running += sums(numbers, now, before)
    fresh = sums(numbers, now)
    for name in ("counts", "totals", "known"):
        assert_array_equal(getattr(running, name), getattr(fresh, name))


@pytest.mark.parametrize("stars", [15_999, 16_001, 70_000])
def test_a_cell_too_full_for_one_pass_is_summed_as_exactly(stars):
    place, values = np.zeros(2 * stars, np.float32), np.full(2 * stars, -1 + 2.0**-24, np.float32)
    values[stars:] *= -1
    first, given = np.arange(2 * stars) < stars, (lambda rows: [values[rows]], [exact_step(values)])
    fresh = SignedStars(first, None, *given).sums(GRID, place, place)
    swapped = fresh + SignedStars(~first, first, *given).sums(GRID, place, place, 2 * stars)
    for found, sign in ((fresh, -1), (swapped, 1)):
        assert (found.counts.sum(), found.totals.sum()) == (stars, sign * stars * (1 - 2.0**-24))


def test_an_extreme_value_is_not_allowed_to_coarsen_the_others():
    numbers = awkward_columns(1024)
    usual = sums(numbers, np.arange(1024) > 0).means
    numbers[2, 0] = 1e30
    assert exact_step(numbers[2]) is None
    assert_allclose(sums(numbers, np.arange(1024) > 0).means, usual, atol=3e-7)


@pytest.mark.parametrize("size", [0.1, 0.05, 0.02])
def test_a_value_on_a_round_edge_is_in_the_bin_above_it(size):
    values = (np.arange(-30, 116) / 10).astype(np.float32)
    ends, count = aligned_cells((-3.33, 11.5), size)
    grid = CellGrid(Window(ends, ends), count, 1, is_aligned=True)
    (counts,) = count_cells(grid, values, values, np.ones(len(values), bool))
    assert_allclose(grid.edges[0][:-1][counts == 1], values, atol=1e-6)


def test_datashader_and_holoviews_are_not_imported_until_something_is_drawn():
    modules = "cli.commands", "notebook", "explore.linked_chart", "explore.standalone"
    code = (
        f"import sys, {', '.join(f'decoded_app.{name}' for name in modules)}; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"datashader", "holoviews"} & set(loaded)
