"""Resizing, sampling, box suppression and colour."""

import numpy as np
from notation import array, case, f16, f32, f64, fails, grid, i32, means, op, u8, values

GRIDS = ({}, {"align_corners": True}, {"half_pixel_centers": True})
SIZES = ([10, 14], [3, 2], [1, 1], [5, 7], [9, 3])
KERNELS = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")


def resizing():
    for attrs in GRIDS:
        for size in SIZES:
            x, gradient = values((2, 5, 7, 3)), values((2, *size, 3))
            for name, original in (("ResizeBilinear", x), ("ResizeBicubic", x), ("ResizeNearestNeighbor", [5, 7])):
                yield case(op(name, x, size, **attrs), op(f"{name}Grad", gradient, original, **attrs))
            if "half_pixel_centers" not in attrs:
                yield op("ResizeArea", x, size, **attrs)
    for name in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor", "ResizeArea"):
        for dtype in (u8, f64, f16):
            yield op(name, values((1, 3, 1, 2), dtype), [4, 5])
        yield op(name, values((0, 3, 3, 2)), [4, 5])
        yield fails(op(name, values((1, 3, 3, 2)), [0, 5]))
        yield fails(op(name, values((1, 0, 3, 2)), [2, 5]))
    yield fails(op("ResizeBilinear", values((1, 3, 3, 2)), [2, 5], align_corners=True, half_pixel_centers=True))


def scaling_with_kernels():
    for attrs in grid(kernel_type=KERNELS, antialias=(True, False)):
        x, placement = values((1, 9, 6, 2)), ([0.45, 1.7], [0.3, -1.2])
        y = op("ScaleAndTranslate", x, [5, 11], *placement, **attrs)
        yield case(y, op("ScaleAndTranslateGrad", y, x, *placement, **attrs))
    yield fails(op("ScaleAndTranslate", x, [5, 11], [0.0, 1.0], [0.0, 0.0]))


def crops():
    boxes = np.concatenate([values((4, 4), f32, -0.2, 1.2), array([[0.0, 0, 1, 1], [0.1, 0.3, 1, 1]])])
    owners = values(6, i32, 0, 2)
    for size in ([3, 4], [1, 1], [7, 1], [24, 11]):
        x, gradient = values((2, 6, 8, 3)), values((6, *size, 3))
        for method in ("bilinear", "nearest"):
            yield op("CropAndResize", x, boxes, owners, size, method=method, extrapolation_value=-3.0)
            yield op("CropAndResizeGradImage", gradient, boxes, owners, list(x.shape), T=f32, method=method)
        # Here every term is positive, so the relative tolerance is a share of the sum of the terms' sizes.
        rising = np.abs(x).cumsum(1).cumsum(2)
        yield op("CropAndResizeGradBoxes", np.abs(gradient), rising, boxes, owners)
    yield op("CropAndResize", values((2, 6, 8, 3), u8), boxes, owners, [2, 2])
    yield op("CropAndResize", x, values((0, 4)), values(0, i32), [2, 2])
    yield fails(op("CropAndResize", x, boxes, owners + 2, [2, 2]), same_error=False)
    yield fails(op("CropAndResize", x, boxes[1:], owners, [2, 2]))


def projective_transforms():
    transforms = array([[0.9, 0.3, -7.2, -0.4, 1.1, 5.3, 0.01, 0.02], [2.3, 0, -9.1, 0.1, 3.1, -8.2, 0, 0]])
    for attrs in grid(interpolation=("NEAREST", "BILINEAR"), fill_mode=("CONSTANT", "REFLECT", "WRAP", "NEAREST")):
        yield op("ImageProjectiveTransformV3", values((2, 5, 6, 3)), transforms, [9, 12], 0.7, **attrs)
        yield op("ImageProjectiveTransformV2", values((3, 1, 6, 2), u8, 0, 255), transforms[:1], [4, 12], **attrs)
    x, bilinear = values((2, 5, 6, 3)), {"interpolation": "BILINEAR"}
    expected = op("ImageProjectiveTransformV2", x, transforms, [5, 6], **bilinear)
    yield means(op("ImageProjectiveTransform", x, transforms, **bilinear), expected)
    yield fails(op("ImageProjectiveTransformV2", values((3, 5, 6, 2)), transforms, [4, 4], interpolation="NEAREST"))


def suppression():
    for count, most in ((40, 10), (40, 50), (0, 3), (5, 0)):
        boxes, scores = values((count, 4), f32, 0, 1), values(count, f32, 0, 1).round(1)
        yield op("NonMaxSuppression", boxes, scores, most, iou_threshold=0.2)
        yield op("NonMaxSuppressionV2", boxes, scores - 0.5, most, 0.0)
        yield op("NonMaxSuppressionV3", boxes, scores, most, 0.3, 0.4)
        yield op("NonMaxSuppressionWithOverlaps", values((count, count), f32, 0, 1), scores, most, 0.8, 0.2)
        for pad in (False, True):
            yield op("NonMaxSuppressionV4", boxes, scores, most, 0.3, 0.4, pad_to_max_output_size=pad)
            for sigma in (0.0, 0.4):
                distinct = values(count, f32, 0, 1)
                yield op("NonMaxSuppressionV5", boxes, distinct, most, 0.3, 0.2, sigma, pad_to_max_output_size=pad)
    yield fails(op("NonMaxSuppressionV2", boxes, scores, 3, 1.5))
    yield fails(op("NonMaxSuppressionV2", boxes, scores[1:], 3, 0.5))


def combined_suppression():
    for attrs in grid(pad_per_class=(False, True), clip_boxes=(False, True)):
        for shared, per_class, total in ((1, 3, 20), (3, 20, 7), (3, 2, 5)):
            boxes, scores = values((2, 12, shared, 4), f32, -0.2, 1.2), values((2, 12, 3), f32, 0, 1)
            yield op("CombinedNonMaxSuppression", boxes, scores, per_class, total, 0.3, 0.5, **attrs)
    many = values((3, 200, 1, 4), f32, 0, 1), values((3, 200, 9), f32, 0, 1)
    for per_class, total, least in ((4, 30, 0.1), (50, 300, 0.9), (5, 5, 2.0)):
        yield op("CombinedNonMaxSuppression", *many, per_class, total, 0.2, least)
    yield fails(op("CombinedNonMaxSuppression", values((2, 12, 2, 4)), scores, 2, 2, 0.3, 0.5))


def colour():
    corners = np.stack(np.meshgrid(*[array([0, 0.5, 1])] * 3), -1)
    for x in (values((2, 4, 5, 3), f32, 0, 1), corners, values((0, 2, 3))):
        yield case(op("RGBToHSV", x), op("HSVToRGB", x))
        for amount in (-0.7, 0.0, 0.25, 1.0):
            yield case(
                op("AdjustHue", x, amount), op("AdjustSaturation", x, amount + 1), op("AdjustContrastv2", x, amount)
            )
    yield op("RGBToHSV", values((5, 3), f64, 0, 255))
    yield op("AdjustContrast", values((2, 3, 4, 2), u8), 1.7, 2.0, 8.0)
    yield fails(op("RGBToHSV", values((5, 4))), same_error=False)
    yield fails(op("AdjustContrastv2", values((5, 3)), 2.0))
