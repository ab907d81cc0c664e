"""Recurrent cells, decoders and random fields. tests/oracle/v1 compares them with TensorFlow 1.15."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tflower.v1 as tf

rnn, seq2seq, cudnn = tf.contrib.rnn, tf.contrib.seq2seq, tf.contrib.cudnn_rnn
RANDOM = np.random.default_rng(0)
SEQUENCES = RANDOM.normal(size=(3, 2, 4)).astype(np.float32)


def test_a_subclass_may_replace_a_size_and_read_the_settings():
    class Wide(rnn.GRUCell):
        @property
        def output_size(self):
            return 2 * self._num_units

    assert (Wide(3).output_size, Wide(3).state_size) == (6, 3)


def test_variational_dropout_has_one_mask_for_a_run(sess):
    cell = rnn.BasicRNNCell(64, tf.sigmoid)
    cell = rnn.DropoutWrapper(cell, output_keep_prob=0.5, variational_recurrent=True, dtype=tf.float32)
    outputs, _ = tf.nn.dynamic_rnn(cell, SEQUENCES, dtype=tf.float32)
    sess.run(tf.global_variables_initializer())
    first, second = (sess.run(outputs) == 0 for _ in range(2))
    assert (first == first[0, 0]).all()
    assert (first != second).any()


def test_a_beam_as_wide_as_all_sequences_finds_the_likeliest(sess):
    class Bigrams(rnn.RNNCell):
        state_size, output_size = 1, 3

        def call(self, inputs, state):
            return inputs, state

    table = np.log(np.float32([[0.4, 0.59, 0.01], [0.5, 0.3, 0.2], [0.2, 0.4, 0.4]]))
    decoder = seq2seq.BeamSearchDecoder(Bigrams(), tf.constant(table), [0], 2, tf.zeros([9, 1]), 9)
    outputs, state, _ = seq2seq.dynamic_decode(decoder, maximum_iterations=3)
    found, scores = sess.run([outputs.predicted_ids[0, :, 0], state.log_probs[0, 0]])
    assert found.tolist() == [1, 0, 1]
    assert scores == pytest.approx(np.log(0.59 * 0.5 * 0.59))


def test_attention_reads_nothing_past_a_length(sess):
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(4), seq2seq.LuongAttention(4, SEQUENCES, [2, 1, 2]))
    read, state = cell(tf.ones([3, 1]), cell.zero_state(3, tf.float32))
    sess.run(tf.global_variables_initializer())
    read, alignments = sess.run([read, state.alignments])
    assert_array_equal(alignments[1], [1, 0])
    assert_allclose(read, np.einsum("bt,btd->bd", alignments, SEQUENCES), atol=1e-6)


def test_each_bucket_of_an_unrolled_model_reuses_the_encoder_and_the_decoder():
    cell, symbols = rnn.DropoutWrapper(rnn.GRUCell(2), tf.placeholder(tf.float32)), [tf.constant([1])] * 2
    legacy = tf.contrib.legacy_seq2seq

    def model(sources, targets):
        return legacy.embedding_rnn_seq2seq(sources, targets, cell, 3, 3, 2)

    _, losses = legacy.model_with_buckets(symbols, symbols, symbols, [tf.ones(1)] * 2, [(1, 1), (2, 2)], model)
    assert len(tf.trainable_variables()) == 12
    assert None not in tf.gradients(losses[1], tf.trainable_variables())


def test_a_random_field_agrees_with_listing_every_sequence(sess):
    potentials, transitions = RANDOM.normal(size=(1, 4, 3)), RANDOM.normal(size=(3, 3))
    scores = {
        tags: potentials[0, range(3), tags].sum() + transitions[tags[:-1], tags[1:]].sum()
        for tags in itertools.product(range(3), repeat=3)
    }
    likelihood, _ = tf.contrib.crf.crf_log_likelihood(potentials, [[2, 0, 1, 1]], [3], transitions)
    likelihood, (tags, best) = sess.run([likelihood, tf.contrib.crf.crf_decode(potentials, transitions, [3])])
    assert_allclose(likelihood, scores[2, 0, 1] - np.logaddexp.reduce(list(scores.values())))
    assert (tuple(tags[0]), best[0]) == ((*max(scores, key=scores.get), 0), pytest.approx(max(scores.values())))


@pytest.mark.parametrize(("kind", "direction", "depth"), [("LSTM", "unidirectional", 2), ("GRU", "bidirectional", 1)])
def test_cells_and_a_cudnn_network_restore_the_same_checkpoint(kind, direction, depth, tmp_path):
    def drawn(shape, dtype):
        return RANDOM.normal(size=shape).astype(np.float32)

    def network():
        layer = getattr(cudnn, f"Cudnn{kind}")(depth, 3, "linear_input", direction, 0.0, None, tf.float32, drawn, drawn)
        return layer(SEQUENCES, sequence_lengths=[3, 2])[0], tf.train.Saver([layer.saveable])

    def cells():
        forward, backward = ([getattr(cudnn, f"CudnnCompatible{kind}Cell")(3) for _ in range(depth)] for _ in range(2))
        settings = {"inputs": SEQUENCES, "sequence_length": [3, 2], "dtype": tf.float32, "time_major": True}
        with tf.variable_scope(f"cudnn_{kind.lower()}"):
            if direction == "bidirectional":
                return rnn.stack_bidirectional_dynamic_rnn(forward, backward, **settings)[0], tf.train.Saver()
            return tf.nn.dynamic_rnn(rnn.MultiRNNCell(forward), **settings)[0], tf.train.Saver()

    results = []
    for build in (network, cells):
        with tf.Graph().as_default(), tf.Session() as session:
            outputs, saver = build()
            if build is network:
                session.run(tf.global_variables_initializer())
                saver.save(session, tmp_path / "model")
            saver.restore(session, tmp_path / "model")
            results.append(session.run(outputs))
    assert_allclose(*results, atol=1e-6)


def test_the_gradient_of_a_cudnn_network_uses_its_dropout_masks(sess):
    """With these weights the network is its dropout, so its gradient is its output."""
    params = np.concatenate([np.eye(8), np.zeros((8, 8))] * 2 + [np.zeros((4, 8))]).astype(np.float32).ravel()
    x = tf.ones([2, 4, 8])
    y = tf.raw_ops.CudnnRNN(
        input=x, input_h=tf.zeros([2, 4, 8]), input_c=0.0, params=params, rnn_mode="rnn_relu", dropout=0.5
    )[0]
    outputs, gradient = sess.run([y, tf.gradients(y, x)[0]])
    assert set(outputs.flat) == {0, 2}
    assert_array_equal(gradient, outputs)
    assert (sess.run(y) != outputs).any()


def test_a_cudnn_network_says_how_many_parameters_it_needs():
    with pytest.raises(ValueError, match=r"shape \[5\], but this network needs \[48\]"):
        tf.raw_ops.CudnnRNN(
            input=tf.ones([1, 1, 2]), input_h=tf.ones([1, 1, 2]), input_c=tf.ones([1, 1, 2]), params=tf.ones(5)
        )


@pytest.mark.parametrize(("name", "expected"), [("tanh", np.tanh(2)), ("linear", 2), ("sigmoid", 1 / (1 + np.exp(-2)))])
def test_a_cell_takes_its_activation_by_name(sess, name, expected):
    with tf.variable_scope("ones", initializer=tf.ones_initializer()):
        output, _ = tf.nn.rnn_cell.BasicRNNCell(1, name)(tf.ones([1, 1]), tf.ones([1, 1]))
    sess.run(tf.global_variables_initializer())
    assert sess.run(output).item() == pytest.approx(expected)
