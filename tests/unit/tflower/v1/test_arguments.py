"""Arguments stand where TensorFlow has them, and each that can change a result does."""

import numpy as np
import pytest

import tflower.v1 as tf

pytestmark = pytest.mark.usefixtures("sess")


def test_a_name_by_position():
    assert tf.image.resize_bilinear(tf.ones([1, 2, 2, 1]), [3, 3], False, "larger").op.name == "larger"
    assert tf.decode_raw(b"ab", tf.uint8, True, "raw").op.name == "raw"
    assert tf.nn.top_k([1, 2], 1, True, tf.int64, "top").indices.dtype is tf.int64


def test_a_synonym_takes_an_arguments_place():
    x = tf.ones([1, 2, 2, 1])
    assert tf.nn.max_pool(input=x, ksize=2, strides=2, padding="VALID").shape == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="both"):
        tf.nn.max_pool(x, 2, 2, "VALID", input=x)


def test_numpy_function_is_a_decorator_too():
    double = tf.numpy_function(Tout=tf.float32)(lambda x: x * 2)
    assert tf.Session().run(double(3.0)) == 6


def test_a_variable_that_is_synchronized_on_read_is_not_trained():
    assert not tf.get_variable("mean", [], synchronization=tf.VariableSynchronization.ON_READ).trainable


def test_ftrls_beta_adds_to_its_regularization():
    variables = [tf.Variable(1.0), tf.Variable(1.0)]
    options = [{"beta": 3.0}, {"l2_regularization_strength": 3.0}]
    steps = [tf.train.FtrlOptimizer(0.5, **given).minimize(v * v) for v, given in zip(variables, options)]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(steps)
        np.testing.assert_allclose(*session.run(variables))


def test_a_saver_can_be_built_later():
    saver = tf.train.Saver(defer_build=True)
    tf.Variable(1.0)
    with pytest.raises(RuntimeError, match="build"):
        saver.save(tf.Session(), "model")
    saver.build()
    assert saver.saver_def.restore_op_name == "save/restore_all"


def test_nest_expands_composites():
    sparse, dense = tf.SparseTensor([[0]], [1.0], [3]), tf.constant(2.0)
    flat = tf.nest.flatten({"a": sparse, "b": dense}, expand_composites=True)
    assert flat == [sparse.indices, sparse.values, sparse.dense_shape, dense]
    flat[1] = -sparse.values
    packed = tf.nest.pack_sequence_as({"a": sparse, "b": dense}, flat, expand_composites=True)
    assert (packed["a"].values, packed["b"]) == (flat[1], dense)
    with pytest.raises(ValueError, match="same nested structure"):
        tf.nest.assert_same_structure(sparse, dense, expand_composites=True)


def test_keras_normalizes_images_along_the_axis_that_it_is_given(sess):
    means, ones = np.float32([1, 2]), np.ones(2, np.float32)
    y = tf.keras.backend.batch_normalization(tf.zeros([1, 2, 1, 2]), means, ones, None, None, 1, 0.0)
    assert sess.run(y).tolist() == [[[[-1, -1]], [[-2, -2]]]]
    assert tf.keras.backend.map_fn(tf.square, means, "squares").name.startswith("squares/")
    with pytest.raises(NotImplementedError, match="ragged"):
        tf.keras.Input([None], ragged=True)


def test_a_csv_file_without_some_columns(sess, tmp_path):
    (tmp_path / "a.csv").write_text("1,x,3\n")
    rows = tf.data.experimental.CsvDataset(str(tmp_path / "a.csv"), [0, 0], exclude_cols=[1])
    assert sess.run(rows.make_one_shot_iterator().get_next()) == (1, 3)
    (tmp_path / "b.csv").write_bytes("année\n1\n".encode("latin-1"))
    columns = tf.data.experimental.make_csv_dataset(str(tmp_path / "b.csv"), 1, encoding="latin-1")
    assert list(columns.element_spec) == ["année"]


def test_a_manager_waits_for_its_interval(sess, tmp_path):
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), tmp_path, 5, None, "ckpt", step, 2)
    saved = []
    for number in range(5):
        step.load(number)
        saved.append(manager.save() is not None)
    assert saved == [True, False, True, False, True]


def test_a_partial_value_and_a_variable_inside_a_scope():
    assert tf.get_static_value(tf.stack([3, tf.placeholder(tf.int32, [])]), partial=True).tolist() == [3, None]
    variable = tf.Variable(1.0, name="inner/x")
    assert (variable.to_proto("inner").initializer_name, variable.to_proto("other")) == ("x/Assign", None)
