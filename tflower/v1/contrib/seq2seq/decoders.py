"""The loop that runs a decoder, and the decoder that follows one sequence for each input."""

from contextlib import suppress
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorShape, name_scope
from tflower.runtime import dtypes
from tflower.v1.contrib.seq2seq.helpers import Helper, ranked
from tflower.v1.framework import nest
from tflower.v1.nn.cells import assert_like_rnncell
from tflower.v1.nn.recurrence import transpose_batch_time, unless_finished
from tflower.v1.ops.arrays import zeros_like
from tflower.v1.ops.control_flow import while_loop
from tflower.v1.ops.indexing import where_v2
from tflower.v1.ops.reductions import reduce_all
from tflower.v1.ops.tensor_array import TensorArray
from tflower.v1.state.variable_scopes import variable_scope


class Decoder:
    """A subclass has `batch_size`, `output_size`, `output_dtype` and two methods.

    `initialize()` gives which sequences have finished, the first inputs and the first state.
    `step(time, inputs, state)` gives the outputs, the next state, the next inputs and which have finished.
    """

    tracks_own_finished: Any = False
    """Unless it does, a sequence that has finished once stays so."""

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        return outputs, final_state


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(Decoder):
    def __init__(self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None) -> None:
        assert_like_rnncell("cell", cell)
        if not isinstance(helper, Helper):
            raise TypeError(f"`helper` must be a Helper, but is {helper!r}")
        self._helper: Any = helper
        self._cell, self._initial_state, self._output_layer = cell, initial_state, output_layer

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        shapes = nest.map_structure(lambda size: TensorShape([None]).concatenate(size), self._cell.output_size)
        return nest.map_structure(lambda shape: shape[1:], self._output_layer.compute_output_shape(shapes))

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_state)[0].dtype
        sizes = self._rnn_output_size() if nest.is_nested(self._cell.output_size) else None
        return BasicDecoderOutput(nest.map_structure(lambda _: dtype, sizes), self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> tuple[Any, ...]:
        return *self._helper.initialize(), self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        with name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            outputs = outputs if self._output_layer is None else self._output_layer(outputs)
            samples = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=samples
            )
            return BasicDecoderOutput(outputs, samples), state, inputs, finished


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """Step until every sequence has finished. Gives the outputs, the last state and the lengths.

    With `impute_finished`, a sequence that has finished gives zeros and keeps its state.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"`decoder` must be a Decoder, but is {decoder!r}")
    given: Any = decoder

    def body(time: Tensor, finished: Tensor, lengths: Tensor, inputs: Any, state: Any, logs: Any) -> tuple[Any, ...]:
        outputs, following, next_inputs, ends = given.step(time, inputs, state)
        if impute_finished:
            outputs = unless_finished(finished, outputs, nest.map_structure(zeros_like, outputs))
            following = unless_finished(finished, following, state)
        logs = nest.map_structure(lambda log, output: log.write(time, output), logs, outputs, check_types=False)
        lengths = where_v2(finished, lengths, time + 1)
        ends = ends if decoder.tracks_own_finished else finished | ends
        return time + 1, ends, lengths, next_inputs, following, logs

    with variable_scope(scope, "decoder"):
        limit = None if maximum_iterations is None else ranked(maximum_iterations, 0, "maximum_iterations")
        finished, inputs, state = given.initialize()
        logs = nest.map_structure(lambda dtype: TensorArray(dtype, 0, dynamic_size=True), given.output_dtype)
        start = (0, finished, zeros_like(finished, dtypes.int32), inputs, state, logs)
        _, _, lengths, _, state, logs = while_loop(
            lambda time, finished, *_: ~reduce_all(finished), body, start, maximum_iterations=limit
        )
        outputs = nest.map_structure(TensorArray.stack, logs)
        with suppress(NotImplementedError):  # A subclass's way to say that it has nothing to do.
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = nest.map_structure(transpose_batch_time, outputs)
        return outputs, state, lengths
