"""Imports run one way: from the app to the library."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import nmf_core

APP_PACKAGES = {"bokeh", "datashader", "decoded_app", "holoviews", "panel", "panel_material_ui"}
RUN = "from decoded_app.cli import main; assert not main("
IMPORT_EVERY_MODULE = """
import importlib, pkgutil, nmf_core
for module in pkgutil.walk_packages(nmf_core.__path__, "nmf_core."):
    importlib.import_module(module.name)
"""


def packages_loaded_by(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return {name.split(".")[0] for name in names}


def test_importing_the_whole_library_loads_no_dashboard_package():
    loaded = packages_loaded_by(IMPORT_EVERY_MODULE)
    assert {"numba", "galpy"} <= loaded
    assert not loaded & APP_PACKAGES


def test_no_function_in_the_library_imports_one_later():
    imported = set()
    for path in Path(nmf_core.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module:
                imported.add(node.module.split(".")[0])
    assert "numpy" in imported
    assert not imported & APP_PACKAGES


def test_opening_a_store_waits_for_no_solver(small_store):
    loaded = packages_loaded_by(f"import nmf_core; nmf_core.open_store({str(small_store)!r})")
    assert not loaded & {"galpy", "numba", "sklearn"}


def test_every_public_name_can_be_imported_and_no_other():
    assert all(callable(getattr(nmf_core, name)) for name in nmf_core.__all__)
    with pytest.raises(AttributeError, match="no attribute 'fit'"):
        _ = nmf_core.fit


def test_info_waits_for_no_solver(small_store):
    loaded = packages_loaded_by(f"{RUN}['info', {str(small_store)!r}])")
    assert not loaded & {"astropy", "numba", "scipy", "sklearn"}


def test_an_export_to_parquet_waits_for_no_estimator(small_store, tmp_path):
    arguments = ["export", str(small_store), "-o", str(tmp_path / "stars.parquet"), "-k", "5"]
    assert not packages_loaded_by(f"{RUN}{arguments})") & {"astropy", "sklearn"}
