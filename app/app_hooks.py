"""`panel serve app` runs this once, before the first visitor."""

import os
import sys

from decoded_app.server.application import prepare
from decoded_app.server.outbox import close_outboxes
from nmf_core.errors import InputError
from nmf_core.parallel import exit_with_parent

_FIRST_PROCESS = os.getpid()

try:
    prepare()
except InputError as error:
    sys.exit(f"decoded: error: {error}")


def on_server_loaded(_: object) -> None:
    """Tie each worker of --num-procs to the first process, which Panel leaves them to outlive."""
    exit_with_parent(_FIRST_PROCESS, close_outboxes)
