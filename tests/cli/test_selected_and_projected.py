"""`decoded export --where`, `--patterns` and `--errors`, and `decoded project`."""

import json

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

from nmf_core import InputError, open_store
from nmf_core.export import export, pattern_table, star_table, write_table
from nmf_core.selection import IdList, Scope, where

ENDINGS = ["parquet", "csv", "fits", "ecsv"]


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".csv":
        return pd.read_csv(path, dtype={"star_id": str})
    table = Table.read(path)
    table.convert_bytestring_to_unicode()
    return table.to_pandas()


def provenance(path):
    if path.suffix == ".fits":
        return json.loads(fits.getheader(path, 1)["PROVNANC"])
    return read(path).attrs if path.suffix == ".parquet" else Table.read(path).meta


@pytest.fixture(scope="module")
def stored(small_store):
    return open_store(small_store)


@pytest.fixture
def guests(stored, tmp_path):
    table = stored.stars[:30].filter(regex="^star_id$|_h$").assign(ce_h=np.nan)
    table.to_csv(tmp_path / "guests.csv", index=False)
    return tmp_path / "guests.csv"


def test_where_gives_those_rows_of_the_whole_export(decoded, small_store, tmp_path):
    options = ("-M", 3, "-k", 20, "--chi2-max", 1, "--errors")
    decoded("export", small_store, "-o", tmp_path / "all.parquet", *options)
    condition = "f2 > 0.3 and abs(z) < 1 or group == 4"
    decoded("export", small_store, "-o", tmp_path / "some.parquet", *options, "--where", condition)
    everyone, some = read(tmp_path / "all.parquet"), read(tmp_path / "some.parquet")
    chosen = (everyone["f2"] > 0.3) & (everyone["z"].abs() < 1) | (everyone["group"] == 4)
    pd.testing.assert_frame_equal(some, everyone[chosen.fillna(False)].reset_index(drop=True))
    assert 0 < some["group"].count() < len(some) == some["e_f3"].count()
    assert some.attrs["selection"].startswith("f2[3] > 0.3")
    assert some.attrs["selection"].endswith("in_group(4, M=3, k=20, chi2_max=1.0)")


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_stars_and_the_patterns_reach_every_format(
    decoded, small_store, stored, tmp_path, ending
):
    stars, patterns = tmp_path / f"stars.{ending}", tmp_path / f"patterns.{ending}"
    printed = decoded(
        "export", small_store, "-o", stars, "-k", 5, "--where", "fe_h > 9", "--patterns", patterns
    )
    assert "Wrote 0 SYNTHETIC stars" in printed.out
    assert len(read(stars)[["star_id", "f4"]]) == 0
    table = read(patterns)
    assert_allclose(table[list(stored.elements)], stored.patterns())
    assert table["name"].tolist() == stored.names()
    assert table["synthetic"].all()


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_visitors_names_and_columns_stay_as_given(stored, tmp_path, ending):
    names, path = ["=1+1", "<b>α</b>", 'a "b", c'], tmp_path / f"stars.{ending}"
    chosen = IdList(ids=[*stored.stars["star_id"][5:2000], "α's"])
    derived = {"excess": "f1 - f2", "found": "=ids('α') + 1"}
    export(stored, path, 3, 5, selection=chosen, names=names, derived=derived)
    table, fractions = read(path), stored.fractions(3)[5:2000]
    assert table["star_id"].tolist() == list(chosen.ids[:-1])
    assert_allclose(table["excess"], fractions[:, 0] - fractions[:, 1], atol=1e-7)
    write_table(pattern_table(stored, 3, names), tmp_path / f"patterns.{ending}")
    written = read(tmp_path / f"patterns.{ending}")["name"].tolist()
    if ending == "fits":  # which holds ASCII only
        written = [name.encode().decode("unicode_escape") for name in written]
    assert written == (["'=1+1", *names[1:]] if ending == "csv" else names)
    if ending != "csv":
        attrs = provenance(path)
        assert (attrs["names"], attrs["derived"]["excess"]) == (names, "f1[3] - f2[3]")
        assert where(attrs["selection"], Scope(stored)).mask(stored).sum() == len(table)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"derived": {"FE_H": "z"}}, "a column already"),
        ({"derived": {"a": "z", "A": "R"}}, "a column already"),
        ({"derived": {"a": "nope"}}, "no star has"),
        ({"names": ["one"]}, "4 channels"),
    ],
)
def test_names_that_do_not_fit_are_refused(stored, options, cause):
    with pytest.raises(InputError, match=cause):
        star_table(stored, k=5, **options)


def test_a_mistake_in_an_export_writes_nothing(refusal, small_store, tmp_path):
    command = ("export", small_store, "-o", tmp_path / "stars.csv")
    assert "At character 1" in refusal(*command, "--where", "feh < 0")
    assert "empty" in refusal(*command, "--where", "")
    assert "a file each" in refusal(*command, "--patterns", tmp_path / "stars.csv")
    assert "must end in" in refusal(*command, "--patterns", tmp_path / "patterns.txt")
    assert "part of the store" in refusal(*command, "--patterns", small_store / "stars.parquet")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ENDINGS)
def test_project_writes_every_format_and_prints_the_cost(
    decoded, small_store, stored, guests, tmp_path, ending
):
    path = tmp_path / f"projected.{ending}"
    printed = decoded("project", small_store, guests, "-o", path, "-M", 3).out
    for part in ("no star has Ce", "84th percentile", "Wrote 30 SYNTHETIC stars at M=3"):
        assert part in printed
    table = read(path)
    assert table["star_id"].tolist() == stored.stars["star_id"][:30].tolist()
    assert set(table["fit_status"]) == {"ok"}
    assert_allclose(table[["f1", "f2", "f3"]].sum(axis=1), 1, atol=1e-6)


def test_project_joins_astrometry_as_its_settings_say(
    decoded, small_store, stored, guests, tmp_path
):
    sky = stored.stars[:20][["star_id", "ra", "dec", "distance", "pmra", "pmdec", "v_rad"]]
    sky.to_csv(tmp_path / "sky.csv", index=False)
    path, config = tmp_path / "projected.parquet", tmp_path / "settings.toml"
    config.write_text('[joined."sky.csv".columns]\ndistance = { unit = "kpc" }')
    options = ("--join", tmp_path / "sky.csv", "--config", config)
    decoded("project", small_store, guests, *options, "-o", path)
    assert_allclose(read(path)["L_z"], [*stored.column("L_z")[:20], *[np.nan] * 10], rtol=1e-5)
    assert provenance(path)["units"]["L_z"] == "kpc km/s"


def test_project_overwrites_neither_its_inputs_nor_the_store(
    refusal, small_store, small_catalog, guests, tmp_path
):
    link = tmp_path / "link.csv"
    link.symlink_to(guests)
    before = guests.read_bytes()
    for arguments, cause in [
        ((guests, "-o", guests), "one of the inputs"),
        ((link, "-o", guests), "one of the inputs"),
        ((small_catalog, "--join", guests, "-o", guests), "one of the inputs"),
        ((guests, "-o", small_store / "channels_4.parquet"), "part of the store"),
        ((guests, "-o", small_catalog), "made from"),
        ((tmp_path / "absent.csv", "-o", guests), "absent.csv"),
    ]:
        assert cause in refusal("project", small_store, *arguments)
    assert guests.read_bytes() == before
