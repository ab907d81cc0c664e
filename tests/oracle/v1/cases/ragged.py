"""`tf.ragged`."""

import numpy as np
import tensorflow as tf

Ragged = tf.RaggedTensor


def _hidden(x):
    return tf.placeholder_with_default(x, [None, *x.shape.as_list()[1:]])


def _parts(*results):
    """How many values and rows there are need not be known beforehand."""
    return [[*map(_hidden, (x.flat_values, *x.nested_row_splits))] if isinstance(x, Ragged) else x for x in results]


def _rows():
    return tf.ragged.constant([[3.0, 1, 4], [], [5, 9], [2]])


def _nested():
    return tf.ragged.constant([[[1, 2], [3]], [], [[4], [], [5, 6, 7]]])


def making():
    values, padded = [1, 2, 3], [[1, 0, 2, 0], [0, 0, 0, 0]]
    return _parts(
        _nested(),
        tf.ragged.constant([[[1, 2]], []], ragged_rank=1),
        Ragged.from_row_lengths(values, [2, 0, 1]),
        Ragged.from_value_rowids(values, [0, 2, 2], 4),
        Ragged.from_row_starts(values, [0, 1]),
        Ragged.from_row_limits(values, [1, 3]),
        Ragged.from_nested_row_lengths(values, [[1, 1], [2, 1]]),
        Ragged.from_tensor(padded, padding=0),
        Ragged.from_tensor(padded, lengths=[9, 1]),
        Ragged.from_tensor([padded], ragged_rank=2),
        Ragged.from_sparse(_rows().to_sparse()),
        tf.ragged.range([2, 0], [5, 1]),
        tf.strings.split(["a b", "", "c"], result_type="RaggedTensor"),
    )


def telling():
    x = _nested()
    return _parts(x.to_tensor(-1), x.bounding_shape(), x.row_lengths(2), x.value_rowids(), x.nrows(), x.shape.ndims)


def indexing():
    x, y = _rows(), _nested()
    return _parts(x[-2], x[0, 1], x[1:], x[:, :2], x[:, -2:], y[2], y[:, 1:, :1], tf.gather(x, [2, 0]))


def arithmetic():
    x, words = _rows(), tf.ragged.constant([[0, 2], [1]])
    table = tf.constant(np.arange(6.0).reshape(3, 2))
    return _parts(2 - x * x, x / [[1.0], [2], [3], [4]], x > 2, tf.exp(x), tf.maximum(x, 3.0), tf.gather(table, words))


def reductions():
    x, y = _rows(), _nested()
    means = tf.reduce_mean(x, 1)
    return _parts(means, tf.reduce_sum(x, 0), tf.reduce_max(y), tf.reduce_sum(y, 1), tf.reduce_prod(y, -1))


def joining_and_masking():
    x, y = _rows(), _nested()
    joins = tf.concat([x, x[1:]], 0), tf.concat([x, tf.ones([4, 1]), x], 1), tf.concat([y, y], 2)
    return _parts(*joins, tf.ragged.boolean_mask(x, x > 2), tf.ragged.stack([x, x[2:]]))


def feeding_and_fetching():
    x = tf.ragged.placeholder(tf.float32, 1, [])
    loss = tf.reduce_sum(tf.reduce_max(x * x, 1))
    with tf.Session() as session:
        feed = {x: tf.ragged.constant_value([[1.0, 3], [2]])}
        doubled, gradient = session.run([x + x, tf.convert_to_tensor(tf.gradients(loss, x.values)[0])], feed)
    return doubled.to_list(), gradient


def in_a_dataset():
    batches = tf.data.Dataset.from_tensor_slices(_nested()).map(lambda x: x + 1).batch(3)
    return _parts(tf.data.experimental.get_single_element(batches))


def refuses_rows_that_miss_values():
    return Ragged.from_row_lengths([1, 2, 3], tf.placeholder_with_default([1, 1], [None])).row_splits


def tiles_and_new_axes():
    tiles = tf.tile(_rows(), [2, 3]), tf.tile(_rows(), [1, 0]), tf.tile(_nested(), [2, 2, 3])
    return _parts(*tiles, *(tf.expand_dims(x, axis) for x in (_rows(), _nested()) for axis in (0, 1, 2, -1)))
