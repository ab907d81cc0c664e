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


def test_text_falls_into_characters_and_is_joined_again(sess):
    lines = [["né", ""], ["仙台", "a"]]
    characters = tf.strings.unicode_split(lines, "UTF-8")
    points = tf.strings.unicode_decode(lines, "UTF-8")
    joined = [tf.strings.reduce_join(characters, -1), tf.strings.unicode_encode(points, "UTF-8")]
    characters, points, joined = sess.run([characters, points, joined])
    assert characters.to_list() == [[[c.encode() for c in line] for line in pair] for pair in lines]
    assert points.to_list() == [[list(map(ord, line)) for line in pair] for pair in lines]
    assert [x.to_list() for x in joined] == [[[line.encode() for line in pair] for pair in lines]] * 2


def test_a_table_looks_ragged_ngrams_up(sess):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["to be", "not to"], [1, 2]), 0)
    pairs = tf.strings.ngrams(tf.strings.split(["to be", "or not to", ""], result_type="RaggedTensor"), 2)
    sess.run(tf.tables_initializer())
    assert sess.run(table.lookup(pairs)).to_list() == [[1], [0, 2], []]


def test_the_mean_of_integers_is_not_rounded(sess):
    assert sess.run(tf.reduce_mean(tf.ragged.constant([[1], [], [2]]))) == 1.5


def test_where_chooses_among_ragged_values(sess):
    x = tf.ragged.constant(ROWS)
    chosen, count = sess.run([tf.where_v2(x > 2, x, 0), tf.size(x)])
    assert (chosen.to_list(), count) == ([[3, 0, 4, 0], [], [5, 9], [0]], 7)


def test_tiles_and_new_axes(sess):
    x = tf.ragged.constant(ROWS)
    tiled, expanded = sess.run([tf.tile(x, [2, 3]), tf.expand_dims(x, 1)])
    assert tiled.to_list() == [row * 3 for row in ROWS] * 2
    assert expanded.to_list() == [[row] for row in ROWS]


def test_map_fn_takes_and_gives_rows_of_any_length(sess):
    x, spec = tf.ragged.constant(ROWS), tf.RaggedTensorSpec([None], tf.int32, 0)
    assert sess.run(tf.map_fn(tf.reduce_sum, x, tf.int32)).tolist() == list(map(sum, ROWS))
    assert sess.run(tf.map_fn(lambda row: row[1:], x)).to_list() == [row[1:] for row in ROWS]
    assert sess.run(tf.map_fn(tf.range, tf.constant([2, 0, 1]), spec)).to_list() == [[0, 1], [], [0]]
    nested = tf.ragged.constant([ROWS, [[7]]])
    assert sess.run(tf.map_fn(lambda rows: rows * 1, nested)).to_list() == [ROWS, [[7]]]
