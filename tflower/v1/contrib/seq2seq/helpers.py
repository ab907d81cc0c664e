"""Helpers, which tell a `BasicDecoder` what it has sampled, what it reads next and when it has finished."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, sizes_of
from tflower.v1.nn.embeddings import embedding_lookup
from tflower.v1.ops import random
from tflower.v1.ops.arrays import concat, ensure_shape, identity, move_axis, shape, size, zeros, zeros_like
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import cast, equal
from tflower.v1.ops.indexing import gather, where, where_v2
from tflower.v1.ops.reductions import argmax, reduce_all, reduce_any
from tflower.v1.ops.tensor_array import TensorArray

_Step = tuple[Any, Any, Any]  # Which sequences have finished, the next inputs and the next state.


def embedder(embedding: Any) -> Callable[[Any], Any]:
    return embedding if callable(embedding) else partial(embedding_lookup, embedding)


def ranked(value: Any, rank: int, name: str, dtype: Any = None) -> Tensor:
    tensor = convert_to_tensor(value, dtype, name)
    if tensor.shape.rank not in (None, rank):
        raise ValueError(f"`{name}` must have rank {rank}, but has the shape {tensor.shape}")
    return ensure_shape(tensor, [None] * rank) if tensor.shape.rank is None else tensor


def _sampled_classes(logits: Tensor, seed: int | None) -> Tensor:
    return random.categorical(logits, 1, dtypes.int32, seed)[:, 0]


def _by_time(inputs: Tensor, time_major: bool) -> TensorArray:
    rows = inputs if time_major else move_axis(inputs, 0, 1)
    return TensorArray(rows.dtype, shape(rows)[0], clear_after_read=False).unstack(rows)


class Helper:
    """A subclass has `initialize()`, `sample(time, outputs, state)` and `next_inputs(time, outputs, state,
    sample_ids)`. Its own properties may replace the three below.
    """

    _batch_size: Any
    _sample_ids_shape: Any = ()
    _sample_ids_dtype: Any = dtypes.int32

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def sample_ids_shape(self) -> Any:
        return TensorShape(self._sample_ids_shape)

    @property
    def sample_ids_dtype(self) -> Any:
        return self._sample_ids_dtype


class CustomHelper(Helper):
    def __init__(
        self,
        initialize_fn: Callable[[], Any],
        sample_fn: Callable[..., Any],
        next_inputs_fn: Callable[..., _Step],
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn, self._next_inputs_fn = initialize_fn, sample_fn, next_inputs_fn
        self._sample_ids_shape, self._sample_ids_dtype = sample_ids_shape or (), sample_ids_dtype or dtypes.int32

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        finished, inputs = self._initialize_fn()
        self._batch_size = size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> _Step:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Reads the given inputs, whatever the decoder has made."""

    def __init__(self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None) -> None:
        with name_scope(name, "TrainingHelper", [inputs, sequence_length]):
            self.inputs = self._inputs = convert_to_tensor(inputs, name="inputs")
            self.sequence_length = self._sequence_length = ranked(sequence_length, 1, "sequence_length")
            self._batch_size = size(self._sequence_length)
            self._input_tas = _by_time(self._inputs, time_major)
            sizes = sizes_of(self._inputs, "TrainingHelper")
            self._zero_inputs = zeros([sizes[int(time_major)], *sizes[2:]], self._inputs.dtype)

    def _inputs_at(self, time: Any) -> tuple[Tensor, Any]:
        finished = cast(self._sequence_length, dtypes.int32) <= time
        return finished, cond(reduce_all(finished), lambda: self._zero_inputs, lambda: self._input_tas.read(time))

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return self._inputs_at(0)

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return argmax(outputs, -1, output_type=dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> _Step:
        return *self._inputs_at(time + 1), state


class _ScheduledHelper(TrainingHelper):
    """Some sequences, drawn anew at each step, read what the decoder has made."""

    _sampling_probability: Tensor

    def _draw(self, seed: int | None) -> Tensor:
        chance = self._sampling_probability
        return random.uniform([self.batch_size], dtype=chance.dtype, seed=seed) < chance

    @staticmethod
    def _mixed(finished: Tensor, given: Tensor, chosen: Tensor, made: Callable[[Tensor], Tensor]) -> Any:
        """`made` is given the numbers of the chosen rows, and returns their inputs."""

        def mix() -> Tensor:
            rows = where(chosen)
            return apply("TensorScatterUpdate", given, rows, made(rows[:, 0]))

        return cond(reduce_all(finished) | ~reduce_any(chosen), lambda: given, mix)


class ScheduledEmbeddingTrainingHelper(_ScheduledHelper):
    """A sequence that reads the given input has the sample -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn, self._sampling_probability = embedder(embedding), convert_to_tensor(sampling_probability)
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return where_v2(self._draw(self._scheduling_seed), _sampled_classes(outputs, self._seed), -1)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> _Step:
        finished, given = self._inputs_at(time + 1)
        inputs = self._mixed(
            finished, given, sample_ids >= 0, lambda rows: self._embedding_fn(gather(sample_ids, rows))
        )
        return finished, inputs, state


class ScheduledOutputTrainingHelper(_ScheduledHelper):
    """The sample is 1 for a sequence that reads the decoder's output, and else 0."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Callable[[Tensor], Tensor] | None = None,
        auxiliary_inputs: Any = None,
        name: str | None = None,
    ) -> None:
        extras = [] if auxiliary_inputs is None else [convert_to_tensor(auxiliary_inputs)]
        super().__init__(concat([inputs, *extras], -1), sequence_length, time_major, name)
        self._extras = [_by_time(extra, time_major) for extra in extras]
        self._sampling_probability, self._seed = convert_to_tensor(sampling_probability), seed
        self._next_inputs_fn = next_inputs_fn or identity

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return cast(self._draw(self._seed), dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> _Step:
        def made(rows: Tensor) -> Tensor:
            extras = (gather(extra.read(time + 1), rows) for extra in self._extras)
            return concat([self._next_inputs_fn(gather(outputs, rows)), *extras], -1)

        finished, given = self._inputs_at(time + 1)
        return finished, self._mixed(finished, given, cast(sample_ids, dtypes.bool_), made), state


class GreedyEmbeddingHelper(Helper):
    """Reads the likeliest token, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens = ranked(start_tokens, 1, "start_tokens", dtypes.int32)
        self._end_token = ranked(end_token, 0, "end_token", dtypes.int32)
        self._batch_size, self._start_inputs = size(self._start_tokens), self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return zeros_like(self._start_tokens, dtypes.bool_), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return argmax(outputs, -1, output_type=dtypes.int32)

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> _Step:
        finished = equal(sample_ids, self._end_token)
        inputs = cond(reduce_all(finished), lambda: self._start_inputs, lambda: self._embedding_fn(sample_ids))
        return finished, inputs, state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        temperature = self._softmax_temperature
        return _sampled_classes(outputs if temperature is None else outputs / temperature, self._seed)


class InferenceHelper(Helper):
    def __init__(
        self,
        sample_fn: Callable[[Any], Any],
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Callable[[Any], Any],
        next_inputs_fn: Callable[[Any], Any] | None = None,
    ) -> None:
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn or identity
        self._sample_ids_shape, self._sample_ids_dtype = sample_shape, sample_dtype
        self._start_inputs = convert_to_tensor(start_inputs, name="start_inputs")
        self._batch_size = shape(self._start_inputs)[0]

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return zeros([self._batch_size], dtypes.bool_), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> _Step:
        return self._end_fn(sample_ids), self._next_inputs_fn(sample_ids), state
