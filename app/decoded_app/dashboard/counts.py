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
    before_cut: int
    """The selected stars, whether or not they pass."""

    @classmethod
    def of(
        cls, dataset: Dataset, model: Model, chi2_max: float, selection: Selection | None
    ) -> "Totals":
        choices = (chi2_max, None), (chi2_max, selection), (np.inf, selection)
        masks = (dataset.mask(model, *each) for each in choices)
        return cls(*(int(np.count_nonzero(mask)) for mask in masks))


class Counts:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.layout = Template("counts.html", self._act, sizing_mode="stretch_width", min_height=66)

    def draw(self, totals: Totals) -> None:
        state = self._state
        self.layout.fill(failed=False, cut=state.use_chi2_cut, totals=totals, parts=state.parts)

    def fail(self) -> None:
        self.layout.fill(failed=True)

    def _act(self, message: dict[str, Any]) -> None:
        self._state.remove_part(message["part"])
