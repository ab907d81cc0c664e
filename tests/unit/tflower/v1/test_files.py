"""Files and their formats. The expected values are TensorFlow's."""

import gzip
import subprocess
import sys

import fsspec
import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime import protos
from tflower.runtime.host.data.packing import unpack_element


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch, sess):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["memory", "file"])
def root(request, tmp_path):
    yield f"{request.param}://{tmp_path.as_posix()}/bucket"
    fsspec.filesystem("memory").store.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["bucket"] * (request.param == "file")


def run(fetches):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        return session.run(fetches)


def write(name, contents):
    with tf.gfile.GFile(name, "w") as file:
        file.write(contents)
    return name


def test_checkpoints_on_a_file_system(root):
    v, saver, session = tf.Variable(0.0, name="v"), tf.train.Saver(max_to_keep=1), tf.Session()
    for value, step in ((1, 1), (2, 2), (3, 2)):
        v.load(value, session)
        saver.save(session, f"{root}/model", step)
    assert tf.gfile.ListDirectory(root) == [
        "checkpoint",
        *(f"model-2.{end}" for end in ("data-00000-of-00001", "index", "meta")),
    ]
    assert tf.train.latest_checkpoint(root) == f"{root}/model-2"
    assert tf.train.load_variable(root, "v") == 3
    assert tflower.load(f"{root}/model-2.meta", [], ["v"])() == 3


def test_records_and_folders_on_a_file_system(root):
    tf.gfile.MakeDirs(f"{root}/inner")
    with tf.io.TFRecordWriter(f"{root}/inner/a", "GZIP") as writer:
        writer.write(b"record")
    tf.gfile.Copy(f"{root}/inner/a", f"{root}/b")
    tf.gfile.Rename(f"{root}/b", f"{root}/c")
    assert [names for _, _, names in tf.gfile.Walk(root)] == [["c"], ["a"]]
    assert tf.gfile.Glob(f"{root}/*/?") == [f"{root}/inner/a"]
    assert run(tf.data.TFRecordDataset(f"{root}/c", "GZIP").make_one_shot_iterator().get_next()) == b"record"
    tf.gfile.DeleteRecursively(f"{root}/inner")
    with pytest.raises(tf.errors.NotFoundError):
        run(tf.read_file(f"{root}/inner/a"))


def test_an_estimator_exports_to_a_file_system(root):
    def model(features, labels, mode):
        y = features["x"] * tf.get_variable("w", initializer=2.0)
        return tf.estimator.EstimatorSpec(mode, y, tf.reduce_sum(y), tf.train.get_global_step().assign_add(1))

    estimator = tf.estimator.Estimator(model, root).train(lambda: ({"x": tf.ones([1])}, None), steps=1)
    inputs = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.ones([1])})
    exported = estimator.export_saved_model(f"{root}/export", inputs).decode()
    assert tf.gfile.Glob(f"{root}/export/*") == [exported]
    assert tflower.load(exported)(np.float32([3])) == 6


def test_an_unknown_scheme_is_an_error(tmp_path, monkeypatch):
    with pytest.raises(tf.errors.UnimplementedError, match="'nosuch'"):
        run(tf.write_file("nosuch://bucket/a", "text"))
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(tf.errors.UnimplementedError, match=r"tflower\[remote\]"):
        tf.gfile.MakeDirs("memory://bucket")
    assert not list(tmp_path.iterdir())


def test_gfile_is_a_file_of_bytes():
    name = write("a", b"a\r\nb\rc\n\xc3\xa9")
    assert tf.gfile.GFile(name).read() == "a\r\nb\rc\né"
    assert list(tf.gfile.GFile(name, "rb")) == [b"a\n", b"bc\n", b"\xc3\xa9"]
    assert tf.gfile.GFile(name).size() == 9
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.gfile.GFile(name).write("more")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("[^a]", "1 b"), ("[!a-b]", "1"), ("[[:digit:]]", "1"), ("*h", ".h"), (r"x\[", "x["), ("**/a", "")],
)
def test_patterns(pattern, names):
    for name in ("a", "b", "1", ".h", "x["):
        write(name, "")
    assert tf.gfile.Glob(pattern) == [f"./{name}" for name in names.split()]


def test_the_state_file_decides_which_checkpoint_a_folder_means():
    v, saver, session = tf.Variable(0.0, name="v"), tf.train.Saver(), tf.Session()
    for value, prefix in enumerate(["model", "best/model"]):
        v.load(value, session)
        saver.save(session, prefix)
    write("checkpoint", 'model_checkpoint_path: "best/model"\n')
    assert tf.train.load_variable(".", "v") == 1
    write("checkpoint", 'model_checkpoint_path: "be')
    assert tf.train.latest_checkpoint(".") is None


