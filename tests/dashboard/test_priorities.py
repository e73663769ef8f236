"""Long work on the event loop goes between visitors' brushes, and is never held up for good."""

import asyncio
from threading import Event

import pytest

from decoded_app.dashboard import tasks
from decoded_app.dashboard.tasks import EmbeddedDocument, LatestTaskRunner, take_turn


def order_of_events(monkeypatch, patience, answer_after):
    """What happens first, when a page waits for its turn during a brush."""
    monkeypatch.setattr(tasks, "_MOST_SECONDS_TO_GIVE_WAY", patience)
    monkeypatch.setattr(tasks, "_urgent", {})
    events, computed = [], Event()

    async def arrive():
        await take_turn()
        events.append("page")

    async def scene():
        document, drawn = EmbeddedDocument(asyncio.get_running_loop()), asyncio.Event()

        def draw(_):
            events.append("brush")
            drawn.set()

        steps = lambda: 1, lambda *_: computed.wait(60), draw, pytest.fail
        LatestTaskRunner(document, *steps, priority="urgent").request()
        pages = asyncio.gather(arrive(), arrive())
        await asyncio.wait([pages], timeout=answer_after)
        computed.set()
        await asyncio.gather(pages, drawn.wait())

    asyncio.run(scene())
    return events


def test_pages_wait_for_a_brush_that_is_under_way(monkeypatch):
    assert order_of_events(monkeypatch, 60, answer_after=0.2) == ["brush", "page", "page"]


def test_a_brush_that_is_never_answered_keeps_nobody_out(monkeypatch):
    assert order_of_events(monkeypatch, 0.05, answer_after=60) == ["page", "page", "brush"]


def test_a_result_is_prepared_in_pieces_and_dropped_if_the_state_changes_between_them():
    state, events = ["first"], []

    async def scene():
        document, drawn = EmbeddedDocument(asyncio.get_running_loop()), asyncio.Event()

        def prepare(result):
            events.append(result)
            if len(events) == 2:
                state[0] = "second"
            return len(events) == 4

        def draw(result):
            events.append(f"drew {result}")
            drawn.set()

        steps = lambda: state[0], lambda request, _: request, draw, pytest.fail
        LatestTaskRunner(document, *steps, prepare=prepare).request()
        await drawn.wait()

    asyncio.run(scene())
    assert events == ["first", "first", "second", "second", "drew second"]
