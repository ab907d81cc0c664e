"""Transcendental functions of floats, on scalars and vectors alike."""

from collections.abc import Callable

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import Reg, Ty

INLINE: dict[tuple[str, int], Callable[..., Reg]] = {}
"""By the primitive's name and the float's bits."""


def compute(name: str, *operands: Reg) -> Reg:
    """The primitive of this name on float32 or float64 registers of one type."""
    if inline := INLINE.get((name, operands[0].ty.bits)):
        return inline(*operands)
    if name == "logistic":
        return 1.0 / (1.0 + compute("exp", -operands[0]))
    return from_libm({"power": "pow", "remainder": "fmod"}.get(name, name), *operands)


def from_libm(name: str, *operands: Reg) -> Reg:
    """The C library's function, lane by lane."""
    ty = operands[0].ty
    name += "f" if ty.bits == 32 else ""
    return llvm.pure_call(name if ty.lanes == 1 else _lane_by_lane(name, ty, len(operands)), ty, *operands)


def _lane_by_lane(name: str, ty: Ty, arity: int) -> str:
    unit, wrapper, scalar = llvm.current().unit, f"{name}.{ty.suffix}", ty.times(1)
    if not unit.has(wrapper):
        with unit.function(wrapper, ty, [ty] * arity, "internal", "noinline") as function:
            spills = [llvm.stack(ty.size * ty.lanes) for _ in function.params]
            for spill, param in zip(spills, function.params):
                spill.store(param)
            with llvm.loop(0, ty.lanes) as lane:
                places = [spill.at(lane, scalar) for spill in spills]
                places[0].store(llvm.call(name, scalar, *(place.load(scalar) for place in places)))
            llvm.return_(spills[0].load(ty))
    return wrapper
