from functools import cache

import numpy as np
import pytest
from engines import interpret, lower_for, run_native
from targets import runnable_targets

import tflower.v1 as tf
from passes import check_pass, pruned
from tflower.compiler.core import primitives as p
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import STRIPS
from tflower.compiler.ir.parser import parse_module
from tflower.driver import backends
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu.mask_zeros import mask_zeros
from tflower.runtime.errors import InvalidArgumentError

RECTIFIED = """
    func @main(%x: f32[64, 96], %w: f32[96, 48]) {
      %zero = constant 0.0 : f32[]
      %zeros = broadcast %zero {axes = []} : f32[64, 96]
      %r = maximum %x, %zeros
"""


def test_a_rectified_operand_is_masked_if_the_weights_are_finite():
    diff = """
    +     %sum = reduce %w {axes = [0, 1], combiner = "sum"} : f32[]
    +     %size = abs %sum
    +     %infinity = constant inf : f32[]
    +     %less = less %size, %infinity
    +     %is_finite = convert %less : i64[]
    +     %y = dot %r, %w [%is_finite] {batch = 0, depth = 1, masked = 48} : f32[64, 48]
    -     %y = dot %r, %w {batch = 0, depth = 1} : f32[64, 48]
          %z = dot %x, %w {batch = 0, depth = 1} : f32[64, 48]
          return %y, %z
        }
    """
    check_pass(pruned(mask_zeros), RECTIFIED + diff)


def test_a_mask_must_divide_the_depth():
    text = RECTIFIED + "%y = dot %r, %w [1] {batch = 0, depth = 1, masked = 64} : f32[64, 48]\n return %y }"
    with pytest.raises(InvalidArgumentError, match="which divide the last axis"):
        parse_module(text)


@pytest.fixture(autouse=True)
def on_every_target(monkeypatch):
    monkeypatch.setattr(backends.Cpu, "_masks_zeros", True)


@cache
def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-5, 6, shape).astype(np.float32)


def module_of(function, *arrays):
    with tf.Graph().as_default() as graph:
        fed = [tf.placeholder(x.dtype, x.shape) for x in arrays]
        return to_module(graph, fed, [function(*fed)], [])


def fused(module, *arrays):
    pipeline = Pipeline()
    return pipeline.to_backend(pipeline.to_core(lower_for(pipeline.optimize(module), arrays)), backends.Cpu())


def masks(module, *arrays):
    return [op.attrs.get("masked") for op in fused(module, *arrays).walk() if op.kind is p.DOT]


def convolution(x, *shape, stride=1, scale=1):
    return tf.nn.conv2d(x, whole_numbers(*shape) * scale, stride, "SAME")


LAYERS = {
    "dense": (lambda x: tf.nn.relu(x) @ whole_numbers(80, 101) + 1, (263, 80), 40),
    "one row": (lambda x: tf.nn.relu(x) @ whole_numbers(128, 48), (1, 128), 64),
    "in bfloat16": (lambda x: tf.nn.relu(x) @ whole_numbers(224, 160) > 0, (31, 224), 56),
    "residual": (lambda x: convolution(tf.nn.relu6(x), 3, 3, 64, 64, scale=257) + x, (2, 9, 7, 64), 64),
    "strided": (lambda x: convolution(tf.nn.relu(x), 1, 1, 96, 50, stride=2), (3, 9, 9, 96), 48),
    "pooled": (lambda x: convolution(tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "SAME"), 2, 3, 32, 72), (1, 9, 9, 32), 32),
    "joined": (lambda x: tf.concat([tf.nn.relu(x), tf.nn.relu(-x)], 1) @ whole_numbers(64, 64), (9, 32), 64),
    "half rectified": (lambda x: tf.concat([tf.nn.relu(x), x], 1) @ whole_numbers(64, 64), (9, 32), None),
    "transposed": (lambda x: tf.transpose(tf.nn.relu(x)) @ whole_numbers(64, 64), (64, 9), None),
    "sliced": (lambda x: tf.nn.relu(x)[:, 3, 5:69] @ whole_numbers(64, 64), (9, 4, 70), 64),
    "one channel": (lambda x: tf.nn.relu(x)[:, :, 1] @ whole_numbers(64, 64), (9, 64, 3), None),
    "flattened": (lambda x: tf.reshape(tf.nn.relu(x)[:, :, 1:3], [9, 64]) @ whole_numbers(64, 64), (9, 32, 4), 64),
    "few columns": (lambda x: tf.nn.relu(x) @ whole_numbers(64, 24), (9, 64), None),
}


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.cpu)
@pytest.mark.parametrize("name", LAYERS)
def test_no_term_is_lost_at_any_density(name, target):
    function, shape, steps = LAYERS[name]
    module = module_of(function, x := whole_numbers(*shape))
    assert masks(module, x) == [steps]
    for shifted in (x - 6, x - 3, x, x + 5, x + 6):
        np.testing.assert_array_equal(run_native(module, shifted, target=target), interpret(module, shifted))


def test_any_batch_has_the_same_bits_whether_its_tiles_are_dense_or_not():
    weights, x = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in [(192, 64), (300, 192)])
    with tf.Session() as session:
        fed = tf.placeholder(tf.float32, [None, 192])
        y = tf.nn.relu(fed) @ weights
        whole = session.run(y, {fed: x})
        for rows in [1, 0, 2, 5, 24, 25, 129]:  # From the third on, they are left to run time.
            np.testing.assert_array_equal(session.run(y, {fed: x[:rows]}), whole[:rows])
        among_dense = np.abs(x)
        among_dense[::50] = x[::50]
        np.testing.assert_array_equal(session.run(y, {fed: among_dense})[::50], whole[::50])


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_zero_times_a_weight_that_is_not_finite_is_nan(special, is_constant):
    x, weights = whole_numbers(67, 64).copy(), whole_numbers(64, 48).copy()
    x[:, 3], weights[3, 5], x[9, 8] = -1, special, np.nan
    module = module_of(lambda x, w: tf.nn.relu(x) @ (weights if is_constant else w), x, weights)
    assert masks(module, x, weights) == [64]
    (y,) = run_native(module, x, weights)
    rows, columns = np.indices(y.shape)
    np.testing.assert_array_equal(np.isnan(y), (rows == 9) | (columns == 5))


def test_a_chain_of_strips_goes_on_past_the_check_of_its_weights():
    def layers(x, first, second):
        return tf.nn.conv2d(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME")), second, 1, "SAME")

    arrays = whole_numbers(16, 16, 32, 8), whole_numbers(1, 1, 8, 128), whole_numbers(3, 3, 128, 48)
    module = module_of(layers, *arrays)
    (strips,) = [op for op in fused(module, *arrays).walk() if op.kind is STRIPS]
    assert [op.attrs.get("masked") for op in strips.regions[0].walk() if op.kind is p.DOT] == [None, 64]
    np.testing.assert_array_equal(run_native(module, *arrays), interpret(module, *arrays))
