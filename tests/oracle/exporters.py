"""The models of exports.py. This side runs in TensorFlow's Python: `exporters.py FOLDER [NAME ...]`.

An exporter writes a SavedModel and returns a function from a batch size to its feeds. The answers come from loading
that SavedModel again, so they depend on the files alone.
"""

import os
import pickle
import sys
from pathlib import Path

os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow")

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCHES = (1, 2, 3, 5)
WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "lazy", "dog", "naïve")
EXPORTERS = {}
random = np.random.default_rng(0)


def exporter(function):
    EXPORTERS[function.__name__] = function
    return function


def normal(*shape):
    return random.normal(size=shape).astype(np.float32)


def pictures(size):
    """Coarse patches, since pooling would average finer noise into the same answer for every picture."""
    return lambda batch: np.float32(np.kron(random.uniform(0, 255, (batch, 4, 4, 3)), np.ones((size // 4,) * 2 + (1,))))


def sentences(batch):
    lengths = random.integers(1, 8, batch)
    return np.array([" ".join(random.choice([*WORDS, "Fox!", "zebra"], n)).encode() for n in lengths], object)


def tokens(batch):
    """Padded with zeros to a length that changes with the batch."""
    ids = random.integers(1, 50, (batch, 6 + batch))
    return np.int32(ids * (np.arange(6 + batch) < random.integers(2, 7, (batch, 1))))


def export_keras(model, path, make):
    """As initialised, biases are zero and a deep net's signal dies out, which would hide most mistakes."""
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign(weight + 0.1 * normal(*weight.shape))
    if norms := [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]:
        for layer in norms:
            layer.momentum = 0.0
        model(make(16), training=True)
    model.export(path, verbose=False, input_signature=[tf.TensorSpec(model.input.shape, model.input.dtype, "x")])
    return lambda batch: {"x": make(batch)}


@exporter
def mobilenet_v3(path):
    model = keras.applications.MobileNetV3Small((96, 96, 3), weights=None, classes=10, classifier_activation=None)
    return export_keras(model, path, pictures(96))


@exporter
def efficientnet_b0(path):
    model = keras.applications.EfficientNetB0(
        input_shape=(64, 64, 3), weights=None, classes=10, classifier_activation=None
    )
    return export_keras(model, path, pictures(64))


@exporter
def bidirectional_gru(path):
    ids = keras.Input((None,), dtype="int32")
    x = layers.Embedding(50, 12, embeddings_initializer="he_normal", mask_zero=True)(ids)
    states = layers.Bidirectional(layers.GRU(10, return_sequences=True))(x)
    return export_keras(keras.Model(ids, [states, layers.Bidirectional(layers.LSTM(6))(states)]), path, tokens)


@exporter
def attention_block(path):
    ids = keras.Input((None,), dtype="int32")
    x = layers.Embedding(50, 24, embeddings_initializer="he_normal", mask_zero=True)(ids)
    x = layers.LayerNormalization()(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 6)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(24)(layers.Dense(48, "gelu")(x)))
    return export_keras(keras.Model(ids, [x, layers.GlobalAveragePooling1D()(x)]), path, tokens)


@exporter
def convolutional_lstm(path):
    video = keras.Input((4, 8, 8, 2))
    x = layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True)(video)
    x = layers.Conv3DTranspose(3, 3, strides=(1, 2, 2), activation="elu")(layers.GroupNormalization(2)(x))
    x = layers.Reshape((-1, 3))(layers.MaxPooling3D(2)(x))
    x = layers.Conv1D(6, 3, dilation_rate=2, padding="causal")(x)
    x = layers.UpSampling1D()(layers.SeparableConv1D(4, 5, strides=2)(layers.Conv1DTranspose(2, 3, strides=2)(x)))
    return export_keras(keras.Model(video, x), path, lambda batch: normal(batch, 4, 8, 8, 2))


@exporter
def text_vectoriser(path):
    text = keras.Input((), dtype="string")
    ids, weighted = layers.TextVectorization(), layers.TextVectorization(output_mode="tf_idf", ngrams=2)
    for layer in (ids, weighted):
        layer.adapt([" ".join(WORDS), " ".join(WORDS[::2])])
    pooled = layers.GlobalMaxPooling1D()(layers.Embedding(ids.vocabulary_size(), 5)(ids(text)))
    return export_keras(
        keras.Model(text, layers.Dense(3)(layers.concatenate([pooled, weighted(text)]))), path, sentences
    )


def vocabulary_beside(path):
    Path(f"{path}.txt").write_text("\n".join(WORDS), "utf-8")
    return f"{path}.txt"


@exporter
def tables_and_assets(path):
    module = tf.Module()
    lines = tf.lookup.TextFileInitializer(vocabulary_beside(path), tf.string, -2, tf.int64, -1)
    module.ids = tf.lookup.StaticVocabularyTable(lines, 3)
    module.file = tf.saved_model.Asset(f"{path}.txt")
    module.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.counts.insert(["fox", "dog"], tf.constant([100, 200], tf.int64))
    module.vectors = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0, 1.0], -1, -2)
    module.vectors.insert(tf.range(6, dtype=tf.int64), normal(6, 2))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(text):
        words = tf.strings.split(tf.strings.lower(text))
        unique, _, counts = tf.unique_with_counts(words.values, tf.int64)
        module.counts.insert(unique, module.counts.lookup(unique) + counts)
        ids = words.with_values(module.ids.lookup(words.values))
        return {
            "ids": ids.to_tensor(-1),
            "counts": module.counts.lookup(words.values),
            "mean": tf.reduce_mean(ids.with_values(module.vectors.lookup(ids.values)), 1),
            "sizes": tf.stack([module.counts.size(), module.vectors.size()]),
            "file": tf.io.read_file(module.file),
        }

    tf.saved_model.save(module, path, serve)
    return lambda batch: {"text": sentences(batch)}


