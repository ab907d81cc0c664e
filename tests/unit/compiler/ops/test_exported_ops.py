"""Ops that only exporters, optimisers and quantizers write."""

import engines
import numpy as np
import pytest
from graph_defs import const, graph_def, node, run

import tflower.v1 as tf
from tflower.compiler.ops import OPS
from tflower.runtime import dtypes


def native(name, *inputs, **attrs):
    arrays = [np.asarray(x, np.float32 if isinstance(x, float) else None) for x in inputs]
    return engines.run_native(engines.op_module(name, arrays, attrs), *arrays)


@pytest.mark.parametrize(
    "a", [np.random.default_rng(0).normal(size=(30, 30)), np.roll(np.eye(5), 1, 0), np.eye(24, k=1), np.zeros((2, 2))]
)
def test_eig_gives_unit_eigenvectors(a):
    values, vectors = native("Eig", a, Tout=dtypes.complex128)
    np.testing.assert_allclose(a @ vectors, vectors * values, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1)
    np.testing.assert_allclose(np.sort(np.abs(values)), np.sort(np.abs(np.linalg.eigvals(a))), atol=1e-12)


def test_eig_gives_the_values_of_a_real_matrix_in_tensorflows_order():
    a = np.float32([[1, 2, 0, -1], [-3, 1, 4, 2], [0, 5, -2, 1], [2, 0, 1, 6]])
    values, vectors = native("Eig", a, Tout=dtypes.complex64)
    np.testing.assert_allclose(values, [2.1232426 + 2.1193026j, 2.1232426 - 2.1193026j, -4.886452, 6.639967], 1e-5)
    assert not vectors[:, values.imag == 0].imag.any()


@pytest.mark.parametrize("dtype", [dtypes.float8_e4m3fn, dtypes.float8_e5m2])
def test_float8_rounds_as_its_definition_does(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    (narrow,) = native("Cast", x, DstT=dtype)
    with np.errstate(all="ignore"):
        expected = x.astype(np.float32).astype(dtype.numpy).astype(np.float32)
    np.testing.assert_array_equal(native("Cast", narrow, DstT=dtypes.float32)[0], expected)


def test_a_fused_eight_bit_convolution_scales_each_channel():
    x, filter = np.full((1, 1, 1, 1), 100, np.uint8), np.int8([[[[127, 127, -127]]]])
    operands = x, filter, np.float32([0.5, 0, 0]), 0.0, 2.55, -np.float32([1, 2, 1]), np.float32([1, 2, 1]), 0.0, 2.55
    y, *_ = native("QuantizedConv2DWithBiasAndReluAndRequantize", *operands, strides=(1, 1, 1, 1), padding="VALID")
    assert y.ravel().tolist() == [150, 200, 0]


def test_uniform_quantization_rounds_halves_up_and_clamps():
    attrs = {"Tout": dtypes.int8, "quantization_min_val": -100, "quantization_max_val": 100}
    assert native("UniformQuantize", np.float32([-0.25, 0.25, 99]), 0.5, np.int32(3), **attrs)[0].tolist() == [
        3,
        4,
        100,
    ]


def test_a_fusion_may_end_in_prelu():
    operands = map(np.float32, ([[1, -3]], np.eye(2), [0, 1], [0.5, 0.25]))
    assert native("_FusedMatMul", *operands, fused_ops=("BiasAdd", "Prelu"))[0].tolist() == [[1, -0.5]]


def test_counts_come_sorted_within_each_row():
    results = native(
        "DenseCountSparseOutput", np.int64([[3, 1, 3], [9, 0, 0]]), np.int64([]), binary_output=False, maxlength=5
    )
    assert [x.tolist() for x in results] == [[[0, 1], [0, 3], [1, 0]], [1, 2, 2], [2, 5]]


def test_a_count_that_was_stripped_has_its_default():
    given = [dtypes.string] * 4
    attrs = OPS["ParseSingleSequenceExample"].complete({"Nfeature_list_dense": 1}, given)
    assert (attrs["Ncontext_sparse"], attrs["Nfeature_list_dense"], attrs["Tcontext_dense"]) == (0, 1, ())


def test_summary_ops_write_an_event_file(tmp_path):
    graph = graph_def(
        *(
            const(name, x, dtype=object)
            for name, x in (("folder", bytes(tmp_path)), ("suffix", b".v2"), ("tag", b"loss"))
        ),
        *(const("n", 1), const("step", 7, dtype=np.int64), const("x", 0.5, dtype=np.float32)),
        node("writer", "SummaryWriter"),
        node("create", "CreateSummaryFileWriter", "writer", "folder", "n", "n", "suffix"),
        node("write", "WriteScalarSummary", "writer", "step", "tag", "x", "^create"),
        node("close", "CloseSummaryWriter", "writer", "^write"),
    )
    run(graph, {}, [], ["close"])
    _, event = tf.train.summary_iterator(*tmp_path.glob("events.out.tfevents.*.v2"))
    assert (event.step, event.summary.value[0].tag, event.summary.value[0].simple_value) == (7, "loss", 0.5)
