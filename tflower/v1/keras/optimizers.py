"""`tf.keras.optimizers`. Their settings are variables, so that a callback can change the learning rate."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import convert_to_tensor, init_scope, name_scope, raw
from tflower.v1 import train
from tflower.v1.framework.graphs import control_dependencies, group, is_tensor
from tflower.v1.framework.indexed_slices import IndexedSlices, deduplicated
from tflower.v1.keras import backend as K
from tflower.v1.keras import schedules
from tflower.v1.keras.backend.state import track_variable
from tflower.v1.keras.serialization import Configurable, finder, serialize
from tflower.v1.ops import arrays
from tflower.v1.ops.reductions import clip_by_norm
from tflower.v1.state.assignment import scatter_update

__all__ = [
    "SGD", "Adadelta", "Adagrad", "Adam", "Adamax", "Nadam", "Optimizer", "RMSprop", "deserialize", "get", "schedules",
    "serialize",
]  # fmt: skip


class Optimizer(Configurable):
    """A subclass states its settings, names its slots, and gives its rule as a function of values."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    _CONSTANT = "epsilon", "nesterov", "amsgrad", "centered", "initial_accumulator_value"

    def __init__(self, *args: Any, name: str | None = None, **options: Any) -> None:
        options |= {"learning_rate": options.pop("lr")} if "lr" in options else {}
        self._clipping: dict[str, Any] = {key: options.pop(key) for key in ("clipnorm", "clipvalue") if key in options}
        if unknown := options.keys() - {*self.defaults, "decay"}:
            raise TypeError(f"Unexpected keyword argument passed to optimizer: {sorted(unknown)}")
        given = {key: x for key, x in (dict(zip(self.defaults, args)) | options).items() if x is not None}
        self._given = {"decay": 0.0, **self.defaults, **given}
        self._given["learning_rate"] = schedules.deserialize(self._given.get("learning_rate"))
        self._name, self._slots = name or type(self).__name__, dict[str, dict[Any, Any]]()
        self._hyper: dict[str, Any] = {}
        self._iterations: Any = None
        self.weights: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        name = "learning_rate" if name == "lr" else name
        if name not in vars(self).get("_given", ()):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return self._create_hyper().get(name, self._given[name])

    def __setattr__(self, name: str, value: Any) -> None:
        name = "learning_rate" if name == "lr" else name
        if name in vars(self).get("_hyper", ()):
            K.set_value(self._hyper[name], value)
        elif name in vars(self).get("_given", ()):
            self._given[name] = value
        else:
            super().__setattr__(name, value)

    def _create_hyper(self) -> dict[str, Any]:
        for name, value in sorted(self._given.items()):
            if name not in (*self._CONSTANT, *self._hyper) and not (is_tensor(value) or callable(value)):
                self._hyper[name] = K.variable(float(value), "float32", name, trainable=False)
        return self._hyper

    @property
    def iterations(self) -> Any:
        if self._iterations is None:
            self.iterations = K.variable(0, "int64", "iter", trainable=False)
        return self._iterations

    @iterations.setter
    def iterations(self, variable: Any) -> None:
        self._iterations = variable
        self.weights.insert(0, variable)

    def variables(self) -> list[Any]:
        return self.weights

    def get_weights(self) -> list[Any]:
        return K.batch_get_value(self.weights)

    def set_weights(self, weights: Sequence[Any]) -> None:
        K.batch_set_value(zip(self.weights, weights, strict=True))

    def get_slot_names(self) -> list[str]:
        return list(self._slots)

    def get_slot(self, var: Any, slot_name: str) -> Any:
        return self._slots[slot_name][var]

    def _trackable_children(self) -> dict[str, Any]:
        return {
            x.op.name.rpartition("/")[2]: x for x in self.weights if not x.shape.rank and not self._is_slot(x)
        } | self._hyper

    def _is_slot(self, variable: Any) -> bool:
        return any(variable in slots.values() for slots in self._slots.values())

    def get_config(self) -> dict[str, Any]:
        values = dict(zip(self._hyper, map(float, K.batch_get_value(list(self._hyper.values())))))
        given = {key: serialize(value) for key, value in self._given.items()}
        return {"name": self._name, **self._clipping, **given, **values}

    def get_gradients(self, loss: Any, params: Sequence[Any]) -> list[Any]:
        with name_scope(f"{self._name}/gradients"):
            found = K.gradients(loss, list(params))
        if lacking := [x.name for x, gradient in zip(params, found) if gradient is None]:
            raise ValueError(f"The loss has no gradient for {lacking}")
        if limit := self._clipping.get("clipnorm"):
            found = [clip_by_norm(gradient, limit) for gradient in found]
        if limit := self._clipping.get("clipvalue"):
            found = [K.clip(gradient, -limit, limit) for gradient in found]
        return list(found)

    def get_updates(self, loss: Any, params: Sequence[Any]) -> list[Any]:
        return [self.apply_gradients(zip(self.get_gradients(loss, params), params))]

    def minimize(self, loss: Callable[[], Any], var_list: Any, name: str | None = None) -> Any:
        value = loss() if callable(loss) else loss
        return self.get_updates(value, var_list() if callable(var_list) else var_list)[0]

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]], name: str | None = None) -> Any:
        pairs = [(gradient, variable) for gradient, variable in grads_and_vars if gradient is not None]
        with name_scope(self._name):
            with init_scope():
                count = self.iterations
                self._create_hyper()
                self._create_slots([variable for _, variable in pairs])
            settings = self._values(K.cast(count, "float32"))
            with control_dependencies([self._update(gradient, variable, settings) for gradient, variable in pairs]):
                return count.assign_add(1).op

    def _create_slots(self, variables: list[Any]) -> None:
        for name, value in self._slot_values().items():
            slots = self._slots.setdefault(name, {})
            for x in (x for x in variables if x not in slots):
                first = arrays.fill(x.shape, convert_to_tensor(value, x.dtype.base_dtype))
                slots[x] = K.variable(first, x.dtype.base_dtype, f"{x.op.name}/{name}", trainable=False)
                self.weights.append(slots[x])

    def _values(self, done: Any) -> dict[str, Any]:
        """The settings as tensors, with the decayed `learning_rate`, and the number `t` of this step."""
        values = self._given | {name: x.read_value() for name, x in self._hyper.items()}
        rate = values["learning_rate"]
        rate = (rate(self.iterations) if hasattr(rate, "get_config") else rate()) if callable(rate) else rate
        return values | {
            "learning_rate": rate / (1 + values["decay"] * done) if self._given["decay"] else rate,
            "t": done + 1,
        }

    def _update(self, gradient: Any, variable: Any, settings: dict[str, Any]) -> Any:
        targets = [variable, *(self._slots[name][variable] for name in self._slot_values())]
        settings = {key: K.cast(x, variable.dtype.base_dtype) if is_tensor(x) else x for key, x in settings.items()}
        if isinstance(gradient, IndexedSlices) and self._is_by_rows():
            rows = deduplicated(gradient)
            after = self._rule(rows.values, *(K.gather(x, rows.indices) for x in targets), **settings)
            done = group([scatter_update(x, rows.indices, new) for x, new in zip(targets, after)])
        else:
            after = self._rule(convert_to_tensor(gradient), *(x.read_value() for x in targets), **settings)
            if isinstance(gradient, IndexedSlices) and isinstance(self, Nadam):  # Its slots alone change in all rows.
                moved = scatter_update(variable, gradient.indices, K.gather(after[0], gradient.indices))
                done = group(moved, [x.assign(new) for x, new in zip(targets[1:], after[1:])])
            else:
                done = group([x.assign(new) for x, new in zip(targets, after)])
        with control_dependencies([done]):
            return variable.assign(variable.constraint(variable.read_value())) if variable.constraint else done

    def _slot_values(self) -> dict[str, float]:
        return {}

    def _is_by_rows(self) -> bool:
        """Whether the rows that a sparse gradient lacks are left as they are, slots included."""
        return True

    def _rule(self, gradient: Any, *values: Any, **settings: Any) -> Sequence[Any]:
        """The new values of a variable and its slots."""
        raise NotImplementedError(f"{type(self).__name__} has no rule: tflower's Keras optimizers cannot be extended")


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
