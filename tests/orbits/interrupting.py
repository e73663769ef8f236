"""Stopping an integration part of the way, and comparing the stores that result."""

import json

import pytest

CHUNK = 4


def interrupt(run, after, during="Integrating"):
    """Call `run(progress=...)`, and stop it as Ctrl-C does once `after` stars are integrated."""

    def progress(stage, done, total):
        if stage.startswith(during) and done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=progress)


def chunk_files(folder):
    return sorted(folder.glob("*.orbit-chunk"))


def contents(store):
    """Every byte of a store but the time of its making."""
    files = {file.name: file.read_bytes() for file in store.iterdir()}
    undated = json.loads(files["manifest.json"]) | {"created": None, "checksum": None}
    return files | {"manifest.json": undated}
