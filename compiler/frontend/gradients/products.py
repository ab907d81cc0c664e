"""Gradients of matrix products and Einsum."""

from collections.abc import Callable

from tflower.compiler.frontend.gradients.common import Gradients, cast, conjugate, ops, shape_of, unbroadcast
from tflower.compiler.frontend.gradients.registry import gradient, wanted
from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.compiler.ops.linalg.einsum import ELLIPSIS, parse_equation


def _product_rule(
    multiply: Callable[..., Tensor], a: Tensor, b: Tensor, flip_a: bool, flip_b: bool, grad: Tensor
) -> list[Tensor]:
    """`multiply(x, y, flip_x, flip_y)` is the product of two matrices, each flipped or not."""
    by_a = multiply(b, grad, flip_b, True) if flip_a else multiply(grad, b, False, not flip_b)
    by_b = multiply(grad, a, True, flip_a) if flip_b else multiply(a, grad, not flip_a, False)
    return [by_a, by_b]


@gradient("MatMul SparseMatMul")
def _matmul(op: Operation, grad: Tensor) -> Gradients:
    def multiply(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        return ops.MatMul(x, y, transpose_a=flip_x, transpose_b=flip_y)

    a, b = (conjugate(cast(x, grad.dtype)) for x in op.inputs)
    grads = _product_rule(multiply, a, b, op.attrs["transpose_a"], op.attrs["transpose_b"], grad)
    return [cast(found, x.dtype) for found, x in zip(grads, op.inputs)]


def matmul(x: Tensor, y: Tensor, adjoint_x: bool = False, adjoint_y: bool = False) -> Tensor:
    return ops.BatchMatMulV2(x, y, adj_x=adjoint_x, adj_y=adjoint_y)


def _as_rows(x: Tensor) -> Tensor:
    return ops.Reshape(x, [ops.Prod(shape_of(x)[:-1], 0), shape_of(x)[-1]])


@gradient("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(op: Operation, grad: Tensor) -> Gradients:
    a, b = (cast(x, grad.dtype) for x in op.inputs)
    flip_a, flip_b = op.attrs["adj_x"], op.attrs["adj_y"]
    grads = _product_rule(matmul, a, b, flip_a, flip_b, grad)
    if len(b.static_shape or ()) == 2 and not flip_a:  # One product sums over the batch that shares `b`.
        grads[1] = _product_rule(matmul, _as_rows(a), b, False, flip_b, _as_rows(grad))[1]
    return [cast(unbroadcast(found, x), x.dtype) for found, x in zip(grads, op.inputs)]


def _at_operand(grad: Tensor, output: str, x: Tensor, own: str, others: list[tuple[Tensor, str]]) -> Tensor:
    """The equation with `x` and the result changing places."""
    sources = ",".join([output, *(subscripts for _, subscripts in others)])
    operands = [grad, *(conjugate(other) for other, _ in others)]
    letters = "".join(dict.fromkeys(own.replace(ELLIPSIS, "")))
    shared = "".join(letter for letter in letters if letter in sources)
    if shared == letters and ELLIPSIS not in own + sources:
        return ops.Einsum(operands, equation=f"{sources}->{own}")
    # With the ellipsis in front, broadcasting is undone as for any op. A factor of ones brings in the missing labels.
    found = ops.Einsum(operands, equation=f"{sources}->...{shared}")
    ones = ops.OnesLike(ops.Einsum([x], equation=f"{own}->...{letters}"))
    found = unbroadcast(found, ops.Einsum([ones], equation=f"...{letters}->...{shared}"))
    return ops.Einsum([found, ones], equation=f"...{shared},...{letters}->{own if ELLIPSIS in own else ELLIPSIS + own}")


@gradient("Einsum XlaEinsum")
def _einsum(op: Operation, grad: Tensor) -> Gradients:
    subscripts, output = parse_equation(op.attrs["equation"], len(op.inputs))
    terms = list(zip(op.inputs, subscripts))
    return [
        _at_operand(grad, output, x, own, terms[:position] + terms[position + 1 :]) if is_wanted else None
        for position, ((x, own), is_wanted) in enumerate(zip(terms, wanted(op)))
    ]


@gradient("Cross")
def _cross(op: Operation, grad: Tensor) -> Gradients:
    return [ops.Cross(op.inputs[1], grad), ops.Cross(grad, op.inputs[0])]
