"""The graphs of the benchmark, with random weights. The kind of each says what bounds its speed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tflower.v1 as tf
from tflower.v1 import Tensor

Build = Callable[..., Tensor]


class Workload(NamedTuple):
    """`build` takes `Layers` and a float32 tensor of each of the `shapes`. `is_batch` frees their first size."""

    kind: str
    shapes: tuple[tuple[int, ...], ...]
    is_batch: bool
    build: Build


WORKLOADS: dict[str, Workload] = {}


def workload(kind: str, *shapes: tuple[int, ...], is_batch: bool = False) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        WORKLOADS[build.__name__] = Workload(kind, shapes, is_batch, build)
        return build

    return register


class Layers:
    """Draws the same weights every time, at a scale that keeps activations near 1."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)

    def weights(self, *shape: int) -> Tensor:
        return tf.constant(self._random.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[:-1])))

    def biased(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(x, self.weights(int(x.shape[-1])))

    def dense(self, x: Tensor, units: int) -> Tensor:
        return self.biased(tf.matmul(x, self.weights(int(x.shape[-1]), units)))

    def convolution(self, x: Tensor, size: int, channels: int, stride: int = 1) -> Tensor:
        filters = self.weights(size, size, int(x.shape[-1]), channels)
        return tf.nn.relu(self.biased(tf.nn.conv2d(x, filters, [1, stride, stride, 1], "SAME")))


def repeat(count: int, step: Callable[..., list[Tensor]], *start: Tensor) -> Any:
    """The state begins with a counter and its limit, because tf2onnx expects that of every `While`."""

    def body(index: Tensor, limit: Tensor, *state: Tensor) -> list[Tensor]:
        return [index + 1, limit, *step(index, *state)]

    return tf.while_loop(lambda index, limit, *_: index < limit, body, [0, count, *start])[2:]


@workload("latency", (1, 40))
def factorization_machine(layers: Layers, x: Tensor) -> Tensor:
    factors = layers.weights(40, 8)
    pairs = tf.reduce_sum(tf.square(x @ factors) - tf.square(x) @ tf.square(factors), 1, keepdims=True)
    return tf.sigmoid(layers.dense(x, 1) + 0.5 * pairs)


@workload("latency", (4, 17), is_batch=True)
def control_policy(layers: Layers, x: Tensor) -> Tensor:
    for units in (48, 48, 6):
        x = tf.tanh(layers.dense(x, units))
    return x


@workload("latency", (1, 12))
def gaussian_mixture(layers: Layers, x: Tensor) -> Tensor:
    distances = tf.reduce_sum(tf.square((x - layers.weights(20, 12)) * layers.weights(12)), 1)
    return tf.nn.softmax(tf.reshape(layers.weights(20) - 0.5 * distances, [1, 20]))


@workload("loop", (60, 2, 24))
def gru_60_steps(layers: Layers, sequence: Tensor) -> Tensor:
    def step(index: Tensor, state: Tensor) -> list[Tensor]:
        x = tf.gather(sequence, index)
        reset, keep = tf.split(tf.sigmoid(layers.dense(tf.concat([x, state], 1), 192)), 2, 1)
        candidate = tf.tanh(layers.dense(tf.concat([x, reset * state], 1), 96))
        return [keep * state + (1 - keep) * candidate]

    return repeat(60, step, tf.zeros([2, 96]))[0]


@workload("loop", (40, 56))
def sinkhorn_200_steps(_: Layers, costs: Tensor) -> Tensor:
    def step(_: Tensor, plan: Tensor) -> list[Tensor]:
        plan /= tf.reduce_sum(plan, 1, keepdims=True)
        return [plan / tf.reduce_sum(plan, 0, keepdims=True)]

    return repeat(200, step, tf.exp(-costs))[0]


@workload("memory", (1500, 1400), (1500, 1400), is_batch=True)
def swish_gate(layers: Layers, x: Tensor, gate: Tensor) -> Tensor:
    gate = layers.biased(gate)
    return x + gate * tf.sigmoid(gate) * tf.tanh(x)


@workload("memory", (6000, 384), (6000, 384), is_batch=True)
def residual_rms_norm(layers: Layers, x: Tensor, residual: Tensor) -> Tensor:
    x += residual
    return x * tf.rsqrt(tf.reduce_mean(tf.square(x), 1, keepdims=True) + 1e-6) * layers.weights(384)


@workload("memory", (8, 96, 96, 40), is_batch=True)
def instance_norm(layers: Layers, x: Tensor) -> Tensor:
    mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
    return tf.nn.relu((x - mean) * tf.rsqrt(variance + 1e-3) * layers.weights(40) + layers.weights(40))


@workload("compute", (700, 1200), (1200, 900))
def matmul_two_inputs(_: Layers, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@workload("compute", (12, 384, 48), (12, 384, 48), (12, 384, 48), is_batch=True)
def attention_12_heads(_: Layers, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) * 48**-0.5) @ values


@workload("compute", (4, 64, 64, 3), is_batch=True)
def vgg_8_layers(layers: Layers, x: Tensor) -> Tensor:
    for channels in (48, 96, 192, 384):
        x = layers.convolution(layers.convolution(x, 3, channels), 3, channels)
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    return layers.dense(tf.reshape(x, [-1, 4 * 4 * 384]), 100)


@workload("compute", (16, 80, 80, 1), is_batch=True)
def narrow_convolutions(layers: Layers, x: Tensor) -> Tensor:
    for size, channels, stride in [(5, 6, 1), (3, 12, 2), (3, 12, 1), (3, 20, 2), (1, 10, 1)]:
        x = layers.convolution(x, size, channels, stride)
    return x
