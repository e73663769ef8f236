"""Stores written by a release open, whole, in every later one.

store_v1 and store_v2 hold synthetic stars as releases 0.1.0 and 0.2.0 wrote them. Never rebuild
them: if a test here fails, the reader must change. A new format gets a folder of its own.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.cli import main
from nmf_core import open_store
from nmf_core.settings import read_settings

HERE = Path(__file__).parent
DIGESTS = {
    1: "25803e4ce0f185d576d0e96fd0b380a377afc18a5e69940a5a6b3b79f5285be8",
    2: "7661539f8112894d4e14209693181a968da04f3f640ad2e06292a13c29d45b81",
}
each_model = pytest.mark.parametrize("m", [2, 3])


@pytest.fixture(scope="module", params=DIGESTS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def released(version):
    return open_store(HERE / f"store_v{version}")


@pytest.fixture
def manifest(released):
    return json.loads((released.path / "manifest.json").read_text())


@pytest.fixture
def on_disk(released):
    return lambda name: pd.read_parquet(released.path / f"{name}.parquet")


def assert_holds(found, written, place="manifest"):
    """A later release may add fields, but must lose and change none."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert key in found, f"{place}.{key} is lost"
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(written, list):
        for index, pair in enumerate(zip(found, written, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert found == written, place


def test_the_files_are_those_that_were_released(manifest, version):
    # The manifest holds the other files' checksums.
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    assert digest == DIGESTS[version]
    assert (manifest["format_version"], manifest["synthetic"]) == (version, True)


def test_every_field_of_the_manifest_is_kept(released, manifest):
    manifest.pop("checksum", None)  # of the file, which `info` adds to
    assert_holds(released.info(), manifest)


def test_every_column_of_the_stars_is_kept(released, on_disk):
    stars = on_disk("stars")
    assert stars[["age", "J_z"]].count().min() > 50
    pd.testing.assert_frame_equal(released.stars[stars.columns], stars, check_exact=True)
    for name in stars.select_dtypes("number"):
        assert_array_equal(released.column(name), stars[name].astype(float), err_msg=name)
    assert released.describe("mass [solMass]").unit == "solMass"


@each_model
def test_fractions_patterns_and_names_are_kept(released, on_disk, manifest, m):
    fits, patterns = on_disk(f"channels_{m}"), on_disk(f"patterns_{m}").set_index("channel")
    for name in fits:
        assert_array_equal(released.column(name, m), fits[name], err_msg=name)
    assert_array_equal(released.fractions(m), fits[patterns.index])
    pd.testing.assert_frame_equal(released.patterns(m), patterns, check_exact=True)
    assert released.names(m) == manifest["models"][str(m)]["names"]


@each_model
def test_derived_columns_keep_their_meaning(released, on_disk, m):
    stars, fits = on_disk("stars"), on_disk(f"channels_{m}")
    patterns = on_disk(f"patterns_{m}").set_index("channel")
    for element, shares in patterns.items():
        name = f"{element.lower()}_h"
        model = fits["offset"] + fits["amplitude"] * (fits[patterns.index] @ shares)
        model = model.where(stars[name].notna())
        assert_allclose(released.column(f"{name}_model", m), model, atol=1e-5)
        assert_allclose(released.column(f"{name}_resid", m), stars[name] - model, atol=1e-5)
    assert_allclose(released.column("mg_fe", m), stars["mg_h"] - stars["fe_h"], atol=1e-6)
    assert_array_equal(released.column("abs_z", m), np.abs(stars["z"]))


def test_the_commands_describe_and_export_it(released, on_disk, manifest, tmp_path, capsys):
    assert not main(["info", str(released.path)])
    assert (
        "{0} SYNTHETIC stars, {0} with orbits".format(manifest["stars"]) in capsys.readouterr().out
    )

    assert not main(["info", str(released.path), "--settings"])
    (tmp_path / "settings.toml").write_text(capsys.readouterr().out)
    assert read_settings(tmp_path / "settings.toml") == released.manifest.settings

    assert not main(
        ["export", str(released.path), "-M", "3", "-o", str(tmp_path / "stars.parquet")]
    )
    exported = pd.read_parquet(tmp_path / "stars.parquet")
    assert list(exported["gaia_id"]) == list(on_disk("stars")["gaia_id"])
    assert_array_equal(exported["f3"], on_disk("channels_3")["f3"])


def test_the_settings_of_version_1_say_that_every_distance_was_used():
    assert open_store(HERE / "store_v1").manifest.settings.min_parallax_snr == 0


def test_the_potential_of_version_2_gives_its_orbits_again():
    store = open_store(HERE / "store_v2")
    again = store.orbit_model.orbits(store.stars)
    for name in ("energy", "J_z", "r_apo"):
        assert_allclose(again[name], store.stars[name], rtol=1e-3, err_msg=name)
    assert store.stars["e_ecc"].notna().all()
