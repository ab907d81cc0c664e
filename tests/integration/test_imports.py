"""Imports point one way, as docs/architecture.md says. Those inside functions and those for types alone count too."""

import ast
import functools
import graphlib
import importlib.util
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["runtime", "compiler", "passes", "tflower", "tools"]
"""Each may import those before it."""
ORDERS = {
    "tflower.runtime": ["os", "formats", "host", "native"],
    "tflower.compiler": ["ir", "core", "ops", "frontend", "codegen", "backends", "aot"],
    "tflower.compiler.frontend": ["graph", "graph_defs", "scheduling", "gradients", "translation"],
    "tflower.compiler.codegen": ["llvm", "support", "elements", "program"],
    "tflower": ["driver", "v1"],
    "tflower.tools": ["views", "commands"],
}
"""Likewise for subfolders. One that is not listed only has to stay out of circles."""


def statements(node):
    """Several times quicker than `ast.walk`, which also visits expressions."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, field, ()):
            yield from statements(inner)


def imports_in(source, package):
    """The full names of the modules, and of the things in them, that a text imports."""
    for node in statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(name):
    top, second, *_ = f"{name}.".split(".")
    return None if top != "tflower" else second if second in LAYERS else top


def is_allowed(layer, name):
    if imported := layer_of(name):
        return LAYERS.index(imported) <= LAYERS.index(layer)
    return name.split(".")[0] not in ("tensorflow", *["llvmlite", "lark"] * (layer == "runtime"))


@functools.cache
def imports_of(layer):
    found = []
    for path in (ROOT / layer).rglob("*.py"):
        package = ".".join(("tflower", *path.relative_to(ROOT).parent.parts[layer == "tflower" :]))
        found += [(str(path.relative_to(ROOT)), name) for name in imports_in(path.read_text(), package)]
    return found


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_those_below_it(layer):
    found = imports_of(layer)
    assert found
    assert [(path, name) for path, name in found if not is_allowed(layer, name)] == []


def module_name(path):
    parts = Path(path).with_suffix("").parts
    return ".".join(("tflower", *parts[parts[0] == "tflower" :])).removesuffix(".__init__")


@functools.cache
def edges():
    """Pairs of a module and a module of tflower's that it imports."""
    modules = {module_name(path.relative_to(ROOT)) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    found = ((path, name) for layer in LAYERS for path, name in imports_of(layer) if layer_of(name))
    return {(module_name(path), name if name in modules else name.rpartition(".")[0]) for path, name in found}


def between_siblings(pairs):
    """Each import as one between the two files or subfolders that lie in the innermost folder of both its ends."""
    for source, target in pairs:
        ends = source.split("."), target.split(".")
        depth = 1 + sum(ends[0][:count] == ends[1][:count] for count in range(1, min(map(len, ends)) + 1))
        yield tuple(".".join(end[:depth]) for end in ends)


def circle_in(pairs):
    graph = defaultdict(set)
    for source, target in pairs:
        graph[source].add(target)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other():
    assert len(edges()) > 1000
    assert circle_in(edges()) is None


def test_no_folders_import_each_other():
    assert circle_in(between_siblings(edges())) is None


def test_no_module_imports_a_package_that_holds_it():
    """A package may load its modules by name, which closes a circle that the statements do not show."""
    upward = {(source, target) for source, target in edges() if source.startswith(f"{target}.")}
    assert sorted(pair for pair in upward if (layer_of(pair[0]), pair[1]) != ("tools", "tflower")) == []


@pytest.mark.parametrize("package", ORDERS)
def test_a_subfolder_imports_only_those_before_it(package):
    ranks = {f"{package}.{name}": rank for rank, name in enumerate(ORDERS[package])}
    found = {pair for pair in between_siblings(edges()) if ranks.keys() >= set(pair)}
    assert {name for pair in found for name in pair} == ranks.keys()
    assert sorted((source, target) for source, target in found if ranks[source] < ranks[target]) == []


def test_the_check_sees_a_circle_of_folders_whose_modules_make_none():
    pairs = [("tflower.a.x", "tflower.b.x"), ("tflower.b.y", "tflower.a.y")]
    assert circle_in(pairs) is None
    assert set(circle_in(between_siblings(pairs))) == {"tflower.a", "tflower.b"}


@pytest.mark.parametrize(
    "source",
    [
        "import tflower.passes.graph.fold",
        "from tflower import compiler",
        "from tflower import load",
        "from ...compiler import core",
        "def f():\n    import llvmlite.binding",
        "import tensorflow as tf",
    ],
)
def test_the_check_sees_each_way_to_import(source):
    assert [is_allowed("runtime", name) for name in imports_in(source, "tflower.runtime.host")] == [False]


def test_the_whole_runtime_loads_without_the_compiler():
    program = (
        "import importlib, pkgutil, sys, tflower.runtime as runtime\n"
        "for module in pkgutil.walk_packages(runtime.__path__, 'tflower.runtime.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "tflower.runtime.host.data.datasets" in loaded
    assert [name for name in loaded if not is_allowed("runtime", name)] == ["tflower"]
