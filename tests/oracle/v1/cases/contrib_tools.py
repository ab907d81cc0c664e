"""`HParams`, vocabularies, MNIST's batches, freezing, gradient checks, TensorBoard's files and `tf.contrib.image`."""

import gzip
import struct

import numpy as np
import tensorflow as tf
from inputs import batch, normal
from tensorflow.contrib import learn
from tensorflow.contrib.tensorboard.plugins import projector
from tensorflow.contrib.training import HParams
from tensorflow.examples.tutorials.mnist import input_data
from tensorflow.python import pywrap_tensorflow
from tensorflow.python.tools import freeze_graph


def _hparams():
    return HParams(rate=0.1, layers=2, name="a", sizes=[1, 2], deep=False, nothing=None)


def hyperparameters():
    parsed = _hparams().parse("rate=1, layers=-3,name=b c,sizes=[4,5, 6],deep=true")
    loaded = _hparams().parse_json('{"rate": 2, "nothing": "x"}')
    return parsed.to_json(sort_keys=True), loaded.to_json(sort_keys=True), repr(parsed), "rate" in parsed


def refuses_a_float_for_an_integer():
    _hparams().set_hparam("layers", 1.5)


def refuses_a_setting_twice():
    _hparams().parse("rate=1,rate=2")


def refuses_an_unknown_setting():
    _hparams().parse("speed=1")


def vocabularies():
    texts, results = ["the cat, the HTTPServer and a dog's-ear", "a cat and the cat", ""], []
    for least in (0, 1):
        processor = learn.preprocessing.VocabularyProcessor(6, least)
        rows = list(processor.fit_transform(texts)) + list(processor.transform(["a new cat"]))
        results += [rows, list(processor.reverse(rows)), len(processor.vocabulary_)]
    return results


def mnist_batches():
    pixels = np.random.RandomState(0).randint(0, 256, (7, 2, 2)).astype(np.uint8)
    for part in ("train", "t10k"):
        with gzip.open(f"{part}-images-idx3-ubyte.gz", "wb") as file:
            file.write(struct.pack(">4I", 2051, *pixels.shape) + pixels.tobytes())
        with gzip.open(f"{part}-labels-idx1-ubyte.gz", "wb") as file:
            file.write(struct.pack(">2I", 2049, 7) + bytes(range(7)))
    tf.set_random_seed(3)
    data = input_data.read_data_sets(".", one_hot=True, validation_size=2)
    return [data.train.next_batch(size) for size in (2, 3, 2, 4)], data.train.epochs_completed, data.validation.images


def moved_images():
    image, x = tf.contrib.image, batch(2, 5, 4, 2)
    shifts = image.translations_to_projective_transforms([[1, 0.25], [0, -1]])
    turns = image.angles_to_projective_transforms([0.3, -1.0], 5.0, 4.0)
    results = [image.rotate(x, [0.3, 2.0], "BILINEAR"), image.rotate(x[0], 1.0), image.translate(x[0, ..., 0], [1, -2])]
    results += [image.transform(x, image.compose_transforms(shifts, turns), "BILINEAR", [3, 6])]
    return results, image.dense_image_warp(x, normal(2, 5, 4, 2, seed=1))


def freezing():
    with tf.Session(graph=tf.Graph()) as session:
        weights = tf.Variable(normal(2), name="a"), tf.Variable(normal(2, seed=1), name="b")
        tf.multiply(tf.identity(weights[0], "passed"), weights[1], "y")
        session.run(tf.global_variables_initializer())
        tf.train.write_graph(session.graph_def, ".", "net.pbtxt")
        path = tf.train.Saver().save(session, "./net")
    frozen = freeze_graph.freeze_graph("net.pbtxt", "", False, path, "y", "", "", "frozen.pb", True, "")
    listing = sorted(tf.train.NewCheckpointReader(path).debug_string().decode().splitlines())
    pruned = tf.graph_util.remove_training_nodes(frozen)
    return tf.import_graph_def(pruned, return_elements=["y:0"]), sorted(node.name for node in pruned.node), listing


def jacobians():
    with tf.Session(graph=tf.Graph()):
        x = tf.placeholder(tf.float64, [2, 2])
        return tf.test.compute_gradient(x, [2, 2], tf.reduce_sum(x**3, 0), [2], np.float64(normal(2, 2)))


def files_for_tensorboard():
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="words", metadata_path='a "b".tsv').sprite.single_image_dim.extend([2, 3])
    projector.visualize_embeddings(tf.summary.FileWriter("."), config)
    tf.gfile.MakeDirs("log")
    writer = pywrap_tensorflow.EventsWriter(b"log/events")
    writer.WriteEvent(tf.Event(step=7))
    writer.Close()
    events = tf.train.summary_iterator(*tf.gfile.Glob("log/events.out.tfevents.*"))
    return tf.gfile.GFile("projector_config.pbtxt").read(), [event.step for event in events]
