"""Runs SavedModels that TensorFlow has just exported, against its answers: `python tests/oracle/exports.py [NAME ...]`.

The batch grows from call to call, so the later ones run the code for a dynamic batch. A model's state carries over.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tflower

TOLERANCE = 1e-4  # As a share of the largest value in an output.


def differences(path):
    model = tflower.load(path)
    for number, (feeds, answers) in enumerate(pickle.loads(path.with_suffix(".pickle").read_bytes())):
        results = model.run(feeds)
        if results.keys() != answers.keys():
            yield f"the outputs are {sorted(results)}, not {sorted(answers)}"
            return
        for key, answer in answers.items():
            got, wanted = results[key], np.asarray(answer, object if isinstance(answer, bytes) else None)
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                yield f"call {number}: {key} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
            elif not agree(got, wanted):
                yield f"call {number}: {key} is {got.ravel()[:6]}, not {wanted.ravel()[:6]}"
            elif got.dtype.kind == "f" and got.ndim and len(got) > 1 and agree(wanted, wanted[0]):
                yield f"call {number}: {key} is the same for every example, which proves little"


def agree(got, wanted):
    if got.dtype.kind != "f":
        return np.array_equal(got, wanted)
    return np.allclose(got, wanted, 0, TOLERANCE * np.nanmax(np.abs(wanted)), equal_nan=True)


def check(path):
    try:
        faults = list(differences(path))
    except tflower.errors.OpError as error:
        faults = [f"{type(error).__name__}: {error}"]
    print(f"{path.name}: {'differs' if faults else 'agrees'}", *faults, sep="\n    ", flush=True)
    return not faults


def main(names):
    python = os.environ.get("TFLOWER_ORACLE_PYTHON") or sys.exit(
        "Set TFLOWER_ORACLE_PYTHON to a Python with TensorFlow"
    )
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        command = [python, "-I", Path(__file__).with_name("exporters.py"), folder, *names]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as exporting:
            passed = [check(Path(folder, name.strip())) for name in exporting.stdout]
        if exporting.returncode:
            sys.exit(Path(log.name).read_text()[-3000:])
    print(f"{len(passed)} models: {passed.count(False)} failures")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
