"""Every scheduler and worker here is started by the tests, on the loopback address."""

import os
import signal
import socket
import sys
import threading
from functools import partial
from importlib.metadata import version

import matplotlib
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from decoded_app.cli import main
from nmf_core import InputError
from nmf_core.orbits import batches, compute_orbits
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.orbits.interrupting import chunk_files, contents, interrupt
from tests.orbits.reference import STAR

distributed = pytest.importorskip("distributed")

# galpy swallows errors, hence the record.
LOOPBACK_ONLY = """
import pathlib, sys

def refuse(event, arguments):
    place = {"socket.getaddrinfo": 0, "socket.connect": 1}.get(event)
    if place is not None and "127.0.0.1" not in str(arguments[place]):
        (pathlib.Path.home() / "network-was-tried").touch()
        raise OSError("no network in this test")

sys.addaudithook(refuse)
"""
START = np.array([[1.0], [0.1], [1.0], [0.1], [0.1]])


def local_cluster(n_workers, **options):
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # for Dask's health checks
        **options,
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def client(home):
    """Of two worker processes that have no .galpyrc."""
    environment = {"HOME": str(home), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    with (
        local_cluster(2, env=environment, preload=[LOOPBACK_ONLY]) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    client.wait_for_workers(2)
    return client.scheduler.address


@pytest.fixture
def on_one_worker(client, address):
    return partial(client.run, workers=[min(client.nthreads())])


@pytest.fixture
def refusal(settings, tmp_path):
    """The message for a scheduler, which must come before the catalogue is looked for."""

    def refuse(scheduler, settings=settings):
        with pytest.raises(InputError) as caught:
            precompute(tmp_path / "absent", tmp_path / "s", settings=settings, scheduler=scheduler)
        assert "\n" not in str(caught.value)
        assert list(tmp_path.iterdir()) == []
        return str(caught.value)

    return refuse


def test_workers_import_galpy_without_the_network(client, address, home):
    compute_orbits(**STAR, scheduler=address)
    client.run(compute_orbits, *STAR.values())
    assert list(client.run(lambda: "galpy" in sys.modules).values()) == [True, True]
    assert not {"network-was-tried", ".galpyrc"} & {file.name for file in home.iterdir()}


def test_a_run_resumes_from_here_to_a_cluster_and_back(
    address, stars, uninterrupted, integrated, tmp_path
):
    integrate = partial(compute_orbits, stars, method="integrate", checkpoints=tmp_path)
    interrupt(integrate, after=8)
    interrupt(partial(integrate, scheduler=address), after=13)
    assert (len(integrated), len(chunk_files(tmp_path))) == (2, 4)
    assert_frame_equal(integrate(), uninterrupted, check_exact=True)
    assert len(integrated) == 4


def test_the_command_gives_the_same_store(
    address, catalog, uninterrupted_store, integrated, tmp_path
):
    options = ["--channels=2", "--orbits=integrate", "--scheduler", address]
    assert main(["precompute", str(catalog), "-o", str(tmp_path / "store"), *options]) == 0
    assert integrated == []
    assert contents(tmp_path / "store") == contents(uninterrupted_store)
    assert list(tmp_path.iterdir()) == [tmp_path / "store"]


def test_orbit_errors_in_another_potential_are_the_same_on_a_cluster(address, catalog, tmp_path):
    settings = Settings(channels=(2,), orbits="staeckel", potential="Irrgang13", orbit_errors=True)
    here = precompute(catalog, tmp_path / "here", settings=settings)
    there = precompute(catalog, tmp_path / "there", settings=settings, scheduler=address)
    assert here.files == there.files


def test_few_chunks_are_queued_at_a_time(address):
    starts = iter([START] * 40)
    places = []
    for place, _ in batches._run_on_cluster(address, np.negative, starts):
        taken = 40 - starts.__length_hint__()
        assert taken - len(places) <= 12
        places.append(place)
    assert sorted(places) == list(range(40))


@pytest.mark.parametrize("name", ["galpy", "decoded-abundances"])
def test_a_worker_with_another_version(name, address, on_one_worker, refusal):
    def pretend(number):
        batches._VERSIONS[name] = number

    (worker,) = on_one_worker(pretend, "0.0.1")
    message = refusal(address)
    on_one_worker(pretend, version(name))
    assert f"{worker} has {name} 0.0.1, but this run has {version(name)}" in message


def test_a_worker_that_changes_after_the_check(client, address):
    def pretend(number):
        batches._VERSIONS["galpy"] = number

    def starts():
        client.run(pretend, "0.0.1")
        yield START

    with pytest.raises(InputError, match=r"a worker has galpy 0\.0\.1"):
        list(batches._run_on_cluster(address, np.negative, starts()))
    client.run(pretend, version("galpy"))


def test_a_worker_without_the_package(address, on_one_worker, refusal):
    name = batches.__name__
    (worker,) = on_one_worker(lambda: sys.modules.update({name: None}))
    message = refusal(address)
    on_one_worker(lambda: sys.modules.pop(name))
    assert f"{worker} cannot load" in message
    assert "decoded-abundances[cluster]" in message


def test_a_worker_that_dies_changes_nothing(
    address, on_one_worker, stars, uninterrupted, integrated, tmp_path
):
    def die(*arguments):
        (tmp_path / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    on_one_worker(lambda: setattr(batches, "_check_versions", die))
    orbits = compute_orbits(stars, method="integrate", scheduler=address)
    assert (tmp_path / "died").exists()
    assert integrated == []
    assert_frame_equal(orbits, uninterrupted, check_exact=True)


def test_a_scheduler_without_workers(refusal, monkeypatch):
    monkeypatch.setattr(batches, "_FIRST_WORKER_WAIT", 0.1)
    with local_cluster(0) as empty:
        assert "has had no workers" in refusal(empty.scheduler_address)


def test_a_scheduler_that_does_not_answer(refusal, monkeypatch):
    monkeypatch.setattr(batches, "_CONNECT_WAIT", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at '{address}'" in refusal(address)


@pytest.mark.parametrize("mistyped", ["", "tcp://127.0.0.1", "tpc://127.0.0.1:0"])
def test_a_mistyped_address(mistyped, refusal):
    threads = set(threading.enumerate())
    assert "the form is tcp://HOST:8786" in refusal(mistyped)
    assert "IO loop" not in {thread.name for thread in set(threading.enumerate()) - threads}


def test_staeckel_orbits_take_no_scheduler(refusal, stars):
    assert "orbits='integrate'" in refusal("unused", settings=Settings(orbits="staeckel"))
    with pytest.raises(InputError, match="method='integrate'"):
        compute_orbits(stars, method="staeckel", scheduler="unused")


def test_the_extra_is_named_when_it_is_missing(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "decoded-abundances[cluster]" in refusal("unused")
