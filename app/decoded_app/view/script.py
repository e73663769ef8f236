"""A Python script that rebuilds a view's selection and figure."""

import textwrap

from decoded_app.view.restoring import save
from decoded_app.view.state import ViewState
from nmf_core.selection.syntax import LONGEST_EXPRESSION

_SCRIPT = '''\
"""Rebuilds a selection and a figure. Usage: python this_script.py [STORE]"""
{warning}
import sys

from decoded_app.notebook import open_view

STORE = sys.argv[1] if len(sys.argv) > 1 else {store}
WHERE = {where}
# The model, the cut, the axes, the colours and the figure's options.
VIEW = (
{token}
)

view = open_view(STORE, link=VIEW)
view.select(WHERE)
stars = view.table()
stars.to_parquet("stars.parquet")
view.save_figure("figure.pdf"{plane})
print(f"Wrote {{len(stars):,}} stars to stars.parquet, and figure.pdf")
'''


def script(state: ViewState, plane: int | None) -> str:
    """`plane` is the linked view to draw, from 1; None for the figure that is open."""
    saved, selection = save(state), state.selection
    where = selection.text() if selection else None
    if where and len(where) <= LONGEST_EXPRESSION:
        saved = saved.model_copy(update={"parts": ()})
    else:
        where = None
    synthetic = state.store.manifest.synthetic
    # Everything of the visitor's goes in through repr, and so stays text.
    return _SCRIPT.format(
        warning="\n# The store is synthetic: no star is real.\n" if synthetic else "",
        store=ascii(f"data/{state.store.path.resolve().name}"),
        where=ascii(where),
        token="\n".join(
            f'    "{line}"' for line in textwrap.wrap(saved.token(), 92, break_on_hyphens=False)
        ),
        plane="" if plane is None else f", plane={plane}",
    )
