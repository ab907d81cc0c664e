"""Which graph new ops go to, and the `with` blocks that choose it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tflower.compiler.frontend.graph.graphs import Graph, get_default_graph


def graph_of(values: Iterable[Any]) -> Graph:
    """Where an op on these values belongs: in the function being built, or else in the graph of its tensors."""
    default = get_default_graph()
    if not default.building_function:
        for value in values:
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(graph := getattr(item, "graph", None), Graph) and not graph.building_function:
                    return graph
    return default


@contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> Iterator[str]:
    """Enter a name scope in the graph of `values`, and make that graph the default."""
    graph = graph_of(values or ())
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


@contextmanager
def init_scope() -> Iterator[None]:
    """Build outside all functions, branches, loops and control dependencies, as variables are built."""
    current = get_default_graph()
    graph, scope = current.outermost, current.scopes.name
    with graph.as_default(), graph.scopes.changed("name", scope), graph.control_dependencies(None):
        yield
