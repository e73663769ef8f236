"""Ready-made views: each sets the selection, the cut, the colour and two of the planes."""

from decoded_app.figures.learn import TOURS
from decoded_app.view.pieces import Part
from decoded_app.view.planes import Axis, Plane
from decoded_app.view.state import COLUMN, EXPLORE, ViewState
from nmf_core.errors import InputError
from nmf_core.selection import Scope, where


def open_tour(state: ViewState, name: str) -> None:
    tour = TOURS[name]
    try:
        selection = where(tour.where, Scope(state.dataset, state.model))
        state.dataset.check_column(tour.colour, state.model)
    except InputError as error:
        raise InputError(f"This store lacks a column for that view. {error}") from None
    available = set(state.store.column_names(state.model))
    wanted = [Plane(Axis.usual(x), Axis.usual(y)) for x, y in tour.planes]
    usable = [p for p in (*wanted, *state.planes) if {p.x.name, p.y.name} <= available]
    planes = (*dict.fromkeys(usable), *state.planes)[: len(state.planes)]
    state.param.update(
        page=EXPLORE,
        parts=(Part(selection=selection, label=name),),
        use_chi2_cut=tour.cut,
        colour_mode=COLUMN,
        colour_column=tour.colour,
        planes=planes,
        zooms={},
    )
