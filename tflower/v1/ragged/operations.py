"""What `tf.gather`, `tf.concat`, the reductions and the elementwise functions do with ragged tensors."""

import functools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.composites import VERSIONS
from tflower.v1.framework.graphs import control_dependencies, with_dependencies
from tflower.v1.framework.wrapping import apply, either, known_ints, normalize_axis
from tflower.v1.ops import arrays, indexing
from tflower.v1.ops import reductions as dense
from tflower.v1.ops.arrays import ones_like, pad, reshape, shape, size, transpose
from tflower.v1.ops.debugging import assert_equal
from tflower.v1.ops.elementwise import cast, maximum, range_, truediv
from tflower.v1.ragged.tensors import (
    RaggedTensor,
    as_ragged_or_dense,
    elementwise,
    map_flat_values,
    ragged_range,
    row_count,
    take_rows,
)

_ELEMENTWISE = """Abs Acos Acosh add Asin Asinh AsString Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil
    clip_by_value Cos Cosh DecodeBase64 Digamma DivNoNan Elu EncodeBase64 Equal Erf Erfc Exp Expm1 Floor FloorDiv
    FloorMod Greater GreaterEqual Identity Invert IsFinite IsInf IsNan LeftShift length Less LessEqual Lgamma Log Log1p
    LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual ones_like Pow RealDiv Reciprocal RegexFullMatch
    RegexReplace Relu Relu6 RightShift Rint round_ Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square
    SquaredDifference StopGradient StringLower StringStrip StringToHashBucketFast StringToHashBucketStrong StringUpper
    Sub substr Tan Tanh to_hash_bucket to_number truediv UnicodeScript UnicodeTranscode zeros_like"""
_OPERANDS = ("x", "y", "t", "input", "features", "tensor", "string_tensor")


def _on_each(function: Callable[..., Any], **arguments: Any) -> Any:
    names = [name for name in _OPERANDS if arguments.get(name) is not None]
    return elementwise(lambda *flat: function(**arguments | dict(zip(names, flat))), *map(arguments.get, names))


def _string_join(function: Callable[..., Any], inputs: Sequence[Any], **options: Any) -> Any:
    return elementwise(lambda *flat: function(list(flat), **options), *inputs)


def _selected(function: Callable[..., Any], condition: Any, x: Any, y: Any, name: str | None) -> Any:
    if x is None or y is None:
        raise NotImplementedError("With a ragged condition, tflower's `where` needs `x` and `y`")
    x = as_ragged_or_dense(x, getattr(y, "dtype", None))
    return elementwise(partial(indexing.where_v2, name=name), condition, x, as_ragged_or_dense(y, x.dtype))


def _gathered(function: Any, params: Any, indices: Any, axis: Any = None, batch_dims: int = 0, **hints: Any) -> Any:
    if axis or batch_dims:
        raise NotImplementedError("tflower gathers ragged tensors only along their first axis")
    if isinstance(indices, RaggedTensor):
        return indices.with_flat_values(take_rows(params, indices.flat_values))
    indices = convert_to_tensor(indices)
    return params[indices] if indices.shape.rank == 0 else take_rows(params, indices)


def _looked_up(function: Callable[..., Any], ids: Any, **arguments: Any) -> Any:
    return ids.with_flat_values(function(ids=ids.flat_values, **arguments))


def with_ragged_rank(x: Any, rank: int) -> Any:
    """With at least so many ragged axes."""
    x = as_ragged_or_dense(x)
    if not rank:
        return x
    x = x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)
    return x.with_values(with_ragged_rank(x.values, rank - 1))


