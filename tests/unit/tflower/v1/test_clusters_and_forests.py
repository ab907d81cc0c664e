import numpy as np
import pytest

import tflower.v1 as tf
from tflower.v1.contrib.factorization import KMeans
from tflower.v1.contrib.tensor_forest import ForestHParams, RandomForestGraphs

PAIRS = np.float32([[0, 0], [0, 2], [100, 0], [100, 2], [0, 100], [0, 102]])


def test_kmeans_finds_the_means_from_distant_points(sess):
    _, nearest, scores, initialized, initialize, train = KMeans(PAIRS, 3, "kmeans_plus_plus").training_graph()
    sess.run(tf.global_variables_initializer())
    assert not sess.run(initialized)
    sess.run(initialize)
    assert sess.run(initialized)
    centers = sess.run(train)
    (nearest,), (scores,) = sess.run([nearest, scores])
    np.testing.assert_allclose(centers[nearest], np.repeat([[0, 1], [100, 1], [0, 101]], 2, 0), atol=1e-3)
    np.testing.assert_allclose(scores, 1, atol=1e-2)


def test_mini_batches_count_the_first_centre_as_a_point(sess):
    *_, initialize, train = KMeans(PAIRS[:2], 1, [[3.0, 4.0]], use_mini_batch=True).training_graph()
    for op in (tf.global_variables_initializer(), initialize, train):
        sess.run(op)
    np.testing.assert_allclose(sess.run("clusters:0"), [[1, 2]])


def test_plus_plus_ends_though_all_points_are_equal(sess):
    drawn = tf.raw_ops.KmeansPlusPlusInitialization(
        points=np.full((4, 3), 0.3, np.float32), num_to_sample=4, seed=0, num_retries_per_sample=1
    )
    np.testing.assert_allclose(sess.run(drawn), np.full((4, 3), 0.3))


def test_a_forest_learns_up_to_its_size_and_is_saved(sess, tmp_path):
    x, y = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.int32, [None])
    params = ForestHParams(4, 8, 0.9, split_after_samples=30, num_classes=2, num_features=2, base_random_seed=1)
    forest = RandomForestGraphs(params.fill())
    train, (chances, _, _) = forest.training_graph(x, y), forest.inference_graph(x)
    sess.run(tf.global_variables_initializer())
    for batch in np.random.RandomState(0).uniform(-1, 1, (30, 100, 2)):
        sess.run(train, {x: batch, y: batch[:, 1] > 0})
    with pytest.raises(tf.errors.InvalidArgumentError, match="Labels must be from 0 to 1"):
        sess.run(train, {x: [[0, 0]], y: [2]})
    saver = tf.train.Saver()
    with tf.Session() as other:
        saver.restore(other, saver.save(sess, str(tmp_path / "forest")))
        size, found = other.run([forest.average_size(), chances], {x: [[0.5, -0.8], [0.5, 0.8]]})
    assert 3 < size <= 9
    np.testing.assert_allclose(found, np.eye(2), atol=0.05)


def test_a_forest_refuses_options_that_it_would_ignore():
    params = ForestHParams(num_classes=2, num_features=2, split_pruning_name="half")
    with pytest.raises(tf.errors.UnimplementedError, match="split_pruning_name, tree_configs"):
        RandomForestGraphs(params.fill(), tree_configs=[b""])
