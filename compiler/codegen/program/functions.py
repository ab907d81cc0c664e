"""A function of the core dialect as an LLVM function: `status f(run, input slots, output slots)`.

A *procedure*, which has no results, is cheaper to call. It is `status f(run, calling node, arguments...)`, and each
tensor is an address and its sizes. It only borrows them, since a list copies a borrowed tensor that it is given.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain, islice

import numpy as np

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.indexing import Index
from tflower.compiler.codegen.llvm import I32, I64, PTR, U64, Reg, Ty
from tflower.compiler.codegen.program import stateful
from tflower.compiler.codegen.program.efforts import effort_between_kernels
from tflower.compiler.codegen.program.frame import Frame
from tflower.compiler.codegen.program.linking import Linking
from tflower.compiler.codegen.program.storage import Home, MemoryPlan, is_list, is_scalar
from tflower.compiler.codegen.support import failures, heap, stack
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.system import system
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_alias
from tflower.compiler.ir.nodes import CALL, CONSTANT, ENTRY, FUSED, IF, WHILE, Block, Dim, Function, Op, Trait, Value
from tflower.runtime import dtypes, errors
from tflower.runtime.native.abi import Slot

_CALLBACK_CYCLES = 4000
_LONGEST_OPTIMISED = 400
"""Lines of LLVM that are optimised even if no loop among them deserves it."""
_LONGEST_BASIC_BLOCK = 256
"""Ops. Instruction selection takes more than linear time in a block's length."""


class _Carrier:
    """Holds a value where paths meet: a branch's result, or a loop's state."""

    def __init__(self, frame: Frame, value: Value) -> None:
        self.frame, self.value, self.home = frame, value, frame.plan.home(value)
        self.dims = {axis: llvm.Variable(I64) for axis, _ in value.bound_dims()}
        if self.home in (Home.STACK, Home.ARENA):
            self.room = frame.make_room(value)
        else:
            self.held = llvm.Variable(PTR if self.home is Home.HEAP else scalars.register_type(value.dtype))

    def pick_up(self, value: Value) -> Callable[[], None]:
        """All the new values are read before any is put down, since one may be another's old value."""
        frame, steps = self.frame, []
        for axis, size in self.dims.items():
            steps.append(partial(size.set, frame.caller.size(value.shape[axis])))
        if self.home is Home.REGISTER:
            steps.append(partial(self.held.set, frame.values[value]))
        elif self.home is Home.HEAP:
            data, owner = frame.take(value)
            steps += [partial(self.held.set, data), partial(frame.owner_slot(self.value).store, owner)]
        elif count := self.value.static_size:
            whole = frame.values[value].load(scalars.memory_type(value.dtype).times(count))
            steps.append(partial(self.room.store, whole))

        def put_down() -> None:
            for step in steps:
                step()

        return put_down

    def define(self, name: Value) -> None:
        values = self.frame.values
        values[name] = self.room if self.home in (Home.STACK, Home.ARENA) else self.held.get()
        for axis, dim in name.bound_dims():
            values[dim] = self.dims[axis].get()


