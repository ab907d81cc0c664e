"""`tf.keras` as TensorFlow 1.15 has it: layers add ops to the default graph, and models run in a session."""

from tflower.v1.keras import (
    activations,
    backend,
    callbacks,
    constraints,
    datasets,
    estimator,
    experimental,
    initializers,
    layers,
    losses,
    metrics,
    models,
    optimizers,
    regularizers,
    utils,
)
from tflower.v1.keras.engine.hdf5 import VERSION as __version__  # noqa: F401
from tflower.v1.keras.layers import Input
from tflower.v1.keras.models import Model, Sequential
from tflower.v1.keras.packaged import applications, preprocessing

__all__ = [
    "Input", "Model", "Sequential", "activations", "applications", "backend", "callbacks", "constraints", "datasets",
    "estimator", "experimental", "initializers", "layers", "losses", "metrics", "models", "optimizers", "preprocessing",
    "regularizers", "utils",
]  # fmt: skip
