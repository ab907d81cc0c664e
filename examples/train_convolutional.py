"""Trains a small convolutional network to tell four kinds of stroke apart, then saves and restores it.

Each training step, with its dropout, gradients and Adam updates, is one call of native code.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import tflower.v1 as tf

SIDE, LENGTH, BATCH = 12, 6, 32
DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


def strokes(count, random):
    """Noisy images that each hold one stroke, and the number of its direction."""
    labels = random.integers(len(DIRECTIONS), size=count)
    centres = random.integers(LENGTH // 2, SIDE - LENGTH // 2, (count, 2))
    images = random.normal(0, 0.2, (count, SIDE, SIDE, 1)).astype(np.float32)
    for offset in range(-LENGTH // 2, LENGTH // 2):
        rows, columns = (centres + offset * DIRECTIONS[labels]).T
        images[np.arange(count), rows, columns] += 1
    return images, labels


def network(images, training):
    with tf.variable_scope("network", reuse=tf.AUTO_REUSE):
        x = tf.layers.conv2d(images, 8, 3, padding="same", activation=tf.nn.relu)
        x = tf.layers.max_pooling2d(x, 2, 2)
        x = tf.layers.conv2d(x, 16, 3, activation=tf.nn.relu)
        x = tf.layers.dropout(tf.reduce_max(x, [1, 2]), 0.1, training=training)
        return tf.layers.dense(x, len(DIRECTIONS))


def main(steps):
    tf.set_random_seed(0)
    random = np.random.default_rng(0)
    images, labels = tf.placeholder(tf.float32, [None, SIDE, SIDE, 1]), tf.placeholder(tf.int64, [None])
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=network(images, True)))
    train = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step())
    accuracy = tf.reduce_mean(tf.to_float(tf.equal(tf.argmax(network(images, False), 1), labels)))
    saver = tf.train.Saver()

    with tempfile.TemporaryDirectory() as folder:
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for step in range(steps):
                batch_loss, _ = session.run([loss, train], dict(zip((images, labels), strokes(BATCH, random))))
                if step % 50 == 0:
                    print(f"step {step}: loss {batch_loss:.3f}")
            saver.save(session, Path(folder, "strokes"), tf.train.get_global_step())

        with tf.Session() as session:
            saver.restore(session, tf.train.latest_checkpoint(folder))
            score = session.run(accuracy, dict(zip((images, labels), strokes(500, random))))
            print(f"accuracy on new images: {score:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    main(parser.parse_args().steps)
