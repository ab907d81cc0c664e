"""Attention mechanisms: each weighs the times of a memory [batch, time, depth] for a query.

Programs subclass them and call their parts, so the private names are TensorFlow's.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import control_dependencies
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.layers import Dense
from tflower.v1.nn.activations import softmax
from tflower.v1.ops import random
from tflower.v1.ops.arrays import pad, shape, transpose, zeros, zeros_like
from tflower.v1.ops.debugging import assert_positive
from tflower.v1.ops.elementwise import cast, clip_by_value, exp, log, rsqrt, sigmoid, square, tanh
from tflower.v1.ops.higher_order import scan
from tflower.v1.ops.indexing import one_hot, sequence_mask, where_v2
from tflower.v1.ops.products import matmul
from tflower.v1.ops.reductions import argmax, cumprod, cumsum, reduce_sum
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import get_variable, variable_scope


class AttentionMechanism:
    """`mechanism(query, state)` gives the alignments [batch, time] and its next state."""


def hardmax(logits: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Hardmax", [logits]):
        logits = convert_to_tensor(logits)
        return one_hot(argmax(logits, -1), sizes_of(logits)[-1], dtype=logits.dtype)


def safe_cumprod(x: Any, *args: Any, **options: Any) -> Any:
    """Of numbers in [0, 1], by way of logarithms, so that its gradient is finite."""
    x = convert_to_tensor(x)
    return exp(cumsum(log(clip_by_value(x, np.finfo(x.dtype.numpy).tiny, 1)), *args, **options))


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> Any:
    """Where a reader stops that starts from `previous_attention`, and stops at each time with that time's chance."""
    stops, starts = convert_to_tensor(p_choose_i), convert_to_tensor(previous_attention)
    if mode == "recursive":
        passes = transpose(1 - pad(stops[:, :-1], [[0, 0], [1, 0]]))
        reached = scan(
            lambda before, now: now[0] * before + now[1], [passes, transpose(starts)], zeros_like(starts[:, 0])
        )
        return stops * transpose(reached)
    if mode == "parallel":
        passed = safe_cumprod(1 - stops, axis=1, exclusive=True)
        return stops * passed * cumsum(starts / clip_by_value(passed, 1e-10, 1.0), axis=1)
    if mode == "hard":
        stops *= cumsum(starts, axis=1)
        return stops * cumprod(1 - stops, axis=1, exclusive=True)
    raise ValueError(f"`mode` must be 'recursive', 'parallel' or 'hard', but is {mode!r}")


def _prepare_memory(memory: Any, memory_sequence_length: Any = None, check_inner_dims_defined: bool = True) -> Any:
    """With zeros past each length."""

    def prepared(part: Any) -> Any:
        part = convert_to_tensor(part, name="memory")
        if check_inner_dims_defined and not part.shape[2:].is_fully_defined():
            raise ValueError(f"A memory's sizes after the first two must be known, but its shape is {part.shape}")
        if memory_sequence_length is None:
            return part
        mask = sequence_mask(memory_sequence_length, sizes_of(part)[1], part.dtype)
        return part * mask[(..., *[None] * (len(part.shape) - 2))]

    return nest.map_structure(prepared, memory)


def _maybe_mask_score(score: Tensor, memory_sequence_length: Any = None, score_mask_value: Any = None) -> Tensor:
    if memory_sequence_length is None:
        return score
    lengths = convert_to_tensor(memory_sequence_length)
    with control_dependencies([assert_positive(lengths, message="Each memory_sequence_length must be positive.")]):
        return where_v2(sequence_mask(lengths, sizes_of(score)[1]), score, cast(score_mask_value, score.dtype))


def _luong_score(query: Tensor, keys: Tensor, scale: Any) -> Any:
    if not query.shape[-1:].is_compatible_with(keys.shape[-1:]):
        raise ValueError(f"The query {query.shape} and the keys {keys.shape} need one depth. Is `num_units` right?")
    score = matmul(query[:, None], keys, transpose_b=True)[:, 0]
    return score if scale is None else scale * score


def _bahdanau_score(
    query: Tensor, keys: Tensor, attention_v: Any, attention_g: Any = None, attention_b: Any = None
) -> Any:
    """With a gain and a bias, the weights are normalised."""
    if attention_g is None or attention_b is None:
        return reduce_sum(attention_v * tanh(keys + query[:, None]), 2)
    weights = attention_g * attention_v * rsqrt(reduce_sum(square(attention_v)))
    return reduce_sum(weights * tanh(keys + query[:, None] + attention_b), 2)


def _private(name: str) -> Any:
    """A property for the private attribute, which a subclass may set later."""
    return property(operator.attrgetter(f"_{name}"))


