"""Between a visitor's state and a saved view, which may be anyone's and of any store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

from decoded_app.dataset import Dataset
from decoded_app.figures.pages import FIGURES, PAGES
from decoded_app.guests import Upload
from decoded_app.view.pieces import require_room
from decoded_app.view.saved import FORMAT, FORMAT_VERSION, SavedUpload, SavedView, StoreMark
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError
from nmf_core.progress import Progress, silent
from nmf_core.selection import FORMULA

Item = TypeVar("Item")

_AS_THEY_ARE = ("use_chi2_cut", "chi2_limit", "k", "show_groups")
_CHOICES = ("page", "colour_mode", "drag")
_COLUMNS = ("colour_channel", "colour_minus", "colour_column")
_CHECKED = ("model", "planes", "zooms", "figures", "options", "parts", "subsets", "derived")


def save(state: ViewState, with_upload: bool = False) -> SavedView:
    """Describe the state as a saved view. An upload is left out unless it is asked for."""
    upload = state.upload
    view = SavedView(
        format=FORMAT,  # type: ignore[arg-type]
        format_version=FORMAT_VERSION,
        store=StoreMark.of(state.store),
        renamed=tuple((model, channel, name) for (model, channel), name in state.renamed.items()),
        refits=state.dataset.recipes,
        upload=upload and SavedUpload(name=upload.name, content=upload.content),
        **{name: getattr(state, name) for name in (*_AS_THEY_ARE, *_CHOICES, *_COLUMNS, *_CHECKED)},
    )
    return view if with_upload else view.without_upload()


@dataclass(frozen=True)
class Restored:
    """As much of a saved view as holds for a store."""

    values: dict[str, Any]
    """For `ViewState.param.update`."""
    problems: list[str]
    """Why this is not the view that was saved; empty if it is."""
    upload_withheld: bool


def restore(saved: SavedView, stored: Dataset, progress: Progress = silent) -> Restored:
    """Keeps whatever holds for this store. Slow if the view has refits, which are made again."""
    problems, mark = [], saved.store
    same_store = mark.fingerprint == StoreMark.of(stored.store).fingerprint
    if not same_store:
        problems.append(
            f"This view was made on another store ({mark.catalog[:80]}, {mark.stars:,} stars), "
            "so its stars and channels may differ."
        )
    if saved.left_out:
        lacking = " and ".join(saved.left_out)[:200]
        problems.append(f"The link had no room for {lacking}: ask for the view's file.")

    def usable(items: Iterable[Item], check: Callable[[Item], object], what: str) -> list[Item]:
        kept = []
        for item in items:
            try:
                check(item)
                kept.append(item)
            except InputError as error:
                problems.append(f"{what} is left out: {str(error).rstrip('.')}.")
        return kept

    dataset = stored

    def add_refit(key: str) -> None:
        nonlocal dataset
        refit = dataset.refit(saved.refits[key], progress, partial_trends=True)
        dataset = dataset.with_refit(key, refit)

    usable(saved.refits, add_refit, "A refit")
    store = dataset.store
    (model,) = usable([saved.model], store.resolve, "The model") or [store.default_channels]
    blank = ViewState(dataset)
    blank.set_model(model)

    def selects(piece: Any) -> None:
        dataset.mask(model, inf, piece.selection)

    def has(*names: str) -> None:
        for name in names:
            dataset.check_column(name, model)

    (parts,) = usable(
        [saved.parts], lambda parts: require_room(p.selection for p in parts), "The selection"
    ) or [()]
    derived = usable(saved.derived.items(), lambda d: has(FORMULA + d[1]), "A derived column")
    planes = usable(saved.planes, lambda p: has(p.x.name, p.y.name), "A plane")
    upload = saved.upload and Upload(saved.upload.name[-100:], saved.upload.content)
    uploads = usable([upload] if upload else [], lambda u: u.projected(store, model), "The upload")
    options = {option.name: option for figure in FIGURES.values() for option in figure.options}
    channels = store.channels(model)
    values = {
        "dataset": dataset,
        "model": model,
        "parts": tuple(usable(parts, selects, "A part of the selection")),
        "subsets": tuple(usable(saved.subsets, selects, "A subset")),
        "derived": dict(derived),
        "planes": tuple(
            plane if plane in planes else usual
            for plane, usual in zip(saved.planes, blank.planes, strict=True)
        ),
        "zooms": {
            n: saved.zooms[n]
            for n, p in enumerate(saved.planes)
            if n in saved.zooms and p in planes
        },
        "figures": {
            page: key
            for page, key in saved.figures.items()
            if page in PAGES and FIGURES.get(key) in PAGES[page].figures
        },
        "options": {
            name: value
            for name, value in saved.options.items()
            if name in options and options[name].accepts(value) and (same_store or name != "star")
        },
        "renamed": {(model, channel): name for model, channel, name in saved.renamed},
        "upload": uploads[0] if uploads else None,
        "colour_channel": saved.colour_channel if saved.colour_channel in channels else "f1",
        "colour_minus": saved.colour_minus if saved.colour_minus in channels else "f1",
        "colour_column": (
            usable([saved.colour_column], has, "The colour") or [blank.colour_column]
        )[0],
    }
    for name in _CHOICES:
        known = getattr(saved, name) in blank.param[name].objects
        values[name] = getattr(saved if known else blank, name)
    values |= {name: getattr(saved, name) for name in _AS_THEY_ARE}
    return Restored(values, list(dict.fromkeys(problems)), saved.upload_withheld)
