"""The orbit integrator, in natural units.

Stars are followed in Cartesian coordinates with the embedded Runge-Kutta-Nystrom 6(4) pair of
Dormand, El-Mikkawy and Prince (1987). A batch of stars advances together, one in each "lane", each
with its own step size. The loops over lanes have no branches, so they compile to SIMD instructions.

The lanes hold single precision, which doubles the stars to an instruction; its rounding is below
a step's error. Numba widens any sum or product with a plain number to double precision, hence the
`f32(...)` around constants.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy.interpolate import CubicSpline

from nmf_core.arrays import Floats
from nmf_core.compiled import kernel
from nmf_core.parallel import thread_map

_LANES = 64
_STARS_PER_TASK = 4096
_TOLERANCE = 1e-6  # of a step's error in velocity, in vo
_GRID_TOLERANCE = 5e-8  # an exponential disc has a kink in the plane, where errors are underrated
_COLD_SPEED = 0.1  # for a star that never moves this fast, the tolerance shrinks in proportion
_SHORTEST_STEP = f32(1e-12)
_MAX_STEPS = 300_000  # thousands of orbits; only stars within parsecs of the centre need more

# Row k weights the earlier stages' accelerations in the position of stage k. The last stage is the
# end of the step, and so is also the first stage of the next.
_NODES = np.array([0, 1 / 10, 3 / 10, 7 / 10, 17 / 25, 1], f32)
_POSITION_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0],
        [1 / 200, 0, 0, 0, 0],
        [-1 / 2200, 1 / 22, 0, 0, 0],
        [637 / 6600, -7 / 110, 7 / 33, 0, 0],
        [225437 / 1968750, -30073 / 281250, 65569 / 281250, -9367 / 984375, 0],
        [151 / 2142, 5 / 116, 385 / 1368, 55 / 168, -6250 / 28101],
    ],
    f32,
)
_VELOCITY_WEIGHTS = np.array([151 / 2142, 25 / 522, 275 / 684, 275 / 252, -78125 / 112404, 1 / 12])
_ERROR_WEIGHTS = _VELOCITY_WEIGHTS - np.array(
    [1349 / 157500, 7873 / 45000, 27457 / 90000, 521683 / 630000, -2 / 5, 1 / 12]
)

# One record holds all lanes. Its fields lie at offsets known when compiling, which proves to the
# compiler that they do not overlap; with separate arrays it does not vectorise the loops.
_VECTORS = ("position", "velocity", "trial_position", "trial_velocity", "force", "error")
_SCALARS = (
    "step", "accepted", "steps_taken", "growth", "past_knot", "sphere_pull",
    "r2_min", "r2_max", "z_max", "turns", "speed_max", "v_z_max",
)  # fmt: skip
_LANES_TYPE = np.dtype(
    [("stages", f32, (6, 3, _LANES)), ("time_left", "f8", (_LANES,)), ("knot", "u4", (_LANES,))]
    + [(name, f32, (3, _LANES)) for name in _VECTORS]
    + [(name, f32, (_LANES,)) for name in _SCALARS]
)

# The spherical table has 32 knots for each doubling of r^2, so that the leading bits of r^2 as a
# float are its row, and no logarithm is needed.
_DROPPED_BITS = 23 - 5
_CUBIC_TYPE = np.dtype([(name, f32) for name in ("c3", "c2", "c1", "c0")])
_LEAST_R2, _GREATEST_R2 = f32(2**-50), f32(2**30)
_FIRST_KNOT, _LAST_KNOT = np.array([_LEAST_R2, _GREATEST_R2]).view(np.int32) >> _DROPPED_BITS

_GRID_SCALE, _GRID_DENSITY = 1e-4, 16
GRID = _GRID_SCALE * np.sinh((np.arange(292) + 0.5) / _GRID_DENSITY)
"""Where a tabulated potential is sampled in R and in z: evenly near 0, then logarithmically."""
GRID_MARGIN = 3
"""The mirrored spline coefficients that come before the grid's first point."""
GRID_REACH = 512.0
"""How far the interpolation is unaffected by the grid's outer edge."""


