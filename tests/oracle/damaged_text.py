"""Gives damaged inputs to each parser, under guard pages, and to TensorFlow's: `python tests/oracle/damaged_text.py`.

TFLOWER_ORACLE_PYTHON names an interpreter that has TensorFlow.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "support"))

import parsers
from google.protobuf.message import DecodeError

from tflower.runtime import protos


def outcomes(python, module, count, names, **settings):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outcomes")
        command = [python, "-X", "faulthandler", parsers.__file__, module, str(count), path, *names]
        subprocess.run(command, env={**os.environ, **settings}, check=True)
        return pickle.loads(path.read_bytes())


def differs(name, data, ours, theirs):
    """TensorFlow makes something of a few records that are no protos at all. Those may be refused."""
    if name in ("examples", "sequences") and ours == parsers.FAILS != theirs:
        try:
            protos.SequenceExample.FromString(data)
        except DecodeError:
            return False
    return ours != theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(parsers.PARSERS)}")
    parser.add_argument("--count", type=int, default=500, help="of inputs for each parser")
    parser.add_argument("--guard", default="end", choices=["end", "start", "0"])
    options = parser.parse_args()
    job, failures = (options.count, options.names), 0
    theirs = outcomes(os.environ["TFLOWER_ORACLE_PYTHON"], "tensorflow.compat.v1", *job, TF_CPP_MIN_LOG_LEVEL="3")
    for name, ours in outcomes(sys.executable, "tflower.v1", *job, TFLOWER_GUARD_PAGES=options.guard).items():
        wrong = [case for case in zip(parsers.mutated(name, options.count), ours, theirs[name]) if differs(name, *case)]
        print(f"{name}: {len(ours)} inputs, {ours.count(parsers.FAILS)} refused, {len(wrong)} differ")
        for data, *both in sorted(wrong, key=lambda case: len(case[0]))[:5]:
            if parsers.FAILS not in both:
                both = next(pair for pair in zip(*both) if pair[0] != pair[1])
            print(f"    {data!r} gives {both[0]}, not {both[1]}")
        failures += len(wrong)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
