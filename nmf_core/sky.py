"""Positions on the sky: reading them from text, cones, and matching two lists of them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.errors import InputError
from nmf_core.parallel import chunks, thread_map

DEFAULT_MATCH_RADIUS = 1.0
MAX_MATCH_RADIUS = 600.0
"""In arcsec."""
MAX_PASTED_POSITIONS = 100_000

_ARCSEC = 1 / 3600
_QUERIES_AT_ONCE = 65_536
_CHANCE_SAMPLE = 5000
_CHANCE_RING = 60.0
"""The least width, in arcsec, of the ring in which the density of unrelated stars is counted."""

_DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?"
_DEGREES = re.compile(rf"(\+?{_DECIMAL})(?:d|deg|°)? ([+-]?{_DECIMAL})(?:d|deg|°)?", re.IGNORECASE)
_SIXTIETHS = r"([0-5]?[0-9])(?:[:m'′] ?| )([0-5]?[0-9](?:\.[0-9]*)?)[s\"″]?"
_SEXAGESIMAL = re.compile(
    rf"([0-9]{{1,2}})(?:[:h] ?| ){_SIXTIETHS}(?: |(?=[+-]))([+-]?)([0-9]{{1,2}})(?:[:d°] ?| )"
    + _SIXTIETHS
)
_HEADING = re.compile(r"#.*|_?ra\w* _?de\w*", re.IGNORECASE)
_LONGEST_LINE = 200


@dataclass(frozen=True)
class SkyMatch:
    """The counterpart of each of some positions in another list.

    Attributes
    ----------
    rows : ndarray of int, (positions,)
        The nearest row of the other list within the radius, or -1. A row that is the nearest of
        several positions goes to the closest of them only.
    separation : ndarray, (positions,)
        In arcsec; NaN where there is no match.
    ambiguous : ndarray of bool, (positions,)
        Whether a second row lies within the radius, or another position has the same nearest row.
    radius : float
        In arcsec.
    chance_rate : float
        The share of the positions that would find an unrelated row within the radius, going by
        the density of rows around them.
    """

    rows: Integers
    separation: Floats
    ambiguous: Mask
    radius: float
    chance_rate: float

    @property
    def matched(self) -> Mask:
        """Whether each position has a counterpart."""
        return self.rows >= 0

    def describe(self) -> str:
        """Say how many positions matched, and how far the matches can be trusted."""
        count = np.count_nonzero(self.matched)
        text = f"{count:,} of {len(self.rows):,} positions match within {self.radius:g} arcsec"
        if count:
            text += f" (median {np.nanmedian(self.separation):.2f})"
        return (
            f"{text}; ambiguous: {np.count_nonzero(self.ambiguous):,}; "
            f"the rate of chance matches is {100 * self.chance_rate:.2g}%"
        )


def match_positions(
    ra: ArrayLike,
    dec: ArrayLike,
    other_ra: ArrayLike,
    other_dec: ArrayLike,
    radius: float = DEFAULT_MATCH_RADIUS,
) -> SkyMatch:
    """Find each position's counterpart in another list. No proper motion is applied.

    Parameters
    ----------
    ra, dec : array or Quantity, (positions,)
        In degrees, unless they have a unit. A missing position matches nothing.
    other_ra, other_dec : array or Quantity, (rows,)
        The list to search, likewise.
    radius : float or Quantity
        In arcsec, up to 600.

    Returns
    -------
    SkyMatch
        The matched rows, their separations, the ambiguous ones and the rate of chance matches.
    """
    from scipy.spatial import KDTree  # slow to import

    radius = float(_in_unit(radius, "arcsec")[0])
    if not 0 < radius <= MAX_MATCH_RADIUS:
        raise InputError(f"the radius must be above 0 and at most {MAX_MATCH_RADIUS:g} arcsec")
    ra, dec, known = _positions(ra, dec)
    other_ra, other_dec, searched = _positions(other_ra, other_dec)
    rows, separation = np.full(len(ra), -1), np.full(len(ra), np.nan)
    ambiguous = np.zeros(len(ra), np.bool_)
    inner, outer = 2 * radius, 2 * radius + max(_CHANCE_RING, 5 * radius)
    searched = searched[_in_bands(other_dec[searched], dec[known], outer * _ARCSEC)]
    if not len(searched):
        return SkyMatch(rows, separation, ambiguous, radius, 0.0)
    others = _unit_vectors(other_ra[searched], other_dec[searched])
    tree = KDTree(others, leafsize=32, balanced_tree=False, compact_nodes=False)
    # Neighbours in turn keep the tree in the processor's cache.
    known = known[np.argsort(np.floor(dec[known]) * 360 + ra[known] % 360)]
    points, reach = _unit_vectors(ra[known], dec[known]), _chord(radius * _ARCSEC)
    found = thread_map(
        lambda part: tree.query(points[part], 2, distance_upper_bound=reach),
        chunks(len(points), _QUERIES_AT_ONCE),
    )
    chords, nearest = (np.concatenate(parts) for parts in zip(*found, strict=True))

    near = np.isfinite(chords[:, 0])
    own, chord, nearest = known[near], chords[near, 0], nearest[near, 0]
    ambiguous[own] = np.isfinite(chords[near, 1]) | (np.bincount(nearest)[nearest] > 1)
    closest = np.full(len(searched), np.inf)
    np.minimum.at(closest, nearest, chord)
    wins = chord == closest[nearest]
    rows[own[wins]] = searched[nearest[wins]]
    separation[own[wins]] = np.degrees(2 * np.arcsin(chord[wins] / 2)) / _ARCSEC

    sample, edges = (
        points[:: 1 + len(points) // _CHANCE_SAMPLE],
        _chord(np.array([inner, outer]) * _ARCSEC),
    )
    within, around = (tree.query_ball_point(sample, edge, return_length=True) for edge in edges)
    # The area of a cap is pi times the square of its chord.
    expected = (around - within) * reach**2 / (edges[1] ** 2 - edges[0] ** 2)
    return SkyMatch(rows, separation, ambiguous, radius, float(1 - np.exp(-expected).mean()))


def separation(ra: Any, dec: Any, other_ra: Any, other_dec: Any) -> Floats:
    """Return the angle between positions. All are in degrees."""
    first, second = _unit_vectors(ra, dec), _unit_vectors(other_ra, other_dec)
    apart, together = (np.linalg.norm(v, axis=-1) for v in (first - second, first + second))
    return np.degrees(2 * np.arctan2(apart, together))


def in_cone(ra: Floats, dec: Floats, centre: tuple[float, float], radius: float) -> Mask:
    """Mark the positions that lie within `radius` of `centre`. All are in degrees."""
    inside = np.abs(dec - centre[1]) <= radius
    inside[inside] = separation(ra[inside], dec[inside], *centre) <= radius
    return inside


def split_positions(text: str) -> tuple[Floats, Floats]:
    """Read pasted positions, one on each line.

    Parameters
    ----------
    text : str
        RA and Dec in degrees, as in ``10.684 41.269``, or in hours and degrees, as in
        ``00:42:44.3 +41:16:09``. A heading such as ``ra,dec`` and lines after ``#`` are skipped.

    Returns
    -------
    ra, dec : ndarray, (positions,)
        In degrees.

    Raises
    ------
    InputError
        If a line is anything else, or there are over 100,000.
    """
    lines = text.strip().split("\n", MAX_PASTED_POSITIONS + 1)
    if len(lines) > MAX_PASTED_POSITIONS:
        raise InputError(f"There are over {MAX_PASTED_POSITIONS:,} lines of positions.")
    positions = []
    for number, line in enumerate(lines, start=1):
        words = re.sub(r"[\s,;|()\[\]\ufeff]+", " ", line[:_LONGEST_LINE]).strip()
        if not words or _HEADING.fullmatch(words):
            continue
        ra, dec = _read_position(words.replace("−", "-").replace("–", "-"))
        if not (0 <= ra <= 360 and abs(dec) <= 90 and len(line) <= _LONGEST_LINE):
            raise InputError(
                f'Line {number}, "{words[:40]}", is not a position. Write RA and Dec alone, as in '
                "10.684 41.269 (degrees) or 00:42:44.3 +41:16:09."
            )
        positions.append((ra, dec))
    if not positions:
        raise InputError("There are no positions. Write an RA and a Dec on each line.")
    ras, decs = np.array(positions).T
    return ras, decs


def _read_position(words: str) -> tuple[float, float]:
    """Return RA and Dec in degrees, or NaN."""
    if found := _DEGREES.fullmatch(words):
        return float(found[1]), float(found[2])
    if found := _SEXAGESIMAL.fullmatch(words):
        hours, degrees = (
            sum(float(found[first + place]) / 60**place for place in range(3)) for first in (1, 5)
        )
        return 15 * hours, -degrees if found[4] == "-" else degrees
    return np.nan, np.nan


def _in_unit(values: Any, unit: str) -> Floats:
    """Return plain numbers, converted if they have a unit, with NaN for masked ones."""
    factor = values.unit.to(unit) if getattr(values, "unit", None) else 1.0
    numbers = np.atleast_1d(np.asarray(values, np.float64)) * factor
    return np.where(np.ma.getmask(values), np.nan, numbers) if np.ma.is_masked(values) else numbers


def _positions(ra: Any, dec: Any) -> tuple[Floats, Floats, Integers]:
    """Return RA and Dec in degrees, and the rows that have both."""
    ra, dec = _in_unit(ra, "deg"), _in_unit(dec, "deg")
    if ra.shape != dec.shape or ra.ndim != 1:
        raise InputError(f"RA and Dec must be two lists of one length, not {ra.shape}, {dec.shape}")
    if (np.abs(dec) > 90).any():
        raise InputError("a declination lies beyond 90 degrees: are RA and Dec swapped?")
    return ra, dec, np.flatnonzero(np.isfinite(ra) & np.isfinite(dec))


def _in_bands(dec: Floats, wanted: Floats, width: float) -> Mask:
    """Mark at least those declinations that lie within `width` of a wanted one."""
    bands = np.zeros(int(180 / width) + 3, np.bool_)
    own = ((wanted + 90) / width).astype(np.intp)
    bands[own] = bands[own + 1] = bands[own + 2] = True
    return bands[((dec + 90) / width).astype(np.intp) + 1]


def _unit_vectors(ra: Any, dec: Any) -> Floats:
    ra, dec = np.radians(ra, dtype=np.float64), np.radians(dec, dtype=np.float64)
    across = np.cos(dec)
    return np.stack([across * np.cos(ra), across * np.sin(ra), np.sin(dec)], axis=-1)


def _chord(degrees: Any) -> Any:
    return 2 * np.sin(np.radians(degrees) / 2)
