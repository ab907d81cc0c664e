"""Trains a small network to tell two interleaved spirals apart, and freezes it into spirals.pb."""

import sys
from pathlib import Path

import numpy as np
from spirals import MODEL, sample

import tflower.v1 as tf

WIDTH, STEPS = 24, 3000


def main(path: Path = MODEL) -> None:
    tf.set_random_seed(0)
    points = tf.placeholder(tf.float32, [None, 2], name="points")
    hidden = 6 * points  # Within the unit disc, tanh is too nearly straight to bend around the arms.
    for _ in range(2):
        hidden = tf.layers.dense(hidden, WIDTH, tf.tanh)
    logits = tf.layers.dense(hidden, 2)
    tf.nn.softmax(logits, name="probabilities")

    labels = tf.placeholder(tf.int64, [None])
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    rate = tf.train.polynomial_decay(0.02, tf.train.get_or_create_global_step(), STEPS)
    train = tf.train.AdamOptimizer(rate).minimize(loss, tf.train.get_global_step())

    random = np.random.default_rng(0)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(STEPS):
            last_loss, _ = session.run([loss, train], dict(zip((points, labels), sample(random, 256))))
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["probabilities"])
    tf.train.write_graph(frozen, str(path.parent), path.name, as_text=False)
    print(f"wrote {path}, with a loss of {last_loss:.4f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
