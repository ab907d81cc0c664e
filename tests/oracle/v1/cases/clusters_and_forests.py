"""k-means and random forests. A forest is repeatable in TensorFlow only with a seed and on one thread."""

import numpy as np
import tensorflow as tf
from inputs import normal
from tensorflow.contrib.factorization import KMeans
from tensorflow.contrib.tensor_forest.python import tensor_forest
from tensorflow.python.ops import resources

_BLOBS = np.repeat(normal(4, 3) * 3, 15, 0)
_POINTS = _BLOBS + normal(60, 3)
_ONE_THREAD = tf.ConfigProto(intra_op_parallelism_threads=1)


def _read_counts_first(graph):
    """TensorFlow's mini-batch step races to read the counts before it raises them, and at times loses."""
    ops = graph.get_operations()
    reads = [op for op in ops if op.type == "GatherV2" and op.inputs[0].name == "Variable/read:0"]
    for op in ops:
        if op.type == "ScatterAdd":
            op._add_control_inputs(reads)


def _clustered(shards=1, points=_POINTS, **options):
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder_with_default(part, [None, 3]) for part in np.split(points, shards)]
        *results, initialized, initialize, train = KMeans(inputs, 4, **options).training_graph()
        _read_counts_first(session.graph)
        session.run(tf.global_variables_initializer())
        seen = []
        while not session.run(initialized):
            session.run(initialize)
            seen.append(session.run("clusters:0"))
        session.run(initialize)
        for _ in range(5):
            session.run(train)
            seen.append(session.run({variable.name: variable for variable in tf.global_variables()}))
        return seen, session.run(results)


def kmeans_on_full_batches():
    return _clustered(2, random_seed=3), _clustered(initial_clusters=_POINTS[::15], distance_metric="cosine")


def kmeans_on_mini_batches():
    return _clustered(use_mini_batch=True, distance_metric="cosine", random_seed=3)


def kmeans_with_delayed_centers():
    """In TensorFlow the step that moves the centres may measure against old or new ones, so the blobs lie far apart."""
    delayed = {"points": _BLOBS + normal(60, 3) / 10, "use_mini_batch": True, "mini_batch_steps_per_iteration": 2}
    return (
        _clustered(**delayed, initial_clusters=lambda inputs, wanted: inputs[0][::15][wanted - 2 : wanted]),
        _clustered(**delayed, initial_clusters="kmeans_plus_plus", distance_metric="cosine"),
    )


def kmeans_from_distant_points():
    """There is room for one chain only. In TensorFlow, several would race."""
    return _clustered(initial_clusters="kmeans_plus_plus"), _clustered(initial_clusters="kmc2", kmc2_chain_length=40)


def refuses_an_unknown_metric():
    KMeans(_POINTS, 2, distance_metric="manhattan")


def _grown(labels, as_data=lambda x: x, weights=None, **options):
    """The trees stay below `max_nodes`: at that limit, the order of a hash table decides which leaves still split."""
    with tf.Graph().as_default(), tf.Session(config=_ONE_THREAD) as session:
        x = tf.placeholder(tf.float32, [None, 5])
        params = tensor_forest.ForestHParams(3, num_features=5, split_after_samples=20, base_random_seed=7, **options)
        forest = tensor_forest.RandomForestGraphs(params.fill())
        train = forest.training_graph(as_data(x), labels(x), input_weights=weights and weights(x))
        session.run([tf.global_variables_initializer(), resources.initialize_resources(resources.shared_resources())])
        loss, losses = forest.training_loss(x, None), []
        for step in range(12):
            session.run(train, {x: normal(50, 5, seed=step)})
            losses.append(session.run(loss))
        return losses, session.run(
            [forest.inference_graph(as_data(x)), forest.feature_importances()], {x: normal(40, 5)}
        )


def forest_of_classes():
    return _grown(lambda x: tf.argmax(x[:, :3], 1), num_classes=3)


def forest_of_weights_and_categories():
    return _grown(
        lambda x: tf.cast(x[:, 0] * x[:, 4] > 0, tf.int32),
        lambda x: {"size": x[:, :3], "kind": tf.cast(x[:, 3:] * 2, tf.int32)},
        lambda x: tf.ceil(tf.abs(x[:, 1]) * 2),
        num_classes=2,
        num_splits_to_consider=2,
        split_name="less",
    )


def forest_of_targets():
    return _grown(lambda x: x[:, :2] * x[:, 2:4] + x[:, 4:], num_classes=2, regression=True)
