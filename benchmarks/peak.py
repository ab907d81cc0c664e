"""Measures the most float32 arithmetic that this machine can do: multiply-adds in registers, on all cores at once."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import F32, PTR, VOID, machine
from tflower.compiler.codegen.llvm.target import Target

CHAINS = 12
"""Independent sums: enough to hide a multiply-add's latency on every port, and few enough for 16 registers."""
STEPS, TRIALS = 20_000_000, 8


def _compile(target: Target, lanes: int) -> machine.LoadedObject:
    unit, vector = llvm.Unit(target), F32.times(lanes)
    with unit.function("spin", VOID, [PTR]) as function:
        *places, last = (function.params[0].at(chain * lanes, F32) for chain in range(CHAINS + 1))
        sums, factor = [llvm.Variable(place.load(vector)) for place in places], last.load(vector)
        with llvm.loop(0, STEPS):
            for total in sums:
                total.set(llvm.multiply_add(total.get(), factor, factor))
        for place, total in zip(places, sums):
            place.store(total.get())
    return machine.LoadedObject([machine.translate(str(unit), target)], ["spin"], {})


def peak_flops(cores: int) -> float:
    """A second, in the best of a few trials. A multiply-add counts as two."""
    target = Target.host()
    lanes = target.vector_bytes // F32.size
    code = _compile(target, lanes)
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.addresses["spin"])  # It runs without the GIL.
    memory, times = np.full((cores, CHAINS + 1, lanes), 0.5, np.float32), []
    with ThreadPoolExecutor(cores) as threads:
        for _ in range(TRIALS):
            start = time.perf_counter()
            list(threads.map(spin, [own.ctypes.data for own in memory]))
            times.append(time.perf_counter() - start)
    return 2 * lanes * CHAINS * STEPS * cores / min(times)
