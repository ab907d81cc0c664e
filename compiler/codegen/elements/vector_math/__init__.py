"""Transcendental functions of floats, on scalars and vectors alike.

The common ones are inline: a range reduction, then a short polynomial. They expect denormals to be flushed, and a
lane's result depends on nothing but its own operands. The rest go to the C library. docs/accuracy.md has the errors.
"""

from collections.abc import Callable
from functools import partial

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.vector_math import error_function, exponentials, powers
from tflower.compiler.codegen.elements.vector_math.basics import BIAS, from_libm, magnitude, with_sign
from tflower.compiler.codegen.elements.vector_math.trigonometry import atan2, other_side, sinusoid
from tflower.compiler.codegen.llvm import F32, F64, Reg, const, select


def compute(name: str, *operands: Reg) -> Reg:
    """The primitive of this name on float32 or float64 registers of one type."""
    function = _INLINE[operands[0].ty.bits].get(name, partial(from_libm, name))
    if llvm.current().unit.target.architecture == "wasm32":  # It has no mode that flushes.
        return _flushed(function(*map(_flushed, operands)))
    return function(*operands)


def _flushed(x: Reg) -> Reg:
    return select(magnitude(x) < 2.0 ** (1 - BIAS[x.ty.bits]), with_sign(const(0, x.ty), x), x)


def _in_float64(function: Callable[[Reg], Reg]) -> Callable[[Reg], Reg]:
    """There a plain formula has the digits and the range that float32 needs."""
    return lambda x: function(x.to(F64)).to(F32)


_EITHER_WIDTH: dict[str, Callable[..., Reg]] = {
    "acos": lambda x: atan2(other_side(x), x),
    "asin": lambda x: atan2(x, other_side(x)),
    "atan": lambda x: atan2(x, const(1, x.ty)),
    "atan2": atan2,
    "cos": partial(sinusoid, "cos"),
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "log": exponentials.log,
    "log1p": exponentials.log1p,
    "logistic": exponentials.logistic,
    "sin": partial(sinusoid, "sin"),
    "tanh": exponentials.tanh,
}
_FLOAT32: dict[str, Callable[..., Reg]] = {
    "acosh": _in_float64(exponentials.acosh),
    "asinh": _in_float64(exponentials.asinh),
    "atanh": _in_float64(exponentials.atanh),
    "cosh": _in_float64(exponentials.cosh),
    "erf": error_function.erf32,
    "erfc": error_function.erfc32,
    "power": powers.power32,
    "sinh": _in_float64(exponentials.sinh),
    "tan": _in_float64(lambda x: sinusoid("sin", x) / sinusoid("cos", x)),
}
_FLOAT64: dict[str, Callable[..., Reg]] = {
    "acosh": exponentials.acosh,
    "asinh": exponentials.asinh,
    "atanh": exponentials.atanh,
    "cosh": exponentials.cosh,
    "erf": error_function.erf64,
    "erfc": error_function.erfc64,
    "power": powers.power64,
    "sinh": exponentials.sinh64,
}
_INLINE = {32: _EITHER_WIDTH | _FLOAT32, 64: _EITHER_WIDTH | _FLOAT64}
