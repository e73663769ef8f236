"""From astrometry to tables of orbits.

astropy, galpy and Numba take seconds to import, so the functions that need them import them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.orbits.conventions import (
    CUSTOM,
    DEFAULT_POTENTIAL,
    POTENTIAL_SCALES,
    POTENTIALS,
    QUANTITIES,
    TURNING_POINTS,
    Frame,
    OrbitMethod,
    Status,
    UDirection,
)
from nmf_core.parallel import Progress, silent

if TYPE_CHECKING:
    from nmf_core.orbits.batches import Runner
    from nmf_core.orbits.potentials import Potential, TabulatedPotential

DURATION_GYR = 5
LONGEST_TRACK_GYR = 14.0

_STARS_PER_CHUNK = 32_768  # a few seconds of one core
_AXIS_RADIUS = 1e-5  # in ro; closer in, rounding swamps the spheroidal coordinates
_PHASE_SPACE = ("R", "v_R", "v_phi", "z", "v_z")
_TRACK_TURNS = 6
_TRACK_SAMPLES_PER_TURN = 400
_TRACK_SAMPLES = (201, 20_001)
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
    U: Any = None,
    V: Any = None,
    W: Any = None,
    u_toward: UDirection | None = None,
    method: OrbitMethod = "integrate",
    potential: Any = DEFAULT_POTENTIAL,
    frame: Frame = _DEFAULT_FRAME,
    checkpoints: str | Path | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Compute Galactocentric positions, velocities, actions and turning points.

    Plain numbers are in the units below, and values with astropy units are converted.

    Parameters
    ----------
    ra, dec : float or array_like, shape (stars,)
        ICRS position, deg. Or give as `ra` one SkyCoord, or one DataFrame or astropy table with
        columns named like these parameters.
    distance : float or array_like, shape (stars,)
        From the Sun, kpc.
    pmra, pmdec : float or array_like, shape (stars,)
        Proper motion, mas/yr. `pmra` includes cos(dec).
    v_rad : float or array_like, shape (stars,)
        Line-of-sight velocity, km/s.
    e_distance, e_pmra, e_pmdec : float or array_like, shape (stars,), optional
        They only void the orbits of stars measured to worse than 100%.
    U, V, W : float or array_like, shape (stars,), optional
        Velocity relative to the Sun, km/s, for the stars that lack a proper motion or `v_rad`.
    u_toward : {"centre", "anticentre"}, optional
        Whether U points toward the Galactic centre or away from it. Required with U, V and W.
    method : {"integrate", "staeckel"}
        Whether ecc, z_max, r_peri and r_apo come from 5 Gyr of each orbit, or from the Staeckel
        approximation.
    potential : str or galpy potential
        "MWPotential2014", "McMillan17", "Cautun20", "Irrgang13", any static axisymmetric galpy
        potential, or a store's `orbit_model.potential`.
    frame : Frame
        The Sun's place and motion. A potential that has its own ro and vo supplies those.
    checkpoints : str or Path, optional
        A folder for finished chunks of an integration, from which a later call resumes.
    scheduler : str, optional
        The address of a Dask cluster on which to integrate.
    progress : callable, optional
        Called with the stage's name, the stars done and the stars in all.

    Returns
    -------
    DataFrame
        `ORBIT_COLUMNS` for each star, with the index of pandas input. What cannot be computed is
        NaN, and `orbit_status` says why.

    Raises
    ------
    InputError
        If the input cannot be read, or the potential cannot be used.
    """
    from nmf_core.orbits.astrometry import read_astrometry
    from nmf_core.orbits.batches import Checkpoints, Runner, check_scheduler

    stars = read_astrometry(
        {"ra": ra, "dec": dec, "distance": distance, "pmra": pmra, "pmdec": pmdec, "v_rad": v_rad}
        | {"e_distance": e_distance, "e_pmra": e_pmra, "e_pmdec": e_pmdec, "U": U, "V": V, "W": W},
        u_toward,
    )
    model = OrbitModel.create(method, potential, frame)
    integrating = method == "integrate"
    check_scheduler(scheduler, long_job=integrating)
    saved = Checkpoints(Path(checkpoints)) if checkpoints is not None and integrating else None
    return model.orbits(stars, Runner(saved, scheduler, progress), np.float64)


