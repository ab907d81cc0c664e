"""Prints a compiled library's time over the JIT's, for static shapes. benchmarks/cases.py says what a case is."""

import argparse
import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import contenders
from cases import Case
from contenders import Call

from tflower.runtime import load_library
from tflower.tools.main import main as command

_ROUND_SECONDS = 0.05


def both_calls(case: Case, library_path: Path) -> list[Call]:
    """One of the JIT and one of the library."""
    stated = {"signature": case.signature, "checkpoint": case.checkpoint}
    flags = [f"--{flag}={value}" for flag, value in stated.items() if value]
    flags += [f"--output={name}" for name in case.outputs]
    for name, array in zip(case.inputs, case.feeds):
        flags += [f"--input={name}", f"--shape={name}={','.join(map(str, array.shape))}"]
    if command(["compile", str(case.model), "-o", str(library_path), *flags]) != 0:
        raise SystemExit(f"{case.name} does not compile")
    calls = [contenders.tflower(case), partial(load_library(library_path, case.py_funcs), *case.feeds)]
    for call in calls:
        case.check(call())
    return calls


def median_seconds(calls: list[Call], rounds: int) -> list[float]:
    """The calls take turns, so that the machine's drift touches all alike."""
    number = max(int(_ROUND_SECONDS / min(timeit.repeat(calls[0], number=1, repeat=3))), 1)
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", nargs="+", type=Case)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    print(f"{'case':28}{'JIT, µs':>12}{'library, µs':>14}{'ratio':>8}")
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            jit, library = median_seconds(both_calls(case, Path(scratch, "net.so")), arguments.rounds)
        print(f"{case.name:28}{jit * 1e6:12.2f}{library * 1e6:14.2f}{library / jit:8.3f}", flush=True)


if __name__ == "__main__":
    main()
