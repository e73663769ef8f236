"""Results that arrive after the visitor has moved on. The test decides when each one arrives."""

from concurrent.futures import Future
from functools import partial
from unittest.mock import Mock

import pytest
from bokeh.document import Document

from decoded_app.dashboard.explore_page import ExplorePage
from decoded_app.dashboard.page_tools import refit_tools
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.tasks import BackgroundTask, LatestTaskRunner
from decoded_app.explore.painting import Painter
from decoded_app.state import actions as selecting
from decoded_app.state.actions import add_refit
from nmf_core.parallel import silent
from nmf_core.trust import Recipe, refit


class Loop(list):
    """The callbacks that wait for the event loop."""

    def step(self):
        self.pop(0)()

    def drain(self):
        while self:
            self.step()


@pytest.fixture
def loop(monkeypatch):
    waiting = Loop()

    def start(_, work, finish):
        outcome = Future()
        try:
            outcome.set_result(work(silent))
        except MemoryError as error:
            outcome.set_exception(error)
        waiting.append(partial(finish, outcome))

    monkeypatch.setattr(BackgroundTask, "start", start)
    monkeypatch.setattr(Document, "add_next_tick_callback", lambda _, call: waiting.append(call))
    return waiting


@pytest.fixture
def session(state):
    return Session(state, Document())


def test_a_result_is_computed_again_even_if_nobody_asked(loop):
    values, drawn = [2], []
    runner = LatestTaskRunner(
        Document(), lambda: values[-1], lambda n, _: n * n, drawn.append, pytest.fail
    )
    runner.request()
    loop.step()
    values.append(3)
    loop.drain()
    assert drawn == [9]


@pytest.mark.parametrize("change", [{"model": 2}, {"parts": ()}])
def test_a_paint_is_not_drawn_after_its_page_was_left(loop, session, state, store, change, caplog):
    sizes = {"action": "sizes", "sizes": [[100, 100]], "is_new": True}
    ExplorePage(session).layout.receive_message(sizes)
    selecting.enter(state, "fe_h < -0.5")
    loop.step()  # painted, and not yet drawn
    state.page = "stars"
    state.set_model(change["model"]) if "model" in change else state.param.update(**change)
    session.counts.layout.markup = "the other page's counts"
    loop.drain()
    assert session.counts.layout.markup == "the other page's counts"

    state.page = "explore"
    loop.drain()
    shown = store.passing(state.model) & ((store.column("fe_h") < -0.5) | (not state.parts))
    assert f"<b>{shown.sum():,}</b>" in session.counts.layout.markup
    assert "could not be drawn" not in caplog.text


def test_views_that_run_out_of_memory_say_so_and_recover(loop, session, state, store, monkeypatch):
    sizes = {"action": "sizes", "sizes": [[100, 100]], "is_new": True}
    with monkeypatch.context() as patch:
        patch.setattr(Painter, "paint", Mock(side_effect=MemoryError))
        ExplorePage(session).layout.receive_message(sizes)
        loop.drain()
    assert "not enough memory" in session.counts.layout.markup
    state.use_chi2_cut = False
    loop.drain()
    assert f"<b>{len(store):,}</b>" in session.counts.layout.markup


def test_discarding_unused_refits_spares_the_one_that_is_running(loop, session, state, store):
    for seed in range(2):
        add_refit(state, refit(store, Recipe(n_channels=2, seed=seed)))
    selecting.enter(state, "f1 > 0.3")
    form = refit_tools(session)
    fields = Recipe(n_channels=3).model_dump(exclude={"zero_points"})
    form.receive_message(
        fields | {"action": "refit", "zero_points": "", "elements[]": store.elements}
    )
    assert state.notice == ""
    state.param.update(parts=(), options={}, model=4)
    form.receive_message({"action": "discard"})
    assert list(state.store.refits) == ["R2"]
    loop.drain()
    assert (state.model, len(state.snapshot.channel_names)) == ("R1", 3)
    assert state.dataset.recipes["R1"].selection.text() == "f1['R2'] > 0.3"
