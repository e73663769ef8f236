"""Pairing the channels of two sets of patterns."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from nmf_core.arrays import Floats, Integers


def match_channels(reference: Floats, patterns: Floats) -> Integers:
    """The order in which the rows of `patterns` lie closest to those of `reference`."""
    cost = ((reference[:, None] - patterns[None]) ** 2).sum(axis=2)
    return linear_sum_assignment(cost)[1]


def pattern_distance(reference: Floats, patterns: Floats) -> float:
    """The largest difference in any entry, once the channels are paired."""
    return float(np.abs(reference - patterns[match_channels(reference, patterns)]).max())


def span_distance(reference: Floats, patterns: Floats) -> float:
    """The largest entry of `patterns` that no linear combination of `reference` accounts for."""
    return float(np.abs(patterns - patterns @ np.linalg.pinv(reference) @ reference).max())
