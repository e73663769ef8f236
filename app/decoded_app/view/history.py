"""Undo and redo, for the selection, the subsets and the derived columns."""

from collections import deque
from typing import Any

from decoded_app.view.state import ViewState

_REMEMBERED = ["parts", "subsets", "derived"]
_MOST_STEPS = 100


class History:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self._past: deque[dict[str, Any]] = deque(maxlen=_MOST_STEPS)
        self._future: deque[dict[str, Any]] = deque(maxlen=_MOST_STEPS)
        self._present, self._refits = self._snapshot(), state.store.refits
        state.param.watch(self._note, [*_REMEMBERED, "dataset"])

    def undo(self) -> None:
        self._move(self._past, self._future)

    def redo(self) -> None:
        self._move(self._future, self._past)

    def _snapshot(self) -> dict[str, Any]:
        return {name: getattr(self._state, name) for name in _REMEMBERED}

    def _note(self, *_: object) -> None:
        if (now := self._snapshot()) != self._present:
            self._past.append(self._present)
            self._future.clear()
            self._present = now
        before, self._refits = self._refits, self._state.store.refits
        if any(self._refits.get(key) is not refit for key, refit in before.items()):
            # Earlier selections may rest on a refit that is gone.
            self._past.clear()
            self._future.clear()

    def _move(self, source: deque[dict[str, Any]], target: deque[dict[str, Any]]) -> None:
        if source:
            target.append(self._present)
            self._present = source.pop()
            self._state.param.update(**self._present)
