"""Optimizers' update rules. Each is written once, and gives the op's reference, resource and sparse forms.

A rule's parameters are the op's inputs under TensorFlow's names: the variable and its slots, then the gradient and
the scalars. It returns the new values of the variable and the slots.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common import boxes
from tflower.compiler.ops.common.sharing import shared
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.math.arithmetic import sign
from tflower.compiler.ops.state import variables
from tflower.compiler.ops.state.partial_updates import update_rows

Rule: TypeAlias = Callable[..., Sequence[Value]]
Values: TypeAlias = Sequence[Value]
_GRADIENTS = ("grad", "delta")
_LARGEST_SHARED = 1 << 16
"""Elements. Smaller variables' updates call one function. A larger one's can fuse with what makes its gradient."""


def _optimizer(name: str, slots: int = 0, sparse: bool = True, reference: bool = True) -> Callable[[Rule], Rule]:
    """Define `ResourceApply{name}`, and the sparse and reference forms if TensorFlow has them."""

    def define(rule: Rule) -> Rule:
        names = [p.name for p in inspect.signature(rule).parameters.values() if p.kind is not p.KEYWORD_ONLY]
        count = slots + 1  # Of the variables, which come first.
        at = next(position for position, input in enumerate(names) if input in _GRADIENTS)  # Indices may follow.

        def with_scalars(operands: Sequence[Value], attrs: dict[str, Any]) -> Rule:
            """The rule as a function of the variables and the gradient."""
            return lambda *tensors: rule(*tensors[:-1], *operands[count:at], tensors[-1], *operands[at + 1 :], **attrs)

        @variables.atomic
        @wraps(rule)
        def in_line(*operands: Value, **attrs: Any) -> None:
            tensors = [*map(variables.read, operands[:count]), operands[at]]
            message = "A variable, its slots and its gradient must have the same shape: {} vs. {}"
            _store(operands, boxes.map_elements(with_scalars(operands, attrs), tensors, message))

        @shared
        @wraps(rule)
        def of_any_size(*operands: Value, **attrs: Any) -> Values:
            for handle in operands[:count]:
                handle.contents = core.Contents(operands[at].dtype, operands[at].shape, True)
            in_line(*operands, **attrs)
            return ()

        @wraps(rule)
        def dense(*operands: Value, **attrs: Any) -> None:
            if not _is_small(operands[:count], operands[at]):
                return in_line(*operands, **attrs)
            for handle in operands[:count]:
                variables.require_initialized(handle)
            of_any_size(*operands, **attrs)

        @variables.atomic
        @wraps(rule)
        def by_rows(*operands: Value, **attrs: Any) -> None:
            gradient, indices = operands[at : at + 2]
            step = with_scalars([*operands[:at], gradient, *operands[at + 2 :]], attrs)
            _store(operands, _stepped_rows(step, operands[:count], gradient, indices))

        inputs = [f"{input}: {'int64' if input == 'global_step' else 'T'}" for input in names[count:]]
        ranks = [None if position < count or position == at else 0 for position in range(len(names))]
        _define(f"Apply{name}", names[:count], inputs, ranks, dense, reference)
        if sparse:
            inputs[at - count : at - count + 1] = ["grad: T", "indices: Tindices"]
            ranks = [*ranks[: at + 1], 1, *ranks[at + 1 :]]
            _define(f"SparseApply{name}", names[:count], inputs, ranks, by_rows, reference)
        return rule

    return define


def _define(
    name: str, held: list[str], inputs: list[str], ranks: list[int | None], lower: Callable[..., None], reference: bool
) -> None:
    def signature(handle: str) -> str:
        return ", ".join([*(f"{variable}: {handle}" for variable in held), *inputs])

    op(f"Resource{name}", f"{signature('resource')} ->", ranks=ranks, traits=Trait.WRITES)(lower)
    if reference:
        op(name, f"{signature('ref T')} -> out: ref T", ranks=ranks, traits=Trait.WRITES)(
            variables.returning_handle(lower)
        )


def _is_small(handles: Values, gradient: Value) -> bool:
    """Whether the variables are known to be of the gradient's type, and that is small enough to share its update."""
    types = {Type(core.contents(handle).dtype, core.element_shape(handle)) for handle in handles}
    return types == {gradient.type} and 1 < (gradient.static_size or 0) <= _LARGEST_SHARED


