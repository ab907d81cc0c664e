"""Indices as linear forms, and the loops, loads and stores that use them.

Keeping an index linear shows whether a vector's lanes are equal, adjacent or scattered, lets the outer loops' part of
an address be computed outside, and leaves the constant part to the instruction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.squares import ZERO_BYTES, Square, zeros
from tflower.compiler.codegen.llvm import BOOL, I32, I64, U64, Number, Reg, Ty, as_reg


class Index:
    """`offset`, plus each register times its factor, plus `step` times the number of the lane. It never changes."""

    __slots__ = ("offset", "step", "terms")

    def __init__(self, terms: tuple[tuple[Reg, int], ...] = (), offset: int = 0, step: int | Reg = 0) -> None:
        self.terms, self.offset = terms, offset
        self.step: int | Reg = step.number if isinstance(step, Reg) and step.number is not None else step

    @staticmethod
    def of(number: Number | Index, step: int = 0) -> Index:
        if isinstance(number, Index):
            return number
        reg = as_reg(number)
        return Index(((reg, 1),), 0, step) if reg.number is None else Index((), reg.number, step)

    def __add__(self, number: Number | Index) -> Index:
        other = Index.of(number)
        if self is ZERO or other is ZERO:
            return other if self is ZERO else self
        return Index(self.terms + other.terms, self.offset + other.offset, self.step + other.step)

    def __mul__(self, number: Number) -> Index:
        by = as_reg(number)
        if by.number == 1 or self is ZERO:
            return self
        if by.number is not None:
            terms = tuple([(reg, factor * by.number) for reg, factor in self.terms]) if by.number else ()
            return Index(terms, self.offset * by.number, self.step * by.number)
        terms = (*((reg * by, factor) for reg, factor in self.terms), *([(by, self.offset)] if self.offset else []))
        return Index(terms, 0, by * self.step)

    @property
    def key(self) -> Hashable:
        return self.offset, str(self.step), *[(reg.ref, factor) for reg, factor in self.terms]

    @property
    def is_scattered(self) -> bool:
        return any(reg.ty.lanes > 1 for reg, _ in self.terms)

    @property
    def is_uniform(self) -> bool:
        return self.step == 0 and not self.is_scattered

    def is_within(self, size: Reg, lanes: int) -> bool:
        """Whether every lane's index is known to be in [0, size)."""
        ranges = [llvm.current().ranges.get(reg.ref) for reg, _ in self.terms]
        if size.number is None or not isinstance(self.step, int) or not all(ranges):
            return False
        ends = [(span[0] * factor, span[-1] * factor) for span, (_, factor) in zip(ranges, self.terms) if span]
        ends.append((self.offset, self.offset + self.step * (lanes - 1)))
        return sum(map(min, ends)) >= 0 and bool(sum(map(max, ends)) < size.number)

    def parts(self) -> list[Reg]:
        """Registers that add up to the first lane's index, those of the outer loops first."""
        function, key = llvm.current(), (Index, *[(reg.ref, factor) for reg, factor in self.terms])
        if (sums := function.memo.get(key)) is None:  # Neighbouring elements differ only in their offsets.
            by_depth: dict[tuple[int, int], Reg] = {}
            for reg, factor in self.terms:
                depth = reg.ty.lanes, function.depths.get(reg.ref, 0)
                by_depth[depth] = by_depth[depth] + reg * factor if depth in by_depth else reg * factor
            function.remember(key, sums := [by_depth[depth] for depth in sorted(by_depth)])
        return [*sums, as_reg(self.offset)]

    def value(self, lanes: int = 1) -> Reg:
        """A scalar if all the lanes are equal."""
        first = sum(self.parts(), as_reg(0))
        return first if self.step == 0 or lanes == 1 else first + llvm.vector(range(lanes), I64) * self.step

    def address(self, start: Reg, ty: Ty) -> Reg:
        for part in self.parts():
            start = start.at(part, ty)
        return start


ZERO = Index()


@dataclass(frozen=True, eq=False)
class Lanes:
    """How many elements are computed at once. Memory may be touched only under `mask`, and only if `guard` holds."""

    count: int = 1
    mask: Reg | None = None
    guard: Reg | None = None
    square: Square | None = None
    first: int | None = None  # If the mask is known to hold for just so many lanes at the start.

    @property
    def key(self) -> Hashable:
        return self.count, str(self.mask), str(self.guard)

    def only_where(self, condition: Reg) -> Lanes:
        if condition.number:
            return self
        if condition.ty.lanes == 1:
            return replace(self, guard=condition if self.guard is None else self.guard & condition)
        return replace(self, mask=condition if self.mask is None else self.mask & condition, first=None)


