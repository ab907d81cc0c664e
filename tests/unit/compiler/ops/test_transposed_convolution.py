"""Both methods, against a scatter written out in NumPy."""

import itertools

import numpy as np
import pytest
from engines import op_module, run_native

from tflower.compiler.ops.nn import transposed_convolution

CASES = [  # The image, the filter, the stride, the dilation and the padding.
    ((2, 8, 7, 3), (3, 3, 3, 4), 2, 1, "SAME"),
    ((1, 8, 9, 2), (5, 5, 2, 3), 2, 1, "SAME"),
    ((1, 9, 10, 2), (5, 4, 2, 3), 3, 1, "VALID"),
    ((2, 6, 5, 1), (3, 5, 1, 4), 1, 1, "VALID"),
    ((1, 9, 9, 2), (3, 2, 2, 2), 2, 2, "SAME"),
    ((1, 7, 6, 4), (2, 3, 2, 6), 2, 1, "SAME"),
    ((1, 7, 7, 2), (2, 1, 2, 2), 3, 1, "VALID"),
]


def layout(extent, size, stride, dilation, padding):
    span = (size - 1) * dilation + 1
    count = -(-extent // stride) if padding == "SAME" else (extent - span) // stride + 1
    return count, max((count - 1) * stride + span - extent, 0) // 2 if padding == "SAME" else 0


def scattered(shape, filter, gradient, stride, dilation, befores):
    x, groups = np.zeros(shape), shape[-1] // filter.shape[2]
    for i, j, a, b in itertools.product(*map(range, (*gradient.shape[1:3], *filter.shape[:2]))):
        row, column = i * stride + a * dilation - befores[0], j * stride + b * dilation - befores[1]
        if 0 <= row < shape[1] and 0 <= column < shape[2]:
            pairs = zip(np.split(gradient[:, i, j], groups, 1), np.split(filter[a, b], groups, 1))
            x[:, row, column] += np.concatenate([y @ taps.T for y, taps in pairs], 1)
    return x


def operands(shape, sizes, stride, dilation, padding, outputs):
    random = np.random.default_rng(0)
    counts, befores = zip(*(layout(n, k, stride, dilation, padding) for n, k in zip(shape[1:3], sizes)))
    gradient = random.normal(size=(shape[0], *counts, outputs)).astype(np.float32)
    gradient[0, 1, 0] = np.nan
    attrs = {"strides": (1, stride, stride, 1), "dilations": (1, dilation, dilation, 1), "padding": padding}
    return random.normal(size=sizes).astype(np.float32), gradient, befores, attrs


@pytest.mark.parametrize("cost", [0, np.inf], ids=["columns", "phases"])
@pytest.mark.parametrize(("case", "dynamic"), [*((case, False) for case in CASES), (CASES[0], True)])
def test_a_nan_reaches_only_its_own_window(monkeypatch, cost, case, dynamic):
    monkeypatch.setattr(transposed_convolution, "_cost_by_columns", lambda *_: cost)
    shape, sizes, stride, dilation, _ = case
    filter, gradient, befores, attrs = operands(*case, sizes[-1])
    x = np.zeros(shape, np.float32)
    module = op_module("Conv2DBackpropInputV2", [x, filter, gradient], attrs, constants=[1])
    (got,) = run_native(module, x, gradient, dynamic=dynamic)
    np.testing.assert_allclose(got, scattered(shape, filter, gradient, stride, dilation, befores), 1e-5, 1e-5)


def test_a_nan_reaches_only_its_own_window_in_a_depthwise_gradient():
    shape = (1, 8, 7, 3)
    filter, gradient, befores, attrs = operands(shape, (3, 3, 3, 1), 2, 1, "SAME", 3)
    module = op_module("DepthwiseConv2dNativeBackpropInput", [np.int32(shape), filter, gradient], attrs, constants=[0])
    expected = scattered(shape, filter.swapaxes(2, 3), gradient, 2, 1, befores)
    np.testing.assert_allclose(run_native(module, filter, gradient)[0], expected, 1e-5, 1e-5)
