"""Activations, biases, softmax, losses and normalisation."""

import numpy as np
from notation import FLOATS, SHAPES, array, case, f16, f32, f64, fails, grid, i32, i64, op, specials, values

ACTIVATIONS = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")


def activations():
    for name in ACTIVATIONS:
        for dtype in FLOATS:
            yield op(name, values(37, dtype, -8, 8))
            yield op(f"{name}Grad", values(37, dtype), values(37, dtype, -8, 8))
        yield op(name, specials())
        yield op(f"{name}Grad", values(10), specials()[1:])
        yield op(name, values((2, 0)))
        yield fails(op(f"{name}Grad", values(3), values(4)))
    yield op("Relu", values(9, i32))
    yield op("Relu6", values(9, i64))
    yield op("LeakyRelu", values(9), alpha=1.5)
    yield op("LeakyReluGrad", values(9), values(9), alpha=-0.5)


def biases():
    for shape in ((3, 5), (2, 5, 5), (2, 5, 3, 5), (0, 5), (1, 5, 2, 3, 5)):
        for data_format in ("NHWC", "NCHW"):
            yield op("BiasAdd", values(shape), values(5), data_format=data_format)
            yield op("BiasAddGrad", values(shape), data_format=data_format)
    yield op("BiasAddV1", values((2, 3), i32), values(3, i32))
    yield fails(op("BiasAdd", values((2, 3)), values(1)))


def softmax():
    for name in ("Softmax", "LogSoftmax"):
        for dtype in FLOATS:
            yield op(name, values((3, 19), dtype))
        for shape in SHAPES[1:]:
            yield op(name, values(shape, f32, -200, 200))
        yield op(name, array([[-np.inf, 0, 1], [np.nan, 0, 1], [np.inf, 0, 1]]))
        yield fails(op(name, 1.0))


def losses():
    for dtype in (f32, f64, f16):
        yield op("SoftmaxCrossEntropyWithLogits", values((4, 11), dtype), values((4, 11), dtype, 0, 0.2))
        yield op("SparseSoftmaxCrossEntropyWithLogits", values((4, 11), dtype), values(4, i32, 0, 11))
        yield op("L2Loss", values((4, 11), dtype))
    yield op("SoftmaxCrossEntropyWithLogits", values((4, 3), f32, -300, 300), values((1, 3), f32, 0, 1))
    yield op("SoftmaxCrossEntropyWithLogits", values((0, 3)), values((0, 3)))
    yield op("SparseSoftmaxCrossEntropyWithLogits", array([[-np.inf, 0, 1]]), array([2], i64))
    yield op("L2Loss", values(0))
    yield fails(op("SoftmaxCrossEntropyWithLogits", values((4, 3)), values((4, 2))))
    yield fails(op("SparseSoftmaxCrossEntropyWithLogits", values((2, 3)), [0, 3]))
    yield fails(op("SparseSoftmaxCrossEntropyWithLogits", values((2, 3)), [0]))


def in_top_k():
    scores = array([[1, 2, 2, 3], [4, 3, 2, 1], [np.nan, 1, 2, 3], [1, 2, 3, 4], [np.inf, 1, 2, 3]])
    for k in (0, 1, 2, 5):
        yield op("InTopK", scores, [1, 1, 3, 4, 0], k=k)
        yield op("InTopKV2", scores, array([2, 0, 0, -1, 3], i64), array(k, i64))


def _statistics(dtype=f32):
    return values(5, dtype), values(5, dtype), values(5, dtype), values(5, dtype, 0.5, 2)


def batch_norm():
    for attrs in grid(is_training=(True, False), data_format=("NHWC", "NCHW"), exponential_avg_factor=(1.0, 0.25)):
        for name, dtype in (("FusedBatchNorm", f32), ("FusedBatchNormV2", f16), ("FusedBatchNormV3", f32)):
            node = op(name, values((2, 5, 3, 5), dtype), *_statistics(), epsilon=0.01, **attrs)
            yield case(*(node[i] for i in range(5 if attrs["is_training"] else 3)))
    none = values(0)
    yield op("FusedBatchNorm", values((1, 1, 1, 5)), values(5), values(5), none, none)
    empty = op("FusedBatchNorm", values((0, 2, 2, 5)), values(5), values(5), none, none)
    yield case(empty[0], empty[1], empty[2])
    for data_format in ("NDHWC", "NCDHW"):
        yield case(op("FusedBatchNormV3", values((2, 5, 3, 2, 5)), *_statistics(), data_format=data_format)[0])
    yield fails(op("FusedBatchNorm", values((1, 2, 2, 4)), *_statistics(), is_training=False))


def batch_norm_gradients():
    for attrs in ({}, {"is_training": False}, {"data_format": "NCHW"}):
        for version, dtype, spare in (("", f32, []), ("V2", f16, []), ("V3", f32, [values()])):
            x, gradient = values((2, 2, 5, 3, 5), dtype)
            node = op(f"FusedBatchNormGrad{version}", gradient, x, *_statistics()[1:], *spare, **attrs)
            yield case(node[0], node[1], node[2])


def global_batch_norm():
    for attrs in grid(variance_epsilon=(0.01,), scale_after_normalization=(False, True)):
        (x, gradient), (offset, scale, mean, variance) = values((2, 2, 3, 2, 5)), _statistics()
        yield op("BatchNormWithGlobalNormalization", x, mean, variance, offset, scale, **attrs)
        yield op("BatchNormWithGlobalNormalizationGrad", x, mean, variance, scale, gradient, **attrs)


def local_response():
    for attrs in [{}, *grid(depth_radius=(0, 2), bias=(2.0,), alpha=(0.3,), beta=(0.75, 1.0, 0.3))]:
        x = values((2, 1, 3, 7))
        y = op("LRN", x, **attrs)
        yield case(y, op("LRNGrad", values(x.shape), x, y, **attrs))
