"""A module as a Python function, compiled for the shapes that it is called with."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from tflower.compiler.codegen.program.modules import ports_of
from tflower.compiler.ir.nodes import Module, Type
from tflower.compiler.ir.parser import parse_module
from tflower.driver import cache, loading
from tflower.driver.backends import Cpu
from tflower.driver.digests import key_of
from tflower.driver.loading import Compiled
from tflower.driver.options import OptimizerOptions
from tflower.driver.pipeline import Pipeline, Specialization
from tflower.driver.versions import History, fits
from tflower.passes.core.lower import NeedsInputs
from tflower.runtime.collection import without_collection
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import ResourceExhaustedError
from tflower.runtime.native.calling import Switched
from tflower.runtime.native.entry import Program
from tflower.runtime.native.feeds import as_feeds
from tflower.runtime.native.state import NativeState
from tflower.runtime.os.deadlines import CLOCK
from tflower.runtime.os.forking import renewed_lock

_MOST_REMEMBERED = 1024
_MOST_VERSION_BYTES = 1 << 28
"""That older versions may hold, beyond what the newest does."""


class State(NativeState):
    """The variables, host resources and callbacks of one model or session, and the back end that runs it."""

    def __init__(
        self,
        py_funcs: Mapping[str, Callable[..., Any]] | None = None,
        initial: Mapping[str, Array] | None = None,
        precision: str = "exact",
        threads: int | None = None,
        keep_exact: tuple[str, ...] = (),
    ) -> None:
        self.backend = Cpu(precision=precision, exact_nodes=keep_exact)
        super().__init__(loading.support, py_funcs, initial, threads)
        state = weakref.proxy(self)
        self.host.compiler = lambda function: Executable(_as_module(function), state)
        self.executables: weakref.WeakSet[Executable] = weakref.WeakSet()

    def close(self) -> None:
        super().close()
        for executable in list(self.executables):
            executable.unload()


def _as_module(function: object) -> Module:
    """Core IR that was read from a file has the text of a function where the compiler's own has the function."""
    return function if isinstance(function, Module) else parse_module(str(function))


class _Version(NamedTuple):
    assumes: Specialization
    function: Callable[..., Any]
    own_bytes: int
    weight_bytes: Mapping[bytes, int]  # By key, since versions share weights.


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
        self._unwrap, self._backend = unwrap, replace(state.backend, is_profiled=profile)
        self._versions: list[_Version] = []  # The newest first. The list is replaced, never changed.
        self._choices: dict[Hashable, Callable[..., Any]] = {}  # By the shapes, and values, of a call.
        self._history = History([port.dtype for port in self.inputs])
        self._lock = renewed_lock()
        self._switch_to(self._dispatch)
        state.executables.add(self)

    def unload(self) -> None:
        """Let go of the compiled versions, and so of their variables, without waiting for the cycle collector."""
        self._versions, self._choices, self.latest = [], {}, None
        self._switch_to(self._dispatch)

    def _switch_to(self, function: Callable[..., Any]) -> None:
        super()._switch_to(function)
        if self.on_switch:
            self.on_switch(function)

    def prepare(self, shapes: Sequence[tuple[int | None, ...]]) -> None:
        """Compile now, for inputs of these shapes. None is a size that may vary."""
        with self._lock:
            self._add_version(Specialization([Type(port.dtype, shape) for port, shape in zip(self.inputs, shapes)]))

    def _dispatch(self, *values: Any) -> Any:
        arrays = as_feeds(values, self.inputs)
        function = self._choices.get(self._history.key(arrays)) or self._choose(arrays)
        if not self._history.fixed:
            self._switch_to(function)
        return function(*arrays)

    def _choose(self, arrays: Sequence[Array]) -> Callable[..., Any]:
        """Only a call that no version fits waits for the lock, which a thread holds while it compiles."""
        choices = self._choices
        while (version := next((v for v in self._versions if fits(v.assumes, arrays)), None)) is None:
            with self._lock:
                try:
                    if not any(fits(v.assumes, arrays) for v in self._versions):
                        self._add_version(self._history.specialize(arrays))
                except NeedsInputs as need:
                    if not self._history.learn(need):
                        raise
                    self._switch_to(self._dispatch)
                choices = self._choices
        if len(choices) > _MOST_REMEMBERED:
            choices.clear()
        choices[self._history.key(arrays)] = version.function
        return version.function

    def _add_version(self, specialization: Specialization) -> None:
        frozen = dict(self.state.initial)
        with loading.COMPILING, CLOCK.stopped():
            try:
                with without_collection(), loading.support_meanwhile(self.state.pool_size):
                    compiled = self._compiled(replace(specialization, frozen=frozen))
            except (MemoryError, RecursionError) as error:
                message = f"The graph is too large or too deeply nested to compile: {error!r}"
                raise ResourceExhaustedError(message) from None
            self.latest = program = compiled.load(self.state)
        self.programs.add(program)
        function = program.function(self._dispatch, unwrap=self._unwrap)
        own_bytes = compiled.constants.nbytes + sum(map(len, compiled.objects))
        weight_bytes = {held.place.key: held.data.nbytes for held in compiled.weights.values()}
        is_disruptive = len(self.state.initial) < len(frozen)  # It may change what earlier versions took for constants.
        kept = [_Version(specialization, function, own_bytes, weight_bytes), *([] if is_disruptive else self._versions)]
        kept = _within_budget(kept)
        if len(kept) <= len(self._versions):
            self._choices = {}
        self._versions = kept

    @cached_property
    def _optimized(self) -> Module:
        return self.pipeline.optimize(self.module)

    @cached_property
    def _fingerprint(self) -> bytes:
        return key_of([self.module, self.pipeline.options, self._backend])

    def _compiled(self, specialization: Specialization) -> Compiled:
        key = None
        if cache.folder():
            arrays = (part for pair in (*specialization.fixed.items(), *specialization.frozen.items()) for part in pair)
            key = key_of([self._fingerprint, specialization.types, specialization.ties, *arrays])
        compiled = Compiled.from_cache(key) if key else None
        if compiled is None:
            pipeline, backend = self.pipeline, self._backend
            kernels = pipeline.to_backend(pipeline.to_core(self._optimized, specialization), backend)
            compiled = Compiled.of(kernels, backend, self.state.pool_size)
            if key:
                compiled.store(key)
        return compiled


def _within_budget(versions: Sequence[_Version]) -> list[_Version]:
    """The newest, and as many of the others as there is room for."""
    counted, room = set(versions[0].weight_bytes), _MOST_VERSION_BYTES
    for number, version in enumerate(versions[1:], 1):
        room -= version.own_bytes + sum(size for key, size in version.weight_bytes.items() if key not in counted)
        counted.update(version.weight_bytes)
        if room < 0 or number == _MOST_REMEMBERED:
            return list(versions[:number])
    return list(versions)
