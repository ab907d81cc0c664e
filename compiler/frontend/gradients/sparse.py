"""Gradients of the ops on sparse and ragged tensors, and of others whose indices decide where elements go."""

from itertools import accumulate

from tflower.compiler.frontend.gradients.common import Gradients, cast, conjugate, is_differentiable, ops, shape_of
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor, constant, get_default_graph, raw
from tflower.runtime import dtypes

no_gradient("RaggedRange")


def _numbered(x: Tensor, first: Tensor | int = 0) -> Tensor:
    """A tensor of the same shape that counts the elements."""
    return ops.Reshape(ops.Range(0, ops.Size(x), 1) + first, shape_of(x))


def _collected(grad: Tensor, numbers: Tensor, x: Tensor) -> Tensor:
    """For each element of `x`, the sum of the gradient wherever its number is."""
    return ops.Reshape(ops.UnsortedSegmentSum(grad, numbers, ops.Size(x)), shape_of(x))


@gradient("SparseToDense SparseReorder SparseConcat SparseSlice SparseSplit SparseFillEmptyRows DynamicPartition")
@gradient("RaggedFillEmptyRows RaggedGather RaggedTensorToSparse RaggedTensorToTensor")
def _moved(op: Operation, *grads: Tensor) -> Gradients:
    """These ops never look at the values that they move. Run on the values' numbers, they tell where each went."""
    places = [place for place, x in enumerate(op.inputs) if is_differentiable(x)]
    sizes = [ops.Size(op.inputs[place]) for place in places]
    *firsts, total = accumulate(sizes, initial=constant(0))
    numbers = {place: _numbered(op.inputs[place], first) for place, first in zip(places, firsts)}
    dtype = op.inputs[places[0]].dtype.base_dtype
    attrs = {name: dtypes.int32 if value is dtype else value for name, value in op.attrs.items()}
    replay = get_default_graph().create_op(op.type, [numbers.get(i, x) for i, x in enumerate(op.inputs)], attrs=attrs)
    moves = zip(op.outputs, grads, replay.outputs)
    sums = ops.AddN([ops.UnsortedSegmentSum(grad, to, total) for y, grad, to in moves if is_differentiable(y)])
    parts = dict(zip(places, raw.SplitV(sums, sizes, 0, num_split=len(sizes))))
    return [ops.Reshape(parts[place], shape_of(x)) if place in parts else None for place, x in enumerate(op.inputs)]


def _at_entries(indices: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
    """The elements of a dense tensor, broadcast to `shape`, at the indices."""
    zeros = ops.Fill(shape_of(indices)[:1], ops.Cast(0, DstT=dense.dtype.base_dtype))
    return ops.SparseDenseCwiseAdd(indices, zeros, shape, dense)


@gradient("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv")
def _with_dense(op: Operation, grad: Tensor) -> Gradients:
    indices, values, shape, dense = op.inputs
    x, y = conjugate(values), conjugate(_at_entries(indices, shape, dense))
    if op.type.endswith("Add"):
        of_x = of_y = grad
    else:
        of_x, of_y = (grad * y, grad * x) if op.type.endswith("Mul") else (grad / y, -grad * x / (y * y))
    return [None, of_x, None, _collected(of_y, _at_entries(indices, shape, _numbered(dense)), dense)]


@gradient("SparseTensorDenseAdd")
def _dense_add(op: Operation, grad: Tensor) -> Gradients:
    return [None, ops.GatherNd(grad, op.inputs[0]), None, grad]


@gradient("SparseTensorDenseMatMul")
def _dense_matmul(op: Operation, grad: Tensor) -> Gradients:
    (indices, values, shape, b), adjoint_a, adjoint_b = op.inputs, op.attrs["adjoint_a"], op.attrs["adjoint_b"]
    of_b = ops.SparseTensorDenseMatMul(indices, values, shape, grad, adjoint_a=not adjoint_a)
    factors = ops.Transpose(b, [1, 0]) if adjoint_b else conjugate(b)
    rows, inner = indices[:, int(adjoint_a)], indices[:, int(not adjoint_a)]
    of_values = ops.Sum(ops.GatherV2(grad, rows, 0) * ops.GatherV2(factors, inner, 0), 1)
    of_values = conjugate(of_values) if adjoint_a else of_values
    return [None, of_values, None, ops.ConjugateTranspose(of_b, [1, 0]) if adjoint_b else of_b]


@gradient("SparseAdd")
def _add(op: Operation, _: Tensor, grad: Tensor, __: Tensor) -> Gradients:
    of_a, of_b = raw.SparseAddGrad(grad, op.inputs[0], op.inputs[3], op.outputs[0])
    return [None, of_a, None, None, of_b, None, None]


@gradient("SparseReduceSum")
def _reduce_sum(op: Operation, grad: Tensor) -> Gradients:
    indices, _, shape, axes = op.inputs
    places = ops.Reshape(axes % ops.Size(shape), [-1, 1])
    kept = ops.TensorScatterUpdate(shape, places, cast(ops.OnesLike(places[:, 0]), dtypes.int64))
    return [None, _at_entries(indices, shape, ops.Reshape(grad, kept)), None, None]


@gradient("SparseSoftmax")
def _softmax(op: Operation, grad: Tensor) -> Gradients:
    """As in TensorFlow, the indices are taken to be in order."""
    (indices, _, shape), y = op.inputs, op.outputs[0]
    sums = ops.SparseReduceSum(indices, y * grad, shape, [-1], keep_dims=True)
    return [None, y * (grad - _at_entries(indices, shape, sums)), None]
