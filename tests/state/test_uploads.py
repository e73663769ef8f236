"""Uploaded tables: those that a model cannot fit, and those that are too large."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

from decoded_app.notebook import open_view
from decoded_app.state.saved_view import save
from decoded_app.state.uploads import LARGEST_UPLOAD, MOST_UPLOADED_ROWS, Upload
from nmf_core import InputError, open_store, trust

SIX = "o|mg|si|mn|fe|ni"


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture
def upload(store):
    """Six elements, which are enough for M = 4 and too few for M = 5."""
    table = store.stars[:30].filter(regex=f"^(e_)?({SIX})_h$")
    return Upload("own.csv", table.to_csv(index=False).encode())


def test_an_upload_with_too_few_elements_breaks_no_view(store, upload, tmp_path):
    view = open_view(store)
    view.state.uploads = (upload,)
    view.state.set_model(5)
    for plane in range(1, 7):
        view.chart(plane=plane)
    reason = "own.csv has no fractions at M=5: fewer than 7 elements."
    chart = view.chart("guests_over_the_disc")
    assert reason in chart.notes
    assert_allclose(chart.plots[0].marks[1].x, store.column("fe_h")[:30], atol=1e-6)
    assert view.chart("guest_fits").table_view.rows()[0][-1] == "fewer than 7 elements"
    with pytest.raises(InputError, match=reason):
        view.chart("missing_elements")

    (tmp_path / "view.json").write_bytes(save(view.state, with_upload=True).to_file())
    restored = open_view(store, file=tmp_path / "view.json").state
    assert (restored.model, restored.uploads[0].content) == (5, upload.content)
    assert np.isfinite(restored.uploads[0].column(store, 4, "chi2")).all()


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        ({"detrend": ["logg"]}, "no logg for the model's trends"),
        ({"elements": ("Al", "S", "K", "Ca", "Ce")}, "fewer than 5 elements"),
    ],
)
def test_a_refit_that_needs_other_columns_gives_its_reason(store, upload, recipe, reason):
    store = store.with_refit("R1", trust.refit(store, trust.Recipe(n_channels=3, **recipe)))
    assert upload.why_no_fractions(store, "R1").endswith(f"{reason}.")
    assert np.isnan(upload.column(store, "R1", "f1")).all()
    assert_allclose(upload.column(store, "R1", "mg_fe"), store.column("mg_fe")[:30], atol=1e-6)


def repeated(rows):
    names = [f"{prefix}{x}_h" for x in SIX.split("|") for prefix in ("", "e_")]
    return pd.DataFrame(np.full((rows, len(names)), 0.1, np.float32), columns=names)


def text(header, row, footer=""):
    return gzip.compress(header.encode() + row.encode() * 2_000_000 + footer.encode(), 1)


def astropy_bytes(rows, **options):
    file = io.StringIO() if "ascii" in options["format"] else io.BytesIO()
    Table.from_pandas(repeated(rows)).write(file, **options)
    return file.getvalue()


def large_files():
    """Two million rows each, in under 8 MB."""
    yield "large.csv.gz", text(repeated(0).to_csv(index=False), "0.1," * 11 + "0.1\n")
    yield "large.ecsv.gz", text(astropy_bytes(1, format="ascii.ecsv"), "0.1 " * 11 + "0.1\n")
    head, end, tail = astropy_bytes(1, format="votable").decode().partition("</TABLEDATA>")
    yield "large.vot.gz", text(head, f"<TR>{'<TD>1</TD>' * 12}</TR>", end + tail)
    yield "large.fits.gz", gzip.compress(astropy_bytes(2_000_000, format="fits"), 1)
    yield "large.parquet", repeated(2_000_000).to_parquet()


_MEASURE = """
import sys
from pathlib import Path
from decoded_app.state.uploads import Upload
from nmf_core import InputError, open_store

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1000

store, (small, *large) = open_store(sys.argv[1]), map(Path, sys.argv[2:])
Upload(small.name, small.read_bytes()).projected(store, 4)
before = peak()
for path in large:
    try:
        Upload(path.name, path.read_bytes()).projected(store, 4)
    except InputError as error:
        print(peak() - before, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_small_file_of_millions_of_rows_is_refused_while_it_is_read(
    small_store, upload, tmp_path
):
    files = dict([(upload.name, upload.content), *large_files()])
    for name, content in files.items():
        assert len(content) < LARGEST_UPLOAD
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", _MEASURE, small_store, *(tmp_path / name for name in files)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for name, line in zip(list(files)[1:], lines, strict=True):
        megabytes, message = line.split(" ", 1)
        assert message.startswith(f"{name}: it h")
        assert "decoded project" in message
        assert int(megabytes) < 150


def test_the_limit_on_rows_is_exact(store):
    def uploaded(rows):
        return Upload("own.parquet", repeated(rows).to_parquet()).projected(store, 4).stars

    assert len(uploaded(MOST_UPLOADED_ROWS)) == MOST_UPLOADED_ROWS
    with pytest.raises(InputError, match="more than 20,000 rows"):
        uploaded(MOST_UPLOADED_ROWS + 1)
