"""What the pages send to the browser, and when."""

import subprocess
import sys

import numpy as np
import pandas as pd
import param
import pytest
from bokeh.document import Document

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.controls import Controls, Field
from decoded_app.dashboard.figure_page import FigurePage
from decoded_app.dashboard.pattern_table import MeanFractions, PatternTable
from decoded_app.dashboard.session import OUT_OF_MEMORY, Session
from decoded_app.dashboard.sidebar import model_fields
from decoded_app.dataset import Dataset
from decoded_app.explore.scene import Scene
from decoded_app.state import actions
from decoded_app.state.view_state import ViewState
from nmf_core import open_store
from nmf_core.errors import InputError
from nmf_core.parallel import silent
from nmf_core.precompute import precompute
from nmf_core.settings import Settings


@pytest.fixture
def state(small_store):
    return ViewState(Dataset(open_store(small_store)))


def test_the_linked_views_are_painted_without_panel():
    code = "import sys, decoded_app.explore.linked_chart; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "decoded_app.explore.painting" in loaded
    assert not {"panel", "decoded_app.dashboard"} & set(loaded)


def test_a_bound_template_is_rendered_only_when_its_context_changes(state, monkeypatch):
    rendered = []
    monkeypatch.setattr(Template, "fill", lambda _, text: rendered.append(text))
    Template("banner.html").bind(state, lambda snapshot: {"text": snapshot.chi2_max})
    state.k = 7
    state.use_chi2_cut = False
    state.chi2_limit = 3
    state.use_chi2_cut = True
    assert rendered == [5, np.inf, 3]


def test_a_field_takes_its_type_and_bounds_from_its_parameter():
    whole = Field(param.Integer(5, bounds=(2, 2000)), 5)
    assert whole.parse(" 1,500") == 1500
    assert Field(param.Number(0, bounds=(-2, 2)), 0).parse("−1.5") == -1.5
    for text in ("1", "2001", "2.5", "nan", ""):
        with pytest.raises(InputError, match="A whole number from 2 to 2,000; still 5"):
            whole.parse(text)


def test_controls_change_the_state_and_follow_it(state):
    form = Controls(state, model_fields, state.choose).layout
    form.receive_message({"name": "model", "value": "3"})
    form.receive_message({"name": "chi2_limit", "value": "0"})
    assert (state.model, state.chi2_limit) == (3, 5) and "still 5" in form.markup
    state.chi2_limit = 2.5
    assert 'value="2.5"' in form.markup and "still 5" not in form.markup


def test_a_figure_that_runs_out_of_memory_says_so(state, monkeypatch):
    monkeypatch.setattr(FigurePage, "_chart", lambda *_, **__: bytearray(1 << 60))
    state.page = "sample"
    page = FigurePage(Session(state, Document()))
    assert OUT_OF_MEMORY in repr(page._compute(page._themed_request(), silent))


def patterns_markup(state):
    patterns = PatternTable(Session(state, Document()))
    patterns.draw(MeanFractions.of(Scene.of(state.snapshot)))
    return patterns.layout.markup


def test_the_mean_fractions_say_how_many_stars_they_use(real_data, tmp_path):
    stars = pd.read_parquet(real_data / "apogee_dr17_giants.parquet")[::24]
    cerium = [name for name in stars if name.lower().startswith("ce_")]
    stars.loc[stars.fe_h < -0.3, cerium] = np.nan
    stars.to_parquet(tmp_path / "gaps.parquet")
    settings = Settings(channels=(4,), max_missing=2)
    precompute(tmp_path / "gaps.parquet", tmp_path / "store", settings=settings)
    store = open_store(tmp_path / "store")
    state = ViewState(Dataset(store))
    actions.enter(state, "fe_h < 0")
    markup = patterns_markup(state)

    selected = store.passing(4) & (store.column("fe_h") < 0)
    used = np.isfinite(np.asarray(store.fractions(4))[selected]).sum(axis=0)
    assert 0 < used.min() < selected.sum()
    assert f"The means use {used.min():,} " in markup
    assert f"{used.max():,} of the {selected.sum():,} selected stars" in markup


def test_the_mean_fractions_of_complete_stars_have_no_warning(state):
    markup = patterns_markup(state)
    assert "Mean fraction" in markup and "The means use" not in markup
