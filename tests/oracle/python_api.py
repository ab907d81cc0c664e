"""Evaluates each line of python_api.txt with tflower.v1 and with TensorFlow: `python tests/oracle/python_api.py`.

Values, dtypes, names and the class of an error must agree. A static shape must say at least what TensorFlow's does.
Variables are given equal values on both sides; their names, shapes and collections must agree, as must their values
after the update ops.

Another file of lines may be named. python_api_layers.txt needs the package tf_keras beside TensorFlow.
"""

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

_random = np.random.default_rng(0)
_root = _random.uniform(0.5, 1.5, (3, 3))
FEEDS = {
    "x": np.float32(_random.uniform(-2, 2, (2, 3, 4))),
    "m": np.float32(_random.uniform(-2, 2, (3, 4))),
    "q": _root @ _root.T + np.eye(3),
    "v": np.float32([0.5, -1.5, 2.0, 1.25]),
    "z": np.complex64(_random.normal(size=(3, 4)) + 1j * _random.normal(size=(3, 4))),
    "i": np.int32([3, 1, 0, 3, 2, 1]),
    "b": np.array([True, False, True]),
    "w": np.array([b"a b", b" abba ", b"a b"], object),
    "p": np.float32(_random.random((2, 7, 6, 3))),
    "u": _random.integers(0, 256, (5, 4, 3), np.uint8),
}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def flattened(tf, result):
    if isinstance(result, tf.SparseTensor):
        return [result.indices, result.values, result.dense_shape]
    if isinstance(result, tf.RaggedTensor):
        return [result.flat_values, *result.nested_row_splits]
    return [x for item in result for x in flattened(tf, item)] if isinstance(result, list | tuple) else [result]


def ragged(tf, rows):
    """Its values and its splits are not known while the graph is built."""
    x = tf.ragged.constant(rows)
    values, *splits = (tf.placeholder_with_default(part, [None]) for part in flattened(tf, x))
    return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)


def own_cell(tf, units):
    """A cell as programs write one: it asks for its variables at every step, and counts the steps in its state."""

    class Counting(tf.nn.rnn_cell.RNNCell):
        state_size, output_size = (tf.TensorShape([units]), 1), units

        def call(self, inputs, state):
            gain = tf.get_variable("gain", [units])
            output = tf.layers.dense(tf.concat([inputs, state[0]], 1), units, name="mix") * gain
            return output, (output, state[1] + 1)

    return Counting(_reuse=None)


def own_layer(tf, **settings):
    class Scale(tf.layers.Layer):
        def build(self, input_shape):
            self.gain = self.add_variable(
                "gain", tf.nest.flatten(input_shape)[0][-1:], None, tf.ones_initializer(), tf.nn.l2_loss
            )

        def call(self, inputs):
            return inputs[0] * self.gain + inputs[1] if isinstance(inputs, list) else inputs * self.gain

    return Scale(**settings)


def state_after_updates(tf, session, feeds):
    """The variables, named exactly, and the regularizers' losses."""
    session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS), feeds)
    described = [f"{v.name} {v.dtype.base_dtype.name} {v in tf.trainable_variables()}" for v in tf.global_variables()]
    values = [" | ".join(described).encode(), *session.run(tf.global_variables())]
    values.append(np.sort(np.float32(session.run(tf.losses.get_regularization_losses(), feeds))))
    return [(name, None, value) for name, value in zip(["variables", *described, "regularizers"], values)]


