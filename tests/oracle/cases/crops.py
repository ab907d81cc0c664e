"""Random crops, glimpses, drawn boxes and fractional pooling."""

from itertools import pairwise

import numpy as np
from notation import array, case, f16, f32, f64, fails, grid, i32, i64, op, values

BOXES = array([[[0.1, 0.2, 0.5, 0.9], [0.6, 0.0, 1.0, 0.3]]])


def distorted_boxes():
    for seed, size in enumerate(([480, 640, 3], array([37, 11, 1], i64), [1, 1, 3], [300, 20, 3]), 1):
        yield op("SampleDistortedBoundingBox", size, BOXES, seed=seed, min_object_covered=0.7)
        yield op("SampleDistortedBoundingBoxV2", size, BOXES, 1.0, seed2=seed, area_range=(0.1, 0.5), max_attempts=30)
        attrs = {"use_image_if_no_bounding_boxes": True, "aspect_ratio_range": (0.5, 2.0)}
        yield op("StatelessSampleDistortedBoundingBox", size, values((1, 0, 4)), 0.4, [seed, 7], **attrs)
    yield fails(op("SampleDistortedBoundingBox", [9, 9, 3], values((1, 0, 4))))
    yield fails(op("SampleDistortedBoundingBox", [9, 9, 3], BOXES * 2))


def glimpses():
    images = values((5, 9, 8, 2))
    for name in ("ExtractGlimpse", "ExtractGlimpseV2"):
        for attrs in grid(centered=(False, True), normalized=(False, True), uniform_noise=(False,), noise=("zero",)):
            yield op(name, images, [4, 3], values((5, 2), f32, -1, 1) * (1 if attrs["normalized"] else 9), **attrs)
        yield op(name, images, [2, 3], values((5, 2), f32, -0.3, 0.3))
        for attrs in ({}, {"uniform_noise": False, "noise": "gaussian"}):
            outside = op(name, images[:1] + 5, [150, 150], [[90.0, 90.0]], **attrs)
            yield case(outside, view=lambda x: [x.mean(), x.std(), x.min(), x.max()], atol=0.05)
        yield fails(op(name, images, [2, 2], values((4, 2))))


def drawn_boxes():
    for depth, dtype in ((1, f32), (3, f32), (4, f16)):
        images = values((2, 13, 17, depth), dtype)
        boxes = np.sort(values((2, 12, 2, 2), f32, -0.3, 1.3), 2).reshape(2, 12, 4)
        yield op("DrawBoundingBoxes", images, boxes)
        yield op("DrawBoundingBoxes", images, values((2, 9, 4), f32, 0, 1))
        for count in (0, 3):
            yield op("DrawBoundingBoxesV2", images, boxes, values((count, 4)))
    yield op("DrawBoundingBoxes", images, values((2, 0, 4)))
    yield fails(op("DrawBoundingBoxes", values((2, 3, 3, 2)), boxes))


def fractional_pooling():
    seeded = {"deterministic": True, "seed": 5, "seed2": 11}
    for attrs in grid(pseudo_random=(False, True), pooling_ratio=((1.0, 1.44, 1.73, 1.0), (1.0, 3.0, 1.0, 1.0))):
        for overlapping, dtype in ((False, f32), (True, i32 if attrs["pseudo_random"] else f64)):
            x = values((2, 12, 23, 3), dtype)
            for kind in ("Max", "Avg"):
                yield op(f"Fractional{kind}Pool", x, overlapping=overlapping, **attrs, **seeded)
    edges = array([0, 2, 3, 5], i64), array([0, 3, 7], i64)
    for overlapping in (False, True):
        x, gradient = np.round(values((2, 5, 7, 3))), values((2, 3, 2, 3))
        cells = [[(a, b + overlapping) for a, b in pairwise(cuts)] for cuts in edges]
        y = array([[x[:, a:b, c:d].max((1, 2)) for c, d in cells[1]] for a, b in cells[0]], f32).transpose(2, 0, 1, 3)
        yield op("FractionalMaxPoolGrad", x, y.copy(), gradient, *edges, overlapping=overlapping)
        yield op("FractionalAvgPoolGrad", array(x.shape, i64), gradient, *edges, overlapping=overlapping)
    yield fails(op("FractionalMaxPool", x, pooling_ratio=(1.0, 9.0, 1.0, 1.0)))
    yield fails(op("FractionalMaxPool", x, pooling_ratio=(1.0, 2.0, 2.0, 1.0), seed=1))
