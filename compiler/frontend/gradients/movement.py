"""Gradients of the ops that reshape, slice, join, reorder and pad: each moves the gradient back."""

import numpy as np

from tflower.compiler.frontend.gradients.common import (
    Gradients,
    cast,
    conjugate,
    only_first,
    ops,
    shape_of,
    total,
    unbroadcast,
)
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.gradients.rows import from_rows, is_sparse, rows_of
from tflower.compiler.frontend.graph import Operation, Tensor, build, constant_value, raw
from tflower.runtime import dtypes

no_gradient("ZerosLike OnesLike Empty OneHot")


@gradient("Reshape Squeeze ExpandDims")
def _reshape(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, ops.Reshape(grad, shape_of(op.inputs[0])))


@gradient("Fill")
def _fill(op: Operation, grad: Tensor) -> Gradients:
    return [None, ops.Reshape(total(grad), shape_of(op.inputs[1]))]


@gradient("BroadcastTo")
def _broadcast_to(op: Operation, grad: Tensor) -> Gradients:
    return [unbroadcast(grad, op.inputs[0]), None]


@gradient("Slice")
def _slice(op: Operation, grad: Tensor) -> Gradients:
    x, begin, _ = op.inputs
    end = begin + shape_of(grad, begin.dtype)
    return only_first(op, ops.StridedSliceGrad(shape_of(x, begin.dtype), begin, end, ops.OnesLike(begin), grad))


def _masks(op: Operation) -> dict[str, int]:
    return {name: value for name, value in op.attrs.items() if name.endswith("_mask")}


@gradient("StridedSlice")
def _strided_slice(op: Operation, grad: Tensor) -> Gradients:
    x, *bounds = op.inputs
    return only_first(op, ops.StridedSliceGrad(shape_of(x, bounds[0].dtype), *bounds, grad, **_masks(op)))


@gradient("StridedSliceGrad")
def _strided_slice_grad(op: Operation, grad: Tensor) -> Gradients:
    return [None, None, None, None, ops.StridedSlice(grad, *op.inputs[1:4], **_masks(op))]


@gradient("TensorStridedSliceUpdate")
def _strided_slice_update(op: Operation, grad: Tensor) -> Gradients:
    _, *bounds, value = op.inputs
    part = ops.StridedSlice(grad, *bounds, **_masks(op))
    part = ops.BroadcastTo(part, ops.BroadcastArgs(shape_of(part), shape_of(value)))  # The value may have more axes.
    return [ops.TensorStridedSliceUpdate(grad, *bounds, 0, **_masks(op)), None, None, None, unbroadcast(part, value)]


def _split_like(grad: Tensor, parts: tuple[Tensor, ...], axis: Tensor) -> Gradients:
    axis = cast(axis, dtypes.int32)
    sizes = [shape_of(part)[axis] for part in parts]
    known, rank = constant_value(axis), parts[0].shape.rank
    if known is None or rank is None or not is_sparse(grad):
        return list(raw.SplitV(grad, sizes, axis, num_split=len(parts)))
    values, indices = rows_of(grad)
    if known % rank:
        pieces = raw.SplitV(values, sizes, axis, num_split=len(parts))
        return [from_rows(piece, indices, shape_of(part)[0]) for piece, part in zip(pieces, parts)]
    grads: Gradients = []
    for size in sizes:  # Each part takes the rows that fall within it.
        end = cast(size, indices.dtype)
        places = ops.Squeeze(ops.Where((indices >= 0) & (indices < end)), squeeze_dims=[1])
        grads.append(from_rows(ops.GatherV2(values, places, 0), ops.GatherV2(indices, places, 0), size))
        indices = indices - end
    return grads


@gradient("ConcatV2")
def _concat(op: Operation, grad: Tensor) -> Gradients:
    return [*_split_like(grad, op.inputs[:-1], op.inputs[-1]), None]


@gradient("Concat")
def _concat_axis_first(op: Operation, grad: Tensor) -> Gradients:
    return [None, *_split_like(grad, op.inputs[1:], op.inputs[0])]


@gradient("ParallelConcat")
def _parallel_concat(op: Operation, grad: Tensor) -> Gradients:
    return list(raw.Split(0, grad, num_split=len(op.inputs)))


