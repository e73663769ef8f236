"""Every use of a private name of Panel or Bokeh, and every patch to them.

Each has a test in tests/test_panel_compat.py, which fails if the library changes. The browser's
counterpart is dashboard/static/bokeh_compat.js.
"""

import gzip
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from bokeh.application.application import Application, SessionContext
from bokeh.document import Document
from bokeh.model import Model
from bokeh.server.server import BaseServer
from bokeh.server.urls import per_app_patterns
from bokeh.server.views.multi_root_static_handler import MultiRootStaticHandler
from bokeh.server.views.static_handler import StaticHandler
from bokeh.server.views.ws import WSHandler
from jinja2 import Template
from panel import auth
from panel.custom import JSComponent
from panel.io import document as panel_document
from panel.io.state import state
from panel.reactive import Reactive
from panel.viewable import Viewable
from tornado.httputil import HTTPServerRequest
from tornado.web import HTTPError, RequestHandler, StaticFileHandler

GetUser = Callable[[RequestHandler], str | None]
Handler = type[RequestHandler]

# As Panel defines them, so that patching twice does not wrap a patch.
_document: Any = panel_document
_dispatch: Any = getattr(panel_document, "_dispatch_msgs", None)
_prepare_socket, _open_socket = WSHandler.prepare, WSHandler.open
_on_session_created = Application.on_session_created
_send_file = {kind: kind.get for kind in (StaticHandler, MultiRootStaticHandler)}
_get_user: Any = vars(auth.BasicAuthProvider)["get_user"]
_oauth_login_handler: Any = vars(auth.OAuthProvider)["login_handler"]


class OwnStylesheets(Reactive):
    """Sends the browser `css` alone, without the stylesheets that Panel adds to each component."""

    css: Sequence[str] = ()

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        properties = super()._process_param_change(params)
        if "stylesheets" in properties:
            properties["stylesheets"] = list(self.css)
        return properties


class ScriptComponent(OwnStylesheets, JSComponent):
    """A component that the JavaScript module `script` draws, with cheaper updates than Panel's."""

    script: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._esm = cls.script

    def send_message(self, message: Any) -> None:
        """Send a message to the script's `msg:custom` listeners."""
        self._send_msg(message)

    def receive_message(self, message: Any) -> None:
        """Handle what the script has passed to `model.send_msg`. Subclasses override this."""

    def _handle_msg(self, data: Any) -> None:
        self.receive_message(data)

    @classmethod
    def _patch_datamodel_ref(cls, props: Any, ref: str, *_: Any, **__: Any) -> None:
        """Tag this model only. Panel 1.9 searches its children too, which tag themselves."""
        if f"__ref:{ref}" not in props.tags:
            props.tags.append(f"__ref:{ref}")

    def _update_model(self, events: Any, msg: Any, root: Any, model: Any, *others: Any) -> None:
        """Set plain values directly on the model. Panel's way costs a millisecond for each."""
        if any(name in JSComponent.param or name in model.children for name in (*events, *msg)):
            super()._update_model(events, msg, root, model, *others)
        else:
            self._set_on_model(msg, root, model.data)


@contextmanager
def defer_graph_update(document: Document) -> Iterator[None]:
    """Rebuild the document's graph of models once, at the end, and only if a model was replaced.

    Bokeh walks the whole page for each new scale or ticker, which can add up to seconds. Its own
    `freeze` walks once even if there was none, which would slow every brush.
    """
    models, invalid = document.models, False

    def note_invalid() -> None:
        nonlocal invalid
        invalid = True

    models.invalidate = note_invalid  # hides the method, on this document only
    try:
        yield
    finally:
        vars(models).pop("invalidate", None)
        if invalid:
            models.invalidate()


def login_root_path(prefix: str) -> str | None:
    """Return the `root_path` that leads a login to `prefix`. Panel after 1.9 adds it by itself."""
    return None if hasattr(auth, "normalize_root_path") else f"{prefix}/"


def add_routes(server: BaseServer, routes: Sequence[Any]) -> None:
    """Add Tornado routes that, unlike Bokeh's `extra_patterns`, lie outside the server's prefix."""
    server._tornado.add_handlers(".*", list(routes))


def add_page_route(pattern: str, handler: Handler) -> None:
    """Add a route below the page's own address, in every server that is made afterwards.

    `panel serve` gives an app no way to add one. The handler's `initialize` gets Bokeh's arguments.
    """
    if (pattern, handler) not in per_app_patterns:
        per_app_patterns.insert(0, (pattern, handler))


def original_request(context: SessionContext) -> HTTPServerRequest:
    """Return the request that opened a session.

    The headers and cookies of `context.request` are whatever the visitor's token says.
    """
    request: HTTPServerRequest = context.request._request
    return request


