"""Nothing is written into a store, and no file is replaced that the user did not name."""

import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import pytest

from decoded_app.figures.script import python_script
from decoded_app.notebook import open_view
from decoded_app.report import report_files as writer
from nmf_core import InputError, open_store
from nmf_core.export import write_table
from nmf_core.io.download import download_table
from nmf_core.io.files import replace_files
from tests.cli.processes import assert_all_end
from tests.store.damage import contents

RELEASED = Path(__file__).parents[1] / "released" / "store_v1"
OWNER, COLLEAGUE = 60_001, 60_002


@pytest.fixture
def other(tmp_path):
    """A store other than the one that is read."""
    return shutil.copytree(RELEASED, tmp_path / "stores" / "other")


@pytest.fixture(params=["itself", "a new subfolder", "a link", "a link to a subfolder", "dots"])
def inside(request, other, tmp_path):
    """A folder that lies in the store `other`."""
    (other / "plots").mkdir()
    (tmp_path / "link").symlink_to(other)
    (tmp_path / "plots").symlink_to(other / "plots")
    return {
        "itself": other,
        "a new subfolder": other / "new" / "deeper",
        "a link": tmp_path / "link",
        "a link to a subfolder": tmp_path / "plots",
        "dots": tmp_path / "plots" / "..",
    }[request.param]


def test_no_command_writes_into_a_store(refusal, plain_catalog, inside, tmp_path):
    before = contents(tmp_path)
    for command in [
        ("export", RELEASED, "-o", inside / "stars.parquet"),
        ("export", RELEASED, "-o", tmp_path / "out.csv", "--patterns", inside / "new.csv"),
        ("project", RELEASED, plain_catalog, "-o", inside / "channels_2.parquet"),
        ("report", RELEASED, "-o", inside),
        ("mock", "--stars", 10, "-o", inside / "mock.fits"),
        ("precompute", plain_catalog, "-o", inside / "store", "--overwrite"),
    ]:
        assert "part of the store" in refusal(*command), command
    assert contents(tmp_path) == before


def test_no_function_writes_into_a_store(inside, tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.Pooch", None)  # a download must be refused before it starts
    view, before = open_view(RELEASED), contents(tmp_path)
    for write in [
        lambda: write_table(pd.DataFrame({"a": [1]}), inside / "stars.parquet"),
        lambda: view.save(inside / "manifest.json"),
        lambda: view.save_figure(inside / "figure.csv"),
        lambda: download_table("unused", inside / "catalogue.fits"),
    ]:
        with pytest.raises(InputError, match="part of the store"):
            write()
    assert contents(tmp_path) == before


def test_a_link_into_or_out_of_a_store_is_not_written_to(refusal, other, tmp_path):
    (tmp_path / "in.parquet").symlink_to(other / "stars.parquet")
    (other / "out.parquet").symlink_to(tmp_path / "elsewhere.parquet")
    for link in (tmp_path / "in.parquet", other / "out.parquet"):
        assert "part of the store" in refusal("export", RELEASED, "-o", link)


def test_a_damaged_store_is_guarded_and_another_program_s_manifest_is_not(decoded, refusal, other):
    manifest = other / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:200])
    assert "part of the store" in refusal("export", RELEASED, "-o", other / "stars.parquet")
    (other.parent / "manifest.json").write_text('{"name": "a web site"}')
    decoded("export", RELEASED, "-o", other.parent / "stars.parquet")


def test_the_script_asks_for_its_store_and_replaces_nothing(other, tmp_path):
    text = python_script(open_view(other).state, plane=1)
    assert not {"stores", "other"} & set(text.replace("/", " ").replace("'", " ").split())
    (path := tmp_path / "figure.py").write_text(text)
    (tmp_path / "stars.parquet").write_text("mine")
    before = contents(tmp_path)

    def run(folder, *store):
        command = [sys.executable, path, *store]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    assert "Name the store's folder" in run(tmp_path).stderr
    refusal = run(other, ".").stderr
    assert "Traceback" not in refusal
    assert refusal.splitlines()[-1].startswith("Error: stars_2.parquet would be part of the store")
    assert contents(tmp_path) == before
    assert "stars_2.parquet\nWrote figure_2.pdf" in run(tmp_path, other).stdout
    assert (tmp_path / "stars.parquet").read_text() == "mine"
    assert len(pd.read_parquet(tmp_path / "stars_2.parquet")) == len(open_view(other).table())


def test_the_script_reads_an_upload_from_the_user_s_own_file(plain_catalog, tmp_path, monkeypatch):
    view = open_view(RELEASED)
    view.upload(plain_catalog)
    text = python_script(view.state, plane=1)
    assert len(text) < 3000 and plain_catalog.name not in text
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["figure.py", str(RELEASED), str(plain_catalog)])
    (tmp_path / "figure.py").write_text(text)
    again = runpy.run_path("figure.py")["view"]
    assert again.state.uploads[0].content == plain_catalog.read_bytes()
    for with_upload in (False, True):
        again.save("view.json", with_upload)
        assert bool(open_view(RELEASED, file="view.json").state.uploads) == with_upload


