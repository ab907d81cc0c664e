"""Gradients of resizing, sampling, colour and fake quantisation."""

from typing import Any

from tflower.compiler.frontend.gradients.common import (
    Gradients,
    attributes,
    cast,
    only_first,
    ops,
    scalar,
    shape_of,
    total,
    where,
)
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor, build, raw
from tflower.runtime.dtypes import float32

_GRID = "align_corners half_pixel_centers"

no_gradient("HSVToRGB DecodeWav NonMaxSuppressionV5 CombinedNonMaxSuppression")
no_gradient("SampleDistortedBoundingBox SampleDistortedBoundingBoxV2")
no_gradient("ExtractGlimpse ExtractGlimpseV2 DrawBoundingBoxes DrawBoundingBoxesV2")
no_gradient("FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient")


def _sides(images: Tensor) -> Tensor:
    return shape_of(images)[1:3]


@gradient("ResizeBilinear ResizeBicubic")
def _resize(op: Operation, grad: Tensor) -> Gradients:
    images = op.inputs[0]
    return [ops[f"{op.type}Grad"](grad, images, **attributes(op, _GRID)) if images.dtype.is_floating else None, None]


@gradient("ResizeNearestNeighbor")
def _resize_nearest(op: Operation, grad: Tensor) -> Gradients:
    return [ops.ResizeNearestNeighborGrad(grad, _sides(op.inputs[0]), **attributes(op, _GRID)), None]


@gradient("ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad")
def _resize_grad(op: Operation, grad: Tensor) -> Gradients:
    return [ops[op.type.removesuffix("Grad")](grad, _sides(op.inputs[0]), **attributes(op, _GRID)), None]


@gradient("ScaleAndTranslate")
def _scale_and_translate(op: Operation, grad: Tensor) -> Gradients:
    images, _, *placement = op.inputs
    if not images.dtype.is_floating:
        return [None] * 4
    attrs = attributes(op, "kernel_type antialias")
    to_images = ops.ScaleAndTranslateGrad(grad, cast(images, float32), *placement, **attrs)
    return only_first(op, cast(to_images, images.dtype))


@gradient("CropAndResize")
def _crop_and_resize(op: Operation, grad: Tensor) -> Gradients:
    """The boxes get the bilinear gradient whatever the method, as in TensorFlow."""
    image, boxes, owners, _ = op.inputs
    to_image = None
    if image.dtype.is_floating:
        attrs = {"T": image.dtype, "method": op.attrs["method"]}
        to_image = ops.CropAndResizeGradImage(grad, boxes, owners, shape_of(image), **attrs)
    return [to_image, ops.CropAndResizeGradBoxes(grad, image, boxes, owners), None, None]


@gradient("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def _projective_transform(op: Operation, grad: Tensor) -> Gradients:
    """TensorFlow's approximation: the gradient goes through the inverse transform."""
    images, transforms, _, *fill = op.inputs
    matrices = ops.Reshape(ops.PadV2(transforms, [[0, 0], [0, 1]], 1.0), [-1, 3, 3])
    entries = ops.Reshape(ops.MatrixInverse(matrices), [-1, 9])
    inputs = grad, entries[:, :8] / entries[:, 8:], _sides(images), *fill
    return only_first(op, ops[op.type](*inputs, **attributes(op, "interpolation fill_mode")))


@gradient("AdjustContrastv2")
def _adjust_contrast(op: Operation, grad: Tensor) -> Gradients:
    images, factor = op.inputs
    deviations = images - ops.Mean(images, [-3, -2], keep_dims=True)
    return [ops.AdjustContrastv2(grad, factor), cast(total(grad * deviations), float32)]


@gradient("RGBToHSV")
def _rgb_to_hsv(op: Operation, grad: Tensor) -> Tensor:
    """The hue is the difference of the two channels after the strongest, over the spread, plus a constant."""
    rgb = op.inputs[0]
    of_hue, of_saturation, of_value = raw.Split(-1, grad, num_split=3)
    strongest, weakest = (
        ops.OneHot(find(rgb, -1), 3, scalar(1, rgb), scalar(0, rgb)) for find in (ops.ArgMax, ops.ArgMin)
    )
    rotation = ops.Roll(strongest, 1, -1) - ops.Roll(strongest, 2, -1)
    value, spread, difference = (
        ops.Sum(rgb * mix, -1, keep_dims=True) for mix in (strongest, strongest - weakest, rotation)
    )
    hue = ops.DivNoNan(rotation - (strongest - weakest) * ops.DivNoNan(difference, spread), 6 * spread)
    saturation = where(value > 0, (strongest - weakest - strongest * spread / value) / value)
    return ops.AddN([of_hue * hue, of_saturation * saturation, of_value * strongest])


@gradient("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(op: Operation, grad: Tensor) -> Any:
    return build(f"{op.type}Gradient", grad, *op.inputs, **attributes(op, "min max num_bits narrow_range"))


@gradient("QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3")
def _straight_through(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, grad)


@gradient("QuantizeAndDequantizeV4")
def _straight_through_within_range(op: Operation, grad: Tensor) -> Gradients:
    return list(raw.QuantizeAndDequantizeV4Grad(grad, *op.inputs, axis=op.attrs["axis"]))


@gradient("QuantizeAndDequantizeV4Grad")
def _straight_through_grad(op: Operation, grad: Tensor, *_: Tensor) -> Gradients:
    return [raw.QuantizeAndDequantizeV4Grad(grad, *op.inputs[1:], axis=op.attrs["axis"])[0], None, None, None]
