"""The decoder that keeps the best few sequences for each input. Its tensors are [batch, beam, ...]."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorLike, TensorShape, constant, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from tflower.v1.contrib.seq2seq.decoders import Decoder
from tflower.v1.contrib.seq2seq.helpers import embedder, ranked
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import as_list, known_rank, sizes_of, wrap
from tflower.v1.nn.activations import log_softmax, top_k
from tflower.v1.nn.cells import assert_like_rnncell
from tflower.v1.ops.arrays import reshape, shape, tile, zeros_like
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import add_n, cast, equal, log, minimum, range_
from tflower.v1.ops.indexing import gather, where_v2
from tflower.v1.ops.reductions import reduce_all, reduce_max, reduce_sum
from tflower.v1.ops.tensor_array import TensorArray

gather_tree = wrap("GatherTree", "step_ids parent_ids max_sequence_lengths end_token")


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    """`predicted_ids` holds whole sequences, the best first."""

    predicted_ids: Any
    beam_search_decoder_output: Any


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Each row of each tensor, `multiplier` times in a row."""

    def tiled(x: Any) -> Any:
        rows, *rest = sizes_of(x := convert_to_tensor(x), "tile_batch")
        return reshape(tile(x[:, None], [1, multiplier, *[1] * len(rest)]), [rows * multiplier, *rest])

    with name_scope(name, "tile_batch", nest.flatten(t)):
        return nest.map_structure(tiled, t)


def _with_rank(least: int, change: Callable[[Tensor], Tensor], structure: Any) -> Any:
    """Changes the tensors that have so many axes. The others, and TensorArrays, belong to no beam."""

    def changed(x: Any) -> Any:
        is_tensor = not isinstance(x, TensorArray)
        return change(x) if is_tensor and known_rank(x := convert_to_tensor(x), "Beam search") >= least else x

    return nest.map_structure(changed, structure)


def _mean_alignments(cell_state: Any) -> Any:
    def mean(parts: Sequence[Any]) -> Any:
        return add_n(parts) / len(parts)

    layers = [cell_state] if isinstance(cell_state, AttentionWrapperState) else as_list(cell_state)
    found = [mean(as_list(layer.alignments)) for layer in layers if isinstance(layer, AttentionWrapperState)]
    if not found:
        raise ValueError("A coverage penalty needs a cell with attention")
    return mean(found)


