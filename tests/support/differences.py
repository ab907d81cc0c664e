"""Checks gradients against finite differences. The tables of gradient cases are written with this.

    def products():
        yield op("MatMul", values(2, 3), values(4, 3), transpose_b=True)
        yield through(lambda x: raw.ConcatV2([x, x * x], 0), values(2, 3))

Each array of floating-point or complex numbers is differentiated by; every other input is a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import engines
import numpy as np

from tflower.compiler.core.interpreter import Interpreter
from tflower.compiler.frontend.gradients import backpropagate
from tflower.compiler.frontend.graph import Graph, Tensor, build, raw
from tflower.compiler.frontend.translation.translate import to_module
from tflower.runtime import dtypes
from tflower.runtime.host.common.table import Host
from tflower.runtime.native import callbacks

_random = np.random.default_rng(0)


def reseed():
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def values(*shape, low=-2.0, high=2.0, dtype=np.float64):
    parts = _random.uniform(low, high, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


positive = partial(values, low=0.5)
complexes = partial(values, dtype=np.complex128)


@dataclass(frozen=True)
class fixed:
    """An array that is not differentiated by."""

    array: np.ndarray


@dataclass(frozen=True)
class Entry:
    function: Callable
    inputs: tuple
    like: Callable | None = None
    needs_ranks: bool = False
    name: str = ""


def through(function, *inputs, like=None, needs_ranks=False):
    """`function` builds a tensor, or several, from tensors.

    For a gradient that is by design not the derivative, `like` builds the function whose derivative it is.
    Unless it `needs_ranks`, the gradient must also be right when the graph does not know its inputs' ranks.
    """
    return Entry(function, inputs, like, needs_ranks)


def op(type, /, *inputs, like=None, needs_ranks=False, **attrs):
    """One op. A list argument is given as a list."""
    return Entry(partial(build, type, **attrs), inputs, like, needs_ranks, type)


def _arguments(inputs, feeds, declare):
    def argument(x):
        if isinstance(x, list) and any(isinstance(item, np.ndarray) for item in x):
            return [argument(item) for item in x]
        if isinstance(x, np.ndarray) and x.dtype.kind in "fc":
            tensor = raw.Placeholder(dtype=x.dtype, shape=declare(x.shape))
            feeds[tensor] = x
            return tensor
        return x.array if isinstance(x, fixed) else x

    return [argument(x) for x in inputs]


def _numeric(results):
    if isinstance(results, Tensor):
        return [results] if results.dtype.kind in "fc" else []
    return [tensor for result in results for tensor in _numeric(result)]


def forward_graph(entry):
    with Graph().as_default() as graph:
        entry.function(*_arguments(entry.inputs, {}, tuple))
    return graph


def runner(feeds, fetches, dynamic=False, py_funcs=None):
    """A function of arrays shaped as those of `feeds`, which is lowered once and starts each run with no state."""
    module = engines.lower_for(to_module(fetches[0].graph, list(feeds), fetches), list(feeds.values()), dynamic)
    return lambda *arrays: Interpreter(module, partial(callbacks.bind, py_funcs or {}, Host())).run(*arrays)


def _inner(a, b):
    return sum(np.vdot(x, y).real for x, y in zip(a, b))


def _slopes(entry):
    """Random weights for the results; and for each input, a random direction and the weighted slope along it."""
    with Graph().as_default():
        feeds = {}
        run = runner(feeds, _numeric((entry.like or entry.function)(*_arguments(entry.inputs, feeds, tuple))))
    arrays, slopes = list(feeds.values()), []
    results = run(*arrays)
    weights = [values(*y.shape, dtype=y.dtype) for y in results]
    is_double = all(dtypes.as_dtype(x.dtype).real_dtype is dtypes.float64 for x in (*arrays, *results))
    step, tolerance = (1e-6, 1e-6) if is_double else (2e-3, 1e-2)
    for position, x in enumerate(arrays):
        direction = values(*x.shape, dtype=x.dtype)
        ends = [[*arrays[:position], np.asarray(x + by * direction), *arrays[position + 1 :]] for by in (step, -step)]
        above, below = (run(*end) for end in ends)
        slopes.append((direction, _inner(weights, [(a - b) / (2 * step) for a, b in zip(above, below)])))
    return weights, slopes, tolerance


def check(entry):
    """Once with all shapes known; once with unknown ranks in the graph, and run-time sizes in the code."""
    weights, slopes, tolerance = _slopes(entry)
    assert any(slope for _, slope in slopes), "every derivative is zero, so the entry checks nothing"
    vague = (lambda shape: [None] * len(shape)) if entry.needs_ranks else (lambda shape: None)
    for declare, dynamic in ((tuple, False), (vague, True)):
        with Graph().as_default():
            feeds = {}
            ys = _numeric(entry.function(*_arguments(entry.inputs, feeds, declare)))
            xs = list(feeds)
            grads = backpropagate(ys, _arguments(weights, feeds, declare), xs)
            grads = [raw.ZerosLike(x) if grad is None else grad for x, grad in zip(xs, grads)]
        found = runner(feeds, grads, dynamic)(*feeds.values())
        for position, (grad, (direction, slope)) in enumerate(zip(found, slopes)):
            where = f"input {position}, with {'unknown' if dynamic else 'known'} shapes"
            assert grad.shape == direction.shape, where
            np.testing.assert_allclose(_inner([grad], [direction]), slope, tolerance, tolerance, err_msg=where)
