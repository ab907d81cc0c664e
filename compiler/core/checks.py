"""Conditions that are tested at once where they can be, and at run time where they cannot."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import as_dim, constant, emit
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError, OpError

Condition: TypeAlias = bool | Value
Detail: TypeAlias = int | Value | str | Sequence[int | Value]


def require(condition: Condition, message: str, *details: Detail, error: type[OpError] = InvalidArgumentError) -> None:
    """Fail unless a scalar condition holds. Each `{}` takes an integer scalar, a shape or a string."""
    if isinstance(condition, Value) and condition.known is not None:
        condition = bool(condition.known)
    if not isinstance(condition, Value) and condition:
        return
    indices: list[Value] = []

    def spell(detail: Detail) -> str:
        if isinstance(detail, str):
            return escape(detail)
        if isinstance(detail, Sequence):
            return f"[{','.join(map(spell, detail))}]"
        if not isinstance(detail, Value) or detail.known is not None:
            return str(np.asarray(detail.known).astype(np.int64) if isinstance(detail, Value) else detail)
        indices.append(detail if detail.dtype is dtypes.int64 else emit(p.CONVERT, [detail], dtypes.int64, ()))
        return "{}"

    template = message.format(*map(spell, details))
    if not isinstance(condition, Value):
        raise error(template.format(*"?" * len(indices)))
    if current().recall((p.CHECK, condition)) is None:
        current().create(p.CHECK, [condition], (), {"message": template, "code": error.error_code}, indices=indices)
        current().remember((p.CHECK, condition), True)


def escape(text: str) -> str:
    """`text` as a message template."""
    return text.replace("{", "{{").replace("}", "}}")


def same_size(a: Dim, b: Dim) -> Condition:
    a, b = as_dim(a), as_dim(b)
    if a == b or (isinstance(a, int) and isinstance(b, int)):
        return a == b
    return emit(p.EQUAL, [constant(size) if isinstance(size, int) else size for size in (a, b)], dtypes.bool_, ())


def agree(a: Sequence[Dim], b: Sequence[Dim], message: str = "Incompatible shapes: {} vs. {}") -> Shape:
    """Require two shapes to be equal, and return the better known of each dimension."""
    require(len(a) == len(b), message, a, b)
    for x, y in zip(a, b):
        require(same_size(x, y), message, a, b)
    return tuple(y if isinstance(y, int) else x for x, y in zip(a, b))


def require_rank(x: Value, rank: int, what: str = "the operand") -> None:
    require(x.rank == rank, "Shape must be rank {} but is rank {} for {}", rank, x.rank, what)


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, "Invalid axis {}: it must be in [{}, {})", axis, -rank, rank)
    return int(axis) % rank
