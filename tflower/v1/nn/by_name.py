"""The activations, initializers and regularizers that a layer takes by their names in Keras."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tflower.v1.nn import activations
from tflower.v1.ops import elementwise
from tflower.v1.ops.reductions import reduce_sum
from tflower.v1.state import initializers

_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(activations, name) for name in ("elu", "relu", "selu", "softmax", "softplus", "softsign", "swish")
    },
    "exponential": elementwise.exp,
    "hard_sigmoid": lambda x: elementwise.minimum(elementwise.maximum(0.2 * x + 0.5, 0), 1),
    "linear": lambda x: x,
    "sigmoid": elementwise.sigmoid,
    "tanh": elementwise.tanh,
}
_INITIALIZERS: dict[str, Callable[[], Any]] = {
    **{
        name: getattr(initializers, name)
        for family in ("glorot", "he", "lecun")
        for name in (f"{family}_normal", f"{family}_uniform")
    },
    **dict.fromkeys(("zeros", "zero"), initializers.zeros),
    **dict.fromkeys(("ones", "one"), initializers.ones),
    **dict.fromkeys(("random_uniform", "uniform"), partial(initializers.random_uniform, -0.05, 0.05)),
    **dict.fromkeys(("random_normal", "normal"), partial(initializers.random_normal, 0.0, 0.05)),
    "truncated_normal": partial(initializers.truncated_normal, 0.0, 0.05),
    "identity": initializers.identity,
    "orthogonal": initializers.orthogonal,
    "variance_scaling": initializers.variance_scaling,
}
_REGULARIZERS: dict[str, Callable[..., Any]] = {
    "l1": lambda x: 0.01 * reduce_sum(abs(x)),
    "l2": lambda x: 0.01 * reduce_sum(x * x),
    "l1_l2": lambda x: 0.01 * reduce_sum(abs(x) + x * x),
}


def _find(kind: str, table: Mapping[str, Any], name: str) -> Any:
    """The names of classes, such as `GlorotUniform`, serve too."""
    for key, value in table.items():
        if name in (key, key.title().replace("_", "")):
            return value
    raise ValueError(f"Unknown {kind} {name!r}: it must be one of {', '.join(sorted(table))}")


def as_activation(given: Any) -> Any:
    return _find("activation", _ACTIVATIONS, given) if isinstance(given, str) else given


def as_initializer(given: Any) -> Any:
    return _find("initializer", _INITIALIZERS, given)() if isinstance(given, str) else given


def as_regularizer(given: Any) -> Any:
    return _find("regularizer", _REGULARIZERS, given) if isinstance(given, str) else given
