"""Measures the inline float32 functions on every input, against the C library's float64 ones.

    python benchmarks/ulp_sweep.py [--stride 101] [--cpu avx2] [exp tanh ...]

Prints the worst error of each in units in the last place, and fails if one is over the bound.
"""

import argparse
import ctypes
import math
import sys

import numpy as np

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import vector_math
from tflower.compiler.codegen.llvm import F32, F64, I64, PTR, U32, VOID, Reg, machine, select
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.support.system import processor

BOUND = 4
LANES = 16
FUNCTIONS = ["exp", "expm1", "log", "log1p", "logistic", "tanh", "erf", "erfc", "sin", "cos", "tan", "power"]
FUNCTIONS += ["asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"]
CPUS = {"sse2": "+sse2", "avx2": "+sse2,+avx,+avx2,+fma"}
TINY = float(np.finfo(np.float32).tiny)


def operands_of(name: str, x: Reg) -> list[Reg]:
    """A second operand is a hash of the first, scaled so that the results cover their range."""
    spread = (x.view(U32) * 0x9E3779B1).to(F32) * (180 / 2**32) - 90
    if name != "power":
        return [x, x * spread / 30] if name == "atan2" else [x]
    y = spread / vector_math.compute("log", llvm.intrinsic("fabs", x))
    return [x, select(x < 0, llvm.intrinsic("rint", y), y)]


def reference(name: str, *operands: Reg) -> Reg:
    if name == "logistic":
        return 1 / (1 + vector_math.from_libm("exp", -operands[0]))
    return vector_math.from_libm(name, *operands)


def ulps(found: Reg, exact: Reg) -> Reg:
    """Infinite where a NaN or a sign is wrong. A result that is flushed counts as the smallest normal number."""

    def size(x: Reg) -> Reg:
        return llvm.minimum(2.0**128, llvm.maximum(TINY, llvm.intrinsic("fabs", x)))

    ulp = (size(exact).view(I64) & 0x7FF << 52).view(F64) * 2.0**-23
    error = llvm.intrinsic("fabs", size(found) - size(exact)) / ulp
    is_sound = found.eq(found) & ((found.view(I64) ^ exact.view(I64)) >= 0)
    return select(
        exact.ne(exact), select(found.ne(found), llvm.const(0, F64), math.inf), select(is_sound, error, math.inf)
    )


def emit_sweep(name: str, stride: int, errors: Reg, places: Reg) -> None:
    """Stores each lane's worst error, and the input that gave it."""
    mode = processor.float_mode()
    processor.set_float_mode(processor.flushing(mode))
    with llvm.loop(0, 2**32, LANES * stride) as first:
        x = (first.to(U32) + llvm.vector(range(0, LANES * stride, stride), U32)).view(F32)
        operands = operands_of(name, x)
        exact = reference(name, *(operand.to(F64) for operand in operands))
        error = ulps(vector_math.compute(name, *operands).to(F64), exact)
        is_denormal = (llvm.intrinsic("fabs", x).view(U32) - 1) < 2**23 - 1
        is_worse = (error > errors.load(error.ty)) & ~is_denormal
        errors.store(error, is_worse)
        places.store(x, is_worse)
    processor.set_float_mode(mode)


def sweep(name: str, target: Target, stride: int) -> tuple[float, np.float32]:
    unit = llvm.Unit(target)
    with unit.function("sweep", VOID, [PTR, PTR]) as function:
        emit_sweep(name, stride, *function.params)
    code = machine.LoadedObject([machine.translate(str(unit), target)], ["sweep"], {})
    errors, places = np.zeros(LANES), np.zeros(LANES, np.float32)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.addresses["sweep"])(errors.ctypes, places.ctypes)
    return errors.max(), places[errors.argmax()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("functions", nargs="*", default=FUNCTIONS, help=f"any of {', '.join(FUNCTIONS)} (default: all)")
    parser.add_argument("--stride", type=int, default=1, help="try one input in so many")
    parser.add_argument("--cpu", choices=CPUS, help="use only these x86 instructions (default: all of the host's)")
    arguments, target = parser.parse_args(), Target.host()
    if unknown := set(arguments.functions) - set(FUNCTIONS):
        parser.error(f"no inline function is called {', '.join(sorted(unknown))}")
    if not 0 < arguments.stride <= 2**24:
        parser.error("--stride must be between 1 and 2^24")
    if arguments.cpu:
        if not target.has(arguments.cpu):
            parser.error(f"this machine cannot run {arguments.cpu} code")
        target = Target(target.triple, "x86-64", CPUS[arguments.cpu])
    worst = 0.0
    for name in arguments.functions:
        error, place = sweep(name, target, arguments.stride)
        print(f"{name:9} {error:.2f} ulp at {place!s}", flush=True)
        worst = max(worst, error)
    sys.exit(0 if worst <= BOUND else f"over the bound of {BOUND} ulp")


if __name__ == "__main__":
    main()
