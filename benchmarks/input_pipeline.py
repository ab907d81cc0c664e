"""An input pipeline, records -> parse -> py_func -> batch, beside TensorFlow; and its memory over a long run.

    python benchmarks/input_pipeline.py --peers-python PYTHON [--elements 20000] [--rounds 3] [--long 1000000]

PYTHON is an interpreter that has TensorFlow. Both sides read the same file and run the same program in processes of
their own, in turns, and their results are compared. Fails if tflower is the slower, or if its memory grows.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from processes import call_in

BATCH = 64
RECORDS = 4096
WARM_UP = 16  # Batches, during which tflower compiles.
VARIANTS = {"sequential": (None, 0), "prefetched": (None, 2), "parallel": (4, 2)}  # Parallel calls, batches ahead.
MOST_GROWTH = 8.0  # Megabytes.


def write_records(path: str) -> None:
    import tflower.v1 as tf

    random = np.random.default_rng(0)
    with tf.python_io.TFRecordWriter(path) as writer:
        for number in range(RECORDS):
            features = {
                "name": {"bytes_list": {"value": [b"sample %d" % number]}},
                "label": {"int64_list": {"value": [number % 10]}},
                "signal": {"float_list": {"value": random.random(32).tolist()}},
            }
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def pipeline(tf: Any, path: str, variant: str) -> Any:
    features = {
        "name": tf.FixedLenFeature([], tf.string),
        "label": tf.FixedLenFeature([], tf.int64),
        "signal": tf.FixedLenFeature([32], tf.float32),
    }

    def augment(example: dict[str, Any]) -> tuple[Any, ...]:
        signal = tf.py_func(lambda x: x[::-1] * np.float32(2), [example["signal"]], tf.float32)
        signal.set_shape([32])
        return signal, example["label"], example["name"]

    calls, ahead = VARIANTS[variant]
    parsed = tf.data.TFRecordDataset(path).repeat().map(lambda record: tf.parse_single_example(record, features), calls)
    batches = parsed.map(augment, calls).batch(BATCH)
    return (batches.prefetch(ahead) if ahead else batches).make_one_shot_iterator().get_next()


def resident_megabytes() -> float:
    """Not the peak, which is set by compiling and would hide a slow leak."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(module: str, path: str, variant: str, elements: int) -> dict[str, float]:
    """Elements a second, a sum over the elements, and the memory after a tenth of them and after all."""
    tf = importlib.import_module(module)
    count, total, early = max(elements // BATCH, 1), 0.0, 0.0
    with tf.Graph().as_default(), tf.Session() as session:
        batch = pipeline(tf, path, variant)
        for _ in range(WARM_UP):
            session.run(batch)
        start = time.perf_counter()
        for step in range(count):
            signals, labels, names = session.run(batch)
            total += float(signals[:, 0] @ labels) + len(names[0])
            early = resident_megabytes() if step == count // 10 else early
        rate = count * BATCH / (time.perf_counter() - start)
    return {"rate": rate, "total": total, "early": early, "late": resident_megabytes()}


def measure_all(module: str, path: str, elements: int) -> dict[str, dict[str, float]]:
    return {variant: measure(module, path, variant, elements) for variant in VARIANTS}


def compare(options: argparse.Namespace, path: str) -> bool:
    """Whether tflower keeps up in every variant."""
    sides = {"tflower.v1": sys.executable, "tensorflow.compat.v1": options.peers_python}
    rounds = [
        [call_in(python, measure_all, module, path, options.elements) for module, python in sides.items() if python]
        for _ in range(options.rounds)
    ]
    print(f"{'elements a second':<20}{'tflower':>10}" + f"{'TensorFlow':>12}{'ratio':>8}" * bool(options.peers_python))
    keeps_up = True
    for variant in VARIANTS:
        if not np.allclose(
            [[side[variant]["total"] for side in both] for both in rounds], rounds[0][0][variant]["total"]
        ):
            sys.exit(f"The results of '{variant}' differ")
        ours, *theirs = (statistics.median(side[variant]["rate"] for side in column) for column in zip(*rounds))
        print(f"{variant:<20}{ours:>10,.0f}" + "".join(f"{rate:>12,.0f}{ours / rate:>8.2f}" for rate in theirs))
        keeps_up &= all(ours >= rate for rate in theirs)
    return keeps_up


def stays_flat(path: str, elements: int) -> bool:
    result = call_in(sys.executable, measure, "tflower.v1", path, "prefetched", elements)
    print(f"memory: {result['early']:.1f} MB after {elements // 10:,} elements, {result['late']:.1f} MB after all")
    return result["late"] - result["early"] <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", metavar="PYTHON", help="without it, tflower is measured alone")
    parser.add_argument("--elements", type=int, default=20_000, help="timed in each round")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    parser.add_argument("--long", type=int, default=1_000_000, help="elements over which memory is watched; 0 for none")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_records(path := os.path.join(folder, "samples.tfrecord"))
        passed = [compare(options, path), not options.long or stays_flat(path, options.long)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
