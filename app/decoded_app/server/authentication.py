"""The login and logout pages, and the check of who made each request.

Panel's own handlers take a missing password file's name for the password, cannot end a login, and
keep one link for all of a browser's tabs. These take their place under either way of serving.
"""

import hashlib
import hmac
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv6Address, IPv6Network, ip_address
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit
from weakref import WeakKeyDictionary

import panel as pn
from tornado.httputil import HTTPServerRequest
from tornado.web import Finish, HTTPError, RequestHandler
from tornado.websocket import WebSocketHandler

from decoded_app.dashboard.components import TEMPLATES
from decoded_app.dashboard.shell import Account
from decoded_app.panel_compat import GetUser, patch_authentication
from decoded_app.server.access import (
    PasswordChecker,
    TooManyFailures,
    password_file,
    read_passwords,
    refusal,
)
from decoded_app.server.logins import Logins
from nmf_core.errors import InputError

NOT_SET_UP = "This server's login is not set up properly, so nobody is let in. Its log says why."

_LOG = logging.getLogger(__name__)
_USER_COOKIE = "user"
"""Panel's: the signed name. Its age limits how long a login opens new pages."""
_PANEL_COOKIES = (_USER_COOKIE, "id_token", "access_token", "refresh_token", "oauth_expiry")
_TOKEN_COOKIE = "decoded_login"
_BROWSER_COOKIE = "decoded_browser"
_LOGGED_OUT_COOKIE = "decoded_logged_out"
_DAYS_KEPT = 365
_DAYS_FOR_OAUTH = 1 / 24

_logins = Logins()
_checker = PasswordChecker()
_accounts: WeakKeyDictionary[HTTPServerRequest, Account] = WeakKeyDictionary()


def install_authentication() -> None:
    """Put these handlers in the place of Panel's. Call it before the server is made."""
    # Panel's own pages load a logo and fonts from other hosts.
    pages = {"BASIC_LOGIN_TEMPLATE": "login.html", "ERROR_TEMPLATE": "login_failed.html"}
    patch_authentication(
        get_user=_get_user,
        password_login=PasswordLoginHandler,
        oauth_login_mixin=OAuthLoginMixin,
        logout=LogoutHandler,
        templates={name: TEMPLATES.get_template(file) for name, file in pages.items()},
    )


def account_of(request: HTTPServerRequest) -> Account | None:
    """Return who made a request for a page, or None if it came without a login."""
    return _accounts.get(request)


def admitted_name(handler: RequestHandler) -> str | None:
    """Return the login of a request from an open page, or None. Answer 403 to one who is refused.

    Panel's cookie is not asked for, since an open page outlasts it.
    """
    if password_file() or pn.config.oauth_provider:
        with _failing_closed(handler):
            name = _logins.name_of(_token(handler))
            reason = refusal(handler.request, name)
    else:
        name, reason = None, refusal(handler.request, None)
    if reason:
        raise HTTPError(403)
    return name


def _get_user(handler: RequestHandler, panel_get_user: GetUser) -> str | None:
    """Return the user whom Panel's cookie names, provided that their login is still in force."""
    request, token = handler.request, _token(handler)
    with _failing_closed(handler):
        name = _logins.name_of(token)
    signed = handler.get_signed_cookie(_USER_COOKIE, max_age_days=pn.config.oauth_expiry)
    # An OAuth provider's answer holds this tab's link, even if another tab has logged in since.
    from_provider = pn.config.oauth_provider and {"code", "state"} <= request.arguments.keys()
    if name is None or signed != name.encode() or from_provider:
        request.cookies.pop(_USER_COOKIE, None)  # Panel then finds nobody, or an anonymous guest
    else:
        _accounts[request] = Account(name, f".{_application(handler).auth_provider.logout_url}")
        if isinstance(handler, WebSocketHandler):
            _logins.watch(handler, token)
    return panel_get_user(handler)


class _LoginHandler(RequestHandler):
    """What the login and logout pages share."""

    def set_default_headers(self) -> None:
        """Keep these pages out of caches."""
        self.set_header("Cache-Control", "no-store")

    def set_cookie(self, name: str, value: str | bytes, *args: Any, **options: Any) -> None:
        """Record a login whenever Panel's cookie is set, which is how every provider grants one."""
        if name == _USER_COOKIE and value:
            user = self.get_signed_cookie(name, value if isinstance(value, str) else value.decode())
            with _failing_closed(self):
                token = _logins.start((user or b"").decode(), _token(self))
            # It outlasts Panel's cookie, so that a page that has been open for days can log out.
            self.set_cookie(_TOKEN_COOKIE, token, **self.cookie_options(_DAYS_KEPT))
            self.clear_cookie(_LOGGED_OUT_COOKIE, path=pn.config.cookie_path)
        super().set_cookie(name, value, *args, **options)

    def cookie_options(self, days: float) -> dict[str, Any]:
        """Return the options of a cookie that scripts cannot read and other sites cannot send."""
        options = {"expires_days": days, "path": pn.config.cookie_path, "samesite": "Lax"}
        # `panel serve` reads the proxy's header only with --use-xheaders.
        https = "https" in (self.request.protocol, self.request.headers.get("X-Forwarded-Proto"))
        return options | {"httponly": True, "secure": https}

    def show(self, page: str, **context: Any) -> None:
        """Answer with a template."""
        self.write(TEMPLATES.get_template(page).render(**context))


