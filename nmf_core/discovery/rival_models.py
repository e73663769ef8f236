"""The channels beside the two-process model and a plain function of [Fe/H] and [Mg/Fe]."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from nmf_core.analysis.inputs import require_stars
from nmf_core.anomalies.regression import robust_fit, robust_scatter, row_medians
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.corrections import plane_terms
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.validation import held_out_misses
from nmf_core.columns import AMPLITUDES
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent
from nmf_core.store import Model, Store
from nmf_core.trust.subsamples import Rows, fit_like, fitted_rows, subsample

MODELS = CHANNELS, PROCESSES, PLANE = "channels", "processes", "plane"

_MIN_STARS, _MAX_STARS = 200, 12_000
_MIN_MEASUREMENTS = 30
_STARS_FOR_BIAS = 2000
_CAP = 5
"""A miss counts as at most this many times the robust scatter of the element's worst model."""
_MARGIN, _SIGNIFICANCE = 0.03, 3
"""A model wins if its error is lower by this share, and by this many standard errors."""


@readable
@dataclass(frozen=True)
class ModelContest:
    """How well three models predict abundances that they were not shown.

    Attributes
    ----------
    errors : DataFrame
        A row for each element. channels, processes and plane are the held-out root mean square
        errors in dex; the plane has none for Mg and Fe, which it is given. noise is that of the
        measurement errors, and channels_bias the offset that was removed from the channels'
        predictions. rival is the better of the other two models, ratio the channels' error over
        its error, with ratio_error, and verdict is "channels win", "channels lose" or "tie".
    mapping : DataFrame
        A row for each channel. explained is the share of the variance of the store's fraction that
        other stars of the same A_cc and A_Ia / A_cc predict; correlation is Spearman's with that
        ratio.
    training_stars, test_stars : int
        The stars that all three models were learned on, and those that they were tested on.
    """

    errors: pd.DataFrame
    mapping: pd.DataFrame
    training_stars: int
    test_stars: int


