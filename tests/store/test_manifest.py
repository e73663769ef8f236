"""A manifest that says something else is noticed; one that only looks different is not."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

from nmf_core import InputError, open_store
from nmf_core.store import manifest as manifests

RELEASED = Path(__file__).parents[1] / "released" / "store_v1"


def test_spacing_order_and_the_form_of_numbers_do_not_matter(small_store, tmp_path):
    path = shutil.copytree(small_store, tmp_path / "store") / "manifest.json"
    text = json.dumps(json.loads(path.read_text()), sort_keys=True, separators=(",", ":"))
    assert '"ro":8.0' in text
    path.write_text(text.replace('"ro":8.0', '"ro":8').replace(":0.005,", ":5e-3,"))
    assert open_store(path.parent).manifest == open_store(small_store).manifest


def test_the_checksum_is_that_of_the_sorted_fields(tmp_path):
    """Stores that have been written depend on this recipe, so it must never change."""
    path = shutil.copytree(RELEASED, tmp_path / "store") / "manifest.json"
    text = json.dumps(json.loads(path.read_text()) | {"format_version": 2}, sort_keys=True)
    checksum = hashlib.sha256(re.sub(r"(?<=\d)\.0(?=[,}\]])", "", text).encode()).hexdigest()
    path.write_text(json.dumps(json.loads(text) | {"checksum": checksum}))
    assert open_store(path.parent).manifest.format_version == 2


def test_a_field_that_a_later_release_adds_does_not_matter(small_store, monkeypatch):
    class Later(manifests.Manifest, frozen=True):
        added: int = 7

    monkeypatch.setattr(manifests, "Manifest", Later)
    later = manifests.read_manifest(small_store)
    assert (later.added, later.format_version) == (7, 2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"error_floor": 0.005', '"error_floor": 0.045'),
        ('"added_error": 0.0', '"added_error": 0.02'),
        ('"zero_points": {}', '"zero_points": {"Mg": 0.05}'),
        ('"stars": 62', '"stars": 63'),
    ],
)
def test_a_version_1_manifest_is_tested_against_the_stored_values(tmp_path, old, new):
    path = shutil.copytree(RELEASED, tmp_path / "store") / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"is damaged: .* in its manifest"):
        open_store(path.parent)
