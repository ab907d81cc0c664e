"""The back end that writes StableHLO."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tflower.compiler.backends.stablehlo.checks import FAILED_CHECK, Check, report_checks
from tflower.compiler.backends.stablehlo.legalize import legalize
from tflower.compiler.backends.stablehlo.module import require_forms, write_module
from tflower.compiler.backends.stablehlo.variables import expose_variables
from tflower.compiler.backends.stablehlo.windows import match_windows
from tflower.compiler.backends.stablehlo.writer import quote
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Module
from tflower.compiler.ir.rewriting import copy_module
from tflower.driver.backends import Pass
from tflower.driver.pipeline import Pipeline
from tflower.passes.core.freeze import changed_variables
from tflower.passes.core.simplify import simplify
from tflower.passes.core.unbox import unbox_callbacks
from tflower.passes.graph.prune import prune
from tflower.passes.stablehlo import apply_rule, drop_checks, flatten, initialized, lift_lists, lists_as_state


@dataclass
class StableHlo:
    """For one module. Whatever compiles the text launches the kernels and finds the memory."""

    keeps_checks: bool = False
    variables: dict[str, str] = field(default_factory=dict)  # By the name of the extra input that takes each.
    checks: list[Check] = field(default_factory=list)  # In the order of their numbers.

    def passes(self, module: Module) -> list[Pass]:
        state = (p.VARIABLE,)
        return [
            Pass("drop-checks", drop_checks, "A StableHLO program cannot fail.", (), not self.keeps_checks),
            Pass("flatten", flatten, "The other passes follow lists within one function, and know no kernels."),
            Pass("unbox", unbox_callbacks, "Every tensor needs a rank."),
            Pass("initialized", initialized, "An input always has a value.", state),
            Pass("simplify", simplify, "Drops the branches for variables that have none.", state),
            Pass("lift-lists", lift_lists, "A list can become a tensor only if it holds tensors."),
            Pass("prune", prune, "A variable that nothing uses should not become an input."),
            Pass("expose", self._expose, "Variables become lists, which are about to become values.", state),
            Pass("report", self._report, "The number of a failed check travels in a list.", (), self.keeps_checks),
            Pass("thread-lists", lists_as_state, "StableHLO has only values."),
            Pass("windows", partial(apply_rule, match_windows), "Needs windows whole, before they are legalised."),
            Pass("prune", prune, "Windows that were matched need no form of their own."),
            Pass("legalize", partial(apply_rule, legalize), "Spells out what StableHLO lacks or leaves undefined."),
            Pass("prune", prune, "A dead op may have no form."),
        ]

    def _expose(self, module: Module) -> None:
        self.variables = expose_variables(module.entry, changed_variables(module))

    def _report(self, module: Module) -> None:
        self.checks = report_checks(module.entry)


class Export(NamedTuple):
    text: str
    variables: dict[str, str]


def export_stablehlo(module: Module, *, elide: bool = False, keeps_checks: bool = False) -> Export:
    """An MLIR module that computes what a core module does whenever that succeeds.

    `elide` leaves out large constants. `keeps_checks` adds an output that tells whether it would have succeeded.
    Raises `UnimplementedError` with every op that has no StableHLO form.
    """
    backend = StableHlo(keeps_checks)
    module = Pipeline().to_backend(copy_module(module), backend)
    require_forms(module)
    legend = [
        f"// {FAILED_CHECK} {number}: {quote(check.node)} {quote(check.message)}\n"
        for number, check in enumerate(backend.checks, 1)
    ]
    return Export("".join([*legend, write_module(module, elide)]), backend.variables)
