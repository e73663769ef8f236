"""Bad input gets a short message with its cause and a non-zero exit, and writes nothing."""

import re
import shutil
import subprocess
import sys

import pytest

from decoded_app.cli import main
from tests.store.damage import DAMAGES, contents


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("absent.fits", None),
        ("empty.csv", b""),
        ("noise.fits", bytes(range(256)) * 20),
        ("cut.parquet", b"PAR1" + bytes(100)),
        ("cut.fits.gz", b"\x1f\x8b\x08" + bytes(30)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_catalogue(refusal, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    before = contents(tmp_path)
    assert name in refusal("precompute", tmp_path / name, "-o", tmp_path / "store")
    assert contents(tmp_path) == before


def test_running_out_of_memory(refusal, monkeypatch):
    monkeypatch.setattr("decoded_app.cli.build_parser", lambda: bytearray(1 << 60))
    assert "not enough memory" in refusal("info")


def test_a_download_that_stopped_half_way(refusal, small_catalog, tmp_path):
    content = small_catalog.read_bytes()
    (tmp_path / "half.fits").write_bytes(content[: len(content) // 2])
    assert "half.fits" in refusal("precompute", tmp_path / "half.fits", "-o", tmp_path / "store")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda stars: stars[["sdss_id"]].assign(teff=4800), [], r"no \[X/H\] columns"),
        (lambda stars: stars.assign(snr=1), [], "no stars?"),
        (lambda stars: stars[:0], [], "no (rows|stars?)"),
        (lambda stars: stars[:3], [], "at least 4 stars"),
        (None, ["--channels", "2-15"], "M=15 is too large: it needs 17 elements, and there are 16"),
        (None, ["--elements", "Mg,Fe,O"], "too large|at least 4"),
        (None, ["--elements", "Mg,Fe,O,Mn,Eu"], "Eu"),
        (None, ["--join", "absent.csv"], "absent.csv"),
        (None, ["--channels", "5-2"], "--channels"),
        (None, ["--channels", "0"], "--channels"),
        (None, ["--seed", "-1"], "--seed"),
        (None, ["--cuts", "paper3"], "--cuts"),
    ],
)
def test_a_catalogue_that_cannot_give_what_is_asked(
    refusal, plain_table, tmp_path, change, options, cause
):
    catalog = tmp_path / "stars.csv"
    (change(plain_table) if change else plain_table).to_csv(catalog, index=False)
    message = refusal("precompute", catalog, "-o", tmp_path / "store", *options)
    assert re.search(cause, message.replace(str(tmp_path), ""), re.IGNORECASE)
    assert list(tmp_path.iterdir()) == [catalog]


@pytest.mark.parametrize(("damage", "cause"), DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_store(refusal, small_store, tmp_path, damage, cause):
    store = shutil.copytree(small_store, tmp_path / "store")
    damage(store)
    assert cause in refusal("export", store, "-o", tmp_path / "stars.csv")
    assert not (tmp_path / "stars.csv").exists()
    if ".parquet does not" in cause:  # info does not read the stars
        assert not main(["info", str(store)])
    else:
        assert cause in refusal("info", store)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("stars.xlsx", [], "must end in"),
        ("stars.csv", ["-M", "8"], "no model with M=8; it has M = 2, 3, 4, 5"),
        ("stars.csv", ["-k", "1"], "from 2 to 5,000"),
        ("stars.csv", ["-k", "5001"], "from 2 to 5,000"),
        ("stars.csv", ["--chi2-max", "0"], "above 0"),
        ("stars.csv", ["--chi2-max", "nan"], "above 0"),
    ],
)
def test_an_impossible_export(refusal, small_store, tmp_path, name, options, cause):
    assert cause in refusal("export", small_store, "-o", tmp_path / name, *options)
    assert contents(tmp_path) == {}


def test_a_place_that_cannot_be_written(refusal, small_store, plain_catalog, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    before = contents(tmp_path)
    assert "cannot write" in refusal("export", small_store, "-o", tmp_path / "folder.csv")
    assert "cannot write" in refusal("export", small_store, "-o", plain_catalog / "stars.csv")
    assert "cannot write" in refusal("precompute", plain_catalog, "-o", plain_catalog / "store")
    assert contents(tmp_path) == before


def test_the_installed_command_prints_one_line_and_exits_with_1(tmp_path):
    command = shutil.which("decoded", path=f"{sys.prefix}/bin")
    result = subprocess.run([command, "info", tmp_path], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"decoded: error: {tmp_path} is not a store")
