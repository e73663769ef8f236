"""A snapshot of what to draw, which worker threads can read while the visitor moves on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from decoded_app.dashboard.explore.colouring import Colouring
from decoded_app.dashboard.planes import Plane, Window
from decoded_app.dashboard.state import ViewState
from decoded_app.dataset import Dataset
from nmf_core.arrays import Floats
from nmf_core.selection import AllOf


@dataclass(frozen=True)
class Viewport:
    plane: Plane
    window: Window
    width: int
    height: int


@dataclass(frozen=True)
class Scene:
    """What all six views have in common."""

    n_channels: int
    chi2_max: float
    selection: AllOf | None
    colouring: Colouring

    @classmethod
    def of(cls, state: ViewState) -> "Scene":
        return cls(state.n_channels, state.chi2_max, state.selection, Colouring.of(state))


class Subset:
    """Some stars' columns. Each is gathered once, however many views use it."""

    def __init__(self, dataset: Dataset, scene: Scene, selection: AllOf | None) -> None:
        self.rows = rows = dataset.rows(scene.n_channels, scene.chi2_max, selection)

        @cache
        def column(name: str, log: bool = False) -> Floats:
            return dataset.values(name, scene.n_channels, log).take(rows)

        self.column: Callable[..., Floats] = column

    def coordinates(self, plane: Plane) -> tuple[Floats, Floats]:
        return self.column(plane.x.name, plane.x.log), self.column(plane.y.name, plane.y.log)
