"""Asking for shapes, changing them, slicing, joining and splitting."""

import numpy as np
from notation import SHAPES, array, bf16, boolean, c64, case, f32, f64, fails, i32, i64, op, shape, string, u8, values

from tflower.runtime.dtypes import as_dtype

MOVED = (f32, f64, bf16, u8, i64, boolean, c64, string)
NOTHING = array([], i32)


def ints(elements):
    return array(elements, i32)


def fixed(elements):
    """For an input that TensorFlow must know the shape of before it runs."""
    return op("Const", value=array(elements), dtype=as_dtype(array(elements).dtype))


def questions():
    for dims in SHAPES:
        x = values(dims)
        yield case(op("Shape", x), op("Size", x, out_type=i64), op("Rank", x), op("ShapeN", x, values(2), out_type=i64))
    yield op("BroadcastArgs", [2, 1, 0], [3, 1])
    yield op("BroadcastArgs", NOTHING, NOTHING)
    yield fails(op("BroadcastArgs", [2], [3]))


def reshaping():
    for dims, wanted in (
        ((2, 3, 4), [4, -1]),
        ((2, 3, 4), [-1]),
        ((2, 3, 4), [3, 8, 1]),
        ((1, 1), []),
        ((), [1, -1]),
        ((0, 6), [-1, 2]),
        ((0, 6), [0, -1, 2]),
        ((2, 0), [5, 0]),
    ):
        yield op("Reshape", values(dims), ints(wanted))
    yield op("Reshape", values((2, 3), string), array([3, 2], i64))
    x = values((0, 3, 4))
    yield op("Reshape", x, op("Pack", op("Unpack", op("Shape", x), num=3), -1))
    for wanted in ([5, -1], [-1, -1], [-2, -3], [7], [0, -1]):
        yield fails(op("Reshape", values((2, 3)), wanted))
    for axes in ((), (0,), (-1, 0), (2, -2)):
        yield op("Squeeze", values((1, 3, 1, 1)), squeeze_dims=axes)
    yield fails(op("Squeeze", values((1, 3)), squeeze_dims=(1,)))
    for axis in (0, 2, -1, -3, [1]):
        yield op("ExpandDims", values((2, 3)), axis)
    yield fails(op("ExpandDims", values((2, 3)), 3))


def filling():
    for dtype in MOVED:
        yield case(op("Fill", [2, 3], values((), dtype)), op("ZerosLike", values((2, 3), dtype)))
        yield op("BroadcastTo", values((3, 1), dtype), [2, 3, 5])
    for dims in SHAPES:
        yield case(op("OnesLike", values(dims)), op("Fill", array(dims, i64), 2.0))
        yield op("Empty", ints(dims), dtype=f32, init=True)
    yield op("OnesLike", values(3, boolean))
    yield op("BroadcastTo", values(1), [0])
    yield fails(op("Fill", [2, -1], 1.0))
    yield fails(op("Fill", [2], [1.0, 2.0]))
    yield fails(op("BroadcastTo", values((2, 3)), [2, 1]))


def slices():
    for dtype in MOVED:
        yield op("Slice", values((3, 19), dtype), [1, 2], [-1, 17])
    yield op("Slice", values((3, 4)), array([3, 0], i64), array([0, -1], i64))
    for begin, size in (([0, 2], [1, 3]), ([-1, 0], [1, 1]), ([0, 0], [-2, 1]), ([4, 0], [-1, 1]), ([0], [1])):
        yield fails(op("Slice", values((3, 4)), begin, size))


def _bounds(index):
    """The operands and the masks for what stands between brackets."""
    rows, masks = [], dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    for place, entry in enumerate(index if isinstance(index, tuple) else (index,)):
        if isinstance(entry, slice):
            rows.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            flags = ["begin"] * (entry.start is None) + ["end"] * (entry.stop is None)
        else:
            rows.append((entry, entry + 1, 1) if isinstance(entry, int) else (0, 0, 1))
            flags = ["shrink_axis" if isinstance(entry, int) else "new_axis" if entry is None else "ellipsis"]
        for flag in flags:
            masks[flag] |= 1 << place
    return list(ints(rows).T.copy()), {f"{name}_mask": mask for name, mask in masks.items()}


