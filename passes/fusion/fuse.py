"""Groups tensor ops into kernels, each a loop nest with one result, so that what lies between never reaches memory.

A value is *stored* if something other than a kernel needs it, or if computing it wherever it is used would cost more
than loading it. Every stored value is the result of a kernel, which holds all the unstored ops behind it.
In these rules, each line to the right of an arrow is one kernel.

A value with one reader is computed inside it:

    %a = exp %x
    %y = add %a, %b             ->  %y = add(exp(%x), %b)

A cheap value is computed again by each of a few readers, and a dear one is stored:

    %a = negate %x                  %y = abs(negate(%x))
    %y = abs %a                 ->  %z = sqrt(negate(%x))
    %z = sqrt %a

Even a stored value is computed again, if it repeats a scalar, or is large and cheap and the kernel reads its source.

What a broadcast, a window or a product reads many times is stored. A view is always free:

    %a = exp %x                     %a = exp(%x)
    %t = transpose %a           ->  %y = dot(transpose(%a), %w)
    %y = dot %t, %w

But a gather computes its cheap positions, and the few rows that it takes of a large table:

    %i = convert %ids
    %t = exp %table             ->  %y = gather(exp(%table), convert(%ids))
    %y = gather %t, %i

What follows a product or a pooling is its epilogue, applied in registers. A kernel has at most one such anchor:

    %d = dot %x, %w
    %s = add %d, %b             ->  %y = maximum(add(dot(%x, %w), %b), 0)
    %y = maximum %s, %zero
"""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import Walker, is_alias, is_transposed, overflows_cache, reduces_rows
from tflower.compiler.ir.nodes import CONSTANT, FUSED, KERNEL, Block, Module, Op, Trait, Value
from tflower.compiler.ir.rewriting import Substitution
from tflower.passes.fusion.budget import Budget

_LARGEST_KERNEL = 96
"""Ops. It bounds LLVM's time, and lets a long chain share a few kernels."""
_DEAREST_REPEATED = 10
"""Instructions that are worth spending again on each element to save storing and loading it."""
_MOST_REPEATS = 6
_MOST_OWN_CONSTANTS = 128
_REREADING = (p.DOT, p.WINDOW, p.GATHER, p.PAD)
_LOOPS = (p.IOTA, p.PAD, p.GATHER, p.CONCAT, p.REDUCE, p.DOT, p.PACK)


class _Reading(enum.IntEnum):
    """How often a kernel asks for each element of a value."""

    IN_PLACE = 0  # Once, at the place where the result is written.
    ONCE = 1
    AGAIN = 2  # Each time for a gather, beside which a cheap value costs little.
    OFTEN = 3
    IN_A_TILE = 4  # In the innermost loop of a product, which has room for addresses only.


class _Use(NamedTuple):
    root: Value
    through: Op | None  # The last op on the way from the root that changed the index.
    reading: _Reading


def fuse(module: Module) -> None:
    budget = Budget()
    for function in module.functions.values():
        _fuse_block(function.body, budget)


def _is_fusible(op: Op) -> bool:
    """Arithmetic on scalars stays outside kernels, in registers."""
    if op.kind.traits & Trait.ELEMENTWISE:
        return op.result.rank > 0
    return bool(op.kind.traits & Trait.VIEW) or op.kind in _LOOPS


def _fuse_block(block: Block, budget: Budget) -> None:
    for op in block.ops:
        for region in op.regions if op.kind not in FUSED else ():
            _fuse_block(region, budget.within(op))
    fusible = {op.result: op for op in block.ops if _is_fusible(op)}
    others = set(block.ops).difference(fusible.values())
    choice = _Choice(block, fusible, others)
    stored = choice.stored
    order = {op: position for position, op in enumerate(block.ops)}
    passed, has_large = _passed_constants(block), any(map(overflows_cache, stored & choice.cheap))

    def is_in_memory(value: Value) -> bool:
        op = fusible.get(value)
        return op is None or (is_in_memory(op.operand) if op.kind is p.RESHAPE else value in stored)

    def inside(value: Value) -> Op | None:
        op = fusible.get(value)
        if op is None:
            is_immediate = not value.rank and value.dtype.kind != "O" and value not in passed
            return value.defined_by(CONSTANT) if is_immediate else None
        is_free = (op.kind is p.RESHAPE and value.rank) or (op.kind is p.BROADCAST and not op.operand.rank)
        return op if value not in stored or is_free else None

    def behind(root: Op) -> set[Op]:
        members, pending = {root}, list(root.operands)
        while pending:
            if (member := inside(pending.pop())) and member not in members:
                members.add(member)
                pending += member.operands
        return members

    def with_recomputed(members: set[Op], at_hand: set[Value]) -> set[Op]:
        """Also the ops of each large, cheap value whose sources are at hand, or loaded by the kernel anyway."""
        if any(member.kind in _REREADING for member in members):
            return members
        loaded = _large_operands(members)
        for op in sorted((fusible[value] for value in loaded & choice.cheap), key=order.__getitem__):
            sources = _large_operands(again := behind(op))
            if sources and sources <= loaded | at_hand and _is_plain(again) and _can_index(members | again):
                members = members | again
        return members

    def in_order(members: set[Op]) -> list[Op]:
        return sorted(members, key=lambda member: order.get(member, -1))

    def apart(members: list[Op]) -> Iterator[Op]:
        for member in members:
            if member is members[-1] or not (member.kind is CONSTANT or member.kind.traits & Trait.VIEW):
                stored.add(member.result)
                yield _outline(in_order(behind(member)), member)

    ops: list[Op] = []
    for op in block.ops:
        if op in others or (is_alias(op) and is_in_memory(op.result) and is_in_memory(op.operand)):
            ops.append(op)
        elif op.result in stored:
            members = in_order(with_recomputed(behind(op), _read_by_sibling(op, ops)) if has_large else behind(op))
            ops += [_outline(members, op)] if budget.allows(members) else apart(members)
    block.ops = ops


