"""Gradients of elementwise arithmetic, selection and casts.

The gradient of a holomorphic function is the one that arrives times the conjugate of the derivative.
"""

from collections.abc import Callable

from tflower.compiler.frontend.gradients.common import Gradients, cast, conjugate, ops, scalar, unbroadcast_all, where
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient, wanted
from tflower.compiler.frontend.graph import Operation, Tensor

Slope = Callable[..., Tensor]

no_gradient("Floor Ceil Round Rint FloorDiv TruncateDiv Bitcast Range LinSpace")


def by_slopes(op_types: str, *slopes: Slope | None) -> None:
    """Register an elementwise op by its partial derivatives, each a function of all its inputs and its result."""

    @gradient(op_types)
    def chain_rule(op: Operation, grad: Tensor) -> Gradients:
        grads = [
            grad * conjugate(slope(*op.inputs, op.outputs[0])) if slope and is_wanted else None
            for slope, is_wanted in zip(slopes, wanted(op))
        ]
        return unbroadcast_all(op.inputs, *grads)


def _by_terms(op_types: str, *terms: Callable[..., Tensor] | None) -> None:
    """Like `by_slopes`, but each function also takes the gradient, first, and gives the one at its input."""

    @gradient(op_types)
    def chain_rule(op: Operation, grad: Tensor) -> Gradients:
        operands = list(map(conjugate, op.inputs))
        grads = [term(grad, *operands) if term and is_wanted else None for term, is_wanted in zip(terms, wanted(op))]
        return unbroadcast_all(op.inputs, *grads)


def _is_nonzero(x: Tensor) -> Tensor:
    return ops.NotEqual(x, scalar(0, x))


def _nonzero_as_one(x: Tensor) -> Tensor:
    return cast(_is_nonzero(x), x.dtype)


def _safe_log(x: Tensor) -> Tensor:
    """Zero where a power has no derivative by its exponent."""
    return ops.Log(ops.SelectV2(_is_nonzero(x) if x.dtype.is_complex else x > 0, x, scalar(1, x)))


def _truncate(x: Tensor) -> Tensor:
    return ops.Sign(x) * ops.Floor(abs(x))


