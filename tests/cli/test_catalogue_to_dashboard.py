"""`decoded serve CATALOG`, and commands on a terminal that is not UTF-8."""

import io
import sys

from pandas.testing import assert_frame_equal

from decoded_app.cli import main
from decoded_app.server import lifecycle
from nmf_core import open_store


def test_a_catalogue_is_served_as_its_store_would_be(plain_catalog, tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr(lifecycle, "serve", lambda store, *_: served.append(store))
    monkeypatch.chdir(tmp_path)
    options = ["--elements", "O,Mg,Si,Mn,Fe", "--cuts", "none"]
    assert main(["serve", str(plain_catalog), *options]) == 0
    assert list(tmp_path.iterdir()) == [plain_catalog]
    assert main(["precompute", str(plain_catalog), "-o", "store", *options]) == 0
    (store,), written = served, open_store("store")
    assert store.channel_counts == written.channel_counts == (2, 3)
    assert_frame_equal(store.patterns(2), written.patterns(2))


def test_a_store_takes_no_options_of_a_catalogue(small_store, refusal):
    assert "fitted already" in refusal("serve", small_store, "--cuts", "none")


def test_output_to_a_terminal_that_is_not_utf8(small_store, plain_table, tmp_path, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    plain_table[:5].to_csv(path := tmp_path / "\N{GREEK SMALL LETTER OMEGA}_Cen.csv", index=False)
    assert main(["project", str(small_store), str(path), "-o", str(tmp_path / "out.csv")]) == 0
    assert b"\\u03c9_Cen.csv" in terminal.buffer.getvalue()
