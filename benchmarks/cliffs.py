"""Hunts for cliffs in speed: draws ordinary layers and their gradients, and times each beside TensorFlow.

    python benchmarks/cliffs.py --peers-python PYTHON [--draws 500]

The seed and a draw's number decide its layer, shapes and attributes. Each side is one process, and they take turns.
TensorFlow has its default settings. The status is 1 if a draw is below the floor, fails, or gives other results.
"""

import argparse
import importlib
import random
import shlex
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from layers import LAYERS, Draw, TooLarge
from processes import ProcessFailed, running

SAMPLES = 64  # Of each result's elements, which the two sides compare.
TOLERANCE = 1e-3  # Of the result's largest element.
ROUNDS = 2
PAUSE_SECONDS = 0.02  # For the other side's threads to stop spinning.


def choose(seed: int, number: int) -> tuple[str, bool, random.Random]:
    """The layer, whether its gradients are taken too, and the source of the other choices."""
    choices = random.Random(f"{seed}:{number}")
    return choices.choice(list(LAYERS)), choices.random() < 0.5, choices


def build(tf: Any, seed: int, number: int) -> tuple[Any, Draw, list[Any]]:
    layer, gradients, choices = choose(seed, number)
    while True:
        with tf.Graph().as_default() as graph:
            draw = Draw(tf, choices)
            try:
                y = LAYERS[layer](tf, draw)
            except TooLarge:
                continue
            if not gradients:
                return graph, draw, [y]
            sources = [*(x for x in draw.feeds if x.dtype.is_floating), *draw.variables]
            found = tf.gradients(y, sources, tf.nn.softsign(y))
            return graph, draw, [y, *(g.values if isinstance(g, tf.IndexedSlices) else g for g in found)]


def summary(result: np.ndarray) -> dict[str, Any]:
    samples = np.ravel(result)[np.random.default_rng(0).integers(result.size, size=SAMPLES)]
    return {"shape": result.shape, "largest": float(np.abs(result).max()), "samples": samples.tolist()}


def median_seconds(call: Callable[[], Any], seconds: float) -> float:
    time.sleep(PAUSE_SECONDS)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 2:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


def compete(module: str, seed: int, numbers: list[int], seconds: float) -> Iterator[Any]:
    """In a side's process: for each draw, its first results and then the rounds."""
    tf = importlib.import_module(module)
    for number in numbers:
        graph, draw, fetches = build(tf, seed, number)
        with tf.Session(graph=graph) as session:
            weights = draw.variables
            session.run([v.initializer for v in weights], {v.initializer.inputs[1]: weights[v] for v in weights})
            start = time.perf_counter()
            results = session.run(fetches, draw.feeds)
            first = time.perf_counter() - start
            text = " ".join([*draw.notes, *["any_batch"] * draw.any_batch])
            yield {"text": text, "first": first, "results": list(map(summary, results))}
            for _ in range(ROUNDS):
                yield median_seconds(lambda: session.run(fetches, draw.feeds), seconds)  # noqa: B023


def agree(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    mine, wanted = ([side["largest"], *side["samples"]] for side in (ours, theirs))
    return ours["shape"] == theirs["shape"] and np.allclose(mine, wanted, 0, TOLERANCE * theirs["largest"] + 1e-5)


def race(steps: list[Callable[[], Any]], floor: float) -> tuple[float, str, bool]:
    """TensorFlow's time over ours, the line that reports the draw, and whether it is a finding."""
    ours, theirs = (step() for step in steps)
    our_time, their_time = map(min, zip(*([step() for step in steps] for _ in range(ROUNDS))))
    right = all(agree(*pair) for pair in zip(ours["results"], theirs["results"], strict=True))
    ratio = their_time / our_time
    figures = f"{ratio:7.2f}{our_time * 1e3:11.3f}{their_time * 1e3:11.3f}{ours['first']:9.2f}"
    return ratio, f"{figures}  {'' if right else 'OTHER RESULTS '}{ours['text']}", ratio < floor or not right


def hunt(options: argparse.Namespace, numbers: list[int]) -> Iterator[tuple[int, float | None, str, bool]]:
    """After a failure, both sides start again at the next draw."""
    sides = (sys.executable, "tflower.v1"), (options.peers_python, "tensorflow.compat.v1")
    left = list(numbers)
    while left:
        with ExitStack() as processes:
            arguments, uncached = (options.seed, left, options.seconds), {"TFLOWER_CACHE_DIR": ""}
            steps = [
                processes.enter_context(running(python, compete, module, *arguments, environment=uncached))
                for python, module in sides
            ]
            try:
                while left:
                    yield (number := left.pop(0)), *race(steps, options.floor)
            except ProcessFailed as failure:
                yield number, None, f"  FAILED: {failure}", True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", metavar="PYTHON", required=True, help="an interpreter that has TensorFlow")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=100, help="how many")
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="repeat these draws")
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=list(LAYERS), help="skip the other draws")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each draw, side and round")
    parser.add_argument("--floor", type=float, default=0.5, help="of TensorFlow's time over tflower's")
    options = parser.parse_args()
    numbers = [n for n in options.only or range(options.draws) if choose(options.seed, n)[0] in options.layers]
    ratios, findings = [], {}
    print(f"draw {'layer':<26}{'ratio':>7}{'tflower ms':>11}{'TF ms':>11}{'first s':>9}")
    for number, ratio, text, is_finding in hunt(options, numbers):
        layer, gradients, _ = choose(options.seed, number)
        line = f"{number:4} {layer + ', gradients' * gradients:<26}{text}"
        print(line, flush=True)
        ratios += [ratio] if ratio else []
        if is_finding:
            findings[number] = line
    if ratios:
        print(f"\n{len(ratios)} draws: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    print(f"{len(findings)} failed, gave other results or were below {options.floor}")
    repeat = shlex.join(["python", sys.argv[0], "--peers-python", options.peers_python, "--seed", str(options.seed)])
    for number, line in findings.items():
        print(f"{line}\n     {repeat} --only {number}")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
