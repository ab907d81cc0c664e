"""`tf.keras.optimizers`. Their settings are variables, so that a callback can change the learning rate."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import convert_to_tensor, name_scope, raw
from tflower.v1 import train
from tflower.v1.framework.graphs import is_tensor
from tflower.v1.keras import backend as K
from tflower.v1.keras import schedules
from tflower.v1.keras.backend.state import track_variable
from tflower.v1.keras.engine.optimizer import Optimizer
from tflower.v1.keras.serialization import finder, serialize

__all__ = [
    "SGD", "Adadelta", "Adagrad", "Adam", "Adamax", "Nadam", "Optimizer", "RMSprop", "deserialize", "get", "schedules",
    "serialize",
]  # fmt: skip


class SGD(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.01, "momentum": 0.0, "nesterov": False}

    def _slot_values(self) -> dict[str, float]:
        return {"momentum": 0} if is_tensor(self._given["momentum"]) or self._given["momentum"] else {}

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        step = -s["learning_rate"] * gradient
        if len(values) == 1:
            return [values[0] + step]
        velocity = s["momentum"] * values[1] + step
        return values[0] + (s["momentum"] * velocity + step if s["nesterov"] else velocity), velocity


class RMSprop(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.001, "rho": 0.9, "momentum": 0.0, "epsilon": 1e-7, "centered": False}

    def _is_by_rows(self) -> bool:
        return bool(is_tensor(self._given["momentum"]) or self._given["momentum"])

    def _slot_values(self) -> dict[str, float]:
        return dict.fromkeys(["rms", *["momentum"] * self._is_by_rows(), *["mg"] * self._given["centered"]], 0)

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        x, squares, *others = values
        squares = s["rho"] * squares + (1 - s["rho"]) * gradient * gradient
        means = [s["rho"] * others[-1] + (1 - s["rho"]) * gradient] if s["centered"] else []
        spread, step = squares - means[0] * means[0] if means else squares, s["learning_rate"] * gradient
        if not self._is_by_rows():
            return x - step / (raw.Sqrt(spread) + s["epsilon"]), squares, *means
        velocity = s["momentum"] * others[0] + step * raw.Rsqrt(spread + s["epsilon"])
        return x - velocity, squares, velocity, *means


class Adagrad(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.001, "initial_accumulator_value": 0.1, "epsilon": 1e-7}

    def _slot_values(self) -> dict[str, float]:
        return {"accumulator": self._given["initial_accumulator_value"]}

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        squares = values[1] + gradient * gradient
        return values[0] - s["learning_rate"] * gradient / (raw.Sqrt(squares) + s["epsilon"]), squares


class Adadelta(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.001, "rho": 0.95, "epsilon": 1e-7}

    def _slot_values(self) -> dict[str, float]:
        return {"accum_grad": 0, "accum_var": 0}

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        x, squares, steps = values
        squares = s["rho"] * squares + (1 - s["rho"]) * gradient * gradient
        step = gradient * raw.Sqrt(steps + s["epsilon"]) * raw.Rsqrt(squares + s["epsilon"])
        return x - s["learning_rate"] * step, squares, s["rho"] * steps + (1 - s["rho"]) * step * step


def _moments(gradient: Any, m: Any, v: Any, s: Mapping[str, Any]) -> tuple[Any, Any]:
    return m + (gradient - m) * (1 - s["beta_1"]), v + (gradient * gradient - v) * (1 - s["beta_2"])


class Adam(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.001, "beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7, "amsgrad": False}

    def _is_by_rows(self) -> bool:
        return False

    def _slot_values(self) -> dict[str, float]:
        return dict.fromkeys(["m", "v", *["vhat"] * self._given["amsgrad"]], 0)

    def _values(self, done: Any) -> dict[str, Any]:
        s = super()._values(done)
        return s | {"rate": s["learning_rate"] * raw.Sqrt(1 - s["beta_2"] ** s["t"]) / (1 - s["beta_1"] ** s["t"])}

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        m, v = _moments(gradient, values[1], values[2], s)
        peaks = [K.maximum(peak, v) for peak in values[3:]]
        return values[0] - s["rate"] * m / (raw.Sqrt(peaks[0] if peaks else v) + s["epsilon"]), m, v, *peaks


class Adamax(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.001, "beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7}

    def _slot_values(self) -> dict[str, float]:
        return {"m": 0, "v": 0}

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        m, v = _moments(gradient, values[1], values[2], s)[0], K.maximum(s["beta_2"] * values[2], abs(gradient))
        return values[0] - s["learning_rate"] / (1 - s["beta_1"] ** s["t"]) * m / (v + s["epsilon"]), m, v


class Nadam(Adamax):
    """Its `decay` is that of the momentum's schedule, not of the learning rate."""

    _moves_only_given_rows = True

    def __init__(self, *args: Any, schedule_decay: float = 0.004, **options: Any) -> None:
        super().__init__(*args, **{"decay": schedule_decay, **options})

    def _is_by_rows(self) -> bool:
        return False

    def _create_slots(self, variables: list[Any]) -> None:
        if not self._slots:
            self._product = K.variable(1.0, "float32", "momentum_cache", trainable=False)
            self.weights.append(self._product)
        super()._create_slots(variables)

    def _values(self, done: Any) -> dict[str, Any]:
        s = super()._values(done) | {"learning_rate": convert_to_tensor(self.learning_rate)}
        now, then = (s["beta_1"] * (1 - 0.5 * 0.96 ** (s["decay"] * t)) for t in (s["t"], s["t"] + 1))
        product = self._product.assign(self._product * now)
        return s | {"fresh": (1 - now) / (1 - product), "carried": then / (1 - product * then)}

    def _rule(self, gradient: Any, *values: Any, **s: Any) -> Sequence[Any]:
        m, v = _moments(gradient, values[1], values[2], s)
        scale = raw.Sqrt(v / (1 - s["beta_2"] ** s["t"])) + s["epsilon"]
        return values[0] - s["learning_rate"] * (s["fresh"] * gradient + s["carried"] * m) / scale, m, v


class TFOptimizer:
    """Lets a model train with an optimizer of `tf.train`."""

    def __init__(self, optimizer: train.Optimizer) -> None:
        self.optimizer = optimizer
        with name_scope("TFOptimizer"):
            self.iterations = K.variable(0, "int64", "iterations")

    def _trackable_children(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer, "global_step": self.iterations}

    def get_updates(self, loss: Any, params: Sequence[Any]) -> list[Any]:
        step = self.optimizer.minimize(loss, self.iterations, list(params))
        for variable in self.optimizer.variables():
            track_variable(variable)
        return [step]


_KNOWN = {
    name: kind
    for kind in (SGD, RMSprop, Adagrad, Adadelta, Adam, Adamax, Nadam)
    for name in (kind.__name__, kind.__name__.lower())
}
deserialize = finder("optimizer", _KNOWN)


def get(identifier: Any) -> Any:
    if isinstance(identifier, train.Optimizer):
        return TFOptimizer(identifier)
    return deserialize(identifier.lower() if isinstance(identifier, str) else identifier)
