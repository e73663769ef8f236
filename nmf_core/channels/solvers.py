"""Finding the patterns: many starts of variable projection, or the papers' updates."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.coefficients import Solved
from nmf_core.channels.descent import LossDerivatives, Minimum, Objective, descend, unit_sum
from nmf_core.channels.least_squares import LANES, Blocks, unpack
from nmf_core.channels.naming import match_channels, pattern_distance, span_distance
from nmf_core.parallel import ProgressReporter, thread_map

_TIE = 1e-5
"""Losses that differ by a smaller share than this count as equal."""
MIN_FINDS = 3

_FIRST_BLOCKS = 8
_GROWTH = 8
_STARTS_PER_SUBSAMPLE = 6
_KEPT_PER_SUBSAMPLE = 2
_MAX_KEPT = 8
_SAME_PATTERN_DISTANCE = 0.01
_BLOCKS_FOR_ALL_CORES = 4096
"""From this size one descent keeps all cores busy, so the descents run one at a time."""

_FINAL_TOLERANCE = 1e-10

_PENALTY_WEIGHTS = (1e4 * _TIE, 1e2 * _TIE, _TIE)

_CLOSE_LOSS = 2e-3
"""Minima this close swap places between subsamples, so the search may have lost a lower one."""


@dataclass(frozen=True)
class SearchResult:
    """The patterns that a solver found, and how reliably it found them."""

    patterns: Floats
    starts: int
    finds: int
    tie_broken: bool = False
    doubt: str | None = None
    """Why another seed may give other channels."""


def variable_projection(
    blocks: Blocks,
    n_channels: int,
    n_starts: int | None,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> tuple[SearchResult, Solved]:
    """Find the best patterns from many starts, break ties, and say if they are undetermined.

    The stars' solution on those patterns is returned too.
    """
    (winner, *others), starts = _search(blocks, n_channels, n_starts, rng, reporter)
    best, finds, tied = winner.minimum, winner.finds, False
    objective = Objective(blocks, n_channels, reporter)
    objective.solve(best.patterns)
    doubt = None
    if objective.has_underconstrained_face():
        reporter.start("Finding the tightest cone")
        tied = winner.is_tied
        # A face with under M - 1 stars can rotate, even if all starts stopped at the same place.
        face_is_free = objective.fewest_on_a_face() < n_channels - 1
        if tightest := tighten(objective, best):
            if tightest.loss < best.loss * (1 - _TIE):
                finds = 0
            best = tightest
        elif tied:
            doubt = "different patterns fit equally well"
        elif face_is_free:
            doubt = "too few stars lie on the patterns' boundary to fix it"
        objective.solve(best.patterns)
    if not best.converged:
        doubt = "the fit did not converge"
    elif finds < min(MIN_FINDS, starts):
        doubt = f"only {finds} of {starts} starts found the best fit"
    elif others and (gap := others[0].minimum.loss / winner.minimum.loss - 1) < _CLOSE_LOSS:
        doubt = f"other patterns fit almost as well (loss higher by {100 * gap:.2g}%)"
    result = SearchResult(best.patterns, starts, finds, tied and doubt is None, doubt)
    return result, (objective.coefficients, objective.chi2)


def lowest_minimum(
    blocks: Blocks,
    n_channels: int,
    n_starts: int,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> Minimum:
    """Return the lowest minimum that some random starts reach, without breaking a tie."""
    return _search(blocks, n_channels, n_starts, rng, reporter)[0][0].minimum


def multiplicative(
    blocks: Blocks,
    n_channels: int,
    n_updates: int,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> SearchResult:
    """Find patterns with the papers' multiplicative updates, from one random start."""
    values, weights = unpack(blocks.values), unpack(blocks.weights)
    _, patterns = multiplicative_updates(values, weights, n_channels, n_updates, rng, reporter)
    doubt = "the multiplicative solver makes one start and stops short of the minimum"
    return SearchResult(unit_sum(patterns), starts=1, finds=1, doubt=doubt)


def multiplicative_updates(
    values: Floats,
    weights: Floats,
    n_channels: int,
    n_updates: int,
    rng: np.random.Generator,
    reporter: ProgressReporter | None = None,
) -> tuple[Floats, Floats]:
    """Run equation 8 of Paper I. Return f (stars, M) and P (M, elements), not normalised."""
    tiny = 1e-12
    coefficients = rng.random((len(values), n_channels))
    patterns = rng.random((n_channels, values.shape[1]))
    weighted = weights * values
    fitted = np.empty_like(weighted)
    reporter = reporter or ProgressReporter()
    reporter.start("Multiplicative updates", n_updates)
    for _ in range(n_updates):
        np.multiply(weights, np.matmul(coefficients, patterns, out=fitted), out=fitted)
        patterns *= (coefficients.T @ weighted) / (coefficients.T @ fitted + tiny)
        np.multiply(weights, np.matmul(coefficients, patterns, out=fitted), out=fitted)
        coefficients *= (weighted @ patterns.T) / (fitted @ patterns.T + tiny)
        reporter.update(1)
    return coefficients, patterns


