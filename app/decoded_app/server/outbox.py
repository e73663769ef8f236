"""The files that wait to be downloaded, and the handler that streams them beside the page.

They wait on disk, where every process of a server finds them. A file is named by a hash of its
secret address and of its owner's login, so only a request with both can reach it.
"""

import asyncio
import atexit
import hashlib
import logging
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import BinaryIO
from weakref import WeakSet

from tornado.iostream import StreamClosedError
from tornado.web import HTTPError, RequestHandler

from decoded_app.panel_compat import add_page_route
from decoded_app.server.access import private_folder
from decoded_app.server.authentication import admitted_name
from decoded_app.state.downloads import metered
from nmf_core.errors import InputError

_LOG = logging.getLogger(__name__)
_LARGEST_BYTES = 10**9
"""Of one file, and of all that wait for one page."""
_MOST_FOR_A_PAGE = 25
_TOTAL_BYTES = 4 * 10**9
_MOST_FILES = 1000
_BYTES_BETWEEN_CHECKS = 8_000_000
_SECONDS_KEPT = 600
_SECONDS_KEPT_EMPTY = 86_400
"""A file is empty for as long as its table waits for a turn."""
_SECONDS_STALLED = 300
_CHUNK_BYTES = 1 << 18
_NO_ROOM = "The server has no room for this download. Try again in a few minutes."

_outboxes: WeakSet["Outbox"] = WeakSet()


def install_downloads() -> None:
    """Add the handler beside the page, and clear what a killed server has left."""
    add_page_route(r"/download/([\w-]+/[\w.-]+)", DownloadHandler)
    atexit.register(close_outboxes)
    with suppress(InputError, OSError):  # the first download says what is wrong
        _sweep()


def close_outboxes() -> None:
    """Remove every file that this process has written."""
    for outbox in list(_outboxes):
        outbox.close()


class Outbox:
    """The downloads of one page. `owner` is the name of its login, if it has one."""

    def __init__(self, owner: str | None) -> None:
        self._owner, self._is_open = owner, True
        self._files: list[Path] = []
        self._lock = Lock()
        _outboxes.add(self)

    def publish(self, name: str, write: Callable[[BinaryIO], object]) -> str:
        """Have `write` fill a file, and return its address relative to the page.

        Raises
        ------
        InputError
            If the file is too large, or there is no room for it.
        """
        address = f"{secrets.token_urlsafe()}/{name}"
        try:
            with self._new_file(address) as file:
                write(metered(file, _size_check()))
        except OSError as error:
            _LOG.error("decoded: error: a download cannot be written (%s); set TMPDIR", error)
            raise InputError(_NO_ROOM) from None
        self._drop_oldest()
        return f"download/{address}"

    def close(self) -> None:
        """Remove this page's files. One that is being sent is still sent to its end."""
        with self._lock:
            self._is_open = False
            for path in self._files:
                _remove(path)

    @contextmanager
    def _new_file(self, address: str) -> Iterator[BinaryIO]:
        _check_room()
        path = _file_of(self._owner, address)
        with self._lock:
            if not self._is_open:
                raise InputError("The page has been closed.")
            self._files.append(path)
            file = path.open("xb")
        try:
            with file:
                yield file
        except BaseException:
            _remove(path)
            raise

    def _drop_oldest(self) -> None:
        """Bound what a browser leaves unfetched, so that one page cannot take all the room."""
        with self._lock:
            sizes = {}
            for path in self._files:
                with suppress(FileNotFoundError):
                    sizes[path] = path.stat().st_size
            while len(sizes) > _MOST_FOR_A_PAGE or sum(sizes.values()) > _LARGEST_BYTES:
                del sizes[oldest := next(iter(sizes))]
                _remove(oldest)
            self._files = list(sizes)


class DownloadHandler(RequestHandler):
    """Sends a file to its owner, and removes it as the last of it goes."""

    def initialize(self, **_: object) -> None:
        """Ignore the arguments that Bokeh gives to each of a page's routes."""

    def set_default_headers(self) -> None:
        """Keep the answer out of caches and of nginx's spool, and never show it as a page."""
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Accel-Buffering", "no")
        self.set_header("X-Content-Type-Options", "nosniff")

    def compute_etag(self) -> None:
        """Give no tag, as nothing is cached."""

    async def get(self, address: str) -> None:
        """Stream the file. After a broken connection it stays, so the browser can try again."""
        owner = admitted_name(self)
        try:
            path = _file_of(owner, address)
            file = path.open("rb")
        except (InputError, OSError):
            raise HTTPError(404) from None
        with file:
            self.set_header("Content-Type", "application/octet-stream")
            self.set_header("Content-Length", size := os.fstat(file.fileno()).st_size)
            name = address.partition("/")[2]
            self.set_header("Content-Disposition", f'attachment; filename="{name}"')
            try:
                while not file.closed:
                    chunk = await asyncio.to_thread(file.read, _CHUNK_BYTES)
                    # Removed first, so that whoever has all of it finds the address gone.
                    if not chunk or file.tell() == size:
                        file.close()
                        await asyncio.to_thread(_remove, path)
                    self.write(chunk)
                    await asyncio.wait_for(self.flush(), _SECONDS_STALLED)
            except (StreamClosedError, TimeoutError):
                self.detach().close()


def _size_check() -> Callable[[int], None]:
    """Return a function that refuses a growing file once it has outgrown a limit."""
    checked = 0

    def check(written: int) -> None:
        nonlocal checked
        if written > _LARGEST_BYTES:
            raise InputError(
                f"A download holds up to {_LARGEST_BYTES / 1e9:g} GB. "
                "Choose fewer stars or columns, or Parquet."
            )
        if written - checked > _BYTES_BETWEEN_CHECKS:
            checked = written
            _check_room()

    return check


def _check_room() -> None:
    sizes = _sweep()
    if len(sizes) > _MOST_FILES or sum(sizes) > _TOTAL_BYTES:
        raise InputError(_NO_ROOM)


def _sweep() -> list[int]:
    """Remove the files that nobody has come for, and return the sizes of the others."""
    sizes = []
    for path in private_folder("downloads").iterdir():
        with suppress(FileNotFoundError):
            status = path.stat()
            kept = _SECONDS_KEPT if status.st_size else _SECONDS_KEPT_EMPTY
            if time.time() > status.st_mtime + kept:
                _remove(path)
            else:
                sizes.append(status.st_size)
    return sizes


def _file_of(owner: str | None, address: str) -> Path:
    return private_folder("downloads") / hashlib.sha256(repr((owner, address)).encode()).hexdigest()


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is being sent, until a later sweep
        path.unlink()
