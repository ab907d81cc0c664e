"""The programs of composites.py, for both sides. In TensorFlow's Python: `composite_programs.py FOLDER NUMBER...`.

A program takes images [batch, height, width, channels], of which all but the channels vary from run to run. It is a
chain of exact steps, whose result must have TensorFlow's bits; then, in most programs, an op that sums or approximates;
then perhaps a step that a compiler would fuse into that op. There the reference is the same op in float64, and each
element has a bound of its own: so many roundings of the sum of its terms' sizes.
"""

import os
import pickle
import random
import sys
from pathlib import Path

import numpy as np

ROUNDING = 2.0**-24
MOST_ROUNDINGS = 168  # That is 1e-5, which docs/accuracy.md promises for a sum of any length.
CONSTANTS = (0.0, 1.0, -1.0, 2.0, 0.5, 0.1, 3.0, 1 / 255, 127.5, 1e-3, 1e4, -1e9)
DATA = {
    "ordinary": lambda x, chance: x,
    "zeros": lambda x, chance: np.where(chance < 0.9, 0, x),
    "masks": lambda x, chance: chance < 0.05,
    "pixels": lambda x, chance: np.minimum(np.floor(chance * 300), 255),
    "large mean": lambda x, chance: x + 1e4,
    "equal": lambda x, chance: np.full_like(x, 0.1),
    "sentinels": lambda x, chance: np.where(chance < 0.02, -1e9, x),
    "not finite": lambda x, chance: np.select([chance < 0.005, chance < 0.01, chance < 0.2], [np.nan, np.inf, 0], x),
}


def unsigned_zeros(x):
    """Which of two zeros is the larger depends, in TensorFlow, on an element's place in its vector."""
    return x + 0.0


EXACT_STEPS = {
    "x * a + b": lambda tf, x, y, a, b: x * a + b,
    "b - x * a": lambda tf, x, y, a, b: b - x * a,
    "x * y - y * y": lambda tf, x, y, a, b: x * y - y * y,
    "x + y": lambda tf, x, y, a, b: x + y,
    "x - y": lambda tf, x, y, a, b: x - y,
    "x + a - a": lambda tf, x, y, a, b: x + a - a,
    "x * a * b": lambda tf, x, y, a, b: x * a * b,
    "x / a": lambda tf, x, y, a, b: x / a,
    "x / y": lambda tf, x, y, a, b: x / y,
    "-x": lambda tf, x, y, a, b: -x,
    "div_no_nan": lambda tf, x, y, a, b: unsigned_zeros(tf.div_no_nan(x, y)),
    "squared_difference": lambda tf, x, y, a, b: tf.squared_difference(x, y),
    "sqrt": lambda tf, x, y, a, b: tf.sqrt(tf.abs(x)),
    "floor": lambda tf, x, y, a, b: tf.floor(x * a + b),
    "where": lambda tf, x, y, a, b: tf.where_v2(x > a, y, b),
    "mask": lambda tf, x, y, a, b: x * tf.cast(tf.not_equal(y, 0), tf.float32),
    "relu": lambda tf, x, y, a, b: unsigned_zeros(tf.nn.relu(x)),
    "maximum": lambda tf, x, y, a, b: unsigned_zeros(tf.maximum(x, y)),
    "through float16": lambda tf, x, y, a, b: tf.cast(tf.cast(x, tf.float16) * 0.1 + 1, tf.float32),
    "minus the largest": lambda tf, x, y, a, b: x - unsigned_zeros(tf.reduce_max(y, 3, keepdims=True)),
    "reverse": lambda tf, x, y, a, b: tf.reverse(x, [1, 3]),
    "shift": lambda tf, x, y, a, b: tf.pad(x[:, 1:], [[0, 0], [0, 1], [0, 0], [0, 0]]),
    "concat": lambda tf, x, y, a, b: tf.concat([x[:, :, 2:], y[:, :, :2]], 2),
    "transpose": lambda tf, x, y, a, b: tf.reshape(tf.transpose(x, [0, 2, 1, 3]), tf.shape(x)),
    "loop": lambda tf, x, y, a, b: tf.while_loop(lambda i, _: i < 3, lambda i, z: (i + 1, z * 0.1 + y), [0, x])[1],
}
LAST_STEPS = {  # None makes an error larger, but by its own rounding.
    "nothing": lambda tf, x: x,
    "relu": lambda tf, x: tf.nn.relu(x),
    "bias": lambda tf, x: x + 0.25,
    "abs": lambda tf, x: tf.abs(x),
}


