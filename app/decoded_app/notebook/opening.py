"""Opening a view of a table, a file or a store."""

import tomllib
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from decoded_app.dataset import Dataset
from decoded_app.notebook.catalog_rows import CatalogRows
from decoded_app.notebook.view import CHOICES, View, read_limited
from decoded_app.startup import rare_collections
from decoded_app.state.saved_view import LARGEST_FILE, SavedView, restore
from decoded_app.state.snapshot import opening_k
from decoded_app.state.view_state import ViewState
from nmf_core.errors import AdvisedError, InputError
from nmf_core.io.memory_table import Catalog
from nmf_core.parallel import Progress, silent
from nmf_core.settings import Settings, changed_settings
from nmf_core.store import Store, open_store


def explore(
    stars: Catalog | Store,
    *,
    joins: Sequence[Catalog] = (),
    settings: Settings | None = None,
    potential: Any = None,
    progress: Progress = silent,
    **keys: Any,
) -> View:
    """Fit channels to some stars, and return a view that a notebook shows as linked views.

    No file is written, and your table is not changed. One M is fitted at once, and each other when
    it is first asked for.

    Parameters
    ----------
    stars : astropy Table, DataFrame, Store or path
        A catalogue, which is read and cut as `precompute` does, or a store.
    joins : sequence of tables or paths
        Tables with more columns for the same stars.
    settings : Settings, optional
        The cuts, the fits and the orbits. By default, those of Paper II.
    potential : galpy potential, optional
        Any static axisymmetric one, in place of a name in the settings.
    progress : callable, optional
        Called with a stage's name, the units done and the units in all.
    **keys
        Single settings, such as ``cuts="none"`` or ``carry=["mass"]``, and any of the choices
        that `View.set` takes, such as ``model=5``.

    Returns
    -------
    View
        Its `mask` has a value for each row of the catalogue, or for each star of a store.
    """
    choices = {name: keys.pop(name) for name in CHOICES if name in keys}
    if isinstance(stars, str | PathLike):
        path = Path(stars).expanduser()
        stars = open_store(path) if path.is_dir() else path
    if isinstance(stars, Store):
        given = {"joins": len(joins), "settings": settings, "potential": potential is not None}
        if unused := [*keys, *(name for name, value in given.items() if value)]:
            raise InputError(
                f"A store is fitted already, so it takes no {', '.join(unused)}. Give its "
                f"catalogue instead, or only these choices: {', '.join(CHOICES)}."
            )
        view = View(ViewState(Dataset(stars)))
    else:
        settings = changed_settings(settings or Settings(), keys)
        try:
            with rare_collections():
                from nmf_core.precompute import store_in_memory  # slow to import

                store = store_in_memory(
                    stars, joins=joins, settings=settings, potential=potential, progress=progress
                )
        except AdvisedError as error:
            _advise_in_keywords(error)
            raise
        for text in store.manifest.warnings:
            warnings.warn(text, stacklevel=2)
        view = View(ViewState(Dataset(store)), CatalogRows(stars, store))
    view.set(**{"k": opening_k(view.store)} | choices)
    return view


def _advise_in_keywords(error: AdvisedError) -> None:
    """Turn advice on a settings file into advice on the arguments of `explore`."""
    if not (lines := error.advice.settings):
        return
    advice = f"Complete these settings, and pass them to explore (a [table] as a dict):\n\n{lines}"
    with suppress(tomllib.TOMLDecodeError):  # a line may leave a key or a number open
        arguments = ", ".join(f"{key}={value!r}" for key, value in tomllib.loads(lines).items())
        hints = [line.partition("  # ")[2] for line in lines.splitlines()]
        advice = "\n".join(
            ["Complete this argument, and pass it to explore:\n", arguments]
            + [f"# {hint}" for hint in hints if hint]
        )
    error.advice = replace(error.advice, python=advice)


def open_view(
    store: Store | Catalog, *, link: str | None = None, file: str | Path | None = None
) -> View:
    """Open a saved view of a store, or the view that the dashboard opens on.

    Parameters
    ----------
    store : Store, path, astropy Table or DataFrame
        A store or its folder. A catalogue is fitted as `explore` does, with the default settings.
    link : str, optional
        An address copied from the dashboard, or only the text after ``view=``.
    file : str or Path, optional
        A view file.

    Returns
    -------
    View
        The view, with any refits made again.

    Raises
    ------
    InputError
        If the view cannot be opened exactly as it was saved, for example on another store.
    """
    saved = None
    if link is not None:
        token = parse_qs(urlsplit(link).query).get("view", [link])[0]
        saved = SavedView.from_token(token, LARGEST_FILE)
    elif file is not None:
        saved = SavedView.from_file(read_limited(Path(file), LARGEST_FILE), str(file))
    if isinstance(store, str | PathLike) and not Path(store).expanduser().is_file():
        store = open_store(Path(store))
    view = View(ViewState(Dataset(store))) if isinstance(store, Store) else explore(store)
    if saved:
        restored = restore(saved, view.state.stored)
        if restored.problems:
            raise InputError(" ".join(restored.problems))
        view.state.param.update(**restored.values)
    return view
