"""The expected numbers and names are TensorFlow's."""

import numpy as np
import pytest

import tflower.v1 as tf

pytestmark = pytest.mark.usefixtures("sess")
OPTIMIZERS = {
    "Adam": (lambda: tf.train.AdamOptimizer(0.1), ["m", "v"]),
    "Momentum": (lambda: tf.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True), ["momentum"]),
    "RMSProp": (lambda: tf.train.RMSPropOptimizer(0.1, momentum=0.5, centered=True), ["mg", "momentum", "rms"]),
    "Adagrad": (lambda: tf.train.AdagradOptimizer(0.1), ["accumulator"]),
    "Adadelta": (lambda: tf.train.AdadeltaOptimizer(1.0, epsilon=0.01), ["accum", "accum_update"]),
    "Ftrl": (lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.1), ["accum", "linear"]),
    "GradientDescent": (lambda: tf.train.GradientDescentOptimizer(0.1), []),
}
AFTER_THREE_STEPS = {
    "Adam": 1.200904,
    "Momentum": -0.1625279,
    "RMSProp": 0.6895303,
    "Adagrad": 1.278162,
    "Adadelta": 0.4297307,
    "Ftrl": 1.124879,
    "GradientDescent": 0.768,
}


@pytest.mark.parametrize("use_resource", [False, True])
def test_three_steps_of_each_optimizer(sess, use_resource):
    weights, steps = {}, []
    for name, (make, slots) in OPTIMIZERS.items():
        optimizer, w = make(), tf.Variable(1.5, name=name, use_resource=use_resource)
        steps.append(optimizer.minimize(w * w, var_list=[w]))
        weights[name] = w
        assert optimizer.get_slot_names() == slots
    sess.run(tf.global_variables_initializer())
    for _ in range(3):
        sess.run(steps)
    assert sess.run(weights) == pytest.approx(AFTER_THREE_STEPS, rel=1e-5)


def test_slots_have_the_names_that_checkpoints_know():
    with tf.variable_scope("s"):
        w = tf.get_variable("w", [2])
    step = tf.train.AdamOptimizer().minimize(w * w, tf.train.get_or_create_global_step())
    names = ["s/w", "global_step", "beta1_power", "beta2_power", "s/w/Adam", "s/w/Adam_1"]
    assert ([v.op.name for v in tf.global_variables()], step.name) == (names, "Adam")
    with pytest.raises(ValueError, match="No gradients provided"):
        tf.train.AdamOptimizer().minimize(tf.constant(1.0))


def test_every_gradient_is_taken_before_any_update_and_constraints_after(sess):
    a, b = tf.Variable(2.0), tf.Variable(3.0, constraint=lambda x: tf.maximum(x, 2.5))
    step = tf.train.GradientDescentOptimizer(1.0).minimize(a * b, tf.train.get_or_create_global_step())
    sess.run(tf.global_variables_initializer())
    sess.run(step)
    assert sess.run(tf.global_variables()) == [-1, 2.5, 1]


def test_schedules(sess):
    rates = [
        tf.train.exponential_decay(1.0, 25, 10, 0.5, staircase=True),
        tf.train.inverse_time_decay(1.0, 30, 10, 1.0),
        tf.train.polynomial_decay(1.0, 15, 10, 0.0, cycle=True),
        tf.train.cosine_decay(0.5, 10, 20),
        tf.train.piecewise_constant(10, [5, 10], [1.0, 0.25, 0.1]),
    ]
    assert sess.run(rates) == pytest.approx([0.25] * 5)


def test_moving_averages_of_a_tensor(sess):
    x = tf.constant(8.0)
    plain, debiased = (tf.train.ExponentialMovingAverage(0.5, zero_debias=flag) for flag in (False, True))
    updates = [average.apply([x]) for average in (plain, debiased)]
    sess.run(tf.global_variables_initializer())
    for _ in range(2):
        sess.run(updates)
    assert sess.run([plain.average(x), debiased.average(x)]) == [6, 8]


@pytest.fixture
def saved(sess, tmp_path):
    """Three checkpoints, of which two are kept."""
    w, words = tf.Variable([1.0, 2.0], name="w"), tf.Variable("text", False, name="words", use_resource=True)
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, -1, name="table")
    tf.add_to_collection("doubling", w.assign(w * 2))
    saver = tf.train.Saver(max_to_keep=2)
    sess.run([w.initializer, words.initializer, table.insert(["key"], [5])])
    for step in range(3):
        sess.run(tf.get_collection("doubling"))
        saver.save(sess, tmp_path / "model", step)
    return tf.train.latest_checkpoint(tmp_path)


def test_a_meta_graph_and_its_checkpoint_go_on_where_they_stopped(saved, tmp_path):
    assert sorted(path.name for path in tmp_path.glob("*.index")) == ["model-1.index", "model-2.index"]
    assert tf.train.list_variables(tmp_path) == [("table-keys", [1]), ("table-values", [1]), ("w", [2]), ("words", [])]
    with tf.Graph().as_default() as graph, tf.Session() as sess:
        tf.train.import_meta_graph(f"{saved}.meta", import_scope="copy").restore(sess, saved)
        assert [v.name for v in tf.trainable_variables()] == ["copy/w:0"]
        found = tf.raw_ops.LookupTableFindV2(graph.get_tensor_by_name("copy/table:0"), "key", -1)
        doubled, words, value = sess.run([*tf.get_collection("doubling"), tf.global_variables()[1], found])
        assert (doubled.tolist(), words, value) == ([16, 32], b"text", 5)


def test_a_checkpoint_must_fit_and_can_initialise_other_names(saved):
    with tf.Graph().as_default(), tf.Session() as sess:
        short, whole, fitting = tf.Variable([0.0]), tf.Variable([0, 0]), tf.get_variable("new/w", [2])
        for variable, message in ((short, "shape"), (whole, "int32")):
            with pytest.raises(tf.errors.InvalidArgumentError, match=message):
                tf.train.Saver({"w": variable}).restore(sess, saved)
        with pytest.raises(tf.errors.NotFoundError, match="new/w"):
            tf.train.Saver([fitting]).restore(sess, saved)
        tf.train.init_from_checkpoint(saved, {"/": "new/"})
        sess.run(fitting.initializer)
        np.testing.assert_array_equal(sess.run(fitting), [8, 16])


def test_an_optimizer_of_ones_own_makes_slots_from_initializers(sess):
    class Scaled(tf.train.Optimizer):
        def _create_slots(self, var_list):
            for var in var_list:
                three = tf.constant_initializer(3)
                self._get_or_make_slot_with_initializer(var, three, var.shape, var.dtype.base_dtype, "gain", "Scaled")

        def _apply_dense(self, grad, var):
            return var.assign_sub(self._call_if_callable(lambda: 0.5) * self.get_slot(var, "gain") * grad)

    x = tf.Variable([1.0, 2.0])
    step = Scaled(False, "Scaled").minimize(tf.reduce_sum(x))
    sess.run(tf.global_variables_initializer())
    sess.run(step)
    assert sess.run(x).tolist() == [-0.5, 0.5]
