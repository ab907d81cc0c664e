"""The one way from a `tf`-dialect module to a back end, which every entry point takes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import CALL, Kind, Module, Type
from tflower.compiler.ir.rewriting import copy_module
from tflower.driver.backends import Backend, Pass
from tflower.driver.options import OptimizerOptions
from tflower.passes.core.freeze import freeze
from tflower.passes.core.lower import Axis, is_lowered, lower
from tflower.passes.core.simplify import simplify
from tflower.passes.core.unbox import unbox_callbacks
from tflower.passes.graph.cse import cse
from tflower.passes.graph.dilate import BATCH_TO_SPACE, dilate
from tflower.passes.graph.fold import fold
from tflower.passes.graph.inline import inline, require_bounded
from tflower.passes.graph.prune import prune
from tflower.passes.graph.read_once import NEW_ARRAYS, read_once
from tflower.runtime.dtypes import Array

Observer = Callable[[str, Module, float], None]
"""Is told a pass's name, the module after it, and the seconds that it took."""


@dataclass(frozen=True)
class Specialization:
    """What one compiled version may assume. By default, just what the module declares."""

    types: Sequence[Type] | None = None
    fixed: Mapping[int, Array] = field(default_factory=dict)  # The values of inputs, by position.
    ties: Mapping[Axis, Axis] = field(default_factory=dict)
    frozen: Mapping[str, Array] = field(default_factory=dict)  # Variables that only this module could change.


@dataclass(frozen=True)
class Pipeline:
    """The stages, in order: `optimize`, `to_core` and `to_backend`. A stage that is done is skipped."""

    options: OptimizerOptions = field(default_factory=lambda: OptimizerOptions.of(None))
    observe: Observer | None = None

    def graph_passes(self) -> list[Pass]:
        return [
            Pass("prune", prune, "Drops the functions that nothing calls, before they are inlined.", (CALL,)),
            Pass("inline", inline, "Lets the other passes see across calls.", (CALL,)),
            Pass("fold", self._fold, "What folds here is not folded again for each set of shapes."),
            Pass("cse", cse, "Equal constants have just appeared, and make their users equal."),
            Pass("dilate", dilate, "Needs the rates as constants.", (BATCH_TO_SPACE,)),
            Pass("prune", prune, "Dead ops need not be lowered."),
            Pass("read-once", read_once, "Indices have folded, and every read that is left will run.", NEW_ARRAYS),
        ]

    def core_passes(self, specialization: Specialization) -> list[Pass]:
        frozen = specialization.frozen
        return [
            Pass("lower", partial(_lower_in_place, specialization), "The inputs' shapes are known now."),
            Pass("prune", prune, "Lowerings make results that nobody uses, and a dead write would keep a variable."),
            Pass("freeze", partial(freeze, values=frozen), "Weights must be constants to fold.", (), bool(frozen)),
            Pass("unbox", unbox_callbacks, "Lowering has shown which results are opened at once.", (p.UNBOX,)),
            Pass("simplify", simplify, "Keeps repeated values small, so that folding does not expand them."),
            Pass("fold", self._fold, "Sizes and frozen weights are constants now."),
            Pass("simplify", simplify, "Folding decides branches and checks, and leaves neutral operands."),
            Pass("cse", cse, "Lowerings repeat each other's work on sizes and views."),
            Pass("prune", prune, "Later passes count uses."),
        ]

    def optimize(self, module: Module) -> Module:
        """A copy after the passes that do not depend on the inputs' shapes."""
        module = copy_module(module)
        require_bounded(module)
        return module if module.is_fused else self._run_allowed(module, self.graph_passes())

    def to_core(self, module: Module, specialization: Specialization | None = None) -> Module:
        """A new module in the core dialect, the same for every back end."""
        if module.is_fused:
            return copy_module(module)
        return self._run_allowed(Module(dict(module.functions)), self.core_passes(specialization or Specialization()))

    def to_backend(self, module: Module, backend: Backend) -> Module:
        """Changes a core module in place."""
        return self._run_allowed(module, backend.passes(module))

    def run(self, module: Module, step: Pass) -> bool | None:
        start = time.perf_counter()
        has_changed = step.run(module)
        if self.observe:
            self.observe(step.name, module, time.perf_counter() - start)
        return has_changed

    def _run_allowed(self, module: Module, passes: Iterable[Pass]) -> Module:
        options = self.options
        allowed = {"inline": options.do_function_inlining, "cse": options.merges, "fold": options.folds}
        kinds: set[Kind] | None = None  # Of the module's ops, and perhaps of some that were pruned.
        idle: set[str] = set()
        for step in passes:
            if not step.is_enabled or step.name in idle or not allowed.get(step.name, True):
                continue
            if step.on and (kinds := kinds or module.kinds()).isdisjoint(step.on):
                continue
            if self.run(module, step) is False:
                idle.add(step.name)
            else:
                kinds, idle = None, set()
        return module

    def _fold(self, module: Module) -> bool:
        return fold(module, self.options.folded_bytes)


def _lower_in_place(specialization: Specialization, module: Module) -> None:
    if is_lowered(module):
        module.functions = copy_module(module).functions
    else:
        module.functions = lower(module, specialization.types, specialization.fixed, specialization.ties).functions
