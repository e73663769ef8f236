"""The ages that stars would be given, if their catalogued ages were true and their errors real.

The result is the expectation, a convolution in ln(age). Drawing the errors at random instead moves
the broad peak of a slope by about as much as the bias that is being measured.
"""

from collections.abc import Sequence

import numpy as np

from nmf_core.analysis.bins import moments
from nmf_core.arrays import Floats

_STEP = 0.01
_LN_AGES = -12 + _STEP * np.arange(2048)
_WIDTH_LIMITS = (_STEP, 2.0)
_CLASS_RATIO = 1.15


def blurred_ages(age: Floats, e_age: Floats, steps: Sequence[float]) -> tuple[Floats, Floats]:
    """A grid of ages, and the expected stars at each: all, then those older than each step.

    Errors are log-normal, of width e_age / age. Stars of similar width are blurred together.
    """
    widths = np.clip(e_age / age, *_WIDTH_LIMITS)
    classes = (np.log(widths / _STEP) / np.log(_CLASS_RATIO)).astype(np.int64)
    n_classes, size = int(classes.max()) + 1, len(_LN_AGES)
    places = np.clip(np.rint((np.log(age) - _LN_AGES[0]) / _STEP), 0, size - 1).astype(np.int64)
    cells = classes * size + places
    variances = np.nan_to_num(moments(classes, widths**2, n_classes).mean)
    blur = np.exp(-2 * variances[:, None] * (np.pi * np.fft.rfftfreq(size, _STEP)) ** 2)
    expected = []
    for step in (0, *steps):
        stars = np.bincount(cells, age > step, n_classes * size).reshape(n_classes, size)
        expected.append(np.fft.irfft((np.fft.rfft(stars) * blur).sum(axis=0)))
    return np.exp(_LN_AGES), np.maximum(expected, 0)
