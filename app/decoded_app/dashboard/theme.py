"""The styles of the page and of its Bokeh plots."""

from pathlib import Path
from typing import Any

from bokeh.themes import Theme

from decoded_app.colours import MUTED, RULE

STATIC = Path(__file__).parent / "static"
FONT = "Roboto, Helvetica, Arial, sans-serif"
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
