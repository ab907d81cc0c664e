from functools import partial

from differences import op, through, values

from tflower.compiler.frontend.graph import build, raw

SAME = {"strides": [1, 2, 3, 1], "padding": "SAME"}
EXPLICIT = {"strides": [1, 2, 2, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 1, 0, 2, 0, 0]}
DILATED = {"strides": [1, 1, 2, 1], "dilations": [1, 2, 3, 1], "padding": "SAME"}
CHANNELS_FIRST = {"strides": [1, 1, 2, 1], "padding": "VALID", "data_format": "NCHW"}
VOLUME = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}


def convolutions():
    for attrs in (SAME, EXPLICIT, DILATED, CHANNELS_FIRST):
        yield op("Conv2D", values(2, 4, 5, 4), values(3, 2, 4, 3), **attrs)
        yield op("DepthwiseConv2dNative", values(2, 4, 5, 4), values(3, 2, 4, 2), **attrs)
    for filter in (values(3, 2, 2, 6), values(3, 2, 1, 8), values(1, 1, 4, 3)):
        yield op("Conv2D", values(2, 4, 5, 4), filter, **SAME)
    yield op("Conv3D", values(1, 4, 3, 3, 2), values(3, 2, 1, 2, 3), **VOLUME)


def convolution_backprops():
    for name, suffix, x, filter, y, attrs in (
        ("Conv2D", "", (2, 4, 5, 2), (3, 2, 2, 3), (2, 2, 2, 3), SAME),
        ("DepthwiseConv2dNative", "", (2, 4, 5, 2), (3, 2, 2, 3), (2, 2, 2, 6), SAME),
        ("Conv3D", "V2", (1, 4, 3, 3, 2), (3, 2, 1, 2, 3), (1, 2, 3, 2, 3), VOLUME),
    ):
        yield op(f"{name}BackpropInput{suffix}", list(x), values(*filter), values(*y), **attrs)
        yield op(f"{name}BackpropFilter{suffix}", values(*x), list(filter), values(*y), **attrs)


def _routed(pool, route, window, attrs, x, grad):
    return build(route, x, build(pool, x, *window, **attrs), grad, *window, **attrs)


def max_pooling():
    for size, version, x, y, window, attrs in (
        ("", "", (2, 4, 5, 2), (2, 2, 2, 2), [], {**SAME, "ksize": [1, 3, 2, 1]}),
        ("", "", (2, 4, 5, 2), (2, 3, 3, 2), [], {**EXPLICIT, "ksize": [1, 4, 3, 1]}),
        ("", "V2", (2, 4, 5, 2), (2, 2, 2, 2), [[1, 3, 2, 1], SAME["strides"]], {"padding": "SAME"}),
        ("3D", "", (1, 4, 3, 3, 2), (1, 2, 3, 2, 2), [], {**VOLUME, "ksize": [1, 3, 2, 1, 1]}),
    ):
        pool = f"MaxPool{size}{version}"
        yield op(pool, values(*x), *window, **attrs)
        for order, shape in (("Grad", y), ("GradGrad", x)):
            route = partial(_routed, pool, f"MaxPool{size}{order}{version}", window, attrs)
            yield through(route, values(*x), values(*shape))


def max_pooling_with_argmax():
    attrs = {**SAME, "ksize": [1, 3, 2, 1]}
    yield op("MaxPoolWithArgmax", values(2, 4, 5, 2), include_batch_in_index=True, **attrs)

    def backward(x, grad):
        return raw.MaxPoolGradWithArgmax(x, grad, raw.MaxPoolWithArgmax(x, **attrs).argmax, **attrs)

    yield through(backward, values(2, 4, 5, 2), values(2, 2, 2, 2))


def average_pooling():
    for name, x, y, attrs in (
        ("AvgPool", [2, 4, 5, 2], (2, 2, 2, 2), {**SAME, "ksize": [1, 3, 3, 1]}),
        ("AvgPool", [2, 2, 5, 4], (2, 2, 2, 3), {**CHANNELS_FIRST, "ksize": [1, 1, 3, 2]}),
        ("AvgPool3D", [1, 4, 3, 3, 2], (1, 2, 3, 2, 2), {**VOLUME, "ksize": [1, 3, 2, 1, 1]}),
    ):
        yield op(name, values(*x), **attrs)
        yield op(f"{name}Grad", x, values(*y), **attrs)


def patches():
    yield op("Dilation2D", values(2, 4, 5, 2), values(3, 2, 2), rates=[1, 1, 2, 1], **SAME)
    yield op("ExtractImagePatches", values(2, 4, 5, 2), ksizes=[1, 3, 2, 1], rates=[1, 1, 2, 1], **SAME)
    yield op("ExtractVolumePatches", values(1, 4, 3, 3, 2), ksizes=[1, 3, 2, 1, 1], **VOLUME)


def fractional_pooling():
    attrs = {"pooling_ratio": [1.0, 1.6, 1.4, 1.0], "overlapping": True, "deterministic": True, "seed": 1}
    for name in ("FractionalMaxPool", "FractionalAvgPool"):
        yield op(name, values(1, 5, 3, 2), pseudo_random=True, **attrs)
