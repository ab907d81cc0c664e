"""How the axes of a primitive's result relate to those of its operands. Fusion and the loop emitters both ask."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import CONSTANT, Block, Dim, Op, Shape, Trait, Value

MIXED = -1
"""An axis whose index is changed on its way to the operand."""
BLOCK_OF_ROWS = 512
"""Sums over a large batch are cut into blocks of at most so many rows. They are cut alike, and so can share strips."""
_SHORTEST_ROW = 8
_BYTES_BEYOND_CACHE = 1 << 20


def long_axes(shape: Sequence[Dim]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def factors_of(size: Dim) -> tuple[Value | None, int]:
    """A size as the product of a run-time size, if it has one, and a number."""
    if isinstance(size, int):
        return None, size
    product = size.defined_by(p.MULTIPLY)
    if product is None or (number := product.operands[1].known) is None or number < 0:
        return size, 1
    step, factor = factors_of(product.operand)
    return step, factor * int(number)


def even_block(length: int, most: int) -> int:
    """The size, at most `most`, of nearly equal blocks that cover `length`. A divisor is taken if one is near.

    Two threads share an even number of blocks equally.
    """
    fewest = -(-length // most)
    fewest += fewest % 2 if fewest > 1 else 0
    return -(-length // next((n for n in range(fewest, fewest * 3 // 2 + 1, 2) if length % n == 0), fewest))


def reshape_groups(source: Shape, result: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes, in each shape, known to hold the same elements. Axes of size 1 are in none."""
    before, after = long_axes(source), long_axes(result)
    head = _take_groups(source, before, result, after)
    before.reverse()
    after.reverse()
    tail = [(a[::-1], b[::-1]) for a, b in reversed(_take_groups(source, before, result, after))]
    return [*head, *([(before[::-1], after[::-1])] if before or after else []), *tail]


def _take_groups(
    source: Shape, before: list[int], result: Shape, after: list[int]
) -> list[tuple[list[int], list[int]]]:
    """Remove groups from the front of `before` and `after` for as long as they can be told."""
    groups = []
    while before and after:
        i, j, left, right = 1, 1, source[before[0]], result[after[0]]
        while left != right and isinstance(left, int) and isinstance(right, int):
            if left < right and i < len(before) and isinstance(size := source[before[i]], int):
                i, left = i + 1, left * size
            elif left > right and j < len(after) and isinstance(size := result[after[j]], int):
                j, right = j + 1, right * size
            else:
                break
        if left != right:
            break
        groups.append((before[:i], after[:j]))
        del before[:i], after[:j]
    return groups


def sources(op: Op, position: int) -> list[int | None]:
    """For each axis of the result: the operand's axis that has the same index, None if none depends on it, or MIXED."""
    shape, operand, attrs = op.result.shape, op.operands[position].shape, op.attrs
    axes = range(len(shape))
    if op.kind.traits & Trait.ELEMENTWISE or op.kind is p.STORE:
        return list(axes)
    match op.kind:
        case p.RESHAPE:
            groups = reshape_groups(operand, shape)
            same = {after[0]: before[0] for before, after in groups if len(before) == len(after) == 1}
            return [same.get(axis, MIXED) for axis in axes]
        case p.BROADCAST:
            placed = {axis: source for source, axis in enumerate(attrs["axes"]) if operand[source] != 1}
            return [None if (s := placed.get(a)) is None else s if operand[s] == shape[a] else MIXED for a in axes]
        case p.TRANSPOSE:
            return list(attrs["order"])
        case p.SLICE | p.PAD if position == 0:
            steps = attrs.get("steps") or op.indices[len(shape) :]
            return [a if (op.indices[a], steps[a], operand[a]) == (0, 1, shape[a]) else MIXED for a in axes]
        case p.PAD:
            return [None] * len(shape)
        case p.WINDOW:
            first, count = attrs["axis"], len(attrs["strides"])
            return [*range(first), *[MIXED] * (2 * count), *range(first + count, len(operand))]
        case p.CONCAT:
            return [MIXED if axis == attrs["axis"] else axis for axis in axes]
        case p.GATHER:
            first, count, rank = attrs["axis"], len(op.operands) - 1, op.operands[1].rank
            if position:
                return [axis - first if first <= axis < first + rank else None for axis in axes]
            return [*range(first), *[None] * rank, *range(first + count, len(operand))]
        case p.REDUCE:
            blocked = attrs["axes"][0] if attrs.get("block") else None
            kept = [axis for axis in range(len(operand)) if axis not in attrs["axes"] or axis == blocked]
            return [MIXED if axis == blocked else axis for axis in kept]
        case p.DOT:
            batch, end = attrs["batch"], op.operand.rank - attrs["depth"]
            blocks = [MIXED] if attrs.get("block") else []
            columns = len(shape) - len(blocks) - end
            if position:
                return [*blocks, *range(batch), *[None] * (end - batch), *[MIXED] * columns]
            return [*blocks, *range(end), *[None] * columns]
        case p.PACK:
            return [axis if axis < attrs["batch"] else MIXED for axis in axes]
    return [MIXED] * len(shape)


