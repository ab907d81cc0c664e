"""`tf.contrib.opt`, subclasses of optimizers, and moving averages."""

import tensorflow as tf
from inputs import batch, fed, normal
from tensorflow.python.training import moving_averages, slot_creator
from tensorflow.python.util import nest

opt = tf.contrib.opt


def _loss():
    """One variable has a dense gradient, and the other a sparse one with a repeated row."""
    with tf.variable_scope(None, "model"):
        rows = tf.gather(tf.get_variable("table", [4, 2]), fed([2, 0, 2]))
        return tf.reduce_sum(tf.tanh(rows * tf.get_variable("gain", [2]) + 1))


def _steps(*optimizers):
    return [optimizer.minimize(_loss()) for optimizer in optimizers]


def relatives_of_adam():
    return _steps(opt.NadamOptimizer(0.1), opt.LazyAdamOptimizer(0.1), opt.AdaMaxOptimizer(0.1))


def proximal():
    return _steps(
        tf.train.ProximalGradientDescentOptimizer(0.1, 0.2, 0.3), tf.train.ProximalAdagradOptimizer(0.1, 1, 0.2)
    )


def dual_averaging():
    return _steps(tf.train.AdagradDAOptimizer(0.1, tf.constant(3, tf.int64), 0.2, 0.01, 0.3))


def weight_decay():
    """The gradients are constants, since TensorFlow lets the decay race with those that read the weights."""
    extended = opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)(0.1, learning_rate=0.1)
    steps = []
    for optimizer in (opt.AdamWOptimizer(0.1, 0.1), opt.MomentumWOptimizer(0.1, 0.1, 0.9), extended):
        dense, sparse, spared = (tf.Variable(tf.ones([3, 2])) for _ in range(3))
        pairs = [(batch(3, 2), dense), (tf.IndexedSlices(batch(2, 2), fed([1, 1])), sparse), (batch(3, 2), spared)]
        steps.append(optimizer.apply_gradients(pairs, decay_var_list=[dense, sparse]))
    return steps


def moving_average_optimizer():
    return _steps(opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.1), 0.6))


def a_subclass_reads_private_attributes():
    class Signs(tf.train.AdamOptimizer):
        def _apply_dense(self, grad, var):
            return tf.assign_sub(var, self._lr_t * self._beta1 * tf.sign(grad)).op

    return _steps(Signs(0.1))


def averages_without_bias():
    with tf.variable_scope("tower"):
        average = tf.get_variable("average", [2], trainable=False)
        first = moving_averages.assign_moving_average(average, batch(2), 0.8)
        second = tf.train.ExponentialMovingAverage(0.7, zero_debias=True).apply([tf.constant([1.0, 2.0], name="x")])
    return first.op, second


def cosine_with_restarts():
    return [
        tf.train.cosine_decay_restarts(0.5, fed(step), 3, t, 0.8, 0.1) for step in (0, 2, 4, 11) for t in (1.0, 2.0)
    ]


def slots_made_by_hand():
    weights = {"a": tf.Variable([1.0, 2.0], name="a"), "b": tf.Variable(3.0, name="b")}
    names = {"a": ("first", "x"), "b": ("second", "y")}
    return nest.map_structure_up_to(weights, lambda v, name: slot_creator.create_zeros_slot(v, name[0]), weights, names)


def arithmetic_on_slices_with_repeated_rows():
    """Hand-written optimizers treat an embedding's gradient as any other."""
    slices = tf.IndexedSlices(tf.constant(normal(4, 2) + 0.5), tf.constant([2, 0, 2, 2]), tf.constant([4, 2]))
    functions = (tf.abs, tf.negative, tf.sign, tf.square, tf.tanh, tf.sqrt, tf.sigmoid, tf.erf, tf.identity, tf.norm)
    kept = [tf.cast(slices, tf.float64), tf.clip_by_value(slices, 0, 1), tf.clip_by_norm(slices, 1), -slices]
    results = [function(slices) for function in functions] + kept + [tf.add_n([slices, slices]), tf.multiply(slices, 2)]
    return results, [isinstance(result, tf.IndexedSlices) for result in results]
