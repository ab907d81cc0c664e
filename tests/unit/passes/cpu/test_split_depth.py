import numpy as np
import pytest
from engines import lower_for, run_native

import tflower.v1 as tf
from passes import check_pass, pruned
from tflower.compiler.core.primitives import DOT
from tflower.compiler.frontend.translation.translate import to_module
from tflower.driver.executable import Executable, State
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu.split_depth import split_depths


def test_a_deep_product_is_cut_unless_it_has_few_rows():
    diff = """
        func @main(%x: i32[8, 4096], %row: i32[1, 4096], %w: i32[4096, 2]) {
    -     %y = dot %x, %w {batch = 0, depth = 1} : i32[8, 2]
    +     %halves = reshape %x : i32[8, 2, 2048]
    +     %a = transpose %halves {order = [1, 0, 2]} : i32[2, 8, 2048]
    +     %b = reshape %w : i32[2, 2048, 2]
    +     %parts = dot %a, %b {batch = 1, depth = 1} : i32[2, 8, 2]
    +     %y = reduce %parts {axes = [0], combiner = "sum"} : i32[8, 2]
          %z = dot %row, %w {batch = 0, depth = 1} : i32[1, 2]
          return %y, %z
        }
    """
    check_pass(pruned(split_depths), diff)


@pytest.mark.parametrize(("is_transposed", "depth", "deepest"), [(False, 4099, 2048), (True, 2 * 1997, 512)])
def test_a_depth_without_divisors_leaves_a_remainder(is_transposed, depth, deepest):
    x, w = np.random.default_rng(0).integers(-3, 4, (2, depth, 8)).astype(np.float32)
    left = x if is_transposed else x.T.copy()
    with tf.Graph().as_default() as graph:
        feeds = [tf.placeholder(tf.float32, array.shape) for array in (left, w)]
        module = to_module(graph, feeds, [tf.matmul(*feeds, transpose_a=is_transposed)])
    core = Pipeline().to_core(lower_for(module, [left, w]))
    pruned(split_depths)(core)
    assert max(op.operand.shape[-1] for op in core.walk() if op.kind is DOT) <= deepest
    assert np.array_equal(run_native(module, left, w)[0], x.T @ w)


@pytest.mark.parametrize(("side", "is_cut"), [(16, True), (4, False)])
def test_a_filters_gradient_is_summed_image_by_image_if_those_are_large(side, is_cut):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, side, side, 8])
        module = to_module(graph, [x], [tf.nn.conv2d_backprop_filter(x, [1, 1, 8, 8], x, [1, 1, 1, 1], "VALID")])
    core = Pipeline().to_core(module)
    pruned(split_depths)(core)
    assert [op.attrs["batch"] for op in core.walk() if op.kind is DOT] == [is_cut]
    compiled = Executable(module, State())
    compiled.prepare([(None, side, side, 8)])
    for batch in [0, 1, 5]:
        images = np.random.default_rng(0).integers(-3, 4, (batch, side, side, 8)).astype(np.float32)
        assert np.array_equal(compiled(images)[0][0, 0], np.einsum("nhwi,nhwo->io", images, images))
