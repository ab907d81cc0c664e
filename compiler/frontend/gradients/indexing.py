"""Gradients of gathers, scatters, segment reductions and sorting."""

from typing import Any

from tflower.compiler.frontend.gradients.common import Gradients, cast, only_first, ops, scalar, shape_of
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.gradients.rows import from_rows
from tflower.compiler.frontend.graph import Operation, Tensor, build, constant_value
from tflower.runtime import dtypes


def _row_count(x: Tensor) -> Tensor:
    return shape_of(x)[0]


def _product(sizes: Tensor) -> Tensor:
    return ops.Prod(sizes, 0)


@gradient("Gather GatherV2")
def _gather(op: Operation, grad: Tensor) -> Gradients:
    x, indices, *axis = op.inputs
    if not axis or constant_value(axis[0]) == 0:
        return only_first(op, from_rows(grad, indices, _row_count(x)))
    shape, along, batch = shape_of(x), cast(axis[0], dtypes.int32) % ops.Rank(x), op.attrs["batch_dims"]
    batch = batch + ops.Rank(indices) if batch < 0 else batch
    batches, outer, inner = map(_product, (shape[:batch], shape[batch:along], shape[along + 1 :]))
    size, count = shape[along], _product(shape_of(indices)[batch:])
    # With the indexed axis next to the batch, the two number the rows of a matrix.
    rows = ops.Transpose(ops.Reshape(grad, [batches, outer, count, inner]), [0, 2, 1, 3])
    offsets = ops.ExpandDims(ops.Range(0, batches, 1) * size, 1)
    places = ops.Reshape(cast(indices, dtypes.int32), [batches, count]) + offsets
    sums = ops.Reshape(ops.UnsortedSegmentSum(rows, places, batches * size), [batches, size, outer, inner])
    return only_first(op, ops.Reshape(ops.Transpose(sums, [0, 2, 1, 3]), shape))


def _policy(op: Operation) -> dict[str, Any]:
    return {"bad_indices_policy": op.attrs.get("bad_indices_policy") or None}


@gradient("GatherNd")
def _gather_nd(op: Operation, grad: Tensor) -> Gradients:
    x, indices = op.inputs
    if indices.shape.rank == 2 and indices.shape[1] == 1:
        return [from_rows(grad, ops.Squeeze(indices, squeeze_dims=[1]), _row_count(x)), None]
    return [ops.ScatterNd(indices, grad, shape_of(x, indices.dtype), **_policy(op)), None]


@gradient("ScatterNd")
def _scatter_nd(op: Operation, grad: Tensor) -> Gradients:
    return [None, ops.GatherNd(grad, op.inputs[0], **_policy(op)), None]


@gradient("TensorScatterUpdate TensorScatterAdd TensorScatterSub ScatterNdNonAliasingAdd")
@gradient("InplaceUpdate InplaceAdd InplaceSub")
def _tensor_scatter(op: Operation, grad: Tensor) -> Gradients:
    indices = op.inputs[1]
    indices = ops.ExpandDims(indices % _row_count(grad), 1) if op.type.startswith("Inplace") else indices
    taken = ops.GatherNd(grad, indices, **_policy(op))
    if op.type.endswith("Update"):
        grad = ops.TensorScatterUpdate(grad, indices, ops.ZerosLike(taken), **_policy(op))
    return [grad, None, -taken if op.type.endswith("Sub") else taken]


def _ones_where_equal(x: Tensor, y: Tensor) -> Tensor:
    return cast(ops.Equal(x, y), x.dtype)


@gradient("TensorScatterMin TensorScatterMax")
def _tensor_scatter_extreme(op: Operation, grad: Tensor) -> Gradients:
    """Here and below, the elements that tie for an extreme share its gradient."""
    (x, indices, updates), result = op.inputs, op.outputs[0]
    of_x = _ones_where_equal(x, result)
    of_updates = _ones_where_equal(updates, ops.GatherNd(result, indices, **_policy(op)))
    share = grad / ops.TensorScatterAdd(of_x, indices, of_updates, **_policy(op))
    return [of_x * share, None, of_updates * ops.GatherNd(share, indices, **_policy(op))]