class Walker:
    """Tells which neighbouring axes of a fused expression can be walked as one, by letting the inner index overrun."""

    def __init__(self, is_fused: Callable[[Value], bool]) -> None:
        self._is_fused = is_fused
        self._answers: dict[tuple[Value, int, int], bool] = {}

    def joins(self, value: Value, outer: int, inner: int) -> bool:
        if outer > inner or any(size != 1 for size in value.shape[outer + 1 : inner]):
            return False
        if value.op is None or not self._is_fused(value) or value.op.kind is p.DOT:
            return True
        if (value, outer, inner) not in self._answers:
            self._answers[value, outer, inner] = self._joins_operands(value.op, outer, inner)
        return self._answers[value, outer, inner]

    def _joins_operands(self, op: Op, outer: int, inner: int) -> bool:
        if op.kind is p.IOTA:
            return op.attrs["axis"] not in (outer, inner)
        if op.kind is p.RESHAPE:
            groups = reshape_groups(op.operand.shape, op.result.shape)
            first, second = (next(before for before, after in groups if axis in after) for axis in (outer, inner))
            if not first or not second:  # An axis from nowhere: it is 1 at run time, or the tensor is empty.
                return first is second
            return first is second or self.joins(op.operand, first[-1], second[0])
        if op.kind is p.WINDOW and outer == op.attrs["axis"] + 2 * (count := len(op.attrs["strides"])) - 1:
            # The last taps and the channels after them are one stretch of the operand.
            return op.attrs["dilations"][-1] == 1 and self.joins(op.operand, outer - count, inner - count)
        for position, operand in enumerate(op.operands):
            axes = sources(op, position)
            a, b = axes[outer], axes[inner]
            if a is None and b is None:
                continue
            if a is None or b is None or MIXED in (a, b) or not self.joins(operand, a, b):
                return False
        return True

    def can_reshape(self, op: Op) -> bool:
        """Whether the operand can be indexed through this reshape without a division."""
        groups = reshape_groups(op.operand.shape, op.result.shape)
        return all(self.joins(op.operand, a, b) for before, _ in groups for a, b in pairwise(before))


def runs(axes: Sequence[int], joins: Callable[[int, int], bool]) -> list[list[int]]:
    """`axes` cut wherever two neighbours cannot be walked as one."""
    found: list[list[int]] = []
    for axis in axes:
        if found and joins(found[-1][-1], axis):
            found[-1].append(axis)
        else:
            found.append([axis])
    return found


def views_behind(x: Value) -> Iterator[Op]:
    """The views that lead from `x` back to what it is a view of."""
    while x.op and x.op.kind.traits & Trait.VIEW:
        yield x.op
        x = x.op.operand


def viewed(x: Value) -> Value:
    """What `x` is a view of, or else itself."""
    return [x, *(view.operand for view in views_behind(x))][-1]


def is_transposed(x: Value) -> bool:
    """Whether neighbours along the last axis lie apart in memory."""
    transposes = (view for view in views_behind(x) if view.kind is p.TRANSPOSE)
    return any(view.attrs["order"][-1] != view.result.rank - 1 for view in transposes)


def is_alias(op: Op) -> bool:
    """Whether the result is one stretch of the operand's memory, in order."""
    if op.kind is not p.SLICE:
        return op.kind is p.RESHAPE
    axes, steps = sources(op, 0), op.indices[op.result.rank :]
    first = next(iter(long_axes(op.result.shape)), None)
    return first is None or (steps[first] == 1 and MIXED not in axes[first + 1 :])


def summed_sizes(dot: Op) -> Shape:
    """Those of the depth, or at most those, if the product is in blocks."""
    sizes = dot.operand.shape[dot.operand.rank - dot.attrs["depth"] :]
    return (block, *sizes[1:]) if (block := dot.attrs.get("block")) else sizes


def reduces_rows(op: Op) -> bool:
    """Whether a reduction's vectors lie along what it combines. If not, each lane has a result of its own."""
    shape, axes = op.operand.shape, op.attrs["axes"]
    if long_axes(shape)[-1:] != [axes[-1]]:
        return False
    sizes = [shape[axis] for axis in axes]
    is_short = all(isinstance(size, int) and size < _SHORTEST_ROW for size in sizes)
    return not is_short or not long_axes(op.result.shape) or bool(op.attrs.get("block"))


def overflows_cache(x: Value) -> bool:
    """Whether it is known to be so large that a kernel does not find it in the second-level cache."""
    return x.fixed_bytes >= _BYTES_BEYOND_CACHE


def is_pointwise(region: Block) -> bool:
    """Whether a kernel's tensors all have as many elements, more than one, and are read only where it writes."""

    def size_of(x: Value) -> int | list[Dim] | None:
        return x.static_size if x.is_static else [x.shape[axis] for axis in long_axes(x.shape)]

    size = size_of(region.results[0])
    for op in region.ops:
        if op.kind is CONSTANT:
            continue
        if op.kind in (p.BROADCAST, p.RESHAPE):
            is_in_place = not op.operand.rank or size_of(op.operand) == size
        else:
            is_flat_iota = op.kind is p.IOTA and op.result.rank == 1
            is_in_place = is_flat_iota or op.kind is p.STORE or bool(op.kind.traits & Trait.ELEMENTWISE)
        if not is_in_place or size_of(op.result) != size:
            return False
    return size not in (0, 1)
