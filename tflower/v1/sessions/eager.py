"""`py_function`, whose callback gets tensors that have values.

Each call of the callback builds a small graph. A tensor of it is compiled and run when Python asks for its value.
Calls that build the same graph share the compiled code.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.gradients.common import is_differentiable
from tflower.compiler.frontend.graph import Graph, Operation, Tensor, TensorShape, build, convert_to_tensor, name_scope
from tflower.compiler.frontend.graph.conversion import as_array, dtype_within
from tflower.compiler.frontend.graph.exporting import is_stateful
from tflower.compiler.frontend.graph.graphs import get_default_graph
from tflower.compiler.frontend.graph.liveness import Search, has_own_effect
from tflower.driver.digests import key_of
from tflower.driver.executable import Executable, State
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.v1.framework.graphs import placeholder
from tflower.v1.framework.script_ops import py_funcs
from tflower.v1.framework.specs import TensorSpec
from tflower.v1.framework.wrapping import as_list, usable_as_decorator
from tflower.v1.ops.gradients import gradients, register_for
from tflower.v1.sessions.partial_runs import Progress
from tflower.v1.sessions.steps import Signature

_MOST_PROGRAMS = 256


def _of_value(function: Callable[[Any], Any]) -> Callable[[EagerTensor], Any]:
    return lambda self: function(self.numpy())


class EagerTensor(Tensor):
    def numpy(self) -> Any:
        if not isinstance(self.graph, _Call):
            raise TypeError(f"{self!r} has no value: it belongs to a branch, a loop body or a function")
        return self.graph.evaluate([self])[0]

    @property
    def shape(self) -> TensorShape:
        known = super().shape
        is_settled = known.is_fully_defined() or not isinstance(self.graph, _Call) or self.dtype.kind == "O"
        return known if is_settled else TensorShape(np.shape(self.numpy()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.numpy(), dtype)

    def __len__(self) -> int:
        return int(self.shape[0]) if self.shape.rank and self.shape[0].value is not None else len(self.numpy())

    def __iter__(self) -> Any:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={TensorShape(self.static_shape)} dtype={self.dtype.name}>"

    __bool__, __int__, __float__, __index__ = map(_of_value, (bool, int, float, operator.index))


class _Call(Graph):
    """The ops of one call of a callback."""

    keeps_effects = in_program_order = True
    tensor_class = EagerTensor

    def __init__(self, compile: Callable[[Graph, Signature], Executable]) -> None:
        super().__init__()
        self._progress = Progress(self, lambda signature: compile(self, signature))
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def given(self, array: Array) -> Tensor:
        with self.as_default():
            tensor = placeholder(dtypes.as_dtype(array.dtype), array.shape, "input")
        self._progress.values[tensor] = array if array.ndim else array[()]
        return tensor

    def evaluate(self, tensors: Sequence[Tensor]) -> list[Any]:
        """The effects so far take place first. What is asked for, or depends on state, is computed only once."""
        has_effect, has_state = Search(has_own_effect), Search(is_stateful)
        ops = [op for op in self.nodes.values() if op not in self._progress.done]
        kept = {*tensors, *(tensor for op in ops if has_state(op) for tensor in op.outputs)}
        results = self._progress.advance([*tensors, *filter(has_effect, ops)], kept)
        return [x.copy() if isinstance(x, np.ndarray) else x for x in results[: len(tensors)]]


class _Callback:
    """The function of one `py_function` op, and of its gradient."""

    def __init__(self, function: Callable[..., Any], result_dtypes: Sequence[DType]) -> None:
        self._function, self._result_dtypes = function, result_dtypes
        self._state = State(py_funcs)
        self._programs: dict[bytes, Executable] = {}
        self._last: tuple[Sequence[Array], _Call] | None = None
        self.is_differentiated = False

    def _compile(self, graph: Graph, signature: Signature) -> Executable:
        module = signature.module(graph)
        if (program := self._programs.get(key := key_of([module]))) is None:
            if len(self._programs) >= _MOST_PROGRAMS:
                self._programs.clear()
            program = self._programs[key] = Executable(module, self._state)
        return program

    def _trace(self, arrays: Sequence[Array]) -> _Call:
        call, count = _Call(self._compile), len(self._result_dtypes)
        with call.as_default():
            call.inputs = list(map(call.given, arrays))
            returned = self._function(*call.inputs)
            is_listed = count > 1 or (isinstance(returned, list | tuple) and len(returned) == 1)
            values = [] if not count else as_list(returned) if is_listed else [returned]
            if len(values) != count:
                raise ValueError(f"The function of py_function returns {len(values)} values, but Tout has {count}")
            call.outputs = [
                call.capture(convert_to_tensor(value)) if dtype_within(value) else call.given(as_array(value, dtype))
                for value, dtype in zip(values, self._result_dtypes)
            ]
        return call

    def forward(self, *operands: Any) -> list[Array]:
        call = self._trace(arrays := _as_arrays(operands))
        results = _as_arrays(call.evaluate(call.outputs))
        self._last = (arrays, call) if self.is_differentiated else None
        return results

    def backward(self, count: int, *operands: Any) -> list[Array]:
        """Takes `count` inputs and the outputs' gradients. The function runs again unless it last had these inputs."""
        arrays = _as_arrays(operands)
        last, self._last = self._last, None
        is_same = last is not None and all(map(_are_same, last[0], arrays[:count]))
        call = last[1] if last and is_same else self._trace(arrays[:count])
        ys, xs = (list(filter(is_differentiable, side)) for side in (call.outputs, call.inputs))
        with call.as_default():
            found = gradients(ys, xs, list(map(call.given, arrays[count:])), unconnected_gradients="zero")
            return _as_arrays(call.evaluate(list(map(convert_to_tensor, found))))


