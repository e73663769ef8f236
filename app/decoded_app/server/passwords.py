"""The password file, and the slowing of repeated guesses at it."""

import codecs
import hashlib
import hmac
import math
import mmap
import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import panel as pn
from pydantic import Field, TypeAdapter, ValidationError

from nmf_core.errors import InputError

_Text = Annotated[str, Field(min_length=1)]
_PASSWORDS: TypeAdapter[dict[str, str]] = TypeAdapter(
    Annotated[dict[_Text, _Text], Field(min_length=1)]
)
_COUNTERS = 1 << 16
_SECONDS_REMEMBERED = 3600


@dataclass(frozen=True)
class GuessLimit:
    """After `free_failures`, the wait starts at a second and doubles up to `longest_wait`."""

    free_failures: int
    longest_wait: int


ONE_CLIENT = GuessLimit(free_failures=5, longest_wait=60)
ALL_NEW_BROWSERS = GuessLimit(free_failures=50, longest_wait=5)
"""Bounds guesses from many addresses. Its waits are short, because they hold up the name's user."""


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


class TooManyFailures(Exception):
    """The password was not looked at, and none will be for so many `seconds`."""

    def __init__(self, seconds: int) -> None:
        super().__init__(seconds)
        self.seconds = seconds


class PasswordChecker:
    """Checks passwords, and refuses to for a while after repeated failures.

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
        own = table[self._place(name, client)]
        counters = [(own, ONE_CLIENT)]
        if not known:
            counters.append((table[self._place(name)], ALL_NEW_BROWSERS))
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

    def _place(self, *parts: str) -> int:
        digest = hashlib.blake2b(repr(parts).encode(), key=self._key, digest_size=8).digest()
        return int.from_bytes(digest) % _COUNTERS


def _wait(failures: float, limit: GuessLimit) -> float:
    """Return the seconds that must pass after the last of so many failures."""
    if failures < limit.free_failures:
        return -math.inf
    return float(min(2 ** min(failures - limit.free_failures, 16), limit.longest_wait))
