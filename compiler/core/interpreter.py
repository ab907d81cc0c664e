"""Runs core IR with NumPy. It is the definition that native code is tested against, and never a fallback."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import evaluate
from tflower.compiler.ir.nodes import CALL, CONSTANT, IF, KERNEL, SECTIONS, STRIPS, WHILE, Block, Module, Op, Value
from tflower.runtime import dtypes, errors
from tflower.runtime.dtypes import Array, DType

Slots = list[Array | None]
Environment = dict[Value, Any]
Binder = Callable[[str, Mapping[str, Any], Sequence[DType]], Callable[..., Sequence[Array]]]
"""Gives the function for a callback's token, further attributes and result dtypes."""

_DEEPEST_CALL = 100


@dataclass
class Interpreter:
    """`variables` outlive a run. `observe` is told of each op and its results."""

    module: Module
    bind: Binder
    variables: dict[str, Slots] = field(default_factory=dict)
    observe: Callable[[Op, Sequence[Any]], None] | None = None
    _depth: int = 0
    _callbacks: dict[Op, Callable[..., Sequence[Array]]] = field(default_factory=dict)

    def run(self, *arguments: Array) -> list[Array]:
        return self._block(self.module.entry.body, arguments, {})

    def _block(self, block: Block, arguments: Sequence[Any], values: Environment) -> list[Any]:
        _define(block.params, arguments, values)
        for op in block.ops:
            try:
                results = self._op(op, [values[operand] for operand in op.operands], values)
            except errors.OpError as error:
                error.at(op.node)
                raise
            _define(op.results, results, values)
            if self.observe:
                self.observe(op, results)
        return [values[result] for result in block.results]

    def _op(self, op: Op, operands: list[Any], values: Environment) -> Sequence[Any]:
        kind = op.kind
        if kind is CONSTANT:
            return [op.attrs["value"]]
        if kind is IF:
            return self._block(op.regions[0 if operands[0] else 1], (), values)
        if kind is WHILE:
            while self._block(op.regions[0], operands, values)[0]:
                operands = self._block(op.regions[1], operands, values)
            return operands
        if kind is KERNEL:
            return self._block(op.regions[0], operands, values)
        if kind is SECTIONS:
            return [result for region in op.regions for result in self._block(region, (), values)]
        if kind is CALL:
            return self._call(op.attrs["callee"].name, operands)
        indices = _sizes(op.indices, values)
        if kind is STRIPS:
            return self._strips(op, operands, values, *indices)
        if kind is p.CHECK:
            assert p.CHECK.evaluate
            p.CHECK.evaluate(p.Site(dtypes.bool_, (), indices), *operands, **op.attrs)
            return []
        if isinstance(kind, p.Primitive) and kind.evaluate:
            return [evaluate(op, p.Site(op.result.dtype, _sizes(op.result.shape, values), indices), operands)]
        results = self._stateful(op, operands, *indices)
        for result, array in zip(op.results, results):
            _require_type(result, array, values)
        return results

    def _strips(self, op: Op, operands: Sequence[Array], values: Environment, count: int) -> list[Array]:
        (region,) = op.regions
        operands = [np.ascontiguousarray(x) for x in operands]
        results = [np.empty(_sizes(x.shape, values), x.dtype.numpy) for x in op.results]

        def stretch(whole: Array, like: Value, number: int) -> Array:
            size = like.static_size or 0
            return whole.reshape(-1)[min(number * size, whole.size - size) :][:size].reshape(_sizes(like.shape, values))

        for number in range(count):
            parts = self._block(region, [stretch(*pair, number) for pair in zip(operands, region.params)], values)
            for whole, like, part in zip(results, region.results, parts):
                stretch(whole, like, number)[...] = part
        return results

    def _call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        if self._depth >= _DEEPEST_CALL:
            raise errors.ResourceExhaustedError(f"The interpreter follows calls only {_DEEPEST_CALL} deep")
        self._depth += 1
        try:
            return self._block(self.module.functions[name].body, arguments, {})
        finally:
            self._depth -= 1

    def _stateful(self, op: Op, operands: list[Any], index: int = 0) -> Sequence[Any]:
        match op.kind:
            case p.BOX | p.UNBOX:
                return operands
            case p.CALLBACK | p.PURE_CALLBACK:
                if op not in self._callbacks:
                    attrs = dict(op.attrs)
                    self._callbacks[op] = self.bind(attrs.pop("token"), attrs, [r.dtype for r in op.results])
                return self._callbacks[op](*map(np.array, operands))
            case p.ENTROPY:
                return [np.array(secrets.randbits(63))]
            case p.VARIABLE:
                return [self.variables.setdefault(op.attrs["name"], [None])]
            case p.LIST_NEW:
                return [[None] * index]
        slots: Slots = operands[0]
        is_held = 0 <= index < len(slots) and slots[index] is not None
        match op.kind:
            case p.LIST_LOCK | p.LIST_UNLOCK:
                return []
            case p.LIST_COPY:
                return [list(slots)]
            case p.LIST_SIZE:
                return [np.array(len(slots))]
            case p.LIST_HAS:
                return [np.array(is_held)]
            case p.LIST_RESIZE:
                slots[:] = slots[:index] + [None] * (index - len(slots))
                return []
        if not 0 <= index < len(slots):
            raise errors.InvalidArgumentError(f"Index {index} is outside a list of {len(slots)} elements")
        if op.kind is p.LIST_SET:
            slots[index] = operands[1]
            return []
        if not is_held:
            raise errors.error_class(op.attrs["code"])(op.attrs["message"].format())
        return [slots[index]]


def _sizes(dims: Sequence[Any], values: Environment) -> tuple[int, ...]:
    return tuple(int(values[dim]) if isinstance(dim, Value) else dim for dim in dims)


def _define(names: Sequence[Value], arrays: Sequence[Any], values: Environment) -> None:
    for name, array in zip(names, arrays, strict=True):
        values[name] = array
        for axis, dim in name.bound_dims():
            values[dim] = np.array(array.shape[axis], np.int64)


def _require_type(result: Value, array: Any, values: Environment) -> None:
    if (
        isinstance(array, list) != (result.dtype is dtypes.variant)
        or getattr(array, "dtype", object) != result.dtype.numpy
    ):
        raise errors.InvalidArgumentError("The stored tensor has another dtype than the op expects")
    if result.is_box or result.dtype is dtypes.variant:
        return
    bound = {dim for _, dim in result.bound_dims()}
    expected = _sizes([None if dim in bound else dim for dim in result.shape], values)
    if len(expected) != array.ndim or any(want not in (None, got) for want, got in zip(expected, array.shape)):
        spelt = ",".join("?" if size is None else str(size) for size in expected)
        got = ",".join(map(str, array.shape))
        raise errors.InvalidArgumentError(f"Got a tensor of shape [{got}] where [{spelt}] is expected")
