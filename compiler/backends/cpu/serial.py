"""Kernels whose steps depend on each other: updates in place, scatters, scans and sorts. Operands are in memory."""

from collections.abc import Sequence

from tflower.compiler.backends.cpu.launch import Inside, Tasks, scaled
from tflower.compiler.backends.cpu.nests import vector_width
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.expressions import Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes, product
from tflower.compiler.codegen.llvm import I64, U64, Reg
from tflower.compiler.codegen.support.sorting import argsort
from tflower.compiler.ir.nodes import Dim, Op
from tflower.runtime.dtypes import DType


def _count(tasks: Tasks, dims: Sequence[Dim]) -> Reg:
    return product([tasks.size(dim) for dim in dims])


def _read(address: Reg, dtype: DType, flat: Index, lanes: Lanes) -> Reg:
    """From memory that the kernel also writes."""
    ty = scalars.memory_type(dtype)
    return scalars.from_memory(flat.address(address, ty).load(ty.times(lanes.count), lanes.mask), dtype)


def emit_update(tasks: Tasks, op: Op, output: Reg) -> None:
    """`output` holds the first operand already."""
    x, part = op.operands
    width = vector_width([op])
    first = max((axis for axis in range(x.rank) if x.shape[axis] != part.shape[axis]), default=0)

    def body(inside: Inside, _: Reg) -> None:
        elements = Elements((), inside, width)
        sizes, starts = elements.sizes(part), [Index.of(elements.size(start)) for start in op.indices]
        run = product(sizes[first:])
        with indexing.loop_nest(sizes[:first]) as outer:
            source = indexing.flat_index([*outer, ZERO], [*sizes[:first], run])
            place = elements.flat_index(x, [*(start + i for start, i in zip(starts, outer)), *starts[first:]])

            def copy(step: Index, lanes: Lanes) -> None:
                element = scalars.to_memory(elements.at_position(part, source + step, lanes))
                indexing.store(inside(output), place + step, element, lanes)

            indexing.vector_loop(ZERO, run, width, 1, copy)

    tasks.launch(1, scaled(_count(tasks, part.shape), 1 / width), body)


def emit_scatter(tasks: Tasks, op: Op, output: Reg) -> None:
    """`output` holds the first operand already."""
    (x, updates, *positions), combiner, width = op.operands, op.attrs["combiner"], vector_width([op])

    def body(inside: Inside, _: Reg) -> None:
        elements = Elements((), inside, width)
        sizes = elements.sizes(x)
        run = product(sizes[len(positions) :])
        with llvm.loop(0, product(elements.sizes(positions[0]))) as number:
            chosen = [elements.at_position(position, Index.of(number), Lanes()).to(I64) for position in positions]
            is_inside = llvm.const(True, llvm.BOOL)
            for place, size in zip(chosen, sizes):
                is_inside &= place.to(U64) < size.to(U64)

            def combine(step: Index, lanes: Lanes) -> None:
                place = indexing.flat_index([Index.of(i) for i in chosen], sizes) * run + step
                element = elements.at_position(updates, Index.of(number) * run + step, lanes)
                if combiner != "replace":
                    element = scalars.combine(combiner, x.dtype, _read(inside(output), x.dtype, place, lanes), element)
                indexing.store(inside(output), place, scalars.to_memory(element), lanes)

            with llvm.when(is_inside):
                indexing.vector_loop(ZERO, run, width, 1, combine)

    tasks.launch(1, scaled(_count(tasks, updates.shape), 2), body)


def emit_scan(tasks: Tasks, op: Op, output: Reg) -> None:
    x, axis, combiner, width = op.operand, op.attrs["axis"], op.attrs["combiner"], vector_width([op])

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements((), inside, width)
        length, run = elements.size(x.shape[axis]), elements.extent(x, range(axis + 1, x.rank))

        def scan(step: Index, lanes: Lanes) -> None:
            total = llvm.Variable(scalars.identity(combiner, x.dtype).splat(lanes.count))
            with llvm.loop(0, length) as position:
                place = (Index.of(task) * length + position) * run + step
                total.set(scalars.combine(combiner, x.dtype, total.get(), elements.at_position(x, place, lanes)))
                indexing.store(inside(output), place, scalars.to_memory(total.get()), lanes)

        indexing.vector_loop(ZERO, run, width, 1, scan)

    tasks.launch(_count(tasks, x.shape[:axis]), scaled(_count(tasks, x.shape), 2), body)


def emit_argsort(tasks: Tasks, op: Op, output: Reg, spare: Reg) -> None:
    keys = op.operand

    def body(inside: Inside, task: Reg) -> None:
        length = inside(tasks.size(keys.shape[-1]))
        argsort(*(inside(start).at(task * length, I64) for start in (tasks.values[keys], output, spare)), length)

    tasks.launch(_count(tasks, keys.shape[:-1]), scaled(_count(tasks, keys.shape), 40), body)
