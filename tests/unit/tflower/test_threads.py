"""Eight threads on one model or session."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tflower
import tflower.v1 as tf

THREADS = 8
TURNS = 500


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def together(work):
    """`work(number)` on each thread, all starting at once."""
    barrier = threading.Barrier(THREADS)

    def run(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def started_session():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def repeated(make_value):
    """The values of `TURNS` turns of a native loop, which leaves no pause for the threads to take turns in."""
    return tf.map_fn(lambda _: make_value(), tf.range(TURNS, dtype=tf.int64), tf.int64)


@pytest.mark.parametrize("caller", ["model", "session"])
def test_each_thread_gets_its_own_answers_while_versions_are_compiled(caller, graph, tmp_path):
    weights = np.random.default_rng(0).integers(-3, 4, (96, 96)).astype(np.float32)
    x = tf.placeholder(tf.float32, [None, 96], name="x")
    doubled = tf.py_func(lambda values: values * 2, [tf.matmul(x, weights)], tf.float32)
    y = tf.add(tf.reshape(doubled, [-1, 96]), x, name="y")
    label = tf.as_string(tf.shape(x)[0], name="label")
    if caller == "model":
        tf.train.write_graph(graph.as_graph_def(), str(tmp_path), "net.pb", as_text=False)
        token = doubled.op.get_attr("token").decode()
        call = tflower.load(tmp_path / "net.pb", ["x"], ["y", "label"], py_funcs={token: lambda values: values * 2})
    else:
        call = tf.Session().make_callable([y, label], [x])

    def work(number):
        random = np.random.default_rng(number)
        fed = [random.integers(-9, 9, (random.integers(1, 200), 96)).astype(np.float32) for _ in range(8)]
        for values, (result, text) in zip(fed, [call(values) for values in fed]):
            np.testing.assert_array_equal(result, values @ weights * 2 + values)
            assert np.asarray(text).item() == b"%d" % len(values)

    together(work)


def test_a_failure_stays_with_its_own_call():
    take = tflower.jit(lambda index: tf.gather(np.arange(4), index))

    def work(number):
        for _ in range(100):
            if number < 4:
                assert take(np.int64(number)) == number
            else:
                with pytest.raises(tflower.errors.InvalidArgumentError, match=f"index {number} is not in"):
                    take(np.int64(number))

    together(work)


@pytest.mark.parametrize("seed", [None, 5])
def test_no_two_calls_get_the_same_random_numbers(seed):
    draws, session = repeated(lambda: tf.random_uniform([], 0, 2**62, tf.int64, seed=seed)), tf.Session()
    drawn = np.ravel(together(lambda _: [session.run(draws) for _ in range(10)]))
    assert len(np.unique(drawn)) == drawn.size
    if seed:
        alone = tf.Session()
        assert set(drawn) == set(np.ravel([alone.run(draws) for _ in range(10 * THREADS)]))


UPDATES = {
    "assign_add": lambda v: tf.assign_add(v, [1.0, 0.0]),
    "scatter_add": lambda v: tf.scatter_add(v, [0], [1.0]),
    "scatter_nd_add": lambda v: tf.scatter_nd_add(v, [[0]], [1.0]),
    "dense optimizer": lambda v: tf.train.GradientDescentOptimizer(1.0).apply_gradients([(tf.constant([-1.0, 0]), v)]),
}


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_no_update_of_a_variable_is_lost(update):
    variable = tf.Variable([0.0, 0.0])

    def turn():
        with tf.control_dependencies([update(variable)]):
            return tf.identity(np.int64(0))

    updates, session = repeated(turn), started_session()
    together(lambda _: [session.run(updates) for _ in range(10)])
    assert session.run(variable).tolist() == [THREADS * 10 * TURNS, 0]


def test_a_counter_gives_each_number_once_and_survives_its_failures():
    counter = tf.Variable(np.int64(0))
    counts, session = repeated(lambda: tf.count_up_to(counter, THREADS * 10 * TURNS)), started_session()
    counted = np.ravel(together(lambda _: [session.run(counts) for _ in range(10)]))
    np.testing.assert_array_equal(np.sort(counted), np.arange(counted.size))

    def fail(_):
        with pytest.raises(tflower.errors.OutOfRangeError):
            session.run(counts)

    together(fail)


def test_strings_in_variables_outlast_the_strings_that_are_let_go():
    text = tf.placeholder(tf.string, [])
    variables = [tf.Variable("") for _ in range(THREADS)]
    writes = [tf.assign(variable, text).op for variable in variables]
    early = tf.Variable("")
    session = started_session()
    session.run(tf.assign(early, text), {text: b"written once"})

    def work(number):
        for turn in range(30):
            value = b"%d %d" % (number, turn) * 6000
            session.run(writes[number], {text: value})
            assert session.run(variables[number]) == value

    together(work)
    work(0)
    assert session.run(early) == b"written once"