class BeamSearchDecoder(Decoder):
    """`initial_state` has a row for each beam of each input: see `tile_batch`. The penalties are those of GNMT."""

    tracks_own_finished = True  # The beams change places.

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: Any,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        assert_like_rnncell("cell", cell)
        self._cell, self._embedding_fn, self._output_layer = cell, embedder(embedding), output_layer
        self._length_penalty_weight, self._coverage_penalty_weight = length_penalty_weight, coverage_penalty_weight
        self._beam_width, self._reorder_tensor_arrays = beam_width, reorder_tensor_arrays
        start_tokens = ranked(start_tokens, 1, "start_tokens", dtypes.int32)
        self._end_token = ranked(end_token, 0, "end_token", dtypes.int32)
        (self._batch_size,) = sizes_of(start_tokens)
        self._start_tokens = tile(start_tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        self._initial_cell_state = self._split(initial_state)
        self._dtype = nest.flatten(self._initial_cell_state)[0].dtype

    @property
    def batch_size(self) -> Any:
        return convert_to_tensor(self._batch_size)

    @property
    def output_size(self) -> Any:
        return BeamSearchDecoderOutput(*[TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> Any:
        return BeamSearchDecoderOutput(self._dtype, dtypes.int32, dtypes.int32)

    def _split(self, rows: Any) -> Any:
        return _with_rank(1, lambda x: reshape(x, [self._batch_size, self._beam_width, *sizes_of(x)[1:]]), rows)

    def _merged(self, beams: Any) -> Any:
        return _with_rank(2, lambda x: reshape(x, [self._batch_size * self._beam_width, *sizes_of(x)[2:]]), beams)

    @property
    def _covers(self) -> bool:
        return isinstance(self._coverage_penalty_weight, TensorLike) or self._coverage_penalty_weight != 0

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        """Only the first beam is alive, or all would choose alike."""
        zero, state = zeros_like(self._start_tokens, self._dtype), self._initial_cell_state
        finished = zeros_like(self._start_tokens) + range_(self._beam_width) > 0
        log_probs = where_v2(finished, constant(-math.inf, self._dtype), zero)
        coverage = _mean_alignments(state) if self._covers else ()
        first = BeamSearchDecoderState(state, log_probs, finished, zeros_like(zero, dtypes.int64), coverage)
        return finished, self._start_inputs, first

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        with name_scope(name, "BeamSearchDecoderStep"):
            logits, cell_state = self._split(self._cell(self._merged(inputs), self._merged(state.cell_state)))
            logits = logits if self._output_layer is None else self._output_layer(logits)
            output, state = self._extended(state._replace(cell_state=cell_state), logits)
            tokens = output.predicted_ids
            inputs = cond(reduce_all(state.finished), lambda: self._start_inputs, lambda: self._embedding_fn(tokens))
            return output, state, inputs, state.finished

    def _extended(self, beams: BeamSearchDecoderState, logits: Tensor) -> tuple[Any, BeamSearchDecoderState]:
        """The best among all beams with one more token. One that has finished can only add `end_token`, for free."""
        vocabulary, dtype = sizes_of(logits)[-1], logits.dtype
        is_end, is_over = equal(range_(vocabulary), self._end_token), beams.finished[..., None]
        free_end = where_v2(is_end, constant(0, dtype), constant(dtype.min, dtype))
        scores = log_probs = beams.log_probs[..., None] + where_v2(is_over, free_end, log_softmax(logits))
        if isinstance(weight := self._length_penalty_weight, TensorLike) or weight != 0:
            lengths = cast(beams.lengths[..., None] + cast(~is_over & ~is_end, dtypes.int64), dtypes.float32)
            scores /= cast((5 + lengths) ** weight / 6.0**weight, dtype)
        if self._covers:
            covered = beams.accumulated_attention_probs + _mean_alignments(beams.cell_state) * cast(~is_over, dtype)
            beams = beams._replace(accumulated_attention_probs=covered)
            shortfall = log(where_v2(equal(covered, 0), constant(1, dtype), minimum(covered, 1)))
            scores += reduce_sum(shortfall, 2, True) * cast(is_over, dtype) * self._coverage_penalty_weight

        candidates = [self._batch_size, self._beam_width * vocabulary]
        best, chosen = top_k(reshape(scores, candidates), self._beam_width)
        tokens, parents = chosen % vocabulary, chosen // vocabulary
        beams = _with_rank(2, lambda x: gather(x, parents, batch_dims=1), beams)
        return BeamSearchDecoderOutput(best, tokens, parents), beams._replace(
            log_probs=gather(reshape(log_probs, candidates), chosen, batch_dims=1),
            finished=beams.finished | equal(tokens, self._end_token),
            lengths=beams.lengths + cast(~beams.finished, dtypes.int64),
        )

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        lengths = cast(final_state.lengths, dtypes.int32)
        sequences = gather_tree(outputs.predicted_ids, outputs.parent_ids, reduce_max(lengths, 1), self._end_token)
        if self._reorder_tensor_arrays:
            reorder = partial(self._by_final_beam, outputs.parent_ids, lengths)
            final_state = final_state._replace(cell_state=nest.map_structure(reorder, final_state.cell_state))
        return FinalBeamSearchDecoderOutput(sequences, outputs), final_state

    def _by_final_beam(self, parents: Tensor, lengths: Tensor, log: Any) -> Any:
        """A TensorArray with rows for the beams becomes a tensor, with each final beam's own past in its row."""
        if not isinstance(log, TensorArray) or not log.element_shape.rank:
            return log
        rows, wanted = log.element_shape[0].value, self._batch_size * self._beam_width
        if isinstance(wanted, int) and rows not in (None, wanted):
            return log
        own = zeros_like(parents) + range_(self._beam_width)
        ancestors = gather_tree(own, parents, reduce_max(lengths, 1), self._beam_width + 1)
        ancestors = where_v2(range_(shape(parents)[0])[:, None, None] < lengths, ancestors, own)
        history = log.stack()
        beams = reshape(history, [*sizes_of(parents), -1])
        return reshape(gather(beams, ancestors, batch_dims=2), sizes_of(history))
