"""Predicting each element from a star's others, and the scatter that a miss is measured in."""

from dataclasses import dataclass, replace

import numpy as np

from nmf_core.anomalies.conditionals import HIDDEN, leave_each_out, likelihood_terms
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.limits import MIN_STARS_FOR_ANOMALIES
from nmf_core.parallel import chunks, thread_map

MAD_TO_SIGMA = 1.4826

_MAX_TRAINING_STARS = 20_000
_STARS_FOR_COVARIANCE = 6000
_STARS_WITHOUT_FOLDS = 4000
"""A regression on more stars than this depends too little on any one of them to favour it."""
_FOLDS = 5
_STARS_PER_TASK = 2048
_OUTLIER = 3.5
"""An abundance this many sigma out is used neither to learn nor to predict the star's others."""
_MOST_OUTLIERS = 3
_FEWEST_OTHERS = 2
_COVARIANCE_STEPS = 20
_DEGREES_OF_FREEDOM = 8
"""Of the Student t weights, which keep stars that are odd throughout from shaping the fit."""
_RIDGE = 50.0
"""Polynomial terms are pulled to 0 as if by this many stars."""
_RANGE_PERCENTILES = (0.2, 99.8)
_DRIFT = 0.25
"""The doubt added to a prediction, in dex for each dex that a star lies beyond the sample."""


@dataclass(frozen=True)
class Anomalies:
    """Each element of some stars, set against what their other elements predict.

    Every attribute is (elements, stars), and NaN where there is no measurement to judge.

    Attributes
    ----------
    excess : ndarray
        Measured minus predicted [X/H], in dex.
    scatter : ndarray
        The expected size of the excess, in dex: the star's errors and the intrinsic spread.
    beyond : ndarray
        How far the star's mean abundance lies outside the sample's range, in dex.
    """

    excess: Floats
    scatter: Floats
    beyond: Floats

    @property
    def sigmas(self) -> Floats:
        """The excess over the scatter."""
        return self.excess / self.scatter


@dataclass(frozen=True)
class _Misses:
    """The misses of a regression, before their scatter is calibrated."""

    excess: Floats
    variance: Floats
    beyond: Floats
    predictors: Floats
    """What the true scatter may depend on, (5, elements, stars)."""


@dataclass(frozen=True)
class _Regression:
    """A Gaussian of the true abundances, with a polynomial correction to its predictions."""

    mean: Floats
    covariance: Floats
    coefficients: Floats
    limits: Floats
    noise_range: Floats
    """The low, typical and high variance of each element's measurements, (3, elements)."""
    n_stars: int

    def misses(self, values: Floats, noise: Floats, used: Mask) -> _Misses:
        """Predict every element from the `used` others. Arrays are (elements, stars)."""
        predicted, variance, level, distance = self.predict(values, noise, used)
        others = used.sum(axis=0) - used
        held = np.clip(level, *self.limits[-1])
        beyond, variance = np.abs(level - held), np.maximum(variance, 0) + noise
        predictors = np.empty((5, *values.shape), np.float32)
        predictors[0], predictors[1] = 1, held * (4 / (np.ptp(self.limits[-1]) or 1))
        predictors[2] = predictors[1] ** 2
        low, typical, high = self.noise_range[..., None]
        predictors[3] = np.clip(noise, low, high) / typical
        predictors[4] = (4 + distance) / (4 + others)
        np.log(predictors[3:], out=predictors[3:])
        excess = np.where(others >= _FEWEST_OTHERS, values - self.mean[:, None] - predicted, np.nan)
        # The regression's own error grows with a star's distance from those it was learned on.
        return _Misses(excess, variance * (1 + distance / self.n_stars), beyond, predictors)

    def predict(
        self, values: Floats, noise: Floats, used: Mask, ratios: Floats | None = None
    ) -> Floats:
        """Run `leave_each_out` on the `used` values."""
        ratios = np.empty((0, 0, 0)) if ratios is None else ratios
        stars = _masked(values, noise, used, self.mean)
        return leave_each_out(self.covariance, self.coefficients, self.limits, *stars, ratios)


