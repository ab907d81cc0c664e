"""What a file in cases/ is written with. Each of its public generators yields cases.

    def matrix_products():
        for dtype in FLOATS:
            yield op("MatMul", values((4, 3), dtype), values((4, 5), dtype), transpose_a=True)
        yield fails(op("MatMul", values((2, 3)), values((4, 5))))

    def variables():
        handle = op("VarHandleOp", dtype=f32, shape=shape(2), shared_name="v")
        yield case(op("AssignVariableOp", handle, values(2)), op("ReadVariableOp", handle, dtype=f32))

An input is an array, a Python value (ints are int32, floats float32), another op, or `op(...)[i]` for a later output.
The tensors of a list argument are given one by one. Attributes that the inputs decide, such as T and N, are left out.
Every run has an empty working folder of its own, so a case that writes files names them by relative paths.
"""

import itertools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tflower.compiler.frontend.graph.signatures import STRUCTURAL_OPS
from tflower.compiler.ops import OPS
from tflower.runtime import dtypes
from tflower.runtime.formats.attributes import ShapeAttr
from tflower.runtime.native.callbacks import as_strings

DEFINITIONS = OPS | STRUCTURAL_OPS

f16, bf16, f32, f64 = dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64
i8, i16, i32, i64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
u8, u16, u32, u64 = dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64
c64, c128, boolean, string = dtypes.complex64, dtypes.complex128, dtypes.bool_, dtypes.string
variant = dtypes.variant

FLOATS = (f32, f64, f16, bf16)
COMPLEXES = (c64, c128)
SIGNED = (i8, i16, i32, i64)
UNSIGNED = (u8, u16, u32, u64)
INTEGERS = SIGNED + UNSIGNED
SHAPES = ((), (0,), (1,), (37,), (2, 0, 3), (3, 1, 5))
"""Scalar, empty, and sizes that leave a remainder in every vector width."""

_serials = itertools.count()
_random = np.random.default_rng(0)


def reseed(name):
    """Each generator has numbers of its own, so that editing one leaves the cached answers of the others valid."""
    _random.bit_generator.state = np.random.default_rng(zlib.crc32(name.encode())).bit_generator.state


def values(shape=(), dtype=f32, low=None, high=None):
    """Random elements in [low, high): by default floats within 2 of zero, and integers within 10."""
    if dtype.is_bool:
        return np.asarray(_random.random(shape) < 0.5)
    if dtype is string:
        return as_strings(np.asarray(_random.choice(["", "a", "b", "ab", "tensor", "flow", "né"], shape)))
    reach = 10 if dtype.is_integer else 2
    low, high = (0 if dtype.is_unsigned else -reach) if low is None else low, reach if high is None else high
    if dtype.is_integer:
        return np.asarray(_random.integers(low, high, shape, dtype.numpy))
    parts = _random.uniform(low, high, shape)
    return np.asarray(parts + 1j * _random.uniform(low, high, shape) if dtype.is_complex else parts).astype(dtype.numpy)


def specials(dtype=f32):
    """NaN, the infinities, both zeros and a few ordinary numbers."""
    return array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 100.0], dtype)


def array(elements, dtype=None):
    if dtype is not None and dtype is not string:
        return np.asarray(elements, dtype.numpy)
    result = np.asarray(elements)
    if dtype is string or result.dtype.kind in "OSU":
        return as_strings(np.asarray(elements, object))
    if isinstance(elements, np.ndarray | np.generic):
        return result
    return result.astype({"i": np.int32, "f": np.float32, "c": np.complex64}.get(result.dtype.kind, result.dtype))


def shape(*dims):
    """A shape attribute, with None for an unknown size."""
    return ShapeAttr(dims)


UNKNOWN_RANK = ShapeAttr(None)


def grid(**choices):
    """Every combination of the choices, as dictionaries of attributes."""
    return [dict(zip(choices, chosen)) for chosen in itertools.product(*choices.values())]


@dataclass(frozen=True, eq=False)
class Output:
    """One output of an op; without an op, the parameter of a function."""

    node: "Node | None"
    index: int
    dtype: dtypes.DType


@dataclass(frozen=True, eq=False)
class Node:
    type: str
    inputs: list  # A loop is closed by replacing one.
    attrs: dict
    dtypes: list
    serial: int = field(default_factory=_serials.__next__)

    def __getitem__(self, index):
        return Output(self, range(len(self.dtypes))[index], self.dtypes[index])


def _operand(x):
    return x[0] if isinstance(x, Node) else x if isinstance(x, Output) else array(x)


def op(type, /, *inputs, **attrs):
    """A node. Yielded on its own, it is a case."""
    definition, inputs = DEFINITIONS[type], list(map(_operand, inputs))
    completed = definition.complete(attrs, [dtypes.as_dtype(x.dtype) for x in inputs])
    decided = {name for argument in definition.inputs for name in (argument.type, argument.count)}
    stated = {name: value for name, value in completed.items() if name in attrs or name in decided}
    return Node(type, inputs, stated, definition.output_dtypes(completed))


@dataclass(frozen=True, eq=False)
class Function:
    params: list
    results: list


def function(body, *param_dtypes):
    """An attribute: `body` takes the parameters, and returns an op or output, or a list of them."""
    params = [Output(None, index, dtype) for index, dtype in enumerate(param_dtypes)]
    results = body(*params)
    return Function(params, [_operand(x) for x in (results if isinstance(results, list | tuple) else [results])])


@dataclass(frozen=True, eq=False)
class Case:
    steps: tuple
    rtol: float | None = None
    atol: float | None = None
    view: Callable | None = None
    must_fail: bool = False
    same_error: bool = True
    ordered: bool = True
    stand_in: "Case | None" = None


def case(*steps, rtol=None, atol=None, view=None, ordered=True):
    """Run these ops and all that they need, in the order they were written, and compare their outputs but handles.

    A step may be `op(...)[i]`, to compare that output alone. `view(*outputs)` gives the arrays to compare instead,
    where TensorFlow leaves something open: a sign, an order, random numbers. Unless `ordered`, only data orders ops.
    """
    return Case(steps, rtol, atol, view, ordered=ordered)


def means(ours, theirs):
    """For an op that TensorFlow cannot run: it runs other ops, which say what this one means."""
    ours, theirs = (x if isinstance(x, Case) else case(x) for x in (ours, theirs))
    return replace(ours, stand_in=theirs)


def fails(*steps, same_error=True):
    """TensorFlow must raise an error and so must tflower; unless told otherwise, one of the same class."""
    return Case(steps, must_fail=True, same_error=same_error)
