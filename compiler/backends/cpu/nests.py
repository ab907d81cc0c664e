"""One loop nest of a kernel: elementwise ops, views, gathers and reductions, vectorised along the last axis."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflower.compiler.backends.cpu.launch import Tasks, scaled
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.expressions import LARGEST_UNROLLED, LARGEST_UNROLLED_TOGETHER, Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes, product
from tflower.compiler.codegen.elements.squares import Square
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.codegen.program.arena import LINE
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import Walker, factors_of, long_axes, overflows_cache, reduces_rows, runs
from tflower.compiler.ir.nodes import CONSTANT, Dim, Op, Trait, Value

LONGEST_UNROLLED = 160
"""Instructions for each element: a longer body hides latency by itself, and would be slow to compile."""
_SHORTEST_CHAIN, _CYCLES_OF_A_HOT_LOOP = 20, 1 << 20
_LONGEST_UNROLLED_AXIS, _FEWEST_INTERLEAVED = 4, 64
_MOST_UNROLLED_PARTS = 16
_MOST_SLIDING = 8
"""Windows that are reduced together. So many independent sums keep the multiply-add units busy."""
_MOST_STREAMS = 128
_LONGEST_TRANSPOSED = 16
_FAR_BEYOND_CACHE = 1 << 22
"""Bytes. A transpose this large prefetches what its next squares are stored over."""


def vector_width(ops: Sequence[Op]) -> int:
    """The lanes that fill a register with the floats, or else the widest integers, that the ops work on."""
    if any(op.kind in p.ON_STRINGS for op in ops):
        return 1
    found = {value.dtype for op in ops for value in (op.result, *op.operands) if value.rank}
    sizes = [max(dtype.size, 4) for dtype in found if dtype.is_floating] or [dtype.size for dtype in found]
    return min(llvm.current().unit.target.vector_bytes // max(sizes, default=8), 32)


def _needed(*roots: Value) -> list[Op]:
    """The ops of one nest."""
    found: dict[Op, None] = {}
    pending = list(roots)
    while pending:
        op = pending.pop().op
        if op and op not in found and op.kind is not p.STORE:
            found[op] = None
            pending += op.operands
    return list(found)


def _static_product(sizes: Iterable[Dim]) -> int:
    """0 if a size waits for run time."""
    return math.prod(size if isinstance(size, int) else 0 for size in sizes)


def arithmetic_of(ops: Sequence[Op]) -> int:
    return sum(op.kind.cost for op in ops if isinstance(op.kind, p.Primitive))


def cost_of(ops: Sequence[Op]) -> int:
    """Instructions for each element, with the loads and the store."""
    leaves = {value for op in ops for value in op.operands if value.rank and (not value.op or value.op.kind is p.STORE)}
    return arithmetic_of(ops) + 2 * len(leaves) + 2


def unroll_for(cost: int, arithmetic: int, cycles: int | None) -> int:
    """How many vectors a loop takes at a time. A long chain of arithmetic needs eight, if it repays compiling them."""
    if cost > LONGEST_UNROLLED:
        return 1
    if arithmetic >= _SHORTEST_CHAIN and (cycles or 0) >= _CYCLES_OF_A_HOT_LOOP:
        return 8
    return 2 if cost > LONGEST_UNROLLED // 2 else 4


class Nest(NamedTuple):
    """A loop nest that computes `value` into `result`: all of it, or a part along `axis`.

    With `unrolled`, that axis has no loop: each step computes all its positions. An entry gives the value that one
    position comes from, and its place in that value.
    """

    value: Value
    result: Value
    axis: int = 0
    unrolled: tuple[tuple[Value, int], ...] = ()

    @property
    def values(self) -> list[Value]:
        return [value for value, _ in self.unrolled] or [self.value]

    @property
    def ops(self) -> list[Op]:
        return _needed(*self.values)

    @property
    def is_by_rows(self) -> bool:
        return any(op.kind is p.REDUCE and reduces_rows(op) for op in self.ops)

    @property
    def transposes(self) -> bool:
        return any(map(_transposes, self.ops))

    def sliding(self, loops: Sequence[Sequence[int]]) -> Op | None:
        """The reduction whose epilogue the nest is, if steps of the last loop but one can share its windows' loads."""
        ops, shape, (*_, axis) = self.ops, self.value.shape, loops[-2]
        reduction = next((op for op in ops if op.kind is p.REDUCE and op.result.shape == shape), None)
        if reduction is None or reduction.attrs.get("block") or not _is_read_in_place(reduction, ops):
            return None
        taps = [_static_product([reduction.operand.shape[a]]) for a in reduction.attrs["axes"]]
        for window in (op for op in _needed(reduction.operand) if op.kind is p.WINDOW):
            place, strides = axis - window.attrs["axis"], window.attrs["strides"]
            if len(strides) == len(taps) and 0 <= place < len(taps) and strides[place] < taps[place]:
                is_last = math.prod(taps[place + 1 :]) == 1 and 0 not in taps and taps[place] <= LARGEST_UNROLLED
                return reduction if is_last or 0 < math.prod(taps) <= LARGEST_UNROLLED_TOGETHER else None
        return None

    def cycles(self, tasks: Tasks, width: int) -> Reg:
        ops = self.ops
        domains = [op.operand for op in ops if op.kind is p.REDUCE] or [self.value]
        return scaled(product([tasks.size(dim) for dim in domains[0].shape]), cost_of(ops) / (2 * width))

    def loops(self, walker: Walker, skipped: int = 0) -> list[list[int]]:
        axes = [axis for axis in long_axes(self.value.shape) if axis >= skipped]
        axes = [axis for axis in axes if axis != self.axis or not self.unrolled]
        loops = runs(axes, lambda a, b: not a < self.axis <= b and all(walker.joins(x, a, b) for x in self.values))
        if self._packs_rows and len(loops) >= 3 and loops[-3][-1] == self.value.rank - 3:
            loops[-3:-1] = loops[-2], loops[-3]  # A row goes to all the panels, so the matrix is read in order.
        return loops

    @property
    def _packs_rows(self) -> bool:
        """Whether it packs a matrix that has more rows than the prefetcher follows."""
        pack = self.value.defined_by(p.PACK)
        if pack is None or pack.result.rank != pack.attrs["batch"] + 3 or self.transposes:
            return False
        return _static_product(pack.result.shape[-2:-1]) > _MOST_STREAMS

    def together(self, loops: Sequence[Sequence[int]]) -> int:
        """How many steps of the last loop but one to take at once.

        Windows that overlap then share their loads, and a transpose shuffles whole squares in registers.
        """
        ops = self.ops
        sizes = [_static_product(self.value.shape[axis] for axis in group) for group in loops[-2:]]
        if len(loops) < 2 or not sizes[0] or self.is_by_rows or self.unrolled or (width := vector_width(ops)) == 1:
            return 1
        if self.sliding(loops) and not llvm.current().favours_size:
            most = min(llvm.current().unit.target.vector_registers // 2, _MOST_SLIDING, sizes[0])
            return min(range(1, most + 1), key=lambda n: -(-sizes[0] // n) * (n + 2))
        is_plain = cost_of(ops) <= _LONGEST_TRANSPOSED and not any(op.kind is p.REDUCE for op in ops)
        if not self.transposes or not is_plain or min(sizes) < width or width > 16:
            return 1
        whole_lines = max(LINE // self.value.dtype.size, width)
        return whole_lines if overflows_cache(self.value) and whole_lines <= min(sizes[0], 2 * width) else width

    def emit(
        self,
        elements: Elements,
        index: list[Index],
        loops: Sequence[Sequence[int]],
        address: Reg,
        skipped: int = 0,
        innermost: Reg | None = None,
        upcoming: Sequence[tuple[Reg, int]] = (),
    ) -> None:
        """Run `loops` from `index`, the last only over `innermost` elements if a task has a chunk of it.

        `upcoming` has the address and item size of stretches as long as the result's, to be prefetched on the way.
        """
        sizes = [elements.extent(self.value, group) for group in loops]
        together, counts = self.together(loops), sizes[:-1]
        sliding = self.sliding(loops) if together > 1 else None
        is_dense = together > 1 and not any(op.kind is p.PAD for op in self.ops)  # Every step reads memory.
        if together > 1:
            counts[-1] = llvm.ceil_divide(sizes[-2], together)
        with indexing.loop_nest(counts) as outer:
            if together > 1:  # The last group moves back over the one before, so that it is whole too.
                last_start = sizes[-2] - together
                start = llvm.minimum(outer[-1].value() * together, last_start)
                outer[-1] = indexing.below(start if start.number is None else llvm.freeze(start), last_start + 1)
            for group, step in zip(loops, outer):
                index[group[-1]] = step

            def later(place: Sequence[Index], steps: int) -> list[Index]:
                """So many steps of the last loop but one."""
                return [i + steps if axis == loops[-2][-1] else i for axis, i in enumerate(place)]

            def body(step: Index, lanes: Lanes) -> None:
                first = [step if loops and axis == loops[-1][-1] else i for axis, i in enumerate(index)]
                if self.unrolled:
                    return self._store_unrolled(elements, first, lanes, address)
                for start, size in upcoming:
                    for line in range(0, lanes.count * size, LINE):
                        offset = elements.flat_index(self.result, first, skipped) * size + line
                        llvm.prefetch(offset.address(start, llvm.I8))
                places = [first, *(later(first, steps) for steps in range(1, together))]
                if sliding:
                    return self._store_sliding(elements, sliding, places, lanes, address)
                is_square = lanes.count > 1 and together % lanes.count == 0 and is_dense
                corner = outer[-1].terms[0][0].ref if is_square else None
                count = lanes.count if is_square else together
                for group in (places[n : n + count] for n in range(0, together, count)):
                    squares = [Square(corner, n, overflows_cache(self.value)) if corner else None for n in range(count)]
                    steps = [replace(lanes, square=square) for square in squares]
                    for place, element in [(i, elements.at(self.value, i, step)) for i, step in zip(group, steps)]:
                        flat = elements.flat_index(self.result, place, skipped)
                        indexing.store(address, flat, scalars.to_memory(element), lanes)
                if is_square and self.result.fixed_bytes >= _FAR_BEYOND_CACHE:
                    for flat in (elements.flat_index(self.result, later(i, together), skipped) for i in places):
                        llvm.prefetch(flat.address(address, scalars.memory_type(self.result.dtype)))

            if not loops:
                return body(ZERO, Lanes())
            last = loops[-1][-1]
            is_scalar = self.is_by_rows or (bool(long_axes(self.result.shape[last + 1 :])) and not self.unrolled)
            width = 1 if is_scalar else elements.width
            unroll = 1 if is_scalar or together > 1 or self.unrolled else elements.unroll
            size = sizes[-1] if innermost is None else innermost
            # In these nests, a masked tail would need gathers, or many masked stores.
            may_overlap = (together > 1 and together % width == 0) or bool(self.unrolled) or any(map(_skips, self.ops))
            divisor = math.prod(factors_of(self.value.shape[axis])[1] for axis in loops[-1])
            divisor = divisor if innermost is None else math.gcd(divisor, 4 * width)
            indexing.vector_loop(index[last], size, width, unroll, body, may_overlap, divisor)

    def _store_sliding(
        self, elements: Elements, reduction: Op, places: list[list[Index]], lanes: Lanes, address: Reg
    ) -> None:
        for place, total in zip(places, elements.reduce_together(reduction, places, lanes)):
            elements.given = {reduction.result: total}
            element = scalars.to_memory(elements.at(self.value, place, lanes))
            elements.given = {}
            indexing.store(address, elements.flat_index(self.result, place), element, lanes)

    def _store_unrolled(self, elements: Elements, index: list[Index], lanes: Lanes, address: Reg) -> None:
        def at(position: int) -> list[Index]:
            return [*index[: self.axis], Index.of(position), *index[self.axis + 1 :]]

        found = [scalars.to_memory(elements.at(value, at(position), lanes)) for value, position in self.unrolled]
        if self.axis == long_axes(self.result.shape)[-1]:
            return indexing.store_interleaved(address, elements.flat_index(self.result, at(0)), found, lanes)
        for position, element in enumerate(found):
            indexing.store(address, elements.flat_index(self.result, at(position)), element, lanes)


def with_unrolled_axis(value: Value, result: Value) -> Nest | None:
    """A nest that unrolls a short axis, where that helps.

    The parts of a `concat` then share their common work. If the axis is the last, each vector holds one channel of
    many pixels, and the vectors are interleaved as they are stored.
    """
    joined, long = value.defined_by(p.CONCAT), long_axes(value.shape)
    if len(long) < 2 or (value.static_size or _FEWEST_INTERLEAVED) < _FEWEST_INTERLEAVED:
        return None
    axis, parts = (joined.attrs["axis"], joined.operands) if joined else (long[-1], (value,))
    sizes = [_static_product([part.shape[axis]]) for part in parts]
    if 0 in sizes or not 1 < sum(sizes) <= (_LONGEST_UNROLLED_AXIS if axis == long[-1] else _MOST_UNROLLED_PARTS):
        return None
    nest = Nest(parts[0], result, axis, tuple((x, n) for x, size in zip(parts, sizes) for n in range(size)))
    ops = nest.ops
    if axis != long[-1]:
        uses = Counter(op for part in parts for op in _needed(part) if op.kind not in (p.RESHAPE, CONSTANT))
        is_shared = max(uses.values(), default=0) > 1
        return nest if is_shared and (sum(sizes) <= _LONGEST_UNROLLED_AXIS or max(sizes) == 1) else None
    if joined and max(sizes) == 1:
        return nest
    walker = Walker({op.result for op in ops}.__contains__)
    # These ops would need gather instructions.
    is_plain = not any(op.kind in (p.GATHER, p.PAD, p.PACK, p.REDUCE, p.WINDOW) for op in ops)
    is_long = _static_product(value.shape[a] for a in nest.loops(walker)[-1]) >= _FEWEST_INTERLEAVED
    # Otherwise each vector would hold only one pixel's channels.
    is_slow = cost_of(ops) > _LONGEST_TRANSPOSED or any(_transposes(op) or _skips(op) for op in ops)
    return nest if is_plain and is_long and is_slow and (joined or not walker.joins(value, *long[-2:])) else None


def _is_read_in_place(source: Op, ops: Sequence[Op]) -> bool:
    moves = (op for op in ops if op.kind is not p.RESHAPE and not op.kind.traits & Trait.ELEMENTWISE)
    return source not in _needed(*(x for op in moves for x in op.operands))


def _transposes(op: Op) -> bool:
    return op.kind is p.TRANSPOSE and op.attrs["order"][-1] != op.result.rank - 1


def _skips(op: Op) -> bool:
    return op.kind is p.SLICE and op.indices[-1:] != (1,)
