"""The one way from a `tf`-dialect module to LLVM, which every entry point takes. Internal."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tflower.compiler.backends.cpu.device import cpu_device
from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.program.modules import emit_program
from tflower.compiler.ir.nodes import Module, Type
from tflower.compiler.ir.rewriting import copy_module
from tflower.driver.options import OptimizerOptions
from tflower.passes.core.freeze import freeze
from tflower.passes.core.hoist import hoist
from tflower.passes.core.lower import Axis, is_lowered, lower
from tflower.passes.core.simplify import simplify
from tflower.passes.core.unbox import unbox_callbacks
from tflower.passes.cpu.contract import contract
from tflower.passes.cpu.merge_rows import merge_rows
from tflower.passes.cpu.split import split_reductions
from tflower.passes.cpu.split_depth import split_depths
from tflower.passes.cpu.strips import cut_into_strips
from tflower.passes.cpu.tile import tile_products
from tflower.passes.cpu.winograd import winograd
from tflower.passes.fusion.fuse import fuse
from tflower.passes.fusion.fuse_rows import fuse_rows
from tflower.passes.graph.cse import cse
from tflower.passes.graph.fold import fold
from tflower.passes.graph.inline import inline, require_bounded
from tflower.passes.graph.prune import prune
from tflower.runtime.dtypes import Array
from tflower.runtime.native.program import Description

Pass = Callable[[Module], None]
Observer = Callable[[str, Module, float], None]
"""Is told a pass's name, the module after it, and the seconds that it took."""


@dataclass(frozen=True)
class Specialization:
    """What one compiled version may assume. By default, just what the module declares."""

    types: Sequence[Type] | None = None
    fixed: Mapping[int, Array] = field(default_factory=dict)  # The values of inputs, by position.
    ties: Mapping[Axis, Axis] = field(default_factory=dict)
    frozen: Mapping[str, Array] = field(default_factory=dict)  # Variables that only this module could change.


class Emitted(NamedTuple):
    unit: Unit
    description: Description
    constants: Array


@dataclass(frozen=True)
class Pipeline:
    """The stages, in order: `optimize`, `to_core`, `to_kernels` and `to_llvm`. A stage that is done is skipped."""

    options: OptimizerOptions = field(default_factory=lambda: OptimizerOptions.of(None))
    target: Target = field(default_factory=Target.host)
    observe: Observer | None = None

    def passes(self, specialization: Specialization | None = None) -> dict[str, Pass]:
        specialization = specialization or Specialization()
        return {
            "prune": prune,
            "inline": inline,
            "cse": cse,
            "fold": partial(fold, limit=self.options.folded_bytes),
            "lower": partial(_lower_in_place, specialization),
            "freeze": partial(freeze, values=specialization.frozen),
            "unbox": unbox_callbacks,
            "simplify": simplify,
            "winograd": winograd,
            "merge-rows": merge_rows,
            "split": split_reductions,
            "split-depth": split_depths,
            "tile": partial(tile_products, target=self.target),
            "hoist": hoist,
            "contract": contract,
            "fuse": fuse,
            "fuse-rows": fuse_rows,
            "strips": cut_into_strips,
        }

    def _run(self, module: Module, names: str, passes: Mapping[str, Pass] | None = None) -> Module:
        options, passes = self.options, passes or self.passes()
        allowed = {"inline": options.do_function_inlining, "cse": options.merges, "fold": options.folds}
        for name in names.split():
            if allowed.get(name, True):
                start = time.perf_counter()
                passes[name](module)
                if self.observe:
                    self.observe(name, module, time.perf_counter() - start)
        return module

    def optimize(self, module: Module) -> Module:
        """A copy after the passes that do not depend on the inputs' shapes."""
        module = copy_module(module)
        require_bounded(module)
        return module if module.is_fused else self._run(module, "prune inline fold cse prune")

    def to_core(self, module: Module, specialization: Specialization | None = None) -> Module:
        """A new module in the core dialect, the same for every target."""
        specialization = specialization or Specialization()
        if module.is_fused:
            return copy_module(module)
        passes = self.passes(specialization)
        names = "lower prune " + "freeze " * bool(specialization.frozen) + "unbox simplify fold simplify cse prune"
        return self._run(Module(dict(module.functions)), names, passes)

    def to_kernels(self, module: Module) -> Module:
        """Changes a core module in place."""
        if module.is_fused:
            return self._run(module, "fuse prune")
        names = "winograd split-depth split tile merge-rows cse prune hoist contract prune fuse prune fuse-rows"
        return self._run(module, f"{names} strips")

    def to_llvm(self, module: Module, *, linkage: str = "", profile: bool = False) -> Emitted:
        unit = Unit(self.target)
        return Emitted(unit, *emit_program(module, unit, cpu_device(), linkage=linkage, profile=profile))


def _lower_in_place(specialization: Specialization, module: Module) -> None:
    if is_lowered(module):
        module.functions = copy_module(module).functions
    else:
        module.functions = lower(module, specialization.types, specialization.fixed, specialization.ties).functions
