"""Colours and styles, so that each means the same thing on every page."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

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
}


def channel_colours(suggested_names: Sequence[str]) -> list[str]:
    """A named channel has the same colour at every M."""
    others = cycle(_OTHERS)
    return [_NAMED.get(name) or next(others) for name in suggested_names]
