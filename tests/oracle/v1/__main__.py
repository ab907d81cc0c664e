"""Runs the same programs on TensorFlow 1.15 and on tflower: `python tests/oracle/v1 [AREA[:PART_OF_A_NAME] ...]`.

TFLOWER_ORACLE_V1_PYTHON names a Python with TensorFlow 1.15. An area is a file in cases/, written for Python 3.7, that
says `import tensorflow as tf`. Each of its public functions is a case, and gets a new graph and an empty folder as the
working directory. It returns any nest of tensors, operations and plain values.

1. The float variables get values that depend on their names. tflower saves them, and TensorFlow restores that file.
2. The tensors are evaluated. Then the operations and the collection UPDATE_OPS run twice.
3. TensorFlow saves its variables, and tflower reads that file.

The results, the static shapes, the variables' names and values, and the regularizers' sum must agree. A case that runs
sessions of its own builds them in another graph, and returns plain values. A case named `refuses_...` must raise the
same class of error on both sides; any other must raise none.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tflower.v1 as tf

HERE = Path(__file__).parent


def answers(command, side, folder, areas):
    done = subprocess.run([*command, HERE / "side.py", side, folder, *areas], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{side} failed:\n{done.stderr[-3000:]}")
    return pickle.loads(Path(folder, f"{side}.pickle").read_bytes())


def value_differences(label, ours, theirs):
    if ours.shape != theirs.shape or (ours.dtype != theirs.dtype and ours.dtype.kind not in "OSU"):
        yield f"{label} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
    elif not (np.allclose(ours, theirs, 1e-4, 2e-5, True) if ours.dtype.kind in "fc" else np.array_equal(ours, theirs)):
        wrong = (ours != theirs).ravel()
        yield f"{label} has {ours.ravel()[wrong][:6]}, not {theirs.ravel()[wrong][:6]}"


def arrays(values):
    return {label: np.array(items, dtype).reshape(shape) for label, (dtype, shape, items) in values.items()}


def differences(name, ours, theirs):
    if name.partition(":")[2].startswith("refuses_"):
        if "error" not in theirs or ours.get("error") != theirs["error"]:
            yield f"raises {ours.get('traceback')}\nand TensorFlow {theirs.get('traceback')}"
        return
    if "variables" in ours and "variables" in theirs and ours["variables"] != theirs["variables"]:
        mine, wanted = ours["variables"], theirs["variables"]
        lacking, extra = [v for v in wanted if v not in mine], [v for v in mine if v not in wanted]
        yield f"lacks {lacking}, and has {extra}" if lacking or extra else f"has the order {mine}, not {wanted}"
        return
    if "error" in ours or "error" in theirs:
        yield ours.get("traceback") or f"TensorFlow fails: {theirs['traceback']}"
        return
    mine, wanted = arrays(ours["values"]), arrays(theirs["values"])
    if theirs["variables"]:
        saved = tf.train.load_checkpoint(theirs["checkpoint"])
        wanted |= {f"variable {key}": np.asarray(saved.get_tensor(key)) for key in saved.get_variable_to_shape_map()}
        saved = tf.train.load_checkpoint(ours["checkpoint"])
        mine |= {f"variable {key}": np.asarray(saved.get_tensor(key)) for key in saved.get_variable_to_shape_map()}
    if set(mine) != set(wanted):
        yield f"gives {sorted(mine)}, not {sorted(wanted)}"
        return
    for label in wanted:
        yield from value_differences(label, mine[label], wanted[label])
    for label, their_shape in theirs["shapes"].items():
        shape = ours["shapes"].get(label)
        if shape is None or any(b not in (None, a) for a, b in zip(shape, their_shape)):
            yield f"{label} has the static shape {shape}, not {their_shape}"


def main(areas):
    python = os.environ.get("TFLOWER_ORACLE_V1_PYTHON")
    if not python:
        sys.exit("Set TFLOWER_ORACLE_V1_PYTHON to a Python with TensorFlow 1.15")
    areas = areas or sorted(path.stem for path in (HERE / "cases").glob("*.py"))
    with tempfile.TemporaryDirectory() as folder:
        ours = answers([sys.executable, "-m", "tflower.tools", "exec"], "tflower", folder, areas)
        theirs = answers([python, "-E"], "tensorflow", folder, areas)
        failures = {name: found for name in theirs if (found := list(differences(name, ours[name], theirs[name])))}
    for name, found in failures.items():
        print(name, *found, sep="\n    ")
    print(f"{len(theirs)} cases: {len(failures)} failures")
    return 1 if failures or not theirs else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
