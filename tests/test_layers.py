import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import regselect

ROOT = Path(regselect.__file__).parent
# Lowest first. A module may import from its own layer and from those before it.
LAYERS = [
    "_typing", "_checks", "_cached", "_options", "_kernels", "_threads", "_progress", "_executor",
    "_products", "datasets", "effects", "design", "criteria",
    "penalties", "families", "solvers", "plots", "results", "models", "selection", "assessment",
    "discriminant", "partitioned", "sklearn", "archive", "ahead", "__init__",
]  # fmt: skip
OWNERS = {"numba": "_kernels", "patsy": "design", "dask": "partitioned"}


def imports(node):
    """The modules that some code imports, even if only for their types."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_downward(layer):
    paths = [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]
    assert paths
    for path in paths:
        for name in imports(ast.parse(path.read_text(encoding="utf-8"))):
            package, _, rest = name.partition(".")
            assert OWNERS.get(package, layer) == layer, (path.name, name)
            if package == "regselect":
                assert LAYERS.index(rest.split(".")[0]) <= LAYERS.index(layer), (path.name, name)


def test_every_module_has_a_layer():
    modules = {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
    assert modules == set(LAYERS)


def test_no_import_runs_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in ROOT.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        names = imports(ast.parse(path.read_text(encoding="utf-8")))
        found = {name if name in paths else name.rpartition(".")[0] for name in names}
        graph[module] = (found & paths.keys()) - {module}
    assert set(TopologicalSorter(graph).static_order()) == paths.keys()
