"""The server behind `decoded serve`: its options, its worker processes and a clean stop."""

import os
import re
import secrets
import signal
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import panel as pn
from bokeh.server.server import BaseServer
from panel import auth
from panel.io.server import get_server
from tornado.ioloop import IOLoop, PeriodicCallback
from tornado.web import RedirectHandler

from decoded_app.dashboard.shell import TITLE
from decoded_app.dashboard.tasks import cancel_all
from decoded_app.panel_compat import add_routes, login_root_path
from decoded_app.server.access import HOW_TO_OPEN, has_login, is_loopback, is_public
from decoded_app.server.application import Health, HealthHandler, create_page, prepare
from nmf_core.errors import InputError
from nmf_core.store import Store

_HIGHEST_PORT = 65535
_MOST_PROCESSES = 64
_SHORTEST_SECRET = 32


@dataclass(frozen=True)
class ServerConfig:
    """Where and how the server listens."""

    address: str
    port: int
    origins: Sequence[str]
    """Names other than localhost under which visitors reach the server."""
    prefix: str
    processes: int

    def check(self) -> None:
        """Refuse values that make no sense, and a server that would be open unintentionally."""
        if not 1 <= self.port <= _HIGHEST_PORT:
            raise InputError(f"the port must be from 1 to {_HIGHEST_PORT}, not {self.port}")
        if not 1 <= self.processes <= _MOST_PROCESSES:
            raise InputError(f"there can be 1 to {_MOST_PROCESSES} processes")
        if not re.fullmatch(r"(/[A-Za-z0-9_-]+)*", self.prefix):
            raise InputError("a prefix is a path of letters, digits, - and _, such as /abundances")
        for origin in self.origins:
            if not re.fullmatch(r"[^/:\s]+(:[0-9]{1,5})?", origin):
                raise InputError(f"an origin is a host and perhaps a port, not {origin}")
        hosts = [self.address, *(origin.partition(":")[0] for origin in self.origins)]
        outside = [host for host in hosts if not is_loopback(host)]
        if not has_login() and not is_public() and outside:
            raise InputError(
                f"other machines could reach the stars at {outside[0] or 'any address'}: "
                f"{HOW_TO_OPEN}"
            )


def configure_access(password_file: str | None, public: bool) -> None:
    """Set the access options where `panel serve app` keeps them, so that both follow one rule."""
    if public:
        os.environ["DECODED_PUBLIC"] = "1"
    from_environment = os.environ.pop("PANEL_BASIC_AUTH", None)  # Panel would lower its case
    if (password_file := password_file or from_environment) and pn.config.oauth_provider:
        raise InputError("choose a password file or OAuth, not both")
    pn.config.basic_auth = password_file  # type: ignore[misc]


def serve(store: Store | Path | None, config: ServerConfig, show: bool) -> None:
    """Serve a store, or the one that `find_store` gives, until a signal stops the server."""
    config.check()
    login = _login_options()
    dataset = prepare(store)
    address, port, prefix = config.address, config.port, config.prefix
    own_names = [
        f"{host}:{port}" for host in ("localhost", "127.0.0.1", address) if ":" not in host
    ]
    shutdown = _Shutdown()
    try:
        # With several processes only the workers return. Their parent waits for them, and exits.
        server = get_server(
            lambda: create_page(dataset),
            title=TITLE,
            address=address,
            port=port,
            prefix=prefix,
            root_path=login_root_path(prefix),
            cookie_path=f"{prefix}/",
            websocket_origin=[*own_names, *config.origins],
            num_procs=config.processes,
            use_xheaders=True,
            # The page's token comes back in a header, which proxies limit in length.
            include_headers=[],
            include_cookies=[],
            **login,
        )
    except OSError as error:
        raise InputError(f"cannot listen on {address}:{port}: {error.strerror}") from error
    # Outside the prefix, so that a container's check need not know it.
    routes: list[Any] = [("/health", HealthHandler, {"health": Health(dataset)})]
    if prefix:  # OAuth comes back without the last slash
        routes.append((prefix, RedirectHandler, {"url": f"{prefix}/", "permanent": False}))
    add_routes(server, routes)
    print(f"Serving at http://{own_names[-1]}{prefix}/", flush=True)
    if show:
        server.io_loop.add_callback(server.show, "/")
    shutdown.serve_until_signalled(server)
    cancel_all()


def _login_options() -> dict[str, Any]:
    config = pn.config
    if provider := config.oauth_provider:
        if provider not in auth.AUTH_PROVIDERS:
            known = ", ".join(auth.AUTH_PROVIDERS)
            raise InputError(f"PANEL_OAUTH_PROVIDER must be one of {known}")
        if not (config.oauth_key and config.oauth_secret):
            raise InputError("OAuth needs PANEL_OAUTH_KEY and PANEL_OAUTH_SECRET")
    # Without a secret of the owner's, logins last until the server stops.
    secret = config.cookie_secret or secrets.token_urlsafe(_SHORTEST_SECRET)
    if len(secret) < _SHORTEST_SECRET:
        raise InputError(f"PANEL_COOKIE_SECRET needs {_SHORTEST_SECRET} characters: `panel secret`")
    login = {"oauth_provider": provider} if provider else {"basic_auth": config.basic_auth}
    return login | {"cookie_secret": secret}


class _Shutdown:
    """Stops all of a server's processes when any of them gets a signal.

    An exception from a signal's handler is lost if it strikes during a fork. So the signal only
    leaves a byte in a socket, which nobody reads and every worker watches, whenever it starts.
    """

    def __init__(self) -> None:
        self._parent = os.getpid()
        self._signalled, self._sender = socket.socketpair()
        self._sender.setblocking(False)
        self._catch_signals()

    def serve_until_signalled(self, server: BaseServer) -> None:
        """Run the server's event loop until a signal arrives or the parent process dies."""
        self._catch_signals()  # again, since Panel and a fork can each undo it
        loop = server.io_loop
        loop.add_handler(self._signalled, lambda *_: loop.stop(), IOLoop.READ)
        if os.getpid() != self._parent:  # SIGKILL leaves no byte
            PeriodicCallback(
                lambda: loop.stop() if os.getppid() != self._parent else None, 500
            ).start()
        server.start()
        loop.start()

    def _catch_signals(self) -> None:
        signal.set_wakeup_fd(self._sender.fileno(), warn_on_full_buffer=False)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) is not signal.SIG_IGN:  # as under `nohup`
                signal.signal(number, lambda *_: None)
