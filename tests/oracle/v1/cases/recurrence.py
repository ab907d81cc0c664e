"""Recurrent cells and the ways to run them: `tf.nn.rnn_cell`, `tf.contrib.rnn` and `tf.contrib.crf`."""

import numpy as np
import tensorflow as tf
from inputs import batch, fed, normal, with_gradients
from tensorflow.contrib.rnn.python.ops import core_rnn_cell

rnn, crf, nest = tf.contrib.rnn, tf.contrib.crf, tf.nest


def _run(*cells, features=3):
    x, lengths = batch(3, 4, features), fed(np.int32([4, 0, 2]))
    runs = [tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32, scope=f"run{n}") for n, cell in enumerate(cells)]
    return with_gradients(*nest.flatten(runs))


def _step(*cells, features=3):
    """Quicker to compile than a loop."""
    results = []
    for number, cell in enumerate(cells):
        state = nest.map_structure(lambda x: x + normal(2, *x.shape.as_list()[1:]), cell.zero_state(2, tf.float32))
        with tf.variable_scope(f"step{number}"):
            results.append(cell(tf.constant(normal(2, *np.atleast_1d(features))), state))
    return results


def cells_take_their_arguments_by_position():
    lstm = rnn.LSTMCell(3, True, 0.4, None, 2, 0.2, None, None, 0.5, False, "relu", None, "long")
    gru = rnn.GRUCell(2, tf.sigmoid, None, tf.ones_initializer(), None, "gated")
    return _step(
        lstm, gru, rnn.BasicLSTMCell(2, 0.0, True, None, None, "basic"), rnn.BasicRNNCell(2, None, None, "plain")
    )


def subclasses_read_private_attributes():
    class Wide(rnn.GRUCell):
        @property
        def output_size(self):
            return 2 * self._num_units

        def call(self, inputs, state):
            output, state = super().call(inputs, state)
            return tf.concat([output, self._activation(state @ self._candidate_kernel[-2:])], 1), state

    class Backwards(rnn.MultiRNNCell):
        def __call__(self, inputs, state, scope=None):
            steps = [cell(inputs, own) for cell, own in zip(self._cells, state)]
            return steps[-1][0], tuple(own for _, own in steps)

    cell = rnn.LayerNormBasicLSTMCell(2)
    return _run(Backwards([cell, Wide(2)])), sorted(variable.name for variable in cell.trainable_variables)


def a_call_is_given_the_cells_scope():
    class Own(rnn.RNNCell):
        state_size = output_size = 2

        def call(self, inputs, state, scope=None):
            with tf.variable_scope(scope or "unused"):
                output = core_rnn_cell._Linear([inputs, state], 2, True)([inputs, state])
            return output, output

    return _step(Own(), rnn.ResidualWrapper(Own(name="mine")), features=2), Own()._base_name


def second_cells_of_a_class():
    x, state = batch(2, 3), (batch(2, 2),)
    with tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
        stacks = [rnn.MultiRNNCell([rnn.BasicRNNCell(2)])(x, state) for _ in range(2)]
        return stacks, [rnn.BasicRNNCell(2)(x, *state) for _ in range(2)]


def variants_of_the_lstm():
    coupled = rnn.CoupledInputForgetGateLSTMCell
    return _step(
        rnn.LayerNormBasicLSTMCell(4, 0.5, norm_gain=2.0),
        rnn.LayerNormBasicLSTMCell(4, layer_norm=False),
        rnn.NASCell(3),
        rnn.NASCell(3, 2, True),
        rnn.UGRNNCell(3),
        coupled(3),
        coupled(3, True, None, 2, 0.1, 2, 2, state_is_tuple=False, layer_norm=True),
    )


def convolutional_cells():
    plain = rnn.Conv2DLSTMCell(input_shape=[4, 3, 2], output_channels=3, kernel_shape=[3, 2])
    return _step(plain, rnn.ConvLSTMCell(2, [4, 3, 2], 1, [1, 2], False), features=(4, 3, 2))


def block_cells():
    return _run(rnn.MultiRNNCell([rnn.LSTMBlockCell(2, 0.5, None, True), rnn.GRUBlockCell(3), rnn.GRUBlockCellV2(2)]))


def cells_like_cudnns():
    return _step(tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(2), tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(2))


