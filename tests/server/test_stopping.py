"""A signal stops the server and all of its workers, whenever it comes."""

import signal
import subprocess
import sys
from subprocess import PIPE

import psutil
import pytest

from tests.browser.driver import free_port, is_listening
from tests.cli.processes import assert_all_end

# The command as it is, but with no store, and signalling itself at a chosen moment.
SERVE = """
import os, signal, sys, time
from decoded_app.cli import main
from decoded_app.server import lifecycle as server

port, moment, number = sys.argv[1], sys.argv[2], int(sys.argv[3])
parent = os.getpid()
signal.signal(signal.SIGHUP, signal.SIG_DFL)

def send():
    os.kill(parent, number)

class Finalised:
    def __del__(self):
        send()  # Python drops an exception that is raised here, as in a hook of a fork
        time.sleep(1)

def prepare(path):
    if moment == "loading":
        Finalised()
        time.sleep(600)

server.prepare = prepare
if moment in ("before", "after_in_parent", "after_in_child"):
    os.register_at_fork(**{moment: send})
sys.exit(main(["serve", "--port", port, "--processes", "2"]))
"""


def start(port, moment, number):
    command = [sys.executable, "-c", SERVE, str(port), moment, str(int(number))]
    return subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True)


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        ("loading", signal.SIGTERM),
        ("before", signal.SIGTERM),
        ("after_in_parent", signal.SIGTERM),
        ("after_in_child", signal.SIGHUP),
    ],
)
def test_a_signal_while_it_starts_stops_it_all(moment, number):
    server = start(port := free_port(), moment, number)
    try:
        assert server.wait(180) == 0
        assert not is_listening(port)
    finally:
        server.kill()
        server.communicate()


def test_workers_end_with_a_parent_that_is_killed():
    with start(free_port(), "never", 0) as server:
        assert all(server.stdout.readline().startswith("Serving") for _ in range(2))
        workers = psutil.Process(server.pid).children()
        server.kill()
        assert len(workers) == 2
        assert_all_end(workers)