class AnomalyFinder:
    """Learns from a sample how each element follows the others, and judges that sample's stars.

    A small sample is split into folds, and each star is judged by a regression on the other folds.

    Parameters
    ----------
    stars : Measurements
        Corrected abundances in dex, with their errors already floored.
    """

    def __init__(self, stars: Measurements) -> None:
        self._stars = stars
        size = min(len(stars), _MAX_TRAINING_STARS)
        rows = np.random.default_rng(0).choice(len(stars), size, replace=False)
        measured = is_measured(*stars.read(rows))
        measured[measured.sum(axis=1) <= _FEWEST_OTHERS] = False
        self._known: Mask = measured.sum(axis=0) >= MIN_STARS_FOR_ANOMALIES
        self._regressions: list[_Regression] = []
        if np.count_nonzero(self._known) <= _FEWEST_OTHERS:
            return
        rows = rows[measured.any(axis=1)]
        values, noise = self._read(rows)
        folds = 1 if len(rows) > _STARS_WITHOUT_FOLDS else _FOLDS
        # Dealt out in turn, so that the folds are equally large wherever the gaps lie.
        self._folds = np.zeros(len(stars), np.int8)
        self._folds[rows] = np.arange(len(rows)) % folds
        training = (
            [self._folds[rows] != fold for fold in range(folds)] if folds > 1 else [rows >= 0]
        )
        self._regressions = thread_map(lambda s: _learn(values[:, s], noise[:, s]), training)
        used = np.isfinite(values)
        for _ in range(2):  # the second time without the outliers that the first has found
            self._scaling = _learn_scaling(self._misses(values, noise, used, self._folds[rows]))
            used = self._judge(values, noise, self._folds[rows])[1]

    @property
    def has_learned(self) -> bool:
        """Whether there were enough stars. If not, every anomaly is NaN."""
        return bool(self._regressions)

    def assess(self, rows: slice | Integers) -> Anomalies:
        """Judge the stars in these rows."""
        values, noise = self._read(rows)
        results = np.full((3, len(self._known), values.shape[1]), np.nan)
        if self.has_learned and values.size:
            results[:, self._known] = self._judge(values, noise, self._folds[rows])[0]
        return Anomalies(*results)

    def sigmas(self) -> Floats:
        """Return the anomalies of all stars in sigma: float32, (elements, stars)."""
        sigmas = np.empty(self._stars.shape[::-1], np.float32)

        def fill(rows: slice) -> None:
            sigmas[:, rows] = self.assess(rows).sigmas

        thread_map(fill, chunks(len(self._stars), _STARS_PER_TASK))
        return sigmas

    def _read(self, rows: slice | Integers) -> tuple[Floats, Floats]:
        """Return values, with NaN for gaps, and their variances, both (elements, stars)."""
        values, sigma = (array.T[self._known] for array in self._stars.read(rows))
        measured = is_measured(values, sigma)
        return np.where(measured, values, np.nan), np.where(measured, sigma, 1) ** 2

    def _judge(self, values: Floats, noise: Floats, folds: Integers) -> tuple[Floats, Mask]:
        """Return the stacked fields of `Anomalies`, and which values the predictions rest on.

        A star's worst outlier is set aside, and the star is judged again, a few times over.
        """
        used, results = np.isfinite(values), np.empty((3, *values.shape))
        stars, own = np.arange(len(folds)), (values, noise, used, folds)
        for remaining in range(_MOST_OUTLIERS, -1, -1):
            misses = self._misses(*own)
            factor = np.exp(2 * np.einsum("tks,kt->ks", misses.predictors, self._scaling))
            scatter = np.sqrt(misses.variance * factor + (_DRIFT * misses.beyond) ** 2)
            for result, part in zip(results, (misses.excess, scatter, misses.beyond), strict=True):
                result[:, stars if len(stars) < len(folds) else slice(None)] = part
            sizes = np.where(own[2], np.abs(misses.excess) / scatter, 0)
            again = (sizes.max(axis=0) > _OUTLIER) & (own[2].sum(axis=0) > _FEWEST_OTHERS + 1)
            if not (remaining and again.any()):
                break
            stars = stars[again]
            used[sizes[:, again].argmax(axis=0), stars] = False
            own = values[:, stars], noise[:, stars], used[:, stars], folds[stars]
        results[1:, np.isnan(results[0])] = np.nan
        return results, used

    def _misses(self, values: Floats, noise: Floats, used: Mask, folds: Integers) -> _Misses:
        if len(self._regressions) == 1:
            return self._regressions[0].misses(values, noise, used)
        members = folds == np.arange(len(self._regressions))[:, None]
        parts = [
            vars(regression.misses(values[:, own], noise[:, own], used[:, own]))
            for regression, own in zip(self._regressions, members, strict=True)
        ]
        order = np.argsort(np.argsort(folds, kind="stable"))
        return _Misses(*(np.concatenate([p[n] for p in parts], -1)[..., order] for n in parts[0]))


