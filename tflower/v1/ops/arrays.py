"""Making tensors, and changing their shape or the order of their elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import (
    Tensor,
    TensorLike,
    TensorShape,
    constant,
    convert_to_tensor,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.conversion import as_array
from tflower.compiler.frontend.graph.shapes import as_static_shape
from tflower.runtime import dtypes
from tflower.v1.framework.composites import dispatching
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, as_list, either, normalize_axis, with_hints, wrap
from tflower.v1.ops.elementwise import cast, less, range_

__all__ = [
    "batch_to_space", "batch_to_space_nd", "broadcast_dynamic_shape", "broadcast_static_shape", "broadcast_to",
    "concat", "depth_to_space", "diag", "diag_part", "ensure_shape", "expand_dims", "extract_volume_patches", "eye",
    "fill", "fingerprint", "guarantee_const", "identity", "identity_n", "invert_permutation", "matrix_band_part",
    "matrix_diag", "matrix_diag_part", "matrix_set_diag", "matrix_transpose", "meshgrid", "ones", "ones_like", "pad",
    "parallel_stack", "rank", "repeat", "required_space_to_batch_paddings", "reshape", "reverse", "reverse_sequence",
    "reverse_v2", "roll", "shape", "shape_n", "size", "space_to_batch", "space_to_batch_nd", "space_to_depth", "split",
    "squeeze", "stack", "stop_gradient", "strided_slice", "tile", "transpose", "unstack", "zeros", "zeros_like",
]  # fmt: skip

identity = wrap("Identity", "input")
identity_n = wrap("IdentityN", "input")
stop_gradient = wrap("StopGradient", "input")
guarantee_const = wrap("GuaranteeConst", "input")
ensure_shape = wrap("EnsureShape", "x shape")
shape_n = wrap("ShapeN", "input", out_type=dtypes.int32)
reshape = wrap("Reshape", "tensor shape")
fill = with_hints(layout=None)(wrap("Fill", "dims value"))
broadcast_to = wrap("BroadcastTo", "input shape")
broadcast_dynamic_shape = wrap("BroadcastArgs", "shape_x shape_y")
tile = wrap("Tile", "input multiples")
roll = wrap("Roll", "input shift axis")
reverse_v2 = wrap("ReverseV2", "tensor axis")
invert_permutation = wrap("InvertPermutation")
slice_ = wrap("Slice", "input_ begin size")
space_to_batch_nd = wrap("SpaceToBatchND", "input block_shape paddings")
batch_to_space_nd = wrap("BatchToSpaceND", "input block_shape crops")
extract_volume_patches = wrap("ExtractVolumePatches", "input ksizes strides padding")
fingerprint = wrap("Fingerprint", "data", method="farmhash64")
diag = wrap("Diag", "diagonal")
diag_part = wrap("DiagPart", "input")
matrix_band_part = wrap("MatrixBandPart", "input num_lower num_upper")


def shape(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    if isinstance(input, SparseTensor):
        return apply("Cast", input.dense_shape, DstT=out_type or dtypes.int32, name=name or "Shape")
    return apply("Shape", input, out_type=out_type, name=name)


@dispatching
def size(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    if isinstance(input, SparseTensor):
        return apply("Cast", apply("Prod", input.dense_shape, 0), DstT=out_type or dtypes.int32, name=name or "Size")
    return apply("Size", input, out_type=out_type, name=name)


def rank(input: Any, name: str | None = None) -> Tensor:
    if isinstance(input, SparseTensor):
        return apply("Size", input.dense_shape, name=name or "Rank")
    return apply("Rank", input, name=name)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    a, b = as_static_shape(shape_x), as_static_shape(shape_y)
    if a is None or b is None:
        return TensorShape(None)
    sizes: list[int | None] = []
    for pair in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b):
        if len(stretched := set(pair) - {1, None}) > 1:
            raise ValueError(f"Incompatible shapes for broadcasting: {TensorShape(a)} and {TensorShape(b)}")
        sizes.append(next(iter(stretched), None if None in pair else 1))
    return TensorShape(sizes)


def _element(number: int, dtype: Any) -> Any:
    dtype = dtypes.as_dtype(dtype).base_dtype
    return as_array(b"") if dtype is dtypes.string and not number else np.array(number, dtype.numpy)


def _full(sizes: Any, element: Any, name: str) -> Tensor:
    """A constant where the sizes are plain numbers."""
    try:
        listed = as_array(sizes, dtypes.int64).ravel().tolist()
    except TypeError:
        sizes = convert_to_tensor(sizes)
        return apply("Fill", sizes if sizes.static_shape != () else reshape(sizes, [1]), element, name=name)
    if min(listed, default=0) < 0:
        raise ValueError(f"The shape must not be negative, but is {listed}")
    return constant(element, shape=listed, name=name)


@with_hints(layout=None)
def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    with name_scope(name, "zeros", [shape]) as scope:
        return _full(shape, _element(0, dtype), scope)


@with_hints(layout=None)
def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    with name_scope(name, "ones", [shape]) as scope:
        return _full(shape, _element(1, dtype), scope)


def _like(number: int, op_type: str, default_name: str, x: Any, dtype: Any, name: str | None, optimize: bool) -> Tensor:
    with name_scope(name, default_name, [x]) as scope:
        x = convert_to_tensor(x, name="tensor")
        dtype = x.dtype.base_dtype if dtype is None else dtypes.as_dtype(dtype).base_dtype
        is_static = optimize and x.shape.is_fully_defined()
        if dtype is dtypes.variant or (dtype is x.dtype.base_dtype and not is_static):
            return apply(op_type, x, name=scope)
        return _full(x.static_shape if is_static else shape(x), _element(number, dtype), scope)


@dispatching
def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    return _like(0, "ZerosLike", "zeros_like", tensor, dtype, name, optimize)


@dispatching
def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    return _like(1, "OnesLike", "ones_like", tensor, dtype, name, optimize)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        sizes = [num_rows, num_rows if num_columns is None else num_columns]
        whole = sizes if batch_shape is None else concat([convert_to_tensor(batch_shape, dtypes.int32), sizes], 0)
        return apply("MatrixBandPart", ones(whole, dtype), 0, 0, name="diag")


@dispatching
def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    axis = either(axis=axis, dim=dim)
    if axis is None:
        raise ValueError("Must specify an axis argument to tf.expand_dims()")
    return apply("ExpandDims", input, axis, name=name)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    axis = either(axis=axis, squeeze_dims=squeeze_dims)
    return apply("Squeeze", input, squeeze_dims=None if axis is None else np.ravel(axis).tolist(), name=name)


def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    with name_scope(name, "transpose", [a]) as scope:
        a = convert_to_tensor(a, name="a")
        if perm is None:
            perm = (
                range_(rank(a) - 1, -1, -1) if a.shape.rank is None else np.arange(a.shape.rank, dtype=np.int32)[::-1]
            )
        return apply("ConjugateTranspose" if conjugate and a.dtype.is_complex else "Transpose", a, perm, name=scope)


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    with name_scope(name, "matrix_transpose", [a]):
        a = convert_to_tensor(a, name="a")
        count = rank(a) if a.shape.rank is None else a.shape.with_rank_at_least(2).rank
        return transpose(a, concat([range_(count - 2), [count - 1, count - 2]], 0), conjugate=conjugate)


def move_axis(x: Tensor, source: Any, destination: Any) -> Tensor:
    count = rank(x)
    source, destination = (apply("SelectV2", less(at, 0), count + at, at) for at in (source, destination))
    others = concat([range_(source), range_(source + 1, count)], 0)
    return transpose(x, concat([others[:destination], [source], others[destination:]], 0))


def _is_axis(value: Any) -> bool:
    if isinstance(value, TensorLike):
        tensor = convert_to_tensor(value)
        return tensor.dtype.is_integer and tensor.static_shape == ()
    return isinstance(value, int | np.integer)


@dispatching
def concat(values: Any = None, axis: Any = None, name: str | None = "concat", concat_dim: Any = None) -> Tensor:
    """Before TensorFlow 1.0 the axis came first. Both orders work."""
    if isinstance(axis, list | tuple) and _is_axis(values):
        values, axis = axis, values
    axis = either(axis=axis, concat_dim=concat_dim)
    values = as_list(values)
    if len(values) == 1:
        return apply("Identity", values[0], name=name or "concat")
    return apply("ConcatV2", values, axis, name=name or "concat")


@dispatching
def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    if axis == 0:
        return convert_to_tensor(values, name=name or "stack")
    return apply("Pack", values, axis=axis, name=name or "stack")


def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    return stack(values, name=name)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    if num is None:
        value = convert_to_tensor(value)
        if sizes := value.static_shape:
            num = sizes[normalize_axis(axis, len(sizes))]
        if num is None:
            raise ValueError(f"Cannot infer argument `num` from shape {value.shape}")
    return list(raw.Unpack(value, num=num, axis=axis, name=name or "unstack")) if num else []


def split(
    value: Any = None,
    num_or_size_splits: Any = None,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = "split",
    split_dim: Any = None,
    num_split: Any = None,
) -> list[Tensor]:
    """Before TensorFlow 1.0 it was `split(split_dim, num_split, value)`. Both orders work."""
    if isinstance(value, int) and not _is_axis(axis):
        value, axis = axis, value
    axis, parts = axis if split_dim is None else split_dim, either(size=num_or_size_splits, num_split=num_split)
    if hasattr(parts, "__index__") and np.ndim(parts) == 0:
        return list(raw.Split(axis, value, num_split=parts, name=name or "split"))
    sizes = convert_to_tensor(parts)
    if sizes.static_shape == ():
        raise ValueError("To split into equal parts, give their number as a Python int and not as a tensor")
    num = (sizes.static_shape or (None,))[0] if num is None else num
    if num is None:
        raise ValueError(f"Cannot infer argument `num` from shape {sizes.shape}")
    return list(raw.SplitV(value, sizes, axis, num_split=num, name=name or "split"))


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    masks = {"begin_mask": begin_mask, "end_mask": end_mask, "ellipsis_mask": ellipsis_mask}
    masks |= {"new_axis_mask": new_axis_mask, "shrink_axis_mask": shrink_axis_mask}
    strides = ones_like(begin) if strides is None else strides
    return apply("StridedSlice", input_, begin, end, strides, name=name, **masks)


def reverse(tensor: Any, axis: Any = None, name: str | None = None, dims: Any = None) -> Tensor:
    """Takes a list of axes, or as it once did a bool for each axis."""
    axis = either(axis=axis, dims=dims)
    are_flags = not isinstance(axis, TensorLike) and all(isinstance(item, bool | np.bool_) for item in axis)
    return apply("Reverse" if are_flags and len(axis) else "ReverseV2", tensor, axis, name=name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    seq_dim, batch_dim = either(seq_axis=seq_axis, seq_dim=seq_dim), either(batch_axis=batch_axis, batch_dim=batch_dim)
    return apply("ReverseSequence", input, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim, name=name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    if mode.upper() in ("REFLECT", "SYMMETRIC"):
        return apply("MirrorPad", tensor, paddings, mode=mode.upper(), name=name)
    if mode.upper() != "CONSTANT":
        raise ValueError(f'`mode` must be "CONSTANT", "REFLECT" or "SYMMETRIC", not {mode!r}')
    if isinstance(constant_values, int | float) and constant_values == 0:
        return apply("Pad", tensor, paddings, name=name)
    return apply("PadV2", tensor, paddings, constant_values, name=name)


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = "meshgrid") -> list[Tensor]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"Argument `indexing` must be 'xy' or 'ij', not {indexing!r}")
    with name_scope(name, "meshgrid", args):
        axes = list(range(len(args)))
        if indexing == "xy":
            axes[:2] = axes[1::-1]
        lines = [reshape(x, [-1 if other == axis else 1 for other in sorted(axes)]) for x, axis in zip(args, axes)]
        sizes = [size(lines[axis]) for axis in axes]
        return [broadcast_to(line, sizes) for line in lines]


def repeat(input: Any, repeats: Any, axis: Any = None, name: str | None = None) -> Tensor:
    with name_scope(name, "Repeat", [input, repeats]):
        x, counts = convert_to_tensor(input, name="input"), cast(repeats, dtypes.int32)
        x, axis = (reshape(x, [-1]), 0) if axis is None or x.static_shape == () else (x, axis)
        length = shape(x)[axis]
        if counts.static_shape == ():
            return apply("GatherV2", x, range_(length * counts) // apply("Maximum", counts, 1), axis)
        counts = broadcast_to(counts, [length])
        ends, places = apply("Cumsum", counts, 0), range_(apply("Sum", counts, 0))
        return apply("GatherV2", x, apply("UpperBound", ends[None], places[None])[0], axis)


def space_to_depth(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    return apply("SpaceToDepth", input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    return apply("DepthToSpace", input, block_size=block_size, data_format=data_format, name=name)


def space_to_batch(
    input: Any, paddings: Any, block_size: Any = None, name: str | None = None, block_shape: Any = None
) -> Tensor:
    block = either(block_shape=block_shape, block_size=block_size)
    return apply("SpaceToBatchND", input, [block, block], paddings, name=name)


def batch_to_space(input: Any, crops: Any, block_size: Any, name: str | None = None, block_shape: Any = None) -> Tensor:
    block = either(block_shape=block_shape, block_size=block_size)
    return apply("BatchToSpaceND", input, [block, block], crops, name=name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> Sequence[Tensor]:
    """The paddings that make `input_shape` a multiple of the block, and the crops that take the added part off."""
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        sizes, block = (convert_to_tensor(x, dtypes.int32) for x in (input_shape, block_shape))
        nothing = zeros_like(block)
        before, after = (nothing, nothing) if base_paddings is None else unstack(base_paddings, 2, 1)
        extra = -(sizes + before + after) % block
        return stack([before, after + extra], 1, "paddings"), stack([nothing, extra], 1, "crops")


def matrix_diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    diagonal = convert_to_tensor(diagonal)
    padding = _padding(padding_value, diagonal)
    return apply("MatrixDiagV3", diagonal, k, num_rows, num_cols, padding, align=align, name=name)


def matrix_diag_part(
    input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    input = convert_to_tensor(input)
    return apply("MatrixDiagPartV3", input, k, _padding(padding_value, input), align=align, name=name)


def _padding(value: Any, like: Tensor) -> Any:
    return _element(value, like.dtype) if isinstance(value, int) else value


def matrix_set_diag(
    input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    return apply("MatrixSetDiagV3", input, diagonal, k, align=align, name=name)
