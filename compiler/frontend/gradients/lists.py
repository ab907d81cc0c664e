"""Gradients of TensorArrays, TensorLists and optionals.

A TensorArray's gradient is a second array, which sums what is written to it; the gradient of the flow only orders
the ops. The gradient of a list is a list, in which an element that was never written stands for zeros.
"""

from tflower.compiler.frontend.gradients.common import Gradients, is_differentiable, only_first, ops, shape_of
from tflower.compiler.frontend.gradients.registry import CONTEXT, gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor, raw

_ANY_SHAPE = -1

no_gradient("TensorArrayGradV3 TensorArrayGradWithShape StackPush StackPushV2 StackPop StackPopV2")


def _gradient_array(op: Operation, forward_flow: Tensor) -> tuple[Tensor, Tensor]:
    """Its handle and flow. Waiting for the forward flow gives it the final size."""
    handle, flow = raw.TensorArrayGradV3(op.inputs[0], forward_flow, source=CONTEXT.get().source)
    return handle, flow


def _row_shape(x: Tensor) -> tuple[int | None, ...] | None:
    shape = x.static_shape
    return shape and shape[1:]


@gradient("TensorArrayReadV3")
def _read(op: Operation, grad: Tensor) -> Gradients:
    handle, flow = _gradient_array(op, op.inputs[2])
    return [None, None, ops.TensorArrayWriteV3(handle, op.inputs[1], grad, flow)]


@gradient("TensorArrayWriteV3")
def _write(op: Operation, flow: Tensor) -> Gradients:
    handle, _ = _gradient_array(op, op.outputs[0])
    return [None, None, ops.TensorArrayReadV3(handle, op.inputs[1], flow, dtype=op.inputs[2].dtype), flow]


@gradient("TensorArrayGatherV3")
def _gather_array(op: Operation, grad: Tensor) -> Gradients:
    handle, flow = _gradient_array(op, op.inputs[2])
    return [None, None, ops.TensorArrayScatterV3(handle, op.inputs[1], grad, flow)]


@gradient("TensorArrayScatterV3")
def _scatter_array(op: Operation, flow: Tensor) -> Gradients:
    handle, _ = _gradient_array(op, op.outputs[0])
    indices, x = op.inputs[1:3]
    rows = ops.TensorArrayGatherV3(handle, indices, flow, dtype=x.dtype, element_shape=_row_shape(x))
    return [None, None, rows, flow]


@gradient("TensorArrayConcatV3")
def _concat_array(op: Operation, grad: Tensor, _: Tensor) -> Gradients:
    handle, flow = _gradient_array(op, op.inputs[1])
    return [None, ops.TensorArraySplitV3(handle, grad, op.outputs[1], flow)]


@gradient("TensorArraySplitV3")
def _split_array(op: Operation, flow: Tensor) -> Gradients:
    handle, _ = _gradient_array(op, op.outputs[0])
    x = op.inputs[1]
    rows = raw.TensorArrayConcatV3(handle, flow, dtype=x.dtype).value  # The array may have grown since the split.
    return [None, rows[: shape_of(x)[0]], None, flow]


def _shape_for(element: Tensor) -> Tensor | int:
    """What makes the zeros for a missing gradient. A list within a list has none."""
    return _ANY_SHAPE if element.dtype.kind == "O" else shape_of(element)


def _as_long_as(grads: Tensor, original: Tensor) -> Tensor:
    return ops.TensorListResize(grads, ops.TensorListLength(original))


@gradient("TensorListPushBack")
def _push(op: Operation, grads: Tensor) -> Gradients:
    element = op.inputs[1]
    if not is_differentiable(element):
        return [_as_long_as(grads, op.inputs[0]), None]
    return list(raw.TensorListPopBack(grads, _shape_for(element), element_dtype=element.dtype))


@gradient("TensorListPopBack")
def _pop(op: Operation, grads: Tensor, grad: Tensor | None) -> Gradients:
    return [_as_long_as(grads, op.inputs[0]) if grad is None else ops.TensorListPushBack(grads, grad), None]


@gradient("TensorListStack")
def _stack(op: Operation, grad: Tensor) -> Gradients:
    return [ops.TensorListFromTensor(grad, _ANY_SHAPE), None]


@gradient("TensorListFromTensor")
def _unstack(op: Operation, grads: Tensor) -> Gradients:
    x = op.inputs[0]
    return [ops.Reshape(ops.TensorListStack(grads, shape_of(x)[1:], element_dtype=x.dtype), shape_of(x)), None]


@gradient("TensorListGetItem")
def _get(op: Operation, grad: Tensor) -> Gradients:
    empty = ops.TensorListReserve(_ANY_SHAPE, ops.TensorListLength(op.inputs[0]), element_dtype=grad.dtype)
    return only_first(op, ops.TensorListSetItem(empty, op.inputs[1], grad))


@gradient("TensorListSetItem")
def _set(op: Operation, grads: Tensor) -> Gradients:
    original, index, item = op.inputs
    grad = ops.TensorListGetItem(grads, index, _shape_for(item), element_dtype=item.dtype)
    rest = ops.TensorListSetItem(grads, index, ops.ZerosLike(grad))
    return [_as_long_as(rest, original) if op.attrs["resize_if_index_out_of_bounds"] else rest, None, grad]


@gradient("TensorListResize")
def _resize(op: Operation, grads: Tensor) -> Gradients:
    return [_as_long_as(grads, op.inputs[0]), None]


@gradient("TensorListGather")
def _gather(op: Operation, grad: Tensor) -> Gradients:
    indices, places = raw.Unique(op.inputs[1])
    sums = ops.UnsortedSegmentSum(grad, places, ops.Size(indices))
    return only_first(op, ops.TensorListScatterV2(sums, indices, _ANY_SHAPE, ops.TensorListLength(op.inputs[0])))


def _rows(grads: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    return ops.TensorListGather(grads, indices, shape_of(x)[1:], element_dtype=x.dtype)


@gradient("TensorListScatter TensorListScatterV2")
def _scatter(op: Operation, grads: Tensor) -> Gradients:
    return only_first(op, _rows(grads, *op.inputs[:2]))


@gradient("TensorListScatterIntoExistingList")
def _scatter_into(op: Operation, grads: Tensor) -> Gradients:
    original, x, indices = op.inputs
    rest = ops.TensorListScatterIntoExistingList(grads, ops.ZerosLike(x), indices)
    return [_as_long_as(rest, original), _rows(grads, x, indices), None]


@gradient("TensorListConcat TensorListConcatV2")
def _concat(op: Operation, grad: Tensor, _: Tensor) -> Gradients:
    return only_first(op, ops.TensorListSplit(grad, _ANY_SHAPE, op.outputs[1]))


@gradient("TensorListSplit")
def _split(op: Operation, grads: Tensor) -> Gradients:
    x, _, lengths = op.inputs
    shape = ops.ConcatV2([[-1], shape_of(x)[1:]], 0)
    return only_first(op, raw.TensorListConcatV2(grads, shape, lengths, element_dtype=x.dtype).tensor)


@gradient("OptionalFromValue")
def _wrap(op: Operation, grad: Tensor) -> Gradients:
    dtypes, shapes = zip(*((x.dtype, x.static_shape) for x in op.inputs))
    return list(raw.OptionalGetValue(grad, output_types=dtypes, output_shapes=shapes))


@gradient("OptionalGetValue")
def _unwrap(op: Operation, *grads: Tensor | None) -> Gradients:
    return [ops.OptionalFromValue([ops.ZerosLike(y) if grad is None else grad for y, grad in zip(op.outputs, grads)])]
