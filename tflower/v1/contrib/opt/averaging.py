"""An optimizer that also keeps a moving average of each variable that it trains."""

from collections.abc import Mapping
from typing import Any

from tflower.compiler.frontend.graph import Operation, get_default_graph
from tflower.v1.framework.graphs import group
from tflower.v1.state.variables import Variable, global_variables
from tflower.v1.train.averages import ExponentialMovingAverage
from tflower.v1.train.optimizer import GradientPairs, Optimizer
from tflower.v1.train.saver import Saver


class MovingAverageOptimizer(Optimizer):
    """The averages always follow the update, which is one of the orders that `sequential_update=False` allows."""

    def __init__(
        self, opt: Optimizer, average_decay: Any = 0.9999, num_updates: Any = None, sequential_update: bool = True
    ) -> None:
        super().__init__(False, opt.get_name())
        self._optimizer, self._ema = opt, ExponentialMovingAverage(average_decay, num_updates)
        self._partners: dict[Variable, Any] = {}

    def compute_gradients(self, *args: Any, **keywords: Any) -> list[tuple[Any, Variable]]:
        return self._optimizer.compute_gradients(*args, **keywords)

    def apply_gradients(
        self, grads_and_vars: GradientPairs, global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)
        step = self._optimizer.apply_gradients(pairs, global_step, name)
        variables = [variable for grad, variable in pairs if grad is not None]
        with get_default_graph().control_dependencies([step]):
            averaging = self._ema.apply(variables)
        for variable in variables:
            average: Any = self._ema.average(variable)
            self._partners |= {variable: average, average: variable}
        return group(step, averaging, name="train_with_avg")

    def swapping_saver(self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any) -> Saver:
        """A Saver that stores each average under its variable's name, and the variable under the average's."""
        if not self._partners:
            raise RuntimeError("Must call apply_gradients or minimize before creating the swapping_saver")
        variables = global_variables() if var_list is None else var_list
        named = variables if isinstance(variables, Mapping) else {variable.op.name: variable for variable in variables}
        return Saver({key: self._partners.get(value, value) for key, value in named.items()}, name=name, **kwargs)
