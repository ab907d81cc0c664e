"""Runs under the interpreter that has TensorFlow and no tflower: answers each question in a file of its own."""

import os
import pickle
import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

os.environ.update(
    TF_ENABLE_ONEDNN_OPTS=str(int(sys.argv[2] == "onednn")), TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES=""
)

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import script_ops

if sys.argv[2] == "add-ons":
    import tensorflow_text  # noqa: F401
    import ydf_tf  # noqa: F401

CONFIG = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=2, operation_timeout_in_ms=20_000)
CONFIG.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True

CALLBACKS = {"divmod": lambda x, y: np.divmod(x, y)}  # The same as on tflower's side.
script_ops._py_funcs._funcs.update(CALLBACKS)


def op_def(type):
    found = op_def_registry.get(type)
    return found and found.SerializeToString()


def run(graph, feeds, fetches, targets):
    """The fetched arrays, or the code and message of the error."""
    graph_def = tf.GraphDef.FromString(graph)
    for node in graph_def.node:
        # A retired op still runs in a graph from before its retirement.
        if (found := op_def_registry.get(node.op)) and found.deprecation.version:
            graph_def.versions.producer = min(graph_def.versions.producer, found.deprecation.version - 1)
    try:
        with tempfile.TemporaryDirectory() as folder, chdir(folder), tf.Graph().as_default():
            tf.import_graph_def(graph_def, name="")
            with tf.Session(config=CONFIG) as session:
                arrays, _ = session.run([fetches, targets], feeds)
    except tf.errors.OpError as error:
        return error.error_code, " ".join(re.sub(r"(?s).*\nNode: '.*?'\n", "", error.message).split())
    except ValueError as error:
        return tf.errors.INVALID_ARGUMENT, str(error)
    arrays = [np.asarray(x, object if isinstance(x, bytes) else None) for x in arrays]
    return [x[x.dtype.names[0]] if x.dtype.names else x for x in arrays]  # A quantised dtype is a record.


def main(questions):
    for path, function, arguments in pickle.loads(Path(questions).read_bytes()):
        partial = Path(f"{path}.{os.getpid()}")
        partial.write_bytes(pickle.dumps({"op_def": op_def, "run": run}[function](*arguments)))
        partial.replace(path)


if __name__ == "__main__":
    main(sys.argv[1])
