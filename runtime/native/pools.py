"""The thread pools of one copy of the support routines. Models that ask for the same number of threads share one."""

import ctypes
from collections.abc import Callable

from tflower.runtime.dtypes import Array
from tflower.runtime.native import abi
from tflower.runtime.native.program import aligned_bytes
from tflower.runtime.os.cores import core_count
from tflower.runtime.os.forking import call_in_children


class Pools:
    """A pool starts its threads at its first job, and keeps them until the process ends."""

    def __init__(self, after_fork: Callable[[int], object]) -> None:
        self._by_size: dict[int, Array] = {}
        call_in_children(lambda: [after_fork(pool.ctypes.data) for pool in self._by_size.values()])

    def address(self, threads: int) -> int:
        size, memory = min(threads, abi.MAX_THREADS), aligned_bytes(ctypes.sizeof(abi.Pool))
        record = abi.Pool.from_address(memory.ctypes.data)
        record.threads, record.cores = size, core_count()
        return self._by_size.setdefault(size, memory).ctypes.data
