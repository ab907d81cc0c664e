"""The ops that stand for a subgraph, each with the function from its inputs to its outputs."""

from collections.abc import Callable

from tflower.compiler.frontend.gradients.calls import expand_symbolic_gradient
from tflower.compiler.frontend.graph import FunctionGraph, Operation
from tflower.compiler.frontend.graph.signatures import COUNTED_LOOPS
from tflower.compiler.frontend.translation.counted_loops import expand_counted_loop
from tflower.compiler.frontend.translation.one_shot import expand_one_shot

_EXPANSIONS: dict[str, Callable[[Operation], FunctionGraph]] = {
    "OneShotIterator": expand_one_shot,
    "SymbolicGradient": expand_symbolic_gradient,
    **dict.fromkeys(COUNTED_LOOPS, expand_counted_loop),
}


def called_function(op: Operation) -> FunctionGraph | None:
    """The function that the op calls or expands to, if any."""
    return _EXPANSIONS[op.type](op) if op.type in _EXPANSIONS else op.callee
