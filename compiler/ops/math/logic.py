"""Comparisons, selection, and the logic of bools and bits."""

import math
from collections.abc import Callable

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.strings.scanning import are_equal
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.math.arithmetic import BINARY, UNARY
from tflower.runtime import dtypes

COMPARISON = "x: T, y: T -> z: bool"
SELECTION = "condition: bool, t: T, e: T -> output: T"


def _can_broadcast(x: Value, y: Value) -> core.Condition:
    fits: core.Condition = True
    for a, b in zip(reversed(x.shape), reversed(y.shape)):
        if a != b and a != 1 and b != 1:
            fits = fits & (core.same_size(a, b) | core.same_size(a, 1) | core.same_size(b, 1))
    return fits


def _same_elements(x: Value, y: Value) -> Value:
    return are_equal(x, y) if x.dtype is dtypes.string else core.equal(x, y)


def _compare(x: Value, y: Value, is_strict: bool, wanted: bool) -> Value:
    """Unless `is_strict`, shapes that do not broadcast are simply unequal, and the answer is a scalar."""

    def compare() -> list[Value]:
        return [_same_elements(x, y) if wanted else ~_same_elements(x, y)]

    return core.cond(is_strict or _can_broadcast(x, y), compare, lambda: [core.constant(not wanted)])[0]


@op("Equal", COMPARISON)
def equal(x: Value, y: Value, *, incompatible_shape_error: bool = True) -> Value:
    return _compare(x, y, incompatible_shape_error, True)


@op("NotEqual", COMPARISON)
def not_equal(x: Value, y: Value, *, incompatible_shape_error: bool = True) -> Value:
    return _compare(x, y, incompatible_shape_error, False)


@op("ApproximateEqual", COMPARISON)
def approximate_equal(x: Value, y: Value, *, tolerance: float = 1e-5) -> Value:
    return core.abs_(x - core.conform(y, x.shape)) <= tolerance


@op("Select", SELECTION)
def select(condition: Value, if_true: Value, if_false: Value) -> Value:
    """The older form does not broadcast, but a vector chooses whole rows."""
    shape = core.agree(if_true.shape, if_false.shape, "'then' and 'else' must have the same shape, but have {} and {}")
    if condition.rank:
        expected = shape[:1] if condition.rank == 1 else shape
        condition = core.conform(condition, expected, "The condition has shape {} where {} is expected")
    condition = core.broadcast(condition, shape, range(condition.rank))
    return core.select(condition, core.reshape(if_true, shape), core.reshape(if_false, shape))


_DEFINITIONS: dict[tuple[str, str], Callable[..., Value]] = {
    ("Less", COMPARISON): core.less,
    ("LessEqual", COMPARISON): core.less_equal,
    ("Greater", COMPARISON): lambda x, y: x > y,
    ("GreaterEqual", COMPARISON): lambda x, y: x >= y,
    ("IsNan", "x: T -> y: bool"): core.is_nan,
    ("IsInf", "x: T -> y: bool"): lambda x: core.equal(core.abs_(x), math.inf),
    ("IsFinite", "x: T -> y: bool"): lambda x: core.abs_(x) < math.inf,
    ("SelectV2", SELECTION): core.select,
    ("LogicalAnd", "x: bool, y: bool -> z: bool"): core.bitwise_and,
    ("LogicalOr", "x: bool, y: bool -> z: bool"): core.bitwise_or,
    ("LogicalNot", "x: bool -> y: bool"): core.invert,
    ("BitwiseAnd", BINARY): core.bitwise_and,
    ("BitwiseOr", BINARY): core.bitwise_or,
    ("BitwiseXor", BINARY): core.bitwise_xor,
    ("Invert", UNARY): core.invert,
    ("LeftShift", BINARY): core.shift_left,
    ("RightShift", BINARY): core.shift_right,
    ("PopulationCount", "x: T -> y: uint8"): lambda x: core.convert(core.popcount(x), dtypes.uint8),
}
for (_name, _signature), _lowering in _DEFINITIONS.items():
    op(_name, _signature)(_lowering)
