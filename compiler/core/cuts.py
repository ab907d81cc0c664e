"""Whether a kernel falls apart into equal strips of its results, and the kernel that computes one of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import MIXED, factors_of, long_axes, reshape_groups, sources
from tflower.compiler.ir.nodes import KERNEL, Block, Dim, Op, Type, Value
from tflower.compiler.ir.rewriting import Substitution

_MOST_STRIPS = 4096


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
            if any(isinstance(index, Value) for index in op.indices) or (
                op.kind is p.IOTA and op.attrs["axis"] == axis
            ):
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
    def counts(self) -> list[Dim]:
        """Into how many strips it can be cut, in ascending order. A run-time size is cut into its single steps."""
        steps, factors = zip(*(factors_of(value.shape[axis]) for value, axis in self.axes.items()))
        common = math.gcd(*factors)
        if len(set(steps)) > 1 or 0 in factors:
            return []
        counts = [n for n in range(2, min(common, _MOST_STRIPS) + 1) if common % n == 0]
        return [count for count in (counts if steps[0] is None else steps[:1]) if self._rows(count) != 0]

    @cached_property
    def divided(self) -> dict[Value, Value]:
        """The operands that are cut, each with its parameter."""
        return {x: param for x, param in zip(self.kernel.operands, self.region.params) if param in self.axes}

    @cached_property
    def shared(self) -> list[Value]:
        return [x for x, param in zip(self.kernel.operands, self.region.params) if param not in self.axes]

    @cached_property
    def shared_bytes(self) -> int:
        return sum((x.static_size or 0) * x.dtype.size for x in self.shared)

    def shape(self, value: Value, count: Dim) -> tuple[int, ...]:
        """Of a strip of a value in the kernel."""
        sizes = [factors_of(size)[1] for size in value.shape]
        if value in self.axes and isinstance(count, int):
            sizes[self.axes[value]] //= count
        return tuple(sizes)

    def sizes(self, count: Dim) -> dict[Value, int]:
        """The bytes in a strip of each result, and of each operand that is cut."""
        inner = self.divided | dict(zip(self.kernel.results, self.region.results))
        return {outer: math.prod(self.shape(value, count)) * value.dtype.size for outer, value in inner.items()}

    def strip_bytes(self, count: Dim) -> int:
        return sum(self.sizes(count).values())

    def _rows(self, count: Dim) -> int | None:
        """The attribute of a kernel that works row by row. It does not count axes of size 1."""
        result, rows = self.region.results[0], self.kernel.attrs.get("rows")
        return None if not rows else rows - (self.shape(result, count)[self.axes[result]] == 1)

    def for_a_strip(self, count: Dim, strips: dict[Value, Value]) -> Op:
        """`strips` names the strip of each operand and result. Those that it lacks are added."""
        region = (copies := Substitution()).copy_block(self.region)
        for value in self.axes:
            copies[value].retype(Type(value.dtype, self.shape(value, count)))
        for x, param in self.divided.items():
            strips.setdefault(x, Value(copies[param].type))
        pairs = zip(self.kernel.operands, self.region.params)
        operands = [strips[x] if param in self.axes else x for x, param in pairs]
        attrs = {"rows": rows} if (rows := self._rows(count)) else {}
        kernel = Op(KERNEL, operands, (x.type for x in region.results), attrs, regions=[region], node=self.kernel.node)
        strips.update(zip(self.kernel.results, kernel.results))
        return kernel


def _first_long(value: Value) -> int | None:
    return next(iter(long_axes(value.shape)), None)


def _source(op: Op, position: int, axis: int) -> int | None:
    """A reshape keeps the elements in order, so it keeps a cut through the first of the axes that it regroups."""
    if op.kind is not p.RESHAPE:
        return sources(op, position)[axis]
    groups = reshape_groups(op.operand.shape, op.result.shape)
    return next((before[0] for before, after in groups if before and after[:1] == [axis]), MIXED)
