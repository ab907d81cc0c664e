"""How far calls may take the stack. The thread is asked for its bounds only once a run has gone some way down."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I64, PTR, Reg
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import routine
from tflower.compiler.codegen.support.system import system
from tflower.runtime.native.abi import Run

ASSUMED_BYTES = 8 << 10
"""Any thread that can call a program has this much left."""
_MOST_BYTES = 64 << 20
_SPARE_BYTES = 1 << 20
"""Left for kernels and callbacks; half of the stack if that is less."""
_FOREIGN_BYTES = 256 << 10
"""Granted on a stack that is not the thread's own, such as a coroutine's."""


@routine(BOOL, PTR, PTR)
def is_too_deep(address: Reg, reached: Reg) -> Reg:
    """Called when a run passes its `stack_floor`. Lowers the floor as far as is safe, and compares again."""
    run, top = Record(Run, address), address.to(I64)
    low, high = system().stack_bounds()
    low = llvm.maximum(low, high - _MOST_BYTES)
    spare = llvm.minimum((high - low) // 2, _SPARE_BYTES)
    floor = llvm.select((low <= top) & (top < high), low + spare, top - _FOREIGN_BYTES)
    run.stack_floor = address.at(floor - top)
    return reached.to(I64) < floor
