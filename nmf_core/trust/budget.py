"""The error budget: how far each changed assumption moves the mean fractions and their trends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.analysis.binning import equal_count_index, moments
from nmf_core.analysis.inputs import age_window, complete_cases, require_stars
from nmf_core.analysis.mean_trends import (
    crossover,
    delayed_names,
    prompt_and_delayed,
    prompt_names,
)
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map
from nmf_core.store import Model, Store
from nmf_core.trust.subsamples import Rows, fitted_rows
from nmf_core.trust.variations import (
    PATTERN_SCALE,
    SAMPLING,
    STELLAR_PARAMETERS,
    SYSTEMATICS,
    Variation,
    Variations,
    as_fractions,
    star_parameters,
    vary_model,
)

ZERO_POINT, EXTRA_ERROR = 0.05, 0.02
MEAN, BALANCE, CROSSOVER = "mean", "balance", "crossover"
TREND_COLUMNS = ("fe_h", "mg_fe", "age", "R", "abs_z")
SURVIVES, MARGINAL, FAILS, NOT_DETECTED = "survives", "marginal", "fails", "not detected"
SIGNIFICANCE = 3.5
"""In sampling errors. A budget holds some twenty trends, so 3 would often pass a chance one."""

_MIN_STARS = 30
_STARS_FOR_CHANGES = 4096
_CROSSOVER_BINS = 40
_BALANCE_NAME = "SN II − delayed"


@readable
@dataclass(frozen=True, eq=False)
class ErrorBudget:
    """The mean fractions and their trends, with an error from each source.

    Attributes
    ----------
    stars : int
        The number of stars that the values are for.
    table : DataFrame
        A row for each channel and quantity. `quantity` is "mean", or a column such as "age" for a
        trend: the mean fraction in the third of the stars that is highest in that column, minus
        the mean in the lowest third. The channel "balance" is the sum of the SN II
        fractions minus the delayed ones, and its "crossover" is the [Mg/Fe] at which that is zero.
        The columns are channel, name, quantity, stars, value and sampling (one standard error);
        the largest change from each of zero_points, added_error, pattern_scale, dropped_elements,
        shift and stellar_parameters (NaN if it could not be tested); low and high, which add the
        sources in quadrature on each side; status; and limited_by, the change that does most to
        undo the result. The status says whether its sign "survives" all sources together, is
        "marginal" because it survives only each alone, "fails" under one, or is "not detected".
        It is empty for a mean fraction, which has no sign to lose.
    changes : DataFrame
        A row for each quantity and each changed assumption: channel, quantity, source, cause and
        change. The change of a crossover that disappears is NaN.
    tests : DataFrame
        A row for each changed assumption: source, cause, same_dominant (the share of the stars
        that keep their largest channel), and for each channel, as f1 and so on, the cosine
        between its new pattern and its old one.
    shift_element : str
        The element that is most often a training star's lowest, and so sets its shift.
    shift_share : float
        The share of the training stars in which it is.
    """

    stars: int
    table: pd.DataFrame
    changes: pd.DataFrame
    tests: pd.DataFrame
    shift_element: str
    shift_share: float


def error_budget(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    zero_point: float = ZERO_POINT,
    added_error: float = EXTRA_ERROR,
    seed: int = 0,
    progress: Progress = silent,
) -> ErrorBudget:
    """Refit the model under other assumptions, and measure what each does to its results.

    The refits take a few seconds, and are kept for further calls with other `rows`.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        The stars whose means and trends are wanted; by default all. The patterns are always
        learned on the model's training stars.
    zero_point : float
        How far each element's zero point may be wrong, in dex.
    added_error : float
        What the catalogue's errors may lack, in dex, in quadrature.
    seed : int
        The seed of the random draws.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    ErrorBudget
        Each result with its errors, and whether it survives them.
    """
    for name, size in {"zero_point": zero_point, "added_error": added_error}.items():
        if not 0 < size <= 1:
            raise InputError(f"The setting {name} must be above 0 and at most 1 dex: {size!r}.")
    numbers = fitted_rows(store, model, rows)
    require_stars(len(numbers), _MIN_STARS, "an error budget")
    reporter = ProgressReporter(progress)
    variations = vary_model(store, model, zero_point, added_error, seed, reporter)
    reporter.start("Measuring the changes", len(variations.fitted) + len(variations.draws))
    sample = _Sample(store, model, numbers, variations, seed)
    quantities = list(_quantities(store, model, numbers, sample))

    def measure(pair: tuple[Floats, Floats]) -> list[float]:
        reporter.update(1)
        return [quantity.change(*pair) for quantity in quantities]

    causes = [(one.source, one.cause) for one in variations.fitted]
    causes.append((PATTERN_SCALE, "scaling each pattern to a peak of 1"))
    pairs = [*thread_map(sample.before_and_after, variations.fitted), sample.rescaled()]
    changes = np.array([measure(pair) for pair in pairs])
    draws = np.array(thread_map(lambda p: measure(sample.resampled(p)), variations.draws))
    scatter = variations.draw_scale * pd.DataFrame(draws).std().fillna(0).to_numpy()

    tests = pd.DataFrame(causes, columns=["source", "cause"])
    tables = [tests.assign(change=change) for change in changes.T]
    table = pd.DataFrame(map(_budget_row, quantities, scatter, tables))
    long = [
        own.assign(channel=quantity.channel, quantity=quantity.key)
        for quantity, own in zip(quantities, tables, strict=True)
    ]
    tests["same_dominant"] = [sample.same_dominant(*pair) for pair in pairs]
    similarity = [*map(variations.similarity, variations.fitted), np.ones(len(sample.patterns))]
    tests = tests.join(pd.DataFrame(similarity, columns=store.channels(model)))
    columns = ["channel", "quantity", "source", "cause", "change"]
    return ErrorBudget(
        len(numbers), table, pd.concat(long, ignore_index=True)[columns], tests,
        variations.shift_element, variations.shift_share,
    )  # fmt: skip


@dataclass(frozen=True)
class _Quantity:
    """A result of all the chosen stars, and how to measure its change on the sample."""

    channel: str
    name: str
    key: str
    stars: int
    value: float
    error: float
    """From the number of stars, with the patterns held fixed."""
    change: Callable[[Floats, Floats], float]
    """Takes the sample's fractions before and after a variation."""


