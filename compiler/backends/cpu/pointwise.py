"""Kernels that read each tensor only where they write: one flat loop, whatever the shape.

A large one takes its size as an argument, so the initialisers and updates of all a model's variables share their code.
"""

from collections.abc import Sequence

from tflower.compiler.backends.cpu.launch import Inside, Tasks, scaled
from tflower.compiler.backends.cpu.nests import arithmetic_of, cost_of, unroll_for, vector_width
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.expressions import Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.core.primitives import STORE
from tflower.compiler.ir.nodes import Block

_SMALLEST_OF_ANY_SIZE = 512
"""Elements. Fewer get a loop of their own, which may be inlined."""
_CHUNK = 2048
"""Elements in a task, where their number waits for run time."""


def takes_its_size(size: int | None) -> bool:
    return size is None or size >= _SMALLEST_OF_ANY_SIZE


def cycles_for_an_element(region: Block) -> float:
    return cost_of(region.ops) / (2 * vector_width(region.ops))


def unroll_of(region: Block, size: int | None) -> int:
    cycles = size and int(size * cycles_for_an_element(region))
    return unroll_for(cost_of(region.ops), arithmetic_of(region.ops), cycles)


def emit_pointwise(tasks: Tasks, region: Block, outputs: Sequence[Reg], size: Reg, unroll: int) -> None:
    """If a fixed size is an argument, a task is one step of the loop, and the last moves back over the one before.

    A run-time size may be too small for that, so its tasks are chunks, and the last has a masked tail.
    """
    width, cycles = vector_width(region.ops), scaled(size, cycles_for_an_element(region))
    is_fixed = region.results[0].is_static
    count = width * unroll if is_fixed else _CHUNK

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements(region.ops, inside, width, forwards_stores=True)

        def step(place: Index, lanes: Lanes) -> None:
            found = {op.result: elements.at_position(op.result, place, lanes) for op in region.ops if op.kind is STORE}
            for output, result in zip(outputs, region.results):
                indexing.store(inside(output), place, scalars.to_memory(found[result]), lanes)

        if size.number is not None:
            indexing.vector_loop(ZERO, size, width, 1, step)
        elif is_fixed:
            step(Index.of(llvm.minimum(task * count, inside(size) - count), int(count > 1)), Lanes(count))
        else:
            length = llvm.minimum(inside(size) - task * count, count)
            indexing.vector_loop(Index.of(task * count), length, width, unroll, step)

    tasks.launch(llvm.ceil_divide(size, count) if size.number is None else 1, cycles, body)
