"""Keras 3 models on its JAX back end, exported for any batch size: `keras_exports.py FOLDER`.

It needs TensorFlow and JAX, and writes a case folder for each model, with TensorFlow's results.
"""

import json
import os
import sys
from pathlib import Path

os.environ.update(KERAS_BACKEND="jax", TF_CPP_MIN_LOG_LEVEL="3")

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_random = np.random.default_rng(0)


def convolutional():
    x = images = keras.Input((16, 16, 3), name="x")
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same", activation="relu")(x))
    x = layers.MaxPooling2D()(x + layers.SeparableConv2D(8, 3, padding="same", activation="silu")(x))
    x = layers.AveragePooling2D(3, 2, "same")(layers.Conv2DTranspose(4, 3, 2, "same")(x))
    y = layers.Dense(5, activation="softmax")(layers.Dropout(0.5)(layers.Flatten()(x)))
    return keras.Model(images, y), np.float32(_random.normal(size=(3, 16, 16, 3)))


def transformer():
    ids = keras.Input((12,), dtype="int32", name="x")
    x = layers.Embedding(50, 16)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))
    return keras.Model(ids, layers.Dense(50)(layers.LSTM(8)(x))), _random.integers(0, 50, (3, 12), np.int32)


def write(folder, model, x):
    model.set_weights([weight + _random.uniform(0, 0.1, weight.shape) for weight in model.get_weights()])
    model.export(folder / "model", verbose=False)
    loaded = tf.saved_model.load(folder / "model")
    ((name, y),) = loaded.signatures["serving_default"](x=tf.constant(x)).items()
    np.savez(folder / "inputs.npz", x=x)
    np.savez(folder / "expected.npz", y=y)
    names = {"model": "model", "signature": "serving_default", "feeds": {"x": "x"}, "fetches": {name: "y"}}
    (folder / "case.json").write_text(json.dumps(names | {"rtol": 1e-4, "atol": 1e-5}))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for build in (convolutional, transformer):
        write(Path(sys.argv[1], build.__name__), *build())
