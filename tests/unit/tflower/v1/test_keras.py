"""tests/oracle/v1 compares results, variable names and files with TensorFlow 1.15."""

import csv
import http.server
import json
import pickle
import tarfile
import threading

import numpy as np
import pytest

import tflower.v1 as tf

keras = tf.keras
L, K = keras.layers, keras.backend
pytestmark = pytest.mark.usefixtures("sess")
X = np.linspace(-1, 1, 8, dtype=np.float32)


def line(**options):
    return keras.Sequential([L.Dense(1, kernel_initializer="zeros", input_shape=(1,), **options)])


def test_layers_work_on_plain_tensors_and_in_tf_nn(sess):
    dense = L.Dense(2, kernel_initializer="ones")
    y = dense(L.Dropout(0.5)(tf.ones([1, 1, 400])))
    outputs, _ = tf.nn.dynamic_rnn(L.LSTMCell(3), y, dtype=tf.float32)
    sess.run(tf.global_variables_initializer())
    assert [v.name for v in dense.weights] == ["dense/kernel:0", "dense/bias:0"]
    assert sess.run(y).tolist() == [[[400, 400]]] and sess.run(outputs).shape == (1, 1, 3)
    assert len({sess.run(y, {K.learning_phase(): True}).max() for _ in range(9)}) > 1


def test_fit_learns_and_tells_its_callbacks(tmp_path, capsys):
    model, c = line(), keras.callbacks
    model.compile(keras.optimizers.SGD(0.5), "mse", ["mae"])
    callbacks = [c.EarlyStopping("loss", 1e-4), c.CSVLogger(tmp_path / "log"), c.TensorBoard(tmp_path, 1)]
    callbacks += [c.ModelCheckpoint(tmp_path / "best.h5", save_best_only=True), c.ReduceLROnPlateau("loss", 0.5, 1)]
    history = model.fit(X, 3 * X, 8, 99, callbacks=callbacks, validation_data=(X, 3 * X))
    assert 3 < len(history.epoch) == len((tmp_path / "log").read_text().splitlines()) - 1 < 99
    assert K.get_value(model.optimizer.lr) == 0.25 and "val_mean_absolute_error" in capsys.readouterr().out
    assert keras.models.load_model(tmp_path / "best.h5").predict([2.0])[0] == pytest.approx([6], abs=0.05)


def test_compile_fixes_which_layers_are_trained():
    critic, maker = line(use_bias=False), line()
    critic.compile(keras.optimizers.SGD(keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)), "mse")
    critic.trainable = False
    both = keras.Sequential([maker, critic])
    both.compile(keras.optimizers.SGD(0.5), "mse")
    assert [model.train_on_batch([1.0], [2.0]) for model in (critic, both)] == [4, 4]
    assert [critic.get_weights()[0].item(), maker.get_weights()[0].item()] == [2, 4]


def test_a_model_with_ops_between_its_layers_runs_again_and_is_exported(sess, tmp_path):
    x = keras.Input((1,), name="x")
    model = keras.Model(
        x, L.Lambda(lambda y: y + 1, name="next")(tf.square(L.Dense(1, tf.nn.relu, weights=[[[3]], [0]])(x)))
    )
    assert sess.run(model(tf.ones([1, 1]))).tolist() == [[10]]
    with pytest.raises(ValueError, match="runs no code"):
        keras.models.model_from_json(model.to_json())
    keras.experimental.export_saved_model(model, tmp_path / "served")
    assert tf.contrib.predictor.from_saved_model(tmp_path / "served")({"x": [[2]]})["next"].tolist() == [[37]]


def test_weights_go_through_a_checkpoint_of_objects(tmp_path):
    first, second = line(bias_initializer="ones"), line()
    first.save_weights(tmp_path / "weights")
    second.load_weights(tmp_path / "weights").assert_consumed()
    assert second.get_weights()[1] == 1


def test_the_keras_teams_packages_build_with_these_layers():
    tokenizer = keras.preprocessing.text.Tokenizer()
    tokenizer.fit_on_texts(["b a b"])
    padded = keras.preprocessing.sequence.pad_sequences(tokenizer.texts_to_sequences(["a", "b a b"]), 2)
    assert padded.tolist() == [[0, 2], [2, 1]]
    model = keras.applications.VGG16(include_top=False, weights=None, input_shape=(32, 32, 3))
    assert (model.count_params(), model.output_shape) == (14_714_688, (None, 1, 1, 512))


