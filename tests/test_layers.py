"""Imports run one way, as docs/architecture.md describes."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

LAYERS = {
    "nmf_core": """arrays lazy display errors limits columns parallel compiled simd sky io grouping
        channels anomalies processes orbits selection catalog settings store analysis trust
        discovery star export offsets projection precompute""",
    "decoded_app": """startup limiter dataset demo state charts figures explore report panel_compat
        dashboard notebook server cli""",
}
USERS = {
    "galpy": ("nmf_core.orbits",),
    "bokeh": ("decoded_app",),
    "panel": ("decoded_app.panel_compat", "decoded_app.dashboard", "decoded_app.server"),
    "decoded_app.dashboard": (
        "decoded_app.dashboard",
        "decoded_app.notebook",
        "decoded_app.server",
    ),
}

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): path
    for base, package in ((ROOT, "nmf_core"), (ROOT / "app", "decoded_app"))
    for path in (base / package).rglob("*.py")
}


def imports_of(path):
    """Every module that the file names, also inside functions and for type checking alone."""
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in SOURCES else node.module for name in members}
    return found


IMPORTS = {name: imports_of(path) for name, path in SOURCES.items()}


def test_no_module_is_in_an_import_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(SOURCES)


def part_of(module):
    """`decoded_app.figures.disc` belongs to `decoded_app.figures`."""
    return ".".join(module.split(".")[:2])


@pytest.mark.parametrize("package", LAYERS)
def test_every_part_has_a_layer(package):
    parts = {part_of(name) for name in SOURCES if name.startswith(f"{package}.")}
    assert parts == {f"{package}.{part}" for part in LAYERS[package].split()}


def test_each_part_imports_only_from_those_before_it():
    order = [f"{package}.{part}" for package, parts in LAYERS.items() for part in parts.split()]
    upward = [
        (name, imported)
        for name, imports in IMPORTS.items()
        for imported in imports
        if part_of(name) in order
        and part_of(imported) in order
        and order.index(part_of(imported)) > order.index(part_of(name))
    ]
    assert upward == []


@pytest.mark.parametrize("library", USERS)
def test_a_library_is_used_only_where_it_belongs(library):
    users = [
        name
        for name, imports in IMPORTS.items()
        if any(f"{imported}.".startswith(f"{library}.") for imported in imports)
    ]
    assert users
    assert [name for name in users if not name.startswith(USERS[library])] == []


def test_no_file_name_or_class_name_has_two_meanings():
    names = Counter(path.name for path in SOURCES.values() if path.name != "__init__.py")
    for path in SOURCES.values():
        definitions = ast.parse(path.read_bytes()).body
        names.update(
            node.name
            for node in definitions
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
        )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_function_and_class_has_a_docstring():
    def public(nodes):
        kinds = ast.FunctionDef | ast.ClassDef
        return [node for node in nodes if isinstance(node, kinds) and node.name[0] != "_"]

    defined = [
        node for path in SOURCES.values() for node in public(ast.parse(path.read_bytes()).body)
    ]
    defined += [
        member for node in defined if isinstance(node, ast.ClassDef) for member in public(node.body)
    ]
    assert len(defined) > 500
    assert [node.name for node in defined if not ast.get_docstring(node)] == []