def _store(handles: Values, values: Values) -> None:
    for handle, value in zip(handles, values):
        variables.write(handle, value)


def _stepped_rows(step: Rule, handles: Values, gradient: Value, indices: Value) -> Values:
    """An index that occurs twice is updated twice."""
    tensors = [variables.read(handle) for handle in handles]
    first = core.refine(tensors[0], (None,) * gradient.rank) if tensors[0].is_box else tensors[0]
    core.require(first.rank > 0, "var must be at least 1 dimensional")
    message = "A variable and its slots must have the same shape: {} vs. {}"
    tensors = [boxes.with_shape(x, first.shape, message) for x in (first, *tensors[1:])]
    gradient = boxes.with_shape(gradient, (*indices.shape, *first.shape[1:]), "grad has shape {}, but must have {}")
    core.require_in_range(indices, first.shape[0])
    return update_rows(tensors, indices, step, gradient)


def _towards(average: Value, x: Value, decay: Value) -> Value:
    """One step of a moving average."""
    return average + (x - average) * (1 - decay)


def _shrunk(x: Value, by: Value) -> Value:
    """Soft thresholding: `x` moved towards zero, but not past it."""
    return sign(x) * core.maximum(core.abs_(x) - by, 0)


@_optimizer("GradientDescent", sparse=False)
def gradient_descent(var: Value, alpha: Value, delta: Value) -> Values:
    return [var - delta * alpha]


@_optimizer("ProximalGradientDescent")
def proximal_gradient_descent(var: Value, alpha: Value, l1: Value, l2: Value, delta: Value) -> Values:
    return [_shrunk(var - delta * alpha, alpha * core.maximum(l1, 0)) / (1 + l2 * alpha)]


@_optimizer("Momentum", 1)
def momentum(
    var: Value, accum: Value, lr: Value, grad: Value, momentum: Value, *, use_nesterov: bool = False
) -> Values:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


@_optimizer("KerasMomentum", 1, reference=False)
def keras_momentum(
    var: Value, accum: Value, lr: Value, grad: Value, momentum: Value, *, use_nesterov: bool = False
) -> Values:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@_optimizer("Adagrad", 1)
def adagrad(var: Value, accum: Value, lr: Value, grad: Value, *, update_slots: bool = True) -> Values:
    return adagrad_with_epsilon(var, accum, lr, core.constant(0, lr.dtype), grad, update_slots=update_slots)


@_optimizer("AdagradV2", 1)
def adagrad_with_epsilon(
    var: Value, accum: Value, lr: Value, epsilon: Value, grad: Value, *, update_slots: bool = True
) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (core.sqrt(accum) + epsilon), accum


@_optimizer("ProximalAdagrad", 1)
def proximal_adagrad(var: Value, accum: Value, lr: Value, l1: Value, l2: Value, grad: Value) -> Values:
    accum = accum + grad * grad
    return *proximal_gradient_descent(var, lr / core.sqrt(accum), l1, l2, grad), accum


@_optimizer("AdagradDA", 2)
def adagrad_dual_averaging(
    var: Value,
    gradient_accumulator: Value,
    gradient_squared_accumulator: Value,
    grad: Value,
    lr: Value,
    l1: Value,
    l2: Value,
    global_step: Value,
) -> Values:
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    steps = core.convert(global_step, var.dtype)
    return -lr * _shrunk(total, steps * core.maximum(l1, 0)) / (l2 * steps * lr + core.sqrt(squares)), total, squares


@_optimizer("Adadelta", 2)
def adadelta(
    var: Value, accum: Value, accum_update: Value, lr: Value, rho: Value, epsilon: Value, grad: Value
) -> Values:
    accum = _towards(accum, grad * grad, rho)
    update = core.sqrt(accum_update + epsilon) / core.sqrt(accum + epsilon) * grad
    return var - update * lr, accum, _towards(accum_update, update * update, rho)


