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
