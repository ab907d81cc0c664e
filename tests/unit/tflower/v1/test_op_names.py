"""The Python functions for array and math ops: their arguments old and new, their results, and their mistakes."""

import inspect

import engines
import numpy as np
import pytest

import tflower.v1 as tf
from tflower.compiler.frontend.translation.translate import to_module

X = np.float32(np.arange(24).reshape(2, 3, 4) * 7 % 11 - 5)
M, V = X[0], X[0, 0]

CALLS = {
    "concat, axis first": (lambda x: tf.concat(1, [x, x]), np.concatenate([X, X], 1)),
    "concat, by its old keyword": (lambda x: tf.concat(concat_dim=2, values=[x, x]), np.concatenate([X, X], 2)),
    "split, axis first": (lambda x: tf.split(2, 2, x)[1], X[..., 2:]),
    "split by sizes": (lambda x: tf.split(x, [1, -1], 1)[1], X[:, 1:]),
    "pack and unpack": (lambda x: tf.pack(tf.unpack(x, 2)[::-1]), X[::-1]),
    "reverse by flags": (lambda x: tf.reverse(x, [False, True, False]), X[:, ::-1]),
    "short arithmetic": (lambda x: tf.neg(tf.mul(tf.sub(x, 1), 2)), -(X - 1) * 2),
    "select": (lambda x: tf.select(x > 0, x, -x), abs(X)),
    "old reduction": (lambda x: tf.reduce_sum(x, reduction_indices=1, keep_dims=True), X.sum(1, keepdims=True)),
    "integer division": (lambda x: tf.div(tf.to_int32(x), 2), np.int32(X) // 2),
    "true division": (lambda x: tf.divide(tf.to_int32(x), 2), np.int32(X) / 2),
    "transpose": (tf.transpose, X.T),
    "batch_matmul": (lambda x: tf.batch_matmul(x, x, adj_y=True), X @ X.swapaxes(1, 2)),
    "tensordot": (lambda x: tf.tensordot(x, M, [[-1], [1]]), X @ M.T),
    "einsum of three": (lambda x: tf.einsum("bij,ij,j", x, M, V), np.einsum("bij,ij,j", X, M, V)),
    "boolean_mask": (lambda x: tf.boolean_mask(x, M > 0, axis=1), X[:, M > 0]),
    "sort": (lambda x: tf.sort(x, 1), np.sort(X, 1)),
    "argsort": (tf.argsort, np.int32(np.argsort(X, kind="stable"))),
    "repeat": (lambda x: tf.repeat(x, [2, 0, 1], 1), np.repeat(X, [2, 0, 1], 1)),
    "norm": (lambda x: tf.norm(x, np.inf, (1, 2)), np.linalg.norm(X, np.inf, (1, 2))),
    "large logsumexp": (lambda x: tf.reduce_logsumexp(x * 100, 2), np.logaddexp.reduce(X * 100, 2)),
    "clip_by_norm": (lambda x: tf.clip_by_norm(x, 2.0), X * 2 / np.linalg.norm(X)),
    "count_nonzero": (tf.count_nonzero, np.int64(np.count_nonzero(X))),
    "saturate_cast": (lambda x: tf.saturate_cast(x * 100, tf.uint8), np.uint8(np.clip(X * 100, 0, 255))),
    "sequence_mask": (lambda x: tf.sequence_mask(tf.shape(x)), np.arange(4) < np.array(X.shape)[:, None]),
    "meshgrid": (lambda x: tf.meshgrid(x[0, 0], x[0, :, 0])[1], np.meshgrid(V, M[:, 0])[1]),
    "linspace": (lambda x: tf.linspace(x, 1.0, 3, axis=-1), np.linspace(X, 1, 3, axis=-1, dtype=np.float32)),
    "padded rfft": (lambda x: tf.signal.rfft(x, [8]), np.complex64(np.fft.rfft(X, 8))),
    "frame": (lambda x: tf.signal.frame(x, 3, 1), np.stack([X[..., :3], X[..., 1:]], -2)),
    "sparse": (lambda x: tf.sparse.to_dense(tf.sparse.transpose(tf.sparse.from_dense(x))), X.T),
    "abs of sparse": (lambda x: tf.sparse.to_dense(tf.abs(tf.negative(tf.sparse.from_dense(x)))), abs(X)),
    "NumPy count of axes": (lambda x: tf.tensordot(x, M, np.int32(2)), np.tensordot(X, M)),
    "flags as floats": (lambda x: x * tf.constant([True, False] * 2, tf.float32), X * np.float32([1, 0, 1, 0])),
    "sets": (lambda x: tf.sets.intersection(tf.shape(x)[None], [[4, 9, 2]]).values, np.int32([2, 4])),
}


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.mark.parametrize("shape", [(None, 3, 4), None], ids=["ranked", "unranked"])
@pytest.mark.parametrize("name", CALLS)
def test_result(graph, name, shape):
    function, expected = CALLS[name]
    x = tf.placeholder(tf.float32, shape)
    y = function(x)
    assert y.shape.is_compatible_with(expected.shape)
    (got,) = engines.interpret(to_module(graph, [x], [y]), X)
    np.testing.assert_allclose(got, expected, 1e-6, 1e-5, strict=True)


def test_composites_keep_static_shapes():
    x = tf.placeholder(tf.float32, [None, 3, 4])
    assert tf.tensordot(x, M.T, 1).shape.as_list() == [None, 3, 3]
    assert tf.sort(x, 1).shape.as_list() == [None, 3, 4]
    assert tf.zeros([tf.shape(x)[0], 5]).shape.as_list() == [None, 5]
    assert tf.reduce_sum(tf.placeholder(tf.float32)).shape.as_list() == []


def test_settings_may_come_from_numpy_or_from_another_op():
    pooled = tf.nn.max_pool(X[None], 2, 1, "VALID")
    again = tf.nn.avg_pool(pooled, 1, 1, pooled.op.get_attr("padding"), pooled.op.get_attr("data_format"))
    assert tf.image.resize_images(again, np.int64([5, 6])).shape.as_list() == [1, 5, 6, 4]


def test_a_cast_keeps_slices_apart():
    slices = tf.cast(tf.IndexedSlices(M, [0, 5, 9]), tf.float64)
    assert (type(slices), slices.dtype) == (tf.IndexedSlices, tf.float64)


def test_nodes_have_tensorflows_names():
    nodes = [tf.add(V, V), tf.sub(V, V), tf.concat([V, V], 0), tf.to_int32(V), tf.zeros([2]), tf.zeros([2])]
    assert [(x.op.name, x.op.type) for x in nodes] == [
        ("Add", "AddV2"),
        ("Sub", "Sub"),
        ("concat", "ConcatV2"),
        ("ToInt32", "Cast"),
        ("zeros", "Const"),
        ("zeros_1", "Const"),
    ]


def test_a_generated_function_has_a_signature():
    assert str(inspect.signature(tf.cumsum)) == "(x, axis=0, exclusive=False, reverse=False, name=None)"
    assert tf.cumsum(reverse=True, x=V).op.get_attr("reverse") is True


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tf.reduce_sum(X, 0, reduction_indices=1), ValueError, "both 'axis' and 'reduction_indices'"),
        (lambda: tf.reshape(X), TypeError, "shape"),
        (lambda: tf.zeros([-1]), ValueError, "negative"),
        (lambda: tf.where(V > 0, V), ValueError, "both"),
        (lambda: tf.pad(V, [[1, 1]], "WRAP"), ValueError, "WRAP"),
        (lambda: tf.unstack(tf.placeholder(tf.int32, [None])), ValueError, "Cannot infer"),
        (lambda: tf.boolean_mask(M, [True]), ValueError, "incompatible"),
        (lambda: tf.assert_rank(M, 3), ValueError, "must have rank 3"),
        (lambda: tf.assert_less(2, 1, message="too big"), tf.errors.InvalidArgumentError, "too big Condition x < y"),
    ],
)
def test_mistake(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_an_assertion_on_fed_values_fails_when_it_runs():
    x = tf.placeholder(tf.int32)
    check = tf.assert_positive(x)
    with tf.Session() as session:
        session.run(check, {x: [1, 2]})
        with pytest.raises(tf.errors.InvalidArgumentError, match="x > 0 did not hold"):
            session.run(check, {x: [1, 0]})
