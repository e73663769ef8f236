"""The Guide's worked examples: ready-made views that each bear on one question."""

from dataclasses import dataclass

from decoded_app.state.pages import EXPLORE
from decoded_app.state.snapshot import Part, Snapshot
from decoded_app.state.view_spec import ViewSpec, opening_planes
from decoded_app.state.view_state import COLUMN, ViewState
from nmf_core.errors import InputError
from nmf_core.selection import Scope, Selection, where


@dataclass(frozen=True)
class Tour:
    """A ready-made view: a question, its filter, and the planes and colour that answer it."""

    about: str
    next_step: str
    where: str
    planes: tuple[tuple[str, str], ...]
    colour: str
    cut: bool = True


TOURS = {
    "The high-α disc": Tour(
        "Stars rich in Mg formed before Type Ia supernovae had added much iron. "
        "Which channels made them?",
        "Compare their mean fractions with those of all stars, then press Invert.",
        "mg_fe > 0.2 and fe_h > -0.8",
        (("fe_h", "mg_fe"), ("age", "mg_fe"), ("R", "z"), ("L_z", "J_z")),
        "f1",
    ),
    "The α valley": Tour(
        "The few stars between the two α sequences: do their fractions jump, or join the two?",
        "See whether they fill a gap in f1 against [Mg/Fe], and what ages they have.",
        "abs(mg_fe - (0.12 - 0.13 * min(fe_h, 0))) < 0.025",
        (("fe_h", "mg_fe"), ("mg_fe", "f1"), ("age", "mg_fe"), ("R", "z")),
        "f1",
    ),
    "The outer disc": Tour(
        "Stars beyond 11 kpc: which channels gain outward, and does the disc flare?",
        "Open Compare, under Find, to see how they differ from all other stars.",
        "R > 11 and abs(z) < 3",
        (("R", "z"), ("x", "y"), ("R", "fe_h"), ("R", "f1"), ("fe_h", "mg_fe")),
        "fe_h",
    ),
    "Accreted stars": Tour(
        "Metal-poor stars with little Al, as dwarf galaxies make them, with the χ² cut lifted: "
        "do the disc's channels fit them?",
        "Turn the cut on, and see how many of them it hides.",
        "fe_h < -0.6 and al_fe < 0",
        (("fe_h", "al_fe"), ("fe_h", "chi2_red"), ("L_z", "energy"), ("L_z", "ecc")),
        "chi2_red",
        cut=False,
    ),
    "Rich in cerium": Tour(
        "AGB stars make Ce, and a star can also take it from a companion. "
        "Are the stars that are richest in it young?",
        "Click one of them, and see which channel supplies its Ce.",
        "ce_fe > 0.2",
        (("fe_h", "ce_fe"), ("age", "ce_fe"), ("fe_h", "mg_fe"), ("teff", "logg")),
        "ce_fe",
        cut=False,
    ),
    "Poor fits": Tour(
        "The stars that the usual cut hides: are they of another population, "
        "or only hard to measure?",
        "See whether they gather in chemistry, or in temperature and S/N. Then raise M.",
        "chi2_red >= 5",
        (("fe_h", "mg_fe"), ("teff", "logg"), ("snr", "chi2_red"), ("fe_h", "chi2_red")),
        "chi2_red",
        cut=False,
    ),
}


def why_unavailable(snapshot: Snapshot, name: str) -> str:
    """Say why one of `TOURS` would show nothing on this store; empty if it can be opened."""
    try:
        _selection(snapshot, TOURS[name])
    except InputError as error:
        return str(error)
    return ""


def tour_of(snapshot: Snapshot) -> Tour | None:
    """Return the example whose stars are the selection, if there is one."""
    labels = [part.label.partition(" at ")[0] for part in snapshot.parts]
    return TOURS.get(labels[0]) if len(labels) == 1 else None


def open_tour(state: ViewState, name: str) -> None:
    """Open one of `TOURS` on the Explore page, as one step for undo."""
    tour = TOURS[name]
    selection = _selection(state.snapshot, tour)
    available = set(state.store.column_names(state.model))
    usual = opening_planes(state.store)
    wanted = [*(ViewSpec.of(x, y) for x, y in tour.planes), *usual]
    usable = [view for view in wanted if {axis.name for axis in view.axes} <= available]
    state.param.update(
        page=EXPLORE,
        parts=(Part(selection=selection, label=name),),
        use_chi2_cut=tour.cut,
        colour_mode=COLUMN,
        colour_column=tour.colour,
        planes=tuple(dict.fromkeys(usable))[: len(usual)],
        zooms={},
        maximised=None,
    )


def _selection(snapshot: Snapshot, tour: Tour) -> Selection:
    dataset, model = snapshot.dataset, snapshot.model
    try:
        selection = where(tour.where, Scope(dataset, model))
        dataset.check_column(tour.colour, model)
    except InputError:
        raise InputError("This store lacks a column that the example needs.") from None
    if not dataset.mask(model, float("inf"), selection).any():
        raise InputError("This store has no such stars.")
    return selection