class PasswordLoginHandler(_LoginHandler):
    """Logs in by the password file. Each tab's link stays in its form's address."""

    def get(self) -> None:
        """Show the form, or go on to the link if the visitor is logged in."""
        with _failing_closed(self):
            read_passwords()
        if "next" in self.request.arguments and _application(self).auth_provider.get_user(self):
            self.redirect(self._link())
        else:
            self.show("login.html", errormessage=self.get_argument("error", ""))

    def post(self) -> None:
        """Check the name and the password, and log the visitor in if they match."""
        name, password = (self.get_body_argument(field, "") for field in ("username", "password"))
        with _failing_closed(self):
            passwords = read_passwords() or {}
        # The mark of a known browser depends on the password, so a new password voids old marks.
        secret, account = self.settings["cookie_secret"], repr((name, passwords.get(name)))
        mark = hmac.digest(secret.encode(), account.encode(), "sha256").hex()
        address = _client_address(self.request)
        known = self.get_signed_cookie(_BROWSER_COOKIE, max_age_days=_DAYS_KEPT) == mark.encode()
        client = self.get_cookie(_BROWSER_COOKIE, "") if known else address
        try:
            correct = _checker.check(passwords, name, password, client, known)
        except TooManyFailures as wait:
            self.set_status(429)
            self.set_header("Retry-After", wait.seconds)
            self.show("login.html", wait=wait.seconds)
            return
        if correct:
            self.set_signed_cookie(_BROWSER_COOKIE, mark, **self.cookie_options(_DAYS_KEPT))
            self.set_signed_cookie(
                _USER_COOKIE, name, **self.cookie_options(pn.config.oauth_expiry)
            )
            self.redirect(self._link(), status=303)
        else:
            # An unknown name is often a password in the wrong field.
            who = repr(name) if name in passwords else "an unknown name"
            _LOG.warning("A login as %s from %s failed", who, address)
            query = urlencode({"next": self.get_argument("next", ""), "error": 1})
            self.redirect(f"?{query}", status=303)

    def _link(self) -> str:
        """Return where the visitor was going, as a relative address that cannot leave the site."""
        application = _application(self)
        link = self.get_argument("next", "").removeprefix(application.prefix)
        root = "./" + "../" * (application.auth_provider.login_url.count("/") - 1)
        return root + (link[1:] if re.fullmatch(r"/[!-~]*", link) else "")


class OAuthLoginMixin(_LoginHandler):
    """Makes Panel's OAuth handlers respect a logout, and keep the link of each tab."""

    def prepare(self) -> None:
        """Refuse a link to another site, and do not log in again unasked after a logout."""
        if self.get_argument("next", "").startswith("//"):  # Panel 1.9 would follow ///host
            raise HTTPError(400, "The link leads to another site.")
        asked = self.request.method != "GET" or self._state() or "again" in self.request.arguments
        if self.get_cookie(_LOGGED_OUT_COOKIE) and not asked:
            # The provider would let a reloading tab straight back in.
            self.show("logout.html", again=f"?{self.request.query}&again=1")
            raise Finish

    def set_state_cookie(self, state: str) -> None:
        """Mark this browser as the one that began this login, beside any others that it began."""
        name = f"decoded_oauth_{_short_hash(state)}"
        self.set_signed_cookie(name, "1", **self.cookie_options(_DAYS_FOR_OAUTH))

    def get_state_cookie(self) -> str:
        """Return the state that the provider has sent back, if this browser began that login."""
        name = f"decoded_oauth_{_short_hash(self._state())}"
        if not self.get_signed_cookie(name, max_age_days=_DAYS_FOR_OAUTH):
            return ""
        self.clear_cookie(name, path=pn.config.cookie_path)
        return self._state()

    def clear_all_cookies(self, **_: Any) -> None:
        """Keep the cookies after a failed attempt: a login cannot be ended without its token."""

    def _state(self) -> str:
        # The provider answers to the dashboard's address, which passes its query on as `next`.
        passed_on = parse_qs(urlsplit(self.get_argument("next", "")).query)
        return self.get_argument("state", passed_on.get("state", [""])[0])


class LogoutHandler(_LoginHandler):
    """Ends this browser's login, in all of its tabs and for any copy of its cookies."""

    def get(self) -> None:
        """End the login and clear its cookies."""
        with _failing_closed(self):
            _logins.end(_token(self))
        for name in (*_PANEL_COOKIES, _TOKEN_COOKIE):
            self.clear_cookie(name, path=pn.config.cookie_path)
        if pn.config.oauth_provider:
            self.set_cookie(_LOGGED_OUT_COOKIE, "1", **self.cookie_options(_DAYS_KEPT))
        self.show("logout.html", again="./")


@contextmanager
def _failing_closed(handler: RequestHandler) -> Iterator[None]:
    """Answer 503, with no other content, if logins cannot be checked."""
    try:
        if not handler.settings.get("cookie_secret"):
            raise InputError("logins need --cookie-secret; `panel secret` makes one")
        yield
    except InputError as error:
        _logins.log(error)
        handler.set_status(503)
        handler.set_header("Cache-Control", "no-store")
        raise Finish(
            TEMPLATES.get_template("login_unavailable.html").render(reason=NOT_SET_UP)
        ) from None


def _client_address(request: HTTPServerRequest) -> str:
    """Return the visitor's address. Only a peer on a private network is believed to be a proxy."""
    peer = request.connection.context.address  # type: ignore[union-attr]
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    try:
        address = ip_address(peer[0] if isinstance(peer, tuple) else "127.0.0.1")
        if forwarded and address.is_private:
            address = ip_address(forwarded)
    except ValueError:
        return "an unknown address"
    if isinstance(address, IPv6Address):  # one machine commonly has a whole /64
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)


def _application(handler: RequestHandler) -> Any:
    """Return Bokeh's application, which has more attributes than Tornado's type says."""
    return handler.application


def _token(handler: RequestHandler) -> str:
    return handler.get_cookie(_TOKEN_COOKIE, "")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
