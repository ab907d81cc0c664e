import numpy as np
import pytest

import tflower.v1 as tf
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ops.state import optimizers
from tflower.driver.pipeline import Pipeline

SHAPES = [(2,), (37,), (2048,), (2049,), (3, 1), (70, 100), (2, 3, 5)]


def variables_and_step(optimizer, dtype=np.float32, **settings):
    rng = np.random.default_rng(0)
    held = [tf.Variable(rng.standard_normal(shape).astype(dtype), name="w", **settings) for shape in SHAPES]
    return held, optimizer.apply_gradients((tf.sin(x), x) for x in held)


def trained(optimizer, dtype, use_resource):
    with tf.Graph().as_default(), tf.Session() as session:
        _, step = variables_and_step(optimizer(0.1), dtype, use_resource=use_resource)
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            session.run(step)
        return session.run(tf.global_variables())


def test_the_updates_of_one_rank_share_a_function():
    with tf.Graph().as_default() as graph:
        _, step = variables_and_step(tf.train.AdamOptimizer())
        module = Pipeline().to_core(Pipeline().optimize(to_module(graph, [], [], [step])))
    assert len(module.functions) == 1 + 3
    assert "sqrt" not in {op.kind.name for op in module.entry.body.walk()}


@pytest.mark.parametrize(
    ("optimizer", "dtype", "use_resource"),
    [
        (tf.train.AdamOptimizer, np.float32, False),
        (tf.train.AdamOptimizer, np.float16, True),
        (tf.train.RMSPropOptimizer, np.float64, True),
        (tf.train.GradientDescentOptimizer, np.float32, False),
    ],
)
def test_a_shared_update_gives_the_bits_of_one_in_line(monkeypatch, optimizer, dtype, use_resource):
    shared = trained(optimizer, dtype, use_resource)
    monkeypatch.setattr(optimizers, "_LARGEST_SHARED", 0)
    monkeypatch.setenv("TFLOWER_CACHE_DIR", "")
    for got, expected in zip(shared, trained(optimizer, dtype, use_resource), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_errors_name_the_slot_and_the_update():
    with tf.Graph().as_default(), tf.Session() as session:
        optimizer = tf.train.MomentumOptimizer(0.1, 0.9)
        held, step = variables_and_step(optimizer, use_resource=False)
        slot = optimizer.get_slot(held[1], "momentum")
        session.run([x.initializer for x in tf.global_variables() if x is not slot])
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value w_1/Momentum"):
            session.run(step)
        session.run(tf.assign(slot, tf.zeros([5]), validate_shape=False))
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"update_w_1/ApplyMomentum"):
            session.run(step)