def robust_scatter(misses: Floats) -> Floats:
    """Return the standard deviation about 0 that each row's median absolute value implies."""
    return MAD_TO_SIGMA * row_medians(np.abs(misses))


def row_medians(values: Floats) -> Floats:
    """Return the median of each row's finite values; NaN, with no warning, if there are none."""
    finite = (row[np.isfinite(row)] for row in values)
    return np.array([np.median(row) if len(row) else np.nan for row in finite])


def _masked(values: Floats, noise: Floats, used: Mask, mean: Floats) -> tuple[Floats, Floats]:
    """Return deviations and noise as the kernels take them."""
    deviations, noise = np.where(used, values - mean[:, None], 0), np.where(used, noise, HIDDEN)
    return np.ascontiguousarray(deviations), np.ascontiguousarray(noise)


def _learn(values: Floats, noise: Floats) -> _Regression:
    size, count = values.shape
    first = slice(_STARS_FOR_COVARIANCE)
    measured = np.isfinite(values)
    noises = (row[own] if own.any() else row for row, own in zip(noise, measured, strict=True))
    noise_range = np.array([np.percentile(row, [5, 50, 99]) for row in noises]).T
    mean, covariance = _learn_gaussian(values[:, first], noise[:, first], noise_range[0])
    unlimited = np.tile([-np.inf, np.inf], (size + 1, 1))
    none = np.zeros((size, size + 1, 3))
    linear = _Regression(mean, covariance, none, unlimited, noise_range, count)
    pulls, diagonal, *_ = likelihood_terms(covariance, *_masked(values, noise, measured, mean))
    used = measured & ~_worst_outliers(np.where(measured, pulls / np.sqrt(diagonal), np.nan))
    ratios = np.empty((size, size, count))
    predicted, variance, level, _ = linear.predict(values, noise, used, ratios)
    limits = np.percentile([*ratios.mean(axis=0), level.mean(axis=0)], _RANGE_PERCENTILES, axis=1)
    coefficients = np.zeros((size, size + 1, 3))
    for j, own in enumerate(measured):
        held = np.clip(level[j, own], *limits[:, -1])
        others = np.clip(ratios[j][:, own], *limits[:, :-1, None])
        terms = np.empty((size + 1, 3, len(held)))
        terms[:-1, 0], terms[:-1, 1], terms[:-1, 2] = others, others * held, others**2
        terms[-1] = held**0, held, held**2
        misses = values[j, own] - mean[j] - predicted[j, own]
        sigma = np.sqrt(np.maximum(variance[j, own], 0) + noise[j, own])
        coefficients[j].flat = robust_fit(terms.reshape(3 * size + 3, -1), misses, sigma, _RIDGE)
    return replace(linear, coefficients=coefficients, limits=np.ascontiguousarray(limits.T))


