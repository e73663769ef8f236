"""Opening a store, and reading its stars and models."""

import mmap
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements
from nmf_core.columns import CARRIED, Column, describe, fraction_columns
from nmf_core.display import Summary, readable
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, PAPERS_CHANNEL_COUNT
from nmf_core.orbits import OrbitModel
from nmf_core.parallel import thread_map
from nmf_core.settings import Recipe
from nmf_core.store.manifest import (
    POTENTIAL_FILE,
    STARS_FILE,
    Manifest,
    ModelSummary,
    damaged,
    fits_file,
    patterns_file,
    read_manifest,
)
from nmf_core.store.models import FittedModel, Model, StarColumns
from nmf_core.store.on_demand import OnDemandColumns
from nmf_core.store.storage import read_table

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel
    from nmf_core.grouping import Groups
    from nmf_core.processes.process_model import ProcessModel

_STARS_TO_MAP = 1_000_000
_STARS_TO_CHECK = 2000


def open_store(path: str | Path, *, mapped: bool = False) -> "Store":
    """Read and verify a whole store, so that nothing later depends on its files.

    Parameters
    ----------
    path : str or Path
        The folder that `precompute` wrote.
    mapped : bool
        Keep a store of over a million stars in temporary files, of which only the columns in use
        take memory.

    Returns
    -------
    Store
        The stars and their models.
    """
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    names, mapped = manifest.expected_files, mapped and manifest.stars > _STARS_TO_MAP
    read = thread_map(lambda name: read_table(folder, name, manifest, mapped), names)
    tables = {name: table for name, (table, _) in zip(names, read, strict=True)}
    pa.default_memory_pool().release_unused()
    store = Store(folder, manifest, tables, [pages for _, pages in read if pages])
    if manifest.format_version == 1:
        _check_manifest_against_tables(store, folder)
    return store


def read_patterns(path: str | Path) -> tuple[Manifest, dict[int, pd.DataFrame]]:
    """Read and verify a store's manifest and the patterns of each M, without reading its stars."""
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    for name in manifest.expected_files:
        if not (folder / name).is_file():
            raise damaged(folder, f"{name} cannot be read (No such file or directory)")
    tables = {m: read_table(folder, patterns_file(m), manifest, False)[0] for m in manifest.models}
    return manifest, {m: table.set_index("channel") for m, table in tables.items()}


def manifest_with_patterns(
    manifest: Manifest, patterns: Mapping[int, pd.DataFrame]
) -> dict[str, Any]:
    """Return a manifest as plain data, with the patterns of each M in all the store's elements."""
    info = manifest.model_dump(mode="json")
    for n_channels, own in patterns.items():
        table = own.reindex(columns=manifest.elements)
        rows = table.astype(object).where(table.notna(), None)
        info["models"][str(n_channels)]["patterns"] = rows.to_numpy().tolist()
    return info


def default_channel_count(counts: Iterable[int]) -> int:
    """Return the M that is nearest to the papers', or the lower of two that are as near."""
    return min(sorted(counts), key=lambda m: abs(m - PAPERS_CHANNEL_COUNT))


