"""Deciding which unit a column is in, or that nobody has said."""

from dataclasses import replace

from nmf_core.catalog.advice import unit_doubt
from nmf_core.catalog.profiles import Profile
from nmf_core.catalog.quantities import quantity_of
from nmf_core.catalog.sources import Source, UnitBasis
from nmf_core.catalog.units import conversion
from nmf_core.errors import InputError

_Unit = tuple[str, UnitBasis] | None


def with_unit(
    source: Source,
    chosen: str | None,
    survey: Profile | None,
    documented: str = "",
    value: Source | None = None,
) -> Source:
    """`chosen` is the settings' unit, and `value` the measurement that an error belongs to."""
    if value and value.doubt:
        return source  # the error follows once the value is settled
    quantity = quantity_of(source.setting)
    found: _Unit = (chosen, "settings") if chosen else _stated(source, survey, documented, value)
    found = found or _implied(source, survey, documented, value)
    if found:
        source = replace(source, unit=found[0], basis=found[1])
        if source.conversion:
            return source
        cause = f"is in {source.unit!r}, which cannot be converted to {quantity.unit or 'a number'}"
    else:
        cause = "states no unit"
    if not source.fields:
        raise InputError(f"columns.{source.setting} {cause}")
    units = [quantity.unit or "1", *(() if value else quantity.lookalikes)]
    if value and quantity.unit != "dex":
        units += ["dex" if "(" in value.unit else value.unit, "%"]
    examples = ", ".join(dict.fromkeys(units))
    doubt = unit_doubt(source.setting, source.fields, cause, examples)
    return replace(source, doubt=source.doubt or doubt)


def _stated(source: Source, survey: Profile | None, documented: str, value: Source | None) -> _Unit:
    units = {field.unit for field in source.fields} - {""}
    unit = " and ".join(sorted(units))
    if survey and not survey.trusted_units:
        known = documented or (value and value.basis == "documented")
        if known or not replace(source, unit=unit).conversion:
            return None
    return (unit, "stated") if unit else None


def _implied(
    source: Source, survey: Profile | None, documented: str, value: Source | None
) -> _Unit:
    customary = quantity_of(source.setting).customary
    if documented:
        return documented, "documented"
    if value is None:
        # A survey's own columns are in the customary units, but an age is often added by others.
        is_surveys = survey and source.setting != "age"
        return (
            None if customary is None else (customary, "documented" if is_surveys else "customary")
        )
    of_value = value.conversion
    if of_value is None or source.kind == "between":
        return value.unit, value.basis
    # The error of a logarithm may be either kind, and a header that labels one column of a pair
    # with an unusual unit may mean the usual one for the other.
    unusual = customary is None or of_value != conversion(value.setting, customary)
    if of_value.logarithmic or (value.basis == "stated" and unusual):
        return None
    return value.unit, value.basis
