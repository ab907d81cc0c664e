"""Object code for this process, from the cache or the compiler, loaded and bound. Internal."""

from functools import cache as once

from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.llvm.machine import LoadedObject, translate
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.program.modules import ENTRY_SYMBOL
from tflower.compiler.codegen.support import ROUTINES, define_support
from tflower.driver import cache
from tflower.runtime.native.entry import Program
from tflower.runtime.native.program import Description
from tflower.runtime.native.state import NativeState
from tflower.runtime.native.support import Support
from tflower.runtime.os.forking import awaited_lock

COMPILING = awaited_lock()
"""Held while code is made and loaded. Python and LLVM would each let only one thread do that anyway."""


@once
def _routines() -> tuple[LoadedObject, Support]:
    key = cache.key_of(["support", Target.host()])
    entry = cache.load(key)
    if entry is None:
        unit = Unit(Target.host())
        define_support(unit)
        cache.store(key, entry := cache.Entry(translate(str(unit), unit.target)))
    loaded = LoadedObject([entry.code], list(ROUTINES), {})
    return loaded, Support(lambda name: loaded.addresses[f"tflower_{name}"])


def support() -> Support:
    with COMPILING:
        return _routines()[1]


def load_program(entry: cache.Entry, state: NativeState) -> Program:
    loaded = LoadedObject([entry.code], [ENTRY_SYMBOL], _routines()[0].addresses)
    description = Description.from_json(entry.description)
    return Program(description, entry.constants, loaded.addresses[ENTRY_SYMBOL], loaded, state)
