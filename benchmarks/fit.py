"""The M=4 fit against the papers' multiplicative updates, and the two-process fit against it."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.timing import Comparison, as_in_the_papers, timed
from nmf_core.catalog import select_stars
from nmf_core.channels.coefficients import EPSILON
from nmf_core.channels.measurements import ERROR_FLOOR, is_measured
from nmf_core.channels.model import ChannelModel
from nmf_core.channels.solvers import multiplicative_updates
from nmf_core.processes.process_model import ProcessModel
from nmf_core.store import Store
from nmf_core.store.models import StarColumns

PAPER_STARS = 199_290
CHANNELS = 4
UPDATES = 5000
BASELINE = f"{UPDATES:,} multiplicative updates in NumPy"
TRIAL_UPDATES = 20
MOST_STAR_UPDATES = 1_200_000_000
SEEDS = 5  # the search's length depends on the seed, so one seed would be a matter of luck


def run(store: Store, giants: Path | None = None) -> list[Comparison]:
    """`giants` is the real catalogue apogee_dr17_giants.parquet."""
    stars = store.stars[np.isfinite(store.column("chi2", CHANNELS))]
    kind = "synthetic stars" if store.manifest.synthetic else "stars"
    comparisons = [_compare(as_in_the_papers(stars, PAPER_STARS), store.elements, kind, target=200)]
    if giants is not None:
        sample = select_stars(giants)
        comparisons.append(_compare(sample.stars, sample.elements, "real giants", target=50))
        comparisons.append(_two_processes(sample.stars, sample.elements))
    return comparisons


def _compare(stars: pd.DataFrame, elements, kind: str, target: float) -> Comparison:
    abundances, sigma = StarColumns(stars).measurements(elements).read()
    losses = []

    def fit():
        model = ChannelModel(CHANNELS, elements=elements, random_state=len(losses))
        losses.append(model.fit(abundances, sigma=sigma).loss_)

    fit()
    seconds, _ = timed(fit, repeats=SEEDS)
    baseline_seconds, baseline_loss = papers_fit(stars, elements)
    if not np.max(losses) <= baseline_loss:
        raise AssertionError(f"Our loss, {np.max(losses):,.0f}, is above {baseline_loss:,.0f}")
    return Comparison(
        work=f"M={CHANNELS} fit of {len(stars):,} {kind} in {len(elements)} elements",
        baseline=baseline_name(stars),
        baseline_seconds=baseline_seconds,
        seconds=seconds,
        target=target,
        note=f"median of {SEEDS} seeds; the baseline's loss is "
        f"{100 * (baseline_loss / max(losses) - 1):.2g}% higher than the worst of them",
    )


def _two_processes(stars: pd.DataFrame, elements) -> Comparison:
    abundances, sigma = StarColumns(stars).measurements(elements).read()
    models = ProcessModel(elements=elements), ChannelModel(CHANNELS, elements=elements)
    models[0].fit(abundances, sigma=sigma)
    seconds, baseline_seconds = (
        timed(partial(model.fit, abundances, sigma=sigma), repeats=3)[0] for model in models
    )
    if not models[0].converged_:
        raise AssertionError("The two-process fit did not converge")
    return Comparison(
        work=f"Two-process fit of {len(stars):,} real giants",
        baseline=f"their M={CHANNELS} channel fit",
        baseline_seconds=baseline_seconds,
        seconds=seconds,
        target=0.1,
        note=f"{seconds / baseline_seconds:.1f} times as long, where 10 is allowed",
    )


def baseline_name(stars):
    made = _updates(stars)
    return BASELINE + (f", scaled from {made:,}" if made < UPDATES else "")


def _updates(stars):
    """All of them would take 20 minutes at three million stars."""
    return min(UPDATES, MOST_STAR_UPDATES // len(stars))


def papers_fit(stars, elements):
    """The baseline's seconds, and the loss after the updates that were made."""
    abundances, sigma = StarColumns(stars).measurements(elements).read()
    with threadpool_limits(_faster_thread_limit(abundances[:PAPER_STARS], sigma[:PAPER_STARS])):
        seconds, loss = timed(lambda: _papers_loss(abundances, sigma, _updates(stars)))
    return seconds * UPDATES / _updates(stars), loss


def _faster_thread_limit(abundances, sigma):
    """1 or no limit: on a busy machine BLAS threads stall, which would flatter the ratio."""

    def trial_seconds(limit):
        with threadpool_limits(limit):
            return timed(lambda: _papers_loss(abundances, sigma, TRIAL_UPDATES), repeats=3)[0]

    return min((None, 1), key=trial_seconds)


def _papers_loss(abundances, sigma, n_updates):
    measured = is_measured(abundances, sigma)
    lowest = np.min(abundances, axis=1, where=measured, initial=np.inf, keepdims=True)
    values = np.where(measured, abundances - lowest + EPSILON, 0)
    weights = np.where(measured, np.maximum(sigma, ERROR_FLOOR) ** -2, 0)
    rng = np.random.default_rng(0)
    coefficients, patterns = multiplicative_updates(values, weights, CHANNELS, n_updates, rng)
    return float(np.sum(weights * (values - coefficients @ patterns) ** 2))
