"""What is already at the target survives, unless it is a store and may be replaced."""

import shutil
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from nmf_core import open_store
from tests.store.damage import contents

# The command as it is, except that it cannot finish writing until its standard input closes.
PAUSE_WHILE_WRITING = """
import signal, sys, pandas
from decoded_app.cli import main

write = pandas.DataFrame.to_parquet
def write_and_pause(*arguments, **options):
    write(*arguments, **options)
    print("Writing a table", file=sys.stderr, flush=True)
    sys.stdin.read()

pandas.DataFrame.to_parquet = write_and_pause
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts by ignoring it
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.exit(main())
"""


@pytest.fixture
def earlier(small_store, tmp_path):
    return shutil.copytree(small_store, tmp_path / "stores" / "store")


def test_a_store_is_replaced_only_on_request(decoded, refusal, plain_catalog, earlier):
    command = ("precompute", plain_catalog, "-o", earlier, "--channels", 3)
    before = contents(earlier.parent)
    assert "--overwrite" in refusal(*command)
    assert contents(earlier.parent) == before

    (earlier / "notes.txt").write_text("mine")
    decoded(*command, "--overwrite")
    assert open_store(earlier).channel_counts == (3,)
    assert (earlier / "notes.txt").read_text() == "mine"
    assert not (earlier / "channels_4.parquet").exists()
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_store_with_a_damaged_table_can_be_rebuilt(decoded, plain_catalog, earlier):
    (earlier / "stars.parquet").write_bytes(b"")
    decoded("precompute", plain_catalog, "-o", earlier, "--channels", 2, "--overwrite")
    assert open_store(earlier).channel_counts == (2,)


def test_a_link_to_a_store_stays_a_link(decoded, plain_catalog, earlier, tmp_path):
    (tmp_path / "link").symlink_to(earlier)
    decoded("precompute", plain_catalog, "-o", tmp_path / "link", "--channels", 2, "--overwrite")
    assert (tmp_path / "link").is_symlink()
    assert open_store(earlier).channel_counts == (2,)


def test_an_empty_folder_is_filled(decoded, plain_catalog, tmp_path):
    (tmp_path / "empty").mkdir()
    decoded("precompute", plain_catalog, "-o", tmp_path / "empty", "--channels", 2)
    assert open_store(tmp_path / "empty").channel_counts == (2,)


@pytest.mark.parametrize(
    "name", ["mine", "mine/thesis.tex", "mine/.hidden", "mine/manifest.json", "mine/stars.parquet"]
)
def test_what_is_not_a_store_is_never_overwritten(refusal, plain_catalog, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"name": "mine"}')
    before = contents(tmp_path)
    message = refusal("precompute", plain_catalog, "-o", tmp_path / "mine", "--overwrite")
    assert "is not a store" in message
    assert contents(tmp_path) == before


def test_a_failed_precompute_leaves_the_earlier_store(refusal, plain_catalog, earlier):
    before = contents(earlier.parent)
    refusal("precompute", plain_catalog, "-o", earlier, "--overwrite", "--channels", 15)
    assert contents(earlier.parent) == before


def test_an_export_replaces_neither_the_store_nor_its_source(
    decoded, refusal, plain_catalog, tmp_path
):
    store = tmp_path / "store"
    decoded("precompute", plain_catalog, "-o", store, "--channels", 2)
    before = contents(tmp_path)
    assert "part of the store" in refusal("export", store, "-o", store / "stars.parquet")
    assert "made from" in refusal("export", store, "-o", plain_catalog)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("stage", "sent"),
    [
        ("Fitting channels", signal.SIGINT),
        ("Writing a table", signal.SIGTERM),
        ("Writing a table", signal.SIGHUP),
        ("Writing a table", signal.SIGKILL),
    ],
)
def test_a_signal_leaves_the_earlier_store_whole(decoded, plain_catalog, earlier, stage, sent):
    before = contents(earlier)
    arguments = ["precompute", plain_catalog, "-o", earlier, "--overwrite", "--channels", "2-4"]
    command = [sys.executable, "-c", PAUSE_WHILE_WRITING, *arguments]
    with subprocess.Popen(command, stdin=PIPE, stderr=PIPE, text=True) as process:
        assert any(line.startswith(stage) for line in process.stderr)
        process.send_signal(sent)
        process.stdin.close()
        rest = process.stderr.read()

    assert contents(earlier) == before
    if sent == signal.SIGKILL:
        assert process.returncode == -sent
    else:
        assert process.returncode == 130
        assert rest.endswith("decoded: interrupted\n")
        assert "Traceback" not in rest
        assert list(earlier.parent.iterdir()) == [earlier]
    decoded(*arguments)
    assert open_store(earlier).channel_counts == (2, 3, 4)
