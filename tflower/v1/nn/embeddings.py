"""Looking rows up in a table, which may be split into shards."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.composites import dispatching
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, as_list, known_rank, with_hints
from tflower.v1.ops import sparse
from tflower.v1.ops.arrays import concat, ones_like, reshape, shape, size
from tflower.v1.ops.elementwise import add_n, cast, range_
from tflower.v1.ops.indexing import dynamic_partition, dynamic_stitch, gather
from tflower.v1.ops.reductions import clip_by_norm, reduce_prod
from tflower.v1.state.partitioning import parts_of


def _places(ids: Tensor, shards: list[Any], strategy: str) -> tuple[Tensor, Tensor]:
    """The shard of each id, and its row there. With "div", the first shards have a row more than the rest."""
    count = len(shards)
    if strategy == "mod":
        return ids % count, ids // count
    total = cast(add_n([shape(shard)[0] for shard in shards]), ids.dtype)
    rows, longer = total // count, total % count
    shard = apply("Maximum", ids // (rows + 1), (ids - longer) // rows)
    return shard, apply("SelectV2", shard < longer, ids % (rows + 1), (ids - longer) % rows)


def _from_shards(shards: list[Any], ids: Tensor, strategy: str) -> Tensor:
    flat = reshape(ids, [-1])
    shard, row = _places(flat, shards, strategy)
    rows, order = (dynamic_partition(x, cast(shard, dtypes.int32), len(shards)) for x in (row, range_(size(flat))))
    found = dynamic_stitch(order, [gather(*pair) for pair in zip(shards, rows)])
    return apply("Reshape", found, concat([shape(ids), shape(shards[0])[1:]], 0))


@dispatching
def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    shards = [part for table in as_list(params) for part in parts_of(table)]
    if params is None or not shards:
        raise ValueError("embedding_lookup needs at least one table")
    if partition_strategy not in ("mod", "div"):
        raise ValueError(f"`partition_strategy` must be 'mod' or 'div', but is {partition_strategy!r}")
    with name_scope(name, "embedding_lookup", [*shards, ids]) as scope:
        ids = convert_to_tensor(ids, name="ids")
        rows = gather(shards[0], ids) if len(shards) == 1 else _from_shards(shards, ids, partition_strategy)
        if max_norm is not None:
            rows = clip_by_norm(rows, max_norm, list(range(known_rank(ids, "max_norm"), known_rank(rows, "max_norm"))))
        return apply("Identity", rows, name=scope)


@with_hints(allow_fast_lookup=False)
def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
) -> Tensor:
    """For each row of `sp_ids`, its embeddings combined: their "sum", their "mean" (the default) or "sqrtn"."""
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f"`combiner` must be 'mean', 'sqrtn' or 'sum', but is {combiner!r}")
    if not isinstance(sp_ids, SparseTensor) or not isinstance(sp_weights, SparseTensor | None):
        raise TypeError("`sp_ids` must be a SparseTensor, and `sp_weights` one or None")
    with name_scope(name, "embedding_lookup_sparse", [sp_ids.values]) as scope:
        ids, places = raw.Unique(sp_ids.values)  # A row's gradients are summed before anything takes their norm.
        rows = gather(embedding_lookup(params, ids, partition_strategy, max_norm=max_norm), places)
        segments = sp_ids.indices[:, 0]
        weights = ones_like(sp_ids.values, rows.dtype) if sp_weights is None else cast(sp_weights.values, rows.dtype)
        weights = reshape(weights, [-1, *[1] * (known_rank(rows, "embedding_lookup_sparse") - 1)])
        if combiner == "sum":
            return apply("SegmentSum", rows * weights, segments, name=scope)
        if combiner == "sqrtn":
            divisor = raw.Sqrt(raw.SegmentSum(weights * weights, segments))
        else:
            divisor = raw.SegmentSum(weights, segments)
        return apply("DivNoNan", raw.SegmentSum(rows * weights, segments), divisor, name=scope)


@with_hints(allow_fast_lookup=False)
def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: SparseTensor | None = None,
    combiner: str = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
) -> Tensor:
    """Combines along the last axis, without negative ids. A row with no id gives zeros, or the row `default_id`."""
    with name_scope(name, "embedding_lookup", [sparse_ids.values]):
        outer, kept = sparse_ids.dense_shape[:-1], sparse_ids.values >= 0
        if sparse_weights is not None and combiner != "sum":
            kept &= sparse_weights.values > 0

        def prepared(x: SparseTensor, filler: Any) -> tuple[SparseTensor, Tensor]:
            matrix = sparse.reshape(x, [reduce_prod(outer), x.dense_shape[-1]])
            return sparse.fill_empty_rows(sparse.retain(matrix, kept), filler)

        ids, is_empty = prepared(sparse_ids, default_id or 0)
        weights = None if sparse_weights is None else prepared(sparse_weights, 1)[0]
        rows = embedding_lookup_sparse(embedding_weights, ids, weights, partition_strategy, None, combiner, max_norm)
        if default_id is None:
            rows = apply("Select", is_empty, raw.ZerosLike(rows), rows)
        result = apply("Reshape", rows, concat([outer, shape(rows, out_type=dtypes.int64)[1:]], 0))
        result.set_shape(sparse_ids.shape[:-1].concatenate(rows.shape[1:]))
        return result
