"""Activations, biases, softmax and dropout."""

from collections.abc import Callable
from numbers import Real
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, either, wrap
from tflower.v1.ops.arrays import concat, move_axis, shape
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.products import matmul
from tflower.v1.ops.random import random_uniform

relu, relu6, elu, selu, softplus, softsign = (
    wrap(op_type, "features") for op_type in ("Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign")
)
top_k = wrap("TopKV2", "input", k=1, sorted=True, index_type=None)


def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    with name_scope(name, "LeakyRelu", [features, alpha]) as scope:
        x = convert_to_tensor(features, name="features")
        x = cast(x, dtypes.float32) if x.dtype.is_integer else x
        if isinstance(alpha, Real):
            return apply("LeakyRelu", x, alpha=alpha, name=scope)
        return apply("SelectV2", x > 0, x, x * alpha, name=scope)


def crelu(features: Any, name: str | None = None, axis: int = -1) -> Tensor:
    with name_scope(name, "CRelu", [features]) as scope:
        x = convert_to_tensor(features, name="features")
        return apply("Relu", concat([x, -x], axis), name=scope)


def swish(features: Any, beta: Any = 1.0) -> Tensor:
    with name_scope("swish", values=[features]):
        x = convert_to_tensor(features, name="features")
        return x * apply("Sigmoid", x * beta)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    if data_format is not None and not (data_format.startswith("N") and "C" in (data_format[1:2], data_format[-1])):
        raise ValueError(f"`data_format` must be of the form N...C or NC..., but is {data_format!r}")
    is_first = data_format is not None and data_format.startswith("NC")
    return apply("BiasAdd", value, bias, data_format="NCHW" if is_first else "NHWC", name=name)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(matmul(x, weights), biases, name=scope)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return apply("Relu", bias_add(matmul(x, weights), biases), name=scope)


def _along_an_axis(op_type: str) -> Callable[..., Tensor]:
    def normalized(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
        axis = either(axis=axis, dim=dim)
        if axis is None or axis == -1:
            return apply(op_type, logits, name=name)
        with name_scope(name, op_type, [logits]) as scope:
            logits = convert_to_tensor(logits, name="logits")
            result = apply("Identity", move_axis(apply(op_type, move_axis(logits, axis, -1)), -1, axis), name=scope)
            result.set_shape(logits.shape)
            return result

    return normalized


softmax, log_softmax = map(_along_an_axis, ("Softmax", "LogSoftmax"))


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Zeroes elements at random, and scales the others so that the expected value stays."""
    if either(keep_prob=keep_prob, rate=rate) is None:
        raise ValueError("dropout needs `rate` or `keep_prob`")
    with name_scope(name, "dropout", [x, keep_prob, rate]) as scope:
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(f"dropout needs a floating point tensor, but got {x.dtype.name}")
        rate = 1.0 - keep_prob if rate is None else rate
        if isinstance(rate, int | float) and not 0 <= rate < 1:
            raise ValueError(f"The rate must be in [0, 1), and so keep_prob in (0, 1], but the rate is {rate:g}")
        if isinstance(rate, int | float) and rate == 0:
            return apply("Identity", x, name=scope)
        rate, sizes = convert_to_tensor(rate, x.dtype, "rate"), shape(x)
        if rate.static_shape is None:  # A bare placeholder must not hide the result's shape.
            rate = apply("Reshape", rate, shape(0))
        if isinstance(noise_shape, list | tuple):
            noise_shape = [sizes[axis] if size is None else size for axis, size in enumerate(noise_shape)]
        noise = random_uniform(sizes if noise_shape is None else noise_shape, dtype=x.dtype, seed=seed)
        return apply("SelectV2", noise >= rate, x * (1 / (1 - rate)), 0, name=scope)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    return apply("InTopKV2", predictions, targets, k, name=name or "in_top_k")
