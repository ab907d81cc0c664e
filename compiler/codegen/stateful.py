"""The primitives on lists and boxes, and callbacks."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.frame import Frame, Reference
from tflower.compiler.codegen.llvm import BOOL, I32, I64, NULL, PTR, U64, Reg
from tflower.compiler.codegen.records import Record
from tflower.compiler.codegen.storage import is_list
from tflower.compiler.codegen.support import heap, lists, run
from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import escape
from tflower.compiler.ir.nodes import Op, Value
from tflower.runtime import errors
from tflower.runtime.abi import MAX_RANK, Header, Slot, Tensor


def adopt_list(frame: Frame, value: Value, handle: Reg) -> None:
    frame.adopt(value, Reference(handle, handle))


def fill_unboxed(frame: Frame, slot: Record, value: Value) -> None:
    """`Frame.fill`, with the tensor in a box standing for the box."""
    if value.is_box:
        lists.list_get(frame.values[value], 0, slot.address)
    else:
        frame.fill(slot, value)


def _put(frame: Frame, handle: Reg, position: llvm.Number, slot: Record, value: Value) -> None:
    frame.require_memory(lists.list_set(handle, position, slot.address, value.dtype.size))


def _receive(frame: Frame, slot: Record, value: Value) -> None:
    """Define `value` by a slot's reference, to a tensor whose shape has yet to be checked."""
    with frame.failing_if(slot.dtype.ne(value.dtype.as_datatype_enum), errors.INVALID_ARGUMENT):
        run.describe(frame.run, frame.text(frame.node), frame.text(f"The stored tensor is not {value.dtype.name}"))
        heap.release(slot.owner)
    if value.is_box:
        adopt_list(frame, value, frame.checked(lists.list_new(1)))
        _put(frame, frame.values[value], 0, slot, value)
    else:
        frame.expect_shape(value, slot.dims, slot.rank, slot.owner)
        frame.drain(slot, value)


def emit_list_op(frame: Frame, op: Op) -> None:
    index = frame.site.size(op.indices[0]) if op.indices else llvm.const(0)
    if op.kind is p.LIST_NEW:
        return adopt_list(frame, op.result, frame.checked(lists.list_new(index)))
    if op.kind is p.LIST_COPY:
        return adopt_list(frame, op.result, frame.checked(lists.list_unshare(frame.take(op.operand).owner)))
    if op.kind in (p.BOX, p.UNBOX):
        slot = Record.on_stack(Slot)
        fill_unboxed(frame, slot, op.operand)
        return _receive(frame, slot, op.result)
    handle = frame.values[op.operand]
    size = Record(Header, handle).size
    exists = index.to(U64) < size.to(U64)
    match op.kind:
        case p.LIST_SIZE:
            frame.values[op.result] = size
        case p.LIST_RESIZE:
            frame.require_memory(lists.list_resize(handle, index))
        case p.LIST_HAS:
            answer = llvm.Variable(llvm.const(False, BOOL))
            with llvm.when(exists):
                answer.set(lists.slots_of(handle)[index].owner.ne(NULL))
            frame.values[op.result] = answer.get()
        case _:
            frame.fail_if(~exists, errors.INVALID_ARGUMENT, "Index {} is outside a list of {} elements", index, size)
            slot = Record.on_stack(Slot)
            if op.kind is p.LIST_SET:
                fill_unboxed(frame, slot, op.operands[1])
                return _put(frame, handle, index, slot, op.operands[1])
            lists.list_get(handle, index, slot.address)
            frame.fail_if(slot.owner.eq(NULL), op.attrs["code"], op.attrs["message"])
            _receive(frame, slot, op.result)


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
    run.set_float_mode(frame.run.float_mode)
    status = llvm.call(function, I32, user, inputs.address, counts[0], outputs.address, counts[1])
    run.set_float_mode(run.flushing(frame.run.float_mode))
    frame.fail_if(status.ne(errors.OK), status, f"The callback '{name}' failed")
    for position, result in enumerate(op.results):
        _copy_result(frame, outputs[position], result, f"Result {position} of '{name}'")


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


def _copy_result(frame: Frame, tensor: Record, value: Value, what: str) -> None:
    rank, dims, invalid = tensor.rank.to(I64), tensor.shape, errors.INVALID_ARGUMENT
    frame.fail_if(tensor.dtype.ne(value.dtype.as_datatype_enum), invalid, f"{what} must be {value.dtype.name}")
    frame.fail_if(rank.to(U64) > MAX_RANK, invalid, f"{what} has rank {{}}; the most is {MAX_RANK}", rank)
    frame.fail_if(rank.ne(0) & dims.eq(NULL), invalid, f"{what} has no shape")
    size = lists.byte_count(dims, rank, 1)
    frame.fail_if(size.ne(0) & tensor.data.eq(NULL), invalid, f"{what} has no data")
    if value.is_box:
        slot = Record.on_stack(Slot)
        slot.data, slot.owner, slot.dtype, slot.rank = tensor.data, NULL, tensor.dtype, rank
        llvm.copy_bytes(slot.dims, dims, 8 * rank)
        return _receive(frame, slot, value)
    frame.expect_shape(value, dims, rank)
    frame.bind_dims(value, dims)
    frame.copy_in(value, tensor.data)


def emit_variable(frame: Frame, op: Op, binding: Reg) -> None:
    handle = binding.load(PTR)
    heap.retain(handle)
    adopt_list(frame, op.result, handle)


def emit_entropy(frame: Frame, op: Op) -> None:
    bits = frame.make_room(op.result)
    frame.fail_if(llvm.call("getentropy", I32, bits, 8).ne(0), errors.UNAVAILABLE, "The system gives no random bits")
    frame.settle(op.result, bits)
