"""The functions of scalars that XLA's reductions, scatters and sorts take.

One is traced once. Most then turn out to be what a primitive does anyway; the rest are applied to whole tensors.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import CONSTANT, Block, Kind, Trait, Type, Value
from tflower.compiler.ir.rewriting import splice
from tflower.compiler.ops.common.table import OpDef
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError

_COMBINERS: dict[Kind, str] = {kind: name for name, kind in p.COMBINERS.items()}
_LOGICAL_COMBINERS: dict[Kind, str] = {p.AND: "min", p.OR: "max"}
_BY_ORDER_ALONE = (*p.COMPARISONS, p.SELECT, p.AND, p.OR, p.NOT, p.MINIMUM, p.MAXIMUM)


@dataclass(frozen=True)
class Computation:
    """How a function attribute reaches a lowering that annotates it so. `expand` lowers it at the builder's place."""

    takes: Sequence[DType]
    expand: Callable[[Sequence[Value]], list[Value]]


def is_computation(definition: OpDef, attribute: str) -> bool:
    return attribute in definition.parameters and definition.parameters[attribute].annotation is Computation


class SortKey(NamedTuple):
    value: Value  # In the formula.
    descending: bool


def _spell(dtypes: Sequence[DType]) -> str:
    return f"({', '.join(dtype.name for dtype in dtypes)})"


