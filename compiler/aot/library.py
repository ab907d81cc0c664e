"""Fused modules as one object file that stands alone: programs, support routines, weights and interfaces."""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tflower.compiler.aot import c_interface, javascript, processor
from tflower.compiler.backends.cpu.device import cpu_device
from tflower.compiler.codegen.llvm import PTR, VOID, Reg, Unit
from tflower.compiler.codegen.llvm.machine import translate
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.program.arena import in_whole_lines
from tflower.compiler.codegen.program.modules import ENTRY_SYMBOL, emit_program
from tflower.compiler.codegen.support import define_support
from tflower.compiler.ir.nodes import Module
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tflower.runtime.native import container, support
from tflower.runtime.native.abi import MAX_RANK
from tflower.runtime.native.program import Manifest, Part, Placed
from tflower.runtime.native.strings import relocatable

_MOST_WEIGHTS = (1 << 31) - (1 << 27)
"""Code reaches its data by offsets of 32 bits."""


class _Weights:
    """Arrays one after another, each on a cache line. They never pass through LLVM."""

    def __init__(self) -> None:
        self.size = 0
        self._arrays: list[tuple[int, Array]] = []

    def add(self, array: Array) -> Placed:
        placed = Placed(self.size, dtypes.as_dtype(array.dtype), array.shape)
        array = relocatable(array.ravel().tolist()) if array.dtype == object else array
        self._arrays.append((self.size, array))
        self.size += in_whole_lines(array.nbytes)
        if self.size > _MOST_WEIGHTS:
            raise ResourceExhaustedError(f"A library holds at most {_MOST_WEIGHTS >> 20} MiB of weights")
        return placed

    def fill(self, room: memoryview) -> None:
        for offset, array in self._arrays:
            np.ndarray(array.shape, array.dtype, room, offset)[...] = array


class ObjectFile(NamedTuple):
    code: bytearray
    manifest: Manifest
    exports: list[str]


def stem_of(name: str) -> str:
    """A file's stem as the start of a C identifier."""
    stem = re.sub(r"\W", "_", name, flags=re.ASCII)
    return stem if stem[:1].isalpha() else f"model_{stem}"


def emit_library(
    stem: str, main: Module, initializer: Module | None, first_values: Mapping[str, Array], target: Target
) -> ObjectFile:
    """The object code defines only names that start with `stem`."""
    unit, device, weights = Unit(target), cpu_device(), _Weights()
    define_support(unit, "internal")
    if taken := [name for name in (f"{stem}_{verb}" for verb in c_interface.FUNCTIONS) if name in unit.declarations]:
        raise InvalidArgumentError(f"The library needs the C library's {taken[0]}: give the file another name")

    def emit_part(module: Module, symbol: str) -> Part:
        description, constants = emit_program(module, unit, device, symbol=symbol, linkage="internal")
        return Part(symbol, description, weights.add(constants))

    parts = [emit_part(main, ENTRY_SYMBOL), *([emit_part(initializer, "tflower_initializer")] if initializer else [])]
    strings = {part.symbol: weights.add(np.array(part.description.strings, object)) for part in parts}
    values = {name: first_values[name] for p in parts for name in p.description.variables if name in first_values}
    variables = {name: weights.add(array) for name, array in values.items()}
    ranks = {port.name: len(port.shape or ()) for port in parts[0].description.inputs}
    for name, rank in (*ranks.items(), *((name, array.ndim) for name, array in values.items())):
        if rank > MAX_RANK:
            raise UnimplementedError(f"'{name}' has more than {MAX_RANK} axes")
    manifest = Manifest(
        main=parts[0],
        initializer=parts[1] if initializer else None,
        variables={name: array if array.dtype == object else variables[name] for name, array in values.items()},
        exporter=f"{stem}_python",
        exports=(container.COMPLAINT, *(p.symbol for p in parts), *(f"tflower_{name}" for name in support.ROUTINES)),
    )
    weights_marker, manifest_marker = _markers(unit)
    section = container.section_name(container.WEIGHTS, target.system)
    address = unit.reserved("tflower.weights", weights_marker, weights.size, section, "internal")
    c_interface.Interface(unit, stem, manifest, address, variables, strings).define()
    exports, packed = [f"{stem}_{verb}" for verb in c_interface.FUNCTIONS], container.manifest_bytes(manifest)
    if target.system == "web":
        exports += javascript.define_exports(unit, stem, manifest)
    else:
        _define_exporter(unit, manifest)
        section = container.section_name(container.MANIFEST, target.system)
        unit.reserved(f"{stem}_manifest", manifest_marker, len(packed), section)
        exports += [manifest.exporter, f"{stem}_manifest"]

    if target.system == "windows":
        unit.common("_fltused")  # LLVM makes code with floats refer to it, and only Microsoft's C library defines it.
    code = bytearray(translate(str(unit), target))
    if target.system != "web":
        _room(code, manifest_marker, len(packed))[:] = packed
    weights.fill(_room(code, weights_marker, weights.size))
    return ObjectFile(code, manifest, exports)


def _markers(unit: Unit) -> tuple[bytes, bytes]:
    """Two texts that nothing from the model can hold, since they are a digest of it."""
    digest = hashlib.sha512(str(unit).encode()).hexdigest().encode()
    return digest[:32], digest[32:64]


def _room(code: bytearray, marker: bytes, size: int) -> memoryview:
    """The zeros of a `Unit.reserved` constant. Finding them by the marker works in every format of object file."""
    start = code.index(marker)
    code[start : start + len(marker)] = bytes(len(marker))
    return memoryview(code)[start : start + size]


def _define_exporter(unit: Unit, manifest: Manifest) -> None:
    with unit.function(manifest.exporter, VOID, [PTR], "", processor.baseline(unit.target)) as function:
        for position, name in enumerate(manifest.exports):
            function.params[0].at(position, PTR).store(Reg(PTR, f"@{name}"))
