"""`tflower compile`."""

import argparse

from tflower.compiler.codegen.llvm.target import Target
from tflower.driver.backends import Cpu
from tflower.driver.libraries import write_library
from tflower.driver.pipeline import Pipeline
from tflower.tools.commands.arguments import add_model_arguments, add_target_arguments
from tflower.tools.commands.job import Job
from tflower.tools.views.terminal import progress, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", dest="file", metavar="FILE", required=True, help="a .so, .a or .o; a .h of the same name goes beside it"
    )
    parser.add_argument(
        "--run", metavar="OP", action="append", default=[], help="an op to run for its effects, such as a training step"
    )
    add_model_arguments(parser)
    add_target_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    backend = Cpu(Target.named(arguments.target, arguments.cpu), arguments.precision)
    with progress("Compiling") as report:
        job = Job(arguments, arguments.run)
        pipeline = Pipeline(job.options, report)
        warnings = write_library(arguments.file, *job.modules, job.variables, pipeline, backend, job.source.graph)
    for warning in warnings:
        say(f"warning: {warning}")
