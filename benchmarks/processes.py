"""Runs a function of these scripts in a process of its own, under any interpreter. Arguments and results are JSON."""

import inspect
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_QUIET_ON_THE_CPU = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "", "ORT_DISABLE_TELEMETRY": "1"}


class ProcessFailed(SystemExit):
    """Ends a script with the last words of the process, unless it is caught."""


@contextmanager
def running(
    python: str, function: Callable[..., Any], *arguments: Any, environment: Mapping[str, str] | None = None
) -> Iterator[Callable[[], Any]]:
    """Gives a function that advances a generator by one step. Between the steps its process sleeps."""
    name = f"{Path(inspect.getfile(function)).stem}:{function.__name__}"
    command = [python, __file__, name, json.dumps(arguments, default=os.fspath)]
    variables = {**os.environ, **_QUIET_ON_THE_CPU, **(environment or {})}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(command, 0, None, subprocess.PIPE, subprocess.PIPE, log, env=variables)
        except OSError as error:
            raise ProcessFailed(f"Cannot start {python}: {error.strerror}") from None

        def step() -> Any:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write(b"\n")
            if answer := process.stdout.readline():
                return json.loads(answer)
            status = process.wait()
            log.seek(0)
            raise ProcessFailed(f"{name} under {python} ended with status {status}:\n{log.read()[-1500:].rstrip()}")

        with process:
            try:
                yield step
            finally:
                process.kill()


def call_in(python: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with running(python, function, *arguments) as step:
        return step()


def peak_megabytes() -> float:
    """The most that this process has had resident. `getrusage` would count its parent's memory too."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1024


def _serve(name: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What libraries print goes to the log.
    result = pkgutil.resolve_name(name)(*json.loads(arguments))
    for _, answer in zip(sys.stdin, result if inspect.isgenerator(result) else [result]):
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
