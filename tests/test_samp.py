"""SAMP, on a private hub: with a stand-in for TOPCAT, and with TOPCAT itself under Xvfb."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from queue import Queue
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tornado.httputil import HTTPHeaders

from decoded_app.notebook import open_view
from decoded_app.server.access import allows_origin, is_at_this_machine
from nmf_core import InputError, open_store
from nmf_core.export import star_table
from nmf_core.io.samp import TopcatLink
from tests.samp_hub import StandIn, lock_variable, private_hub

SECONDS_FOR_TOPCAT, TOPCAT_STARTS = 60, 3
EXPECTED_WINDOW = re.compile(r"TOPCAT|.*Row Subsets|Content window|FocusProxy|\s*")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Hide the user's own hub, and fail if the library looks for the internet."""
    monkeypatch.setenv("SAMP_HUB", lock_variable(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    calls = []
    monkeypatch.setattr("pyvo.samp.utils.urlopen", lambda *given, **_: calls.append(given))
    yield
    assert calls == []


@pytest.fixture
def view(small_store):
    view = open_view(small_store)
    view.set(k=10, use_chi2_cut=False)
    view.select("fe_h < -0.4")
    return view


def test_stars_go_to_topcat_alone_and_its_subsets_come_back(view, tmp_path):
    with private_hub(tmp_path) as hub, StandIn(hub) as topcat, StandIn(hub, "a page") as other:
        first = view.table()
        assert view.send_to_topcat("poor") == len(first)
        view.select("R > 8")
        view.send_to_topcat()
        _, fields, received = topcat.tables[0]
        assert (fields["name"], received["R"].unit, other.tables) == ("poor", "kpc", [])
        assert_array_equal(received["f1"], first["f1"])

        assert view.receive_from_topcat() == []
        assert topcat.select([0, 2, 5], table=0) == topcat.select([]) == "samp.ok"
        for wrong in ([-1], [len(first)], ["one"]):
            assert topcat.select(wrong, table=0) == "samp.error"
        assert topcat.select([0], **{"table-id": "another"}) == "samp.error"
    with pytest.raises(InputError, match="taken"):
        view.receive_from_topcat("fe_h")
    assert view.receive_from_topcat("chosen") == ["chosen", "topcat_1"]
    view.state.parts = ()
    view.select("chosen")
    assert_array_equal(view.table()["fe_h"], first["fe_h"][[0, 2, 5]])


def test_an_absent_topcat_is_named_and_a_restarted_one_is_found(view, tmp_path):
    with pytest.raises(InputError, match="TOPCAT is not running"):
        view.send_to_topcat()
    for _ in range(2):
        with private_hub(tmp_path) as hub:
            with pytest.raises(InputError, match="TOPCAT is not running"):
                view.send_to_topcat()
            with StandIn(hub) as topcat:
                assert view.send_to_topcat() == len(topcat.tables[0][2])


def test_only_a_visitor_at_this_machine_reaches_its_topcat(monkeypatch, passwords):
    def request(address="127.0.0.1", host="localhost", **headers):
        return SimpleNamespace(remote_ip=address, host_name=host, headers=HTTPHeaders(headers))

    assert is_at_this_machine(request())
    assert not is_at_this_machine(request("192.0.2.7"))
    assert not is_at_this_machine(request(host="team.example"))
    assert not is_at_this_machine(request(Forwarded="for=192.0.2.7"))
    # A proxy that leaves no trace: its visitors are turned away, or else nobody counts as local.
    assert not allows_origin(request(), "https://team.example")
    for name, value in {"DECODED_PUBLIC": "1", "PANEL_BASIC_AUTH": str(passwords)}.items():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert not is_at_this_machine(request())


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


@contextmanager
def real_topcat(folder):
    """Start TOPCAT on a screen of its own, and yield a function that clicks in its windows."""
    # TOPCAT asks for a list of sky surveys by itself. With this file, Java can name no other host.
    (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    java = [f"-Djdk.net.hosts.file={folder / 'hosts'}", f"-Duser.home={folder}"]
    java += ["-Djsamp.localhost=127.0.0.1", "-Djsamp.server.port=0", "-XX:TieredStopAtLevel=1"]
    xvfb = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1200x800x24"]
    with running(xvfb, stdout=subprocess.PIPE, text=True) as screen:
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}

        def xdotool(*words):
            command = ["xdotool", *map(str, words)]
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

        def click(title, x, y):
            """Click only if no other window is open: a stray click can start a query."""
            for window in xdotool("search", "--onlyvisible", "--name", title).split()[:1]:
                xdotool("windowraise", window, "mousemove", 1190, 790, "sleep", 1)  # no tooltip
                shown = xdotool("search", "--onlyvisible", "--name", ".", "getwindowname", "%@")
                if all(map(EXPECTED_WINDOW.fullmatch, shown.splitlines())):
                    xdotool("mousemove", "--window", window, x, y, "click", 1, "sleep", 1)
                    return True
            return False

        with running(["topcat", *java, "-samp", "-nohub"], env=environment):
            deadline = time.monotonic() + SECONDS_FOR_TOPCAT
            while not xdotool("search", "--onlyvisible", "--name", "^TOPCAT$"):
                assert time.monotonic() < deadline, "TOPCAT did not open its window"
                time.sleep(0.2)
            yield click


def third_subset_from_topcat(table, labels, folder):
    """The labels that a new TOPCAT broadcasts, or None if the clicks have led nowhere."""
    subsets, deadline = Queue(), time.monotonic() + SECONDS_FOR_TOPCAT
    link = TopcatLink(subsets.put)
    with private_hub(folder), real_topcat(folder) as click:
        while time.monotonic() < deadline:
            time.sleep(1)
            with suppress(InputError):  # until TOPCAT has joined the hub
                link.send(table, labels, "stars")
                break
        while subsets.empty() and time.monotonic() < deadline:
            time.sleep(1)
            if click("Row Subsets", 50, 146):  # the third subset
                click("Row Subsets", 400, 40)  # Broadcast
            else:
                click("^TOPCAT$", 270, 40)  # Row Subsets
        link.close()
    return None if subsets.empty() else subsets.get()


@pytest.mark.skipif(
    not all(map(shutil.which, ["topcat", "Xvfb", "xdotool"])),
    reason="TOPCAT, Xvfb or xdotool is not installed",
)
def test_topcat_itself_loads_the_stars_and_broadcasts_a_subset(small_store, tmp_path):
    table = star_table(open_store(small_store), k=10).drop(columns="synthetic")
    table["poor"] = table["fe_h"] < -0.4  # TOPCAT makes a subset of a column of booleans
    for _ in range(TOPCAT_STARTS):  # the clicks are blind, and cannot recover from one that is lost
        received = third_subset_from_topcat(table, 2 * np.arange(len(table)), tmp_path)
        if received is not None:
            break
    assert_array_equal(received, 2 * np.flatnonzero(table["poor"]))
