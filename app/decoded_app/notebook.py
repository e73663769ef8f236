"""The dashboard's selections and figures, from Python."""

import os
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import pandas as pd

from decoded_app.charts.chart import Chart, Zooms
from decoded_app.charts.chart_files import FORMATS, chart_files
from decoded_app.dataset import Dataset
from decoded_app.figures.gallery import FIGURES, current_figure, figure_options
from decoded_app.state.actions import enter
from decoded_app.state.downloads import shown_stars
from decoded_app.state.saved_view import LARGEST_FILE, SavedView, restore, save
from decoded_app.state.uploads import LARGEST_UPLOAD, Upload
from decoded_app.state.view_state import ViewState
from nmf_core.errors import InputError
from nmf_core.io.files import staging_path
from nmf_core.io.memory_table import Catalog, catalog_sources
from nmf_core.store import Store, open_store

__all__ = ["View", "open_view", "unused_names"]


def open_view(
    store: Store | str | Path, *, link: str | None = None, file: str | Path | None = None
) -> "View":
    """Open a saved view of a store, or the view that the dashboard opens on.

    Parameters
    ----------
    store : Store, str or Path
        A store, or its folder.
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
    state = ViewState(Dataset(store if isinstance(store, Store) else open_store(store)))
    if link is not None:
        token = parse_qs(urlsplit(link).query).get("view", [link])[0]
        saved = SavedView.from_token(token, LARGEST_FILE)
    elif file is not None:
        saved = SavedView.from_file(_read(Path(file), LARGEST_FILE), str(file))
    else:
        return View(state)
    restored = restore(saved, state.dataset)
    if restored.problems:
        raise InputError(" ".join(restored.problems))
    state.param.update(**restored.values)
    return View(state)


class View:
    """One state of the dashboard, from which tables, figures and view files are made.

    Parameters
    ----------
    state : ViewState
        The choices. `open_view` makes them.

    Attributes
    ----------
    state : ViewState
        The dashboard's controls, such as ``k``, ``chi2_limit`` and ``use_chi2_cut``.
    """

    def __init__(self, state: ViewState) -> None:
        self.state = state

    def select(self, expression: str | None) -> None:
        """Narrow the selection, or define a column.

        Parameters
        ----------
        expression : str or None
            A filter such as ``"fe_h < -0.6"``, or a definition such as ``"light = mg_h - al_h"``.
            None changes nothing.
        """
        if expression is not None:
            enter(self.state, expression)

    def table(self, errors: bool = False) -> pd.DataFrame:
        """Return the selected stars that pass the chi^2 cut.

        Parameters
        ----------
        errors : bool
            Whether to add the fractions' errors, ``e_f1`` and so on.

        Returns
        -------
        DataFrame
            A row for each star, with an export's columns. Units and provenance are in ``attrs``.
        """
        return shown_stars(self.state.snapshot, errors)

    def chart(
        self,
        figure: str | None = None,
        *,
        plane: int | None = None,
        zoom: Zooms | None = None,
        **options: Any,
    ) -> Chart:
        """Return a figure, a linked view, or else the figure that is open.

        Parameters
        ----------
        figure : str, optional
            A figure's key.
        plane : int, optional
            A linked view, from 1 to 6.
        zoom : mapping, optional
            ``{plot: ((x_low, x_high), (y_low, y_high))}``: the limits of some plots, which are
            numbered from 1 in reading order.
        **options
            The figure's options.

        Returns
        -------
        Chart
            The plots, their caption and the tables of their numbers.
        """
        state = self.state
        if figure is not None and figure not in FIGURES:
            raise InputError(f"There is no figure {figure!r}; there are {', '.join(FIGURES)}.")
        chosen = FIGURES[figure] if figure else current_figure(state.page, state.figures)
        if plane is not None or chosen is None:
            from decoded_app.explore.linked_chart import LinkedChart  # slow to import

            chart = LinkedChart.of(state.snapshot, (1 if plane is None else plane) - 1).draw()
        else:
            chosen.check(options)
            chart = chosen.chart(state.snapshot, figure_options(chosen, state.options) | options)
        return replace(chart.zoomed(zoom or {}), synthetic=state.store.manifest.synthetic)

    def save_figure(self, path: str | Path, figure: str | None = None, **options: Any) -> None:
        """Write a figure as PDF, SVG, PNG or HTML, or its numbers as CSV.

        Parameters
        ----------
        path : str or Path
            The file to write. Its ending chooses the format.
        figure : str, optional
            A figure's key.
        **options
            As for `chart`.
        """
        path = Path(path)
        if (suffix := path.suffix.lower()[1:]) not in FORMATS:
            raise InputError(f"{path} must end in one of {', '.join(FORMATS)}")
        synthetic = self.state.store.manifest.synthetic
        _write(path, chart_files(self.chart(figure, **options), [suffix], synthetic)[suffix])

    def upload(self, path: Catalog) -> None:
        """Show your own stars beside the store's, as the dashboard's upload does.

        Parameters
        ----------
        path : path, astropy Table or DataFrame
            A table of abundances, within the dashboard's limits on an upload.
        """
        (source,) = catalog_sources(path)
        upload = Upload(
            source.name,
            _read(source, LARGEST_UPLOAD) if isinstance(source, Path) else source.to_parquet(),
        )
        upload.projected(self.state.store, self.state.model)  # refuses a bad table now
        self.state.upload = upload

    def save(self, path: str | Path, with_upload: bool = False) -> None:
        """Write a view file, which the dashboard and `decoded export --view` open.

        Parameters
        ----------
        path : str or Path
            The file to write.
        with_upload : bool
            Whether to include your uploaded table, which whoever gets the file can then read.
        """
        _write(Path(path), save(self.state, with_upload).to_file())


def unused_names(*names: str | Path) -> list[Path]:
    """Number the names alike, if need be, so that writing to them replaces no file.

    Parameters
    ----------
    *names : str or Path
        Paths, such as "stars.parquet" and "figure.pdf".

    Returns
    -------
    list of Path
        The names themselves if all are free, else "stars_2.parquet" and "figure_2.pdf", and so on.
    """
    paths, numbers = list(map(Path, names)), count(2)
    while any(map(os.path.lexists, paths)):
        number = next(numbers)
        paths = [path.with_stem(f"{path.stem}_{number}") for path in map(Path, names)]
    return paths


def _read(path: Path, limit: int) -> bytes:
    """Read at most one byte past the limit, which is enough for the caller to refuse the file."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _write(path: Path, content: bytes) -> None:
    with staging_path(path) as staged:
        staged.write_bytes(content)
        staged.replace(path)
