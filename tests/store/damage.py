"""Ways in which a store gets damaged, each with the words that must explain it."""

import json
import shutil


def contents(folder):
    """Everything under a folder, to show that nothing changed."""
    return {
        path.relative_to(folder): path.is_dir() or path.read_bytes() for path in folder.rglob("*")
    }


def _remove(name):
    return lambda store: (store / name).unlink()


def _rewrite(name, change):
    return lambda store: (store / name).write_bytes(change((store / name).read_bytes()))


def _edit_manifest(change):
    def edit(content):
        manifest = json.loads(content)
        change(manifest)
        return json.dumps(manifest).encode()

    return _rewrite("manifest.json", edit)


def _flip_a_bit(content):
    changed = bytearray(content)
    changed[len(changed) // 2] ^= 1
    return changed


DAMAGES = {
    "gone": (shutil.rmtree, "there is no store"),
    "no manifest": (_remove("manifest.json"), "is not a store"),
    "half a manifest": (_rewrite("manifest.json", lambda old: old[:200]), "cannot be read"),
    "binary manifest": (_rewrite("manifest.json", lambda _: b"\xff\x00\x80"), "cannot be read"),
    "foreign manifest": (_rewrite("manifest.json", lambda _: b"[]"), "is not a store"),
    "newer format": (_edit_manifest(lambda m: m.update(format_version=99)), "upgrade"),
    "missing field": (_edit_manifest(lambda m: m.pop("elements")), "elements in manifest.json"),
    "mistyped field": (_edit_manifest(lambda m: m.update(stars="many")), "stars in manifest.json"),
    "no models": (_edit_manifest(lambda m: m.update(models={})), "lists no models"),
    "no inputs": (_edit_manifest(lambda m: m.update(inputs=[])), "damaged"),
    "no cuts": (_edit_manifest(lambda m: m.update(cuts=[])), "damaged"),
    "a name short": (_edit_manifest(lambda m: m["models"]["4"]["names"].pop()), "M=4 has 3 names"),
    "another floor": (_edit_manifest(lambda m: m["settings"].update(error_floor=0.045)), "changed"),
    "another name": (_edit_manifest(lambda m: m["models"]["4"]["names"].reverse()), "changed"),
    "no checksum": (_edit_manifest(lambda m: m.pop("checksum")), "has changed"),
    "older format": (_edit_manifest(lambda m: m.update(format_version=1)), "has changed"),
    "no stars": (_remove("stars.parquet"), "stars.parquet cannot be read"),
    "no patterns": (_remove("patterns_2.parquet"), "patterns_2.parquet cannot be read"),
    "half a table": (_rewrite("stars.parquet", lambda old: old[:9999]), "stars.parquet does not"),
    "one bit": (_rewrite("channels_5.parquet", _flip_a_bit), "channels_5.parquet does not match"),
    "swapped tables": (
        lambda store: shutil.copy(store / "channels_3.parquet", store / "channels_4.parquet"),
        "channels_4.parquet does not match",
    ),
}
