"""Gradients of convolution and pooling. Each gradient op is linear, so its own gradient is one of its family."""

from tflower.compiler.frontend.gradients.common import Gradients, attributes, ops, shape_of
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.runtime.dtypes import int64

_CONVOLUTION = "strides padding explicit_paddings data_format dilations"
_POOL = "ksize strides padding explicit_paddings data_format"


def _define_convolution(forward: str, suffix: str = "") -> None:
    by_input, by_filter = f"{forward}BackpropInput{suffix}", f"{forward}BackpropFilter{suffix}"

    def relative(op_type: str, op: Operation, *inputs: Tensor) -> Tensor:
        return ops[op_type](*inputs, **attributes(op, _CONVOLUTION))

    @gradient(forward)
    def convolution(op: Operation, grad: Tensor) -> Gradients:
        x, filter = op.inputs
        return [relative(by_input, op, shape_of(x), filter, grad), relative(by_filter, op, x, shape_of(filter), grad)]

    @gradient(by_input)
    def input_backprop(op: Operation, grad: Tensor) -> Gradients:
        _, filter, incoming = op.inputs
        return [None, relative(by_filter, op, grad, shape_of(filter), incoming), relative(forward, op, grad, filter)]

    @gradient(by_filter)
    def filter_backprop(op: Operation, grad: Tensor) -> Gradients:
        x, _, incoming = op.inputs
        return [relative(by_input, op, shape_of(x), grad, incoming), None, relative(forward, op, x, grad)]


_define_convolution("Conv2D")
_define_convolution("Conv3D", "V2")
_define_convolution("DepthwiseConv2dNative")


def _routing(op_type: str, op: Operation, x: Tensor, y: Tensor, grad: Tensor, *window: Tensor) -> Tensor:
    """The V2 ops have their window as further inputs."""
    return ops[op_type](x, y, grad, *window, **attributes(op, _POOL))


@gradient("MaxPool MaxPoolV2 MaxPool3D")
def _max_pool(op: Operation, grad: Tensor) -> Gradients:
    x, *window = op.inputs
    op_type = "MaxPoolGradV2" if window else f"{op.type}Grad"
    return [_routing(op_type, op, x, op.outputs[0], grad, *window), *[None] * len(window)]


@gradient("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad")
def _max_pool_grad(op: Operation, grad: Tensor) -> Gradients:
    x, y, _, *window = op.inputs
    op_type = op.type.replace("GradGrad", "Grad") if "GradGrad" in op.type else op.type.replace("Grad", "GradGrad")
    return [ops.ZerosLike(x), ops.ZerosLike(y), _routing(op_type, op, x, y, grad, *window), *[None] * len(window)]


_ARGMAX = "ksize strides padding include_batch_in_index"


@gradient("MaxPoolWithArgmax")
def _max_pool_with_argmax(op: Operation, grad: Tensor, _: None) -> Tensor:
    return ops.MaxPoolGradWithArgmax(op.inputs[0], grad, op.outputs[1], **attributes(op, _ARGMAX))


@gradient("MaxPoolGradWithArgmax")
def _max_pool_grad_with_argmax(op: Operation, grad: Tensor) -> Gradients:
    x, _, argmax = op.inputs
    return [ops.ZerosLike(x), ops.MaxPoolGradGradWithArgmax(x, grad, argmax, **attributes(op, _ARGMAX)), None]


@gradient("AvgPool AvgPool3D")
def _avg_pool(op: Operation, grad: Tensor) -> Tensor:
    return ops[f"{op.type}Grad"](shape_of(op.inputs[0]), grad, **attributes(op, _POOL))


@gradient("AvgPoolGrad AvgPool3DGrad")
def _avg_pool_grad(op: Operation, grad: Tensor) -> Gradients:
    return [None, ops[op.type.removesuffix("Grad")](grad, **attributes(op, _POOL))]


@gradient("Dilation2D")
def _dilation(op: Operation, grad: Tensor) -> Gradients:
    attrs = attributes(op, "strides rates padding")
    return [ops[f"Dilation2DBackprop{part}"](*op.inputs, grad, **attrs) for part in ("Input", "Filter")]


@gradient("ExtractImagePatches ExtractVolumePatches")
def _extract_patches(op: Operation, grad: Tensor) -> Tensor:
    """The same op, on the elements' numbers, tells where each came from. Padding becomes -1, which is dropped."""
    shape, size = shape_of(op.inputs[0]), ops.Size(op.inputs[0], out_type=int64)
    numbers = ops.Reshape(ops.Range(1, size + 1, 1), shape)
    origins = ops[op.type](numbers, **attributes(op, "ksizes strides rates padding")) - 1
    return ops.Reshape(ops.UnsortedSegmentSum(grad, origins, size), shape)


@gradient("FractionalMaxPool FractionalAvgPool")
def _fractional_pool(op: Operation, grad: Tensor, *_: Tensor) -> Gradients:
    (x,), (y, *edges) = op.inputs, op.outputs
    known = (x, y) if op.type == "FractionalMaxPool" else (shape_of(x, int64),)
    return [ops[f"{op.type}Grad"](*known, grad, *edges, **attributes(op, "overlapping"))]