def _learn_gaussian(values: Floats, noise: Floats, least_noise: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the intrinsic covariance, by EM steps that leave outliers out."""
    measured = np.isfinite(values)
    size, count = values.shape
    mean = np.nan_to_num(row_medians(values))
    level = np.ma.median(np.ma.masked_invalid(values - mean[:, None]), axis=0).filled(np.nan)
    start = np.nan_to_num(robust_scatter(values - mean[:, None] - level), nan=0.1) ** 2
    covariance = robust_scatter(level[None])[0] ** 2 + np.diag(start)
    used = measured
    for step in range(_COVARIANCE_STEPS):
        if step % 4 == 0:
            stars = _masked(values, noise, measured, mean)
            pulls, diagonal, *_ = likelihood_terms(covariance, *stars)
            sigmas = np.where(measured, pulls / np.sqrt(diagonal), np.nan)
            used = measured & ~_worst_outliers(sigmas)
        pulls, _, distance, total = likelihood_terms(
            covariance, *_masked(values, noise, used, mean)
        )
        weights = (_DEGREES_OF_FREEDOM + used.sum(axis=0)) / (_DEGREES_OF_FREEDOM + distance)
        # Counting the noise that all stars share as covariance makes the steps long.
        typical = covariance + np.diag(least_noise)
        mean = mean + typical @ pulls @ weights / weights.sum()
        gradient = ((pulls * weights) @ pulls.T - total) / count
        # Few stars give a noisy covariance, so it is pulled a little toward the start.
        pull = (size / (size + count)) ** 1.5
        stepped = covariance + typical @ gradient @ typical + pull * np.diag(start)
        variances, axes = np.linalg.eigh(stepped)
        covariance = (axes * np.maximum(variances, 1e-8)) @ axes.T
    return mean, covariance


def _worst_outliers(sigmas: Floats) -> Mask:
    """Mark each star's largest miss, if it is an outlier among that element's misses."""
    scatter = np.fmax(robust_scatter(sigmas), 1e-6)
    sizes = np.nan_to_num(np.abs(sigmas) / scatter[:, None])
    return np.asarray((sizes > _OUTLIER) & (sizes == sizes.max(axis=0)))


def robust_fit(terms: Floats, values: Floats, sigma: Floats, ridge: float) -> Floats:
    """Fit a linear model with Tukey's weights, which give outliers no say.

    Parameters
    ----------
    terms : array, (terms, stars)
    values, sigma : array, (stars,)
        The values to fit, and their errors up to a common factor.
    ridge : float
        Each coefficient is pulled to 0 as if by this many stars.

    Returns
    -------
    ndarray, (terms,)
    """
    design, target = terms / sigma, values / sigma
    solution = np.zeros(len(terms))
    if not len(values):
        return solution
    prior = np.diag(ridge * np.mean(design**2, axis=1) + 1e-12)
    for _ in range(5):
        misses = target - solution @ design
        reach = 4.685 * max(robust_scatter(misses[None])[0], 1e-9)
        root = np.maximum(1 - (misses / reach) ** 2, 0)
        weighted = design * root
        solution = np.linalg.solve(weighted @ weighted.T + prior, weighted @ (root * target))
    return solution


def _learn_scaling(misses: _Misses) -> Floats:
    """Fit ln(true scatter / expected scatter) of each element, (elements, predictors).

    Surveys misjudge their errors, and the intrinsic spread changes with metallicity.
    """
    size = len(misses.predictors)
    scaling = np.zeros((len(misses.excess), size), np.float32)
    for j, sizes in enumerate(np.abs(misses.excess) / np.sqrt(misses.variance)):
        if not (own := np.isfinite(sizes)).any():
            continue
        terms, sizes = misses.predictors[:, j, own].astype(np.float64), sizes[own]
        prior = np.diag([1e-9] + [_RIDGE] * (size - 1))
        normal, solution = terms @ terms.T + prior, np.zeros(size)
        for _ in range(8):
            relative = sizes / np.exp(solution @ terms)
            # Abundances without noise would otherwise turn rounding errors into anomalies.
            scatter = max(MAD_TO_SIGMA * float(np.median(relative)), 0.1 / np.exp(solution[0]))
            solution[0] += np.log(scatter)
            capped = np.minimum(relative / scatter, 2.5)
            step = terms @ (capped / max(capped.mean(), 1e-9) - 1) - prior @ solution
            solution += np.linalg.solve(normal, step)
        scaling[j] = solution
    return scaling
