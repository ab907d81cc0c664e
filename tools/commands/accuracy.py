"""What a lower precision costs on given inputs: at each output, and in each layer by itself."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Op, Value
from tflower.compiler.ir.rewriting import Substitution
from tflower.driver.executable import Executable, State
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu.quantize import quantize
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.tools.commands.job import Job

_PROBE = "tflower.error"


def measure_errors(job: Job, feeds: Sequence[Array]) -> dict[str, Any]:
    """An error is relative: the norm of the difference from the exact result, over the norm of that."""
    got = job.executable()(*feeds)
    nodes: list[str] = []
    squares: dict[str, Array] = defaultdict(lambda: np.zeros(2))

    def watch(op: Op, approximation: Value) -> None:
        """The layer is computed both ways, from exact inputs."""
        exact = core.convert(current().append(Substitution().copy_op(op)).result, dtypes.float64)
        sums = [core.reduce(x * x, "sum") for x in (core.convert(approximation, dtypes.float64) - exact, exact)]
        core.callback(_PROBE, [core.constant(len(nodes)), core.stack(sums)], [], stateful=True)
        nodes.append(op.node)

    def record(number: int, sums: Array) -> None:
        squares[nodes[number]] += sums

    pipeline = Pipeline(job.options)
    module = pipeline.to_core(pipeline.optimize(job.module), job.specialization)
    if job.backend.allows("bfloat16"):
        quantize(module, job.backend.precision, job.backend.target, job.backend.exact_nodes, watch)
    state = State({**job.py_funcs, _PROBE: record}, job.variables)
    job.modules.initialize(state, job.options)
    expected = Executable(module, state, job.options)(*feeds)
    layers = [{"node": node, "error": _ratio(*np.sqrt(sums))} for node, sums in squares.items()]
    return {
        "outputs": [_of_output(*each) for each in zip(job.source.outputs, got, expected)],
        "layers": sorted(layers, key=lambda layer: -layer["error"]),
    }


def _ratio(error: float, size: float) -> float:
    return float(error / size) if size else float(error > 0)


def _of_output(name: str, got: Array, expected: Array) -> dict[str, Any]:
    """For what is not a float, the error is the share of the elements that differ."""
    if got.shape != expected.shape:
        return {"name": name, "error": 1.0, "largest_difference": None}
    if dtypes.as_dtype(expected.dtype).kind not in "fc":
        return {"name": name, "error": _ratio(np.sum(got != expected), got.size), "largest_difference": None}
    x, y = (np.where(got == expected, 0, each).astype(np.complex128) for each in (got, expected))
    size = np.linalg.norm(expected[np.isfinite(expected)].astype(np.complex128))
    error = _ratio(float(np.linalg.norm(x - y)), float(size))
    return {"name": name, "error": error, "largest_difference": float(np.abs(x - y).max(initial=0))}
