"""Prints what `Session.run`, a `jit` call and changing batch sizes cost, each beside its yardstick.

python benchmarks/session_overhead.py [--peers-python PYTHON_WITH_TENSORFLOW]
"""

import argparse
import importlib
import os
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from processes import call_in

BATCH_SIZES = range(1, 201)


def microseconds(statement: str, **names: Any) -> float:
    timer = timeit.Timer(statement, globals=names)
    timer.timeit(3)
    count, _ = timer.autorange()
    return min(timer.repeat(5, count)) / count * 1e6


def session_run(module: str) -> float:
    tf = importlib.import_module(module)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None])
        return microseconds("run(y, {x: value})", run=session.run, x=x, y=x * 2 + 1, value=np.ones(4, np.float32))


def jit_call() -> tuple[float, float]:
    """A compiled sum of two small arrays, and NumPy's."""
    import tflower

    value = np.ones(4, np.float32)
    compiled, numpy = (microseconds("add(x, x)", add=add, x=value) for add in (tflower.jit(lambda a, b: a + b), np.add))
    return compiled, numpy


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def batch_sizes() -> tuple[float, float]:
    """One call for each batch size, compiling included, and the first of them alone."""
    import tflower.v1 as tf

    generator = np.random.default_rng(0)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 32])
        hidden = tf.tanh(tf.matmul(x, generator.standard_normal((32, 64), np.float32)) + 1)
        y = tf.reduce_sum(tf.matmul(hidden, generator.standard_normal((64, 10), np.float32)), 1)
        batches = [generator.standard_normal((size, 32), np.float32) for size in BATCH_SIZES]
        times = [seconds(lambda batch=batch: session.run(y, {x: batch})) for batch in batches]
    return sum(times), times[0]


def report(what: str, cost: float, yardstick: str, reference: float, unit: str) -> None:
    print(f"{what}: {cost:.2f} {unit}, {cost / reference:.3f} of {yardstick} ({reference:.2f} {unit})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", help="an interpreter that has TensorFlow")
    arguments = parser.parse_args()
    os.environ["TFLOWER_CACHE_DIR"] = ""  # Compiling is part of what is measured.
    ours = session_run("tflower.v1")
    if arguments.peers_python:
        theirs = call_in(arguments.peers_python, session_run, "tensorflow.compat.v1")
        report("Session.run", ours, "TensorFlow's", theirs, "µs")
    else:
        print(f"Session.run: {ours:.2f} µs")
    compiled, numpy = jit_call()
    report("jit call", compiled, "np.add", numpy, "µs")
    total, first = batch_sizes()
    report(f"{len(BATCH_SIZES)} batch sizes", total, "the first call", first, "s")


if __name__ == "__main__":
    main()
