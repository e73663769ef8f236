"""The commands and the slowest library calls, beside release 0.1.0 on the same synthetic stars."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.timing import Comparison, Measurement, timed
from nmf_core.store.manifest import read_manifest

RELEASE, COMMIT = "0.1.0", "bc1f28d"
CHECKOUT = Path(__file__).resolve().parents[1]
ROUNDS = 3
ROWS_TO_WARM = 6000
"""Each job first runs untimed on a catalogue of this size, which compiles its kernels."""

_COMMAND = "import sys; from decoded_app.cli import main; sys.exit(main())"
# A call on the small store loads the kernels, as a running server has done.
_CALL = """
import sys, time
from nmf_core import open_store, trust
for store in map(open_store, sys.argv[1:]):
    start = time.perf_counter()
    {}
print(time.perf_counter() - start)
"""
_CALLS = {
    "A refit at M=8": ("trust.refit(store, trust.Recipe(n_channels=8))", 3),
    "The first e_f column": ("trust.fraction_errors(store, 4)", 5),
}
_COMMANDS = {
    "precompute": lambda catalog, store: (catalog, "-o", store, "--overwrite"),
    "export": lambda catalog, store: (store, "-o", f"{store}.parquet"),
    "report": lambda catalog, store: (store, "-o", f"{store}.report"),
}
_COMMAND_TARGET = 2


def import_path(source):
    return f"{source}{os.pathsep}{source / 'app'}"


def released_store(release, store, cache):
    """A store that the release has built, at M=4, of about as many stars as `store` has."""
    rows = _rows_for(store)
    if not (built := cache.resolve() / f"{RELEASE}-{rows}").exists():
        with TemporaryDirectory() as folder:
            catalog = Path(folder, "stars.fits")
            python(CHECKOUT, _COMMAND, "mock", "-o", catalog, "--stars", rows)
            python(release, _COMMAND, "precompute", catalog, "-o", built, "--channels", 4)
    return built


def _rows_for(store):
    return read_manifest(store).stars * 6 // 5  # the cuts keep five sixths


def python(source, code, *arguments):
    """What `code` prints, with the packages of the folder `source`."""
    environment = os.environ | {"PYTHONPATH": import_path(source)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    command = [sys.executable, "-P", "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def unpack_release(cache):
    """The folder with the release's source, or None if git does not have its commit."""
    folder = cache.resolve() / RELEASE
    if not folder.exists():
        try:
            command = ["git", "-C", CHECKOUT, "archive", COMMIT]
            archive = subprocess.run(command, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            return None
        with TemporaryDirectory(dir=cache) as staging:
            (unpacked := Path(staging, RELEASE)).mkdir()
            subprocess.run(["tar", "-xC", unpacked], input=archive, check=True)
            unpacked.rename(folder)
    return folder


def run(store, cache):
    """Each side builds its own store, of about as many stars as `store` has."""
    if (release := unpack_release(cache)) is None:
        yield Measurement(f"Against {RELEASE}", f"skipped, as git has no commit {COMMIT} here")
        return
    sides = {"released": release, "current": CHECKOUT}
    sizes = {"small": ROWS_TO_WARM, "full": _rows_for(store)}
    with TemporaryDirectory(dir=cache.resolve()) as name:
        folder = Path(name)
        for size, rows in sizes.items():
            python(CHECKOUT, _COMMAND, "mock", "-o", folder / f"{size}.fits", "--stars", rows)

        def command_seconds(command, side, size="full"):
            arguments = _COMMANDS[command](folder / f"{size}.fits", folder / f"{side}-{size}")
            return timed(partial(python, sides[side], _COMMAND, command, *arguments))[0]

        def call_seconds(call, side):
            stores = (folder / f"{side}-{size}" for size in sizes)
            return float(python(sides[side], _CALL.format(call), *stores))

        def in_turns(seconds):
            """Each side's median. They take turns, since a shared machine's speed drifts."""
            rounds = [[seconds(side) for side in sides] for _ in range(ROUNDS)]
            return map(median, zip(*rounds, strict=True))

        for command in _COMMANDS:
            for side in sides:
                command_seconds(command, side, "small")
            seconds = in_turns(partial(command_seconds, command))
            yield Comparison(f"decoded {command}", RELEASE, *seconds, _COMMAND_TARGET)
        for work, (call, target) in _CALLS.items():
            yield Comparison(work, RELEASE, *in_turns(partial(call_seconds, call)), target)
