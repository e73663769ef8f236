import asyncio
from unittest.mock import Mock

import pytest
from bokeh.document import Document
from panel.io import document

from decoded_app.serving.delivery import send_every_message


class Socket:
    pass


@pytest.mark.skipif(not hasattr(document, "_WRITE_MSGS"), reason="this Panel has no such race")
def test_a_message_queued_as_a_write_finishes_is_sent(monkeypatch):
    page, connection, sent = Document(), Mock(_socket=Socket()), []
    connection.protocol.create = lambda kind, events: events

    async def write(message):
        sent.append(message)
        if message == "first":
            document.schedule_write_events(page, [connection], "second")

    async def serve():
        document.schedule_write_events(page, [connection], "first")
        for _ in range(20):
            await asyncio.sleep(0)

    monkeypatch.setitem(document.extra_socket_handlers, Socket, lambda _, msg: [write(msg)])
    send_every_message()
    asyncio.run(serve())
    assert sent == ["first", "second"]
