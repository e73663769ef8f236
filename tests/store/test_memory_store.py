"""A store in memory holds what `precompute` writes, and results display in a few lines."""

import dataclasses

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from nmf_core import InputError, analysis, open_store, trust
from nmf_core.catalog import select_stars
from nmf_core.export import star_table
from nmf_core.precompute import store_in_memory
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings


@pytest.fixture(scope="module")
def written(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def store(small_catalog):
    return store_in_memory(small_catalog, settings=Settings(channels=(2, 3, 4, 5)))


def test_each_m_is_fitted_when_asked_for_and_equals_the_written_one(store, written):
    assert (store.path, store.channel_counts) == (None, (2, 3, 4, 5))
    assert store.resolve(2) == 2 and list(store.manifest.models) == [4]
    with_refit = store.with_refit("R1", store.fitted(4))
    for m in (4, 2):
        assert_frame_equal(star_table(with_refit, m, k=5), star_table(written, m, k=5))
        assert store.summary(m) == written.summary(m)
    assert list(store.manifest.models) == [4, 2] and store.fitted(2) is with_refit.fitted(2)
    with pytest.raises(InputError, match="no model with M=6"):
        store.fractions(6)


def test_few_elements_offer_few_channels_and_another_stores_refit_is_refused(store):
    names = [f"{e}{x}_h" for x in ("fe", "mg", "al", "mn", "ce") for e in ("", "e_")]
    few = store_in_memory(store.stars[names][:300], settings=Settings(cuts="none"))
    assert few.channel_counts == (2, 3) and few.default_channels == 3
    with pytest.raises(InputError, match="another store"):
        store.with_refit("R1", few.fitted())


def test_stores_models_and_results_display_briefly(written, small_catalog):
    table = written.stars[:20].filter(like="_h").assign(star_id=[f"<b>{n}" for n in range(20)])
    shown = {
        f"Store of {len(written):,} synthetic stars": written,
        "elements: O Mg": written.manifest,
        f"f1: {written.names()[0]}": written.fitted(),
        "from 7,920 rows of small.fits": select_stars(small_catalog),
        "20 synthetic stars on 4 channels": project_catalog(written, table),
        "shape (": written.groups(k=40),
        "ModelComparison": trust.compare_models(written, 3, 4),
        "median: 2": analysis.chi2_summary(np.linspace(1, 3, 101)),
    }
    for words, result in shown.items():
        text, page = repr(result), result._repr_html_()
        assert words in text and len(text) < 3000 and len(page) < 30_000
        assert "<b>0" not in page


@pytest.mark.parametrize("package", [analysis, trust])
def test_every_result_that_holds_tables_or_arrays_has_a_display(package):
    kinds = filter(dataclasses.is_dataclass, (getattr(package, name) for name in package.__all__))
    large = [
        kind
        for kind in kinds
        if any(w in str(f.type) for f in dataclasses.fields(kind) for w in ("DataFrame", "ndarray"))
    ]
    assert large and [kind for kind in large if not hasattr(kind, "_repr_html_")] == []
