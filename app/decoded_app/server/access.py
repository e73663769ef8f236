"""Who may see the stars: this machine, those who have logged in, or everyone."""

import logging
import os
from ipaddress import ip_address
from urllib.parse import urlsplit

import panel as pn
from tornado.httputil import HTTPServerRequest

from decoded_app.server.passwords import read_passwords
from nmf_core.errors import InputError

_LOG = logging.getLogger(__name__)
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")

HOW_TO_OPEN = (
    "set up a login (--basic-auth FILE, or OAuth), or let anyone in with `decoded serve --public` "
    "or DECODED_PUBLIC=1"
)


def is_public() -> bool:
    """Return whether the owner has chosen to let anyone in."""
    return os.environ.get("DECODED_PUBLIC") == "1"


def has_login() -> bool:
    """Return whether visitors log in.

    Raises
    ------
    InputError
        If the password file is broken, or OAuth would let in more people than is likely meant.
    """
    if not pn.config.oauth_provider:
        return read_passwords() is not None
    if not _listed_users():
        raise InputError(
            "OAuth admits anyone who has an account with the provider: list who may come in as "
            "DECODED_USERS=name,name or, if all of them may, as DECODED_USERS='*'"
        )
    return True


def refusal(request: HTTPServerRequest, user: str | None) -> str | None:
    """Return why this visitor is turned away, or None. `user` is None without a login."""
    if has_login() and user is not None:
        if not pn.config.oauth_provider or _listed_users() & {"*", user.lower()}:
            return None
        return f"You are logged in as {user}, who is not on this server's list of users."
    if is_public() or _seems_local(request):
        return None
    return (
        f"This dashboard is open only to the machine that it runs on. Its owner can {HOW_TO_OPEN}."
    )


def allows_origin(request: HTTPServerRequest, origin: str) -> bool:
    """Return whether a page from `origin` may connect.

    A proxy that adds no header and rewrites `Host` makes its visitors seem local. Only the origin
    that their browser names gives them away, and they get no stars without a login.
    """
    protected = pn.config.basic_auth or pn.config.oauth_provider
    if protected or is_public() or not _seems_local(request):  # then `refusal` is not misled
        return True
    if is_loopback(urlsplit(origin).hostname or ""):
        return True
    _LOG.error("decoded: error: a visitor from %.100r was turned away: %s", origin, HOW_TO_OPEN)
    return False


def is_loopback(host: str) -> bool:
    """Return whether a name or an address is this machine's own."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _seems_local(request: HTTPServerRequest) -> bool:
    proxied = any(header in request.headers for header in _PROXY_HEADERS)
    places = request.remote_ip or "", request.host_name.strip("[]")
    return not proxied and all(map(is_loopback, places))


def _listed_users() -> set[str]:
    return set(os.environ.get("DECODED_USERS", "").lower().replace(",", " ").split())
