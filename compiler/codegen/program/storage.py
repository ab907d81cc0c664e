"""The memory plan of a function: where each value lives, and after which op it is let go.

What has a fixed size and stays in its block shares one arena. What leaves its block, or has a run-time size, is a
counted block of the heap, so loops, lists and results hand tensors on without a copy, and the only holder of one may
change it in place.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence

from tflower.compiler.codegen.program.arena import Arena, captured_tensors, in_whole_lines
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_alias
from tflower.compiler.ir.nodes import CALL, CONSTANT, FUSED, IF, WHILE, Block, Op, Value
from tflower.runtime import dtypes
from tflower.runtime.os.guard_pages import guarded_side

SMALL_BYTES = 256
"""Up to this size a tensor is copied rather than counted, which lets LLVM keep it in registers."""
_STACK_BYTES = 16 << 10
"""For the small tensors of one function, which must run on a thread with a stack of 128 KiB."""
BUFFER_BYTES, _MOST_BUFFERS = 1024, 16
"""The small-buffer optimisation: a value of run-time size that turns out to fit takes room on the stack."""
_KEPT_BYTES = 4 << 20
"""Of vacated places that wait in an arena. It bounds what they add to its size; older ones have left the caches."""
_LARGEST_IN_ARENA = 1 << 40


class Home(enum.Enum):
    REGISTER = enum.auto()
    STACK = enum.auto()
    ARENA = enum.auto()
    HEAP = enum.auto()
    BORROWED = enum.auto()  # A constant, a variable, or an argument that outlives the function.


def is_list(value: Value) -> bool:
    """A box is a list of one slot."""
    return value.is_box or value.dtype is dtypes.variant


def is_scalar(value: Value) -> bool:
    return not is_list(value) and value.rank == 0


def static_bytes(value: Value) -> int | None:
    size = None if is_list(value) else value.static_size
    return None if size is None else size * value.dtype.size


def _handed_on(op: Op) -> Sequence[Value]:
    if op.kind in (WHILE, p.BOX, p.LIST_SET, p.TO_STRING) or (op.kind is CALL and op.results):
        return op.operands
    return op.operands[:1] if op.kind in (p.SCATTER, p.UPDATE) else ()


class MemoryPlan:
    """An alias lives in its `root`. `deaths` lists the heap roots to release after an op, or on entering a block."""

    def __init__(self, body: Block, owns_params: bool, may_recurse: bool) -> None:
        self.homes: dict[Value, Home] = {}
        self.arena = Arena(_KEPT_BYTES)
        self.slots: dict[Value, int] = {}  # Where the frame notes the owner, so that a failure can release it.
        self.buffers: dict[Value, int] = {}
        self.deaths: dict[Op | Block, list[Value]] = defaultdict(list)
        self.leavers: dict[Block, list[Value]] = defaultdict(list)  # Heap roots that live until the block yields.
        self.slot_count = self._stacked = 0
        self._roots: dict[Value, Value] = {}
        self._free_slots: list[int] = []
        self._escaping: set[Value] = set()
        self._buffer_count = 0 if may_recurse or guarded_side() else _MOST_BUFFERS
        self._find_aliases(body)
        for param in body.params:
            self._place(param, None if owns_params or is_scalar(param) else Home.BORROWED)
        self._plan(body, body.params)

    def root(self, value: Value) -> Value:
        return self._roots.get(value, value)

    def home(self, value: Value) -> Home:
        return self.homes.get(self.root(value), Home.REGISTER)

    def _find_aliases(self, block: Block) -> None:
        for op in block.ops:
            if is_alias(op) and op.result.rank and op.operand.rank:
                self._roots[op.result] = self.root(op.operand)
            self._escaping.update(map(self.root, _handed_on(op)))
            for region in op.regions if op.kind not in FUSED else ():
                self._find_aliases(region)
        self._escaping.update(map(self.root, block.results))

    def _place(self, value: Value, home: Home | None = None, is_computed: bool = False) -> None:
        size = static_bytes(value)
        if is_scalar(value):
            home = Home.REGISTER
        elif guarded_side() and not is_list(value):
            home = None  # Only the heap has guard pages, so inputs and constants are copied there too.
        elif home is None and size is not None:
            if size <= SMALL_BYTES:
                self._stacked += in_whole_lines(size)
                home = Home.STACK if self._stacked <= _STACK_BYTES else Home.ARENA
            elif is_computed and value not in self._escaping and size <= _LARGEST_IN_ARENA:
                home = Home.ARENA
        self.homes[value] = home or Home.HEAP
        if home is Home.ARENA:
            self.arena.place(value)
        elif home is None:
            self.slots[value] = self._free_slots.pop() if self._free_slots else self.slot_count
            self.slot_count = max(self.slot_count, self.slots[value] + 1)
            if is_computed and size is None and value not in self._escaping and self.slots[value] < self._buffer_count:
                self.buffers[value] = self.slots[value]

    def _plan(self, block: Block, inherited: Sequence[Value]) -> None:
        """`inherited` are the values from before the block that it must release."""
        last: dict[Value, Op | Block | None] = dict.fromkeys(inherited, block)
        for op in block.ops:
            last.update((root, op) for root in map(self.root, (*op.operands, *captured_tensors(op))) if root in last)
            last.update((result, op) for result in op.results if result not in self._roots)
        last.update((root, None) for root in map(self.root, block.results) if root in last)
        dying: dict[Op | Block | None, list[Value]] = defaultdict(list)
        for value, end in last.items():
            dying[end].append(value)
        self.deaths[block] = self._counted(dying[block])
        for op in block.ops:
            for result in op.results:
                if result not in self._roots:
                    is_computed = op.kind in (*FUSED, *p.ON_ROWS)
                    self._place(result, Home.BORROWED if op.kind in (CONSTANT, p.VARIABLE) else None, is_computed)
            self.deaths[op] = self._counted(dying[op])
            self._plan_regions(op)
            self._vacate([value for value in dying[op] if value not in inherited])
        self.leavers[block] = self._counted(dying[None])
        self._vacate([value for value in dying[None] if value not in inherited])

    def _plan_regions(self, op: Op) -> None:
        if op.kind is IF:  # A branch takes over what dies with it, and so may change it in place.
            taken = [value for value in self.deaths[op] if value not in op.results]
            self.deaths[op] = [value for value in self.deaths[op] if value in op.results]
            for region in op.regions:
                self._plan(region, taken)
        elif op.kind is WHILE:  # The state lives where the results do.
            test, step = op.regions
            for state, *params in zip(op.results, test.params, step.params):
                for param in params:
                    self.homes[param] = self.homes[state]
                    if state in self.slots:
                        self.slots[param] = self.slots[state]
            self._plan(test, ())
            self._plan(step, step.params)

    def _counted(self, values: Sequence[Value]) -> list[Value]:
        return [value for value in values if value in self.slots]

    def _vacate(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.slots:
                self._free_slots.append(self.slots[value])
            elif value in self.arena.offsets:
                self.arena.vacate(value)