@exporter
def gradient_step(path):
    module = tf.Module()
    module.kernel, module.bias = tf.Variable(normal(4, 4) / 2), tf.Variable(normal(4))
    module.embedding = tf.Variable(normal(50, 4))
    weights = [module.kernel, module.bias, module.embedding]
    optimizer = keras.optimizers.Adam(0.05, epsilon=1e-3)
    optimizer.build(weights)
    module.slots = [slot.value for slot in optimizer.variables]

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def step(ids):
        with tf.GradientTape() as tape:
            xs = tf.gather(module.embedding, ids)
            state, states = tf.zeros_like(xs[:, 0]), tf.TensorArray(tf.float32, 0, dynamic_size=True)
            for time in tf.range(tf.shape(xs)[1]):
                mixed = state @ module.kernel + xs[:, time]
                state = tf.cond(time % 3 == 0, lambda x=mixed: tf.tanh(x + module.bias), lambda x=mixed: tf.sin(x))
                states = states.write(time, state)
            loss = tf.reduce_mean(tf.square(states.stack() - 0.5))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return {"loss": loss, "kernel": module.kernel + 0, "embedding": module.embedding + 0}

    tf.saved_model.save(module, path, step)
    return lambda batch: {"ids": tokens(batch)}


@exporter
def estimator(path):
    """TensorFlow 1's way: serialized Examples, a partitioned embedding, a sharded saver and a main op."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        examples = v1.placeholder(tf.string, [None])
        spec = {"words": tf.io.VarLenFeature(tf.string), "age": tf.io.FixedLenFeature([1], tf.float32, [30.0])}
        features = tf.io.parse_example(examples, spec)
        lines = tf.lookup.TextFileInitializer(vocabulary_beside(path), tf.string, -2, tf.int64, -1)
        ids = v1.lookup.StaticVocabularyTable(lines, 2).lookup(features["words"])
        embedding = v1.get_variable("words", [11, 4], partitioner=v1.fixed_size_partitioner(2), use_resource=False)
        buckets = tf.raw_ops.Bucketize(input=features["age"], boundaries=[20.0, 35.0])
        crossed = tf.sparse.cross_hashed([features["words"], tf.strings.as_string(buckets)], 7)
        logits = v1.nn.safe_embedding_lookup_sparse(list(embedding), ids, combiner="sqrtn") @ normal(4, 3)
        logits += v1.nn.safe_embedding_lookup_sparse(v1.get_variable("crossed", [7, 3]), crossed, combiner="sum")
        classes = tf.tile(tf.strings.as_string(tf.range(3))[None], [tf.shape(logits)[0], 1])
        signature = v1.saved_model.classification_signature_def(examples, classes, tf.nn.softmax(logits))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(path)
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, assets, main_op=v1.tables_initializer()
        )
        builder.save()

    def example(position, sentence):
        found = tf.train.Example()
        found.features.feature["words"].bytes_list.value.extend(sentence.split() * (position != 1))
        found.features.feature["age"].float_list.value.append(random.uniform(10, 50))
        return found.SerializeToString()

    return lambda batch: {"inputs": np.array([example(*pair) for pair in enumerate(sentences(batch))], object)}


def export_function(path, function, make):
    """A function of one tensor, whose first dimension is left open."""
    sample, module = make(1), tf.Module()
    spec = tf.TensorSpec((None, *sample.shape[1:]), tf.as_dtype(sample.dtype), "x")
    module.serve = tf.function(function, input_signature=[spec])
    tf.saved_model.save(module, path, module.serve)
    return lambda batch: {"x": make(batch)}


@exporter
def convnext_and_upsampling(path):
    picture = keras.Input((16, 16, 3))
    x = layers.RandomFlip()(layers.CenterCrop(12, 12)(layers.Resizing(18, 14, "bicubic", antialias=True)(picture)))
    x = layers.Conv2D(8, 2, strides=2)(layers.Rescaling(1 / 255)(layers.RandomRotation(0.1)(x)))
    x = x + layers.Dense(8, "mish")(layers.LayerNormalization()(layers.Conv2D(8, 5, padding="same", groups=4)(x)))
    x = layers.PReLU(shared_axes=[1, 2])(layers.DepthwiseConv2D(3, depth_multiplier=2, dilation_rate=2)(x))
    x = layers.Conv2DTranspose(4, 3, strides=2, activation="hard_silu")(layers.SpatialDropout2D(0.5)(x))
    x = layers.UpSampling2D(interpolation="lanczos3")(layers.ZeroPadding2D(((1, 0), (0, 2)))(x))
    x = layers.UnitNormalization()(layers.AveragePooling2D(3, 2, "same")(layers.Cropping2D(1)(x)))
    return export_keras(keras.Model(picture, x), path, pictures(16))


@exporter
def recurrent_stack(path):
    series = keras.Input((None, 3))
    x = layers.TimeDistributed(layers.Dense(5))(layers.Masking()(series))
    x = layers.RNN([layers.LSTMCell(6), layers.GRUCell(4, reset_after=False)], return_sequences=True)(x)
    x, *state = layers.LSTM(4, return_sequences=True, return_state=True, go_backwards=True, dropout=0.2)(x)
    mixed = layers.AdditiveAttention()([x, layers.Attention(use_scale=True)([x, x])])
    y = layers.LSTM(4, return_sequences=True)(layers.RepeatVector(3)(layers.SimpleRNN(4)(mixed)), initial_state=state)
    z = layers.GroupQueryAttention(4, 4, 2)(y, y)
    return export_keras(keras.Model(series, z), path, lambda batch: normal(batch, 4 + batch, 3))


@exporter
def tabular_features(path):
    row = keras.Input((4,))
    scaled = layers.Normalization()
    scaled.adapt(normal(20, 4) * 3 + 1)
    bins = layers.Discretization([-1.0, -0.3, 0.0, 0.5])(row)
    words = layers.StringLookup(vocabulary=WORDS, invert=True)(bins)
    features = [
        scaled(row),
        layers.CategoryEncoding(5, "count")(bins),
        layers.Hashing(7, salt=3, output_mode="multi_hot")(words),
        layers.IntegerLookup(vocabulary=[4, 2], num_oov_indices=2, output_mode="count")(bins),
        layers.StringLookup(vocabulary=WORDS[1:3], num_oov_indices=3, output_mode="multi_hot")(words),
        layers.HashedCrossing(5, output_mode="one_hot")((bins[:, :1], bins[:, 1:2])),
    ]
    joined = layers.concatenate([keras.ops.cast(feature, "float32") for feature in features])
    return export_keras(keras.Model(row, layers.Dense(3)(joined)), path, lambda batch: normal(batch, 4))


@exporter
def audio_front_end(path):
    def serve(x):
        spectrum = tf.signal.stft(x, 400, 160, 512, pad_end=True)
        mel = tf.tensordot(tf.abs(spectrum), tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 80, 7600), 1)
        window = tf.signal.inverse_stft_window_fn(160)
        return {
            "mfcc": tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-3))[..., :13],
            "again": tf.signal.inverse_stft(spectrum, 400, 160, 512, window),
            "mdct": tf.signal.inverse_mdct(tf.signal.mdct(x, 60, tf.signal.kaiser_bessel_derived_window)),
            "shifted": tf.abs(tf.signal.fftshift(tf.signal.fft(tf.cast(x[:, :101], tf.complex64)), 1)),
        }

    return export_function(path, serve, lambda batch: normal(batch, 1500))


@exporter
def detection_head(path):
    def best_of(rows):
        corners, scores = tf.sort(tf.reshape(rows[:, :4], (-1, 2, 2)), 1), rows[:, 4]
        boxes = tf.reshape(corners, (-1, 4))
        kept, soft = tf.image.non_max_suppression_with_scores(boxes, scores, 6, 0.4, 0.3, 0.5)
        found = tf.concat([tf.gather(boxes, kept), soft[:, None]], 1)
        return tf.pad(found, [[0, 6 - tf.shape(found)[0]], [0, 0]])

    def serve(x):
        x = tf.sigmoid(x)
        found, image = tf.map_fn(best_of, x), tf.reshape(x, (-1, 10, 10, 3))
        crops = tf.image.crop_and_resize(image, found[:, 0, :4], tf.range(tf.shape(x)[0]), (5, 4))
        padded, _ = tf.image.non_max_suppression_padded(x[..., :4], x[..., 4], 5, pad_to_max_output_size=True)
        combined = tf.image.combined_non_max_suppression(x[:, :, None, :4], x[..., 4:], 3, 5)
        return {
            "found": found,
            "crops": tf.image.per_image_standardization(tf.image.resize_with_pad(crops, 8, 8)),
            "padded": padded,
            "scores": combined.nmsed_scores,
            "edges": tf.image.sobel_edges(tf.image.rgb_to_yuv(image)),
            "likeness": tf.image.ssim(image, tf.image.rot90(image), 1.0, filter_size=5),
        }

    return export_function(path, serve, lambda batch: normal(batch, 50, 6))


@exporter
def python_control_flow(path):
    def serve(x):
        total, steps = tf.zeros_like(x), tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
        for index in tf.range(20):
            if index % 3 == 1:
                continue
            if tf.reduce_max(total) > 6:
                break
            ways = [lambda: tf.abs(x), lambda: tf.roll(x, 1, 1), lambda: tf.square(x)]
            total += tf.switch_case(index % 4, ways)
            steps = steps.write(steps.size(), tf.reduce_sum(total))
        squares = tf.reshape(x, (-1, 3, 3))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.transpose(tf.scan(lambda a, b: tf.tanh(a + b), tf.transpose(x)))
        return {
            "total": total,
            "steps": steps.stack(),
            "jacobian": tape.batch_jacobian(y, x),
            "mapped": tf.vectorized_map(lambda m: tf.linalg.solve(m @ tf.transpose(m) + tf.eye(3), m), squares),
            "exponential": tf.linalg.expm(squares),
            "inverse": tf.linalg.pinv(squares + 4 * tf.eye(3)),
        }

    return export_function(path, serve, lambda batch: normal(batch, 9))


@exporter
def ragged_text(path):
    def serve(x):
        words = tf.strings.split(tf.strings.regex_replace(x, "[[:punct:]]", ""))
        letters = tf.strings.unicode_decode(words, "UTF-8")
        lengths = letters.row_lengths(2)
        spec = tf.RaggedTensorSpec([None], tf.int64, 0)
        return {
            "sums": tf.map_fn(tf.cumsum, lengths, fn_output_signature=spec).to_tensor(),
            "longest": tf.map_fn(lambda row: tf.reduce_max(row.flat_values), letters, fn_output_signature=tf.int32),
            "crossed": tf.ragged.cross([words, words[:, :2]]).to_tensor(),
            "hashed": tf.ragged.cross_hashed([words, lengths], 50).to_tensor(),
            "pairs": tf.strings.ngrams(tf.concat([words, words[:, ::-1]], 1), 2).to_tensor(),
            "long": tf.strings.reduce_join(tf.ragged.boolean_mask(words, lengths > 3), 1, separator="+"),
        }

    return export_function(path, serve, sentences)


def main(folder, *names):
    for name in names or EXPORTERS:
        keras.utils.set_random_seed(0)
        path = os.path.join(folder, name)
        calls = [*map(EXPORTERS[name](path), BATCHES)]
        loaded = tf.saved_model.load(path)
        serve = loaded.signatures["serving_default"]
        results = [serve(**{key: tf.constant(value) for key, value in feeds.items()}) for feeds in calls]
        answers = [{key: value.numpy() for key, value in result.items()} for result in results]
        Path(f"{path}.pickle").write_bytes(pickle.dumps(list(zip(calls, answers))))


if __name__ == "__main__":
    main(*sys.argv[1:])
