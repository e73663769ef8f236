"""A table beyond a `SizeLimit` is refused while it is read, in every format."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

from nmf_core.catalog import SizeLimit, TableTooLargeError, select_stars

FORMATS = {
    "csv": {"format": "ascii.csv"},
    "ecsv": {"format": "ascii.ecsv"},
    "mrt": {"format": "ascii.mrt"},
    "fits": {},
    "parquet": {},
    "vot": {"format": "votable"},
    "binary.vot": {"format": "votable", "tabledata_format": "binary"},
    "binary2.vot": {"format": "votable", "tabledata_format": "binary2"},
}
UPLOAD = SizeLimit(rows=20_000, unpacked_bytes=20_000_000)


def gzipped(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes(), 1))
    return packed


@pytest.mark.parametrize("pack", [lambda path: path, gzipped], ids=["plain", "gzip"])
@pytest.mark.parametrize("kind", FORMATS)
def test_each_limit_is_exact_in_each_format(giants, tmp_path, kind, pack):
    frame = giants(30, apogee_id=["2M" + "1" * (n + 1) for n in range(30)])
    table = Table.from_pandas(frame)
    if kind.startswith("binary"):  # cells of varying length
        table["apogee_id"] = table["apogee_id"].astype(object)
    table.write(path := tmp_path / f"stars.{kind}", **FORMATS[kind])
    size, path = path.stat().st_size, pack(path)
    room = {"rows": 30, "unpacked_bytes": max(size, 10_000), "columns": frame.shape[1]}
    limited = select_stars(path, size_limit=SizeLimit(**room))
    pd.testing.assert_frame_equal(limited.stars, select_stars(path).stars)
    for name, most, cause in [
        ("rows", 29, "29 rows"),
        ("unpacked_bytes", size - 1, "MB once unpacked"),
        ("columns", frame.shape[1] - 1, "18 columns"),
    ]:
        with pytest.raises(TableTooLargeError, match=f"^stars.*more than .*{cause}"):
            select_stars(path, size_limit=SizeLimit(**room | {name: most}))


def refusal_bytes(path, cause):
    """The most memory, Python's and Arrow's, that refusing the file takes."""
    default = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(default))
    POOLS.append(pool)
    tracemalloc.start()
    try:
        with pytest.raises(TableTooLargeError, match=cause):
            select_stars(path, size_limit=UPLOAD)
        return tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(default)


POOLS = []  # a pool must outlive its buffers
HEADER = b"mg_h,e_mg_h,fe_h,e_fe_h"


@pytest.mark.parametrize(
    ("start", "repeated", "times", "cause"),
    [
        (HEADER + b"\n", b"0.1,0.02,0.1,0.02\n", 2_000_000, "20,000 rows"),
        (HEADER + b"\r", b"0.1,0.02,0.1,0.02\r", 2_000_000, "20,000 rows"),
        (b"", b"# remark\n", 2_000_000, "20,000 rows"),
        (HEADER + b"\n", b"0" * 100, 400_000, "20 MB"),
        (b"", b"ab," * 30_000 + b"\n", 200, "2,000 columns"),
        (b"", b"ab " * 30_000 + b"\n", 200, "2,000 columns"),
    ],
    ids=["long", "old line ends", "comments", "one line", "wide", "wide with spaces"],
)
def test_a_small_gzip_of_a_huge_text_takes_little_memory(tmp_path, start, repeated, times, cause):
    (path := tmp_path / "stars.csv.gz").write_bytes(gzip.compress(start + repeated * times, 1))
    assert refusal_bytes(path, cause) < 10_000_000


def test_a_parquet_text_stored_once_is_not_repeated_in_every_row(giants, tmp_path):
    names = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["x" * 100_000])
    table = pa.table(giants(10_000)).append_column("star_id", names)
    pq.write_table(table, path := tmp_path / "stars.parquet", store_schema=False)
    assert path.stat().st_size < 200_000  # and a gigabyte once decoded
    assert refusal_bytes(path, "20 MB") < 8 * UPLOAD.unpacked_bytes


def test_a_joined_file_has_the_same_limit(giants, save):
    ages = save(giants(50, age=5.0)[["sdss_id", "age"]], "ages.csv")
    with pytest.raises(TableTooLargeError, match=r"^ages\.csv: it has more than 10 rows"):
        select_stars(save(giants()), joins=[ages], size_limit=SizeLimit(10, 10**6))


def test_a_huge_fits_header_is_not_parsed(tmp_path):
    cards = b"SIMPLE  =                    T".ljust(80) + b"COMMENT".ljust(80) * 200_000
    (path := tmp_path / "stars.fits.gz").write_bytes(gzip.compress(cards + b"END".ljust(80), 1))
    assert refusal_bytes(path, "a header is longer") < 20_000_000
