"""Writes the small files in this folder with real TensorFlow. The tests read them and never run this."""

import os
import shutil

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


if __name__ == "__main__":
    os.chdir(os.path.dirname(os.path.abspath(__file__)))
    write_saver("saver_v1", 1)
    write_saver("saver_v2", 2)
    module = Module()
    tf.saved_model.save(module, "saved_model_2", signatures=module.serve)
    os.remove("saved_model_2/fingerprint.pb")
    shutil.rmtree("saved_model_2/assets")
