"""`tf.keras.models`: Sequential, and models from files and from other models."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from tflower.v1 import logging
from tflower.v1.framework import nest
from tflower.v1.keras import backend as K
from tflower.v1.keras import layers, losses, metrics
from tflower.v1.keras.engine import hdf5
from tflower.v1.keras.engine.layer import Layer
from tflower.v1.keras.engine.network import Input, InputLayer
from tflower.v1.keras.models.training import Model
from tflower.v1.keras.serialization import custom_object_scope, serialize

__all__ = ["Model", "Sequential", "clone_model", "load_model", "model_from_config", "model_from_json", "save_model"]


def _first_input(layer: Any) -> tuple[Any, Any]:
    while isinstance(layer, Model) and layer._listed():
        layer = layer._listed()[0]
    return getattr(layer, "_batch_input_shape", None), layer.dtype


class Sequential(Model):
    """If its first layer knows its input's shape, each layer is built as it is added; else at the first call."""

    def __init__(self, layers: Iterable[Any] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self._chain: list[Any] = []
        for layer in layers or ():
            self.add(layer)

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in super()._attributes().items() if name != "_chain"}

    def _listed(self) -> list[Any]:
        return self._chain

    def _parts(self) -> list[Any]:
        return list(dict.fromkeys([*(x for x in self._chain if not isinstance(x, InputLayer)), *self._held(Layer)]))

    def add(self, layer: Any) -> None:
        layer = layer._keras_history.layer if K.is_keras_tensor(layer) else layer
        if not hasattr(layer, "build"):
            raise TypeError(f"The added layer must be an instance of class Layer. Found: {layer!r}")
        if not self._chain and not isinstance(layer, InputLayer) and (known := _first_input(layer))[0]:
            self.add(InputLayer(batch_input_shape=known[0], dtype=known[1], name=f"{layer.name}_input"))
        if not self._chain and isinstance(layer, InputLayer):
            self._connect(layer.output, layer.output)
        elif self._wiring:
            self._connect(self.inputs, layer(self.outputs[0]))
        self._chain.append(layer)
        self._objective = self._predict = None

    def pop(self) -> None:
        if not self.layers:
            raise TypeError("There are no layers in the model.")
        self._chain.pop()
        if self._wiring:
            self._connect(self.inputs, self.outputs[0]._keras_history.node.input_tensors)
        self._objective = self._predict = None

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        for layer in self._chain:
            inputs = inputs if isinstance(layer, InputLayer) else layer(inputs)
        return inputs

    def predict_proba(self, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
        return self.predict(x, batch_size, verbose)

    def predict_classes(self, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
        scores = self.predict(x, batch_size, verbose)
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")

    def get_config(self) -> dict[str, Any]:
        entries = serialize(self.layers)
        if len(self.inputs) == 1:
            entries[0]["config"]["batch_input_shape"] = K.int_shape(self.inputs[0])
        return {"name": self.name, "layers": entries}

    @classmethod
    def from_config(cls, config: Any, custom_objects: Any = None) -> Any:
        config = {"layers": config} if isinstance(config, list) else config  # As Keras wrote it before 2.2.3.
        model = cls([layers.deserialize(entry, custom_objects) for entry in config["layers"]], config.get("name"))
        if not model.inputs and config.get("build_input_shape"):
            model.build(tuple(config["build_input_shape"]))
        return model


layers.CLASSES.update(Model=Model, Functional=Model, Sequential=Sequential)
model_from_config = layers.deserialize


def save_model(model: Model, filepath: Any, *args: Any, **options: Any) -> None:
    model.save(filepath, *args, **options)


def model_from_json(json_string: str | bytes, custom_objects: Any = None) -> Any:
    return model_from_config(json.loads(json_string), custom_objects)


def _revived(stored: Any, get: Callable[[Any], Any]) -> Any:
    """Lists and dictionaries as `compile` takes them, with an object in place of each configuration."""
    if isinstance(stored, dict):
        return get(stored) if "class_name" in stored else {name: _revived(x, get) for name, x in stored.items()}
    return [_revived(x, get) for x in stored] if isinstance(stored, list) else stored


def load_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
    with hdf5.reading(filepath) as file, custom_object_scope(custom_objects):
        if "model_config" not in file.attrs:
            raise ValueError(f"'{filepath}' holds weights, but no model: build the model, and use `load_weights`")
        model = model_from_json(file.attrs["model_config"])
        hdf5.read_weights(file, model.layers, False)
        if compile and "training_config" in file.attrs:
            settings = json.loads(file.attrs["training_config"])
            for key, get in (("loss", losses.get), ("metrics", metrics.get), ("weighted_metrics", metrics.get)):
                settings[key] = _revived(settings.get(key), get)
            model.compile(settings.pop("optimizer_config"), **settings)
            if "optimizer_weights" in file:
                model._make_train_function()
                values = hdf5.read_values(file["optimizer_weights"])
                if [x.shape for x in values] == list(map(K.int_shape, model.optimizer.weights)):
                    model.optimizer.set_weights(values)
                else:
                    logging.warning("The optimizer's state in '%s' does not fit, so it starts afresh.", filepath)
    return model


def _fresh(layer: Any) -> Any:
    if isinstance(layer, Model):
        return clone_model(layer)
    own: dict[Any, Any] = {layer.name: layer.function} if isinstance(layer, layers.Lambda) else {}
    return layers.deserialize(serialize(layer), own | {type(layer).__name__: type(layer)})


def clone_model(model: Model, input_tensors: Any = None, clone_function: Any = None) -> Model:
    """The same layers with new weights."""
    copy = clone_function or _fresh
    given = [] if input_tensors is None else nest.flatten(input_tensors)
    starts = [x if K.is_keras_tensor(x) else Input(tensor=x) for x in given]
    starts = starts or [
        Input(batch_shape=x.shape.as_list(), dtype=x.dtype, name=n)
        for x, n in zip(model.inputs, getattr(model, "input_names", ()))
    ]
    if isinstance(model, Sequential):
        return Sequential([*starts, *map(copy, model.layers)], model.name)
    if model._wiring is None:
        raise ValueError("Only a Sequential model, or one made from inputs and outputs, can be cloned")
    copies = {layer: copy(layer) for layer in model.layers if not isinstance(layer, InputLayer)}
    return Model(starts, model._wiring.run(starts, copies.__getitem__), model.name)