@pytest.mark.parametrize("listed", [True, False], ids=["with checksums", "as in 0.1.0"])
def test_a_report_replaces_only_what_a_report_wrote(tmp_path, monkeypatch, listed):
    first = writer.blank_entries()[:1]
    monkeypatch.setattr(writer, "blank_entries", lambda: first)
    store, page = open_store(RELEASED), tmp_path / "report.html"
    writer.write_report(store, tmp_path, k=2)
    if not listed:
        page.write_text(page.read_text().rpartition("<!--")[0])
    (numbers,) = tmp_path.glob("*.csv")
    numbers.write_text("my corrections")
    os.utime(numbers, (time.time() + 3600,) * 2)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{numbers.name} .* has been changed"):
        writer.write_report(store, tmp_path, k=2)
    assert contents(tmp_path) == before
    numbers.rename(tmp_path / "mine.csv")
    writer.write_report(store, tmp_path, k=2)
    assert numbers.exists() and (tmp_path / "mine.csv").read_text() == "my corrections"


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_a_replacement_that_fails_at_any_step_is_undone(tmp_path, monkeypatch, failing, error):
    for folder, names in {"old": "a b index mine", "new": "b c index"}.items():
        (tmp_path / folder).mkdir()
        for name in names.split():
            (tmp_path / folder / name).write_text(f"{folder} {name}")
    before, steps = contents(tmp_path / "old"), iter(range(99))
    replace = Path.replace

    def move(source, target):
        if next(steps) == failing:
            raise error
        replace(source, target)

    monkeypatch.setattr(Path, "rename", move)
    monkeypatch.setattr(Path, "replace", move)
    with pytest.raises(error):
        replace_files(tmp_path / "new", tmp_path / "old", {"a", "b", "index"}, "index")
    assert contents(tmp_path / "old") == before


# The first run imports what another user may be unable to, such as a Python under /root.
AS_COLLEAGUE = f"""
import os, sys
from decoded_app.cli import main

def precompute(store):
    return main(["precompute", "plain.csv", "-o", store, "--channels", "2", "--overwrite"])

precompute("first")
for store in sys.argv[1:]:
    os.setresuid({COLLEAGUE}, {COLLEAGUE}, 0)
    status = precompute(store)
    os.setresuid(0, 0, 0)
    print("status", store, status)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
@pytest.mark.skipif(
    not all(folder.stat().st_mode & 0o001 for folder in Path(__file__).resolve().parents),
    reason="another user cannot read the installation in this checkout",
)
def test_another_user_s_store_is_replaced_whole_or_not_at_all(plain_catalog):
    modes = {"closed": 0o755, "sticky": 0o1777, "shared": 0o777}
    with TemporaryDirectory() as name:  # pytest's folders are closed to other users
        (team := Path(name)).chmod(0o777)
        shutil.copy(plain_catalog, team)
        for store, mode in modes.items():
            shutil.copytree(RELEASED, team / store).chmod(mode)
            (team / store / "thesis").mkdir(0o755)
            (team / store / "thesis" / "notes.txt").write_text("theirs")
            for path in (team / store, *(team / store).rglob("*")):
                os.chown(path, OWNER, OWNER)
        before = contents(team / "closed")
        command = [sys.executable, "-c", AS_COLLEAGUE, *modes]
        done = subprocess.run(command, cwd=team, capture_output=True, text=True, check=True)

        for store in ("closed", "sticky"):
            assert f"status {store} 1" in done.stdout
            assert f"you may not change the files in {store}" in done.stderr
            assert contents(team / store) == before
        assert "status shared 0" in done.stdout, done.stderr
        assert open_store(team / "shared").channel_counts == (2,)
        assert (team / "shared/thesis/notes.txt").read_text() == "theirs"
        assert (team / "shared").stat().st_uid == OWNER
        assert {entry.name for entry in team.iterdir()} == {*modes, "first", "plain.csv"}


WRITE_AND_WAIT = """
import signal, sys, time
from pathlib import Path
from nmf_core.io.files import staging_path

signal.signal(signal.SIGHUP, signal.SIG_DFL)

class Finalised:
    def __del__(self):
        print("ready", flush=True)
        time.sleep(600)

with staging_path(Path("stars.csv")) as draft:
    draft.write_text("half")
    Finalised()  # Python drops the first KeyboardInterrupt
    time.sleep(600)
"""


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_ends_a_script_and_leaves_no_hidden_folder(tmp_path, sent):
    command = [sys.executable, "-c", WRITE_AND_WAIT]
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(sent)
        assert process.wait(60) == -sent
    assert list(tmp_path.iterdir()) == []


DRAW_AND_WAIT = """
import sys, time
from pathlib import Path
from decoded_app.report import report_files as writer
from nmf_core import open_store

def progress(stage, done, total):
    if stage == "Drawing":
        print("drawing", flush=True)
        time.sleep(600)

first = writer.blank_entries()[:2]
writer.blank_entries = lambda: first
writer.write_report(open_store(sys.argv[1]), Path("report"), k=2, progress=progress)
"""


@pytest.mark.skipif(os.cpu_count() == 1, reason="one core needs no workers")
def test_a_killed_report_leaves_no_workers(tmp_path):
    command = [sys.executable, "-c", DRAW_AND_WAIT, RELEASED]
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE) as process:
        assert process.stdout.readline() == b"drawing\n"
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(workers) >= 2
    assert_all_end(workers)
