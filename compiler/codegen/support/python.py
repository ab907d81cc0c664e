"""How CPython and a program call each other: the `METH_FASTCALL` entry, and the trampoline behind callbacks."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, VOID, Reg, Variable, const
from tflower.compiler.codegen.support import heap, lists, run, strings
from tflower.compiler.codegen.support.python_objects import (
    COPIED,
    NOT_BYTES,
    api,
    array_of,
    copied_array,
    descriptor_of,
    holds_strings,
    jump_unless_dense,
    new_array,
    no_memory,
    python_strings,
    table,
)
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import return_if, routine
from tflower.compiler.codegen.support.system import processor
from tflower.runtime import dtypes, errors
from tflower.runtime.native.abi import MAX_RANK, PYTHON_ERROR, Binding, Entry, Port, Run, Slot, Tensor

_SMALLEST_LENT = 2048
"""A result of this many bytes keeps its block, which returns to the heap when the array dies. Less is copied."""


@routine(VOID, PTR)
def _drop_capsule(capsule: Reg) -> None:
    heap.release(api("PyCapsule_GetPointer", PTR, capsule, NULL))


@routine(PTR, PTR, PTR)
def _result_array(port_address: Reg, slot_address: Reg) -> Reg:
    """An array that nothing else can change, or null. The slot's reference is used up."""
    port, slot = Record(Port, port_address), Record(Slot, slot_address)
    size = lists.byte_count(slot.dims, slot.rank, port.item_size)
    with llvm.when((size < _SMALLEST_LENT) | holds_strings(port.descriptor) | ~heap.is_unshared(slot.owner)):
        copy = copied_array(port.descriptor, slot.rank, slot.dims, slot.data, size)
        heap.release(slot.owner)
        llvm.return_(copy)
    capsule = api("PyCapsule_New", PTR, slot.owner, NULL, _drop_capsule.address)
    return_if(capsule.eq(NULL), NULL)
    array = new_array(port.descriptor, slot.rank, slot.dims, slot.data)
    llvm.branch(
        array.eq(NULL),
        lambda: api("Py_DecRef", VOID, capsule),
        lambda: api("PyArray_SetBaseObject", I32, array, capsule),
    )
    return array


@routine(I32, PTR)
def _check_interrupts(address: Reg) -> Reg:
    """Python raises if a signal has come, or if the run's time is up."""
    mode = processor.float_mode()
    processor.set_float_mode(Record(Run, address).float_mode)
    state = api("PyGILState_Ensure", I32)
    goes_on = Variable(api("PyErr_CheckSignals", I32).eq(0))
    with llvm.when(goes_on.get()):
        fail = run.poll_argument(Record(Run, address)).load(PTR)
        result = _call_fail(fail, const(errors.OK, I32), NULL, NULL, table().none, table().none)
        goes_on.set(result.ne(NULL))
        api("Py_DecRef", VOID, result)
    api("PyGILState_Release", VOID, state)
    processor.set_float_mode(mode)
    return llvm.select(goes_on.get(), const(errors.OK, I32), PYTHON_ERROR)


@routine(PTR, PTR, PTR, I64)
def python_entry(self: Reg, arguments: Reg, count: Reg) -> Reg:
    """`self` is an array whose data are an `Entry`."""
    entry, missed = Record(Entry, array_of(self).data), llvm.label()
    llvm.jump_if(count.ne(entry.input_count), missed, rarely=True)
    inputs, outputs = Record.on_stack(Slot, count), Record.on_stack(Slot, entry.output_count)
    with llvm.loop(0, count) as position:
        argument, port = arguments.at(position, PTR).load(PTR), Record(Port, entry.inputs)[position]
        _take_argument(argument, port, inputs[position], inputs.address, missed)
    this_run, thread = run.new_run(entry.bindings, entry.pool, _check_interrupts.address), Variable(NULL)
    run.poll_argument(this_run).store(entry.fail)
    with llvm.loop(0, count) as position, llvm.when(holds_strings(Record(Port, entry.inputs)[position].descriptor)):
        outcome = _keep_strings(this_run.address, arguments.at(position, PTR).load(PTR), inputs[position].address)
        with llvm.when(outcome.ne(COPIED), rarely=True):
            strings.let_go(this_run)
            llvm.jump_if(outcome.eq(NOT_BYTES), missed)
            llvm.return_(NULL)
    with llvm.when(entry.is_brief.eq(0)):
        thread.set(api("PyEval_SaveThread", PTR))
    status = run.execute(this_run, entry.main, inputs, outputs)
    with llvm.when(entry.is_brief.eq(0)):
        api("PyEval_RestoreThread", VOID, thread.get())
    with llvm.when(status.ne(errors.OK), rarely=True):
        strings.let_go(this_run)
        llvm.return_(_raise(entry, this_run, status))
    with llvm.when(this_run.held.ne(NULL)):
        api("Py_DecRef", VOID, this_run.held)
    results = _results(entry.address, outputs.address)
    strings.let_go(this_run)
    llvm.return_(results)
    llvm.place(missed)
    return api("PyObject_Vectorcall", PTR, entry.miss, arguments, count, NULL)


