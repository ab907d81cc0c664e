"""Gives independent chains of kernels a thread each, where that is quicker than to divide each kernel among them all.

Small kernels cannot be divided at all, and middling ones lose much of the gain in handing their results from core to
core. A recommender's towers, an ensemble's members and an unrolled recurrence's directions are such chains.

    %a = kernel %x { ... }            %b, %d = sections {threads = [2, 1024]} () {
    %b = kernel %a { ... }              %a = kernel %x { ... }
    %c = kernel %x { ... }      ->      %b1 = kernel %a { ... } } do () {
    %d = kernel %c { ... }              %c = kernel %x { ... }
    %y = kernel %b, %d { ... }          %d1 = kernel %c { ... } }
                                      %y = kernel %b, %d { ... }

The chains are sought behind each *join*, an op that needs several others. Later joins come first, as their chains
are the longer ones. What the chains have in common is their *trunk*, and runs before them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import compress, groupby
from operator import or_

import numpy as np

from tflower.compiler.backends.cpu.launch import PARALLEL_CYCLES
from tflower.compiler.core.axes import is_alias
from tflower.compiler.core.work import kernel_work
from tflower.compiler.ir.nodes import CONSTANT, FUSED, KERNEL, SECTIONS, Block, Module, Op, Value
from tflower.compiler.ir.rewriting import count_uses
from tflower.passes.cpu.ordering import may_overtake_kernels
from tflower.runtime.dtypes import Array

_LONGEST_STRETCH = 4096
"""Ops that are searched together. The search takes memory in the square of their number."""
_HANDOVER_CYCLES, _BYTES_A_CYCLE = PARALLEL_CYCLES / 2, 32
"""To start threads on a job and wait for them; and the rate at which results reach another core."""
_LEAST_GAIN = 1.05
"""A thread cannot help with another's section, so a tie goes to dividing the kernels."""
_LEAST_SHARE = 0.005
"""Of a stretch's time, for a saving to be worth the code."""
_MOST_IMBALANCE = 8
"""Of the largest section's work over that of any other."""
_MOST_INPUTS = 2000
"""Each is an argument of one function, and LLVM takes more than linear time and memory in their number."""
_THREADS = np.arange(2, 1025)


def form_sections(module: Module, lanes: int) -> None:
    for function in module.functions.values():
        _form_in(function.body, cache(partial(count_uses, function.body)), lanes)


def _form_in(block: Block, uses: Callable[[], Counter[Value]], lanes: int) -> None:
    for op in block.ops:
        for region in op.regions if op.kind not in FUSED else ():
            _form_in(region, uses, lanes)
    ops: list[Op] = []
    for stretch in _stretches(block):
        cycles = [kernel_work(op) / lanes if _fits_a_section(op) else 0 for op in stretch]
        ops += _Stretch(stretch, cycles).in_sections(uses) if sum(cycles) > 2 * PARALLEL_CYCLES else stretch
    block.ops = ops


def _stretches(block: Block) -> Iterator[list[Op]]:
    for _, run in groupby(block.ops, may_overtake_kernels):
        ops = list(run)
        yield from (ops[start : start + _LONGEST_STRETCH] for start in range(0, len(ops), _LONGEST_STRETCH))


def _fits_a_section(op: Op) -> bool:
    """A section needs no more than addresses that are planned in advance."""
    return op.kind is KERNEL and all(x.is_static and x.rank for x in op.results)