def _joined(parts: Sequence[Any], axis: int) -> Any:
    rank = max(getattr(part, "ragged_rank", 0) for part in parts)
    if not rank:
        return arrays.concat(parts, axis)
    parts = [with_ragged_rank(part, rank) for part in parts]
    if axis > 1:
        checked = (
            map_flat_values(lambda _, x: x, *(x.with_values(x.value_rowids()) for x in (parts[0], part)))
            for part in parts
        )
        with control_dependencies([x.values for x in checked]):
            return parts[0].with_values(_joined([part.values for part in parts], axis - 1))
    lengths = [cast(part.row_lengths(), dtypes.int64) for part in parts]
    rows = RaggedTensor.from_row_lengths(_joined([x.values for x in parts], 0), arrays.concat(lengths, 0), None, False)
    if not axis:
        return rows
    table = arrays.stack(lengths)
    order = reshape(transpose(reshape(range_(size(table)), shape(table))), [-1])
    mixed = take_rows(rows, order)
    return RaggedTensor(mixed.values, mixed.row_splits[:: len(parts)])


def _concatenated(function: Any, values: Sequence[Any], axis: Any = None, concat_dim: Any = None, **hints: Any) -> Any:
    parts = list(map(as_ragged_or_dense, values))
    return _joined(parts, normalize_axis(either(axis=axis, concat_dim=concat_dim), len(parts[0].shape)))


def stack(values: Sequence[Any], axis: int = 0, name: str | None = None) -> Any:
    """The values may have different shapes."""
    if axis:
        raise NotImplementedError("tflower stacks ragged tensors only along the first axis")
    parts = list(map(as_ragged_or_dense, values))
    rank = len(parts[0].shape) - 1
    if rank < 0:
        return arrays.stack(parts, name=name)
    joined = _joined([with_ragged_rank(part, rank) for part in parts], 0)
    return RaggedTensor.from_row_lengths(joined, [row_count(part) for part in parts], name, False)


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """Drops elements from the last of the mask's axes, and keeps the axes before it."""
    data, mask = as_ragged_or_dense(data), as_ragged_or_dense(mask)
    if len(mask.shape) == 1:
        checks = [assert_equal(row_count(data), row_count(mask), message="The mask does not fit the data.")]
        return take_rows(data, with_dependencies(checks, indexing.where(mask))[:, 0])
    data, mask = with_ragged_rank(data, 1), with_ragged_rank(mask, 1)
    with control_dependencies([assert_equal(data.row_splits, cast(mask.row_splits, data.row_splits.dtype))]):
        kept = boolean_mask(data.values, mask.values)
    if len(mask.shape) > 2:
        return data.with_values(kept)
    counts = pad(dense.cumsum(cast(mask.values, dtypes.int64)), [[1, 0]])
    return RaggedTensor(kept, indexing.gather(counts, mask.row_splits))


def _places(x: RaggedTensor) -> Any:
    """Each value's place in its row."""
    return ragged_range(x.row_lengths()).values


def _segments(combine: Callable[..., Tensor], x: Any, ids: Tensor, count: Any) -> Any:
    """Combines the rows of each segment, place by place. The result is as long as the longest."""
    if not isinstance(x, RaggedTensor):
        return combine(x, ids, count)
    lengths = maximum(dense.unsorted_segment_max(x.row_lengths(), ids, count), 0)
    splits = pad(dense.cumsum(lengths), [[1, 0]])
    places = indexing.gather(splits, indexing.gather(ids, x.value_rowids())) + _places(x)
    return RaggedTensor(_segments(combine, x.values, places, splits[-1]), splits)


_SEGMENT_OPS = {
    "Sum": dense.unsorted_segment_sum,
    "Prod": dense.unsorted_segment_prod,
    "Min": dense.unsorted_segment_min,
    "Max": dense.unsorted_segment_max,
}


def _along(whole: Callable[..., Tensor], by_segment: Callable[..., Tensor], x: Any, axis: int) -> Any:
    """`whole` reduces an axis of a dense tensor, and `by_segment` its rows by their ids."""
    if not isinstance(x, RaggedTensor):
        return whole(x, axis)
    if axis > 1:
        return x.with_values(_along(whole, by_segment, x.values, axis - 1))
    ids, count = (x.value_rowids(), x.nrows()) if axis else (_places(x), x.bounding_shape(1))
    return _segments(by_segment, x.values, ids, count)


def _along_all(whole: Callable[..., Tensor], by_segment: Callable[..., Tensor], x: RaggedTensor, axis: Any) -> Any:
    if axis is None:
        return whole(reshape(x.flat_values, [-1]), 0)
    axes = sorted({normalize_axis(own, len(x.shape)) for own in known_ints(axis, "The axis")}, reverse=True)
    return functools.reduce(partial(_along, whole, by_segment), axes, x)