class _Emitter:
    def __init__(self, linking: Linking, frame: Frame, is_callee: bool) -> None:
        self.linking, self.frame, self.plan, self.caller = linking, frame, frame.plan, frame.caller
        self.is_in_loop, self.is_callee = False, is_callee
        self.loop_effort = llvm.Effort.COLD  # What the innermost loop deserves,
        self.effort = llvm.Effort.COLD  # and the most that any did.
        self.bindings = frame.run.bindings
        self.constants = self.bindings.load(PTR)

    def block(self, block: Block) -> None:
        self.frame.release(self.plan.deaths[block])
        replaced = self.frame.replaced
        for number, op in enumerate(block.ops, 1):
            self.frame.node = op.node
            with self._last_uses(self.plan.deaths[op], partial(_tensors_used, op)):
                self._op(op)
            if number % _LONGEST_BASIC_BLOCK == 0:
                self.poll(0)
        self.frame.replaced = replaced

    @contextmanager
    def _last_uses(self, dying: Sequence[Value], uses: Callable[[], Sequence[Value]]) -> Iterator[None]:
        """The body may take the reference of what it alone uses, once; the rest are released after it."""
        counts = Counter(map(self.plan.root, uses() if dying else ()))
        offered = {root for root in dying if counts[root] == 1}
        self.frame.movable = left = set(offered)
        yield
        self.frame.movable = set()
        self.frame.release([root for root in dying if root in left or root not in offered])

    def leaving(self, block: Block) -> AbstractContextManager[None]:
        return self._last_uses(self.plan.leavers[block], lambda: block.results)

    def _op(self, op: Op) -> None:
        frame, kind = self.frame, op.kind
        if kind is CONSTANT:
            self._constant(op.result)
        elif kind in (*FUSED, p.UPDATE, p.SCATTER, *p.ON_ROWS):
            self._kernel(op)
            if self.is_in_loop or self.is_callee:  # The estimate of its cycles cannot tell how large these are.
                for value in _gone_through(op):
                    if not value.is_static:
                        self.spend(frame.byte_count(value))
        elif kind is IF:
            self._branch(op)
        elif kind is WHILE:
            self._loop(op)
        elif kind is CALL:
            self._call(op)
        elif kind is p.CHECK:
            details = [self.caller.size(index) for index in op.indices]
            frame.fail_if(~frame.values[op.operand], op.attrs["code"], op.attrs["message"], *details)
        elif kind in stateful.LIST_OPS:
            stateful.emit_list_op(frame, op)
        elif kind in p.CALLBACKS:
            binding = self.bindings.at(self.linking.callback(op), PTR)
            self.caller.cycles += _CALLBACK_CYCLES
            with self._timed(op):
                stateful.emit_callback(frame, op, binding.load(PTR), binding.at(1, PTR).load(PTR))
        elif kind is p.VARIABLE:
            stateful.emit_variable(frame, op, self.bindings.at(self.linking.variable(op.attrs["name"]), PTR))
        elif kind is p.TO_STRING:
            stateful.emit_to_string(frame, op)
        elif kind is p.FROM_STRING:
            stateful.emit_from_string(frame, op)
        elif kind is p.ENTROPY:
            stateful.emit_entropy(frame, op)
        elif is_alias(op):
            self._alias(op)
        elif kind.traits & Trait.ELEMENTWISE and is_scalar(op.result):
            llvm.current().favours_size = self.loop_effort is llvm.Effort.COLD
            operands = [frame.values[operand] for operand in op.operands]
            frame.values[op.result] = scalars.compute(kind, op.operands[-1].dtype, op.result.dtype, *operands)
        else:
            raise errors.UnimplementedError(f"{kind.name} on {op.result} has no native form here", node=op.node)

    def _constant(self, value: Value) -> None:
        assert value.known is not None
        if value.dtype is dtypes.string:
            address = self.bindings.at(1, PTR).load(PTR).at(self.linking.strings(value.known) * value.dtype.size)
            self.frame.copy_in(value, address)
        elif value.dtype.kind == "O":  # The only constant among the host's objects is "none", whose handle is 0.
            self.frame.copy_in(value, self.constants.at(self.linking.constant(np.zeros(value.known.shape, np.int64))))
        elif is_scalar(value):
            self.frame.values[value] = scalars.immediate(value.known, value.dtype)
        elif (binding := self.linking.weight(value.known)) is not None:
            self.frame.copy_in(value, self.bindings.at(binding, PTR).load(PTR))
        else:
            self.frame.copy_in(value, self.constants.at(self.linking.constant(value.known)))

    def _alias(self, op: Op) -> None:
        frame, x = self.frame, op.operand
        address = frame.address(x)
        if op.kind is p.SLICE:
            starts = [Index.of(self.caller.size(start)) for start in op.indices[: x.rank]]
            address = indexing.flat_index(starts, frame.sizes(x)).address(address, scalars.memory_type(x.dtype))
        if self.plan.root(op.result) is op.result:
            frame.copy_in(op.result, address)
        else:
            frame.values[op.result] = address

    def _kernel(self, op: Op) -> None:
        frame, launcher = self.frame, self.linking.device.launcher
        if op.kind in (p.UPDATE, p.SCATTER):
            outputs = [self._changeable(op.operand, op.result)]
        else:
            outputs = [frame.make_room(result) for result in op.results]
        spares = [frame.reserve(size) for size in launcher.scratch_sizes(self.caller, op)]
        with self._timed(op):
            launcher.call(self.caller, op, [*outputs, *map(frame.allocator.data_of, spares)], self.loop_effort)
        for spare in spares:
            heap.release(spare)
        for result, address in zip(op.results, outputs):
            frame.settle(result, address)

    @contextmanager
    def _timed(self, op: Op) -> Iterator[None]:
        if not self.linking.is_profiled:
            yield
            return
        start = system().nanoseconds()
        yield
        timer = self.bindings.at(2, PTR).load(PTR).at(2 * self.linking.timer(op), I64)
        for counter, amount in ((timer, system().nanoseconds() - start), (timer.at(1, I64), llvm.const(1))):
            counter.store(counter.load(I64) + amount)

    def _changeable(self, x: Value, result: Value) -> Reg:
        """Define `result` as equal to `x`, in memory of its own: that of `x`, if nothing else refers to it.

        A variable that the result is about to be stored in does not count, so a few rows of it change in place.
        """
        frame = self.frame
        if self.plan.home(result) is not Home.HEAP:
            llvm.copy_bytes(frame.make_room(result), frame.address(x), frame.byte_count(x))
            return frame.values[result]
        reference = frame.take(x)
        frame.adopt(result, reference)
        data, holders = llvm.Variable(reference.data), llvm.const(1)
        for owner in frame.replaced or ():
            holders = llvm.select(owner.eq(reference.owner), 2, holders)
        with llvm.when(~heap.is_unshared(reference.owner, holders), rarely=True):
            data.set(frame.replace_by_copy(result))
        frame.values[result] = data.get()
        return frame.values[result]

    def _yield(self, block: Block, carriers: Sequence[_Carrier]) -> None:
        self.block(block)
        with self.leaving(block):
            steps = [carrier.pick_up(result) for carrier, result in zip(carriers, block.results)]
        for put_down in steps:
            put_down()

    def _branch(self, op: Op) -> None:
        carriers = [_Carrier(self.frame, result) for result in op.results]
        llvm.branch(self.frame.values[op.operand], *(partial(self._yield, region, carriers) for region in op.regions))
        for carrier, result in zip(carriers, op.results):
            carrier.define(result)

    def _loop(self, op: Op) -> None:
        (test, step), caller = op.regions, self.caller
        carriers = [_Carrier(self.frame, result) for result in op.results]
        for put_down in [carrier.pick_up(start) for carrier, start in zip(carriers, op.operands)]:
            put_down()
        was_in_loop, self.is_in_loop, before = self.is_in_loop, True, caller.cycles
        outer_effort, self.loop_effort = self.loop_effort, effort_between_kernels(step)
        self.effort = max(self.effort, self.loop_effort)
        with llvm.forever() as finished:
            for carrier, *params in zip(carriers, test.params, step.params):
                for param in params:
                    carrier.define(param)
            self.block(test)
            llvm.jump_unless(self.frame.values[test.results[0]], finished)
            self._yield(step, carriers)
            self.frame.node = op.node
            self.poll(caller.cycles - before + 4 * len(step.ops) + 4)
        self.is_in_loop, self.loop_effort, self.linking.is_brief = was_in_loop, outer_effort, False
        for carrier, result in zip(carriers, op.results):
            carrier.define(result)

    def spend(self, cycles: int | Reg) -> Reg:
        """Bring the next poll nearer, and give what is left until then."""
        self.frame.run.budget = budget = self.frame.run.budget - cycles
        return budget

    def poll(self, cycles: int) -> None:
        """Give Ctrl-C its chance."""
        with llvm.when(self.spend(cycles) < 0, rarely=True):
            self.frame.attempt(failures.may_go_on)

    def _call(self, op: Op) -> None:
        frame = self.frame
        self._check_stack()
        self.linking.is_brief, frame.replaced = False, None  # The callee may be a part that ends an update.
        callee = Reg(PTR, f"@{self.linking.symbol(op.attrs['callee'].name)}")
        if not op.results:
            words = [word for x in op.operands for word in (frame.values[x], *map(self.caller.size, _dims(x)))]
            return frame.leave_unless(llvm.call(callee, I32, *frame.culprit(), *words).eq(errors.OK))
        inputs, outputs = Record.on_stack(Slot, len(op.operands)), Record.on_stack(Slot, len(op.results))
        for position, operand in enumerate(op.operands):
            frame.fill(inputs[position], operand)
        frame.leave_unless(llvm.call(callee, I32, frame.run.address, inputs.address, outputs.address).eq(errors.OK))
        for position, result in enumerate(op.results):
            frame.drain(outputs[position], result)

    def _check_stack(self) -> None:
        """Once for all the calls that follow."""
        frame, function, reached = self.frame, llvm.current(), self.frame.slot.address
        if stack.is_too_deep not in function.memo:
            function.remember(stack.is_too_deep, True)
            with llvm.when(reached.to(U64) < frame.run.stack_floor.to(U64), rarely=True):
                message = "Calls nest too deeply: a recursion may have no end"
                frame.fail_if(stack.is_too_deep(frame.run.address, reached), errors.RESOURCE_EXHAUSTED, message)


