"""Recurrent cells. `call` takes one step's inputs and a list of states, and returns the output and the new states."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from tflower.v1.framework import nest
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.declaring import configured
from tflower.v1.keras.engine.layer import Layer, takes
from tflower.v1.keras.serialization import serialize
from tflower.v1.ops import arrays


def zero_states(state_size: Any, batch_size: Any, dtype: Any) -> Any:
    def zeros(size: Any) -> Any:
        return arrays.zeros([batch_size, *(size.as_list() if hasattr(size, "as_list") else [size])], dtype)

    return nest.map_structure(zeros, state_size)


@configured
class _Cell(Layer):
    gates: ClassVar[int]
    units: int
    activation: Any = "tanh"
    _: KW_ONLY
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    recurrent_initializer: Any = "orthogonal"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    recurrent_regularizer: Any = None
    bias_regularizer: Any = None
    kernel_constraint: Any = None
    recurrent_constraint: Any = None
    bias_constraint: Any = None
    dropout: float = 0.0
    recurrent_dropout: float = 0.0

    def _prepare(self) -> None:
        self.state_size: Any = self.units
        self.output_size = self.units
        self.reset_dropout_mask()

    def reset_dropout_mask(self) -> None:
        """Until then, every step drops the same units."""
        self._masks: dict[str, list[Any]] = {}

    reset_recurrent_dropout_mask = reset_dropout_mask

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        batch_size, dtype = (batch_size, dtype) if inputs is None else (K.shape(inputs)[0], inputs.dtype)
        return zero_states(self.state_size, batch_size, dtype)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """For the loops of `tf.nn`."""
        return nest.flatten(zero_states(self.state_size, batch_size, dtype))

    def build(self, input_shape: Any) -> None:
        width = self.gates * self.units
        self.kernel = self._add_parameter("kernel", [input_shape[-1], width])
        self.recurrent_kernel = self._add_parameter("recurrent_kernel", [self.units, width], "recurrent")
        self.bias = self._add_bias(width) if self.use_bias else None
        self.built = True

    def _add_bias(self, width: int) -> Any:
        return self._add_parameter("bias", [width])

    def _dropped(self, x: Any, setting: str, training: Any) -> list[Any]:
        """`x` for each gate, or once for all. With implementation 1, each gate has a mask of its own."""
        if not 0 < (rate := getattr(self, setting)) < 1:
            return [x]
        if setting not in self._masks:
            ones, count = K.ones_like(x), self.gates if getattr(self, "implementation", 2) == 1 else 1
            self._masks[setting] = [
                K.in_train_phase(lambda: K.dropout(ones, rate), ones, training) for _ in range(count)
            ]
        return [x * mask for mask in self._masks[setting]]

    def _by_gate(self, copies: list[Any], kernel: Any, bias: Any = None) -> list[Any]:
        if len(copies) == 1:
            y = K.dot(copies[0], kernel)
        else:
            y = K.concatenate([K.dot(*pair) for pair in zip(copies, arrays.split(kernel, len(copies), 1))])
        return list(arrays.split(y if bias is None else y + bias, kernel.shape[1].value // self.units, 1))

    def _terms(self, inputs: Any, h: Any, training: Any) -> list[Any]:
        """For each gate, the sum of the input's and the state's parts."""
        given = self._by_gate(self._dropped(inputs, "dropout", training), self.kernel, self.bias)
        kept = self._by_gate(self._dropped(h, "recurrent_dropout", training), self.recurrent_kernel)
        return [a + b for a, b in zip(given, kept)]


class SimpleRNNCell(_Cell):
    gates = 1

    def call(self, inputs: Any, states: Any, training: Any = None) -> Any:
        h = self.activation(self._terms(inputs, nest.flatten(states)[0], training)[0])
        return h, [h]


@configured
class LSTMCell(_Cell):
    recurrent_activation: Any = "hard_sigmoid"
    _: KW_ONLY
    unit_forget_bias: bool = True
    implementation: int = 1
    gates = 4

    def _prepare(self) -> None:
        super()._prepare()
        self.state_size = [self.units, self.units]

    def _add_bias(self, width: int) -> Any:
        return self._add_forgetting_bias(self.units, 2 * self.units)

    def _add_forgetting_bias(self, before: int, after: int) -> Any:
        def with_ones(shape: Any, dtype: Any) -> Any:
            first, last = (self.bias_initializer([count], dtype=dtype) for count in (before, after))
            return K.concatenate([first, arrays.ones([self.units], dtype), last])

        width = before + self.units + after
        initializer = with_ones if self.unit_forget_bias else self.bias_initializer
        return self.add_weight("bias", [width], None, initializer, self.bias_regularizer, None, self.bias_constraint)

    def call(self, inputs: Any, states: Any, training: Any = None) -> Any:
        (i, f, new, o), gate = self._terms(inputs, states[0], training), self.recurrent_activation
        c = gate(f) * states[1] + gate(i) * self.activation(new)
        h = gate(o) * self.activation(c)
        return h, [h, c]


@configured
class GRUCell(_Cell):
    recurrent_activation: Any = "hard_sigmoid"
    _: KW_ONLY
    implementation: int = 1
    reset_after: bool = False
    gates = 3

    def _add_bias(self, width: int) -> Any:
        return self._add_parameter("bias", [2, width] if self.reset_after else [width])

    def _weights_in_use(self) -> tuple[Any, Any, Any]:
        """The two kernels, and the bias that goes with each."""
        biases = arrays.unstack(self.bias) if self.use_bias and self.reset_after else [self.bias, None]
        return self.kernel, self.recurrent_kernel, biases

    def call(self, inputs: Any, states: Any, training: Any = None) -> Any:
        h, gate, cut = nest.flatten(states)[0], self.recurrent_activation, 2 * self.units
        kernel, recurrent_kernel, biases = self._weights_in_use()
        z, r, new = self._by_gate(self._dropped(inputs, "dropout", training), kernel, biases[0])
        copies = self._dropped(h, "recurrent_dropout", training)
        if self.reset_after:
            own_z, own_r, own_new = self._by_gate(copies, recurrent_kernel, biases[1])
            new += gate(r + own_r) * own_new
        else:
            own_z, own_r = self._by_gate(copies[:2], recurrent_kernel[:, :cut])
            new += K.dot(gate(r + own_r) * copies[-1], recurrent_kernel[:, cut:])
        z = gate(z + own_z)
        h = z * h + (1 - z) * self.activation(new)
        return h, [h]


class StackedRNNCells(Layer):
    def __init__(self, cells: Sequence[Any], **options: Any) -> None:
        super().__init__(**options)
        self.cells = list(cells)
        self.state_size = tuple(cell.state_size for cell in self.cells)
        self.output_size = output_size(self.cells[-1])

    def build(self, input_shape: Any) -> None:
        for cell in self.cells:
            build_cell(cell, input_shape)
            input_shape = input_shape[:1].concatenate([output_size(cell)])
        self.built = True

    def call(self, inputs: Any, states: Any, training: Any = None) -> Any:
        after = []
        for cell, own in zip(self.cells, nest.pack_sequence_as(self.state_size, nest.flatten(states))):
            inputs, own = stepper(cell, training)(inputs, own)
            after += nest.flatten(own)
        return inputs, nest.pack_sequence_as(self.state_size, after)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"cells": serialize(self.cells)}


def output_size(cell: Any) -> Any:
    return getattr(cell, "output_size", None) or nest.flatten(cell.state_size)[0]


def build_cell(cell: Any, input_shape: Any) -> None:
    if isinstance(cell, Layer) and not cell.built:
        cell.build(input_shape)
        cell.built = True


def stepper(cell: Any, training: Any, **constants: Any) -> Callable[[Any, Any], Any]:
    """One step of a cell of Keras or of `tf.nn.rnn_cell`."""
    if not isinstance(cell, Layer):
        return lambda x, states: cell(x, nest.pack_sequence_as(cell.state_size, nest.flatten(states)))
    options = {"training": training} if takes(cell.call, "training") else {}
    return lambda x, states: cell.call(x, states if nest.is_nested(states) else [states], **options, **constants)
