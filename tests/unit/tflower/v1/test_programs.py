"""What whole TensorFlow 1 programs use around their graphs."""

import sys

import pytest

import tflower.v1 as tf


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_frozen_graph_needs_no_variables(sess, use_resource):
    table = tf.Variable([[1, 2], [3, 4]], use_resource=use_resource)
    tf.add(tf.gather(table, 1), tf.reduce_sum(table), name="y")
    sess.run(table.initializer)
    frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])
    with tf.Graph().as_default(), tf.Session() as other:
        tf.import_graph_def(frozen, name="")
        assert other.run("y:0").tolist() == [13, 14]


def test_an_import_avoids_taken_names_and_waits_for_control_dependencies(sess):
    with tf.Graph().as_default() as source:
        tf.constant(1, name="c"), tf.constant(2, name="c")
    log = []
    with tf.control_dependencies([tf.py_func(lambda: log.append(1), [], [], name="c")]):
        imported = tf.import_graph_def(source.as_graph_def(), return_elements=["c:0", "c_1:0"], name="")
    assert ([tensor.name for tensor in imported], sess.run(imported), log) == (["c_2:0", "c_1:0"], [1, 2], [1])


def test_print_mixes_tensors_and_values(sess, capfd):
    sess.run(tf.print("at", {"k": tf.constant([1, 2])}, 3, output_stream=sys.stdout))
    sess.run(tf.print(tf.constant("plain")))
    assert capfd.readouterr() == ("at {'k': [1 2]} 3\n", "plain\n")


def test_files(tmp_path):
    tf.gfile.MakeDirs(tmp_path / "a" / "b")
    with tf.io.gfile.GFile(tmp_path / "x", "wb") as file:
        file.write(tf.compat.as_bytes("é"))
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.gfile.Copy(tmp_path / "x", tmp_path / "a")
    tf.gfile.Rename(tmp_path / "x", tmp_path / "y")
    assert (tmp_path / "y").read_text("utf-8") == "é"
    with pytest.raises(tf.errors.NotFoundError):
        tf.gfile.Open(tmp_path / "x").read()
