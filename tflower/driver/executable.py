"""A module as a Python function, compiled for the shapes that it is called with. Internal."""

from __future__ import annotations

import gc
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from tflower.compiler.codegen.llvm.machine import translate
from tflower.compiler.codegen.program.modules import ports_of
from tflower.compiler.ir.nodes import Module, Type
from tflower.driver import cache, loading
from tflower.driver.backends import Cpu
from tflower.driver.options import OptimizerOptions
from tflower.driver.pipeline import Pipeline, Specialization
from tflower.passes.core.lower import Axis, NeedsInputs
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import ResourceExhaustedError
from tflower.runtime.native.calling import Switched
from tflower.runtime.native.entry import Program
from tflower.runtime.native.feeds import as_feeds
from tflower.runtime.native.state import NativeState
from tflower.runtime.os.forking import renewed_lock

Shapes = tuple[tuple[int, ...], ...]
_STATIC_VERSIONS = 2
"""For each combination of ranks. From then on, the dimensions that have varied are left to run time."""
_MOST_REMEMBERED = 1024


class State(NativeState):
    """The variables, host resources and callbacks of one model or session, and the back end that runs it."""

    def __init__(
        self,
        py_funcs: Mapping[str, Callable[..., Any]] | None = None,
        initial: Mapping[str, Array] | None = None,
        precision: str = "exact",
    ) -> None:
        self.backend = Cpu(precision=precision)
        super().__init__(loading.support(), py_funcs, initial)
        state = weakref.proxy(self)
        self.host.compiler = lambda text: Executable(_parse(text), state)
        self.executables: weakref.WeakSet[Executable] = weakref.WeakSet()

    def close(self) -> None:
        super().close()
        for executable in list(self.executables):
            executable.unload()


def _parse(text: str) -> Module:
    from tflower.compiler.ir.parser import parse_module  # Lark is slow to import, and most programs never need it.

    return parse_module(text)


