"""The functions that a graph's nodes can call by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tflower.runtime import protos
from tflower.runtime.formats.attributes import FunctionRef

if TYPE_CHECKING:
    from tflower.compiler.frontend.graph.functions import FunctionGraph


class StoredFunction(NamedTuple):
    """A function from a file. It is read when it is first needed, once for each set of attributes."""

    definition: protos.FunctionDef
    instantiate: Callable[[FunctionRef], FunctionGraph]


class Library:
    def __init__(self) -> None:
        self.built: dict[str, FunctionGraph] = {}
        self.stored: dict[str, StoredFunction] = {}
        self.gradient_names: dict[str, str] = {}  # Of stored functions.

    def __contains__(self, name: str) -> bool:
        return name in self.built or name in self.stored

    def find(self, reference: FunctionRef) -> FunctionGraph | None:
        stored = self.stored.get(reference.name)
        return self.built.get(reference.name) or (stored and stored.instantiate(reference))

    def add(self, function: FunctionGraph) -> None:
        """Add a function with those that it calls. A name keeps its first meaning."""
        function.reference = function.reference or FunctionRef(function.name)
        if function.name in self.built:
            return
        self.absorb(function.library)
        if function.name not in self.stored:
            self.built[function.name] = function
            if function.gradient:
                self.add(function.gradient)

    def absorb(self, other: Library) -> None:
        if other is not self and (other.built or other.stored):
            self.built = other.built | self.built
            self.stored = other.stored | self.stored
            self.gradient_names = other.gradient_names | self.gradient_names
