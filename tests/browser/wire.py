"""A visitor without a browser, who sends what one would. Twenty Chromiums would swamp the cores."""

import asyncio
import json
import re
from itertools import count
from urllib.parse import urlsplit

from tornado.httpclient import AsyncHTTPClient, HTTPRequest
from tornado.websocket import websocket_connect

FRAME = [300, 200]
"""The pixels of a view on a laptop."""


class WireVisitor:
    @classmethod
    async def open(cls, url, token=None, cookie=""):
        """`url` is that of the page itself."""
        if token is None:
            page = await AsyncHTTPClient().fetch(
                url, headers={"Cookie": cookie}, request_timeout=300
            )
            token = re.search(r'"token":\s*"(.*?)"', page.body.decode())[1]
        request = HTTPRequest(
            f"ws{url.removeprefix('http').partition('?')[0].rstrip('/')}/ws",
            headers={"Origin": f"http://{urlsplit(url).netloc}", "Cookie": cookie},
            request_timeout=300,
        )
        visitor = cls()
        visitor._ids = count()
        visitor._socket = await websocket_connect(
            request, subprotocols=["bokeh", token], max_message_size=10**8, compression_options={}
        )
        visitor.is_compressed = "Sec-WebSocket-Extensions" in visitor._socket.headers
        await visitor._until('"ACK"')
        await visitor._send("PULL-DOC-REQ", {})
        document = await visitor._until('{"doc"')
        visitor._components, visitor.views = {}, []
        json.loads(document, object_hook=visitor._note_component)
        await visitor._event("document_ready", {})
        if "LinkedViews" in visitor._components:  # a visitor who is refused has none
            frame = await visitor._frame_after(action="sizes", sizes=[FRAME] * 6, is_new=True)
            visitor.views = [view["key"] for view in frame["views"]]
        return visitor

    async def brush(self, view, left, bottom, right, top):
        """Returns once the new pictures have arrived."""
        corners = [[left, bottom], [right, bottom], [right, top], [left, top]]
        shape = {"kind": "box", "corners": corners, "view": view, "key": self.views[view]}
        await self._frame_after(action="brush", step=next(self._ids), **shape)

    async def show(self, page, figure):
        """Open a first figure, and return once its plots have arrived."""
        await self._tell("Messenger", action="go", page=page, figure=figure)
        json.loads(await self._until('"ChartGrid"'), object_hook=self._note_component)
        await self._tell("ChartGrid", alone=[1080, 520], beside=[700, 520], plots=0)
        await self._until("ColumnDataSource")

    def close(self):
        self._socket.close()

    def _note_component(self, model):
        if model.get("name", "").endswith("ReactiveESM"):
            self._components[model["attributes"].get("name")] = model["id"]
        return model

    async def _tell(self, component, **message):
        model = {"id": self._components[component]}
        await self._event("data_event", {"model": model, "data": _map(message)})

    async def _frame_after(self, **message):
        await self._tell("LinkedViews", **message)
        patch = await asyncio.wait_for(self._until('"arrays"'), 120)
        return json.loads(json.loads(re.search(r'"json",\s*("(?:[^"\\]|\\.)*")', patch)[1]))

    async def _event(self, name, values):
        event = {"type": "event", "name": name, "values": _map(values)}
        sent = {"kind": "MessageSent", "msg_type": "bokeh_event", "msg_data": event}
        await self._send("PATCH-DOC", {"events": [sent]})

    async def _send(self, kind, content):
        for part in ({"msgid": str(next(self._ids)), "msgtype": kind}, {}, content):
            await self._socket.write_message(json.dumps(part))

    async def _until(self, text):
        while (frame := await self._socket.read_message()) is not None:
            if isinstance(frame, str):
                assert '"msgtype": "ERROR"' not in frame
                if text in frame:
                    return frame
        raise ConnectionError("the server closed the connection")


def _map(values):
    return {"type": "map", "entries": list(values.items())}
