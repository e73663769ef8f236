"""From astrometry to the table of orbits, a chunk of stars at a time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmf_core.columns import describe
from nmf_core.orbits import galaxy
from nmf_core.orbits.astrometry import COORDINATES
from nmf_core.orbits.frame import Frame
from nmf_core.orbits.galaxy import Floats
from nmf_core.orbits.guarded_galpy import Orbit
from nmf_core.orbits.integration import TURNING_POINTS
from nmf_core.orbits.integrator import Integrator, Rows
from nmf_core.orbits.schema import QUANTITIES, Status
from nmf_core.orbits.screening import screen
from nmf_core.orbits.staeckel import FAILED, solve_staeckel
from nmf_core.parallel import chunks
from nmf_core.progress import Progress

_STAECKEL_CHUNK = 50_000
_INTEGRATION_CHUNK = 128
_AXIS_RADIUS = 1e-5  # in ro; closer in, rounding swamps galpy's spheroidal coordinates


def tabulate_orbits(
    stars: pd.DataFrame, frame: Frame, integrator: Integrator | None, progress: Progress
) -> pd.DataFrame:
    status, located = screen(stars)
    orbits = _Orbits(status, frame)
    done, total = 0, int(located.sum())
    for rows in _in_chunks(located, _STAECKEL_CHUNK):
        orbits.add_phase_space(rows, stars.iloc[rows][list(COORDINATES)].to_numpy(copy=True))
        orbits.add_staeckel(rows)
        done += len(rows)
        progress("Orbits", done, total)
    if integrator:
        solved = _in_chunks(orbits.status == Status.OK.code, _INTEGRATION_CHUNK)
        integrator.run(solved, orbits.phase_space, orbits.add_integrated, progress)
    return orbits.finish(stars.index)


def _in_chunks(wanted: NDArray[np.bool_], size: int) -> list[Rows]:
    rows = np.flatnonzero(wanted)
    return [rows[chunk] for chunk in chunks(len(rows), size)]


class _Orbits:
    """The table while it is filled, in natural units. What no step writes stays NaN."""

    def __init__(self, status: NDArray[np.int8], frame: Frame) -> None:
        self.status = status
        self.frame = frame
        self.columns = {name: np.full(len(status), np.nan) for name in QUANTITIES}

    def add_phase_space(self, rows: Rows, coordinates: Floats) -> None:
        coordinates[self.status[rows] != Status.OK.code, 3:] = np.nan
        frame = self.frame
        R, v_R, v_phi, z, v_z, phi = Orbit(
            coordinates,
            radec=True,
            ro=frame.ro,
            vo=frame.vo,
            zo=frame.zo,
            solarmotion=list(frame.solar_motion),
        ).vxvv.T
        self._write(rows, R=R, x=R * np.cos(phi), y=R * np.sin(phi), z=z)
        self._write(rows, nu_z=galaxy.vertical_frequency(R))
        self._write(rows, v_R=v_R, v_phi=v_phi, v_z=v_z, L_z=R * v_phi)
        self._write(rows, energy=galaxy.energy(R, z, v_R**2 + v_phi**2 + v_z**2))

    def add_staeckel(self, rows: Rows) -> None:
        self._reject(rows, self.columns["energy"][rows] >= 0, Status.UNBOUND)
        rows = self._reject(rows, self.columns["R"][rows] < _AXIS_RADIUS, Status.NO_SOLUTION)
        if not len(rows):
            return
        found = solve_staeckel(*self.phase_space(rows))
        circular = galaxy.circular_momentum(self.columns["energy"][rows])
        found["eta"] = self.columns["L_z"][rows] / circular

        self._reject(rows, found["J_R"] == FAILED, Status.BARELY_BOUND)
        failed = (found["J_z"] == FAILED) | ~np.isfinite(list(found.values())).all(axis=0)
        self._reject(rows, failed, Status.NO_SOLUTION)
        solved = self.status[rows] == Status.OK.code
        self._write(rows[solved], **{name: values[solved] for name, values in found.items()})

    def add_integrated(self, rows: Rows, turning_points: Floats) -> None:
        found = dict(zip(TURNING_POINTS, turning_points, strict=True))
        self._write(rows, **found)
        self._reject(rows, np.isnan(found["ecc"]), Status.TOO_SLOW)

    def finish(self, index: pd.Index) -> pd.DataFrame:
        """Convert to physical units, in place."""
        ro, vo = self.frame.ro, self.frame.vo
        scales = {
            "": 1,
            "kpc": ro,
            "km/s": vo,
            "kpc km/s": ro * vo,
            "km2/s2": vo**2,
            "km/(s kpc)": vo / ro,
        }
        for name, values in self.columns.items():
            values *= scales[describe(name).unit]
        status = pd.Categorical.from_codes(self.status, pd.Index([each.value for each in Status]))
        return pd.DataFrame({**self.columns, "orbit_status": status}, index=index, copy=False)

    def phase_space(self, rows: Rows) -> Floats:
        return np.array([self.columns[name][rows] for name in ("R", "v_R", "v_phi", "z", "v_z")])

    def _write(self, rows: Rows, **columns: Floats) -> None:
        for name, values in columns.items():
            self.columns[name][rows] = values

    def _reject(self, rows: Rows, faulty: NDArray[np.bool_], reason: Status) -> Rows:
        """Give `reason` to the faulty rows that have none yet; return the rows still without."""
        sound = self.status[rows] == Status.OK.code
        self.status[rows[sound & faulty]] = reason.code
        return rows[sound & ~faulty]
