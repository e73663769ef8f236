"""Starting the dashboard. `panel serve app` and `decoded serve` both come through here."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import panel as pn
import panel_material_ui as pmui

from decoded_app.dashboard.explore.picture import warm_up
from decoded_app.dashboard.shell import TITLE, Shell
from decoded_app.dataset import Dataset
from decoded_app.demo import find_store
from nmf_core.errors import InputError
from nmf_core.store import open_store

_HIGHEST_PORT = 65535


@cache
def prepare(path: Path | None = None) -> Dataset:
    """Load the store and compile the kernels, once for all visitors."""
    store = open_store(path or find_store())
    print(f"Preparing {len(store):,} stars from {store.path}", file=sys.stderr, flush=True)
    dataset = Dataset(store)
    warm_up(dataset)
    dataset.bands(store.default_channels)
    return dataset


def visit(dataset: Dataset | None = None) -> pmui.Page:
    """One visitor's page."""
    return Shell(dataset or prepare()).page


def serve(path: Path | None, port: int, address: str, origins: Sequence[str], show: bool) -> None:
    if not 1 <= port <= _HIGHEST_PORT:
        raise InputError(f"the port must be from 1 to {_HIGHEST_PORT}, not {port}")
    dataset = prepare(path)
    own_names = [f"{host}:{port}" for host in ("localhost", "127.0.0.1", address)]
    try:
        pn.serve(
            lambda: visit(dataset),
            port=port,
            address=address,
            websocket_origin=[*own_names, *origins],
            title=TITLE,
            show=show,
        )
    except OSError as error:
        raise InputError(f"cannot listen on {address}:{port}: {error.strerror}") from error
