"""A mapped store is the same store."""

import shutil
import tempfile

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from nmf_core import InputError, open_store
from nmf_core.export import star_table
from nmf_core.store import reader


@pytest.fixture(autouse=True)
def every_store_is_large(monkeypatch):
    monkeypatch.setattr(reader, "_STARS_TO_MAP", 0)


def test_it_outlives_files_that_are_overwritten_in_place(small_store, tmp_path):
    folder = shutil.copytree(small_store, tmp_path / "store")
    mapped, plain = open_store(folder, mapped=True), open_store(folder)
    for file in folder.iterdir():
        file.write_bytes(b"other")
    mapped.release_pages()
    for n_channels in plain.channel_counts:
        assert_frame_equal(*(star_table(each, n_channels) for each in (mapped, plain)))


def test_its_columns_are_not_copies(small_store):
    store = open_store(small_store, mapped=True)
    files = [np.frombuffer(pages, np.uint8) for pages in store._maps]
    ids = np.frombuffer(store.stars["star_id"].array._pa_array.chunk(0).buffers()[2], np.uint8)
    ages = store.column("age")
    assert np.isnan(ages).any()
    for column in (store.column("fe_h"), store.column("ra"), store.column("f2", 3), ages, ids):
        assert any(np.shares_memory(column, file) for file in files)


def test_no_room_for_it_is_explained(small_store, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="set TMPDIR"):
        open_store(small_store, mapped=True)
