import numpy as np
import pytest
from engines import assert_same, interpret, lower_for, run_native

import tflower.v1 as tf
from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.llvm.machine import translate
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.core import primitives as p
from tflower.compiler.frontend.translation.translate import to_module
from tflower.driver.backends import Cpu
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu import quantize
from tflower.passes.cpu.integer_products import product_in_int8
from tflower.passes.cpu.weight_levels import column_levels
from tflower.runtime import dtypes

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def joined(x, first=tf.nn.relu):
    return tf.concat([first(x), tf.nn.relu(-x), tf.nn.relu6(x + 1)], -1)


MATRIX, FILTER = normal(131, 150) * np.float32(10) ** RANDOM.integers(-3, 3, 150, np.int8), normal(3, 3, 33, 70)
LAYERS = {
    "product": (lambda x: tf.matmul(x, MATRIX), normal(7, 131) * np.float32([[1e-4], [1], [1e5], [0], [1], [1], [1]])),
    "one row, transposed": (lambda x: tf.matmul(x, MATRIX.T, transpose_b=True), normal(1, 131)),
    "convolution": (lambda x: tf.nn.conv2d(x, FILTER, 2, "SAME"), normal(2, 7, 6, 33)),
    "after a ReLU": (lambda x: tf.nn.conv2d(tf.nn.relu6(x), FILTER, 1, "SAME"), normal(2, 7, 6, 33) * 3),
    "joined": (lambda x: tf.nn.conv2d(joined(x), FILTER, 1, "SAME"), normal(2, 7, 6, 11)),
    "clipped below zero": (lambda x: tf.nn.conv2d(tf.clip_by_value(x, -2, 2), FILTER, 1, "SAME"), normal(2, 7, 6, 33)),
    "embedding": (lambda ids: tf.gather(MATRIX.T, ids), np.int32([[0, 149], [5, 5]])),
}
PHOTO_FILTER = normal(7, 7, 3, 32)
IN_BYTES = {"colours": (lambda x: tf.nn.conv2d(x, PHOTO_FILTER, 2, "SAME"), normal(2, 9, 11, 3))}


@pytest.fixture(params=["", "signed", "unsigned", "short"])
def byte_products(request, monkeypatch):
    """The form of the products. Where the host lacks the instruction, code is emitted that does without it."""
    monkeypatch.setattr(quantize, "product_in_int8", lambda op, w, _: product_in_int8(op, w, request.param))


def module_of(function, x):
    with tf.Graph().as_default() as graph, tf.name_scope("layer"):
        fed = tf.placeholder(x.dtype, [None, *x.shape[1:]])
        return to_module(graph, [fed], [function(fed)], [])


def fused(module, x, backend):
    pipeline = Pipeline()
    return pipeline.to_backend(pipeline.to_core(lower_for(pipeline.optimize(module), [x])), backend)


@pytest.mark.parametrize(("precision", "tolerance"), [("bfloat16", 2**-8), ("int8", 1 / 100)])
@pytest.mark.parametrize(("name", "dynamic"), [*((name, False) for name in LAYERS), ("convolution", True)])
def test_each_row_and_column_keeps_its_own_accuracy(name, dynamic, precision, tolerance, monkeypatch):
    monkeypatch.setattr(Target, "byte_products", "")
    check_accuracy(name, dynamic, precision, tolerance)


@pytest.mark.parametrize("byte_products", ["signed", "unsigned"], indirect=True)
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ["product", "convolution", "after a ReLU", "clipped below zero", "colours"])
def test_inputs_in_bytes_add_as_much_error_as_the_weights_have(name, dynamic, byte_products):
    check_accuracy(name, dynamic, "int8", 2**0.5 / 100)


@pytest.mark.parametrize("byte_products", ["short"], indirect=True)
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ["after a ReLU", "joined"])
def test_short_sums_cost_the_inputs_one_bit(name, dynamic, byte_products):
    check_accuracy(name, dynamic, "int8", 2**0.5 / 100)


@pytest.mark.parametrize("byte_products", ["short"], indirect=True)
@pytest.mark.parametrize(("first", "quads"), [(tf.nn.relu, "short"), (tf.identity, None), (tf.nn.leaky_relu, None)])
def test_only_inputs_that_are_never_negative_get_short_sums(first, quads, byte_products):
    x = normal(1, 7, 6, 11)
    module = module_of(lambda x: tf.nn.conv2d(joined(x, first), FILTER, 1, "VALID"), x)
    (dot,) = [op for op in fused(module, x, Cpu(precision="int8")).walk() if op.kind is p.DOT]
    assert dot.attrs.get("quads") == quads


