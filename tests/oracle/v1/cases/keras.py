"""`tf.keras`: layers on plain tensors, and models that train in a graph of their own from fixed weights."""

import os
from operator import attrgetter
from pathlib import Path
from types import ModuleType

import numpy as np
import tensorflow as tf
from inputs import batch, fed, normal, with_gradients
from tensorflow.python.keras import backend as private_backend

keras = tf.keras
L, K = keras.layers, keras.backend


def core_layers():
    x, shared = (
        batch(4, 3, 6),
        L.Dense(6, "tanh", kernel_regularizer="l2", activity_regularizer=keras.regularizers.l1()),
    )
    with tf.variable_scope("scope"):
        y = L.Dense(2, use_bias=False)(shared(shared(x)))
    kinds = [L.Flatten(), L.Reshape((-1, 2)), L.Permute((2, 1)), L.LeakyReLU(), L.PReLU(shared_axes=[1]), L.ELU(0.5)]
    kinds += [L.ReLU(1.0, 0.1, 0.2), L.Softmax(1), L.LayerNormalization(), L.Dropout(0.5), L.Activation("hard_sigmoid")]
    merges = [
        f([x, x * x]) for f in (L.add, L.multiply, L.average, L.maximum, L.concatenate, L.Attention(True, causal=True))
    ]
    merges += [L.dot([x, x * x], (1, 1), normalize=True), L.RepeatVector(2)(x[:, 0]), L.Add()([x, x[:, 0]])]
    return with_gradients(y, *merges, *(kind(x) for kind in kinds)), tf.add_n(shared.losses), [k.name for k in kinds]


def spatial_layers():
    x = batch(2, 7, 6, 3)
    kinds = [L.Conv2D(2, 3, 2, "same", activation="relu"), L.Conv2DTranspose(2, 3, 2), L.SeparableConv2D(2, 2)]
    kinds += [L.DepthwiseConv2D(3, depth_multiplier=2), L.MaxPool2D(), L.AveragePooling2D(3, 2, "same")]
    kinds += [
        L.GlobalAveragePooling2D(),
        L.ZeroPadding2D(((1, 0), (2, 1))),
        L.Cropping2D((1, 2)),
        L.UpSampling2D((2, 3)),
    ]
    kinds += [L.UpSampling2D(interpolation="bilinear")]
    lines = [
        L.Conv1D(2, 3, padding="causal", dilation_rate=2),
        L.GlobalMaxPool1D(),
        L.ZeroPadding1D((1, 2)),
        L.MaxPool1D(),
    ]
    outputs = [kind(x) for kind in kinds] + [kind(x[:, 0]) for kind in lines]
    return with_gradients(*outputs), [kind.name for kind in kinds + lines]


def batch_normalization():
    x, layers = batch(4, 3, 2, 3), [L.BatchNormalization(momentum=0.5) for _ in range(3)]
    outputs = layers[0](x, training=True), layers[1](x[:, 0, 0], training=fed(True)), layers[2](x)
    return (
        with_gradients(*outputs),
        tf.group(*layers[0].updates, *layers[1].updates),
        len(tf.get_collection("update_ops")),
    )


def recurrent_layers():
    words = L.Embedding(5, 3, mask_zero=True)(fed([[1, 2, 0, 0], [0, 3, 4, 1]]))
    outputs = L.LSTM(2, return_sequences=True, return_state=True)(words)
    outputs += [L.GRU(2, go_backwards=True)(words, initial_state=outputs[1]), L.GRU(2, reset_after=True)(words)]
    outputs += [L.Bidirectional(L.SimpleRNN(2, return_sequences=True))(words), L.TimeDistributed(L.Dense(2))(words)]
    outputs += [L.RNN([L.GRUCell(2), L.LSTMCell(3)])(words), L.GlobalAveragePooling1D()(words)]
    return with_gradients(*outputs)


class _Scale(L.Layer):
    def __init__(self, units, **options):
        super().__init__(**options)
        self.inner = [L.Dense(units), L.BatchNormalization()]

    def build(self, input_shape):
        self.gain = self.add_weight("gain", [input_shape[-1]], initializer="ones")

    def call(self, inputs):
        return self.inner[1](self.inner[0](inputs * self.gain))


class _Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second = _Scale(3), keras.Sequential([L.Dense(2), L.Activation("softmax")])

    def call(self, inputs, training=None):
        return self.second(self.first(inputs))


def _functional():
    a, b, shared = keras.Input((4,), name="a"), keras.Input((4,), name="b"), L.Dense(3, "tanh", kernel_regularizer="l2")
    inner = keras.Sequential([L.Dense(3, use_bias=False, input_shape=(3,)), L.BatchNormalization()])
    joined = L.concatenate([inner(shared(a)), shared(b)]) * 2.0
    return keras.Model([a, b], [L.Dense(2, "softmax", name="kind")(joined), L.Dense(1, name="size")(joined)])


