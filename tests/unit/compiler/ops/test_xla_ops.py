"""The lowerings that the Xla ops and StableHLO share, against NumPy."""

import itertools

import numpy as np
import pytest
from engines import assert_same, interpret, lower_for, run, run_op

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.parser import parse_module
from tflower.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime import protos

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 5)).astype(np.float32)
COMBINING = "func @combine(%a: f32[], %b: f32[]) {{\n %c = tf.{} %a, %b\n return %c\n}}"


def encoded(message):
    return message.SerializeToString().decode("utf-8", "surrogateescape")


@pytest.mark.parametrize(("starts", "row", "column"), [([1, 2], 1, 2), ([-1, 9], 0, 2), ([3, 0], 2, 0)])
def test_a_slice_that_would_stick_out_is_moved_inside(starts, row, column):
    (part,) = run_op("XlaDynamicSlice", [X, starts, [2, 3]], constants=[2])
    assert_same([part], [X[row : row + 2, column : column + 3]])
    expected = X.copy()
    expected[row : row + 2, column : column + 3] = -part
    assert_same(run_op("XlaDynamicUpdateSlice", [X, -part, starts], dynamic=True), [expected])


def test_a_gather_takes_a_window_for_each_index():
    numbers = protos.IndexingDimensionNumbers(window_axes=[0, 2], indexed=[1], vector_axis=1)
    (y,) = run_op("XlaGather", [X, [4, 0, 1], [4, 2]], {"dimension_numbers": encoded(numbers)}, constants=[2])
    assert_same([y], [np.stack([X[:, 3:], X[:, :2], X[:, 1:3]], 1)])


@pytest.mark.parametrize(("name", "function"), [("AddV2", np.add), ("Sub", np.subtract)])
def test_a_scatter_combines_in_order_and_skips_a_window_that_sticks_out(name, function):
    module = parse_module(
        """func @main(%x: f32[4, 5], %i: i64[4], %u: f32[4, 2, 5]) {
          %y = hlo.scatter %x, %i, %u {update_computation = @combine, update_window_dims = [1, 2],
            scatter_dims_to_operand_dims = [0], index_vector_dim = 1}
          return %y
        }\n"""
        + COMBINING.format(name)
    )
    starts, updates, expected = np.int64([1, 3, 0, -1]), RANDOM.normal(size=(4, 2, 5)).astype(np.float32), X.copy()
    for start, update in ((1, updates[0]), (0, updates[2])):
        expected[start : start + 2] = function(expected[start : start + 2], update)
    assert_same(run(module, X, starts, updates), [expected])


@pytest.mark.parametrize("is_reversed", [False, True])
def test_windows_as_long_as_the_axis_are_a_scan(is_reversed):
    padding = [0, 0, 0, 4] if is_reversed else [0, 0, 4, 0]
    module = parse_module(
        f"""func @main(%x: f32[4, 5]) {{
          %zero = constant 0.0 : f32[]
          %y = hlo.reduce_window %x, %zero {{body = @combine, window_dimensions = [1, 5],
            padding = {padding}, R = [f32]}}
          return %y
        }}\n"""
        + COMBINING.format("AddV2")
    )
    step = -1 if is_reversed else 1
    assert p.SCAN in [op.kind for op in lower_for(module, [X]).walk()]
    assert_same(interpret(module, X), [X[:, ::step].cumsum(1)[:, ::step]])


def test_any_comparator_sorts_every_length_stably():
    """A network that sorts all rows of zeros and ones sorts everything."""
    module = parse_module("""
        func @main(%keys: i32[?, ?], %places: i32[?, ?]) {
          %sorted, %order = hlo.sort %keys, %places {comparator = @is_less}
          return %order
        }
        func @is_less(%a: i32[], %b: i32[], %i: i32[], %j: i32[]) {
          %zero = constant 0 : i32[]
          %difference = tf.Sub %a, %b
          %less = tf.Less %difference, %zero
          return %less
        }""")
    for length in range(11):
        keys = np.int32(list(itertools.product((0, 1), repeat=length)))
        places = np.int32(np.indices(keys.shape)[1])
        assert_same(interpret(module, keys, places), [np.int32(np.argsort(keys, kind="stable"))])


def test_a_function_of_the_wrong_type_is_named():
    module = parse_module(
        """func @main(%x: i32[3], %zero: i32[]) {
          %y = tf.XlaReduce %x, %zero {reducer = @combine, dimensions_to_reduce = [0]}
          return %y
        }\n"""
        + COMBINING.format("AddV2")
    )
    with pytest.raises(InvalidArgumentError, match=r"take the scalars \(int32, int32\), not \(float32, float32\)"):
        interpret(module, np.int32([1, 2, 3]), np.int32(0))


def test_code_for_several_devices_is_refused():
    with pytest.raises(UnimplementedError, match="for 4 devices"):
        run_op("XlaSpmdFullToShardShape", [X], {"manual_sharding": encoded(protos.OpSharding(tiles=[2, 2]))})
