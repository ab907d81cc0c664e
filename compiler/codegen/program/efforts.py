"""Where a run's time will go, as far as the IR tells, so that LLVM's time can go there too."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

from tflower.compiler.codegen.llvm import Effort
from tflower.compiler.codegen.program.stateful import LIST_OPS
from tflower.compiler.codegen.program.storage import SMALL_BYTES, static_bytes
from tflower.compiler.core import primitives as p
from tflower.compiler.core.work import kernel_work, likely_count
from tflower.compiler.ir.nodes import CALL, KERNEL, SECTIONS, STRIPS, WHILE, Block, Module, Op

_MOST_LARGE_KERNELS = 24
_AMPLE_WORK = 10_000
"""Of kernels, for each op around them. Unoptimised, those ops then take under a hundredth of the time."""
_ROUTINE_CALLS = {*LIST_OPS, *p.CALLBACKS, CALL}
_LIKELY_STEPS = 8
"""A guess at a loop's trip count."""


def effort_between_kernels(block: Block) -> Effort:
    """What a block's own instructions deserve. Beside calls of routines or large kernels, they take little time."""
    ops = list(block.walk())
    sizes = (static_bytes(op.result) for op in ops if op.kind in (KERNEL, STRIPS))
    large = sum(size is None or size > SMALL_BYTES for size in sizes)
    certain = sum(kernel_work(op) for op in block.ops if op.kind is KERNEL and _is_fixed(op))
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
                works[form_of(op)] += kernel_work(op)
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


def _work_within(op: Op, of_regions: Sequence[float]) -> float:
    if op.kind is STRIPS:
        return likely_count(op.indices) * of_regions[0]
    if op.kind is SECTIONS:
        return sum(of_regions)
    return _LIKELY_STEPS * sum(of_regions) if op.kind is WHILE else min(of_regions)
