"""Parsing Example and SequenceExample protos. The ops differ only in how they are told the features' keys."""

from collections.abc import Sequence
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.host_functions import DTypes, Shapes, on_each
from tflower.compiler.ops.common.strings.scanning import are_equal, text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.examples.batches import Batch, Features
from tflower.runtime import dtypes

Names: TypeAlias = tuple[str, ...]
Keys: TypeAlias = Value | Sequence[Value] | Names


def _vector(keys: Keys, count: int) -> Value:
    if not isinstance(keys, Value):
        scalars = [text(key) if isinstance(key, str) else core.refine(key, ()) for key in keys]
        keys = core.stack(scalars) if scalars else core.zeros([0], dtypes.string)
    core.agree([core.product(keys.shape)], [count], "There are {} keys or flags for {} features")
    return core.reshape(keys, [count])


def _features(keys: Keys, types: DTypes, are_lists: bool = False) -> Features:
    return Features(_vector(keys, len(types)), types, are_lists)


def _dense(keys: Keys, defaults: Sequence[Value]) -> Features:
    return _features(keys, tuple(default.dtype for default in defaults))


def _are_among(keys: Value, listed: Value) -> Value:
    return core.reduce(are_equal(core.expand_dims(keys, 1), listed), "max", [1])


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
    batch = Batch(serialized, sparse := _features(sparse_keys, sparse_types), dense := _dense(dense_keys, defaults))
    return [*batch.sparse(sparse), *batch.dense(dense, defaults, dense_shapes)]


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
    batch = Batch(serialized, sparse := _features(sparse_keys, sparse_types), dense := _dense(dense_keys, defaults))
    return [*batch.sparse(sparse), *batch.dense(dense, defaults, dense_shapes)]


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
    sparse, dense = _features(sparse_keys, sparse_types), _dense(dense_keys, defaults)
    batch = Batch(serialized, sparse, dense, ragged := _features(ragged_keys, ragged_value_types))
    return [
        *batch.sparse(sparse),
        *batch.dense(dense, defaults, dense_shapes),
        *batch.ragged(ragged, ragged_split_types),
    ]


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
    sparse, dense = _features(sparse_keys, context_sparse_types), _dense(dense_keys, defaults)
    sparse_lists = _features(sparse_list_keys, feature_list_sparse_types, are_lists=True)
    dense_lists = _features(dense_list_keys, feature_list_dense_types, are_lists=True)
    features, shapes = (sparse, dense, sparse_lists, dense_lists), (context_dense_shapes, feature_list_dense_shapes)
    results = _parsed_sequences(serialized, features, shapes, defaults, optional_keys)
    return results[: len(results) - len(dense_list_keys)]  # This op does not give the lists' lengths.


def _parsed_sequences(
    serialized: Value, features: Sequence[Features], shapes: Sequence[Shapes], defaults: list[Value], optional: Value
) -> list[Value]:
    """The context's sparse and dense features, the lists' likewise, and then the lengths of the dense lists."""
    (sparse, dense, sparse_lists, dense_lists), (context_shapes, list_shapes) = features, shapes
    batch = Batch(serialized, sparse, dense, sparse_lists, dense_lists)
    lists = batch.dense_lists(dense_lists, list_shapes, _are_among(dense_lists.keys, optional))
    return [*batch.sparse(sparse), *batch.dense(dense, defaults, context_shapes), *batch.sparse(sparse_lists), *lists]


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
    sparse, dense = _features(context_sparse_keys, context_sparse_types), _dense(context_dense_keys, defaults)
    sparse_lists = _features(feature_list_sparse_keys, feature_list_sparse_types, are_lists=True)
    dense_lists = _features(feature_list_dense_keys, feature_list_dense_types, are_lists=True)
    features, shapes = (sparse, dense, sparse_lists, dense_lists), (context_dense_shapes, feature_list_dense_shapes)
    optional_keys = _vector(feature_list_dense_missing_assumed_empty, len(feature_list_dense_missing_assumed_empty))
    return _parsed_sequences(serialized, features, shapes, defaults, optional_keys)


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
    sparse, dense = _features(sparse_keys, context_sparse_types), _dense(dense_keys, defaults)
    sparse_lists = _features(sparse_list_keys, feature_list_sparse_types, are_lists=True)
    dense_lists = _features(dense_list_keys, feature_list_dense_types, are_lists=True)
    ragged = _features(ragged_keys, context_ragged_value_types)
    ragged_lists = _features(ragged_list_keys, feature_list_ragged_value_types, are_lists=True)
    batch = Batch(serialized, sparse, dense, ragged, sparse_lists, dense_lists, ragged_lists)
    return [
        *batch.sparse(sparse),
        *batch.dense(dense, defaults, context_dense_shapes),
        *batch.ragged(ragged, context_ragged_split_types),
        *batch.sparse(sparse_lists),
        *batch.dense_lists(dense_lists, feature_list_dense_shapes, _vector(may_lack, len(feature_list_dense_types))),
        *batch.ragged(ragged_lists, feature_list_ragged_split_types),
    ]


@op("DecodeJSONExample", "json_examples: string -> binary_examples: string")
def from_json(x: Value) -> Value:
    return on_each("DecodeJSONExample", x)
