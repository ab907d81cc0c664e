"""`tf.keras.activations`."""

from collections.abc import Callable
from typing import Any

from tflower.v1.keras.backend import elu, hard_sigmoid, relu, softmax
from tflower.v1.keras.serialization import finder, listed, serialize
from tflower.v1.nn.by_name import as_activation

__all__ = [
    "deserialize", "elu", "exponential", "get", "hard_sigmoid", "linear", "relu", "selu", "serialize", "sigmoid",
    "softmax", "softplus", "softsign", "tanh",
]  # fmt: skip


def _named(name: str) -> Callable[[Any], Any]:
    """A configuration holds an activation as its function's name."""

    def activation(x: Any) -> Any:
        return as_activation(name)(x)

    activation.__name__ = name
    return activation


exponential, linear, selu, sigmoid = map(_named, ("exponential", "linear", "selu", "sigmoid"))
softplus, softsign, tanh = map(_named, ("softplus", "softsign", "tanh"))
deserialize = finder("activation function", listed(globals()))


def get(identifier: Any) -> Any:
    return linear if identifier is None else deserialize(identifier)
