"""Learning the patterns on some stars and testing them on others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.chi2 import chi2_summary
from nmf_core.arrays import Integers
from nmf_core.progress import Progress, Pulse, silent
from nmf_core.store import Model, Store
from nmf_core.trust.comparison import Comparison, compare
from nmf_core.trust.sample import (
    LEAST_TO_FIT,
    Decomposition,
    Rows,
    learn,
    learning_rows,
    subsample,
)

_SIDES = ("train", "test")


@dataclass(frozen=True, eq=False)
class Transfer:
    """How patterns learned on one population fit another."""

    train_stars: int
    test_stars: int
    shared_stars: int
    """Stars in both populations, which flatter the test."""
    chi2: pd.DataFrame
    """Columns basis and population (each "train" or "test"), stars, mode, median, below_2,
    below_3, below_5: each population's reduced chi^2 on the patterns of each."""
    comparison: Comparison
    """Of the test stars: first on the training stars' patterns, second on their own."""


def train_and_test(
    store: Store, model: Model | None, train: Rows, test: Rows, *, progress: Progress = silent
) -> Transfer:
    """Fit each population as `model` was fitted, and apply its patterns to both.

    Parameters
    ----------
    store : Store
    model : int or str or None
        The M of a stored model or the key of a refit.
    train, test : array of int or bool, or None
        Row numbers or masks, of at least 30 stars each. None is the model's training stars.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Transfer
    """
    rows = [
        learning_rows(store, model, train, "learning the patterns"),
        learning_rows(store, model, test, "testing the patterns"),
    ]
    pulse = Pulse(progress)
    pulse.start("Fitting both populations", 2)
    populations = [store.measurements(model).take(side) for side in rows]
    bases = []
    for stars in populations:
        bases.append(learn(store, model, stars, pulse))
        pulse.beat(1)
    table, tested = [], []
    for learned, basis in zip(_SIDES, bases, strict=True):
        trained = basis.project(populations[0]).chi2_red
        tested.append(Decomposition.projected(basis, populations[1]))
        table += [
            {"basis": learned, "population": applied, **chi2_summary(chi2).row()}
            for applied, chi2 in zip(_SIDES, (trained, tested[-1].chi2_red), strict=True)
        ]
    return Transfer(
        train_stars=len(rows[0]),
        test_stars=len(rows[1]),
        shared_stars=int(np.count_nonzero(np.isin(rows[0], rows[1]))),
        chi2=pd.DataFrame(table),
        comparison=compare(tested[0], tested[1], rows[1]),
    )


def split_half(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Transfer:
    """Run the papers' 50/50 test: `train_and_test` on two random halves of the stars.

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    seed : int
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Transfer
    """
    numbers = learning_rows(store, model, rows, "a 50/50 split", 2 * LEAST_TO_FIT)
    halves: list[Integers] = np.array_split(subsample(numbers, len(numbers), seed), 2)
    return train_and_test(store, model, *halves, progress=progress)