class Program:
    def __init__(self, tf, number):
        self.tf, self.choices, self.numbers = tf, random.Random(number), np.random.default_rng(number)
        self.notes, self.channels = [], self.choices.choice([1, 3, 4, 16, 19, 32])
        self.inputs = [tf.placeholder(tf.float32, [None, None, None, self.channels]) for _ in range(2)]
        kinds = [DATA[self.pick(*DATA)] for _ in self.inputs]
        small = [[self.choices.randint(1, 3) + k, *(self.choices.randint(5, 9) + k for _ in "hw")] for k in (0, 3, 6)]
        self.runs = [self.feeds(kinds, shape) for shape in (*small, [2, 61, 47], small[0], [1, 5, 5])]
        values = list(self.inputs)
        for _ in range(self.choices.randint(0, 3) if number % 3 else 6):
            step, a, b = EXACT_STEPS[self.pick(*EXACT_STEPS)], self.pick(*CONSTANTS), self.pick(*CONSTANTS)
            y = step(tf, values[-1], self.choices.choice(values), a, b)
            values.append(tf.reshape(y, tf.concat([tf.shape(y)[:3], [self.channels]], 0)))
        self.result, self.make_reference = values[-1], None
        if number % 3:
            self.add_inexact(values[-1], self.choices.choice(values))

    def pick(self, *options):
        self.notes.append(chosen := self.choices.choice(options))
        return chosen

    def feeds(self, kinds, shape):
        shape = [*shape, self.channels]
        values = (kind(self.numbers.normal(size=shape), self.numbers.random(shape)) for kind in kinds)
        return dict(zip(self.inputs, map(np.float32, values)))

    def weights(self, *shape):
        return np.float32(self.numbers.normal(size=shape) * (self.numbers.random(shape) < 0.8))

    def add_inexact(self, x, y):
        tf, make = self.tf, INEXACT[self.pick(*INEXACT)]
        (self.result, reference), last = make(self, tf, x, y), LAST_STEPS[self.pick(*LAST_STEPS)]
        self.result = last(tf, self.result)

        def make_reference():
            value, size, roundings = reference()
            bound = ROUNDING * (roundings * size + tf.abs(last(tf, value)))
            return last(tf, value), tf.where_v2(size < 1e37, bound, np.float64(np.inf))

        self.make_reference = make_reference

    def double(self, x):
        return self.tf.cast(x, self.tf.float64)

    def sum_of_products(self, function, *operands, terms=MOST_ROUNDINGS):
        """For a function that is linear in each operand, their sizes give the sum of the terms' sizes."""

        def reference():
            wide = list(map(self.double, operands))
            return function(*wide), function(*map(self.tf.abs, wide)), min(terms + 2, MOST_ROUNDINGS)

        return function(*map(self.tf.convert_to_tensor, operands)), reference


def reduction(p, tf, x, y):
    reduce, axes = getattr(tf, p.pick("reduce_sum", "reduce_mean")), p.pick([3], [0], [1, 2], [0, 1, 2], [0, 1, 2, 3])
    return p.sum_of_products(lambda x: reduce(x, axes), x, terms=p.channels if axes == [3] else MOST_ROUNDINGS)


def running_sum(p, tf, x, y):
    axis, exclusive = p.pick(1, 2, 3), p.pick(False, True)
    return p.sum_of_products(lambda x: tf.cumsum(x, axis, exclusive), x, terms=61)


def dense(p, tf, x, y):
    weights = p.weights(p.channels, p.pick(1, 10, 64))
    return p.sum_of_products(tf.matmul, tf.reshape(x, [-1, p.channels]), weights, terms=p.channels)


def deep_product(p, tf, x, y):
    rows = (tf.reshape(z, [-1, p.channels]) for z in (x, y))
    return p.sum_of_products(lambda x, y: tf.matmul(x, y, transpose_a=True), *rows)


def _window(p):
    stride = p.pick(1, 1, 2, 3)
    return p.pick(1, 2, 3, 3, 5), [1, stride, stride, 1], p.pick("SAME", "VALID")


def convolution(p, tf, x, y):
    size, strides, padding = _window(p)
    weights = p.weights(size, size, p.channels, p.pick(1, 8, 32))
    return p.sum_of_products(lambda x, w: tf.nn.conv2d(x, w, strides, padding), x, weights, terms=weights[..., 0].size)


