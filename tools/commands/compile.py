"""`tflower compile`."""

import argparse
from dataclasses import replace
from pathlib import Path

from tflower.compiler.aot.toolchain import implied_target
from tflower.compiler.codegen.llvm.target import Target
from tflower.driver.libraries import write_library
from tflower.driver.pipeline import Pipeline
from tflower.tools.commands.arguments import add_model_arguments, add_target_arguments
from tflower.tools.commands.job import Job
from tflower.tools.views.terminal import progress, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        dest="file",
        metavar="FILE",
        required=True,
        help="a .so, .dylib, .dll, .a, .lib, .o or .obj, with a .h beside it; or a .wasm, with a .mjs",
    )
    parser.add_argument(
        "--run", metavar="OP", action="append", default=[], help="an op to run for its effects, such as a training step"
    )
    parser.add_argument(
        "--host-ops", action="store_true", help="allow ops that run in Python, for a library that load_library runs"
    )
    add_model_arguments(parser)
    add_target_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    target = arguments.target or implied_target(Path(arguments.file).suffix)
    machine = Target.named(target, arguments.cpu)
    with progress("Compiling") as report:
        job = Job(arguments, arguments.run)
        pipeline, backend = Pipeline(job.options, report), replace(job.backend, target=machine)
        warnings = write_library(
            arguments.file, *job.modules, job.variables, pipeline, backend, job.source.graph, arguments.host_ops
        )
    for warning in warnings:
        say(f"warning: {warning}")
