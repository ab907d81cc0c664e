"""A run-time size that passes through a graph's shape arithmetic comes back as the very same dimension."""

import numpy as np
import pytest

from tflower.compiler import core
from tflower.compiler.core import primitives
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import Block, Type, Value
from tflower.compiler.ops import OPS
from tflower.compiler.ops.common.lowering import lower_op
from tflower.runtime import dtypes


@pytest.fixture
def x():
    value = Value(Type(dtypes.float32, (None, None, 6))).bind_unknown_dims()
    with building(Block([value])):
        yield value


def tf(name, *inputs, **attrs):
    operands = [x if isinstance(x, Value) else core.constant(np.int32(x)) for x in inputs]
    results = lower_op(OPS[name], operands, OPS[name].complete(attrs, [x.dtype for x in operands]))
    return results[0] if len(results) == 1 else results


def size(x, axis):
    return tf("StridedSlice", tf("Shape", x), [axis], [axis + 1], [1], shrink_axis_mask=1)


def test_a_sliced_and_packed_shape_needs_no_check(x):
    y = tf("Reshape", x, tf("Pack", size(x, 0), size(x, 1), -1, 2))
    assert y.shape == (*x.shape[:2], 3, 2)
    assert not any(op.kind is primitives.CHECK for op in current().block.ops)


def test_merged_axes_come_apart_again(x):
    rows = tf("Reshape", x, [-1, 3])
    assert tf("Reshape", rows, tf("Pack", -1, size(x, 1), 6)).shape == x.shape


def test_the_old_gradient_of_a_sum_finds_its_shape(x):
    assert core.dims(tf("DynamicStitch", [0, 1, 2], [1], tf("Shape", x), [1])) == [x.shape[0], 1, 6]


def test_the_free_axes_of_a_tensordot_are_traced(x):
    free, _ = tf("ListDiff", [0, 1, 2], [1])
    assert core.dims(tf("GatherV2", tf("Shape", x), free, 0)) == [x.shape[0], 6]


def test_whole_axes_survive_slicing_tiling_and_padding(x):
    assert tf("StridedSlice", x, [0, 0], tf("Pack", 0, size(x, 1)), [-1, 1], begin_mask=1, end_mask=1).shape == x.shape
    assert tf("Slice", x, [0, 0, 1], tf("Pack", -1, size(x, 1), 2)).shape == (*x.shape[:2], 2)
    assert tf("Tile", core.zeros([1, 1, 3], x.dtype), tf("Pack", size(x, 0), size(x, 1), 2)).shape == x.shape
    assert tf("Pad", x, [[0, 0], [0, 0], [1, 1]]).shape == (*x.shape[:2], 8)


def test_a_reshaped_box_has_a_rank(x):
    box = Value(Type(dtypes.float32, None))
    assert tf("Reshape", box, [-1, 5]).type.erased().shape == (None, 5)
    assert tf("Shape", box).rank == 1


def test_elements_gathered_from_nothing_are_still_numbers():
    nothing = Value(Type(dtypes.int32, (0,)))
    with building(Block([nothing])):
        largest = core.reduce(core.gather(nothing, [core.constant([0, 0])]), "max")
        assert core.known(largest > 0) is None
