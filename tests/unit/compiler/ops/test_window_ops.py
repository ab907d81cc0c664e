"""Convolution and pooling against loops over each window, and the form of the code that they lower to."""

import engines
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tflower.runtime.errors import InvalidArgumentError

X = np.random.default_rng(0).normal(size=(2, 7, 6, 4)).astype(np.float32)
WINDOWS = [  # Size, strides, dilations, and the padding of the rows and of the columns.
    ((3, 3), (1, 1), (1, 1), ((1, 1), (1, 1))),
    ((3, 2), (2, 2), (1, 1), ((0, 0), (0, 0))),
    ((1, 1), (2, 3), (1, 1), ((0, 0), (0, 0))),
    ((4, 2), (3, 1), (1, 2), ((3, 0), (1, 1))),
    ((2, 3), (2, 2), (3, 1), ((0, 1), (2, 0))),
]
both_ways = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def patches(x, size, strides, dilations, padding, fill=0):
    """[batch, rows, columns, height, width, channels]"""
    x = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    taps = [np.arange(n) * step for n, step in zip(size, dilations)]
    rows, columns = (range(0, n - tap[-1], step) for n, tap, step in zip(x.shape[1:3], taps, strides))
    return np.stack([np.stack([x[:, i + taps[0]][:, :, j + taps[1]] for j in columns], 1) for i in rows], 1)


def attributes(size, strides, dilations, padding):
    explicit = (0, 0, *padding[0], *padding[1], 0, 0)
    lists = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "ksize": (1, *size, 1)}
    return {**lists, "padding": "EXPLICIT", "explicit_paddings": explicit}


def grouped(views, filter):
    views = views.reshape(*views.shape[:-1], -1, filter.shape[2])
    filter = filter.reshape(*filter.shape[:3], views.shape[-2], -1)
    return np.einsum("nijhwgc,hwcgo->nijgo", views, filter).reshape(*views.shape[:3], -1)


def depthwise(views, filter):
    return np.einsum("nijhwc,hwcm->nijcm", views, filter).reshape(*views.shape[:3], -1)


@pytest.mark.parametrize(
    ("name", "channels", "reference"),
    [("Conv2D", (4, 3), grouped), ("Conv2D", (2, 6), grouped), ("DepthwiseConv2dNative", (4, 2), depthwise)],
)
@pytest.mark.parametrize(("window", "dynamic"), [(window, i == 3) for i, window in enumerate(WINDOWS)])
def test_convolution_and_its_transposes(name, channels, reference, window, dynamic):
    random = np.random.default_rng(1)
    filter, attrs = random.normal(size=(*window[0], *channels)).astype(np.float32), attributes(*window)
    (y,) = engines.run_op(name, [X, filter], attrs, dynamic=dynamic)
    assert_allclose(y, reference(patches(X, *window), filter), atol=1e-4)

    weights = random.normal(size=y.shape).astype(np.float32)
    (to_x,) = engines.run_op(f"{name}BackpropInput", [np.int32(X.shape), filter, weights], attrs, [0], dynamic)
    (to_filter,) = engines.run_op(f"{name}BackpropFilter", [X, np.int32(filter.shape), weights], attrs, [1], dynamic)
    assert_allclose([np.vdot(to_x, X), np.vdot(to_filter, filter)], np.vdot(y, weights), atol=2e-3)


@both_ways
@pytest.mark.parametrize("window", WINDOWS[:2])
def test_max_pooling_sends_each_gradient_to_the_first_largest(window, dynamic):
    x, attrs = X.round(), attributes(*window)
    views = patches(x, *window, fill=-np.inf)
    (y,) = engines.run_op("MaxPool", [x], attrs, dynamic=dynamic)
    assert_allclose(y, views.max((3, 4)))

    origins, views = (
        v.reshape(*y.shape[:3], -1, 4) for v in (patches(np.arange(x.size).reshape(x.shape), *window), views)
    )
    winners = np.take_along_axis(origins, views.argmax(3)[:, :, :, None], 3)
    (gradient,) = engines.run_op("MaxPoolGrad", [x, y, np.ones_like(y)], attrs, dynamic=dynamic)
    assert_allclose(gradient.ravel(), np.bincount(winners.ravel(), minlength=x.size))


@both_ways
def test_an_average_leaves_out_the_padding(dynamic):
    attrs = {"ksize": (1, 3, 3, 1), "strides": (1, 2, 2, 1), "padding": "SAME"}
    views = patches(X, (3, 3), (2, 2), (1, 1), ((1, 1), (0, 1)), fill=np.nan)
    assert_allclose(engines.run_op("AvgPool", [X], attrs, dynamic=dynamic)[0], np.nanmean(views, (3, 4)), atol=1e-6)


def lowered(name, inputs, constants=(), **attrs):
    fed = [x for i, x in enumerate(inputs) if i not in constants]
    return list(engines.lower_for(engines.op_module(name, inputs, attrs, constants), fed).walk())


