"""Keras optimizers of a program's own, and locally connected layers."""

import tensorflow as tf
from inputs import batch, fed, normal, with_gradients
from tensorflow.python.keras.optimizer_v2.optimizer_v2 import OptimizerV2
from tensorflow.python.keras.optimizers import Optimizer

L, K = tf.keras.layers, tf.keras.backend


class Heavy(OptimizerV2):
    def __init__(self, learning_rate=0.1, name="Heavy", **options):
        super().__init__(name, **options)
        self._set_hyper("learning_rate", options.get("lr", learning_rate))
        self._set_hyper("decay", self._initial_decay)
        self._set_hyper("epsilon", 0.5)

    def _create_slots(self, var_list):
        for variable in var_list:
            self.add_slot(variable, "speed", "ones")

    def _resource_apply_dense(self, grad, var):
        speed = self.get_slot(var, "speed")
        speed = speed.assign(speed * self._get_hyper("epsilon", var.dtype) + grad, self._use_locking)
        return var.assign_sub(self._decayed_lr(var.dtype.base_dtype) * speed)

    def _resource_apply_sparse(self, grad, var, indices, apply_state=None):
        rate = apply_state[var.device, var.dtype.base_dtype]["lr_t"]
        return self._resource_scatter_add(var, indices, -rate * grad * abs(grad))

    def get_config(self):
        return {**super().get_config(), "learning_rate": self._serialize_hyperparameter("learning_rate")}


class Doubled(tf.keras.optimizers.Adam):
    def _resource_apply_dense(self, grad, var, apply_state=None):
        return super()._resource_apply_dense(2 * grad, var, apply_state)


class Classic(Optimizer):
    def __init__(self, lr=0.1, **options):
        super().__init__(**options)
        self.iterations, self.lr = K.variable(0, "int64", "iterations"), K.variable(lr, name="lr")

    def get_updates(self, loss, params):
        speeds = [K.zeros(K.int_shape(p)) for p in params]
        self.updates, self.weights = [K.update_add(self.iterations, 1)], [self.iterations, *speeds]
        for p, g, speed in zip(params, self.get_gradients(loss, params), speeds):
            new = 0.5 * speed - self.lr * g
            self.updates += [K.update(speed, new), K.update(p, p + new)]
        return self.updates


def optimizers_with_slots():
    steps = []
    for optimizer in (Heavy(decay=0.5), Doubled(0.1)):
        words, dense = L.Embedding(4, 3), L.Dense(2)
        loss = tf.reduce_sum(dense(words(fed([1, 3, 1]))) ** 2)
        steps.append(tf.group(optimizer.get_updates(loss, words.weights + dense.weights)))
    return steps, sorted(Heavy().get_config())


def optimizers_in_models():
    results = []
    for make in (lambda: Classic(clipnorm=1.0), lambda: Heavy(lr=0.05)):
        with tf.Graph().as_default(), tf.Session():
            model = tf.keras.Sequential([L.Dense(2, kernel_initializer="ones", input_shape=(3,))])
            model.compile(make(), "mse")
            slower = tf.keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
            model.fit(normal(4, 3), normal(4, 2), epochs=3, verbose=0, callbacks=[slower])
            results.append(
                [model.get_weights(), model.optimizer.get_weights(), [x.name for x in tf.global_variables()]]
            )
    return results


def locally_connected():
    x, first = batch(2, 5, 6, 3), {"data_format": "channels_first"}
    planes = [L.LocallyConnected2D(2, (2, 3), (1, 2), activation="tanh"), L.LocallyConnected2D(3, 2, **first)]
    lines = [L.LocallyConnected1D(2, 3, 2, use_bias=False), L.LocallyConnected1D(4, 2, **first)]
    return with_gradients(*(layer(x) for layer in planes), *(layer(x[:, 0]) for layer in lines))


def refuses_padded_local_layers():
    L.LocallyConnected1D(2, 3, padding="same")
