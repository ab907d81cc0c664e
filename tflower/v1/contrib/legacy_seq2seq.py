"""`tf.contrib.legacy_seq2seq`: encoders and decoders unrolled over lists, with a tensor for each time.

A decoder with a `loop_function(previous_output, time)` reads only the first of its inputs, and then what that gives.
`feed_previous` makes it read its own likeliest symbol; it may be a tensor.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorLike, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.contrib.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper, additive_read, linear
from tflower.v1.framework import nest
from tflower.v1.nn.activations import xw_plus_b
from tflower.v1.nn.embeddings import embedding_lookup
from tflower.v1.nn.layer import known_size
from tflower.v1.nn.losses import sparse_softmax_cross_entropy_with_logits
from tflower.v1.nn.recurrence import static_rnn
from tflower.v1.ops.arrays import reshape, shape, stack, stop_gradient, zeros
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import add_n, cast
from tflower.v1.ops.products import tensordot
from tflower.v1.ops.reductions import argmax, reduce_sum
from tflower.v1.state.variable_scopes import AUTO_REUSE, get_variable, get_variable_scope, variable_scope

__all__ = [
    "attention_decoder", "basic_rnn_seq2seq", "embedding_attention_decoder", "embedding_attention_seq2seq",
    "embedding_rnn_decoder", "embedding_rnn_seq2seq", "embedding_tied_rnn_seq2seq", "model_with_buckets",
    "rnn_decoder", "sequence_loss", "sequence_loss_by_example", "tied_rnn_seq2seq",
]  # fmt: skip

_Decoded = tuple[list[Any], Any]  # The outputs and the last state.
_LoopFunction = Callable[[Any, int], Any] | None


def _unrolled(step: Callable[..., Any], inputs: Iterable[Any], state: Any, loop_function: _LoopFunction) -> _Decoded:
    outputs: list[Any] = []
    for time, x in enumerate(inputs):
        if time:
            get_variable_scope().reuse_variables()
        if time and loop_function is not None:
            with variable_scope("loop_function"):
                x = loop_function(outputs[-1], time)
        output, state = step(x, state)
        outputs.append(output)
    return outputs, state


def rnn_decoder(
    decoder_inputs: Iterable[Any], initial_state: Any, cell: Any, loop_function: _LoopFunction = None, scope: Any = None
) -> _Decoded:
    with variable_scope(scope or "rnn_decoder"):
        return _unrolled(cell, decoder_inputs, initial_state, loop_function)


def attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: _LoopFunction = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> _Decoded:
    """Each head reads `attention_states` [batch, time, size]. What they read joins the output and the next input."""
    if not decoder_inputs or num_heads < 1:
        raise ValueError("An attention decoder needs at least one input and one head")
    memory = convert_to_tensor(attention_states)
    depth = known_size(memory.shape, 2)

    def attend(state: Any) -> list[Tensor]:
        readings = []
        for number, (keys, weights) in enumerate(heads):
            with variable_scope(f"Attention_{number}", reuse=AUTO_REUSE if initial_state_attention else None):
                readings.append(additive_read(memory, keys, weights, linear(nest.flatten(state), depth, True)))
        return readings

    def step(x: Tensor, carried: tuple[Any, list[Tensor]]) -> tuple[Tensor, Any]:
        state, readings = carried
        output, state = cell(linear([x, *readings], known_size(x.shape, 1), True), state)
        readings = attend(state)
        with variable_scope("AttnOutputProjection"):
            return linear([output, *readings], output_size or cell.output_size, True), (state, readings)

    with variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = []
        for number in range(num_heads):
            keys = tensordot(memory, get_variable(f"AttnW_{number}", [1, 1, depth, depth])[0, 0], 1)
            heads.append((keys, get_variable(f"AttnV_{number}", [depth])))
        nothing = [zeros([shape(decoder_inputs[0])[0], depth], memory.dtype)] * num_heads
        first = initial_state, attend(initial_state) if initial_state_attention else nothing
        outputs, (state, _) = _unrolled(step, decoder_inputs, first, loop_function)
        return outputs, state


def basic_rnn_seq2seq(
    encoder_inputs: Sequence[Any], decoder_inputs: Any, cell: Any, dtype: Any = dtypes.float32, scope: Any = None
) -> _Decoded:
    with variable_scope(scope or "basic_rnn_seq2seq"):
        return rnn_decoder(decoder_inputs, static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)[1], cell)


def tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Any,
    cell: Any,
    loop_function: _LoopFunction = None,
    dtype: Any = dtypes.float32,
    scope: Any = None,
) -> _Decoded:
    with variable_scope("combined_tied_rnn_seq2seq") as shared:
        _, state = static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope or "tied_rnn_seq2seq")
        shared.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope or "tied_rnn_seq2seq")


# Symbols, by way of embeddings


def _extract_argmax_and_embed(embedding: Any, output_projection: Any = None, update_embedding: bool = True) -> Any:
    def read_likeliest(output: Tensor, time: int) -> Any:
        logits = output if output_projection is None else xw_plus_b(output, *output_projection)
        embedded = embedding_lookup(embedding, argmax(logits, 1))
        return embedded if update_embedding else stop_gradient(embedded)

    return read_likeliest


def _embedded(symbols: Iterable[Any], shape: list[int], projection: Any, feeds: bool, updates: bool) -> tuple[Any, Any]:
    """A decoder's inputs and its loop function."""
    embedding = get_variable("embedding", shape)
    loop_function = _extract_argmax_and_embed(embedding, projection, updates) if feeds else None
    return [embedding_lookup(embedding, x) for x in symbols], loop_function


