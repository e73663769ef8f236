"""Pairing the channels of two sets of patterns."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from nmf_core.arrays import Floats, Integers


def match_channels(reference: Floats, patterns: Floats) -> Integers:
    """Return the order in which the rows of `patterns` best match those of `reference`."""
    cost = ((reference[:, None] - patterns[None]) ** 2).sum(axis=2)
    return linear_sum_assignment(cost)[1]


def pattern_distance(reference: Floats, patterns: Floats) -> float:
    """Return the largest difference in any entry, once the channels are matched."""
    return float(np.abs(reference - patterns[match_channels(reference, patterns)]).max())


def span_distance(reference: Floats, patterns: Floats) -> float:
    """Return the largest entry of the part of `patterns` outside the span of `reference`."""
    return float(np.abs(patterns - patterns @ np.linalg.pinv(reference) @ reference).max())