@pytest.mark.parametrize(
    ("size", "stride", "expected"), [(3, 1, ["pad", "window", "dot"]), (1, 1, ["dot"]), (1, 2, ["slice", "dot"])]
)
def test_convolution_lowers_to_the_forms_that_are_tuned(size, stride, expected):
    filter = np.ones((size, size, 4, 5), np.float32)
    ops = lowered("Conv2D", [X, filter], strides=(1, stride, stride, 1), padding="SAME")
    assert [op.kind.name for op in ops if op.kind.name not in ("constant", "reshape")] == expected


def test_a_strided_transpose_multiplies_no_more_than_its_convolution():
    filter, gradient = np.ones((4, 4, 3, 5), np.float32), np.ones((1, 8, 8, 5), np.float32)
    inputs = [np.int32([1, 18, 18, 3]), filter, gradient]
    ops = lowered("Conv2DBackpropInput", inputs, [0], strides=(1, 2, 2, 1), padding="VALID")
    (dot,) = (op for op in ops if op.kind.name == "dot")
    assert dot.operands[1].static_size == filter.size
    assert dot.result.static_size == 18 * 18 * 3


@both_ways
@pytest.mark.parametrize(
    ("filter", "attrs", "message"),
    [
        ((2, 2, 3, 4), {}, "depth 4 must be a multiple of the filter's input depth 3"),
        ((2, 2, 2, 3), {}, "output depth 3 must be a multiple of the number of groups"),
        ((9, 2, 4, 3), {}, "a window that spans 9 does not fit in 7"),
        ((2, 2, 4, 3), {"strides": (1, 0, 1, 1)}, "must be positive"),
        ((2, 2, 4, 3), {"strides": (1, 1)}, "strides must have 4 entries"),
        ((2, 2, 4, 3), {"padding": "FULL"}, "Invalid padding 'FULL'"),
        ((2, 2, 4, 3), {"data_format": "HWNC"}, "Invalid data_format"),
    ],
)
def test_a_convolution_that_does_not_fit_says_why(filter, attrs, message, dynamic):
    attrs = {"strides": (1, 1, 1, 1), "padding": "VALID", **attrs}
    with pytest.raises(InvalidArgumentError, match=message):
        engines.run_op("Conv2D", [X, np.ones(filter, np.float32)], attrs, dynamic=dynamic)


@both_ways
def test_wide_pools_go_an_axis_at_a_time_and_lose_no_small_value(dynamic):
    x = np.random.default_rng(0).normal(size=(2, 19, 12, 3)).astype(np.float32)
    x[0, 0, 0] = 1e30
    attrs = {"ksize": (1, 9, 7, 1), "strides": (1, 2, 1, 1), "padding": "SAME"}
    windows = patches(x.astype(float), (9, 7), (2, 1), (1, 1), ((4, 4), (3, 3)), np.nan)
    (means,) = engines.run_op("AvgPool", [x], attrs, dynamic=dynamic)
    assert_allclose(means, np.nanmean(windows, (3, 4)), 1e-5, 1e-6)
    assert_allclose(engines.run_op("MaxPool", [x], attrs, dynamic=dynamic)[0], np.nanmax(windows, (3, 4)))
    # The gradient is the pooling's adjoint.
    x[0, 0, 0], gradient = 0, np.random.default_rng(1).normal(size=means.shape).astype(np.float32)
    (d_x,) = engines.run_op("AvgPoolGrad", [np.int32(x.shape), gradient], attrs, dynamic=dynamic)
    means = np.nanmean(patches(x, (9, 7), (2, 1), (1, 1), ((4, 4), (3, 3)), np.nan), (3, 4))
    assert_allclose(np.vdot(d_x, x), np.vdot(gradient, means), 1e-4)


@pytest.mark.parametrize(
    ("size", "strides", "padding"),
    [((7, 2), (1, 2), ((0, 0), (0, 0))), ((6, 6), (2, 1), ((0, 0), (0, 0))), ((9, 2), (3, 9), ((2, 1), (1, 0)))],
)
def test_the_gradient_of_a_single_window_looks_at_no_other(size, strides, padding):
    x, window = X.round(), (size, strides, (1, 1), padding)
    (y,) = engines.run_op("MaxPool", [x], attrs := attributes(*window))
    numbers = np.arange(x.size).reshape(x.shape)
    origins, views = (patches(v, *window, fill=-99).reshape(*y.shape[:3], -1, 4) for v in (numbers, x))
    winners = np.take_along_axis(origins, views.argmax(3)[:, :, :, None], 3)
    (gradient,) = engines.run_op("MaxPoolGrad", operands := [x, y, np.ones_like(y)], attrs)
    assert_allclose(gradient.ravel(), np.bincount(winners.ravel(), minlength=x.size))
    assert not any(op.attrs.get("combiner") == "sum" for op in lowered("MaxPoolGrad", operands, **attrs))
