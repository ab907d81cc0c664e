"""`tf.keras.optimizers.schedules`: those of `tf.train`, as objects that an optimizer calls with its step."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from tflower.v1.keras.serialization import Configurable, finder, listed, serialize
from tflower.v1.train import schedules

__all__ = [
    "ExponentialDecay", "InverseTimeDecay", "LearningRateSchedule", "PiecewiseConstantDecay", "PolynomialDecay",
    "deserialize", "serialize",
]  # fmt: skip


class LearningRateSchedule(Configurable):
    def __call__(self, step: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _OfFunction(LearningRateSchedule):
    """Takes its function's arguments but for the step, with `initial_learning_rate` for `learning_rate`."""

    function: ClassVar[Callable[..., Any]]
    step: ClassVar[str] = "global_step"

    def __init__(self, *args: Any, **options: Any) -> None:
        names = [name for name in inspect.signature(type(self).function).parameters if name != self.step]
        self._given = dict(zip(("initial_learning_rate" if x == "learning_rate" else x for x in names), args)) | options

    def __call__(self, step: Any) -> Any:
        given = {name.removeprefix("initial_"): value for name, value in self._given.items()}
        return type(self).function(**given, **{self.step: step})

    def get_config(self) -> dict[str, Any]:
        return dict(self._given)


class ExponentialDecay(_OfFunction):
    function = schedules.exponential_decay


class InverseTimeDecay(_OfFunction):
    function = schedules.inverse_time_decay


class PolynomialDecay(_OfFunction):
    function = schedules.polynomial_decay


class PiecewiseConstantDecay(_OfFunction):
    function, step = schedules.piecewise_constant, "x"


class CosineDecay(_OfFunction):
    function = schedules.cosine_decay


deserialize = finder("schedule", listed(globals()) | {"CosineDecay": CosineDecay})
