"""Convolution, pooling and the other ops on sliding windows."""

import numpy as np
from notation import array, bf16, case, f16, f32, f64, fails, grid, i32, i64, means, op, shape, u8, values

EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 3, 0, 1, 2, 0, 0)}
PADDINGS = ({"padding": "SAME"}, {"padding": "VALID"})


def _around(*sizes):
    return (1, *sizes, 1)


def _eighths(x):
    """No sum of products of these is rounded, in any order, so a convolution of them must give TensorFlow's bits."""
    return np.round(x * 8) / 8


def _convolution(name, x, filter, by_sizes="", **attrs):
    """The op and its gradients, for which its own result stands in as the incoming one."""
    x, filter = _eighths(x), _eighths(filter)
    y = op(name, x, filter, **attrs)
    steps = [
        op(f"{name}BackpropInput{by_sizes}", list(x.shape), filter, y, **attrs),
        op(f"{name}BackpropFilter{by_sizes}", x, list(filter.shape), y, **attrs),
    ]
    return case(y, *steps, rtol=0, atol=0)


def convolution_2d():
    for padding in (*PADDINGS, EXPLICIT):
        for size, strides in (((3, 3), (1, 1)), ((3, 2), (2, 2)), ((1, 1), (1, 1)), ((1, 1), (2, 3)), ((5, 2), (2, 3))):
            yield _convolution(
                "Conv2D", values((2, 9, 8, 3)), values((*size, 3, 5)), strides=_around(*strides), **padding
            )
        for strides in ((1, 1), (2, 1)):
            attrs = {"strides": _around(*strides), "dilations": _around(2, 3), **padding}
            yield op("Conv2D", values((2, 9, 8, 3)), values((3, 2, 3, 5)), **attrs)
    same = {"strides": _around(2, 1), "padding": "SAME"}
    yield _convolution("Conv2D", values((1, 4, 5, 2), f64), values((3, 7, 2, 3), f64), **same)
    yield _convolution("Conv2D", values((0, 4, 5, 2)), values((3, 3, 2, 3)), **same)
    for dtype in (f16, bf16, i32):
        yield op("Conv2D", values((1, 4, 5, 2), dtype), values((2, 2, 2, 3), dtype), **same)
    for inputs, outputs in ((2, 9), (1, 6), (1, 12)):
        yield op("Conv2D", values((2, 5, 4, 6)), values((3, 2, inputs, outputs)), **same)
    yield op("Conv2DBackpropInput", [4, 5], values((3, 3, 2, 3)), values((2, 2, 5, 3)), **same)
    x, filter, gradient = values((2, 4, 5, 2)), values((3, 3, 2, 3)), values((2, 2, 5, 3))
    for name, by_sizes in (("Input", (list(x.shape), filter)), ("Filter", (x, list(filter.shape)))):
        expected = op(f"Conv2DBackprop{name}", *by_sizes, gradient, **same)
        yield means(op(f"Conv2DBackprop{name}V2", x, filter, gradient, **same), expected)
    yield op("Conv", values((2, 3, 4, 5, 2)), values((3, 3, 2, 3)), batch_dims=2, **same)


def bad_convolutions():
    x, filter, valid = values((1, 4, 4, 3)), values((2, 2, 3, 4)), {"strides": _around(1, 1), "padding": "VALID"}
    yield fails(op("Conv2D", x, values((2, 2, 2, 4)), **valid))
    yield fails(op("Conv2D", x, values((7, 2, 3, 4)), **valid))
    yield fails(op("Conv2D", x, filter, strides=_around(0, 1), padding="SAME"))
    yield fails(op("Conv2D", x, filter, strides=(2, 1, 1, 1), padding="SAME"), same_error=False)
    yield fails(op("Conv2DBackpropInput", [1, 4, 4, 3], filter, values((1, 4, 4, 4)), **valid))
    yield fails(op("Conv2DBackpropInput", [1, -4, 4, 3], filter, values((1, 3, 3, 4)), **valid))
    yield fails(op("Conv2DBackpropFilter", x, [2, 2, 3, 5], values((1, 3, 3, 4)), **valid))
    yield fails(op("DepthwiseConv2dNative", x, values((2, 2, 2, 1)), **valid))


def convolution_3d():
    for padding in PADDINGS:
        for strides in ((1, 1, 1), (2, 1, 3)):
            x, filter = values((2, 5, 4, 6, 2)), values((3, 1, 2, 2, 3))
            attrs = {"strides": _around(*strides), **padding}
            yield _convolution("Conv3D", x, filter, "V2", **attrs)
    x, filter = _eighths(x), _eighths(filter)
    y = op("Conv3D", x, filter, **attrs)
    yield case(*(op(f"Conv3DBackprop{part}", x, filter, y, **attrs) for part in ("Input", "Filter")), rtol=0, atol=0)


