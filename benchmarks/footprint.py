"""Peak memory over several batch sizes, and the time to a first result: `python benchmarks/footprint.py CASE ...`.

Each case runs in two processes, one after the other, which share a disk cache that starts empty. A batch repeats the
case's inputs along their first axis. The time counts `load` and the first call, and the import is given apart.
"""

import argparse
import sys
import tempfile
import time

import numpy as np
from cases import Case
from processes import peak_megabytes, running


def measure(folder: str, batches: int) -> tuple[float, float, float]:
    case, start = Case(folder), time.perf_counter()
    from tflower import load

    imported = time.perf_counter()
    model = load(case.model, case.inputs, case.outputs, case.signature, case.checkpoint, case.py_funcs)
    results = model(*case.feeds)
    first = time.perf_counter() - imported
    case.check(results)
    for copies in range(2, batches + 1):
        model(*(np.concatenate([x] * copies) for x in case.feeds))
    return imported - start, first, peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Case)
    parser.add_argument("--batches", type=int, default=5, help="how many sizes")
    arguments = parser.parse_args()
    print(f"{'':32}{'import, s':>10}{'first, s':>10}{'peak, MiB':>10}")
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            cache = {"TFLOWER_CACHE_DIR": folder}
            for state in ("empty", "filled"):
                with running(sys.executable, measure, case.folder, arguments.batches, environment=cache) as step:
                    print("{:32}{:10.2f}{:10.2f}{:10.0f}".format(f"{case.name}, cache {state}", *step()), flush=True)


if __name__ == "__main__":
    main()
