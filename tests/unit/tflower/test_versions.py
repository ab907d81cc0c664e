"""What the versions of a program share, and which of them a call gets."""

import gc
import threading

import numpy as np
import pytest
from libraries import saved_graph

import tflower
import tflower.v1 as tf
from tflower.driver import executable, loading, weights
from tflower.runtime.errors import InvalidArgumentError, NotFoundError

MATRIX = np.random.default_rng(0).integers(-4, 4, (256, 515)).astype(np.float32) * 257


@pytest.fixture
def path(tmp_path):
    with saved_graph(tmp_path / "net.pb"):
        tf.matmul(tf.placeholder(tf.float32, [None, 256], "x"), MATRIX, name="y")
    return tmp_path / "net.pb"


@pytest.fixture
def compiled(monkeypatch):
    """Every version that is loaded."""
    found, load = [], loading.Compiled.load
    monkeypatch.setattr(loading.Compiled, "load", lambda self, state: found.append(self) or load(self, state))
    return found


def check(model, rows):
    x = np.arange(rows * 256, dtype=np.float32).reshape(rows, 256) % 5
    np.testing.assert_array_equal(model(x), x @ MATRIX)


def addresses(versions):
    return {held.data.ctypes.data for version in versions for held in version.weights.values()}


def test_all_versions_and_loads_read_one_copy_of_the_weights_until_the_last_is_dropped(path, compiled):
    models = [tflower.load(path), tflower.load(path)]
    for model, rows in zip(models * 3, (1, 7, 64, 2, 5, 300)):
        check(model, rows)
    assert len(compiled) == 6 and len(addresses(compiled)) == 1
    (key,) = {held.place.key for held in compiled[0].weights.values()}
    del models, model, compiled[:]
    gc.collect()
    assert key not in weights._PLACES


def test_the_cache_holds_the_weights_once_and_outlives_their_loss(path, compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("TFLOWER_CACHE_DIR", str(tmp_path / "cache"))

    def run():
        model = tflower.load(path)
        for rows in (1, 2, 3):
            check(model, rows)
        del model, compiled[:]
        gc.collect()
        (bundle,) = (file for file in (tmp_path / "cache").iterdir() if file.stat().st_size > MATRIX.nbytes)
        return bundle

    bundle = run()
    bundle.write_bytes(bytes(bundle.stat().st_size))
    run().unlink()
    assert run() == run() == bundle


def test_stated_shapes_are_compiled_at_once_and_serve_every_call_that_fits(path, compiled):
    model = tflower.load(path, shapes={"x": (None, 256)})
    assert len(compiled) == 1
    for rows in (1, 2, 30):
        check(model, rows)
    assert len(compiled) == 1


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ({"z": (1, 256)}, NotFoundError, "'z'"),
        ({"x": (None, 3)}, InvalidArgumentError, "'x.*256"),
        ({"x": (1.5, 256)}, InvalidArgumentError, "whole numbers or None"),
        ([(1, 256)], InvalidArgumentError, "dict"),
    ],
)
def test_shapes_that_cannot_be_are_refused(path, shapes, error, message):
    with pytest.raises(error, match=message):
        tflower.load(path, shapes=shapes)


def test_a_call_that_a_version_fits_does_not_wait_for_the_compiler(path, monkeypatch):
    model, is_compiling, may_finish = tflower.load(path), threading.Event(), threading.Event()
    for rows in (1, 2, 3, 1):
        check(model, rows)
    monkeypatch.setattr(executable.Executable, "_add_version", lambda *_: is_compiling.set() or may_finish.wait(60) / 0)
    other = threading.Thread(target=pytest.raises, args=(ZeroDivisionError, model._main.prepare, [(9, 256)]))
    other.start()
    assert is_compiling.wait(60)
    check(model, 4)
    may_finish.set()
    other.join()


def test_old_versions_make_room_for_new_ones(path, compiled, monkeypatch):
    monkeypatch.setattr(executable, "_MOST_VERSION_BYTES", 0)
    model = tflower.load(path)
    for rows in (1, 2, 1):
        check(model, rows)
    assert len(compiled) == 3


def test_a_pool_as_long_as_its_input_needs_no_version_for_each_length(compiled):
    @tflower.jit
    def over_time(x):
        ksize = tf.stack([1, tf.shape(x)[1], 1, 1])
        y = tf.raw_ops.MaxPoolV2(input=x, ksize=ksize, strides=[1] * 4, padding="VALID")
        return y, tf.gradients(y, x)[0]

    for length in range(1, 9):
        x = np.random.default_rng(length).random((1, length, 2, 3), np.float32)
        y, gradient = over_time(x)
        np.testing.assert_array_equal(y, x.max(1, keepdims=True))
        np.testing.assert_array_equal(gradient, x == y)
    assert len(compiled) == 3
