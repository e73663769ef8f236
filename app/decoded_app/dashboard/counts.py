"""The star counts in the sidebar, and the parts of the selection."""

from dataclasses import dataclass
from typing import Any

from decoded_app.dashboard.components import Template
from decoded_app.dataset import Dataset
from decoded_app.view.state import ViewState
from nmf_core.selection import Selection
from nmf_core.store import Model


@dataclass(frozen=True)
class Totals:
    passing: int
    selected: int

    @classmethod
    def of(
        cls, dataset: Dataset, model: Model, chi2_max: float, selection: Selection | None
    ) -> "Totals":
        return cls(*(len(dataset.rows(model, chi2_max, each)) for each in (None, selection)))


class Counts:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.layout = Template("counts.html", self._act, sizing_mode="stretch_width", min_height=66)

    def draw(self, totals: Totals) -> None:
        state = self._state
        self.layout.fill(failed=False, total=len(state.store), totals=totals, parts=state.parts)

    def fail(self) -> None:
        self.layout.fill(failed=True)

    def _act(self, message: dict[str, Any]) -> None:
        self._state.remove_part(int(message["place"]))
