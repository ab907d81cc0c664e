"""Parsing Example and SequenceExample protos. The ops differ only in how they are told the features' keys."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.common.host_functions import DTypes, Shapes
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.strings import on_each, sparse_result, text
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr

Names: TypeAlias = tuple[str, ...]
Keys: TypeAlias = Value | Sequence[Value] | Names
_SPLITS = Type(dtypes.int64, (None,))


def _keys(keys: Keys, count: int) -> list[Value]:
    """A scalar for each feature."""
    if isinstance(keys, Value):
        core.agree([core.product(keys.shape)], [count], "There are {} keys or flags for {} features")
        return [core.pick(core.reshape(keys, [count]), i) for i in range(count)]
    core.require(len(keys) == count, "There are {} keys for {} features", len(keys), count)
    return [text(key) if isinstance(key, str) else core.refine(key, ()) for key in keys]


def _by_output(features: Iterable[Sequence[Value]]) -> list[Value]:
    """The ops give every feature's first output, then every feature's second."""
    return [value for outputs in zip(*features) for value in outputs]


def _sizes(shape: ShapeAttr, may_vary: bool) -> tuple[int, ...]:
    dims = shape.dims
    core.require(
        dims is not None and None not in (dims[1:] if may_vary else dims), "A dense feature's shape must be known"
    )
    return tuple(-1 if size is None else size for size in dims or ())


def _checked(dtype: DType) -> DType:
    core.require(dtype in (dtypes.float32, dtypes.int64, dtypes.string), "No feature holds {}", dtype.name)
    return dtype


class _Batch:
    """Examples that the host has parsed. Each method gives the outputs for the features of one kind."""

    def __init__(self, serialized: Value) -> None:
        core.require(serialized.rank <= 1, "serialized must be a scalar or a vector, not {}", serialized.shape)
        self.serialized, self.shape = serialized, serialized.shape
        (self.parsed,) = core.host_call("ParseExamples", [serialized], [Type(dtypes.resource, ())])

    def sparse(self, keys: Keys, types: DTypes, of_lists: bool = False) -> list[Value]:
        name, rank = "SparseFeatureList" if of_lists else "SparseFeature", len(self.shape) + 1 + of_lists
        features = zip(_keys(keys, len(types)), map(_checked, types))
        return _by_output(sparse_result(name, [self.parsed, key], dtype, rank, dtype=dtype) for key, dtype in features)

    def dense(self, keys: Keys, defaults: list[Value], shapes: Shapes) -> list[Value]:
        core.require(len(shapes) == len(defaults), "There are {} shapes for {} features", len(shapes), len(defaults))
        if not (names := _keys(keys, len(defaults))):
            return []
        held, sizes = (
            tuple(_checked(x.dtype) for x in defaults),
            tuple(_sizes(shape, may_vary=True) for shape in shapes),
        )
        types = [Type(dtype, (*self.shape, *(shape.dims or ()))) for dtype, shape in zip(held, shapes)]
        operands = [self.serialized, core.stack(names), *defaults]
        return core.host_call("DenseFeatures", operands, types, held=held, shapes=sizes)

    def ragged(self, keys: Keys, types: DTypes, split_types: DTypes, of_lists: bool = False) -> list[Value]:
        name, features = "RaggedFeatureList" if of_lists else "RaggedFeature", []
        for key, dtype, split_type in zip(_keys(keys, len(types)), map(_checked, types), split_types):
            results = [Type(dtype, (None,)), *[_SPLITS] * (1 + of_lists)]
            values, *splits = core.host_call(name, [self.parsed, key], results, dtype=dtype)
            features.append([values, *(core.convert(split, split_type) for split in splits)])
        return _by_output(features)

    def dense_lists(self, keys: Keys, types: DTypes, shapes: Shapes, may_lack: Sequence[Value]) -> list[Value]:
        """The features, then their lengths."""
        features = []
        for key, dtype, shape, flag in zip(_keys(keys, len(types)), map(_checked, types), shapes, may_lack):
            sizes, operands = _sizes(shape, may_vary=False), [self.parsed, key, flag]
            results = [Type(dtype, (*self.shape, None, *sizes)), Type(dtypes.int64, self.shape)]
            features.append(core.host_call("DenseFeatureList", operands, results, dtype=dtype, shape=sizes))
        return _by_output(features)


def _sparse_outputs(prefix: str, count: str) -> str:
    name = f"{prefix}sparse"
    return f"{name}_indices: {count} * int64, {name}_values: *{name}_types, {name}_shapes: {count} * int64"


@op(
    "ParseExample",
    "serialized: string, names: string, sparse_keys: Nsparse * string, dense_keys: Ndense * string, "
    f"dense_defaults: *Tdense -> {_sparse_outputs('', 'Nsparse')}, dense_values: *Tdense",
    ranks=(1,),
)
def parse_example(
    serialized: Value,
    names: Value,
    sparse_keys: Keys,
    dense_keys: Keys,
    defaults: list[Value],
    *,
    sparse_types: DTypes,
    dense_shapes: Shapes,
) -> list[Value]:
    batch = _Batch(serialized)
    return [*batch.sparse(sparse_keys, sparse_types), *batch.dense(dense_keys, defaults, dense_shapes)]


@op(
    "ParseSingleExample",
    f"serialized: string, dense_defaults: *Tdense -> {_sparse_outputs('', 'num_sparse')}, dense_values: *Tdense",
    ranks=(0,),
)
def parse_single_example(
    serialized: Value,
    defaults: list[Value],
    *,
    sparse_keys: Names,
    dense_keys: Names,
    sparse_types: DTypes,
    dense_shapes: Shapes,
) -> list[Value]:
    batch = _Batch(serialized)
    return [*batch.sparse(sparse_keys, sparse_types), *batch.dense(dense_keys, defaults, dense_shapes)]


@op(
    "ParseExampleV2",
    "serialized: string, names: string, sparse_keys: string, dense_keys: string, ragged_keys: string, "
    f"dense_defaults: *Tdense -> {_sparse_outputs('', 'num_sparse')}, dense_values: *Tdense, "
    "ragged_values: *ragged_value_types, ragged_row_splits: *ragged_split_types",
)
def parse_example_with_ragged(
    serialized: Value,
    names: Value,
    sparse_keys: Value,
    dense_keys: Value,
    ragged_keys: Value,
    defaults: list[Value],
    *,
    sparse_types: DTypes,
    dense_shapes: Shapes,
    ragged_value_types: DTypes,
    ragged_split_types: DTypes,
) -> list[Value]:
    batch = _Batch(serialized)
    ragged = batch.ragged(ragged_keys, ragged_value_types, ragged_split_types)
    return [*batch.sparse(sparse_keys, sparse_types), *batch.dense(dense_keys, defaults, dense_shapes), *ragged]


_CONTEXT = f"{_sparse_outputs('context_', 'Ncontext_sparse')}, context_dense_values: *Tcontext_dense"
_LISTS = _sparse_outputs("feature_list_", "Nfeature_list_sparse")
_LISTS += ", feature_list_dense_values: *feature_list_dense_types"
_LENGTHS = "feature_list_dense_lengths: Nfeature_list_dense * int64"
_COUNTS = {"Ncontext_sparse": 0, "Nfeature_list_sparse": 0, "Nfeature_list_dense": 0}


@op(
    "ParseSingleSequenceExample",
    "serialized: string, feature_list_dense_missing_assumed_empty: string, "
    "context_sparse_keys: Ncontext_sparse * string, context_dense_keys: Ncontext_dense * string, "
    "feature_list_sparse_keys: Nfeature_list_sparse * string, feature_list_dense_keys: Nfeature_list_dense * string, "
    f"context_dense_defaults: *Tcontext_dense, debug_name: string -> {_CONTEXT}, {_LISTS}",
    ranks=(0, 1),
    defaults={**_COUNTS, "Ncontext_dense": 0, "Tcontext_dense": ()},
)
def parse_single_sequence(
    serialized: Value,
    optional_keys: Value,
    sparse_keys: list[Value],
    dense_keys: list[Value],
    sparse_list_keys: list[Value],
    dense_list_keys: list[Value],
    defaults: list[Value],
    name: Value,
    *,
    context_sparse_types: DTypes = (),
    context_dense_shapes: Shapes = (),
    feature_list_sparse_types: DTypes = (),
    feature_list_dense_types: DTypes = (),
    feature_list_dense_shapes: Shapes = (),
) -> list[Value]:
    def is_optional(key: Value) -> Value:
        operands = core.broadcast_all(optional_keys, core.refine(key, ()))
        return core.reduce(on_each("StringEqual", *operands, gives=dtypes.bool_), "max")

    batch, may_lack = _Batch(serialized), list(map(is_optional, dense_list_keys))
    lists = batch.dense_lists(dense_list_keys, feature_list_dense_types, feature_list_dense_shapes, may_lack)
    return [
        *batch.sparse(sparse_keys, context_sparse_types),
        *batch.dense(dense_keys, defaults, context_dense_shapes),
        *batch.sparse(sparse_list_keys, feature_list_sparse_types, of_lists=True),
        *lists[: len(dense_list_keys)],
    ]


@op(
    "ParseSequenceExample",
    f"serialized: string, debug_name: string, context_dense_defaults: *Tcontext_dense -> "
    f"{_CONTEXT}, {_LISTS}, {_LENGTHS}",
    ranks=(1,),
    defaults=_COUNTS,
)
def parse_sequences(
    serialized: Value,
    names: Value,
    defaults: list[Value],
    *,
    feature_list_dense_missing_assumed_empty: Names,
    context_sparse_keys: Names,
    context_dense_keys: Names,
    feature_list_sparse_keys: Names,
    feature_list_dense_keys: Names,
    context_sparse_types: DTypes = (),
    context_dense_shapes: Shapes = (),
    feature_list_sparse_types: DTypes = (),
    feature_list_dense_types: DTypes = (),
    feature_list_dense_shapes: Shapes = (),
) -> list[Value]:
    batch = _Batch(serialized)
    may_lack = [core.constant(key in feature_list_dense_missing_assumed_empty) for key in feature_list_dense_keys]
    return [
        *batch.sparse(context_sparse_keys, context_sparse_types),
        *batch.dense(context_dense_keys, defaults, context_dense_shapes),
        *batch.sparse(feature_list_sparse_keys, feature_list_sparse_types, of_lists=True),
        *batch.dense_lists(feature_list_dense_keys, feature_list_dense_types, feature_list_dense_shapes, may_lack),
    ]


@op(
    "ParseSequenceExampleV2",
    "serialized: string, debug_name: string, context_sparse_keys: string, context_dense_keys: string, "
    "context_ragged_keys: string, feature_list_sparse_keys: string, feature_list_dense_keys: string, "
    "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
    f"context_dense_defaults: *Tcontext_dense -> {_CONTEXT}, context_ragged_values: *context_ragged_value_types, "
    f"context_ragged_row_splits: *context_ragged_split_types, {_LISTS}, {_LENGTHS}, "
    "feature_list_ragged_values: *feature_list_ragged_value_types, "
    "feature_list_ragged_outer_splits: *feature_list_ragged_split_types, "
    "feature_list_ragged_inner_splits: *feature_list_ragged_split_types",
    defaults=_COUNTS,
)
def parse_sequences_with_ragged(
    serialized: Value,
    names: Value,
    sparse_keys: Value,
    dense_keys: Value,
    ragged_keys: Value,
    sparse_list_keys: Value,
    dense_list_keys: Value,
    ragged_list_keys: Value,
    may_lack: Value,
    defaults: list[Value],
    *,
    context_sparse_types: DTypes = (),
    context_dense_shapes: Shapes = (),
    context_ragged_value_types: DTypes = (),
    context_ragged_split_types: DTypes = (),
    feature_list_sparse_types: DTypes = (),
    feature_list_dense_types: DTypes = (),
    feature_list_dense_shapes: Shapes = (),
    feature_list_ragged_value_types: DTypes = (),
    feature_list_ragged_split_types: DTypes = (),
) -> list[Value]:
    batch, flags = _Batch(serialized), _keys(may_lack, len(feature_list_dense_types))
    return [
        *batch.sparse(sparse_keys, context_sparse_types),
        *batch.dense(dense_keys, defaults, context_dense_shapes),
        *batch.ragged(ragged_keys, context_ragged_value_types, context_ragged_split_types),
        *batch.sparse(sparse_list_keys, feature_list_sparse_types, of_lists=True),
        *batch.dense_lists(dense_list_keys, feature_list_dense_types, feature_list_dense_shapes, flags),
        *batch.ragged(
            ragged_list_keys, feature_list_ragged_value_types, feature_list_ragged_split_types, of_lists=True
        ),
    ]


@op("DecodeJSONExample", "json_examples: string -> binary_examples: string")
def from_json(x: Value) -> Value:
    return on_each("DecodeJSONExample", x)
