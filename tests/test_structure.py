"""Each folder of the package uses only those before it, and no modules import each other."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import sprl

ROOT = Path(sprl.__file__).parent
FOLDERS = ["_base", "_data", "_noise", "_learners", "_method", "_results"]


def imports():
    """Each module's imports from the package, wherever in the module they stand."""
    paths = {
        ".".join(p.relative_to(ROOT.parent).with_suffix("").parts): p for p in ROOT.rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                named = {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
                graph[name] |= named & paths.keys()
    return graph


def test_there_is_no_import_cycle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 100


def test_folders_use_only_earlier_ones():
    def rank(module):
        folder = module.split(".")[1]
        return FOLDERS.index(folder) if folder in FOLDERS else None

    backwards = [
        (name, used)
        for name, all_used in imports().items()
        for used in all_used
        if None not in (rank(name), rank(used)) and rank(used) > rank(name)
    ]
    assert backwards == []
