"""The file's layout, and how it is written."""

import gzip

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits

from nmf_core.catalog import select_stars
from nmf_core.catalog.mock import DEMO_STARS, MAX_STARS, write_mock
from nmf_core.errors import InputError


def test_the_stars_are_in_the_third_hdu_and_every_hdu_is_marked(mock_path):
    with fits.open(mock_path) as hdus:
        hdus.verify("exception")
        primary, boss, apogee = hdus
        assert primary.data is None
        assert (boss.header["INSTRMNT"], len(boss.data)) == ("BOSS", 0)
        assert (apogee.header["INSTRMNT"], len(apogee.data)) == ("APOGEE", 39_600)
        assert apogee.data["synthetic"].all()
        for hdu in hdus:
            assert hdu.header["SYNTHETC"] is True
            assert "Synthetic" in str(hdu.header["COMMENT"])
            assert not any(key.startswith(("EXTNAME", "TUNIT", "TNULL")) for key in hdu.header)


def test_names_and_types_are_those_of_dr19(mock_path, real_data):
    real = pd.read_csv(real_data / "dr19_columns.csv", index_col="name")["dtype"]
    table = fits.getdata(mock_path, 2)
    added = {"age", "e_p_age", "e_n_age", "synthetic"}
    for name in table.names:
        if name in added or name.startswith("true_"):
            assert name not in real
        elif table.dtype[name].kind == "S":
            assert real[name] == f"char[{table.dtype[name].itemsize}]", name
        else:
            width = "".join(f"[{n}]" for n in table[name].shape[1:])
            assert real[name] == table[name].dtype.name + width, name


def test_ids_cannot_be_those_of_real_stars(rows):
    assert rows["obj"].nunique() == 36_000
    assert rows["spectrum_pk"].is_unique
    assert rows["sdss4_apogee_id"].str.fullmatch(r"SYN\d{16}").all()
    last_real_gaia_id = 12 * 4**12 * 2**35
    for name, lowest in (("sdss_id", 10**11), ("gaia_dr3_source_id", last_real_gaia_id)):
        known = rows[rows[name] != -1]
        assert 0 < len(rows) - len(known) < 0.01 * len(rows)
        assert known[name].min() > lowest
        assert known[name].nunique() == known["obj"].nunique()


def test_repeat_spectra_share_the_star_but_not_the_noise(rows):
    repeats = rows[rows.duplicated("obj", keep=False)].dropna(subset=["fe_h", "plx", "age"])
    by_star = repeats.groupby("sdss_id")
    assert (by_star[["obj", "ra", "plx", "age", "true_fe_h"]].nunique() == 1).all(axis=None)
    assert by_star["snr"].nunique().equals(by_star.size())
    assert (by_star["fe_h"].nunique() == by_star.size()).mean() > 0.99


def test_gaps_and_flags_are_spelled_as_in_dr19(rows):
    assert rows["flag_bad"].equals(rows["result_flags"] & 0x0FE0015F != 0)
    assert rows["flag_warn"].equals(rows["result_flags"] != 0)
    assert 0 < rows["flag_bad"].sum() < rows["flag_warn"].sum()
    unflagged = rows[rows["ce_h_flags"] == 0]
    assert len(unflagged) < len(rows)
    assert unflagged["ce_h"].isna().any()
    assert (unflagged["ce_h"] == -9999).any()


def test_every_cut_removes_somebody_and_the_demo_keeps_about_200_000(sample):
    assert sample.synthetic
    assert len(sample.elements) == 16
    assert [cut.name for cut in sample.cuts if cut.removed == 0] == []
    assert 200_000 < len(sample.stars) / 36_000 * DEMO_STARS < 205_000


@pytest.mark.parametrize("ending", [".fits", ".fits.gz"])
def test_the_seed_alone_decides_the_bytes(tmp_path, ending):
    paths = [tmp_path / f"{name}{ending}" for name in ("first", "again", "other")]
    for path, seed in zip(paths, (3, 3, 4), strict=True):
        write_mock(path, 50, seed)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert not np.isin(fits.getdata(paths[0], 2)["ra"], fits.getdata(paths[2], 2)["ra"]).any()


def test_the_compressed_file_is_the_plain_one_without_a_timestamp(tmp_path):
    write_mock(tmp_path / "a.fits", 50)
    write_mock(tmp_path / "a.fits.gz", 50)
    packed = (tmp_path / "a.fits.gz").read_bytes()
    assert gzip.decompress(packed) == (tmp_path / "a.fits").read_bytes()
    assert packed[4:8] == bytes(4)


@pytest.mark.parametrize("n_stars", [1, 9, 50])
def test_tiny_catalogues_have_the_stars_asked_for(tmp_path, n_stars):
    path = tmp_path / "new" / "tiny.fits"
    reports = []
    write_mock(path, n_stars, progress=lambda _, done, total: reports.append((done, total)))
    assert len(select_stars(path, cuts="none").stars) == n_stars
    assert reports == [(0, n_stars), (n_stars, n_stars)]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("a.csv", {}, r"\.fits or \.fits\.gz"),
        ("a.gz", {}, r"\.fits or \.fits\.gz"),
        *(("a.fits", {"n_stars": n}, "number of stars") for n in (0, 2.5, True, MAX_STARS + 1)),
        *(("a.fits", {"seed": seed}, "seed") for seed in (-1, 0.5, None)),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, name, arguments, cause):
    with pytest.raises(InputError, match=cause):
        write_mock(tmp_path / name, **arguments)
    assert list(tmp_path.iterdir()) == []


def test_only_an_earlier_mock_is_replaced(tmp_path):
    (tmp_path / "folder.fits").mkdir()
    (tmp_path / "text.fits").write_text("notes")
    fits.PrimaryHDU().writeto(tmp_path / "real.fits")
    before = {path: path.is_dir() or path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(InputError, match="not a synthetic catalogue"):
            write_mock(path, 5)
    assert {path: path.is_dir() or path.read_bytes() for path in tmp_path.iterdir()} == before

    for name in ("mock.fits", "mock.fits.gz"):
        write_mock(tmp_path / name, 5)
        write_mock(tmp_path / name, 7)
        assert len(select_stars(tmp_path / name, cuts="none").stars) == 7


def test_a_file_in_place_of_the_folder_is_an_input_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        write_mock(tmp_path / "file" / "a.fits", 5)


def test_an_interruption_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    path = tmp_path / "a.fits"
    write_mock(path, 5)
    earlier = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_mock(path, 50, progress=interrupt)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == earlier