class _Sample:
    """The stars on which changes are measured, with weights that make them stand for all.

    Stars that have a rare column, such as an orbit, are more likely to be in it.
    """

    def __init__(
        self, store: Store, model: Model | None, rows: Integers, variations: Variations, seed: int
    ) -> None:
        self.columns = {
            name: age_window(store.column(name)[rows]).age
            if name == "age"
            else store.column(name)[rows]
            for name in TREND_COLUMNS
            if name in store.column_names(model)
        }
        chances = np.full(len(rows), _STARS_FOR_CHANGES / len(rows))
        for values in (*self.columns.values(), *star_parameters(store, rows).values()):
            known = np.isfinite(values)
            chances[known] = np.maximum(chances[known], _STARS_FOR_CHANGES / max(known.sum(), 1))
        self.places = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chances)
        self.weights = 1 / np.minimum(chances[self.places], 1)
        self._stars = store.measurements(model, rows[self.places]).loaded()
        self._parameters = star_parameters(store, rows[self.places])
        self._variations, self._basis = variations, store.fitted(model).basis
        self._amounts = variations.baseline.amounts(self._stars, self._parameters)
        self._stored = store.fitted(model).fractions(rows[self.places])
        self.patterns = self._basis.patterns

    def before_and_after(self, variation: Variation) -> tuple[Floats, Floats]:
        """Return the fractions without a variation and with it."""
        after = as_fractions(variation.amounts(self._stars, self._parameters))
        return self._variations.fractions(self._amounts, variation), after

    def rescaled(self) -> tuple[Floats, Floats]:
        """Return the stored fractions, and those for patterns that peak at 1."""
        return self._stored, as_fractions(self._stored * self.patterns.max(axis=1))

    def resampled(self, patterns: Floats) -> tuple[Floats, Floats]:
        """Return the stored fractions, and those on the patterns of a bootstrap resample."""
        drawn = replace(
            self._variations.baseline, patterns=patterns, global_offset=self._basis.global_offset
        )
        return self._stored, as_fractions(drawn.amounts(self._stars, self._parameters))

    def mean(self, values: Floats, among: Mask | bool = True) -> float:
        """Return the weighted mean of the finite values; NaN if there are too few."""
        used = np.isfinite(values) & among
        if np.count_nonzero(used) < _MIN_STARS // 3:
            return np.nan
        return float(np.average(values[used], weights=self.weights[used]))

    def same_dominant(self, before: Floats, after: Floats) -> float:
        """Return the share of the stars whose largest channel stays the same."""
        same = before.argmax(axis=1) == after.argmax(axis=1)
        return self.mean(same.astype(float), np.isfinite((before + after).sum(axis=1)))


