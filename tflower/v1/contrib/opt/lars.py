"""Layer-wise adaptive rate scaling, for very large batches."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.v1.ops.reductions import norm
from tflower.v1.state.assignment import assign, assign_sub
from tflower.v1.train.optimizer import Optimizer


class LARSOptimizer(Optimizer):
    """Momentum, at a rate that follows each variable's norm, unless its name holds one of `skip_list`."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Sequence[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        if min(momentum, weight_decay) < 0:
            raise ValueError(f"momentum and weight_decay must not be negative: {momentum} and {weight_decay}")
        super().__init__(False, name)
        self._learning_rate, self._momentum, self._weight_decay = learning_rate, momentum, weight_decay
        self._eeta, self._epsilon, self._skip_list, self._use_nesterov = eeta, epsilon, skip_list or (), use_nesterov

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "momentum", self._name)

    def _apply_dense(self, grad: Tensor, var: Any) -> Any:
        rate = self._learning_rate
        if not any(part in var.name for part in self._skip_list):
            size, slope = norm(var), norm(grad)
            trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
            rate, grad = rate * raw.Select((size > 0) & (slope > 0), trust, 1.0), grad + self._weight_decay * var
        slot = self.get_slot(var, "momentum")
        velocity = assign(slot, slot * self._momentum + rate * grad)  # type: ignore[operator]
        return assign_sub(var, rate * grad + self._momentum * velocity if self._use_nesterov else velocity)
