"""Imports point one way, as the table in docs/architecture.md says. Those inside functions count too."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["runtime", "compiler", "passes", "tflower", "tools"]
"""Each may import those before it."""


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