class _BaseAttentionMechanism(AttentionMechanism):
    """`probability_fn(score, previous_alignments)` gives the alignments. It sees no time past a memory's length."""

    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Callable[[Any, Any], Any],
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        name: str | None = None,
    ) -> None:
        mask_value = -math.inf if score_mask_value is None else score_mask_value
        self._query_layer, self._memory_layer, self._name = query_layer, memory_layer, name
        self._probability_fn: Callable[[Any, Any], Any] = lambda score, previous: probability_fn(
            _maybe_mask_score(score, memory_sequence_length, mask_value), previous
        )
        with name_scope(name, "BaseAttentionMechanismInit", nest.flatten(memory)):
            self._values = _prepare_memory(memory, memory_sequence_length, check_inner_dims_defined)
            self._keys = self._values if memory_layer is None else memory_layer(self._values)
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size, self._alignments_size = sizes_of(self._keys)[:2]
        self.dtype = self._keys.dtype

    memory_layer, query_layer, values, keys = map(_private, ("memory_layer", "query_layer", "values", "keys"))
    batch_size, alignments_size, state_size = map(_private, ("batch_size", "alignments_size", "alignments_size"))

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return zeros([batch_size, self._alignments_size], dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.initial_alignments(batch_size, dtype)


class _ScoredAttention(_BaseAttentionMechanism):
    """Its alignments, which are also its state, follow from a score for each time."""

    _scope_name: ClassVar[str]

    def _set_up(self, num_units: int, dtype: Any, maps_query: bool, memory: Any, *args: Any, **settings: Any) -> None:
        dense = partial(Dense, num_units, use_bias=False, dtype=dtype)
        query_layer = dense(name="query_layer") if maps_query else None
        settings["memory_layer"] = dense(name="memory_layer")
        _BaseAttentionMechanism.__init__(self, query_layer, memory, *args, **settings)
        self._num_units = num_units

    def _score(self, query: Tensor) -> Any:
        raise NotImplementedError

    def __call__(self, query: Tensor, state: Any) -> tuple[Any, Any]:
        with variable_scope(None, self._scope_name, [query]):
            alignments = self._probability_fn(self._score(query), state)
        return alignments, alignments


class LuongAttention(_ScoredAttention):
    """The score is the product of the query and a key."""

    _scope_name = "luong_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        settings = {"score_mask_value": score_mask_value, "custom_key_value_fn": custom_key_value_fn, "name": name}
        self._set_up(num_units, dtype, False, memory, _memoryless(probability_fn), memory_sequence_length, **settings)
        self._scale = scale

    def _score(self, query: Tensor) -> Any:
        gain = get_variable("attention_g", (), query.dtype, initializers.ones()) if self._scale else None
        return _luong_score(query, self._keys, gain)


class BahdanauAttention(_ScoredAttention):
    """The score is a small network of the sum of the query and a key."""

    _scope_name = "bahdanau_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        settings = {"score_mask_value": score_mask_value, "custom_key_value_fn": custom_key_value_fn, "name": name}
        self._set_up(num_units, dtype, True, memory, _memoryless(probability_fn), memory_sequence_length, **settings)
        self._normalize = normalize

    def _score(self, query: Tensor) -> Any:
        units, dtype, query = self._num_units, query.dtype, self.query_layer(query)
        weights = [get_variable("attention_v", [units], dtype)]
        if self._normalize:
            weights.append(get_variable("attention_g", (), dtype, initializers.constant(math.sqrt(1 / units))))
            weights.append(get_variable("attention_b", [units], dtype, initializers.zeros()))
        return _bahdanau_score(query, self._keys, *weights)


def _memoryless(probability_fn: Callable[[Any], Any] | None) -> Callable[[Any, Any], Any]:
    return lambda score, previous: (probability_fn or softmax)(score)


def _monotonic_probability_fn(
    score: Tensor, previous_alignments: Any, sigmoid_noise: float, mode: str, seed: int | None = None
) -> Any:
    if sigmoid_noise > 0:
        score += sigmoid_noise * random.normal(shape(score), dtype=score.dtype, seed=seed)
    stops = cast(score > 0, score.dtype) if mode == "hard" else sigmoid(score)
    return monotonic_attention(stops, previous_alignments, mode)


class _BaseMonotonicAttentionMechanism(_ScoredAttention):
    """It starts at the first time, and never goes back."""

    _score_bias_init: float

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return one_hot(zeros([batch_size], dtypes.int32), self._alignments_size, dtype=dtype)

    def _score(self, query: Tensor) -> Any:
        score = super()._score(query)
        start = initializers.constant(self._score_bias_init)
        return score + get_variable("attention_score_bias", (), query.dtype, start)


class LuongMonotonicAttention(_BaseMonotonicAttentionMechanism, LuongAttention):
    _scope_name = "luong_monotonic_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        align = partial(_monotonic_probability_fn, sigmoid_noise=sigmoid_noise, mode=mode, seed=sigmoid_noise_seed)
        settings = {"score_mask_value": score_mask_value, "name": name}
        self._set_up(num_units, dtype, False, memory, align, memory_sequence_length, **settings)
        self._scale, self._score_bias_init = scale, score_bias_init


class BahdanauMonotonicAttention(_BaseMonotonicAttentionMechanism, BahdanauAttention):
    _scope_name = "bahdanau_monotonic_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        align = partial(_monotonic_probability_fn, sigmoid_noise=sigmoid_noise, mode=mode, seed=sigmoid_noise_seed)
        settings = {"score_mask_value": score_mask_value, "name": name}
        self._set_up(num_units, dtype, True, memory, align, memory_sequence_length, **settings)
        self._normalize, self._score_bias_init = normalize, score_bias_init
