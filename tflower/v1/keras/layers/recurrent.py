"""Layers that run a cell, or another layer, along the time axis."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.layer import Layer, mask_of
from tflower.v1.keras.layers import cells
from tflower.v1.keras.serialization import serialize
from tflower.v1.ops import arrays

_FLAGS = "return_sequences", "return_state", "go_backwards", "stateful", "unroll", "time_major"


def _sequence_and_states(inputs: Any, initial_state: Any) -> tuple[Any, Any]:
    """The first states may follow the sequence in a list."""
    return (inputs[0], inputs[1:] or initial_state) if isinstance(inputs, list) else (inputs, initial_state)


class RNN(Layer):
    """A stateful one starts each batch from the states that the last left."""

    _settings = _FLAGS

    def __init__(
        self,
        cell: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        time_major: bool = False,
        zero_output_for_mask: bool = False,
        **options: Any,
    ) -> None:
        if "input_dim" in options or "input_length" in options:
            options.setdefault("input_shape", (options.pop("input_length", None), options.pop("input_dim", None)))
        super().__init__(**options)
        self.cell = cells.StackedRNNCells(cell) if isinstance(cell, list | tuple) else cell
        self.return_sequences, self.return_state, self.go_backwards = return_sequences, return_state, go_backwards
        self.stateful, self.unroll, self.time_major = stateful, unroll, time_major
        self.zero_output_for_mask = zero_output_for_mask
        self.states: list[Any] = []

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in super()._attributes().items() if name != "states"}

    def build(self, input_shape: Any) -> None:
        shape = input_shape[0] if isinstance(input_shape, list) else input_shape
        batch = shape[int(self.time_major)]
        cells.build_cell(self.cell, shape[:0].concatenate([batch]).concatenate(shape[2:]))
        if self.stateful:
            if batch.value is None:
                raise ValueError(f"The stateful {self.name} needs to know its batch size: give `batch_input_shape`")
            self.states = list(
                map(K.variable, nest.flatten(cells.zero_states(self.cell.state_size, batch, self.dtype)))
            )
        self.built = True

    def reset_states(self, states: Any = None) -> None:
        if not self.stateful:
            raise AttributeError("Layer must be stateful.")
        values = [np.zeros(x.shape.as_list()) for x in self.states] if states is None else nest.flatten(states)
        K.batch_set_value(zip(self.states, values, strict=True))

    def get_initial_state(self, inputs: Any) -> list[Any]:
        batch = sizes_of(inputs)[int(self.time_major)]
        if isinstance(self.cell, Layer) and hasattr(self.cell, "get_initial_state"):
            return nest.flatten(self.cell.get_initial_state(None, batch, inputs.dtype))
        return nest.flatten(cells.zero_states(self.cell.state_size, batch, inputs.dtype))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return nest.flatten(mask)[0] if self.return_sequences else None

    def call(
        self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None, constants: Any = None
    ) -> Any:
        inputs, states = _sequence_and_states(inputs, initial_state)
        states = nest.flatten(states) if states is not None else [x.read_value() for x in self.states]
        for part in self._family():
            getattr(part, "reset_dropout_mask", lambda: None)()
        step = cells.stepper(
            self.cell, training, **({} if constants is None else {"constants": nest.flatten(constants)})
        )
        layout: dict[str, Any] = {"time_major": self.time_major, "zero_output_for_mask": self.zero_output_for_mask}
        start = states or self.get_initial_state(inputs)
        last, outputs, states = K.rnn(step, inputs, start, self.go_backwards, nest.flatten(mask)[0], **layout)
        self.add_update(list(zip(self.states, states)))
        output = outputs if self.return_sequences else last
        return [output, *states] if self.return_state else output

    def get_config(self) -> dict[str, Any]:
        return (
            super().get_config()
            | self._cell_config()
            | ({"zero_output_for_mask": True} if self.zero_output_for_mask else {})
        )

    def _cell_config(self) -> dict[str, Any]:
        return {"cell": serialize(self.cell)}


class OfCell(RNN):
    """Takes the arguments of its cell, and those of RNN."""

    kind: ClassVar[Any]

    def __init__(self, *args: Any, **options: Any) -> None:
        own = {name: options.pop(name) for name in self.kind._settings if name in options}
        super().__init__(self.kind(*args, dtype=options.get("dtype"), **own), **options)
        vars(self).update({name: getattr(self.cell, name) for name in self.kind._settings})

    def _cell_config(self) -> dict[str, Any]:
        return {name: serialize(getattr(self.cell, name)) for name in self.kind._settings}


class SimpleRNN(OfCell):
    kind = cells.SimpleRNNCell


class GRU(OfCell):
    kind = cells.GRUCell


class LSTM(OfCell):
    kind = cells.LSTMCell


class Wrapper(Layer):
    _settings: Any = ("layer",)

    def __init__(self, layer: Layer, **options: Any) -> None:
        super().__init__(**options)
        self.layer = layer


class TimeDistributed(Wrapper):
    """Applies a layer to every step, as one large batch. The further axes of a mask go to that layer."""

    def build(self, input_shape: Any) -> None:
        if not hasattr(self.layer, "layers"):  # A model is built when it is called.
            cells.build_cell(self.layer, input_shape[:1].concatenate(input_shape[2:]))

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        batch, steps, *rest = sizes_of(inputs)
        x = K.reshape(inputs, [-1, *rest])
        if mask is not None and K.ndim(mask) > 2:
            x._keras_mask = K.reshape(mask, [-1, *sizes_of(mask)[2:]])
            mask = K.any(mask, list(range(2, K.ndim(mask))))
        y = self.layer(x, training=training)
        outputs, inner = K.reshape(y, [batch, steps, *sizes_of(y)[1:]]), mask_of(y)
        outputs._keras_mask = mask if inner is None else K.reshape(inner, [batch, steps, *sizes_of(inner)[1:]])
        return outputs


class Bidirectional(Wrapper):
    _settings = "layer", "merge_mode"
    _MERGES: ClassVar[Mapping[Any, Any]] = {
        "concat": lambda a, b: [K.concatenate([a, b])],
        "sum": lambda a, b: [a + b],
        "mul": lambda a, b: [a * b],
        "ave": lambda a, b: [(a + b) / 2],
        None: lambda a, b: [a, b],
    }

    def __init__(
        self,
        layer: RNN,
        merge_mode: str | None = "concat",
        weights: Any = None,
        backward_layer: Any = None,
        **options: Any,
    ) -> None:
        if merge_mode not in self._MERGES:
            raise ValueError(f"merge_mode must be one of {list(self._MERGES)}, not {merge_mode!r}")
        super().__init__(layer, weights=weights, **options)
        self.merge_mode, self.stateful, self._has_own_backward = merge_mode, layer.stateful, backward_layer is not None
        self.return_sequences, self.return_state = layer.return_sequences, layer.return_state
        self.forward_layer = _copy(layer, layer.go_backwards)
        self.backward_layer = backward_layer or _copy(layer, not layer.go_backwards)
        for prefix, part in (("forward_", self.forward_layer), ("backward_", self.backward_layer)):
            part.name, part.zero_output_for_mask = prefix + part.name, layer.return_sequences

    def build(self, input_shape: Any) -> None:
        for part in (self.forward_layer, self.backward_layer):
            with K.name_scope(part.name):
                part.dtype = part.dtype or self.dtype
                part.build(input_shape)

    def reset_states(self) -> None:
        self.forward_layer.reset_states()
        self.backward_layer.reset_states()

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return [nest.flatten(mask)[0]] * (1 if self.merge_mode else 2) if self.return_sequences else None

    def call(self, inputs: Any, training: Any = None, mask: Any = None, initial_state: Any = None) -> Any:
        inputs, states = _sequence_and_states(inputs, initial_state)
        halves = (states[: len(states) // 2], states[len(states) // 2 :]) if states else (None, None)
        (a, *forward), (b, *backward) = (
            nest.flatten(part(inputs, mask=mask, training=training, initial_state=own))
            for part, own in zip((self.forward_layer, self.backward_layer), halves)
        )
        b = arrays.reverse(b, [0 if self.forward_layer.time_major else 1]) if self.return_sequences else b
        outputs = [*self._MERGES[self.merge_mode](a, b), *forward, *backward]
        return outputs[0] if len(outputs) == 1 else outputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | (
            {"backward_layer": serialize(self.backward_layer)} if self._has_own_backward else {}
        )


def _copy(layer: RNN, go_backwards: bool) -> Any:
    """Settings are handed over as objects, since a function of the program's has no configuration."""
    config = layer.get_config() | {"go_backwards": go_backwards}
    if isinstance(layer, OfCell):
        config |= {name: getattr(layer.cell, name) for name in layer.kind._settings if name in config}
    else:
        config["cell"] = _copy_cell(layer.cell)
    return type(layer)(**config)


def _copy_cell(cell: Any) -> Any:
    if isinstance(cell, cells.StackedRNNCells):
        return list(map(_copy_cell, cell.cells))
    return cell.from_config(cell.get_config())
