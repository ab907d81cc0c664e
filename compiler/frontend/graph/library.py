"""A graph's library of functions, which are built in Python or stored in a file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from tflower.runtime import protos
from tflower.runtime.formats.attributes import FunctionRef


class Function(Protocol):
    """What a library needs of a `FunctionGraph`, which is built on it."""

    name: str
    reference: FunctionRef | None
    library: Library[Any]

    @property
    def gradient(self) -> Self | None: ...


_F = TypeVar("_F", bound=Function)


class StoredFunction(NamedTuple, Generic[_F]):
    """A function from a file. It is read when it is first needed, once for each set of attributes."""

    definition: protos.FunctionDef
    instantiate: Callable[[FunctionRef], _F]


class Library(Generic[_F]):
    """The functions that a graph's nodes may call by name."""

    def __init__(self) -> None:
        self.built: dict[str, _F] = {}
        self.stored: dict[str, StoredFunction[_F]] = {}
        self.gradient_names: dict[str, str] = {}  # Of stored functions.

    def __contains__(self, name: str) -> bool:
        return name in self.built or name in self.stored

    def find(self, reference: FunctionRef) -> _F | None:
        stored = self.stored.get(reference.name)
        return self.built.get(reference.name) or (stored and stored.instantiate(reference))

    def add(self, function: _F) -> None:
        """Add a function with those that it calls. A name keeps its first meaning."""
        function.reference = function.reference or FunctionRef(function.name)
        if function.name in self.built:
            return
        self.absorb(function.library)
        if function.name not in self.stored:
            self.built[function.name] = function
            if function.gradient:
                self.add(function.gradient)

    def absorb(self, other: Library[_F]) -> None:
        if other is not self and (other.built or other.stored):
            self.built = other.built | self.built
            self.stored = other.stored | self.stored
            self.gradient_names = other.gradient_names | self.gradient_names
