from functools import partial

import numpy as np
import pytest
from engines import assert_same, interpret, run_native

import tflower.v1 as tf
from passes import check_pass, pruned
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.driver.backends import Cpu
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu import skip_zeros as the_pass
from tflower.runtime.errors import InvalidArgumentError

skip_zeros = partial(the_pass.skip_zeros, vector_bytes=32)

ONE_HOT = """
    func @main(%ids: i32[64], %w: f32[200, 256]) {
      %spread = broadcast %ids {axes = [0]} : i32[64, 200]
      %places = iota {axis = 1} : i32[64, 200]
      %is_own = equal %spread, %places
      %hot = convert %is_own : f32[64, 200]
"""


def test_a_one_hot_operand_is_skipped_if_the_other_is_finite():
    diff = """
    +     %sum = reduce %w {axes = [0, 1], combiner = "sum"} : f32[]
    +     %size = abs %sum
    +     %infinity = constant inf : f32[]
    +     %less = less %size, %infinity
    +     %is_finite = convert %less : i64[]
    +     %y = dot %hot, %w [%is_finite] {batch = 0, density = 0.005, depth = 1} : f32[64, 256]
    -     %y = dot %hot, %w {batch = 0, depth = 1} : f32[64, 256]
          return %y
        }
    """
    check_pass(pruned(skip_zeros), ONE_HOT + diff)


@pytest.mark.parametrize(
    ("sparse", "dense"),
    [
        ("equal %spread", "less %spread"),
        ("iota {axis = 1} : i32[64, 200]", "negate %spread"),
        ("200", "3"),
        ("256", "2"),
        ("f32", "i32"),
    ],
)
def test_other_products_stay_whole(sparse, dense):
    text = ONE_HOT + "%y = dot %hot, %w {batch = 0, depth = 1} : f32[64, 256]\nreturn %y }"
    check_pass(skip_zeros, text.replace(sparse, dense))


def lookup(x, w):
    ids = tf.cast(tf.abs(x[:, :, 0, 0]) * 9, tf.int32)
    table = tf.tile(tf.reshape(w, [-1, 40]), [3, 2])
    y = tf.tensordot(tf.one_hot(ids, table.shape[0], dtype=x.dtype), table, 1)
    return [y, *tf.gradients(y * y, w)]


def pooled_over_time(x, w):
    y = tf.nn.relu(tf.nn.conv2d(x, w, 1, "VALID"))
    return tf.gradients(tf.nn.max_pool(y, [1, int(y.shape[1]), 1, 1], 1, "VALID"), [x, w])


def pooled_in_squares(x, w):
    return tf.gradients(tf.nn.max_pool(tf.nn.conv2d(x, w, 1, "SAME"), [1, 12, 4, 1], [1, 12, 4, 1], "SAME"), [x, w])


def largest_of_a_set(x, w):
    y = tf.reshape(x, [-1, 48 * 4, 16]) @ w[0, 0]
    return tf.gradients(tf.square(tf.reduce_max(y, 1)), [x, w])


def first_token(x, w):
    x, w = tf.reshape(x, [-1, 48, 64]), tf.reshape(w, [64, -1])
    y = tf.tanh(tf.tensordot(x, w, 1))
    y -= tf.reduce_mean(y, 2, keepdims=True)
    return tf.gradients(tf.square((tf.matmul(y, y, transpose_b=True) @ y)[:, 0]), [x, w])


LAYERS = [lookup, pooled_over_time, pooled_in_squares, largest_of_a_set, first_token]


@pytest.fixture
def eagerly(monkeypatch):
    monkeypatch.setattr(the_pass, "_LEAST_GAIN", 0.1)
    monkeypatch.setattr(the_pass, "_LEAST_SAVED", -np.inf)


def both_forms(build, batch, dtype):
    with tf.Graph().as_default() as graph:
        fed = [tf.placeholder(dtype, shape) for shape in ((batch, 48, 4, 16), (3, 4, 16, 40))]
        module = to_module(graph, fed, build(*fed))
    pipeline = Pipeline()
    fused = parse_module(print_module(pipeline.to_backend(pipeline.to_core(pipeline.optimize(module)), Cpu())))
    assert any("density" in op.attrs for op in fused.walk())
    return pipeline.to_core(module), fused


