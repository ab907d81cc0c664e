"""Ordinary layers with random shapes and attributes, for cliffs.py. The same code runs on tflower and on TensorFlow."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

MOST_ELEMENTS = 3_000_000
MOST_MULTIPLICATIONS = 400_000_000


class TooLarge(Exception):
    """The sizes have to be drawn again."""


class Draw:
    """The choices, inputs and weights of one layer."""

    def __init__(self, tf: Any, choices: random.Random) -> None:
        self.tf, self.choices = tf, choices
        self.numbers = np.random.default_rng(choices.getrandbits(32))
        self.feeds: dict[Any, np.ndarray] = {}
        self.variables: dict[Any, np.ndarray] = {}
        self.notes: list[str] = []
        self.any_batch = choices.random() < 0.5

    def size(self, low: int, high: int) -> int:
        """Evenly spread over the orders of magnitude. Half are powers of two, as people choose them."""
        size = 2 ** self.choices.uniform(math.log2(low), math.log2(high))
        return min(max(2 ** round(math.log2(size)) if self.choices.random() < 0.5 else round(size), low), high)

    def pick(self, name: str, *options: Any) -> Any:
        chosen = self.choices.choice(options)
        self.notes.append(f"{name}={chosen}")
        return chosen

    def limit(self, multiplications: float = 0, elements: float = 0) -> None:
        if multiplications > MOST_MULTIPLICATIONS or elements > MOST_ELEMENTS:
            raise TooLarge

    def normal(self, *shape: int) -> np.ndarray:
        self.limit(elements=math.prod(shape))
        return self.numbers.standard_normal(shape, np.float32)

    def feed(self, name: str, value: np.ndarray) -> Any:
        self.notes.append(f"{name}{list(value.shape)}")
        tensor = self.tf.placeholder(value.dtype, [None if self.any_batch else len(value), *value.shape[1:]])
        self.feeds[tensor] = value
        return tensor

    def input(self, *shape: int) -> Any:
        return self.feed("x", self.normal(*shape))

    def weights(self, *shape: int) -> Any:
        self.notes.append(f"w{list(shape)}")
        value = self.normal(*shape) / np.float32(math.sqrt(math.prod(shape[:-1])))
        variable = self.tf.Variable(self.tf.placeholder(value.dtype, shape))
        self.variables[variable] = value
        return variable

    def activate(self, x: Any) -> Any:
        # Those with a kink are left out: there the gradients would differ wherever rounding changes a sign.
        name = self.pick("then", None, "tanh", "sigmoid", "elu", "softplus")
        return getattr(self.tf.nn, name)(x) if name else x

    def image(self, rank: int = 2) -> list[int]:
        sides = [self.size(4, {1: 2048, 2: 224, 3: 32}[rank]) for _ in range(rank)]
        return [self.size(1, 128), *(sides if self.choices.random() < 0.3 else sides[:1] * rank), self.size(1, 512)]

    def window(self, sides: list[int]) -> list[int]:
        """Mostly square, but also a row, a column, or as wide as the input."""
        sizes = [self.choices.choice([1, 2, 3, 3, 3, 4, 5, 7, 11, side]) for side in sides]
        return [min(size, side) for size, side in zip(sizes if self.choices.random() < 0.4 else sizes[:1] * 3, sides)]


def dense(tf: Any, d: Draw) -> Any:
    batch, depth, units = d.size(1, 4096), d.size(1, 8192), d.size(1, 8192)
    d.limit(batch * depth * units, batch * units)
    transposed = d.pick("transpose_b", False, False, True)
    weights = d.weights(units, depth) if transposed else d.weights(depth, units)
    return d.activate(tf.matmul(d.input(batch, depth), weights, transpose_b=transposed) + d.weights(units))


def _convolution(tf: Any, d: Draw, rank: int) -> Any:
    _, *sides, channels = shape = d.image(rank)
    window, filters, stride = d.window(sides), d.size(1, 512), d.pick("stride", 1, 1, 1, 2, 2, 3, 4)
    rate = d.pick("dilation", 1, 1, 1, 2, 4) if stride == 1 else 1
    fits = all((size - 1) * rate < side for size, side in zip(window, sides))
    padding = d.pick("padding", "SAME", "VALID" if fits else "SAME")
    reach = [side if padding == "SAME" else side - (size - 1) * rate for size, side in zip(window, sides)]
    outputs = shape[0] * math.prod(-(-side // stride) for side in reach) * filters
    d.limit(outputs * math.prod(window) * channels, outputs)
    x, weights = d.input(*shape), d.weights(*window, channels, filters)
    return d.activate(tf.nn.convolution(x, weights, padding, [stride] * rank, [rate] * rank) + d.weights(filters))


def conv1d(tf: Any, d: Draw) -> Any:
    return _convolution(tf, d, 1)


def conv2d(tf: Any, d: Draw) -> Any:
    return _convolution(tf, d, 2)


def conv3d(tf: Any, d: Draw) -> Any:
    return _convolution(tf, d, 3)


def depthwise(tf: Any, d: Draw) -> Any:
    _, *sides, channels = shape = d.image()
    window, multiplier, stride = d.window(sides), d.choices.choice([1, 1, 1, 2, 4]), d.pick("stride", 1, 1, 2)
    d.limit(8 * math.prod(shape + window) * multiplier, math.prod(shape) * multiplier)
    x, weights = d.input(*shape), d.weights(*window, channels, multiplier)
    y = tf.nn.depthwise_conv2d(x, weights, [1, stride, stride, 1], d.pick("padding", "SAME", "VALID"))
    if d.pick("separable", False, True):
        filters = d.size(8, 512)
        d.limit(math.prod(shape) * multiplier * filters, math.prod(shape[:-1]) * filters)
        y = tf.nn.conv2d(y, d.weights(1, 1, channels * multiplier, filters), [1, 1, 1, 1], "SAME")
    return d.activate(y)


def transposed_conv(tf: Any, d: Draw) -> Any:
    batch, height, width, channels = shape = d.image()
    size, filters, stride = d.choices.choice([2, 3, 4, 5, 8]), d.size(1, 256), d.pick("stride", 1, 2, 2, 4)
    result = [batch, height * stride, width * stride, filters]
    d.limit(math.prod(shape) * size**2 * filters, math.prod(result))
    x, weights = d.input(*shape), d.weights(size, size, filters, channels)
    return d.activate(tf.nn.conv2d_transpose(x, weights, result, [1, stride, stride, 1]))


def pooling(tf: Any, d: Draw) -> Any:
    shape = d.image(d.choices.choice([2, 2, 2, 3]))
    window = d.window(shape[1:-1])
    strides = d.pick("strides", [1] * len(window), [min(2, size) for size in window], window)
    d.notes.append(f"window={window}")
    d.limit(16 * math.prod(shape + window) / math.prod(strides))
    pool = getattr(tf.nn, d.pick("kind", "max_pool", "avg_pool") + ("3d" if len(window) == 3 else ""))
    return pool(d.input(*shape), [1, *window, 1], [1, *strides, 1], d.pick("padding", "SAME", "VALID"))


def normalization(tf: Any, d: Draw) -> Any:
    shape = d.image()
    x, kind = d.input(*shape), d.pick("kind", "fused", "batch", "layer", "instance", "lrn", "l2")
    if kind in ("lrn", "l2"):
        return tf.nn.lrn(x, 2, 2.0, 1e-2, 0.75) if kind == "lrn" else tf.nn.l2_normalize(x, -1, 1.0)
    scale, offset = d.weights(shape[-1]), d.weights(shape[-1])
    if kind == "fused":
        return d.activate(tf.nn.fused_batch_norm(x, scale, offset)[0])
    mean, variance = tf.nn.moments(x, {"batch": [0, 1, 2], "layer": [3], "instance": [1, 2]}[kind], keep_dims=True)
    return d.activate(tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-2))


def attention(tf: Any, d: Draw) -> Any:
    batch, length, heads, depth = d.size(1, 64), d.size(4, 1024), d.size(1, 16), d.size(8, 128)
    width = heads * depth
    d.limit(batch * length * width * (3 * width + 2 * length), batch * heads * length**2)
    x = tf.reshape(d.input(batch, length, width), [-1, width])
    parts = (tf.reshape(tf.matmul(x, d.weights(width, width)), [-1, length, heads, depth]) for _ in range(3))
    query, key, value = (tf.transpose(part, [0, 2, 1, 3]) for part in parts)
    scores = tf.matmul(query, key, transpose_b=True) * depth**-0.5
    if d.pick("causal", False, True):
        scores += np.triu(np.full((length, length), -1e9, np.float32), 1)
    return tf.reshape(tf.transpose(tf.matmul(tf.nn.softmax(scores), value), [0, 2, 1, 3]), [-1, length, width])


def embedding(tf: Any, d: Draw) -> Any:
    words, width, shape = d.size(16, 100_000), d.size(4, 1024), (d.size(1, 1024), d.size(1, 256))
    d.limit(elements=math.prod(shape) * width)
    rows = tf.nn.embedding_lookup(d.weights(words, width), d.feed("ids", d.numbers.integers(words, size=shape)))
    combiner = d.pick("combiner", None, "reduce_sum", "reduce_mean")
    return getattr(tf, combiner)(rows, 1) if combiner else rows


def recurrence(tf: Any, d: Draw) -> Any:
    kind, unrolled = d.pick("cell", "lstm", "gru", "tanh"), d.pick("unrolled", False, False, True)
    batch, steps, depth, units = d.size(1, 128), d.size(2, 8 if unrolled else 100), d.size(4, 512), d.size(8, 512)
    gates = {"lstm": 4, "gru": 3, "tanh": 1}[kind]
    d.limit(batch * steps * (depth + units) * units * gates)
    x = tf.transpose(d.input(batch, steps, depth), [1, 0, 2])
    w, u, bias = d.weights(depth, gates * units), d.weights(units, gates * units), d.weights(gates * units)

    def cell(state: Any, step: Any) -> Any:
        h, c = state
        new, old = tf.split(tf.matmul(step, w) + bias, gates, 1), tf.split(tf.matmul(h, u), gates, 1)
        opened = [tf.sigmoid(a + b) for a, b in zip(new[1:], old[1:])]
        if kind == "lstm":
            c = opened[0] * c + opened[1] * tf.tanh(new[0] + old[0])
            return opened[2] * tf.tanh(c), c
        if kind == "gru":
            return opened[0] * h + (1 - opened[0]) * tf.tanh(new[0] + opened[1] * old[0]), c
        return tf.tanh(new[0] + old[0]), c

    states = [(tf.zeros([tf.shape(x)[1], units]),) * 2]
    if not unrolled:
        return tf.scan(cell, x, states[0])[0]
    for step in tf.unstack(x):
        states.append(cell(states[-1], step))
    return tf.stack([h for h, _ in states[1:]])


def reduction(tf: Any, d: Draw) -> Any:
    rank = d.choices.randint(1, 4)
    x = d.input(*(d.size(2, 4096) for _ in range(rank)))
    kind = d.pick("kind", "reduce_sum", "reduce_mean", "reduce_max", "reduce_logsumexp", "cumsum")
    axes = sorted(d.choices.sample(range(rank), d.choices.randint(1, rank)))
    return getattr(tf, kind)(x, d.pick("axis", axes[0] if kind == "cumsum" else axes))


def classifier(tf: Any, d: Draw) -> Any:
    batch, classes = d.size(1, 4096), d.size(2, 50_000)
    logits, kind = d.input(batch, classes), d.pick("kind", "softmax", "log_softmax", "cross_entropy")
    if kind != "cross_entropy":
        return getattr(tf.nn, kind)(logits)
    labels = d.feed("labels", d.numbers.integers(classes, size=batch))
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def resizing(tf: Any, d: Draw) -> Any:
    shape, factor = d.image(), d.pick("factor", 0.5, 1.5, 2, 2, 4)
    d.limit(elements=math.prod(shape) * factor**2)
    resize = getattr(tf.image, d.pick("kind", "resize_bilinear", "resize_nearest_neighbor"))
    return resize(d.input(*shape), [int(side * factor) for side in shape[1:3]])


_CONVOLUTIONS = (conv1d, conv2d, conv3d, depthwise, transposed_conv)
_OTHERS = (dense, pooling, normalization, attention, embedding, recurrence, reduction, classifier, resizing)
LAYERS: dict[str, Callable[[Any, Draw], Any]] = {layer.__name__: layer for layer in _CONVOLUTIONS + _OTHERS}
