"""Products that skip the zeros of their left operand.

A task is a row of the result. It lists the steps at which that row of the left operand is not zero, and then adds up
just those rows of the right one, in registers. A long sum takes several lists, which also keeps it accurate.
"""

from collections.abc import Sequence

from tflower.compiler.backends.cpu.launch import Inside, Tasks, scaled
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.expressions import Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes, product
from tflower.compiler.codegen.llvm import I64, Reg
from tflower.compiler.core.axes import long_axes, runs
from tflower.compiler.core.work import likely_count, sparse_cycles
from tflower.compiler.ir.nodes import Block, Op

_LONGEST_LIST = 256
_SCANNED_AT_ONCE = 32
"""Elements of the left operand."""
_TOTALS = 8
"""Registers."""


def emit_sparse_product(tasks: Tasks, region: Block, dot: Op, output: Reg) -> None:
    a, b = dot.operands
    kept, width = a.rank - dot.attrs["depth"], llvm.current().unit.target.vector_bytes // a.dtype.size
    sizes = [tasks.size(dim) for dim in a.shape]
    columns = b.shape[dot.attrs["batch"] + dot.attrs["depth"] :]
    for_a_step = sparse_cycles(a.shape, dot.attrs["density"], columns, width) / max(likely_count(a.shape), 1)

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements(region.ops, inside, width)
        start = inside(output).at(task * product([elements.size(dim) for dim in columns]), scalars.memory_type(a.dtype))
        _Row(dot, elements, indexing.unflatten(task, [inside(size) for size in sizes[:kept]]), start).compute()

    tasks.launch(product(sizes[:kept]), scaled(product(sizes), for_a_step), body)


class _Row:
    """An entry of the list has the left factor, and a step of each loop over the right operand's depth."""

    def __init__(self, dot: Op, elements: Elements, index: Sequence[Index], output: Reg) -> None:
        self.elements, self.index, self.output = elements, index, output
        (self.a, self.b), self.may_skip = dot.operands, elements.size(dot.indices[0]).ne(0)
        self.batch, self.ty = index[: dot.attrs["batch"]], scalars.memory_type(self.a.dtype)
        end = len(self.batch) + dot.attrs["depth"]
        self.scanned = self._loops(0, range(len(index), self.a.rank))
        self.depth, self.columns = self._loops(1, range(len(self.batch), end)), self._loops(1, range(end, self.b.rank))
        self.may_overflow = (product(list(self.scanned.values())) > _LONGEST_LIST).number != 0
        self.entry_bytes = I64.size * (1 + len(self.depth))
        self.list, self.count = llvm.stack((_LONGEST_LIST + _SCANNED_AT_ONCE) * self.entry_bytes), llvm.Variable(0)

    def _loops(self, position: int, axes: range) -> dict[int, Reg]:
        """Their sizes, by the axis that each counter stands for. There is at least one."""
        x = (self.a, self.b)[position]
        long = [axis for axis in long_axes(x.shape) if axis in axes]
        groups = runs(long, lambda outer, inner: self.elements.walker.joins(x, outer, inner))
        return {group[-1]: self.elements.extent(x, group) for group in groups} or {-1: llvm.const(1)}

    def compute(self) -> None:
        *outer_sizes, length = sizes = list(self.scanned.values())
        if self.may_overflow:
            llvm.clear_bytes(self.output, product([*self.columns.values(), self.ty.size]))

        def left(steps: Sequence[Index], lanes: Lanes) -> Reg:
            placed = dict(zip(self.scanned, steps))
            index = [*self.index, *(placed.get(axis, ZERO) for axis in range(len(self.index), self.a.rank))]
            return self.elements.at(self.a, index, lanes).splat(lanes.count)

        def scan(step: Index, lanes: Lanes) -> None:
            is_needed = left([*outer, step], lanes).ne(0) | ~self.may_skip
            with llvm.each_bit(is_needed if lanes.mask is None else is_needed & lanes.mask) as lane:
                steps = [*outer, Index.of(step.value() + lane)]
                self._append(left(steps, Lanes()), indexing.flat_index(steps, sizes).value())
            if self.may_overflow:
                with llvm.when(self.count.get() >= _LONGEST_LIST, rarely=True):
                    self._add_listed()

        count = indexing.lanes_for(length, _SCANNED_AT_ONCE)
        with indexing.loop_nest(outer_sizes) as outer, llvm.loop(0, length, count) as first:
            left_over = count if (length % count).number == 0 else length - first
            scan(Index.of(first, int(count > 1)), indexing.first_lanes(count, left_over))
        self._add_listed()

    def _append(self, factor: Reg, step: Reg) -> None:
        entry = self.list.at((count := self.count.get()) * self.entry_bytes)
        entry.store(factor)
        for number, part in enumerate(indexing.unflatten(step, list(self.depth.values())), 1):
            entry.at(number, I64).store(part.value())
        self.count.set(count + 1)

    def _add_listed(self) -> None:
        *outer_sizes, length = sizes = list(self.columns.values())
        count = self.count.get()

        def add_to(column: Index, lanes: Lanes) -> None:
            total = llvm.Variable(llvm.const(0, self.ty.times(lanes.count)))
            with llvm.loop(0, count) as number:
                entry = self.list.at(number * self.entry_bytes)
                placed = {axis: Index.of(entry.at(n, I64).load(I64)) for n, axis in enumerate(self.depth, 1)}
                placed.update(zip(self.columns, [*outer, column]))
                index = [*self.batch, *(placed.get(axis, ZERO) for axis in range(len(self.batch), self.b.rank))]
                total.set(llvm.multiply_add(entry.load(self.ty), self.elements.at(self.b, index, lanes), total.get()))
            place = indexing.flat_index([*outer, column], sizes)
            if self.may_overflow:
                total.set(total.get() + place.address(self.output, self.ty).load(total.ty, lanes.mask))
            indexing.store(self.output, place, total.get(), lanes)

        with indexing.loop_nest(outer_sizes) as outer:
            indexing.vector_loop(ZERO, length, self.elements.width, _TOTALS, add_to)
        self.count.set(0)
