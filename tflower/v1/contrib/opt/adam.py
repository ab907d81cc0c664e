"""Adam's relatives."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, convert_to_tensor, get_default_graph, raw
from tflower.v1.framework.graphs import group
from tflower.v1.framework.indexed_slices import IndexedSlices
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.indexing import gather
from tflower.v1.state.assignment import assign, scatter_add, scatter_sub, scatter_update
from tflower.v1.state.variables import Variable
from tflower.v1.train.optimizers import AdamOptimizer


class _ByRows(AdamOptimizer):
    """Moves only the rows that a sparse gradient has."""

    def _numbers(self, var: Variable, *keys: str) -> list[Tensor]:
        scalars = self._scalars()
        return [cast(convert_to_tensor(scalars[key], preferred_dtype=var.dtype), var.dtype) for key in keys]

    def _move(self, var: Variable, rows: Tensor, mean: Tensor, square: Tensor) -> Tensor:
        rate, first, second, epsilon = self._numbers(var, "lr", "beta1_power", "beta2_power", "epsilon")
        return scatter_sub(var, rows, rate * raw.Sqrt(1 - second) / (1 - first) * mean / (raw.Sqrt(square) + epsilon))


class LazyAdamOptimizer(_ByRows):
    """The averages of the other rows do not decay."""

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        slots, rows = [self._slots[name][var] for name in "mv"], grad.indices
        averages = [
            beta * gather(slot, rows) + (1 - beta) * value
            for slot, beta, value in zip(slots, self._numbers(var, "beta1", "beta2"), (grad.values, grad.values**2))
        ]
        updates = [scatter_update(slot, rows, average) for slot, average in zip(slots, averages)]
        return group(self._move(var, rows, *averages), updates)


class NadamOptimizer(_ByRows):
    """Adam with Nesterov's momentum."""

    def _scalars(self) -> dict[str, Any]:
        return super()._scalars() | {"use_nesterov": True}

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        betas, rows, averages = self._numbers(var, "beta1", "beta2"), grad.indices, []
        for name, beta, value in zip("mv", betas, (grad.values, grad.values**2)):
            slot = self._slots[name][var]
            with get_default_graph().control_dependencies([assign(slot, slot * beta)]):
                averages.append(gather(scatter_add(slot, rows, (1 - beta) * value), rows))
        return self._move(var, rows, (1 - betas[0]) * grad.values + betas[0] * averages[0], averages[1])


class AdaMaxOptimizer(_ByRows):
    """Keeps a decaying maximum of the gradient's magnitude, in place of the average of its square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)
        self._rule = "AdaMax"

    def _betas(self) -> Sequence[Any]:
        return super()._betas()[:1]

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Operation:
        rate, beta1, beta2, power, epsilon = self._numbers(var, "lr", "beta1", "beta2", "beta1_power", "epsilon")
        m, v, rows = self._slots["m"][var], self._slots["v"][var], grad.indices
        mean = beta1 * gather(m, rows) + (1 - beta1) * grad.values
        bound = raw.Maximum(beta2 * gather(v, rows), abs(grad.values))
        step = scatter_sub(var, rows, rate / (1 - power) * mean / (bound + epsilon))
        return group(step, scatter_update(m, rows, mean), scatter_update(v, rows, bound))
