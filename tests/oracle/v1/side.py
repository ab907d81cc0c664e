"""One side of the comparison, for Python 3.7 too: `side.py (tflower | tensorflow) FOLDER AREA...`."""

import importlib
import inspect
import os
import pickle
import sys
import traceback
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf


def leaves(value, label="result"):
    if isinstance(value, tf.SparseTensor):
        value = {"indices": value.indices, "values": value.values, "dense_shape": value.dense_shape}
    if isinstance(value, Mapping):
        return [leaf for key in value for leaf in leaves(value[key], f"{label}[{key!r}]")]
    if isinstance(value, (list, tuple)):
        return [leaf for index, item in enumerate(value) for leaf in leaves(item, f"{label}[{index}]")]
    return [(label, tf.convert_to_tensor(value) if isinstance(value, tf.IndexedSlices) else value)]


def portable(value):
    """The two sides' versions of NumPy cannot read each other's pickles."""
    value = np.asarray(value, object if isinstance(value, bytes) else None)
    return value.dtype.str, value.shape, value.ravel().tolist()


def value_for(variable):
    random = np.random.RandomState(zlib.crc32(variable.name.encode()))
    shape = variable.shape.as_list()
    if variable not in tf.trainable_variables():
        return random.uniform(0.1, 0.7, shape)  # It may hold squares.
    return random.uniform(-1, 1, shape) * min(0.7, 2 / np.sqrt(np.prod(shape[:-1])))


def evaluate(case, side, folder, answer):
    results = dict(leaves(case()))
    variables, trainable = tf.global_variables(), tf.trainable_variables()
    answer["variables"] = [f"{v.name} {v.dtype.base_dtype.name}{v.shape.as_list()} {v in trainable}" for v in variables]
    results["regularizers"] = tf.losses.get_regularization_loss() if variables else 0
    operations = [results.pop(label) for label, x in list(results.items()) if isinstance(x, tf.Operation)]
    tensors = {label: x for label, x in results.items() if isinstance(x, (tf.Tensor, tf.Variable))}
    answer["shapes"] = {label: x.shape.as_list() for label, x in tensors.items() if x.shape.ndims is not None}
    saver = tf.train.Saver() if variables else None
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer(), tf.tables_initializer()])
        if saver and side == "tflower":
            floats = [variable for variable in variables if variable.dtype.is_floating]
            session.run([v.initializer for v in floats], {v.initializer.inputs[1]: value_for(v) for v in floats})
            saver.save(session, str(folder / "before"), write_meta_graph=False)
        elif saver:
            saver.restore(session, str(folder / "before"))
        results.update(session.run(tensors))
        for _ in range(2):
            session.run([operations, tf.get_collection(tf.GraphKeys.UPDATE_OPS)])
        answer["checkpoint"] = saver and saver.save(session, str(folder / f"after-{side}"), write_meta_graph=False)
    answer["values"] = {label: portable(value) for label, value in results.items()}


def cases(areas):
    for area, _, part in (word.partition(":") for word in areas):
        module = importlib.import_module(f"cases.{area}")
        for name, case in vars(module).items():
            if inspect.isfunction(case) and case.__module__ == module.__name__ and name[0] != "_" and part in name:
                yield f"{area}:{name}", case


def main(side, root, *areas):
    sys.path.append(str(Path(__file__).resolve().parent))
    if hasattr(tf, "sysconfig") != (side == "tensorflow"):
        sys.exit(f"The side of {side} has imported {tf}")
    answers = {}
    for name, case in list(cases(areas)):
        folder = Path(root, name.replace(":", "."))
        (folder / side).mkdir(parents=True)
        os.chdir(folder / side)
        answer = answers[name] = {}
        try:
            with tf.Graph().as_default():
                evaluate(case, side, folder, answer)
        except Exception as error:
            answer.update(error=type(error).__name__, traceback=traceback.format_exc(-4)[-1500:])
    Path(root, f"{side}.pickle").write_bytes(pickle.dumps(answers, 4))


if __name__ == "__main__":
    main(*sys.argv[1:])
