"""Prints a compiled library's time over the JIT's, for static shapes.

A case is a folder with `inputs.npz` and a `case.json`, which has `model`, `feeds` and `fetches` (from tensor names to
keys of arrays), and perhaps `signature`, `checkpoint` and `py_funcs` (from tokens to `module:function`).
"""

import argparse
import json
import pkgutil
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import tflower
from tflower.tools.main import main as command

_ROUND_SECONDS = 0.05


def contenders(case: Path, scratch: Path) -> list[Callable[[], object]]:
    """A call of the JIT and one of the library."""
    spec = json.loads((case / "case.json").read_text())
    feeds = {name: np.load(case / "inputs.npz")[key] for name, key in spec["feeds"].items()}
    py_funcs = {token: pkgutil.resolve_name(name) for token, name in spec.get("py_funcs", {}).items()}
    signature, checkpoint = spec.get("signature"), spec.get("checkpoint") and case / spec["checkpoint"]
    flags = [f"--{flag}={value}" for flag, value in (("signature", signature), ("checkpoint", checkpoint)) if value]
    flags += [f"--output={name}" for name in spec["fetches"]]
    for name, array in feeds.items():
        flags += [f"--input={name}", f"--shape={name}={','.join(map(str, array.shape))}"]
    if command(["compile", str(case / spec["model"]), "-o", str(scratch / "net.so"), *flags]) != 0:
        raise SystemExit(f"{case} does not compile")
    model = tflower.load(case / spec["model"], list(feeds), list(spec["fetches"]), signature, checkpoint, py_funcs)
    library = tflower.runtime.load_library(scratch / "net.so", py_funcs)
    return [partial(function, *feeds.values()) for function in (model, library)]


def median_seconds(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The calls take turns, so that the machine's drift touches all alike."""
    for call in calls:
        call()
    number = max(int(_ROUND_SECONDS / min(timeit.repeat(calls[0], number=1, repeat=3))), 1)
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    print(f"{'case':28}{'JIT, ms':>12}{'library, ms':>14}{'ratio':>8}")
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            jit, library = median_seconds(contenders(case, Path(scratch)), arguments.rounds)
        print(f"{case.name:28}{jit * 1e3:12.4f}{library * 1e3:14.4f}{library / jit:8.3f}", flush=True)


if __name__ == "__main__":
    main()
