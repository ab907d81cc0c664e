"""`tflower run`."""

import argparse

import numpy as np

from tflower.runtime.errors import InvalidArgumentError
from tflower.tools.commands.arguments import add_model_arguments, positive
from tflower.tools.commands.arrays import type_of, write_results
from tflower.tools.commands.checking import Checker
from tflower.tools.commands.job import Job
from tflower.tools.views.terminal import printable, progress, say

_MOST_SHOWN = 100  # Elements of a result.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", dest="file", metavar="FILE.npz", help="write the results here, in place of showing them")
    parser.add_argument("--check", action="store_true", help="compare native code with the interpreter")
    parser.add_argument(
        "--tolerance", type=positive(float), help="for --check, as a share of a tensor's largest magnitude"
    )
    add_model_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    with progress("Running") as report:
        job = Job(arguments)
        names, feeds = job.source.outputs, job.feeds()
        if (arguments.file or "").endswith(".npy") and len(names) != 1:
            raise InvalidArgumentError(f"A .npy file holds one array, and there are {len(names)} outputs: use .npz")
        results = Checker(job, arguments.tolerance, report).run() if arguments.check else job.executable(report)(*feeds)
    if arguments.file:
        write_results(arguments.file, dict(zip(names, results)))
    else:
        for name, array in zip(names, results):
            print(f"{printable(name)}: {type_of(array)}")
            print(np.array2string(array, threshold=_MOST_SHOWN, max_line_width=120, separator=", "))
    if arguments.check:
        say("native code agrees with the interpreter")
