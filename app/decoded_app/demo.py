"""Which store to serve, and the synthetic demo for when there is none."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from nmf_core.parallel import progress_display

DEFAULT_STORE = Path("data/store")
DEMO_STORE = Path("data/demo")


def find_store() -> Path:
    """Return $DECODED_STORE, else data/store, else the demo, which is built on first use."""
    if named := os.environ.get("DECODED_STORE"):
        return Path(named)
    return DEFAULT_STORE if DEFAULT_STORE.exists() else demo_store()


def demo_store() -> Path:
    """Return the demo's folder, after building the demo if it is not there."""
    if not DEMO_STORE.exists():
        _build_demo()
    return DEMO_STORE


def _build_demo() -> None:
    from nmf_core.catalog.mock import write_mock
    from nmf_core.precompute import precompute

    print(f"Building the synthetic demo in {DEMO_STORE}, once.", file=sys.stderr)
    with TemporaryDirectory() as folder, progress_display() as progress:
        catalog = Path(folder, "synthetic_dr19.fits")
        write_mock(catalog, progress=progress)
        manifest = precompute(catalog, DEMO_STORE, progress=progress)
    print(
        f"Built {manifest.stars:,} SYNTHETIC stars. For more: decoded info {DEMO_STORE}", flush=True
    )
