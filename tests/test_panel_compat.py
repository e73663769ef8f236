"""Each use of a private name of Panel or Bokeh still does what it is there for."""

import ast
import asyncio
import gzip
import re
import socket
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urljoin, urlsplit

import panel as pn
import param
import pytest
from bokeh.application import Application
from bokeh.document import Document
from bokeh.document.events import MessageSentEvent
from bokeh.models import LogScale, Plot
from bokeh.server.views.ws import WSHandler
from panel import auth
from panel.custom import Child, JSComponent
from panel.io import document
from panel.io.server import get_server
from panel.io.state import set_curdoc
from panel.models.esm import DataEvent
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


def test_a_route_is_added_below_the_page_whatever_its_address():
    class Beside(answering("beside")):
        def initialize(self, **_):
            pass

    compat.add_page_route("/beside", Beside)
    try:
        assert fetch_from(pn.Column, ["/team/beside"], prefix="/team") == ["beside"]
        assert fetch_from({"app": pn.Column}, ["/app/beside"]) == ["beside"]
    finally:
        compat.per_app_patterns.remove(("/beside", Beside))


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


def test_a_page_is_built_only_after_the_wait(monkeypatch):
    steps = []

    async def wait():
        await asyncio.sleep(0.01)
        steps.append("waited")

    monkeypatch.setattr(Application, "on_session_created", Application.on_session_created)
    compat.before_each_page(wait)
    fetch_from(lambda: steps.append("built") or pn.Row(), ["/", "/"])
    assert steps == ["waited", "built"] * 2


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


@pytest.mark.parametrize("script", ["js/bokeh.min.js", "extensions/panel/panel.min.js"])
def test_scripts_and_messages_travel_compressed(script):
    async def visit():
        server = get_server(pn.Row(), port=free_port(), address="127.0.0.1")
        server.start()
        url, client = f"http://localhost:{server.port}/", AsyncHTTPClient()

        def fetch(name, **headers):
            options = {"decompress_response": False, "raise_error": False, "headers": headers}
            return client.fetch(f"{url}static/{name}", **options)

        try:
            gzipped = {"Accept-Encoding": "gzip"}
            plain, packed = await fetch(script), await fetch(script, **gzipped)
            again = await fetch(script, **gzipped, **{"If-None-Match": packed.headers["Etag"]})
            absent = await fetch(script.replace(".min", ".absent"), **gzipped)
            (visitor := await WireVisitor.open(url)).close()
            return plain.body, packed.body, again.code, absent.code, visitor.is_compressed
        finally:
            server.stop()

    compat.compress_responses()
    plain, packed, *others = asyncio.run(visit())
    assert gzip.decompress(packed) == plain and 3 * len(packed) < len(plain)
    assert others == [304, 404, True]


def test_a_websocket_does_not_hold_small_frames_back(monkeypatch):
    sockets, prepare = [], WSHandler.prepare

    def note_socket(handler):
        sockets.append(handler.request.connection.stream.socket)
        return prepare(handler)

    monkeypatch.setattr(WSHandler, "prepare", note_socket)
    monkeypatch.setattr(WSHandler, "open", WSHandler.open)  # to be put back

    async def has_no_delay():
        server = get_server(pn.Row(), port=free_port(), address="127.0.0.1")
        server.start()
        try:
            visitor = await WireVisitor.open(f"http://localhost:{server.port}/")
            option = sockets[-1].getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            visitor.close()
            return bool(option)
        finally:
            server.stop()

    compat.send_without_delay()
    assert asyncio.run(has_no_delay())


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


def test_a_login_leads_to_the_prefix():
    async def redirect():
        options = {"prefix": "/team", "root_path": compat.login_root_path("/team")}
        login = {"basic_auth": "unused", "cookie_secret": "s" * 32}
        server = get_server(pn.Row(), port=free_port(), address="127.0.0.1", **options, **login)
        server.start()
        try:
            url = f"http://127.0.0.1:{server.port}/team/"
            answer = await AsyncHTTPClient().fetch(url, follow_redirects=False, raise_error=False)
            return urlsplit(urljoin(url, answer.headers["Location"])).path
        finally:
            server.stop()

    try:
        assert asyncio.run(redirect()) == "/team/login"
    finally:
        pn.config.basic_auth = pn.config.cookie_secret = None


class Echo(compat.ScriptComponent):
    text = param.String()
    child = Child()
    script = "export function render() {}"
    css = ("p { color: red }",)

    def receive_message(self, message):
        self.send_message({"echo": message})


