"""The CPU as a device: kernels are functions on the thread pool, and tensors live in the process's heap."""

from tflower.compiler.backends.cpu.kernels import Kernels
from tflower.compiler.codegen.llvm import Number, Reg
from tflower.compiler.codegen.program.devices import Device
from tflower.compiler.codegen.support import failures, heap


class _Heap:
    def reserve(self, run: Reg, node: Reg, size: Number, source: Reg) -> Reg:
        return failures.reserve(run, node, size, source)

    def replace(self, run: Reg, node: Reg, place: Reg, size: Number, source: Reg) -> Reg:
        return failures.replace(run, node, place, size, source)

    def data_of(self, block: Reg) -> Reg:
        return heap.data_of(block)


def cpu_device() -> Device:
    """For the programs of one LLVM module, which share their kernels."""
    return Device(Kernels(), _Heap())
