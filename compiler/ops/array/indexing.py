"""Reading and writing at positions that a tensor holds. As on TensorFlow's CPU, a bad position is an error."""

from collections.abc import Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

SCATTER_COMBINERS = {"Update": "replace", "Add": "sum", "Sub": "difference", "Min": "min", "Max": "max"}
"""By the verb in an op's name. The primitive has no "difference": that is the sum of the negated updates."""


def take_along(x: Value, positions: Value, axis: int) -> Value:
    """NumPy's `take_along_axis`, unchecked. Axes of `x` beyond the rank of `positions` move as whole rows."""
    axis %= positions.rank
    grid = [positions if other == axis else core.iota(positions.shape, other) for other in range(positions.rank)]
    return core.gather(x, grid)


def with_row(x: Value, position: Dim, row: Value) -> Value:
    """`x` with `row` at a position of its first axis, unchecked."""
    return core.update(x, core.expand_dims(row, 0), [position, *[0] * row.rank])


def ravel(coordinates: Sequence[Value], shape: Sequence[Dim]) -> Value:
    """The i64 positions in row-major order. There is at least one coordinate."""
    flat = core.convert(coordinates[0], dtypes.int64)
    for coordinate, size in zip(coordinates[1:], shape[1:]):
        flat = flat * size + core.convert(coordinate, dtypes.int64)
    return flat


def unravel(flat: Value, shape: Sequence[Dim], axis: int = -1) -> Value:
    """The coordinates of i64 positions, along a new axis."""
    if not shape:
        return core.move_axis(core.zeros([*flat.shape, 0], dtypes.int64), -1, axis)
    coordinates = []
    for size in reversed(shape[1:]):
        coordinates.append(core.remainder(flat, size))
        flat = core.divide(flat, size)
    return core.stack([flat, *reversed(coordinates)], axis)


def gather(x: Value, indices: Value, axis: int = 0, batch_dims: int = 0) -> Value:
    core.require(x.rank > 0, "params must be at least 1 dimensional")
    core.require(indices.dtype.is_integer, "Indices must be integers, not {}", indices.dtype.name)
    axis, batch = core.normalize_axis(axis, x.rank), batch_dims + indices.rank if batch_dims < 0 else batch_dims
    core.require(0 <= batch <= indices.rank, "batch_dims {} does not fit indices of rank {}", batch_dims, indices.rank)
    core.require(batch <= axis, "batch_dims {} must not be greater than the axis {}", batch, axis)
    indices = extents.settled(indices)
    core.require_in_range(indices, x.shape[axis])
    if indices.rank == 0:
        return core.pick(x, core.dim(indices), axis)
    if batch == 0:
        return core.gather(x, [indices], axis)
    indices = core.conform(indices, (*x.shape[:batch], *indices.shape[batch:]), "indices have shape {}, not {}")
    shape = (*x.shape[:axis], *indices.shape[batch:])
    spread = core.broadcast(indices, shape, [*range(batch), *range(axis, len(shape))])
    return core.gather(x, [*(core.iota(shape, outer) for outer in range(axis)), spread])


@op("Gather", "params: Tparams, indices: Tindices -> output: Tparams", defaults={"validate_indices": True})
def gather_rows(x: Value, indices: Value) -> Value:
    return gather(x, indices)