class _Stretch:
    """Ops that may change places as far as their operands allow. Each goes by its place, and a set is a mask."""

    def __init__(self, ops: Sequence[Op], cycles: Sequence[float]) -> None:
        places = {result: place for place, op in enumerate(ops) for result in op.results if op.kind is not CONSTANT}
        self.ops, self.cycles = ops, np.array(cycles, float)
        self.inputs = [sorted({places[x] for x in op.operands if x in places}) for op in ops]
        self.ancestors = np.eye(len(ops), dtype=bool)
        self.may_wait_until = np.array([len(ops) if is_alias(op) and op.result.rank else 0 for op in ops])
        for place, inputs in enumerate(self.inputs):
            for other in inputs:
                self.ancestors[place] |= self.ancestors[other]
                self.may_wait_until[other] = min(self.may_wait_until[other], place)
        self.stays_outside = np.array([not _fits_a_section(op) for op in ops])
        self.is_free = np.ones(len(ops), bool)  # Not in a section yet.

    def in_sections(self, uses: Callable[[], Counter[Value]]) -> list[Op]:
        """The end of the stretch counts as a join of all the ops that no other needs."""
        last = sorted(set(range(len(self.ops))).difference(*self.inputs))
        backwards = self._sections_before(len(self.ops), last, uses)[::-1]
        for place in reversed(range(len(self.ops))):
            if self.is_free[place]:
                backwards += [self.ops[place], *self._sections_before(place, self.inputs[place], uses)[::-1]]
        return backwards[::-1]

    def _sections_before(self, join: int, inputs: Sequence[int], uses: Callable[[], Counter[Value]]) -> list[Op]:
        apart = [place for place in inputs[:-1] if not self.ancestors[inputs[-1], place]]
        if not apart or (beyond := self._beyond_trunk(join, [*apart, inputs[-1]])) is None:
            return []
        waiting = beyond & (self.may_wait_until >= join)
        beyond &= ~waiting & ~self.ancestors[beyond & ~waiting & self.stays_outside].any(0)
        chains = sorted(self._connected(beyond), key=self._cycles_of, reverse=True)
        chains = [x for x in chains if _MOST_IMBALANCE * self._cycles_of(x) > self._cycles_of(chains[0])]
        if len(chains) < 2 or not (threads := self._threads_that_gain(chains)):
            return []
        self.is_free[np.concatenate(chains)] = self.is_free[waiting] = False
        sections = _as_sections([[self.ops[place] for place in chain] for chain in chains], threads, uses())
        return [sections, *compress(self.ops, waiting)]

    def _beyond_trunk(self, join: int, inputs: Sequence[int]) -> Array | None:
        """The trunk is what the two inputs with the most work behind them share. None if one has little else."""
        behind = [self.ancestors[place] for place in inputs]
        first = max(behind, key=self._cycles_of)
        second = max(behind, key=lambda other: self._cycles_of(other & ~first))
        most, least = self._cycles_of(first & ~second), self._cycles_of(second & ~first)
        if least < max(PARALLEL_CYCLES / 4, most / _MOST_IMBALANCE):
            return None
        beyond: Array = self.is_free & ~(first & second)
        beyond[: np.argmax(beyond & reduce(or_, behind))] = beyond[join:] = False
        return beyond

    def _cycles_of(self, ops: Array | list[int]) -> float:
        return float(self.cycles[ops].sum())

    def _connected(self, mask: Array) -> list[list[int]]:
        """The connected components, each in order."""
        leaders: dict[int, int] = {}

        def leader(place: int) -> int:
            while leaders[place] != place:
                leaders[place] = place = leaders[leaders[place]]
            return place

        for place in np.flatnonzero(mask).tolist():
            leaders[place] = place
            leaders.update({leader(other): place for other in self.inputs[place] if other in leaders})
        components: dict[int, list[int]] = {}
        for place in leaders:
            components.setdefault(leader(place), []).append(place)
        return list(components.values())

    def _threads_that_gain(self, chains: Sequence[list[int]]) -> tuple[int, int] | None:
        """The fewest and the most. `chains` has the largest first."""
        ops = [self.ops[place] for chain in chains for place in chain]
        inputs = {x for op in ops for x in op.operands}.difference(*(op.results for op in ops))
        if len(inputs) > _MOST_INPUTS:
            return None
        divided, whole = self._cycles_if_divided(chains), self._cycles_if_whole(chains, inputs)
        is_noticeable = (divided - whole) * _THREADS > _LEAST_SHARE * self.cycles.sum()
        gaining = _THREADS[is_noticeable & (whole * _LEAST_GAIN < divided)].tolist()
        unbroken = [count for at, count in enumerate(gaining) if count == gaining[0] + at]
        return (unbroken[0], unbroken[-1]) if unbroken else None

    def _cycles_if_divided(self, chains: Sequence[list[int]]) -> Array:
        """For each of `_THREADS`, which share one kernel after another, and so read each other's results."""
        places = [place for chain in chains for place in chain]
        large = [place for place in places if self.cycles[place] >= PARALLEL_CYCLES]
        waiting = len(large) * _HANDOVER_CYCLES + _cycles_to_move(x for at in large for x in self.ops[at].results)
        cycles: Array = self._cycles_of(places) - self._cycles_of(large) * (1 - 1 / _THREADS) + waiting
        return cycles

    def _cycles_if_whole(self, chains: Sequence[list[int]], inputs: Iterable[Value]) -> Array:
        """For each of `_THREADS`, which take whole chains, and so read the others' parts of the trunk's results."""
        works = np.array([self._cycles_of(chain) for chain in chains])
        crowded = works[::-1].cumsum()[(len(works) - 1) // _THREADS]  # Some thread gets that many of the chains.
        waiting = 2 * _HANDOVER_CYCLES + _cycles_to_move(x for x in inputs if x.known is None)
        cycles: Array = np.maximum(np.maximum(crowded, works[0]), works.sum() / _THREADS) + waiting
        return cycles


def _cycles_to_move(values: Iterable[Value]) -> float:
    return sum(x.fixed_bytes for x in values) / _BYTES_A_CYCLE


def _as_sections(chains: Sequence[Sequence[Op]], threads: tuple[int, int], uses: Counter[Value]) -> Op:
    """The op takes over the values that others need, so its regions hold copies."""
    copies: dict[Value, Value] = {}

    def copied(kernel: Op) -> Op:
        operands, types = [copies.get(x, x) for x in kernel.operands], [x.type for x in kernel.results]
        copy = Op(KERNEL, operands, types, kernel.attrs, regions=kernel.regions, node=kernel.node)
        copies.update(zip(kernel.results, copy.results))
        return copy

    inner_uses = Counter(x for chain in chains for kernel in chain for x in kernel.operands)
    needed = [[x for kernel in chain for x in kernel.results if uses[x] > inner_uses[x]] for chain in chains]
    regions = [Block([], list(map(copied, chain)), [copies[x] for x in own]) for chain, own in zip(chains, needed)]
    op = Op(SECTIONS, (), (), {"threads": threads}, regions=regions, node=chains[0][-1].node)
    return op.take_over(x for own in needed for x in own)
