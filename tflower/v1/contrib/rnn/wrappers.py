"""Cells that put learned maps around another cell."""

import math
from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import as_list
from tflower.v1.nn.activations import bias_add, softmax
from tflower.v1.nn.cell_wrappers import ScopelessWrapper, Wrapper
from tflower.v1.nn.cells import RNNCell, affine, assert_like_rnncell
from tflower.v1.nn.embeddings import embedding_lookup
from tflower.v1.nn.layer import known_size
from tflower.v1.ops.arrays import concat, identity, reshape, split
from tflower.v1.ops.elementwise import sigmoid, tanh
from tflower.v1.ops.products import matmul, tensordot
from tflower.v1.ops.reductions import reduce_sum
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import get_variable, get_variable_scope, variable_scope


class Linear:
    """One or several matrices like `args`, side by side, times the current scope's `kernel`, plus its `bias`."""

    def __init__(
        self,
        args: Any,
        output_size: Any,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        parts = [convert_to_tensor(part) for part in as_list(args)]
        shape = [sum(known_size(part.shape.with_rank(2), 1) for part in parts), int(output_size)]
        dtype, start = parts[0].dtype.base_dtype, bias_initializer or initializers.zeros()
        self._weights = get_variable("kernel", shape, dtype, kernel_initializer)
        self._biases = get_variable("bias", shape[1:], dtype, start) if build_bias else None

    def __call__(self, args: Any) -> Tensor:
        product: Tensor = matmul(concat(as_list(args), 1), self._weights)
        return product if self._biases is None else bias_add(product, self._biases)


def linear(
    args: Any, output_size: Any, bias: bool, bias_initializer: Any = None, kernel_initializer: Any = None
) -> Tensor:
    return Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)


class EmbeddingWrapper(Wrapper):
    """Its inputs are the numbers of classes."""

    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        if min(embedding_classes, embedding_size) <= 0:
            raise ValueError(f"An embedding needs positive sizes, not {embedding_classes} and {embedding_size}")
        self._shape, self._initializer = [embedding_classes, embedding_size], initializer

    def call(self, inputs: Tensor, state: Any) -> Any:
        unit_variance = initializers.random_uniform(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or get_variable_scope().initializer or unit_variance
        embedding = get_variable("embedding", self._shape, nest.flatten(state)[0].dtype, initializer)
        return self._cell(embedding_lookup(embedding, reshape(inputs, [-1])), state)


class InputProjectionWrapper(Wrapper):
    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: int | None = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        self._num_proj, self._activation = num_proj, activation or identity

    def call(self, inputs: Tensor, state: Any) -> Any:
        return self._cell(self._activation(linear(inputs, self._num_proj, True)), state)


class OutputProjectionWrapper(Wrapper):
    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, _reuse=reuse)
        if output_size < 1:
            raise ValueError(f"`output_size` must be positive, but is {output_size}")
        self._output_size, self._activation = output_size, activation or identity

    @property
    def output_size(self) -> Any:
        return self._output_size

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        output, state = self._cell(inputs, state)
        return self._activation(linear(output, self._output_size, True)), state


class HighwayWrapper(ScopelessWrapper):
    """Gates decide how much of the input goes past the cell."""

    def __init__(self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0) -> None:
        super().__init__(cell)
        self._couples, self._carry_bias_init = couple_carry_transform_gates, carry_bias_init

    def _mixed(self, x: Tensor, output: Tensor) -> Any:
        size = known_size(x.shape.merge_with(output.shape), 1)

        def gate(name: str, start: float) -> Any:
            kernel = get_variable(f"{name}_w", [size, size])
            return sigmoid(affine([x], kernel, get_variable(f"{name}_b", [size], None, initializers.constant(start))))

        carry = gate("carry", self._carry_bias_init)
        return x * carry + output * (1 - carry if self._couples else gate("transform", -self._carry_bias_init))

    def call(self, inputs: Any, state: Any, step: Callable[..., Any]) -> tuple[Any, Any]:
        output, state = step(inputs, state)
        return nest.map_structure(self._mixed, inputs, output), state


class AttentionCellWrapper(RNNCell):
    """Attends to its own last `attn_length` outputs. The state is the cell's, what it last read, and those outputs."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        assert_like_rnncell("cell", cell)
        if nest.is_nested(cell.state_size) and not state_is_tuple:
            raise ValueError("The cell has a tuple for its state, so `state_is_tuple` must be set")
        if attn_length <= 0:
            raise ValueError(f"`attn_length` must be positive, but is {attn_length}")
        self._cell, self._attn_length, self._attn_size = cell, attn_length, attn_size or cell.output_size
        self._attn_vec_size = attn_vec_size or self._attn_size
        self._input_size, self._state_is_tuple = input_size, state_is_tuple
        self._sizes = (cell.state_size, self._attn_size, self._attn_size * attn_length)

    @property
    def state_size(self) -> Any:
        return self._sizes if self._state_is_tuple else sum(self._sizes)

    @property
    def output_size(self) -> Any:
        return self._attn_size

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        state, read, recent = state if self._state_is_tuple else split(state, list(self._sizes), 1)
        inputs = linear([inputs, read], self._input_size or known_size(inputs.shape, 1), True)
        output, state = self._cell(inputs, state)
        with variable_scope("attention"):
            memory = reshape(recent, [-1, self._attn_length, self._attn_size])
            keys = tensordot(memory, get_variable("attn_w", [1, 1, self._attn_size, self._attn_vec_size])[0, 0], 1)
            weights = get_variable("attn_v", [self._attn_vec_size])
            read = additive_read(memory, keys, weights, linear(nest.flatten(state), self._attn_vec_size, True))
        with variable_scope("attn_output_projection"):
            output = linear([output, read], self._attn_size, True)
        parts = state, read, concat([recent[:, self._attn_size :], output], 1)
        return output, parts if self._state_is_tuple else concat(parts, 1)


def additive_read(memory: Tensor, keys: Tensor, weights: Any, query: Tensor) -> Tensor:
    """The average of `memory` [batch, time, size] over time, weighted by Bahdanau's attention."""
    alignments = softmax(reduce_sum(weights * tanh(keys + query[:, None]), 2))
    return reduce_sum(alignments[..., None] * memory, 1)
