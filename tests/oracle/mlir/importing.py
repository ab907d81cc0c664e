"""Runs what JAX and Keras 3 export in tflower: `python tests/oracle/mlir/importing.py [PROGRAM ...]`.

TFLOWER_MLIR_PYTHON names an interpreter with jax, whose XLA gives the results of jax_programs.py. With no names, the
models of keras_exports.py are compared with TensorFlow too; TFLOWER_ORACLE_PYTHON has that, and borrows jax.
"""

import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

import tflower
from tflower.tools.main import main as tflower_command

FOLDER = Path(__file__).parent
sys.path.append(str(FOLDER.parent))

import kept  # noqa: E402


def difference(results, expected, rtol=1e-4, atol=1e-5):
    for position, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"result {position} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        same = got == wanted if wanted.dtype.kind in "biu" else np.isclose(got, wanted, rtol, atol, equal_nan=True)
        if not same.all():
            where = tuple(np.argwhere(~same)[0].tolist())
            return f"result {position} has {got[where]} at {where}, not {wanted[where]}"
    return None


def jax_faults(python, names, scratch):
    """A dump's stage `core` keeps the sizes that vary, where a call would compile for those that it is given."""
    answers = kept.output(python, FOLDER / "jax_programs.py", *names) / "answers"
    for name, forms, inputs, expected in pickle.loads(answers.read_bytes()):
        for form, content in forms.items():
            (scratch / form).write_bytes(content)
        tflower_command(["dump", str(scratch / "export"), "--stage", "core", "-o", str(scratch / "dynamic")])
        for form in (*forms, "dynamic"):
            yield f"{name}, {form}", difference(tflower.load(scratch / form)(*inputs), expected)


def keras_faults(python, jax_python):
    for file in sorted(kept.output(python, FOLDER / "keras_exports.py", borrowing=jax_python).glob("*/case.json")):
        case, model = json.loads(file.read_text()), tflower.load(file.parent / "model")
        x, y = np.load(file.parent / "inputs.npz")["x"], np.load(file.parent / "expected.npz")["y"]
        for rows in range(1, len(x) + 1):  # The third size is left to run time.
            yield f"{file.parent.name}, {rows}", difference([model(x[:rows])], [y[:rows]], case["rtol"], case["atol"])


def main():
    jax_python, names = os.environ.get("TFLOWER_MLIR_PYTHON", sys.executable), sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        found = dict(jax_faults(jax_python, names, Path(scratch)))
        if not names:
            found |= keras_faults(os.environ.get("TFLOWER_ORACLE_PYTHON", sys.executable), jax_python)
    wrong = {name: text for name, text in found.items() if text}
    for name, text in wrong.items():
        print(f"{name}: {text}")
    print(f"{len(found) - len(wrong)} of {len(found)} agree")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