def tighten(objective: Objective, best: Minimum, precision: float = 1e-9) -> Minimum | None:
    """Return the tightest patterns that fit as well as `best`, or None if there are none.

    The descent restarts from the most extreme stars, with a weak penalty on leaving them. The
    fitted stars f P are the same for all tied patterns, so the result does not depend on which
    of them `best` is. `precision` is the squared distance in the patterns at which to stop.
    """
    anchors = _extreme_stars(objective.solve(best.patterns), best.patterns)
    if anchors is None:
        return None
    anchors = anchors[match_channels(best.patterns, anchors)]

    def penalised(strength: float, patterns: Floats) -> LossDerivatives:
        loss, gradient, curvature = objective(patterns)
        difference = (patterns - anchors).ravel()
        return LossDerivatives(
            loss + strength * float(difference @ difference),
            gradient + strength * difference,
            curvature + strength * np.eye(len(difference)),
        )

    # Under a weak penalty a single star can stall the descent, so it is weakened in stages.
    patterns = anchors
    for weight in _PENALTY_WEIGHTS:
        evaluate = partial(penalised, weight * best.loss)
        tolerance = precision * weight
        patterns, _, converged = descend(evaluate, patterns, tolerance=tolerance, damping=1e-6)
    loss = objective(patterns).loss
    return Minimum(patterns, loss, converged) if loss < best.loss * (1 + _TIE) else None


@dataclass(frozen=True)
class _Candidate:
    """A local minimum, and how often the search reached it."""

    minimum: Minimum
    finds: int = 1
    """How many starts led here."""
    is_tied: bool = False
    """Whether other patterns gave the same fitted stars."""