def test_slices_from_two_shards_are_merged():
    rows = np.arange(8.0).reshape(4, 2)
    saves = [tf.raw_ops.SaveV2(f"part{i}", ["p"], [f"4 2 {i},2:-"], [rows[i : i + 2]]) for i in (0, 2)]
    with tf.control_dependencies(saves):
        run(tf.raw_ops.MergeV2Checkpoints(["part0", "part2"], "whole"))
    assert np.array_equal(tf.train.load_variable("whole", "p"), rows)
    with pytest.raises(tf.errors.InvalidArgumentError, match="twice"):
        run(tf.raw_ops.SaveV2("bad", ["p", "p"], ["4 2 0,2:-", "4 2 1,2:-"], [rows[:2], rows[:2]]))


def test_a_dense_table_exports_each_key_in_its_bucket():
    table = tf.raw_ops.MutableDenseHashTableV2(np.int64(0), np.int64(-9), value_dtype=tf.int64, initial_num_buckets=4)
    with tf.control_dependencies(
        [tf.raw_ops.LookupTableInsertV2(table, np.int64([1, 9, 17, 6]), np.int64([1, 2, 3, 4]))]
    ):
        keys, values = run(tf.raw_ops.LookupTableExportV2(table, Tkeys=tf.int64, Tvalues=tf.int64))
    assert (keys.T.tolist(), values.T.tolist()) == ([[0, 1, 9, 0, 17, 0, 6, 0]], [[0, 1, 2, 0, 3, 0, 4, 0]])


def test_quantized_dtypes_and_colocations_are_exported():
    quantized = {"dtype": {"type": protos.DataType.DT_QUINT8}}
    nodes = [
        {"name": "a", "op": "Placeholder", "attr": quantized},
        {"name": "b", "op": "Placeholder", "attr": quantized | {"_class": {"list": {"s": [b"loc:@a"]}}}},
    ]
    tf.import_graph_def(tf.graph_util.extract_sub_graph(tf.GraphDef(node=nodes), ["b"]), name="")
    assert [node.attr["dtype"].type for node in tf.get_default_graph().as_graph_def().node] == [12, 12]


def look_up(contents, keys, *columns, **options):
    with tf.Graph().as_default():
        initializer = tf.lookup.TextFileInitializer(write("words", contents), tf.string, *columns, **options)
        return run(tf.lookup.StaticHashTable(initializer, -1).lookup(tf.constant(keys))).tolist()


def test_vocabularies():
    assert look_up(b"a\rb\r\nc\r", ["a\rb", "ab", "c"], -2, tf.int64, -1) == [0, -1, 1]
    assert look_up(b"a\t5\n", ["a"], 0, tf.int32, 1, value_index_offset=2) == [7]
    with pytest.raises(tf.errors.OutOfRangeError, match="empty"):
        look_up(b"", ["a"], -2, tf.int64, -1)


def test_a_line_end_in_a_csv_field_needs_quotes():
    assert run(tf.decode_csv(b'\n"a\r\n",b', [[""], [""]])) == [b"a\r\n", b"b"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="line end"):
        run(tf.decode_csv(b"a,b\r", [[""], [""]]))


def test_gzip_members_and_byte_orders():
    assert run(tf.decode_compressed(gzip.compress(b"a") + gzip.compress(b"b"), "GZIP")) == b"ab"
    assert run(tf.strings.unicode_transcode([b"\0a", b"\xff\xfeb\0"], "UTF-16", "UTF-8")).tolist() == [b"a", b"b"]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_an_iterator_follows_a_growing_file(compression):
    with tf.io.TFRecordWriter("records", compression) as writer:
        records = tf.io.tf_record_iterator("records", compression)
        for record in (b"one", b"two"):
            writer.write(record)
            writer.flush()
            assert list(records) == [record]


def test_a_cached_dataset_of_the_first_release_opens():
    number, words = unpack_element(
        bytes.fromhex("08151204120208027a1b1a0a080312002204050000001a0d08071204120208024201614200")
    )
    assert (number.tolist(), words.tolist()) == (5, [b"a", b""])


def test_host_ops_load_without_the_packages_that_only_some_need():
    blocked = "sys.modules.update(dict.fromkeys(['PIL', 'simplejpeg', 're2', 'fsspec']))"
    program = f"import sys; {blocked}; from tflower.runtime.host import find_host_op; find_host_op('ReadFile')"
    subprocess.run([sys.executable, "-c", program], check=True)
