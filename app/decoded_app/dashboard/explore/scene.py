"""A snapshot of what to draw, which worker threads can read while the visitor moves on."""

from dataclasses import dataclass
from itertools import cycle

from decoded_app.colours import SUBSET_COLOURS
from decoded_app.dashboard.explore.colouring import Colouring
from decoded_app.dataset import Dataset
from decoded_app.guests import Upload
from decoded_app.view.planes import Plane, Window, home_window
from decoded_app.view.state import ViewState
from nmf_core.arrays import Floats, Mask
from nmf_core.selection import Selection
from nmf_core.store import Model


@dataclass(frozen=True)
class Viewport:
    plane: Plane
    window: Window
    width: int
    height: int


@dataclass(frozen=True)
class Scene:
    """What all six views have in common."""

    dataset: Dataset
    model: Model
    chi2_max: float
    selection: Selection | None
    colouring: Colouring
    overlays: tuple[tuple[str, str, Selection], ...]
    """Each one's name, colour and stars."""
    upload: Upload | None

    @classmethod
    def of(cls, state: ViewState) -> "Scene":
        coloured = zip(state.subsets, cycle(SUBSET_COLOURS))
        overlays = tuple((s.name, colour, s.selection) for s, colour in coloured if s.overlaid)
        model = state.dataset, state.model, state.chi2_max
        return cls(*model, state.selection, Colouring.of(state), overlays, state.upload)

    def column(self, name: str, log: bool = False) -> Floats:
        return self.dataset.values(name, self.model, log)

    def coordinates(self, plane: Plane) -> tuple[Floats, Floats]:
        """As drawn, for all stars of the store."""
        return self.column(plane.x.name, plane.x.log), self.column(plane.y.name, plane.y.log)

    def mask(self, selection: Selection | None) -> Mask:
        """Those of its stars that pass the cut."""
        return self.dataset.mask(self.model, self.chi2_max, selection)


@dataclass(frozen=True)
class Frame:
    """A viewport before its limits are known: finding them may mean working out a column."""

    plane: Plane
    zoom: Window | None
    size: tuple[int, int]

    @classmethod
    def of(cls, state: ViewState, place: int, size: tuple[int, int]) -> "Frame":
        return cls(state.planes[place], state.zooms.get(place), size)

    def viewport(self, scene: Scene) -> Viewport:
        window = self.zoom or home_window(scene.dataset, self.plane, scene.model, self.size)
        return Viewport(self.plane, window, *self.size)
