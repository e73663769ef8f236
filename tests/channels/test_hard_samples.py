"""Small, narrow and gappy samples: never worse than the papers' solver, and frank about doubt."""

import numpy as np
import pytest

from nmf_core import ChannelModel, open_store
from nmf_core.channels.naming import pattern_distance


@pytest.fixture(scope="module", params=["small_store", "giants_store"])
def store(request):
    return open_store(request.getfixturevalue(request.param))


def hard_sample(store, kind, n_stars, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "narrow":
        place = np.hypot(store.column("fe_h") + 0.4, 3 * (store.column("mg_fe") - 0.27))
        rows = np.argsort(place)[:n_stars]
    else:
        rows = rng.choice(len(store), n_stars, replace=False)
    abundances, sigma = store.measurements(rows=rows).read()
    if kind == "gappy":
        abundances[rng.random(abundances.shape) < 0.25] = np.nan
    return abundances, sigma


def fitted(sample, n_channels=4, **options):
    model = ChannelModel(n_channels, **options)
    model.learn(*sample)
    return model


@pytest.mark.parametrize("n_stars", [50, 300, 3000])
@pytest.mark.parametrize("kind", ["random", "narrow", "gappy"])
def test_no_seed_loses_to_the_papers_solver_or_disagrees_without_a_doubt(store, kind, n_stars):
    sample = hard_sample(store, kind, n_stars)
    papers = fitted(sample, solver="multiplicative")
    models = [fitted(sample, random_state=seed) for seed in range(3)]
    lowest = min(models, key=lambda model: model.loss_)
    for model in models:
        assert model.loss_ <= papers.loss_ * (1 + 1e-5)  # the tie-break may give up this much
        assert model.doubt_ or pattern_distance(lowest.patterns_, model.patterns_) < 0.01