def compare_with_processes(
    store: Store,
    n_channels: Model | None = None,
    rows: Rows = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ModelContest:
    """Test the channels against the two-process model and a cubic in [Fe/H] and [Mg/Fe].

    All three are learned afresh on one half of the stars. In the other half, each element is hidden
    in turn and predicted from the rest. All are scored on the same measurements, each without the
    median offset that it shows in the training half.

    Parameters
    ----------
    store : Store
        It must have Mg and Fe.
    n_channels : int or str, optional
        The M of a stored model, or the key of a refit, whose elements and corrections are used.
    rows : array of int or bool, optional
        By default, all stars. At most 12,000 are used. Do not choose them by the channels' chi^2,
        which would favour the channels.
    seed : int
        Decides the split.
    progress : callable
        Is told of each stage, and may raise to stop.

    Returns
    -------
    ModelContest
        The errors by element, and how the fractions map onto the amplitudes.
    """
    from nmf_core.processes.process_model import ProcessModel  # slow to import

    elements = store.fitted(n_channels).elements
    if lacking := [x for x in ("Mg", "Fe") if x not in elements]:
        raise InputError(f"The two-process model needs {' and '.join(lacking)}.")
    chosen = fitted_rows(store, n_channels, rows)
    chosen = subsample(chosen[np.isfinite(store.column("mg_fe")[chosen])], _MAX_STARS, seed)
    require_stars(len(chosen), _MIN_STARS, "a comparison with the two-process model")
    values, sigma = store.measurements(n_channels, chosen).read()
    values[~is_measured(values, sigma)] = np.nan
    half, reporter = len(chosen) // 2, ProgressReporter(progress)
    kept = np.isfinite(values[:half]).sum(axis=0) >= _MIN_MEASUREMENTS
    stars = Measurements.of(values, sigma, elements).of_elements(kept).loaded()
    training = stars.take(np.arange(half)).loaded()
    # The misses are also needed for some training stars, whose offsets are then removed.
    first = max(half - _STARS_FOR_BIAS, 0)
    judged = stars.take(np.arange(first, len(stars))).loaded()
    values, sigma = judged.read()

    reporter.start("Testing three models", len(MODELS))
    patterns = fit_like(store, n_channels, training, reporter).patterns_
    channels = held_out_misses(patterns, judged, reporter)
    reporter.update(1)
    model = ProcessModel(elements=stars.elements, error_floor=0)
    processes = values - np.asarray(
        model.learn(training, None, reporter.within).predict_hidden(judged)
    )
    reporter.update(1)
    misses = np.array([channels, processes, _plane_misses(stars, half)[first:]])
    reporter.update(1)

    biases = np.array([row_medians(own[: half - first].T) for own in misses])
    misses, sigma = misses[:, half - first :] - biases[:, None], sigma[half - first :]
    scores = [
        {"element": element, **_score(misses[..., j], sigma[:, j]), "channels_bias": biases[0, j]}
        for j, element in enumerate(stars.elements or ())
    ]
    errors = pd.DataFrame([score for score in scores if "verdict" in score])
    if errors.empty:
        raise InputError("Too few abundances of these stars can be predicted by all three models.")
    return ModelContest(errors, _mapping(store, n_channels, chosen), half, len(chosen) - half)


def _plane_misses(stars: Measurements, half: int) -> Floats:
    """Fit each [X/Fe] with a cubic in the first `half` of the stars, and return all the misses."""
    values, sigma = stars.read()
    anchors = [(stars.elements or ()).index(x) for x in ("Mg", "Fe")]
    mg_h, fe_h = values[:, anchors].T
    terms = plane_terms(*(np.clip(v, v[:half].min(), v[:half].max()) for v in (fe_h, mg_h - fe_h)))
    errors = np.hypot(sigma, row_medians(sigma.T))  # the cubic's own miss is about as large
    misses = values - fe_h[:, None]
    for own, error in zip(misses.T, errors.T, strict=True):
        used = np.flatnonzero(np.isfinite(own[:half]))
        own -= np.median(own[used])
        own -= terms @ robust_fit(terms[used].T, own[used], error[used], 0.01)
    misses[:, anchors] = np.nan
    return misses


def _score(misses: Floats, sigma: Floats) -> dict[str, float | str]:
    """Compare the misses of one element, (models, stars), on the stars that all models predict."""
    taking_part = np.asarray(np.isfinite(misses).any(axis=1))
    common = np.isfinite(misses[taking_part]).all(axis=0)
    if common.sum() < _MIN_MEASUREMENTS or not (taking_part[0] and taking_part[1:].any()):
        return {}
    misses = misses[:, common]
    squares = np.minimum(misses**2, (_CAP * np.nanmax(robust_scatter(misses))) ** 2)
    means = squares.mean(axis=1)
    rival = 1 + int(np.nanargmin(means[1:]))
    ratio = float(np.sqrt(means[0] / means[rival]))
    paired = squares[0] / means[0] - squares[rival] / means[rival]
    error = ratio * float(paired.std()) / 2 / np.sqrt(len(paired))
    is_clear = abs(ratio - 1) > max(_MARGIN, _SIGNIFICANCE * error)
    return {
        "stars": len(paired),
        **dict(zip(MODELS, np.sqrt(means), strict=True)),
        "noise": float(np.sqrt(np.mean(sigma[common] ** 2))),
        "rival": MODELS[rival],
        "ratio": ratio,
        "ratio_error": error,
        "verdict": "tie" if not is_clear else "channels lose" if ratio > 1 else "channels win",
    }


def _mapping(store: Store, n_channels: Model | None, rows: Integers) -> pd.DataFrame:
    a_cc, a_ia = (store.on_demand.amplitude(name)[rows].astype(np.float64) for name in AMPLITUDES)
    fractions, half = store.fitted(n_channels).fractions(rows).astype(np.float64), len(rows) // 2
    ratio = a_ia / a_cc
    points = np.column_stack([np.log10(a_cc), ratio])
    points /= np.maximum(points.std(axis=0), 1e-9)
    # Neighbours, because a fraction that is 0 over most of the plane defeats a polynomial.
    _, nearest = KDTree(points[:half]).query(points[half:], isqrt(half) // 2)
    misses = fractions[half:] - fractions[nearest].mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a fraction may not vary at all
        explained = 1 - np.mean(misses**2, axis=0) / fractions[half:].var(axis=0)
    ranks = pd.DataFrame(np.c_[ratio, fractions]).corr("spearman").to_numpy()
    return pd.DataFrame(
        {
            "channel": store.channels(n_channels),
            "name": store.names(n_channels),
            "explained": np.maximum(explained, 0),
            "correlation": ranks[0, 1:],
        }
    )