def _either_way(feed_previous: Any, decode: Callable[[bool, bool], _Decoded]) -> _Decoded:
    """`decode` is told whether to read its own symbols, and whether those train the embedding."""
    if not isinstance(feed_previous, TensorLike):
        return decode(feed_previous, True)

    def branch(feeds: bool) -> _Decoded:
        with variable_scope(get_variable_scope(), reuse=not feeds):
            return decode(feeds, False)

    outputs, state = cond(feed_previous, lambda: branch(True), lambda: branch(False))
    return outputs, state


def _encoded(cell: Any, symbols: Sequence[Any], count: int, size: int) -> _Decoded:
    return static_rnn(EmbeddingWrapper(copy.deepcopy(cell), count, size), symbols, dtype=get_variable_scope().dtype)


def embedding_rnn_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> _Decoded:
    with variable_scope(scope or "embedding_rnn_decoder"):
        feeding = output_projection, feed_previous, update_embedding_for_previous
        inputs, loop_function = _embedded(decoder_inputs, [num_symbols, embedding_size], *feeding)
        return rnn_decoder(inputs, initial_state, cell, loop_function)


def embedding_attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> _Decoded:
    with variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        feeding = output_projection, feed_previous, update_embedding_for_previous
        inputs, loop_function = _embedded(decoder_inputs, [num_symbols, embedding_size], *feeding)
        settings = output_size, num_heads, loop_function, None, None, initial_state_attention
        return attention_decoder(inputs, initial_state, attention_states, cell, *settings)


def embedding_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> _Decoded:
    """The outputs are logits, unless `output_projection` gives the weights and biases that make them so."""
    with variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(cell, encoder_inputs, num_encoder_symbols, embedding_size)
        cell = OutputProjectionWrapper(cell, num_decoder_symbols) if output_projection is None else cell
        given = decoder_inputs, state, cell, num_decoder_symbols, embedding_size, output_projection
        return _either_way(feed_previous, partial(embedding_rnn_decoder, *given))


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> _Decoded:
    with variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype):
        embedding = get_variable("embedding", [num_symbols, embedding_size])
        sources, targets = ([embedding_lookup(embedding, x) for x in side] for side in (encoder_inputs, decoder_inputs))
        cell = OutputProjectionWrapper(cell, num_decoder_symbols or num_symbols) if output_projection is None else cell

        def decode(feeds: bool, updates: bool) -> _Decoded:
            loop_function = _extract_argmax_and_embed(embedding, output_projection, updates) if feeds else None
            return tied_rnn_seq2seq(sources, targets, cell, loop_function, embedding.dtype.base_dtype)

        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> _Decoded:
    with variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encoded(cell, encoder_inputs, num_encoder_symbols, embedding_size)
        cell = OutputProjectionWrapper(cell, num_decoder_symbols) if output_projection is None else cell
        given = decoder_inputs, state, stack(outputs, 1), cell, num_decoder_symbols, embedding_size, num_heads, None
        decode = partial(
            embedding_attention_decoder, *given, output_projection, initial_state_attention=initial_state_attention
        )
        return _either_way(feed_previous, decode)


# Losses


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Callable[..., Tensor] | None = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross-entropy of each sequence."""

    def entropy(labels: Any, logits: Any) -> Tensor:
        return sparse_softmax_cross_entropy_with_logits(labels=reshape(labels, [-1]), logits=logits)

    if not len(logits) == len(targets) == len(weights):
        raise ValueError(f"There are {len(logits)} logits, {len(targets)} targets and {len(weights)} weights")
    with name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        loss = softmax_loss_function or entropy
        total = add_n([loss(labels=y, logits=x) * weight for x, y, weight in zip(logits, targets, weights)])
        return total / (add_n(weights) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., Tensor] | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        each = sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
        return reduce_sum(each) / cast(shape(targets[0])[0], each.dtype) if average_across_batch else reduce_sum(each)


def model_with_buckets(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Any, Any], _Decoded],
    softmax_loss_function: Callable[..., Tensor] | None = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Tensor]]:
    """The outputs and the loss of a model for each pair of lengths. They share their variables."""
    if len(encoder_inputs) < buckets[-1][0] or min(len(targets), len(weights)) < buckets[-1][1]:
        raise ValueError(f"The inputs, targets and weights must be as long as the last bucket, {buckets[-1]}")
    loss: Callable[..., Tensor] = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs, losses = [], []
    with name_scope(name, "model_with_buckets", [*encoder_inputs, *decoder_inputs, *targets, *weights]):
        for number, (read, written) in enumerate(buckets):
            with variable_scope(get_variable_scope(), reuse=number > 0):
                outputs.append(seq2seq(encoder_inputs[:read], decoder_inputs[:written])[0])
                wanted = targets[:written], weights[:written]
                losses.append(loss(outputs[-1], *wanted, softmax_loss_function=softmax_loss_function))
    return outputs, losses