def release_root(page: Viewable, root: Model) -> None:
    """Make Panel forget the models that `page.get_root` made outside any session."""
    page._cleanup(root)
    state._views.pop(root.ref["id"], None)


def send_every_message() -> None:
    """Fix a race in Panel 1.9, the last for Python 3.11, which leaves a busy server's pages stale.

    A write that finishes clears the mark of the messages queued meanwhile, and they are then not
    sent until the page next changes.
    """

    async def dispatch_marked(page: object) -> None:
        if page in _document._WRITE_MSGS:
            _document._WRITE_BLOCK[page] = True
        await _dispatch(page)

    if hasattr(_document, "_WRITE_MSGS"):
        _document._dispatch_msgs = dispatch_marked


def send_without_delay() -> None:
    """Turn off Nagle's algorithm on the websockets, which Bokeh leaves on.

    Bokeh writes a message in several small frames. The later ones would wait until the first is
    acknowledged, which takes a round trip and up to 40 ms more.
    """

    def open_socket(self: WSHandler) -> Any:
        self.set_nodelay(True)
        return _open_socket(self)

    WSHandler.open = open_socket


def before_each_page(wait: Callable[[], Awaitable[None]]) -> None:
    """Await `wait` before a visitor's page is built. An app's own hooks cannot be coroutines."""

    async def on_session_created(self: Application, session_context: SessionContext) -> None:
        await wait()
        await _on_session_created(self, session_context)

    Application.on_session_created = on_session_created


def compress_responses() -> None:
    """Compress the websocket's messages, and the scripts and styles of Bokeh and Panel.

    `panel serve` gives an app no way to ask for either. Tornado's own compression would hold up
    the event loop to compress megabytes again for each visitor.
    """

    async def send_file(self: StaticFileHandler, path: str, include_body: bool = True) -> None:
        self.set_header("Vary", "Accept-Encoding")
        accepted = "gzip" in self.request.headers.get("Accept-Encoding", "")
        if not (accepted and include_body and path.endswith((".js", ".css"))):
            plain = next(get for kind, get in _send_file.items() if isinstance(self, kind))
            await plain(self, path, include_body)
            return
        self.path = self.parse_url_path(path)
        asked = self.get_absolute_path(self.root, self.path)
        if not (found := self.validate_absolute_path(self.root, asked)):
            raise HTTPError(404)
        self.absolute_path = found
        self.modified = self.get_modified_time()
        self.set_headers()
        if self.should_return_304():
            self.set_status(304)
        else:
            self.set_header("Content-Encoding", "gzip")
            self.write(_gzipped(Path(found).resolve()))

    for kind in _send_file:
        kind.get = send_file
    WSHandler.get_compression_options = lambda _: {"compression_level": 1}


@cache
def _gzipped(path: Path) -> bytes:
    return gzip.compress(path.read_bytes(), compresslevel=6)


def restrict_origins(allows: Callable[[HTTPServerRequest, str], bool]) -> None:
    """Let a websocket open only if `allows` accepts its request and origin, and Bokeh does too."""

    # Not in `check_origin`, which Tornado 6.6 skips if the browser says that the origin is its own.
    async def prepare(self: WSHandler) -> None:
        origin = self.request.headers.get("Origin")
        if origin and not allows(self.request, origin):
            raise HTTPError(403)
        await _prepare_socket(self)

    WSHandler.prepare = prepare


def patch_authentication(
    *,
    get_user: Callable[[RequestHandler, GetUser], str | None],
    password_login: Handler,
    oauth_login_mixin: Handler,
    logout: Handler,
    templates: Mapping[str, Template],
) -> None:
    """Change Panel's authentication providers, which `panel serve` gives an app no way to choose.

    Parameters
    ----------
    get_user
        Decides who made a request. It is given the handler and Panel's own function.
    password_login, logout
        Handlers that take the place of Panel's.
    oauth_login_mixin
        Overrides methods of the login handler of whichever OAuth provider is in use.
    templates
        Pages that take the place of Panel's, by the names that `panel.auth` has for them.
    """

    def wrapped_get_user(provider: auth.BasicAuthProvider) -> GetUser:
        return lambda handler: get_user(handler, _get_user.fget(provider))

    def oauth_login(provider: auth.OAuthProvider) -> Handler:
        handler = _oauth_login_handler.fget(provider)
        return type(handler.__name__, (oauth_login_mixin, handler), {})

    patches = [
        (auth.BasicAuthProvider, "get_user", property(wrapped_get_user)),  # OAuth's calls this too
        (auth.BasicAuthProvider, "login_handler", password_login),
        (auth.BasicAuthProvider, "logout_handler", logout),
        (auth.OAuthProvider, "login_handler", property(oauth_login)),
        *((auth, name, template) for name, template in templates.items()),
    ]
    for owner, name, value in patches:
        getattr(owner, name)  # a name that Panel has dropped must not pass unnoticed
        setattr(owner, name, value)
