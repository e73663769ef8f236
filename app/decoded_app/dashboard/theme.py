"""Colours and styles, so that each means the same thing on every page."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from bokeh.themes import Theme

from nmf_core.channels import naming

STATIC = Path(__file__).parent / "static"
INK, MUTED, RULE, PRIMARY = "#1d2733", "#5c6773", "#d5dae0", "#22384f"
FONT = "Roboto, Helvetica, Arial, sans-serif"

# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
_NAMED = {
    naming.EARLY: "#D55E00",
    naming.CORE_COLLAPSE: "#882255",
    naming.LATE: "#E9B000",
    naming.TYPE_IA: "#0072B2",
    naming.AGB: "#009E73",
}
_OTHERS = ("#CC79A7", "#56B4E9", "#332288", "#999933", "#444444", "#AA4499", "#44AA99", "#663300")

MATERIAL = {
    "palette": {"primary": {"main": PRIMARY}},
    "typography": {"fontSize": 12, "button": {"textTransform": "none"}},
    "shape": {"borderRadius": 6},
    "components": {"MuiButtonBase": {"defaultProps": {"disableRipple": True}}},
}

_LABELS = {"major_label_text_font": FONT, "major_label_text_color": MUTED}
# The Material page restyles each kind of Bokeh model that this does not name.
BOKEH = Theme(
    json={
        "attrs": {
            "Plot": {"outline_line_color": RULE, "lod_threshold": None},
            "Grid": {"visible": False},
            "Axis": {
                "axis_line_color": RULE,
                "major_tick_line_color": MUTED,
                "minor_tick_line_color": None,
                "major_tick_in": 0,
                "major_tick_out": 4,
                "major_label_standoff": 3,
                "axis_label_standoff": 2,
                "axis_label_text_color": INK,
                "axis_label_text_font": FONT,
                "axis_label_text_font_size": "12px",
                "axis_label_text_font_style": "normal",
                **_LABELS,
            },
            "ColorBar": {
                "width": 8,
                "padding": 0,
                "location": (5, 0),
                "label_standoff": 3,
                "major_tick_line_color": None,
                "background_fill_color": None,
                "major_label_text_font_size": "10px",
                **_LABELS,
            },
            "Title": {"text_color": INK, "text_font": FONT, "text_font_size": "12px"},
        }
    }
)


def channel_colours(suggested_names: Sequence[str]) -> list[str]:
    """A named channel has the same colour at every M."""
    others = cycle(_OTHERS)
    return [_NAMED.get(name) or next(others) for name in suggested_names]