class ForceField(NamedTuple):
    """A potential as the kernels read it: either `grid`, or `disc` and `sphere`."""

    disc: tuple[float, float, float]
    """Mass, scale length and scale height of a Miyamoto-Nagai disc."""
    sphere: Any
    """The inward acceleration over r, as a cubic on each interval of r^2."""
    grid: Floats
    """Coefficients of a quintic B-spline of the potential on `GRID`."""
    tolerance: float

    @classmethod
    def of_disc_and_sphere(
        cls, mass: float, a: float, b: float, pull: Callable[[Floats], Floats]
    ) -> "ForceField":
        """Combine a Miyamoto-Nagai disc with a spherical inward acceleration `pull(r)`."""
        knots = np.arange(_FIRST_KNOT, _LAST_KNOT + 2, dtype=np.int32)
        r2 = (knots << _DROPPED_BITS).view(f32).astype(np.float64)
        cubics = CubicSpline(r2, pull(np.sqrt(r2)) / np.sqrt(r2)).c.T
        cubics = (cubics * np.diff(r2)[:, None] ** [3, 2, 1, 0]).astype(f32)
        return cls(
            (float(mass), a, b), cubics.copy().view(_CUBIC_TYPE)[:, 0], np.empty((0, 0)), _TOLERANCE
        )

    @classmethod
    def of_grid(cls, coefficients: Floats) -> "ForceField":
        """Wrap the spline coefficients of a tabulated potential."""
        return cls((0.0, 0.0, 0.0), np.empty(0, _CUBIC_TYPE), coefficients.copy(), _GRID_TOLERANCE)

    def interpolate(self, R: Floats, z: Floats) -> Floats:
        """Return the tabulated potential and its derivatives by R and z, shape (3, points)."""
        return _interpolate_all(self.grid, np.array([R, z], dtype=np.float64))


