"""`tf.sparse`."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler.frontend.graph import (
    Tensor,
    TensorShape,
    build,
    constant_value,
    convert_to_tensor,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.inference import partial_value
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import Assert, with_dependencies
from tflower.v1.framework.indexed_slices import IndexedSlices
from tflower.v1.framework.sparse_tensor import SparseTensor, SparseTensorValue, convert_to_tensor_or_sparse_tensor
from tflower.v1.framework.wrapping import apply, as_list, either
from tflower.v1.ops import arrays, reductions
from tflower.v1.ops.elementwise import cast, range_
from tflower.v1.ops.indexing import gather, gather_nd, where

__all__ = [
    "SparseTensor", "add", "concat", "cross", "cross_hashed", "expand_dims", "eye", "fill_empty_rows", "from_dense",
    "mask", "matmul", "maximum", "merge", "minimum", "placeholder", "reduce_max", "reduce_max_sparse", "reduce_sum",
    "reduce_sum_sparse", "reorder", "reset_shape", "reshape", "retain", "segment_mean", "segment_sqrt_n", "segment_sum",
    "slice", "softmax", "sparse_dense_matmul", "split", "to_dense", "to_indicator", "transpose",
]  # fmt: skip

_DEFAULT_HASH_KEY = 0xDECAFCAFFE
_sparse = SparseTensor.from_value


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A shape that is fully known need not be fed."""
    known = TensorShape(partial_value(shape) if isinstance(shape, Tensor) else shape)

    def part(role: str, dtype: Any, shape: Any) -> Tensor:
        return apply("Placeholder", dtype=dtype, shape=shape, name=name and f"{name}/{role}")

    if known.is_fully_defined() or isinstance(shape, Tensor):
        sizes = convert_to_tensor(known.as_list(), dtypes.int64) if known.is_fully_defined() else shape
        dense_shape = apply("PlaceholderWithDefault", sizes, shape=[known.rank], name=name and f"{name}/shape")
    else:
        dense_shape = part("shape", dtypes.int64, [known.rank])
    result = SparseTensor(part("indices", dtypes.int64, [None, known.rank]), part("values", dtype, [None]), dense_shape)
    result.set_shape(known)
    return result


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    x = _sparse(sp_input)
    default = arrays.zeros([], x.dtype) if default_value is None else default_value
    dense = apply(
        "SparseToDense", x.indices, x.dense_shape, x.values, default, validate_indices=validate_indices, name=name
    )
    dense.set_shape(x.shape)
    return dense


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    with name_scope(name, "dense_to_sparse", [tensor]):
        x = convert_to_tensor(tensor)
        indices = where(apply("NotEqual", x, arrays.zeros([], x.dtype)))
        return SparseTensor(indices, gather_nd(x, indices), arrays.shape(x, out_type=dtypes.int64))


def eye(num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None) -> SparseTensor:
    with name_scope(name, "eye", [num_rows, num_columns]):
        sizes = [cast(size, dtypes.int64) for size in (num_rows, num_rows if num_columns is None else num_columns)]
        steps = range_(apply("Minimum", *sizes))
        return SparseTensor(arrays.stack([steps, steps], 1), arrays.ones_like(steps, dtype), sizes)


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    x = _sparse(sp_input)
    indices, values = raw.SparseReorder(*x.parts, name=name)
    return SparseTensor(indices, values, x.dense_shape)


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    x = _sparse(sp_input)
    indices, dense_shape = raw.SparseReshape(x.indices, x.dense_shape, cast(shape, dtypes.int64), name=name)
    return SparseTensor(indices, x.values, dense_shape)


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    x = _sparse(sp_input)
    with name_scope(name, "expand_dims", x.parts):
        at = convert_to_tensor(-1 if axis is None else axis) % (arrays.size(x.dense_shape) + 1)
        return reshape(x, arrays.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0))


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    x = _sparse(sp_input)
    with name_scope(name, "SparseTranspose", x.parts):
        perm = range_(arrays.size(x.dense_shape))[::-1] if perm is None else perm
        return reorder(SparseTensor(gather(x.indices, perm, axis=1), x.values, gather(x.dense_shape, perm)))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    x, flags = _sparse(sp_input), convert_to_tensor(to_retain, dtypes.bool_)
    x.values.shape.assert_is_compatible_with(flags.shape)
    kept = arrays.reshape(where(flags), [-1])
    return SparseTensor(gather(x.indices, kept), gather(x.values, kept), x.dense_shape)


def mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """The slices without those of these indices."""
    with name_scope(name, "sparse_mask", [a, mask_indices]):
        indices, places = raw.ListDiff(a.indices, mask_indices)
        return IndexedSlices(gather(a.values, places), indices, a.dense_shape)


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """By default to the smallest shape that holds the entries."""
    x = _sparse(sp_input)
    tight = apply("Maximum", reductions.reduce_max(x.indices, 0) + 1, 0)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, tight)
    sizes = cast(new_shape, dtypes.int64)
    sizes.shape.assert_is_compatible_with(x.dense_shape.shape)
    is_enough = reductions.reduce_all(x.dense_shape <= sizes)
    message = "The new shape of a sparse tensor must hold the old one"
    if (known := constant_value(is_enough)) is not None and not known:
        raise ValueError(f"{message}, {x.shape}")
    checks = [] if known else [Assert(is_enough, [message, x.dense_shape, sizes])]
    return SparseTensor(with_dependencies(checks, x.indices), x.values, sizes)


def concat(
    axis: Any = None,
    sp_inputs: Sequence[Any] = (),
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: Any = None,
) -> SparseTensor:
    axis = either(axis=axis, concat_dim=concat_dim)
    indices, values, shapes = zip(*(_sparse(x).parts for x in sp_inputs))
    if expand_nonconcat_dim or expand_nonconcat_dims:
        largest, rank = reductions.reduce_max(arrays.stack(shapes), 0), arrays.size(shapes[0])
        shapes = tuple(where(apply("Equal", range_(rank), axis % rank), own, largest) for own in shapes)
    return SparseTensor(*raw.SparseConcat(indices, values, shapes, concat_dim=axis, name=name))


def split(
    keyword_required: None = None,
    sp_input: Any = None,
    num_split: Any = None,
    axis: Any = None,
    name: str | None = None,
    split_dim: Any = None,
) -> list[SparseTensor]:
    if keyword_required is not None or sp_input is None or num_split is None:
        raise ValueError("sparse_split needs `sp_input`, `num_split` and `axis`, by keyword")
    axis = either(axis=axis, split_dim=split_dim)
    return list(map(SparseTensor, *raw.SparseSplit(axis, *_sparse(sp_input).parts, num_split=num_split, name=name)))


def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    return SparseTensor(*raw.SparseSlice(*_sparse(sp_input).parts, start, size, name=name))


def fill_empty_rows(sp_input: Any, default_value: Any, name: str | None = None) -> tuple[SparseTensor, Tensor]:
    x = _sparse(sp_input)
    indices, values, was_empty, _ = raw.SparseFillEmptyRows(*x.parts, default_value, name=name)
    return SparseTensor(indices, values, x.dense_shape), was_empty


def merge(
    sp_ids: Any, sp_values: Any, vocab_size: Any, name: str | None = None, already_sorted: bool = False
) -> SparseTensor:
    """The values of `sp_ids` replace the last index of `sp_values`. A list of ids, with one of sizes, makes several."""
    ids = [_sparse(x) for x in (sp_ids if type(sp_ids) in (list, tuple) else [sp_ids])]
    x, sizes = _sparse(sp_values), [cast(size, dtypes.int64) for size in as_list(vocab_size)]
    if len(ids) != len(sizes):
        raise ValueError(f"There are {len(ids)} tensors of ids, but {len(sizes)} sizes")
    with name_scope(name, "SparseMerge", [*ids[0].parts, *x.parts]):
        columns = arrays.stack([cast(own.values, dtypes.int64) for own in ids], 1)
        indices = arrays.concat([ids[0].indices[:, :-1], columns], 1)
        merged = SparseTensor(indices, x.values, arrays.concat([ids[0].dense_shape[:-1], sizes], 0))
        return merged if already_sorted else reorder(merged)


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    x = _sparse(sp_input)
    marks = x.with_values(arrays.ones_like(x.values, dtypes.bool_))
    return to_dense(merge(x, marks, vocab_size, already_sorted=True), validate_indices=False, name=name)