@pytest.mark.parametrize("byte_products", ["short"], indirect=True)
@pytest.mark.parametrize(("rows", "columns"), [(1, 40), (13, 40), (13, 9)])
def test_short_sums_are_exact_with_all_inputs_at_the_top(rows, columns, byte_products):
    signs = np.where(RANDOM.random((600, columns)) < np.linspace(0, 1, columns), 1, -1)
    x, weights = np.ones((1, rows, 600), np.float32), np.float32(signs * RANDOM.uniform(0.5, 1, signs.shape))
    module = module_of(lambda x: tf.matmul(tf.nn.relu(x), weights), x)
    (defined,) = interpret(fused(module, x, Cpu(precision="int8")), x, dynamic=None)
    np.testing.assert_array_equal(run_native(module, x, precision="int8")[0], defined)
    np.testing.assert_allclose(defined[0, 0], weights.sum(0), atol=0.25)


def test_the_errors_of_a_columns_levels_cancel():
    weights = normal(2000, 2, 70)
    levels, scales = column_levels(weights, 2, has_short_sums=False)
    errors = levels - weights / scales
    assert np.abs(errors).max() < 0.53
    assert errors.sum((0, 1)).std() < (errors.size / 70 / 12) ** 0.5 / 5


def check_accuracy(name, dynamic, precision, tolerance):
    function, x = (LAYERS | IN_BYTES)[name]
    module = module_of(function, x)
    (exact,), (got,) = interpret(module, x), run_native(module, x, dynamic=dynamic, precision=precision)
    (defined,) = interpret(fused(module, x, Cpu(precision=precision)), x, dynamic=None)
    sizes = np.abs(MATRIX).max(0) if name in ("product", "one row, transposed") else 1
    assert_same(list(got / sizes), list(defined / sizes), of_sums=True)
    errors, norms = (np.linalg.norm((y / sizes).reshape(len(x), -1), axis=1) for y in (got - exact, exact))
    assert errors.any() and (errors <= tolerance * norms).all()


def test_the_largest_sums_do_not_saturate(byte_products):
    x, weights = np.full((2, 5000), -3, np.float32), np.full((5000, 8), 2, np.float32)
    (got,) = run_native(module_of(lambda x: tf.matmul(x, weights), x), x, precision="int8")
    np.testing.assert_allclose(got, -30000, 1e-6)


@pytest.mark.parametrize("before", [tf.identity, tf.nn.relu])
def test_a_nan_reaches_its_own_row_alone(before, byte_products):
    x = np.where(np.eye(7, 131, -6, bool), np.nan, LAYERS["product"][1])
    module = module_of(lambda x: tf.matmul(before(x), MATRIX), x)
    assert np.isnan(run_native(module, x, precision="int8")[0]).sum(1).tolist() == [0] * 6 + [150]


@pytest.mark.parametrize(("names", "dtype"), [((), "int16"), (("lay",), "int16"), (("layer",), "float32")])
def test_a_scope_can_be_kept_exact(names, dtype, monkeypatch):
    monkeypatch.setattr(Target, "byte_products", "")
    module = fused(module_of(*LAYERS["product"]), LAYERS["product"][1], Cpu(precision="int8", exact_nodes=names))
    assert [op.operands[1].dtype.name for op in module.walk() if op.kind is p.DOT] == [dtype]


def test_weights_that_fit_16_bits_are_stored_so_with_unchanged_results():
    weights, x = RANDOM.integers(-99, 99, (131, 150)).astype(np.float32), np.rint(normal(5, 131) * 9)
    module = module_of(lambda x: tf.matmul(x, weights), x)
    assert [op.operands[1].dtype for op in fused(module, x, Cpu()).walk() if op.kind is p.DOT] == [dtypes.bfloat16]
    np.testing.assert_array_equal(run_native(module, x)[0], x @ weights)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Target.named("x86_64-linux-gnu"), "pmaddwd"),
        (Target.named("x86_64-linux-gnu", "x86-64-v2"), "pmaddubsw"),
        (Target.named("x86_64-linux-gnu", "x86-64-v4"), "vpmaddubsw\t%zmm"),
        (Target("x86_64-unknown-linux-gnu", "cascadelake", "+avx2,+fma,+avx512bw,+avx512vnni"), "vpdpbusd"),
        (Target("x86_64-unknown-linux-gnu", "alderlake", "+avx2,+fma,+avxvnni"), "vpdpbusd"),
        (Target.named("aarch64-linux-gnu", "neoverse-n1"), "sdot"),
        (Target.named("aarch64-linux-gnu"), "smull"),
    ],
)
def test_each_target_multiplies_integers_in_vectors(target, instruction):
    backend = Cpu(target, "int8")
    function, x = LAYERS["after a ReLU"]
    backend.emit(fused(module_of(function, x), x, backend), unit := Unit(backend.target))
    assert instruction in translate(str(unit), target, "asm")
