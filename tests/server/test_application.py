"""What a server holds while visitors come and go."""

import asyncio
import gc
import weakref

import pytest
from panel.io.server import get_server

from decoded_app.charts.bokeh_plot import Canvas
from decoded_app.dashboard.figure_page import FigurePage
from decoded_app.dataset import Dataset
from decoded_app.notebook import open_view
from decoded_app.server import application
from decoded_app.state.saved_view import save
from decoded_app.state.view_state import ViewState
from nmf_core import open_store
from tests.browser.driver import free_port
from tests.browser.wire import WireVisitor


def alive():
    gc.collect()
    return sum(
        type(one) in (ViewState, FigurePage) or Canvas in type(one).__mro__
        for one in gc.get_objects()
    )


async def come_and_go(dataset, link):
    port = free_port()
    quickly = {
        "check_unused_sessions_milliseconds": 100,
        "unused_session_lifetime_milliseconds": 3000,
    }
    server = get_server(
        lambda: application.create_page(dataset), port=port, address="127.0.0.1", **quickly
    )
    server.start()
    try:
        before, url = alive(), f"http://localhost:{port}/"
        visitors = [await WireVisitor.open(url)]
        await visitors[0].brush(1, -0.5, 0, 0, 0.3)
        visitors.append(await WireVisitor.open(f"{url}?view={link}"))
        assert alive() > before
        visitors.append(await WireVisitor.open(url))
        assert [len(visitor.views) for visitor in visitors] == [6, 0, 0]
        for visitor in visitors:
            visitor.close()
        async with asyncio.timeout(60):
            while server.get_sessions() or alive() > before:
                await asyncio.sleep(0.5)
        later = await WireVisitor.open(url)
        later.close()
        return later.views
    finally:
        server.stop()


def test_pages_are_limited_and_freed(small_store, monkeypatch):
    monkeypatch.setattr(application, "MOST_PAGES", 2)
    view = open_view(small_store)
    view.state.show_figure("trends", "mean_fractions")
    views = asyncio.run(come_and_go(Dataset(open_store(small_store)), save(view.state).token()))
    assert len(views) == 6


@pytest.mark.parametrize(("open_pages", "expected"), [(set(), [None]), ({"a visitor"}, [])])
def test_memory_is_given_back_after_the_garbage_is_collected(monkeypatch, open_pages, expected):
    class Page:
        pass

    page, seen = Page(), []
    page.itself, closed = page, weakref.ref(page)
    gc.collect()  # into the oldest generation, which is seldom collected by itself
    del page
    monkeypatch.setattr(application, "_open_pages", open_pages)
    monkeypatch.setattr(application, "return_free_memory", lambda: seen.append(closed()))
    application._free_closed_pages()
    assert seen == expected
