"""A view's exchange with TOPCAT: its stars go there, and subsets of them come back."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from decoded_app.state.actions import save_subset
from decoded_app.state.downloads import shown_stars
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core.arrays import Integers
from nmf_core.errors import InputError
from nmf_core.io.samp import TopcatLink
from nmf_core.selection import selection_of


class Topcat:
    """Sends a view's stars to TOPCAT, and holds the subsets that come back until they are kept.

    `on_arrival` is called on another thread, so it must not touch the view's state.
    """

    def __init__(self, on_arrival: Callable[[], object] = lambda: None) -> None:
        self._waiting: deque[Integers] = deque()
        self._link = TopcatLink(partial(_arrive, self._waiting, on_arrival))

    def send(self, snapshot: Snapshot, name: str | None = None) -> int:
        """Load the stars on the screen into TOPCAT, and return how many they are."""
        rows = snapshot.dataset.rows(snapshot.model, snapshot.chi2_max, snapshot.selection)
        if not len(rows):
            raise InputError("No star is selected, so there is nothing to send.")
        kind = "synthetic stars" if snapshot.store.manifest.synthetic else "stars"
        self._link.send(shown_stars(snapshot), rows, name or f"decoded {kind} ({len(rows):,})")
        return len(rows)

    def keep_subsets(self, state: ViewState, name: str | None = None) -> list[str]:
        """Add the subsets that have arrived to the view, and return their names.

        The first is called `name`, if that is given. One that cannot be kept goes on waiting.
        """
        kept: list[str] = []
        while self._waiting:
            mask = np.zeros(len(state.store), np.bool_)
            mask[self._waiting[0]] = True
            label = name if name and not kept else _unused_name(state)
            save_subset(state, label, selection_of(state.dataset, mask))
            kept.append(state.subsets[-1].name)
            self._waiting.popleft()
        return kept

    def discard_subsets(self) -> None:
        """Forget the subsets that are waiting."""
        self._waiting.clear()

    def close(self) -> None:
        """Disconnect, after which no more subsets arrive."""
        self._link.close()


def _arrive(waiting: deque[Integers], on_arrival: Callable[[], object], rows: Integers) -> None:
    waiting.append(rows)
    on_arrival()


def _unused_name(state: ViewState) -> str:
    """SAMP does not carry a subset's name, so subsets are numbered."""
    names = (*state.derived, *(subset.name for subset in state.subsets), *state.store.stars.columns)
    taken = set(map(str.lower, names))
    return next(name for number in count(1) if (name := f"topcat_{number}") not in taken)