def fused_cells():
    x, cell = batch(4, 3, 2), rnn.LSTMBlockFusedCell(3, use_peephole=True)
    first = rnn.LSTMStateTuple(batch(3, 3), batch(3, 3, seed=1))
    runs = [
        cell(x, first, sequence_length=[3, 0, 2]),
        rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))(x, dtype=tf.float32, sequence_length=[4, 1, 2]),
        rnn.LSTMBlockFusedCell(2)(x, dtype=tf.float32),
        rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2))([x[0], x[1]], dtype=tf.float32),
        rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2), True)(x, dtype=tf.float32, scope="looped"),
    ]
    return runs, with_gradients(*nest.flatten(runs[0]))


def wrappers():
    return _step(
        rnn.OutputProjectionWrapper(rnn.InputProjectionWrapper(rnn.GRUCell(2), 4, tf.tanh), 5),
        rnn.HighwayWrapper(rnn.BasicRNNCell(3), False),
        rnn.AttentionCellWrapper(rnn.BasicLSTMCell(2), 3),
        rnn.AttentionCellWrapper(rnn.GRUCell(2), 2, 3, 4, 5, False),
    )


def seeded_dropout():
    return _step(
        rnn.DropoutWrapper(rnn.MultiRNNCell([rnn.LSTMCell(8), rnn.GRUCell(8)]), 0.7, 0.6, 0.5, seed=3),
        rnn.DropoutWrapper(
            rnn.LSTMCell(8), state_keep_prob=0.5, seed=4, dropout_state_filter_visitor=lambda state: True
        ),
    )


def variational_dropout():
    return _run(rnn.DropoutWrapper(rnn.LSTMCell(6), 0.7, 0.6, fed(np.float32(0.5)), True, 3, tf.float32, seed=1))


def stacks_of_both_directions():
    x, lengths = batch(2, 3, 2), fed(np.int32([3, 2]))
    cells = [[rnn.BasicRNNCell(2), rnn.BasicRNNCell(1)] for _ in range(4)]
    return (
        rnn.stack_bidirectional_dynamic_rnn(*cells[:2], x, dtype=tf.float32, sequence_length=lengths),
        rnn.stack_bidirectional_rnn(*cells[2:], tf.unstack(x, axis=1), dtype=tf.float32, sequence_length=lengths),
    )


def a_raw_loop():
    cell, x, lengths = rnn.LSTMCell(3), tf.constant(normal(2, 3)), fed(np.int32([3, 1]))

    def steer(time, output, state, total):
        if output is None:
            return time >= lengths, x, cell.zero_state(2, tf.float32), None, 0.0
        return time >= lengths, x + output, state, output, total + tf.reduce_sum(output)

    emitted, state, total = tf.nn.raw_rnn(cell, steer)
    return with_gradients(emitted.stack(), state.c, total)


def _tagged(times, lengths):
    potentials = tf.placeholder_with_default(normal(3, times, 4), [None, None, 4]) * tf.get_variable("gain", [4])
    tags = tf.placeholder_with_default(np.arange(3 * times, dtype=np.int32).reshape(3, -1) * 7 % 4, [None, None])
    lengths = fed(np.int32(lengths))
    likelihood, transitions = crf.crf_log_likelihood(potentials, tags, lengths)
    return with_gradients(likelihood), crf.crf_decode(potentials * 4, transitions, lengths)


def a_random_field():
    return _tagged(5, [5, 0, 3])


def a_random_field_of_one_time():
    return _tagged(1, [1, 0, 1])


def a_random_field_with_several_right_tags():
    allowed = normal(2, 3, 4, seed=1) > -0.5
    score = crf.crf_multitag_sequence_score(batch(2, 3, 4), allowed, fed(np.int32([3, 2])), tf.constant(normal(4, 4)))
    tags, best = crf.viterbi_decode(normal(6, 4), normal(4, 4))
    return score, [int(tag) for tag in tags], best


def refuses_variational_dropout_without_a_dtype():
    rnn.DropoutWrapper(rnn.GRUCell(2), output_keep_prob=0.5, variational_recurrent=True)


def refuses_a_probability_above_one():
    rnn.DropoutWrapper(rnn.GRUCell(2), 1.5)
