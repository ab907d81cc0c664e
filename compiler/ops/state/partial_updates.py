"""Updates of a part of a variable: of rows, of elements, or of a slice."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.array import indexing, slicing
from tflower.compiler.ops.array.selection import is_distinct
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.state.variables import atomic, read, returning_handle, write
from tflower.runtime import dtypes


def update_rows(
    tensors: Sequence[Value], indices: Value, rule: Callable[..., Sequence[Value]], updates: Value
) -> list[Value]:
    """Replace the tensors' rows at each index in turn with `rule(*rows, update)`, which is elementwise.

    Optimizers merge repeated indices beforehand. Then all the rows are taken at once, and their cache misses overlap.
    """
    if is_distinct(indices):
        changed = rule(*(core.gather(x, [indices]) for x in tensors), updates)
        return [core.scatter(x, [indices], rows) for x, rows in zip(tensors, changed)]

    def step(position: Value, *state: Value) -> list[Value]:
        row = core.convert(core.pick(indices, position), dtypes.int64)
        changed = rule(*(core.pick(x, row) for x in state), core.pick(updates, position))
        return [indexing.with_row(x, row, new) for x, new in zip(state, changed)]

    return core.for_loop(indices.shape[0], step, tensors)


def _row_by_row(combine: Callable[[Value, Value], Value], x: Value, indices: Value, updates: Value) -> Value:
    """A scatter by a function that the primitive does not have. The operands have been checked."""
    flat = core.flatten(indices)
    updates = core.reshape(updates, (*flat.shape, *x.shape[1:]))
    return update_rows([x], flat, lambda row, update: [combine(row, update)], updates)[0]


def _multiply_rows(x: Value, indices: Value, updates: Value) -> Value:
    if x.dtype.is_complex:
        return _row_by_row(core.multiply, x, indices, indexing.checked_rows(x, indices, updates))
    return indexing.scatter_rows("product", x, indices, updates)


def _divide_rows(x: Value, indices: Value, updates: Value) -> Value:
    updates = indexing.checked_rows(x, indices, updates)
    if x.dtype.is_integer:
        core.require(~core.reduce(core.equal(updates, 0), "max"), "updates must not contain 0")
    return _row_by_row(core.divide, x, indices, updates)


def _define_rows(verb: str, scatter: Callable[[Value, Value, Value], Value]) -> None:
    @op(f"ResourceScatter{verb}", "resource: resource, indices: Tindices, updates: dtype ->", traits=Trait.WRITES)
    @atomic
    def lower(handle: Value, indices: Value, updates: Value) -> None:
        x = read(handle)
        x = core.refine(x, (None,) * (updates.rank - indices.rank + 1)) if x.is_box else x
        write(handle, scatter(x, indices, updates))

    signature = "ref: ref T, indices: Tindices, updates: T -> output_ref: ref T"
    op(f"Scatter{verb}", signature, traits=Trait.WRITES)(returning_handle(lower))


def _define(name: str, inputs: str, change: Callable[..., Value], ranks: Sequence[int | None] = ()) -> None:
    """Both forms of an update, from the lowering of the op that changes a tensor in that way."""

    @op(f"Resource{name}", f"ref: resource, {inputs} ->", ranks=ranks, traits=Trait.WRITES)
    @atomic
    @wraps(change)
    def lower(handle: Value, *operands: Value, **attrs: Any) -> None:
        write(handle, change(read(handle), *operands, **attrs))

    op(name, f"ref: ref T, {inputs} -> output_ref: ref T", ranks=ranks, traits=Trait.WRITES)(returning_handle(lower))


for _verb, _combiner in indexing.SCATTER_COMBINERS.items():
    _define_rows(_verb, partial(indexing.scatter_rows, _combiner))
    _define(f"ScatterNd{_verb}", "indices: Tindices, updates: T", partial(indexing.scatter_nd, _combiner))
_define_rows("Mul", _multiply_rows)
_define_rows("Div", _divide_rows)
_define(
    "StridedSliceAssign",
    "begin: Index, end: Index, strides: Index, value: T",
    slicing.tensor_strided_slice_update,
    ranks=(None, 1, 1, 1),
)