@_optimizer("RMSProp", 2)
def rms_prop(
    var: Value, ms: Value, mom: Value, lr: Value, rho: Value, momentum: Value, epsilon: Value, grad: Value
) -> Values:
    ms = _towards(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / core.sqrt(ms + epsilon)
    return var - mom, ms, mom


@_optimizer("CenteredRMSProp", 3)
def centered_rms_prop(
    var: Value, mg: Value, ms: Value, mom: Value, lr: Value, rho: Value, momentum: Value, epsilon: Value, grad: Value
) -> Values:
    mg = _towards(mg, grad, rho)
    var, ms, mom = rms_prop(var, ms, mom, lr, rho, momentum, epsilon - mg * mg, grad)
    return var, mg, ms, mom


def _corrected_rate(lr: Value, beta1_power: Value, beta2_power: Value) -> Value:
    """Makes up for Adam's averages starting at zero."""
    return lr * core.sqrt(1 - beta2_power) / (1 - beta1_power)


# fmt: off
@_optimizer("Adam", 2, sparse=False)
def adam(
    var: Value, m: Value, v: Value, beta1_power: Value, beta2_power: Value, lr: Value, beta1: Value, beta2: Value,
    epsilon: Value, grad: Value, *, use_nesterov: bool = False,
) -> Values:
    m, v = _towards(m, grad, beta1), _towards(v, grad * grad, beta2)
    direction = _towards(m, grad, beta1) if use_nesterov else m
    return var - direction * _corrected_rate(lr, beta1_power, beta2_power) / (core.sqrt(v) + epsilon), m, v


@_optimizer("AdamWithAmsgrad", 3, sparse=False, reference=False)
def amsgrad(
    var: Value, m: Value, v: Value, vhat: Value, beta1_power: Value, beta2_power: Value, lr: Value, beta1: Value,
    beta2: Value, epsilon: Value, grad: Value,
) -> Values:
    m, v = _towards(m, grad, beta1), _towards(v, grad * grad, beta2)
    vhat = core.maximum(vhat, v)
    return var - m * _corrected_rate(lr, beta1_power, beta2_power) / (core.sqrt(vhat) + epsilon), m, v, vhat


@_optimizer("AdaMax", 2, sparse=False)
def ada_max(
    var: Value, m: Value, v: Value, beta1_power: Value, lr: Value, beta1: Value, beta2: Value, epsilon: Value,
    grad: Value,
) -> Values:
    m, v = _towards(m, grad, beta1), core.maximum(beta2 * v, core.abs_(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@_optimizer("FtrlV2", 2)
def ftrl_with_shrinkage(
    var: Value, accum: Value, linear: Value, grad: Value, lr: Value, l1: Value, l2: Value, l2_shrinkage: Value,
    lr_power: Value, *, multiply_linear_by_lr: bool = False,
) -> Values:
    old, accum = accum, accum + grad * grad
    before, after = core.power(old, -lr_power), core.power(accum, -lr_power)
    grad = grad + 2 * l2_shrinkage * var
    if multiply_linear_by_lr:
        grad, l1, l2 = grad * lr, l1 * lr, l2 * lr
    else:
        before, after = before / lr, after / lr
    linear = linear + grad - (after - before) * var
    return core.select(core.abs_(linear) > l1, -_shrunk(linear, l1) / (after + 2 * l2), 0), accum, linear


@_optimizer("Ftrl", 2)
def ftrl(
    var: Value, accum: Value, linear: Value, grad: Value, lr: Value, l1: Value, l2: Value, lr_power: Value,
    *, multiply_linear_by_lr: bool = False,
) -> Values:
    inputs = (var, accum, linear, grad, lr, l1, l2, core.constant(0, lr.dtype), lr_power)
    return ftrl_with_shrinkage(*inputs, multiply_linear_by_lr=multiply_linear_by_lr)
# fmt: on


@_optimizer("AddSign", 1, sparse=False)
def add_sign(var: Value, m: Value, lr: Value, alpha: Value, sign_decay: Value, beta: Value, grad: Value) -> Values:
    m = _towards(m, grad, beta)
    return var - lr * (alpha + sign_decay * sign(grad) * sign(m)) * grad, m


@_optimizer("PowerSign", 1, sparse=False)
def power_sign(var: Value, m: Value, lr: Value, logbase: Value, sign_decay: Value, beta: Value, grad: Value) -> Values:
    m = _towards(m, grad, beta)
    return var - lr * core.exp(logbase * sign_decay * sign(grad) * sign(m)) * grad, m
