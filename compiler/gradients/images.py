"""Gradients of resizing, sampling, colour and fake quantisation."""

from typing import Any

from tflower.compiler.gradients.activations import attributes
from tflower.compiler.gradients.common import Gradients, cast, scalar, shape_of, where
from tflower.compiler.gradients.registry import gradient, no_gradient
from tflower.compiler.graph import Operation, Tensor, build, raw
from tflower.runtime.dtypes import float32

_GRID = "align_corners half_pixel_centers"

no_gradient("HSVToRGB DecodeWav NonMaxSuppressionV5 CombinedNonMaxSuppression")
no_gradient("ExtractGlimpse ExtractGlimpseV2 DrawBoundingBoxes DrawBoundingBoxesV2")
no_gradient("FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient")


def _sides(images: Tensor) -> Tensor:
    return shape_of(images)[1:3]


@gradient("ResizeBilinear ResizeBicubic")
def resize(op: Operation, grad: Tensor) -> Gradients:
    images = op.inputs[0]
    return [build(f"{op.type}Grad", grad, images, **attributes(op, _GRID)) if images.dtype.is_floating else None, None]


@gradient("ResizeNearestNeighbor")
def resize_nearest(op: Operation, grad: Tensor) -> Gradients:
    return [raw.ResizeNearestNeighborGrad(grad, _sides(op.inputs[0]), **attributes(op, _GRID)), None]


@gradient("ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad")
def resize_grad(op: Operation, grad: Tensor) -> Gradients:
    return [build(op.type.removesuffix("Grad"), grad, _sides(op.inputs[0]), **attributes(op, _GRID)), None]


@gradient("ScaleAndTranslate")
def scale_and_translate(op: Operation, grad: Tensor) -> Gradients:
    images, _, *placement = op.inputs
    total = raw.ScaleAndTranslateGrad(
        grad, cast(images, float32), *placement, **attributes(op, "kernel_type antialias")
    )
    return [cast(total, images.dtype) if images.dtype.is_floating else None, None, None, None]


@gradient("CropAndResize")
def crop_and_resize(op: Operation, grad: Tensor) -> Gradients:
    """The boxes get the bilinear gradient whatever the method, as in TensorFlow."""
    image, boxes, owners, _ = op.inputs
    to_image = None
    if image.dtype.is_floating:
        attrs = {"T": image.dtype, "method": op.attrs["method"]}
        to_image = raw.CropAndResizeGradImage(grad, boxes, owners, shape_of(image), **attrs)
    return [to_image, raw.CropAndResizeGradBoxes(grad, image, boxes, owners), None, None]


@gradient("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def projective_transform(op: Operation, grad: Tensor) -> Gradients:
    """TensorFlow's approximation: the gradient goes through the inverse transform."""
    images, transforms, _, *fill = op.inputs
    matrices = raw.Reshape(raw.PadV2(transforms, [[0, 0], [0, 1]], 1.0), [-1, 3, 3])
    entries = raw.Reshape(raw.MatrixInverse(matrices), [-1, 9])
    inputs = grad, entries[:, :8] / entries[:, 8:], _sides(images), *fill
    return [build(op.type, *inputs, **attributes(op, "interpolation fill_mode")), *[None] * len(op.inputs[1:])]


@gradient("AdjustContrastv2")
def adjust_contrast(op: Operation, grad: Tensor) -> Gradients:
    images, factor = op.inputs
    deviations = images - raw.Mean(images, [-3, -2], keep_dims=True)
    return [raw.AdjustContrastv2(grad, factor), cast(raw.Sum(raw.Reshape(grad * deviations, [-1]), 0), float32)]


@gradient("RGBToHSV")
def rgb_to_hsv(op: Operation, grad: Tensor) -> Any:
    """The hue is the difference of the two channels after the strongest, over the spread, plus a constant."""
    rgb = op.inputs[0]
    of_hue, of_saturation, of_value = raw.Split(-1, grad, num_split=3)
    strongest, weakest = (
        raw.OneHot(find(rgb, -1), 3, scalar(1, rgb), scalar(0, rgb)) for find in (raw.ArgMax, raw.ArgMin)
    )
    turn = raw.Roll(strongest, 1, -1) - raw.Roll(strongest, 2, -1)
    value, spread, difference = (
        raw.Sum(rgb * mix, -1, keep_dims=True) for mix in (strongest, strongest - weakest, turn)
    )
    hue = raw.DivNoNan(turn - (strongest - weakest) * raw.DivNoNan(difference, spread), 6 * spread)
    saturation = where(value > 0, (strongest - weakest - strongest * spread / value) / value)
    return of_hue * hue + of_saturation * saturation + of_value * strongest


@gradient("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(op: Operation, grad: Tensor) -> Any:
    return build(f"{op.type}Gradient", grad, *op.inputs, **attributes(op, "min max num_bits narrow_range"))


@gradient("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3")
def straight_through(op: Operation, grad: Tensor) -> Gradients:
    return [grad, *[None] * len(op.inputs[1:])]


@gradient("QuantizeAndDequantizeV4")
def straight_through_within_range(op: Operation, grad: Tensor) -> Gradients:
    return list(raw.QuantizeAndDequantizeV4Grad(grad, *op.inputs, axis=op.attrs["axis"]))


@gradient("QuantizeAndDequantizeV4Grad")
def straight_through_grad(op: Operation, grad: Tensor, *_: Tensor) -> Gradients:
    return [raw.QuantizeAndDequantizeV4Grad(grad, *op.inputs[1:], axis=op.attrs["axis"])[0], None, None, None]
