"""`tf.nn.rnn_cell`. The variables have TensorFlow's names and layouts, so its checkpoints restore."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, repeat
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorShape
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import device
from tflower.v1.nn.activations import bias_add, dropout
from tflower.v1.nn.layer import Layer, known_size
from tflower.v1.ops.arrays import concat, split, zeros
from tflower.v1.ops.elementwise import clip_by_value, sigmoid, tanh
from tflower.v1.ops.products import matmul
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import variable_scope

__all__ = [
    "BasicLSTMCell", "BasicRNNCell", "DeviceWrapper", "DropoutWrapper", "GRUCell", "LSTMCell", "LSTMStateTuple",
    "MultiRNNCell", "RNNCell", "ResidualWrapper",
]  # fmt: skip

_Step = Callable[[Any, Any], tuple[Any, Any]]


class LSTMStateTuple(NamedTuple):
    c: Any
    h: Any


class RNNCell(Layer):
    """`cell(inputs, state)` gives the output and the next state. A subclass has `state_size` and `output_size`."""

    state_size: Any
    output_size: Any

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **keywords: Any) -> Any:  # type: ignore[override]
        return super().__call__(inputs, state, scope=scope, **keywords)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """A size is a number or a shape."""
        return nest.map_structure(
            lambda size: zeros([batch_size, *TensorShape(size).as_list()], dtype), self.state_size
        )

    def _affine(
        self, prefix: str, shape: list[int], kernel_initializer: Any = None, bias_initializer: Any = None
    ) -> list[Any]:
        kernel = self.add_weight(f"{prefix}kernel", shape, initializer=kernel_initializer)
        bias = self.add_weight(f"{prefix}bias", shape[1:], initializer=bias_initializer or initializers.zeros())
        return [kernel, bias]


def _applied(affine: list[Any], inputs: Tensor, state: Tensor) -> Tensor:
    kernel, bias = affine
    return bias_add(matmul(concat([inputs, state], 1), kernel), bias)


@dataclass(eq=False)
class BasicRNNCell(RNNCell):
    num_units: int
    activation: Any = None

    def __post_init__(self) -> None:
        self.state_size = self.output_size = self.num_units

    def build(self, input_shape: Any) -> None:
        self._weights = self._affine("", [known_size(input_shape, -1) + self.num_units, self.num_units])

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output = (self.activation or tanh)(_applied(self._weights, inputs, state))
        return output, output


@dataclass(eq=False, kw_only=True)
class GRUCell(BasicRNNCell):
    kernel_initializer: Any = None
    bias_initializer: Any = None

    def build(self, input_shape: Any) -> None:
        rows, units = known_size(input_shape, -1) + self.num_units, self.num_units
        open_gates = self.bias_initializer or initializers.ones()
        self._gates = self._affine("gates/", [rows, 2 * units], self.kernel_initializer, open_gates)
        self._candidate = self._affine("candidate/", [rows, units], self.kernel_initializer, self.bias_initializer)

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        reset, keep = split(sigmoid(_applied(self._gates, inputs, state)), 2, 1)
        candidate = (self.activation or tanh)(_applied(self._candidate, inputs, reset * state))
        output = keep * state + (1 - keep) * candidate
        return output, output


def _clipped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else clip_by_value(x, -limit, limit)


@dataclass(eq=False)
class LSTMCell(RNNCell):
    num_units: int
    use_peepholes: bool = False
    cell_clip: float | None = None
    initializer: Any = None
    num_proj: int | None = None
    proj_clip: float | None = None
    forget_bias: float = field(default=1.0, kw_only=True)
    state_is_tuple: bool = field(default=True, kw_only=True)
    activation: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.output_size = self.num_proj or self.num_units
        self._sizes = LSTMStateTuple(self.num_units, self.output_size)
        self.state_size = self._sizes if self.state_is_tuple else sum(self._sizes)

    def build(self, input_shape: Any) -> None:
        units = self.num_units
        self._weights = self._affine("", [known_size(input_shape, -1) + self.output_size, 4 * units], self.initializer)
        peeping = "fio" if self.use_peepholes else ""
        self._peepholes = {
            gate: self.add_weight(f"w_{gate}_diag", [units], initializer=self.initializer) for gate in peeping
        }
        if self.num_proj:
            self._projection = self.add_weight(
                "projection/kernel", [units, self.num_proj], initializer=self.initializer
            )

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        cell, hidden = state if self.state_is_tuple else split(state, list(self._sizes), 1)
        gates = dict(zip("icfo", split(_applied(self._weights, inputs, hidden), 4, 1)))
        activation = self.activation or tanh
        gates["f"] += self.forget_bias

        def opening(gate: str, cell: Tensor) -> Any:
            return sigmoid(gates[gate] + self._peepholes[gate] * cell if self._peepholes else gates[gate])

        cell = _clipped(opening("f", cell) * cell + opening("i", cell) * activation(gates["c"]), self.cell_clip)
        hidden = opening("o", cell) * activation(cell)
        if self.num_proj:
            hidden = _clipped(matmul(hidden, self._projection), self.proj_clip)
        return hidden, LSTMStateTuple(cell, hidden) if self.state_is_tuple else concat([cell, hidden], 1)


class BasicLSTMCell(LSTMCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(
            num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, activation=activation, **settings
        )


@dataclass(eq=False)
class MultiRNNCell(RNNCell):
    cells: Sequence[RNNCell]
    state_is_tuple: bool = True

    def __post_init__(self) -> None:
        if not self.cells:
            raise ValueError("MultiRNNCell needs at least one cell")
        self._sizes = tuple(cell.state_size for cell in self.cells)
        self.state_size = self._sizes if self.state_is_tuple else sum(self._sizes)
        self.output_size = self.cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self.state_is_tuple:
            return super().zero_state(batch_size, dtype)
        return tuple(cell.zero_state(batch_size, dtype) for cell in self.cells)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        states = list(state if self.state_is_tuple else split(state, list(self._sizes), 1))
        for number, cell in enumerate(self.cells):
            with variable_scope(f"cell_{number}"):
                inputs, states[number] = cell(inputs, states[number])
        return inputs, tuple(states) if self.state_is_tuple else concat(states, 1)


@dataclass(eq=False)
class _Wrapper(RNNCell):
    """Adds no variable scope of its own. Its `call` is also given the inner cell's step."""

    cell: RNNCell

    def __post_init__(self) -> None:
        self.state_size, self.output_size = self.cell.state_size, self.cell.output_size

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **keywords: Any) -> Any:  # type: ignore[override]
        return self.call(inputs, state, self.cell if scope is None else partial(self.cell, scope=scope), **keywords)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.cell.zero_state(batch_size, dtype)


