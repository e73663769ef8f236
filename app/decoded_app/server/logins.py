"""The records of current logins, and the closing of pages whose login has ended.

A signed cookie cannot be taken back, so each login also has a random token and a record on disk.
Every process of a server sees the records, and they outlast a restart.
A login without a record is not valid.
"""

import hashlib
import logging
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from weakref import WeakKeyDictionary

import panel as pn
from pydantic import BaseModel, ValidationError
from tornado.ioloop import PeriodicCallback
from tornado.websocket import WebSocketHandler

from decoded_app.server.access import password_file, private_folder, read_passwords
from nmf_core.errors import InputError

_LOG = logging.getLogger(__name__)
_CHECK_MILLISECONDS = 500
_SECONDS_A_DAY = 86_400
_SECONDS_BETWEEN_SWEEPS = 600


class _Record(BaseModel, frozen=True):
    name: str
    source: str
    """The password file or the OAuth provider: one account's servers share the folder."""
    password_hash: str


class Logins:
    """The logins of one server. Its methods raise InputError while logins cannot be checked."""

    def __init__(self) -> None:
        self._sockets: WeakKeyDictionary[WebSocketHandler, str] = WeakKeyDictionary()
        self._timer: PeriodicCallback | None = None
        self._swept_with: Mapping[str, str] | None = None
        self._next_sweep = 0.0
        self._last_error = ""

    def start(self, name: str, earlier_token: str) -> str:
        """Record a login, and return the token for the browser's cookie.

        A browser has one login, so that logging out reaches all of its tabs: an earlier one is
        continued if it has the same name, and is ended otherwise.
        """
        with _file_errors():
            if self.name_of(earlier_token) == name:
                os.utime(_record_file(earlier_token))
                return earlier_token
            self.end(earlier_token)
            file = _record_file(token := secrets.token_urlsafe())
            # Renamed into place, so that another process never sweeps away half a record.
            staging = file.with_suffix(".new")
            staging.write_text(_record(name, file, read_passwords()).model_dump_json(), "utf-8")
            staging.replace(file)
        return token

    def end(self, token: str) -> None:
        """End a login. Its pages close at once in this process, and within a second in others."""
        with _file_errors():
            _record_file(token).unlink(missing_ok=True)
        self.close_ended_pages()

    def name_of(self, token: str) -> str | None:
        """Return who holds this token, or None if it is not that of a login in force."""
        if self._timer is None:  # started here, in the process and the loop that serve requests
            self._timer = PeriodicCallback(self.close_ended_pages, _CHECK_MILLISECONDS)
            self._timer.start()
        with _file_errors():
            return _verified_name(_record_file(token), read_passwords())

    def watch(self, socket: WebSocketHandler, token: str) -> None:
        """Close a page's connection when this login ends."""
        self._sockets[socket] = token

    def close_ended_pages(self) -> None:
        """Close the pages whose login has ended, or all of them if that cannot be told."""
        tokens = {socket: token for socket, token in self._sockets.items() if socket.ws_connection}
        try:
            with _file_errors():
                passwords = read_passwords()
                files = {token: _record_file(token) for token in set(tokens.values())}
                live = {token for token, file in files.items() if _verified_name(file, passwords)}
                if passwords != self._swept_with or time.monotonic() > self._next_sweep:
                    self._sweep(passwords, in_use=[files[token] for token in live])
        except InputError as error:
            # An editor empties the file for a moment, so only a second failure closes pages.
            live = set() if self._last_error else set(tokens.values())
            self.log(error)
        else:
            self._last_error = ""
        for socket, token in tokens.items():
            if token not in live:
                socket.close(1008, "The login has ended")

    def log(self, error: InputError) -> None:
        """Tell the server's owner why nobody is let in, once for as long as the cause lasts."""
        if str(error) != self._last_error:
            self._last_error = str(error)
            _LOG.error("decoded: error: %s", error)

    def _sweep(self, passwords: Mapping[str, str] | None, in_use: list[Path]) -> None:
        """Delete ended logins, so that putting a name or a password back does not revive them."""
        for file in in_use:  # age alone never closes a page that someone is working in
            with suppress(FileNotFoundError):
                os.utime(file)
        for file in private_folder("logins").glob("*.json"):
            _verified_name(file, passwords)
        self._swept_with = passwords
        self._next_sweep = time.monotonic() + _SECONDS_BETWEEN_SWEEPS


def _verified_name(file: Path, passwords: Mapping[str, str] | None) -> str | None:
    """Return the name in a record that is in force. One that has ended is deleted."""
    try:
        record, last_used = _Record.model_validate_json(file.read_bytes()), file.stat().st_mtime
    except (FileNotFoundError, ValidationError):
        return None
    if record.source != _source():
        return None
    lifetime = pn.config.oauth_expiry * _SECONDS_A_DAY + _SECONDS_BETWEEN_SWEEPS
    if record == _record(record.name, file, passwords) and time.time() < last_used + lifetime:
        return record.name
    file.unlink(missing_ok=True)
    return None


def _record(name: str, file: Path, passwords: Mapping[str, str] | None) -> _Record:
    password = (passwords or {}).get(name, "")
    return _Record(name=name, source=_source(), password_hash=_hash(file.name + password))


def _source() -> str:
    file = password_file()
    return str(file.absolute()) if file else f"{pn.config.oauth_provider} {pn.config.oauth_key}"


def _record_file(token: str) -> Path:
    return private_folder("logins") / f"{_hash(token)}.json"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"logins cannot be kept in {gettempdir()} ({error.strerror}); set TMPDIR"
        ) from error
