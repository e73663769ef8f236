"""A store in memory: its stored columns, and those that follow from them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.options import FitOptions
from nmf_core.columns import CARRIED, Column, abundance_column, describe, fraction_columns
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, PAPERS_CHANNEL_COUNT
from nmf_core.orbits import OrbitModel
from nmf_core.parallel import ProgressReporter, thread_map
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
from nmf_core.store.models import FittedModel, Inputs, Model, measurements, star_columns
from nmf_core.store.scratch import Scratch

if TYPE_CHECKING:
    from nmf_core.channels.gaps import Gaps, ReferenceStars
    from nmf_core.channels.model import ChannelModel
    from nmf_core.grouping import Groups
    from nmf_core.store.refits import Refit


Result = TypeVar("Result")

_STARS_TO_MAP = 1_000_000
_STARS_TO_CHECK = 2000


def open_store(path: str | Path, *, mapped: bool = False) -> "Store":
    """Read and verify a whole store, so that nothing later depends on the files.

    With `mapped`, a store of over a million stars is kept in temporary files, of which only the
    columns in use take memory.
    """
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    names = list(manifest.expected_files)
    scratch = {name: Scratch() for name in names if mapped and manifest.stars > _STARS_TO_MAP}
    read = thread_map(lambda name: _read_table(folder, name, manifest, scratch.get(name)), names)
    tables = dict(zip(names, read, strict=True))
    if manifest.format_version == 1:
        _check_manifest_against_tables(folder, manifest, tables)
    pa.default_memory_pool().release_unused()
    return Store(folder, manifest, tables, list(scratch.values()))


class Store:
    """Stars, their orbits and one channel model for each M. Arrays are read-only.

    `n_channels` is the M of a stored model or the key of a refit. Wherever it is left out it is 4,
    or the nearest M that the store has.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        tables: dict[str, pd.DataFrame],
        scratch: Sequence[Scratch] = (),
    ) -> None:
        self.path, self._scratch = path, scratch
        self.manifest = manifest
        self.elements = tuple(manifest.elements)
        self.channel_counts = tuple(sorted(manifest.models))
        self.default_channels = min(
            self.channel_counts, key=lambda m: abs(m - PAPERS_CHANNEL_COUNT)
        )
        self.refits: Mapping[str, Refit] = MappingProxyType({})
        self._stars, self._potential = tables[STARS_FILE], tables.get(POTENTIAL_FILE)
        self._measured = star_columns(self._stars)
        self._models: dict[Model, FittedModel] = {
            m: FittedModel(summary, tables[fits_file(m)], tables[patterns_file(m)])
            for m, summary in manifest.models.items()
        }
        self._columns = {
            m: model.columns(self._stars, self._measured) for m, model in self._models.items()
        }

    def __len__(self) -> int:
        return len(self._stars)

    def __repr__(self) -> str:
        kind = "synthetic stars" if self.manifest.synthetic else "stars"
        return f"<Store {self.path}: {len(self):,} {kind}, M = {list(self.channel_counts)}>"

    @property
    def stars(self) -> pd.DataFrame:
        """Ids, abundances, astrometry and orbits: all that is stored and does not depend on M."""
        return self._stars.copy(deep=False)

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

    def with_refit(self, key: str, refit: "Refit") -> "Store":
        """Return a store that also has `refit` as the model `key`, leaving this one unchanged."""
        if not isinstance(key, str) or not key or key.isdigit():
            raise InputError(f"a refit's key must be text that cannot be taken for an M: {key!r}")
        if refit.source != self.manifest.files.get(STARS_FILE):
            raise InputError("this refit was made from the stars of another store")
        store = copy(self)
        store._empty = self._empty
        store.refits = MappingProxyType({**self.refits, key: refit})
        store._models = self._models | {key: refit}
        store._columns = self._columns | {key: refit.columns(self._stars, self._measured)}
        return store

    def summary(self, n_channels: Model | None = None) -> ModelSummary:
        """Return a model's loss, names, corrections and any doubt about it."""
        return self._models[self.resolve(n_channels)].summary

    def options(self, n_channels: Model | None = None) -> FitOptions:
        """Return what the model was fitted with: the store's settings, or a refit's recipe."""
        model = self.resolve(n_channels)
        return self.refits[model].recipe if isinstance(model, str) else self.manifest.settings

    def channels(self, n_channels: Model | None = None) -> list[str]:
        """Return the names of the fractions' columns: f1..fM."""
        return fraction_columns(len(self.summary(n_channels).names))

    def names(self, n_channels: Model | None = None) -> list[str]:
        """Return the suggested names of the channels."""
        return list(self.summary(n_channels).names)

    def patterns(self, n_channels: Model | None = None) -> pd.DataFrame:
        """Return P, with rows f1..fM and a column for each element of the model."""
        return self._models[self.resolve(n_channels)].patterns.set_index("channel")

    def model(self, n_channels: Model | None = None) -> "ChannelModel":
        """Return a fitted `ChannelModel`, which treats other stars as this model did the store's.

        Parameters
        ----------
        n_channels : int or str, optional
            The M of a stored model, or the key of a refit.

        Returns
        -------
        ChannelModel
            With the fitted attributes, such as `loss_` and `doubt_`, of the original fit.
        """
        from nmf_core.channels.model import ChannelModel

        patterns, summary = self.patterns(n_channels), self.summary(n_channels)
        options = self.options(n_channels)
        model = ChannelModel.from_patterns(
            patterns.to_numpy(),
            list(patterns.columns),
            options.error_floor,
            global_offset=summary.global_offset,
            corrections=summary.corrections,
        )
        model.set_params(solver=options.solver, random_state=options.seed)
        model.names_, model.loss_, model.doubt_ = list(summary.names), summary.loss, summary.doubt
        model.n_stars_ = summary.training_stars or summary.stars
        model.n_starts_, model.n_finds_ = summary.starts, summary.finds
        model.tie_broken_, model.reference_ = summary.tie_broken, self._reference(n_channels)
        model.n_floored_ = self._cached(n_channels, self._count_floored)
        return model

    def has_gaps(self, n_channels: Model | None = None) -> bool:
        """Return whether any star lacks an element of the model."""
        return not self._incomplete.isdisjoint(self.patterns(n_channels).columns)

    def gaps(
        self, n_channels: Model | None, rows: Integers, reporter: ProgressReporter | None = None
    ) -> "Gaps":
        """Measure what missing elements do to the fractions of each star in `rows`, by itself."""
        from nmf_core.channels.gaps import GapEstimator

        estimator = GapEstimator(
            np.array(self.patterns(n_channels), order="C"),
            self.summary(n_channels).global_offset,
            self.options(n_channels).error_floor,
            self._reference(n_channels),
        )
        return estimator.assess(self.measurements(n_channels).take(rows), reporter, pool=False)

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

        model = self.resolve(n_channels)
        rows = np.arange(len(self)) if rows is None else np.asarray(rows, np.intp)
        stars, channels = self.measurements(model).take(rows), self.channels(model)
        if self.manifest.format_version == 1 and model not in self.refits:
            unconstrained = self.gaps(model, rows).unconstrained
        else:
            unconstrained = np.isnan([self.column(name, model)[rows] for name in channels]).T
        fitted = np.isfinite(self.column("chi2", model)[rows])
        return fit_statuses(stars, missing_elements(stars), unconstrained, fitted)

    def inputs(self, n_channels: Model | None = None, rows: Integers | None = None) -> Inputs:
        """Return the abundances and errors of these rows, or of all, as the fit saw them."""
        stars = self.measurements(n_channels)
        return Inputs(stars.elements or (), *stars.read(slice(None) if rows is None else rows))

    def measurements(self, n_channels: Model | None = None) -> Measurements:
        """Return the `inputs` of all stars, to be read in chunks."""
        stored = measurements(self._stars, tuple(self.patterns(n_channels).columns))
        corrected = self.summary(n_channels).corrections.apply(stored, self._stars)
        floor = self.options(n_channels).error_floor

        def read(rows: slice | Integers) -> tuple[Floats, Floats]:
            abundances, sigma = corrected.read(rows)
            return abundances, np.maximum(sigma, floor, out=sigma)

        return replace(corrected, read=read)

    def release_pages(self) -> None:
        """Hand a mapped store's pages back to the system's cache, until they are next read."""
        for scratch in self._scratch:
            scratch.release()

    def column_names(self, n_channels: Model | None = None) -> list[str]:
        """List the numeric columns in which some star has a value."""
        return [name for name in self._columns[self.resolve(n_channels)] if name not in self._empty]

    def column(self, name: str, n_channels: Model | None = None) -> Floats:
        """Return a numeric column, stored or derived; NaN where a star has no value."""
        columns = self._columns[self.resolve(n_channels)]
        if name not in columns:
            raise InputError(f"this store has no column {name!r} at M={self.resolve(n_channels)}")
        values = columns[name]()
        values.flags.writeable = False
        return values

    def describe(self, name: str) -> Column:
        """As `columns.describe`, with the unit and origin of a carried column."""
        if carried := self.manifest.carried.get(name):
            meaning = f"Column {carried.source} of {carried.file}"
            return Column(name, name, carried.unit, meaning, CARRIED)
        return describe(name)

    def fractions(self, n_channels: Model | None = None) -> Floats:
        """Return the fractions, (stars, M); NaN for a star that has none."""
        names = self.channels(n_channels)
        return np.column_stack([self.column(name, n_channels) for name in names])

    def passing(self, n_channels: Model | None = None, chi2_max: float = DEFAULT_CHI2_MAX) -> Mask:
        """Mark the stars with reduced chi^2 below the cut. An infinite cut passes every star."""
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
        """Return k-means groups of the stars that have fractions and pass the cut."""
        from nmf_core.grouping import group_stars

        return group_stars(self.fractions(n_channels), k, self.passing(n_channels, chi2_max))

    def info(self) -> dict[str, Any]:
        """Return the manifest with each model's patterns, ready for JSON."""
        info = self.manifest.model_dump(mode="json")
        for n_channels in self.channel_counts:
            patterns = self.patterns(n_channels).reindex(columns=self.elements)
            rows = patterns.astype(object).where(patterns.notna(), None)
            info["models"][str(n_channels)]["patterns"] = rows.to_numpy().tolist()
        return info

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

    def _cached(self, n_channels: Model | None, compute: Callable[[Model], Result]) -> Result:
        """Return `compute(model)`, kept with the model so that every copy of the store has it."""
        model = self.resolve(n_channels)
        cache = self._models[model].cache
        if compute.__name__ not in cache:
            cache[compute.__name__] = compute(model)
        return cast(Result, cache[compute.__name__])

    def _reference(self, n_channels: Model | None) -> "ReferenceStars":
        from nmf_core.channels.gaps import ReferenceStars

        def reference(model: Model) -> ReferenceStars:
            return ReferenceStars.sample(self.measurements(model))

        return self._cached(n_channels, reference)

    def _count_floored(self, model: Model) -> int:
        """Count the errors of the training stars that were raised to the floor."""
        from nmf_core.store.refits import training_rows

        stored = measurements(self._stars, tuple(self.patterns(model).columns))
        corrections, floor = self.summary(model).corrections, self.options(model).error_floor

        def count(_: slice, abundances: Floats, sigma: Floats) -> int:
            floored = is_measured(abundances, sigma) & (corrections.widened(sigma) < floor)
            return int(np.count_nonzero(floored))

        return sum(stored.take(training_rows(self, model)).map(count))

    @cached_property
    def _incomplete(self) -> set[str]:
        """The elements that some star lacks."""
        return {x for x in self.elements if self._stars[abundance_column(x)].hasnans}

    @cached_property
    def _empty(self) -> set[str]:
        stars, first = self._stars, self._stars.iloc[:100]
        suspects = first.columns[first.isna().all()]  # which spares reading most columns
        empty = {name for name in suspects if stars[name].isna().all()}
        return empty | ({"abs_z"} if "z" in empty else set())