@dataclass(frozen=True)
class OrbitModel:
    """All that decides a star's orbit besides its astrometry. A store keeps its own.

    Attributes
    ----------
    method : {"integrate", "staeckel"}
        How the turning points are found.
    potential : str or TabulatedPotential
        The name of MWPotential2014, or the table of any other potential.
    frame : Frame
        The Sun's position and motion.
    """

    method: OrbitMethod
    potential: "str | TabulatedPotential"
    frame: Frame

    @classmethod
    def create(cls, method: OrbitMethod, potential: Any, frame: Frame) -> "OrbitModel":
        """Check the choices of `compute_orbits`, and give the frame the potential's ro and vo."""
        if method not in get_args(OrbitMethod):
            raise InputError(f"Unknown orbit method {method!r}: use 'integrate' or 'staeckel'.")
        if isinstance(potential, str):
            if potential == CUSTOM:
                raise InputError(
                    "The potential 'custom' stands for a galpy object. Pass that object, or the "
                    "earlier store's `orbit_model.potential`, as `potential=` in Python."
                )
            if potential not in POTENTIALS:
                raise InputError(f"Unknown potential {potential!r}: use {', '.join(POTENTIALS)}.")
            frame = frame.with_scales(POTENTIAL_SCALES.get(potential), potential)
            if potential == DEFAULT_POTENTIAL:
                return cls(method, potential, frame)
        from nmf_core.orbits.potentials import as_table

        table = as_table(potential)
        return cls(method, table, frame.with_scales(table.scales, table.name))

    @property
    def key(self) -> str:
        """Text that differs between any two models that give different orbits."""
        potential = self.potential if isinstance(self.potential, str) else self.potential.checksum
        return f"{self.method} {potential} {self.frame.model_dump_json()}"

    def orbits(
        self, stars: pd.DataFrame, runner: "Runner | None" = None, dtype: Any = np.float32
    ) -> pd.DataFrame:
        """Compute the orbits of a table of stars, a chunk at a time.

        Parameters
        ----------
        stars : DataFrame
            Astrometry in the names and units of a store. Absent columns count as missing values.
        runner : Runner, optional
            For progress, resuming and a cluster.
        dtype : float type
            Of the result. The computation is always in float64.

        Returns
        -------
        DataFrame
            `ORBIT_COLUMNS`, with the index of `stars`.
        """
        from nmf_core.orbits.astrometry import galactic_coordinates, screen
        from nmf_core.orbits.batches import Job, Runner
        from nmf_core.parallel import chunks

        names = [*QUANTITIES, "gal_l", "gal_b"]
        table = np.full((len(names), len(stars)), np.nan, dtype)
        status, located = np.empty(len(stars), np.int8), np.empty(len(stars), np.bool_)
        for part in chunks(len(stars), _STARS_PER_CHUNK):
            status[part], coordinates = screen(stars, part)
            table[-2:, part] = galactic_coordinates(*coordinates[:2])
            located[part] = np.isfinite(coordinates[2])

        rows = np.flatnonzero(located)
        stage = "Integrating orbits" if self.method == "integrate" else "Orbits"
        for done, found in (runner or Runner()).run(
            Job("orbits", stage, self.solve, self.key),
            [rows[part] for part in chunks(len(rows), _STARS_PER_CHUNK)],
            lambda rows: screen(stars, rows)[1],
        ):
            table[:-2, done] = found[:-1]
            status[done] = np.where(status[done] == Status.OK.code, found[-1], status[done])
        statuses = pd.Categorical.from_codes(status, pd.Index([each.value for each in Status]))
        columns = dict(zip(names, table, strict=True)) | {"orbit_status": statuses}
        return pd.DataFrame(columns, index=stars.index, copy=False)

    def solve(self, coordinates: Floats) -> Floats:
        """Compute one chunk of orbits.

        Parameters
        ----------
        coordinates : ndarray, shape (7, stars)
            As `astrometry.screen` returns them, for stars with a distance.

        Returns
        -------
        ndarray, shape (len(QUANTITIES) + 1, stars)
            `QUANTITIES` in physical units, then the code of what went wrong, if anything.
        """
        potential = self._potential()
        R, v_R, v_phi, z, v_z, phi = _to_galactocentric(coordinates, self.frame)
        found = {name: np.full(len(R), np.nan) for name in QUANTITIES}
        found |= {"R": R, "x": R * np.cos(phi), "y": R * np.sin(phi), "z": z}
        found |= {"v_R": v_R, "v_phi": v_phi, "v_z": v_z, "L_z": R * v_phi}
        found["nu_z"] = potential.vertical_frequency(R)
        found["energy"] = potential.value(R, z) + (v_R**2 + v_phi**2 + v_z**2) / 2
        status = np.full(len(R), Status.OK.code)
        status[found["energy"] >= potential.escape_energy] = Status.UNBOUND.code
        self._add_orbits(found, status, np.flatnonzero(found["energy"] < potential.escape_energy))
        return np.array([*(found[name] * self._unit(name) for name in QUANTITIES), status])

    def _add_orbits(self, found: dict[str, Floats], status: Integers, bound: Integers) -> None:
        """Fill in what only bound stars have, and the first reason why any of it is missing."""
        from nmf_core.orbits.integration import turning_points
        from nmf_core.orbits.staeckel import FAILED, solve_staeckel

        potential, integrating = self._potential(), self.method == "integrate"
        phase_space = np.array([found[name] for name in _PHASE_SPACE])

        def reject(rows: Integers, faulty: Mask, reason: Status) -> Integers:
            sound = status[rows] == Status.OK.code
            status[rows[sound & faulty]] = reason.code
            return rows[sound & ~faulty]

        rows = reject(bound, found["R"][bound] < _AXIS_RADIUS, Status.NO_SOLUTION)
        if len(rows):
            solved = solve_staeckel(
                potential, phase_space[:, rows], with_turning_points=not integrating
            )
            reject(rows, solved["J_R"] == FAILED, Status.BARELY_BOUND)
            failed = (solved["J_z"] == FAILED) | ~np.isfinite(list(solved.values())).all(axis=0)
            reject(rows, failed, Status.NO_SOLUTION)
            for name, values in solved.items():
                found[name][rows] = np.where(status[rows] == Status.OK.code, values, np.nan)

        # Integration needs no Staeckel solution, so it also serves stars on the axis.
        wanted = [Status.OK.code, *[Status.NO_SOLUTION.code] * integrating]
        rows = bound[np.isin(status[bound], wanted)]
        L_z = found["L_z"][rows]
        found["eta"][rows] = L_z / potential.circular_momentum(found["energy"][rows])
        found["R_guide"][rows] = potential.guiding_radius(L_z)
        if integrating:
            duration = DURATION_GYR / self._time_unit()
            extremes = turning_points(potential.field, phase_space[:, rows], duration)
            for name, values in zip(TURNING_POINTS, extremes, strict=True):
                found[name][rows] = values
            reject(rows, np.isnan(extremes[0]), Status.TOO_SLOW)

    def track(self, star: Mapping[Any, Any], gyr: float | None = None) -> pd.DataFrame:
        """Follow one star through the Galaxy.

        Parameters
        ----------
        star : mapping
            A row of `orbits` that has an `r_apo`.
        gyr : float, optional
            How long. By default, six turns of a circular orbit at the star's apocentre.

        Returns
        -------
        DataFrame
            Columns t (Gyr), and x, y, z and R (kpc).
        """
        from nmf_core.orbits.integration import trace

        potential, ro = self._potential(), self.frame.ro
        apocentre = np.array([float(star["r_apo"]) / ro])
        speed = np.sqrt(potential.circular_speed_squared(apocentre))
        turn = 2 * np.pi * (apocentre / speed).item() * self._time_unit()
        if gyr is None:
            gyr = min(_TRACK_TURNS * turn, LONGEST_TRACK_GYR)
        if not 0 < gyr <= LONGEST_TRACK_GYR:
            raise InputError(
                f"An orbit is followed for up to {LONGEST_TRACK_GYR:g} Gyr, not {gyr:g}."
            )
        samples = int(np.clip(_TRACK_SAMPLES_PER_TURN * gyr / turn, *_TRACK_SAMPLES))
        times = np.linspace(0, gyr, samples)
        R, v_R, v_phi, z, v_z = (float(star[name]) / self._unit(name) for name in _PHASE_SPACE)
        start = np.array([R, 0, z, v_R, v_phi, v_z])
        x, y, z = ro * trace(potential.field, start, times / self._time_unit())[:3]
        turned = (x + 1j * y) * np.exp(1j * np.arctan2(float(star["y"]), float(star["x"])))
        return pd.DataFrame(
            {"t": times, "x": turned.real, "y": turned.imag, "z": z, "R": np.abs(turned)}
        )

    def _potential(self) -> "Potential":
        from nmf_core.orbits.potentials import named_potential

        potential = self.potential
        return named_potential(potential) if isinstance(potential, str) else potential

    def _unit(self, name: str) -> float:
        """One natural unit of a column, in the column's physical unit."""
        ro, vo = self.frame.ro, self.frame.vo
        units = {"": 1, "kpc": ro, "km/s": vo, "kpc km/s": ro * vo, "km2/s2": vo**2}
        return (units | {"km/(s kpc)": vo / ro})[describe(name).unit]

    def _time_unit(self) -> float:
        from nmf_core.orbits.guarded_galpy import time_in_Gyr

        return float(time_in_Gyr(self.frame.vo, self.frame.ro))


def _to_galactocentric(coordinates: Floats, frame: Frame) -> Floats:
    """(6, stars): R, v_R, v_phi, z, v_z and phi in natural units, as galpy defines them."""
    from nmf_core.orbits.guarded_galpy import Orbit

    sun = {"ro": frame.ro, "vo": frame.vo, "zo": frame.zo, "solarmotion": list(frame.solar_motion)}
    found = np.empty((6, coordinates.shape[1]))
    for uvw in (False, True):
        if (chosen := coordinates[6] == uvw).any():
            found[:, chosen] = Orbit(coordinates[:6, chosen].T, radec=True, uvw=uvw, **sun).vxvv.T
    return found
