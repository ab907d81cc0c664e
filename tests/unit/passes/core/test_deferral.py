"""What follows a callback of unknown rank is compiled as one function, and keeps its meaning."""

import numpy as np
import pytest
from libraries import saved_graph

import tflower
import tflower.v1 as tf
from tflower.driver import loading


@pytest.fixture
def programs(monkeypatch):
    found, load = [], loading.Compiled.load
    monkeypatch.setattr(loading.Compiled, "load", lambda self, state: found.append(self) or load(self, state))
    return found


def unranked(x):
    return tf.py_func(lambda a: a, [x], x.dtype)


def train(through, steps=2):
    with tf.Graph().as_default(), tf.Session() as session:
        x, weights = tf.placeholder(tf.float32, [2, 3]), [tf.Variable([0.1, 0.2, n / 4]) for n in range(4)]
        y = through(x)
        for weight in weights:
            y += tf.tanh(y * weight) - tf.reduce_mean(y, -1, keepdims=True)
        step = tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(y * y))
        session.run(tf.global_variables_initializer())
        return [session.run([step, y, weights[0]], {x: np.eye(2, 3)})[1:] for _ in range(steps)][-1]


def test_a_training_step_is_one_more_program(programs):
    expected = train(tf.identity)
    del programs[:]
    for got, wanted in zip(train(unranked), expected):
        np.testing.assert_allclose(got, wanted, 1e-5)
    assert len(programs) == 3


def test_a_long_chain_of_callbacks_does_not_nest():
    with tf.Graph().as_default(), tf.Session() as session:
        y = tf.constant([[1, 2]])
        for _ in range(3):
            y = tf.transpose(unranked(y)) + 1
        assert session.run(y).tolist() == [[4], [5]]
        (executable,) = session._executables.values()
        assert [site.token for site in executable.latest.description.callbacks].count("host:Deferred") == 3


def test_a_variable_that_deferred_ops_change_is_no_constant(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        x, total = tf.placeholder(tf.float32, [2], "x"), tf.Variable(1.0, use_resource=True)
        before = total.read_value() * x
        with tf.control_dependencies([total.assign_add(tf.reduce_sum(tf.transpose(unranked(before))))]):
            tf.identity(before, "y")
        session.run(total.initializer)
        saved = tf.train.Saver().save(session, str(tmp_path / "model"))
        tokens = {op.get_attr("token").decode() for op in session.graph.get_operations() if op.type == "PyFunc"}
    model = tflower.load(saved + ".meta", ["x"], ["y"], py_funcs=dict.fromkeys(tokens, np.copy))
    assert [model([1, 2]).tolist() for _ in range(2)] == [[1, 2], [4, 8]]


def test_the_deferred_function_comes_back_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFLOWER_CACHE_DIR", str(tmp_path / "cache"))
    with saved_graph(tmp_path / "net.pb"):
        y = unranked(tf.placeholder(tf.float32, [1, 2]))
        token = y.op.get_attr("token").decode()
        tf.transpose(y) * 2
    for _ in range(2):
        assert tflower.load(tmp_path / "net.pb", py_funcs={token: np.copy})([[1, 2]]).tolist() == [[2], [4]]
        monkeypatch.setattr(loading, "object_files", None)
