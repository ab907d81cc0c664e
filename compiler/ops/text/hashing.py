"""Hashes of strings, and crosses of features."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.strings import on_each, sparse_result, text
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_CROSSED = "indices: N * int64, values: *sparse_types, shapes: N * int64, dense_inputs: *dense_types"
_CROSS = "output_indices: int64, output_values: {}, output_shape: int64"
_RANKS = (2, 1, 1, 2)


def _bucket(x: Value, method: str, buckets: int, key: tuple[int, ...] = ()) -> Value:
    core.require(buckets > 0, "num_buckets must be positive, but is {}", buckets)
    return on_each("HashBucket", x, gives=dtypes.int64, method=method, buckets=buckets, key=key)


@op("StringToHashBucket", "string_tensor: string -> output: int64")
def hash_bucket(x: Value, *, num_buckets: int) -> Value:
    return _bucket(x, "murmur", num_buckets)


@op("StringToHashBucketFast", "input: string -> output: int64")
def fast_hash_bucket(x: Value, *, num_buckets: int) -> Value:
    return _bucket(x, "farm", num_buckets)


@op("StringToHashBucketStrong", "input: string -> output: int64")
def strong_hash_bucket(x: Value, *, num_buckets: int, key: tuple[int, ...]) -> Value:
    core.require(len(key) == 2, "The key must have 2 elements, but is {}", key)
    return _bucket(x, "keyed", num_buckets, key)


@op("Fingerprint", "data: T, method: string -> fingerprint: uint8", ranks=(None, 0))
def fingerprint(x: Value, method: Value) -> Value:
    core.require(x.rank > 0, "The data must have at least one dimension")
    rows = core.reshape(x, (x.shape[0], core.product(x.shape[1:])))
    return core.host_call("Fingerprint", [rows, method], [Type(dtypes.uint8, (x.shape[0], 8))])[0]


def _inputs(indices: list[Value], values: list[Value], shapes: list[Value], dense: list[Value]) -> list[Value]:
    core.require(len(values) == len(indices), "There are {} sparse inputs, but {} values", len(indices), len(values))
    matrices = [core.refine(x, (None, 2)) for x in indices]
    return [*matrices, *values, *(core.refine(shape, (2,)) for shape in shapes), *dense]


@op("SparseCrossV2", f"{_CROSSED}, sep: string -> {_CROSS.format('string')}", ranks=(*_RANKS, 0))
def cross_joined(
    indices: list[Value], values: list[Value], shapes: list[Value], dense: list[Value], separator: Value
) -> list[Value]:
    operands = [separator, *_inputs(indices, values, shapes, dense)]
    return sparse_result("CrossJoined", operands, dtypes.string, sparse=len(indices))


@op("SparseCross", f"{_CROSSED} -> {_CROSS.format('out_type')}", ranks=_RANKS)
def cross(*inputs: list[Value], num_buckets: int, hash_key: int, out_type: DType) -> list[Value]:
    if out_type is dtypes.string:
        indices, values, shapes, dense = inputs
        return cross_joined(indices, values, shapes, dense, text("_X_"))
    operands, sparse = _inputs(*inputs), len(inputs[0])
    return sparse_result("CrossHashed", operands, dtypes.int64, sparse=sparse, buckets=num_buckets, key=hash_key)


@op(
    "SparseCrossHashed",
    f"{_CROSSED}, num_buckets: int64, strong_hash: bool, salt: int64 -> {_CROSS.format('int64')}",
    ranks=(*_RANKS, 0, 0, 1),
)
def cross_salted(
    indices: list[Value],
    values: list[Value],
    shapes: list[Value],
    dense: list[Value],
    buckets: Value,
    strong: Value,
    salt: Value,
) -> list[Value]:
    operands = [core.maximum(buckets, 0), strong, core.refine(salt, (2,)), *_inputs(indices, values, shapes, dense)]
    return sparse_result("CrossSalted", operands, dtypes.int64, sparse=len(indices))


@op(
    "RaggedCross",
    "ragged_values: *ragged_values_types, ragged_row_splits: *ragged_splits_types, sparse_indices: Nsparse * int64,"
    " sparse_values: *sparse_values_types, sparse_shape: Nsparse * int64, dense_inputs: *dense_types"
    " -> output_values: out_values_type, output_row_splits: out_row_splits_type",
    ranks=(1, 1, *_RANKS),
)
def cross_ragged(
    values: list[Value],
    splits: list[Value],
    *others: list[Value],
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> list[Value]:
    _, sparse, _, dense = others
    kinds = "D" * len(dense) + "R" * len(values) + "S" * len(sparse)
    core.require(bool(kinds), "There must be something to cross")
    core.require(sorted(input_order) == list(kinds), "input_order '{}' does not fit the inputs", input_order)
    core.require(len(values) == len(splits), "There are {} ragged inputs, but {} splits", len(values), len(splits))
    core.require(num_buckets >= 0, "num_buckets must not be negative, but is {}", num_buckets)
    features = {out_values_type, *(x.dtype for x in (*values, *sparse, *dense))}
    core.require(features <= {dtypes.int64, dtypes.string}, "Only int64 and string features can be crossed")
    attrs = {"order": input_order, "hashed": out_values_type is dtypes.int64, "buckets": num_buckets, "key": hash_key}
    types = [Type(out_values_type, (None,)), Type(dtypes.int64, (None,))]
    crossed, ends = core.host_call("CrossRagged", [*values, *splits, *_inputs(*others)], types, stateful=False, **attrs)
    return [crossed, core.convert(ends, out_row_splits_type)]
