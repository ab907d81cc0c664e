"""What the functions of one program share: constants, variables, callbacks and names."""

from dataclasses import dataclass, field

import numpy as np

from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.program.arena import in_whole_lines
from tflower.compiler.codegen.program.devices import Device
from tflower.compiler.ir.nodes import CONSTANT, ENTRY, Op, Trait
from tflower.runtime.dtypes import Array
from tflower.runtime.native.program import FIRST_BINDING, CallbackSite, Timer, aligned_bytes
from tflower.runtime.os.spilling import evict

SMALLEST_SHARED = 1 << 18
"""Bytes of a constant that is held once for all the programs that use it."""


@dataclass
class Linking:
    unit: Unit
    device: Device
    entry_symbol: str
    entry_linkage: str = ""
    is_profiled: bool = False
    weights: dict[int, Array] | None = None  # The large constants by binding, if they are to have bindings.
    is_brief: bool = True
    cycles: int = 0
    variables: dict[str, int] = field(default_factory=dict)
    callbacks: list[CallbackSite] = field(default_factory=list)
    timers: list[Timer] = field(default_factory=list)
    texts: list[bytes] = field(default_factory=list)
    binding_count: int = FIRST_BINDING
    _symbols: dict[str, str] = field(default_factory=dict)
    _constants: dict[int, tuple[int, Array]] = field(default_factory=dict)
    _weight_places: dict[int, int] = field(default_factory=dict)
    _constants_size: int = 0

    def symbol(self, function: str) -> str:
        """Names from a model never reach the object file."""
        if function == ENTRY:
            return self.entry_symbol
        return self._symbols.setdefault(function, f"{self.entry_symbol}.f{len(self._symbols)}")

    def weight(self, array: Array) -> int | None:
        """The place among the bindings of a constant that other programs may share."""
        if self.weights is None or array.nbytes < SMALLEST_SHARED:
            return None
        if id(array) not in self._weight_places:
            self._weight_places[id(array)], self.weights[self.binding_count] = self.binding_count, array
            self.binding_count += 1
        return self._weight_places[id(array)]

    def constant(self, array: Array) -> int:
        """The array's offset among the constants, which stay out of the LLVM text."""
        if id(array) not in self._constants:
            self._constants[id(array)] = self._constants_size, array
            self._constants_size += in_whole_lines(array.nbytes)
        return self._constants[id(array)][0]

    def constant_bytes(self) -> Array:
        data = aligned_bytes(self._constants_size)
        for offset, array in self._constants.values():
            data[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
            evict(array)
        return data

    def strings(self, array: Array) -> int:
        """Where these strings start in the array that the loader makes."""
        self.texts += np.ravel(array).tolist()
        return len(self.texts) - array.size

    def variable(self, name: str) -> int:
        if name not in self.variables:
            self.variables[name] = self.binding_count
            self.binding_count += 1
        return self.variables[name]

    def callback(self, op: Op) -> int:
        """The place of its function among the bindings; the user data come next."""
        attrs = dict(op.attrs)
        operands, results = (tuple(value.dtype for value in values) for values in (op.operands, op.results))
        self.callbacks.append(CallbackSite(self.binding_count, attrs.pop("token"), attrs, operands, results, op.node))
        self.binding_count += 2
        return self.callbacks[-1].binding

    def timer(self, op: Op) -> int:
        inner = [other for region in op.regions for other in region.walk() if not other.regions] or [op]
        working = [other for other in inner if other.kind is not CONSTANT and not other.kind.traits & Trait.VIEW]
        names = dict.fromkeys(other.kind.name for other in working if other.kind.name != "store")
        nodes = tuple(dict.fromkeys(other.node for other in inner if other.node))
        self.timers.append(Timer(f"{' '.join(names) or 'copy'} -> {', '.join(map(repr, op.results))}", nodes))
        return len(self.timers) - 1