def _are_same(a: Array, b: Array) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind != "O")


def _as_arrays(values: Sequence[Any]) -> list[Array]:
    return [np.asarray(value, object if isinstance(value, bytes) else None) for value in values]


def _callback_op(function: Callable[..., Any], inputs: Sequence[Any], types: Sequence[DType], name: str) -> Any:
    get_default_graph().kept.append(function)
    return build("EagerPyFunc", inputs, token=py_funcs.insert(function, weak=True), Tout=types, name=name)


@usable_as_decorator
def py_function(func: Callable[..., Any], inp: Sequence[Any], Tout: Any, name: str | None = None) -> Any:
    """An op that calls `func` with tensors that have `.numpy()`. Gradients flow through the ops that it applies."""
    if not callable(func):
        raise ValueError(f"Expected func to be callable. Received func={func!r} of type {type(func)}.")
    types = [dtypes.as_dtype(item.dtype if isinstance(item, TensorSpec) else item) for item in as_list(Tout)]
    callback = _Callback(func, types)

    def gradient(op: Operation, *grads: Any) -> list[Tensor | None]:
        callback.is_differentiated = True
        given = [grad for grad, y in zip(grads, op.outputs) if is_differentiable(y)]
        wanted = [x.dtype.base_dtype for x in op.inputs if is_differentiable(x)]
        with get_default_graph().control_dependencies([op]):
            count = len(op.inputs)
            found = iter(_callback_op(lambda *xs: callback.backward(count, *xs), [*op.inputs, *given], wanted, "grad"))
        return [next(found) if is_differentiable(x) else None for x in op.inputs]

    with name_scope(name, "EagerPyFunc", [inp]) as scope:
        graph = get_default_graph()
        with graph.gradient_override_map({"EagerPyFunc": register_for(graph, gradient)}):
            results = _callback_op(lambda *xs: callback.forward(*xs), inp, types, scope)
    return results if isinstance(Tout, list | tuple) else results[0]