def models_on_tensors():
    x, model, functional = batch(5, 4), _Subclassed(), _functional()
    outputs = model(x, training=True), *functional([x, x * x], training=True)
    names = [[v.name for v in m.weights + m.trainable_weights] for m in (model, functional)]
    return with_gradients(*outputs), names, [layer.name for layer in functional.layers], len(model.updates)


def losses_and_backend():
    t, p = tf.nn.softmax(batch(4, 3)), tf.abs(batch(4, 3, seed=1)) / 3
    names = "mse mae mape msle hinge squared_hinge categorical_hinge logcosh poisson kld cosine_similarity"
    found = [keras.losses.get(name)(t, p) for name in names.split()]
    found += [keras.losses.binary_crossentropy(t, p), keras.losses.categorical_crossentropy(t, p)]
    found += [keras.losses.sparse_categorical_crossentropy(fed([0, 2, 1, 1]), p), keras.losses.Huber(0.2)(t, p)]
    found += [keras.losses.CategoricalCrossentropy(True, 0.1)(t, p, [1.0, 0, 2, 3])]
    x = batch(4, 3, 2)
    return found, K.dot(x, normal(2, 5) + K.constant(0)), K.batch_dot(x, p, 1), K.std(x, 1), K.repeat_elements(x, 2, 1)


def _fixed(model):
    model.set_weights(
        [
            np.abs(normal(*w.shape, seed=n)) / 3 * (1 if w.ndim == 1 else np.sign(normal(*w.shape)))
            for n, w in enumerate(model.get_weights())
        ]
    )
    return model


def _alone(case):
    def run():
        with tf.Graph().as_default(), tf.Session():
            return case()

    run.__name__ = case.__name__
    return run


@_alone
def optimizers():
    o, results = keras.optimizers, []
    kinds = [
        o.SGD(0.1, 0.5, True, decay=0.1),
        o.RMSprop(0.01),
        o.RMSprop(0.01, momentum=0.5, centered=True),
        o.Adagrad(0.1),
    ]
    kinds += [o.Adadelta(1.0), o.Adam(lr=0.1, amsgrad=True, clipnorm=0.1), o.Adamax(0.1), o.Nadam(0.1)]
    for optimizer in [*kinds, tf.train.AdamOptimizer(0.1)]:
        model = _fixed(
            keras.Sequential(
                [L.Embedding(4, 2, input_length=1), L.Flatten(), L.Dense(1, kernel_constraint="unit_norm")]
            )
        )
        model.compile(optimizer, "mse")
        results += (
            [model.train_on_batch(np.array(ids), normal(2)) for ids in ([0, 1], [2, 2], [0, 3])],
            model.get_weights(),
        )
    return results, [variable.name for variable in tf.global_variables()]


@_alone
def fit_save_and_load():
    model, x = _fixed(_functional()), {"a": normal(11, 4), "b": normal(11, 4, seed=1)}
    y, weights = [np.arange(11) % 2, normal(11)], {"kind": np.abs(normal(11))}
    model.compile("adam", ["sparse_categorical_crossentropy", "mae"], {"kind": "accuracy", "size": "mse"}, [1.0, 0.5])
    callbacks = [keras.callbacks.LearningRateScheduler(lambda epoch: 0.05 / (1 + epoch))]
    history = model.fit(x, y, 4, 2, 0, callbacks, validation_split=0.25, shuffle=False, sample_weight=weights).history
    results = [{key: np.float32(values) for key, values in history.items()}, model.predict(x)]
    model.save_weights("./objects")
    results.append([name for name, _ in tf.train.list_variables("./objects") if "VARIABLE_VALUE" in name])
    model.save("../model.h5" if not os.path.exists("../model.h5") else "own.h5")
    loaded = keras.models.load_model("../model.h5")
    results += [np.float32(loaded.train_on_batch(x, y)), loaded.get_weights()]
    model.load_weights("../tflower/objects")
    return results, np.float32(model.evaluate(x, y, 5, 0)), model.metrics_names


@_alone
def fit_streams():
    x, y = normal(8, 4), (normal(8, 1) > 0).astype(np.float32)
    model = keras.Sequential([L.Dense(3), L.Dense(1, "sigmoid")])
    model.compile("sgd", "binary_crossentropy", ["acc", keras.metrics.AUC(), keras.metrics.Precision()])
    model.predict(x)
    data = tf.data.Dataset.from_tensor_slices((x, y)).batch(3)
    histories = [_fixed(model).fit(data, epochs=2, verbose=0, validation_data=data).history]
    batches = ((x[n % 5 :][:3], y[n % 5 :][:3]) for n in range(99))
    histories.append(model.fit_generator(batches, 2, 2, 0, class_weight={0: 1, 1: 3}, workers=0).history)
    return [{key: np.float32(x) for key, x in h.items()} for h in histories], [v.name for v in model.weights]


@_alone
def stateful_recurrence():
    model = _fixed(keras.Sequential([L.LSTM(2, stateful=True, batch_input_shape=(2, 3, 1))]))
    first = model.predict(normal(4, 3, 1))
    model.reset_states()
    return first, model.predict(normal(2, 3, 1))


