"""The styles of the page and of its Bokeh plots."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from bokeh.themes import Theme

from decoded_app.colours import MUTED, RULE

STATIC = Path(__file__).parent / "static"
FONT = "Roboto, Helvetica, Arial, sans-serif"
ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9">'
    '<path d="M0 2h2v7H0" fill="#D55E00"/>'
    '<path d="M3 4h2v5H3" fill="#E9B000"/><path d="M6 0h2v9H6" fill="#0072B2"/></svg>'
)
SIDEBAR: dict[str, Any] = {
    "width": 256,
    "sizing_mode": "stretch_height",
    "styles": {"padding": "8px 12px", "overflow-y": "auto", "border-right": f"1px solid {RULE}"},
}

BOKEH = Theme(
    json={
        "attrs": {
            "Plot": {"outline_line_color": RULE, "lod_threshold": None},
            "Axis": {
                "axis_line_color": RULE,
                "major_tick_line_color": MUTED,
                "minor_tick_line_color": None,
                "major_tick_in": 0,
                "major_tick_out": 4,
                "major_label_standoff": 3,
                "major_label_text_font": FONT,
                "major_label_text_color": MUTED,
            },
        }
    }
)
