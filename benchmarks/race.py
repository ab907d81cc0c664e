"""Times the engines on one case.

Each has a process of its own and all the cores. They take turns, so that the machine's drift touches all alike. A round
gives the median time of a call, and an engine's best round counts. An engine whose result is wrong gets no time.
"""

import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from cases import Case
from contenders import LOADERS, PEERS, Call, tflower_executable
from processes import ProcessFailed, peak_megabytes, running

Figures = dict[str, Any]
_SAMPLE_SECONDS = 1e-3
"""Short calls are timed in batches of about this length, beside which the clock costs nothing."""
_FEWEST_SAMPLES = 3
_PAUSE_SECONDS = 0.1
"""For the threads of the engine before to stop spinning."""


def median_seconds(call: Call, seconds: float) -> float:
    timer, count, samples = timeit.Timer(call), 1, []
    while timer.timeit(count) < _SAMPLE_SECONDS:
        count *= 2
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples) < _FEWEST_SAMPLES:
        samples.append(timer.timeit(count) / count)
    return statistics.median(samples)


def _first_result(engine: str, case: Case) -> tuple[Call, Figures]:
    start = time.perf_counter()
    call = LOADERS[engine](case)
    results = call()
    figures = {"first": time.perf_counter() - start, "megabytes": peak_megabytes()}  # Checking takes memory too.
    case.check(results)
    return call, figures


def compete(engine: str, folder: str, seconds: float) -> Iterator[Any]:
    """In an engine's process: the figures of the first result, and then a round at each step."""
    case = Case(folder)
    call, figures = _first_result(engine, case)
    yield figures
    while True:
        median = median_seconds(call, seconds)
        if case.fields.get("stateless"):
            case.check(call())
        yield median


def start_again(folder: str) -> Figures:
    """In a new process, with tflower's disk cache filled."""
    case = Case(folder)
    _, figures = _first_result("tflower", case)
    executable = tflower_executable(case)
    executable(*case.feeds)
    assert executable.latest
    tokens = {site.token for site in executable.latest.description.callbacks}
    return {"first_cached": figures["first"], "host_ops": sorted(tokens)}


def _time_engines(case: Case, pythons: Mapping[str, str], rounds: int, seconds: float) -> dict[str, Figures]:
    figures: dict[str, Figures] = {}
    steps = {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        cache = {"TFLOWER_CACHE_DIR": folder}
        for engine, python in pythons.items():
            try:
                step = processes.enter_context(
                    running(python, compete, engine, case.folder, seconds, environment=cache)
                )
                figures[engine] = step()
                if engine == "tflower":
                    with running(python, start_again, case.folder, environment=cache) as again:
                        figures[engine] |= again()
                steps[engine] = step
            except ProcessFailed as failure:
                figures[engine] = {"failure": str(failure)}
        for _ in range(rounds):
            for engine, step in list(steps.items()):
                time.sleep(_PAUSE_SECONDS)
                try:
                    figures[engine].setdefault("rounds", []).append(step())
                except ProcessFailed as failure:
                    figures[engine] = {"failure": str(failure)}
                    del steps[engine]
    return {engine: own | {"call": min(own["rounds"])} if engine in steps else own for engine, own in figures.items()}


def race(case: Case, pythons: Mapping[str, str], rounds: int, seconds: float) -> Figures:
    """`pythons` has each engine's interpreter. There is no ratio if an engine failed: it could flatter."""
    if "tflower" in pythons and "any_batch" in case.fields:
        pythons = {**pythons, "tflower_any_batch": sys.executable}
    engines = _time_engines(case, pythons, rounds, seconds)
    result = {key: case.fields[key] for key in ("kind", "flops") if key in case.fields} | {"engines": engines}
    peers = [engine for engine in engines if engine in PEERS]
    if peers and "tflower" in engines and all("call" in figures for figures in engines.values()):
        best = min(peers, key=lambda peer: engines[peer]["call"])
        result |= {"best_peer": best, "ratio": engines[best]["call"] / engines["tflower"]["call"]}
    return result