def _gone_through(op: Op) -> Sequence[Value]:
    """The tensors whose sizes tell a kernel's work. To read or change a few elements of a large one is little."""
    if op.kind in (p.UPDATE, p.SCATTER):
        return op.operands[1:]
    reduces = any(inner.kind in (p.REDUCE, p.DOT) for region in op.regions for inner in region.walk())
    return op.results if op.regions and not reduces else (*op.operands, *op.results)


def _tensors_used(op: Op) -> list[Value]:
    return [*op.operands, *op.captures()]


def _dims(value: Value) -> Sequence[Dim]:
    return () if is_list(value) else value.shape


def _word_types(value: Value) -> list[Ty]:
    return [scalars.register_type(value.dtype)] if is_scalar(value) else [PTR, *[I64] * len(_dims(value))]


def _borrow_arguments(frame: Frame, params: Sequence[Value], words: Iterator[Reg]) -> None:
    frame.calling_node = next(words)
    for param in params:
        word, *sizes = islice(words, len(_word_types(param)))
        frame.values.update((dim, sizes[axis]) for axis, dim in param.bound_dims())
        if is_scalar(param):
            frame.values[param] = word
        else:
            frame.copy_in(param, word)


def emit_function(linking: Linking, function: Function, may_recurse: bool) -> None:
    """The entry borrows its inputs and opens the boxes among its results. Other functions with results own theirs."""
    is_entry, body = function.name == ENTRY, function.body
    is_procedure, linkage = not is_entry and not body.results, linking.entry_linkage if is_entry else "internal"
    types = [PTR, PTR, *(chain.from_iterable(map(_word_types, body.params)) if is_procedure else [PTR])]
    with linking.unit.function(linking.symbol(function.name), I32, types, linkage) as emitted:
        run, *words = emitted.params
        frame = Frame(MemoryPlan(body, not (is_entry or is_procedure), may_recurse), linking.device.allocator, run)
        emitter = _Emitter(linking, frame, is_callee=not is_entry)
        if is_procedure:
            _borrow_arguments(frame, body.params, iter(words))
        else:
            for position, param in enumerate(body.params):
                (frame.borrow if is_entry else frame.drain)(Record(Slot, words[0])[position], param)
        if not is_entry:
            emitter.poll(100 * len(body.ops) + 100)
        emitter.block(body)
        if not is_entry:
            emitter.spend(frame.caller.cycles)
        with emitter.leaving(body):
            for position, result in enumerate(body.results):
                if is_entry and is_list(result) and not result.is_box:
                    raise errors.UnimplementedError("A list or the handle of a variable cannot be fetched")
                (stateful.fill_unboxed if is_entry else Frame.fill)(frame, Record(Slot, words[1])[position], result)
        frame.finish()
        is_short = emitted.length <= _LONGEST_OPTIMISED
        emitted.effort = max(emitter.effort, effort_between_kernels(body)) if is_short else emitter.effort
        linking.cycles += frame.caller.cycles
