"""Naming and ordering channels, and pairing those of two models."""

from collections.abc import Callable, Sequence
from statistics import mean, median

import numpy as np

from nmf_core.arrays import Floats, Integers

EARLY, LATE, CORE_COLLAPSE, TYPE_IA, AGB = "early SN II", "late SN II", "SN II", "SN Ia", "AGB"
UNNAMED = "unnamed"

_ORDER = (EARLY, CORE_COLLAPSE, LATE, TYPE_IA, AGB)
_TRACERS: dict[str, tuple[Callable[[list[float]], float], tuple[str, ...]]] = {
    EARLY: (median, ("O", "Mg", "S")),
    LATE: (median, ("Al", "Si", "Ca", "Ti")),
    TYPE_IA: (mean, ("Mn", "Fe", "Ni")),
    AGB: (mean, ("Ce", "Nd", "Ba", "La", "Y")),
}
_MIN_SCORE = 1.5
_MIN_AGB_SCORE = 2.5
_MIN_LEAD = 0.5
_DOMINANT_SHARE = 0.4


def suggest_names(patterns: Floats, elements: Sequence[str] | None) -> list[str]:
    """Name each unit-sum pattern. If two qualify for one name, the higher score gets it."""
    names = [UNNAMED] * len(patterns)
    if elements is None:
        return names
    candidates = [
        (score, name, channel)
        for channel, pattern in enumerate(patterns)
        for score, name in _candidate_names(
            dict(zip(elements, pattern / pattern.mean(), strict=True))
        )
    ]
    for _, name, channel in sorted(candidates, reverse=True):
        if name not in names and names[channel] == UNNAMED:
            names[channel] = name
    return names


def channel_order(names: Sequence[str], mean_fractions: Floats) -> list[int]:
    """Order the channels: named ones as in the papers, then the rest by falling mean fraction."""

    def rank(channel: int) -> tuple[int, float]:
        name = names[channel]
        return _ORDER.index(name) if name in _ORDER else len(_ORDER), -mean_fractions[channel]

    return sorted(range(len(names)), key=rank)


def match_channels(reference: Floats, patterns: Floats) -> Integers:
    """Return the order in which the rows of `patterns` best match those of `reference`."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    cost = ((reference[:, None] - patterns[None]) ** 2).sum(axis=2)
    return linear_sum_assignment(cost)[1]


def pattern_distance(reference: Floats, patterns: Floats) -> float:
    """Return the largest difference in any entry, once the channels are matched."""
    return float(np.abs(reference - patterns[match_channels(reference, patterns)]).max())


def span_distance(reference: Floats, patterns: Floats) -> float:
    """Return the largest entry of the part of `patterns` outside the span of `reference`."""
    return float(np.abs(patterns - patterns @ np.linalg.pinv(reference) @ reference).max())


def _candidate_names(strengths: dict[str, float]) -> list[tuple[float, str]]:
    scores = {
        name: average(present)
        for name, (average, tracers) in _TRACERS.items()
        if (present := [float(strengths[element]) for element in tracers if element in strengths])
    }
    if "Mn" not in strengths:
        scores.pop(TYPE_IA, None)

    def leads(*names: str) -> bool:
        rest = max((score for name, score in scores.items() if name not in names), default=0.0)
        best = max(scores[name] for name in names)
        needed = _MIN_AGB_SCORE if AGB in names else _MIN_SCORE
        return best >= needed and best - rest >= _MIN_LEAD

    candidates = [(score, name) for name, score in scores.items() if leads(name)]
    if not candidates and EARLY in scores and LATE in scores and leads(EARLY, LATE):
        candidates.append((max(scores[EARLY], scores[LATE]), CORE_COLLAPSE))
    strongest = max(strengths, key=strengths.__getitem__)
    share = strengths[strongest] / len(strengths)
    if share > _DOMINANT_SHARE:
        # A share is below every passing score, so this is only ever the second choice.
        candidates.append((share, f"{strongest}-dominated"))
    return candidates
