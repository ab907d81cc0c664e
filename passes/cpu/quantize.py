"""Stores large constant weights in fewer bits: those of products, of convolutions and of embeddings.

In 8 bits, each column of a product's weights has a scale of its own, and `integer_products` does the rest.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from tflower.compiler import core
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module
from tflower.passes.cpu.integer_products import FEWEST_CHANNELS, product_in_int8
from tflower.passes.cpu.weight_levels import weight_levels
from tflower.passes.cpu.weights import FEWEST_NARROWED, constant_behind
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, NotFoundError
from tflower.runtime.os.spilling import evict

_FEWEST_ELEMENTS = {"bfloat16": FEWEST_NARROWED, "int8": 1 << 12}

Watcher = Callable[[Op, Value], None]
"""Is shown an op and its approximation, at the builder's place."""


def is_within(node: str, name: str) -> bool:
    return f"{node}/".startswith(f"{name}/")


def require_nodes(module: Module, names: Sequence[str]) -> tuple[str, ...]:
    """The names, each of which must be a node or a scope of the module."""
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"The nodes to keep exact must be a list of names, not {names!r}")
    for name in names:
        if not any(is_within(op.node, name) for op in module.walk()):
            raise NotFoundError(f"Cannot keep '{name}' exact: the outputs need no node or scope of that name")
    return tuple(names)


def quantize(
    module: Module, precision: str, target: Target, exact_nodes: Collection[str] = (), watch: Watcher | None = None
) -> None:
    """An exact node is named whole, or by a scope that it is in. With `watch`, the ops also stay as they are."""

    def replace(op: Op) -> Value | None:
        if op.kind not in (p.DOT, p.GATHER) or any(is_within(op.node, name) for name in exact_nodes):
            return None
        approximation = _approximate(op, precision, target)
        if watch is None or approximation is None:
            return approximation
        watch(op, approximation)
        return None

    rewrite_module(module, replace)


def _approximate(op: Op, precision: str, target: Target) -> Value | None:
    is_plain = op.attrs["axis"] == 0 if op.kind is p.GATHER else op.attrs["batch"] == 0 and "tile" not in op.attrs
    weights = constant_behind(op.operands[op.kind is p.DOT]) if is_plain else None
    if weights is None or weights.dtype != np.float32 or weights.size < _FEWEST_ELEMENTS[precision]:
        return None
    if op.result.rank == 0 or weights.ndim < 2 or weights.shape[-1] < FEWEST_CHANNELS:
        return None
    try:
        if not np.isfinite([weights.min(), weights.max()]).all():
            return None
        if op.kind is p.GATHER:
            return (_rows_in_int8 if precision == "int8" else _rows_in_bfloat16)(op, weights)
        if precision == "int8":
            return product_in_int8(op, weights, target.byte_products)
        return _product_in_bfloat16(op, weights)
    finally:
        evict(weights)


def _product_in_bfloat16(op: Op, weights: Array) -> Value:
    halves = core.constant(weights.astype(dtypes.bfloat16.numpy), dtypes.bfloat16)
    return emit(p.DOT, [op.operand, halves], op.result.dtype, op.result.shape, **op.attrs)


def _rows_in_bfloat16(op: Op, table: Array) -> Value:
    halves = core.constant(table.astype(dtypes.bfloat16.numpy), dtypes.bfloat16)
    return core.convert(core.gather(halves, op.operands[1:]), dtypes.float32)


def _rows_in_int8(op: Op, table: Array) -> Value | None:
    positions = op.operands[1:]
    if len(positions) == table.ndim:
        return None
    levels, scales = (
        core.gather(core.constant(x), positions) for x in weight_levels(table, range(len(positions), table.ndim))
    )
    return core.convert(levels, dtypes.float32) * scales