def evaluate(tf, line):
    """For each tensor its name, static shape and value; or the name of the error's class. Only `x` has a free size."""
    try:
        with tf.Graph().as_default(), tf.Session() as session:
            shapes = {name: (None, 3, 4) if name == "x" else x.shape for name, x in FEEDS.items()}
            names = {name: tf.placeholder(x.dtype, shapes[name], name=f"fed_{name}") for name, x in FEEDS.items()}
            feeds = {names[name]: x for name, x in FEEDS.items()}
            names |= {"tf": tf, "np": np, "normal": normal, "own_cell": own_cell, "own_layer": own_layer}
            names["s"] = tf.SparseTensor([[0, 1], [2, 0], [2, 2]], [1.0, 4.0, 2.0], [3, 4])
            names["r"] = ragged(tf, [[[3, 1], []], [], [[4], [1, 5, 9], [2]]])
            names["t"] = ragged(tf, [["né", "", "1 2"], [], ["仙台 a"]])
            fetches = flattened(tf, eval(line.lstrip("~ "), names))
            for variable in tf.global_variables():
                random = np.random.default_rng(zlib.crc32(variable.name.encode()))
                least = -0.7 if variable in tf.trainable_variables() else 0.1  # The others may hold squares.
                variable.load(random.uniform(least, 0.7, variable.shape.as_list()))
            pairs = [(x, value) for x, value in zip(fetches, session.run(fetches, feeds)) if value is not None]
            found = [(x.name, None if x.shape.rank is None else x.shape.as_list(), value) for x, value in pairs]
            return [*state_after_updates(tf, session, feeds), *found] if tf.global_variables() else found
    except (AttributeError, TypeError, ValueError, tf.errors.OpError) as error:
        return f"{type(error).__name__}: {error}"


def outermost(name):
    """Of a function that is made of several ops, only the scope is promised."""
    return name.partition(":")[0].partition("/")[0]


def differences(line, ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        ours, theirs = (x if isinstance(x, str) else "a result" for x in (ours, theirs))
        if ours.partition(":")[0] != theirs.partition(":")[0]:
            yield f"{ours[:300]}, instead of {theirs[:300]}"
        return
    if len(ours) != len(theirs):
        yield f"gives {[name for name, *_ in ours]}, not {[name for name, *_ in theirs]}"
        return
    for (name, shape, value), (their_name, their_shape, wanted) in zip(ours, theirs):
        value, wanted = (np.asarray(x, object if isinstance(x, bytes) else None) for x in (value, wanted))
        if (value.dtype, value.shape) != (wanted.dtype, wanted.shape):
            yield f"{their_name} is {value.dtype}{value.shape}, not {wanted.dtype}{wanted.shape}"
        elif not (np.allclose(value, wanted, 1e-4, 2e-5) if value.dtype.kind in "fc" else np.all(value == wanted)):
            yield f"{their_name} is {value.ravel()[:8]}, not {wanted.ravel()[:8]}"
        if their_shape is not None and (shape is None or any(b not in (None, a) for a, b in zip(shape, their_shape))):
            yield f"{their_name} has the static shape {shape}, not {their_shape}"
        if outermost(name) != outermost(their_name) and not line.startswith("~"):
            yield f"{their_name} is called {name}"


def read_lines(path):
    return [line for line in Path(path).read_text().splitlines() if not line.startswith("#")]


def answer_with_tensorflow(path, answers):
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
    if importlib.util.find_spec("tf_keras"):
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    Path(answers).write_bytes(pickle.dumps([evaluate(tf, line) for line in read_lines(path)]))


def main(path=None):
    import tflower.v1 as tf

    path, python = path or Path(__file__).with_suffix(".txt"), os.environ.get("TFLOWER_ORACLE_PYTHON")
    if not python:
        sys.exit("Set TFLOWER_ORACLE_PYTHON to a Python with TensorFlow")
    with tempfile.NamedTemporaryFile() as file:
        done = subprocess.run([python, "-I", __file__, path, file.name], capture_output=True, text=True)
        answers = pickle.load(file) if done.returncode == 0 else sys.exit(done.stderr[-3000:])
    failures = 0
    for line, answer in zip(read_lines(path), answers, strict=True):
        if found := list(differences(line, evaluate(tf, line), answer)):
            print(line, *found, sep="\n    ")
            failures += 1
    refused = sum(isinstance(answer, str) for answer in answers)
    print(f"{len(answers)} lines, of which TensorFlow refuses {refused}: {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit((answer_with_tensorflow if len(sys.argv) == 3 else main)(*sys.argv[1:]))
