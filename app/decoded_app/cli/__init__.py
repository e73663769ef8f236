"""The `decoded` command."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from decoded_app.cli.arguments import build_parser
from decoded_app.cli.commands import run_serve
from decoded_app.startup import rare_collections
from nmf_core.errors import AdvisedError, InputError
from nmf_core.io.files import signals_as_interrupts


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a name or χ²
        sys.stdout.reconfigure(errors="backslashreplace")
    # BLAS's idle threads spin, which takes time from the pool that does the work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # or Python would scan every library for cycles as it exits
    try:
        with signals_as_interrupts():
            options = build_parser().parse_args(arguments)
            # A server runs for long, and must free its visitors' pages promptly.
            with nullcontext() if options.run is run_serve else rare_collections():
                options.run(options)
    except InputError as error:
        if isinstance(error, AdvisedError) and error.audience == "python":
            error.audience = "precompute"
        print(f"decoded: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("decoded: error: there is not enough memory for this", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        with suppress(OSError):  # after SIGHUP there is no terminal
            print("decoded: interrupted", file=sys.stderr)
        return 130
    return 0
