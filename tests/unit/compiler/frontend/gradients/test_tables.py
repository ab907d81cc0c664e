"""Every registered gradient against finite differences. Each public generator in tables/ yields entries."""

import inspect
import runpy
from pathlib import Path

import differences
import pytest

from tflower.compiler.frontend.gradients.registry import RULES
from tflower.compiler.frontend.graph import Graph
from tflower.compiler.frontend.graph.signatures import find_op


def _entries():
    for path in sorted(Path(__file__).with_name("tables").glob("*.py")):
        for name, generator in runpy.run_path(str(path)).items():
            if inspect.isgeneratorfunction(generator) and not name.startswith("_"):
                differences.reseed()
                for index, entry in enumerate(generator()):
                    yield f"{path.stem}.{name}.{index}.{entry.name}".rstrip("."), entry


ENTRIES = dict(_entries())


@pytest.mark.parametrize("name", ENTRIES)
def test_gradient_matches_finite_differences(name):
    differences.reseed()
    differences.check(ENTRIES[name])


def _op_types(graph):
    for op in graph.get_operations():
        yield op.type
        for value in op.stated.values():
            for item in value if isinstance(value, tuple) else [value]:
                yield from _op_types(item) if isinstance(item, Graph) else ()


def test_every_registered_gradient_has_an_entry():
    covered = {entry.name for entry in ENTRIES.values()}
    covered.update(*(_op_types(differences.forward_graph(entry)) for entry in ENTRIES.values() if not entry.name))
    registered = {op_type for op_type, rule in RULES.items() if rule.function and find_op(op_type)}
    assert sorted(registered - covered) == ["PreventGradient"]  # Its function only raises.
