"""`tflower bench`."""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.ir.printer import print_type
from tflower.driver.executable import Executable
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.os.system import peak_memory
from tflower.tools.commands.accuracy import measure_errors
from tflower.tools.commands.arguments import add_model_arguments, positive
from tflower.tools.commands.arrays import type_of
from tflower.tools.commands.job import Job
from tflower.tools.views.terminal import progress, show_table, spell_bytes

_SHORTEST_SAMPLE = 1e-4  # Seconds. Quicker calls are timed in batches, so that reading the clock does not count.
_NODES_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=positive(float), default=1.0, help="how long to keep calling (default: 1)")
    parser.add_argument("--threads", type=positive(int), help="by default, all cores")
    parser.add_argument("--top", type=positive(int), default=20, metavar="N", help="kernels to list (default: 20)")
    parser.add_argument("--json", action="store_true", help="print JSON, with every kernel")
    add_model_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    os.environ["TFLOWER_CACHE_DIR"] = ""  # Or there would be no compilation to time.
    if arguments.threads:
        os.environ["TFLOWER_NUM_THREADS"] = str(arguments.threads)
    with progress("Measuring") as report:
        start = time.perf_counter()
        job = Job(arguments)
        feeds, executable = job.feeds(_random_feeds(job)), job.executable(report)
        loading = time.perf_counter() - start
        first = _time(executable, feeds)
        report("latency")
        samples, calls = _sample(executable, feeds, arguments.seconds)
        median = statistics.median(samples)
        facts = {
            "inputs": {name: type_of(x) for name, x in zip(job.source.inputs, feeds)},
            "calls": calls,
            "median_seconds": median,
            "fastest_seconds": min(samples),
            "slowest_seconds": max(samples),
            "load_seconds": loading,
            "compile_seconds": max(first - median, 0),
            "peak_memory_bytes": peak_memory(),
            "kernels": _kernels(job.executable(report, profile=True), feeds, arguments.seconds / 2),
        }
        if job.backend.precision != "exact":
            facts["accuracy"] = measure_errors(job, feeds)
    if arguments.json:
        print(json.dumps(facts, indent=2))
    else:
        _show(facts, arguments.top)


def _random_feeds(job: Job) -> dict[str, Array]:
    """Floats are normal. All else is zero or empty, which is most likely to be a valid index or size."""
    random, feeds = np.random.default_rng(0), {}
    for name, param in zip(job.source.inputs, job.module.entry.body.params):
        if name not in job.values:
            if not param.type.is_static:
                message = f"'{name}' is {print_type(param.type)}: give its sizes with --shape, or a value with --input"
                raise InvalidArgumentError(message)
            shape: Any = param.shape
            blank = np.full(shape, b"" if param.dtype.kind == "O" else 0, param.dtype.numpy)
            feeds[name] = random.normal(size=shape).astype(blank.dtype) if param.dtype.kind in "fc" else blank
    return feeds


def _time(function: Callable[..., Any], feeds: Sequence[Array], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(*feeds)
    return (time.perf_counter() - start) / calls


def _sample(function: Callable[..., Any], feeds: Sequence[Array], seconds: float) -> tuple[list[float], int]:
    """The seconds that a call took in each batch, and the number of all the calls."""
    batch = 1 + int(_SHORTEST_SAMPLE / max(_time(function, feeds), 1e-7))
    samples, end = list[float](), time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        samples.append(_time(function, feeds, batch))
    return samples, 1 + batch * len(samples)


def _kernels(profiled: Executable, feeds: Sequence[Array], seconds: float) -> list[dict[str, Any]]:
    """Per call of the model, slowest first. They come from a second version, which reads the clock around each."""
    profiled(*feeds)
    program = profiled.latest
    assert program is not None
    program.timers[:] = 0
    _, calls = _sample(profiled, feeds, seconds)
    kernels = [
        {"seconds": nanoseconds / calls / 1e9, "runs": runs / calls, "ops": timer.label, "nodes": timer.nodes}
        for timer, (nanoseconds, runs) in zip(program.description.timers, program.timers.tolist())
    ]
    return sorted((kernel for kernel in kernels if kernel["runs"]), key=lambda kernel: -kernel["seconds"])


def _duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:#.3g}".removesuffix(".").replace("1.00e+03", "1000") + f" {unit}"


def _show_accuracy(accuracy: dict[str, Any], top: int) -> None:
    rows = [
        (f"{x['error']:.2e}", "" if x["largest_difference"] is None else f"{x['largest_difference']:.2e}", x["name"])
        for x in accuracy["outputs"]
    ]
    show_table("Error against exact precision", (">relative", ">largest", "output"), rows)
    if layers := [(f"{layer['error']:.2e}", layer["node"]) for layer in accuracy["layers"][:top]]:
        show_table("Layers that lose most (see --keep-exact)", (">relative", "node"), layers)


def _show(facts: dict[str, Any], top: int) -> None:
    spread = f"{_duration(facts['fastest_seconds'])} to {_duration(facts['slowest_seconds'])}"
    rows = [
        ("inputs", ", ".join(f"{name} {type}" for name, type in facts["inputs"].items()) or "none"),
        ("latency", f"{_duration(facts['median_seconds'])} (median of {facts['calls']:,} calls; {spread})"),
        ("load time", _duration(facts["load_seconds"])),
        ("compile time", _duration(facts["compile_seconds"])),
        ("peak memory", f"{spell_bytes(facts['peak_memory_bytes'])} (the whole process)"),
    ]
    show_table("Model", ("", ""), rows)
    if accuracy := facts.get("accuracy"):
        _show_accuracy(accuracy, top)
    kernels = facts["kernels"]
    total = sum(kernel["seconds"] for kernel in kernels) or 1

    def row(seconds: float, runs: float, ops: str, nodes: Sequence[str]) -> tuple[str, ...]:
        more = f" and {len(nodes) - _NODES_SHOWN} more" if len(nodes) > _NODES_SHOWN else ""
        return _duration(seconds), f"{seconds / total:.1%}", f"{runs:,.0f}", ops, ", ".join(nodes[:_NODES_SHOWN]) + more

    table = [row(**kernel) for kernel in kernels[:top]]
    if rest := kernels[top:]:
        seconds, runs = (sum(kernel[key] for kernel in rest) for key in ("seconds", "runs"))
        table.append(row(seconds, runs, f"{len(rest)} other kernels", ()))
    show_table("Kernels", (">time", ">share", ">runs", "ops", "nodes"), table)
