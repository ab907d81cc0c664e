"""The primitives on lists and boxes, those that make and read whole strings, and callbacks."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.strings import data_of, size_of, string_of
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, Reg
from tflower.compiler.codegen.program.frame import Frame, Reference
from tflower.compiler.codegen.program.storage import is_list
from tflower.compiler.codegen.support import failures, heap, lists, run, strings
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.system import processor, system
from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import escape
from tflower.compiler.ir.nodes import Op, Value
from tflower.runtime import dtypes, errors
from tflower.runtime.native.abi import MAX_RANK, Header, Tensor

LIST_OPS = {p.BOX, p.UNBOX, p.LIST_NEW, p.LIST_COPY, p.LIST_SIZE, p.LIST_RESIZE}
LIST_OPS |= {p.LIST_HAS, p.LIST_GET, p.LIST_SET, p.LIST_LOCK, p.LIST_UNLOCK}


def _adopt_list(frame: Frame, value: Value, handle: Reg) -> None:
    frame.attempt(failures.has_memory, handle.ne(NULL))
    frame.adopt(value, Reference(handle, handle))


def fill_unboxed(frame: Frame, slot: Record, value: Value) -> None:
    """`Frame.fill`, with the tensor in a box standing for the box."""
    if value.is_box:
        lists.list_get(frame.values[value], 0, slot.address)
    else:
        frame.fill(slot, value)


def _receive(frame: Frame, value: Value) -> None:
    """Define `value` by the frame's slot, whose tensor is of its type."""
    if value.is_box:
        _adopt_list(frame, value, lists.list_new(1))
        frame.attempt(failures.write_slot, frame.values[value], 0, frame.slot.address, value.dtype.size)
    else:
        frame.drain(frame.slot, value)


def emit_list_op(frame: Frame, op: Op) -> None:
    index, slot = frame.caller.size(op.indices[0] if op.indices else 0), frame.slot
    handle = frame.values[op.operand] if op.operands else NULL
    match op.kind:
        case p.BOX | p.UNBOX:
            fill_unboxed(frame, slot, op.operand)
            frame.attempt(failures.conforms, slot.address, frame.expected_type(op.result))
            _receive(frame, op.result)
        case p.LIST_NEW:
            _adopt_list(frame, op.result, lists.list_new(index))
        case p.LIST_COPY:
            _adopt_list(frame, op.result, lists.list_unshare(frame.take(op.operand).owner))
        case p.LIST_SIZE:
            frame.values[op.result] = Record(Header, handle).size
        case p.LIST_RESIZE:
            frame.attempt(failures.has_memory, lists.list_resize(handle, index))
        case p.LIST_HAS:
            frame.values[op.result] = lists.list_has(handle, index)
        case p.LIST_LOCK:
            run.lock_list(frame.run.address, handle)
            frame.replaced = ()
        case p.LIST_UNLOCK:
            run.unlock(frame.run)
            frame.replaced = None
        case p.LIST_SET if (x := op.operands[1]).is_static and x.dtype.kind != "O" and x.rank <= MAX_RANK:
            frame.attempt(failures.write_tensor, handle, index, *frame.take(x), frame.expected_type(x), x.dtype.size)
        case p.LIST_SET:
            fill_unboxed(frame, slot, op.operands[1])
            if op.operands[1].dtype is dtypes.string:
                frame.attempt(failures.has_memory, strings.contain(slot.address))
            frame.attempt(failures.write_slot, handle, index, slot.address, op.operands[1].dtype.size)
        case p.LIST_GET:
            if_empty = failures.reason(op.attrs["code"], op.attrs["message"])
            frame.attempt(failures.read_slot, handle, index, slot.address, frame.expected_type(op.result), if_empty)
            if frame.replaced is not None:
                frame.replaced += (slot.owner,)
            if op.result.dtype is dtypes.string:  # The slot may be overwritten while its strings are still in use.
                heap.retain(block := slot.owner)
                is_kept = strings.keep(frame.run.address, block)
                with llvm.when(~is_kept, rarely=True):
                    heap.release(block)
                frame.attempt(failures.has_memory, is_kept)
            _receive(frame, op.result)


def emit_to_string(frame: Frame, op: Op) -> None:
    x, size = op.operand, frame.byte_count(op.operand)
    if x.dtype is dtypes.string:
        room = frame.make_room(op.result)
        frame.attempt(
            failures.has_memory, strings.join(frame.run.address, frame.address(x), size // strings.SIZE, room)
        )
        return frame.settle(op.result, room)
    data, owner = frame.take(x)
    frame.attempt(failures.has_memory, strings.keep(frame.run.address, owner))
    frame.values[op.result] = string_of(data, size)


def emit_from_string(frame: Frame, op: Op) -> None:
    string, room = frame.values[op.operand], frame.make_room(op.result)
    strings.read_bytes(room, frame.byte_count(op.result), data_of(string), size_of(string))
    frame.settle(op.result, room)


def emit_callback(frame: Frame, op: Op, function: Reg, user: Reg) -> None:
    name = escape(op.attrs["token"])
    if any(is_list(value) and not value.is_box for value in (*op.operands, *op.results)):
        raise errors.UnimplementedError("A variable or list cannot be passed to the host", node=op.node)
    frame.fail_if(function.eq(NULL), errors.NOT_FOUND, f"No function is bound to '{name}'")
    inputs, outputs = Record.on_stack(Tensor, len(op.operands)), Record.on_stack(Tensor, len(op.results) + 1)
    for position, operand in enumerate(op.operands):
        _lend(frame, inputs[position], operand)
    for position, result in enumerate(op.results):
        tensor = outputs[position]
        tensor.data, tensor.shape, tensor.rank, tensor.dtype = NULL, NULL, 0, result.dtype.as_datatype_enum
    outputs[len(op.results)].data = frame.run.address
    counts = [llvm.const(len(values), I32) for values in (op.operands, op.results)]
    run.unlock(frame.run)
    processor.set_float_mode(frame.run.float_mode)
    status = llvm.call(function, I32, user, inputs.address, counts[0], outputs.address, counts[1])
    processor.set_float_mode(processor.flushing(frame.run.float_mode))
    frame.fail_if(status.ne(errors.OK), status, f"The callback '{name}' failed")
    for position, result in enumerate(op.results):
        _copy_result(frame, outputs[position], result)


def _lend(frame: Frame, tensor: Record, value: Value) -> None:
    tensor.dtype = value.dtype.as_datatype_enum
    if value.is_box:
        slot = lists.slots_of(frame.values[value])
        tensor.data, tensor.shape, tensor.rank = slot.data, slot.dims, slot.rank
        return
    tensor.data, tensor.rank = frame.address(value), value.rank
    tensor.shape = dims = llvm.stack(8 * value.rank, 8)
    for axis, size in enumerate(frame.sizes(value)):
        dims.at(axis, I64).store(size)


def _copy_result(frame: Frame, tensor: Record, value: Value) -> None:
    frame.attempt(failures.accept_result, tensor.address, frame.slot.address, frame.expected_type(value))
    if value.dtype is dtypes.string:
        frame.attempt(failures.accept_strings, frame.slot.address)
    if value.is_box:
        return _receive(frame, value)
    frame.borrow(frame.slot, value)


def emit_variable(frame: Frame, op: Op, binding: Reg) -> None:
    frame.values[op.result] = binding.load(PTR)


def emit_entropy(frame: Frame, op: Op) -> None:
    bits = frame.make_room(op.result)
    frame.fail_if(~system().draw_random_word(bits), errors.UNAVAILABLE, "The system gives no random bits")
    frame.settle(op.result, bits)