def test_get_file_keeps_only_what_has_the_hash(tmp_path):
    (source := tmp_path / "source").write_bytes(b"abc")
    with pytest.raises(tf.errors.DataLossError):
        keras.utils.get_file("copy", source.as_uri(), md5_hash="0" * 32, cache_dir=tmp_path)
    assert not (tmp_path / "datasets" / "copy").exists()
    path = keras.utils.get_file("copy", source.as_uri(), False, "900150983cd24fb0d6963f7d28e17f72", cache_dir=tmp_path)
    assert path == str(tmp_path / "datasets" / "copy")


def test_get_file_keeps_nothing_of_a_download_that_breaks_off(tmp_path, monkeypatch):
    class Short(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\nabc")

    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Short) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(tf.errors.DataLossError, match="3 out of 9"):
            keras.utils.get_file("copy", f"http://127.0.0.1:{server.server_port}/", cache_dir=tmp_path)
    assert list((tmp_path / "datasets").iterdir()) == []


def test_datasets_read_their_files(tmp_path, monkeypatch):
    monkeypatch.setattr(keras.datasets, "get_file", lambda name, *args, **options: tmp_path / name)
    reviews = np.fromiter([[1, 9], [1, 2, 3]], object)
    np.savez(tmp_path / "imdb.npz", x_train=reviews[:1], y_train=[1], x_test=reviews[1:], y_test=[0])
    (x, y), (longer, _) = keras.datasets.imdb.load_data(num_words=6)
    assert (x.tolist(), y.tolist(), longer.tolist()) == ([[1, 4, 2]], [1], [[1, 4, 5, 2]])
    (tmp_path / "batch").write_bytes(pickle.dumps({b"data": np.repeat([[1, 2, 3]], 1024, 1), b"labels": [7]}))
    with tarfile.open(tmp_path / "cifar-10-batches-py.tar.gz", "w:gz") as archive:
        for name in ("data_batch_1", "data_batch_2", "test_batch"):
            archive.add(tmp_path / "batch", f"cifar-10-batches-py/{name}")
    (x, y), _ = keras.datasets.cifar10.load_data()
    assert (x.shape, x[0, 0, 0].tolist(), y.tolist()) == ((2, 32, 32, 3), [1, 2, 3], [[7], [7]])


def test_a_layer_of_tf_layers_lists_the_variables_of_its_keras_parts():
    class Outer(tf.layers.Layer):
        def call(self, x):
            self.inner = L.Dense(1)
            return self.inner(x)

    (outer := Outer())(tf.ones([1, 1]))
    assert outer.variables == outer.inner.weights != []


def test_a_saved_model_keeps_the_objects_among_its_losses_and_metrics(tmp_path):
    model = line(activation="sigmoid")
    model.compile(
        "sgd", keras.losses.Huber(0.1), [keras.metrics.BinaryAccuracy("low", None, 0.2), keras.metrics.AUC(3)]
    )
    model.save(tmp_path / "model.h5")
    loaded = keras.models.load_model(tmp_path / "model.h5")
    assert loaded.test_on_batch(X, X > -0.5) == pytest.approx([0.045, 0.75, 0.5])
    (tmp_path / "cut.h5").write_bytes((tmp_path / "model.h5").read_bytes()[:999])
    with pytest.raises(tf.errors.DataLossError, match="not a whole HDF5 file"):
        loaded.load_weights(tmp_path / "cut.h5")


def test_a_sequential_model_may_be_stored_as_a_list_of_layers():
    stored = json.loads(line().to_json())
    model = keras.models.model_from_json(json.dumps(stored | {"config": stored["config"]["layers"]}))
    assert model.output_shape == (None, 1)


def test_the_models_inputs_tell_what_a_list_holds():
    model = keras.Sequential([L.Dense(1, kernel_initializer="ones", input_shape=(40,))])
    rows = list(np.ones([2, 40]))
    for given in (rows, [rows], [np.array(rows)], np.array(rows).tolist()):
        assert model.predict(given).tolist() == [[40], [40]]
    assert model.predict([[1] * 40]).tolist() == [[40]]
    a, b = keras.Input((1,)), keras.Input((1,))
    assert keras.Model([a, b], L.add([a, b])).predict([[1, 2, 3], [4, 5, 6]]).tolist() == [[5], [7], [9]]


def test_callbacks_keep_their_records_straight(tmp_path):
    """With a number of steps, TensorFlow gives each of them the whole arrays."""
    (model := line()).compile(keras.optimizers.SGD(0), "mse")
    board, table = keras.callbacks.TensorBoard(tmp_path, update_freq=16), keras.callbacks.CSVLogger(tmp_path / "log")
    model.fit(X, X > 0, None, 2, 0, [board, table], validation_data=(X, X * 0), validation_freq=2, steps_per_epoch=2)
    with open(tmp_path / "log") as file:
        assert list(csv.reader(file)) == [["epoch", "loss", "val_loss"], ["0", "0.5", "NA"], ["1", "0.5", "0.0"]]
    board.set_model(model)
    board.on_epoch_end(2, {"own": 1})
    events = (event for path in tmp_path.glob("events*") for event in tf.train.summary_iterator(path))
    found = {(value.tag, event.step, value.simple_value) for event in events for value in event.summary.value}
    assert found >= {("batch_loss", 1, 0.5), ("batch_loss", 3, 0.5), ("epoch_loss", 16, 0.5), ("epoch_own", 32, 1)}