class Formula:
    """A computation in primitives."""

    def __init__(self, computation: Computation, takes: Sequence[DType], gives: Sequence[DType] | None) -> None:
        if not isinstance(computation, Computation):  # As while only shapes are inferred.
            raise UnimplementedError("The op's function is not at hand")
        message = "The op's function must take the scalars {}, not {}"
        core.require(list(computation.takes) == list(takes), message, _spell(takes), _spell(computation.takes))
        self.block, node = Block([Value(Type(dtype, ())) for dtype in takes]), current().node
        with building(self.block) as builder:
            builder.node = node
            self.block.results = [core.refine(result, ()) for result in computation.expand(self.block.params)]
        found = [result.dtype for result in self.block.results]
        gives = found if gives is None else list(gives)
        core.require(found == gives, "The op's function must give the scalars {}, not {}", _spell(gives), _spell(found))
        self._ops = [op for op in self.block.ops if op.kind is not CONSTANT]
        self._is_elementwise = all(op.kind.traits & Trait.ELEMENTWISE for op in self._ops)

    def __call__(self, *tensors: Value) -> list[Value]:
        """The results for each element of tensors that broadcast together."""
        if self._is_elementwise:
            return self.evaluate(self.block.results, tensors)
        tensors = tuple(core.broadcast_all(*tensors))
        shape, flat = tensors[0].shape, list(map(core.flatten, tensors))

        def step(i: Value, *results: Value) -> list[Value]:
            scalars = splice(self.block, [core.pick(x, i) for x in flat])
            return [core.update(result, core.reshape(y, [1]), [i]) for result, y in zip(results, scalars)]

        start = [core.zeros(flat[0].shape, result.dtype) for result in self.block.results]
        return [core.reshape(result, shape) for result in core.for_loop(flat[0].shape[0], step, start)]

    def evaluate(self, wanted: Sequence[Value], tensors: Sequence[Value]) -> list[Value]:
        """Some values of an elementwise formula, for whole tensors."""
        whole = dict(zip(self.block.params, core.broadcast_all(*tensors)))
        shape = whole[self.block.params[0]].shape

        def find(value: Value) -> Value:
            return whole[value] if value in whole else core.full(shape, value.known, value.dtype)

        for op in self._ops:
            assert isinstance(op.kind, p.Primitive)
            whole[op.result] = emit(op.kind, list(map(find, op.operands)), op.result.dtype, shape)
        return list(map(find, wanted))

    def combiner(self) -> str | None:
        """The name that the primitives have for a function of two scalars; "replace" if it gives the second."""
        if len(self.block.params) != 2 or not self._is_elementwise:
            return None
        (result,), params = self.block.results, set(self.block.params)
        if result is self.block.params[1]:
            return "replace"
        if joined := result.defined_by(p.COMPLEX):
            sums = zip(joined.operands, (p.REAL, p.IMAG))
            return "sum" if all(_parts_summed(total, part) == params for total, part in sums) else None
        if result.op is None or set(result.op.operands) != params:
            return None
        return (_COMBINERS | _LOGICAL_COMBINERS if result.dtype.is_bool else _COMBINERS).get(result.op.kind)

    def extreme(self) -> str | None:
        """Which extreme it keeps of two (value, position) pairs, with a NaN before all, and the earlier of equals.

        A function that only compares and chooses depends on nothing but order, so a few numbers show all that it does.
        """
        if len(self.block.params) != 4 or not self._only_chooses():
            return None
        value, position = (param.dtype for param in self.block.params[:2])
        if value.kind not in "iuf" or not position.is_integer:
            return None
        numbers = [0, 1, math.nan] if value.is_floating else [0, 1]
        a, i, b, j = columns = np.array(list(itertools.product(numbers, (0, 1), numbers, (0, 1)))).T
        with building(Block()):
            found = self(*(core.constant(column, x.dtype) for column, x in zip(columns, self.block.params)))
        values, positions = (np.asarray(result.known, np.float64) for result in found)
        for name, choose in (("max", np.maximum), ("min", np.minimum)):
            best = choose(a, b)
            first = np.minimum(*(np.where((x == best) | np.isnan(x), at, 2) for x, at in ((a, i), (b, j))))
            is_right = (positions == first) | (np.isnan(a) & np.isnan(b) & (positions == i))
            if np.array_equal(values, best, equal_nan=True) and is_right.all():
                return name
        return None

    def _only_chooses(self) -> bool:
        """Whether values meet only values and positions only positions, in ops that go by their order."""
        roles = {param: place % 2 for place, param in enumerate(self.block.params)}
        for op in self.block.ops:
            met = {roles.get(operand) for operand in op.operands if not operand.dtype.is_bool}
            if op.kind not in _BY_ORDER_ALONE or len(met) > 1 or (met and op.kind in (p.AND, p.OR, p.NOT)):
                return False
            if met and (role := met.pop()) is not None:
                roles[op.result] = role
        return all(roles.get(result) == place for place, result in enumerate(self.block.results))

    def sort_keys(self) -> list[SortKey] | None:
        """What a comparator sorts by, if it has the form `f(a) < f(b) or (f(a) == f(b) and ...)`.

        Its parameters alternate between the two elements that it compares.
        """
        if not self._is_elementwise:
            return None
        numbers, sides = self._numbering()
        keys, rest = [], self.block.results[0]
        while True:
            either = rest.defined_by(p.OR)
            less = (either.operands[0] if either else rest).defined_by(p.LESS)
            if less is None:
                return None
            low, high = less.operands
            if numbers[low] != numbers[high] or {sides[low], sides[high]} != {0b01, 0b10}:
                return None
            keys.append(SortKey(low, sides[low] == 0b10))
            if either is None:
                return keys
            both = either.operands[1].defined_by(p.AND)
            equal = both and both.operands[0].defined_by(p.EQUAL)
            compared = {(numbers[x], sides[x]) for x in equal.operands} if equal else None
            if both is None or compared != {(numbers[low], 0b01), (numbers[low], 0b10)}:
                return None
            rest = both.operands[1]

    def _numbering(self) -> tuple[dict[Value, int], dict[Value, int]]:
        """Value numbering that takes a comparator's two elements for one, and a bit for each that a value uses."""
        forms: dict[Hashable, int] = {}
        numbers = {param: forms.setdefault(at // 2, len(forms)) for at, param in enumerate(self.block.params)}
        sides = {param: 1 << at % 2 for at, param in enumerate(self.block.params)}
        for op in self.block.ops:
            parts = (op.attrs["value"].tobytes(),) if op.kind is CONSTANT else (numbers[x] for x in op.operands)
            numbers[op.result] = forms.setdefault((op.kind, op.result.dtype, *parts), len(forms))
            sides[op.result] = int(np.bitwise_or.reduce([0, *(sides[x] for x in op.operands)]))
        return numbers, sides


def _parts_summed(total: Value, part: Kind) -> set[Value]:
    """The complex numbers whose real or imaginary parts `total` adds."""
    terms = add.operands if (add := total.defined_by(p.ADD)) else ()
    return {op.operand for term in terms if (op := term.defined_by(part))}