def strided_slices():
    s = np.s_
    indices = [s[1:], s[:-1], s[::-1], s[-1], s[2:1], s[-9:9:2], s[9:-9:-2], s[:0:-1], s[-9::-1], s[1, 2, 3], s[...]]
    indices += [s[..., 1], s[None, ..., None], s[:, None, -2, ::3], s[0, ..., 5:1:-3], s[::2, ::-2], s[:, :, :, ...]]
    for dims, index in [*(((4, 5, 19), index) for index in indices), ((0, 3), s[::-1, 1]), ((0, 3), s[-1:5:2])]:
        x, (bounds, masks) = values(dims), _bounds(index)
        yield op("StridedSlice", x, *bounds, **masks)
        yield op("StridedSliceGrad", ints(dims), *bounds, values(x[index].shape), **masks)
        yield op("TensorStridedSliceUpdate", x, *bounds, values(x[index].shape), **masks)
    for dtype in MOVED:
        yield op("StridedSlice", values(9, dtype), *array([[7], [0], [-2]], i64))
    yield op("StridedSlice", values(5), *array([[0], [2**63 - 1], [2]], i64))
    yield op("StridedSlice", values(()), [0], [0], [1], new_axis_mask=1)
    yield op("StridedSlice", values((3, 4)), [1], [2], [1], new_axis_mask=1, shrink_axis_mask=1)
    yield op("StridedSlice", values((3, 4)), [1], [2], [1], begin_mask=1, shrink_axis_mask=1)
    yield op("TensorStridedSliceUpdate", values((4, 3)), [0], [4], [2], values((1, 1, 3)))
    for index in (s[3], s[-4], s[0, 0, 0], s[..., ...]):
        bounds, masks = _bounds(index)
        yield fails(op("StridedSlice", values((3, 4)), *bounds, **masks))
    yield fails(op("StridedSlice", values(3), [0], [1], [0]))
    yield fails(op("StridedSlice", values(3), [0], [1], [-1], shrink_axis_mask=1))
    yield fails(op("StridedSlice", values((3, 3)), [0, 0], [1], [1]))
    yield fails(op("StridedSliceGrad", [4], [0], [2], [1], values(3)))
    yield fails(op("TensorStridedSliceUpdate", values(4), [0], [2], [1], values(3)))


def joining():
    for dtype in MOVED:
        yield op("ConcatV2", values((2, 3), dtype), values((2, 0), dtype), values((2, 17), dtype), -1)
        yield op("Pack", values((2, 3), dtype), values((2, 3), dtype), axis=-2)
    yield op("ConcatV2", values((0, 3)), values((0, 3)), array(0, i64))
    yield op("Concat", 0, values((2, 3)), values((1, 3)))
    yield op("ParallelConcat", fixed(values((1, 3))), fixed(values((1, 3))), shape=shape(2, 3))
    yield op("Pack", 1.0)
    yield op("ConcatOffset", -1, [2, 3], [2, 0], [2, 5])
    yield fails(op("ConcatV2", values((2, 3)), values((3, 3)), 1))
    yield fails(op("ConcatV2", values((2, 3)), values(3), 0))
    yield fails(op("ConcatV2", values(3), values(3), 1))
    yield fails(op("Pack", values(2), values(3)))
    yield fails(op("ConcatOffset", 0, [2, 3], [2, 4]))


def splitting():
    for dtype in MOVED:
        yield op("Split", -1, values((2, 6), dtype), num_split=3)
        yield op("Unpack", values((2, 3), dtype), num=3, axis=-1)
    yield op("Split", 0, values((0, 2)), num_split=2)
    for sizes in ([1, -1, 2], [0, 7, -1], array([2, 5, 0], i64)):
        yield op("SplitV", values((2, 7)), sizes, 1, num_split=3)
    for sizes in ([3, 3], [-1, -1], [8, -1], [-2, 9]):
        yield fails(op("SplitV", values(7), sizes, 0, num_split=2))
    yield fails(op("Split", 0, values(7), num_split=2))
    yield fails(op("Unpack", values(3), num=2))
