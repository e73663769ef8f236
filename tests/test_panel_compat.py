"""Each use of a private name of Panel or Bokeh still does what it is there for."""

import asyncio
from unittest.mock import Mock

import panel as pn
import pytest
from bokeh.document import Document
from bokeh.server.views.ws import WSHandler
from panel import auth
from panel.io import document
from panel.io.server import get_server
from tornado.httpclient import AsyncHTTPClient, HTTPClientError
from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from decoded_app import panel_compat as compat
from tests.browser.driver import free_port
from tests.browser.wire import WireVisitor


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
    compat.send_every_message()
    asyncio.run(serve())
    assert sent == ["first", "second"]


def answering(text):
    return type("Handler", (RequestHandler,), {"get": lambda self: self.write(text)})


def fetch_from(page, paths, routes=(), **options):
    """The answers of a server that shows `page`."""

    async def fetch():
        server = get_server(page, port=free_port(), address="127.0.0.1", **options)
        compat.add_routes(server, routes)
        server.start()
        try:
            urls = [f"http://127.0.0.1:{server.port}{path}" for path in paths]
            return [(await AsyncHTTPClient().fetch(url)).body.decode() for url in urls]
        finally:
            server.stop()

    return asyncio.run(fetch())


def test_routes_are_added_outside_the_prefix():
    routes = [("/extra", answering("here"))]
    assert fetch_from(pn.Row(), ["/extra"], routes, prefix="/team") == ["here"]


def test_the_original_request_has_the_headers_that_the_token_lacks():
    seen = []

    def page():
        context = pn.state.curdoc.session_context
        seen.extend([compat.original_request(context), context.request])
        return pn.Row()

    fetch_from(page, ["/"], include_headers=[])
    original, stand_in = seen
    assert isinstance(original, HTTPServerRequest)
    assert "Host" in original.headers and "Host" not in stand_in.headers


def test_a_released_root_is_forgotten():
    page = pn.Row(text := pn.pane.HTML("before"))
    root = page.get_root(Document())
    compat.release_root(page, root)
    text.object = "after"
    assert root.children[0].text == "before" and root.ref["id"] not in pn.state._views


def test_a_websocket_opens_only_from_an_allowed_origin(monkeypatch):
    monkeypatch.setattr(WSHandler, "prepare", WSHandler.prepare)  # to be put back

    async def connect():
        server = get_server(pn.Row(), port=free_port(), address="127.0.0.1")
        server.start()
        try:
            (await WireVisitor.open(f"http://localhost:{server.port}/")).close()
        finally:
            server.stop()

    compat.restrict_origins(lambda request, origin: origin.startswith("http://localhost:"))
    asyncio.run(connect())
    compat.restrict_origins(lambda request, origin: False)
    with pytest.raises(HTTPClientError, match="403"):
        asyncio.run(connect())


@pytest.fixture
def patched(monkeypatch):
    """The requests for which Panel has asked who made them."""
    asked = []
    for provider in (auth.BasicAuthProvider, auth.OAuthProvider):
        for name in {"get_user", "login_handler", "logout_handler"} & set(vars(provider)):
            monkeypatch.setattr(provider, name, vars(provider)[name])  # to be put back
    compat.patch_authentication(
        get_user=lambda handler, own: asked.append((handler.request.path, own(handler))),
        password_login=answering("password"),
        oauth_login_mixin=answering("oauth"),
        logout=answering("logout"),
        templates={},
    )
    yield asked
    pn.config.oauth_provider = pn.config.cookie_secret = None


@pytest.mark.parametrize(
    ("login", "options"),
    [("password", {"basic_auth": "unused"}), ("oauth", {"oauth_provider": "generic"})],
)
def test_both_providers_use_the_patched_check_and_handlers(patched, login, options):
    answers = fetch_from(pn.Row(), ["/", "/logout"], cookie_secret="s" * 32, **options)
    assert answers == [login, "logout"]
    assert patched == [("/", None)]
