"""Moving averages of variables and tensors."""

import itertools
from collections.abc import Iterable
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, convert_to_tensor, get_default_graph, name_scope, raw
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.ops.elementwise import cast
from tflower.v1.state import initializers
from tflower.v1.state.assignment import assign_add, assign_sub
from tflower.v1.state.variable_scopes import get_variable, variable_scope
from tflower.v1.state.variables import (
    Variable,
    global_variables,
    moving_average_variables,
    trainable_variables,
)
from tflower.v1.train.optimizer import create_slot, filled_like


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Tensor:
    """Move `variable` towards `value`. `zero_debias` keeps the plain average and a count in two more variables."""
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        rate = cast(convert_to_tensor(1.0 - decay, name="decay"), variable.dtype)
        if not zero_debias:
            return assign_sub(variable, (variable - value) * rate, name=scope)
        biased, count = _helper(variable, "biased", variable.shape), _helper(variable, "local_step", [])
        corrected = assign_sub(biased, (biased - value) * rate) / (1 - (1 - rate) ** assign_add(count, 1))
        return assign_sub(variable, variable - corrected, name=scope)


def _helper(average: Any, name: str, shape: Any) -> Any:
    with variable_scope(average.op.name) as scope:
        taken = () if scope.reuse else {variable.op.name for variable in scope.global_variables()}
        names = (f"{name}_{number}" if number else name for number in itertools.count())
        name = next(name for name in names if scope.path(name) not in taken)
        return get_variable(name, shape, average.dtype, initializers.zeros(), trainable=False)


class ExponentialMovingAverage:
    """The average of a variable starts at its initial value, and that of a tensor at zero.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`. `zero_debias` makes up for a
    tensor's average starting at zero.
    """

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self._decay, self._num_updates, self._zero_debias, self.name = decay, num_updates, zero_debias, name
        self._averages: dict[Any, Variable] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """Make the averages, by default of the trainable variables, and return the op that updates them."""
        sources = trainable_variables() if var_list is None else list(var_list)
        for source in sources:
            if not source.dtype.is_floating:
                raise TypeError(f"Only floating-point values can be averaged, not {source!r}")
            if source not in self._averages:
                self._create(source)
        with name_scope(self.name, values=sources) as scope:
            decay = convert_to_tensor(self._decay, name="decay")
            if self._num_updates is not None:
                count = cast(convert_to_tensor(self._num_updates), decay.dtype)
                decay = raw.Minimum(decay, (1 + count) / (10 + count))
            return group([self._update(source, decay) for source in sources], name=scope)

    def _create(self, source: Any) -> None:
        is_variable = isinstance(source, Variable)
        first = source.initialized_value if is_variable else filled_like(source, 0)
        self._averages[source] = create_slot(source, first, self.name)
        if is_variable:
            get_default_graph().add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, source)

    def _update(self, source: Any, decay: Tensor) -> Tensor:
        debias = self._zero_debias and not isinstance(source, Variable)
        return assign_moving_average(self._averages[source], source, decay, debias)

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name of the average, whether or not this graph has it."""
        if var in self._averages:
            return self._averages[var].op.name
        return get_default_graph().unique_name(f"{var.op.name}/{self.name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Iterable[Variable] | None = None) -> dict[str, Variable]:
        """For a Saver that loads each average in place of its variable, and all other variables as they are."""
        if moving_avg_variables is None:
            moving_avg_variables = trainable_variables() + moving_average_variables()
        averaged = dict.fromkeys(moving_avg_variables)
        plain = {variable.op.name: variable for variable in global_variables() if variable not in averaged}
        return plain | {self.average_name(variable): variable for variable in averaged}
