"""The public entry point."""

from pathlib import Path
from typing import Any, Literal, get_args

import pandas as pd

from nmf_core.errors import InputError
from nmf_core.orbits.checkpoints import Checkpoints
from nmf_core.orbits.frame import Frame
from nmf_core.progress import Progress, silent

OrbitMethod = Literal["staeckel", "integrate"]

_DEFAULT_FRAME = Frame()


def compute_orbits(
    ra: Any,
    dec: Any = None,
    distance: Any = None,
    pmra: Any = None,
    pmdec: Any = None,
    v_rad: Any = None,
    *,
    e_distance: Any = None,
    e_pmra: Any = None,
    e_pmdec: Any = None,
    method: OrbitMethod = "staeckel",
    frame: Frame = _DEFAULT_FRAME,
    checkpoints: str | Path | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Galactocentric positions, velocities and orbits in MWPotential2014, one row per star.

    Give ICRS coordinates as arrays or scalars, or give one table with columns of these names, or
    one SkyCoord. Plain numbers are in deg, kpc, mas/yr (`pmra` includes cos dec) and km/s; values
    with astropy units are converted. The errors only void the orbits of stars measured to worse
    than 100%.

    `method="integrate"` takes ecc, z_max, r_peri and r_apo from 5 Gyr of each orbit instead of the
    Staeckel approximation. It keeps finished chunks in the folder `checkpoints`, from which a later
    call resumes, and runs on the Dask cluster at the address `scheduler`.

    The result has `ORBIT_COLUMNS`, and the index of pandas input. What cannot be computed is NaN,
    and `orbit_status` says why.
    """
    # Imported here, because astropy and galpy take seconds.
    from nmf_core.orbits.astrometry import read_astrometry
    from nmf_core.orbits.integrator import Integrator
    from nmf_core.orbits.pipeline import tabulate_orbits

    if method not in get_args(OrbitMethod):
        raise InputError(f"Unknown orbit method {method!r}: use 'staeckel' or 'integrate'.")
    stars = read_astrometry(
        {"ra": ra, "dec": dec, "distance": distance, "pmra": pmra, "pmdec": pmdec, "v_rad": v_rad}
        | {"e_distance": e_distance, "e_pmra": e_pmra, "e_pmdec": e_pmdec}
    )
    check_scheduler(scheduler, method)
    integrator = None
    if method == "integrate":
        saved = None if checkpoints is None else Checkpoints(Path(checkpoints))
        integrator = Integrator(frame, saved, scheduler)
    return tabulate_orbits(stars, frame, integrator, progress)


def check_scheduler(scheduler: str | None, method: OrbitMethod) -> None:
    """Refuse a cluster that cannot do the work, before any time is spent."""
    if scheduler is None:
        return
    if method != "integrate":
        raise InputError(
            "a scheduler only runs full integration: add --orbits integrate "
            "(method='integrate' in compute_orbits), or leave the scheduler out"
        )
    from nmf_core.orbits.cluster import check_cluster

    check_cluster(scheduler)
