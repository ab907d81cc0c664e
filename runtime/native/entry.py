"""A compiled program as a Python function."""

import ctypes
from collections.abc import Callable, Mapping, Sequence, Set
from types import TracebackType
from typing import Any

import numpy as np

from tflower.runtime import dtypes, errors
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.host.boxes import abandon_update
from tflower.runtime.native import abi, callbacks
from tflower.runtime.native.objects import Objects
from tflower.runtime.native.program import FIRST_BINDING, CallbackSite, Description, Port
from tflower.runtime.native.state import NativeState
from tflower.runtime.native.strings import in_memory
from tflower.runtime.native.support import Support
from tflower.runtime.os.deadlines import check_deadline


class _Holder(np.ndarray[Any, Any]):
    """The bytes of an `abi.Entry`. Its `kept` is all that they point to."""

    kept: object


class Program:
    """A program bound to a state. `main` is its address, and `code` whatever keeps that valid.

    `weights` are the constants that lie apart from the others, by their places among the bindings.
    """

    def __init__(
        self,
        description: Description,
        constants: Array,
        main: int,
        code: object,
        state: NativeState,
        weights: Mapping[int, Array] | None = None,
    ) -> None:
        self.description, self._main, self._support, self._objects = description, main, state.support, state.objects
        self._pool = state.support.pools.address(state.pool_size)
        self.timers = np.zeros((len(description.timers), 2), np.int64)  # Nanoseconds and runs.
        if dtypes.string in state.support.handled:
            strings = state.objects.keep(np.array(description.strings, object), is_constant=True)
        else:
            strings = in_memory(description.strings)
        self._bindings = bindings = (ctypes.c_void_p * description.binding_count)()
        bindings[:FIRST_BINDING] = [array.ctypes.data for array in (constants, strings, self.timers)]
        self._kept: list[object] = [code, constants, strings, weights]
        for place, array in (weights or {}).items():
            bindings[place] = array.ctypes.data
        for name, place in description.variables.items():
            self._kept.append(variable := state.variable(name))
            bindings[place] = variable.address
        for site in description.callbacks:
            bindings[site.binding : site.binding + 2] = [state.support.trampoline, self._bind(site, state)]

    def _bind(self, site: CallbackSite, state: NativeState) -> int:
        callback = callbacks.bind(state.py_funcs, state.host, site.token, site.attrs, site.results)
        accept: Callable[..., Any]
        function, accept, takes_scalars = callback.function, callback.accept, callback.takes_scalars
        if not self._support.handled.isdisjoint((*site.operands, *site.results)):
            function = _with_objects(callback, site, state.objects, self._support.handled)
            accept, takes_scalars = tuple, False
        state.support.introduce((*site.operands, *site.results))
        binding = abi.Binding(id(function), id(accept), takes_scalars)
        self._kept += [binding, function, accept]
        return ctypes.addressof(binding)

    def function(self, miss: Callable[..., Any], *, unwrap: bool = False) -> Callable[..., Any]:
        """Takes dense arrays of the inputs' types and gives a tuple, or with `unwrap` the one result.

        Any other arguments go to `miss`.
        """
        unwrap = unwrap and len(self.description.outputs) == 1
        if not _meets_objects(self.description, handled := self._support.handled):
            return self._native(miss, unwrap)
        native, objects, description = self._native(lambda *_: None, False), self._objects, self.description
        types, keeps = [port.dtype for port in description.inputs], description.keeps_objects
        inputs, outputs = _places(types, handled), _places([port.dtype for port in description.outputs], handled)

        def run(*arrays: Any) -> Any:
            if len(arrays) != len(types):
                return miss(*arrays)
            for place in inputs:  # The native entry looks at the others.
                if not callbacks.is_ready(arrays[place], types[place]):
                    return miss(*arrays)
            token = objects.begin_run(keeps)
            try:
                results = native(*_converted(arrays, inputs, objects.to_handles))
                results = results and tuple(_converted(results, outputs, objects.from_handles))
            finally:
                objects.end_run(token)
            if results is None:
                return miss(*arrays)
            return results[0] if unwrap else results

        def run_with_variables(*arrays: Any) -> Any:
            with objects.in_use():
                return run(*arrays)

        return run_with_variables if description.variables else run

    def _native(self, miss: Callable[..., Any], unwrap: bool) -> Callable[..., Any]:
        description = self.description
        inputs, outputs = _ports(description.inputs, self._support), _ports(description.outputs, self._support)
        holder = np.zeros(ctypes.sizeof(abi.Entry), np.uint8).view(_Holder)
        holder.kept = self, inputs, outputs, miss
        entry = abi.Entry.from_address(holder.ctypes.data)
        entry.main, entry.bindings, entry.pool = self._main, ctypes.addressof(self._bindings), self._pool
        entry.is_brief, entry.returns_tuple = description.is_brief, not unwrap
        entry.miss, entry.fail = id(miss), id(_fail)
        entry.input_count, entry.inputs = len(inputs), ctypes.addressof(inputs)
        entry.output_count, entry.outputs = len(outputs), ctypes.addressof(outputs)
        return self._support.function(holder)


def _ports(ports: Sequence[Port], support: Support) -> "ctypes.Array[abi.Port]":
    records = (abi.Port * len(ports))()
    for record, port in zip(records, ports):
        shape = port.shape or ()
        if len(shape) > abi.MAX_RANK:
            raise errors.UnimplementedError(f"'{port.name}' has {len(shape)} axes; the most is {abi.MAX_RANK}")
        passed = support.passed_as(port.dtype)
        record.descriptor, record.item_size, record.rank = id(passed.numpy), passed.size, len(shape)
        record.dims[: len(shape)] = [-1 if size is None else size for size in shape]
        for axis, position, other in port.ties:
            record.dims[axis] = -2 - ((position * ctypes.sizeof(abi.Slot) + abi.Slot.dims.offset) // 8 + other)
    return records


def _fail(
    status: int,
    message: bytes | None,
    node: bytes | None,
    raised: BaseException | None,
    traceback: TracebackType | None,
) -> None:
    """A status of OK is no failure yet: a long loop asks whether its time is up."""
    if status == errors.OK:
        return check_deadline()
    abandon_update()
    name = node.decode(errors="replace") if node else None
    if raised is None:
        raise errors.error_class(status)((message or b"").decode(errors="replace"), node=name)
    raised = raised.with_traceback(traceback)
    raise callbacks.report(raised).at(name) if isinstance(raised, Exception) else raised


def _meets_objects(description: Description, handled: Set[DType]) -> bool:
    passed = [port.dtype for port in (*description.inputs, *description.outputs)]
    passed += [dtype for site in description.callbacks for dtype in (*site.operands, *site.results)]
    return description.keeps_objects or not handled.isdisjoint(passed)


def _places(found: Sequence[DType], handled: Set[DType]) -> list[int]:
    return [place for place, dtype in enumerate(found) if dtype in handled]


def _converted(arrays: Sequence[Array], places: Sequence[int], convert: Callable[[Array], Array]) -> list[Array]:
    converted = list(arrays)
    for place in places:
        converted[place] = convert(converted[place])
    return converted


def _with_objects(
    callback: callbacks.Callback, site: CallbackSite, objects: Objects, handled: Set[DType]
) -> Callable[..., list[Array]]:
    operands, results = _places(site.operands, handled), _places(site.results, handled)

    def call(*arrays: Array) -> list[Array]:
        return _converted(callback(*_converted(arrays, operands, objects.from_handles)), results, objects.to_handles)

    return call
