"""Ragged tensors, against Python's lists."""

import pytest

import tflower.v1 as tf

ROWS = [[3, 1, 4, 1], [], [5, 9], [2]]


def test_rows_are_sliced_as_lists_are(sess):
    parts = [slice(1, None), slice(-3, -1), slice(None, None, -1), slice(9, 0, -2)]
    x = tf.ragged.constant(ROWS)
    found = sess.run([x[:, part] for part in parts])
    assert [value.to_list() for value in found] == [[row[part] for row in ROWS] for part in parts]


def test_a_fed_tensor_goes_through_a_loop_and_a_lookup(sess):
    x = tf.ragged.placeholder(tf.int32, 1, [])
    _, doubled = tf.while_loop(lambda n, _: n < 2, lambda n, rows: (n + 1, tf.add(rows, rows)), [0, x])
    sums = tf.reduce_sum(tf.nn.embedding_lookup(tf.range(10) * 10, x), axis=1)
    doubled, sums = sess.run([doubled, sums], {x: tf.ragged.constant_value(ROWS)})
    assert doubled.to_list() == [[4 * value for value in row] for row in ROWS]
    assert sums.tolist() == [10 * sum(row) for row in ROWS]


def test_operands_must_have_the_same_rows(sess):
    with pytest.raises(tf.errors.InvalidArgumentError, match="different rows"):
        sess.run(tf.ragged.constant([[1], [2, 3]]) + tf.ragged.constant([[1, 2], [3]]))


def test_a_dense_operand_cannot_vary_along_a_ragged_axis():
    with pytest.raises(NotImplementedError, match="cannot broadcast"):
        tf.ragged.constant([[1, 2], [3, 4]]) + tf.constant([1, 2])
