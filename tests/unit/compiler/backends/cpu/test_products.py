"""Small whole numbers make sums exact, so a tile that skips or repeats a term shows."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tflower
import tflower.v1 as tf


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-5, 6, shape).astype(np.float32)


@pytest.mark.parametrize("columns", [6, 50])
def test_dense_layers_take_any_number_of_rows(columns):
    first, second = whole_numbers(9, columns), whole_numbers(columns, 3)
    layers = tflower.jit(lambda x: tf.nn.relu(x @ first) @ second)
    for rows in [*range(20), 100]:
        x = whole_numbers(rows, 9)
        assert np.array_equal(layers(x), np.maximum(x @ first, 0) @ second)


@pytest.mark.parametrize(("height", "width", "channels"), [(3, 10, 3), (5, 7, 6), (1, 3, 16)])
def test_convolutions_take_any_batch(height, width, channels):
    filters = whole_numbers(3, 3, channels, 5)
    layer = tflower.jit(lambda x: tf.nn.conv2d(x, filters, [1, 1, 1, 1], "SAME"))
    for batch in [7, 1, 2, 0, 3, 5]:
        x = whole_numbers(batch, height, width, channels)
        windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
        assert np.array_equal(layer(x), np.einsum("nhwcij,ijck->nhwk", windows, filters))


@pytest.mark.parametrize("rows", [5, 64])
@pytest.mark.parametrize("columns", [7, 27, 61, 100])
def test_the_last_panel_of_two_inputs_is_stored_whole_and_no_further(rows, columns):
    a, b, c = whole_numbers(rows, 11), whole_numbers(11, columns), whole_numbers(rows, columns)
    layer = tflower.jit(lambda a, b, c: a @ b + c)
    for kept in [columns, columns - 1, columns - 2, 3]:  # From the third on, the columns are left to run time.
        operands = a, b[:, :kept].copy(), c[:, :kept].copy()
        assert np.array_equal(layer(*operands), a @ operands[1] + operands[2])


def test_deep_products_of_different_depths_share_one_micro_kernel(units):
    lefts, rights = zip(*((whole_numbers(840, depth), whole_numbers(depth, 96)) for depth in (100, 130, 170)))
    results = tflower.jit(lambda *xs: [x @ right for x, right in zip(xs, rights)])(*lefts)
    assert all(np.array_equal(result, x @ right) for result, x, right in zip(results, lefts, rights, strict=True))
    assert sum("llvm.fmuladd" in definition.rest for definition in units[0].definitions.values()) == 1


def has_sliver(unit):
    return any(name.startswith("sliver") for name in unit.definitions)


@pytest.mark.parametrize(("rows", "columns"), [(128, 256), (131, 1100)])
def test_a_transposed_left_operand_is_copied_for_any_depth(units, rows, columns):
    layer = tflower.jit(lambda a, b: tf.nn.relu(tf.matmul(a, b, transpose_a=True)))
    for depth in [300, 77, 0, 1, 500, 9000]:  # From the third on it is left to run time, and the last fits no sliver.
        a, b = whole_numbers(depth, rows), whole_numbers(depth, columns)
        assert np.array_equal(layer(a, b), np.maximum(a.T @ b, 0))
    assert all(map(has_sliver, units[:2]))


@pytest.mark.parametrize("channels", [16, 19])
def test_a_sliver_may_span_two_lines_of_a_window(units, channels):
    shape = 5, 5, channels, 320
    layer = tflower.jit(lambda x, y: tf.nn.conv2d_backprop_filter(x, shape, y, [1, 2, 2, 1], "VALID"))
    for batch in [6, 5, 2, 200]:
        x, y = whole_numbers(batch, 11, 11, channels), whole_numbers(batch, 4, 4, 320)
        windows = sliding_window_view(x, (5, 5), (1, 2))[:, ::2, ::2]
        assert np.array_equal(layer(x, y), np.einsum("nhwcij,nhwk->ijck", windows, y, optimize=True))
    assert all(map(has_sliver, units))
