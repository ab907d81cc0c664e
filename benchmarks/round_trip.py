"""Times each case beside tflower's own StableHLO of it, read back: `python benchmarks/round_trip.py CASE_FOLDER ...`.

Both are checked against TensorFlow's results, and take turns. It fails if one is more than `--limit` times as slow.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from cases import Case
from race import median_seconds

import tflower
from tflower.tools.main import main as tflower_command


def _read_back(case: Case) -> tflower.Model:
    words = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in zip(case.inputs, case.feeds)]
    words += [*(f"--input={name}" for name in case.inputs), *(f"--output={name}" for name in case.outputs)]
    words += [f"--{flag}={value}" for flag in ("signature", "checkpoint") if (value := getattr(case, flag))]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.mlir")
        tflower_command(["dump", str(case.model), "--stage", "mlir", "--checks=drop", "-o", str(file), *words])
        return tflower.load(file, py_funcs=case.py_funcs)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Case)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="of a round, for each of the two")
    parser.add_argument("--limit", type=float, default=1.2)
    arguments, ratios = parser.parse_args(), []
    print(f"{'':24}{'graph, ms':>14}{'StableHLO, ms':>16}{'ratio':>8}")
    for case in arguments.cases:
        original = tflower.load(case.model, case.inputs, case.outputs, case.signature, case.checkpoint, case.py_funcs)
        calls = [partial(model, *case.feeds) for model in (original, _read_back(case))]
        for call in calls:
            case.check(call())
        rounds = [[median_seconds(call, arguments.seconds) for call in calls] for _ in range(arguments.rounds)]
        before, after = map(min, zip(*rounds))
        ratios.append(after / before)
        print(f"{case.name:24}{before * 1e3:14.4f}{after * 1e3:16.4f}{ratios[-1]:8.2f}", flush=True)
    return bool(max(ratios) > arguments.limit)


if __name__ == "__main__":
    sys.exit(main())
