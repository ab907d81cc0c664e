"""A seed gives TensorFlow's numbers."""

import numpy as np
import pytest

import tflower.v1 as tf

pytestmark = pytest.mark.usefixtures("sess")


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (
            lambda: tf.random_gamma([2], [0.5, 1.0, 7.0], seed=3),
            [0.002188246, 0.1548983, 11.07751, 0.03518827, 2.449814, 5.735126],
        ),
        (lambda: tf.random_poisson([2.0, 50.0], [3], seed=3), [1, 62, 2, 70, 1, 53]),
        (
            lambda: tf.raw_ops.StatelessRandomBinomial(
                shape=[2, 2], seed=[1, 2], counts=[8.0, 900.0], probs=[0.3, 0.6]
            ),
            [4, 518, 3, 523],
        ),
        (
            lambda: tf.nn.fixed_unigram_candidate_sampler([[0]], 1, 6, False, 4, unigrams=[1.0, 5.0, 2.0, 9.0], seed=3)[
                0
            ],
            [3, 3, 3, 0, 1, 3],
        ),
        (
            lambda: tf.image.random_flip_left_right(np.tile([[[0], [1]]], (6, 1, 1, 1)), seed=1)[:, 0, 0, 0],
            [0, 1, 0, 0, 1, 0],
        ),
    ],
    ids=["gamma", "poisson", "binomial", "unigrams", "flips"],
)
def test_seeded_ops(draw, expected):
    np.testing.assert_allclose(tf.Session().run(draw()).ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", [7, None])
def test_only_seeded_ops_start_again_with_their_iterator(sess, seed):
    def noise(_):
        return tf.random_uniform([], seed=seed)

    plain = tf.data.Dataset.range(2).map(noise, num_parallel_calls=1).repeat(2)
    nested = tf.data.Dataset.range(2).flat_map(lambda _: tf.data.Dataset.range(2).map(noise))
    iterator = tf.data.Dataset.zip(plain, nested).batch(4).prefetch(1).make_initializable_iterator()
    batch, epochs = iterator.get_next(), []
    for _ in range(2):
        sess.run(iterator.initializer)
        epochs.append(np.array(sess.run(batch)))
    assert len(set(epochs[0][0])) == 4  # A repetition goes on with new numbers.
    assert np.equal(*epochs).tolist() == [[seed is not None] * 4] * 2


def test_a_graph_seed_numbers_the_ops_that_have_none(sess):
    tf.set_random_seed(5)
    draws = [tf.random_uniform([], 0, 1000, tf.int32, seed) for seed in (None, 9, None)]
    draws.append(tf.cond(draws[0] >= 0, lambda: tf.random_uniform([], 0, 1000, tf.int32), lambda: 0))
    assert sess.run(draws) == [317, 742, 124, 211]


@pytest.mark.parametrize("is_nested", [False, True])
def test_each_iterator_has_its_own_stream(sess, is_nested):
    def noise():
        return tf.data.Dataset.range(5).map(lambda _: tf.random_uniform([], 0, 1000, tf.int32, seed=7))

    dataset = (tf.data.Dataset.range(1).flat_map(lambda _: noise()) if is_nested else noise()).take(4)
    first, second = (dataset.make_initializable_iterator() for _ in range(2))
    a = first.get_next()
    others = [second.get_next(), *(dataset.make_one_shot_iterator().get_next() for _ in range(2))]
    sess.run(first.initializer)
    numbers = [sess.run(a), sess.run(a)]
    sess.run(second.initializer)
    numbers.append(sess.run(a))
    assert len(set(numbers)) == 3
    assert [sess.run(others) for _ in numbers] == [[number] * 3 for number in numbers]


def test_a_candidate_sampler_goes_on_through_its_stream(sess):
    drawn = tf.raw_ops.LogUniformCandidateSampler(
        true_classes=[[1]], num_true=1, num_sampled=3, unique=True, range_max=5000, seed=1, seed2=2
    )
    assert [sess.run(drawn[0]).tolist() for _ in range(3)] == [[7, 42, 11], [4817, 328, 418], [398, 1, 893]]
