"""What needs no TensorFlow to judge. tests/oracle/v1 compares the rest with 1.15."""

import gzip
import struct

import numpy as np
import pytest

import tflower.v1 as tf
from tflower.v1.alias import generated_ops


def test_slim_gives_the_names_of_published_checkpoints(sess):
    slim = tf.contrib.slim
    with slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm, weights_initializer=tf.ones_initializer()):
        y = slim.conv2d(tf.ones([1, 2, 2, 1]), 1, 2, padding="VALID", normalizer_params={"is_training": False})
    sess.run(tf.global_variables_initializer())
    assert (y.name, y.eval().item()) == ("Conv/Relu:0", pytest.approx(4 / 1.001**0.5))
    names = ["weights", "BatchNorm/beta", "BatchNorm/moving_mean", "BatchNorm/moving_variance"]
    assert [variable.op.name for variable in slim.get_model_variables()] == [f"Conv/{name}" for name in names]


def test_hyperparameters_keep_their_types():
    settings = tf.contrib.training.HParams(rate=0.5, sizes=[1, 2], deep=False)
    assert settings.parse("rate=1,sizes[1]=7,deep=True").values() == {"rate": 1.0, "sizes": [1, 7], "deep": True}
    for text, message in [("sizes=3", "Must pass a list"), ("sizes[2]=1", "Cannot assign"), ("rate=x", "not parse")]:
        with pytest.raises(ValueError, match=message):
            settings.parse(text)


def test_a_vocabulary_survives_saving(tmp_path):
    processor = tf.contrib.learn.preprocessing.VocabularyProcessor(3, min_frequency=1).fit(["b a b", "c a b"])
    processor.save(tmp_path / "words")
    assert [row.tolist() for row in processor.restore(tmp_path / "words").transform(["a c b b"])] == [[2, 0, 1]]


def test_mnist_is_fetched_once_and_a_damaged_file_is_named(tmp_path):
    for part in ("train", "t10k"):
        images, labels = struct.pack(">4I", 2051, 2, 1, 1) + b"\0\xff", struct.pack(">2I", 2049, 2) + b"\3\4"
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))

    def read(source):
        mnist = tf.contrib.learn.datasets.mnist
        return mnist.read_data_sets(str(tmp_path / "kept"), validation_size=0, source_url=f"{source.as_uri()}/")

    with pytest.raises(tf.errors.UnavailableError, match="cannot be downloaded"):
        read(tmp_path / "absent")
    assert [x.tolist() for x in read(tmp_path).train.next_batch(3, shuffle=False)] == [[[0], [1], [0]], [3, 4, 3]]
    (tmp_path / "kept" / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels)[:-6])
    with pytest.raises(tf.errors.DataLossError, match="t10k-labels"):
        read(tmp_path / "absent")


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP"])
def test_scipy_minimises_within_bounds_and_constraints(sess, method):
    x, y, losses = tf.Variable([3.0, 3.0]), tf.Variable(0.0), []
    loss = tf.reduce_sum((x - 1) ** 2) + (y - 5) ** 2
    limits = {"inequalities": [4 - y]} if method == "SLSQP" else {}
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={x: ([2, 0], 9)}, method=method, **limits)
    sess.run(tf.global_variables_initializer())
    optimizer.minimize(fetches=[loss], loss_callback=losses.append)
    np.testing.assert_allclose([*x.eval(), y.eval()], [2, 1, 4 if limits else 5], atol=1e-3)
    assert losses[0] == 33


def test_weight_decay_spares_the_variables_that_minimize_is_told_to(sess):
    decayed, spared = tf.Variable(2.0), tf.Variable(2.0)
    step = tf.contrib.opt.MomentumWOptimizer(0.5, 0.25, 0.0).minimize(decayed * spared, decay_var_list=[decayed])
    sess.run(tf.global_variables_initializer())
    sess.run(step)
    assert sess.run([decayed, spared]) == [0.5, 1.5]


def test_the_swapping_saver_stores_averages_under_their_variables_names(sess, tmp_path):
    weight = tf.Variable(0.0, name="weight")
    optimizer = tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(1.0), 0.75)
    step = optimizer.minimize(-weight)
    sess.run(tf.global_variables_initializer())
    sess.run(step)
    assert tf.train.load_variable(optimizer.swapping_saver().save(sess, str(tmp_path / "net")), "weight") == 0.25


def test_generated_ops_go_by_their_snake_case_names(sess):
    assert sess.run(generated_ops.relu_grad([5.0, 5.0], [1.0, -1.0])).tolist() == [5, 0]
    with pytest.raises(TypeError, match="by keyword"):
        generated_ops.max_pool(tf.ones([1, 2, 2, 1]), [1, 2, 2, 1], [1, 1, 1, 1], "VALID")


def test_logging_counts_the_calls_of_each_line(caplog):
    for number in range(5):
        tf.logging.log_every_n(tf.logging.ERROR, "every %d", 3, number)
        tf.logging.log_first_n(tf.logging.ERROR, "first %d", 1, number)
    assert caplog.messages == ["every 0", "first 0", "every 3"]


@pytest.mark.parametrize(
    "call", [tf.enable_eager_execution, tf.train.Server, lambda: tf.train.replica_device_setter(1)]
)
def test_eager_mode_and_clusters_are_refused(call):
    with pytest.raises(tf.errors.UnimplementedError, match=r"no eager mode|no clusters"):
        call()


def test_a_device_setter_for_one_machine_places_the_variables(sess):
    with tf.device(tf.train.replica_device_setter(1, "/cpu:0", "/gpu:0")):
        weight = tf.Variable(2.0)
        doubled = weight * 2
    sess.run(weight.initializer)
    assert (weight.device, doubled.device, sess.run(doubled)) == ("/device:CPU:0", "/device:GPU:0", 4)