@op("GatherV2", "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams")
def gather_axis(x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return gather(x, indices, core.static_int(axis, "The axis"), batch_dims)


def columns(indices: Value, shape: Sequence[Dim], checked: bool = True) -> list[Value]:
    """The last axis of `indices`, taken apart: a tensor of positions for each leading axis of `shape`."""
    core.require(indices.rank > 0, "indices must be at least a vector")
    depth = core.static_int(core.scalar(indices.shape[-1]), "The length of an index")
    core.require(depth <= len(shape), "An index of length {} is too long for shape {}", depth, shape)
    indices = extents.settled(indices)
    positions = [core.pick(indices, axis, -1) for axis in range(depth)]
    for axis, position in enumerate(positions if checked else ()):
        core.require_in_range(position, shape[axis], f"On axis {axis}, the index")
    return positions


def _is_checked(policy: str) -> bool:
    core.require(policy in ("", "DEFAULT", "ERROR", "IGNORE"), "Unknown bad_indices_policy '{}'", policy)
    return policy != "IGNORE"


@op("GatherNd", "params: Tparams, indices: Tindices -> output: Tparams")
def gather_nd(x: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    checked = _is_checked(bad_indices_policy)
    positions = columns(indices, x.shape, checked)
    if not positions:
        return core.broadcast(x, (*indices.shape[:-1], *x.shape))
    result = core.gather(x, positions)
    for position, size in zip(() if checked else positions, x.shape):
        inside = (position >= 0) & (core.convert(position, dtypes.int64) < size)
        result = core.select(core.broadcast(inside, result.shape, range(inside.rank)), result, core.zeros((), x.dtype))
    return result


def _combine(combiner: str, x: Value, positions: Sequence[Value], updates: Value) -> Value:
    if combiner == "difference":
        combiner, updates = "sum", -updates
    return core.scatter(x, positions, updates, "max" if combiner == "sum" and x.dtype.is_bool else combiner)


def checked_rows(x: Value, indices: Value, updates: Value) -> Value:
    """`updates`, or one scalar, as a row for each of the indices, which must be those of rows of `x`."""
    core.require(x.rank > 0, "params must be at least 1 dimensional")
    shape, message = (*indices.shape, *x.shape[1:]), "updates have shape {}, but must have {}"
    updates = core.conform(updates, shape, message) if updates.rank else core.broadcast(updates, shape)
    core.require_in_range(indices, x.shape[0])
    return updates


def scatter_rows(combiner: str, x: Value, indices: Value, updates: Value) -> Value:
    return _combine(combiner, x, [indices], checked_rows(x, indices, updates))


def scatter_nd(combiner: str, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str = "") -> Value:
    positions = columns(indices, x.shape, _is_checked(bad_indices_policy))
    expected = (*indices.shape[:-1], *x.shape[len(positions) :])
    updates = core.conform(updates, expected, "updates have shape {}, but must have {}")
    if positions:
        return _combine(combiner, x, positions, updates)
    everything = core.zeros(indices.shape[:-1], dtypes.int64)
    return core.reshape(_combine(combiner, core.expand_dims(x, 0), [everything], updates), x.shape)


@op("ScatterNd", "indices: Tindices, updates: T, shape: Tindices -> output: T", ranks=(None, None, 1))
def scatter_into_zeros(indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str = "") -> Value:
    zeros = core.zeros(extents.sizes(shape), updates.dtype)
    combiner = "replace" if updates.dtype is dtypes.string else "sum"
    return scatter_nd(combiner, zeros, indices, updates, bad_indices_policy=bad_indices_policy)


def _inplace(combiner: str, x: Value, rows: Value, updates: Value) -> Value:
    """These ops wrap a row number around."""
    core.require(x.rank > 0, "x must be at least 1 dimensional")
    return scatter_rows(combiner, x, core.convert(rows, dtypes.int64) % x.shape[0], updates)


_SCATTERED = "indices: Tindices, updates: T -> output: T"
for _name, _combiner in SCATTER_COMBINERS.items():
    op(f"TensorScatter{_name}", f"tensor: T, {_SCATTERED}")(partial(scatter_nd, _combiner))
for _name in ("Update", "Add", "Sub"):
    op(f"Inplace{_name}", "x: T, i: int32, v: T -> y: T", ranks=(None, 1))(partial(_inplace, SCATTER_COMBINERS[_name]))
op("ScatterNdNonAliasingAdd", f"input: T, {_SCATTERED}")(partial(scatter_nd, "sum"))


@op(
    "OneHot",
    "indices: TI, depth: int32, on_value: T, off_value: T -> output: T",
    ranks=(None, 0, 0, 0),
    defaults={"TI": dtypes.int64},
)
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    core.require(-1 <= axis <= indices.rank, "The axis must be -1 or in [0, {}], but is {}", indices.rank, axis)
    axis %= indices.rank + 1
    wide = indices if indices.dtype is dtypes.int64 else core.convert(indices, dtypes.int32)
    shape = (*indices.shape[:axis], extents.size(depth, "depth"), *indices.shape[axis:])
    spread = core.broadcast(wide, shape, [other for other in range(len(shape)) if other != axis])
    return core.select(core.equal(spread, core.iota(shape, axis, wide.dtype)), on, off)


@op("UnravelIndex", "indices: Tidx, dims: Tidx -> output: Tidx", ranks=(None, 1), defaults={"Tidx": dtypes.int32})
def unravel_index(indices: Value, shape: Value) -> Value:
    core.require(indices.rank <= 1, "The indices must be a scalar or a vector, but have shape {}", indices.shape)
    sizes = extents.sizes(shape)
    core.require_in_range(indices, core.product(sizes))
    return core.convert(unravel(core.convert(indices, dtypes.int64), sizes, 0), indices.dtype)