def flat_index(index: Sequence[Index], sizes: Sequence[Reg]) -> Index:
    flat, stride = ZERO, as_reg(1)
    for position in reversed(range(len(index))):
        flat += index[position] * stride
        if position:
            stride *= sizes[position]
    return flat


def unflatten(flat: Reg, sizes: Sequence[Reg]) -> list[Index]:
    """Of a position that is not negative, since unsigned division is the shorter."""
    index, flat = [], flat.to(U64)
    for size in reversed(sizes[1:]):
        index.append(below((flat % size).to(I64), size))
        flat //= size
    return [below(flat.to(I64), sizes[0]), *reversed(index)] if sizes else []


def below(position: Reg, end: Reg) -> Index:
    """An index that the caller knows to be in [0, end)."""
    if end.number is not None and position.number is None:
        llvm.current().ranges.setdefault(position.ref, range(end.number))
    return Index.of(position)


def product(sizes: Sequence[Number]) -> Reg:
    total = as_reg(1)
    for size in sizes:
        total *= size
    return total


def load(start: Reg, ty: Ty, flat: Index, lanes: Lanes) -> Reg:
    """From memory that does not change while the index can be reached. Equal lanes give a scalar, inactive ones 0."""
    count, mask, guard = lanes.count, lanes.mask, lanes.guard
    if flat.is_scattered or (count > 1 and flat.step not in (0, 1) and isinstance(flat.step, int)):
        return _load_apart(start, ty, flat, lanes)
    near = flat.offset if abs(flat.offset * ty.size) < ZERO_BYTES // 4 else 0
    address = (flat + -near).address(start, ty)
    if guard is not None:  # Choosing before the constant offset is added lets neighbouring loads share the choice.
        address = llvm.select(guard, address, zeros())
    if llvm.current().avoids_indexed_loads:
        address = llvm.opaque(address)
    address = address.at(near, ty)
    if flat.step == 0 or count == 1:
        return address.load(ty, unchanging=True)
    if flat.step == 1:
        return address.load(ty.times(count), mask, unchanging=True)
    assert isinstance(flat.step, Reg)
    step, loaded = flat.step, llvm.Variable(ty.times(count))

    def repeat() -> None:
        active = llvm.const(True, BOOL) if mask is None else mask
        one = load(start, ty, Index(flat.terms, flat.offset), lanes.only_where(llvm.any_lane(active)))
        loaded.set(llvm.select(active, one, 0))

    def unusual() -> None:
        llvm.branch(step.eq(0), repeat, lambda: loaded.set(_load_apart(start, ty, flat, lanes)))

    llvm.branch(step.eq(1), lambda: loaded.set(address.load(ty.times(count), mask)), unusual)
    return loaded.get()


def _load_apart(start: Reg, ty: Ty, flat: Index, lanes: Lanes) -> Reg:
    count, mask, guard = lanes.count, lanes.mask, lanes.guard
    square = lanes.square
    is_square = square and sum(factor for reg, factor in flat.terms if reg.ref == square.corner) == 1
    if square and is_square and not flat.is_scattered and isinstance(flat.step, int):
        first = Index(flat.terms, flat.offset - square.column).address(start, ty)
        return square.load(first, flat.step, ty.times(count), mask, guard)
    if mask is None and guard is None and not flat.is_scattered:
        if flat.step == -1:
            backwards = (flat + (1 - count)).address(start, ty).load(ty.times(count), unchanging=True)
            return backwards.shuffle(range(count - 1, -1, -1))
        if flat.step in (2, 3, 4) and isinstance(flat.step, int):
            span = (count - 1) * flat.step + 1
            low, high = (  # Two loads that overlap, so that neither runs past the last element.
                (flat + skip).address(start, ty).load(ty.times(2 * count if flat.step > 2 else count), unchanging=True)
                for skip in (0, span - (2 * count if flat.step > 2 else count))
            )
            half = low.ty.lanes
            places = [lane * flat.step for lane in range(count)]
            return low.shuffle([place if place < half else place - span + 2 * half for place in places], high)
    if guard is not None:
        mask = guard.splat(count) if mask is None else mask & guard
    if flat.is_scattered or not isinstance(flat.step, int):
        addresses = start.at(flat.value(count), ty)
        if mask is not None and not llvm.current().unit.target.has_mask_registers:  # Each lane would be a branch.
            addresses, mask = llvm.select(mask, addresses, zeros()), None
    else:
        offsets = llvm.vector([lane * flat.step for lane in range(count)], I32 if abs(flat.step) < 1 << 20 else I64)
        addresses = flat.address(start, ty).at(offsets, ty)
    return addresses.load(ty.times(count), mask, unchanging=True)


