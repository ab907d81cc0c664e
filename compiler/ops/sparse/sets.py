"""Set operations. Each innermost row of a dense or a sparse tensor is a set, and results are sparse."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import unravel
from tflower.compiler.ops.array.selection import comparable, distinct_rows, run_starts, tally, true_positions
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.sparse.tensors import SPARSE_RANKS, Sparse, flat_positions, require_increasing
from tflower.runtime import dtypes

_KEEPS: dict[str, Callable[[Value, Value], Value]] = {
    "union": lambda in_a, in_b: in_a | in_b,
    "intersection": lambda in_a, in_b: in_a & in_b,
    "a-b": lambda in_a, in_b: in_a & ~in_b,
    "b-a": lambda in_a, in_b: in_b & ~in_a,
}
_RESULT = "result_indices: int64, result_values: T, result_shape: int64"


class _Sets(NamedTuple):
    """Each member with the number of its set; `shape` is how the sets are arranged."""

    owners: Value
    members: Value
    shape: Sequence[Dim]


def _read(parts: Sequence[Value], validate: bool) -> _Sets:
    shape: Sequence[Dim]
    if len(parts) == 1:
        members, shape = core.flatten(parts[0]), parts[0].shape
        places = core.iota(members.shape)
    else:
        indices, members, shape = Sparse.read(*parts)
        places = flat_positions(indices, shape)
        if validate:
            require_increasing(places)
    core.require(len(shape) >= 2, "Sets must have at least 2 dimensions, but have shape {}", shape)
    core.require(members.dtype.kind in "iuO", "Sets hold integers or strings, not {}", members.dtype.name)
    return _Sets(core.divide(places, shape[-1]), members, shape[:-1])


def _distinct(owners: Value, members: Value) -> tuple[Value, Value]:
    """The set of each different pair, in order; and which of those pairs each member is."""
    pairs, numbers = distinct_rows(core.stack([owners, core.convert(comparable(members), dtypes.int64)], 1))
    return core.pick(pairs, 0, 1), numbers


@op("DenseToDenseSetOperation", f"set1: T, set2: T -> {_RESULT}")
@op(
    "DenseToSparseSetOperation",
    f"set1: T, set2_indices: int64, set2_values: T, set2_shape: int64 -> {_RESULT}",
    ranks=(None, *SPARSE_RANKS),
)
@op(
    "SparseToSparseSetOperation",
    "set1_indices: int64, set1_values: T, set1_shape: int64, set2_indices: int64, set2_values: T, set2_shape: int64"
    f" -> {_RESULT}",
    ranks=SPARSE_RANKS * 2,
)
def set_operation(*parts: Value, set_operation: str, validate_indices: bool = True) -> list[Value]:
    core.require(set_operation.lower() in _KEEPS, "Invalid set_operation '{}'", set_operation)
    middle = 3 if len(parts) == 6 else 1
    a, b = _read(parts[:middle], validate_indices), _read(parts[middle:], validate_indices)
    shape = core.agree(a.shape, b.shape, "The sets are arranged differently: {} vs. {}")
    members = core.concat([a.members, b.members])
    owners, numbers = _distinct(core.concat([a.owners, b.owners]), members)
    (count,), (of_a,), (of_b,) = owners.shape, a.members.shape, b.members.shape
    in_a, in_b = (tally(core.slice_axis(numbers, 0, *span), count) > 0 for span in ((0, of_a), (of_a, of_b)))
    kept = true_positions(_KEEPS[set_operation.lower()](in_a, in_b))
    members = core.scatter(core.zeros([count], members.dtype), [numbers], members)
    members, owners = core.gather(members, [kept]), core.gather(owners, [kept])
    places = core.expand_dims(core.iota(kept.shape) - run_starts(core.expand_dims(owners, 1)), 1)
    width = core.larger(core.reduce(places, "max") + 1, 0)
    return [core.concat([unravel(owners, shape), places], 1), members, core.vector([*shape, width])]


@op("SetSize", "set_indices: int64, set_values: T, set_shape: int64 -> size: int32", ranks=SPARSE_RANKS)
def set_size(*parts: Value, validate_indices: bool = True) -> Value:
    sets = _read(parts, validate_indices)
    owners, _ = _distinct(sets.owners, sets.members)
    extents.require_addressable(sets.shape)
    return core.reshape(tally(owners, core.product(sets.shape), dtypes.int32), sets.shape)
