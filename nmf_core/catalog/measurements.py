"""From a file's numbers to values and errors in our units, NaN where there is no measurement."""

from dataclasses import replace

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.catalog.advice import Doubt, unit_doubt
from nmf_core.catalog.placeholders import without_nines, without_piled_zeros, without_sentinels
from nmf_core.catalog.quantities import DISTANCES, lookalike_unit, quantity_of
from nmf_core.catalog.sources import Kind, Source
from nmf_core.catalog.units import Conversion

_NEARLY_ALL = 0.9
_FEWEST_TO_JUDGE = 10
_LARGEST_ERROR_IN_DEX = 9
"""9.99 and the like stand for no error."""


def in_our_unit(source: Source, raw: Floats) -> Floats:
    assert source.conversion, "a unit in doubt stops the run before anything is read"
    values, rare = without_sentinels(raw, positive_too=True), quantity_of(source.setting).rare
    if rare:
        # In another unit, such as pc or Myr, 999 is an ordinary size.
        values = without_nines(values, rare if source.conversion == Conversion() else np.inf)
    return source.conversion(values)


def doubt_about_unit(source: Source, values: Floats) -> Doubt | None:
    """Where no header or setting gave the unit, the values must not look like another's."""
    # Nor may a survey's distances, which users rescale in place, or what overrules a header.
    disputed = source.setting in DISTANCES or source.fields[0].unit
    if source.basis != "customary" and not (source.basis == "documented" and disputed):
        return None
    other = lookalike_unit(quantity_of(source.setting), values)
    if other in (None, source.unit):
        return None
    cause = f"may be in {other} rather than {source.unit}, going by its values"
    return unit_doubt(source.setting, source.fields, cause, f"{source.unit}, {other}")


def possible_values(source: Source, values: Floats) -> Floats:
    quantity = quantity_of(source.setting)
    if quantity.rare and quantity.lowest < 0:  # a motion or a parallax, for which 0 is possible
        values = without_piled_zeros(values)
    return np.where((values >= quantity.lowest) & (values <= quantity.highest), values, np.nan)


def errors(source: Source, raw: list[Floats], values: Floats) -> Floats:
    """`raw` holds the source's fields, and `values` what they are the errors of, in our unit."""
    if source.kind == "constant":
        raw = [np.where(np.isnan(values), values, source.constant)]
    parts = [in_our_unit(source, part) for part in raw]
    widths = parts[0]
    if source.kind == "between":
        widths = (parts[1] - parts[0]) / 2
    elif source.kind == "mean_of":  # either side may be signed
        widths = (np.abs(parts[0]) + np.abs(parts[1])) / 2
    if source.conversion and source.conversion.relative:
        widths = widths * np.abs(values)
    largest = _LARGEST_ERROR_IN_DEX if quantity_of(source.setting).unit == "dex" else np.inf
    return np.where((widths > 0) & (widths < largest), widths, np.nan)


def kind_of_pair(source: Source, raw: list[Floats], values: Floats) -> Kind | None:
    """Judge by their values whether two columns are bounds ("between") or errors ("mean_of").

    Returns None where the values contradict the columns' names, so that neither is safe.
    """
    as_bounds = replace(source, kind="between")
    if as_bounds.conversion is None:  # in per cent or in dex
        return source.kind
    lower, upper = (in_our_unit(as_bounds, part) for part in raw)
    given = np.isfinite(values + lower + upper) & ((lower != 0) | (upper != 0))
    if not given.any():
        return source.kind
    lower, upper, values = lower[given], upper[given], values[given]
    ordered = np.mean(lower <= upper) > _NEARLY_ALL
    signed = np.mean((lower < 0) & (upper > 0)) > _NEARLY_ALL
    if source.kind == "mean_of":
        inside = np.mean((lower <= values) & (values <= upper) & (lower < upper))
        enough = 0.5 if len(values) >= _FEWEST_TO_JUDGE else _NEARLY_ALL
        return None if ordered and not signed and inside > enough else "mean_of"
    # The most likely value can lie outside the percentiles, but not far outside in most rows.
    width = upper - lower
    are_bounds = ordered and np.mean((lower - width <= values) & (values <= upper + width)) >= 0.5
    if source.either_kind:
        return "between" if are_bounds and not signed else "mean_of"
    return "between" if are_bounds else None
