"""Radial profiles, their damped modes, and what the modes leave in the plane of the disc."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import linregress

from nmf_core.analysis.binning import AUTOMATIC, Bins, Moments, moments
from nmf_core.analysis.inputs import (
    Table,
    complete_cases,
    float_columns,
    named_columns,
    require_positive,
    require_stars,
    stack_tables,
)
from nmf_core.analysis.maps import MIN_STARS_PER_CELL, BinnedMap, mean_maps
from nmf_core.analysis.mode_search import ModeProblem, search_modes
from nmf_core.arrays import Floats, Mask
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map

PAPERS_MODE_COUNT = 5
SHARED, SEPARATE = "shared", "separate"
_FEWEST_BINS = 4
_LONGEST_SPAN = 2000


@dataclass(frozen=True)
class ModeFit:
    """Modes and amplitudes, each (channels, D); a shared basis repeats its a and b."""

    a: Floats
    b: Floats
    amplitudes: Floats
    """Of exp(-a (R - origin)) cos(b R), which stays finite where exp(-a R) might not."""
    origin: float
    chi2: float
    """Including the weak prior on the amplitudes."""

    def at(self, radii: Floats) -> Floats:
        """(channels, radii)."""
        a, b = self.a[..., None], self.b[..., None]
        waves = np.exp(-a * (radii - self.origin)) * np.cos(b * radii)
        return np.asarray(np.einsum("md,mdr->mr", self.amplitudes, waves))


@dataclass(frozen=True)
class RadialModes:
    profile: pd.DataFrame
    """Columns name, R (the bin's centre), stars, mean, scatter, error."""
    scores: pd.DataFrame
    """Columns basis ("shared" or "separate"), n_modes, parameters, chi2, chi2_red, aic, bic."""
    fits: dict[tuple[str, int], ModeFit]
    width: float

    @property
    def names(self) -> list[str]:
        return list(self.profile["name"].unique())

    @property
    def radii(self) -> Floats:
        return np.asarray(self.profile["R"].unique())

    @property
    def stars(self) -> int:
        return int(self.profile["stars"].sum()) // len(self.names)

    def most_modes(self, basis: str = SHARED) -> int:
        """The largest D that was fitted."""
        return max((n_modes for kind, n_modes in self.fits if kind == basis), default=0)

    def fit(self, n_modes: int = PAPERS_MODE_COUNT, basis: str = SHARED) -> ModeFit:
        if (basis, n_modes) not in self.fits:
            raise InputError(
                f"There is no fit of {n_modes} {basis} modes: these {len(self.radii)} radial bins "
                f"were fitted with up to {self.most_modes(basis)}."
            )
        return self.fits[basis, n_modes]

    def curves(
        self, n_modes: int = PAPERS_MODE_COUNT, basis: str = SHARED, points: int = 200
    ) -> pd.DataFrame:
        """Columns name, R, model, from the first bin to the last; NaN across unfitted bins."""
        radii = np.linspace(self.radii[0], self.radii[-1], points)
        models = np.where(self.covers(radii), self.fit(n_modes, basis).at(radii), np.nan)
        curves = (pd.DataFrame({"R": radii, "model": model}) for model in models)
        return stack_tables(dict(zip(self.names, curves, strict=True)))

    def modes(self, n_modes: int = PAPERS_MODE_COUNT, basis: str = SHARED) -> pd.DataFrame:
        """Columns name, a, b (per kpc) and amplitude, that of exp(-a R) cos(b R)."""
        fit = self.fit(n_modes, basis)
        with np.errstate(over="ignore", invalid="ignore"):
            amplitudes = fit.amplitudes * np.exp(fit.a * fit.origin)
        tables = (
            pd.DataFrame({"a": a, "b": b, "amplitude": amplitude}).sort_values(["b", "a"])
            for a, b, amplitude in zip(fit.a, fit.b, amplitudes, strict=True)
        )
        return stack_tables(dict(zip(self.names, tables, strict=True)))

    def covers(self, radii: Floats) -> Mask:
        """True between the centres of neighbouring fitted bins."""
        centres = self.radii
        after = np.clip(np.searchsorted(centres, radii), 1, len(centres) - 1)
        adjacent = (np.diff(centres) < 1.5 * self.width)[after - 1]
        return adjacent & (radii >= centres[0]) & (radii <= centres[-1])


def radial_modes(
    R: ArrayLike,
    fractions: Table,
    *,
    width: float = 0.5,
    least: int = 20,
    most_modes: int = 9,
    starts: int = 120,
    separate: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> RadialModes:
    """Fit D = 1..most_modes damped modes to the mean fractions in bins of `width` kpc.

    The channels share a basis and, with `separate`, also get one each. A D is left out where it
    has as many free parameters as there are independent means.
    """
    require_positive(width=width, most_modes=most_modes, starts=starts)
    names = named_columns(fractions)
    radii, binned = _profiles(R, list(names.values()), width, max(least, 2))
    means, errors = np.array([found.mean for found in binned]), _errors(binned)
    n_channels, n_bins = means.shape
    shared = ModeProblem(radii, float(width), means, 1 / errors)
    # Fractions sum to 1, so one channel's means say nothing new.
    free = max(n_channels - 1, 1)
    problems = [(shared, (free * n_bins - 1) // (free + 2))]
    for row in range(n_channels if separate else 0):
        own = replace(shared, means=means[[row]], weights=shared.weights[[row]])
        problems.append((own, (n_bins - 1) // 3))

    reporter = ProgressReporter(progress)
    reporter.start("Fitting radial modes", sum(min(most, most_modes) for _, most in problems))

    def search(place: int) -> list[Floats]:
        problem, most = problems[place]
        rng = np.random.default_rng([seed, place])
        # One channel alone has far fewer close minima.
        effort = starts if problem is shared else -(-starts // 3)
        return search_modes(problem, min(most, most_modes), effort, rng, reporter)

    common, *ladders = thread_map(search, range(len(problems)))
    fits = {(SHARED, len(modes)): _mode_fit([(shared, modes)]) for modes in common}
    for rung, rungs in enumerate(zip(*ladders, strict=True)):
        # Starting from the shared modes too, a channel's own basis can never fit it worse.
        parts = [
            (own, own.best_of(np.array([modes, common[rung]])))
            for (own, _), modes in zip(problems[1:], rungs, strict=True)
        ]
        fits[SEPARATE, rung + 1] = _mode_fit(parts)
    tables = {
        name: pd.DataFrame(
            {
                "R": radii,
                "stars": found.stars,
                "mean": found.mean,
                "scatter": np.sqrt(found.variance),
                "error": error,
            }
        )
        for name, found, error in zip(names, binned, errors, strict=True)
    }
    return RadialModes(stack_tables(tables), _scores(fits, shared), fits, width)


def _profiles(
    R: ArrayLike, fractions: list[ArrayLike], width: float, least: int
) -> tuple[Floats, list[Moments]]:
    radius, *columns = complete_cases(R, *fractions)
    require_stars(len(radius), _FEWEST_BINS * least, "radial modes")
    index, steps = pd.factorize(np.floor(radius / width), sort=True)
    kept = np.bincount(index) >= least
    if (n_bins := np.count_nonzero(kept)) < _FEWEST_BINS:
        raise InputError(
            f"Radial modes need {_FEWEST_BINS} bins of {width:g} kpc with {least} stars each, "
            f"and these stars fill {n_bins}."
        )
    if np.ptp(steps[kept]) > _LONGEST_SPAN:
        raise InputError(f"The stars span more than {_LONGEST_SPAN:,} bins of {width:g} kpc.")
    found = (moments(index, column, len(steps)) for column in columns)
    return (steps[kept] + 0.5) * width, [
        Moments(each.stars[kept], each.mean[kept], each.variance[kept]) for each in found
    ]


def _errors(binned: list[Moments]) -> Floats:
    """A bin in which every star lacks a channel would otherwise have infinite weight."""
    variances = np.array([found.variance for found in binned])
    pooled = np.average(variances, axis=1, weights=binned[0].stars)
    if not (pooled > 0).all():
        raise InputError("A channel's fraction does not vary, so its means have no errors.")
    return np.sqrt(np.maximum(variances, pooled[:, None] / 100) / binned[0].stars)


def _mode_fit(parts: list[tuple[ModeProblem, Floats]]) -> ModeFit:
    amplitudes = np.vstack([problem.amplitudes(modes) for problem, modes in parts])
    a, b = np.array([modes for problem, modes in parts for _ in problem.means]).transpose(2, 0, 1)
    chi2 = sum(float(problem.improve(modes[None], 0)[1][0]) for problem, modes in parts)
    return ModeFit(a, b, amplitudes, float(parts[0][0].radii[0]), chi2)


def _scores(fits: dict[tuple[str, int], ModeFit], data: ModeProblem) -> pd.DataFrame:
    rows, points, n_channels = [], data.means.size, len(data.means)
    for (basis, n_modes), fit in fits.items():
        chi2 = fit.chi2
        parameters = n_modes * (n_channels + 2 if basis == SHARED else 3 * n_channels)
        criteria = chi2 + 2 * parameters, chi2 + parameters * np.log(points)
        rows.append((basis, n_modes, parameters, chi2, chi2 / (points - parameters), *criteria))
    names = ["basis", "n_modes", "parameters", "chi2", "chi2_red", "aic", "bic"]
    return pd.DataFrame(rows, columns=names)


@dataclass(frozen=True)
class DiscResiduals:
    maps: dict[str, BinnedMap]
    """Mean residuals of "fe_h", where it was given, and of each channel."""
    gradient: float | None
    """The slope of [Fe/H] that was taken out, in dex/kpc."""
    gradient_error: float | None = None
    """Its standard error, from the stars' scatter about the line."""


def disc_residuals(
    x: ArrayLike,
    y: ArrayLike,
    fractions: Table,
    modes: RadialModes,
    fe_h: ArrayLike | None = None,
    *,
    n_modes: int = PAPERS_MODE_COUNT,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    least: int = MIN_STARS_PER_CELL,
) -> DiscResiduals:
    """Fractions less the shared modes, and [Fe/H] less a straight line in R, mapped in x-y.

    Only stars between fitted bins count. The model is interpolated between the bins' centres,
    the only places where data constrain it.
    """
    channels = named_columns(fractions)
    if list(channels) != modes.names:
        raise InputError("The radial modes were fitted to other channels than these.")
    across, up, *columns = float_columns(x, y, *channels.values())
    radius = np.sqrt(across**2 + up**2)
    radius[~modes.covers(radius)] = np.nan
    residuals, gradient, error = {}, None, None
    if fe_h is not None:
        place, metallicity = complete_cases(radius, fe_h)
        if len(place) > 2 and np.ptp(place) > 0:
            line = linregress(place, metallicity)
            gradient, error = float(line.slope), float(line.stderr)
            residuals["fe_h"] = float_columns(fe_h)[0] - (line.intercept + gradient * radius)
    models = modes.fit(n_modes).at(modes.radii)
    for name, column, model in zip(channels, columns, models, strict=True):
        residuals[name] = column - np.interp(radius, modes.radii, model)
    across[np.isnan(radius)] = np.nan
    maps = mean_maps(across, up, residuals, x_bins=x_bins, y_bins=y_bins, least=least)
    return DiscResiduals(maps, gradient, error)
