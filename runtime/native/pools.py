"""The thread pools of one copy of the support routines. Models that ask for the same number of threads share one."""

import ctypes
import os
from collections.abc import Callable
from numbers import Integral

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.native import abi
from tflower.runtime.native.program import aligned_bytes
from tflower.runtime.os.cores import core_count
from tflower.runtime.os.forking import call_in_children


def thread_count(most: int | None = None) -> int:
    """The size of a pool. None or 0 means `TFLOWER_NUM_THREADS`, or else a thread for each core."""
    if most is not None and (isinstance(most, bool) or not isinstance(most, Integral) or most < 0):
        raise InvalidArgumentError(f"threads must be a whole number or None, not {most!r}")
    setting = os.environ.get("TFLOWER_NUM_THREADS", "").strip() or "0"
    if not setting.isdecimal():
        raise InvalidArgumentError(f"TFLOWER_NUM_THREADS must be a whole number, not {setting!r}")
    count = min(int(most), max(int(setting), core_count())) if most else int(setting) or core_count()
    return min(count, abi.MAX_THREADS)


class Pools:
    """A pool starts its threads at its first job, and keeps them until the process ends."""

    def __init__(self, after_fork: Callable[[int], object]) -> None:
        self._by_size: dict[int, Array] = {}
        call_in_children(lambda: [after_fork(pool.ctypes.data) for pool in self._by_size.values()])

    def address(self, threads: int | None) -> int:
        size, memory = thread_count(threads), aligned_bytes(ctypes.sizeof(abi.Pool))
        record = abi.Pool.from_address(memory.ctypes.data)
        record.threads, record.cores = size, core_count()
        return self._by_size.setdefault(size, memory).ctypes.data
