"""The table of gradient functions, with TensorFlow's convention.

`function(op, *grads)` takes the gradient at each output of `op`, and gives the one at each input, or None for none.
An output that nothing differentiable depends on has zeros for its gradient.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.runtime import dtypes

GradientFunction = Callable[..., Any]
_Function = TypeVar("_Function", bound=GradientFunction)

ANY_CUSTOM = "CustomGradient"
CUSTOM_PREFIX = f"{ANY_CUSTOM}-"
CALL = "StatefulPartitionedCall"
"""The entry that also serves a call whose type is the name of its function."""


class Rule(NamedTuple):
    function: GradientFunction | None
    takes_none: bool = False  # Whether a missing gradient arrives as None instead of zeros.


class Context(NamedTuple):
    """What a gradient function may ask about the differentiation that it is part of."""

    source: str  # Tells one call of `gradients` from another, as the gradient of a TensorArray must.
    wanted: tuple[bool, ...] = ()  # For each input of the op, whether anything will use its gradient.
    op: Operation | None = None


RULES: dict[str, Rule] = {}
CONTEXT: ContextVar[Context] = ContextVar("differentiation", default=Context("gradients"))  # noqa: B039


@contextmanager
def differentiating(source: str, op: Operation | None = None, wanted: tuple[bool, ...] = ()) -> Iterator[None]:
    token = CONTEXT.set(Context(source, wanted, op))
    try:
        yield
    finally:
        CONTEXT.reset(token)


def wanted(op: Operation) -> tuple[bool, ...]:
    """For each input, whether to compute its gradient. A function that a user calls on some other op computes all."""
    context = CONTEXT.get()
    return context.wanted if context.op is op else (True,) * len(op.inputs)


def _checked(op_type: str) -> str:
    if not isinstance(op_type, str):
        raise TypeError("op_type must be a string")
    return op_type


def _register(op_type: str, rule: Rule) -> None:
    if op_type in RULES:
        raise KeyError(f"Registering two gradients with name '{op_type}'")
    RULES[op_type] = rule


def gradient(op_types: str, *, takes_none: bool = False) -> Callable[[_Function], _Function]:
    """Register a function for the ops in `op_types`, which spaces separate."""

    def register(function: _Function) -> _Function:
        for op_type in op_types.split():
            _register(op_type, Rule(function, takes_none))
        return function

    return register


def no_gradient(op_types: str) -> None:
    """No gradient flows through these ops. One with only integer, bool or string results need not say so."""
    for op_type in op_types.split():
        _register(op_type, Rule(None))


class RegisterGradient:
    """A decorator that registers the gradient function of an op type, or a name for `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        self._op_type = _checked(op_type)

    def __call__(self, function: _Function) -> _Function:
        _register(self._op_type, Rule(function))
        return function


def NoGradient(op_type: str) -> None:
    """Declare that no gradient flows through ops of this type."""
    _register(_checked(op_type), Rule(None))


def _unsaved_rule(op: Operation) -> Rule:
    """For a `custom_gradient` from a file, whose Python function stayed in the process that wrote it."""
    if rule := RULES[op.type] if _is_tensorflows_own(op.inputs[0]) else RULES.get(ANY_CUSTOM):
        return rule
    raise LookupError(
        f"The custom gradient of '{op.name}' is a Python function, which the imported graph does not hold. Register it "
        f"with tf.RegisterGradient({op.gradient_type!r}), or one for all such ops with "
        f"tf.RegisterGradient({ANY_CUSTOM!r}). `lambda op, *grads: grads` gives the true derivative."
    )


def _is_tensorflows_own(y: Tensor) -> bool:
    """TensorFlow 2 gives `silu`, and `tanh` of float64, a custom gradient that is their true derivative."""
    if y.op.type == "Mul" and (gate := y.op.inputs[1].op).type == "Sigmoid":
        return y.op.inputs[0] in (gate.inputs[0], *gate.inputs[0].op.inputs)
    return y.op.type == "Tanh" and y.dtype is dtypes.float64


def find_rule(op: Operation) -> Rule:
    if not op.inputs:
        return Rule(None)
    # TensorFlow 2 gives each call the name of a gradient that only the process that made it had.
    found = RULES.get(op.gradient_type) or (RULES[CALL] if op.callee else None)
    if found is None and op.type == "IdentityN" and op.gradient_type.startswith(CUSTOM_PREFIX):
        found = _unsaved_rule(op)
    if found is None:
        raise LookupError(
            f"No gradient defined for operation '{op.name}' (op type: {op.gradient_type}). Register one with "
            f"@tf.RegisterGradient({op.gradient_type!r}) on a function (op, *grads), or use tf.stop_gradient."
        )
    return found


def get_gradient_function(op: Operation) -> GradientFunction | None:
    """The function that differentiates `op`, or None if no gradient flows through it."""
    return find_rule(op).function
