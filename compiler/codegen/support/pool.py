"""The thread pool.

A job is `function(arguments, first, end)` over a range of tasks. Each thread starts on its own share, the same one
for every job of that size, so that its cache still holds what it wrote; then it helps the others. The caller takes
part and never waits for a worker to arrive, so a sleeping, starved or missing one only costs speed.

A short job takes about as long as the cache lines that must pass between cores, one after another. So each worker has a
mailbox of one line, in which it is given the job, claims its tasks and says that it is done.

Workers are woken on demand. The caller wakes one, and each that finds work wakes two more, until there is a thread
for every core or for every task. A short job therefore disturbs few threads, however large the pool.
"""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I64, NULL, PTR, VOID, Reg, const
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import count_fork, return_if, routine
from tflower.compiler.codegen.support.system import processor, system
from tflower.runtime.native.abi import Pool, Share

_SPINS = 20_000
"""How long a worker stays awake without finding work: a few hundred microseconds."""
_CHUNKS_FOR_A_THREAD = 64
"""Of the smallest size. They start larger, and shrink as a share runs out, so that the threads end together."""
_EMPTY, _POSTED, _TAKEN, _STOPPING = range(4)
"""The states of a mailbox."""


def _shares(pool: Record) -> Record:
    return Record(Share, pool.shares)


def thread_count(address: Reg) -> Reg:
    """1 with no pool."""
    count = llvm.Variable(1)
    with llvm.when(address.ne(NULL)):
        count.set(llvm.maximum(Record(Pool, address).threads, 1))
    return count.get()


def _awake_count(pool: Record) -> Reg:
    """The caller is included."""
    return pool.threads - pool.field("sleepers").observe()


@routine(VOID, PTR, I64)
def _wake_worker(address: Reg, tasks: Reg) -> None:
    """Wake one, if a job of so many tasks can use another thread."""
    pool = Record(Pool, address)
    wanted = llvm.minimum(llvm.minimum(pool.threads, pool.cores), tasks)
    return_if(_awake_count(pool) >= wanted)
    system().lock(pool.mutex)
    is_needed = _awake_count(pool) < wanted
    pool.field("sleepers").atomic("sub", is_needed.to(I64))
    pool.wakeups = pool.wakeups + is_needed.to(I64)
    system().unlock(pool.mutex)
    with llvm.when(is_needed):
        system().wake_one(pool.condition)


