"""From whatever the caller holds to float64 columns in known units, NaN where missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from astropy import units
from astropy.coordinates import (
    RadialDifferential,
    SkyCoord,
    UnitSphericalCosLatDifferential,
    UnitSphericalDifferential,
    UnitSphericalRepresentation,
)
from astropy.table import Table
from numpy.typing import NDArray

from nmf_core.columns import describe
from nmf_core.errors import InputError

COORDINATES = ("ra", "dec", "distance", "pmra", "pmdec", "v_rad")
ERRORS = ("e_distance", "e_pmra", "e_pmdec")


def read_astrometry(arguments: Mapping[str, Any]) -> pd.DataFrame:
    """Tabulate `compute_orbits`' arguments, of which `ra` may hold a whole catalogue."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if isinstance(given.get("ra"), pd.DataFrame | Table | SkyCoord):
        catalogue = given.pop("ra")
        if extra := [name for name in COORDINATES if name in given]:
            raise InputError(f"Give a table or SkyCoord alone, without {', '.join(extra)}.")
        given = _columns_of(catalogue) | given
    if absent := [name for name in COORDINATES if name not in given]:
        raise InputError(f"Orbits need {', '.join(COORDINATES)}; missing: {', '.join(absent)}.")
    columns = {name: _as_floats(name, given.get(name, np.nan)) for name in COORDINATES + ERRORS}
    return pd.DataFrame(_broadcast(columns), index=_shared_index(given), copy=False)


def _columns_of(catalogue: Any) -> dict[str, Any]:
    if not isinstance(catalogue, SkyCoord):
        return {name: catalogue[name] for name in COORDINATES + ERRORS if name in catalogue.columns}
    # astropy fills in a distance of 1 and velocities of 0 where a SkyCoord has none.
    icrs, motion = catalogue.icrs, catalogue.data.differentials.get("s")
    columns = dict.fromkeys(COORDINATES, np.nan)
    columns |= {"ra": icrs.spherical.lon, "dec": icrs.spherical.lat}
    if isinstance(catalogue.data, UnitSphericalRepresentation):
        return columns
    columns["distance"] = icrs.spherical.distance
    if motion is None or isinstance(motion, RadialDifferential):
        return columns
    columns["pmra"], columns["pmdec"] = icrs.proper_motion
    if not isinstance(motion, UnitSphericalCosLatDifferential | UnitSphericalDifferential):
        columns["v_rad"] = icrs.radial_velocity
    return columns


def _as_floats(name: str, values: Any) -> NDArray[np.float64]:
    unit = describe(name).unit
    try:
        if isinstance(values, list | tuple) and values and hasattr(values[0], "unit"):
            values = units.Quantity(values)
        if isinstance(values, pd.Series):
            return values.to_numpy(np.float64, na_value=np.nan)
        floats = np.asarray(getattr(values, "unmasked", values), dtype=np.float64)
        floats = np.where(getattr(values, "mask", False), np.nan, floats)
        own_unit = getattr(values, "unit", None)
        if own_unit is None or own_unit == units.dimensionless_unscaled:
            return floats
        return np.asarray(own_unit.to(unit, floats))
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read {name} as numbers in {unit}: {error}") from error


def _broadcast(columns: dict[str, NDArray[np.float64]]) -> dict[str, NDArray[np.float64]]:
    shapes = {name: values.shape for name, values in columns.items() if values.ndim}
    shape, *others = set(shapes.values()) or {(1,)}
    if others or len(shape) > 1:
        raise InputError(f"Orbits need scalars or 1-D arrays of one length, not shapes {shapes}.")
    return {name: np.broadcast_to(values, shape) for name, values in columns.items()}


def _shared_index(given: Mapping[str, Any]) -> pd.Index | None:
    """The caller's row labels, without which pandas would assign results to the wrong stars."""
    indexes = [values.index for values in given.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("The Series given for orbits have different indexes; align them first.")
    return indexes[0] if indexes else None
