"""Arithmetic, reductions, transforms and linear algebra against NumPy. tests/oracle has every op and dtype."""

import math

import engines
import numpy as np
import pytest

from tflower.compiler.core import primitives as p
from tflower.compiler.frontend.gradients import backpropagate
from tflower.compiler.frontend.graph import Graph, raw
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import IF, WHILE, Type
from tflower.passes.core.lower import lower
from tflower.passes.graph.prune import prune
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError

random = np.random.default_rng(0)
MATRICES, SIDES, SIGNAL = random.normal(size=(2, 4, 4)), random.normal(size=(2, 4, 3)), random.normal(size=(2, 90))
DEFINITE = MATRICES @ MATRICES.mT + np.eye(4)
SIGNED, DIVISORS = np.array([7, -7, 7, -7]), np.array([2, 2, -2, -2])
POINTS = np.array([0.1, 0.6, 0.99])
BY_AXES = np.int32([[5, 3], [-1, 1]])  # Lengths that pad one axis and crop another.

CASES = [
    ("FloorDiv", [SIGNED, DIVISORS], {}, SIGNED // DIVISORS),
    ("TruncateMod", [SIGNED, DIVISORS], {}, np.fmod(SIGNED, DIVISORS)),
    ("Pow", [SIGNED, np.array([0, 1, 5, 12])], {}, SIGNED ** np.array([0, 1, 5, 12])),
    ("Add", [np.array([b"a", b""], object), np.array(b"c", object)], {}, np.array([b"ac", b"c"], object)),
    ("Select", [np.array([True, False]), SIDES, -SIDES], {}, SIDES * [[[1]], [[-1]]]),
    ("Bitcast", [POINTS], {"type": dtypes.int16}, POINTS.view(np.int16).reshape(3, 4)),
    ("Mean", [SIDES, np.array([0, -1])], {"keep_dims": True}, SIDES.mean((0, 2), keepdims=True)),
    ("ArgMax", [np.array([1, np.nan, 3, 3]), np.array(0)], {}, np.array(2)),
    ("Cumsum", [SIGNED, np.array(0)], {"exclusive": True, "reverse": True}, np.array([-7, 0, -7, 0])),
    ("Range", [np.array(9), np.array(-1), np.array(-4)], {}, np.array([9, 5, 1])),
    ("Range", [np.array(-(2**63)), np.array(2**63 - 1), np.array(2**62)], {}, np.arange(-2, 2) * 2**62),
    ("Range", [np.array(0), np.array(2**63 - 1), np.array(2**62)], {}, np.array([0, 2**62])),
    ("BatchMatMulV2", [MATRICES[:, None], SIDES], {"adj_x": True}, MATRICES[:, None].mT @ SIDES),
    ("Einsum", [MATRICES, SIDES], {"equation": "...ii,...ij->j..."}, np.einsum("...ii,...ij->j...", MATRICES, SIDES)),
    ("FFT", [SIGNAL + 0j], {}, np.fft.fft(SIGNAL)),
    ("RFFT", [SIGNAL, np.array([77], np.int32)], {"Tcomplex": dtypes.complex128}, np.fft.rfft(SIGNAL, 77)),
    ("IRFFT", [np.fft.rfft(SIGNAL), np.array([90], np.int32)], {"Treal": dtypes.float64}, SIGNAL),
    ("FFTND", [SIDES + 0j, *BY_AXES], {}, np.fft.fftn(SIDES, *BY_AXES)),
    ("IFFTND", [SIDES + 0j, *BY_AXES], {}, np.fft.ifftn(SIDES, *BY_AXES)),
    ("RFFTND", [SIDES, *BY_AXES], {"Tcomplex": dtypes.complex128}, np.fft.rfftn(SIDES, *BY_AXES)),
    ("IRFFTND", [SIDES + 0j, *BY_AXES], {"Treal": dtypes.float64}, np.fft.irfftn(SIDES, *BY_AXES)),
    ("Cholesky", [DEFINITE], {}, np.linalg.cholesky(DEFINITE)),
    ("MatrixSolve", [MATRICES, SIDES], {}, np.linalg.solve(MATRICES, SIDES)),
    ("MatrixDeterminant", [MATRICES], {}, np.linalg.det(MATRICES)),
    ("Qr", [SIDES], {}, np.linalg.qr(SIDES).Q),
    ("Svd", [SIDES], {}, np.linalg.svd(SIDES).S),
    ("SelfAdjointEigV2", [MATRICES], {}, np.linalg.eigvalsh(MATRICES)),
    ("Erfinv", [np.vectorize(math.erf)(POINTS)], {}, POINTS),
    ("Digamma", [np.array([1.0, -0.5])], {}, np.array([0, 2 - 2 * math.log(2)]) - np.euler_gamma),
    ("Zeta", [np.array(2.0), np.array([1.0, 0.5])], {}, np.array([1 / 6, 1 / 2]) * math.pi**2),
    ("Igamma", [np.array(0.5), 9 * POINTS**2], {}, np.vectorize(math.erf)(3 * POINTS)),
    ("Betainc", [np.array(0.5), np.array(0.5), POINTS], {}, 2 / math.pi * np.arcsin(POINTS**0.5)),
    ("BesselI0", [60 * POINTS], {}, np.i0(60 * POINTS)),
]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("name", "inputs", "attrs", "expected"), CASES, ids=[case[0] for case in CASES])
def test_first_result(name, inputs, attrs, expected, dynamic):
    results = engines.interpret(engines.op_module(name, inputs, attrs), *inputs, dynamic=dynamic)
    engines.assert_same(results[:1], [expected])


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("FloorMod", [SIGNED, DIVISORS + 2], "Integer division by zero"),
        ("Pow", [SIGNED, DIVISORS], "negative integer powers"),
        ("AddN", [POINTS, POINTS[:1]], "same shape"),
        ("Sum", [SIDES, np.array([1, -2])], "duplicate"),
        ("ArgMin", [SIDES[:0], np.array(0)], "axis 0 is empty"),
        ("Range", [np.array(0), np.array(5), np.array(0)], "delta != 0"),
        ("FFTND", [SIDES + 0j, BY_AXES[0], np.int32([2, -1])], "different axes"),
        ("FFTND", [SIDES + 0j, -BY_AXES[0], BY_AXES[1]], "must not be negative"),
        ("RFFTND", [SIDES, *BY_AXES], "between float64 and complex64"),
        ("MatrixInverse", [np.ones((2, 2))], "not invertible"),
        ("MatrixSolve", [MATRICES, SIDES[:1]], "right-hand side"),
    ],
)
def test_failures_name_the_node(name, inputs, message, dynamic):
    with pytest.raises(InvalidArgumentError, match=f"{message}.*node '{name}'"):
        engines.run_op(name, inputs, dynamic=dynamic)


