"""Pass tests as a diff: the IR before, with the lines that go marked `-` and those that come marked `+`."""

import difflib
import zlib
from functools import partial

import numpy as np
from engines import interpret

from tflower.compiler.ir.nodes import Value
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.verifier import verify
from tflower.passes.graph.prune import prune
from tflower.runtime.errors import OpError

RUN_TIME_SIZES = (3, 1, 0)


def check_pass(pass_function, diff_text, *, inputs=None, py_funcs=None, rtol=0.0):
    """The pass must turn the one version into the other, up to the names of values, and keep what it does.

    Both versions run in the interpreter on seeded inputs, or on each list of arrays in `inputs`. They must give the
    same bits (or agree within `rtol`) or the same error, and make the same stateful callbacks in the same order.
    A token that `py_funcs` does not bind gets a function of its arguments.
    """
    before, after = (_version(diff_text, dropped) for dropped in "+-")
    original, changed, expected = parse_module(before, "before"), parse_module(before), parse_module(after, "after")
    pass_function(changed)
    verify(changed)
    got, wanted = print_module(changed), print_module(expected)
    difference = difflib.unified_diff(wanted.splitlines(), got.splitlines(), "expected", "got", lineterm="", n=1000)
    assert got == wanted, "\n" + "\n".join(difference)
    for arrays in [seeded_inputs(original, seed) for seed in range(3)] if inputs is None else inputs:
        first, second = (_behaviour(module, arrays, py_funcs or {}) for module in (original, changed))
        _assert_same(first, second, rtol)


def pruned(pass_function):
    """The pass, and then the removal of what it left unused."""

    def run(module):
        pass_function(module)
        prune(module)

    return run


def _version(diff_text, dropped):
    """Lines keep their numbers and columns, for the parser's messages."""

    def keep(line):
        mark = line.lstrip()[:1]
        return "" if mark == dropped else line.replace(mark, " ", 1) if mark in ("+", "-") else line

    return "\n".join(map(keep, diff_text.splitlines()))


def seeded_inputs(module, seed):
    size = RUN_TIME_SIZES[seed % len(RUN_TIME_SIZES)]
    random = np.random.default_rng(seed)
    return [_random_array(random, param.type, size) for param in module.entry.body.params]


def _random_array(random, type, size):
    """Integers are small and natural, so that they can serve as counts and positions."""
    shape = [size if dim is None or isinstance(dim, Value) else dim for dim in type.shape or ()]
    if type.dtype.kind == "O":
        return np.array(random.choice([b"", b"a", b"bc"], shape).tolist(), object).reshape(shape)
    if type.dtype.kind in "biu":
        return random.integers(0, 2 if type.dtype.is_bool else 4, shape).astype(type.dtype.numpy)
    parts = random.normal(size=(2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if type.dtype.is_complex else parts[0]).astype(type.dtype.numpy)


def _behaviour(module, arrays, py_funcs):
    """What a run gives, and what it shows to stateful callbacks on the way."""
    calls, bound = [], {}

    def call(op, *operands):
        token = op.attrs["token"]
        if op.kind.name in ("callback", "tf.PyFunc"):
            calls.append([token, *operands])
        return py_funcs[token](*operands) if token in py_funcs else _stand_in(op, operands, len(calls))

    for op in module.walk():
        if "token" in op.attrs:
            bound[op.attrs["token"]] = partial(call, op)
    try:
        return [calls, interpret(module, *arrays, py_funcs=bound)]
    except OpError as error:
        return [calls, type(error).__name__]


def _stand_in(op, operands, calls):
    """Results that depend on the arguments, and for a stateful callback on the number of calls so far."""
    state = calls if op.kind.name in ("callback", "tf.PyFunc") else 0
    random = np.random.default_rng([state, *(zlib.crc32(repr(x.tolist()).encode()) for x in operands)])
    return [_random_array(random, result.type, RUN_TIME_SIZES[0]) for result in op.results]


def _assert_same(before, after, rtol):
    if isinstance(before, str) or isinstance(after, str):
        assert isinstance(before, str) and before == after, f"before the pass: {before}; after it: {after}"
    elif isinstance(before, list):
        assert len(before) == len(after), f"before the pass: {before}; after it: {after}"
        for one, other in zip(before, after):
            _assert_same(one, other, rtol)
    elif rtol and before.dtype.kind not in "biuO":
        assert (before.dtype, before.shape) == (after.dtype, after.shape)
        np.testing.assert_allclose(after.astype(np.complex128), before.astype(np.complex128), rtol)
    else:
        # Python's spelling tells -0.0 from 0.0, and takes all NaNs for one.
        assert (before.dtype, before.shape, repr(before.tolist())) == (after.dtype, after.shape, repr(after.tolist()))