@dataclass(eq=False)
class ResidualWrapper(_Wrapper):
    residual_fn: Callable[[Any, Any], Any] | None = None

    def call(self, inputs: Any, state: Any, step: _Step) -> tuple[Any, Any]:
        output, state = step(inputs, state)
        combine = self.residual_fn or partial(nest.map_structure, operator.add)
        return combine(inputs, output), state


@dataclass(eq=False)
class DeviceWrapper(_Wrapper):
    device: Any

    def call(self, inputs: Any, state: Any, step: _Step) -> tuple[Any, Any]:
        with device(self.device):
            return step(inputs, state)


@dataclass(eq=False)
class DropoutWrapper(_Wrapper):
    """An LSTM's cell state is never dropped."""

    input_keep_prob: Any = 1.0
    output_keep_prob: Any = 1.0
    state_keep_prob: Any = 1.0
    seed: int | None = field(default=None, kw_only=True)

    def call(self, inputs: Any, state: Any, step: _Step) -> tuple[Any, Any]:
        seeds = repeat(None) if self.seed is None else count(self.seed)  # Equal seeds would give equal masks.

        def dropped(x: Any, keep_prob: Any) -> Any:
            if isinstance(x, LSTMStateTuple):
                return x._replace(h=dropped(x.h, keep_prob))
            if isinstance(x, tuple | list):
                return tuple(dropped(part, keep_prob) for part in x)
            return dropout(x, keep_prob, seed=next(seeds))

        output, state = step(dropped(inputs, self.input_keep_prob), state)
        return dropped(output, self.output_keep_prob), dropped(state, self.state_keep_prob)
