"""`tf.metrics`: each value before any batch, and the updates and values after two."""

import numpy as np
import tensorflow as tf
from inputs import fed, normal

m = tf.metrics
_LABELS, _WEIGHTS = normal(12) > 0, np.abs(normal(12, seed=1))
_SCORES = 1 / (1 + np.exp(-normal(12) - normal(12, seed=2)))


def _streamed(metrics):
    values, updates = zip(*metrics)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        return [session.run(x) for x in (values, updates, updates, values)]


def means():
    x, y, w = fed(normal(12, 1)), fed(normal(12, seed=3)), _WEIGHTS
    errors = m.mean_absolute_error, m.mean_squared_error, m.root_mean_squared_error
    units = [tf.nn.l2_normalize(normal(12, 3, seed=seed), 1) for seed in (0, 1)]
    results = _streamed(
        [
            *(error(x, y, weights) for error in errors for weights in (None, w)),
            m.mean(x, 2.0),
            m.mean_tensor(normal(2, 3), [[1.0], [0.0]]),
            m.accuracy(fed(_LABELS.astype(np.int64)), tf.cast(x > 0.5, tf.int32), w),
            m.percentage_below(y, 0.3, name="low"),
            m.mean_relative_error(y, x, tf.abs(y)),
            m.mean_cosine_distance(*units, dim=1),
        ]
    )
    return results


def counts():
    names = ["true_positives", "true_negatives", "false_positives", "false_negatives", "precision", "recall"]
    plain = [getattr(m, name)(_LABELS, _SCORES > 0.5, _WEIGHTS) for name in names]
    at = [getattr(m, f"{name}_at_thresholds")(_LABELS, _SCORES, [0.0, 0.4, 0.7], _WEIGHTS) for name in names]
    return _streamed(plain + at), [variable.name for variable in tf.local_variables()[:8]]


def curves():
    methods = "trapezoidal", "careful_interpolation", "minoring", "majoring"
    areas = [m.auc(_LABELS, _SCORES, _WEIGHTS, curve=c, summation_method=s) for c in ("ROC", "PR") for s in methods]
    points = [f(_LABELS, _SCORES, 0.7) for f in (m.sensitivity_at_specificity, m.specificity_at_sensitivity)]
    return _streamed([*areas, *points, m.auc(_LABELS, _SCORES, thresholds=[0.6, 0.2])])


def classes():
    labels, predictions = fed([0, 1, 1, 3, 3, 3]), fed([0, 1, 3, 3, 3, 0])
    return _streamed([f(labels, predictions, 5, fed(_WEIGHTS[:6])) for f in (m.mean_iou, m.mean_per_class_accuracy)])


def ranking():
    scores, dense = normal(4, 5), np.array([[0, 1], [2, 2], [4, 7], [3, 0]])
    sparse = tf.SparseTensor([[0, 0], [1, 0], [1, 1], [2, 0], [3, 0]], np.array([1, 0, 3, 2, 4]), [4, 2])
    functions = m.precision_at_k, m.recall_at_k, m.average_precision_at_k
    found = [f(labels, scores, 2, weights=_WEIGHTS[:4]) for f in functions for labels in (dense, sparse, dense[:, 0])]
    chosen = [
        f(dense, fed([[0, 1], [1, 2], [4, 0], [1, 2]]), class_id=0) for f in (m.precision_at_top_k, m.recall_at_top_k)
    ]
    return _streamed(found + chosen)


def refuses_scores_above_one():
    return m.auc([True], fed([1.5]))[1]
