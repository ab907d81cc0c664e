"""The thresholds are lowered, so that small tensors are cut."""

import os

import numpy as np
import pytest
from engines import assert_same, interpret, lower_for, run_native
from programs import check_program, random_program

import tflower.v1 as tf
from passes import check_pass
from tflower.compiler.core import cuts
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import STRIPS
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.rewriting import copy_module
from tflower.driver import backends
from tflower.driver.backends import Cpu
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu import strips
from tflower.passes.stablehlo import flatten
from tflower.runtime.errors import InvalidArgumentError

CHAIN = """
    func @main(%x: f32[4, 8], %w: f32[8, 8]) {
-     %0 = kernel %x, %w : f32[4, 8] (%1: f32[4, 8], %2: f32[8, 8]) {
-       %3 = dot %1, %2 {batch = 0, depth = 1} : f32[4, 8]
-       %4 = store %3
-       yield %4
-     }
-     %y = kernel %0 : f32[4] (%5: f32[4, 8]) {
-       %6 = reduce %5 {axes = [1], combiner = "max"} : f32[4]
-       %7 = store %6
-       yield %7
-     }
+     %y = strips %x [2] : f32[4] (%s: f32[2, 8]) {
+       %0 = kernel %s, %w : f32[2, 8] (%1: f32[2, 8], %2: f32[8, 8]) {
+         %3 = dot %1, %2 {batch = 0, depth = 1} : f32[2, 8]
+         %4 = store %3
+         yield %4
+       }
+       %r = kernel %0 : f32[2] (%5: f32[2, 8]) {
+         %6 = reduce %5 {axes = [1], combiner = "max"} : f32[2]
+         %7 = store %6
+         yield %7
+       }
+       yield %r
+     }
      return %y
    }
"""


def version(dropped):
    return "\n".join(line.lstrip("+-") for line in CHAIN.splitlines() if not line.startswith(dropped))


@pytest.fixture
def small(monkeypatch):
    def set_strip_bytes(size):
        settings = {"_LEAST_SAVED": 0, "_LEAST_GAIN": 0, "_FEWEST_ROWS": 1, "_MOST_WASTE": 16}
        for name, value in settings.items():
            monkeypatch.setattr(strips, name, value)
        monkeypatch.setattr(cuts, "_UNEVEN_LENGTHS", [*cuts._UNEVEN_LENGTHS, 4, 2])
        monkeypatch.setattr(
            backends, "cut_into_strips", lambda module, strip_bytes: strips.cut_into_strips(module, size)
        )

    return set_strip_bytes


def cut_into_strips(module):
    backends.cut_into_strips(module, Cpu().target.working_set_bytes)


def fused(module, arrays, dynamic):
    pipeline = Pipeline()
    return pipeline.to_backend(pipeline.to_core(lower_for(pipeline.optimize(module), arrays, dynamic)), Cpu())


def count_strips(module):
    return sum(op.kind is STRIPS for op in module.walk())


def test_a_strip_goes_through_both_kernels(small):
    small(128)
    check_pass(cut_into_strips, CHAIN, rtol=1e-6)


def test_a_chain_that_saves_little_stays_whole(small, monkeypatch):
    small(128)
    monkeypatch.setattr(strips, "_LEAST_GAIN", 3)
    check_pass(cut_into_strips, version("+"))


def test_what_fits_the_cache_stays_whole():
    check_pass(cut_into_strips, version("+"))


@pytest.mark.parametrize(
    "across",
    [
        '%6 = reduce %5 {axes = [0], combiner = "max"} : f32[8]',
        "%6 = transpose %5 {order = [1, 0]} : f32[8, 4]",
        "%6 = slice %5 [1, 0, 1, 1] : f32[2, 8]",
        "%t = transpose %5 {order = [1, 0]} : f32[8, 4]\n%6 = dot %5, %t {batch = 0, depth = 1} : f32[4, 4]",
        "%i = iota {axis = 0} : i32[4, 8]\n%f = convert %i : f32[4, 8]\n%6 = add %5, %f",
    ],
)
def test_a_kernel_that_looks_beyond_its_strip_stays_whole(small, across):
    small(128)
    text = version("+").replace("%0 : f32[4] (", "%0 (")
    check_pass(cut_into_strips, text.replace('%6 = reduce %5 {axes = [1], combiner = "max"} : f32[4]', across))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("[2] :", "[4] :", "not a strip of"),
        ("[2] :", "[3] :", "not a strip of"),
        ("[2] :", "[0] :", "at least one"),
        ("[2] :", ":", "their number"),
        ("yield %r", "yield %s", "a kernel's result"),
        ("yield %r", "%n = negate %r\nyield %r", "kernels alone"),
    ],
)
def test_malformed_strips(right, wrong, message):
    with pytest.raises(InvalidArgumentError, match=message):
        parse_module(version("-").replace(right, wrong))


