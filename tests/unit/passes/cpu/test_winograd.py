"""The thresholds are lowered, so that small convolutions are rewritten."""

import numpy as np
import pytest
from engines import assert_same, interpret, lower_for, op_module, run_native

from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.verifier import verify
from tflower.passes.cpu import winograd


def convolution(shape, filters, **attrs):
    random = np.random.default_rng(0)
    x, weights = random.standard_normal(shape, np.float32), random.standard_normal(filters, np.float32)
    attrs = {"strides": (1,) * len(shape), "padding": "SAME"} | attrs
    return op_module("Conv", [x, weights], attrs, constants=[1]), x


def is_rewritten(module, x):
    core = lower_for(module, [x])
    before = print_module(core, elide=True)
    winograd.winograd(core)
    verify(core)
    return print_module(core, elide=True) != before


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(winograd, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(winograd, "_LEAST_SAVED", 0)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    ("shape", "filters", "attrs", "dynamic"),
    [
        ((2, 7, 5, 3), (3, 3, 3, 4), {}, False),
        ((2, 7, 5, 3), (3, 3, 3, 4), {}, True),
        ((1, 10, 9, 2), (5, 2, 2, 3), {"padding": "VALID", "strides": (1, 1, 2, 1)}, False),
        ((3, 9, 4), (4, 4, 2), {}, False),
        ((1, 8, 5, 3, 2), (3, 2, 1, 2, 2), {"dilations": (1, 1, 2, 1, 1)}, False),
    ],
)
def test_results_agree_and_infinities_stay_where_they_belong(shape, filters, attrs, dynamic):
    module, x = convolution(shape, filters, **attrs)
    assert is_rewritten(module, x)
    assert_same(run_native(module, x, dynamic=dynamic, precision="fast"), interpret(module, x), of_sums=True)
    x.flat[x.size // 2] = np.inf
    assert_same(run_native(module, x, dynamic=dynamic, precision="fast"), interpret(module, x), of_sums=True)


@pytest.mark.parametrize(
    ("shape", "filters", "strides", "expected"),
    [
        ((1, 16, 16, 64), (3, 3, 64, 64), (1, 1, 1, 1), True),
        ((1, 16, 16, 64), (3, 3, 64, 64), (1, 2, 1, 1), False),
        ((1, 16, 16, 8), (3, 3, 8, 64), (1, 1, 1, 1), False),
        ((1, 4, 4, 64), (3, 3, 64, 64), (1, 1, 1, 1), False),
    ],
)
def test_only_large_convolutions_of_stride_one_change(shape, filters, strides, expected):
    assert is_rewritten(*convolution(shape, filters, strides=strides)) == expected
