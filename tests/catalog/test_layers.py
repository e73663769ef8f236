"""The readers know nothing of catalogues, and no import leads back to where it started."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import nmf_core

ROOT = Path(nmf_core.__file__).parent
PATHS = [*ROOT.glob("io/*.py"), *ROOT.glob("catalog/**/*.py")]
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_bytes())
    )
    for path in PATHS
}
IMPORTS = {
    name: {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    for name, tree in TREES.items()
}


def test_the_readers_import_nothing_from_the_catalogue_package():
    imported = set().union(*(IMPORTS[name] for name in IMPORTS if name.startswith("nmf_core.io")))
    assert "nmf_core.errors" in imported
    assert not [name for name in imported if name.startswith("nmf_core.catalog")]


def test_there_is_no_import_cycle():
    order = list(TopologicalSorter(IMPORTS).static_order())  # raises CycleError
    assert order.index("nmf_core.io.table_reader") < order.index("nmf_core.catalog")


def test_every_public_function_and_class_has_a_docstring():
    nodes = [node for tree in TREES.values() for node in tree.body]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name[0] != "_"]
    nodes += [member for node in classes for member in node.body]
    defined = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    assert len(defined) > 100
    assert [n.name for n in defined if n.name[0] != "_" and not ast.get_docstring(n)] == []