def operands(batch, dtype):
    rng = np.random.default_rng(0)
    return [rng.integers(-8, 9, shape).astype(dtype) / 8 for shape in ((batch, 48, 4, 16), (3, 4, 16, 40))]


@pytest.mark.parametrize("build", LAYERS)
@pytest.mark.parametrize(("declared", "batch", "dtype"), [(7, 7, "f4"), (None, 5, "f8"), (None, 0, "f4")])
def test_layers_give_what_they_do_whole(eagerly, build, declared, batch, dtype):
    whole, fused = both_forms(build, declared, np.dtype(dtype))
    arrays = operands(batch, dtype)
    assert_same(run_native(fused, *arrays, dynamic=None), interpret(whole, *arrays, dynamic=None), of_sums=True)


@pytest.mark.parametrize("odd", [np.inf, np.nan])
@pytest.mark.parametrize("is_constant", [False, True])
def test_zero_times_what_is_not_finite_is_nan(eagerly, odd, is_constant):
    table, gradient = np.ones((300, 20), np.float32), np.ones((9, 20), np.float32)
    table[7, 3] = gradient[2, 5] = odd
    with tf.Graph().as_default() as graph:
        fed = [tf.placeholder(x.dtype, x.shape) for x in (table, gradient)] + [tf.placeholder(tf.int32, [9])]
        hot, (w, g) = tf.one_hot(fed[2], 300), (table, gradient) if is_constant else fed[:2]
        module = Pipeline().to_core(to_module(graph, fed, [hot @ w, tf.matmul(g, hot, transpose_a=True)]))
    fused = Pipeline().to_backend(module, Cpu())
    assert sum("density" in op.attrs for op in fused.walk()) == 2
    hot = np.eye(9, 300, dtype=np.float32)
    with np.errstate(invalid="ignore"):
        expected = [(hot[..., None] * table).sum(1), (gradient[..., None] * hot[:, None]).sum(0)]
    assert_same(run_native(fused, table, gradient, np.arange(9, dtype=np.int32), dynamic=None), expected)


def sparse(rows, depth, columns):
    return f"""
        func @main(%a: f32[2, {rows}, {depth}], %b: f32[2, {depth}, {columns}]) {{
          %y = dot %a, %b [1] {{batch = 1, depth = 1, density = 0.01}} : f32[2, {rows}, {columns}]
          return %y
        }}
    """


@pytest.mark.parametrize(("depth", "columns"), [(0, 5), (1, 1), (3, 70), (32, 64), (257, 9), (700, 133), (5, 0)])
def test_any_number_of_terms(depth, columns):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((2, 3, depth), (2, depth, columns)))
    a[:, 0], a[:, 1] = 0, 1
    np.testing.assert_array_equal(run_native(parse_module(sparse(3, depth, columns)), a, b, dynamic=None)[0], a @ b)


def test_a_long_sum_is_accurate():
    a, b = np.ones((2, 1, 400_000), np.float32), np.full((2, 400_000, 2), 0.1, np.float32)
    np.testing.assert_allclose(run_native(parse_module(sparse(1, 400_000, 2)), a, b, dynamic=None)[0], 40_000, 2e-5)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [("[1] ", "", "takes 1 indices"), ("0.01", "2.0", "is a share"), ("f32", "i32", "of floats")],
)
def test_malformed_products(right, wrong, message):
    with pytest.raises(InvalidArgumentError, match=message):
        parse_module(sparse(3, 4, 5).replace(right, wrong))


def test_a_kernel_does_nothing_after_such_a_product():
    fused = print_module(Pipeline().to_backend(parse_module(sparse(3, 4, 5)), Cpu()))
    (store,) = (line for line in fused.splitlines() if "store" in line)
    product = store.split()[3]
    with pytest.raises(InvalidArgumentError, match="stored as it is"):
        parse_module(fused.replace(store, f"%minus = negate {product}\n" + store.replace(product, "%minus")))
