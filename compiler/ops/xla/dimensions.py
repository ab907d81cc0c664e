"""How XLA's ops speak of axes and sizes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Dim, Value
from tflower.runtime.errors import InvalidArgumentError

_DEEPEST_SUM = 8


def decode(message_class: Any, attribute: str) -> dict[str, Any]:
    """The fields of the protobuf message that an attribute holds."""
    descriptor = message_class.DESCRIPTOR
    try:
        message = message_class.FromString(attribute.encode("utf-8", "surrogateescape"))
    except DecodeError:
        raise InvalidArgumentError(f"An attribute does not hold XLA's {descriptor.name}") from None
    fields = {field.name: getattr(message, field.name) for field in descriptor.fields}
    return {name: value if isinstance(value, int) else tuple(value) for name, value in fields.items()}


def other_axes(rank: int, *groups: Sequence[int]) -> list[int]:
    """The axes that no group lists. Each one listed must exist, and be listed once."""
    listed = [axis for group in groups for axis in group]
    is_valid = len(set(listed)) == len(listed) and all(0 <= axis < rank for axis in listed)
    core.require(is_valid, "{} are not distinct axes of a tensor of rank {}", listed, rank)
    return [axis for axis in range(rank) if axis not in listed]


def require_each(count: int, **lists: Sequence[object]) -> None:
    for name, items in lists.items():
        core.require(len(items) == count, "'{}' must have {} entries, not {}", name, count, len(items))


def in_pairs(numbers: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
    core.require(len(numbers) % 2 == 0, "Padding has two numbers for each axis, not {} in all", len(numbers))
    return list(zip(numbers[::2], numbers[1::2]))


def same_shapes(*tensors: Value) -> list[Value]:
    """XLA's ops do not broadcast."""
    shape = tensors[0].shape
    for x in tensors[1:]:
        shape = core.agree(shape, x.shape)
    return [core.reshape(x, shape) for x in tensors]


def cancelled(size: Dim) -> Dim:
    """A sum whose terms cancel, as what is left: `(n + 1) - 1` is the very dimension `n`."""
    terms: dict[Value | None, int] = defaultdict(int)

    def add(term: Dim, factor: int, depth: int) -> None:
        term = core.as_dim(term)
        if isinstance(term, int):
            terms[None] += factor * term
        elif depth and (op := term.defined_by(p.ADD) or term.defined_by(p.SUBTRACT)):
            add(op.operands[0], factor, depth - 1)
            add(op.operands[1], factor if op.kind is p.ADD else -factor, depth - 1)
        else:
            terms[term] += factor

    add(size, 1, _DEEPEST_SUM)
    number = terms.pop(None, 0)
    left = [(term, factor) for term, factor in terms.items() if factor and term is not None]
    if not left:
        return number
    return left[0][0] if (number, len(left), left[0][1]) == (0, 1, 1) else size
