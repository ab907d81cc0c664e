"""Optimizers that shrink the weights themselves, rather than add a penalty to the gradient."""

from collections.abc import Iterable
from typing import Any

from tflower.compiler.frontend.graph import Operation, convert_to_tensor, get_default_graph
from tflower.v1.framework.indexed_slices import IndexedSlices, deduplicated
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.indexing import gather
from tflower.v1.state.assignment import assign_sub, scatter_sub
from tflower.v1.state.variables import Variable
from tflower.v1.train.optimizer import GradientPairs, Optimizer
from tflower.v1.train.optimizers import AdamOptimizer, MomentumOptimizer


class DecoupledWeightDecayExtension(Optimizer):
    """Goes before an optimizer among the bases of a class. `decay_var_list` limits the decay to some variables."""

    def __init__(self, weight_decay: Any, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._weight_decay = weight_decay
        self._decayed: set[Variable] = set()

    def minimize(self, *args: Any, decay_var_list: Iterable[Variable] | None = None, **keywords: Any) -> Operation:
        self._decayed = set(decay_var_list or ())
        return super().minimize(*args, **keywords)

    def apply_gradients(
        self,
        grads_and_vars: GradientPairs,
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Iterable[Variable] | None = None,
    ) -> Operation:
        self._decayed = set(decay_var_list or self._decayed)
        try:
            return super().apply_gradients(grads_and_vars, global_step, name)
        finally:
            self._decayed = set()

    def _update(self, grad: Any, variable: Variable) -> Any:
        if self._decayed and variable not in self._decayed:
            return super()._update(grad, variable)
        rate = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        rate = cast(convert_to_tensor(rate, preferred_dtype=variable.dtype), variable.dtype)
        graph = get_default_graph()
        with graph.control_dependencies([grad.values if isinstance(grad, IndexedSlices) else grad]):
            if isinstance(grad, IndexedSlices):
                rows = deduplicated(grad).indices
                decay = scatter_sub(variable, rows, rate * gather(variable, rows))
            else:
                decay = assign_sub(variable, rate * variable)
        with graph.control_dependencies([decay]):
            return super()._update(grad, variable)


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> type[Optimizer]:
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {})


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)
