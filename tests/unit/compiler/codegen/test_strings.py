"""The primitives on strings, and the life of their bytes."""

import numpy as np
import pytest
from engines import run

import tflower.v1 as tf
from tflower.compiler import core
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Type, Value
from tflower.runtime import dtypes

WORDS = np.array([b"", b"a", b"\xff\x00", b"abcdefgh", b"abcdefghi", b"abcdefghij\x00", b"abcdefgh"], object)
PLACES = np.array([-(2**63), -9, -7, -1, 0, 1, 2, 7, 8, 9, 2**63 - 1])


def check(function, *arrays):
    body = Block([Value(Type(dtypes.as_dtype(x.dtype), x.shape)) for x in arrays])
    with building(body):
        body.results = list(function(*body.params))
    return run(Module({ENTRY: Function(ENTRY, body)}), *arrays, dynamic=None)


@pytest.mark.parametrize("dtype", [dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64], ids=str)
def test_a_word_has_zeros_where_it_leaves_the_string(dtype):
    (words,) = check(lambda s, at: [core.string_word(s, at, dtype)], WORDS[:, None], PLACES)
    assert words[1].tolist()[3:6] == [(97 << 8) % 256**dtype.size, 97, 0]


def test_a_substring_is_clamped():
    (parts,) = check(lambda *x: [core.substring(*x)], WORDS[:, None, None], PLACES[:, None], PLACES)
    assert parts[3, 5, 6] == b"bc" and parts[3, 0, -1] == b"abcdefgh"


def test_strings_compare_as_unsigned_bytes():
    (order,) = check(lambda a, b: [core.string_compare(a, b)], WORDS[:, None], WORDS)
    assert order[3].tolist() == [1, 1, -1, 0, -1, -1, 0]


def test_bytes_go_to_one_string_and_back():
    def function(words, numbers):
        joined, raw = core.to_string(words), core.to_string(numbers + 1)
        sizes = [core.reduce(core.string_size(words), "sum") + 2]
        return joined, raw, core.from_string(joined, sizes), core.from_string(raw, [1], dtypes.int32)

    joined, raw, padded, first = check(function, WORDS[:3], np.int16([0, 1, 2]))
    assert (joined.item(), raw.item()) == (b"a\xff\0", b"\1\0\2\0\3\0")
    assert (padded.tolist(), first.tolist()) == ([97, 255, 0, 0, 0], [0x20001])


def test_a_string_that_a_loop_made_survives_changes_to_its_bytes():
    def function(start):
        def step(i, buffer, made):
            buffer = core.update(buffer, core.expand_dims(core.convert(i, dtypes.uint8), 0), [0])
            return buffer, core.update(made, core.expand_dims(core.to_string(buffer), 0), [i])

        return core.for_loop(40, step, [start, core.zeros([40], dtypes.string)])[1:]

    assert [text[0] for text in check(function, np.zeros(1000, np.uint8))[0]] == list(range(40))


def test_a_string_op_can_follow_a_product():
    def function(a, words):
        return [core.string_word(core.broadcast(words, [7, 7]), core.dot(a, a))]

    assert check(function, np.eye(7, dtype=np.int64), WORDS)[0][3].tolist() == [0, 97, 255, 98, 97, 97, 97]


def test_strings_outlive_their_feed_in_a_variable_and_its_next_value_in_a_run():
    with tf.Graph().as_default(), tf.Session() as session:
        fed, held = tf.placeholder(tf.string, [2]), tf.Variable([b"", b""], use_resource=True)
        session.run(held.assign(fed), {fed: [b"first" * 50, b"second"]})
        old = held.read_value()
        with tf.control_dependencies([old]):
            changes = [held.assign(tf.py_func(lambda x: x[::-1], [fed], tf.string)) for _ in range(3)]
        with tf.control_dependencies(changes):
            kept = tf.identity(old)
        assert session.run(kept, {fed: [b"x" * 250, b"y" * 6]}).tolist() == [b"first" * 50, b"second"]
        assert session.run(held).tolist() == [b"y" * 6, b"x" * 250]
