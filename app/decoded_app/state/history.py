"""Undo and redo of a visitor's changes to the selection."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from decoded_app.state.snapshot import MOST_DERIVED, MOST_SUBSETS, Layout, Snapshot
from decoded_app.state.view_state import IN_SNAPSHOT, ViewState
from nmf_core.store import Model

_MOST_STEPS = 100
_UNDONE = ("parts", "subsets", "derived", "use_chi2_cut", "chi2_limit")
_LAYOUT = [name for name in Layout.model_fields if name not in ("page", "figures")]
_VIEWS = {"planes", "zooms", "maximised"}
"""These are restored together, as the last two count places in the first."""


@dataclass(frozen=True)
class _Step:
    """The values that one undo or redo restores."""

    values: dict[str, Any]
    layout: dict[str, Any] = field(default_factory=dict)
    """The axes and colours that the same action changed, as a worked example does."""
    model: Model | None = None
    """The model whose columns `layout` names. At any other, it is not restored."""

    @classmethod
    def of(cls, snapshot: Snapshot, layout: set[str]) -> "_Step":
        values = {name: getattr(snapshot, name) for name in _UNDONE}
        return cls(values, {name: getattr(snapshot, name) for name in layout}, snapshot.model)


class History:
    """Undo and redo of the selection, the subsets, the derived columns and the chi^2 cut.

    Undo never removes a subset that came with an opened view.
    """

    def __init__(self, state: ViewState) -> None:
        self._state = state
        self._past: deque[_Step] = deque(maxlen=_MOST_STEPS)
        self._future: deque[_Step] = deque(maxlen=_MOST_STEPS)
        self._present, self._views_opened = state.snapshot, state.views_opened
        state.param.watch(self._record, [*IN_SNAPSHOT, "views_opened"])

    @property
    def can_undo(self) -> bool:
        """Whether there is a change to undo."""
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        """Whether there is an undone change to make again."""
        return bool(self._future)

    def undo(self) -> None:
        """Go back one change, if there is one."""
        self._move(self._past, self._future)

    def redo(self) -> None:
        """Make the last undone change again."""
        self._move(self._future, self._past)

    def _record(self, *_: object) -> None:
        state, before, now = self._state, self._present, self._state.snapshot
        changed = {n for n in (*_UNDONE, *_LAYOUT) if _differ(getattr(before, n), getattr(now, n))}
        if state.views_opened != self._views_opened:
            self._forget()
            if before.parts or before.subsets or before.derived:
                self._past.append(_before_opening(before, now))
        elif changed.intersection(_UNDONE):
            layout = changed.intersection(_LAYOUT) | (_VIEWS if changed & _VIEWS else set())
            self._past.append(_Step.of(before, layout))
            self._future.clear()
        refits = now.store.refits
        if any(refits.get(key) is not refit for key, refit in before.store.refits.items()):
            self._forget()  # earlier selections may depend on a refit that is gone
        self._present, self._views_opened = now, state.views_opened

    def _forget(self) -> None:
        self._past.clear()
        self._future.clear()

    def _move(self, source: "deque[_Step]", target: "deque[_Step]") -> None:
        if source:
            step, present = source.pop(), self._present
            layout = step.layout if step.model == present.model else {}
            target.append(_Step.of(present, set(layout)))
            self._present = present.replace(**step.values, **layout)  # so that this is no new step
            self._state.param.update(**step.values, **layout)


def _differ(one: object, other: object) -> bool:
    return one is not other and one != other


def _before_opening(before: Snapshot, opened: Snapshot) -> _Step:
    """Return the step back from an opened view, which keeps that view's subsets and columns."""
    taken = {name.lower() for name in (*opened.derived, *(s.name for s in opened.subsets))}
    subsets = list(opened.subsets)
    for subset in before.subsets:
        if subset.name.lower() not in taken:
            subsets.append(subset.apart_from(subsets))
    derived = [item for item in before.derived.items() if item[0].lower() not in taken]
    merged = before.replace(
        subsets=tuple(subsets[:MOST_SUBSETS]),
        derived=dict([*opened.derived.items(), *derived][:MOST_DERIVED]),
    )
    return _Step.of(merged, set())
