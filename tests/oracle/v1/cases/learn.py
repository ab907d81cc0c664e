"""`tf.contrib.learn` and the columns of `tf.contrib.layers`. An Estimator starts from tflower's first checkpoint."""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from inputs import fed, normal, with_gradients
from tensorflow.contrib import layers, learn
from tensorflow.contrib.learn.python.learn import learn_runner
from tensorflow.contrib.learn.python.learn.estimators import model_fn as model_fn_lib


def _features():
    tags = tf.SparseTensor([[0, 0], [0, 1], [2, 0], [3, 0], [3, 1]], ["a", "b", "z", "c", "b"], [4, 2])
    return {
        "age": fed(normal(4, 1)),
        "place": fed(normal(4, 2)),
        "job": fed([["cook"], ["smith"], [""], ["poet"]]),
        "tags": tags,
        "amounts": tf.SparseTensor(tags.indices, abs(normal(5)), [4, 2]),
        "floor": fed(np.array([[0], [7], [-1], [2]])),
        "weight": fed(abs(normal(4, 1, seed=1))),
    }


def _columns():
    age, place = layers.real_valued_column("age", normalizer=abs), layers.real_valued_column("place", 2)
    places, job = layers.bucketized_column(place, [-0.5, 0, 0, 1]), layers.sparse_column_with_hash_bucket("job", 7)
    tags = layers.sparse_column_with_keys("tags", ["a", "b", "c"], combiner="sqrtn")
    floor = layers.sparse_column_with_integerized_feature("floor", 4)
    crosses = [layers.crossed_column([tags, places, job], 11), layers.crossed_column([floor, tags], 13, hash_key=5)]
    wide = [job, age, places, tags, floor, *crosses, layers.crossed_column([crosses[1], job], 5)]
    return wide, [place, layers.one_hot_column(tags), age, layers.embedding_column(job, 3), places]


def columns():
    Path("tags").write_text("a\nb\nc\n")
    wide, deep = _columns()
    listed = layers.sparse_column_with_vocabulary_file("tags", "tags", 2, 3)
    weighted = layers.weighted_sparse_column(listed, "amounts")
    deep += [layers.embedding_column(weighted, 2), layers.embedding_column(wide[5], 2), layers.one_hot_column(wide[4])]
    inputs = layers.input_from_feature_columns(_features(), deep)
    sums = layers.weighted_sum_from_feature_columns(_features(), [*wide, weighted], 2)[0]
    return with_gradients(inputs, sums), sorted(layers.create_feature_spec_for_parsing(deep))


def _started(make, **inputs):
    if not os.path.exists("../start"):
        make("../start").fit(steps=1, **inputs)
    shutil.copytree("../start", "model")
    return make("model")


def _variables(estimator):
    return {name: estimator.get_variable_value(name) for name in estimator.get_variable_names()}


def _exercised(make, labels):
    def read():
        return _features(), tf.constant(labels)

    estimator = _started(make, input_fn=read).fit(input_fn=read, steps=4)
    return estimator.evaluate(input_fn=read, steps=1), list(estimator.predict(input_fn=read)), _variables(estimator)


def wide_and_deep():
    wide, deep = _columns()
    options = {"linear_feature_columns": wide[:6], "dnn_feature_columns": deep, "dnn_hidden_units": [3]}
    return _exercised(
        lambda x: learn.DNNLinearCombinedClassifier(x, weight_column_name="weight", **options), [[0], [1], [1], [0]]
    )


def linear_regressor():
    return _exercised(lambda x: learn.LinearRegressor(_columns()[0][:4], x, gradient_clip_norm=1.0), normal(4))


def deep_classifier_on_arrays():
    x, y = normal(7, 3).astype(float), np.arange(7) % 3
    inferred = learn.infer_real_valued_columns_from_input(x)
    estimator = _started(lambda folder: learn.DNNClassifier([4], inferred, folder, 3), x=x, y=y)
    estimator.fit(x, y, steps=5, batch_size=3)
    metrics = {"hits": learn.MetricSpec(tf.metrics.accuracy, "classes")}
    scores = estimator.evaluate(x, y, metrics=metrics), estimator.predict_proba(x, as_iterable=False)
    return scores, learn.SKCompat(estimator).predict(x, 4), _variables(estimator)


def experiment():
    def model(x, targets, mode, params):
        y = layers.linear(x, 1, weights_initializer=tf.ones_initializer())
        loss = tf.losses.mean_squared_error(targets, y)
        step = layers.optimize_loss(loss, tf.train.get_global_step(), params["rate"], "SGD")
        return model_fn_lib.ModelFnOps(mode, y, loss, step)

    def read():
        return tf.constant(normal(4, 2)), tf.constant(normal(4, 1))

    def make(config, hparams):
        estimator = learn.Estimator(model, config=config, params=hparams.values())
        metrics = {"error": learn.MetricSpec(tf.metrics.mean_absolute_error)}
        return learn.Experiment(estimator, read, read, metrics, train_steps=3, eval_steps=1)

    settings = {"run_config": learn.RunConfig(model_dir="model"), "hparams": tf.contrib.training.HParams(rate=0.1)}
    return learn_runner.run(make, **settings)


def recomputed():
    @layers.recompute_grad
    def block(x):
        return tf.layers.dense(x, 2, tf.tanh, name="inner")

    with tf.variable_scope("block", use_resource=True):
        return with_gradients(block(fed(normal(3, 2))))


def refuses_predicting_unfitted():
    learn.LinearRegressor(_columns()[0], "model").predict(input_fn=_features)