def stored_reduction(op: Op) -> Op | None:
    """The reduction whose result is a kernel's, as it is."""
    store = op.regions[0].results[0].op if op.kind is KERNEL else None
    return store.operand.defined_by(p.REDUCE) if store else None


def _read_by_sibling(op: Op, before: list[Op]) -> set[Value]:
    """The operands of the kernel just before, if it is a reduction like `op`. The two are likely to share a pass."""
    last = stored_reduction(before[-1]) if op.kind is p.REDUCE and before else None
    is_sibling = last and last.attrs == op.attrs and last.operand.type == op.operand.type
    return set(before[-1].operands) if is_sibling else set()


def _large_operands(members: set[Op]) -> set[Value]:
    operands = {x for member in members for x in member.operands} - {member.result for member in members}
    return set(filter(overflows_cache, operands))


def _is_plain(members: set[Op]) -> bool:
    return all(op.kind.traits & Trait.ELEMENTWISE or op.kind in (p.BROADCAST, p.RESHAPE, CONSTANT) for op in members)


def _can_index(members: set[Op]) -> bool:
    """Whether a kernel of these ops can follow each of its reshapes. A broadcast behind one may be in the way."""
    walker = Walker({member.result for member in members}.__contains__)
    return all(walker.can_reshape(op) for op in members if op.kind is p.RESHAPE)


def _passed_constants(block: Block) -> set[Value]:
    """Where very many numbers are each used once, kernels take them as arguments, and so can share their code."""
    users = Counter(x for op in block.ops for x in op.operands if not x.type.shape and x.defined_by(CONSTANT))
    own = {value for value, count in users.items() if count == 1 and value.dtype.is_floating}
    return own if len(own) > _MOST_OWN_CONSTANTS else set()


def _outline(members: list[Op], root: Op) -> Op:
    """A kernel that takes over the result of `root`."""
    members = _in_order_of_use(members)
    own = {member.result for member in members}
    operands = list(dict.fromkeys(value for member in members for value in member.operands if value not in own))
    region, copies = Block([operand.twin() for operand in operands]), Substitution()
    copies.rename(operands, region.params)
    region.ops = [copies.copy_op(member) for member in members]
    region.ops.append(Op(p.STORE, [copies[root.result]], [root.result.type], node=root.node))
    region.results = [region.ops[-1].result]
    return Op(KERNEL, operands, (), regions=[region], node=root.node).take_over(root.results)


def _in_order_of_use(members: list[Op]) -> list[Op]:
    """Constants may come from any block around, so they are put first, in an order that does not vary."""
    computed = [member for member in members if member.kind is not CONSTANT]
    if not (constants := set(members).difference(computed)):
        return members
    used = (value.op for member in computed for value in member.operands)
    return [*dict.fromkeys(op for op in used if op and op in constants), *computed]