def add(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    """Dense if either is."""
    a, b = (a, b) if isinstance(a, SparseTensor | SparseTensorValue) else (b, a)
    a = _sparse(a)
    if not isinstance(b, SparseTensor | SparseTensorValue):
        return apply("SparseTensorDenseAdd", *a.parts, b)
    least = convert_to_tensor(either(threshold=threshold, thresh=thresh) or 0, a.dtype.real_dtype)
    return SparseTensor(*raw.SparseAdd(*a.parts, *_sparse(b).parts, least))


def _extreme(op_type: str) -> Callable[..., SparseTensor]:
    def combine(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
        a = _sparse(sp_a)
        indices, values = build(op_type, *a.parts, *_sparse(sp_b).parts, name=name)
        return SparseTensor(indices, values, a.dense_shape)

    return combine


maximum, minimum = _extreme("SparseSparseMaximum"), _extreme("SparseSparseMinimum")


def _reduction(op_type: str) -> Callable[..., Any]:
    def reduce(
        sp_input: Any, axis: Any = None, keepdims: Any = None, reduction_axes: Any = None, keep_dims: Any = None
    ) -> Any:
        x, axis = _sparse(sp_input), either(axis=axis, reduction_axes=reduction_axes)
        axes = range_(arrays.size(x.dense_shape)) if axis is None else axis
        result = build(op_type, *x.parts, axes, keep_dims=either(keepdims=keepdims, keep_dims=keep_dims))
        return result if isinstance(result, Tensor) else SparseTensor(*result)

    return reduce


reduce_sum, reduce_sum_sparse = _reduction("SparseReduceSum"), _reduction("SparseReduceSumSparse")
reduce_max, reduce_max_sparse = _reduction("SparseReduceMax"), _reduction("SparseReduceMaxSparse")


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    x = _sparse(sp_input)
    return x.with_values(apply("SparseSoftmax", *x.parts, name=name))


def matmul(sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None) -> Tensor:
    """Either operand may be the sparse one."""
    if isinstance(b, SparseTensor | SparseTensorValue):
        return arrays.transpose(matmul(b, sp_a, not adjoint_b, not adjoint_a, name), conjugate=True)
    return apply(
        "SparseTensorDenseMatMul", *_sparse(sp_a).parts, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b, name=name
    )


sparse_dense_matmul = matmul


def _crossed(inputs: Sequence[Any]) -> list[Any]:
    """The indices, values and shapes of the sparse inputs, and the dense ones. Numbers are crossed as int64."""

    def widened(x: Tensor) -> Any:
        return x if x.dtype.base_dtype is dtypes.string else cast(x, dtypes.int64)

    tensors = [convert_to_tensor_or_sparse_tensor(x) for x in inputs]
    sparse, dense = [x for x in tensors if isinstance(x, SparseTensor)], [x for x in tensors if isinstance(x, Tensor)]
    values = [widened(x.values) for x in sparse]
    return [[x.indices for x in sparse], values, [x.dense_shape for x in sparse], [widened(x) for x in dense]]


def cross(inputs: Sequence[Any], name: str | None = None, separator: Any = None) -> SparseTensor:
    """For each row, every way to take one feature from each input, joined as a string."""
    return SparseTensor(*raw.SparseCrossV2(*_crossed(inputs), "_X_" if separator is None else separator, name=name))


def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    hashing = {"hashed_output": True, "num_buckets": num_buckets, "hash_key": hash_key or _DEFAULT_HASH_KEY}
    types = dict.fromkeys(("out_type", "internal_type"), dtypes.int64)
    return SparseTensor(*raw.SparseCross(*_crossed(inputs), name=name, **hashing, **types))


def _segments(op_type: str) -> Callable[..., Tensor]:
    def combine(
        data: Any,
        indices: Any,
        segment_ids: Any,
        name: str | None = None,
        num_segments: Any = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        if sparse_gradient:
            raise NotImplementedError("`sparse_gradient` is missing: gather the rows, and use `tf.math.segment_sum`")
        if num_segments is None:
            return apply(op_type, data, indices, segment_ids, name=name)
        return apply(f"{op_type}WithNumSegments", data, indices, segment_ids, num_segments, name=name)

    return combine


segment_sum, segment_mean, segment_sqrt_n = map(
    _segments, ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
)
