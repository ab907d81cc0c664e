"""What Keras's optimizers share: settings, slots, and the step that applies gradients."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import convert_to_tensor, init_scope, name_scope
from tflower.v1.framework.graphs import control_dependencies, group, is_tensor
from tflower.v1.framework.indexed_slices import IndexedSlices, deduplicated
from tflower.v1.keras import backend as K
from tflower.v1.keras import initializers, schedules
from tflower.v1.keras.serialization import Configurable, serialize
from tflower.v1.ops import arrays
from tflower.v1.ops.reductions import clip_by_norm
from tflower.v1.state.assignment import scatter_add, scatter_update


class Optimizer(Configurable):
    """Those of this module state their settings, name their slots, and give their rule as a function of values.

    A program's own subclass defines `get_updates`, or `_create_slots` and `_resource_apply_dense`.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    _use_locking = True
    _moves_only_given_rows = False
    """Whether a sparse gradient changes the slots in all rows, but the variable only in its own."""
    _CONSTANT = "epsilon", "nesterov", "amsgrad", "centered", "initial_accumulator_value"

    def __init__(self, *args: Any, name: str | None = None, **options: Any) -> None:
        options |= {"learning_rate": options.pop("lr")} if "lr" in options else {}
        self._clipping: dict[str, Any] = {key: options.pop(key) for key in ("clipnorm", "clipvalue") if key in options}
        if unknown := options.keys() - {*self.defaults, "decay", "learning_rate"}:
            raise TypeError(f"Unexpected keyword argument passed to optimizer: {sorted(unknown)}")
        given = {key: x for key, x in (dict(zip(self.defaults, args)) | options).items() if x is not None}
        self._step: dict[str, Any] = {}
        self._initial_decay = given.get("decay", 0.0)
        self._given: dict[str, Any] = {"decay": 0.0, **self.defaults, **given} if self.defaults else {}
        if self.defaults:
            self._given["learning_rate"] = schedules.deserialize(self._given["learning_rate"])
        elif args:
            name = args[0]
        # A subclass of Adam is named Adam.
        kind = next(x for x in type(self).__mro__ if not self.defaults or x.__module__.startswith("tflower."))
        self._name, self._slots = name or kind.__name__, dict[str, dict[Any, Any]]()
        self._hyper: dict[str, Any] = {}
        self._iterations: Any = None
        self.weights: list[Any] = []
        self.updates: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        name = "learning_rate" if name == "lr" else name
        if name in (plain := vars(self) | vars(self).get("_clipping", {})):
            return plain[name]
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
            is_constant = name in self._CONSTANT and name in self.defaults
            if not (is_constant or name in self._hyper or is_tensor(value) or callable(value)):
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
        settings = {key: self._serialize_hyperparameter(key) for key in self._given if self.defaults}
        return {"name": self._name, **self._clipping, **settings}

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
            state = self._prepare([variable for _, variable in pairs])
            self._step = self._values(K.cast(count, "float32")) if self.defaults else {}
            with control_dependencies([self._apply(gradient, variable, state) for gradient, variable in pairs]):
                return count.assign_add(1).op

    def _apply(self, gradient: Any, variable: Any, state: Any) -> Any:
        if isinstance(gradient, IndexedSlices):
            method: Any = self._resource_apply_sparse_duplicate_indices
            asked: Any = self._resource_apply_sparse
            operands = [gradient.values, variable, gradient.indices]
        else:
            method = asked = self._resource_apply_dense
            operands = [gradient, variable]
        more = {"apply_state": state} if "apply_state" in inspect.signature(asked).parameters else {}
        with control_dependencies([done := group(method(*operands, **more))]):
            return variable.assign(variable.constraint(variable.read_value())) if variable.constraint else done

    def _create_slots(self, variables: list[Any]) -> None:
        for name, value in self._slot_values().items():
            for variable in variables:
                self.add_slot(variable, name, initializers.Constant(value))

    def _values(self, done: Any) -> dict[str, Any]:
        """The settings as tensors, with the decayed `learning_rate`, and the number `t` of this step."""
        values = self._given | {name: x.read_value() for name, x in self._hyper.items()}
        rate = values["learning_rate"]
        rate = (rate(self.iterations) if hasattr(rate, "get_config") else rate()) if callable(rate) else rate
        return values | {
            "learning_rate": rate / (1 + values["decay"] * done) if self._given["decay"] else rate,
            "t": done + 1,
        }

    def _update(self, gradient: Any, variable: Any) -> Any:
        targets = [variable, *(self._slots[name][variable] for name in self._slot_values())]
        settings = {key: K.cast(x, variable.dtype.base_dtype) if is_tensor(x) else x for key, x in self._step.items()}
        if isinstance(gradient, IndexedSlices) and self._is_by_rows():
            after = self._rule(gradient.values, *(K.gather(x, gradient.indices) for x in targets), **settings)
            done = group([scatter_update(x, gradient.indices, new) for x, new in zip(targets, after)])
        else:
            after = self._rule(convert_to_tensor(gradient), *(x.read_value() for x in targets), **settings)
            if isinstance(gradient, IndexedSlices) and self._moves_only_given_rows:
                moved = scatter_update(variable, gradient.indices, K.gather(after[0], gradient.indices))
                done = group(moved, [x.assign(new) for x, new in zip(targets[1:], after[1:])])
            else:
                done = group([x.assign(new) for x, new in zip(targets, after)])
        return done

    def _slot_values(self) -> dict[str, float]:
        return {}

    def _is_by_rows(self) -> bool:
        """Whether the rows that a sparse gradient lacks are left as they are, slots included."""
        return True

    def _rule(self, gradient: Any, *values: Any, **settings: Any) -> Sequence[Any]:
        """The new values of a variable and its slots."""
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_dense and _resource_apply_sparse")

    # What a program's subclass calls or replaces, under TensorFlow's names

    def add_slot(self, var: Any, slot_name: str, initializer: Any = "zeros") -> Any:
        if var not in (slots := self._slots.setdefault(slot_name, {})):
            dtype, first = var.dtype.base_dtype, initializer
            if isinstance(initializer, str) or callable(initializer):
                first = initializers.get(initializer)(var.shape, dtype=dtype)
            elif hasattr(initializer, "initialized_value"):
                first = initializer.initialized_value()
            slots[var] = K.variable(first, dtype, f"{var.op.name}/{slot_name}", trainable=False)
            self.weights.append(slots[var])
        return slots[var]

    def _set_hyper(self, name: str, value: Any) -> None:
        if name in self._hyper:
            K.set_value(self._hyper[name], value)
        else:
            self._given[name] = schedules.deserialize(value) if isinstance(value, Mapping) else value

    def _get_hyper(self, name: str, dtype: Any = None) -> Any:
        value = self._create_hyper().get(name, self._given[name])
        if hasattr(value, "get_config"):  # A schedule.
            return value
        value = value() if callable(value) else value
        return K.cast(value, dtype) if dtype else value

    def _serialize_hyperparameter(self, name: str) -> Any:
        value = self._hyper.get(name, self._given[name])
        return float(K.get_value(value)) if is_tensor(value) else serialize(value)

    def _decayed_lr(self, var_dtype: Any) -> Any:
        rate, done = self._get_hyper("learning_rate", var_dtype), K.cast(self.iterations, var_dtype)
        rate = K.cast(rate(done), var_dtype) if callable(rate) else rate
        return rate / (1 + self._get_hyper("decay", var_dtype) * done) if self._initial_decay else rate

    def _prepare(self, var_list: list[Any]) -> Any:
        """The `apply_state`: what the variables of a device and a dtype share in one step."""
        state: dict[Any, Any] = {(x.device, x.dtype.base_dtype): {} for x in var_list}
        for device, dtype in state:
            self._prepare_local(device, dtype, state)
        return state

    def _prepare_local(self, var_device: str, var_dtype: Any, apply_state: Any) -> None:
        if "learning_rate" in self._given:
            apply_state[var_device, var_dtype]["lr_t"] = self._decayed_lr(var_dtype)

    def _fallback_apply_state(self, var_device: str, var_dtype: Any) -> Any:
        self._prepare_local(var_device, var_dtype, state := {(var_device, var_dtype): dict[str, Any]()})
        return state[var_device, var_dtype]

    def _resource_apply_dense(self, grad: Any, var: Any, apply_state: Any = None) -> Any:
        return self._update(grad, var)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any, apply_state: Any = None) -> Any:
        return self._update(IndexedSlices(grad, indices, arrays.shape(var)), var)

    def _resource_apply_sparse_duplicate_indices(self, grad: Any, var: Any, indices: Any, **options: Any) -> Any:
        rows = deduplicated(IndexedSlices(grad, indices, arrays.shape(var)))
        return self._resource_apply_sparse(rows.values, var, rows.indices, **options)

    def _resource_scatter_add(self, x: Any, i: Any, v: Any) -> Any:
        return convert_to_tensor(scatter_add(x, i, v))

    def _resource_scatter_update(self, x: Any, i: Any, v: Any) -> Any:
        return convert_to_tensor(scatter_update(x, i, v))
