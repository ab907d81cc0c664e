"""Where a run's time will go, as far as the IR tells, so that LLVM's time can go there too."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from tflower.compiler.codegen.llvm import Effort
from tflower.compiler.codegen.program.stateful import LIST_OPS
from tflower.compiler.codegen.program.storage import SMALL_BYTES, static_bytes
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import CALL, FUSED, KERNEL, STRIPS, WHILE, Block, Module, Op, Shape

_MOST_TIGHT_KERNELS = 24
_ROUTINE_CALLS = {*LIST_OPS, *p.CALLBACKS, CALL}
_MINOR_SHARE = 1 / 10
_LIKELY_SIZE, _LIKELY_STEPS = 256, 8
"""Guesses at a run-time dimension, and at a loop's trip count."""


def effort_between_kernels(block: Block) -> Effort:
    """What a block's own instructions deserve. Beside calls of routines or large kernels, they take little time."""
    ops = list(block.walk())
    sizes = (static_bytes(op.result) for op in ops if op.kind in FUSED)
    large = sum(size is None or size > SMALL_BYTES for size in sizes)
    if large > _MOST_TIGHT_KERNELS:
        return Effort.COLD
    return Effort.LIGHT if large or any(op.kind in _ROUTINE_CALLS for op in ops) else Effort.FULL


def major_forms(module: Module, form_of: Callable[[Op], Hashable]) -> set[Hashable]:
    """The forms of the kernels that do nearly all the work of some block. Kernels of one form share their code."""
    major: set[Hashable] = set()

    def survey(block: Block) -> float:
        works: dict[Hashable, float] = defaultdict(float)
        within = 0.0
        for op in block.ops:
            if op.kind is KERNEL:
                works[form_of(op)] += sum(map(_work, op.regions[0].ops))
            elif op.regions:
                within += _work_within(op, [survey(region) for region in op.regions])
        total = within + sum(works.values())
        spare = total * _MINOR_SHARE
        for form, work in sorted(works.items(), key=lambda item: item[1]):
            if (spare := spare - work) <= 0:
                major.add(form)
        return total

    for function in module.functions.values():
        survey(function.body)
    return major


def _work_within(op: Op, of_regions: Sequence[float]) -> float:
    if op.kind is STRIPS:
        return _count(op.indices) * of_regions[0]
    return _LIKELY_STEPS * sum(of_regions) if op.kind is WHILE else min(of_regions)


def _work(op: Op) -> float:
    """Instructions on single elements. A multiply-add in a product's tile is half of one, and a store is a few."""
    if op.kind is p.DOT:
        return _count(op.result.shape) * _count(op.operand.shape[op.operand.rank - op.attrs["depth"] :]) / 2
    if op.kind in (p.REDUCE, p.STORE):
        return 4 * _count(op.operand.shape)
    return _count(op.result.shape) * op.kind.cost if isinstance(op.kind, p.Primitive) else 0


def _count(shape: Shape) -> int:
    return math.prod([size if isinstance(size, int) else _LIKELY_SIZE for size in shape])
