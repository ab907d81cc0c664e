"""`tf.contrib.seq2seq` and `tf.contrib.legacy_seq2seq`."""

import itertools

import numpy as np
import tensorflow as tf
from inputs import batch, fed, normal, with_gradients

rnn, seq2seq, legacy = tf.contrib.rnn, tf.contrib.seq2seq, tf.contrib.legacy_seq2seq
WORDS = 6


def _memory(copies=1):
    memory = tf.placeholder_with_default(normal(2, 4, 3), [None, None, 3])
    return seq2seq.tile_batch((memory, fed(np.int32([4, 2]))), copies)


def _targets():
    return fed(np.int32([[1, 2, 3], [4, 0, 0]]))


def _decoded(cell, helper, **settings):
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(helper.batch_size, tf.float32), tf.layers.Dense(WORDS))
    return seq2seq.dynamic_decode(decoder, parallel_iterations=1, **settings)  # Or its random draws would race.


def training_with_attention():
    attention = seq2seq.BahdanauAttention(4, *_memory(), normalize=True)
    cell = seq2seq.AttentionWrapper(rnn.LSTMCell(4), attention, 3, alignment_history=True)
    outputs, state, lengths = _decoded(cell, seq2seq.TrainingHelper(batch(2, 4, 2), [3, 1]), impute_finished=True)
    loss = seq2seq.sequence_loss(outputs.rnn_output, _targets(), tf.sequence_mask(lengths, 3, tf.float32))
    return outputs, state._replace(alignment_history=state.alignment_history.stack()), lengths, with_gradients(loss)


def every_mechanism():
    memory = _memory()
    mechanisms = [
        seq2seq.LuongAttention(4, *memory, scale=True),
        seq2seq.LuongAttention(4, memory[0], probability_fn=seq2seq.hardmax),
        seq2seq.BahdanauAttention(2, *memory, score_mask_value=0.0),
        seq2seq.LuongMonotonicAttention(4, *memory, mode="recursive"),
        seq2seq.BahdanauMonotonicAttention(2, *memory, normalize=True),
        seq2seq.BahdanauMonotonicAttention(2, *memory, mode="hard"),
    ]
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(4), mechanisms, output_attention=False)
    first = cell(batch(2, 3), cell.zero_state(2, tf.float32).clone(cell_state=batch(2, 4)))
    return first, cell(batch(2, 3, seed=1), first[1])


def a_given_attention_layer():
    layer = tf.layers.Dense(5, tf.tanh, name="mine")
    attention = seq2seq.LuongAttention(4, *_memory())
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(4), attention, attention_layer=layer, initial_cell_state=batch(2, 4))
    decoder = seq2seq.BasicDecoder(cell, seq2seq.TrainingHelper(batch(2, 1, 2), [1, 1]), None, tf.layers.Dense(7))
    return cell.output_size, decoder.output_size.rnn_output.as_list(), cell(batch(2, 3), cell.zero_state(2, tf.float32))


def greedy_decoding():
    helper = seq2seq.GreedyEmbeddingHelper(tf.get_variable("words", [WORDS, 3]) * 5, fed(np.int32([0, 1, 2])), 3)
    return _decoded(rnn.GRUCell(4), helper, maximum_iterations=5, output_time_major=True, scope="greedy")


def sampled_decoding():
    helper = seq2seq.SampleEmbeddingHelper(tf.constant(normal(WORDS, 3)), [0, 1], 3, 1e-4, seed=1)
    return _decoded(rnn.BasicRNNCell(4), helper, maximum_iterations=4)


def scheduled_outputs():
    helper = seq2seq.ScheduledOutputTrainingHelper(
        batch(4, 3, 2), [3, 3, 2, 3], 0.5, seed=2, next_inputs_fn=lambda y: y[:, :2], auxiliary_inputs=batch(4, 3, 1)
    )
    outputs, _, _ = _decoded(rnn.BasicRNNCell(2), helper)
    return outputs.sample_id, with_gradients(outputs.rnn_output)


def scheduled_embeddings():
    words = tf.get_variable("words", [WORDS, 2])
    helper = seq2seq.ScheduledEmbeddingTrainingHelper(batch(4, 3, 2), [3, 3, 2, 3], words, 0.5, False, 1, 2)
    return _decoded(rnn.BasicRNNCell(2), helper)


def decoding_of_vectors():
    helper = seq2seq.InferenceHelper(tf.tanh, [WORDS], tf.float32, batch(2, WORDS), lambda y: y[:, 0] > 0.5)
    return _decoded(rnn.BasicRNNCell(2), helper, maximum_iterations=3)


def _searched(cell, **settings):
    words, starts = tf.get_variable("words", [WORDS, 3]) * 3, fed(np.int32([0, 1]))
    state = cell.zero_state(3 * tf.size(starts), tf.float32)
    decoder = seq2seq.BeamSearchDecoder(cell, words, starts, 2, state, 3, tf.layers.Dense(WORDS), **settings)
    return seq2seq.dynamic_decode(decoder, maximum_iterations=6)


def beam_search():
    return _searched(rnn.LSTMCell(4))


def beam_search_with_attention_and_penalties():
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(4), seq2seq.LuongAttention(4, *_memory(3)), 3, alignment_history=True)
    return _searched(rnn.MultiRNNCell([cell, rnn.GRUCell(2)]), length_penalty_weight=0.8, coverage_penalty_weight=0.2)


def every_reduction_of_the_loss():
    given = batch(2, 3, WORDS), _targets(), fed(np.float32([[1, 0.5, 0], [2, 0, 0]]))
    flags = [x for x in itertools.product([False, True], repeat=4) if not ((x[0] and x[2]) or (x[1] and x[3]))]
    return [seq2seq.sequence_loss(*given, *chosen) for chosen in flags]


def refuses_a_memory_that_was_not_tiled():
    return _searched(seq2seq.AttentionWrapper(rnn.GRUCell(4), seq2seq.LuongAttention(4, *_memory())))


def _symbols(times, start=0):
    return [fed(np.int32([time, 2 * time + 1]) % WORDS) for time in range(start, start + times)]


def unrolled_with_attention():
    settings = {"num_heads": 2, "feed_previous": fed(np.bool_(True)), "initial_state_attention": True}
    return legacy.embedding_attention_seq2seq(_symbols(2), _symbols(2, 3), rnn.LSTMCell(2), WORDS, WORDS, 3, **settings)


def unrolled_with_embeddings():
    projection = tf.get_variable("w", [2, WORDS]), tf.get_variable("b", [WORDS])
    cell = rnn.DropoutWrapper(rnn.GRUCell(2), fed(np.float32(1)))
    return (
        legacy.embedding_rnn_seq2seq(_symbols(2), _symbols(2, 3), cell, WORDS, WORDS, 3, projection, True),
        legacy.embedding_tied_rnn_seq2seq(_symbols(1), _symbols(2, 3), rnn.GRUCell(2), WORDS, 3, None, projection),
        legacy.basic_rnn_seq2seq([batch(2, 3)], [batch(2, 1)], rnn.BasicRNNCell(2)),
    )


def unrolled_in_buckets():
    def model(sources, targets):
        return legacy.embedding_rnn_seq2seq(sources, targets, rnn.BasicRNNCell(2), WORDS, WORDS, 2)

    weights = [tf.constant([1.0, 0.5]), tf.constant([1.0, 0.0])]
    outputs, losses = legacy.model_with_buckets(
        _symbols(2), _symbols(2, 1), _symbols(2, 2), weights, [(1, 1), (2, 2)], model
    )
    return outputs, with_gradients(*losses)
