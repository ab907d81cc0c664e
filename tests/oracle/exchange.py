"""Files that tflower writes are read by TensorFlow, and the reverse: `python tests/oracle/exchange.py`.

Both run the same code. A writer leaves its files in the working folder and returns what its reader must find there.
"""

import glob
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

X = np.random.default_rng(0).uniform(-1, 1, (4, 3)).astype(np.float32)
WEIGHTS = np.float32([[1, -2, 0.5], [0, 1, 1], [-1, 0.25, 2]])
WORDS = np.array([b"one", b"", b"zero\0", "naïve".encode()], object)
COMPRESSIONS = ("", "GZIP", "ZLIB")
GRAPH_OUTPUTS = ["looped:0", "chosen:0", "sums:0", "slope:0", "joined:0"]


def write_graph(tf, session):
    @tf.Defun(tf.float32, tf.float32)
    def layer(x, weights):
        return tf.tanh(tf.matmul(x, weights))

    x = tf.placeholder(tf.float32, [None, 3], "x")
    _, y = tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.reshape(layer(y, WEIGHTS), [-1, 3])), [0, x])
    tf.identity(y, "looped")
    tf.identity(tf.cond(tf.reduce_sum(x[0]) < 0, lambda: x * x, lambda: -x), "chosen")
    sums = tf.identity(tf.scan(lambda total, row: tf.sin(total) + row, x), "sums")
    tf.identity(tf.gradients(sums, x)[0], "slope")
    tf.identity(tf.reduce_join(WORDS, separator="-"), "joined")
    Path("graph.pb").write_bytes(session.graph.as_graph_def().SerializeToString())
    return session.run(GRAPH_OUTPUTS, {x: X})


def read_graph(tf, session):
    tf.import_graph_def(tf.GraphDef.FromString(Path("graph.pb").read_bytes()), name="")
    return session.run(GRAPH_OUTPUTS, {"x:0": X})


def training_step(tf):
    """Variables of both kinds and of several dtypes, some with an optimizer's slots."""
    weights = tf.Variable(WEIGHTS, name="weights", use_resource=False)
    scale = tf.Variable(np.float32(2), name="layer/scale", use_resource=True)
    for value in (WORDS, X > 0, np.float16(X), X * 1j, np.int8(X * 100), X[:0]):
        tf.Variable(value, trainable=False)
    loss = tf.reduce_mean(tf.square(tf.matmul(X, weights) * scale))
    return tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step(), name="train")


def after_a_step(tf, session, step):
    session.run(step)
    return session.run({variable.op.name: variable for variable in tf.global_variables()})


def write_checkpoint(tf, session):
    step = training_step(tf)
    session.run(tf.global_variables_initializer())
    session.run(step)
    tf.train.Saver().save(session, "./model", 1)
    return after_a_step(tf, session, step)


def read_checkpoint(tf, session):
    step = training_step(tf)
    tf.train.Saver().restore(session, tf.train.latest_checkpoint("."))
    return after_a_step(tf, session, step)


def read_meta_graph(tf, session):
    tf.train.import_meta_graph("model-1.meta").restore(session, "./model-1")
    return after_a_step(tf, session, "train")


def write_records(tf, session):
    sparse = session.run(tf.serialize_sparse(tf.SparseTensor([[0], [1], [4], [5]], WORDS, [7])))
    for compression in COMPRESSIONS:
        with tf.python_io.TFRecordWriter(f"records{compression}", compression) as writer:
            for row, word in zip(X, WORDS):
                features = {"row": {"float_list": {"value": row}}, "texts": {"bytes_list": {"value": [word, *sparse]}}}
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    return [[X, WORDS, WORDS]] * len(COMPRESSIONS)


def read_records(tf, session):
    features, found = {"row": tf.FixedLenFeature([3], tf.float32), "texts": tf.FixedLenFeature([4], tf.string)}, []
    for compression in COMPRESSIONS:
        batches = tf.data.TFRecordDataset(f"records{compression}", compression).batch(99)
        parsed = tf.parse_example(tf.data.make_one_shot_iterator(batches).get_next(), features)
        sparse = tf.deserialize_many_sparse(parsed["texts"][:1, 1:], tf.string)
        found.append([parsed["row"], parsed["texts"][:, 0], sparse.values])
    return session.run(found)


def write_events(tf, session):
    tf.summary.scalar("loss", 0.25)
    tf.summary.histogram("weights", WEIGHTS)
    tf.summary.image("picture", X.reshape(1, 2, 2, 3), max_outputs=1)
    with tf.summary.FileWriter(".", session.graph) as writer:
        writer.add_summary(session.run(tf.summary.merge_all()), 7)
    return [7, 0.25, WEIGHTS.sum(), (2, 2, 3), "ScalarSummary"]


def read_events(tf, session):
    events = list(tf.train.summary_iterator(*glob.glob("events.out.tfevents.*")))
    (graph,) = (tf.GraphDef.FromString(event.graph_def) for event in events if event.graph_def)
    ops = {node.name: node.op for node in graph.node}
    scalar, histogram, image = events[-1].summary.value
    pixels = session.run(tf.image.decode_png(image.image.encoded_image_string))
    return [events[-1].step, scalar.simple_value, histogram.histo.sum, pixels.shape, ops["loss"]]


