"""What the code around the kernels asks of the device that runs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import Number, Reg
from tflower.compiler.ir.nodes import Dim, Module, Op, Value


@dataclass
class Caller:
    """A function that launches kernels. `values` has each tensor's address and each scalar's register."""

    values: Mapping[Value, Reg]
    pool: Reg
    cycles: int = 0  # A running estimate of the work launched.

    def size(self, dim: Dim) -> Reg:
        return llvm.const(dim) if isinstance(dim, int) else self.values[dim]


class Launcher(Protocol):
    """Emits the kernels of one program, and the calls of them."""

    def survey(self, module: Module) -> None:
        """See a whole program, before any of its kernels is called."""

    def scratch_sizes(self, caller: Caller, op: Op) -> list[Reg]:
        """The bytes of each block that the op needs while it runs."""

    def call(self, caller: Caller, op: Op, outputs: Sequence[Reg], loop: llvm.Effort = llvm.Effort.COLD) -> None:
        """`outputs` are the addresses of the op's results, and then those of its scratch blocks.

        `loop` is what the innermost loop around the call deserves.
        """


class Allocator(Protocol):
    """Emits the code that finds memory for tensors. A block starts with an `abi.Header`, which counts references."""

    def reserve(self, run: Reg, node: Reg, size: Number, source: Reg) -> Reg:
        """A new block, with a copy of `source` unless that is null. If memory runs out: null, and the run says so."""

    def replace(self, run: Reg, node: Reg, place: Reg, size: Number, source: Reg) -> Reg:
        """`reserve` a block, and store it at `place` for the one that is released there. False if memory runs out."""

    def data_of(self, block: Reg) -> Reg:
        """The address of a block's first element."""


@dataclass(frozen=True)
class Device:
    launcher: Launcher
    allocator: Allocator
