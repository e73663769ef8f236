"""Panel's layouts without its style sheets: the page is laid out again as each of them arrives."""

from typing import Any, ClassVar

import panel as pn
from panel.reactive import Reactive


class OwnStyles(Reactive):
    _own_styles: ClassVar[list[str]] = []

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        properties = super()._process_param_change(params)
        if "stylesheets" in properties:
            properties["stylesheets"] = list(self._own_styles)
        return properties


class Column(OwnStyles, pn.Column):
    pass


class Row(OwnStyles, pn.Row):
    pass


class Grid(OwnStyles, pn.GridBox):
    pass


def stack(*items: Any) -> Column:
    return Column(*items, sizing_mode="stretch_width")