def depthwise():
    for padding in (*PADDINGS, EXPLICIT):
        for size, stride, multiplier in ((3, 1, 1), (3, 2, 1), (2, 3, 2), (1, 1, 3)):
            x, filter = values((2, 7, 8, 3)), values((size, size, 3, multiplier))
            yield _convolution("DepthwiseConv2dNative", x, filter, strides=_around(stride, stride), **padding)
    yield op(
        "DepthwiseConv2dNative",
        values((1, 3, 3, 2), f16),
        values((2, 2, 2, 1), f16),
        strides=_around(1, 1),
        **PADDINGS[0],
    )


def _pools(*windows):
    return [{"ksize": _around(*k), "strides": _around(*s), **padding} for k, s in windows for padding in PADDINGS]


POOLS = _pools(((2, 2), (2, 2)), ((3, 3), (2, 2)), ((3, 2), (1, 1)), ((1, 2), (3, 3)), ((7, 6), (1, 1)))


def max_pooling():
    for attrs in POOLS:
        for x in (values((2, 7, 6, 3)), values((1, 7, 6, 2), i32, -2, 1).astype(np.float32)):
            y = op("MaxPool", x, **attrs)
            yield case(y, op("MaxPoolGrad", x, y, y, **attrs), op("MaxPoolGradGrad", x, y, values(x.shape), **attrs))
    x, attrs = values((2, 7, 6, 3)), {**POOLS[2], **EXPLICIT, "ksize": _around(4, 3)}
    y = op("MaxPool", x, **attrs)
    yield case(y, op("MaxPoolGrad", x, y, y, **attrs))
    window = [1, 3, 2, 1], [1, 2, 1, 1]
    y = op("MaxPoolV2", x, *window, padding="SAME")
    first, second = (
        op(name, x, y, g, *window, padding="SAME") for name, g in (("MaxPoolGradV2", y), ("MaxPoolGradGradV2", x))
    )
    yield case(y, first, second)
    for dtype in (f64, f16, i32, u8):
        yield op("MaxPool", values((1, 5, 5, 2), dtype), **POOLS[2])
    yield op("MaxPool", values((0, 5, 5, 2)), **POOLS[2])
    yield op("MaxPool", values((1, 2, 2, 6)), ksize=(1, 1, 1, 3), strides=(1, 1, 1, 3), padding="VALID")
    yield fails(op("MaxPool", x, ksize=_around(0, 1), strides=_around(1, 1), padding="SAME"))


def max_pooling_with_argmax():
    for attrs in POOLS[:6]:
        for include in (False, True):
            x, attrs = values((2, 7, 6, 3)), {**attrs, "include_batch_in_index": include}
            y = op("MaxPoolWithArgmax", x, **attrs)
            yield case(y, op("MaxPoolGradWithArgmax", x, y[0], y[1], **attrs))
            pool, gradient = {key: attrs[key] for key in POOLS[0]}, values(x.shape)
            ours = op("MaxPoolGradGradWithArgmax", x, gradient, y[1], **attrs)
            yield means(ours, op("MaxPoolGradGrad", x, y, gradient, **pool))


def average_pooling():
    for attrs in POOLS:
        y = op("AvgPool", values((2, 7, 6, 3)), **attrs)
        yield case(y, op("AvgPoolGrad", [2, 7, 6, 3], y, **attrs))
    for dtype in (f64, f16):
        yield op("AvgPool", values((1, 5, 5, 2), dtype), **POOLS[2])
    yield fails(op("AvgPoolGrad", [2, 7, 6, 3], values((2, 9, 9, 3)), **POOLS[0]))


def pooling_3d():
    for attrs in _pools(((2, 2, 2), (2, 2, 2)), ((3, 1, 2), (2, 2, 1))):
        for x in (values((2, 5, 4, 3, 2)), values((1, 5, 4, 3, 2), i32, 1, 3).astype(np.float32)):
            y, mean = op("MaxPool3D", x, **attrs), op("AvgPool3D", x, **attrs)
            yield case(
                y, op("MaxPool3DGrad", x, y, mean, **attrs), op("MaxPool3DGradGrad", x, y, values(x.shape), **attrs)
            )
            yield case(mean, op("AvgPool3DGrad", list(x.shape), y, **attrs))


SPACINGS = grid(strides=(_around(1, 1), _around(2, 3)), rates=(_around(1, 1), _around(2, 1)), padding=("SAME", "VALID"))


