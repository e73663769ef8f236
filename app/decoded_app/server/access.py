"""Who may see the stars: the rules, the password file and the limits on guessing."""

import codecs
import hashlib
import hmac
import logging
import math
import mmap
import os
import secrets
import stat
import time
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from tempfile import gettempdir
from typing import Annotated
from urllib.parse import urlsplit

import numpy as np
import panel as pn
from pydantic import Field, TypeAdapter, ValidationError
from tornado.httputil import HTTPServerRequest

from nmf_core.errors import InputError

_Text = Annotated[str, Field(min_length=1)]
_PASSWORDS: TypeAdapter[dict[str, str]] = TypeAdapter(
    Annotated[dict[_Text, _Text], Field(min_length=1)]
)
_COUNTERS = 1 << 16
_SECONDS_REMEMBERED = 3600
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
    """Return why this visitor is refused, or None. `user` is None without a login."""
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
    that their browser names shows that they are not, and they are refused without a login.
    """
    protected = pn.config.basic_auth or pn.config.oauth_provider
    if protected or is_public() or not _seems_local(request):  # then `refusal` is not misled
        return True
    if is_loopback(urlsplit(origin).hostname or ""):
        return True
    _LOG.error("decoded: error: a visitor from %.100r was turned away: %s", origin, HOW_TO_OPEN)
    return False


def is_at_this_machine(request: HTTPServerRequest) -> bool:
    """Return whether a visitor may use this machine's desktop programs, such as TOPCAT.

    A proxy's visitors can seem local. `allows_origin` turns them away only from a server that has
    no login and is not public, so on any other server nobody counts as being here.
    """
    is_shared = pn.config.basic_auth or pn.config.oauth_provider or password_file() or is_public()
    return not is_shared and _seems_local(request)


def is_loopback(host: str) -> bool:
    """Return whether a name or an address is this machine's own."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def password_file() -> Path | None:
    """Return the password file's path, or None if logins are by OAuth or there are none."""
    if pn.config.oauth_provider:  # Panel then gives the provider's name for `basic_auth` too
        return None
    # Panel would lower the variable's case.
    name = os.environ.get("PANEL_BASIC_AUTH") or pn.config.basic_auth
    return Path(name) if name else None


def read_passwords() -> dict[str, str] | None:
    """Read the passwords by name, or return None if the server uses no password file.

    Raises
    ------
    InputError
        If the file is missing or malformed. The message repeats nothing that is in it.
    """
    if (path := password_file()) is None:
        return None
    try:
        return _PASSWORDS.validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise InputError(f"the password file cannot be read: {error.strerror}") from None
    except ValidationError as error:
        raise InputError(
            'the password file must be JSON such as {"name": "password"}, in UTF-8 and with no '
            f"empty password ({error.errors()[0]['msg']})"
        ) from None


def private_folder(purpose: str) -> Path:
    """Return a folder that only this account's processes share. It is made again if it is gone."""
    owner = os.getuid() if os.name == "posix" else 0  # Windows has a TEMP for each account
    folder = Path(gettempdir(), f"decoded-{purpose}-{owner}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    private = stat.S_ISDIR(status.st_mode) and status.st_uid == owner and not status.st_mode & 0o077
    if os.name == "posix" and not private:
        raise InputError(f"others may change {folder}; remove it, or set TMPDIR to another folder")
    return folder


class TooManyFailures(Exception):
    """Raised when the visitor must wait `seconds` before another password is checked."""

    def __init__(self, seconds: int) -> None:
        super().__init__(seconds)
        self.seconds = seconds


@dataclass(frozen=True)
class _GuessLimit:
    """After `free_failures`, the wait starts at a second and doubles up to `longest_wait`."""

    free_failures: int
    longest_wait: int


_ONE_CLIENT = _GuessLimit(free_failures=5, longest_wait=60)
_ALL_NEW_BROWSERS = _GuessLimit(free_failures=50, longest_wait=5)
"""Bounds guesses from many addresses. Its waits are short, because they hold up the name's user."""


class PasswordChecker:
    """Checks passwords, and makes a visitor wait after repeated failures.

    Failures count against one name from one client, so nobody's mistakes hold up another name, or
    a browser that has logged in before. Nothing sleeps, so parallel guesses gain nothing. The
    counters have a fixed size, and are shared with the processes that are forked later.
    """

    def __init__(self) -> None:
        self._key = secrets.token_bytes()
        # Unknown names are slowed alike, so that a wait does not tell which names exist. They have
        # their own half of the table, so that a flood of them fills no user's counter.
        shape = 2, _COUNTERS, 2
        memory = mmap.mmap(-1, math.prod(shape) * 8)
        self._counters = np.frombuffer(memory, np.float64).reshape(shape)

    def check(
        self, passwords: Mapping[str, str], name: str, password: str, client: str, known: bool
    ) -> bool:
        """Return whether the password is that of the name.

        Parameters
        ----------
        passwords
            From `read_passwords`.
        name, password
            As typed.
        client
            What tells this visitor from others: an address, or the mark of a known browser.
        known
            Whether this browser has logged in under this name before.

        Raises
        ------
        TooManyFailures
            If the visitor has to wait.
        """
        table, now = self._counters[int(name in passwords)], time.monotonic()
        own = table[self._index(name, client)]
        counters = [(own, _ONE_CLIENT)]
        if not known:
            counters.append((table[self._index(name)], _ALL_NEW_BROWSERS))
        wait = max(last + _wait(failures, limit) - now for (failures, last), limit in counters)
        if wait > 0:
            raise TooManyFailures(math.ceil(wait))
        matches = hmac.compare_digest(password.encode(), passwords.get(name, "").encode())
        if matches and name in passwords:
            own[:] = 0
            return True
        for counter, _ in counters:
            failures, last = counter
            counter[:] = (failures + 1 if now - last < _SECONDS_REMEMBERED else 1), now
        return False

    def _index(self, *parts: str) -> int:
        digest = hashlib.blake2b(repr(parts).encode(), key=self._key, digest_size=8).digest()
        return int.from_bytes(digest) % _COUNTERS


def _wait(failures: float, limit: _GuessLimit) -> float:
    """Return the seconds that must pass after the last of so many failures."""
    if failures < limit.free_failures:
        return -math.inf
    return float(min(2 ** min(failures - limit.free_failures, 16), limit.longest_wait))


def _seems_local(request: HTTPServerRequest) -> bool:
    proxied = any(header in request.headers for header in _PROXY_HEADERS)
    places = request.remote_ip or "", request.host_name.strip("[]")
    return not proxied and all(map(is_loopback, places))


def _listed_users() -> set[str]:
    return set(os.environ.get("DECODED_USERS", "").lower().replace(",", " ").split())
