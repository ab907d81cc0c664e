"""Writes the small files in this folder with real TensorFlow. The tests read them and never run this."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

NUMERIC = ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]


def write_saver(folder: str, version: int) -> None:
    """Several shards, a partitioned variable, and a variable that is saved under another name."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        saved = {}
        for index, name in enumerate(NUMERIC):
            with tf.device(f"/cpu:{index % 2}"):
                saved[name] = v1.Variable(np.arange(6).reshape(2, 3).astype(name), name=name, use_resource=index < 2)
        saved["words"] = v1.Variable([b"a\0", b"", b"z" * 300], name="words", use_resource=False)
        saved["stored_name"] = v1.Variable(7, name="node_name", use_resource=False)
        values = np.arange(600, dtype=np.float32).reshape(200, 3) // 30
        saved["split"] = v1.get_variable(
            "split", initializer=tf.constant(values), partitioner=v1.fixed_size_partitioner(2)
        )
        saver = v1.train.Saver(saved, write_version=version, sharded=True)
        os.makedirs(folder, exist_ok=True)
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(v1.global_variables_initializer())
            saver.save(session, f"{folder}/model", write_state=False, strip_default_attrs=True)


class Module(tf.Module):
    """Two variables of the same name, and a table."""

    def __init__(self) -> None:
        self.first = tf.Variable([1.0, 2.0], name="twin")
        self.second = tf.Variable([3.0, 4.0, 5.0], name="twin")
        self.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        self.table.insert(["five"], tf.constant([5], tf.int64))

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def serve(self, word):
        return {"number": self.table.lookup(word), "joined": tf.concat([self.first, self.second], 0)}


class Tower(tf.Module):
    """No signature, and functions that capture an object of every kind."""

    def __init__(self, vocabulary: str) -> None:
        self.rows = tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
        self.gain = tf.constant([1.0, 10.0])
        self.calls = tf.Variable(0, trainable=False)
        self.file = tf.saved_model.Asset(vocabulary)
        self.ids = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(self.file, tf.string, -2, tf.int64, -1), 2)
        self.biases = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
        self.biases.insert(tf.constant([1], tf.int64), [20.0])
        self.tools = tf.Module()
        self.tools.double = tf.function(lambda x: x * 2)
        for spec in (tf.TensorSpec([2], tf.float32), tf.TensorSpec([None], tf.int32)):
            self.tools.double.get_concrete_function(spec)
        features = {"word": tf.TensorSpec([None], tf.string), "scale": tf.TensorSpec([], tf.float32)}
        for training in (True, False):
            self.__call__.get_concrete_function(features, training)

    @tf.function
    def __call__(self, features, training=False):
        ids = self.ids.lookup(features["word"])
        rows = tf.gather(self.rows, ids) * self.gain * features["scale"]
        return {"rows": -rows if training else rows, "bias": self.biases.lookup(ids)}

    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None]), tf.TensorSpec([])])
    def pool(self, rows, extra):
        return tf.reduce_sum(rows, 1) + extra, tf.io.read_file(self.file), self.calls.assign_add(1)


def write_tower(folder: str) -> None:
    """It is loaded and saved again, as a reusable model often has been, which hides its tables in functions."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "words.txt").write_text("a\nb\n")
        tf.saved_model.save(Tower(f"{scratch}/words.txt"), f"{scratch}/first", signatures={})
        tf.saved_model.save(tf.saved_model.load(f"{scratch}/first"), folder, signatures={})
    os.remove(f"{folder}/fingerprint.pb")


def write_keras(folder: str) -> None:
    model = tf.keras.Sequential([tf.keras.Input([2]), tf.keras.layers.Dense(1)])
    model.set_weights([np.float32([[2], [3]]), np.float32([10])])
    tf.saved_model.save(model, folder)
    os.remove(f"{folder}/fingerprint.pb")
    shutil.rmtree(f"{folder}/assets")


if __name__ == "__main__":
    os.chdir(os.path.dirname(os.path.abspath(__file__)))
    write_saver("saver_v1", 1)
    write_saver("saver_v2", 2)
    module = Module()
    tf.saved_model.save(module, "saved_model_2", signatures=module.serve)
    os.remove("saved_model_2/fingerprint.pb")
    shutil.rmtree("saved_model_2/assets")
    write_tower("no_signature")
    write_keras("keras_3")
