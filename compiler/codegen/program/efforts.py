"""Where a run's time will go, as far as the IR tells, so that LLVM's time can go there too."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

from tflower.compiler.codegen.llvm import Effort
from tflower.compiler.codegen.program.stateful import LIST_OPS
from tflower.compiler.codegen.program.storage import SMALL_BYTES, static_bytes
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import summed_sizes
from tflower.compiler.ir.nodes import CALL, FUSED, KERNEL, STRIPS, WHILE, Block, Module, Op, Shape

_MOST_LARGE_KERNELS = 24
_AMPLE_WORK = 10_000
"""Of kernels, for each op around them. Unoptimised, those ops then take under a hundredth of the time."""
_ROUTINE_CALLS = {*LIST_OPS, *p.CALLBACKS, CALL}
_LIKELY_SIZE, _LIKELY_STEPS = 256, 8
"""Guesses at a run-time dimension, and at a loop's trip count."""


def effort_between_kernels(block: Block) -> Effort:
    """What a block's own instructions deserve. Beside calls of routines or large kernels, they take little time."""
    ops = list(block.walk())
    sizes = (static_bytes(op.result) for op in ops if op.kind in FUSED)
    large = sum(size is None or size > SMALL_BYTES for size in sizes)
    certain = sum(_kernel_work(op) for op in block.ops if op.kind is KERNEL and _is_fixed(op))
    if large > _MOST_LARGE_KERNELS or certain > _AMPLE_WORK * len(block.ops):
        return Effort.COLD
    return Effort.KERNEL if large or any(op.kind in _ROUTINE_CALLS for op in ops) else Effort.FULL


def shares_of_work(module: Module, form_of: Callable[[Op], int]) -> dict[int, float]:
    """For each form of kernel: the most of any block's work that is done by it and by the forms that do less.

    Work of a fixed size is compared only with its like, and so is work of a run-time size.
    """
    shares: dict[int, float] = defaultdict(float)

    def survey(block: Block, is_fixed: bool) -> float:
        works: dict[int, float] = defaultdict(float)
        within = 0.0
        for op in block.ops:
            if op.kind is KERNEL and _is_fixed(op) is is_fixed:
                works[form_of(op)] += _kernel_work(op)
            elif op.regions and op.kind is not KERNEL:
                within += _work_within(op, [survey(region, is_fixed) for region in op.regions])
        total, forms = within + sum(works.values()), sorted(works, key=works.__getitem__)
        for form, work in zip(forms, accumulate(map(works.__getitem__, forms))):
            shares[form] = max(shares[form], work / (total or 1))
        return total

    for function in module.functions.values():
        for is_fixed in (True, False):
            survey(function.body, is_fixed)
    return shares


def _is_fixed(kernel: Op) -> bool:
    return all(op.result.is_static for op in kernel.regions[0].ops)


def _kernel_work(kernel: Op) -> float:
    return sum(map(_work, kernel.regions[0].ops))


def _work_within(op: Op, of_regions: Sequence[float]) -> float:
    if op.kind is STRIPS:
        return _count(op.indices) * of_regions[0]
    return _LIKELY_STEPS * sum(of_regions) if op.kind is WHILE else min(of_regions)


def _work(op: Op) -> float:
    """Instructions on single elements. A multiply-add in a product's tile is half of one, and a store is a few."""
    if op.kind is p.DOT:
        return _count(op.result.shape) * _count(summed_sizes(op)) / 2
    if op.kind in (p.REDUCE, p.STORE):
        return 4 * _count(op.operand.shape)
    return _count(op.result.shape) * op.kind.cost if isinstance(op.kind, p.Primitive) else 0


def _count(shape: Shape) -> int:
    return math.prod([size if isinstance(size, int) else _LIKELY_SIZE for size in shape])
