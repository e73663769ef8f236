"""What a dataset caches, and for whom."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from threading import Barrier

import numpy as np
import pytest

from decoded_app.dataset import Dataset, task_progress
from nmf_core import trust
from nmf_core.selection import FORMULA, AllOf, Expression, IdList, Scope, where
from nmf_core.store import Store


@pytest.fixture(scope="module")
def refits(store):
    recipes = (trust.Recipe(n_channels=2, shift=shift) for shift in ("global", "star"))
    return [trust.refit(store, recipe) for recipe in recipes]


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of each slow computation."""
    counted = Counter()

    def count(owner, name, function=None):
        function = function or getattr(owner, name)

        def counting(*arguments, **options):
            counted[name] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, counting)

    count(trust, "fraction_errors")
    count(trust, "pattern_bands", lambda *_, **__: None)
    count(Store, "groups")
    count(Store, "passing")
    count(Expression, "mask")
    return counted


def ask_for_everything(dataset, model):
    selection = where("f1 > 0.3", Scope(dataset, model))
    dataset.values("e_f1", model)
    dataset.groups(model, 5, 5.0)
    dataset.rows(model, 5.0, selection)
    dataset.mean_fractions(model, 5.0, selection)
    dataset.bands(model)


def test_a_refit_recomputes_nothing_of_the_other_models(store, refits, calls):
    shared = Dataset(store)
    ask_for_everything(shared, 2)
    once = calls.copy()
    assert len(once) == 5
    first = shared.with_refit("R1", refits[0])
    ask_for_everything(first, 2)
    assert calls == once
    ask_for_everything(first, "R1")
    second = first.with_refit("R2", refits[1])
    for model in (2, "R1"):
        ask_for_everything(second, model)
    assert calls == once + once


def test_visitors_whose_refits_have_one_key_get_their_own_results(store, refits):
    shared = Dataset(store)
    one, other = (shared.with_refit("R1", refit) for refit in refits)
    selection = where("f1 > 0.5", Scope(one, "R1"))
    masks = []
    for dataset in (one, other, one.with_refit("R1", refits[1])):
        f1 = dataset.store.column("f1", "R1")
        masks.append(dataset.mask(2, np.inf, selection))
        np.testing.assert_array_equal(masks[-1], f1 > 0.5)
        np.testing.assert_allclose(dataset.values(FORMULA + "2 * f1['R1']", 2), 2 * f1, rtol=1e-6)
    assert (masks[0] != masks[1]).any()


def test_threads_that_ask_together_compute_once(store, calls):
    dataset, together = Dataset(store), Barrier(4)

    def ask(_):
        together.wait()
        return dataset.groups(2, 5, 5.0)

    with ThreadPoolExecutor(4) as pool:
        assert len({id(groups) for groups in pool.map(ask, range(4))}) == 1
    assert calls["groups"] == 1


def test_a_task_can_cancel_the_first_column_of_errors_and_the_next_task_gets_it(store):
    def cancel(stage, done, total):
        raise InterruptedError(stage)

    dataset, task = Dataset(store), Context()
    task.run(task_progress.set, cancel)
    with pytest.raises(InterruptedError, match="Redrawing abundances"):
        task.run(dataset.values, "e_f1", 4)
    assert np.array_equal(dataset.values("e_f1", 4), trust.fraction_errors(store, 4)["e_f1"], True)


def test_pasted_ids_are_sought_once_however_often_a_brush_is_added(store, monkeypatch):
    searches, search = [], IdList.truth
    monkeypatch.setattr(IdList, "truth", lambda *given: searches.append(1) or search(*given))
    dataset, ids = Dataset(store), store.stars["star_id"][::3]
    for low in (-0.5, -0.2, 0.0):
        brush = Expression(expression=f"fe_h > {low}")
        mask = dataset.mask(4, np.inf, AllOf(parts=(IdList(ids=tuple(ids)), brush)))
        assert np.array_equal(mask, store.stars["star_id"].isin(ids) & (store.stars["fe_h"] > low))
    assert len(searches) == 1