def write_slices(tf, session):
    halves = [X[:, :1], X[:, 1:]]
    session.run(
        tf.raw_ops.SaveV2(
            prefix="./p", tensor_names=["p"] * 2, shape_and_slices=["4 3 -:0,1", "4 3 -:1,2"], tensors=halves
        )
    )
    return [X, X[1:3]]


def read_slices(tf, session):
    parts = [
        tf.raw_ops.RestoreV2(prefix="./p", tensor_names=["p"], shape_and_slices=[part], dtypes=[tf.float32])[0]
        for part in ("", "4 3 1,2:-")
    ]
    return session.run(parts)


TABLE_KEYS = {
    "numbers": np.arange(1, 40) * 8,
    "words": np.array([b"%d" % n for n in range(40)], object),
    "pairs": np.arange(1, 81).reshape(40, 2),
}


def dense_tables(tf):
    for name, keys in TABLE_KEYS.items():
        empty, deleted = (b"", b"-") if name == "words" else (keys[0] * 0, keys[0] * -1)
        table = tf.raw_ops.MutableDenseHashTableV2(
            empty_key=empty, deleted_key=deleted, value_dtype=tf.int64, initial_num_buckets=4
        )
        yield name, table, tf.constant(keys)


def write_tables(tf, session):
    for name, table, keys in dense_tables(tf):
        session.run(
            tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=keys, values=np.arange(len(TABLE_KEYS[name])))
        )
        buckets = tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=keys.dtype, Tvalues=tf.int64)
        session.run(
            tf.raw_ops.SaveV2(
                prefix=f"./{name}", tensor_names=["k", "v"], shape_and_slices=["", ""], tensors=list(buckets)
            )
        )
    return [np.arange(len(keys)) for keys in TABLE_KEYS.values()]


def read_tables(tf, session):
    found = []
    for name, table, keys in dense_tables(tf):
        stored, values = tf.raw_ops.RestoreV2(
            prefix=f"./{name}", tensor_names=["k", "v"], shape_and_slices=["", ""], dtypes=[keys.dtype, tf.int64]
        )
        session.run(tf.raw_ops.LookupTableImportV2(table_handle=table, keys=stored, values=values))
        found.append(
            session.run(tf.raw_ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=np.int64(-1)))
        )
    return found


EXCHANGES = {
    "slices": (write_slices, read_slices),
    "dense tables": (write_tables, read_tables),
    "graph": (write_graph, read_graph),
    "checkpoint": (write_checkpoint, read_checkpoint),
    "meta graph": (write_checkpoint, read_meta_graph),
    "records": (write_records, read_records),
    "events": (write_events, read_events),
}


def write_all(tf, root):
    for name, (write, _) in EXCHANGES.items():
        (root / name).mkdir(parents=True)
        with chdir(root / name), tf.Graph().as_default(), tf.Session() as session:
            Path("expected.pickle").write_bytes(pickle.dumps(write(tf, session)))


def read_all(tf, root):
    for name, (_, read) in EXCHANGES.items():
        with chdir(root / name), tf.Graph().as_default(), tf.Session() as session:
            assert_same(read(tf, session), pickle.loads(Path("expected.pickle").read_bytes()), f"{root.name}: {name}")
    print(f"{len(EXCHANGES)} kinds of file from {root.name}: ok", flush=True)


def assert_same(got, wanted, label):
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), f"{label}: {sorted(got)}, not {sorted(wanted)}"
        for key in wanted:
            assert_same(got[key], wanted[key], f"{label}, {key}")
    elif isinstance(wanted, list):
        for position, pair in enumerate(zip(got, wanted, strict=True)):
            assert_same(*pair, f"{label}, {position}")
    elif np.asarray(wanted).dtype == np.float32:
        np.testing.assert_allclose(got, wanted, 1e-5, 1e-6, err_msg=label)
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=label, strict=True)


def tensorflow_side(root):
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow.compat.v1 as tf
    from tensorflow.python.framework.function import Defun

    tf.Defun = Defun
    tf.disable_eager_execution()
    read_all(tf, root / "tflower")
    write_all(tf, root / "TensorFlow")
    tf.disable_control_flow_v2()
    write_all(tf, root / "TensorFlow with loop frames")


def main():
    import tflower.v1 as tf

    tf.Defun = tf.function.Defun
    python = os.environ.get("TFLOWER_ORACLE_PYTHON") or sys.exit(
        "Set TFLOWER_ORACLE_PYTHON to a Python with TensorFlow"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_all(tf, Path(folder, "tflower"))
        done = subprocess.run([python, "-I", __file__, folder], stderr=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(done.stderr[-3000:] or f"TensorFlow's side ended with status {done.returncode}")
        for writer in ("TensorFlow", "TensorFlow with loop frames"):
            read_all(tf, Path(folder, writer))


if __name__ == "__main__":
    if sys.argv[1:]:
        tensorflow_side(Path(sys.argv[1]))
    else:
        main()