def test_counting_metrics_take_all_of_tensorflows_settings(sess):
    m, labels, scores = keras.metrics, [[0, 1, 1], [1, 0, 0]], [[0.6, 0.3, 0.7], [0.2, 0.1, 0.1]]
    metrics = [m.Precision(top_k=2), m.Precision(0.5, 2), m.Recall(class_id=2), m.Precision(top_k=1, class_id=0)]
    metrics += [m.AUC(summation_method="minoring"), m.AUC(200, "PR", "majoring"), m.AUC(thresholds=[0.5, 0.15])]
    results = K.get_session().run([metric(labels, scores) for metric in metrics])
    assert results == pytest.approx([0.5, 0.5, 1, 1, 0.7777777, 0.8055556, 0.7222222])


def test_masks_pass_through_time_distributed_layers():
    def total():
        return L.SimpleRNN(1, None, kernel_initializer="ones", recurrent_initializer="ones", bias_initializer="ones")

    words = L.TimeDistributed(L.Embedding(4, 1, "ones", mask_zero=True), input_shape=(3, 3))
    model = keras.Sequential([words, L.TimeDistributed(total()), L.TimeDistributed(L.Activation(None)), total()])
    assert model.predict(np.array([[[1, 0, 0], [1, 2, 0], [0, 0, 0]]])).tolist() == [[(2 + 1) + (4 + 1)]]


def test_a_lambda_trains_its_variables_and_classes_are_weighted_only_by_a_dictionary():
    model = keras.Sequential([L.Lambda(lambda x: x * tf.get_variable("w", initializer=0.0), input_shape=(1,))])
    model.compile(keras.optimizers.SGD(0.25), "mse")
    with pytest.warns(UserWarning, match="no effect"):
        assert model.train_on_batch([1.0], [1.0], class_weight="auto") == 1
    assert model.get_weights() == [0.5] and model.train_on_batch([1.0], [1.0], class_weight={1: 4}) == 1


def test_mistakes_are_named():
    a, b = keras.Input((1,)), keras.Input((1,))
    with pytest.raises(ValueError, match="Graph disconnected"):
        keras.Model(a, L.add([a, b]))
    with pytest.raises(RuntimeError, match="compile"):
        line().fit(X, X)
    (model := line()).compile("sgd", "mse")
    with pytest.raises(ValueError, match="its target has"):
        model.train_on_batch(X, np.ones([8, 2]))
    with pytest.raises(ValueError, match="same number of samples"):
        model.fit(X, X[1:])
    with pytest.raises(ValueError, match="gives its own targets"):
        model.fit(iter([(X, X)]), sample_weight=X)
    with pytest.raises(ValueError, match="validation_split"):
        model.fit(iter([(X, X)]), validation_split=0.5)
    with pytest.raises(ValueError, match="input is empty"):
        model.predict(X[:0])


def test_an_optimizer_of_ones_own_defines_a_rule_or_its_updates(sess):
    class Signs(keras.optimizers.Optimizer):
        def __init__(self):
            super().__init__("Signs")
            self._set_hyper("learning_rate", 0.25)

        def _resource_apply_dense(self, grad, var):
            return var.assign_sub(self._decayed_lr(var.dtype.base_dtype) * tf.sign(grad))

    class Steady(keras.optimizers.Optimizer):
        def get_updates(self, loss, params):
            return [K.update(x, x + 0.25) for x in params]

    for optimizer in (Signs(), Steady()):
        model = line(use_bias=False)
        model.compile(optimizer, "mse")
        model.fit(X, 3 * X, epochs=3, verbose=0)
        assert model.get_weights()[0].item() == 0.75


def test_a_locally_connected_layer_has_a_kernel_for_each_place():
    model = keras.Sequential([L.LocallyConnected1D(1, 2, use_bias=False, input_shape=(3, 1))])
    model.set_weights([np.reshape([1, 10, 100, 1000], (2, 2, 1))])
    assert model.predict(np.reshape([1, 2, 3], (1, 3, 1))).ravel().tolist() == [21, 3200]
    with pytest.raises(NotImplementedError, match="implementation=1"):
        L.LocallyConnected2D(1, 2, implementation=2)
