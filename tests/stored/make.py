"""Writes one small model in each format that tflower stores: `python tests/stored/make.py FOLDER`.

Add a folder whenever a format's version changes. Never rewrite one: users hold such files.
"""

import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import tflower.v1 as tf
from tflower.tools.main import main


def write(folder):
    x = tf.placeholder(tf.float32, [None, 2], "x")
    weights = tf.Variable([[1.0, 2.0], [0.0, -1.0]], name="weights")
    _, doubled = tf.while_loop(lambda i, _: i < 3, lambda i, y: [i + 1, y * 2], [0, x @ weights])
    outside = tf.py_func(np.negative, [doubled], tf.float32)
    outside.set_shape([None, 2])
    zeros = tf.floor(tf.random_uniform(tf.shape(x)))
    tf.identity(outside + zeros + tf.string_to_number(tf.as_string(x[0, 0] / 2)), "y")
    with tf.Session() as session, tempfile.TemporaryDirectory() as scratch:
        session.run(weights.initializer)
        tf.train.Saver().save(session, f"{folder}/checkpoint-1", write_meta_graph=False, write_state=False)
        frozen = tf.graph_util.convert_variables_to_constants(
            session, session.graph.as_graph_def(add_shapes=True), ["y"]
        )
        model = tf.train.write_graph(frozen, scratch, "model.pb", as_text=False)
        for stage in ("graph", "core", "fused"):
            with open(folder / f"{stage}.tfl", "w") as file, redirect_stdout(file):
                assert main(["dump", model, "--stage", stage]) == 0
        write_hlo(folder, scratch)
        assert main(["compile", model, "-o", f"{scratch}/net.so", "--target", "x86_64-linux-gnu"]) == 0
        (folder / "net.so").write_bytes(Path(scratch, "net.so").read_bytes())


def write_hlo(folder, scratch):
    """The same function of X in the `hlo` dialect, by way of StableHLO."""
    with tf.Graph().as_default() as graph:
        tf.add(tf.placeholder(tf.float32, [2, 2], "x") @ [[-8.0, -16.0], [0.0, 8.0]], 0.5, "y")
    model = tf.train.write_graph(graph, scratch, "plain.pb", as_text=False)
    assert main(["dump", model, "--stage", "mlir", "-o", f"{scratch}/plain.mlir"]) == 0
    assert main(["dump", f"{scratch}/plain.mlir", "-o", str(folder / "hlo.tfl")]) == 0


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    write(Path(sys.argv[1]))
