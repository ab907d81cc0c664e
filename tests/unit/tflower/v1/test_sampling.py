"""Candidate sampling and the sampled losses."""

import numpy as np
import pytest

import tflower.v1 as tf


def test_sampling_every_class_gives_the_full_softmax_and_its_gradient(sess):
    random = np.random.default_rng(0)
    weights, biases, inputs = (tf.constant(np.float32(random.normal(size=size))) for size in ((6, 3), 6, (2, 3)))
    labels = np.int64([[4], [0]])
    every = tf.nn.all_candidate_sampler(labels, 1, 6, unique=True)
    sampled = tf.nn.sampled_softmax_loss(weights, biases, labels, inputs, 6, 6, sampled_values=every)
    logits = tf.matmul(inputs, weights, transpose_b=True) + biases
    full = tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=labels[:, 0])
    ours, wanted = sess.run([[y, tf.convert_to_tensor(tf.gradients(y, weights)[0])] for y in (sampled, full)])
    for got, expected in zip(ours, wanted):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_the_learned_sampler_counts_the_classes_of_earlier_runs(sess):
    classes = tf.placeholder(tf.int64, [None, 1])
    sample = tf.nn.learned_unigram_candidate_sampler(classes, 1, 1000, False, 4, seed=1)
    assert sess.run(sample[1], {classes: [[2]] * 6}).ravel().tolist() == [250] * 6
    drawn, expected, _ = sess.run(sample, {classes: [[2]] * 6})
    assert expected[0] == 700 and 640 < (drawn == 2).sum() < 760
    with pytest.raises(tf.errors.InvalidArgumentError, match="true class 4"):
        sess.run(sample, {classes: [[4]] * 6})


def test_more_unique_classes_than_have_any_weight_is_an_error_and_no_endless_loop(sess):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="Only 2 classes"):
        sess.run(tf.nn.fixed_unigram_candidate_sampler([[1]], 1, 3, True, 3, unigrams=[1.0, 0.0, 2.0]))


@pytest.mark.parametrize(("count", "size"), [(1, 1), (255, 255), (256, 300), (5000, 1 << 40)])
def test_unique_classes_are_the_first_different_ones_of_the_stream(sess, count, size):
    unique, every = (
        tf.nn.uniform_candidate_sampler([[0]], 1, n, n == count, size, seed=1)[0] for n in (count, 20 * count)
    )
    assert sess.run(unique).tolist() == list(dict.fromkeys(sess.run(every).tolist()))[:count]