def _reduced(kind: str, x: Any, axis: Any) -> Any:
    """The mean of integers is a float, unlike that of a dense tensor."""
    if kind == "Mean":
        return truediv(_reduced("Sum", x, axis), _reduced("Sum", ones_like(x), axis))
    if kind in ("All", "Any"):
        return _reduced("Min" if kind == "All" else "Max", cast(x, dtypes.int32), axis) > 0
    return _along_all(partial(apply, kind), _SEGMENT_OPS[kind], x, axis)


def _axis_among(options: Mapping[str, Any]) -> Any:
    if options["keepdims"] or options["keep_dims"]:
        raise ValueError("keepdims=True is not supported for RaggedTensors.")
    return either(axis=options["axis"], reduction_indices=options["reduction_indices"])


def _reduction(kind: str, function: Any, input_tensor: Any, **options: Any) -> Any:
    return _reduced(kind, input_tensor, _axis_among(options))


def _reduce_join(function: Callable[..., Tensor], inputs: RaggedTensor, separator: str, **options: Any) -> Any:
    by_segment = partial(apply, "UnsortedSegmentJoin", separator=separator)
    return _along_all(partial(function, separator=separator), by_segment, inputs, _axis_among(options))


def stack_dynamic_partitions(data: Any, partitions: Any, num_partitions: Any, name: str | None = None) -> Any:
    """Row `i` has the rows of `data` whose partition is `i`. `partitions` is a vector."""
    with name_scope(name, "RaggedStackDynamicPartitions"):
        data, ids = as_ragged_or_dense(data), arrays.ensure_shape(partitions, [None])
        checks = [assert_equal(row_count(data), row_count(ids), message="The partitions do not fit the data.")]
        order = with_dependencies(checks, indexing.argsort(ids))
        return RaggedTensor.from_value_rowids(take_rows(data, order), indexing.gather(ids, order), num_partitions)


def _expanded(function: Any, input: Any, axis: Any, name: str | None = None, dim: Any = None) -> Any:
    """The new axis is ragged too, unless it lies within the values."""
    if not isinstance(input, RaggedTensor):
        return function(input, axis)
    axis = normalize_axis(known_ints(either(axis=axis, dim=dim), "The axis")[0], len(input.shape) + 1)
    if axis > 1:
        return input.with_values(_expanded(function, input.values, axis - 1))
    count = input.nrows()
    return RaggedTensor.from_row_splits(input, range_(count + 1) if axis else arrays.stack([0 * count, count]))


def _tiled(function: Any, input: Any, multiples: Any, name: str | None = None) -> Any:
    multiples = cast(arrays.ensure_shape(multiples, [len(input.shape)]), dtypes.int64)
    if not isinstance(input, RaggedTensor):
        return function(input, multiples)
    rows = function(range_(input.nrows(dtypes.int64)), multiples[:1])
    pieces = take_rows(input, reshape(function(rows[:, None], [1, multiples[1]]), [-1]))
    values = _tiled(function, pieces.values, pad(multiples[2:], [[1, 0]], constant_values=1))
    lengths = indexing.gather(input.row_lengths(), rows)
    return RaggedTensor.from_row_lengths(values, lengths * cast(multiples[1], lengths.dtype))


VERSIONS.update(expand_dims=_expanded, Tile=_tiled)
VERSIONS.update(dict.fromkeys(_ELEMENTWISE.split(), _on_each))
VERSIONS.update({kind: partial(_reduction, kind) for kind in (*_SEGMENT_OPS, "Mean", "All", "Any")})
VERSIONS.update(gather=_gathered, embedding_lookup=_looked_up, concat=_concatenated)
VERSIONS.update(StringJoin=_string_join, reduce_join=_reduce_join, where=_selected, where_v2=_selected)
VERSIONS["stack"] = lambda function, **arguments: stack(**arguments)
VERSIONS["size"] = lambda function, input, **options: function(input.flat_values, **options)
