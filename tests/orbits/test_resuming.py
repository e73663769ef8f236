import signal
import subprocess
import sys
from functools import partial

import pytest
from pandas.testing import assert_frame_equal

from decoded_app.cli import main
from nmf_core import InputError, open_store
from nmf_core.orbits import Frame, batches, compute_orbits
from nmf_core.orbits.batches import Checkpoints
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.orbits.interrupting import CHUNK, chunk_files, contents, interrupt

KILLED_WHILE_SAVING_THE_FOURTH_CHUNK = f"""
import os, pathlib, signal, sys
from decoded_app.cli import main
from nmf_core.orbits import compute

def die(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".orbit-chunk"):
        if len(list(pathlib.Path(arguments[1]).parent.glob("*.orbit-chunk"))) == 3:
            assert "distributed" not in sys.modules  # nobody asked for a cluster
            os.kill(os.getpid(), signal.SIGKILL)

compute._STARS_PER_CHUNK = {CHUNK}
sys.addaudithook(die)
main(sys.argv[1:])
"""


@pytest.fixture
def integrate(stars, tmp_path, integrated):
    return partial(compute_orbits, ra=stars, method="integrate", checkpoints=tmp_path)


@pytest.fixture
def build(catalog, settings, tmp_path, integrated):
    return partial(precompute, catalog, tmp_path / "store", settings=settings)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store.orbits-in-progress"


def test_only_unfinished_chunks_are_integrated_again(integrate, integrated, uninterrupted):
    interrupt(integrate, after=8)
    assert integrated == [4, 4]
    reports = []
    resumed = integrate(progress=lambda *report: reports.append(report))
    assert integrated == [4, 4, 4, 4, 4, 2]
    assert_frame_equal(resumed, uninterrupted, check_exact=True)
    stage = "Integrating orbits (8 of 22 resumed)"
    assert reports == [(stage, done, 22) for done in (8, 12, 16, 20, 22)]

    assert_frame_equal(integrate(), uninterrupted, check_exact=True)
    assert len(integrated) == 6


def test_damaged_chunks_are_integrated_again(integrate, integrated, uninterrupted, tmp_path):
    integrate()
    empty, truncated, flipped, misplaced, padded, sound = chunk_files(tmp_path)
    empty.write_bytes(b"")
    truncated.write_bytes(truncated.read_bytes()[:-32])
    content = bytearray(flipped.read_bytes())
    content[-8] ^= 1
    flipped.write_bytes(content)
    misplaced.write_bytes(sound.read_bytes())
    padded.write_bytes(padded.read_bytes() + bytes(32))
    for _ in range(2):  # the second run finds them repaired
        assert_frame_equal(integrate(), uninterrupted, check_exact=True)
        assert len(integrated) == 6 + 5


@pytest.mark.parametrize("name", ["ra", "dec", "distance", "pmra", "pmdec", "v_rad"])
def test_a_changed_star_voids_its_chunk_alone(name, integrate, integrated, stars):
    changed = stars[:5].copy()
    before = integrate(ra=changed)
    changed.loc[4, name] *= 1 + 1e-3
    after = integrate(ra=changed)
    assert integrated == [4, 1, 1]
    assert list(after.r_apo != before.r_apo) == [False] * 4 + [True]


def test_another_frame_or_potential_voids_a_chunk(integrate, integrated, stars):
    for frame in (Frame(), Frame(ro=8.2), Frame(vo=230), Frame(ro=8.4, vo=242), Frame()):
        integrate(ra=stars[:1], frame=frame)
    assert integrated == [1] * 4
    integrate(ra=stars[:1], potential="Irrgang13")
    assert integrated == [1] * 5


@pytest.mark.parametrize("name", ["decoded-abundances", "galpy", "integration code"])
def test_another_version_voids_a_chunk(name, integrate, integrated, stars, monkeypatch):
    integrate(ra=stars[:1])
    assert name in batches.software_versions()
    monkeypatch.setitem(batches._VERSIONS, name, "another")
    integrate(ra=stars[:1])
    assert integrated == [1, 1]


def test_the_version_of_the_code_covers_the_integrator_and_the_potential():
    assert all(text in batches._SOURCE for text in (b"\n_TOLERANCE = ", b"class MilkyWay2014"))


def test_a_killed_command_resumes_to_the_same_store(
    catalog, uninterrupted_store, integrated, folder, tmp_path, capsys
):
    store = tmp_path / "store"
    command = ["precompute", str(catalog), "-o", str(store), "--channels=2", "--orbits=integrate"]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING_THE_FOURTH_CHUNK, *command])
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == [folder]

    assert main(command) == 0
    total = open_store(store).stars.R.count()
    assert f"Integrating orbits (12 of {total} resumed)" in capsys.readouterr().err
    assert sum(integrated) == total - 12
    assert contents(store) == contents(uninterrupted_store)
    assert list(tmp_path.iterdir()) == [store]


def test_chunks_outlive_a_staeckel_run_and_a_store_that_cannot_be_written(
    build, integrated, folder
):
    def another_run_takes_the_target(stage, done, total):
        if stage == "Writing the store":
            build(settings=Settings(channels=(2,), orbits="staeckel"))

    with pytest.raises(InputError, match=r"already holds a store\. Pass overwrite=True"):
        build(progress=another_run_takes_the_target)
    integrated.clear()
    build(overwrite=True)
    assert integrated == []
    assert not folder.exists()


@pytest.mark.parametrize("name", ["", "thesis.tex"])
def test_what_is_not_ours_is_refused_before_reading(name, settings, folder, tmp_path):
    theirs = folder / name
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text("mine")
    with pytest.raises(InputError, match=r"cannot keep orbits in .*store.orbits-in-progress"):
        precompute(tmp_path / "absent.fits", tmp_path / "store", settings=settings)
    assert theirs.read_text() == "mine"


def test_a_folder_that_we_did_not_make_is_used_and_left(folder):
    folder.mkdir()
    Checkpoints(folder).save("key", b"orbits")
    assert Checkpoints(folder).load("key") == b"orbits"
    Checkpoints(folder).remove()
    assert list(folder.iterdir()) == []


def test_a_file_put_into_our_folder_is_left(folder):
    Checkpoints(folder).save("key", b"orbits")
    (folder / "notes.txt").write_text("mine")
    Checkpoints(folder).remove()
    assert (folder / "notes.txt").read_text() == "mine"
    assert chunk_files(folder) == []
