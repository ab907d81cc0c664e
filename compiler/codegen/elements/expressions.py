"""The elements of a fused expression at an index, computed on demand from the operands in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes
from tflower.compiler.codegen.elements.sums import summing_nest
from tflower.compiler.codegen.llvm import I32, I64, Reg
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import Walker, long_axes, reduces_rows, reshape_groups, runs
from tflower.compiler.ir.nodes import CONSTANT, Dim, Op, Trait, Value
from tflower.runtime.errors import UnimplementedError

LARGEST_UNROLLED, LARGEST_UNROLLED_TOGETHER = 27, 9
"""Elements of a reduction, such as a pooling window, that are written out in full: for one result, and for several."""
LONGEST_CHAIN = 256
"""Additions in float32 to one lane, before its sum is carried over into float64."""
_FARTHEST_MASKED = 512
"""Elements past a tensor's end. A masked load from a page that is not mapped takes hundreds of cycles."""


def _is_far(size: Dim, padded: Dim) -> bool:
    return not (isinstance(size, int) and isinstance(padded, int)) or padded - size > _FARTHEST_MASKED


class Elements:
    """`outside` gives the address of a tensor that is not fused, or the register of such a scalar.

    Vectors have `width` lanes, and long loops take `unroll` of them at a time so that their latencies overlap. With
    `forwards_stores`, what the kernel stores is taken from its register and not read back.
    """

    def __init__(
        self,
        ops: Sequence[Op],
        outside: Callable[[Value], Reg],
        width: int,
        unroll: int = 1,
        forwards_stores: bool = False,
    ) -> None:
        self._fused = {op.result for op in ops if forwards_stores or op.kind is not p.STORE}
        self._outside = outside
        self.width, self.unroll = width, unroll
        self.is_fused = self._fused.__contains__
        self.walker = Walker(self.is_fused)
        self.given: dict[Value, Reg] = {}  # The elements of a product or a pooling, while its epilogue is computed.
        self.stored: dict[Value, tuple[Reg, int]] = {}  # An address, and how many leading axes it leaves out.

    def address(self, value: Value, index: Sequence[Index]) -> Reg:
        """Of an element of a tensor in memory."""
        return self.flat_index(value, index).address(self._outside(value), scalars.memory_type(value.dtype))

    def behind_views(self, value: Value, index: Sequence[Index]) -> tuple[Reg, Index] | None:
        """The tensor in memory that holds an element, and the element's place in it, if only views lie between."""
        while (op := value.op) and value in self._fused and op.kind.traits & Trait.VIEW:
            value, index = op.operand, self._through_view(op, index)
        is_in_memory = value.rank and value not in self._fused
        return (self._outside(value), self.flat_index(value, index)) if is_in_memory else None

    def size(self, dim: Dim) -> Reg:
        return llvm.const(dim) if isinstance(dim, int) else self.at(dim, (), Lanes())

    def sizes(self, value: Value) -> list[Reg]:
        return [self.size(dim) for dim in value.shape]

    def extent(self, value: Value, axes: Sequence[int]) -> Reg:
        return indexing.product([self.size(value.shape[axis]) for axis in axes])

    def at(self, value: Value, index: Sequence[Index], lanes: Lanes) -> Reg:
        """A vector, or a scalar where all the lanes are equal."""
        if value in self.given:
            return self.given[value]
        if value not in self._fused:
            return self._load(value, index, lanes)
        assert value.op
        function, key = llvm.current(), (value, *(i.key for i in index), lanes.key, *map(str, self.given.values()))
        if key not in function.memo:
            function.remember(key, self._compute(value.op, index, lanes))
        result: Reg = function.memo[key]
        return result

    def at_position(self, value: Value, position: Index, lanes: Lanes) -> Reg:
        """Of a value whose axes can all be walked as one."""
        last = long_axes(value.shape)[-1:]
        return self.at(value, [position if axis in last else ZERO for axis in range(value.rank)], lanes)

    def _load(self, value: Value, index: Sequence[Index], lanes: Lanes) -> Reg:
        if value in self.stored:
            address, skipped = self.stored[value]
        elif value.rank:
            address, skipped = self._outside(value), 0
        else:
            return self._outside(value)
        flat = self.flat_index(value, index, skipped)
        return scalars.from_memory(indexing.load(address, scalars.memory_type(value.dtype), flat, lanes), value.dtype)

    def flat_index(self, value: Value, index: Sequence[Index], skipped: int = 0) -> Index:
        axes = [axis for axis in long_axes(value.shape) if axis >= skipped]
        sizes = [self.size(value.shape[axis] if position else 1) for position, axis in enumerate(axes)]
        return indexing.flat_index([index[axis] for axis in axes], sizes)

    def _compute(self, op: Op, index: Sequence[Index], lanes: Lanes) -> Reg:
        dtype = op.result.dtype
        if op.kind.traits & Trait.ELEMENTWISE:
            operands = [self.at(operand, index, lanes) for operand in op.operands]
            return scalars.compute(op.kind, op.operands[-1].dtype, dtype, *operands)
        if op.kind.traits & Trait.VIEW:
            return self.at(op.operand, self._through_view(op, index), lanes)
        if op.kind is CONSTANT:
            return scalars.immediate(op.attrs["value"], dtype)
        match op.kind:
            case p.STORE:
                return self.at(op.operand, index, lanes)
            case p.IOTA:
                return index[int(op.attrs["axis"])].value(lanes.count).to(scalars.register_type(dtype))
            case p.PAD:
                return self._pad(op, index, lanes)
            case p.GATHER:
                return self._gather(op, index, lanes)
            case p.PACK:
                return self._pack(op, index, lanes)
            case p.REDUCE:
                return self.reduce_siblings([op], index, lanes)[0]
        raise UnimplementedError(f"A kernel cannot hold {op.kind.name} in this place", node=op.node)

    def _through_view(self, op: Op, index: Sequence[Index]) -> Sequence[Index]:
        source, shape, attrs = op.operand.shape, op.result.shape, op.attrs
        inner = [ZERO] * len(source)
        match op.kind:
            case p.RESHAPE:
                for before, after in reshape_groups(source, shape):
                    if before:
                        sizes = [self.size(shape[axis] if position else 1) for position, axis in enumerate(after)]
                        inner[before[-1]] = indexing.flat_index([index[axis] for axis in after], sizes)
            case p.BROADCAST:
                for axis, place in enumerate(attrs["axes"]):
                    is_stretched = source[axis] != shape[place]
                    inner[axis] = index[place] * self.size(source[axis]).ne(1).to(I64) if is_stretched else index[place]
            case p.TRANSPOSE:
                for place, axis in enumerate(attrs["order"]):
                    inner[axis] = index[place]
            case p.SLICE:
                cuts = zip(index, op.indices, op.indices[len(source) :])
                inner = [i * self.size(step) + self.size(start) for i, start, step in cuts]
            case p.WINDOW:
                first, count = attrs["axis"], len(attrs["strides"])
                pairs = zip(index[first:], attrs["strides"], index[first + count :], attrs["dilations"])
                moved = [place * stride + tap * dilation for place, stride, tap, dilation in pairs]
                inner = [*index[:first], *moved, *index[first + 2 * count :]]
        return inner

    def _pad(self, op: Op, index: Sequence[Index], lanes: Lanes) -> Reg:
        x, fill = op.operands
        inner, conditions = [], []
        for i, start, step, size, padded in zip(index, op.indices, op.attrs["steps"], x.shape, op.result.shape):
            if (start, step, size) != (0, 1, padded):
                i += -self.size(start)
                place = i.value(lanes.count)
                if step > 1:
                    conditions.append((place % step).eq(0))
                    i = Index.of(place // step)
                elif _is_far(size, padded) and isinstance(i.step, int) and i.step == 1 and not i.is_scattered:
                    i = Index.of(llvm.maximum(llvm.minimum(i.value(), self.size(size)), -lanes.count), 1)
                if step > 1 or not i.is_within(self.size(size), lanes.count):
                    conditions.append(place.to(llvm.U64) < (self.size(size) * step).to(llvm.U64))
            inner.append(i)
        inside = llvm.const(True, llvm.BOOL)
        for condition in conditions:
            lanes, inside = lanes.only_where(condition), inside & condition
        element, filling = self.at(x, inner, lanes), self.at(fill, (), lanes)
        is_zero = fill.known is not None and not any(fill.known.tobytes())
        is_loaded = x not in self._fused and (element.ty.lanes > 1 or all(c.ty.lanes == 1 for c in conditions))
        return element if is_zero and is_loaded and x.rank else llvm.select(inside, element, filling)

    def _gather(self, op: Op, index: Sequence[Index], lanes: Lanes) -> Reg:
        (x, *positions), first = op.operands, op.attrs["axis"]
        end, chosen, guarded = first + positions[0].rank, [], lanes
        for position, size in zip(positions, self.sizes(x)[first:]):
            place = self.at(position, index[first:end], lanes)
            ty = I32 if place.ty.lanes > 1 and place.ty.times(1) == I32 else I64  # Twice the lanes fit a register.
            last = llvm.minimum(size - 1, (1 << ty.bits - 1) - 1).to(ty) if ty == I32 else size - 1
            chosen.append(Index.of(llvm.maximum(llvm.minimum(place.to(ty), last), 0).to(I64)))
            guarded = guarded.only_where(size > 0)
        return self.at(x, [*index[:first], *chosen, *index[end:]], guarded)

    def _pack(self, op: Op, index: Sequence[Index], lanes: Lanes) -> Reg:
        batch, width, columns = op.attrs["batch"], op.result.shape[-1], op.operand.shape[-1]
        column = index[batch] * self.size(width) + index[-1]
        inner = [*index[:batch], *index[batch + 1 : -1], column]
        if isinstance(columns, int) and isinstance(width, int) and columns % width == 0:
            return self.at(op.operand, inner, lanes)
        inside = column.value(lanes.count) < self.size(columns)
        return llvm.select(inside, self.at(op.operand, inner, lanes.only_where(inside)), 0)

    def reduce_siblings(self, ops: Sequence[Op], index: Sequence[Index], lanes: Lanes) -> list[Reg]:
        """Reductions whose terms have the same loops, in one pass."""
        all_terms = [Terms(self, op, index) for op in ops]
        if reduces_rows(ops[0]) and all(i.is_uniform for i in index):
            return self._reduce_along_lanes(all_terms, lanes)
        return self._reduce_each_lane(all_terms, lanes, is_sliding=False)

    def reduce_together(self, op: Op, indices: Sequence[Sequence[Index]], lanes: Lanes) -> list[Reg]:
        """Several results of a reduction in one loop, each lane by itself.

        The innermost axis is written out for them, so that neighbouring windows share their loads.
        """
        return self._reduce_each_lane([Terms(self, op, index) for index in indices], lanes, len(indices) > 1)

    def _reduce_each_lane(self, all_terms: Sequence[Terms], lanes: Lanes, is_sliding: bool) -> list[Reg]:
        totals = [llvm.Variable(terms.identity.splat(lanes.count)) for terms in all_terms]
        sizes = all_terms[0].sizes
        numbers = [size.number for size in sizes]
        most = LARGEST_UNROLLED_TOGETHER if is_sliding else LARGEST_UNROLLED
        if llvm.current().favours_size:
            looped = len(sizes)
        elif None not in numbers and math.prod(numbers) <= most:
            looped = 0
        else:
            looped = len(sizes) - (is_sliding and 0 < (numbers[-1] or 0) <= LARGEST_UNROLLED)
        with summing_nest(sizes[:looped], totals if all_terms[0].is_sum else [], LONGEST_CHAIN) as outer:
            for steps in itertools.product(*map(range, numbers[looped:])):
                for terms, total in zip(all_terms, totals):
                    terms.include(total, [*outer, *map(Index.of, steps)], lanes)
        return [total.get() for total in totals]

    def _reduce_along_lanes(self, all_terms: Sequence[Terms], lanes: Lanes) -> list[Reg]:
        *outer_sizes, length = all_terms[0].sizes
        count = indexing.lanes_for(length, self.width * self.unroll)
        totals = [llvm.Variable(terms.identity.splat(count)) for terms in all_terms]

        def include_row(outer: Sequence[Index], first: Index, length: Reg) -> None:
            def include_vector(step: Index, active: Lanes) -> None:
                active = Lanes(active.count, active.mask, lanes.guard)
                for terms, total in zip(all_terms, totals):
                    if active.mask is None and active.count == count:
                        terms.include(total, [*outer, step], active)
                    else:
                        element = self.at(terms.x, terms.index([*outer, step]), active).splat(active.count)
                        total.set(terms.combine(total.get(), _filled(element, active, terms.identity, count)))

            indexing.vector_loop(first, length, self.width, self.unroll, include_vector)

        if not all_terms[0].is_sum:
            with indexing.loop_nest(outer_sizes) as outer:
                include_row(outer, ZERO, length)
        elif length.number is not None or (all_terms[0].is_block and not outer_sizes):
            vectors = -(-(length.number or 1) // count)
            with summing_nest(outer_sizes, totals, max(LONGEST_CHAIN // max(vectors, 1), 1)) as outer:
                include_row(outer, ZERO, length)
        else:
            stretch = count * LONGEST_CHAIN // 2  # A row of one stretch is not worth a carry.
            with summing_nest([*outer_sizes, llvm.ceil_divide(length, stretch)], totals, 2) as (*outer, piece):
                include_row(outer, piece * stretch, llvm.minimum(length - piece.value() * stretch, stretch))
        return [_across_lanes(total.get(), terms.combine) for terms, total in zip(all_terms, totals)]


def summed_runs(walker: Walker, op: Op) -> list[list[int]]:
    """The axes that each loop over a reduction's terms walks."""
    x, axes, block = op.operand, op.attrs["axes"], op.attrs.get("block")
    looped = [a for a in axes if x.shape[a] != 1 or a == axes[0]]
    return runs(looped, lambda a, b: not (block and a == axes[0]) and walker.joins(x, a, b))


class Terms:
    """What one result of a reduction combines. `sizes` are those of the loops that go through them."""

    def __init__(self, elements: Elements, op: Op, index: Sequence[Index]) -> None:
        x, axes, block, combiner = op.operand, op.attrs["axes"], op.attrs.get("block"), op.attrs["combiner"]
        self.x, self.is_sum, self.is_block, self._elements = x, combiner == "sum", bool(block), elements
        self.identity, self.combine = scalars.identity(combiner, x.dtype), partial(scalars.combine, combiner, x.dtype)
        kept = iter(index)
        self._start = [ZERO if a in axes and not (block and a == axes[0]) else next(kept) for a in range(x.rank)]
        self._groups = summed_runs(elements.walker, op)
        self.sizes = [elements.extent(x, group) for group in self._groups]
        if block:
            self._start[axes[0]] *= block
            is_even, left = (self.sizes[0] % block).number == 0, self.sizes[0] - self._start[axes[0]].value()
            self.sizes[0] = llvm.const(block) if is_even else llvm.minimum(left, block)

    def index(self, steps: Sequence[Index]) -> list[Index]:
        inner = list(self._start)
        for group, step in zip(self._groups, steps):
            inner[group[-1]] += step
        return inner

    def include(self, total: llvm.Variable, steps: Sequence[Index], lanes: Lanes) -> None:
        elements, index = self._elements, self.index(steps)
        if self.is_sum and elements.is_fused(self.x) and (product := self.x.defined_by(p.MULTIPLY)):
            a, b = (elements.at(factor, index, lanes) for factor in product.operands)
            total.set(llvm.multiply_add(a, b, total.get()))
        else:
            element = elements.at(self.x, index, lanes).splat(lanes.count)
            total.set(self.combine(total.get(), element))


def _filled(element: Reg, active: Lanes, identity: Reg, count: int) -> Reg:
    """`count` lanes, with the identity wherever `element` has nothing."""
    if active.mask is not None:
        element = llvm.select(active.mask, element, identity)
    if active.count == count:
        return element
    if active.count == 1:
        return llvm.select(llvm.vector([lane == 0 for lane in range(count)], llvm.BOOL), element, identity)
    return element.shuffle([min(lane, active.count) for lane in range(count)], identity.splat(active.count))


def _across_lanes(x: Reg, combine: Callable[[Reg, Reg], Reg]) -> Reg:
    while x.ty.lanes > 1:
        half = x.ty.lanes // 2
        x = combine(x.shuffle(range(half)), x.shuffle(range(half, 2 * half)))
    return x
