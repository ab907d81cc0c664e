"""A function's values while it is being emitted: making room for them, handing them on, and failing cleanly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.llvm import F64, I32, I64, NULL, PTR, Number, Reg
from tflower.compiler.codegen.program.devices import Allocator, Caller
from tflower.compiler.codegen.program.storage import BUFFER_BYTES, Home, MemoryPlan, is_list, is_scalar, static_bytes
from tflower.compiler.codegen.support import failures, heap
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import Routine
from tflower.compiler.ir.nodes import Value
from tflower.runtime import errors
from tflower.runtime.native.abi import MAX_RANK, Run, Slot


class Reference(NamedTuple):
    """Data, and the block that holds them: null if they are borrowed. A list is its own data."""

    data: Reg
    owner: Reg


class Frame:
    def __init__(self, plan: MemoryPlan, allocator: Allocator, run_address: Reg) -> None:
        self.plan, self.allocator = plan, allocator
        self.run = Record(Run, run_address)
        self.values: dict[Value, Reg] = {}  # The register of a scalar; the address of anything else.
        self.caller = Caller(self.values, self.run.pool)
        self.node = ""
        self.calling_node: Reg | None = None  # In a procedure: the name to give for an op that has none.
        self.movable: set[Value] = set()  # Roots whose reference the op at hand may take, as nothing else needs it.
        self.replaced: tuple[Reg, ...] | None = None  # While variables are being updated: the blocks that they hold.
        self.slot = Record.on_stack(Slot)  # For whichever op needs one.
        self._failure = llvm.label()
        self._owners = llvm.stack(8 * (plan.slot_count + 1), 8)
        llvm.clear_bytes(self._owners, 8 * (plan.slot_count + 1))
        self._buffers = {buffer: llvm.stack(BUFFER_BYTES) for buffer in sorted(set(plan.buffers.values()))}
        self._arena = NULL
        if plan.arena.size:
            owner = self.reserve(plan.arena.size)
            self._owners.at(plan.slot_count, PTR).store(owner)
            self._arena = self.allocator.data_of(owner)

    def finish(self) -> None:
        if self.plan.arena.size:
            heap.release(self._owners.at(self.plan.slot_count, PTR).load(PTR))
        llvm.return_(llvm.const(errors.OK, I32))
        llvm.place(self._failure)
        heap.release_all(self._owners, self.plan.slot_count + 1)
        llvm.return_(self.run.status.to(I32))

    def leave_unless(self, condition: Reg) -> None:
        """The failure is on record in the run already."""
        llvm.jump_unless(condition, self._failure, rarely=True)

    def attempt(self, routine: Routine, *arguments: Number) -> None:
        """Call one of the routines in `failures` that give a bool."""
        self.leave_unless(routine(*self.culprit(), *arguments))

    def culprit(self) -> tuple[Reg, Reg]:
        return self.run.address, llvm.text(self.node) if self.node or self.calling_node is None else self.calling_node

    def fail_if(self, condition: Reg, status: int | Reg, message: str, *details: Reg) -> None:
        """`message` is a template with a `{}` for each i64 of `details`."""
        with llvm.when(condition, rarely=True):
            code = status if isinstance(status, int) else errors.UNKNOWN
            failures.fail(*self.culprit(), failures.reason(code, message, len(details)), *details)
            if isinstance(status, Reg):
                self.run.status = status
            llvm.jump(self._failure)

    def reserve(self, size: Number, source: Reg = NULL) -> Reg:
        """The header of a new block, with a copy of `source` if there is one."""
        owner = self.allocator.reserve(*self.culprit(), size, source)
        self.leave_unless(owner.ne(NULL))
        return owner

    def replace_by_copy(self, value: Value) -> Reg:
        """Give a value on the heap a block of its own, and return its data."""
        place = self.owner_slot(value)
        self.leave_unless(self.allocator.replace(*self.culprit(), place, self.byte_count(value), self.values[value]))
        return self.allocator.data_of(place.load(PTR))

    def sizes(self, value: Value) -> list[Reg]:
        return [self.caller.size(dim) for dim in value.shape]

    def byte_count(self, value: Value) -> Reg:
        """Too large for the heap if the product overflows."""
        size = static_bytes(value)
        if size is not None:
            return llvm.const(min(size, heap.LARGEST + 1))
        estimate = llvm.const(1, F64)
        for dim in self.sizes(value):
            estimate *= dim.to(F64)
        exact = indexing.product([*self.sizes(value), value.dtype.size])
        return llvm.select(estimate > heap.LARGEST, heap.LARGEST + 1, exact)

    def owner_slot(self, value: Value) -> Reg:
        return self._owners.at(self.plan.slots[self.plan.root(value)], PTR)

    def make_room(self, value: Value) -> Reg:
        """The address to compute a new value at. A scalar must be `settle`d afterwards."""
        home = self.plan.home(value)
        if value in self.plan.buffers:
            data, size = llvm.Variable(self._buffers[self.plan.buffers[value]]), self.byte_count(value)
            with llvm.when(size > BUFFER_BYTES):
                self.owner_slot(value).store(owner := self.reserve(size))
                data.set(self.allocator.data_of(owner))
            self.values[value] = data.get()
        elif home is Home.HEAP:
            owner = self.reserve(self.byte_count(value))
            self.adopt(value, Reference(self.allocator.data_of(owner), owner))
        elif home is Home.ARENA:
            self.values[value] = self._arena.at(self.plan.arena.offsets[value])
        else:
            self.values[value] = llvm.stack(max(static_bytes(value) or 0, 1), 16 if home is Home.REGISTER else 64)
        return self.values[value]

    def settle(self, value: Value, address: Reg) -> None:
        if is_scalar(value):
            self.values[value] = scalars.from_memory(address.load(scalars.memory_type(value.dtype)), value.dtype)

    def address(self, value: Value) -> Reg:
        """A scalar is put on the stack for the purpose."""
        if not is_scalar(value):
            return self.values[value]
        address = llvm.stack(value.dtype.size, 16)
        address.store(scalars.to_memory(self.values[value]))
        return address

    def adopt(self, value: Value, reference: Reference) -> None:
        """Define a value by a reference that it takes over."""
        if self.plan.home(value) is Home.HEAP:
            self.values[value] = reference.data
            self.owner_slot(value).store(reference.owner)
            return
        self.copy_in(value, reference.data)
        if reference.owner is not NULL:
            heap.release(reference.owner)

    def copy_in(self, value: Value, data: Reg) -> None:
        if is_scalar(value):
            self.settle(value, data)
        elif self.plan.home(value) is Home.BORROWED:
            self.values[value] = data
        else:
            llvm.copy_bytes(self.make_room(value), data, self.byte_count(value))

    def take(self, value: Value) -> Reference:
        """A reference that may outlive the block."""
        root, home = self.plan.root(value), self.plan.home(value)
        if home is Home.BORROWED and is_list(value):
            heap.retain(self.values[value])
            return Reference(self.values[value], self.values[value])
        if home is Home.BORROWED:
            return Reference(self.values[value], NULL)
        if home is not Home.HEAP or root in self.plan.buffers:
            owner = self.reserve(self.byte_count(value), self.address(value))
            return Reference(self.allocator.data_of(owner), owner)
        owner = self.owner_slot(root).load(PTR)
        if root in self.movable:
            self.movable.remove(root)
            self.owner_slot(root).store(NULL)
        else:
            heap.retain(owner)
        return Reference(self.values[value], owner)

    def release(self, roots: Sequence[Value]) -> None:
        for root in roots:
            heap.drop(self.owner_slot(root))

    def fill(self, slot: Record, value: Value) -> None:
        """Put a reference to `value`, with its shape, in a slot."""
        slot.data, slot.owner = self.take(value)
        sizes = [] if is_list(value) else self.sizes(value)
        if len(sizes) > MAX_RANK:
            raise errors.UnimplementedError(f"A tensor that is passed on has at most {MAX_RANK} axes", node=self.node)
        slot.dtype, slot.rank = value.dtype.as_datatype_enum, len(sizes)
        for axis, size in enumerate(sizes):
            slot.dims.at(axis, I64).store(size)

    def bind_dims(self, value: Value, dims: Reg) -> None:
        for axis, dim in value.bound_dims():
            self.values[dim] = dims.at(axis, I64).load(I64)

    def drain(self, slot: Record, value: Value) -> None:
        """The reverse of `fill`."""
        self.bind_dims(value, slot.dims)
        self.adopt(value, Reference(slot.data, slot.owner))

    def borrow(self, slot: Record, value: Value) -> None:
        """Define `value` by a slot that has no owner."""
        self.bind_dims(value, slot.dims)
        self.copy_in(value, slot.data)

    def expected_type(self, value: Value) -> Reg:
        if value.is_box:
            return failures.expected_type(value.dtype, None)
        bound = dict(value.bound_dims())
        sizes = [self.caller.size(failures.ANY if axis in bound else dim) for axis, dim in enumerate(value.shape)]
        return failures.expected_type(value.dtype, sizes)
