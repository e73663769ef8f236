"""A private SAMP hub on the loopback address, and a stand-in for TOPCAT on it."""

from contextlib import contextmanager
from urllib.parse import urlsplit
from urllib.request import url2pathname

from astropy.table import Table
from pyvo import samp


def lock_variable(folder):
    """The value of SAMP_HUB that leads to the hub of `private_hub(folder)`."""
    return f"std-lockurl:{(folder / 'samp-lock').as_uri()}"


@contextmanager
def private_hub(folder):
    with samp.conf.set_temp("use_internet", False):
        hub = samp.SAMPHubServer(
            addr="127.0.0.1", lockfile=str(folder / "samp-lock"), web_profile=False
        )
    hub.start()
    try:
        yield hub
    finally:
        hub.stop()


class StandIn:
    """Loads the tables that it is sent, and sends rows of them back."""

    def __init__(self, hub, name="topcat"):
        self.tables, self.client = [], samp.SAMPIntegratedClient(name=name, addr="127.0.0.1")
        with samp.conf.set_temp("use_internet", False):
            self.client.connect(hub)
        self.client.bind_receive_call("table.load.votable", self._load)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()

    def _load(self, key, sender, call, mtype, fields, extra):
        self.tables.append((sender, fields, Table.read(url2pathname(urlsplit(fields["url"]).path))))
        self.client.reply(call, {"samp.status": "samp.ok", "samp.result": {}})

    def select(self, rows, table=-1, **changes):
        """Send a subset of one of the tables, and return the status of the reply."""
        sender, fields, _ = self.tables[table]
        fields = {"table-id": fields["table-id"], "row-list": list(map(str, rows))} | changes
        message = {"samp.mtype": "table.select.rowList", "samp.params": fields}
        return self.client.call_and_wait(sender, message, "60")["samp.status"]
