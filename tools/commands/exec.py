"""`tflower exec`."""

import argparse
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial

import tflower
from tflower.alias import old_libraries
from tflower.runtime.errors import InvalidArgumentError, NotFoundError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program, then its own arguments")


def execute(arguments: argparse.Namespace) -> Callable[[], object]:
    """Prepare the process as Python would, and give the program, whose errors are its own to report."""
    if not arguments.words:
        raise InvalidArgumentError("Name a script, or a module after -m")
    program = arguments.words[0]
    if not (arguments.module or os.path.exists(program)):
        raise NotFoundError(f"There is no script '{program}'")
    sys.argv = arguments.words
    sys.path[: not sys.flags.safe_path] = [
        os.getcwd() if arguments.module else os.path.dirname(os.path.realpath(program))
    ]
    tflower.install_as_tensorflow()
    old_libraries.restore_dropped_names()  # The program may use them before it imports TensorFlow.
    if arguments.module:
        return partial(runpy.run_module, program, run_name="__main__", alter_sys=True)
    return partial(runpy.run_path, program, run_name="__main__")
