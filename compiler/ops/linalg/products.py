"""Products of matrices and vectors."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

BATCHED = "x: T, y: T -> output: T"


def transposed(x: Value) -> Value:
    """Each matrix of a batch, transposed."""
    return core.move_axis(x, -1, -2)


def adjoint_of(x: Value) -> Value:
    return core.conjugate(transposed(x))


def require_matrices(x: Value) -> None:
    core.require(x.rank >= 2, "Expected a matrix or a batch of them, but got shape {}", x.shape)


def broadcast_batches(*matrices: Value) -> list[Value]:
    """Stretch all axes but the last two to one shape."""
    batch = matrices[0].shape[:-2]
    for x in matrices[1:]:
        batch = core.broadcast_shapes(batch, x.shape[:-2])
    return [core.broadcast(x, (*batch, *x.shape[-2:])) for x in matrices]


def multiply_matrices(a: Value, b: Value) -> Value:
    """Where the whole batch shares its right operand, the batch is only more rows of one product."""
    if all(size == 1 for size in b.shape[:-2]):
        product = core.dot(a, core.reshape(b, b.shape[-2:]))
        return core.expand_dims(product, *range(b.rank - a.rank))
    a, b = broadcast_batches(a, b)
    return core.dot(a, b, batch=a.rank - 2)


@op("MatMul", "a: T, b: T -> product: T", ranks=(2, 2))
def matmul(a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    return core.dot(transposed(a) if transpose_a else a, transposed(b) if transpose_b else b)


@op(
    "SparseMatMul",
    "a: Ta, b: Tb -> product: float32",
    ranks=(2, 2),
    defaults={"Ta": dtypes.float32, "Tb": dtypes.float32},
)
def sparse_matmul(a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """The operands are dense: that they hold many zeros is only a hint."""
    return matmul(core.widen(a), core.widen(b), transpose_a=transpose_a, transpose_b=transpose_b)


@op("BatchMatMulV2", BATCHED)
def batch_matmul(x: Value, y: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    require_matrices(x)
    require_matrices(y)
    return multiply_matrices(adjoint_of(x) if adj_x else x, adjoint_of(y) if adj_y else y)


@op("BatchMatMul", BATCHED)
def batch_matmul_without_broadcasting(x: Value, y: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    batch = core.agree(x.shape[:-2], y.shape[:-2], "Batch dimensions must be equal, but are {} and {}")
    x, y = (core.reshape(operand, (*batch, *operand.shape[-2:])) for operand in (x, y))
    return batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y)


@op("BatchMatMulV3", "x: Ta, y: Tb -> output: Tout")
def batch_matmul_of_mixed_types(x: Value, y: Value, *, Tout: DType, adj_x: bool = False, adj_y: bool = False) -> Value:
    return batch_matmul(core.convert(x, Tout), core.convert(y, Tout), adj_x=adj_x, adj_y=adj_y)


@op("Cross", "a: T, b: T -> product: T")
def cross(a: Value, b: Value) -> Value:
    b = core.conform(b, a.shape, "Both inputs must have the same shape, but have {} and {}")
    core.require(a.rank > 0 and core.same_size(a.shape[-1], 3), "The shape {} must end in 3", a.shape)
    u, v = ([core.pick(x, i, -1) for i in range(3)] for x in (a, b))
    return core.stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], -1)
