"""One state of the dashboard, as an object that Python can read and change."""

import asyncio
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from decoded_app.charts.chart import Chart, Zooms
from decoded_app.charts.chart_files import FORMATS, chart_files
from decoded_app.figures.gallery import FIGURES, current_figure, figure_options, saved_zooms
from decoded_app.notebook.catalog_rows import CatalogRows, as_mask
from decoded_app.startup import rare_collections
from decoded_app.state import actions
from decoded_app.state.downloads import hidden_by_cut, shown_stars
from decoded_app.state.saved_view import MOST_REFITS, SavedView, StoreIdentity, restore, save
from decoded_app.state.snapshot import Layout, Part, model_label
from decoded_app.state.topcat import Topcat
from decoded_app.state.uploads import LARGEST_UPLOAD, Upload, placed_among
from decoded_app.state.view_spec import ViewAxis, ViewSpec
from decoded_app.state.view_state import ViewState
from nmf_core.arrays import Mask
from nmf_core.catalog import SampleSettings
from nmf_core.channels.support import caveat_sentences
from nmf_core.display import Summary, counted, readable
from nmf_core.errors import InputError, did_you_mean
from nmf_core.io.files import staging_path
from nmf_core.io.memory_table import Catalog, catalog_sources
from nmf_core.offsets import OffsetSource
from nmf_core.selection import FORMULA, Scope, compile_expression, selection_of
from nmf_core.settings import Recipe
from nmf_core.store import Store

if TYPE_CHECKING:
    from nmf_core.projection import Projected

CHOICES = ("model", "chi2_limit", "use_chi2_cut", "k", *Layout.model_fields)
"""What `View.set` takes."""


class HiddenStarsWarning(UserWarning):
    """A result lacks some stars that were selected, because a cut has removed them."""