def store(start: Reg, flat: Index, value: Reg, lanes: Lanes) -> None:
    """To adjacent elements. Without mask registers a masked store is slow, so known lanes are stored in pieces."""
    value = value.splat(lanes.count)
    if lanes.first is None or llvm.current().unit.target.has_mask_registers:
        return flat.address(start, value.ty).store(value, lanes.mask)
    done = 0
    while done < lanes.first:
        piece = 1 << ((lanes.first - done).bit_length() - 1)
        (flat + done).address(start, value.ty).store(value.shuffle(range(done, done + piece)))
        done += piece


def store_interleaved(start: Reg, flat: Index, values: Sequence[Reg], lanes: Lanes) -> None:
    """To adjacent elements: the first lane of each value, then the second of each, and so on."""
    count, ways = lanes.count, len(values)
    for first in range(0, count * ways, count):
        places = [divmod(place, ways) for place in range(first, first + count)]
        if count == 1:
            store(start, flat + first, values[first], lanes)
            continue
        mixed = values[0].splat(count).shuffle([lane for lane, _ in places])
        for number, value in enumerate(values[1:], 1):
            taken = [count + lane if way == number else kept for kept, (lane, way) in enumerate(places)]
            mixed = mixed.shuffle(taken, value.splat(count))
        if lanes.first is not None:
            store(start, flat + first, mixed, first_lanes(count, lanes.first * ways - first))
        else:
            mask = None if lanes.mask is None else lanes.mask.shuffle([lane for lane, _ in places])
            store(start, flat + first, mixed, Lanes(count, mask))


def first_lanes(count: int, wanted: Number) -> Lanes:
    """`count` lanes, of which only so many are in use."""
    wanted = as_reg(wanted)
    if count == 1 or (wanted.number is not None and wanted.number >= count):
        return Lanes(count)
    if wanted.number is not None:
        return Lanes(count, llvm.vector([lane < wanted.number for lane in range(count)], BOOL), first=wanted.number)
    return Lanes(count, llvm.vector(range(count), I32) < llvm.minimum(wanted, count).to(I32))


def lanes_for(size: Reg, widest: int) -> int:
    return widest if size.number is None else min(widest, 1 << max(int(size.number) - 1, 0).bit_length())


def vector_loop(
    start: Index,
    size: Reg,
    width: int,
    unroll: int,
    body: Callable[[Index, Lanes], None],
    may_overlap: bool = False,
    divisor: int = 1,
) -> None:
    """Cover `size` elements from `start` with `unroll` vectors at a time, and what is left with masked ones.

    With `may_overlap`, the last step moves back over the one before instead, where the size is known to allow that.
    `divisor` is known to divide the size. Where vectors do too, nothing is left.
    """
    if size.number is None and divisor % width == 0:
        wide = math.gcd(divisor, width * unroll)
        with llvm.loop(0, size, wide) as position:
            body(start + Index.of(position, int(wide > 1)), Lanes(wide))
        return
    wide = width * unroll
    whole = size - size % wide
    if size.number is None and llvm.current().unit.target.has_mask_registers:  # One loop is half the code.
        whole, width = as_reg(0), wide

    def run(position: Number, lanes: Lanes) -> None:
        body(start + Index.of(position, int(lanes.count > 1)), lanes)

    if may_overlap and size.number is not None and size.number > wide and size.number % wide:
        with llvm.loop(0, whole + wide, wide) as position:
            run(llvm.minimum(position, size - wide), Lanes(wide))
        return
    if whole.number != 0:
        with llvm.loop(0, whole, wide) as position:
            run(position, Lanes(wide))
    if size.number is None and (wide > 1 or whole.number == 0):
        with llvm.loop(whole, size, width) as position:
            run(position, first_lanes(width, size - position))
    elif (rest := size % wide).number:
        run(whole, first_lanes(lanes_for(rest, wide), rest))


@contextmanager
def loop_nest(sizes: Sequence[Reg]) -> Iterator[list[Index]]:
    with ExitStack() as loops:
        yield [Index.of(loops.enter_context(llvm.loop(0, size))) for size in sizes]
