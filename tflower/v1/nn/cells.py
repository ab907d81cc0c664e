"""The recurrent cells. The variables have TensorFlow's names and layouts, so its checkpoints restore.

Programs subclass these cells and read their settings, so the private attributes have TensorFlow's names too.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tflower.compiler.frontend.graph import (
    Tensor,
    TensorLike,
    TensorShape,
    convert_to_tensor,
    get_default_graph,
    name_scope,
)
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.nn.activations import bias_add
from tflower.v1.nn.by_name import as_activation
from tflower.v1.nn.layer import Layer, known_size
from tflower.v1.ops.arrays import concat, reshape, split, zeros
from tflower.v1.ops.elementwise import clip_by_value, sigmoid, tanh
from tflower.v1.ops.products import matmul
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import get_variable_scope, variable_scope


class LSTMStateTuple(NamedTuple):
    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        return self.c.dtype


def zero_state_tensors(sizes: Any, batch_size: Any, dtype: Any) -> Any:
    """Each size is a number or a shape, and may be a tensor."""

    def blank(size: Any) -> Tensor:
        if isinstance(size, TensorLike):
            return zeros(concat([[batch_size], reshape(size, [-1])], 0), dtype)
        return zeros([batch_size, *TensorShape(size).as_list()], dtype)

    return nest.map_structure(blank, sizes)


def assert_like_rnncell(cell_name: str, cell: Any) -> None:
    if not (callable(cell) and hasattr(cell, "state_size") and hasattr(cell, "output_size")):
        raise TypeError(f"'{cell_name}' must be a callable with a `state_size` and an `output_size`, but is {cell!r}")


class RNNCell(Layer):
    """`cell(inputs, state)` gives the output and the next state. A subclass has `state_size` and `output_size`."""

    if TYPE_CHECKING:  # A subclass may have them as plain attributes.

        @property
        def state_size(self) -> Any: ...
        @property
        def output_size(self) -> Any: ...

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **keywords: Any) -> Any:  # type: ignore[override]
        """The cell also holds what its `call` makes with `get_variable`.

        As in TensorFlow, it does not use up its default name, so a second cell of its class can reuse its variables.
        """
        everything = get_default_graph().get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
        count = len(everything)
        with variable_scope(get_variable_scope(), auxiliary_name_scope=False):
            results = super().__call__(inputs, state, scope=scope, **keywords)
        if made := everything[count:]:
            held = set(self.variables)
            self._own.variables += [variable for variable in made if variable not in held]
        return results

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A cell with these settings that has not been called. It shares the tensors among them."""
        twin = memo[id(self)] = object.__new__(type(self))

        def copied(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return nest.like(value, list(map(copied, value)))
            return copy.deepcopy(value, memo) if isinstance(value, RNNCell) else value

        vars(twin).update({name: copied(value) for name, value in vars(self).items() if name != "_own"})
        if self.built:
            twin.built, twin._scope = False, None
        return twin

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState"):
            return zero_state_tensors(self.state_size, batch_size, dtype)

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        if inputs is not None:
            inputs = convert_to_tensor(inputs)
            batch_size, dtype = sizes_of(inputs)[0], inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("Without `inputs`, both `batch_size` and `dtype` must be given")
        return self.zero_state(batch_size, dtype)

    def _add_affine(
        self, prefix: str, shape: list[int], kernel_initializer: Any = None, bias_initializer: Any = None
    ) -> tuple[Any, Any]:
        kernel = self.add_weight(f"{prefix}kernel", shape, initializer=kernel_initializer)
        return kernel, self.add_weight(f"{prefix}bias", shape[1:], initializer=bias_initializer or initializers.zeros())


def affine(inputs: Sequence[Tensor], kernel: Any, bias: Any) -> Tensor:
    return bias_add(matmul(concat(inputs, 1), kernel), bias)


def clipped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else clip_by_value(x, -limit, limit)


class LayerRNNCell(RNNCell):
    """A cell that takes its name as other layers do: a second of its class is `gru_cell_1`."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **keywords: Any) -> Any:  # type: ignore[override]
        return Layer.__call__(self, inputs, state, scope=scope, **keywords)


class UnitCell(LayerRNNCell):
    """A cell of some number of units, which are also its state and its output unless a subclass says otherwise."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, **{"_reuse": reuse, **settings})
        self._num_units = num_units
        self._activation = as_activation(activation) or tanh

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units


class BasicRNNCell(UnitCell):
    def build(self, input_shape: Any) -> None:
        units = self._num_units
        self._kernel, self._bias = self._add_affine("", [known_size(input_shape, -1) + units, units])

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output = self._activation(affine([inputs, state], self._kernel, self._bias))
        return output, output


class GRUCell(UnitCell):
    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **settings)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        features, units = known_size(input_shape, -1), self._num_units
        self._gate_kernel, self._gate_bias = self._add_affine(
            "gates/",
            [features + units, 2 * units],
            self._kernel_initializer,
            self._bias_initializer or initializers.ones(),
        )
        self._build_candidate(features)

    def _build_candidate(self, features: int) -> None:
        shape = [features + self._num_units, self._num_units]
        self._candidate_kernel, self._candidate_bias = self._add_affine(
            "candidate/", shape, self._kernel_initializer, self._bias_initializer
        )

    def _candidate(self, inputs: Tensor, state: Tensor, reset: Tensor) -> Tensor:
        return affine([inputs, reset * state], self._candidate_kernel, self._candidate_bias)

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        reset, keep = split(sigmoid(affine([inputs, state], self._gate_kernel, self._gate_bias)), 2, 1)
        output = keep * state + (1 - keep) * self._activation(self._candidate(inputs, state, reset))
        return output, output