def _search(
    blocks: Blocks,
    n_channels: int,
    n_starts: int | None,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> tuple[list[_Candidate], int]:
    """Return the distinct minima on all stars, lowest first, and the number of starts made.

    Unless `n_starts` is given, starts are added until enough of them reach the lowest minimum.
    """
    batch = n_starts or (12 if n_channels <= 4 else 60)
    made, finalists, refiner = 0, list[_Candidate](), _Refiner(blocks, reporter)
    for _ in range(1 if n_starts else 4):
        starts = [unit_sum(rng.random((n_channels, blocks.values.shape[1]))) for _ in range(batch)]
        candidates, size = _run_starts(blocks, starts, made, reporter)
        finalists = _best_distinct(finalists + refiner.finish(candidates, size), len(blocks))
        made += batch
        batch = made
        if finalists[0].finds >= MIN_FINDS:
            break
    return finalists, made


def _run_starts(
    blocks: Blocks, starts: list[Floats], made: int, reporter: ProgressReporter
) -> tuple[list[_Candidate], int]:
    """Descend from each start on a subsample. Return the best minima, and a subsample's blocks."""
    size = _FIRST_BLOCKS if len(blocks) > 3 * _FIRST_BLOCKS else len(blocks)

    # One subsample can lack the basin that wins on all stars, so the starts share several.
    def first_block(start: int) -> int:
        return (made + start) // _STARTS_PER_SUBSAMPLE % (len(blocks) // size) * size

    def explore(start: int) -> _Candidate:
        subsample = blocks[first_block(start) :][:size]
        objective = Objective(subsample, len(starts[start]), reporter, rough=True)
        minimum = descend(objective, starts[start], tolerance=1e-6, damping=1e-2)
        reporter.update(1)
        return _Candidate(minimum)

    reporter.start("Trying random starts", len(starts))
    by_subsample: dict[int, list[_Candidate]] = {}
    for start, candidate in enumerate(thread_map(explore, range(len(starts)))):
        by_subsample.setdefault(first_block(start), []).append(candidate)
    kept = _MAX_KEPT if size == len(blocks) else _KEPT_PER_SUBSAMPLE
    candidates = [
        one for found in by_subsample.values() for one in _best_distinct(found, size)[:kept]
    ]
    return candidates, size


class _Refiner:
    """Follows minima onto ever larger samples. A later batch of starts repeats no descent."""

    def __init__(self, blocks: Blocks, reporter: ProgressReporter) -> None:
        self._blocks, self._reporter = blocks, reporter
        self._descents: dict[tuple[int, float], list[tuple[Floats, Minimum]]] = {}
        """Where each descent began and ended, by its number of blocks and its tolerance."""

    def finish(self, candidates: list[_Candidate], size: int) -> list[_Candidate]:
        """Return the distinct minima on all stars, from those on `size` blocks."""
        whole = len(self._blocks)
        while 3 * size * _GROWTH < whole:
            size *= _GROWTH
            candidates = self._refine(candidates, size, tolerance=1e-6)
        if len(candidates) > 1 and size < whole:
            candidates = self._refine(candidates, whole, tolerance=1e-5)
        # Only those that may still win need more digits.
        if size < whole:
            close = _count_close(candidates, 1e-3)
            candidates[:close] = self._refine(candidates[:close], whole, tolerance=1e-7)
        close = _count_close(candidates, 1e-4)
        candidates[:close] = self._refine(candidates[:close], whole, tolerance=_FINAL_TOLERANCE)
        return candidates

    def _refine(
        self, candidates: list[_Candidate], size: int, tolerance: float
    ) -> list[_Candidate]:
        blocks, reporter = self._blocks[:size], self._reporter
        earlier = self._descents.setdefault((size, tolerance), [])

        def refine(start: Floats) -> Minimum:
            minimum = next((end for begun, end in earlier if _are_same(begun, start)), None)
            if minimum is None:
                objective = Objective(blocks, len(start), reporter, tolerance > _FINAL_TOLERANCE)
                minimum = descend(objective, start, tolerance=tolerance, damping=1e-5)
            reporter.update(1)
            return minimum

        reporter.start("Refining the best starts", len(candidates))
        starts = [candidate.minimum.patterns for candidate in candidates]
        ends = (
            thread_map(refine, starts) if size < _BLOCKS_FOR_ALL_CORES else [*map(refine, starts)]
        )
        earlier += zip(starts, ends, strict=True)
        pairs = zip(candidates, ends, strict=True)
        return _best_distinct([replace(old, minimum=end) for old, end in pairs], size)


def _count_close(candidates: list[_Candidate], share: float) -> int:
    """Count the minima whose loss exceeds the first one's by less than this share."""
    return sum(one.minimum.loss < candidates[0].minimum.loss * (1 + share) for one in candidates)


def _best_distinct(candidates: list[_Candidate], n_blocks: int) -> list[_Candidate]:
    """Merge equal minima, sort by loss, and drop those too high to become the lowest."""
    ranked = sorted(candidates, key=lambda candidate: candidate.minimum.loss)
    worst_loss = ranked[0].minimum.loss * (1 + 1.5 / np.sqrt(n_blocks * LANES))
    kept: list[_Candidate] = []
    for new in ranked:
        for place, old in enumerate(kept):
            same = _are_same(old.minimum.patterns, new.minimum.patterns)
            if same or _are_tied(old.minimum, new.minimum):
                is_tied = old.is_tied or new.is_tied or not same
                kept[place] = _Candidate(old.minimum, old.finds + new.finds, is_tied)
                break
        else:
            if new.minimum.loss <= worst_loss and len(kept) < _MAX_KEPT:
                kept.append(new)
    return kept


def _are_same(first: Floats, second: Floats) -> bool:
    return pattern_distance(first, second) < _SAME_PATTERN_DISTANCE


def _are_tied(lower: Minimum, higher: Minimum) -> bool:
    """Return whether two minima have the same loss and span the same subspace.

    An equal loss in another subspace is a separate minimum, which the tie-break cannot settle.
    """
    tied = higher.loss < lower.loss * (1 + _TIE)
    return tied and span_distance(lower.patterns, higher.patterns) < _SAME_PATTERN_DISTANCE


def _extreme_stars(blocked_coefficients: Floats, patterns: Floats) -> Floats | None:
    """Successive projection on the unit-sum rows of f P. None if they span too few directions."""
    coefficients = unpack(blocked_coefficients)
    fractions = unit_sum(coefficients[coefficients.any(axis=1)])
    # M coordinates in which distances are those between the K-element rows.
    remainder = fractions @ np.linalg.qr(patterns.T).R.T
    chosen = []
    for _ in patterns:
        lengths = np.einsum("ij,ij->i", remainder, remainder)
        star = int(lengths.argmax())
        if lengths[star] < 1e-8:
            return None
        chosen.append(star)
        remainder -= np.outer(remainder @ remainder[star] / lengths[star], remainder[star])
    return fractions[chosen] @ patterns
