"""`tflower dump`."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tflower.compiler.backends.stablehlo.variables import starting_values
from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.llvm.machine import translate
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.rewriting import copy_module
from tflower.compiler.ir.verifier import MalformedIR, verify
from tflower.compiler.ops.common import fixed_shapes
from tflower.driver.backends import Cpu, Pass
from tflower.driver.pipeline import Pipeline, Specialization
from tflower.driver.stablehlo import export_stablehlo
from tflower.passes.core.lower import is_lowered
from tflower.runtime.errors import InternalError, InvalidArgumentError, UnimplementedError
from tflower.runtime.os.files import write_atomically
from tflower.tools.commands.arguments import add_model_arguments, add_target_arguments
from tflower.tools.commands.arrays import write_results
from tflower.tools.commands.job import Job
from tflower.tools.views.dot import to_dot
from tflower.tools.views.history import History
from tflower.tools.views.layout import lay_out
from tflower.tools.views.page import to_page
from tflower.tools.views.terminal import progress, say, show_code

_IR_STAGES = ("graph", "optimized", "core", "fused")
_MADE_FROM = {"llvm": "fused", "asm": "fused", "mlir": "core"}
_ON_EITHER_DIALECT = ("prune", "inline", "cse", "fold", "read-once", "lower")
_ASSERTIONS = ("tf.Assert", "tf.CheckNumerics", "tf.CheckNumericsV2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stage", choices=(*_IR_STAGES, *_MADE_FROM), help="how far to go: by default graph, or fused for a history"
    )
    names = _by_name(Pipeline(), Cpu(), Specialization())
    parser.add_argument("--passes", metavar="A,B", help="then run these passes: " + ", ".join(names))
    parser.add_argument("--after-all", action="store_true", help="show the IR after every pass, with counts and times")
    parser.add_argument("--diff", action="store_true", help="the same, but only what each pass changed")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--dot", nargs="?", const="", metavar="FILE", help="draw the stage in Graphviz's language")
    forms.add_argument("--html", nargs="?", const="", metavar="FILE", help="a page with the graph and its stages")
    parser.add_argument("-o", dest="file", metavar="FILE", help="write to a file")
    parser.add_argument("--state", metavar="FILE.npz", help="for mlir: write the first values of the extra inputs")
    parser.add_argument(
        "--checks", choices=("output", "drop"), help="for mlir: report a failed check in an extra output, or not at all"
    )
    parser.add_argument(
        "--elide", action=argparse.BooleanOptionalAction, help="leave out large constants, as on a terminal"
    )
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")
    add_model_arguments(parser)
    add_target_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    file = arguments.file or arguments.dot or arguments.html
    parts = _dump(arguments, is_for_reading=not file and sys.stdout.isatty())
    if file:
        with write_atomically(file) as stream:
            stream.writelines(part.encode() for part in parts)
    else:
        show_code(parts, arguments.color if arguments.dot is None and arguments.html is None else "never")


def _dump(arguments: argparse.Namespace, is_for_reading: bool) -> Iterator[str]:
    every_pass, is_page = arguments.after_all or arguments.diff, arguments.html is not None
    stage = arguments.stage or ("fused" if (every_pass or is_page) and not arguments.passes else "graph")
    if stage in _MADE_FROM and (arguments.dot is not None or is_page):
        raise InvalidArgumentError(f"--dot and --html show IR, so their stage is one of {', '.join(_IR_STAGES)}")
    if arguments.state and (stage != "mlir" or not arguments.state.endswith(".npz")):
        raise InvalidArgumentError("--state names an .npz file for the variables of --stage mlir")
    if arguments.checks and stage != "mlir":
        raise InvalidArgumentError("--checks is for --stage mlir")
    if every_pass and arguments.dot is not None:
        raise InvalidArgumentError("--dot draws one stage; --html can show every pass")
    elide = (is_for_reading or every_pass or is_page) if arguments.elide is None else arguments.elide
    history = History(elide)

    def observe(name: str, module: Module, seconds: float) -> None:
        report(name)
        if every_pass:
            history.record(name, module, seconds)
        if every_pass or arguments.passes:
            _verify_after(name, module)

    try:
        with progress("Compiling") as report, fixed_shapes.preferred(stage == "mlir"):
            job = Job(arguments)
            pipeline = Pipeline(job.options, observe)
            backend = replace(job.backend, target=Target.named(arguments.target, arguments.cpu))
            for name, module in _stages(job, pipeline, backend, _MADE_FROM.get(stage, stage), arguments.passes):
                if (is_page and not every_pass) or (every_pass and name == "graph"):
                    history.record(name, module)
            report(stage)
            if is_page:
                text = to_page(os.path.basename(arguments.model), lay_out(job.module), history.changes())
            elif arguments.dot is not None:
                text = to_dot(module)
            elif stage == "mlir":
                text, variables = export_stablehlo(module, elide=elide, keeps_checks=arguments.checks == "output")
                if not arguments.checks:
                    _mind_lost_checks(job.module, module)
                if arguments.state:
                    write_results(arguments.state, starting_values(variables, job.variables))
            else:
                text = "" if every_pass and stage in _IR_STAGES else _as_text(stage, module, backend, elide)
    except Exception:
        if every_pass and not is_page:
            sys.stdout.writelines(history.report(arguments.diff))  # What led up to a failure is what is wanted.
        raise
    if every_pass and not is_page:
        yield from history.report(arguments.diff)
    yield text


def _mind_lost_checks(graph: Module, exported: Module) -> None:
    """Only `--checks drop` may lose an assertion. The checks that ops make of their own operands get a warning."""
    checked = list(dict.fromkeys(op.node for op in exported.walk() if op.kind is p.CHECK))
    assertions = {op.node for op in graph.walk() if op.kind.name in _ASSERTIONS}
    advice = "Give `--checks output` for an extra output that reports a failure, or `--checks drop`"
    if lost := [node for node in checked if node in assertions]:
        raise UnimplementedError(f"A StableHLO program cannot fail, so it cannot assert. {advice}", node=lost[0])
    if checked:
        nodes = f"'{checked[0]}'" + (f" and {len(checked) - 1} more nodes" if checked[1:] else "")
        say(f"warning: Where {nodes} would refuse an index, a size or a divisor, the export gives some value. {advice}")


def _verify_after(name: str, module: Module) -> None:
    try:
        verify(module)
    except MalformedIR as error:
        raise InternalError(f"The pass '{name}' broke the IR. {error}") from None


def _stages(job: Job, pipeline: Pipeline, backend: Cpu, last: str, passes: str | None) -> Iterable[tuple[str, Module]]:
    """Each module is only good until the next is asked for."""
    steps: dict[str, Callable[[Module], Module]] = {
        "graph": copy_module,
        "optimized": pipeline.optimize,
        "core": lambda module: pipeline.to_core(module, job.specialization),
        "fused": lambda module: pipeline.to_backend(module, backend),
    }
    module = job.module
    for name in _IR_STAGES[: _IR_STAGES.index(last) + 1]:
        yield name, (module := steps[name](module))
    table = _by_name(pipeline, backend, Specialization(frozen=job.variables if passes else {}))
    for name in (passes or "").replace(",", " ").split():
        if name not in table:
            raise InvalidArgumentError(f"There is no pass '{name}'; there are {', '.join(table)}")
        if name not in _ON_EITHER_DIALECT and not is_lowered(module):
            raise InvalidArgumentError(f"The pass '{name}' works on the core dialect: run 'lower' before it")
        pipeline.run(module, table[name])
        yield name, module


def _by_name(pipeline: Pipeline, backend: Cpu, specialization: Specialization) -> dict[str, Pass]:
    passes = [*pipeline.graph_passes(), *pipeline.core_passes(specialization), *backend.passes(Module())]
    return {step.name: step for step in passes}


def _as_text(stage: str, module: Module, backend: Cpu, elide: bool) -> str:
    if stage in _IR_STAGES:
        return print_module(module, elide=elide)
    backend.emit(module, unit := Unit(backend.target))
    text = str(unit)
    return text if stage == "llvm" else str(translate(text, backend.target, "asm"))
