"""Feature columns and Estimators. Every Estimator starts from the checkpoint that tflower's side wrote first."""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from inputs import fed, normal, with_gradients

fc = tf.feature_column
_DATA = {
    "age": normal(10) * 20 + 40,
    "place": normal(10, 2),
    "job": np.array(["cook", "smith", "", "poet", "cook"] * 2),
    "tags": np.array([["a", "b"], ["c", ""], ["", ""], ["b", "b"], ["z", "a"]] * 2),
    "floor": np.array([0, 3, -1, 9, 2, 1, 1, 0, 2, 3]),
    "weight": np.abs(normal(10, seed=1)),
}


def _columns():
    Path("tags").write_text("a\nb\nc\n")
    age = fc.numeric_column("age", normalizer_fn=lambda x: x / 50)
    ages, job = fc.bucketized_column(age, [0.5, 0.9]), fc.categorical_column_with_hash_bucket("job", 7)
    tags = fc.categorical_column_with_vocabulary_file("tags", "tags", num_oov_buckets=2)
    floor = fc.categorical_column_with_identity("floor", 4, default_value=0)
    place = fc.numeric_column("place", 2)
    wide = [ages, job, tags, floor, fc.crossed_column([ages, "job"], 11), fc.bucketized_column(place, [0]), age]
    return wide, [
        age,
        place,
        ages,
        fc.embedding_column(job, 3),
        fc.indicator_column(tags),
        fc.embedding_column(floor, 2),
    ]


def columns():
    features, (wide, deep) = {key: fed(x) for key, x in _DATA.items()}, _columns()
    features["amounts"] = tf.where(tf.equal(features["tags"], ""), tf.zeros([10, 2]), normal(10, 2))
    listed = fc.categorical_column_with_vocabulary_list("tags", ["b", "a", "c"])
    weighted = fc.weighted_categorical_column(listed, "amounts")
    jobs = fc.categorical_column_with_vocabulary_list("job", ["cook", "poet", "x"], default_value=2)
    more = [fc.embedding_column(weighted, 2, "sqrtn", max_norm=0.5), *fc.shared_embedding_columns([listed, jobs], 2)]
    outputs = fc.input_layer(features, deep + more), fc.linear_model(features, [*wide, weighted, deep[3]], 2)
    return with_gradients(*outputs), sorted(fc.make_parse_example_spec(wide + deep + more))


def _input(labels, epochs=1):
    return tf.estimator.inputs.numpy_input_fn(_DATA, labels, 4, epochs, shuffle=False)


def _exercised(make, labels, receiver=None):
    if not os.path.exists("../start"):
        make("../start").train(_input(labels), steps=1)
    shutil.copytree("../start", "model")
    estimator = make("model")
    metrics = estimator.train(_input(labels, None), steps=4).evaluate(_input(labels))
    results = [metrics, list(estimator.predict(_input(None)))[-1]]
    results.append({name: estimator.get_variable_value(name) for name in estimator.get_variable_names()})
    if receiver:
        os.rename(estimator.export_saved_model("exports", receiver), "served")
        with tf.Graph().as_default(), tf.Session() as session:
            own = tf.saved_model.load(session, ["serve"], "served").signature_def
            results.append({key: [sorted(x.inputs), sorted(x.outputs), x.method_name] for key, x in own.items()})
        example = tf.train.Example()
        example.features.feature["age"].float_list.value.append(30)
        example.features.feature["place"].float_list.value.extend([1, 2])
        example.features.feature["tags"].bytes_list.value.extend([b"c", b"q"])
        with tf.Graph().as_default(), tf.Session() as session:
            signature = tf.saved_model.load(session, ["serve"], "served").signature_def["predict"]
            feed = {signature.inputs["examples"].name: [example.SerializeToString()]}
            results.append(session.run({key: x.name for key, x in signature.outputs.items()}, feed))
    return results


def wide_and_deep():
    wide, deep = _columns()
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(fc.make_parse_example_spec(wide + deep))

    def make(folder):
        kind = tf.estimator.DNNLinearCombinedClassifier
        return kind(folder, wide, dnn_feature_columns=deep, dnn_hidden_units=[4, 3], weight_column="weight")

    return _exercised(make, np.arange(10) % 2, receiver)


def deep_classifier():
    deep, names = _columns()[1][:2], ["x", "y", "z"]
    return _exercised(
        lambda folder: tf.estimator.DNNClassifier([4], deep, folder, 3, label_vocabulary=names, batch_norm=True),
        np.array(names * 4)[:10],
    )


