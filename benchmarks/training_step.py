"""Times a training step of an MLP and of a convolutional network, beside TensorFlow's.

    python benchmarks/training_step.py --peers-python PYTHON

Both run this same file, in turns, from the same weights and data. TensorFlow has its default settings.
"""

import argparse
import importlib
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from processes import call_in

BATCH, CLASSES, SIDE = 64, 10, 28
WARM_UP_STEPS = 5


def layer(tf: Any, random: Generator, *shape: int) -> tuple[Any, Any]:
    weights = random.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape).astype(np.float32)
    return tf.Variable(weights), tf.Variable(np.zeros(shape[-1], np.float32))


def dense(tf: Any, random: Generator, x: Any, units: int) -> Any:
    weights, bias = layer(tf, random, int(x.shape[-1]), units)
    return tf.nn.bias_add(tf.matmul(x, weights), bias)


def mlp(tf: Any, random: Generator, images: Any) -> Any:
    x = tf.reshape(images, [BATCH, -1])
    for units in (256, 256):
        x = tf.nn.relu(dense(tf, random, x, units))
    return dense(tf, random, x, CLASSES)


def convolutional(tf: Any, random: Generator, x: Any) -> Any:
    for channels in (16, 32):
        weights, bias = layer(tf, random, 3, 3, int(x.shape[-1]), channels)
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights, [1, 1, 1, 1], "SAME"), bias))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    return dense(tf, random, tf.reshape(x, [BATCH, -1]), CLASSES)


def measure(tf: Any, network: Callable[..., Any], seconds: float) -> tuple[float, float]:
    """The median time of a step, and the loss after the steps that warm up."""
    random = np.random.default_rng(0)
    with tf.Graph().as_default(), tf.Session() as session:
        images, labels = tf.placeholder(tf.float32, [BATCH, SIDE, SIDE, 1]), tf.placeholder(tf.int64, [BATCH])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=network(tf, random, images))
        loss = tf.reduce_mean(losses)
        step = [loss, tf.train.AdamOptimizer(1e-4).minimize(loss)]
        feeds = {
            images: random.random((BATCH, SIDE, SIDE, 1), np.float32),
            labels: random.integers(CLASSES, size=BATCH),
        }
        session.run(tf.global_variables_initializer())
        warm_losses = [session.run(step, feeds)[0] for _ in range(WARM_UP_STEPS)]
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or not times:
            session.run(step, feeds)
            times.append(time.perf_counter() - start)
    return statistics.median(times), float(warm_losses[-1])


def measure_all(module: str, seconds: float) -> dict[str, tuple[float, float]]:
    tf = importlib.import_module(module)
    return {network.__name__: measure(tf, network, seconds) for network in (mlp, convolutional)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", metavar="PYTHON", required=True, help="an interpreter that has TensorFlow")
    parser.add_argument("--seconds", type=float, default=2, help="for each network, side and round")
    parser.add_argument("--rounds", type=int, default=3, help="the best one counts")
    options = parser.parse_args()
    sides = (sys.executable, "tflower.v1"), (options.peers_python, "tensorflow.compat.v1")
    rounds = [
        [call_in(python, measure_all, tf, options.seconds) for python, tf in sides] for _ in range(options.rounds)
    ]
    print(f"{'step':<14}{'tflower ms':>12}{'TensorFlow ms':>15}{'speed-up':>10}")
    for name in rounds[0][0]:
        (ours, our_loss), (theirs, their_loss) = (min(result[name] for result in side) for side in zip(*rounds))
        if not math.isclose(our_loss, their_loss, rel_tol=1e-3):
            sys.exit(f"{name}: the loss is {our_loss}, but TensorFlow's is {their_loss}")
        print(f"{name:<14}{ours * 1e3:>12.3f}{theirs * 1e3:>15.3f}{theirs / ours:>10.2f}")


if __name__ == "__main__":
    main()
