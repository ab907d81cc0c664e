"""tests/oracle/v1 compares results and variable names with TensorFlow 1.15."""

import functools
import json
import os

import numpy as np
import pytest

import tflower.v1 as tf

fc = tf.feature_column
X = np.arange(6, dtype=np.float32)


def examples(epochs=1, shuffle=False):
    return tf.estimator.inputs.numpy_input_fn({"x": X}, 2 * X, 4, epochs, shuffle)


def line(features, labels, mode, params):
    y = tf.get_variable("slope", initializer=0.0) * features["x"]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"y": y, "x": features["x"]})
    loss = tf.losses.mean_squared_error(labels, y)
    step = tf.train.GradientDescentOptimizer(params["rate"]).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, y, loss, step)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    estimator = tf.estimator.Estimator(line, folder, params={"rate": 0.04})
    return estimator.train(examples(None), [tf.train.ProfilerHook(100, output_dir=folder)], max_steps=30)


def test_training_reaches_the_last_step_once(trained):
    trained.train(lambda: pytest.fail("there is nothing left to train"), max_steps=30)
    assert trained.get_variable_value("slope") == pytest.approx(2, abs=1e-3)
    assert trained.latest_checkpoint().endswith("model.ckpt-30")
    with open(os.path.join(trained.model_dir, "timeline-1.json")) as file:
        assert json.load(file)["traceEvents"]


def test_evaluations_are_written_for_early_stopping(trained):
    extended = tf.estimator.add_metrics(trained, lambda labels: {"mean": tf.metrics.mean(labels)})
    assert extended.evaluate(examples()) == {"mean": 5, "loss": pytest.approx(0, abs=1e-4), "global_step": 30}
    for limit, stops in ((4, True), (6, False)):
        hook = tf.estimator.experimental.stop_if_higher_hook(trained, "mean", limit)
        with tf.Graph().as_default():
            step = tf.train.create_global_step()
            with tf.train.MonitoredSession(hooks=[hook]) as session:
                session.run(step)
                assert session.should_stop() is stops


def test_predictions_come_one_by_one_and_leave_the_default_graph_alone(trained):
    graph, predictions = tf.get_default_graph(), trained.predict(examples(), ["x"])
    assert next(predictions) == {"x": 0} and tf.get_default_graph() is graph
    assert [row["x"] for row in predictions] == X[1:].tolist()


def test_only_a_better_model_is_exported_and_it_loads(trained, tmp_path):
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.zeros([1])})
    exporter = tf.estimator.BestExporter("best", receiver, None, exports_to_keep=1)
    paths = [exporter.export(trained, str(tmp_path), None, {"loss": loss}, False) for loss in (2, 3, 1)]
    assert paths[1] is None and os.listdir(tmp_path) == [os.path.basename(paths[2]).decode()]
    assert tf.contrib.predictor.from_saved_model(paths[2])({"x": [3]})["y"] == pytest.approx([6], abs=0.01)


def test_the_best_model_of_an_earlier_run_counts(trained, tmp_path):
    estimator = tf.estimator.Estimator(line, tmp_path / "run[1]")
    with tf.summary.FileWriter(estimator.eval_dir()) as writer:
        writer.add_summary(tf.Summary(value=[{"tag": "loss", "simple_value": 1}]), 5)
    exporter = tf.estimator.BestExporter("best", lambda: pytest.fail("a worse model is exported"))
    assert (
        exporter.export(estimator, str(tmp_path), trained.latest_checkpoint(), {"loss": 2, "global_step": 30}, False)
        is None
    )


def test_a_partial_keeps_its_keywords_and_summaries_among_the_metrics_are_written(tmp_path):
    def model(features, mode, params):
        drawn = tf.summary.histogram("unused", features), tf.no_op()
        return tf.estimator.EstimatorSpec(mode, loss=features * params["factor"], eval_metric_ops={"drawn": drawn})

    estimator = tf.estimator.Estimator(functools.partial(model, params={"factor": 2}), tmp_path)
    assert estimator.evaluate(functools.partial(lambda mode: tf.constant(mode), mode=3.0), 1)["loss"] == 6
    events = tf.train.summary_iterator(next((tmp_path / "eval").iterdir()))
    assert [value.tag for event in events for value in event.summary.value] == ["loss", "drawn/0"]


def test_batches_span_epochs_and_each_epoch_is_shuffled_whole(sess):
    features, _ = examples(2, True)()
    batches = [sess.run(features["x"]) for _ in range(3)]
    assert np.sort(np.concatenate(batches).reshape(2, 6)).tolist() == [X.tolist()] * 2
    with pytest.raises(tf.errors.OutOfRangeError):
        sess.run(features["x"])


def test_columns_come_in_the_order_of_their_names(sess):
    words = fc.categorical_column_with_vocabulary_list("word", ["a", "b"])
    columns = [fc.embedding_column(words, 1, initializer=tf.constant_initializer([[10], [20]]))]
    columns += [fc.indicator_column(words), fc.bucketized_column(fc.numeric_column("age"), [5])]
    inputs = fc.input_layer({"word": [["a", "b"], ["?", ""]], "age": [7, 1]}, columns)
    sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
    assert sess.run(inputs).tolist() == [[0, 1, 15, 1, 1], [1, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tf.estimator.EstimatorSpec("train", loss=1.0), ValueError, "Missing train_op"),
        (lambda: tf.estimator.RunConfig(save_checkpoints_steps=1, save_checkpoints_secs=1), ValueError, "both"),
        (lambda: tf.estimator.RunConfig(train_distribute="mirrored"), tf.errors.UnimplementedError, "no cluster"),
        (lambda: tf.contrib.tpu.TPUEstimator(line), tf.errors.UnimplementedError, "use_tpu=False"),
        (lambda: fc.input_layer({}, [fc.categorical_column_with_identity("a", 2)]), ValueError, "embedding_column"),
        (lambda: fc.input_layer({}, [fc.numeric_column("age")]), ValueError, "age is not in features"),
    ],
)
def test_mistakes_are_named(sess, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
