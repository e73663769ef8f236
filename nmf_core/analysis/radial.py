"""Radial profiles, their damped modes, and what the modes leave in the plane of the disc."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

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
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map

PAPERS_MODE_COUNT = 5
SHARED, SEPARATE = "shared", "separate"
_MIN_BINS = 4
_MAX_SPAN_IN_BINS = 2000


@dataclass(frozen=True)
class ModeFit:
    """One fit of D damped modes to the radial profiles.

    Attributes
    ----------
    a, b : ndarray, shape (M, D)
        Damping rates and wavenumbers, per kpc. A shared basis repeats them for each channel.
    amplitudes : ndarray, shape (M, D)
        The amplitudes of exp(-a (R - origin)) cos(b R), which stays finite where exp(-a R) might
        not.
    origin : float
        The centre of the first bin, in kpc.
    chi2 : float
        The fit's χ², including the weak prior on the amplitudes.
    """

    a: Floats
    b: Floats
    amplitudes: Floats
    origin: float
    chi2: float

    def at(self, radii: Floats) -> Floats:
        """Return the model at these radii in kpc, with shape (M, radii)."""
        a, b = self.a[..., None], self.b[..., None]
        waves = np.exp(-a * (radii - self.origin)) * np.cos(b * radii)
        return np.asarray(np.einsum("md,mdr->mr", self.amplitudes, waves))


@readable
@dataclass(frozen=True)
class RadialModes:
    """The channels' radial profiles, and their fits with each number of modes.

    Attributes
    ----------
    profile : DataFrame
        A row for each channel and bin: `name`, the bin's centre `R` in kpc, `stars`, `mean`,
        `scatter` and the mean's `error`.
    scores : DataFrame
        A row for each fit: `basis` ("shared" or "separate"), `n_modes`, `parameters`, `chi2`,
        `chi2_red`, `aic` and `bic`.
    fits : dict
        Each fit, keyed by its basis and number of modes.
    width : float
        The width of a bin, in kpc.
    """

    profile: pd.DataFrame
    scores: pd.DataFrame
    fits: dict[tuple[str, int], ModeFit]
    width: float

    @property
    def names(self) -> list[str]:
        """The channels' names."""
        return list(self.profile["name"].unique())

    @property
    def radii(self) -> Floats:
        """The centres of the fitted bins, in kpc."""
        return np.asarray(self.profile["R"].unique())

    @property
    def stars(self) -> int:
        """The number of stars in the fitted bins."""
        return int(self.profile["stars"].sum()) // len(self.names)

    def most_modes(self, basis: str = SHARED) -> int:
        """Return the largest number of modes that was fitted.

        Parameters
        ----------
        basis : {"shared", "separate"}, optional
            Whether the channels share their modes or each has its own.

        Returns
        -------
        int
            The largest D, or 0 if this basis was not fitted.
        """
        return max((n_modes for kind, n_modes in self.fits if kind == basis), default=0)

    def fit(self, n_modes: int = PAPERS_MODE_COUNT, basis: str = SHARED) -> ModeFit:
        """Look up one fit.

        Parameters
        ----------
        n_modes : int, optional
            The number of modes, D.
        basis : {"shared", "separate"}, optional
            Whether the channels share their modes or each has its own.

        Returns
        -------
        ModeFit
            Its `a`, `b` and `amplitudes`, each of shape (M, D), and its `chi2`.
        """
        if (basis, n_modes) not in self.fits:
            raise InputError(
                f"There is no fit of {n_modes} {basis} modes: these {len(self.radii)} radial bins "
                f"were fitted with up to {self.most_modes(basis)}."
            )
        return self.fits[basis, n_modes]

    def curves(
        self, n_modes: int = PAPERS_MODE_COUNT, basis: str = SHARED, points: int = 200
    ) -> pd.DataFrame:
        """Evaluate one fit from the first bin to the last.

        Parameters
        ----------
        n_modes : int, optional
            The number of modes, D.
        basis : {"shared", "separate"}, optional
            Whether the channels share their modes or each has its own.
        points : int, optional
            The number of radii.

        Returns
        -------
        DataFrame
            A row for each channel and radius: `name`, `R` in kpc, and `model`, which is NaN across
            bins that were not fitted.
        """
        radii = np.linspace(self.radii[0], self.radii[-1], points)
        models = np.where(self.covers(radii), self.fit(n_modes, basis).at(radii), np.nan)
        curves = (pd.DataFrame({"R": radii, "model": model}) for model in models)
        return stack_tables(dict(zip(self.names, curves, strict=True)))

    def modes(self, n_modes: int = PAPERS_MODE_COUNT, basis: str = SHARED) -> pd.DataFrame:
        """Tabulate the modes of one fit.

        Parameters
        ----------
        n_modes : int, optional
            The number of modes, D.
        basis : {"shared", "separate"}, optional
            Whether the channels share their modes or each has its own.

        Returns
        -------
        DataFrame
            A row for each channel and mode: `name`, `a` and `b` per kpc, and the `amplitude` of
            exp(-a R) cos(b R).
        """
        fit = self.fit(n_modes, basis)
        with np.errstate(over="ignore", invalid="ignore"):
            amplitudes = fit.amplitudes * np.exp(fit.a * fit.origin)
        tables = (
            pd.DataFrame({"a": a, "b": b, "amplitude": amplitude}).sort_values(["b", "a"])
            for a, b, amplitude in zip(fit.a, fit.b, amplitudes, strict=True)
        )
        return stack_tables(dict(zip(self.names, tables, strict=True)))

    def covers(self, radii: Floats) -> Mask:
        """Test whether radii lie between the centres of neighbouring fitted bins.

        Parameters
        ----------
        radii : ndarray, shape (stars,)
            Radii in kpc.

        Returns
        -------
        ndarray of bool, shape (stars,)
            True where data constrain the model.
        """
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
    """Fit damped modes exp(-a R) cos(b R) to the channels' mean fractions in radial bins.

    Every number of modes D from 1 to `most_modes` is fitted, unless it has as many free parameters
    as there are independent means.

    Parameters
    ----------
    R : array_like, shape (stars,)
        Galactocentric radius in kpc.
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    width : float, optional
        The width of a bin, in kpc.
    least : int, optional
        The fewest stars with which a bin is fitted.
    most_modes : int, optional
        The largest D.
    starts : int, optional
        The effort of the search among local minima: the number of random starts for each D.
    separate : bool, optional
        Whether to fit each channel with its own modes as well as with shared ones.
    seed : int, optional
        The seed of the random choices.
    progress : callable, optional
        Called with a stage's name, the units done and the units in all.

    Returns
    -------
    RadialModes
        The profiles, the fits and their scores.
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
        effort = starts if problem is shared else -(-starts // 2)
        return search_modes(problem, min(most, most_modes), effort, rng, reporter)

    common, *by_channel = thread_map(search, range(len(problems)))
    fits = {(SHARED, len(modes)): _mode_fit([(shared, modes)]) for modes in common}
    for index, own_modes in enumerate(zip(*by_channel, strict=True)):
        # Starting from the shared modes too, a channel's own basis can never fit it worse.
        parts = [
            (own, own.best_of(np.array([modes, common[index]])))
            for (own, _), modes in zip(problems[1:], own_modes, strict=True)
        ]
        fits[SEPARATE, index + 1] = _mode_fit(parts)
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


@readable
@dataclass(frozen=True)
class DiscResiduals:
    """What the radial models leave unexplained in the plane of the disc.

    Attributes
    ----------
    maps : dict of BinnedMap
        The mean residual of each channel, and of "fe_h" if it was given.
    gradient : float or None
        The radial slope of [Fe/H] that was subtracted, in dex/kpc.
    gradient_error : float or None
        Its standard error, from the stars' scatter about the line.
    """

    maps: dict[str, BinnedMap]
    gradient: float | None
    gradient_error: float | None = None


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
    """Map the fractions less the shared modes, and [Fe/H] less a straight line in radius.

    Only stars between fitted bins count. The model is interpolated between the bins' centres, the
    only places where data constrain it.

    Parameters
    ----------
    x : array_like, shape (stars,)
        Galactocentric x in kpc.
    y : array_like, shape (stars,)
        Galactocentric y in kpc.
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    modes : RadialModes
        The result of `radial_modes` for the same channels.
    fe_h : array_like, shape (stars,), optional
        [Fe/H] in dex.
    n_modes : int, optional
        The number of modes, D.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.
    least : int, optional
        The fewest stars that give a cell a value.

    Returns
    -------
    DiscResiduals
        The maps, and the gradient of [Fe/H].
    """
    from scipy.stats import linregress  # slow to import

    channels = named_columns(fractions)
    if list(channels) != modes.names:
        raise InputError("The radial modes were fitted to other channels than these.")
    xs, ys, *columns = float_columns(x, y, *channels.values())
    radius = np.sqrt(xs**2 + ys**2)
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
    xs[np.isnan(radius)] = np.nan
    maps = mean_maps(xs, ys, residuals, x_bins=x_bins, y_bins=y_bins, least=least)
    return DiscResiduals(maps, gradient, error)


def _profiles(
    R: ArrayLike, fractions: list[ArrayLike], width: float, least: int
) -> tuple[Floats, list[Moments]]:
    radius, *columns = complete_cases(R, *fractions)
    require_stars(len(radius), _MIN_BINS * least, "radial modes")
    index, steps = pd.factorize(np.floor(radius / width), sort=True)
    kept = np.bincount(index) >= least
    if (n_bins := np.count_nonzero(kept)) < _MIN_BINS:
        raise InputError(
            f"Radial modes need {_MIN_BINS} bins of {width:g} kpc with {least} stars each, "
            f"and these stars fill {n_bins}."
        )
    if np.ptp(steps[kept]) > _MAX_SPAN_IN_BINS:
        raise InputError(f"The stars span more than {_MAX_SPAN_IN_BINS:,} bins of {width:g} kpc.")
    found = (moments(index, column, len(steps)) for column in columns)
    return (steps[kept] + 0.5) * width, [
        Moments(each.stars[kept], each.mean[kept], each.variance[kept]) for each in found
    ]


def _errors(binned: list[Moments]) -> Floats:
    """Return the means' errors, floored so that a bin without a channel has a finite weight."""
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