def linear_regressor():
    wide = _columns()[0][:2]
    return _exercised(lambda folder: tf.estimator.LinearRegressor(wide, folder, 2), normal(10, 2))


def baseline():
    return _exercised(lambda folder: tf.estimator.BaselineClassifier(folder, 3), np.arange(10) % 3)


def _model(features, labels, mode):
    y = tf.layers.dense(features["place"], 1, kernel_initializer=tf.ones_initializer())[:, 0]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, y)
    loss = tf.losses.mean_squared_error(labels, y)
    step = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, y, loss, step, {"error": tf.metrics.mean_absolute_error(labels, y)})


def train_and_evaluate():
    config = tf.estimator.RunConfig("model", save_checkpoints_steps=2, keep_checkpoint_max=2)
    estimator, labels = tf.estimator.Estimator(_model, config=config), normal(10)
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"place": tf.zeros([1, 2])})
    exporters = [tf.estimator.FinalExporter("final", receiver)]
    metrics, _ = tf.estimator.train_and_evaluate(
        estimator,
        tf.estimator.TrainSpec(_input(labels, None), 5),
        tf.estimator.EvalSpec(_input(labels), 2, exporters=exporters, throttle_secs=0),
    )
    warm = tf.estimator.Estimator(_model, "warm", warm_start_from="model").evaluate(_input(labels))
    kept = list(tf.train.get_checkpoint_state("model").all_model_checkpoint_paths)
    return metrics, warm, kept, len(os.listdir("model/export/final"))


def tpu_estimator():
    tpu = tf.contrib.tpu

    def model(features, labels, mode, params):
        spec = _model(features, labels, mode)
        found = (lambda y: {"mean": tf.metrics.mean(y * params["batch_size"])}), [spec.predictions]
        return tpu.TPUEstimatorSpec(mode, spec.predictions, spec.loss, spec.train_op, found)

    def read(params):
        return tf.data.Dataset.from_tensor_slices((_DATA, normal(10))).batch(params["batch_size"])

    config = tpu.RunConfig(model_dir="model", tpu_config=tpu.TPUConfig(10, 8))
    estimator = tpu.TPUEstimator(model, config=config, use_tpu=False, train_batch_size=4, eval_batch_size=5)
    estimator.train(read, max_steps=9)
    return estimator.evaluate(read, 1)


def sequence_columns():
    places, sizes = [[0, 0], [0, 1], [0, 2], [0, 3], [2, 0], [2, 1]], [4, 4]
    features = {"amounts": tf.SparseTensor(places, normal(6), sizes)}
    features["words"] = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], ["a", "b", "z"], [4, 2])
    words = fc.sequence_categorical_column_with_vocabulary_list("words", ["a", "b"], num_oov_buckets=1)
    own = [fc.embedding_column(words, 2), fc.indicator_column(words), fc.sequence_numeric_column("amounts", 2, 0.5)]
    steps, lengths = tf.keras.experimental.SequenceFeatures(own)(features)
    older = tf.contrib.feature_column
    hashed = fc.embedding_column(older.sequence_categorical_column_with_hash_bucket("words", 5), 2)
    return with_gradients(steps, older.sequence_input_layer(features, [hashed])[0]), lengths


def heads():
    made = tf.contrib.estimator
    labels = {"b": np.arange(10) % 2, "c": np.arange(10) % 3, "l": normal(10, 3) > 0, "p": np.arange(10.0)}
    labels["l"], labels["g"] = labels["l"].astype(np.int64), np.linspace(0, 1, 10, dtype=np.float32)
    parts = [
        made.binary_classification_head("weight", [0.4], name="b"),
        made.multi_class_head(3, name="c"),
        made.multi_label_head(3, thresholds=[0.5], name="l"),
        made.poisson_regression_head("weight", name="p"),
        made.logistic_regression_head(name="g"),
    ]
    head = made.multi_head(parts, [1, 2, 3, 0.1, 1])

    def model(features, labels, mode):
        logits = tf.layers.dense(features["place"], head.logits_dimension)
        optimizer = tf.train.GradientDescentOptimizer(0.1)
        return head.create_estimator_spec(features, mode, logits, labels, optimizer)

    return _exercised(lambda folder: tf.estimator.Estimator(model, folder), labels)


def estimator_with_a_head():
    def loss(labels, logits):
        return abs(labels - logits)

    head, place = tf.contrib.estimator.regression_head(label_dimension=2, loss_fn=loss), [_columns()[1][1]]
    return _exercised(lambda folder: tf.estimator.DNNEstimator(head, [3], place, folder), normal(10, 2))