class _Choice:
    """Decides what is stored, from the last op back to the first."""

    def __init__(self, block: Block, fusible: dict[Value, Op], others: set[Op]) -> None:
        self.stored = {value for value, op in fusible.items() if _stands_alone(op, value)}
        self.stored.update(block.results, *(op.uses() + op.captures() for op in others))
        self._fusible = fusible
        self._users = Counter(operand for op in fusible.values() for operand in set(op.operands))
        self.cheap = self._find_cheap()
        self._epilogues = self._find_epilogues()
        self._uses: dict[Value, set[_Use]] = defaultdict(set)
        self._sizes: dict[Value, int] = defaultdict(int)
        self._anchored: set[Value] = set()
        for value, op in reversed(fusible.items()):
            self._decide(value, op)

    def _find_cheap(self) -> set[Value]:
        """The values that are quick to compute from at most one large tensor."""
        walker = Walker(lambda value: value in self._fusible and value not in self.stored)
        costs: dict[Value, tuple[int, Collection[Value]]] = {}
        cheap = set()
        for value, op in self._fusible.items():
            assert isinstance(op.kind, p.Primitive)
            if op.kind is p.RESHAPE and not self._can_reshape(walker, op):
                self.stored.add(op.operand)
            if op.kind in (p.DOT, p.REDUCE):
                continue
            cost, sources = op.kind.cost, set[Value]()
            for operand in set(op.operands) if op.kind is not p.BROADCAST else ():
                more, others = (0, (operand,)) if operand in self.stored or operand not in costs else costs[operand]
                cost += more
                if len(sources) < 2:
                    sources.update(others)
            if cost <= _DEAREST_REPEATED and len(sources) <= 1:
                cheap.add(value)
            if value in cheap or self._users[value] == 1:
                costs[value] = cost, sources
        return cheap

    def _find_epilogues(self) -> set[Value]:
        """The values that a product or a pooling could compute as it stores its own, if it were fused up to there."""
        if not any(op.kind in (p.DOT, p.REDUCE) for op in self._fusible.values()):
            return set()
        is_pointwise = {
            op: op.kind is p.RESHAPE or bool(op.kind.traits & Trait.ELEMENTWISE) for op in self._fusible.values()
        }
        ends = {value for op, flag in is_pointwise.items() if not flag for value in op.operands} | self.stored
        found: set[Value] = set()
        for value, op in self._fusible.items():
            follows = is_pointwise[op] and any(operand in found and operand not in ends for operand in op.operands)
            if follows or op.kind in (p.DOT, p.REDUCE):
                found.add(value)
        return found

    def _can_reshape(self, walker: Walker, op: Op) -> bool:
        try:
            return walker.can_reshape(op)
        except RecursionError:
            return False

    def _decide(self, value: Value, op: Op) -> None:
        uses = self._uses.pop(value, set())
        if op.kind is p.RESHAPE and value in self.stored:
            self.stored.add(op.operand)  # The same memory serves both.
            if not value.rank:
                return
        elif value in self.stored or not self._may_fuse(op, uses):
            self.stored.add(value)
            uses = {_Use(value, None, _Reading.IN_PLACE)}
        for use in uses:
            self._sizes[use.root] += 1
            if op.kind in (p.DOT, p.REDUCE):
                self._anchored.add(use.root)
            for position, operand in enumerate(op.operands):
                if operand in self._fusible:
                    self._uses[operand].add(_passed_on(use, op, position))

    def _may_fuse(self, op: Op, uses: set[_Use]) -> bool:
        if op.kind in (p.RESHAPE, p.BROADCAST, p.WINDOW) or not uses:
            return True
        reading = _Reading.IN_PLACE
        for use in uses:
            if self._sizes[use.root] >= _LARGEST_KERNEL and not use.root.defined_by(p.CONCAT):
                return False
            reading = max(reading, use.reading)
        if op.kind.traits & Trait.VIEW:
            return True
        if op.result in self._epilogues:
            root = next(iter(uses)).root
            is_taken = root in self._anchored and (op.kind in (p.DOT, p.REDUCE) or self._has_own_product(op))
            is_aligned = root.shape[-1:] == op.result.shape[-1:]
            is_in_place = reading is _Reading.IN_PLACE or (op.kind is p.REDUCE and all(map(_moves_rows, uses)))
            return len(uses) == 1 and is_in_place and is_aligned and not is_taken
        if reading is _Reading.AGAIN and op.kind.traits & Trait.ELEMENTWISE:
            return op.result in self.cheap and len(uses) == 1
        if reading >= _Reading.AGAIN:
            return reading <= _Reading.OFTEN and op.kind in (p.PAD, p.IOTA)
        is_read_once = len(uses) == 1 or len({use[:2] for use in uses}) == 1
        return is_read_once or (op.result in self.cheap and len(uses) <= _MOST_REPEATS)

    def _has_own_product(self, op: Op) -> bool:
        """Whether it is a sum with a product that nothing else reads. Storing that would save nothing."""
        terms = (x for x in op.operands if op.kind is p.ADD and self._users[x] == 1 and x not in self.stored)
        return any((x.op.operand if x.op and x.op.kind is p.RESHAPE else x).defined_by(p.DOT) for x in terms)


def _moves_rows(use: _Use) -> bool:
    """Whether the kernel only puts the value's rows in another order."""
    return use.through is not None and use.through is use.root.defined_by(p.TRANSPOSE) and not is_transposed(use.root)


def _stands_alone(op: Op, result: Value) -> bool:
    if op.kind is p.REDUCE and (op.attrs.get("block") or reduces_rows(op)):
        return True
    return op.kind in (p.CONCAT, p.PACK) or "density" in op.attrs or not result.shape


def _passed_on(use: _Use, op: Op, position: int) -> _Use:
    if op.kind.traits & Trait.ELEMENTWISE or op.kind is p.RESHAPE:
        return use
    if op.kind is p.DOT:
        reading = _Reading.IN_A_TILE
    elif op.kind is p.GATHER and position:
        reading = _Reading.ONCE if op.operands[position].shape == op.result.shape else _Reading.AGAIN
    elif op.kind is p.GATHER and 0 < 2 * op.result.fixed_bytes < op.operand.fixed_bytes:
        reading = _Reading.ONCE  # Most elements are not read at all.
    else:
        reading = _Reading.OFTEN if op.kind in (p.BROADCAST, p.WINDOW, p.GATHER) else _Reading.ONCE
    return _Use(use.root, op, max(reading, use.reading))