@routine(BOOL, PTR, I64)
def _work(address: Reg, own: Reg) -> Reg:
    """Run tasks until none is left, and tell whether there were any. The caller's share is number 0."""
    pool, has_worked = Record(Pool, address), llvm.Variable(const(False, BOOL))
    job = _shares(pool)[own]
    threads, count, function, arguments = pool.threads, job.count, job.function, job.arguments
    least = llvm.maximum(count // (threads * _CHUNKS_FOR_A_THREAD), 1)
    with llvm.loop(0, threads) as offset, llvm.forever() as exhausted:
        share = _shares(pool)[(own + offset) % threads]
        left = (end := share.end) - share.field("next").observe()
        llvm.jump_if(left <= 0, exhausted)
        chunk = llvm.minimum(llvm.maximum(left >> 2, least), 8 * least)
        first = share.field("next").atomic("add", chunk)
        llvm.jump_if(first >= end, exhausted)
        with llvm.when(~has_worked.get() & own.ne(0)):
            _wake_worker(address, count)
            _wake_worker(address, count)
        has_worked.set(const(True, BOOL))
        llvm.call(function, VOID, arguments, first, llvm.minimum(first + chunk, end))
    return has_worked.get()


def _sleep(pool: Record, state: Reg) -> None:
    """Wait for a wakeup, unless a job has just been posted: its caller took this thread to be awake."""
    system().lock(pool.mutex)
    pool.field("sleepers").atomic("add", 1)

    def wait() -> None:
        with llvm.forever() as woken:
            llvm.jump_if(pool.wakeups > 0, woken)
            system().wait(pool.condition, pool.mutex)
        pool.wakeups = pool.wakeups - 1

    llvm.branch(state.observe().eq(_EMPTY), wait, lambda: pool.field("sleepers").atomic("sub", 1))
    system().unlock(pool.mutex)


def _await_job(pool: Record, state: Reg, spins: llvm.Variable) -> None:
    """Spin while `spins` last and every thread that is awake has a core. Then sleep."""
    arrived = llvm.label()
    with llvm.when(_awake_count(pool) <= pool.cores), llvm.forever() as tired:
        llvm.jump_if(state.observe().ne(_EMPTY), arrived)
        llvm.jump_if(spins.get() <= 0, tired)
        spins.set(spins.get() - 1)
        processor.pause()
    with llvm.scope():
        _sleep(pool, state)
    spins.set(_SPINS)
    llvm.place(arrived)


@routine(PTR, PTR)
def _worker(address: Reg) -> Reg:
    share, spins = Record(Share, address), llvm.Variable(0)
    pool, state = Record(Pool, share.pool), share.field("state")
    own = (address.to(I64) - pool.shares.to(I64)) // ctypes.sizeof(Share)
    processor.set_float_mode(processor.flushing(processor.float_mode()))
    with llvm.forever() as stopped:
        _await_job(pool, state, spins)
        llvm.jump_if(state.observe().eq(_STOPPING), stopped)
        with llvm.when(state.exchange_if(_POSTED, _TAKEN)):
            spins.set(llvm.select(_work(pool.address, own), _SPINS, spins.get()))
            state.publish(_EMPTY)
    return NULL


def _recall(state: Reg) -> None:
    """Take a job back from a mailbox, or wait until the worker is done with it."""
    spins = llvm.Variable(0)
    with llvm.forever() as emptied:
        llvm.jump_if((found := state.observe()).eq(_EMPTY), emptied)
        with llvm.when(found.eq(_POSTED)):
            llvm.jump_if(state.exchange_if(_POSTED, _EMPTY), emptied)
        spins.set(spins.get() + 1)
        llvm.branch(spins.get() < _SPINS, processor.pause, system().yield_thread)


def _start(pool: Record) -> None:
    """A thread that cannot be started is left out."""
    pool.started = 1
    system().prepare_to_wait(pool.condition, pool.mutex)
    with llvm.loop(1, pool.threads) as number:
        share = _shares(pool)[number]
        share.pool = pool.address
        share.thread = system().start_thread(_worker.address, share.address)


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
        share.count, share.function, share.arguments = count, function, arguments
    with llvm.loop(1, threads) as number:
        _shares(pool)[number].field("state").publish(_POSTED)
    llvm.fence()  # A worker on its way to sleep sees the job, or is seen to sleep.
    _wake_worker(address, count)
    _work(address, 0)
    with llvm.loop(1, threads) as number:
        _recall(_shares(pool)[number].field("state"))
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
    with llvm.loop(1, pool.threads) as number:
        _shares(pool)[number].field("state").publish(_STOPPING)
    system().lock(pool.mutex)
    pool.wakeups = pool.threads
    system().unlock(pool.mutex)
    system().wake_all(pool.condition)
    with llvm.loop(1, pool.threads) as number, llvm.when(_shares(pool)[number].thread.ne(NULL)):
        system().join_thread(_shares(pool)[number].thread)


def forget_threads(address: Reg) -> None:
    pool = Record(Pool, address)
    threads, cores = pool.threads, pool.cores
    llvm.clear_bytes(address, ctypes.sizeof(Pool))
    pool.threads, pool.cores = threads, cores


@routine(VOID, PTR)
def after_fork(address: Reg) -> None:
    """A child process has only the thread that forked: forget the others, and any lock that they held."""
    forget_threads(address)
    count_fork()
