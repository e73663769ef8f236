"""The global search: many random starts on subsamples, of which the best are refined."""

from dataclasses import dataclass, replace

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.blocks import LANES, Blocks
from nmf_core.channels.descent import Minimum, descend, unit_sum
from nmf_core.channels.matching import pattern_distance, span_distance
from nmf_core.channels.sweep import Objective
from nmf_core.parallel import thread_map
from nmf_core.progress import Pulse

TIE = 1e-5
"""Losses that differ by a smaller share than this count as equal."""
ENOUGH_FINDS = 3

_FIRST_BLOCKS = 8
_GROWTH = 8
_STARTS_PER_SUBSAMPLE = 6
_KEPT_PER_SUBSAMPLE = 2
_MAX_KEPT = 8
_SAME_PATTERN_DISTANCE = 0.01
_BLOCKS_FOR_ALL_CORES = 4096
"""From this size one descent keeps all cores busy, so the descents run one at a time."""


@dataclass(frozen=True)
class Candidate:
    """A local minimum, and how often the search reached it."""

    minimum: Minimum
    finds: int = 1
    """How many starts led here."""
    is_tied: bool = False
    """Whether other patterns gave the same fitted stars."""


def search(
    blocks: Blocks, n_channels: int, n_starts: int | None, rng: np.random.Generator, pulse: Pulse
) -> tuple[list[Candidate], int]:
    """Return the distinct minima on all stars, lowest first, and the number of starts made.

    Unless `n_starts` is given, starts are added until enough of them reach the lowest minimum.
    """
    batch = n_starts or (12 if n_channels <= 4 else 60)
    made, finalists = 0, list[Candidate]()
    for _ in range(1 if n_starts else 4):
        starts = [unit_sum(rng.random((n_channels, blocks.values.shape[1]))) for _ in range(batch)]
        finalists = _best_distinct(
            finalists + _run_starts(blocks, starts, made, pulse), len(blocks)
        )
        made += batch
        batch = made
        if finalists[0].finds >= ENOUGH_FINDS:
            break
    return finalists, made


def _run_starts(blocks: Blocks, starts: list[Floats], made: int, pulse: Pulse) -> list[Candidate]:
    """Descend from each start on a subsample, then refine the best on ever larger samples."""
    size = _FIRST_BLOCKS if len(blocks) > 3 * _FIRST_BLOCKS else len(blocks)

    # One subsample can lack the basin that wins on all stars, so the starts share several.
    def first_block(start: int) -> int:
        return (made + start) // _STARTS_PER_SUBSAMPLE % (len(blocks) // size) * size

    def explore(start: int) -> Candidate:
        objective = Objective(blocks[first_block(start) :][:size], len(starts[start]), pulse)
        minimum = descend(objective, starts[start], tolerance=1e-6, damping=1e-2)
        pulse.beat(1)
        return Candidate(minimum)

    pulse.start("Trying random starts", len(starts))
    by_subsample: dict[int, list[Candidate]] = {}
    for start, candidate in enumerate(thread_map(explore, range(len(starts)))):
        by_subsample.setdefault(first_block(start), []).append(candidate)
    kept = _MAX_KEPT if size == len(blocks) else _KEPT_PER_SUBSAMPLE
    candidates = [
        one for found in by_subsample.values() for one in _best_distinct(found, size)[:kept]
    ]

    while 3 * size * _GROWTH < len(blocks):
        size *= _GROWTH
        candidates = _refine(candidates, blocks[:size], pulse, tolerance=1e-6)
    if len(candidates) > 1 and size < len(blocks):
        candidates = _refine(candidates, blocks, pulse, tolerance=1e-7)
    # Only those that may still win need the last digits.
    close = sum(one.minimum.loss < candidates[0].minimum.loss * 1.0001 for one in candidates)
    return _refine(candidates[:close], blocks, pulse, tolerance=1e-10) + candidates[close:]


def _refine(
    candidates: list[Candidate], blocks: Blocks, pulse: Pulse, tolerance: float
) -> list[Candidate]:
    def refine(candidate: Candidate) -> Candidate:
        patterns = candidate.minimum.patterns
        objective = Objective(blocks, len(patterns), pulse)
        minimum = descend(objective, patterns, tolerance=tolerance, damping=1e-5)
        pulse.beat(1)
        return replace(candidate, minimum=minimum)

    pulse.start("Refining the best starts", len(candidates))
    together = len(blocks) < _BLOCKS_FOR_ALL_CORES
    refined = thread_map(refine, candidates) if together else list(map(refine, candidates))
    return _best_distinct(refined, len(blocks))


def _best_distinct(candidates: list[Candidate], n_blocks: int) -> list[Candidate]:
    """Merge equal minima, sort by loss, and drop those too high to become the lowest."""
    ranked = sorted(candidates, key=lambda candidate: candidate.minimum.loss)
    worst_loss = ranked[0].minimum.loss * (1 + 1.5 / np.sqrt(n_blocks * LANES))
    kept: list[Candidate] = []
    for new in ranked:
        for place, old in enumerate(kept):
            same = (
                pattern_distance(old.minimum.patterns, new.minimum.patterns)
                < _SAME_PATTERN_DISTANCE
            )
            if same or _are_tied(old.minimum, new.minimum):
                is_tied = old.is_tied or new.is_tied or not same
                kept[place] = Candidate(old.minimum, old.finds + new.finds, is_tied)
                break
        else:
            if new.minimum.loss <= worst_loss and len(kept) < _MAX_KEPT:
                kept.append(new)
    return kept


def _are_tied(lower: Minimum, higher: Minimum) -> bool:
    """Return whether two minima have the same loss and span the same subspace.

    An equal loss in another subspace is a separate minimum, which the tie-break cannot settle.
    """
    tied = higher.loss < lower.loss * (1 + TIE)
    return tied and span_distance(lower.patterns, higher.patterns) < _SAME_PATTERN_DISTANCE