@gradient("Pack")
def _pack(op: Operation, grad: Tensor) -> Gradients:
    return list(raw.Unpack(grad, num=len(op.inputs), axis=op.attrs["axis"]))


@gradient("Unpack")
def _unpack(op: Operation, *grads: Tensor) -> Gradients:
    return [ops.Pack(grads, axis=op.attrs["axis"])]


def _joined(grads: tuple[Tensor, ...], axis: Tensor) -> Tensor:
    return ops.ConcatV2(grads, axis) if len(grads) > 1 else grads[0]


@gradient("Split")
def _split(op: Operation, *grads: Tensor) -> Gradients:
    return [None, _joined(grads, op.inputs[0])]


@gradient("SplitV")
def _split_sizes(op: Operation, *grads: Tensor) -> Gradients:
    return only_first(op, _joined(grads, op.inputs[2]))


@gradient("Transpose ConjugateTranspose")
def _transpose(op: Operation, grad: Tensor) -> Gradients:
    order = op.inputs[1]
    if (known := constant_value(order)) is not None:
        moved = ops.Transpose(grad, np.argsort(known % max(known.size, 1)).astype(np.int32))
    else:
        moved = ops.Transpose(grad, ops.InvertPermutation(order % ops.Size(order, out_type=order.dtype.base_dtype)))
    return [moved if op.type == "Transpose" else conjugate(moved), None]


@gradient("Tile")
def _tile(op: Operation, grad: Tensor) -> Gradients:
    x, multiples = op.inputs
    paired = ops.Reshape(ops.Pack([multiples, shape_of(x, multiples.dtype)], axis=1), [-1])
    return [ops.Sum(ops.Reshape(grad, paired), ops.Range(0, ops.Size(paired), 2)), None]


@gradient("Roll")
def _roll(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, ops.Roll(grad, -op.inputs[1], op.inputs[2]))


@gradient("Pad PadV2")
def _pad(op: Operation, grad: Tensor) -> Gradients:
    x, paddings, *fill = op.inputs
    inside = ops.Slice(grad, paddings[:, 0], shape_of(x, paddings.dtype))
    return [inside, None, *(total(grad) - total(inside) for _ in fill)]


# Each of these is undone by another op, or by itself, that takes the same further inputs and attributes.
_OPPOSITES = {
    "MirrorPad": "MirrorPadGrad",
    "SpaceToBatchND": "BatchToSpaceND",
    "SpaceToBatch": "BatchToSpace",
    "SpaceToDepth": "DepthToSpace",
    "Diag": "DiagPart",
    **{name: name for name in ("Reverse", "ReverseV2", "ReverseSequence", "MatrixBandPart", "BatchMatrixBandPart")},
}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


@gradient(" ".join(_OPPOSITES))
def _opposite(op: Operation, grad: Tensor) -> Gradients:
    attrs = {name: op.attrs[name] for name in op.definition.parameters} if op.definition else {}
    return only_first(op, build(_OPPOSITES[op.type], grad, *op.inputs[1:], **attrs))


def _band(op: Operation, position: int) -> dict[str, object]:
    """Which diagonals an op of any version works on, and how it stores them."""
    return {"k": op.inputs[position] if len(op.inputs) > position else 0, "align": op.attrs.get("align", "LEFT_LEFT")}


@gradient("MatrixDiag BatchMatrixDiag MatrixDiagV2 MatrixDiagV3")
def _matrix_diag(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, ops.MatrixDiagPartV3(grad, padding_value=0, **_band(op, 1)))


@gradient("MatrixDiagPart BatchMatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _matrix_diag_part(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, ops.MatrixSetDiagV3(ops.ZerosLike(op.inputs[0]), grad, **_band(op, 1)))


@gradient("MatrixSetDiag BatchMatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _matrix_set_diag(op: Operation, grad: Tensor) -> Gradients:
    diagonals = ops.MatrixDiagPartV3(grad, padding_value=0, **_band(op, 2))
    rest = ops.MatrixSetDiagV3(grad, ops.ZerosLike(diagonals), **_band(op, 2))
    return [rest, diagonals, *[None] * (len(op.inputs) - 2)]