def depthwise_convolution(p, tf, x, y):
    size, strides, padding = _window(p)
    weights = p.weights(size, size, p.channels, p.pick(1, 2))
    return p.sum_of_products(lambda x, w: tf.nn.depthwise_conv2d(x, w, strides, padding), x, weights, terms=size**2)


def transposed_convolution(p, tf, x, y):
    (size, strides, _), filters = _window(p), p.pick(1, 3, 16)
    shape, weights = (
        tf.concat([tf.shape(x)[:3] * strides[:3], [filters]], 0),
        p.weights(size, size, filters, p.channels),
    )
    terms = size**2 * p.channels
    return p.sum_of_products(lambda x, w: tf.nn.conv2d_transpose(x, w, shape, strides), x, weights, terms=terms)


def filter_gradient(p, tf, x, y):
    """Without padding, of which TensorFlow multiplies the zeros by what may be infinite."""
    size = p.pick(1, 2, 3)
    shape, y = [size, size, p.channels, p.channels], y[:, size - 1 :, size - 1 :]
    return p.sum_of_products(lambda x, y: tf.nn.conv2d_backprop_filter(x, shape, y, [1] * 4, "VALID"), x, y)


def average_pool(p, tf, x, y):
    size, strides, padding = _window(p)
    return p.sum_of_products(lambda x: tf.nn.avg_pool(x, [1, size, size, 1], strides, padding), x, terms=size**2)


def segment_sum(p, tf, x, y):
    ids = tf.range(tf.shape(x)[1]) % 3
    return p.sum_of_products(lambda x: tf.unsorted_segment_sum(x, ids, 4), tf.transpose(x, [1, 0, 2, 3]), terms=21)


def variance(p, tf, x, y):
    """An error in the mean adds its square."""
    axes = p.pick([3], [1, 2], [0, 1, 2])

    def reference():
        value, size = tf.nn.moments(p.double(x), axes)[1], tf.reduce_mean(tf.abs(p.double(x)), axes)
        return value, value + MOST_ROUNDINGS * ROUNDING * size**2, MOST_ROUNDINGS

    return tf.nn.moments(x, axes)[1], reference


def batch_norm(p, tf, x, y):
    """For inference, about the first pixel. A large mean is subtracted before anything is rounded."""
    scale, offset, spread = p.weights(p.channels), p.weights(p.channels), np.abs(p.weights(p.channels))
    mean = x[0, 0, 0]

    def reference():
        scaled = (p.double(x) - p.double(mean)) * (scale / np.sqrt(np.float64(spread) + 1e-3))
        return scaled + offset, tf.abs(scaled) + np.abs(offset), 12

    return tf.nn.fused_batch_norm(x, scale, offset, mean, spread, 1e-3, is_training=False)[0], reference


def softmax(p, tf, x, y):
    def reference():
        value = tf.nn.softmax(p.double(x))  # The rounding of a logit's distance from the largest is magnified.
        return value, value * (1 - tf.log(value + 1e-300)), 16 + p.channels

    return tf.nn.softmax(x), reference


def function(p, tf, x, y):
    apply = getattr(tf, p.pick("exp", "tanh", "sigmoid", "log1p", "expm1", "sin", "erf"))
    return apply(x), lambda: (apply(p.double(x)), tf.abs(apply(p.double(x))), 8)  # That is 4 ulp.


_SUMS = (reduction, running_sum, dense, deep_product, average_pool, segment_sum)
_CONVOLUTIONS = (convolution, depthwise_convolution, transposed_convolution, filter_gradient)
INEXACT = {make.__name__: make for make in (*_SUMS, *_CONVOLUTIONS, variance, batch_norm, softmax, function)}


def answer_with_tensorflow(folder, *numbers):
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow.compat.v1 as tf

    config = tf.ConfigProto(intra_op_parallelism_threads=1)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    for number in numbers:
        with tf.Graph().as_default(), tf.Session(config=config) as session:
            program = Program(tf, int(number))
            fetches = [program.result, program.make_reference() if program.make_reference else ()]
            Path(folder, number).write_bytes(pickle.dumps([session.run(fetches, feeds) for feeds in program.runs]))


if __name__ == "__main__":
    answer_with_tensorflow(*sys.argv[1:])
