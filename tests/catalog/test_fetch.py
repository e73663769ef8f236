"""`decoded fetch`, against a server on loopback. No test can reach a real address."""

import gzip
import shlex
import stat
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pooch
import pytest

from decoded_app.cli import main
from nmf_core.catalog import select_stars, surveys
from nmf_core.errors import InputError
from nmf_core.io import download

CATALOG = "astraAllStarASPCAP-0.6.0.fits.gz"
AGES = "StarFlow_summary_v1_0_0.fits"


class Archive(BaseHTTPRequestHandler):
    """Answers with the server's next mishap for a file, and then with the file."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append(name)
        body = self.server.files[name]
        mishaps = self.server.mishaps.get(name)
        mishap = mishaps.pop(0) if mishaps else None
        if isinstance(mishap, int):
            self.send_error(mishap)
        elif mishap == "stall":
            self.server.finished.wait()
        elif mishap != "hang up":
            body = {"page": b"<!DOCTYPE html>", "text": b"Down,for now"}.get(mishap, body)
            self.send_response(200)
            if mishap != "short, of no stated length":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) * 3 // 4] if "short" in str(mishap) else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def archive(giants, save, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Archive)
    server.url = f"http://127.0.0.1:{server.server_port}/"
    server.requests, server.mishaps, server.files = [], {}, {}
    server.finished = threading.Event()
    stars = save(giants(2000), "stars.fits").read_bytes()
    ages = save(giants(2000, age=5.0)[["sdss_id", "age"]], "ages.fits").read_bytes()

    def served(file, content):
        server.files[file.name] = gzip.compress(content) if file.name.endswith(".gz") else content
        return replace(file, folder=server.url)

    for name, release in surveys.RELEASES.items():
        companions = tuple(served(file, ages) for file in release.companions)
        local = surveys.Release(served(release.catalog, stars), companions)
        monkeypatch.setitem(surveys.RELEASES, name, local)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.finished.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "Ana's data"


def printed_command(output):
    return shlex.split(output.splitlines()[-1])


def test_files_arrive_whole_and_the_command_names_them(archive, folder, capsys):
    assert main(["fetch", "dr19", "-o", str(folder)]) == 0
    output = capsys.readouterr()
    catalog, ages = folder / CATALOG, folder / AGES
    assert printed_command(output.out) == [
        *("decoded", "precompute", str(catalog)),
        *("--join", str(ages), "-o", str(folder / "store")),
    ]
    assert {f.name: f.read_bytes() for f in folder.iterdir()} == {
        name: archive.files[name] for name in (CATALOG, AGES)
    }
    assert f"Downloading {CATALOG}: 100%" in output.err
    assert (select_stars(catalog, joins=[ages]).stars["age"] == 5).sum() == 2000
    (folder / "new").touch()
    assert stat.S_IMODE(catalog.stat().st_mode) == stat.S_IMODE((folder / "new").stat().st_mode)


@pytest.mark.parametrize("release", surveys.RELEASES)
def test_files_already_there_are_not_fetched_again(archive, tmp_path, monkeypatch, release):
    monkeypatch.chdir(tmp_path)
    assert main(["fetch", release]) == 0
    fetched = sorted(file.name for file in (tmp_path / "data").iterdir())
    assert main(["fetch", release.upper()]) == 0
    assert sorted(archive.requests) == fetched != []


def test_dr17_comes_with_astronn(archive, folder, capsys):
    astronn = folder / "apogee_astroNN-DR17.fits"
    assert main(["fetch", "dr17", "-o", str(folder)]) == 0
    assert astronn.read_bytes() == archive.files[astronn.name]
    assert printed_command(capsys.readouterr().out)[3:5] == ["--join", str(astronn)]


@pytest.mark.parametrize("name", [CATALOG, AGES])
@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (503, "answered 503"),
        (429, "answered 429"),
        ("hang up", "stopped answering"),
        ("short", "connection broke"),
        ("short, of no stated length", "truncated"),
        ("page", "a web page"),
        ("text", "not a FITS file"),
    ],
)
def test_mishaps_are_retried_and_leave_no_half_file(archive, folder, name, mishap, cause):
    archive.mishaps[name] = [mishap] * (2 * download.RETRIES + 1)
    with pytest.raises(InputError, match=f"^cannot download [^\n]* in 4 attempts: [^\n]*{cause}"):
        download.download_table(archive.url + name, folder / name)
    assert list(folder.iterdir()) == []
    download.download_table(archive.url + name, folder / name)
    assert (folder / name).read_bytes() == archive.files[name]
    assert len(archive.requests) == 2 * (download.RETRIES + 1)


def test_a_stalled_server_is_given_up(archive, folder, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.02)
    archive.mishaps[AGES] = ["stall"] * (download.RETRIES + 1)
    with pytest.raises(InputError, match="stopped answering"):
        download.download_table(archive.url + AGES, folder / AGES)


def test_a_missing_catalogue_is_not_retried_and_ends_the_run(archive, folder, capsys):
    archive.mishaps[CATALOG] = [404]
    assert main(["fetch", "dr19", "-o", str(folder)]) == 1
    output = capsys.readouterr()
    assert f"{archive.url}{CATALOG}: the server answered 404" in output.err
    assert output.out == "" and archive.requests == [CATALOG]


def test_a_missing_companion_leaves_a_command_that_works(archive, folder, capsys):
    archive.mishaps[AGES] = [404]
    assert main(["fetch", "dr19", "-o", str(folder)]) == 1
    output = capsys.readouterr()
    assert "--join" not in printed_command(output.out)
    assert "goes without StarFlow's ages" in output.err
    assert list(folder.iterdir()) == [folder / CATALOG]


def test_an_interruption_leaves_nothing(archive, folder, monkeypatch):
    monkeypatch.setattr(download, "_CHUNK_BYTES", 4096)
    named_early = []

    def interrupt(stage, done, total):
        named_early.append((folder / AGES).exists())
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download.download_table(archive.url + AGES, folder / AGES, interrupt)
    assert len(named_early) > 2 and not any(named_early)
    assert list(folder.iterdir()) == []


def test_a_folder_that_cannot_be_made(archive, folder, capsys):
    folder.touch()
    assert main(["fetch", "galah4", "-o", str(folder)]) == 1
    assert "cannot write" in capsys.readouterr().err
    assert archive.requests == []


def test_a_folder_named_like_an_option(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["fetch", "dr19", "-o", "./-x"]) == 0
    assert printed_command(capsys.readouterr().out)[2] == f"./-x/{CATALOG}"


@pytest.mark.parametrize("serialisation", ["BINARY", "BINARY2", "FITS"])
def test_a_votables_link_is_not_followed(archive, save, serialisation):
    path = save(
        '<VOTABLE version="1.4"><RESOURCE><TABLE><FIELD name="mg_h" datatype="float"/><DATA>'
        f'<{serialisation}><STREAM href="{archive.url}{AGES}">AAAA</STREAM></{serialisation}>'
        "</DATA></TABLE></RESOURCE></VOTABLE>",
        "linked.vot",
    )
    with pytest.raises(InputError, match="links are not followed"):
        select_stars(path)
    assert archive.requests == []


def test_an_address_given_as_a_file_is_not_opened(archive):
    with pytest.raises(InputError, match="addresses are not opened"):
        select_stars(archive.url + CATALOG)
    assert archive.requests == []
