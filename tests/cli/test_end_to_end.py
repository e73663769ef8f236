"""mock, precompute, info and export, one after another."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core import open_store


def test_from_a_mock_to_an_export(decoded, tmp_path):
    catalog, store, table = tmp_path / "mock.fits.gz", tmp_path / "new/store", tmp_path / "out.csv"
    assert "1,500 synthetic stars" in decoded("mock", "-o", catalog, "--stars", 1500).out
    built = decoded("precompute", catalog, "-o", store, "--channels", "3-4", "--seed", 7)
    info = json.loads(decoded("info", store, "--json").out)
    written = decoded("export", store, "-o", table, "-M", 3, "-k", 20, "--chi2-max", 2)

    assert "Fitting channels: 100%" in built.err
    assert f"{info['stars']:,} SYNTHETIC stars" in built.out
    assert built.out in decoded("info", store).out.replace("\n\nPatterns", "\nPatterns")
    assert info["rows"] - sum(cut["removed"] for cut in info["cuts"]) == info["stars"]
    for cut in info["cuts"]:
        (line,) = (line for line in built.out.splitlines() if line.startswith(f"  {cut['name']} "))
        assert line.split()[-2:] == [f"{cut['removed']:,}", f"{cut['remaining']:,}"]
    assert info["inputs"][0]["sha256"] == hashlib.sha256(catalog.read_bytes()).hexdigest()
    assert (info["settings"]["seed"], list(info["models"])) == (7, ["3", "4"])
    assert np.shape(info["models"]["4"]["patterns"]) == (4, len(info["elements"])) == (4, 16)

    stars = pd.read_csv(table)
    assert "SYNTHETIC" in written.out
    assert stars["synthetic"].all()
    assert len(stars) == info["stars"]
    assert list(stars.filter(regex=r"^f\d$")) == ["f1", "f2", "f3"]
    assert stars["chi2"].sum() == pytest.approx(info["models"]["3"]["loss"], rel=1e-6)
    assert stars["group"].notna().equals(stars["chi2_red"] < 2)
    assert stars["group"].nunique() == 20


def test_from_the_giants_and_their_astrometry_to_an_export(decoded, real_data, tmp_path):
    catalog, store = real_data / "apogee_dr17_giants.parquet", tmp_path / "store"
    astrometry = real_data / "apogee_dr17_giants_astrometry.csv"
    built = decoded("precompute", catalog, "--join", astrometry, "-o", store, "--channels", 4)
    info = json.loads(decoded("info", store, "--json").out)
    decoded("export", store, "-o", tmp_path / "giants.parquet")

    assert "47,819 stars, 746 with orbits" in built.out
    assert "not applied: no column" in built.out
    assert "SYNTHETIC" not in built.out
    assert info["models"]["4"]["loss"] == pytest.approx(1_222_242, rel=1e-5)
    assert info["models"]["4"]["names"] == ["early SN II", "late SN II", "SN Ia", "AGB"]

    stars = pd.read_parquet(tmp_path / "giants.parquet").set_index("apogee_id")
    assert (len(stars), stars["J_z"].count(), stars["group"].nunique()) == (47_819, 746, 1500)
    source = pd.read_parquet(catalog).drop_duplicates("apogee_id", keep=False)
    source = source.set_index("apogee_id").query("index in @stars.index")
    assert len(source) > 47_000
    assert_allclose(stars.loc[source.index, "mg_h"], source["mg_h"], atol=1e-6)
    motions = pd.read_csv(astrometry, index_col="apogee_id")
    moving = stars.dropna(subset="J_z")
    assert_allclose(moving["pmra"], motions.loc[moving.index, "pmra"], rtol=1e-6)


def test_a_catalogue_of_abundances_alone_keeps_its_chemistry(decoded, plain_catalog, tmp_path):
    built = decoded("precompute", plain_catalog, "-o", tmp_path / "store", "--channels", "2,4")
    written = decoded("export", tmp_path / "store", "-o", tmp_path / "stars.fits")
    store = open_store(tmp_path / "store")
    assert " 0 with orbits" in built.out
    assert store.channel_counts == (2, 4)
    assert np.isfinite(store.fractions()).all()
    assert f"in {store.passing().sum()} groups (k=1,500 is more than there are)" in written.out


def test_the_default_range_of_m_is_trimmed_to_the_elements(decoded, plain_catalog, tmp_path):
    elements = ["O", "Mg", "Al", "Mn", "Fe"]
    built = decoded(
        "precompute", plain_catalog, "-o", tmp_path / "s", "--elements", "o,Mg,Al,Mn,FE"
    )
    store = open_store(tmp_path / "s")
    assert "M stops at 3" in built.out
    assert (store.channel_counts, store.default_channels) == ((2, 3), 3)
    assert list(store.patterns()) == elements


def test_channels_that_are_not_determined_are_reported_everywhere(decoded, plain_table, tmp_path):
    catalog, store = tmp_path / "rare.csv", tmp_path / "store"
    plain_table.assign(ce_h=plain_table["ce_h"][:1]).to_csv(catalog, index=False)
    for command in (
        ("precompute", catalog, "-o", store, "--channels", 3, "--cuts", "none"),
        ("info", store),
        ("export", store, "-o", tmp_path / "stars.csv"),
    ):
        assert "NOT DETERMINED" in decoded(*command).out


def test_the_same_inputs_give_the_same_files(decoded, plain_catalog, tmp_path):
    for name in "ab":
        decoded("precompute", plain_catalog, "-o", tmp_path / name, "--channels", 3)
    first, second = (open_store(tmp_path / name).manifest.files for name in "ab")
    assert "stars.parquet" in first
    assert first == second
