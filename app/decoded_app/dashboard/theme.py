"""The styles of the page and of its Bokeh plots."""

from pathlib import Path

from bokeh.themes import Theme

from decoded_app.colours import MUTED, RULE

STATIC = Path(__file__).parent / "static"
PRIMARY = "#22384f"
FONT = "Roboto, Helvetica, Arial, sans-serif"

_MATERIAL = {
    "palette": {"primary": {"main": PRIMARY}},
    "typography": {"fontSize": 12, "button": {"textTransform": "none"}},
    "shape": {"borderRadius": 6},
    "components": {"MuiButtonBase": {"defaultProps": {"disableRipple": True}}},
}
PAGE = {
    "site_url": "",  # a click on the title would lose the view
    "sidebar_width": 256,
    "sidebar_resizable": False,
    "theme": "default",
    "theme_toggle": False,
    "theme_config": _MATERIAL,
    "busy_indicator": None,
    "sx": {"& .MuiToolbar-root": {"minHeight": 42}, "& .MuiAppBar-root": {"boxShadow": "none"}},
}

_LABELS = {"major_label_text_font": FONT, "major_label_text_color": MUTED}
# The Material page restyles each kind of Bokeh model that this does not name.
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
        }
    }
)