def turning_points(field: ForceField, phase_space: Floats, duration: float) -> Floats:
    """Integrate orbits on all cores and return their extremes.

    Parameters
    ----------
    field : ForceField
    phase_space : ndarray, shape (5, stars)
        R, v_R, v_phi, z and v_z. All must be finite.
    duration : float

    Returns
    -------
    ndarray, shape (4, stars)
        ecc, z_max, r_peri and r_apo; NaN for a star that does not pass both pericentre and
        apocentre. A star's result does not depend on the other stars.
    """
    R, v_R, v_phi, z, v_z = phase_space
    starts = np.column_stack([R, np.zeros_like(R), z, v_R, v_phi, v_z])
    # Inner stars need the most steps. Started last, one would keep a whole batch waiting.
    order = np.argsort(R**2 + z**2)
    tasks = -(-len(order) // _STARS_PER_TASK)
    found = np.empty((len(order), 4))

    def integrate(rows: Any) -> None:
        found[rows] = _find_extremes(_new_lanes(), field, starts[rows], duration)

    thread_map(integrate, [order[first::tasks] for first in range(tasks)])
    r2_min, r2_max, z_max, turns = found.T
    r_peri, r_apo = np.sqrt(np.maximum([r2_min, r2_max], 0))
    ecc = (r_apo - r_peri) / (r_apo + r_peri)
    complete = (turns >= 2) | (ecc < 1e-4)  # a circular orbit has no turns
    return np.where(complete, [ecc, z_max, r_peri, r_apo], np.nan)


def trace(field: ForceField, start: Floats, times: Floats) -> Floats:
    """Return x, y, z, v_x, v_y, v_z, shape (6, times), of a star with these at `times[0]`."""
    return _trace(_new_lanes(), field, np.array(start, dtype=np.float64), np.diff(times)).T


def _new_lanes() -> Any:
    """A zeroed record that starts on a cache line."""
    memory = np.zeros(_LANES_TYPE.itemsize + 64, np.uint8)
    return np.frombuffer(memory, _LANES_TYPE, count=1, offset=-memory.ctypes.data % 64)[0]


@kernel
def _spline_weights(x: float) -> Any:
    """The first of the six coefficients that bear on x >= 0, their weights, and those for d/dx."""
    scaled = min(x, GRID_REACH) / _GRID_SCALE
    root = np.sqrt(1 + scaled * scaled)
    place = _GRID_DENSITY * np.log(scaled + root) + (GRID_MARGIN - 2.5)
    first = int(place)
    t = place - first
    s = 1 - t
    value = (
        s**5,
        1 + s * (5 + s * (10 + s * (10 + s * (5 - 5 * s)))),
        26 + s * (50 + s * (20 + s * (-20 + s * (-20 + 10 * s)))),
        26 + t * (50 + t * (20 + t * (-20 + t * (-20 + 10 * t)))),
        1 + t * (5 + t * (10 + t * (10 + t * (5 - 5 * t)))),
        t**5,
    )
    slope = (
        -5 * s**4,
        -5 - s * (20 + s * (30 + s * (20 - 25 * s))),
        -50 - s * (40 + s * (-60 + s * (-80 + 50 * s))),
        50 + t * (40 + t * (-60 + t * (-80 + 50 * t))),
        5 + t * (20 + t * (30 + t * (20 - 25 * t))),
        5 * t**4,
    )
    return np.uint64(first), value, slope, _GRID_DENSITY / (_GRID_SCALE * root)


@kernel
def interpolate(grid: Floats, R: float, z: float) -> tuple[float, float, float]:
    """Return a tabulated potential and its derivatives by R and z at one point."""
    if not R + abs(z) >= 0:
        return np.nan, np.nan, np.nan
    row, value_R, slope_R, stretch_R = _spline_weights(abs(R))
    column, value_z, slope_z, stretch_z = _spline_weights(abs(z))
    potential = by_R = by_z = 0.0
    for i in range(6):
        along = across = 0.0
        for j in range(6):
            coefficient = grid[row + np.uint64(i), column + np.uint64(j)]
            along += value_z[j] * coefficient
            across += slope_z[j] * coefficient
        potential += value_R[i] * along
        by_R += slope_R[i] * along
        by_z += value_R[i] * across
    norm = 1 / 120**2
    return norm * potential, norm * stretch_R * by_R, norm * stretch_z * by_z * np.sign(z)


@kernel
def _interpolate_all(grid: Floats, points: Floats) -> Floats:
    found = np.empty((3, points.shape[1]))
    for i in range(points.shape[1]):
        found[0, i], found[1, i], found[2, i] = interpolate(grid, points[0, i], points[1, i])
    return found


@kernel
def _grid_force(lanes: Any, grid: Floats) -> None:
    at, force = lanes.trial_position, lanes.force
    for i in range(_LANES):
        if lanes.time_left[i] > 0:  # this loop is scalar, so idle lanes would cost time
            R = np.sqrt(np.float64(at[0, i]) ** 2 + np.float64(at[1, i]) ** 2 + _LEAST_R2)
            _, by_R, by_z = interpolate(grid, R, np.float64(at[2, i]))
            force[0, i], force[1, i] = -by_R / R * at[0, i], -by_R / R * at[1, i]
            force[2, i] = -by_z


@kernel
def _disc_and_sphere_force(lanes: Any, disc: tuple[float, float, float], sphere: Any) -> None:
    at, force = lanes.trial_position, lanes.force
    for i in range(_LANES):
        r2 = at[0, i] ** 2 + at[1, i] ** 2 + at[2, i] ** 2
        r2 = r2 if r2 > _LEAST_R2 else _LEAST_R2  # also keeps a NaN from indexing the table
        bits = f32(r2 if r2 < _GREATEST_R2 else _GREATEST_R2).view(np.int32)
        lanes.knot[i] = (bits >> _DROPPED_BITS) - _FIRST_KNOT
        lanes.past_knot[i] = f32(np.int32(bits & (2**_DROPPED_BITS - 1))) * f32(0.5**_DROPPED_BITS)
    # The look-up has a loop to itself, because gathering would slow the vector loops.
    for i in range(_LANES):
        cubic, t = sphere[lanes.knot[i]], lanes.past_knot[i]
        lanes.sphere_pull[i] = ((cubic.c3 * t + cubic.c2) * t + cubic.c1) * t + cubic.c0
    mass, a, b = f32(disc[0]), f32(disc[1]), f32(disc[2])
    for i in range(_LANES):
        x, y, z = at[0, i], at[1, i], at[2, i]
        height = np.sqrt(z * z + b * b)
        distance2 = x * x + y * y + (a + height) ** 2
        shared = mass / (distance2 * np.sqrt(distance2) * height)
        in_plane = -shared * height - lanes.sphere_pull[i]
        force[0, i], force[1, i] = in_plane * x, in_plane * y
        force[2, i] = (in_plane - shared * a) * z


@kernel
def _update_force(lanes: Any, field: ForceField) -> None:
    """Set `force` to the acceleration at `trial_position`."""
    if field.grid.size:
        _grid_force(lanes, field.grid)
    else:
        _disc_and_sphere_force(lanes, field.disc, field.sphere)


@kernel
def _try_step(lanes: Any, field: ForceField) -> None:
    """Fill in the stages, and the trial position, velocity and error at the end of the step."""
    stages = lanes.stages
    for stage in range(1, 6):
        node, weights = _NODES[stage], _POSITION_WEIGHTS[stage]
        w0, w1, w2, w3, w4 = weights[0], weights[1], weights[2], weights[3], weights[4]
        for axis in range(3):
            for i in range(_LANES):
                pull = w0 * stages[0, axis, i] + w1 * stages[1, axis, i] + w2 * stages[2, axis, i]
                pull += w3 * stages[3, axis, i] + w4 * stages[4, axis, i]
                drift = node * lanes.velocity[axis, i] + lanes.step[i] * pull
                lanes.trial_position[axis, i] = lanes.position[axis, i] + lanes.step[i] * drift
        _update_force(lanes, field)
        for axis in range(3):
            for i in range(_LANES):
                stages[stage, axis, i] = lanes.force[axis, i]
    for axis in range(3):
        for i in range(_LANES):
            kick = error = f32(0)
            for stage in range(6):
                kick += f32(_VELOCITY_WEIGHTS[stage]) * stages[stage, axis, i]
                error += f32(_ERROR_WEIGHTS[stage]) * stages[stage, axis, i]
            lanes.trial_velocity[axis, i] = lanes.velocity[axis, i] + lanes.step[i] * kick
            lanes.error[axis, i] = lanes.step[i] * error


@kernel
def _judge_step(lanes: Any, tolerance: float) -> None:
    """Accept each step whose error is small enough, and choose the growth of the next."""
    v, pull, error = lanes.velocity, lanes.stages[0], lanes.error
    cold, least, allowed = f32(_COLD_SPEED), f32(1e-10), f32((tolerance / _COLD_SPEED) ** 2)
    for i in range(_LANES):
        # Errors count against the star's own speeds, so that a z_max of parsecs is as exact.
        v_z = max(lanes.v_z_max[i], abs(v[2, i]))
        speed = max(lanes.speed_max[i], abs(v[0, i]) + abs(v[1, i]) + v_z)
        lanes.v_z_max[i], lanes.speed_max[i] = v_z, speed
        vertical = min(v_z + lanes.step[i] * abs(pull[2, i]) + least, cold)
        planar = min(speed + lanes.step[i] * abs(pull[0, i]) + least, cold)
        excess = (error[0, i] ** 2 + error[1, i] ** 2) / planar**2 + (error[2, i] / vertical) ** 2
        room = allowed / (excess + f32(1e-8) * allowed)
        lanes.accepted[i] = f32((room >= f32(1)) | (lanes.step[i] <= _SHORTEST_STEP))
        # The error goes as the fifth power of the step. Square roots vectorise; powers do not.
        lanes.growth[i] = max(f32(0.85) * np.sqrt(np.sqrt(np.sqrt(np.sqrt(room)))), f32(0.2))


@kernel
def _extreme(y0: f32, y1: f32, d0: f32, d1: f32, c0: f32, c1: f32) -> f32:
    """The value where a quantity turns within a step, or else its value `y1` at the end.

    `d` and `c` are its first and second derivatives at the two ends, with the step as unit time.
    """
    t = d0 / (d0 - d1)
    # The quintic that matches all six values.
    half = f32(0.5)
    rise, bend, change = y1 - y0 - d0 - half * c0, d1 - d0 - c0, c1 - c0
    cubic = f32(10) * rise - f32(4) * bend + half * change
    quartic = f32(-15) * rise + f32(7) * bend - change
    quintic = f32(6) * rise - f32(3) * bend + half * change
    turn = y0 + t * (d0 + t * (half * c0 + t * (cubic + t * (quartic + t * quintic))))
    return turn if (d0 > f32(0)) != (d1 > f32(0)) else y1


@kernel
def _record_extremes(lanes: Any) -> None:
    """Widen each star's range in r^2 and z. r^2 stays smooth through a close pericentre."""
    p, v, a = lanes.position, lanes.velocity, lanes.stages[0]
    q, w, b = lanes.trial_position, lanes.trial_velocity, lanes.force
    for i in range(_LANES):
        h, accepted = lanes.step[i], lanes.accepted[i] > f32(0)
        y0 = y1 = d0 = d1 = c0 = c1 = f32(0)
        for k in range(3):
            y0 += p[k, i] * p[k, i]
            y1 += q[k, i] * q[k, i]
            d0 += p[k, i] * v[k, i]
            d1 += q[k, i] * w[k, i]
            c0 += v[k, i] * v[k, i] + p[k, i] * a[k, i]
            c1 += w[k, i] * w[k, i] + q[k, i] * b[k, i]
        twice = h + h
        r2 = _extreme(y0, y1, twice * d0, twice * d1, twice * h * c0, twice * h * c1)
        r2 = r2 if accepted else y0
        z = _extreme(p[2, i], q[2, i], h * v[2, i], h * w[2, i], h * h * a[2, i], h * h * b[2, i])
        lanes.r2_min[i] = min(lanes.r2_min[i], r2)
        lanes.r2_max[i] = max(lanes.r2_max[i], r2)
        lanes.z_max[i] = max(lanes.z_max[i], abs(z) if accepted else f32(0))
        lanes.turns[i] += f32(1) if accepted & ((d0 > f32(0)) != (d1 > f32(0))) else f32(0)


@kernel
def _advance(lanes: Any, field: ForceField) -> int:
    """Attempt one step in every lane. Return the number of lanes with time left."""
    for i in range(_LANES):
        lanes.step[i] = min(lanes.step[i], f32(lanes.time_left[i]))
    _try_step(lanes, field)
    _judge_step(lanes, field.tolerance)
    _record_extremes(lanes)
    for axis in range(3):
        for i in range(_LANES):
            # Weights of exactly 0 and 1 choose without a branch or a masked store.
            new, old = lanes.accepted[i], f32(1) - lanes.accepted[i]
            position, velocity = lanes.position[axis, i], lanes.velocity[axis, i]
            lanes.position[axis, i] = old * position + new * lanes.trial_position[axis, i]
            lanes.velocity[axis, i] = old * velocity + new * lanes.trial_velocity[axis, i]
            lanes.stages[0, axis, i] = old * lanes.stages[0, axis, i] + new * lanes.force[axis, i]
    running = 0
    for i in range(_LANES):
        lanes.steps_taken[i] += f32(1)
        left, taken = lanes.time_left[i], lanes.accepted[i] * lanes.step[i]
        ended = (taken >= f32(left)) | (lanes.steps_taken[i] >= f32(_MAX_STEPS))
        lanes.time_left[i] = 0.0 if ended else left - taken
        lanes.step[i] = max(lanes.step[i] * lanes.growth[i], _SHORTEST_STEP)
        running += lanes.time_left[i] > 0
    return running


@kernel
def _load(lanes: Any, field: ForceField, lane: Any, start: Floats, duration: float) -> None:
    """Start a star in one lane."""
    for axis in range(3):
        lanes.position[axis, lane] = lanes.trial_position[axis, lane] = start[axis]
        lanes.velocity[axis, lane] = start[3 + axis]
    r2 = start[0] ** 2 + start[1] ** 2 + start[2] ** 2
    lanes.r2_min[lane] = lanes.r2_max[lane] = r2
    lanes.z_max[lane] = abs(start[2])
    lanes.turns[lane] = lanes.steps_taken[lane] = lanes.speed_max[lane] = lanes.v_z_max[lane] = 0
    lanes.time_left[lane], lanes.step[lane] = duration, 1e-3
    _update_force(lanes, field)
    for axis in range(3):
        lanes.stages[0, axis, lane] = lanes.force[axis, lane]


@kernel
def _find_extremes(lanes: Any, field: ForceField, starts: Floats, duration: float) -> Floats:
    """(stars, 4): least and greatest r^2, greatest |z|, and the number of radial turns."""
    found = np.empty((len(starts), 4))
    star_in = np.full(_LANES, -1)
    next_star = 0
    while True:
        busy = 0
        for lane in range(_LANES):
            if star_in[lane] >= 0 and not lanes.time_left[lane] > 0:
                star, star_in[lane] = star_in[lane], -1
                found[star, 0], found[star, 1] = lanes.r2_min[lane], lanes.r2_max[lane]
                found[star, 2], found[star, 3] = lanes.z_max[lane], lanes.turns[lane]
            if star_in[lane] < 0 and next_star < len(starts):
                _load(lanes, field, lane, starts[next_star], duration)
                star_in[lane] = next_star
                next_star += 1
            busy += star_in[lane] >= 0
        if not busy:
            return found
        while _advance(lanes, field) == busy:
            pass


@kernel
def _trace(lanes: Any, field: ForceField, start: Floats, intervals: Floats) -> Floats:
    path = np.empty((len(intervals) + 1, 6))
    _load(lanes, field, np.int64(0), start, intervals[0])
    for sample in range(len(path)):
        if sample:
            lanes.time_left[0], lanes.steps_taken[0] = intervals[sample - 1], 0
            while _advance(lanes, field):
                pass
        for axis in range(3):
            path[sample, axis] = lanes.position[axis, 0]
            path[sample, 3 + axis] = lanes.velocity[axis, 0]
    return path
