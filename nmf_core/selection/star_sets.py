"""Selections of given stars: those of a mask, and those at some positions on the sky."""

import numpy as np
from numpy.typing import ArrayLike

from nmf_core.errors import InputError
from nmf_core.selection.ids import MAX_IDS, find_ids, pack_rows
from nmf_core.selection.operators import Source
from nmf_core.selection.predicates import Expression, IdList
from nmf_core.sky import DEFAULT_MATCH_RADIUS, SkyMatch, match_positions

_MOST_NAMED = MAX_IDS // 20
"""Beyond this, a list of ids is far larger and slower than packed rows."""


def selection_of(source: Source, mask: ArrayLike) -> IdList | Expression:
    """Make a selection of exactly the stars of a mask.

    Parameters
    ----------
    source : Store
        The stars.
    mask : array of bool, (stars,)
        The stars to select.

    Returns
    -------
    IdList or Expression
        Their ids, if there are up to 5,000 stars and the ids tell them from all others. Otherwise
        a call of ``rows``, which only this store accepts.
    """
    mask = np.asarray(mask)
    if mask.dtype != np.bool_ or mask.shape != (len(source),):
        raise InputError(f"a mask must be true or false for each of the {len(source):,} stars")
    if 0 < np.count_nonzero(mask) <= _MOST_NAMED:
        ids = tuple(source.stars["star_id"][mask].dropna())
        if all(ids) and np.array_equal(find_ids(source, ids)[0], mask):
            return IdList(ids=ids)
    return Expression(expression=f"rows({pack_rows(source, mask)!r})")


def select_positions(
    source: Source, ra: ArrayLike, dec: ArrayLike, radius: float = DEFAULT_MATCH_RADIUS
) -> tuple[IdList | Expression, SkyMatch]:
    """Select the star that is nearest to each of some positions.

    Parameters
    ----------
    source : Store
        The stars.
    ra, dec : array or Quantity, (positions,)
        ICRS, in degrees unless they have a unit.
    radius : float or Quantity
        How far from its position a star may lie, in arcsec.

    Returns
    -------
    selection : Selection
        The stars that were found.
    match : SkyMatch
        Each position's star, the ambiguous ones and the rate of chance matches.
    """
    if not {"ra", "dec"} <= set(source.column_names(None)):
        raise InputError("these stars have no positions on the sky")
    match = match_positions(ra, dec, source.column("ra", None), source.column("dec", None), radius)
    mask = np.zeros(len(source), np.bool_)
    mask[match.rows[match.matched]] = True
    return selection_of(source, mask), match
