"""Kernels with an axis so short that it is written out, and others that shuffle lanes."""

import numpy as np
import pytest
from engines import run
from targets import runnable_targets

import tflower.v1 as tf
from tflower.compiler.frontend.translation.translate import to_module

FORMS = {
    "reversed": lambda x: x[..., ::-1],
    "planes to pixels": lambda x: tf.transpose(tf.reshape(x, [-1, 7 * 13]), [1, 0]),
    "stacked": lambda x: tf.stack([x[..., 1], x[..., 0] * x[..., 1], tf.ones_like(x[..., 0])], -1),
    "joined": lambda x: tf.concat([x[..., 1:2], x[..., 1::-1]], -1),
    "shared between planes": lambda x: tf.stack([x * x + 1, x * x - 1], 1),
    "truths": lambda x: tf.stack([x > 2, x < 2], -1),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "channels"), [("float32", 3), ("float32", 4), ("int64", 2), ("uint8", 3)])
def test_each_position_gets_its_own_element(form, dtype, channels):
    x = np.random.default_rng(0).integers(0, 9, (7, 13, channels)).astype(dtype)
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(dtype, [None, None, channels])
        module = to_module(graph, [fed], [FORMS[form](fed)], [])
    run(module, x, target=runnable_targets()[channels % len(runnable_targets())], rtol=1e-30)
    run(module, x, dynamic=True, rtol=1e-30)


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.cpu)
@pytest.mark.parametrize(("dtype", "shape"), [("float32", (531, 517)), ("float64", (19, 13)), ("int16", (37, 41))])
def test_a_transpose_in_squares_moves_every_element(dtype, shape, target):
    x = (np.arange(np.prod(shape)) % 30_000).reshape(shape).astype(dtype)
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(dtype, shape)
        module = to_module(graph, [fed], [tf.transpose(fed)], [])
    assert np.array_equal(run(module, x, target=target, rtol=1e-30)[0], x.T)
