"""The helpers of `linear_operator_util` that TensorFlow Probability calls."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tflower.compiler.frontend.graph import convert_to_tensor, raw
from tflower.v1 import linalg
from tflower.v1.ops import arrays


def broadcast_matrix_batch_dims(batch_matrices: Sequence[Any], name: str | None = None) -> list[Any]:
    matrices = list(map(convert_to_tensor, batch_matrices))
    batch = reduce(raw.BroadcastArgs, (arrays.shape(x)[:-2] for x in matrices))
    return [arrays.broadcast_to(x, arrays.concat([batch, arrays.shape(x)[-2:]], 0)) for x in matrices]


def _broadcasting(solve: Any) -> Any:
    return lambda matrix, rhs, *args, **options: solve(*broadcast_matrix_batch_dims([matrix, rhs]), *args, **options)


cholesky_solve_with_broadcast, matrix_solve_with_broadcast, matrix_triangular_solve_with_broadcast = map(
    _broadcasting, (linalg.cholesky_solve, linalg.solve, linalg.triangular_solve)
)
