"""Fits the eccentricity of an orbit through a Python function that has a gradient of its own.

Kepler's equation, mean = angle - eccentricity * sin(angle), has no closed solution for the angle. NumPy solves it by
iteration inside `py_func`. The gradient needs no iteration: it follows from differentiating the equation.
"""

import numpy as np

import tflower.v1 as tf

TRUE_ECCENTRICITY = 0.6


def solve_kepler(mean, eccentricity):
    angle = mean
    for _ in range(12):
        angle = angle - (angle - eccentricity * np.sin(angle) - mean) / (1 - eccentricity * np.cos(angle))
    return angle


@tf.custom_gradient
def eccentric_anomaly(mean, eccentricity):
    angle = tf.py_func(solve_kepler, [mean, eccentricity], tf.float64, stateful=False)
    angle.set_shape(mean.shape)

    def gradient(upstream):
        by_mean = upstream / (1 - eccentricity * tf.cos(angle))
        return by_mean, tf.reduce_sum(by_mean * tf.sin(angle))

    return angle, gradient


def main():
    mean = np.linspace(0, 2 * np.pi, 50)
    observed = solve_kepler(mean, TRUE_ECCENTRICITY) + np.random.default_rng(0).normal(0, 0.01, mean.shape)
    eccentricity = tf.Variable(0.1, dtype=tf.float64, constraint=lambda x: tf.clip_by_value(x, 0, 0.9))
    loss = tf.reduce_mean(tf.square(eccentric_anomaly(tf.constant(mean), eccentricity.value()) - observed))
    train = tf.train.GradientDescentOptimizer(0.3).minimize(loss)

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(60):
            session.run(train)
        print(f"fitted eccentricity: {session.run(eccentricity):.3f}")


if __name__ == "__main__":
    main()