def _kinds(module, *shapes):
    lowered = lower(module, [Type(dtypes.float64, shape) for shape in shapes])
    prune(lowered)
    return [op.kind for op in lowered.walk()]


@pytest.mark.parametrize(("exponent", "multiplications"), [(2.0, 1), (3.0, 2), (-4.0, 2), (0.5, 0)])
def test_a_small_constant_power_is_multiplied_out(exponent, multiplications):
    kinds = _kinds(engines.op_module("Pow", [POINTS, np.array(exponent)], constants=[1]), (3,))
    assert (kinds.count(p.MULTIPLY), p.POWER in kinds) == (multiplications, False)


def test_a_batch_that_shares_its_right_operand_is_one_product():
    kinds = _kinds(engines.op_module("BatchMatMulV2", [MATRICES, SIDES[0]]), (None, 4, 4), (4, 3))
    assert kinds == [p.DOT]


def test_a_long_transform_has_no_large_matrix():
    module = engines.op_module("FFT", [np.zeros(1, np.complex128)])
    lowered = lower(module, [Type(dtypes.complex128, (65_537,))])
    padded = 163_840  # A prime length becomes a convolution of this one, whose signal and filter go together.
    assert max(result.static_size for op in lowered.walk() for result in op.results) <= 4 * padded


def test_undoing_a_broadcast_needs_no_branch_where_sizes_are_related():
    with Graph().as_default() as graph:
        x, row, bias = inputs = [raw.Placeholder(dtype=dtypes.float64) for _ in range(3)]
        y = x * row + bias
        module = to_module(graph, inputs, backpropagate([y], [y], inputs))
    kinds = _kinds(module, (None, 4), (1, 4), (4,))
    assert kinds.count(p.REDUCE) == 2
    assert not {IF, WHILE, p.BOX, p.PURE_CALLBACK} & set(kinds)
