"""A view's stars and patterns, ready to download."""

import textwrap
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from decoded_app.state.saved_view import save
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core.export import pattern_table, star_table
from nmf_core.selection import AllOf, Expression, Selection
from nmf_core.selection.expression import column_text
from nmf_core.selection.syntax import MAX_UNQUOTED_LENGTH


def shown_selection(snapshot: Snapshot) -> Selection | None:
    """Return the selection and the chi^2 cut as one: the stars that are on the screen."""
    parts: list[Selection] = [snapshot.selection] if snapshot.selection else []
    if snapshot.chi2_max < inf:
        chi2_red = column_text("chi2_red", snapshot.model)
        parts.append(Expression(expression=f"{chi2_red} < {snapshot.chi2_max!r}"))
    return AllOf(parts=tuple(parts)) if parts else None


def shown_stars(
    snapshot: Snapshot, errors: bool = False, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the stars on the screen, with an export's columns or the given ones."""
    stars = star_table(snapshot.store, errors=errors, columns=columns, **export_arguments(snapshot))
    stars.attrs["hidden_by_cut"] = hidden_by_cut(snapshot)
    return stars


def hidden_by_cut(snapshot: Snapshot) -> int:
    """Count the selected stars that the chi^2 cut hides."""
    masks = (
        snapshot.dataset.mask(snapshot.model, cut, snapshot.selection)
        for cut in (inf, snapshot.chi2_max)
    )
    selected, shown = map(np.count_nonzero, masks)
    return int(selected - shown)


def export_arguments(snapshot: Snapshot) -> dict[str, Any]:
    """Return the arguments of `star_table` and `export` that give the stars on the screen."""
    return {
        "n_channels": snapshot.model,
        "k": snapshot.k,
        "chi2_max": snapshot.chi2_max,
        "selection": shown_selection(snapshot),
        "names": tuple(snapshot.channel_names.values()),
        "derived": snapshot.derived,
        "source": snapshot.dataset,
    }


def shown_patterns(snapshot: Snapshot) -> pd.DataFrame:
    """Return the model's patterns, under the visitor's names for them."""
    return pattern_table(snapshot.store, snapshot.model, tuple(snapshot.channel_names.values()))


_SCRIPT = '''\
"""Rebuilds a selection and a figure. Usage: python this_script.py {arguments}"""
{warning}
import sys

from decoded_app.notebook import open_view, unused_names
from nmf_core import InputError
from nmf_core.export import write_table

WHERE = {where}
# The model, the cut, the axes, the colours and the figure's options.
VIEW = (
{token}
)

if len(sys.argv) != {count}:
    sys.exit(f"Name the store's folder{and_table}: python {{sys.argv[0]}} {arguments}")
try:
    view = open_view(sys.argv[1], link=VIEW){upload}
    view.select(WHERE)
    stars = view.table()
    stars_file, figure_file = unused_names("stars.parquet", "figure.pdf")
    write_table(stars, stars_file)
    print(f"Wrote {{len(stars):,}} stars to {{stars_file}}")
    view.save_figure(figure_file{plane}{zoom})
    print(f"Wrote {{figure_file}}")
except InputError as error:
    sys.exit(f"Error: {{error}}")
'''


def python_script(
    state: ViewState, plane: int | None, zooms: Mapping[int, object] | None = None
) -> str:
    """Return the script's text, which holds no path of the server and nothing of an upload.

    `plane` is the linked view to draw, from 1; None for the figure that is open, whose plots
    have the limits in `zooms`. A linked view's zoom is part of the state.
    """
    saved, selection = save(state), state.snapshot.selection
    where = selection.text() if selection else None
    if where and len(where) <= MAX_UNQUOTED_LENGTH:
        saved = saved.model_copy(update={"parts": ()})
    else:
        where = None
    synthetic = state.store.manifest.synthetic
    # Everything of the visitor's goes in through repr, and so stays text.
    return _SCRIPT.format(
        warning="\n# The store is synthetic: no star is real.\n" if synthetic else "",
        arguments="STORE TABLE" if state.upload else "STORE",
        count=3 if state.upload else 2,
        and_table=" and your table" if state.upload else "",
        upload="\n    view.upload(sys.argv[2])" if state.upload else "",
        where=ascii(where),
        token="\n".join(
            f'    "{line}"' for line in textwrap.wrap(saved.token(), 92, break_on_hyphens=False)
        ),
        plane="" if plane is None else f", plane={plane}",
        zoom=f", zoom={dict(zooms)!r}" if zooms else "",
    )