_SLOPES: dict[str, tuple[Slope | None, ...]] = {
    "Abs": (lambda x, y: ops.Sign(x),),
    "Square": (lambda x, y: 2 * x,),
    "Exp": (lambda x, y: y,),
    "Expm1": (lambda x, y: ops.Exp(x),),
    "Log": (lambda x, y: ops.Reciprocal(x),),
    "Log1p": (lambda x, y: ops.Reciprocal(1 + x),),
    "Sin": (lambda x, y: ops.Cos(x),),
    "Cos": (lambda x, y: -ops.Sin(x),),
    "Tan": (lambda x, y: 1 + y * y,),
    "Asin": (lambda x, y: ops.Rsqrt(1 - x * x),),
    "Acos": (lambda x, y: -ops.Rsqrt(1 - x * x),),
    "Atan": (lambda x, y: ops.Reciprocal(1 + x * x),),
    "Sinh": (lambda x, y: ops.Cosh(x),),
    "Cosh": (lambda x, y: ops.Sinh(x),),
    "Asinh": (lambda x, y: ops.Reciprocal(ops.Cosh(y)),),
    "Acosh": (lambda x, y: ops.Reciprocal(ops.Sinh(y)),),
    "Atanh": (lambda x, y: ops.Reciprocal(1 - x * x),),
    "Atan2": (lambda y, x, z: x / (x * x + y * y), lambda y, x, z: -y / (x * x + y * y)),
    "Pow": (lambda x, y, z: y * x ** (y - 1), lambda x, y, z: z * _safe_log(x)),
    "Xdivy": (lambda x, y, z: ops.Xdivy(_nonzero_as_one(x), y), lambda x, y, z: ops.Xdivy(-x, y * y)),
    "Xlogy": (lambda x, y, z: ops.Xlogy(_nonzero_as_one(x), y), lambda x, y, z: ops.Xdivy(x, y)),
    "Xlog1py": (lambda x, y, z: ops.Xlog1py(_nonzero_as_one(x), y), lambda x, y, z: ops.Xdivy(x, y + 1)),
}
_TERMS: dict[str, tuple[Callable[..., Tensor] | None, ...]] = {
    "Neg": (lambda g, x: -g,),
    "Sign": (lambda g, x: ops.ZerosLike(g),),
    "Add AddV2": (lambda g, x, y: g, lambda g, x, y: g),
    "Sub": (lambda g, x, y: g, lambda g, x, y: -g),
    "Mul": (lambda g, x, y: g * y, lambda g, x, y: g * x),
    "MulNoNan": (lambda g, x, y: ops.MulNoNan(g, y), lambda g, x, y: ops.MulNoNan(x, g)),
    "Div RealDiv": (lambda g, x, y: g / y, lambda g, x, y: g * (-x / y / y)),
    "DivNoNan": (lambda g, x, y: ops.DivNoNan(g, y), lambda g, x, y: g * ops.DivNoNan(ops.DivNoNan(-x, y), y)),
    "FloorMod": (lambda g, x, y: g, lambda g, x, y: -g * (x // y)),
    "Mod TruncateMod": (lambda g, x, y: g, lambda g, x, y: -g * _truncate(x / y)),
    "SquaredDifference": (lambda g, x, y: 2 * g * conjugate(x - y), lambda g, x, y: 2 * g * conjugate(y - x)),
    "Maximum": (lambda g, x, y: where(x >= y, g), lambda g, x, y: where(~(x >= y), g)),
    "Minimum": (lambda g, x, y: where(x <= y, g), lambda g, x, y: where(~(x <= y), g)),
    "NextAfter": (lambda g, x, y: g, lambda g, x, y: ops.ZerosLike(g)),
    "SelectV2": (None, lambda g, c, x, y: where(c, g), lambda g, c, x, y: where(~c, g)),
    "ClipByValue": (
        lambda g, x, low, high: where(~((x < low) | (x > high)), g),
        lambda g, x, low, high: where(x < low, g),
        lambda g, x, low, high: where(x > high, g),
    ),
    "Complex": (
        lambda g, x, y: ops.Real(g, Tout=x.dtype),
        lambda g, x, y: ops.Imag(g, Tout=x.dtype),
    ),
}
# The derivatives by `y` of the ops that compute a gradient from a function's result `y`.
_CURVATURES: dict[str, Slope] = {
    "ReciprocalGrad": lambda y, dy: -2 * y * dy,
    "InvGrad": lambda y, dy: -2 * y * dy,
    "SqrtGrad": lambda y, dy: -0.5 * dy / (y * y),
    "RsqrtGrad": lambda y, dy: -1.5 * y * y * dy,
    "SigmoidGrad": lambda y, dy: (1 - 2 * y) * dy,
    "TanhGrad": lambda y, dy: -2 * y * dy,
}
for _names, _slopes in _SLOPES.items():
    by_slopes(_names, *_slopes)
for _names, _terms in _TERMS.items():
    _by_terms(_names, *_terms)


@gradient("Reciprocal Inv Sqrt Rsqrt")
def _from_result(op: Operation, grad: Tensor) -> Tensor:
    return ops[f"{op.type}Grad"](op.outputs[0], grad)


@gradient("Sigmoid Tanh")
def _from_conjugate_result(op: Operation, grad: Tensor) -> Tensor:
    return ops[f"{op.type}Grad"](conjugate(op.outputs[0]), grad)


@gradient(" ".join(_CURVATURES))
def _second_derivative(op: Operation, grad: Tensor) -> Gradients:
    y, dy = op.inputs
    curvature = _CURVATURES[op.type]
    if op.type in ("SigmoidGrad", "TanhGrad"):
        by_y = grad * conjugate(curvature(y, dy))
    else:  # These conjugate `y`.
        by_y = conjugate(grad) * curvature(conjugate(y), dy)
    return [by_y, ops[op.type](conjugate(y), grad)]


@gradient("AddN AccumulateNV2")
def _add_n(op: Operation, grad: Tensor) -> Gradients:
    return [grad] * len(op.inputs)


@gradient("Select")
def _select(op: Operation, grad: Tensor) -> Gradients:
    zeros = ops.ZerosLike(grad)
    return [None, ops.Select(op.inputs[0], grad, zeros), ops.Select(op.inputs[0], zeros, grad)]


@gradient("Cast Real")
def _cast(op: Operation, grad: Tensor) -> Tensor:
    return cast(grad, op.inputs[0].dtype)


def _to_complex(x: Tensor, op: Operation) -> Tensor:
    return cast(x, op.inputs[0].dtype)


@gradient("Imag")
def _imag(op: Operation, grad: Tensor) -> Tensor:
    return _to_complex(grad, op) * 1j


@gradient("Conj")
def _conj(op: Operation, grad: Tensor) -> Tensor:
    return conjugate(grad)


@gradient("ComplexAbs")
def _complex_abs(op: Operation, grad: Tensor) -> Tensor:
    return _to_complex(grad, op) * ops.Sign(op.inputs[0])


@gradient("Angle")
def _angle(op: Operation, grad: Tensor) -> Tensor:
    return _to_complex(grad, op) * 1j / conjugate(op.inputs[0])
