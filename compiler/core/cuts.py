"""Whether a kernel falls apart into equal strips of its results, and the kernel that computes one of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import BLOCK_OF_ROWS, MIXED, even_block, factors_of, long_axes, reshape_groups, sources
from tflower.compiler.core.movement import replaced
from tflower.compiler.ir.nodes import KERNEL, Block, Dim, Op, Type, Value
from tflower.compiler.ir.rewriting import Substitution

_MOST_STRIPS = 4096
_UNEVEN_LENGTHS = [int(BLOCK_OF_ROWS * 2**n) for n in range(2, -4, -1)]
"""Of the strips that are tried where a size lacks divisors."""


class Portion(NamedTuple):
    """A strip has `length` out of every `whole` steps of a cut axis.

    With a length of 1 the strips are even. Any other leaves a rest, and the last strip moves back over the one before.
    """

    length: int
    whole: Dim

    @property
    def strips(self) -> Dim:
        return -(-self.whole // self.length) if isinstance(self.whole, int) else self.whole

    def of(self, size: Dim) -> int:
        """How much of a cut axis of this size a strip has."""
        factor = factors_of(size)[1]
        return factor * self.length // self.whole if isinstance(self.whole, int) else factor


@dataclass(eq=False)
class Cut:
    """`axes` tells along which axis a value in the kernel is cut. Each strip needs all of the others.

    What lies in memory is cut along its first long axis, so a strip is one stretch of it. No size but those that are
    cut may wait for run time, so the sizes of a strip are all numbers.
    """

    kernel: Op
    axes: dict[Value, int]

    @staticmethod
    def of(kernel: Op) -> Cut | None:
        (region,) = kernel.regions
        stores = [op.result for op in region.ops if op.kind is p.STORE]
        axes = {store: _first_long(store) for store in stores}
        for op in reversed(region.ops):
            axis = axes.setdefault(op.result, None)
            has_run_time_place = "masked" not in op.attrs and any(isinstance(index, Value) for index in op.indices)
            if has_run_time_place or (op.kind is p.IOTA and op.attrs["axis"] == axis):
                return None
            for position, operand in enumerate(op.operands):
                source = None if axis is None else _source(op, position, axis)
                if source == MIXED or axes.setdefault(operand, source) != source:
                    return None
        others = (size for value, cut in axes.items() for axis, size in enumerate(value.shape) if axis != cut)
        if not all(isinstance(size, int) and size for size in others) or None in map(axes.get, stores):
            return None
        if any(axes.get(param) not in (None, _first_long(param)) for param in region.params):
            return None
        return Cut(kernel, {value: axis for value, axis in axes.items() if axis is not None})

    @property
    def region(self) -> Block:
        return self.kernel.regions[0]

    @cached_property
    def portions(self) -> list[Portion]:
        """Those that it can be cut into, the largest first. A run-time size is cut into its single steps."""
        steps, factors = zip(*(factors_of(value.shape[axis]) for value, axis in self.axes.items()))
        if len(set(steps)) > 1 or 0 in factors:
            return []
        if self.uneven_sums:
            blocks = {Portion(op.attrs["block"], _blocked_size(op)) for op in self.uneven_sums}
            found = [one for one in blocks if len(blocks) == 1 and set(factors) <= {one.whole, one.strips}]
        elif steps[0] is None:
            whole = math.gcd(*factors)
            found = [Portion(1, n) for n in range(2, min(whole, _MOST_STRIPS) + 1) if whole % n == 0]
            lengths = {even_block(whole, most) for most in _UNEVEN_LENGTHS if most < whole}
            found += [Portion(length, whole) for length in lengths if whole % length]
        else:
            found = [Portion(1, steps[0])]
        return sorted((one for one in found if self._rows(one) != 0), key=lambda one: -one.of(factors[0]))

    @cached_property
    def uneven_sums(self) -> list[Op]:
        """The ops that are cut between their blocks, of which the last is shorter. Each strip has one block."""
        blocked = (op for op in self.region.ops if op.attrs.get("block") and op.result in self.axes)
        cut = (op for op in blocked if self.axes[op.result] == _blocks_axis(op))
        return [op for op in cut if factors_of(_blocked_size(op))[1] % op.attrs["block"]]

    @cached_property
    def divided(self) -> dict[Value, Value]:
        """The operands that are cut, each with its parameter."""
        return {x: param for x, param in zip(self.kernel.operands, self.region.params) if param in self.axes}

    @cached_property
    def shared(self) -> list[Value]:
        return [x for x, param in zip(self.kernel.operands, self.region.params) if param not in self.axes]

    @cached_property
    def shared_bytes(self) -> int:
        return sum(x.fixed_bytes for x in self.shared)

    def shape(self, value: Value, portion: Portion) -> tuple[int, ...]:
        """Of a strip of a value in the kernel."""
        sizes = [factors_of(size)[1] for size in value.shape]
        if (axis := self.axes.get(value)) is not None:
            sizes[axis] = portion.of(value.shape[axis])
        return tuple(sizes)

    def sizes(self, portion: Portion) -> dict[Value, int]:
        """The bytes in a strip of each result, and of each operand that is cut."""
        inner = self.divided | dict(zip(self.kernel.results, self.region.results))
        return {outer: math.prod(self.shape(value, portion)) * value.dtype.size for outer, value in inner.items()}

    def strip_bytes(self, portion: Portion) -> int:
        return sum(self.sizes(portion).values())

    def _rows(self, portion: Portion) -> int | None:
        """The attribute of a kernel that works row by row. It does not count axes of size 1."""
        result, rows = self.region.results[0], self.kernel.attrs.get("rows")
        return None if not rows else rows - (self.shape(result, portion)[self.axes[result]] == 1)

    def for_a_strip(self, portion: Portion, strips: dict[Value, Value], fresh: Sequence[Value]) -> Op:
        """`strips` names the strip of each operand and result. Those that it lacks are added.

        `fresh` are the start and the length of what a strip does not repeat, which is all that an uneven sum may take.
        """
        region = (copies := Substitution()).copy_block(self.region)
        for value in self.axes:
            copies[value].retype(Type(value.dtype, self.shape(value, portion)))
        for op in self.uneven_sums:
            copy = copies[op.result].op
            assert copy
            slices = [_stretch(copies[x], self.axes[x], *fresh) for x in op.operands]
            place, copy.operands = region.ops.index(copy), tuple(view.result for view in slices)
            region.ops[place:place] = slices
        for x, param in self.divided.items():
            strips.setdefault(x, Value(copies[param].type))
        pairs = zip(self.kernel.operands, self.region.params)
        operands = [strips[x] if param in self.axes else x for x, param in pairs]
        attrs = {"rows": rows} if (rows := self._rows(portion)) else {}
        kernel = Op(KERNEL, operands, (x.type for x in region.results), attrs, regions=[region], node=self.kernel.node)
        strips.update(zip(self.kernel.results, kernel.results))
        return kernel


def _first_long(value: Value) -> int | None:
    return next(iter(long_axes(value.shape)), None)


def _stretch(x: Value, axis: int, start: Value, length: Value) -> Op:
    indices = (*replaced([0] * x.rank, axis, start), *[1] * x.rank)
    return Op(p.SLICE, [x], [Type(x.dtype, replaced(x.shape, axis, length))], indices=indices)


def _blocks_axis(op: Op) -> int:
    """Of the result of a reduction or a product in blocks."""
    return 0 if op.kind is p.DOT else int(op.attrs["axes"][0])


def _blocked_axis(op: Op, position: int) -> int:
    """Of its operands."""
    if op.kind is p.REDUCE:
        return _blocks_axis(op)
    return int(op.attrs["batch"] if position else op.operand.rank - op.attrs["depth"])


def _blocked_size(op: Op) -> Dim:
    return op.operand.shape[_blocked_axis(op, 0)]


def _source(op: Op, position: int, axis: int) -> int | None:
    """A cut between the blocks of a sum is one through the axis that it sums.

    A reshape keeps the elements in order, so it keeps a cut through the first of the axes that it regroups.
    """
    if op.attrs.get("block") and axis == _blocks_axis(op):
        return MIXED if position and op.attrs.get("packed") else _blocked_axis(op, position)
    if op.kind is not p.RESHAPE:
        return sources(op, position)[axis]
    groups = reshape_groups(op.operand.shape, op.result.shape)
    return next((before[0] for before, after in groups if before and after[:1] == [axis]), MIXED)
