"""A ragged tensor: values, which may themselves be ragged, and the places at which they split into rows."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework import nest
from tflower.v1.framework.composites import Composite, Dispatching
from tflower.v1.framework.graphs import Assert, control_dependencies, with_dependencies
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.specs import TensorSpec
from tflower.v1.framework.wrapping import apply, either, known_rank, normalize_axis, sizes_of
from tflower.v1.ops.arrays import (
    broadcast_to,
    concat,
    ensure_shape,
    fill,
    identity,
    ones_like,
    pad,
    reshape,
    shape,
    size,
    unstack,
    zeros,
)
from tflower.v1.ops.elementwise import cast, clip_by_value, equal, maximum, minimum, not_equal, range_, subtract
from tflower.v1.ops.indexing import boolean_mask, gather, searchsorted, sequence_mask, where_v2
from tflower.v1.ops.reductions import cumsum, reduce_all, reduce_any, reduce_max, unsorted_segment_sum


@dataclass(eq=False, repr=False)
class RaggedTensorValue:
    """What a RaggedTensor is fed, and fetched, as."""

    values: Any
    row_splits: Any

    @property
    def _is_nested(self) -> bool:
        return isinstance(self.values, RaggedTensorValue)

    @property
    def flat_values(self) -> Any:
        return self.values.flat_values if self._is_nested else self.values

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return self.row_splits, *(self.values.nested_row_splits if self._is_nested else ())

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        return len(self.row_splits) - 1, None, *self.values.shape[1:]

    def to_list(self) -> list[Any]:
        items = self.values.to_list() if self._is_nested else self.values.tolist()
        return [items[start:end] for start, end in itertools.pairwise(self.row_splits)]

    def __repr__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"


def as_ragged_or_dense(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, RaggedTensorValue):
        return RaggedTensor(as_ragged_or_dense(value.values, dtype), _partition(value.row_splits))
    return value if isinstance(value, RaggedTensor) else convert_to_tensor(value, preferred_dtype=dtype)


def row_count(x: Any, dtype: Any = dtypes.int64) -> Any:
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else shape(x, out_type=dtype)[0]


def _partition(value: Any) -> Any:
    tensor = convert_to_tensor(value, preferred_dtype=dtypes.int64)
    if tensor.dtype.base_dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"Rows are described by int32 or int64, not {tensor.dtype.name}")
    return tensor if tensor.shape.rank == 1 else ensure_shape(tensor, [None])


def _splits_of(lengths: Tensor) -> Any:
    return pad(cumsum(lengths), [[1, 0]])


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Any:
    splits = _partition(splits)
    ids = searchsorted(splits[1:], range_(splits[-1]), "right", out_type or splits.dtype.base_dtype)
    return identity(ids, name)


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Any:
    ids = _partition(segment_ids)
    count = maximum(reduce_max(ids), -1) + 1 if num_segments is None else num_segments
    return cast(_splits_of(unsorted_segment_sum(ones_like(ids), ids, count)), out_type or ids.dtype, name)


def ragged_range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = [convert_to_tensor(x, preferred_dtype=dtype) for x in given]
    dtype = dtype or max((x.dtype.base_dtype for x in bounds), key=lambda dtype: (dtype.is_floating, dtype.size))
    splits, values = raw.RaggedRange(*(cast(x, dtype) for x in bounds), Tsplits=row_splits_dtype, name=name)
    return RaggedTensor(values, splits)


def take_rows(x: Any, indices: Tensor) -> Any:
    """Of a ragged or a dense tensor. The indices have at least one axis."""
    if not isinstance(x, RaggedTensor):
        return gather(x, indices)
    rank = x.ragged_rank + known_rank(indices, "Gathering ragged rows") - 1
    splits, values = raw.RaggedGather(x.nested_row_splits, x.flat_values, indices, OUTPUT_RAGGED_RANK=rank)
    return RaggedTensor.from_nested_row_splits(values, splits, validate=False)


def map_flat_values(op: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """`op` is given the flat values of each ragged tensor among the arguments. All must have the same rows."""
    found = [x for x in nest.flatten((args, keywords)) if isinstance(x, RaggedTensor)]
    if not found:
        return op(*args, **keywords)
    first, *others = found
    if any(other.ragged_rank != first.ragged_rank for other in others):
        raise ValueError(f"The ragged tensors have different ragged ranks: {[x.ragged_rank for x in found]}")
    pairs = [pair for other in others for pair in zip(first.nested_row_splits, other.nested_row_splits)]
    checks = [Assert(_are_equal(a, b), ["The ragged tensors have different rows."]) for a, b in pairs if a is not b]
    args, keywords = nest.map_structure(lambda x: x.flat_values if isinstance(x, RaggedTensor) else x, (args, keywords))
    with control_dependencies(checks):
        return first.with_flat_values(op(*args, **keywords))


def _are_equal(a: Tensor, b: Tensor) -> Any:
    common = minimum(size(a), size(b))
    return equal(size(a), size(b)) & reduce_all(equal(a[:common], cast(b[:common], a.dtype)))


def elementwise(op: Callable[..., Any], *operands: Any) -> RaggedTensor:
    """A dense operand broadcasts: along each ragged axis its size must be one."""
    ragged: RaggedTensor = next(x for x in operands if isinstance(x, RaggedTensor))
    inner = known_rank(ragged.flat_values, "Broadcasting") - 1

    def spread(x: Any) -> Any:
        x = as_ragged_or_dense(x, ragged.dtype)
        if isinstance(x, RaggedTensor) or (rank := known_rank(x, "Broadcasting")) <= inner:
            return x
        sizes = [1] * (len(ragged.shape) - rank) + sizes_of(x)
        if rank > len(ragged.shape) or sizes[1 : ragged.ragged_rank + 1] != [1] * ragged.ragged_rank:
            raise NotImplementedError(f"tflower cannot broadcast the shape {x.shape} with the ragged {ragged.shape}")
        rest = sizes[ragged.ragged_rank + 1 :]
        rows = broadcast_to(reshape(x, [sizes[0], *rest]), [ragged.nrows(dtypes.int32), *rest])
        return ragged.with_flat_values(functools.reduce(gather, ragged.nested_value_rowids(), rows))

    result: RaggedTensor = map_flat_values(op, *map(spread, operands))
    return result


class RaggedTensor(Composite, Dispatching):
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. Make one with a `from_` method."""

    __array_ufunc__ = None
    values: Any

    def __init__(self, values: Any, row_splits: Tensor) -> None:
        values.shape.with_rank_at_least(1)
        self.values = values
        self.row_splits: Tensor = cast(row_splits, values.row_splits.dtype) if self._is_nested else row_splits

    @classmethod
    def from_row_splits(cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True) -> Self:
        values, splits = as_ragged_or_dense(values), _partition(row_splits)
        if validate:
            is_whole = equal(splits[0], 0) & equal(splits[-1], row_count(values, splits.dtype.base_dtype))
            message = "The rows of a ragged tensor must be in order, and cover its values. They split at"
            splits = with_dependencies(
                [Assert(is_whole & reduce_all(splits[1:] >= splits[:-1]), [message, splits])], splits
            )
        return cls(values, splits)

    @classmethod
    def from_row_lengths(cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True) -> Self:
        return cls.from_row_splits(values, _splits_of(_partition(row_lengths)), name, validate)

    @classmethod
    def from_row_starts(cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True) -> Self:
        values, starts = as_ragged_or_dense(values), _partition(row_starts)
        return cls.from_row_splits(values, concat([starts, [row_count(values, starts.dtype)]], 0), name, validate)

    @classmethod
    def from_row_limits(cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True) -> Self:
        return cls.from_row_splits(values, pad(_partition(row_limits), [[1, 0]]), name, validate)

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: Any = None, name: str | None = None, validate: bool = True
    ) -> Self:
        ids = _partition(value_rowids)
        if validate:
            ids = with_dependencies([Assert(reduce_all(ids[1:] >= ids[:-1]), ["The row ids must be sorted."])], ids)
        return cls.from_row_splits(values, segment_ids_to_row_splits(ids, nrows), name, validate)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        return functools.reduce(partial(cls.from_row_splits, validate=validate), nested_row_splits[::-1], flat_values)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        return functools.reduce(partial(cls.from_row_lengths, validate=validate), nested_row_lengths[::-1], flat_values)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Sequence[Any],
        nested_nrows: Sequence[Any] | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        for ids, count in zip(reversed(nested_value_rowids), reversed(counts), strict=True):
            flat_values = cls.from_value_rowids(flat_values, ids, count, name, validate)
        return flat_values

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Self:
        """`lengths` cuts the rows short, or else `padding` is dropped from their ends."""
        either(lengths=lengths, padding=padding)
        x = convert_to_tensor(tensor)
        rows, columns, *rest = sizes_of(x, "from_tensor")
        if ragged_rank > 1:
            inner = cls.from_tensor(reshape(x, [rows * columns, *rest]), lengths, padding, ragged_rank - 1)
            return cls(inner, cast(range_(rows + 1) * columns, row_splits_dtype))
        if padding is not None:
            is_real = reduce_any(not_equal(x, padding), range_(2, len(x.shape)))
            lengths = reduce_max(cast(is_real, dtypes.int32) * range_(1, columns + 1), 1)
        lengths = fill([rows], columns) if lengths is None else clip_by_value(cast(lengths, dtypes.int32), 0, columns)
        return cls(boolean_mask(x, sequence_mask(lengths, columns)), _splits_of(cast(lengths, row_splits_dtype)))

    @classmethod
    def from_sparse(cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64) -> Self:
        """Of a matrix whose rows have no gaps."""
        sparse = SparseTensor.from_value(st_input)
        rows, columns = unstack(ensure_shape(sparse.indices, [None, 2]), axis=1)
        splits = segment_ids_to_row_splits(rows, sparse.dense_shape[0])
        is_packed = reduce_all(equal(gather(splits, rows) + columns, range_(splits[-1])))
        splits = with_dependencies([Assert(is_packed, ["The SparseTensor is not right-ragged."])], splits)
        return cls(sparse.values, cast(splits, row_splits_dtype))

    # Its parts

    @property
    def _is_nested(self) -> bool:
        return isinstance(self.values, RaggedTensor)

    @property
    def _levels(self) -> list[RaggedTensor]:
        return [self, *(self.values._levels if self._is_nested else ())]

    @property
    def flat_values(self) -> Any:
        return self._levels[-1].values

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(level.row_splits for level in self._levels)

    @property
    def ragged_rank(self) -> int:
        return len(self._levels)

    @property
    def shape(self) -> TensorShape:
        return TensorShape([self.row_splits.shape[0] - 1, None]).concatenate(self.values.shape[1:])

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self.flat_values, *self.nested_row_splits

    def with_parts(self, *parts: Any) -> Any:
        return functools.reduce(RaggedTensor, parts[:0:-1], parts[0])

    def value_of(self, *parts: Any) -> Any:
        return functools.reduce(RaggedTensorValue, parts[:0:-1], parts[0])

    def parts_of(self, value: Any) -> list[Any]:
        if not isinstance(value, RaggedTensorValue):
            raise TypeError(
                f"A RaggedTensor is fed a RaggedTensorValue, as from tf.ragged.constant_value, not {value!r}"
            )
        return [value.flat_values, *value.nested_row_splits]

    @property
    def type_spec(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    def with_values(self, new_values: Any) -> Self:
        return type(self)(as_ragged_or_dense(new_values), self.row_splits)

    def with_flat_values(self, new_values: Any) -> Self:
        return self.with_values(self.values.with_flat_values(new_values) if self._is_nested else new_values)

    def with_row_splits_dtype(self, dtype: Any) -> Any:
        return self.with_parts(self.flat_values, *(_partition(cast(x, dtype)) for x in self.nested_row_splits))

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """One axis in place of these two and those between them."""
        first, last = (normalize_axis(axis, len(self.shape)) for axis in (outer_axis, inner_axis))
        if first > last:
            raise ValueError(f"The outer axis {outer_axis} must not come after the inner axis {inner_axis}")
        return functools.reduce(_merged_with_next, [first] * (last - first), self)

    def __repr__(self) -> str:
        return f"tf.RaggedTensor(values={self.values!r}, row_splits={self.row_splits!r})"

    # Its rows

    def nrows(self, out_type: Any = None, name: str | None = None) -> Any:
        return subtract(size(self.row_splits, out_type=out_type or self.row_splits.dtype), 1, name)

    def row_starts(self, name: str | None = None) -> Any:
        return self.row_splits[:-1]

    def row_limits(self, name: str | None = None) -> Any:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        if (axis := normalize_axis(axis, len(self.shape))) < 2:
            return self.row_limits() - self.row_starts() if axis else self.nrows()
        if self._is_nested:
            return self.with_values(self.values.row_lengths(axis - 1))
        sizes = shape(self.values, out_type=self.row_splits.dtype)
        return self.with_values(fill(sizes[: axis - 1], sizes[axis - 1]))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(level.row_lengths() for level in self._levels)

    def value_rowids(self, name: str | None = None) -> Any:
        return row_splits_to_segment_ids(self.row_splits, name)

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(level.value_rowids() for level in self._levels)

    def bounding_shape(self, axis: Any = None, name: str | None = None, out_type: Any = None) -> Any:
        longest = [maximum(reduce_max(lengths), 0) for lengths in self.nested_row_lengths()]
        inner = shape(self.flat_values, out_type=self.row_splits.dtype)[1:]
        sizes = cast(concat([[self.nrows(), *longest], inner], 0), out_type or self.row_splits.dtype)
        return sizes if axis is None else gather(sizes, axis)

    def to_tensor(self, default_value: Any = None, name: str | None = None, shape: Any = None) -> Tensor:
        default = zeros([], self.dtype) if default_value is None else convert_to_tensor(default_value, self.dtype)
        if isinstance(shape, list | tuple | TensorShape):
            shape = [
                -1 if size is None else size for size in (shape.as_list() if isinstance(shape, TensorShape) else shape)
            ]
        operands = -1 if shape is None else shape, self.flat_values, default, self.nested_row_splits
        return apply(
            "RaggedTensorToTensor", *operands, row_partition_types=["ROW_SPLITS"] * self.ragged_rank, name=name
        )

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        return SparseTensor(*raw.RaggedTensorToSparse(self.nested_row_splits, self.flat_values, name=name))

    def __getitem__(self, key: Any) -> Any:
        """Rows are indexed or sliced; within all rows, a ragged axis can only be sliced."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if any(own is None for own in keys):
            raise NotImplementedError("tflower cannot add an axis to a ragged tensor by indexing")
        for at in (at for at, own in enumerate(tuple(keys)) if own is ...):
            keys[at : at + 1] = [slice(None)] * (len(self.shape) - len(keys) + 1)
        first, *rest = keys
        if not isinstance(first, slice):
            row = self.values[self.row_starts()[first] : self.row_limits()[first]]
            return row[tuple(rest)] if rest else row
        rows = self if first == slice(None) else take_rows(self, range_(self.nrows())[first])
        if not rest:
            return rows
        if not isinstance(rest[0], slice):
            raise ValueError("Cannot index into an inner ragged dimension.")
        rows = rows if rest[0] == slice(None) else rows._within_rows(rest[0])
        return rows.with_values(rows.values[(slice(None), *rest[1:])]) if rest[1:] else rows

    def _within_rows(self, part: slice) -> RaggedTensor:
        lengths, dtype = self.row_lengths(), self.row_splits.dtype
        step = cast(1 if part.step is None else part.step, dtype)
        backwards = cast(step < 0, dtype)
        low, high = -backwards, lengths - backwards

        def place(given: Any, forwards: Tensor, otherwise: Tensor) -> Any:
            if given is None:
                return self.row_starts() + where_v2(step > 0, forwards, otherwise)
            index = cast(given, dtype)
            return self.row_starts() + maximum(minimum(where_v2(index < 0, index + lengths, index), high), low)

        chosen = ragged_range(place(part.start, low, high), place(part.stop, high, low), step, row_splits_dtype=dtype)
        return chosen.with_values(take_rows(self.values, chosen.values))


def _merged_with_next(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        sizes = sizes_of(x, "merge_dims")
        return reshape(x, [*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :]])
    if axis != 1:
        return x.with_values(_merged_with_next(x.values, axis - 1)) if axis else x.values
    if isinstance(x.values, RaggedTensor):
        return RaggedTensor(x.values.values, gather(x.values.row_splits, x.row_splits))
    return RaggedTensor(_merged_with_next(x.values, 0), x.row_splits * shape(x.values, out_type=x.row_splits.dtype)[1])


def _operator(name: str) -> Callable[..., RaggedTensor]:
    return lambda *operands: elementwise(getattr(Tensor, name), *operands)


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), "neg", "abs", "invert", "lt", "le", "gt", "ge"):
    setattr(RaggedTensor, f"__{_name}__", _operator(f"__{_name}__"))


class RaggedTensorSpec(TensorSpec):
    """In a dataset, a ragged tensor is one variant."""

    value_type = RaggedTensor

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        super().__init__(shape, dtype)
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        self.row_splits_dtype = dtypes.as_dtype(row_splits_dtype)

    @property
    def carrier(self) -> tuple[DType, TensorShape]:
        return dtypes.variant, TensorShape(None)

    def pack(self, value: Any, is_sliced: bool = False) -> Tensor:
        values, *nested = value.parts if isinstance(value, RaggedTensor) else [value]
        return apply("RaggedTensorToVariant", nested, values, batched_input=is_sliced)

    def unpack(self, tensor: Tensor) -> Any:
        attrs = {"output_ragged_rank": self.ragged_rank, "Tvalues": self.dtype, "Tsplits": self.row_splits_dtype}
        nested, values = raw.RaggedTensorFromVariant(tensor, input_ragged_rank=-1, **attrs)
        for splits in nested:
            splits.set_shape([None])
        values.set_shape(TensorShape([None]).concatenate(self.shape[self.ragged_rank + 1 :]))
        return functools.reduce(RaggedTensor, nested[::-1], values)

    def _with_axes(self, shape: Any, added: int) -> Self:
        return type(self)(shape, self.dtype, self.ragged_rank + added, self.row_splits_dtype)

    def with_shape(self, shape: Any) -> Self:
        return self._with_axes(shape, 0)

    def batched(self, size: int | None) -> Self:
        return self._with_axes(TensorShape([size, None]).concatenate(self.shape[1:]), 1)

    def sliced(self) -> Self:
        return self._with_axes(self.shape[1:], -1)