def _check_manifest_against_tables(
    folder: Path, manifest: Manifest, tables: Mapping[str, pd.DataFrame]
) -> None:
    """Refuse a manifest whose counts, errors or corrections do not give the stored chi^2.

    Format 1 has no checksum of its manifest, so this stands in for one.
    """
    if manifest.stars != len(tables[STARS_FILE]):
        raise damaged(folder, "the number of stars in its manifest is not that of its tables")
    stars = tables[STARS_FILE].iloc[:_STARS_TO_CHECK]
    for n_channels, summary in manifest.models.items():
        fits = tables[fits_file(n_channels)].iloc[:_STARS_TO_CHECK]
        patterns = tables[patterns_file(n_channels)].set_index("channel")
        stored = measurements(stars, tuple(patterns.columns))
        abundances, sigma = summary.corrections.apply(stored, stars).read(slice(None))
        mixture = fits[patterns.index].to_numpy() @ patterns.to_numpy()
        generated = fits[["offset"]].to_numpy() + fits[["amplitude"]].to_numpy() * mixture
        sigma = np.maximum(sigma, manifest.settings.error_floor)
        chi2 = np.nansum(((abundances - generated) / sigma) ** 2, axis=1)
        # Rounding to float32 moves a chi^2 by far less; an unfitted star compares as False.
        if np.mean(abs(chi2 - fits["chi2"]) > 0.05 * (1 + chi2)) > 0.01:
            raise damaged(
                folder,
                f"the error floor and corrections in its manifest do not give the stored chi^2 "
                f"at M={n_channels}",
            )


def _read_table(
    folder: Path, name: str, manifest: Manifest, scratch: Scratch | None
) -> pd.DataFrame:
    """A column at a time, so that a large table is never in memory twice."""
    try:
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest.files.get(name):
                raise damaged(folder, f"{name} does not match its checksum")
            table = pq.ParquetFile(file)
            names = table.schema_arrow.names
            columns = (table.read([column]).to_pandas()[column] for column in names)
            kept = scratch.keep(columns) if scratch else columns
            return pd.DataFrame(dict(zip(names, kept, strict=True)), copy=False)
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from None
