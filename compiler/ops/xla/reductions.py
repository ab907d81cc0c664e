"""Reductions of several tensors at once, by any function."""

from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.xla.computations import Computation, Formula
from tflower.compiler.ops.xla.dimensions import other_axes, same_shapes


class Reducer:
    """A function that combines two tuples of scalars, with the tuple to start from."""

    def __init__(self, computation: Computation, inputs: Sequence[Value], starts: Sequence[Value]) -> None:
        types = [x.dtype for x in inputs]
        is_fitting = bool(types) and [start.dtype for start in starts] == types
        core.require(is_fitting, "Each operand needs an initial value of its dtype")
        self.starts = [core.refine(start, ()) for start in starts]
        self.formula = Formula(computation, types * 2, types)
        combiner = self.formula.combiner()
        self.combiner = combiner if combiner in p.COMBINERS else None

    def fills(self) -> list[Value]:
        """What to pad the inputs with."""
        dtype = self.starts[0].dtype
        return [core.constant(p.identity(self.combiner, dtype), dtype)] if self.combiner else self.starts

    def finish(self, total: Value) -> list[Value]:
        """Takes the result of the combiner's primitive, which started from its own identity."""
        assert self.combiner
        is_neutral = core.uniform_value(self.starts[0]) == p.identity(self.combiner, total.dtype)
        return [total] if is_neutral else self.formula(self.starts[0], total)

    def reduce(self, inputs: Sequence[Value], axes: Sequence[int]) -> list[Value]:
        if self.combiner:
            return self.finish(core.reduce(inputs[0], self.combiner, axes))
        if extreme := self.formula.extreme():
            x, positions = inputs
            best = core.reduce(x, extreme, axes, keep_dims=True)
            is_best = core.equal(x, best) | core.is_nan(x) if x.dtype.is_floating else core.equal(x, best)
            first = core.reduce(core.select(is_best, positions, positions.dtype.max), "min", axes)
            return self.formula(*self.starts, core.reshape(best, first.shape), first)
        return fold(self.formula, self.starts, inputs, axes)


def fold(
    combine: Callable[..., list[Value]], starts: Sequence[Value], inputs: Sequence[Value], axes: Sequence[int]
) -> list[Value]:
    """A loop along `axes`, in which `combine` takes the totals so far and the next elements, for all the other axes."""
    shape = inputs[0].shape
    rest = other_axes(len(shape), axes)
    count, kept = core.product(shape[axis] for axis in axes), [shape[axis] for axis in rest]
    rows = [core.reshape(core.transpose(x, [*sorted(axes), *rest]), [count, *kept]) for x in inputs]

    def step(i: Value, *totals: Value) -> list[Value]:
        return combine(*totals, *(core.pick(x, i) for x in rows))

    return core.for_loop(count, step, [core.broadcast(start, kept) for start in starts])


@op("XlaVariadicReduce", "input: N * T, init_value: N * T -> output: N * T")
@op("XlaVariadicReduceV2", "inputs: *T, init_values: *T -> outputs: *T")
def reduce(
    inputs: list[Value], starts: list[Value], *, dimensions_to_reduce: Ints, reducer: Computation
) -> list[Value]:
    combining = Reducer(reducer, inputs, starts)
    other_axes(inputs[0].rank, dimensions_to_reduce)
    return combining.reduce(same_shapes(*inputs), dimensions_to_reduce)


@op("XlaReduce", "input: T, init_value: T -> output: T")
def reduce_one(x: Value, start: Value, *, dimensions_to_reduce: Ints, reducer: Computation) -> list[Value]:
    return reduce([x], [start], dimensions_to_reduce=dimensions_to_reduce, reducer=reducer)
