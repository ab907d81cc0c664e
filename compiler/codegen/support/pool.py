"""The thread pool.

A job is `function(arguments, first, end)` over a range of tasks. Each thread starts on its own share, the same one
for every job of that size, so that its cache still holds what it wrote; then it helps the others. The caller takes
part and never waits for a worker to arrive, so a sleeping, starved or missing one only costs speed.
"""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, VOID, Reg, const
from tflower.compiler.codegen.support import run
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import count_fork, return_if, routine
from tflower.runtime.native.abi import Pool, Share

_SPINS = 20_000
"""How long a thread waits awake: a few hundred microseconds."""
_CHUNKS_FOR_A_THREAD = 8


def _pause() -> None:
    if llvm.current().unit.target.is_x86:
        llvm.call("llvm.x86.sse2.pause", VOID)
    else:
        llvm.call("llvm.aarch64.hint", VOID, const(1, I32))


def _shares(pool: Record) -> Record:
    return Record(Share, pool.shares)


def thread_count(address: Reg) -> Reg:
    """1 with no pool."""
    count = llvm.Variable(1)
    with llvm.when(address.ne(NULL)):
        count.set(llvm.maximum(Record(Pool, address).threads, 1))
    return count.get()


@routine(VOID, PTR, I64)
def _work(address: Reg, own: Reg) -> None:
    pool = Record(Pool, address)
    threads, chunk, function, arguments = pool.threads, pool.chunk, pool.function, pool.arguments
    with llvm.loop(0, threads) as offset, llvm.forever() as exhausted:
        share = _shares(pool)[(own + offset) % threads]
        first = share.field("next").atomic("add", chunk)
        llvm.jump_if(first >= share.end, exhausted)
        llvm.call(function, VOID, arguments, first, llvm.minimum(first + chunk, share.end))


def _await_job(pool: Record, seen: Reg) -> None:
    arrived = llvm.label()
    with llvm.loop(0, _SPINS):
        llvm.jump_if(pool.field("job").observe().ne(seen), arrived)
        _pause()
    llvm.call("pthread_mutex_lock", I32, pool.mutex)
    pool.field("sleepers").atomic("add", 1)
    with llvm.forever() as woken:
        llvm.jump_if(pool.field("job").observe().ne(seen), woken)
        llvm.call("pthread_cond_wait", I32, pool.condition, pool.mutex)
    pool.field("sleepers").atomic("sub", 1)
    llvm.call("pthread_mutex_unlock", I32, pool.mutex)
    llvm.place(arrived)


def _announce(pool: Record) -> None:
    pool.field("job").atomic("add", 1)
    with llvm.when(pool.field("sleepers").observe() > 0):
        llvm.call("pthread_mutex_lock", I32, pool.mutex)
        llvm.call("pthread_mutex_unlock", I32, pool.mutex)
        llvm.call("pthread_cond_broadcast", I32, pool.condition)


@routine(PTR, PTR)
def _worker(share: Reg) -> Reg:
    pool, seen = Record(Pool, Record(Share, share).pool), llvm.Variable(0)
    own = (share.to(I64) - pool.shares.to(I64)) // ctypes.sizeof(Share)
    run.set_float_mode(run.flushing(run.float_mode()))
    with llvm.forever() as stopped:
        _await_job(pool, seen.get())
        seen.set(pool.field("job").observe())
        llvm.jump_if(pool.field("is_stopping").observe().ne(0), stopped)
        pool.field("inside").atomic("add", 1)
        with llvm.when(pool.field("is_open").observe().ne(0)):
            _work(pool.address, own)
        pool.field("inside").atomic("sub", 1)
    return NULL


def _start(pool: Record) -> None:
    pool.started = 1
    llvm.call("pthread_mutex_init", I32, pool.mutex, NULL)
    llvm.call("pthread_cond_init", I32, pool.condition, NULL)
    with llvm.loop(1, pool.threads) as number:
        share = _shares(pool)[number]
        share.pool = pool.address
        with llvm.when(
            llvm.call("pthread_create", I32, share.field("thread"), NULL, _worker.address, share.address).ne(0)
        ):
            share.thread = NULL


@routine(VOID, PTR, PTR, PTR, I64)
def parallel(address: Reg, function: Reg, arguments: Reg, count: Reg) -> None:
    """Run tasks 0 to `count`. With no pool, or one that another caller has, this thread does all the work."""
    pool, alone, done = Record(Pool, address), llvm.label(), llvm.label()
    llvm.jump_if(address.eq(NULL) | (count <= 1), alone)
    threads = pool.threads
    llvm.jump_if(threads <= 1, alone)
    llvm.jump_if(pool.field("is_busy").atomic("xchg", 1).ne(0), alone)
    with llvm.when(pool.started.eq(0), rarely=True):
        _start(pool)
    with llvm.loop(0, threads) as number:
        share = _shares(pool)[number]
        share.next, share.end = count * number // threads, count * (number + 1) // threads
    pool.function, pool.arguments = function, arguments
    pool.chunk = llvm.maximum(count // (threads * _CHUNKS_FOR_A_THREAD), 1)
    pool.field("is_open").publish(1)
    _announce(pool)
    _work(address, 0)
    pool.field("is_open").atomic("xchg", 0)
    spins = llvm.Variable(0)
    with llvm.forever() as finished:
        llvm.jump_if(pool.field("inside").observe().eq(0), finished)
        spins.set(spins.get() + 1)
        llvm.branch(spins.get() < _SPINS, _pause, lambda: llvm.call("sched_yield", I32))
    pool.field("is_busy").publish(0)
    llvm.jump(done)
    llvm.place(alone)
    llvm.call(function, VOID, arguments, 0, count)
    llvm.place(done)


@routine(VOID, PTR)
def pool_stop(address: Reg) -> None:
    """End the threads of a pool that nobody is using."""
    pool = Record(Pool, address)
    return_if(pool.started.eq(0))
    pool.field("is_stopping").publish(1)
    _announce(pool)
    with llvm.loop(1, pool.threads) as number, llvm.when(_shares(pool)[number].thread.ne(NULL)):
        llvm.call("pthread_join", I32, _shares(pool)[number].thread, NULL)


def forget_threads(address: Reg) -> None:
    threads = Record(Pool, address).threads
    llvm.clear_bytes(address, ctypes.sizeof(Pool))
    Record(Pool, address).threads = threads


@routine(VOID, PTR)
def after_fork(address: Reg) -> None:
    """A child process has only the thread that forked: forget the others, and any lock that they held."""
    forget_threads(address)
    count_fork()
