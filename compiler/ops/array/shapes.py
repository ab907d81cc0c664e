"""Ops that ask for a shape, change it, or make a tensor from one."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.list_arithmetic import zeros_like_list
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.boxes import elements_of, shape_of
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType


@op("Shape", "input: T -> output: out_type")
def shape(x: Value, *, out_type: DType = dtypes.int32) -> Value:
    return shape_of(x, out_type)


@op("ShapeN", "input: N * T -> output: N * out_type")
def shape_n(values: list[Value], *, out_type: DType = dtypes.int32) -> list[Value]:
    return [shape_of(x, out_type) for x in values]


@op("Size", "input: T -> output: out_type")
def size(x: Value, *, out_type: DType = dtypes.int32) -> Value:
    return core.scalar(core.product(elements_of(x).shape), out_type)


@op("Rank", "input: T -> output: int32")
def rank(x: Value) -> Value:
    return core.scalar(shape_of(x).shape[0] if x.is_box else x.rank, dtypes.int32)


def _missing_size(given: Sequence[Dim], others: Sequence[Dim]) -> Dim:
    """What -1 stands for beside `others`. If one of those is 0, TensorFlow leaves the zeros out on both sides."""
    above, below = extents.cancel(given, others)
    if isinstance(below, int) and below:
        return extents.quotient(above, below)
    above, below = (core.product(core.larger(size, 1) for size in sizes) for sizes in (given, others))
    plain = extents.quotient(core.product(given), core.product(others))
    return core.choose(core.same_size(core.product(others), 0), extents.quotient(above, below), plain)


def resolve_shape(given: Sequence[Dim], wanted: Sequence[Dim]) -> list[Dim]:
    """`wanted` without its -1, checked to have as many elements as `given`."""
    # Beside a -1 that is known, a run-time size must be a true one.
    is_open = [size == -1 if -1 in wanted else size not in given and extents.is_negative(size) for size in wanted]
    others = [core.choose(flag, 1, size) for flag, size in zip(is_open, wanted)]
    for size, flag in zip(wanted, is_open):
        core.require(extents.is_size(size) or size >= core.choose(flag, -1, 0), "Cannot reshape to {}", wanted)
    result = list(wanted)
    if any(flag is not False for flag in is_open):
        count = sum(core.choose(flag, 1, 0) for flag in is_open)
        core.require(count <= 1, "Only one size may be -1, but the shape is {}", wanted)
        missing = _missing_size(given, others)
        result = [core.choose(flag, missing, size) for flag, size in zip(is_open, wanted)]
    core.require(extents.same_product(given, result), "Cannot reshape a tensor of shape {} to {}", given, wanted)
    return result


@op("Reshape", "tensor: T, shape: Tshape -> output: T", defaults={"Tshape": dtypes.int32})
def reshape(x: Value, shape: Value) -> Value:
    core.require(shape.rank <= 1, "The shape must be a vector, but has shape {}", shape.shape)
    wanted = core.dims(shape)
    extents.require_addressable(wanted)
    x = elements_of(x)
    return core.reshape(x, resolve_shape(x.shape, wanted))


@op("Squeeze", "input: T -> output: T")
def squeeze(x: Value, *, squeeze_dims: tuple[int, ...] = ()) -> Value:
    axes = {core.normalize_axis(axis, x.rank) for axis in squeeze_dims}
    for axis, size in enumerate(x.shape):
        if axis in axes:
            core.require(core.same_size(size, 1), "Can not squeeze dim[{}], expected a size of 1, got {}", axis, size)
        elif not squeeze_dims and isinstance(size, Value):
            raise core.NeedsConstant(size, "Which axes to squeeze")
    kept = [size for axis, size in enumerate(x.shape) if (axis not in axes if squeeze_dims else size != 1)]
    return core.reshape(x, kept)


@op("ExpandDims", "input: T, dim: Tdim -> output: T", defaults={"Tdim": dtypes.int32})
def expand_dims(x: Value, axis: Value) -> Value:
    return core.expand_dims(x, core.static_int(axis, "The axis"))


@op("Fill", "dims: index_type, value: T -> output: T", defaults={"index_type": dtypes.int32})
def fill(shape: Value, value: Value) -> Value:
    value = core.refine(value, ()) if value.is_box else value
    core.require(value.rank <= 1, "The value must be a scalar, but has shape {}", value.shape)
    return core.broadcast(core.reshape(value, resolve_shape(value.shape, ())), extents.sizes(shape))


@op("Empty", "shape: int32 -> output: dtype", defaults={"init": False})
def empty(shape: Value, *, dtype: DType) -> Value:
    return core.zeros(extents.sizes(shape), dtype)


@op("ZerosLike", "x: T -> y: T")
def zeros_like(x: Value) -> Value:
    return zeros_like_list(x) if x.dtype is dtypes.variant else core.zeros(x.shape, x.dtype)


@op("OnesLike", "x: T -> y: T")
def ones_like(x: Value) -> Value:
    core.require(x.dtype.kind != "O", "There is no one of type {}", x.dtype.name)
    return core.full(x.shape, 1, x.dtype)


@op("BroadcastTo", "input: T, shape: Tidx -> output: T", defaults={"Tidx": dtypes.int32})
def broadcast_to(x: Value, shape: Value) -> Value:
    return core.broadcast_to(x, extents.sizes(shape))


@op("BroadcastArgs", "s0: T, s1: T -> r0: T", ranks=(1, 1), defaults={"T": dtypes.int32})
def broadcast_args(a: Value, b: Value) -> Value:
    return core.vector(core.broadcast_shapes(extents.sizes(a), extents.sizes(b)), a.dtype)
