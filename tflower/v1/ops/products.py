"""Products of matrices and tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, constant_value, convert_to_tensor, name_scope, raw
from tflower.compiler.frontend.graph.conversion import dtype_within
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, wrap
from tflower.v1.ops.arrays import concat, rank, reshape, shape, transpose
from tflower.v1.ops.elementwise import conj, range_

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
    grad_a: bool = False,
    grad_b: bool = False,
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


def _paired_axes(axes: Any, a: Tensor, b: Tensor) -> list[Tensor]:
    if isinstance(axes, int | np.integer):
        axes = int(axes)
        if axes < 0 or any(x.shape.rank is not None and x.shape.rank < axes for x in (a, b)):
            raise ValueError(f"Cannot sum over {axes} axes of tensors of shapes {a.shape} and {b.shape}")
        return [convert_to_tensor(np.arange(start, start + axes, dtype=np.int32)) for start in (-axes, 0)]
    if isinstance(axes, list | tuple) and len(axes) != 2:
        raise ValueError(f"`axes` must be an integer or have length 2, but is {axes}")
    of_a, of_b = (reshape(convert_to_tensor(axes[side], dtypes.int32), [-1]) for side in (0, 1))
    if not of_a.shape.is_compatible_with(of_b.shape):
        raise ValueError(f"Different number of contraction axes `a` and `b`, {of_a.shape[0]} != {of_b.shape[0]}.")
    return [of_a, of_b]


def _as_matrix(x: Tensor, summed: Tensor, summed_first: bool) -> tuple[Tensor, Tensor]:
    """`x` with the summed axes merged into one and the others into another; and the sizes of those others."""
    if x.static_shape is not None and (listed := constant_value(summed)) is not None:
        return _as_matrix_by_known_axes(x, x.static_shape, listed.tolist(), summed_first)
    summed = apply("SelectV2", summed < 0, summed + rank(x), summed)
    free = raw.ListDiff(range_(rank(x)), summed)[0]
    groups = [summed, free] if summed_first else [free, summed]
    sizes = [apply("GatherV2", shape(x), axes, 0) for axes in groups]
    return reshape(transpose(x, concat(groups, 0)), [apply("Prod", part, 0) for part in sizes]), sizes[summed_first]


def _as_matrix_by_known_axes(
    x: Tensor, sizes: Sequence[int | None], listed: Sequence[int], summed_first: bool
) -> tuple[Tensor, Tensor]:
    """`_as_matrix`, with nodes only for what is left to run time."""
    if not all(-len(sizes) <= axis < len(sizes) for axis in listed):
        raise ValueError(f"Cannot sum over the axes {listed} of a tensor of shape {x.shape}")
    summed = [axis % len(sizes) for axis in listed]
    free = [axis for axis in range(len(sizes)) if axis not in summed]
    groups, whole = [summed, free] if summed_first else [free, summed], shape(x) if None in sizes else None

    def sizes_of(axes: Sequence[int]) -> Any:
        known = [sizes[axis] for axis in axes]
        return apply("GatherV2", whole, axes, 0) if None in known else np.array(known, np.int32)

    parts, order = list(map(sizes_of, groups)), [*groups[0], *groups[1]]
    x = x if order == sorted(set(order)) else transpose(x, order)
    if any(len(group) != 1 for group in groups):
        x = reshape(x, [apply("Prod", part, 0) if isinstance(part, Tensor) else int(part.prod()) for part in parts])
    return x, convert_to_tensor(parts[summed_first])


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Tensordot", [a, b]) as scope:
        a, b = _operands(a, b)
        (left, rows), (right, columns) = map(_as_matrix, (a, b), _paired_axes(axes, a, b), (False, True))
        if rows.static_shape == columns.static_shape == (1,):
            return apply("MatMul", left, right, name=scope)
        return apply("Reshape", apply("MatMul", left, right), concat([rows, columns], 0), name=scope)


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