@readable
class Store:
    """Stars, their orbits and one channel model for each M. Make one with `open_store`.

    Arrays are read-only. Wherever `n_channels` is left out it is 4, or the nearest M that the
    store has.

    Attributes
    ----------
    path : Path or None
        The store's folder; None for a store in memory.
    manifest : Manifest
        What the store holds and how it was made.
    elements : tuple of str
        The symbols of its elements.
    channel_counts : tuple of int
        The M of each stored model.
    default_channels : int
        The M that is used where none is given.
    refits : mapping
        The models that `with_refit` added, by key.
    """

    def __init__(
        self,
        path: Path | None,
        manifest: Manifest,
        tables: Mapping[str, pd.DataFrame],
        maps: Sequence[mmap.mmap] = (),
    ) -> None:
        self.path, self.manifest, self._maps = path, manifest, maps
        self.elements = tuple(manifest.elements)
        self.channel_counts = tuple(sorted(manifest.models))
        self.default_channels = default_channel_count(self.channel_counts)
        self.refits: Mapping[str, FittedModel] = MappingProxyType({})
        self._columns = StarColumns(tables[STARS_FILE], manifest.files.get(STARS_FILE))
        self._potential = tables.get(POTENTIAL_FILE)
        self._models: dict[Model, FittedModel] = {
            m: FittedModel(
                self._columns,
                manifest.settings.recipe(m),
                summary,
                tables[patterns_file(m)].set_index("channel"),
                tables[fits_file(m)],
            )
            for m, summary in manifest.models.items()
        }
        self.on_demand = OnDemandColumns(self._models[self.default_channels])

    def __len__(self) -> int:
        return len(self._columns)

    def _summary(self) -> Summary:
        made, model = self.manifest._summary(), self.fitted()._summary()
        facts = {"folder": str(self.path or "none: it is in memory"), **made.facts}
        facts["M"] = (*self.channel_counts, *self.refits)
        facts |= {
            f"{k} at M={self.default_channels}": model.facts[k] for k in ("channels", "patterns")
        }
        return Summary(made.title, facts, [*made.warnings, *model.warnings])

    @property
    def stars(self) -> pd.DataFrame:
        """Ids, abundances, astrometry and orbits: all that is stored and does not depend on M."""
        return self._columns.stars.copy(deep=False)

    @cached_property
    def orbit_model(self) -> OrbitModel:
        """The method, potential and frame of the store's orbits, for computing more like them."""
        settings, summary = self.manifest.settings, self.manifest.potential
        if summary is None or self._potential is None:
            return OrbitModel.create(settings.orbits, settings.potential, settings.frame)
        from nmf_core.orbits.potentials import TabulatedPotential

        values, scales = self._potential["potential"], (settings.frame.ro, settings.frame.vo)
        table = TabulatedPotential(
            values.to_numpy(), settings.potential, scales=scales, **summary.model_dump()
        )
        return OrbitModel(settings.orbits, table, settings.frame)

    def column_names(self, n_channels: Model | None = None) -> list[str]:
        """List the numeric columns in which some star has a value.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        list of str
            The names that `column` takes. They include the anomalies and the columns of the
            two-process model, which are computed on first use.
        """
        names = [name for name in self.fitted(n_channels).column_names if name not in self._empty]
        return [*names, *self.on_demand.names]

    def column(self, name: str, n_channels: Model | None = None) -> Floats:
        """Return a numeric column, stored or derived.

        Parameters
        ----------
        name : str
            The column's name.
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        ndarray, (stars,)
            In the unit that `describe` gives; NaN where a star has no value.
        """
        model = self.fitted(n_channels)
        source = self.on_demand if name in self.on_demand.names else model
        if source is model and name not in model.column_names:
            raise InputError(f"this store has no column {name!r} at M={self.resolve(n_channels)}")
        values = source.column(name)
        values.flags.writeable = False
        return values

    def describe(self, name: str) -> Column:
        """Describe a column, including one that was carried from a catalogue.

        Parameters
        ----------
        name : str
            The column's name.

        Returns
        -------
        Column
            Its `label`, `unit` and `meaning`.
        """
        if carried := self.manifest.carried.get(name):
            meaning = f"Column {carried.source} of {carried.file}"
            return Column(name, name, carried.unit, meaning, CARRIED)
        return describe(name)

    def patterns(self, n_channels: Model | None = None) -> pd.DataFrame:
        """Return a model's patterns, P.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        DataFrame
            Rows f1..fM and a column for each element. Each row sums to 1.
        """
        return self.fitted(n_channels).patterns.copy()

    def channels(self, n_channels: Model | None = None) -> list[str]:
        """Return the names of the fractions' columns: f1..fM."""
        return fraction_columns(len(self.summary(n_channels).names))

    def names(self, n_channels: Model | None = None) -> list[str]:
        """Return the suggested names of a model's channels.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        list of str
            One for each channel, such as "SN Ia".
        """
        return list(self.summary(n_channels).names)

    def fractions(self, n_channels: Model | None = None) -> Floats:
        """Return each star's channel fractions.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        ndarray, (stars, M)
            Each row sums to 1, or is NaN for a star without fractions.
        """
        return self.fitted(n_channels).fractions()

    def passing(self, n_channels: Model | None = None, chi2_max: float = DEFAULT_CHI2_MAX) -> Mask:
        """Mark the stars whose reduced chi^2 is below the cut.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.
        chi2_max : float
            The cut on reduced chi^2.

        Returns
        -------
        ndarray of bool, (stars,)
            An infinite cut passes every star, even one without a fit.
        """
        if not chi2_max > 0:
            raise InputError(f"the chi^2 cut must be above 0, not {chi2_max}")
        chi2_red = self.column("chi2_red", n_channels)
        return np.ones(len(self), np.bool_) if chi2_max == np.inf else chi2_red < chi2_max

    def groups(
        self,
        n_channels: Model | None = None,
        k: int = DEFAULT_GROUPS,
        chi2_max: float = DEFAULT_CHI2_MAX,
    ) -> "Groups":
        """Group the stars that have fractions and pass the cut, by k-means.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.
        k : int
            The number of groups.
        chi2_max : float
            The cut on reduced chi^2.

        Returns
        -------
        Groups
            Each star's label, and the groups' sizes.
        """
        from nmf_core.grouping import group_stars

        return group_stars(self.fractions(n_channels), k, self.passing(n_channels, chi2_max))

    def fit_status(
        self, n_channels: Model | None = None, rows: Integers | None = None
    ) -> NDArray[np.object_]:
        """Say of each star whether its fractions can be used, and if not, why.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.
        rows : array of int, optional
            Row numbers. By default, all stars.

        Returns
        -------
        ndarray of str
            "ok", or a reason such as "fractions not constrained without Ce". They are then NaN,
            except that a store written by release 0.1.0 keeps its unconstrained values.
        """
        from nmf_core.channels.gaps import fit_statuses, missing_elements

        model = self.fitted(n_channels)
        rows = np.arange(len(self)) if rows is None else np.asarray(rows, np.intp)
        if self.manifest.format_version == 1 and n_channels not in self.refits:
            unconstrained = model.gaps(rows).unconstrained
        else:
            unconstrained = np.isnan(model.fractions(rows))
        stars, fitted = model.measurements(rows), np.isfinite(model.column("chi2")[rows])
        return fit_statuses(stars, missing_elements(stars), unconstrained, fitted)

    def summary(self, n_channels: Model | None = None) -> ModelSummary:
        """Return what the manifest records about a model.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        ModelSummary
            Its loss, names and corrections, and any doubt about it.
        """
        return self.fitted(n_channels).summary

    def recipe(self, n_channels: Model | None = None) -> Recipe:
        """Return the settings with which a model was fitted.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        Recipe
            A refit with this recipe gives the same model.
        """
        return self.fitted(n_channels).recipe

    def process_model(self) -> "ProcessModel":
        """Return the two-process model behind the columns A_cc and A_Ia.

        Returns
        -------
        ProcessModel
            Fitted to the store's abundances, after any zero points and trends are removed.
        """
        return copy(self.on_demand.process_model())

    def model(self, n_channels: Model | None = None) -> "ChannelModel":
        """Return a model as an estimator, which treats other stars as it did the store's.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        ChannelModel
            With the fitted attributes, such as `loss_` and `doubt_`, of the original fit.
        """
        return self.fitted(n_channels).estimator()

    def with_refit(self, key: str, refit: FittedModel) -> "Store":
        """Return a store that also has a refit, leaving this one unchanged.

        Parameters
        ----------
        key : str
            The refit's name, which must not be a number.
        refit : FittedModel
            The result of `trust.refit` on this store.

        Returns
        -------
        Store
            It shares this store's tables, and takes `key` wherever it takes an M.
        """
        if not isinstance(key, str) or not key or key.isdigit():
            raise InputError(f"a refit's key must be text that cannot be taken for an M: {key!r}")
        if refit.columns.checksum != self._columns.checksum:
            raise InputError("this refit was made from the stars of another store")
        store = copy(self)
        store._empty = self._empty
        store.refits = MappingProxyType({**self.refits, key: refit})
        store._models = self._models | {key: refit}
        return store

    def info(self) -> dict[str, Any]:
        """Return the manifest with each stored model's patterns.

        Returns
        -------
        dict
            What ``decoded info --json`` prints.
        """
        patterns = {m: self.patterns(m) for m in self.channel_counts}
        return manifest_with_patterns(self.manifest, patterns)

    def resolve(self, n_channels: Model | None) -> Model:
        """Return the M or refit key that is meant. Raise an InputError if there is none."""
        if n_channels is None:
            return self.default_channels
        if n_channels not in self._models:
            if isinstance(n_channels, str):
                raise InputError(f"there is no refit called {n_channels[:40]!r}")
            fitted = ", ".join(map(str, self.channel_counts))
            raise InputError(f"this store has no model with M={n_channels}; it has M = {fitted}")
        return n_channels

    def fitted(self, n_channels: Model | None = None) -> FittedModel:
        """Return the stored model or refit that `n_channels` names."""
        return self._models[self.resolve(n_channels)]

    def measurements(
        self, n_channels: Model | None = None, rows: Integers | None = None
    ) -> Measurements:
        """Return the abundances and errors of these rows, or of all, as the fit used them."""
        return self.fitted(n_channels).measurements(rows)

    def release_pages(self) -> None:
        """Return a mapped store's pages to the system's cache, until they are next read."""
        for pages in self._maps:
            if hasattr(pages, "madvise"):  # Windows has none
                pages.madvise(mmap.MADV_DONTNEED)

    @cached_property
    def _empty(self) -> set[str]:
        """The columns in which no star has a value."""
        stars = self._columns.stars
        first = stars.iloc[:100]
        candidates = first.columns[first.isna().all()]  # so that most columns are never read
        empty = {name for name in candidates if stars[name].isna().all()}
        return empty | ({"abs_z"} if "z" in empty else set())


def _check_manifest_against_tables(store: Store, folder: Path) -> None:
    """Refuse a manifest whose counts, errors or corrections do not give the stored chi^2.

    Format 1 has no checksum of its manifest, so this stands in for one.
    """
    if store.manifest.stars != len(store):
        raise damaged(folder, "the number of stars in its manifest is not that of its tables")
    rows = slice(_STARS_TO_CHECK)
    for n_channels in store.channel_counts:
        model = store.fitted(n_channels)
        abundances, sigma = model.measurements().read(rows)
        fits, mixture = model.fits.iloc[rows], model.fractions(rows) @ model.patterns.to_numpy()
        generated = fits[["offset"]].to_numpy() + fits[["amplitude"]].to_numpy() * mixture
        chi2 = np.nansum(((abundances - generated) / sigma) ** 2, axis=1)
        # Rounding to float32 moves a chi^2 by far less; an unfitted star compares as False.
        if np.mean(abs(chi2 - fits["chi2"]) > 0.05 * (1 + chi2)) > 0.01:
            raise damaged(
                folder,
                f"the error floor and corrections in its manifest do not give the stored chi^2 "
                f"at M={n_channels}",
            )
