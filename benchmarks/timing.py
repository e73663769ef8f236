"""What every benchmark reports, and its stopwatch."""

import time
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Comparison:
    work: str
    baseline: str
    baseline_seconds: float
    seconds: float
    target: float
    """The least ratio that counts as a pass."""
    note: str = ""

    @property
    def ratio(self):
        return self.baseline_seconds / self.seconds


@dataclass(frozen=True)
class Measurement:
    """A result without a baseline."""

    work: str
    result: str
    met: bool = True


def timed(function, repeats=1):
    """The median seconds of a call, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return median(times), result


def as_in_the_papers(stars, count):
    """The demo is cut to the papers' number of stars. A much larger store is taken whole."""
    return stars[:count] if len(stars) < 2 * count else stars