@pytest.mark.parametrize("rows", [4, 3])
def test_for_stablehlo_strips_become_a_loop(rows):
    module = parse_module(version("-").replace("f32[4", f"f32[{rows}"))
    arrays = [np.float32(np.arange(8 * rows).reshape(rows, 8)), np.eye(8, dtype="f")]
    flatten(looped := copy_module(module))
    assert count_strips(looped) == 0
    assert interpret(looped, *arrays, dynamic=None)[0].tolist() == [7, 15, 23, 31][:rows]


@pytest.mark.parametrize("batch", [4096, 4099])
def test_a_backward_pass_counts_each_row_once(small, batch):
    small(100_000)
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-2, 3, shape).astype(np.float32) for shape in ((batch, 20), (20, 20)))
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, x.shape)
        hidden = tf.nn.relu(fed @ w)
        module = to_module(graph, [fed], [hidden, tf.matmul(fed, hidden, transpose_a=True), tf.reduce_sum(hidden, 0)])
    cut = parse_module(print_module(fused(module, [x], dynamic=False)))
    (chain,) = (op for op in cut.walk() if op.kind is STRIPS)
    assert len(chain.results) == 3
    hidden = np.maximum(x @ w, 0)
    for run in (run_native, interpret):
        assert_same(run(cut, x, dynamic=None), [hidden, x.T @ hidden, hidden.sum(0)])


def attention(x):
    return tf.nn.softmax(tf.matmul(x, x + 1, transpose_b=True)) @ tf.tanh(x)


def convolutions(x):
    filters = np.random.default_rng(1).standard_normal((3, 3, 4, 4), np.float32)
    y = tf.nn.relu(tf.nn.conv2d(x, filters, [1, 1, 1, 1], "SAME"))
    z = tf.nn.max_pool(tf.nn.depthwise_conv2d(y, filters[..., :1], [1, 1, 1, 1], "SAME"), 2, 2, "VALID")
    return [y, tf.reshape(z, [-1, 4]) @ filters[0, 0]]


@pytest.mark.parametrize(("build", "shape", "nested"), [(attention, (40, 6), 2), (convolutions, (8, 6, 4), 1)])
@pytest.mark.parametrize(("declared", "batch"), [(6, 6), (3, 3), (7, 7), (None, 14), (None, 1), (None, 0)])
def test_layers_in_strips(small, build, shape, nested, declared, batch):
    x = np.random.default_rng(0).standard_normal((batch, *shape), np.float32)
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, (declared, *shape))
        module = Pipeline().to_core(to_module(graph, [fed], tf.nest.flatten(build(fed)), []))
    small(2048)
    cut = parse_module(print_module(fused(module, [x], None)))
    assert count_strips(cut) >= nested
    for run in (run_native, interpret):
        assert_same(run(cut, x, dynamic=None), interpret(module, x, dynamic=None), of_sums=True)


def test_random_programs_in_strips(small):
    checked = 0
    for seed in range(int(os.environ.get("TFLOWER_FUZZ_COUNT", 80))):
        small(8 << seed % 8)
        if count_strips(fused(*random_program(seed), None)):
            check_program(seed)
            checked += 1
    assert checked >= 5


def test_a_chain_goes_on_past_what_looks_across_its_strips(small):
    small(128)
    x, w = np.random.default_rng(0).integers(-3, 4, (2, 8, 8)).astype(np.float32)
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, [8, 8])
        first = fed @ w
        totals = tf.reduce_sum(first, 0)
        second = first @ (2 * w)
        results = [totals, second @ (3 * w) + totals]
    module = fused(to_module(graph, [fed], results), [x], dynamic=False)
    (chain,) = (op for op in module.walk() if op.kind is STRIPS)
    assert len(chain.regions[0].ops) == 2
    assert_same(run_native(module, x, dynamic=None), [(x @ w).sum(0), x @ w @ (2 * w) @ (3 * w) + (x @ w).sum(0)])
