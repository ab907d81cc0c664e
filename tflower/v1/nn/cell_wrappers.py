"""Cells that add something around another cell."""

import hashlib
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import (
    Tensor,
    TensorLike,
    TensorShape,
    constant_value,
    convert_to_tensor,
    name_scope,
)
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import device
from tflower.v1.nn.activations import dropout
from tflower.v1.nn.cells import LSTMStateTuple, RNNCell, assert_like_rnncell
from tflower.v1.ops import random
from tflower.v1.ops.elementwise import floor
from tflower.v1.ops.tensor_array import TensorArray

_Step = Callable[[Any, Any], tuple[Any, Any]]


class Wrapper(RNNCell):
    """Has the state and the output of its cell, unless a subclass says otherwise."""

    def __init__(self, cell: Any, **settings: Any) -> None:
        super().__init__(**settings)
        assert_like_rnncell("cell", cell)
        self.cell = self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState"):
            return self._cell.zero_state(batch_size, dtype)


class ScopelessWrapper(Wrapper):
    """Adds no variable scope of its own. Its `call` is also given the inner cell's step."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **keywords: Any) -> Any:  # type: ignore[override]
        return self.call(inputs, state, self._cell if scope is None else partial(self._cell, scope=scope), **keywords)


class ResidualWrapper(ScopelessWrapper):
    def __init__(self, cell: Any, residual_fn: Callable[[Any, Any], Any] | None = None, **settings: Any) -> None:
        super().__init__(cell, **settings)
        self._residual_fn = residual_fn

    def call(self, inputs: Any, state: Any, step: _Step) -> tuple[Any, Any]:
        output, state = step(inputs, state)
        combine = self._residual_fn or partial(nest.map_structure, operator.add)
        return combine(inputs, output), state


class DeviceWrapper(ScopelessWrapper):
    def __init__(self, cell: Any, device: Any, **settings: Any) -> None:
        super().__init__(cell, **settings)
        self._device = device

    def call(self, inputs: Any, state: Any, step: _Step) -> tuple[Any, Any]:
        with device(self._device):
            return step(inputs, state)


def _all_but_memory(state: Any) -> Any:
    return LSTMStateTuple(False, True) if isinstance(state, LSTMStateTuple) else not isinstance(state, TensorArray)


def _chosen(visit: Callable[[Any], Any], state: Any) -> list[bool]:
    """A flag for each leaf. `visit` answers for a whole part, or with an answer for each of its children."""
    answer = visit(state)
    if not nest.is_nested(state):
        return [bool(answer)]
    parts = nest.children(state)
    answers = nest.children(answer) if nest.is_nested(answer) else [answer] * len(parts)
    flags = (_chosen(visit, part) if own else [False] * len(nest.flatten(part)) for part, own in zip(parts, answers))
    return [flag for group in flags for flag in group]


def _probability(value: Any, name: str) -> Any:
    """A float if it is known now, else a tensor."""
    if isinstance(value, TensorLike) and (value := convert_to_tensor(value)).op.type != "Const":
        return value
    number = float(constant_value(value) if isinstance(value, Tensor) else value)  # type: ignore[arg-type]
    if not 0 <= number <= 1:
        raise ValueError(f"`{name}` must be between 0 and 1, but is {number}")
    return number


class DropoutWrapper(ScopelessWrapper):
    """With `variational_recurrent`, a run draws one mask for all its steps and all its batch.

    By default an LSTM's memory, the `c` of its state, is never dropped.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Callable[[Any], Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **settings)
        self.wrapped_cell, self._seed = cell, seed
        self._dropout_state_filter = dropout_state_filter_visitor or _all_but_memory
        self._input_keep_prob = _probability(input_keep_prob, "input_keep_prob")
        self._output_keep_prob = _probability(output_keep_prob, "output_keep_prob")
        self._state_keep_prob = _probability(state_keep_prob, "state_keep_prob")
        self._noise: dict[str, list[Tensor]] = {}
        if not variational_recurrent:
            return
        if dtype is None or (input_size is None and self._drops("input")):
            raise ValueError("Variational dropout needs `dtype`, and `input_size` if it is to drop inputs")
        for role, sizes in {"input": input_size, "state": cell.state_size, "output": cell.output_size}.items():
            self._noise[role] = [
                random.uniform([1, *TensorShape(size).as_list()], dtype=dtype, seed=self._seed_for(role, index))
                for index, size in enumerate(nest.flatten(sizes) if self._drops(role) else ())
            ]

    def _drops(self, role: str) -> bool:
        keep = getattr(self, f"_{role}_keep_prob")
        return not isinstance(keep, float) or keep < 1

    def _seed_for(self, role: str, index: int) -> int | None:
        """Equal seeds would give equal masks. These are the ones that TensorFlow derives."""
        digest = hashlib.md5(f"{self._seed}{role}_{index}".encode(), usedforsecurity=False).digest()
        return None if self._seed is None else int.from_bytes(digest[:4]) % 2**31

    def _dropped(self, role: str, values: Any) -> Any:
        if not self._drops(role):
            return values
        keep, flat = getattr(self, f"_{role}_keep_prob"), nest.flatten(values)
        for index, drops in enumerate(
            _chosen(self._dropout_state_filter, values) if role == "state" else [1] * len(flat)
        ):
            if drops and self._noise:
                flat[index] = flat[index] / keep * floor(keep + self._noise[role][index])
            elif drops:
                flat[index] = dropout(flat[index], keep, seed=self._seed_for(role, index))
        return nest.pack_sequence_as(values, flat)

    def call(self, inputs: Any, state: Any, step: _Step) -> tuple[Any, Any]:
        output, state = step(self._dropped("input", inputs), state)
        state = self._dropped("state", state)
        return self._dropped("output", output), state
