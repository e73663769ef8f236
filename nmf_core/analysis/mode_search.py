"""The search for the best damped modes among many local minima."""

from dataclasses import dataclass

import numpy as np

from nmf_core.analysis.mode_descent import best_amplitudes, descend
from nmf_core.arrays import Floats

# At the Nyquist limit a mode vanishes at every bin centre, and is free to swing between them.
_SHARE_OF_NYQUIST = 0.9
_SCOUTING_STEPS = 5
_FINISHING_STEPS = 60
_FINALISTS = 4


@dataclass(frozen=True)
class ModeSearch:
    """Binned means to be fitted with one set of modes."""

    radii: Floats
    width: float
    means: Floats
    """(channels, bins)."""
    weights: Floats

    @property
    def limits(self) -> Floats:
        """The largest a, an e-fold in a bin, and the largest b."""
        return np.array([1, _SHARE_OF_NYQUIST * np.pi]) / self.width

    def ladder(self, most_modes: int, starts: int, rng: np.random.Generator) -> list[Floats]:
        """The best (D, 2) modes for D = 1..most_modes. Each D starts from the one before too."""
        best = []
        parents: Floats = np.empty((1, 0, 2))
        for n_modes in range(1, most_modes + 1):
            grown = self._random(rng, starts, n_modes)
            heirs = 2 * starts // 3 or 1
            grown[:heirs, :-1] = parents[np.arange(heirs) % len(parents)]
            parents = self._race(grown)
            varied = parents[np.arange(starts // 2 + 1) % len(parents)]
            rows = np.arange(1, len(varied))
            varied[rows, rng.integers(n_modes, size=len(rows))] = self._random(rng, len(rows), 1)[
                :, 0
            ]
            parents = self._race(varied)
            best.append(parents[0])
        return best

    def polish(self, candidates: list[Floats]) -> Floats:
        """The best that any of these sets of modes leads to."""
        return self._ranked(np.array(candidates), _FINISHING_STEPS)[0]

    def amplitudes(self, modes: Floats) -> Floats:
        """(channels, D), of exp(-a (R - radii[0])) cos(b R)."""
        return best_amplitudes(modes, self.radii, self.width, self.means, self.weights)

    def _race(self, starts: Floats) -> Floats:
        return self._ranked(self._ranked(starts, _SCOUTING_STEPS)[:_FINALISTS], _FINISHING_STEPS)

    def _ranked(self, starts: Floats, steps: int) -> Floats:
        data = self.radii, self.width, self.means, self.weights
        modes, chi2 = descend(starts, *data, self.limits, steps)
        return modes[np.argsort(chi2, kind="stable")]

    def _random(self, rng: np.random.Generator, starts: int, n_modes: int) -> Floats:
        # Most of a profile's power is in slow, gently damped modes, so more starts go there.
        return rng.random((starts, n_modes, 2)) ** np.array([3, 2]) * self.limits
