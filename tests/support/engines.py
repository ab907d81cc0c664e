"""Runs a module in each of the ways that must agree."""

from functools import partial

import numpy as np

from tflower.compiler.core.interpreter import Interpreter
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Type, Value
from tflower.compiler.ops import OPS
from tflower.passes.lower import NeedsInputs, lower
from tflower.runtime import callbacks, dtypes
from tflower.runtime.host.table import Host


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
    """With `dynamic`, every size that can be left to run time is."""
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
    host.compiler = lambda text: partial(interpret, parse_module(text), py_funcs=py_funcs, host=host)
    bind = partial(callbacks.bind, py_funcs or {}, host)
    return Interpreter(lower_for(module, arrays, dynamic), bind, variables).run(*arrays)


def run_op(name, inputs, attrs=None, constants=(), dynamic=False):
    inputs = [np.asarray(x) for x in inputs]
    fed = [x for i, x in enumerate(inputs) if i not in constants]
    return interpret(op_module(name, inputs, attrs, constants), *fed, dynamic=dynamic)
