"""tflower and TensorFlow in one process, imported in either order: `python tests/oracle/coexistence.py`.

Each carries an LLVM and the same protobuf messages. The Python of `TFLOWER_ORACLE_PYTHON` runs the check with its own
packages, and takes what it lacks from this one's, so the two must be of one version.
"""

import importlib
import os
import site
import subprocess
import sys
import tempfile

import numpy as np

MODULES = ["tflower.v1", "tensorflow.compat.v1"]
X = np.linspace(-1, 1, 64 * 64, dtype=np.float32).reshape(64, 64)


def run_program(tf):
    """A gradient through a loop, a callback and string ops. Gives the graph's bytes and the results."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 64], name="x")
        _, y = tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.tanh(tf.matmul(y, X / 8))), [0, x])
        slope = tf.identity(tf.gradients(y, x)[0], name="slope")
        exported = graph.as_graph_def().SerializeToString()
        bucket = tf.strings.to_hash_bucket_fast(tf.regex_replace("flower", "^", "t"), 1000)
        return exported, session.run([slope, tf.py_func(np.sum, [y], tf.float32), bucket], {x: X})


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def check(order):
    """Each runs before the other is imported, or after, and then they call each other."""
    runs = {name: run_program(importlib.import_module(name)) for name in order}
    (_, ours), (their_graph, theirs) = (runs[name] for name in MODULES)
    for got, wanted in zip(ours, theirs, strict=True):
        assert_close(got, wanted)

    import tensorflow

    import tflower
    import tflower.v1 as tf

    with tempfile.NamedTemporaryFile(suffix=".pb") as file:
        file.write(their_graph)
        file.flush()
        model = tflower.load(file.name, ["x"], ["slope"])
    assert_close(tensorflow.function(lambda x: tensorflow.numpy_function(model, [x], "float32"))(X), theirs[0])
    with_xla = tensorflow.function(tensorflow.exp, jit_compile=True)
    calls_xla = tflower.jit(lambda x: tf.py_func(lambda x: with_xla(x).numpy(), [x * 2], tf.float32))
    assert_close(calls_xla(X), np.exp(X * 2))
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tensorflow.compat.v1.GraphDef.FromString(their_graph), name="")
        assert_close(session.run("slope:0", {"x:0": X}), theirs[0])


def main():
    python = os.environ.get("TFLOWER_ORACLE_PYTHON", sys.executable)
    environment = os.environ | {"TFLOWER_CACHE_DIR": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
    for order in (MODULES, MODULES[::-1]):
        command = [python, "-P", __file__, site.getsitepackages()[0], *order]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        if done.returncode:
            sys.exit(f"{done.stderr}\n{' then '.join(order)}: status {done.returncode}")
        print(f"{' then '.join(order)}: ok")


if __name__ == "__main__":
    if sys.argv[1:]:
        site.addsitedir(sys.argv[1])
        check(sys.argv[2:])
    else:
        main()
