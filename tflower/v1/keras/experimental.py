"""`tf.keras.experimental`."""

from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Graph
from tflower.v1 import saved_model
from tflower.v1.feature_column.base import Features
from tflower.v1.feature_column.sequences import as_steps, joined
from tflower.v1.keras import backend as K
from tflower.v1.keras.layers import DenseFeatures
from tflower.v1.keras.models import clone_model
from tflower.v1.keras.schedules import CosineDecay
from tflower.v1.keras.serialization import custom_object_scope
from tflower.v1.sessions.session import Session

__all__ = ["CosineDecay", "SequenceFeatures", "export_saved_model"]


class SequenceFeatures(DenseFeatures):
    """Gives the steps' vectors, and the sequences' lengths."""

    _of_sequences = True

    def call(self, features: Any) -> Any:
        given = Features(features)
        return joined([as_steps(x, given, partial(self._weight, x.scope_name)) for x in self._columns])


def export_saved_model(model: Any, saved_model_path: Any, custom_objects: Any = None) -> None:
    """A SavedModel that predicts. It has no graphs for training or evaluation."""
    weights = model.get_weights()
    with Graph().as_default(), Session() as session, custom_object_scope(custom_objects):
        K.set_learning_phase(0)
        copy = clone_model(model)
        copy.set_weights(weights)
        inputs, outputs = dict(zip(model.input_names, copy.inputs)), dict(zip(model.output_names, copy.outputs))
        saved_model.simple_save(session, saved_model_path, inputs, outputs)
