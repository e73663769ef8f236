"""What the sidebar, the column picker and the Guide say."""

from concurrent.futures import Future

import numpy as np
import pytest
from bokeh.document import Document

from decoded_app.dashboard.column_picker import ColumnPicker, everyday_words
from decoded_app.dashboard.guide_page import contrasting_stars, glossary
from decoded_app.dashboard.session import Session
from decoded_app.explore.gestures import describe_part
from decoded_app.notebook import open_view
from decoded_app.state import actions
from decoded_app.state.snapshot import Part
from nmf_core.selection import AllOf, ColumnRef, Polygon, Range


@pytest.fixture
def state(small_store):
    return open_view(small_store).state


def test_a_chip_gives_the_ranges_of_a_shape(state):
    radius, f3 = ColumnRef(name="R"), ColumnRef(name="f3", n_channels=4)
    sides = Range(column=radius, low=8.0012, high=8.0347), Range(column=f3, low=-0.01234, high=0.4)
    lasso = Polygon(x=radius, y=f3, vertices=((6, 0.1), (1234.5, 0.2), (7, 0.5)))

    def lines(selection, slot=(radius, f3)):
        return describe_part(Part(selection=selection, label="mine", slot=slot), state.snapshot)

    assert lines(AllOf(parts=sides)) == ["8.0012 ≤ R ≤ 8.0347 kpc", "−0.0123 ≤ f3 ≤ 0.4 at M=4"]
    assert lines(lasso) == ["A lasso within", "6 ≤ R ≤ 1230 kpc", "0.1 ≤ f3 ≤ 0.5 at M=4"]
    assert lines(lasso, slot=None) == ["mine at M=4"]


def test_the_list_of_columns_is_sent_only_when_it_changes(state):
    picker, sent = ColumnPicker(state), []
    picker.param.watch(sent.append, "entries")
    actions.enter(state, "R > 8")
    state.param.update(k=7, page="trends", use_chi2_cut=False)
    assert sent == []
    actions.enter(state, "light = mg_h - al_h")
    assert len(sent) == 1 and '"name": "light"' in picker.entries


def test_everyday_words_know_the_elements(state):
    names = {"mn_fe": "manganese", "e_ce_h": "cerium", "nd_h_resid": "neodymium", "u_h": "uranium"}
    assert all(word in everyday_words(name) for name, word in names.items())
    assert [row[0] for row in glossary(state.snapshot, "Metallicity")] == ["fe_h"]


def test_the_guides_stars_are_fitted_well_and_differ(state):
    store = state.store
    rich, poor = contrasting_stars(state.snapshot)
    f1 = store.column("f1", 4)
    assert rich.fractions[0] > np.nanquantile(f1, 0.7) > np.nanquantile(f1, 0.3) > poor.fractions[0]
    for star in (rich, poor):
        parts = star.fit[["f1", "f2", "f3", "f4"]]
        modelled = [store.column(f"{x.lower()}_h_model", 4)[star.row] for x in star.fit.element]
        np.testing.assert_allclose(star.fit.offset + parts.sum(axis=1), modelled, atol=1e-5)
        np.testing.assert_allclose(parts.sum() / parts.sum().sum(), star.fractions, atol=1e-5)
        assert star.ticks[0] <= star.fit.offset.min() < max(modelled) <= star.ticks[-1]
        assert star.chi2_red < 1.5


def test_downloads_wait_for_their_turn_up_to_a_limit(state, monkeypatch):
    jobs, sent = [], []
    monkeypatch.setattr(
        "decoded_app.dashboard.tasks.BackgroundTask.start", lambda _, *job: jobs.append(job)
    )
    messenger = Session(state, Document()).messenger
    monkeypatch.setattr(type(messenger), "send_message", lambda _, chunk: sent.append(chunk))
    for number in range(22):
        messenger.download(f"{number}.csv", str(number).encode)
    assert "synthetic_21.csv is not made" in state.notice
    for work, finish in jobs:  # each that finishes adds the next
        outcome = Future()
        outcome.set_result(work(None))
        finish(outcome)
    assert [(m["name"], m["chunk"]) for m in sent] == [
        (f"synthetic_{number}.csv", str(number).encode()) for number in range(21)
    ]


def test_a_refusal_leaves_with_its_page_and_other_notices_stay(state):
    form = Session(state, Document()).template("banner.html", lambda _: actions.enter(state, "R <"))
    form.receive_message({"action": "enter"})
    assert state.notice
    state.page = "twins"
    assert state.notice == ""
    state.notice = "This view was made on another store."
    state.page = "stars"
    assert state.notice
