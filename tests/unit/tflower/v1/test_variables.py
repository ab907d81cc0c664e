import numpy as np
import pytest

import tflower.v1 as tf

pytestmark = pytest.mark.usefixtures("sess")
both_kinds = pytest.mark.parametrize("use_resource", [False, True])


@both_kinds
def test_changes_last_from_run_to_run(sess, use_resource):
    v = tf.Variable([[0, 1], [2, 3]], name="grid", use_resource=use_resource)
    with pytest.raises(tf.errors.FailedPreconditionError, match="grid"):
        sess.run(v)
    sess.run(v.initializer)
    before = sess.run(tf.scatter_add(v, [0, 0], [[1, 1], [2, 2]]))
    assert sess.run(v[:, 1].assign([8, 9])).tolist() == [[3, 8], [2, 9]]
    assert before.tolist() == [[3, 4], [2, 3]]
    v.load([[5, 5], [5, 5]], sess)
    assert sess.run(v).tolist() == [[5, 5], [5, 5]]
    with pytest.raises(ValueError, match="incompatible"):
        v.assign([1])


@both_kinds
def test_a_variable_can_start_from_another(sess, use_resource):
    first = tf.Variable(tf.random_normal([3]), use_resource=use_resource)
    second = tf.Variable(first * 2, name="second")
    assert sess.run(tf.report_uninitialized_variables([second])).tolist() == [b"second"]
    sess.run(tf.global_variables_initializer())
    a, b = sess.run([first, second])
    np.testing.assert_array_equal(2 * a, b)


def test_an_assignment_that_does_not_validate_changes_the_shape(sess):
    v = tf.Variable([1])
    sess.run(v.initializer)
    assert sess.run(v).tolist() == [1]
    sess.run(tf.assign(v, [1, 2, 3], validate_shape=False))
    assert sess.run(v).tolist() == [1, 2, 3]


def test_an_initial_value_from_inside_a_loop_is_refused():
    with pytest.raises(ValueError, match="lambda"):
        tf.map_fn(lambda x: tf.Variable(x + 1), tf.zeros(2))


def test_default_scope_names_repeat_when_their_scope_is_entered_again():
    made = []
    for _ in range(2):
        with tf.variable_scope("net", reuse=tf.AUTO_REUSE, regularizer=tf.reduce_sum):
            for _ in range(2):
                with tf.variable_scope(None, "layer"):
                    made.append(tf.get_variable("w", [1]).name)
    assert made == ["net/layer/w:0", "net/layer_1/w:0"] * 2
    assert len(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)) == 2


def test_sharing_mistakes_are_named():
    tf.get_variable("w", [2])
    with pytest.raises(ValueError, match="w already exists"):
        tf.get_variable("w", [2])
    with pytest.raises(ValueError, match="fully defined"):
        tf.get_variable("shapeless")
    with tf.variable_scope("", reuse=True):
        for arguments, message in ((["b"], "b does not exist"), (["w", [3]], "shape"), (["w", [2], tf.int32], "int32")):
            with pytest.raises(ValueError, match=message):
                tf.get_variable(*arguments)


def test_custom_getters_nest_and_templates_share():
    def suffixed(suffix):
        return lambda getter, name, **options: getter(name + suffix, **options)

    with tf.variable_scope("a", custom_getter=suffixed("_x")), tf.variable_scope("b", custom_getter=suffixed("_y")):
        assert tf.get_variable("v", []).name == "a/b/v_y_x:0"
    first, second = (tf.make_template("t", lambda: tf.get_variable("k", [])) for _ in range(2))
    assert [v.name for v in (first(), first(), second())] == ["t/k:0", "t/k:0", "t_1/k:0"]


def test_initializers_have_their_scales(sess):
    he, orthogonal = sess.run([tf.initializers.he_normal(1)([3, 3, 8, 50]), tf.orthogonal_initializer(2.0)([2, 3])])
    assert he.std() == pytest.approx(np.sqrt(2 / 72), rel=0.05)
    np.testing.assert_allclose(orthogonal @ orthogonal.T, 4 * np.eye(2), atol=1e-5)


def test_a_vocabulary_is_read_from_a_file_and_hashes_what_it_lacks(sess, tmp_path):
    (tmp_path / "words").write_text("cat\ndog\n")
    columns = tf.string, tf.lookup.TextFileIndex.WHOLE_LINE, tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER
    table = tf.lookup.StaticVocabularyTable(tf.lookup.TextFileInitializer(str(tmp_path / "words"), *columns), 3)
    ids = table.lookup(tf.constant(["dog", "Hello", "TensorFlow"]))
    with pytest.raises(tf.errors.FailedPreconditionError, match="not initialized"):
        sess.run(ids)
    sess.run(tf.tables_initializer())
    assert sess.run(ids).tolist() == [1, 2, 4]


def test_examples_are_parsed_into_dense_and_sparse_features(sess):
    def example(*ids):
        return tf.train.Example(features={"feature": {"ids": {"int64_list": {"value": ids}}}}).SerializeToString()

    batch, default = [example(1, 2), example(3)], tf.FixedLenFeature([], tf.float32, 0.5)
    sparse = tf.parse_example(batch, {"ids": tf.VarLenFeature(tf.int64), "weight": default})
    padded = tf.parse_example(batch, {"ids": tf.FixedLenSequenceFeature([], tf.int64, True, -1)})
    sparse, padded = sess.run([sparse, padded])
    assert sparse["ids"].indices.tolist() == [[0, 0], [0, 1], [1, 0]]
    assert (sparse["weight"].tolist(), padded["ids"].tolist()) == ([0.5, 0.5], [[1, 2], [3, -1]])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"label .* required"):
        sess.run(tf.parse_single_example(batch[0], {"label": tf.FixedLenFeature([], tf.int64)}))


def test_a_scope_object_leaves_the_default_names_as_they_were(sess):
    def default_name():
        with tf.variable_scope(None, "layer") as scope:
            return scope.name

    with tf.variable_scope("outer") as outer:
        names = [default_name()]
        with tf.variable_scope(outer):
            names += [default_name(), default_name()]
        names.append(default_name())
    with tf.variable_scope("outer"):
        names.append(default_name())
    assert names == ["outer/layer", "outer/layer_1", "outer/layer_2", "outer/layer_1", "outer/layer"]


def test_uniform_initializers_take_tensors_and_scale_by_the_whole_variable(sess):
    bounded = tf.get_variable("bounded", [9], initializer=tf.random_uniform_initializer(tf.constant(2.0), 3.0))
    scaling, halves = tf.uniform_unit_scaling_initializer(seed=1), tf.fixed_size_partitioner(2)
    parts = tf.get_variable("parts", [12, 9], initializer=scaling, partitioner=halves)
    sess.run(tf.global_variables_initializer())
    assert sess.run(bounded).min() >= 2
    assert 0.45 < abs(sess.run(tf.convert_to_tensor(parts))).max() <= 0.5
