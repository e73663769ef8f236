"""The layers and tools of one linked view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh import models

from decoded_app.colours import INK
from decoded_app.dashboard.canvas import IMAGE_COLUMNS, Canvas, Columns, fill
from decoded_app.dashboard.explore.overlays import Overlay
from decoded_app.view.planes import Plane, Window
from decoded_app.view.state import PAN, ZOOM

# Fixed borders: a frame that moved with its tick labels would have to be aggregated again.
_BORDERS = {
    "min_border_left": 44,
    "min_border_right": 54,
    "min_border_top": 17,
    "min_border_bottom": 24,
}


class ViewFigure(Canvas):
    def __init__(self) -> None:
        super().__init__(**_BORDERS)
        dots = {"x": "x", "y": "y", "fill_color": "colour"}
        point = models.Scatter(line_color=None, **dots)
        median = models.Scatter(line_color=INK, line_width=0.6, size=5.5, **dots)
        outline = models.Patch(x="x", y="y", fill_color=None, line_color=INK, line_width=1.3)
        self._image = self.add_image()
        self._points = self.add_layer("points", point, *dots.values())
        self._medians = self.add_layer("medians", median, *dots.values())
        self._outline = self.add_layer("brush", outline, "x", "y")
        self._overlays: list[Any] = []
        self._hovers = {
            "cell": self.add_hover(self._image, {"@stars": "value > 0"}),
            "star": self.add_hover(self._points, {"@faded": "!value"}, limit=2),
            "group": self.add_hover(self._medians, limit=1, attachment="above"),
        }
        self._drags = {PAN: models.PanTool(), ZOOM: models.BoxZoomTool()}
        wheel = models.WheelZoomTool()
        self.plot.add_tools(*self._drags.values(), wheel)
        self.plot.toolbar.active_scroll = wheel

    def set_drag(self, drag: str) -> None:
        self.plot.toolbar.active_drag = self._drags.get(drag)

    def set_axes(self, plane: Plane, limits: Window) -> None:
        self.set_axis("x", limits.x, plane.x.log)
        self.set_axis("y", limits.y, plane.y.log)
        self._drags[ZOOM].update(match_aspect=plane.is_face_on)

    def set_labels(self, x: str, y: str, values: Sequence[str]) -> None:
        def rows(prefix: str) -> list[tuple[str, str]]:
            return [(prefix + label, f"@v{place}{{n}}") for place, label in enumerate(values)]

        position = [(x, "@x{n}"), (y, "@y{n}")]
        tooltips = {
            "cell": [(x, "$x{n}"), (y, "$y{n}"), ("stars in cell", "@stars{0,0}"), *rows("mean ")],
            "star": [("star", "@star"), *position, *rows("")],
            "group": [("group", "@group"), ("stars", "@stars{0,0}"), *position, *rows("median ")],
        }
        for kind, hover in self._hovers.items():
            self.set_tooltips(hover, tooltips[kind])

    def set_stars(self, image: Columns, points: Columns, point_size: float) -> None:
        """The cells' values are most of the bytes, and wait until the pointer is over this view."""
        fill(self._image, {name: image[name] for name in IMAGE_COLUMNS})
        fill(self._points, points)
        self._points.glyph.size = point_size

    def set_cell_values(self, image: Columns) -> None:
        fill(self._image, image)

    def set_overlays(self, overlays: Sequence[Overlay]) -> None:
        if not self._overlays:
            if not overlays:
                return  # most visitors never need these layers
            ring = models.Scatter(x="x", y="y", line_color="colour", fill_color=None, size=6)
            contour = models.MultiLine(xs="x", ys="y", line_color="colour", line_width=1.5)
            layers = {"rings": ring, "contours": contour}
            self._overlays = [
                self.add_layer(*layer, "x", "y", "colour") for layer in layers.items()
            ]
        few, many = ([o for o in overlays if o.is_contour == kind] for kind in (False, True))
        rings = {side: np.concatenate([[], *(getattr(o, side) for o in few)]) for side in "xy"}
        fill(self._overlays[0], rings | {"colour": [o.colour for o in few for _ in o.x]})
        fill(self._overlays[1], {k: [getattr(o, k) for o in many] for k in ("x", "y", "colour")})

    def set_medians(self, markers: Columns) -> None:
        """The stars step back while medians are drawn over them."""
        fill(self._medians, markers)
        alpha = 0.3 if len(markers.get("x", ())) else 1.0
        self._image.glyph.global_alpha = self._points.glyph.fill_alpha = alpha

    def set_outline(self, corners: Sequence[tuple[float, float]]) -> None:
        fill(self._outline, {"x": [x for x, _ in corners], "y": [y for _, y in corners]})
