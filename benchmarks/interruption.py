"""Prints how long Ctrl-C takes to stop endless work of several kinds. The status is 1 if any takes over a second.

python benchmarks/interruption.py
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tflower
import tflower.v1 as tf
from tflower.v1.function import Declare, Defun

MATRIX = np.eye(1024, dtype=np.float32)


def looping(body: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, turns: tf.while_loop(lambda n, _: n < turns, lambda n, x: (n + 1, body(x)), [np.float64(0), x])


def square(x: Any) -> Any:
    return tf.matmul(x, x)


def square_in_a_call(x: Any) -> Any:
    return tf.reshape(Defun(tf.float32, noinline=True)(square)(x), tf.shape(x))


def recursion(x: Any, turns: Any) -> Any:
    """Two calls at each of 60 levels, and no loop."""
    declared = Declare("Split", [("x", tf.float32), ("depth", tf.float64)], [("y", tf.float32)])

    @Defun(tf.float32, tf.float64, func_name="Split", out_names=["y"])
    def split(x: Any, depth: Any) -> Any:
        return tf.cond(depth > 0, lambda: declared(declared(x + 1, depth - 1), depth - 1), lambda: x)

    return split(x, tf.minimum(turns, 60))


KINDS = {
    "scalars": (looping(lambda x: x + 1), [np.float32(0)]),
    "a callback": (looping(lambda x: tf.reshape(tf.py_func(np.sin, [x], tf.float32), [])), [np.float32(0)]),
    "products": (looping(square), [MATRIX]),
    "products of a run-time size": (looping(square), [MATRIX[:2, :2], MATRIX[:3, :3], MATRIX]),
    "products in a function": (looping(square_in_a_call), [MATRIX]),
    "recursion": (recursion, [np.float32(0)]),
}


def seconds_to_stop(function: Callable[..., Any], value: Any) -> float:
    sent = []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(0.2, interrupt).start()
    try:
        function(value, np.float64(np.inf))
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    raise AssertionError("The work was meant to be endless")


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    times = {}
    for name, (work, values) in KINDS.items():
        function = tflower.jit(work)
        for value in values:
            function(value, np.float64(1))
        times[name] = max(seconds_to_stop(function, values[-1]) for _ in range(3))
        print(f"{name:30}{times[name] * 1000:8.0f} ms", flush=True)
    sys.exit(max(times.values()) > 1)


if __name__ == "__main__":
    main()
