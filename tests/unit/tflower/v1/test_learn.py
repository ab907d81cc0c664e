"""`tf.contrib.learn` and its columns. tests/oracle/v1 compares results and variable names with TensorFlow 1.15."""

import numpy as np
import pytest

import tflower.v1 as tf

layers, learn = tf.contrib.layers, tf.contrib.learn


def test_columns_are_ordered_by_kind_before_name(sess):
    size, kind = layers.real_valued_column("a"), layers.sparse_column_with_integerized_feature("b", 2)
    columns = [size, layers.one_hot_column(kind), layers.bucketized_column(size, [0])]
    inputs = layers.input_from_feature_columns({"a": [-7.0], "b": [5]}, columns)
    assert sess.run(inputs).tolist() == [[1, 0, 0, 1, -7]]
    with pytest.raises(ValueError, match="Wrap the column b"):
        layers.input_from_feature_columns({"b": [5]}, [kind])


def test_a_repeated_id_has_one_row_of_gradient(sess):
    table, ids = tf.Variable(tf.ones([3, 1])), tf.SparseTensor([[0, 0], [1, 0]], np.array([2, 2]), [2, 1])
    gradients = tf.gradients(tf.nn.embedding_lookup_sparse(table, ids, None, combiner="sum"), table)
    sess.run(table.initializer)
    assert sess.run(tf.global_norm(gradients)) == 2


def test_a_canned_regressor_fits_arrays(tmp_path):
    x = np.linspace(-1, 1, 8)
    columns = learn.infer_real_valued_columns_from_input(x)
    regressor = learn.LinearRegressor(columns, tmp_path, optimizer=tf.train.GradientDescentOptimizer(0.5))
    with pytest.raises(learn.NotFittedError):
        regressor.predict(x)
    assert list(regressor.fit(x, 3 * x + 1, steps=30).predict(x, batch_size=3)) == pytest.approx(3 * x + 1, abs=1e-4)
    with pytest.raises(tf.errors.UnimplementedError, match="enable_centered_bias"):
        learn.LinearRegressor(columns, tmp_path, enable_centered_bias=True)


def test_an_experiment_evaluates_after_each_round(tmp_path):
    def model(features, labels):
        return features, tf.reduce_sum(features), tf.assign_add(tf.train.get_global_step(), 1)

    def read():
        return tf.ones([2]), None

    estimator = learn.Estimator(model, tmp_path)
    experiment = learn.Experiment(estimator, read, read, train_steps=4, eval_steps=1, train_steps_per_iteration=2)
    results, _ = learn.learn_runner.run(lambda folder: experiment, tmp_path, "continuous_train_and_eval")
    assert results == {"loss": 2, "global_step": 4}
    assert list(estimator.predict(input_fn=read)) == [1, 1]

    def endless():
        return tf.data.Dataset.from_tensors([2.0, 3.0]).repeat().make_one_shot_iterator().get_next()

    assert list(estimator.predict(input_fn=endless)) == [2, 3]
    arrays = tf.estimator.inputs.numpy_input_fn(np.float32([4, 5, 6]), batch_size=2, shuffle=False)
    assert list(estimator.predict(input_fn=arrays)) == [4, 5, 6]


def test_steps_of_two_overshoot_as_in_tensorflow(tmp_path):
    def model(features, labels):
        return features, features, tf.assign_add(tf.train.get_global_step(), 2)

    estimator = learn.Estimator(model, tmp_path).fit(input_fn=lambda: (tf.ones([]), None), steps=4)
    assert estimator.get_variable_value("global_step") == 6
