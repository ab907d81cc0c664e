"""The start and end of a call: the floating-point mode, its lock, and the chance to interrupt a loop."""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, VOID, Reg, const
from tflower.compiler.codegen.support import stack
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import acquire, return_if, routine
from tflower.compiler.codegen.support.system import processor, system
from tflower.runtime import errors
from tflower.runtime.native.abi import Run

POLL_BUDGET = 1 << 22
"""Roughly the instructions between two looks at the clock."""
_POLL_NANOSECONDS = 50_000_000
_LOCKS = 509
"""A list's address picks its lock from a table, so a run that fails can still unlock after the list is freed."""


def new_run(bindings: Reg, pool: Reg, poll: Reg = NULL) -> Record:
    run = Record(Run, llvm.stack(ctypes.sizeof(Run) + 8, 16))
    run.bindings, run.pool, run.poll, run.budget, run.last_poll = bindings, pool, poll, POLL_BUDGET, 0
    run.stack_floor, run.held, run.lock, run.node = run.address.at(-stack.ASSUMED_BYTES), NULL, NULL, NULL
    run.kept, run.kept_count = NULL, 0
    return run


def poll_argument(run: Record) -> Reg:
    """The address of a word after the record, which belongs to its `poll` function."""
    return run[1].address


def execute(run: Record, main: Reg, inputs: Record, outputs: Record) -> Reg:
    """Run a program and give its status. On success the caller owns the outputs. It must `strings.let_go`."""
    run.float_mode = mode = processor.float_mode()
    processor.set_float_mode(processor.flushing(mode))
    status = llvm.call(main, I32, run.address, inputs.address, outputs.address)
    unlock(run)
    processor.set_float_mode(mode)
    return status


@routine(VOID, PTR, PTR)
def lock_list(address: Reg, handle: Reg) -> None:
    run, locks = Record(Run, address), llvm.current().unit.zeroed("tflower.locks", 8 * _LOCKS)
    unlock(run)
    run.lock = lock = locks.at((handle.to(I64) >> 6) % _LOCKS, I64)
    acquire(lock)


def unlock(run: Record) -> None:
    """Call this before waiting for the GIL: a brief program may be holding the GIL while it waits for this lock."""
    with llvm.when(run.lock.ne(NULL)):
        run.lock.publish(0)
        run.lock = NULL


@routine(I32, PTR)
def poll(address: Reg) -> Reg:
    """A loop calls this when the run's budget is spent, and ends with any status but 0."""
    run = Record(Run, address)
    run.budget = POLL_BUDGET
    return_if(run.poll.eq(NULL) | run.lock.ne(NULL), const(errors.OK, I32))
    now, before = system().nanoseconds(), run.last_poll
    return_if(before.ne(0) & (now - before < _POLL_NANOSECONDS), const(errors.OK, I32))
    run.last_poll = now
    return_if(before.eq(0), const(errors.OK, I32))
    return llvm.call(run.poll, I32, address)
