"""The search for the best damped modes among many local minima."""

from dataclasses import dataclass

import numpy as np

from nmf_core.analysis.mode_descent import best_amplitudes, descend
from nmf_core.arrays import Floats

# At the Nyquist limit a mode vanishes at every bin centre, and is free to swing between them.
_SHARE_OF_NYQUIST = 0.9
_SCOUTING_STEPS = 5
_FINISHING_STEPS = 60
_HEATS = 3
_FINALISTS = 4
_LEADERS = 6
_SAME = 2e-3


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
        """The best (D, 2) modes found for D = 1..most_modes. A larger D never fits worse."""
        best = []
        leaders: Floats = np.empty((1, 0, 2))
        for _ in range(most_modes):
            leaders = self._grow(leaders, -(-starts // _HEATS), rng)
            best.append(leaders[0])
        # Dropping a mode reaches minima that adding one does not.
        for rung in range(most_modes - 1, 0, -1):
            fewer = [np.delete(best[rung], mode, axis=0) for mode in range(rung + 1)]
            best[rung - 1] = self._race(np.array(fewer), best[rung - 1][None])[0]
        for rung in range(1, most_modes):
            more = np.vstack([best[rung - 1], self._random(rng, 1, 1)[0]])
            best[rung] = self.polish([best[rung], more])
        return best

    def polish(self, candidates: list[Floats]) -> Floats:
        """The best that any of these sets of modes leads to."""
        return self._ranked(np.array(candidates), _FINISHING_STEPS)[0]

    def amplitudes(self, modes: Floats) -> Floats:
        """(channels, D), of exp(-a (R - radii[0])) cos(b R)."""
        return best_amplitudes(modes, self.radii, self.width, self.means, self.weights)

    def _grow(self, parents: Floats, heat: int, rng: np.random.Generator) -> Floats:
        """Race random sets and the parents with a mode added, then the leaders with one redrawn."""
        n_modes, rows = parents.shape[1] + 1, np.arange(heat)
        grown, heirs = self._random(rng, heat, n_modes), rows[rows % 3 < 2]
        grown[heirs, :-1] = parents[np.arange(len(heirs)) % len(parents)]
        leaders = self._race(grown, grown[:0])
        for _ in range(_HEATS - 1):
            varied = leaders[rows % len(leaders)]
            varied[rows, rng.integers(n_modes, size=heat)] = self._random(rng, heat, 1)[:, 0]
            leaders = self._race(varied, leaders)
        return leaders

    def _race(self, starts: Floats, leaders: Floats) -> Floats:
        """A few steps from every start, then the most promising to the end."""
        finalists = self._ranked(starts, _SCOUTING_STEPS)[:_FINALISTS]
        finished = self._ranked(finalists, _FINISHING_STEPS)
        return self._ranked(np.concatenate([finished, leaders]), 0)[:_LEADERS]

    def _ranked(self, starts: Floats, steps: int) -> Floats:
        """Best first, without those that are as good as the one before: they are its copies."""
        data = self.radii, self.width, self.means, self.weights
        modes, chi2 = descend(starts, *data, self.limits, steps)
        order = np.argsort(chi2, kind="stable")
        return modes[order[np.diff(chi2[order], prepend=-np.inf) > _SAME * chi2[order]]]

    def _random(self, rng: np.random.Generator, starts: int, n_modes: int) -> Floats:
        # Most of a profile's power is in slow, gently damped modes, so more starts go there.
        return rng.random((starts, n_modes, 2)) ** np.array([3, 2]) * self.limits
