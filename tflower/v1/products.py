"""Products of matrices and tensors."""

import math
from typing import Any

from tflower.compiler.graph import Tensor, convert_to_tensor, name_scope
from tflower.compiler.graph.conversion import dtype_within
from tflower.v1.arrays import transpose
from tflower.v1.elementwise import conj
from tflower.v1.wrapping import apply, known_ints, known_rank, normalize_axis, sizes_of, wrap

__all__ = ["cross", "einsum", "matmul", "sparse_matmul", "tensordot"]

cross = wrap("Cross", "a b")
sparse_matmul = wrap("SparseMatMul", "a b", transpose_a=False, transpose_b=False, a_is_sparse=False, b_is_sparse=False)


def _operands(*values: Any) -> list[Tensor]:
    dtype = dtype_within(values)
    first = convert_to_tensor(values[0], None if dtype_within(values[0]) else dtype, "a")
    return [first, *(convert_to_tensor(x, None if dtype_within(x) else first.dtype, "b") for x in values[1:])]


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    name: str | None = None,
) -> Tensor:
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("Only one of `transpose` and `adjoint` can be True for an operand.")
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = _operands(a, b)
        flip_a, flip_b = transpose_a or adjoint_a, transpose_b or adjoint_b
        if output_type is None and all(x.shape.rank in (0, 1, 2) for x in (a, b)):
            a, b = conj(a) if adjoint_a else a, conj(b) if adjoint_b else b
            return apply("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b, name=scope)
        a, b = conj(a) if transpose_a else a, conj(b) if transpose_b else b
        op_type = "BatchMatMulV2" if output_type is None else "BatchMatMulV3"
        return apply(op_type, a, b, adj_x=flip_a, adj_y=flip_b, Tout=output_type, name=scope)


def _paired_axes(axes: Any, rank_a: int, rank_b: int) -> tuple[list[int], list[int]]:
    if isinstance(axes, int):
        if not 0 <= axes <= min(rank_a, rank_b):
            raise ValueError(f"`axes` must be in [0, {min(rank_a, rank_b)}], but is {axes}")
        return list(range(rank_a - axes, rank_a)), list(range(axes))
    if isinstance(axes, list | tuple) and len(axes) != 2:
        raise ValueError(f"`axes` must be an integer or have length 2, but is {axes}")
    of_a, of_b = (known_ints(axes[side], "`axes`") for side in (0, 1))
    if len(of_a) != len(of_b):
        raise ValueError(f"Different number of contraction axes `a` and `b`, {len(of_a)} != {len(of_b)}.")
    return [normalize_axis(axis, rank_a) for axis in of_a], [normalize_axis(axis, rank_b) for axis in of_b]


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    def as_matrix(x: Tensor, rows: list[int], columns: list[int]) -> Tensor:
        sizes = sizes_of(x)
        shape = [math.prod(sizes[axis] for axis in axes) for axes in (rows, columns)]
        return apply("Reshape", transpose(x, rows + columns), shape)

    with name_scope(name, "Tensordot", [a, b]) as scope:
        a, b = _operands(a, b)
        ranks = [known_rank(x, "tf.tensordot") for x in (a, b)]
        summed = _paired_axes(axes, *ranks)
        free_a, free_b = ([axis for axis in range(rank) if axis not in used] for rank, used in zip(ranks, summed))
        product = matmul(as_matrix(a, free_a, summed[0]), as_matrix(b, summed[1], free_b))
        sizes_a, sizes_b = sizes_of(a), sizes_of(b)
        return apply("Reshape", product, [*(sizes_a[i] for i in free_a), *(sizes_b[i] for i in free_b)], name=scope)


def einsum(equation: str, *inputs: Any, name: str | None = None, optimize: str = "greedy") -> Tensor:
    """More than two operands are multiplied from left to right."""
    left, arrow, result = "".join(equation.split()).partition("->")
    terms = left.split(",")
    if len(terms) != len(inputs):
        raise ValueError(f"Got {len(inputs)} inputs for the equation '{equation}', which has {len(terms)}")
    if not arrow:
        result = "..." * ("..." in left) + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    with name_scope(name, "einsum", inputs):
        operands = _operands(*inputs)
        while len(terms) > 2:
            pair, later = "".join(terms[:2]), "".join([*terms[2:], result])
            kept = "..." * ("..." in pair) + "".join(c for c in dict.fromkeys(pair) if c.isalpha() and c in later)
            operands[:2] = [apply("Einsum", operands[:2], equation=f"{','.join(terms[:2])}->{kept}")]
            terms[:2] = [kept]
        return apply("Einsum", operands, equation=f"{','.join(terms)}->{result}")
