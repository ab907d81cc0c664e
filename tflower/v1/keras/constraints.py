"""`tf.keras.constraints`: functions that an optimizer applies to a variable after each update."""

from dataclasses import dataclass
from typing import Any

from tflower.v1.keras import backend as K
from tflower.v1.keras.serialization import Configurable, finder, listed, serialize

__all__ = [
    "Constraint", "MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm", "deserialize", "get", "max_norm", "min_max_norm",
    "non_neg", "serialize", "unit_norm",
]  # fmt: skip


class Constraint(Configurable):
    def __call__(self, w: Any) -> Any:
        return w


def _rescaled(w: Any, axis: Any, wanted: Any) -> Any:
    norms = K.sqrt(K.sum(K.square(w), axis, True))
    return w * (wanted(norms) / (K.epsilon() + norms))


@dataclass(eq=False)
class MaxNorm(Constraint):
    max_value: float = 2
    axis: Any = 0

    def __call__(self, w: Any) -> Any:
        return _rescaled(w, self.axis, lambda norms: K.clip(norms, 0, self.max_value))


@dataclass(eq=False)
class MinMaxNorm(Constraint):
    min_value: float = 0.0
    max_value: float = 1.0
    rate: float = 1.0
    axis: Any = 0

    def __call__(self, w: Any) -> Any:
        return _rescaled(w, self.axis, lambda x: x + self.rate * (K.clip(x, self.min_value, self.max_value) - x))


@dataclass(eq=False)
class UnitNorm(Constraint):
    axis: Any = 0

    def __call__(self, w: Any) -> Any:
        return _rescaled(w, self.axis, lambda norms: 1)


class NonNeg(Constraint):
    def __call__(self, w: Any) -> Any:
        return K.relu(w)


max_norm, min_max_norm, non_neg, unit_norm = MaxNorm, MinMaxNorm, NonNeg, UnitNorm
get = deserialize = finder("constraint", listed(globals()))