@_alone
def model_to_estimator():
    model = _fixed(keras.Sequential([L.Dense(3, "softmax", input_shape=(4,), name="top")]))
    model.compile(keras.optimizers.SGD(0.5, 0.5), "sparse_categorical_crossentropy", ["accuracy"])
    estimator = keras.estimator.model_to_estimator(model, model_dir="model")
    read = tf.estimator.inputs.numpy_input_fn({"top_input": normal(6, 4)}, np.arange(6) % 3, 4, shuffle=False)
    return estimator.train(read).evaluate(read), next(estimator.predict(read)), estimator.get_variable_names()


def _public(module, path):
    for name in vars(module).get("__all__", ()):
        yield f"{path}.{name}"
        if isinstance(getattr(module, name), ModuleType):
            yield from _public(getattr(module, name), f"{path}.{name}")


def public_names_are_tensorflows():
    listing = Path("../names")
    if not listing.exists():
        listing.write_text(" ".join([*_public(keras, "keras"), *_public(tf.estimator, "estimator")]))
    names = listing.read_text().split()
    paths = (x.rpartition(".") for x in names if not (".backend." in x and hasattr(private_backend, x.split(".")[-1])))
    return " ".join(f"{path}.{name}" for path, _, name in paths if not hasattr(attrgetter(path)(tf), name)).encode()


def convolutional_recurrence():
    x = batch(2, 3, 5, 5, 2)
    first = L.ConvLSTM2D(3, 2, 2, return_sequences=True, return_state=True)(x)
    return with_gradients(*first, L.Bidirectional(L.ConvLSTM2D(2, (3, 1), padding="same"))(x))


def cudnn_layers():
    """TensorFlow runs them only on a GPU, so its side has the plain layer with the weights that it converts."""
    results = []
    for kind, plain, more in ((L.CuDNNLSTM, L.LSTM, {}), (L.CuDNNGRU, L.GRU, {"reset_after": True})):
        with tf.Graph().as_default(), tf.Session() as session:
            K.set_session(session)
            layer = kind(3, return_sequences=True)
            layer.build((2, 4, 5))
            results.append([(x.name, x.shape.as_list()) for x in layer.weights])
            weights = [normal(*x.shape.as_list()) for x in layer.weights]
            if hasattr(tf, "sysconfig"):
                from tensorflow.python.keras.saving.hdf5_format import preprocess_weights_for_loading

                layer = plain(3, return_sequences=True, recurrent_activation="sigmoid", **more)
                layer.build((2, 4, 5))
                weights = preprocess_weights_for_loading(layer, weights)
            layer.set_weights(weights)
            results.append(session.run(layer(batch(2, 4, 5))))
        K.set_session(None)
    return results


class _Scoped(L.DepthwiseConv2D, tf.layers.Layer):
    pass


def rarer_layers():
    x, penalty = batch(2, 4, 4, 2), L.ActivityRegularization(0.1, 0.2)
    with tf.variable_scope("block"), tf.name_scope("unseen"):
        y = _Scoped(2)(_Scoped(2)(x))
    return with_gradients(y), L.ThresholdedReLU(0.3)(x), L.AlphaDropout(0.5)(x), penalty(x), penalty.losses


def rarer_metrics():
    names = "Hinge SquaredHinge CategoricalHinge KLDivergence Poisson LogCoshError MeanAbsolutePercentageError "
    names += "MeanSquaredLogarithmicError TruePositives TrueNegatives FalsePositives FalseNegatives"
    with tf.Graph().as_default(), tf.Session() as session:
        targets, scores = np.float32(normal(5, 3) > 0), 1 / (1 + np.exp(normal(5, 3, seed=1)))
        made = [(getattr(keras.metrics, name)(), scores) for name in names.split()]
        made.append((keras.metrics.MeanIoU(3), scores.round()))
        updates = [metric.update_state(targets, predicted) for metric, predicted in made]
        session.run([x.initializer for metric, _ in made for x in metric.variables])
        session.run(updates)
        return session.run([metric.result() for metric, _ in made])


def rarer_backend_functions():
    x, steps = batch(2, 4, 4, 3), K.softmax(batch(2, 5, 3) * 3)
    found = [K.spatial_2d_padding(x, ((1, 0), (0, 2))), K.temporal_padding(steps), K.spatial_3d_padding(x[None])]
    found += [K.separable_conv2d(x, normal(2, 2, 3, 2), normal(1, 1, 6, 2), (2, 2), "same")]
    found += [K.conv2d_transpose(x, normal(2, 2, 5, 3), (2, 8, 8, 5), (2, 2))]
    first = keras.Input([2])
    is_found = keras.utils.get_source_inputs(L.Add()([first, L.Dense(2)(first)])) == [first]
    return found, K.ctc_decode(steps, [5, 3]), K.ctc_decode(steps, [5, 3], False, 4, 2), is_found
