"""The functions that every program calls, emitted like the program: the JIT needs no C compiler.

The JIT loads them once for the process. A library carries its own.
"""

from tflower.compiler.codegen.llvm import Effort, Unit
from tflower.compiler.codegen.support import failures, heap, lists, pool, python, run, strings
from tflower.compiler.codegen.support.routine import ROUTINES

__all__ = ["ROUTINES", "define_support", "failures", "heap", "lists", "pool", "python", "run", "strings"]


def define_support(unit: Unit, linkage: str = "", effort: Effort = Effort.FULL) -> None:
    for routine in ROUTINES.values():
        routine.define(unit, linkage, effort)