def _quantities(
    store: Store, model: Model | None, rows: Integers, sample: _Sample
) -> Iterator[_Quantity]:
    channels, names = store.channels(model), store.names(model)
    fractions = {channel: store.column(channel, model)[rows] for channel in channels}
    groups: dict[str, list[Mask]] = {MEAN: [np.ones(len(rows), np.bool_)]}
    groups |= {key: ends for key, values in sample.columns.items() if (ends := _thirds(values))}

    def linear(
        channel: str, name: str, key: str, values: Floats, signs: Floats, ends: Sequence[Mask]
    ) -> _Quantity:
        """Describe the mean of `signs` @ fractions in one group, less that in any second."""
        sides, sampled = [values[end] for end in ends], [end[sample.places] for end in ends]

        def change(before: Floats, after: Floats) -> float:
            moved = np.einsum("sm,m->s", after - before, signs)
            return float(np.subtract.reduce([sample.mean(moved, end) for end in sampled]))

        value = np.subtract.reduce([side.mean(dtype=np.float64) for side in sides])
        error = np.sqrt(sum(side.var(ddof=1, dtype=np.float64) / len(side) for side in sides))
        return _Quantity(channel, name, key, sum(map(len, sides)), value, error, change)

    units = dict(zip(channels, np.eye(len(channels)), strict=True))
    for channel, name in zip(channels, names, strict=True):
        for key, ends in groups.items():
            yield linear(channel, name, key, fractions[channel], units[channel], ends)
    if prompt_names(names) and delayed_names(names):
        lead, signs = (np.subtract(*prompt_and_delayed(f, names)) for f in (fractions, units))
        for key, ends in groups.items():
            yield linear(BALANCE, _BALANCE_NAME, key, lead, signs, ends)
        if "mg_fe" in groups:
            yield from _crossover(sample, lead, signs)


def _crossover(sample: _Sample, lead: Floats, signs: Floats) -> Iterator[_Quantity]:
    """Yield the [Mg/Fe] at which the prompt channels' `lead` passes zero, if it does."""
    mg_fe = sample.columns["mg_fe"]
    found = crossover(mg_fe, lead, np.zeros_like(lead))
    if found.x is None or found.low is None or found.high is None:
        return
    value, sampled = found.x, mg_fe[sample.places].astype(np.float64)

    def change(before: Floats, after: Floats) -> float:
        leads = (np.einsum("sm,m->s", side, signs) for side in (before, after))
        x, *curves = complete_cases(sampled, *leads)
        index, n_bins = equal_count_index(x, min(_CROSSOVER_BINS, max(len(x) // _MIN_STARS, 2)))
        places, first, second = (moments(index, column, n_bins).mean for column in (x, *curves))
        return _nearest_zero(places, second, value) - _nearest_zero(places, first, value)

    stars, error = int(np.isfinite(mg_fe).sum()), (found.high - found.low) / 2
    yield _Quantity(BALANCE, _BALANCE_NAME, CROSSOVER, stars, value, error, change)


def _nearest_zero(x: Floats, y: Floats, near: float) -> float:
    """Return the zero of a broken line that is nearest `near`; NaN if it has none."""
    at = np.flatnonzero(np.diff(y > 0))
    zeros = x[at] + (x[at + 1] - x[at]) * y[at] / (y[at] - y[at + 1])
    return float(zeros[np.abs(zeros - near).argmin()]) if len(zeros) else np.nan


def _thirds(values: Floats) -> list[Mask]:
    """Mark the highest third of the stars and the lowest; none if there are too few."""
    known = values[np.isfinite(values)]
    if len(known) < 3 * _MIN_STARS:
        return []
    low, high = np.quantile(known, [1 / 3, 2 / 3])
    return [values >= high, values <= low] if low < high else []


def _budget_row(quantity: _Quantity, scatter: float, changes: pd.DataFrame) -> dict[str, Any]:
    value, sampling = quantity.value, float(np.hypot(quantity.error, scatter))
    by_source = changes.groupby("source")["change"]
    down, up = by_source.min().clip(upper=0), by_source.max().clip(lower=0)
    largest = up.clip(lower=-down).reindex(list(SYSTEMATICS))
    below, above = (float(np.sqrt(np.sum(side**2))) for side in (down, up))
    status, limited_by = "", ""
    if quantity.key == CROSSOVER:
        # Few stars may have a parameter, and those few need not cross.
        lost = changes["change"].isna() & (changes["source"] != STELLAR_PARAMETERS)
        lost &= bool(changes["change"].count())
        limited_by = next(iter(changes["cause"][lost]), "")
        status = FAILS if limited_by else SURVIVES
    elif quantity.key != MEAN or quantity.channel == BALANCE:
        against = -np.sign(value) * changes["change"]
        margins = {SURVIVES: below if value > 0 else above, MARGINAL: against.max(), FAILS: 0}
        noise = SIGNIFICANCE * sampling
        passed = (name for name, size in margins.items() if abs(value) > np.hypot(noise, size))
        status = next(passed, NOT_DETECTED)
        limited_by = "" if status == NOT_DETECTED else changes["cause"][against.idxmax()]
    return {
        "channel": quantity.channel,
        "name": quantity.name,
        "quantity": quantity.key,
        "stars": quantity.stars,
        "value": value,
        SAMPLING: sampling,
        **largest,
        "low": value - np.hypot(sampling, below),
        "high": value + np.hypot(sampling, above),
        "status": status,
        "limited_by": limited_by,
    }
