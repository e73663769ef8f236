"""Mends a race in Panel 1.9, the last for Python 3.11, which left a busy server's pages stale.

A write that finishes clears the mark of the messages queued meanwhile, and they are then not sent
until the page next changes.
"""

from typing import Any

from panel.io import document

_panel: Any = document
_dispatch: Any = getattr(document, "_dispatch_msgs", None)


def send_every_message() -> None:
    if hasattr(_panel, "_WRITE_MSGS"):
        _panel._dispatch_msgs = _dispatch_marked


async def _dispatch_marked(page: object) -> None:
    if page in _panel._WRITE_MSGS:
        _panel._WRITE_BLOCK[page] = True
    await _dispatch(page)
