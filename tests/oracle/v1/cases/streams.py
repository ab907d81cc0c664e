"""A seeded op gives TensorFlow's numbers in its later runs too, so it must move on through its stream as far."""

import tensorflow as tf
from inputs import normal


def _three_runs(make):
    with tf.Graph().as_default(), tf.Session() as session:
        drawn = make()
        return [session.run(drawn) for _ in range(3)]


def candidate_samplers():
    def make():
        samplers = (tf.nn.uniform_candidate_sampler, tf.nn.log_uniform_candidate_sampler)
        return (
            [sample([[1]], 1, count, count < 9, 5000, seed=3)[0] for sample in samplers for count in (3, 300)],
            tf.nn.fixed_unigram_candidate_sampler([[1]], 1, 5, False, 4, unigrams=[1, 5, 2, 9], seed=3)[0],
            tf.nn.learned_unigram_candidate_sampler([[1]], 1, 5, False, 40, seed=3)[0],
        )

    return _three_runs(make)


def distributions():
    return _three_runs(
        lambda: {
            "uniform": tf.random_uniform([5], seed=3),
            "integers": tf.random_uniform([5], 0, 1000, tf.int64, seed=3),
            "normal": tf.random_normal([5], dtype=tf.float64, seed=3),
            "truncated": tf.truncated_normal([5], seed=3),
            "gamma": tf.random_gamma([3], [0.5, 4.0], seed=3),
            "poisson": tf.random_poisson([2.0, 50.0], [3], seed=3),
            "multinomial": tf.multinomial(normal(3, 7), 5, seed=3),
            "shuffle": tf.random_shuffle(tf.range(9), seed=3),
        }
    )


def images():
    x = normal(1, 9, 9, 1)
    return _three_runs(
        lambda: {
            "crop": tf.random_crop(x, [1, 2, 2, 1], seed=3),
            "box": tf.image.sample_distorted_bounding_box([90, 90, 3], [[[0.1, 0.1, 0.8, 0.9]]], seed=3)[:2],
            "pool": tf.nn.fractional_max_pool(x, [1, 1.6, 1.6, 1], deterministic=True, seed=3)[1:],
        }
    )
