"""Reading astrometry from whatever the caller holds, and finding the stars that are usable."""

from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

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

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.orbits.conventions import Status, UDirection

COORDINATES = ("ra", "dec", "distance", "pmra", "pmdec", "v_rad")
ERRORS = ("e_distance", "e_pmra", "e_pmdec")
"""The errors that can void an orbit."""
UVW = ("U", "V", "W")
MAX_DISTANCE = 1000  # kpc

_POSITION, _MOTION = COORDINATES[:3], COORDINATES[3:]
# Catalogues write these, with either sign, for "missing".
_PLACEHOLDERS = np.array([999, 999.9, 999.99, 9999, 9999.9, 9999.99], dtype=np.float32)
_MAX_PROPER_MOTION = 11_000  # mas/yr, just above Barnard's star
_MAX_VELOCITY = 5000  # km/s


def read_astrometry(arguments: Mapping[str, Any], u_toward: UDirection | None) -> pd.DataFrame:
    """Tabulate the arguments of `compute_orbits`, of which `ra` may hold a whole catalogue.

    Returns float64 columns in the units of `nmf_core.columns`, with U right-handed and NaN where a
    value is missing.
    """
    if u_toward is not None and u_toward not in get_args(UDirection):
        raise InputError(f"u_toward is 'centre' or 'anticentre', not {u_toward!r}.")
    given = {name: value for name, value in arguments.items() if value is not None}
    wants_uvw = u_toward is not None or not given.keys().isdisjoint(UVW)
    if isinstance(given.get("ra"), pd.DataFrame | Table | SkyCoord):
        catalogue = given.pop("ra")
        if extra := [name for name in COORDINATES if name in given]:
            raise InputError(f"Give a table or SkyCoord alone, without {', '.join(extra)}.")
        given = _columns_of(catalogue) | given
    # Beside a complete motion, a table's U and V are as likely to be magnitudes.
    wants_uvw |= given.keys() >= set(UVW) and not given.keys() >= set(_MOTION)
    needed = _POSITION + UVW if wants_uvw else COORDINATES
    if absent := [name for name in needed if name not in given]:
        raise InputError(f"Orbits need {', '.join(needed)}; missing: {', '.join(absent)}.")
    if wants_uvw and u_toward is None:
        raise InputError(
            "Say which way U points: u_toward='centre' or u_toward='anticentre'. U, V and W must "
            "be relative to the Sun, not to the local standard of rest."
        )
    given = {name: given[name] for name in given if wants_uvw or name not in UVW}
    columns = {name: _as_floats(name, values) for name, values in given.items()}
    if u_toward == "anticentre":
        columns["U"] = -columns["U"]
    return pd.DataFrame(_broadcast(columns), index=_shared_index(given), copy=False)


def column(stars: pd.DataFrame, name: str, rows: slice | Integers) -> Floats:
    """Return these rows of a column as float64, or as NaN if the table lacks the column."""
    if name not in stars:
        return np.full(len(stars.index[rows]), np.nan)
    return stars[name].iloc[rows].to_numpy(np.float64, na_value=np.nan)


def screen(stars: pd.DataFrame, rows: slice | Integers) -> tuple[NDArray[np.int8], Floats]:
    """Find the usable astrometry of these rows. galpy turns bad input into plausible orbits.

    Returns
    -------
    status : ndarray, shape (stars,)
        The code of each star's `Status` so far.
    coordinates : ndarray, shape (7, stars)
        ra, dec, distance, three components of motion, and 1 where those are U, V, W rather than
        pmra, pmdec, v_rad. What cannot be used is NaN.
    """
    ra, dec, distance, pmra, pmdec, v_rad = (column(stars, name, rows) for name in COORDINATES)
    e_distance, e_pmra, e_pmdec = (column(stars, name, rows) for name in ERRORS)
    velocity = np.array([column(stars, name, rows) for name in UVW])
    has_pm = _measured(pmra, _MAX_PROPER_MOTION) & _measured(pmdec, _MAX_PROPER_MOTION)
    has_v_rad = _measured(v_rad, _MAX_VELOCITY)
    by_uvw = ~(has_pm & has_v_rad) & _measured(velocity, _MAX_VELOCITY).all(axis=0)
    # An error that is missing or negative is unknown, and voids nothing.
    with np.errstate(over="ignore"):
        poor_pm = np.hypot(np.fmax(e_pmra, 0), np.fmax(e_pmdec, 0)) > np.hypot(pmra, pmdec)
    faults = {
        Status.NO_POSITION: ~(_measured(ra, 360) & _measured(dec, 90)),
        Status.NO_DISTANCE: ~(_measured(distance, 1e30) & (distance > 0)),
        Status.TOO_FAR: distance > MAX_DISTANCE,
        Status.POOR_DISTANCE: e_distance > distance,
        Status.NO_PROPER_MOTION: ~has_pm & ~by_uvw,
        Status.NO_RADIAL_VELOCITY: ~has_v_rad & ~by_uvw,
        Status.POOR_PROPER_MOTION: poor_pm & ~by_uvw,
    }
    status = np.select(list(faults.values()), [f.code for f in faults], Status.OK.code)
    motion = np.where(by_uvw, velocity, [pmra, pmdec, v_rad])
    coordinates = np.array([ra, dec, distance, *motion, by_uvw])
    coordinates[:2, faults[Status.NO_POSITION]] = np.nan
    coordinates[2, np.any(list(faults.values())[:4], axis=0)] = np.nan
    coordinates[3:6, status != Status.OK.code] = np.nan
    return status.astype(np.int8), coordinates


def galactic_coordinates(ra: Floats, dec: Floats) -> tuple[Floats, Floats]:
    """Return the Galactic longitude (0 to 360) and latitude of ICRS positions, all in degrees."""
    ra, dec = np.radians(ra), np.radians(dec)
    direction = np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)
    x, y, z = (sum(map(np.multiply, row, direction)) for row in _icrs_to_galactic())
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


@cache
def _icrs_to_galactic() -> Floats:
    axes = SkyCoord(ra=[0, 90, 0], dec=[0, 0, 90], unit="deg")
    return np.asarray(axes.galactic.cartesian.xyz.value)


def _measured(values: Floats, limit: float) -> Mask:
    size = np.abs(values)
    return (size <= limit) & ~np.isin(np.minimum(size, limit).astype(np.float32), _PLACEHOLDERS)


def _columns_of(catalogue: Any) -> dict[str, Any]:
    if not isinstance(catalogue, SkyCoord):
        names = COORDINATES + ERRORS + UVW
        return {name: catalogue[name] for name in names if name in catalogue.columns}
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
