"""How far calls may take the stack. The thread is asked for its bounds only once a run has gone some way down."""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I32, I64, PTR, Reg
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import routine
from tflower.runtime.native.abi import Run

UNASKED_BYTES = 8 << 10
"""Any thread that can call a program has this much left."""
_MOST_BYTES = 64 << 20
_SPARE_BYTES = 1 << 20
"""Left for kernels and callbacks; half of the stack if that is less."""
_FOREIGN_BYTES = 256 << 10
"""Granted on a stack that is not the thread's own, such as a coroutine's."""
_ATTRIBUTES_SIZE = 128


class _Bounds(ctypes.Structure):
    _fields_ = (("low", ctypes.c_int64), ("high", ctypes.c_int64))


def _holds(bounds: Record, address: Reg) -> Reg:
    return (bounds.low <= address) & (address < bounds.high)


def _ask(bounds: Record) -> None:
    attributes, size = llvm.stack(_ATTRIBUTES_SIZE, 16), llvm.stack(8, 8)
    with llvm.when(llvm.call("pthread_getattr_np", I32, llvm.call("pthread_self", I64), attributes).eq(0)):
        llvm.call("pthread_attr_getstack", I32, attributes, bounds.field("low"), size)
        llvm.call("pthread_attr_destroy", I32, attributes)
        bounds.high = high = bounds.low + size.load(I64)
        bounds.low = high - llvm.minimum(size.load(I64), _MOST_BYTES)


@routine(BOOL, PTR, PTR)
def is_too_deep(address: Reg, reached: Reg) -> Reg:
    """For a run that has passed its `stack_floor`, which this lowers as far as is safe."""
    run, top, bounds = Record(Run, address), address.to(I64), Record.on_stack(_Bounds)
    main = Record(_Bounds, llvm.current().unit.zeroed("tflower.main_stack", ctypes.sizeof(_Bounds)))
    bounds.low, bounds.high = 0, 0
    is_main = llvm.call("gettid", I32).eq(llvm.call("getpid", I32))
    bounds = Record(_Bounds, llvm.select(is_main, main.address, bounds.address))  # Asking for those reads a file.
    with llvm.when(~_holds(bounds, top)):
        _ask(bounds)
    spare = llvm.minimum((bounds.high - bounds.low) // 2, _SPARE_BYTES)
    floor = llvm.select(_holds(bounds, top), bounds.low + spare, top - _FOREIGN_BYTES)
    run.stack_floor = address.at(floor - top)
    return reached.to(I64) < floor
