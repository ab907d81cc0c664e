import pytest

import tflower.v1 as tf


def test_vectorized_map_finds_the_dtypes_and_refuses_to_make_variables_twice(sess):
    x = tf.constant([[1.0, 2.0], [4.0, 3.0]])
    assert sess.run(tf.vectorized_map(tf.argmax, x)).tolist() == [1, 0]
    with pytest.raises(ValueError, match="make it outside"):
        tf.vectorized_map(lambda row: tf.layers.dense(row[None], 1), x)


def test_quantize_rounds_to_levels_that_dequantize_reads(sess):
    levels = tf.quantize([-1.0, 1.1, 600.0], 0, 510, tf.quint8)
    assert [x.tolist() for x in sess.run([levels.output, tf.dequantize(*levels)])] == [[0, 1, 255], [0, 2, 510]]


def test_recompute_grad_tells_its_function_that_it_runs_forwards():
    decorated = tf.contrib.layers.recompute_grad(use_data_dep=True)(lambda x, is_recomputing: (x, is_recomputing))
    assert decorated(1) == (1, False)
