"""Sending tables to TOPCAT on this machine, and receiving its subsets of them, over SAMP."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any
from uuid import uuid4
from xmlrpc.client import Error as RemoteCallError

import numpy as np
import pandas as pd

from nmf_core.arrays import Integers
from nmf_core.errors import InputError
from nmf_core.io.writers import write_table

_LOAD = "table.load.votable"
_SELECT = "table.select.rowList"
_SECONDS_TO_LOAD = 120
_CONNECTION_ERRORS = (OSError, HTTPException, RemoteCallError)
_CONFIGURING = Lock()
_NOT_RUNNING = "TOPCAT is not running on this machine. Start it, and send the stars again."


class TopcatLink:
    """A connection to the user's SAMP hub, which TOPCAT starts. It is made at the first `send`.

    It listens on the loopback address only, and never starts a hub of its own.

    Parameters
    ----------
    on_subset : callable
        Called, on another thread, with the labels of the rows of each subset that comes back.
    """

    def __init__(self, on_subset: Callable[[Integers], None]) -> None:
        self._inbox = _Inbox(on_subset)
        self._client: Any = None
        self._disconnect: Callable[[], object] = lambda: None
        self._lock = Lock()

    def send(self, table: pd.DataFrame, labels: Integers, name: str) -> None:
        """Load a table into TOPCAT, and wait until it is there.

        Parameters
        ----------
        table : DataFrame
            Sent as a VOTable, with the units and provenance in its `attrs`.
        labels : ndarray of int, (rows,)
            What `on_subset` is to be told for each row, such as its row in a store.
        name : str
            The table's name in TOPCAT.

        Raises
        ------
        InputError
            If TOPCAT is not running, or does not load the table.
        """
        with self._lock, TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            try:
                recipient = self._find_topcat()
                write_table(table, path := Path(folder, "stars.vot"))
                table_id = f"decoded-{uuid4()}"
                self._inbox.labels[table_id] = labels
                fields = {"url": path.as_uri(), "table-id": table_id, "name": name}
                reply = self._client.call_and_wait(
                    recipient, {"samp.mtype": _LOAD, "samp.params": fields}, str(_SECONDS_TO_LOAD)
                )
            except _CONNECTION_ERRORS as error:
                raise InputError(f"the stars did not reach TOPCAT: {error}") from None
        if reply["samp.status"] == "samp.error":
            cause = reply.get("samp.error", {}).get("samp.errortxt", "it gave no reason")
            raise InputError(f"TOPCAT could not load the stars: {cause}")

    def close(self) -> None:
        """Leave the hub. A later `send` connects again."""
        self._client = None
        self._disconnect()

    def _find_topcat(self) -> str:
        """Return TOPCAT's id on the hub, connecting anew if the hub has been restarted."""
        listeners = None
        if self._client is not None:
            with suppress(*_CONNECTION_ERRORS):
                listeners = self._client.get_subscribed_clients(_LOAD)
        if listeners is None:
            self._connect()
            listeners = self._client.get_subscribed_clients(_LOAD)
        # Not to every program that listens: a web page can be one.
        for listener in sorted(listeners):
            if self._client.get_metadata(listener).get("samp.name", "").lower() == "topcat":
                return str(listener)
        raise InputError(_NOT_RUNNING)

    def _connect(self) -> None:
        from pyvo import samp  # slow to import

        self.close()
        client = samp.SAMPIntegratedClient(name="decoded-abundances", addr="127.0.0.1")
        try:
            # By default the library would call a web site, to see whether it is online.
            with _CONFIGURING, samp.conf.set_temp("use_internet", False):
                client.connect()
        except (samp.SAMPHubError, KeyError):  # the second if only hubs of other lock files run
            raise InputError(_NOT_RUNNING) from None
        inbox = self._inbox

        def on_call(key: str, sender: str, call: str, mtype: str, fields: Any, extra: Any) -> None:
            problem = inbox.receive(fields)
            failure = {"samp.status": "samp.error", "samp.error": {"samp.errortxt": problem}}
            client.reply(
                call, failure if problem else {"samp.status": "samp.ok", "samp.result": {}}
            )

        def on_notice(key: str, sender: str, mtype: str, fields: Any, extra: Any) -> None:
            inbox.receive(fields)

        client.bind_receive_call(_SELECT, on_call)
        client.bind_receive_notification(_SELECT, on_notice)
        self._client, self._disconnect = client, weakref.finalize(self, _leave, client)


class _Inbox:
    """Turns the rows that TOPCAT names into the sender's labels. It does not keep a link alive."""

    def __init__(self, on_subset: Callable[[Integers], None]) -> None:
        self.labels: dict[str, Integers] = {}
        self._on_subset = on_subset

    def receive(self, fields: Mapping[str, Any]) -> str:
        """Pass a subset on. Return why it was refused, or an empty string."""
        labels = self.labels.get(str(fields.get("table-id")))
        if labels is None:
            return "this table was not sent by this view of decoded-abundances"
        try:
            rows = np.array(fields["row-list"], np.int64)
        except (KeyError, TypeError, ValueError, OverflowError):
            return "the rows are not a list of numbers"
        if rows.ndim != 1 or ((rows < 0) | (rows >= len(labels))).any():
            return "the rows are not those of the table that was sent"
        self._on_subset(labels[rows])
        return ""


def _leave(client: Any) -> None:
    with suppress(*_CONNECTION_ERRORS):  # the hub may be gone
        client.disconnect()