@gradient("DynamicStitch ParallelDynamicStitch")
def _dynamic_stitch(op: Operation, grad: Tensor) -> Gradients:
    count = len(op.inputs) // 2
    return [*[None] * count, *(ops.GatherV2(grad, indices, 0) for indices in op.inputs[:count])]


def _spread(op: Operation, values: Tensor) -> Tensor:
    """For each row that a segment reduction took, the value of its segment; zeros for one that it left out."""
    zeros = ops.BroadcastTo(scalar(0, values), ops.ConcatV2([[1], shape_of(values)[1:]], 0))
    return ops.GatherV2(ops.ConcatV2([zeros, values], 0), ops.Maximum(op.inputs[1] + 1, 0), 0)


def _combine(op: Operation, rows: Tensor, combiner: str = "Sum") -> Tensor:
    """Reduce other rows by the same segments."""
    return ops[f"UnsortedSegment{combiner}"](rows, op.inputs[1], _row_count(op.outputs[0]))


@gradient("SegmentSum SegmentSumV2 UnsortedSegmentSum")
def _segment_sum(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, _spread(op, grad))


@gradient("SegmentMean")
def _segment_mean(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, _spread(op, ops.DivNoNan(grad, _combine(op, ops.OnesLike(op.inputs[0])))))


@gradient("SegmentMin SegmentMax SegmentMinV2 SegmentMaxV2 UnsortedSegmentMin UnsortedSegmentMax")
def _segment_extreme(op: Operation, grad: Tensor) -> Gradients:
    chosen = _ones_where_equal(op.inputs[0], _spread(op, op.outputs[0]))
    return only_first(op, chosen * _spread(op, ops.DivNoNan(grad, _combine(op, chosen))))


@gradient("SegmentProd SegmentProdV2 UnsortedSegmentProd")
def _segment_product(op: Operation, grad: Tensor) -> Gradients:
    """The product of a segment's other elements, found without dividing by zero."""
    zeros = _ones_where_equal(op.inputs[0], scalar(0, grad))
    factors = op.inputs[0] + zeros
    is_the_only_zero = _ones_where_equal(_spread(op, _combine(op, zeros)), zeros)  # Or there is none at all.
    return only_first(op, is_the_only_zero * _spread(op, grad * _combine(op, factors, "Prod")) / factors)


def _sparse_segment_ops(*suffixes: str) -> str:
    return " ".join(f"SparseSegment{scaling}{suffix}" for scaling in ("Sum", "Mean", "SqrtN") for suffix in suffixes)


@gradient(_sparse_segment_ops("", "WithNumSegments"))
def _sparse_segment(op: Operation, grad: Tensor) -> Gradients:
    data, indices, ids = op.inputs[:3]
    return only_first(op, build(op.type.removesuffix("WithNumSegments") + "Grad", grad, indices, ids, _row_count(data)))


@gradient(_sparse_segment_ops("Grad", "GradV2"))
def _sparse_segment_grad(op: Operation, grad: Tensor, *_: Tensor) -> Gradients:
    inner, indices, ids, rows = op.inputs
    dense = ops.UnsortedSegmentSum(grad, op.outputs[1], rows) if op.type.endswith("V2") else grad
    forward = op.type.partition("Grad")[0] + "WithNumSegments"
    return only_first(op, build(forward, dense, indices, ids, _row_count(inner)))


@gradient("TopK TopKV2")
def _top_k(op: Operation, grad: Tensor, _: Tensor) -> Gradients:
    shape = shape_of(op.inputs[0])
    starts = ops.Reshape(ops.Range(0, _product(shape[:-1]), 1) * shape[-1], shape[:-1])
    places = ops.ExpandDims(starts, -1) + cast(op.outputs[1], dtypes.int32)
    return only_first(op, ops.Reshape(ops.UnsortedSegmentSum(grad, places, _product(shape)), shape))


@gradient("NthElement")
def _nth_element(op: Operation, grad: Tensor) -> Gradients:
    chosen = _ones_where_equal(op.inputs[0], ops.ExpandDims(op.outputs[0], -1))
    return [chosen * ops.ExpandDims(grad / ops.Sum(chosen, -1), -1), None]
