"""What all optimizers share: from a loss to gradients, and from gradients to one op that updates the variables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import (
    Operation,
    Tensor,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
)
from tflower.runtime import dtypes
from tflower.runtime.collection import without_collection
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.framework.indexed_slices import IndexedSlices, deduplicated
from tflower.v1.framework.wrapping import apply, with_hints
from tflower.v1.ops import arrays
from tflower.v1.ops.gradients import gradients
from tflower.v1.state.assignment import assign, assign_add
from tflower.v1.state.variable_scopes import get_variable_scope, variable_scope
from tflower.v1.state.variables import Variable

GradientPairs = Iterable[tuple[Any, Variable]]


def create_slot(primary: Any, value: Any, name: str) -> Variable:
    """A variable that goes with another, or with a tensor. Checkpoints know it as `primary/name`."""
    with init_scope(), get_default_graph().name_scope(None), variable_scope(None, f"{primary.op.name}/{name}"):
        path, is_resource = get_variable_scope().name, getattr(primary, "is_resource", None)
        with get_default_graph().name_scope(None):
            path = f"{path}/" if path not in get_default_graph().nodes else path
            is_known = primary.shape.is_fully_defined()
            slot = Variable(value, False, validate_shape=is_known, name=path, use_resource=is_resource)
    if place := getattr(primary, "_save_slice_info", None):
        # In a scope this cuts the name at the wrong place, as TensorFlow does: checkpoints have `kernel/t_0/Adagrad`.
        suffix = "/" + slot.op.name[len(primary.op.name) + 1 :]
        slot._save_slice_info = replace(place, full_name=place.full_name + suffix)
    return slot


def filled_like(primary: Any, value: Any) -> Callable[[], Tensor]:
    """The initial value of a slot."""

    def make() -> Tensor:
        is_known = primary.shape.is_fully_defined()
        shape = primary.shape if is_known else arrays.shape(getattr(primary, "initial_value", primary))
        sizes = convert_to_tensor(shape, preferred_dtype=dtypes.int32)
        return apply("Fill", sizes, convert_to_tensor(value, primary.dtype))

    return make


class Optimizer:
    """A subclass defines `_apply_dense`, and may define `_apply_sparse`, `_create_slots`, `_prepare` and `_finish`.

    The gates and locks of TensorFlow are accepted, and change nothing: a run computes all gradients before it updates
    a variable.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("Must specify the optimizer name")
        self._use_locking, self._name = use_locking, name
        self._slots: dict[str, dict[Variable, Variable]] = {}
        self._others: dict[tuple[str, object], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Iterable[Variable] | None = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        pairs = self.compute_gradients(loss, var_list=var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Iterable[Variable] | None = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """A gradient for each variable, by default each trainable one; None where the loss does not depend on it."""
        loss = convert_to_tensor(loss() if callable(loss) else loss)
        variables = loss.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else _flat(var_list)
        if not variables:
            raise ValueError("No variables to optimize.")
        if not loss.dtype.is_floating:
            raise ValueError(f"Invalid type {loss.dtype!r} for the loss {loss.name}: it must be floating-point")
        return list(zip(gradients(loss, variables, grad_ys=grad_loss), variables))

    @with_hints(skip_gradients_aggregation=False)
    @without_collection()
    def apply_gradients(
        self, grads_and_vars: GradientPairs, global_step: Any = None, name: str | None = None
    ) -> Operation:
        """An op that updates the variables, and then adds 1 to `global_step`."""
        given = list(grads_and_vars)
        pairs = [(grad, variable) for grad, variable in given if grad is not None]
        if not pairs:
            names = [variable.name for _, variable in given]
            raise ValueError(f"No gradients provided for any variable: {names}" if given else "No variables provided.")
        variables = [variable for _, variable in pairs]
        with variables[0].graph.as_default(), init_scope():
            self._create_slots(variables)
        with name_scope(name, self._name, variables) as scope:
            self._prepare()
            updates = [self._update(grad, variable) for grad, variable in pairs]
            if global_step is None:
                step = self._finish(updates, scope)
            else:
                with get_default_graph().control_dependencies([self._finish(updates, "update")]):
                    step = group([assign_add(global_step, 1)], name=scope)
            step.graph.add_to_collection(GraphKeys.TRAIN_OP, step)
            return step

    def _update(self, grad: Any, variable: Variable) -> Any:
        with name_scope(f"update_{variable.op.name}"):
            if isinstance(grad, IndexedSlices):
                update = self._apply_sparse_duplicate_indices(grad, variable)
            else:
                update = self._apply_whole(grad, variable)
            if variable.constraint is None:
                return update
            with get_default_graph().control_dependencies([update]):
                return assign(variable, variable.constraint(variable.read_value()))

    def _apply_whole(self, grad: Any, variable: Variable) -> Any:
        dense = convert_to_tensor(grad, variable.dtype)
        return (self._resource_apply_dense if variable.is_resource else self._apply_dense)(dense, variable)

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(name, {}).get(var)

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """The optimizer's own variables in the default graph."""
        own = [*self._others.values(), *(slot for slots in self._slots.values() for slot in slots.values())]
        return sorted((v for v in own if v.graph is get_default_graph()), key=lambda variable: variable.name)

    # What subclasses define and use, under TensorFlow's names.

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        """Make the variables that the updates need."""

    def _prepare(self) -> None:
        """Make the tensors that all updates share."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_dense")

    def _resource_apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._apply_dense(grad, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        rows = deduplicated(grad)
        if var.is_resource:
            return self._resource_apply_sparse(rows.values, var, rows.indices)
        return self._apply_sparse(rows, var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """No index occurs twice."""
        return self._apply_whole(IndexedSlices(grad.values, grad.indices, arrays.shape(var)), var)

    def _resource_apply_sparse(self, grad: Tensor, var: Variable, indices: Tensor) -> Any:
        return self._apply_sparse(IndexedSlices(grad, indices), var)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        return group(update_ops, name=name_scope)

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        slots = self._slots.setdefault(slot_name, {})
        if var not in slots:
            slots[var] = create_slot(var, val, op_name)
        return slots[var]

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        value = partial(initializer, shape, dtype=dtype) if callable(initializer) else initializer
        return self._get_or_make_slot(var, value, slot_name, op_name)

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._get_or_make_slot(var, filled_like(var, 0), slot_name, op_name)

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Variable) -> Variable:
        key = name, colocate_with.graph
        if key not in self._others:
            self._others[key] = Variable(initial_value, False, name=name, use_resource=colocate_with.is_resource)
        return self._others[key]

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Variable:
        return self._others[name, graph or get_default_graph().outermost]


def _flat(variables: Any) -> list[Variable]:
    if isinstance(variables, Variable | Tensor):
        return [variables]  # type: ignore[list-item]
    items = variables.values() if isinstance(variables, dict) else variables
    return [variable for item in items for variable in _flat(item)]