class Executable(Switched):
    """Takes arrays in the order of the module's parameters. Gives a tuple, or with `unwrap` a single result bare.

    A call goes to the native entry of the version used last, so one that fits it runs no Python.
    """

    def __init__(
        self, module: Module, state: State, options: Any = None, *, unwrap: bool = False, profile: bool = False
    ) -> None:
        self.module, self.state, self.pipeline = module, state, Pipeline(OptimizerOptions.of(options))
        self.inputs = ports_of(module.entry.body.params, module.entry.inputs, "input")
        self.latest: Program | None = None
        self.programs: weakref.WeakSet[Program] = weakref.WeakSet()  # Of all its versions.
        self.on_switch: Callable[[Callable[..., Any]], None] | None = None
        self._unwrap, self._profile = unwrap, profile
        self._versions: dict[Hashable, Callable[..., Any]] = {}  # By specialisation.
        self._choices: dict[Hashable, Callable[..., Any]] = {}  # By the shapes, and values, of a call.
        self._seen: dict[Hashable, list[Shapes]] = defaultdict(list)
        self._fixed: frozenset[int] = frozenset()  # The inputs whose values decide the form of the code.
        self._sized: frozenset[int] = frozenset()  # And those whose sizes do.
        self._lock = renewed_lock()
        self._switch_to(self._dispatch)
        state.executables.add(self)

    def unload(self) -> None:
        """Let go of the compiled versions, and so of their variables, without waiting for the cycle collector."""
        self._versions, self._choices, self.latest = {}, {}, None
        self._switch_to(self._dispatch)

    def _switch_to(self, function: Callable[..., Any]) -> None:
        super()._switch_to(function)
        if self.on_switch:
            self.on_switch(function)

    def _dispatch(self, *values: Any) -> Any:
        arrays = as_feeds(values, self.inputs)
        function = self._choices.get(self._choice_key(arrays)) or self._choose(arrays)
        if not self._fixed:
            self._switch_to(function)
        return function(*arrays)

    def _choice_key(self, arrays: Sequence[Array]) -> Hashable:
        return *(x.shape for x in arrays), *(repr(arrays[position].tolist()) for position in sorted(self._fixed))

    def _choose(self, arrays: Sequence[Array]) -> Callable[..., Any]:
        with self._lock:
            while True:
                specialization = self._specialize(arrays)
                fixed = [(position, repr(value.tolist())) for position, value in specialization.fixed.items()]
                key = (*(specialization.types or ()), *specialization.ties.items(), *fixed)
                try:
                    if key not in self._versions:
                        with loading.COMPILING:
                            self._add_version(key, specialization)
                    break
                except NeedsInputs as need:
                    if need.values <= self._fixed and need.shapes <= self._sized:
                        raise
                    self._fixed, self._sized = self._fixed | need.values, self._sized | need.shapes | need.values
                    self._switch_to(self._dispatch)
            self._choices[self._choice_key(arrays)] = function = self._versions[key]
            for table in (self._choices, self._versions):
                if len(table) > _MOST_REMEMBERED:
                    del table[next(iter(table))]
            return function

    def _specialize(self, arrays: Sequence[Array]) -> Specialization:
        """Dimensions that have always been equal stay one dimension, so code need not allow for their broadcasting."""
        shapes = tuple(x.shape for x in arrays)
        seen = self._seen[tuple(map(len, shapes))]
        if (
            not seen
            or _pattern([*seen, shapes]) != _pattern(seen)
            or (len(seen) <= _STATIC_VERSIONS and shapes not in seen)
        ):
            seen.append(shapes)
        free = _pattern(seen) if shapes not in seen[:_STATIC_VERSIONS] else {}
        free = {axis: first for axis, first in free.items() if self._sized.isdisjoint((axis[0], first[0]))}
        types = [
            Type(port.dtype, tuple(None if (position, axis) in free else size for axis, size in enumerate(shape)))
            for position, (port, shape) in enumerate(zip(self.inputs, shapes))
        ]
        ties = {axis: first for axis, first in free.items() if first[0] < axis[0]}
        return Specialization(types, {position: arrays[position].copy() for position in sorted(self._fixed)}, ties)

    def _add_version(self, key: Hashable, specialization: Specialization) -> None:
        frozen = dict(self.state.initial)
        try:
            with _without_collection():
                entry = self._compiled(replace(specialization, frozen=frozen))
        except (MemoryError, RecursionError) as error:
            raise ResourceExhaustedError(f"The graph is too large or too deeply nested to compile: {error!r}") from None
        self.latest = program = loading.load_program(entry, self.state)
        self.programs.add(program)
        if len(self.state.initial) < len(frozen):  # This version may change what earlier ones took for constants.
            self._versions.clear()
            self._choices.clear()
        self._versions[key] = program.function(self._dispatch, unwrap=self._unwrap)

    @cached_property
    def _optimized(self) -> Module:
        return self.pipeline.optimize(self.module)

    @cached_property
    def _fingerprint(self) -> bytes:
        return cache.key_of([self.module, self.pipeline.options, self.state.backend, self._profile])

    def _compiled(self, specialization: Specialization) -> cache.Entry:
        key = None
        if cache.folder():
            arrays = (part for pair in (*specialization.fixed.items(), *specialization.frozen.items()) for part in pair)
            key = cache.key_of([self._fingerprint, specialization.types, specialization.ties, *arrays])
        entry = cache.load(key) if key else None
        if entry is None:
            pipeline, backend = self.pipeline, self.state.backend
            kernels = pipeline.to_backend(pipeline.to_core(self._optimized, specialization), backend)
            unit, description, constants = backend.emit(kernels, profile=self._profile)
            entry = cache.Entry(translate(str(unit), unit.target), description.to_json().encode(), constants)
            if key:
                cache.store(key, entry)
        return entry


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes millions of objects that stay, and the cycle collector would take a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _pattern(history: Sequence[Shapes]) -> dict[Axis, Axis]:
    """Each dimension that has varied, with the first that has always been equal to it."""
    axes = [(position, axis) for position, shape in enumerate(history[0]) for axis in range(len(shape))]
    sizes = {(position, axis): tuple(shapes[position][axis] for shapes in history) for position, axis in axes}
    first = {course: axis for axis, course in reversed(sizes.items())}
    return {axis: first[course] for axis, course in sizes.items() if len(set(course)) > 1}