def dilation():
    for attrs in SPACINGS:
        for dtype in (f32, i32):
            x, filter = values((2, 7, 6, 3), dtype), values((3, 2, 3), dtype)
            y = op("Dilation2D", x, filter, **attrs)
            yield case(y, *(op(f"Dilation2DBackprop{part}", x, filter, y, **attrs) for part in ("Input", "Filter")))


def patches():
    for attrs in SPACINGS:
        yield op("ExtractImagePatches", values((2, 7, 6, 3), i64), ksizes=_around(3, 2), **attrs)
    for padding in PADDINGS:
        yield op(
            "ExtractVolumePatches",
            values((1, 4, 5, 3, 2)),
            ksizes=_around(2, 3, 1),
            strides=_around(1, 2, 2),
            **padding,
        )


def _ranked(x):
    """TensorFlow's shape function for the padded convolutions fails on an unknown rank."""
    return op("EnsureShape", x, shape=shape(*array(x).shape))


def padded_convolutions():
    """One image only: TensorFlow's kernel wrongly reuses rows of the first image for later ones."""
    x, filter, paddings = values((1, 5, 6, 3)), values((3, 2, 3, 4)), [[0, 0], [1, 2], [2, 0], [0, 0]]
    for attrs in grid(mode=("REFLECT", "SYMMETRIC"), strides=(_around(2, 1),), padding=("SAME", "VALID")):
        yield op("FusedPadConv2D", *map(_ranked, (x, paddings, filter)), **attrs)
        for align in (False, True):
            operands = map(_ranked, (x, [8, 7], paddings, filter))
            yield op("FusedResizeAndPadConv2D", *operands, resize_align_corners=align, **attrs)


def fused():
    a, b, bias = values((3, 5)), values((4, 5)), values(4)
    for activation in ((), ("Relu",), ("Relu6",), ("Elu",), ("LeakyRelu",), ("Tanh",), ("Sigmoid",)):
        yield op("_FusedMatMul", a, b, bias, transpose_b=True, fused_ops=("BiasAdd", *activation))
    for name, rank, channels in (("Conv2D", 2, 2), ("Conv3D", 3, 2), ("DepthwiseConv2dNative", 2, 6)):
        x, filter, bias = values((2, *[4] * rank, 3)), values((*[2] * rank, 3, 2)), values(channels)
        attrs = {"strides": _around(*[2] * rank), "padding": "SAME"}
        plain, residual = op(name, x, filter, **attrs), values((2, *[2] * rank, channels))
        ours = op(f"_Fused{name}", x, filter, bias, residual, fused_ops=("BiasAdd", "Add", "Relu"), **attrs)
        yield means(ours, op("Relu", op("AddV2", op("BiasAdd", plain, bias), residual)))
    statistics = values((4, 6), f32, 0.5, 2)
    ours = op(f"_Fused{name}", x, filter, *statistics, fused_ops=("FusedBatchNorm",), **attrs)
    yield means(ours, op("FusedBatchNorm", plain, *statistics, is_training=False)[0])


def channels_first():
    """TensorFlow has these kernels only for GPUs."""
    x, filter = values((2, 3, 7, 6)), values((3, 2, 3, 2))
    for name, operands, lists in (
        ("Conv2D", [filter], {"dilations": (1, 2), "explicit_paddings": (1, 0, 2, 1)}),
        ("DepthwiseConv2dNative", [filter], {}),
        ("MaxPool", [], {"ksize": (3, 2)}),
        ("AvgPool", [], {"ksize": (3, 2)}),
    ):
        padding = "EXPLICIT" if "explicit_paddings" in lists else "SAME"
        first, last = {"padding": padding, "data_format": "NCHW"}, {"padding": padding}
        for key, inner in {"strides": (2, 2), **lists}.items():
            outer = (0, 0) if key == "explicit_paddings" else (1,)
            first[key], last[key] = (*outer, *outer, *inner), (*outer, *inner, *outer)
        expected = op("Transpose", op(name, x.transpose(0, 2, 3, 1), *operands, **last), [0, 3, 1, 2])
        yield means(op(name, x, *operands, **first), expected)


def data_formats():
    for formats in ({}, {"src_format": "NCHW", "dst_format": "NHWC"}, {"src_format": "NHWC", "dst_format": "WHCN"}):
        yield op("DataFormatDimMap", [[-4, -1, 0], [1, 2, 3]], **formats)
        for size in (4, 2, (4, 2)):
            yield op("DataFormatVecPermute", values(size, i32), **formats)
    yield op("DataFormatVecPermute", array([1, 2, 3, 4, 5], i64), src_format="NDHWC", dst_format="NCDHW")
    yield fails(op("DataFormatVecPermute", [1, 2, 3]))
