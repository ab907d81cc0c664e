"""A *sliver* is a tile's rows of a transposed left operand, copied to the stack with one step right after another.

Where they lie, each step takes a new cache line, and with a round stride those lines crowd into a few of the sets.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from tflower.compiler.backends.cpu.micro_kernels import Stream
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.indexing import product
from tflower.compiler.codegen.llvm import Reg, Ty
from tflower.runtime.dtypes import DType

_MOST_BYTES = 64 << 10
"""Half of the smallest stack that a thread is likely to have, which is musl's."""


def fits_sliver(depth: Reg, height: int, dtype: DType) -> Reg:
    return depth <= _MOST_BYTES // (height * dtype.size)


def through_sliver(rows: Stream, sizes: Sequence[Reg], dtype: DType, is_first: Reg) -> Stream:
    """The same elements in a sliver, which its first reader fills. Too long a run-time depth is read where it lies."""
    element, starts, depth = scalars.memory_type(dtype), rows.at(()), product(sizes)
    step, fits = len(starts) * element.size, fits_sliver(depth, len(starts), dtype)
    sliver = llvm.stack(depth.number * step if depth.number else _MOST_BYTES)
    with llvm.when(is_first & fits):
        llvm.call_shared("sliver", element, [[sliver], starts, sizes, rows.strides], lambda *own: _copy(element, *own))
    copy = Stream.through(sliver, tuple(range(0, step, element.size)), step, sizes)
    if fits.number:
        return copy
    if rows.offsets != copy.offsets:
        rows, copy = (Stream(stream.at(()), (0,), stream.strides) for stream in (rows, copy))

    def either(copied: Sequence[Reg], lying: Sequence[Reg]) -> list[Reg]:
        return [llvm.select(fits, *pair) for pair in zip(copied, lying)]

    return Stream(either(copy.starts, rows.starts), rows.offsets, either(copy.strides, rows.strides))


def _copy(element: Ty, *arguments: Sequence[Reg]) -> None:
    """The rows are neighbours, unless the tile spans two lines of a convolution's window."""
    (sliver,), starts, sizes, strides = arguments

    def in_pieces(pieces: Sequence[Reg], ty: Ty) -> None:
        with indexing.loop_nest(sizes) as steps:
            place = (indexing.flat_index(steps, sizes) * len(starts)).address(sliver, element)
            for number, piece in enumerate(Stream(pieces, (0,), strides).at(steps)):
                place.at(number, element).store(piece.load(ty))

    is_apart = reduce(or_, (start.ne(starts[0].at(number, element)) for number, start in enumerate(starts)))
    llvm.branch(is_apart, lambda: in_pieces(starts, element), lambda: in_pieces(starts[:1], element.times(len(starts))))
