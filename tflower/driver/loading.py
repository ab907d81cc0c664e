"""Object code for this process, from the cache or the compiler, loaded and bound."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache as once
from typing import NamedTuple

from tflower.compiler.codegen.llvm import Effort, Unit
from tflower.compiler.codegen.llvm.machine import LoadedObject, object_files
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.program.modules import ENTRY_SYMBOL
from tflower.compiler.codegen.support import ROUTINES, define_support
from tflower.compiler.ir.nodes import Module
from tflower.driver import cache, weights
from tflower.driver.backends import Cpu
from tflower.driver.digests import key_of
from tflower.runtime.dtypes import Array
from tflower.runtime.native.entry import Program
from tflower.runtime.native.program import Description, aligned_bytes
from tflower.runtime.native.state import NativeState
from tflower.runtime.native.support import Support
from tflower.runtime.os.forking import awaited_lock
from tflower.runtime.os.workers import Workers

_COMPILING_SUPPORT = awaited_lock()
"""A holder of `COMPILING` may wait for it, so it is made first."""
COMPILING = awaited_lock()
"""Held while code is made and loaded. Python would let only one thread do that anyway."""


class Compiled(NamedTuple):
    """One version of a program. `weights` are its large constants, by their places among the bindings."""

    objects: Sequence[bytes]
    description: Description
    constants: Array
    weights: Mapping[int, weights.Held]

    @staticmethod
    def of(module: Module, backend: Cpu, threads: int) -> Compiled:
        with object_files(unit := Unit(backend.target), threads) as objects:
            emitted = backend.emit(module, unit)
        return Compiled(objects, emitted.description, emitted.constants, weights.hold(emitted.weights))

    @staticmethod
    def from_cache(key: bytes) -> Compiled | None:
        if (data := cache.load(key)) is None:
            return None
        objects, description, stored, places = pickle.loads(data)
        constants, held = aligned_bytes(len(stored)), weights.find(places)
        constants.data[:] = stored
        return None if held is None else Compiled(objects, description, constants, held)

    def store(self, key: bytes) -> None:
        places = {binding: held.place for binding, held in self.weights.items()}
        cache.store(key, pickle.dumps((self.objects, self.description, self.constants.tobytes(), places)))

    def load(self, state: NativeState) -> Program:
        loaded = LoadedObject(self.objects, [ENTRY_SYMBOL], _routines().loaded.addresses)
        arrays = {binding: held.data for binding, held in self.weights.items()}
        return Program(self.description, self.constants, loaded.addresses[ENTRY_SYMBOL], loaded, state, arrays)


class _Routines(NamedTuple):
    support: Support
    loaded: LoadedObject


@once
def _load_routines() -> _Routines:
    key = key_of(["support", Target.host()]) if cache.folder() else b""
    if data := cache.load(key):
        objects = pickle.loads(data)
    else:
        with object_files(unit := Unit(Target.host()), threads=1) as objects:
            # With no cache, every process pays for them. Unoptimised, they cost a call some 20 ns more.
            define_support(unit, effort=Effort.FULL if key else Effort.COLD)
        cache.store(key, pickle.dumps(objects))
    loaded = LoadedObject(objects, list(ROUTINES), {})
    return _Routines(Support(lambda name: loaded.addresses[f"tflower_{name}"]), loaded)


def _routines() -> _Routines:
    with _COMPILING_SUPPORT:
        return _load_routines()


def support() -> Support:
    return _routines().support


@contextmanager
def support_meanwhile(threads: int) -> Iterator[None]:
    """Has a spare thread compile the support routines during a process's first program.

    If that fails, `support` tries again and raises the error.
    """
    with Workers(1) as spare:
        if threads > 1 and not _load_routines.cache_info().currsize:
            spare.submit(_routines)
        yield
