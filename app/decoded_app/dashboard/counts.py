"""The star counts in the sidebar, and the parts of the selection."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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
        masks = (dataset.mask(model, chi2_max, each) for each in (None, selection))
        return cls(*(int(np.count_nonzero(mask)) for mask in masks))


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
