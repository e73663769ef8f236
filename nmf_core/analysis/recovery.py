"""How well the channels generate each measured element."""

from typing import Any

import numpy as np
import pandas as pd

from nmf_core.analysis.bins import AUTOMATIC, Bins, map_bin_count
from nmf_core.analysis.dispersion import dispersion_columns
from nmf_core.analysis.inputs import (
    Table,
    by_element,
    check_lengths,
    complete,
    floats,
    known,
    named,
    require_stars,
)
from nmf_core.analysis.leverage import leverage
from nmf_core.analysis.maps import BinnedMap, count_map
from nmf_core.arrays import Floats
from nmf_core.channels.screening import ERROR_FLOOR, is_measured
from nmf_core.errors import InputError
from nmf_core.parallel import chunks, thread_map

_CHUNK = 8192


def element_recovery(
    measured: Table,
    generated: Table,
    sigma: Table,
    fractions: Table,
    patterns: Table,
    *,
    error_floor: float = ERROR_FLOOR,
    papers_noise: bool = False,
) -> pd.DataFrame:
    """Bias and scatter of measured - generated, for each element of `patterns` that two stars have.

    Columns element, stars, bias, scatter, noise, excess_variance, resolved, intrinsic. The noise
    variance is mean(sigma^2 (1 - leverage)), or with `papers_noise` mean(sigma)^2.
    """
    elements = by_element(patterns, measured, generated, sigma)
    basis = np.column_stack([floats(columns[0]) for columns in elements.values()])
    tables = [[_array(columns[place]) for columns in elements.values()] for place in (1, 2, 3)]
    shares = [_array(column) for column in named(fractions).values()]
    if len(shares) != len(basis):
        raise InputError(
            f"There are {len(basis)} patterns but fractions of {len(shares)} channels."
        )
    check_lengths(*shares, *(column for table in tables for column in table))
    require_stars(len(shares[0]), 2, "a scatter")

    def sums(rows: slice) -> Floats:
        values, model, errors, used = (
            np.array([column[rows] for column in table], np.float64) for table in (*tables, shares)
        )
        present = is_measured(values, errors) & np.isfinite(model) & known(*used)
        errors = np.where(present, np.maximum(errors, error_floor), 0)
        residuals = np.subtract(values, model, out=np.zeros_like(values), where=present)
        inverse = np.divide(1, errors, out=np.zeros_like(errors), where=present)
        noise = errors if papers_noise else errors**2 * (1 - leverage(inverse, used > 0, basis))
        return np.array([term.sum(axis=1) for term in (present, residuals, residuals**2, noise)])

    totals = np.sum(thread_map(sums, chunks(len(shares[0]), _CHUNK)), axis=0)
    require_stars(int(totals[0].max()), 2, "a scatter")
    kept = totals[0] >= 2
    stars, total, squares, noise = totals[:, kept]
    variance = np.maximum(squares - total**2 / stars, 0) / (stars - 1)
    noise = (noise / stars) ** 2 if papers_noise else np.maximum(noise / stars, 0)
    return pd.DataFrame(
        {
            "element": np.array(list(elements))[kept],
            "stars": stars.astype(int),
            "bias": total / stars,
            **dispersion_columns(variance, noise),
        }
    )


def recovery_maps(
    measured: Table, generated: Table, *, bins: Bins = AUTOMATIC
) -> dict[str, BinnedMap]:
    """Counts of generated (y) against measured (x), on equal axes, for each element with stars."""

    def square_map(columns: list[Any]) -> BinnedMap | None:
        values, model = complete(*columns)
        if not len(values):
            return None
        axis = bins.over(values, map_bin_count(len(values)))
        return count_map(values, model, x_bins=axis.bins, y_bins=axis.bins)

    elements = by_element(measured, generated)
    found = zip(elements, thread_map(square_map, elements.values()), strict=True)
    maps = {element: counted for element, counted in found if counted is not None}
    require_stars(len(maps), 1, "a map")
    return maps


def _array(column: Any) -> Floats:
    # Copying every element at once would take a gigabyte for three million stars.
    plain = type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind == "f"
    return column if plain else floats(column)
