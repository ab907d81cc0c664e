import collections

import numpy as np
import pytest

import tflower.v1 as tf


def test_fetches_keep_their_structure_on_every_run(sess):
    Pair = collections.namedtuple("Pair", "a b")
    one, word = tf.constant(1, name="one"), tf.constant("w")
    for _ in range(2):
        assert sess.run([one, word]) == [1, b"w"]
        assert type(sess.run((one, word))) is tuple
        assert type(sess.run(Pair(one, word))) is Pair
        assert sess.run([(one, word), {"k": ["one", "one:0"]}]) == [(1, b"w"), {"k": [None, 1]}]
        assert (type(sess.run(one)), sess.run([one]), sess.run([])) == (np.int32, [1], [])


def test_feeds_are_converted_and_checked_on_every_run(sess):
    x, s = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.string)
    y = x + 1
    for value in ([[1, 2]], np.float32([[1, 2]]), np.int64([[1, 2]]), np.float32([[2, 1]])[:, ::-1]):
        assert sess.run(y, {x: value}).tolist() == [[2, 3]]
    assert sess.run([s, y], {(s, x): (["é"], [[0, 0]])})[0].tolist() == ["é".encode()]
    with pytest.raises(ValueError, match=r"Cannot feed value of shape \(1, 3\)"):
        sess.run(y, {x: np.zeros((1, 3), np.float32)})
    for feeds in ({x: y}, {"nowhere:0": 1}, {tf.placeholder(tf.int32): None}):
        with pytest.raises(TypeError):
            sess.run(y, feeds)


def test_sparse_tensors_are_fed_and_fetched_whole(sess):
    x = tf.SparseTensor(tf.placeholder(tf.int64), tf.placeholder(tf.int32), tf.placeholder(tf.int64))
    got = sess.run(tf.SparseTensor(x.indices, -x.values, x.dense_shape), {x: tf.SparseTensorValue([[1]], [7], [3])})
    assert (got.indices.tolist(), got.values.tolist(), got.dense_shape.tolist()) == ([[1]], [-7], [3])


def test_an_error_points_at_the_line_that_made_the_node(sess):
    x = tf.placeholder(tf.int32)
    quotient = tf.cond(x < 5, lambda: 10 // x, lambda: x)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_session\.py:\d+: quotient = ") as caught:
        sess.run(quotient, {x: 0})
    assert caught.value.op.type == caught.value.node_def.op == "FloorDiv"


def test_a_wrong_set_shape_is_an_error_of_the_run(sess):
    x = tf.placeholder(tf.float32)
    y = -x
    y.set_shape([1000])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\].*\[1000\]"):
        sess.run(y[999], {x: [1, 2]})


def test_callables_and_interactive_sessions():
    with tf.Graph().as_default():
        x = tf.placeholder(tf.int32)
        session = tf.InteractiveSession()
        triple = session.make_callable({"y": x * 3}, [x])
        assert (triple(2), x.eval({x: 4})) == ({"y": 6}, 4)
        session.close()
        assert tf.get_default_session() is None
        with pytest.raises(RuntimeError, match="closed Session"):
            triple(2)


def test_subscribing_outdates_compiled_code(sess):
    seen, x = [], tf.constant(3)
    y = x + 1
    assert sess.run(y) == 4
    for tag in "ab":
        tf.subscribe(x, lambda tensor, tag=tag: tf.py_func(lambda _: seen.append(tag), [tensor], []))
    assert (sess.run(y), seen) == (4, ["a", "b"])


def test_importing_maps_inputs_and_checks_them(sess):
    with tf.Graph().as_default() as source:
        tf.identity(tf.while_loop(lambda i: i < 9, lambda i: i * 2, [tf.placeholder(tf.int32, [], "x")]), "y")
    definition = source.as_graph_def()
    results = [tf.import_graph_def(definition, {"x": start}, ["y:0"])[0] for start in (1, 3)]
    assert ([y.name for y in results], sess.run(results)) == (["import/y:0", "import_1/y:0"], [16, 12])
    for keywords in ({"input_map": {"z:0": 1}}, {"input_map": {"x:0": 1.0}}, {"return_elements": ["y:1"]}):
        with pytest.raises(ValueError):
            tf.import_graph_def(definition, **keywords)


def test_the_registry_calls_by_token():
    registry = tf.script_ops.FuncRegistry()
    token = registry.insert(lambda x: (x + 1, "a"))
    assert ([x.tolist() for x in registry(token, [1])], registry.size()) == ([2, b"a"], 1)
    registry.remove(token)
    with pytest.raises(ValueError, match=token):
        registry(token, [1])


class OldStyleTest(tf.test.TestCase):
    def test_sessions_and_assertions(self):
        x = tf.constant([1.0, 2.0])
        with self.test_session() as first, self.cached_session() as second:
            self.assertIs(first, second)
            self.assertAllClose({"x": [2, 4 + 1e-7]}, {"x": x * 2})
            self.assertAllEqual(["a"], tf.constant(["a"]))
            self.assertAllInRange(x, 1, 2)
            with self.assertRaisesOpError("must feed"):
                tf.placeholder(tf.int32).eval()
        for check, *arguments in [
            (self.assertAllClose, [1, 2.1], x),
            (self.assertAllEqual, 1, [1, 1]),
            (self.assertAllEqual, [[1], [2, 3]], [[1], [2, 4]]),
            (self.assertNotAllClose, x, x),
            (self.assertAllGreater, x, 1),
            (self.assertAllInSet, x, {1}),
        ]:
            self.assertRaises(AssertionError, check, *arguments)
