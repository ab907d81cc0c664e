"""Runs a module in each of the ways that must agree."""

import operator
from functools import partial

import numpy as np
import pytest

from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.core.interpreter import Interpreter
from tflower.compiler.core.primitives import DOT
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Type, Value
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.verifier import MalformedIR, verify
from tflower.compiler.ops import OPS
from tflower.driver.backends import Cpu
from tflower.driver.executable import State
from tflower.driver.loading import Compiled
from tflower.driver.options import OptimizerOptions
from tflower.driver.pipeline import Pipeline
from tflower.passes.core.lower import NeedsInputs, lower
from tflower.runtime import dtypes
from tflower.runtime.errors import OpError
from tflower.runtime.host.common.table import Host
from tflower.runtime.native import callbacks


def op_module(name, inputs, attrs=None, constants=()):
    """A module of one `tf` op. The inputs at the positions in `constants` are part of it; the others are fed."""
    from tflower.compiler import core

    definition, body = OPS[name], Block()
    with building(body) as builder:
        builder.node = name
        operands = [
            core.constant(x) if i in constants else Value(Type(dtypes.as_dtype(x.dtype), None))
            for i, x in enumerate(inputs)
        ]
        body.params += [value for i, value in enumerate(operands) if i not in constants]
        attrs = definition.complete(attrs or {}, [value.dtype for value in operands])
        types = [Type(dtype, None) for dtype in definition.output_dtypes(attrs)]
        body.results = list(builder.create(definition, operands, types, attrs).results)
    return Module({ENTRY: Function(ENTRY, body)})


def lower_for(module, arrays, dynamic=False):
    """With `dynamic`, every size that can be left to run time is. With None, the module is core IR to take as it is."""
    if dynamic is None:
        return module
    fixed, sized = {}, set() if dynamic else set(range(len(arrays)))
    while True:
        shapes = [x.shape if i in sized else (None,) * x.ndim for i, x in enumerate(arrays)]
        try:
            return lower(module, [Type(v.dtype, s) for v, s in zip(module.entry.body.params, shapes)], fixed)
        except NeedsInputs as need:
            sized |= need.shapes | need.values
            fixed |= {i: arrays[i] for i in need.values}


def interpret(module, *arrays, dynamic=False, py_funcs=None, host=None, variables=None):
    """Lower `module` for these arrays and run it with NumPy."""
    from tflower.compiler.ir.parser import parse_module

    arrays = [np.asarray(x) for x in arrays]
    host, variables = host or Host(), {} if variables is None else variables
    host.compiler = lambda function: partial(
        interpret,
        parse_module(function) if isinstance(function, str) else function,
        py_funcs=py_funcs,
        host=host,
        variables=variables,
    )
    bind = partial(callbacks.bind, py_funcs or {}, host)
    return Interpreter(lower_for(module, arrays, dynamic), bind, variables).run(*arrays)


def _parts(block):
    """Every object that the block is made of, in order. If they stay the same, so has the block."""
    parts, values = [block, len(block.params), *block.results], list(block.params)
    for op in block.ops:
        parts += (op, op.kind, *op.operands, None, *op.indices, None, *op.attrs, *op.attrs.values(), len(op.results))
        values += op.results
        for region in op.regions:
            parts += _parts(region)
    return parts + [part for value in values for part in (value, value.type, value.op)]


def _verifier():
    """What to call after each pass. Most passes leave a small module as it was, and then it is not verified again."""
    verified = []

    def verify_after(name, module, seconds):
        parts = [part for key, function in module.functions.items() for part in (key, function, *_parts(function.body))]
        if len(parts) == len(verified) and all(map(operator.is_, parts, verified)):
            return
        try:
            verify(module)
        except MalformedIR as error:
            raise AssertionError(f"after {name}: {error}\n{print_module(module, elide=True)}") from None
        verified[:] = parts

    return verify_after


def compiled(module, arrays, dynamic=False, options=None, target=None, precision="exact"):
    pipeline, backend = Pipeline(OptimizerOptions.of(options), _verifier()), Cpu(target or Target.host(), precision)
    core = pipeline.to_core(lower_for(pipeline.optimize(module), arrays, dynamic))
    return Compiled.of(pipeline.to_backend(core, backend), backend, threads=2)


def run_native(module, *arrays, dynamic=False, py_funcs=None, state=None, **settings):
    """Compile `module` for these arrays, for the host or a `target` that it can run, and run it."""
    arrays = [np.require(x, requirements="C") for x in arrays]
    state = state or State(py_funcs)
    return list(compiled(module, arrays, dynamic, **settings).load(state).function(miss=None)(*arrays))


def assert_same(got, expected, rtol=None, of_sums=False):
    """Each float may differ by a few roundings of itself; all else must be equal.

    The terms of a sum may cancel, so `of_sums` allows as many roundings of the median element too.
    """
    assert len(got) == len(expected)
    for x, y in zip(got, expected):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        dtype = dtypes.as_dtype(y.dtype)
        if dtype.kind not in "fc":
            np.testing.assert_array_equal(x, y)
            continue
        tolerance = rtol or {2: 2e-2, 4: 2e-5, 8: 1e-11}[dtype.real_dtype.size]
        x, y = (array.astype(np.complex128 if dtype.is_complex else np.float64) for array in (x, y))
        sizes = np.abs(y[np.isfinite(y) & (y != 0)])
        np.testing.assert_allclose(x, y, tolerance, tolerance * np.median(sizes) if of_sums and sizes.size else 0)


def run(module, *arrays, dynamic=False, py_funcs=None, rtol=None, **settings):
    """Native code's results, after checking that the interpreter gives the same, or fails in the same way."""
    try:
        expected = interpret(module, *arrays, dynamic=dynamic, py_funcs=py_funcs)
    except OpError as error:
        with pytest.raises(type(error)):
            run_native(module, *arrays, dynamic=dynamic, py_funcs=py_funcs, **settings)
        raise
    results = run_native(module, *arrays, dynamic=dynamic, py_funcs=py_funcs, **settings)
    ops = lower_for(module, [np.asarray(x) for x in arrays], dynamic).walk()
    assert_same(results, expected, rtol, any(op.kind is DOT or op.attrs.get("combiner") == "sum" for op in ops))
    return results


def run_op(name, inputs, attrs=None, constants=(), dynamic=False):
    inputs = [np.asarray(x) for x in inputs]
    fed = [x for i, x in enumerate(inputs) if i not in constants]
    return run(op_module(name, inputs, attrs, constants), *fed, dynamic=dynamic)