@readable
class View:
    """Some stars with a model, a cut and a selection. `explore` and `open_view` make one.

    A notebook shows it as the linked views. A brush there changes this object, and the views
    follow every change that is made to it.

    Attributes
    ----------
    state : ViewState
        The dashboard's controls, such as ``k``, ``chi2_limit`` and ``use_chi2_cut``.
    """

    def __init__(self, state: ViewState, rows: CatalogRows | None = None) -> None:
        self.state, self._rows = state, rows

    @property
    def store(self) -> Store:
        """The stars and their models, with this view's refits."""
        return self.state.store

    @property
    def mask(self) -> Mask:
        """Which stars are shown: those that are selected and pass the chi^2 cut.

        It has a value for each row of the catalogue that was explored, in that order, or else for
        each star of the store. Setting it replaces the selection, as `selection` does.
        """
        now = self.state.snapshot
        shown = now.dataset.mask(now.model, now.chi2_max, now.selection)
        if hidden_by_cut(now) > np.count_nonzero(shown):
            self._warn_of_cut()
        return shown.copy() if self._rows is None else self._rows.spread(shown)

    @mask.setter
    def mask(self, mask: Any) -> None:
        """Select just these stars."""
        self.state.parts = self._parts(mask)

    @property
    def selection(self) -> str | None:
        """The selection as an expression, without the chi^2 cut; None if there is none.

        Set it to an expression or a mask to replace the selection, or to None to clear it.
        """
        selection = self.state.snapshot.selection
        return selection.text() if selection else None

    @selection.setter
    def selection(self, stars: Any) -> None:
        """Replace the selection."""
        self.state.parts = self._parts(stars)

    def select(self, expression: Any) -> None:
        """Narrow the selection, or define a column.

        Parameters
        ----------
        expression : str, array of bool or None
            A filter such as ``"fe_h < -0.6"``, a definition such as ``"light = mg_h - al_h"``, or
            a mask as long as `mask`. None changes nothing.
        """
        if isinstance(expression, str):
            actions.enter(self.state, expression)
        elif expression is not None:
            self.state.add_part(*self._parts(expression))

    def add_subset(
        self, name: str, stars: Any = None, *, overlaid: bool = False, colour: int | None = None
    ) -> None:
        """Name a set of stars, which expressions and figures can then use.

        Parameters
        ----------
        name : str
            Its name.
        stars : str or array of bool, optional
            An expression or a mask. By default, the selection.
        overlaid : bool
            Whether to draw it over the linked views.
        colour : int, optional
            Which of the subsets' colours it has, counted from 0.
        """
        trial = self._trial()
        trial.parts = trial.parts if stars is None else self._parts(stars)
        actions.save_subset(trial, name)
        *others, new = trial.subsets
        looks = {"overlaid": overlaid} | ({} if colour is None else {"colour": colour})
        self.state.subsets = (*others, new.model_validate(dict(new) | looks))

    def set(self, **choices: Any) -> None:
        """Change several controls at once. If one value is wrong, nothing changes.

        Parameters
        ----------
        **choices
            `model` is an M or a refit's name. `chi2_limit` and `use_chi2_cut` are the cut, and `k`
            is the number of groups. `planes` lists the linked views, each a pair of columns such
            as ``("fe_h", "mg_fe")`` or a `ViewSpec`. `colour_mode` is "channel", "difference",
            "dominant", "blend", "density" or "column", and takes what it shows from
            `colour_channel`, `colour_minus` and `colour_column`. `colour_map` and `show_groups`
            are as on the page.
        """
        for name in choices.keys() - set(CHOICES):
            hint = did_you_mean(name, CHOICES) or f"; there are {', '.join(CHOICES)}"
            raise InputError(f"there is no choice {name!r}{hint}")
        trial = self._trial()
        if "model" in choices:
            trial.set_model(self.store.resolve(choices["model"]))
        if "chi2_limit" in choices:
            choices.setdefault("use_chi2_cut", True)
        if "colour_column" in choices:
            choices["colour_column"] = _column(trial, choices["colour_column"])
            choices.setdefault("colour_mode", "column")
        if "planes" in choices:
            trial.set_planes(tuple(_spec(trial, plane) for plane in choices.pop("planes")))
        try:
            wanted = SavedView.model_validate(dict(save(trial)) | choices | {"refits": {}})
        except ValidationError as error:
            raise _explained(error) from None
        restored = restore(wanted, trial.dataset)
        if restored.problems:
            raise InputError(
                " ".join(text.split(" is left out. ")[-1] for text in restored.problems)
            )
        for name in choices:
            if restored.values[name] != getattr(wanted, name):
                known = f"; it takes {', '.join(trial.menu(name)[''])}" * isinstance(
                    choices[name], str
                )
                raise InputError(f"{name} cannot be {choices[name]!r}{known}")
        fields = wanted.shared_fields().items()
        self.state.param.update(**{n: v for n, v in fields if v != getattr(self.state, n)})

    def set_plane(
        self, plane: int, x: str | ViewAxis, y: str | ViewAxis, kind: str | None = None
    ) -> None:
        """Change the axes of one linked view.

        Parameters
        ----------
        plane : int
            The view's number, from 1 in reading order. One more than there are adds a view.
        x, y : str or ViewAxis
            A column, or an expression such as ``"mg_h - mn_h"``.
        kind : str, optional
            "map", which is the default, or another of the kinds of `ViewSpec`.
        """
        state = self.state
        if plane not in range(1, len(state.planes) + 2):
            raise InputError(f"The linked views are numbered from 1 to {len(state.planes)}.")
        spec = _spec(state, (x, y, kind) if kind else (x, y))
        if plane > len(state.planes):
            state.add_view(spec)
        else:
            state.set_plane(plane - 1, spec)

    def rename(self, channel: str, name: str) -> None:
        """Give one of the model's channels another name in labels and tables.

        Parameters
        ----------
        channel : str
            Its column, such as "f3".
        name : str
            The new name. An empty one brings back the suggested name.
        """
        if channel not in (channels := self.state.snapshot.channel_names):
            raise InputError(f"The channels are {', '.join(channels)}, not {channel!r}.")
        self.state.rename(channel, name)

    def refit(
        self, name: str, selection: str | None = None, partial_trends: bool = False, **recipe: Any
    ) -> None:
        """Fit other channels, which ``view.set(model=name)`` then shows.

        Parameters
        ----------
        name : str
            The new model's name, such as "R1".
        selection : str, optional
            An expression for the training stars. By default, all stars.
        partial_trends : bool
            Whether to allow a trend in a parameter that most training stars lack.
        **recipe
            The other fields of a `Recipe`, such as ``n_channels=3``.
        """
        state = self.state
        if name in self.store.refits or len(self.store.refits) >= MOST_REFITS:
            raise InputError(f"A view has up to {MOST_REFITS} refits, each with a name of its own.")
        training = next((part.selection for part in self._parts(selection)), None)
        try:
            wanted = Recipe(selection=training, **recipe)
        except ValidationError as error:
            raise _explained(error) from None
        fit = state.dataset.refit(wanted, partial_trends=partial_trends)
        state.dataset = state.dataset.with_refit(name, fit)

    def require_store(self, fingerprint: str) -> None:
        """Raise an InputError unless these are the stars and fits that a script was written for.

        Parameters
        ----------
        fingerprint : str
            What identifies that store, as a downloaded script holds it.
        """
        if StoreIdentity.of(self.store).fingerprint != fingerprint:
            raise InputError(
                "This script was made on another store, so its stars and channels may differ. "
                "To go on, remove its call of require_store."
            )

    def table(self, errors: bool = False, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Return the selected stars that pass the chi^2 cut, with a warning if it hides any.

        Parameters
        ----------
        errors : bool
            Whether to add the fractions' errors, ``e_f1`` and so on.
        columns : sequence of str, optional
            The columns to give, in place of an export's usual ones.

        Returns
        -------
        DataFrame
            A row for each star, with an export's columns. Units and provenance are in ``attrs``.
            If a catalogue was explored, the index is its DataFrame's, or else its row numbers.
        """
        now = self.state.snapshot
        stars = shown_stars(now, errors, columns)
        self._warn_of_cut()
        if self._rows is not None:
            stars.index = self._rows.labels(
                now.dataset.rows(now.model, now.chi2_max, now.selection)
            )
        return stars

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
            A linked view, numbered from 1.
        zoom : mapping, optional
            ``{plot: ((x_low, x_high), (y_low, y_high))}``: the limits of some plots, which are
            numbered from 1 in reading order. By default, a figure without `options` has the zoom
            of the link or view file, if any; ``{}`` resets that.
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
            if zoom is None and not options:  # other options can put other columns on the axes
                zoom = saved_zooms(chosen, chart, state.options)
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

    def to_dataset(self, columns: Sequence[str] | None = None) -> Any:
        """Return the stars that are shown, ready for `rasterize` and `link_selections`.

        Parameters
        ----------
        columns : sequence of str, optional
            The columns to give after ``star_id``. By default, all but the errors.

        Returns
        -------
        holoviews.Dataset
            Its dimensions have the columns' labels and units.
        """
        from decoded_app.explore.standalone import star_dataset  # slow to import

        self._warn_of_cut()
        return star_dataset(self.state.snapshot, columns)

    def save_views(self, path: str | Path) -> None:
        """Write all the linked views as one HTML file, which works without a network.

        Parameters
        ----------
        path : str or Path
            The file to write. Of more than 10,000 stars it holds a random sample, and says so.
        """
        from decoded_app.explore.standalone import linked_html  # slow to import

        if Path(path).suffix.lower() != ".html":
            raise InputError(f"{path} must end in .html")
        _write(Path(path), linked_html(self.state.snapshot))

    def upload(
        self,
        path: Catalog,
        name: str | None = None,
        *,
        settings: SampleSettings | None = None,
        offsets: OffsetSource = "common",
        **changes: Any,
    ) -> "Projected":
        """Show a table of your own stars beside the store's, and beside your other tables.

        Parameters
        ----------
        path : path, astropy Table or DataFrame
            A table of abundances, within the dashboard's limits on uploads.
        name : str, optional
            Its name in legends, by default the file's. It replaces any table of this name.
        settings : Settings or SampleSettings, optional
            How to read it, as for `project_catalog`.
        offsets : {"common", "population", "none"}
            How to put its abundances on the store's scale, as for `project_catalog`.
        **changes
            Single settings, such as ``missing_error=0.1`` or ``columns={"mg_fe": "Mg"}``.

        Returns
        -------
        Projected
            Its stars on the view's model, with notes on the reading and the offsets.
        """
        state, (source,) = self.state, catalog_sources(path)
        content = (
            read_limited(source, LARGEST_UPLOAD)
            if isinstance(source, Path)
            else source.to_parquet()
        )
        given = {key: value for key, value in settings or () if key in SampleSettings.model_fields}
        reading = SampleSettings(**given).updated(changes)
        new = Upload(source.name, content, name or "", reading, offsets, audience="python-project")
        found = new.projected(state.store, state.model)  # refuses a bad table now
        # Two papers' files often have one name, so that alone does not replace a table.
        same = (u for u in state.uploads if (u.name == name if name else u.content == content))
        uploads = placed_among(state.uploads, new.read(state.store, state.model), next(same, None))
        state.set_uploads(uploads)
        return found

    def hide_upload(self, name: str, hidden: bool = True) -> None:
        """Leave one of your tables out of the views and figures, or show it again.

        Parameters
        ----------
        name : str
            The table's name.
        hidden : bool
            False shows it again.
        """
        old = self._upload_named(name)
        self.state.set_uploads(placed_among(self.state.uploads, replace(old, hidden=hidden), old))

    def remove_upload(self, name: str) -> None:
        """Remove one of your tables from the view.

        Parameters
        ----------
        name : str
            The table's name.
        """
        old = self._upload_named(name)
        self.state.set_uploads(tuple(each for each in self.state.uploads if each is not old))

    def _upload_named(self, name: str) -> Upload:
        uploads = {upload.name: upload for upload in self.state.uploads}
        if name not in uploads:
            raise InputError(
                f"no table is named {name!r}; there are: {', '.join(uploads) or 'none'}"
            )
        return uploads[name]

    def save(self, path: str | Path, with_upload: bool = False) -> None:
        """Write a view file, which the dashboard and `decoded export --view` open.

        Parameters
        ----------
        path : str or Path
            The file to write.
        with_upload : bool
            Whether to include your uploaded tables, which whoever gets the file can then read.
        """
        _write(Path(path), save(self.state, with_upload).to_file())

    def send_to_topcat(self, name: str | None = None) -> int:
        """Load the stars that are shown into TOPCAT, which must be running on this machine.

        Parameters
        ----------
        name : str, optional
            The table's name there.

        Returns
        -------
        int
            The number of stars that were sent.
        """
        sent = self._topcat.send(self.state.snapshot, name)
        self._warn_of_cut()
        return sent

    def receive_from_topcat(self, name: str | None = None) -> list[str]:
        """Keep the subsets that TOPCAT has broadcast since the last call, as named subsets.

        Parameters
        ----------
        name : str, optional
            The name of the first. By default they are called topcat_1, topcat_2 and so on.

        Returns
        -------
        list of str
            Their names, which filters and figures can use. Empty if none has arrived.
        """
        return self._topcat.keep_subsets(self.state, name)

    @cached_property
    def _topcat(self) -> Topcat:
        return Topcat()

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        """Add the linked views to the summary, which shows where there is no live kernel."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:  # a console
            return {}
        data, _metadata = self._widget._repr_mimebundle_()
        return {kind: content for kind, content in data.items() if kind != "text/plain"}

    @cached_property
    def _widget(self) -> Any:
        with rare_collections():
            from decoded_app.dashboard.inline_views import InlineViews  # slow to import

        return InlineViews(self.state)

    def _summary(self) -> Summary:
        now, store = self.state.snapshot, self.store
        shown = len(now.dataset.rows(now.model, now.chi2_max, now.selection))
        facts = {
            "selection": " and ".join(part.label for part in now.parts) or "none",
            "model": model_label(now.model),
            "channels": now.channel_names,
            "cut": f"reduced χ² < {now.chi2_max:g} hides {hidden_by_cut(now):,}"
            if now.use_chi2_cut
            else "off",
            "made from": store.manifest.origin,
        }
        title = f"View of {shown:,} of {counted(len(store), store.manifest.synthetic)}"
        return Summary(title, facts, caveat_sentences(store.summary(now.model).caveats))

    def _trial(self) -> ViewState:
        """Return a copy of the state, on which a change can fail halfway."""
        trial = ViewState(self.state.dataset)
        trial.param.update(**self.state.snapshot.shared_fields())
        return trial

    def _parts(self, stars: Any) -> tuple[Part, ...]:
        """Return an expression or a mask as the parts of a selection: one, or none for None."""
        trial = self._trial()
        trial.parts = ()
        if isinstance(stars, str):
            actions.enter(trial, stars)
            if not trial.parts:
                raise InputError("This defines a column and selects no stars; pass it to select.")
        elif stars is not None:
            if self._rows is None:
                mask, lost = as_mask(stars, len(self.store), "stars of the store"), 0
            else:
                mask, lost = self._rows.gather(stars)
            if lost:
                text = (
                    f"{lost:,} of the {lost + mask.sum():,} marked rows cannot be selected: they "
                    "fail the catalogue's cuts or repeat another row's star."
                )
                warnings.warn(text, HiddenStarsWarning, stacklevel=3)
            trial.select_only(selection_of(trial.dataset, mask), f"A mask of {mask.sum():,}")
        return tuple(trial.parts)

    def _warn_of_cut(self) -> None:
        now = self.state.snapshot
        if not (hidden := hidden_by_cut(now)):
            return
        total = hidden + len(now.dataset.rows(now.model, now.chi2_max, now.selection))
        warnings.warn(
            f"The cut at reduced χ² < {now.chi2_max:g} hides {hidden:,} of the {total:,} "
            f"{'selected ' * bool(now.parts)}stars. To keep them: view.set(use_chi2_cut=False)",
            HiddenStarsWarning,
            stacklevel=3,
        )


def _column(state: ViewState, text: str) -> str:
    """Return the name that the views have for a column, a defined column or an expression."""
    if text in state.dataset.column_names(state.model):
        return text
    scope = Scope(state.dataset, state.model, state.k, state.snapshot.chi2_max, state.derived)
    return FORMULA + (
        state.derived.get(text) or compile_expression(text.removeprefix(FORMULA), scope).text
    )


def _spec(state: ViewState, plane: ViewSpec | Sequence[Any]) -> ViewSpec:
    """Return a linked view that is given whole, or as its x, its y and perhaps its kind."""
    if isinstance(plane, ViewSpec):
        return plane.with_columns(lambda name: _column(state, name))
    if isinstance(plane, str) or len(plane) not in (2, 3):
        raise InputError(f'A plane is a pair of columns, such as ("fe_h", "mg_fe"), not {plane!r}.')
    x, y = (ViewAxis.usual(axis) if isinstance(axis, str) else axis for axis in plane[:2])
    spec = _spec(state, ViewSpec(x, y))
    return spec.as_kind(plane[2], state.store, state.model) if plane[2:] else spec


def _explained(error: ValidationError) -> InputError:
    problem = error.errors()[0]
    return InputError(f"{problem['loc'][0]}: {problem['msg']}")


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


def read_limited(path: Path, limit: int) -> bytes:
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
