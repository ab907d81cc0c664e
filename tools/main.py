"""The `tflower` command. Each subcommand is a module with `add_arguments` and `execute`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

import tflower
from tflower.runtime.errors import OpError
from tflower.tools.views.terminal import say

_COMMANDS = {
    "exec": "run a TensorFlow 1 program as it is, with tflower as its `tensorflow`",
    "inspect": "show what a model takes, gives and needs",
    "run": "run a model on arrays from files",
    "dump": "print a model at a stage of its compilation",
    "compile": "make a native library, with a C header",
    "bench": "measure latency, compile time, memory and each kernel",
}
_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 130, 141  # The last two are what a shell reports for the signals.


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command is imported, so that `--help` does not wait for the compiler."""
    parser = argparse.ArgumentParser(prog="tflower", description="Compile TensorFlow graphs to native code.")
    parser.add_argument("--version", action="version", version=f"tflower {tflower.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"tflower.tools.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and give its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names need not fit the terminal's encoding.
    try:
        arguments = _parser(argv[0] if argv else None).parse_args(argv or ["--help"])
        program = arguments.execute(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OpError as error:
        say(f"error: {error}")
        return _FAILED
    except MemoryError:
        say("error: Out of memory")
        return _FAILED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python would try the rest again at exit.
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        say(f"error: {error}")
        return _FAILED
    if program:  # The user's own, from `exec`: its errors keep their tracebacks.
        program()
    return 0
