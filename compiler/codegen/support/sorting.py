"""A stable merge sort of positions."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I64, PTR, VOID, Reg, Variable
from tflower.compiler.codegen.support.routine import routine


@routine(VOID, PTR, PTR, PTR, I64)
def argsort(keys: Reg, result: Reg, spare: Reg, count: Reg) -> None:
    """Fill `result` with the positions that put i64 `keys` in order. `spare` is as large."""
    with llvm.loop(0, count) as position:
        result.at(position, I64).store(position)
    source, destination, width = Variable(result), Variable(spare), Variable(1)
    with llvm.forever() as done:
        llvm.jump_if(width.get() >= count, done)
        before, after = source.get(), destination.get()
        with llvm.loop(0, llvm.ceil_divide(count, 2 * width.get())) as pair:
            first = pair * 2 * width.get()
            middle = llvm.minimum(first + width.get(), count)
            _merge(keys, before, after, first, middle, llvm.minimum(middle + width.get(), count))
        source.set(after)
        destination.set(before)
        width.set(2 * width.get())
    with llvm.when(source.get().ne(result)):
        llvm.copy_bytes(result, spare, count * 8)


def _merge(keys: Reg, source: Reg, destination: Reg, first: Reg, middle: Reg, end: Reg) -> None:
    left, right = Variable(first), Variable(middle)
    with llvm.loop(first, end) as place:
        i, j = left.get(), right.get()
        a, b = (source.at(llvm.minimum(at, end - 1), I64).load(I64) for at in (i, j))
        from_left = (j >= end) | ((i < middle) & (keys.at(a, I64).load(I64) <= keys.at(b, I64).load(I64)))
        destination.at(place, I64).store(llvm.select(from_left, a, b))
        left.set(i + from_left.to(I64))
        right.set(j + (~from_left).to(I64))
