"""Runs SavedModels that TensorFlow exports, against its answers: `python tests/oracle/exports.py [NAME ...]`.

The batch grows from call to call, so the later ones run the code for a dynamic batch. A model's state carries over.
"""

import pickle
import sys
from pathlib import Path

import kept
import numpy as np

import tflower

RELATIVE, ABSOLUTE = 1e-4, 2e-6  # For each element.
DEEP = {"efficientnet_b0"}
"""Their results are sums of far larger terms, so the error is held to a share of each example's largest result."""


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
            elif not agree(got, wanted, path.name in DEEP):
                yield f"call {number}: {key} is {got.ravel()[:6]}, not {wanted.ravel()[:6]}"
            elif got.dtype.kind == "f" and got.ndim and len(got) > 1 and agree(wanted, wanted[0]):
                yield f"call {number}: {key} is the same for every example, which proves little"


def agree(got, wanted, is_deep=False):
    if got.dtype.kind != "f":
        return np.array_equal(got, wanted)
    if is_deep:
        return np.all(np.abs(got - wanted) <= RELATIVE * np.abs(wanted).max(-1, keepdims=True))
    return np.allclose(got, wanted, RELATIVE, ABSOLUTE, equal_nan=True)


def check(path):
    try:
        faults = list(differences(path))
    except tflower.errors.OpError as error:
        faults = [f"{type(error).__name__}: {error}"]
    print(f"{path.name}: {'differs' if faults else 'agrees'}", *faults, sep="\n    ", flush=True)
    return not faults


def main(names):
    folder = kept.output(kept.interpreter("TFLOWER_ORACLE_PYTHON"), Path(__file__).with_name("exporters.py"), *names)
    passed = [check(answers.with_suffix("")) for answers in sorted(folder.glob("*.pickle"))]
    print(f"{len(passed)} models: {passed.count(False)} failures")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