def _take_argument(argument: Reg, port: Record, slot: Record, slots: Reg, missed: str) -> None:
    array = jump_unless_dense(argument, port.descriptor, missed)
    llvm.jump_if(array.rank.to(I64).ne(port.rank), missed, rarely=True)
    slot.data, slot.owner, slot.rank = array.data, NULL, port.rank
    with llvm.loop(0, port.rank) as axis:
        size, expected = array.dims.at(axis, I64).load(I64), port.dims.at(axis, I64).load(I64)
        llvm.jump_if(size.ne(expected) & (expected >= 0), missed, rarely=True)
        slot.dims.at(axis, I64).store(size)
        with llvm.when(expected < -1):
            llvm.jump_if(size.ne(slots.at(-2 - expected, I64).load(I64)), missed, rarely=True)


@routine(I32, PTR, PTR, PTR)
def _keep_strings(this_run: Reg, array: Reg, address: Reg) -> Reg:
    """`python_strings`, for a slot that borrows from the run."""
    slot, outcome = Record(Slot, address), python_strings(array, address)
    return_if(outcome.ne(COPIED), outcome)
    block, slot.owner = slot.owner, NULL
    return_if(strings.keep(this_run, block), outcome)
    return no_memory()


@routine(PTR, PTR, PTR)
def _results(entry_address: Reg, slots: Reg) -> Reg:
    entry, outputs = Record(Entry, entry_address), Record(Slot, slots)
    ports = Record(Port, entry.outputs)
    with llvm.when(entry.returns_tuple.eq(0)):
        llvm.return_(_result_array(ports.address, outputs.address))
    results = Variable(api("PyTuple_New", PTR, entry.output_count))
    with llvm.loop(0, entry.output_count) as position:
        array = _result_array(ports[position].address, outputs[position].address)

        def give_up() -> None:
            api("Py_DecRef", VOID, array)
            api("Py_DecRef", VOID, results.get())
            results.set(NULL)

        is_lost = array.eq(NULL) | results.get().eq(NULL)
        llvm.branch(is_lost, give_up, lambda: api("PyTuple_SetItem", I32, results.get(), position, array))
    return results.get()


def _call_fail(fail: Reg, *arguments: Reg) -> Reg:
    return llvm.call(table().PyObject_CallFunction, PTR, fail, llvm.text("iyyOO"), *arguments, fixed=2)


def _raise(entry: Record, this_run: Record, status: Reg) -> Reg:
    """Call `fail(status, message, node, exception, traceback)`, which raises."""
    pending = [llvm.stack(8, 8) for _ in range(3)]
    api("PyErr_Fetch", VOID, *pending)
    api("PyErr_NormalizeException", VOID, *pending)
    kind, *parts = (address.load(PTR) for address in pending)
    given = [llvm.select(part.eq(NULL), table().none, part) for part in parts]
    message = llvm.select(status.eq(PYTHON_ERROR), NULL, this_run.message)
    result = _call_fail(entry.fail, status, message, this_run.node, *given)
    for thing in (kind, *parts, this_run.held):
        api("Py_DecRef", VOID, thing)
    return result


