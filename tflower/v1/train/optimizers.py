"""The optimizers. Each one's update is a single op, whose rule is in `compiler/ops/state/optimizers.py`."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, build, convert_to_tensor, get_default_graph
from tflower.compiler.ops import OPS
from tflower.runtime.dtypes import DType
from tflower.v1.framework.graphs import group
from tflower.v1.framework.indexed_slices import IndexedSlices
from tflower.v1.ops.arrays import shape
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.assignment import assign, scatter_sub
from tflower.v1.state.variables import Variable
from tflower.v1.train.optimizer import Optimizer, filled_like


def _private(**values: Any) -> dict[str, tuple[str, Any]]:
    return {key: (f"_{key}", value) for key, value in values.items()}


class _Fused(Optimizer):
    """Updates with the op Apply`rule`, or with SparseApply`rule` the rows that a gradient has.

    `slots` gives the name and the first value of each of the op's further variables, in the order of creation that
    decides their names in a checkpoint. `inputs` are its scalars and attributes, by their names; each is
    a value, with the private attribute under which TensorFlow keeps it, since programs and subclasses use those.
    """

    def __init__(self, name: str, rule: str, slots: Mapping[str, tuple[str, Any]], **inputs: tuple[str, Any]) -> None:
        super().__init__(False, name)
        self._rule, self._slot_inputs = rule, slots
        self._slot_names: Mapping[str, str | None] = {}  # For their variables, in place of the optimizer's.
        self._inputs = {key: attribute for key, (attribute, _) in inputs.items()}
        self._prepared: dict[tuple[str, float, DType], Tensor] = {}  # The constants that the updates can share.
        vars(self).update(inputs.values())

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for variable in var_list:
            for name, value in self._slot_inputs.values():
                self._get_or_make_slot(
                    variable, filled_like(variable, value), name, self._slot_names.get(name) or self._name
                )

    def _scalars(self) -> dict[str, Any]:
        values = {key: getattr(self, attribute) for key, attribute in self._inputs.items()}
        return {key: value() if callable(value) else value for key, value in values.items()}

    def _prepare(self) -> None:
        """For subclasses, under both of the spellings that TensorFlow's optimizers have: `_lr_t`, `_decay_tensor`."""
        self._prepared = {}
        for key, value in _Fused._scalars(self).items():
            if not isinstance(value, bool):
                tensor = convert_to_tensor(value, name=self._inputs[key].lstrip("_"))
                vars(self).update({f"{self._inputs[key]}_{ending}": tensor for ending in ("t", "tensor")})
                if isinstance(value, float):
                    self._prepared[key, value, tensor.dtype] = tensor

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._build("Apply", var, {"delta" if "alpha" in self._inputs else "grad": grad})

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        if f"SparseApply{self._rule}" not in OPS:  # Adam's averages decay in every row.
            dense = convert_to_tensor(IndexedSlices(grad.values, grad.indices, shape(var)), var.dtype.base_dtype)
            return _Fused._apply_dense(self, dense, var)
        return self._build("SparseApply", var, {"grad": grad.values, "indices": grad.indices})

    def _build(self, form: str, var: Variable, gradient: Mapping[str, Tensor]) -> Any:
        definition = OPS[f"Resource{form}{self._rule}" if var.is_resource else f"{form}{self._rule}"]
        given: dict[str, Any] = {"var": var, **gradient}
        given |= {key: self._slots[name][var] for key, (name, _) in self._slot_inputs.items()}
        for key, value in self._scalars().items():
            if isinstance(value, float):
                value = self._prepared.get((key, value, var.dtype.base_dtype), value)
            is_as_given = key in definition.parameters or key == "global_step"
            given[key] = value if is_as_given else cast(convert_to_tensor(value, preferred_dtype=var.dtype), var.dtype)
        return build(definition.type, **given)


class GradientDescentOptimizer(_Fused):
    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(name, "GradientDescent", {}, alpha=("_learning_rate", learning_rate))

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        rate = convert_to_tensor(self._scalars()["alpha"], preferred_dtype=var.dtype)
        return scatter_sub(var, grad.indices, grad.values * cast(rate, var.dtype))


class MomentumOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        slots = {"accum": ("momentum", 0)}
        inputs = _private(momentum=momentum, use_nesterov=use_nesterov)
        super().__init__(name, "Momentum", slots, lr=("_learning_rate", learning_rate), **inputs)


class AdagradOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"initial_accumulator_value must be positive: {initial_accumulator_value}")
        slots = {"accum": ("accumulator", initial_accumulator_value)}
        super().__init__(name, "Adagrad", slots, lr=("_learning_rate", learning_rate))


class AdagradDAOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        firsts = {"gradient_accumulator": 0, "gradient_squared_accumulator": initial_gradient_squared_accumulator_value}
        super().__init__(
            name,
            "AdagradDA",
            {key: (key, value) for key, value in firsts.items()},
            lr=("_learning_rate", learning_rate),
            l1=("_l1_regularization_strength", l1_regularization_strength),
            l2=("_l2_regularization_strength", l2_regularization_strength),
        )
        self._global_step = global_step

    def _scalars(self) -> dict[str, Any]:
        return super()._scalars() | {"global_step": self._global_step + 1}


class AdadeltaOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        slots = {key: (key, 0) for key in ("accum", "accum_update")}
        super().__init__(name, "Adadelta", slots, **_private(lr=learning_rate, rho=rho, epsilon=epsilon))


class RMSPropOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        slots = {"ms": ("rms", 1), **({"mg": ("mg", 0)} if centered else {}), "mom": ("momentum", 0)}
        rule = "CenteredRMSProp" if centered else "RMSProp"
        inputs = _private(momentum=momentum, epsilon=epsilon)
        super().__init__(name, rule, slots, lr=("_learning_rate", learning_rate), rho=("_decay", decay), **inputs)


class FtrlOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: Any = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: Any = 0.0,
        beta: Any = None,
    ) -> None:
        self._beta = beta
        slots = {"accum": ("accum", initial_accumulator_value), "linear": ("linear", 0)}
        super().__init__(
            name,
            "FtrlV2",
            slots,
            lr=("_learning_rate", learning_rate),
            lr_power=("_learning_rate_power", learning_rate_power),
            l1=("_l1_regularization_strength", l1_regularization_strength),
            l2=("_l2_regularization_strength", l2_regularization_strength),
            l2_shrinkage=("_l2_shrinkage_regularization_strength", l2_shrinkage_regularization_strength),
        )
        self._slot_names = {"accum": accum_name, "linear": linear_name}

    def _scalars(self) -> dict[str, Any]:
        scalars = super()._scalars()
        if self._beta is not None:
            scalars["l2"] = scalars["l2"] + self._beta / (2 * scalars["lr"])
        return scalars


class ProximalGradientDescentOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(
            name,
            "ProximalGradientDescent",
            {},
            alpha=("_learning_rate", learning_rate),
            l1=("_l1_regularization_strength", l1_regularization_strength),
            l2=("_l2_regularization_strength", l2_regularization_strength),
        )


class ProximalAdagradOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        super().__init__(
            name,
            "ProximalAdagrad",
            {"accum": ("accumulator", initial_accumulator_value)},
            lr=("_learning_rate", learning_rate),
            l1=("_l1_regularization_strength", l1_regularization_strength),
            l2=("_l2_regularization_strength", l2_regularization_strength),
        )


class AdamOptimizer(_Fused):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        slots = {key: (key, 0) for key in "mv"}
        super().__init__(name, "Adam", slots, **_private(lr=learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon))

    def _get_beta_accumulators(self) -> list[Variable]:
        return [self._get_non_slot_variable(f"beta{order}_power") for order, _ in enumerate(self._betas(), 1)]

    def _betas(self) -> Sequence[Any]:
        scalars = super()._scalars()
        return [scalars["beta1"], scalars["beta2"]]

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for order, beta in enumerate(self._betas(), 1):
            self._create_non_slot_variable(beta, f"beta{order}_power", var_list[0])
        super()._create_slots(var_list)

    def _scalars(self) -> dict[str, Any]:
        return super()._scalars() | dict(zip(("beta1_power", "beta2_power"), self._get_beta_accumulators()))

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        with get_default_graph().control_dependencies(update_ops):
            steps = [assign(power, power * beta) for power, beta in zip(self._get_beta_accumulators(), self._betas())]
        return group([*update_ops, *steps], name=name_scope)
