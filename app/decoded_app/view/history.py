"""Undo and redo, for the selection, the subsets and the derived columns."""

from collections import deque
from typing import Any

from decoded_app.view.pieces import MOST_DERIVED, MOST_SUBSETS
from decoded_app.view.state import ViewState

_REMEMBERED = ["parts", "subsets", "derived"]
_MOST_STEPS = 100

_Step = dict[str, Any]


class History:
    """Records a state's changes. Undo never removes a subset that came with an opened view."""

    def __init__(self, state: ViewState) -> None:
        self._state = state
        self._past: deque[_Step] = deque(maxlen=_MOST_STEPS)
        self._future: deque[_Step] = deque(maxlen=_MOST_STEPS)
        self._present, self._refits = self._snapshot(), state.store.refits
        self._views_opened = state.views_opened
        state.param.watch(self._record, [*_REMEMBERED, "dataset", "views_opened"])

    def undo(self) -> None:
        """Go back one change, if there is one."""
        self._move(self._past, self._future)

    def redo(self) -> None:
        """Make the last undone change again."""
        self._move(self._future, self._past)

    def _snapshot(self) -> _Step:
        return {name: getattr(self._state, name) for name in _REMEMBERED}

    def _record(self, *_: object) -> None:
        state, before, now = self._state, self._present, self._snapshot()
        if state.views_opened != self._views_opened:
            self._forget()
            if any(before.values()):
                self._past.append(_merged(before, now))
        elif now != before:
            self._past.append(before)
            self._future.clear()
        if any(state.store.refits.get(key) is not refit for key, refit in self._refits.items()):
            self._forget()  # earlier selections may rest on a refit that is gone
        self._present, self._refits = now, state.store.refits
        self._views_opened = state.views_opened

    def _forget(self) -> None:
        self._past.clear()
        self._future.clear()

    def _move(self, source: deque[_Step], target: deque[_Step]) -> None:
        if source:
            target.append(self._present)
            self._present = source.pop()
            self._state.param.update(**self._present)


def _merged(earlier: _Step, opened: _Step) -> _Step:
    """Return the work that an opened view replaced, beside that view's subsets and columns."""
    taken = {name.lower() for name in (*opened["derived"], *(s.name for s in opened["subsets"]))}
    subsets = [subset for subset in earlier["subsets"] if subset.name.lower() not in taken]
    derived = [item for item in earlier["derived"].items() if item[0].lower() not in taken]
    return {
        "parts": earlier["parts"],
        "subsets": (*opened["subsets"], *subsets)[:MOST_SUBSETS],
        "derived": dict([*opened["derived"].items(), *derived][:MOST_DERIVED]),
    }
