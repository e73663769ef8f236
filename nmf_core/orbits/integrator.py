"""Where each chunk's integrated orbits come from: a checkpoint, this process or a cluster."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmf_core.orbits.checkpoints import Checkpoints
from nmf_core.orbits.cluster import integrate_on_cluster
from nmf_core.orbits.frame import Frame
from nmf_core.orbits.galaxy import Floats
from nmf_core.orbits.integration import integrate_orbits
from nmf_core.orbits.recipe import recipe
from nmf_core.progress import Progress

Rows = NDArray[np.intp]

_SAVED_TYPE = "<f8"


@dataclass(frozen=True)
class Integrator:
    frame: Frame
    checkpoints: Checkpoints | None
    scheduler: str | None

    def run(
        self,
        chunks: Sequence[Rows],
        phase_space: Callable[[Rows], Floats],
        write: Callable[[Rows, Floats], None],
        progress: Progress,
    ) -> None:
        """Pass each chunk and its turning points to `write`, in no fixed order."""
        waiting = []
        for rows in chunks:
            if (found := self._load(phase_space(rows))) is None:
                waiting.append(rows)
            else:
                write(rows, found)
        total = sum(map(len, chunks))
        done = total - sum(map(len, waiting))
        stage = "Integrating orbits"
        if done:
            stage += f" ({done:,} of {total:,} resumed)"
            progress(stage, done, total)
        if not waiting:
            return
        for place, found in self._integrate(map(phase_space, waiting)):
            rows = waiting[place]
            self._save(phase_space(rows), found)
            write(rows, found)
            done += len(rows)
            progress(stage, done, total)

    def _integrate(self, starts: Iterator[Floats]) -> Iterator[tuple[int, Floats]]:
        if self.scheduler is None:
            return enumerate(integrate_orbits(start, self.frame) for start in starts)
        return integrate_on_cluster(self.scheduler, starts, self.frame)

    def _load(self, start: Floats) -> Floats | None:
        if self.checkpoints and (saved := self.checkpoints.load(self._key(start))):
            return np.frombuffer(saved, _SAVED_TYPE).reshape(-1, start.shape[1])
        return None

    def _save(self, start: Floats, found: Floats) -> None:
        if self.checkpoints:
            self.checkpoints.save(self._key(start), found.astype(_SAVED_TYPE).tobytes())

    def _key(self, start: Floats) -> str:
        settings = json.dumps([recipe(), self.frame.model_dump()])
        return hashlib.sha256(settings.encode() + start.tobytes()).hexdigest()