@routine(I32, PTR, PTR, I32, PTR, I32)
def python_trampoline(user: Reg, inputs: Reg, input_count: Reg, outputs: Reg, output_count: Reg) -> Reg:
    """A `tflower_callback`. The tensor after the last output points to the run, which keeps the results alive."""
    binding, results, wanted = Record(Binding, user), Record(Tensor, outputs), output_count.to(I64)
    this_run, status = Record(Run, results[wanted].data), Variable(const(PYTHON_ERROR, I32))
    state = api("PyGILState_Ensure", I32)
    api("Py_DecRef", VOID, this_run.held)
    this_run.held = returned = _call_with_arrays(binding, Record(Tensor, inputs), input_count.to(I64))
    done, unusual = llvm.label(), llvm.label()
    with llvm.scope():
        llvm.jump_if(returned.eq(NULL), done, rarely=True)
        llvm.jump_if(wanted.ne(1), unusual)
        jump_unless_dense(returned, descriptor_of(results.dtype), unusual)
        outcome = _point_at(this_run.address, returned, results.address)
        llvm.jump_if(outcome.eq(NOT_BYTES), unusual, rarely=True)
        status.set(llvm.select(outcome.eq(COPIED), const(errors.OK, I32), PYTHON_ERROR))
        llvm.jump(done)
    llvm.place(unusual)
    with llvm.scope():
        accepted = api("PyObject_Vectorcall", PTR, binding.accept, this_run.field("held"), 1, NULL)
        llvm.jump_if(accepted.eq(NULL), done)
        this_run.held = accepted
        api("Py_DecRef", VOID, returned)
        with llvm.loop(0, wanted) as position:
            array = api("PyTuple_GetItem", PTR, accepted, position)
            llvm.jump_if(_point_at(this_run.address, array, results[position].address).ne(COPIED), done, rarely=True)
        status.set(errors.OK)
    llvm.place(done)
    api("PyGILState_Release", VOID, state)
    return status.get()


@routine(I32, PTR, PTR, PTR)
def _point_at(this_run: Reg, thing: Reg, address: Reg) -> Reg:
    """Make a tensor of a dense array, and give the outcome as `python_strings` does."""
    array, tensor, slot = array_of(thing), Record(Tensor, address), Record.on_stack(Slot)
    tensor.data, tensor.shape, tensor.rank = array.data, array.dims, array.rank
    is_copied = holds_strings(descriptor_of(tensor.dtype)) & (array.rank <= MAX_RANK)  # A higher rank is refused later.
    return_if(~is_copied, const(COPIED, I32))
    slot.rank = array.rank
    llvm.copy_bytes(slot.dims, array.dims, slot.rank * 8)
    outcome = _keep_strings(this_run, thing, slot.address)
    tensor.data = slot.data
    return outcome


def _call_with_arrays(binding: Record, tensors: Record, count: Reg) -> Reg:
    """The function gets copies, so it may keep or change them."""
    sizes = {dtype.as_datatype_enum: dtype.size for dtype in dtypes.ALL}
    item_sizes = llvm.text(bytes(sizes.get(number, 0) for number in range(max(sizes) + 1)))
    arrays, is_whole = llvm.stack(count * 8, 8), Variable(const(True, llvm.BOOL))
    with llvm.loop(0, count) as position:
        tensor = tensors[position]
        rank = tensor.rank.to(I64)
        size = lists.byte_count(tensor.shape, rank, item_sizes.at(tensor.dtype.to(I64)).load(llvm.I8).to(I64))
        array = Variable(copied_array(descriptor_of(tensor.dtype), rank, tensor.shape, tensor.data, size))
        with llvm.when(rank.eq(0) & binding.takes_scalars.ne(0)):
            array.set(api("PyArray_Return", PTR, array.get()))
        is_whole.set(is_whole.get() & array.get().ne(NULL))
        arrays.at(position, PTR).store(array.get())
    returned = Variable(NULL)
    with llvm.when(is_whole.get()):
        returned.set(api("PyObject_Vectorcall", PTR, binding.function, arrays, count, NULL))
    with llvm.loop(0, count) as position:
        api("Py_DecRef", VOID, arrays.at(position, PTR).load(PTR))
    return returned.get()
