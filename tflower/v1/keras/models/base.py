"""A model as a layer: its parts, its summary and its files. `training.py` adds how it is fitted."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from tflower.runtime.formats.checkpoint_paths import write_checkpoint_state
from tflower.runtime.os import folders
from tflower.v1.framework import nest
from tflower.v1.keras import backend as K
from tflower.v1.keras import layers
from tflower.v1.keras.engine import hdf5
from tflower.v1.keras.engine.layer import Layer, Node, is_in_call, takes
from tflower.v1.keras.engine.network import Input, Wiring, wire
from tflower.v1.keras.serialization import custom_object_scope, serialize
from tflower.v1.train.object_checkpoints import LoadStatus, write_objects


class Network(Layer):
    """Either the layers between `inputs` and `outputs`, or a subclass that defines `call`."""

    def __init__(self, inputs: Any = None, outputs: Any = None, name: str | None = None, **options: Any) -> None:
        super().__init__(name=name, **options)
        self._wiring: Wiring | None = None
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        if outputs is not None:
            self._connect(inputs, outputs)

    def _connect(self, inputs: Any, outputs: Any) -> None:
        inputs, outputs = (x[0] if isinstance(x, list | tuple) and len(x) == 1 else x for x in (inputs, outputs))
        self._wiring, self.built = Wiring(inputs, outputs), True
        counts = Counter(layer.name for layer in self._wiring.layers)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"The names of a model's layers must differ, but it has several of {twice}")
        self._expose(
            inputs, outputs, *([x._keras_history.layer.name for x in nest.flatten(side)] for side in (inputs, outputs))
        )
        self._inbound_nodes[:1] = [Node(Layer(name=self.name), None, None)]
        self._inbound_nodes[0].input_tensors, self._inbound_nodes[0].output_tensors = inputs, outputs

    def _expose(self, inputs: Any, outputs: Any, input_names: list[str], output_names: list[str]) -> None:
        self.inputs, self.outputs, self.input_names = nest.flatten(inputs), nest.flatten(outputs), input_names
        self.output_names = [f"{x}_{n}" if (n := output_names[:i].count(x)) else x for i, x in enumerate(output_names)]
        is_fed = [
            getattr(x._keras_history.layer, "is_placeholder", True) or x.op.type == "Placeholder" for x in self.inputs
        ]
        self._fed_inputs = [x for x, keep in zip(self.inputs, is_fed) if keep]
        self._fed_names = [name for name, keep in zip(input_names, is_fed) if keep]

    def _trace(self, sample: Any) -> None:
        """Calls a model that has no inputs of its own on placeholders like a batch of arrays."""
        names = (
            sorted(sample)
            if isinstance(sample, Mapping)
            else [f"input_{n + 1}" for n in range(len(nest.flatten(sample)))]
        )
        kinds = [
            K.floatx() if x.dtype.kind == "f" else "string" if x.dtype.kind in "OSU" else x.dtype
            for x in nest.flatten(sample)
        ]
        fed = [
            Input(x.shape[1:] or (1,), name=name, dtype=kind)
            for x, name, kind in zip(nest.flatten(sample), names, kinds)
        ]
        inputs = fed[0] if len(fed) == 1 and not isinstance(sample, Mapping) else nest.pack_sequence_as(sample, fed)
        outputs = self(inputs, **({"training": K.learning_phase()} if takes(self.call, "training") else {}))
        self._expose(inputs, outputs, names, [f"output_{n + 1}" for n in range(len(nest.flatten(outputs)))])

    def build(self, input_shape: Any) -> None:
        """A program may call this to make the variables of a model that has not been called."""
        if not self.built and not is_in_call():
            self.call(
                [K.placeholder(x) for x in input_shape] if isinstance(input_shape, list) else K.placeholder(input_shape)
            )
        self.built = True

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self._wiring is None:
            raise NotImplementedError("When subclassing the `Model` class, you should implement a `call` method.")
        return self._wiring.run(inputs)

    # Its parts

    def _parts(self) -> list[Any]:
        return list(dict.fromkeys([*(self._wiring.layers if self._wiring else ()), *super()._parts()]))

    def _listed(self) -> list[Any]:
        return self._wiring.layers if self._wiring else []

    @property
    def layers(self) -> list[Any]:
        return self._parts()

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        found = self.layers[index:][:1] if index is not None else [x for x in self.layers if x.name == name]
        if not found:
            raise ValueError(f"No such layer: {name if index is None else index}")
        return found[0]

    def _trackable_children(self) -> dict[str, Any]:
        children, weighted = {}, 0
        for number, layer in enumerate(self._listed()):
            if layer.weights:
                children[f"layer_with_weights-{weighted}"], weighted = layer, weighted + 1
            children[f"layer-{number}"] = layer
        return children | super()._trackable_children()

    @property
    def variables(self) -> list[Any]:
        """Layer by layer."""
        return list(dict.fromkeys([*(x for layer in self._parts() for x in layer.variables), *self._variables([self])]))

    @property
    def stateful(self) -> bool:  # type: ignore[override]
        return any(getattr(layer, "stateful", False) for layer in self._parts())

    @property
    def state_updates(self) -> list[Any]:
        stateful = [x for x in self._family() if isinstance(x, layers.RNN) and x.stateful]
        return [update for layer in stateful for update in layer.get_updates_for(self.inputs)]

    def reset_states(self) -> None:
        for layer in self._parts():
            if getattr(layer, "stateful", False):
                layer.reset_states()

    def summary(
        self, line_length: int | None = None, positions: Any = None, print_fn: Callable[[str], Any] | None = None
    ) -> None:
        if not self.built:
            raise ValueError(
                "This model has not yet been built: call `build`, or give its first layer an `input_shape`"
            )
        table = [("Layer (type)", "Output Shape", "Param #")]
        for layer in self.layers:
            shape = getattr(layer, "output_shape", "multiple")
            table.append((f"{layer.name} ({type(layer).__name__})", str(shape), str(layer.count_params())))
        widths = [max(map(len, column)) + 3 for column in zip(*table)]
        head, *rows = ("".join(map(str.ljust, row, widths)) for row in table)
        total, trained, rule = self.count_params(), sum(map(K.count_params, self.trainable_weights)), "=" * sum(widths)
        counts = (
            f"Total params: {total:,}",
            f"Trainable params: {trained:,}",
            f"Non-trainable params: {total - trained:,}",
        )
        for line in (f'Model: "{self.name}"', head, rule, *rows, rule, *counts):
            (print_fn or print)(line)

    # Its files

    def get_config(self) -> dict[str, Any]:
        if self._wiring is None:
            raise NotImplementedError("A subclass of Model has no configuration: save it with `save_weights`")
        return {"name": self.name, **self._wiring.get_config()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Any:
        with custom_object_scope(custom_objects):
            return cls(*wire(config, layers.deserialize), name=config.get("name"))

    def to_json(self) -> str:
        return hdf5.to_json({**serialize(self), "keras_version": hdf5.VERSION, "backend": "tensorflow"})

    def save_weights(self, filepath: Any, overwrite: bool = True, save_format: str | None = None) -> None:
        """As HDF5 if the name or `save_format` says so, and else as a checkpoint of objects."""
        path = os.fspath(filepath)
        if save_format not in (None, "tf", "tensorflow", *hdf5.ENDINGS):
            raise ValueError(f"`save_format` must be 'tf' or 'h5', not {save_format!r}")
        is_hdf5 = (save_format or os.path.splitext(path)[1][1:]) in hdf5.ENDINGS
        require_new(path if is_hdf5 else f"{path}.index", overwrite)
        if is_hdf5:
            with hdf5.writing(path) as file:
                hdf5.write_weights(file, self.layers)
        else:
            write_objects(self, path, K.get_session(self.weights))
            write_checkpoint_state(os.path.dirname(path) or os.curdir, [path])

    def load_weights(self, filepath: Any, by_name: bool = False) -> LoadStatus | None:
        if not self.weights:
            raise ValueError(f"The model {self.name} has no variables yet: call it, or `build` it, and then load")
        if hdf5.is_hdf5(filepath):
            with hdf5.reading(filepath) as file:
                hdf5.read_weights(file, self.layers, by_name)
            return None
        if by_name:
            raise NotImplementedError(
                "Only an HDF5 file is loaded `by_name`: a checkpoint follows the model's structure"
            )
        status = LoadStatus(self, filepath, {}).assert_nontrivial_match()
        status.run_restore_ops(K.get_session(self.weights))
        return status


def require_new(path: str, overwrite: bool) -> None:
    if not overwrite and folders.exists(path):
        raise FileExistsError(f"'{path}' exists, and `overwrite` is false")
