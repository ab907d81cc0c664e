"""Tensors of over 2^31 elements. They take several GiB, so they belong to the long tests."""

import os

import numpy as np
import pytest

import tflower
import tflower.v1 as tf

pytestmark = pytest.mark.skipif("TFLOWER_FUZZ_COUNT" not in os.environ, reason="a long test")

ROWS, COLUMNS = 2**15 + 3, 2**16
SIZE = ROWS * COLUMNS
MARKS = {5: 1, 2**31 - 1: 2, 2**31: 3, SIZE - 2: 4}
"""All else is zero, so the input's pages are mostly never made."""
PLACES = np.array(list(MARKS))


def mirrored(place):
    return SIZE - 1 - place


def transposed(place):
    return place % COLUMNS * ROWS + place // COLUMNS


def flat(x):
    return tf.reshape(x, [-1])


# A function of a matrix, with the elements of its flattened result that are not zero.
CASES = {
    "elementwise": (lambda x: x + x, {place: 2 * mark for place, mark in MARKS.items()}),
    "reverse": (lambda x: tf.reverse(flat(x), [0]), {mirrored(place): mark for place, mark in MARKS.items()}),
    "transpose": (tf.transpose, {transposed(place): mark for place, mark in MARKS.items()}),
    "pad": (lambda x: tf.pad(x, [[1, 0], [0, 0]]), {place + COLUMNS: mark for place, mark in MARKS.items()}),
    "concat": (lambda x: tf.concat([flat(x), flat(x)[:6]], 0), MARKS | {SIZE + 5: 1}),
    "slice": (lambda x: x[-3:] + x[-3:], {0: 6, 3 * COLUMNS - 2: 8}),
    "gather": (lambda x: tf.gather(flat(x), PLACES), dict(enumerate(MARKS.values()))),
    "scatter": (lambda x: tf.tensor_scatter_nd_update(flat(x), [[np.int64(SIZE - 1)]], [9]), MARKS | {SIZE - 1: 9}),
    "sum": (tf.reduce_sum, {0: 10}),
    "rows": (lambda x: tf.reduce_max(x, 1), {place // COLUMNS: mark for place, mark in MARKS.items()}),
    "columns": (lambda x: tf.reduce_max(x, 0), {place % COLUMNS: mark for place, mark in MARKS.items()}),
    "argmax": (lambda x: tf.argmax(flat(x)), {0: SIZE - 2}),
    "size": (lambda x: tf.size(x, out_type=tf.int64), {0: SIZE}),
}


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
def test_indices_do_not_wrap(is_dynamic):
    x = np.zeros((ROWS, COLUMNS), np.int8)
    x.reshape(-1)[PLACES] = list(MARKS.values())
    for name, (function, expected) in CASES.items():
        compiled = tflower.jit(function)
        for size in (4, 5) if is_dynamic and name not in ("gather", "scatter") else ():
            compiled(np.zeros((size, size), np.int8))  # From the third shape on, sizes are left to run time.
        result = np.reshape(compiled(x), -1)
        assert {place: result[place] for place in expected} == expected, name
        assert np.count_nonzero(result) == len(expected), name
        del result
