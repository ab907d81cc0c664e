import numpy as np
import pytest

import tflower
import tflower.v1 as tf


def update(x):
    mean = x * 2 + 1
    return mean, mean * mean, x > 3, mean * mean - x


@pytest.mark.parametrize("shape", [(7,), (3, 37), (512,), (513,), (3, 5, 77), (100_003,)])
def test_joined_kernels_give_every_element_of_every_result(shape):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
    for got, wanted in zip(tflower.jit(update)(x), update(x), strict=True):
        assert np.array_equal(got, wanted)


def test_large_tensors_of_different_shapes_share_one_loop(units):
    arrays = [np.full(shape, 4, np.float32) for shape in [(600,), (30, 41), (5, 6, 70)]]
    roots = tflower.jit(lambda *tensors: [tf.sqrt(x) for x in tensors])(*arrays)
    assert all(np.array_equal(root, x / 2) for root, x in zip(roots, arrays, strict=True))
    assert sum("llvm.sqrt" in definition.rest for definition in units[0].definitions.values()) == 1
