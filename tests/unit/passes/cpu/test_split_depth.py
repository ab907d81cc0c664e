import numpy as np
import pytest
from engines import run_native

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


def test_a_depth_without_divisors_ends_in_a_shorter_block():
    diff = """
        func @main(%x: i32[8, 4099], %w: i32[4099, 2]) {
    -     %y = dot %x, %w {batch = 0, depth = 1} : i32[8, 2]
    +     %parts = dot %x, %w {batch = 0, block = 1025, depth = 1} : i32[4, 8, 2]
    +     %y = reduce %parts {axes = [0], combiner = "sum"} : i32[8, 2]
          return %y
        }
    """
    check_pass(pruned(split_depths), diff)


def blocks_of(module):
    core = Pipeline().to_core(module)
    pruned(split_depths)(core)
    return [op.attrs.get("block") for op in core.walk() if op.kind is DOT]


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("ik,kj->ij", (9, 4099), (4099, 70)),
        ("ki,kj->ij", (1997, 2), (1997, 20)),
        ("ki,kj->ij", (1997, 70), (1997, 130)),
        ("bki,bkj->bij", (3, 1031, 9), (3, 1031, 5)),
        ("nki,nkj->ij", (37, 50, 20), (37, 50, 40)),
    ],
)
def test_products_in_blocks(equation, left, right):
    arrays = [np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in (left, right)]
    with tf.Graph().as_default() as graph:
        feeds = [tf.placeholder(tf.float32, shape) for shape in (left, right)]
        module = to_module(graph, feeds, [tf.einsum(equation, *feeds)])
    assert all(blocks_of(module))
    assert np.array_equal(run_native(module, *arrays)[0], np.einsum(equation, *arrays))


@pytest.mark.parametrize(("width", "block"), [(20, 512), (100, 512), (300, None)])
def test_a_small_weights_gradient_is_summed_in_blocks_whatever_the_batch(width, block):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, width])
        module = to_module(graph, [x], [tf.matmul(x, x + 1, transpose_a=True)])
    assert blocks_of(module) == [block]
    compiled = Executable(module, State())
    compiled.prepare([(None, width)])
    for batch in [0, 1, 512, 513, 1500]:
        rows = np.random.default_rng(0).integers(-3, 4, (batch, width)).astype(np.float32)
        assert np.array_equal(compiled(rows)[0], rows.T @ (rows + 1))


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