class LSTMCell(UnitCell):
    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **settings: Any,
    ) -> None:
        """Shards only place the weights on devices. A checkpoint has them under the same names."""
        super().__init__(num_units, activation, reuse, name, dtype, **settings)
        self._use_peepholes, self._initializer, self._num_proj = use_peepholes, initializer, num_proj
        self._cell_clip, self._proj_clip = cell_clip, proj_clip
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self._num_proj or self._num_units)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, input_shape: Any) -> None:
        units, add = self._num_units, partial(self.add_weight, initializer=self._initializer)
        rows = known_size(input_shape, -1) + (self._num_proj or units)
        self._kernel, self._bias = self._add_affine("", [rows, 4 * units], self._initializer)
        self._peepholes = {gate: add(f"w_{gate}_diag", [units]) for gate in "fio" if self._use_peepholes}
        if self._num_proj:
            self._proj_kernel = add("projection/kernel", [units, self._num_proj])

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        cell, hidden = self._parts(state)
        gates = dict(zip("icfo", split(affine([inputs, hidden], self._kernel, self._bias), 4, 1)))
        gates["f"] += self._forget_bias

        def opening(gate: str, cell: Tensor) -> Any:
            return sigmoid(gates[gate] + self._peepholes[gate] * cell if self._peepholes else gates[gate])

        cell = clipped(opening("f", cell) * cell + opening("i", cell) * self._activation(gates["c"]), self._cell_clip)
        return self._results(cell, opening("o", cell) * self._activation(cell))

    def _parts(self, state: Any) -> Any:
        return state if self._state_is_tuple else split(state, [self._num_units, self._num_proj or self._num_units], 1)

    def _results(self, cell: Tensor, hidden: Tensor) -> tuple[Tensor, Any]:
        if self._num_proj:
            hidden = clipped(matmul(hidden, self._proj_kernel), self._proj_clip)
        return hidden, LSTMStateTuple(cell, hidden) if self._state_is_tuple else concat([cell, hidden], 1)


class BasicLSTMCell(LSTMCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **settings: Any,
    ) -> None:
        settings |= {"activation": activation, "reuse": reuse, "name": name, "dtype": dtype}
        super().__init__(num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, **settings)


class MultiRNNCell(RNNCell):
    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not isinstance(cells, list | tuple):
            raise TypeError(f"`cells` must be a list or a tuple, but is {cells!r}")
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("Some cells have tuples for states, so `state_is_tuple` must be set")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        with name_scope(f"{type(self).__name__}ZeroState"):
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        if self._state_is_tuple and not nest.is_nested(state):
            raise ValueError(f"The state must be a tuple of length {len(self._cells)}, but is {state!r}")
        states = list(state if self._state_is_tuple else split(state, [cell.state_size for cell in self._cells], 1))
        for number, cell in enumerate(self._cells):
            with variable_scope(f"cell_{number}"):
                inputs, states[number] = cell(inputs, states[number])
        return inputs, tuple(states) if self._state_is_tuple else concat(states, 1)