@pytest.fixture
def echo():
    """A component, its model and the model's document."""
    component, page = Echo(child=Echo()), Document()
    page.add_root(model := component.get_root(page))
    yield component, model, page
    compat.release_root(component, model)


def test_a_component_has_its_own_script_and_only_its_own_stylesheets(echo):
    _, model, _ = echo
    assert (model.esm, model.stylesheets) == (Echo.script, list(Echo.css))


def test_messages_reach_a_component_and_leave_it(echo):
    _, model, page = echo
    sent = []
    page.on_change(sent.append)
    with set_curdoc(page):
        page.callbacks.trigger_event(DataEvent(model, data="hello"))
    messages = [event.msg_data.data for event in sent if isinstance(event, MessageSentEvent)]
    assert messages == [{"echo": "hello"}]


def test_only_plain_values_bypass_panels_update(echo, monkeypatch):
    component, model, _ = echo
    updates, update = [], JSComponent._update_model
    monkeypatch.setattr(
        JSComponent, "_update_model", lambda *args: updates.append(set(args[1])) or update(*args)
    )
    component.text = "new"
    assert (model.data.text, updates) == ("new", [])
    component.visible = False
    component.child = pn.pane.HTML("other")
    assert (model.visible, model.data.child.text) == (False, "other")
    assert updates == [{"visible"}, {"child"}]


def test_data_models_are_tagged_as_panel_would(echo):
    _, model, _ = echo
    ref, fresh = model.ref["id"], type(model.data)()
    JSComponent._patch_datamodel_ref(fresh, ref)
    assert len(fresh.tags) == 1
    assert fresh.tags[0] in model.data.tags and fresh.tags[0] in model.data.child.data.tags


def test_the_graph_is_rebuilt_once_and_only_if_a_model_was_replaced(monkeypatch):
    page, plot = Document(), Plot()
    page.add_root(plot)
    monkeypatch.setattr(page.models, "recompute", recompute := Mock(wraps=page.models.recompute))
    with compat.defer_graph_update(page):
        plot.width = 100
    assert recompute.call_count == 0
    with compat.defer_graph_update(page):
        plot.x_scale, plot.y_scale = LogScale(), LogScale()
    assert recompute.call_count == 1 and plot.x_scale.document is plot.y_scale.document is page
    plot.x_scale, plot.y_scale = LogScale(), LogScale()
    assert recompute.call_count == 3


def is_private(name):
    return re.fullmatch(r"_\w*[^\W_]", name) is not None


def private_uses(source):
    """The private names in a module that may be Panel's or Bokeh's."""
    library = {name for one in (Echo(), pn.Column(), pn.GridBox(), Plot()) for name in dir(one)}
    tree, own, used = ast.parse(source), set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                paths = [f"{getattr(node, 'module', '')}.{a.name}".strip(".") for a in names]
                parts = [path.split(".") for path in paths]
                used |= {name for path in parts if path[0] in ("panel", "bokeh") for name in path}
            case ast.Call(func=ast.Name(id="getattr" | "setattr" | "hasattr"), args=[_, name, *_]):
                used.add(str(getattr(name, "value", "")))
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                own.add(name)
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.FunctionDef(name=name):
                own.add(name)
    used -= own - library
    # An override, or an attribute of `self`, can be the library's only in a class with a base.
    for derived in (n for n in ast.walk(tree) if isinstance(n, ast.ClassDef) and n.bases):
        fields = ("attr", "name", "id")
        used |= library & {getattr(n, f, "") for n in ast.walk(derived) for f in fields}
    return set(filter(is_private, used)) - {"_asdict", "_replace", "_fields"}


@pytest.mark.parametrize(
    "source",
    [
        "from panel.io.document import _x",
        "import bokeh._x",
        "pn.state._x.clear()",
        "getattr(server, '_x')",
        "class A(pn.Row):\n def _cleanup(self): pass",
        "class A(Component):\n _esm = ''",
        "class A(Component):\n def f(self): self._models.clear()",
    ],
)
def test_the_search_finds_a_private_name(source):
    assert len(private_uses(source)) == 1


def test_no_other_module_uses_a_private_name():
    own = Path(compat.__file__)
    modules = [path for path in own.parents[1].rglob("*.py") if path != own]
    found = {str(path): private_uses(path.read_bytes()) for path in modules}
    assert len(found) > 20
    found[str(own.parent / "dashboard/inline_views.py")].remove("_esm")  # anywidget's public name
    assert {path: names for path, names in found.items() if names} == {}
