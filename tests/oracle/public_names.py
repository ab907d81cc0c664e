"""Checks that each public name of tflower.v1 is TensorFlow's, or meant: `python tests/oracle/public_names.py`."""

import os
import subprocess
import sys
from functools import reduce
from types import ModuleType

OWN = ("function.", "script_ops", "subscribe", "get_gradient_function", "with_dependencies", "IndexedSlicesValue")
"""TensorFlow keeps these in private modules. docs/tensorflow-1.md lists them."""
OWN += ("keras.backend.get_graph", "keras.backend.identity", "keras.backend.logsumexp")
DROPPED = ("image.per_image_whitening", "logging.WARNING", "nest.is_sequence", "train.SummaryWriter")
DROPPED += ("data.experimental.MapVectorizationOptions",)
KERAS = ("layers", "nn.rnn_cell")  # TensorFlow has what is in these only beside tf_keras.
OF_VERSION_1 = ("contrib", "estimator", "keras")  # tests/oracle/v1 checks the last two.


def public_names(module, prefix=""):
    for name in module.__all__:
        yield prefix + name
        inner = getattr(module, name)
        if isinstance(inner, ModuleType) and inner.__name__.startswith("tflower.v1."):
            yield from public_names(inner, f"{prefix}{name}.")


def print_those_that_tensorflow_lacks(names):
    import tensorflow.compat.v1 as tf

    for name in names:
        path, _, last = name.rpartition(".")
        homes = [reduce(lambda home, part: getattr(home, part, None), filter(None, path.split(".")), tf)]
        if path.endswith("gfile"):
            homes = [tf.gfile, tf.io.gfile]  # One module serves as both.
        if not any(last in dir(home) for home in homes):
            print(name)


def main():
    import tflower.v1 as tf
    from tflower.v1 import old_names

    pythons = [os.environ.get(name) for name in ("TFLOWER_ORACLE_PYTHON", "TFLOWER_ORACLE_V1_PYTHON")]
    if not all(pythons):
        sys.exit("Set TFLOWER_ORACLE_PYTHON to a Python with TensorFlow, and TFLOWER_ORACLE_V1_PYTHON to one with 1.15")
    old = {*old_names.__all__, *DROPPED}
    names = [name for name in public_names(tf) if not (name in old or name.startswith((*OWN, *KERAS, *OF_VERSION_1)))]
    names = [name for name in names if not name.endswith(("32_ref", "64_ref"))]
    strangers = names
    for python in pythons:
        if strangers:
            done = subprocess.run([python, "-I", __file__, *strangers], capture_output=True, text=True)
            strangers = done.stdout.split() if done.returncode == 0 else sys.exit(done.stderr[-3000:])
    print(*strangers, f"{len(names)} names: {len(strangers)} that both TensorFlows lack", sep="\n")
    return 1 if strangers else 0


if __name__ == "__main__":
    sys.exit(print_those_that_tensorflow_lacks(sys.argv[1:]) if len(sys.argv) > 1 else main())
