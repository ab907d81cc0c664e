"""NumPy's arrays and CPython's functions, as native code reaches them."""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, VOID, Number, Reg, Ty, Variable, const
from tflower.compiler.codegen.support import heap, lists, strings
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import return_if, routine
from tflower.runtime import dtypes
from tflower.runtime.native.abi import NumpyArray, Python, Slot, String

_DENSE = 0x101  # C_CONTIGUOUS | ALIGNED
_WRITEABLE = 0x400
COPIED, NOT_BYTES, NO_MEMORY = range(3)
"""What `python_strings` gives. With the last, an exception is pending."""


def table() -> Record:
    return Record(Python, llvm.current().unit.zeroed("tflower.python", ctypes.sizeof(Python)))


def array_of(thing: Reg) -> Record:
    return Record(NumpyArray, thing.at(table().type_offset))


def api(name: str, result: Ty, *arguments: Number) -> Reg:
    return llvm.call(getattr(table(), name), result, *arguments)


@routine(VOID, PTR)
def python_connect(given: Reg) -> None:
    llvm.copy_bytes(table().address, given, ctypes.sizeof(Python))


def new_array(descriptor: Reg, rank: Reg, dims: Reg, data: Reg) -> Reg:
    api("Py_IncRef", VOID, descriptor)
    flags = llvm.select(data.eq(NULL), const(0, I32), _DENSE | _WRITEABLE)
    arguments = table().PyArray_Type, descriptor, rank.to(I32), dims, NULL, data, flags, NULL
    return api("PyArray_NewFromDescr", PTR, *arguments)


@routine(PTR, PTR, I64, PTR, PTR, I64)
def copied_array(descriptor: Reg, rank: Reg, dims: Reg, data: Reg, size: Reg) -> Reg:
    array = new_array(descriptor, rank, dims, NULL)
    return_if(array.eq(NULL), NULL)
    with llvm.when(holds_strings(descriptor)):
        llvm.return_(_fill_with_bytes(array, Record(String, data), size // strings.SIZE))
    llvm.copy_bytes(array_of(array).data, data, size)
    return array


def jump_unless_dense(thing: Reg, descriptor: Reg, otherwise: str) -> Record:
    array = array_of(thing)
    llvm.jump_if(array.type.ne(table().PyArray_Type), otherwise, rarely=True)
    llvm.jump_if(array.descriptor.ne(descriptor) | (array.flags & _DENSE).ne(_DENSE), otherwise, rarely=True)
    return array


def descriptor_of(dtype: Reg) -> Reg:
    return table().descriptors.at(dtype.to(I64), PTR).load(PTR)


def holds_strings(descriptor: Reg) -> Reg:
    return descriptor.eq(descriptor_of(const(dtypes.string.as_datatype_enum)))


def _fill_with_bytes(array: Reg, elements: Record, count: Reg) -> Reg:
    """The array of objects; or null, if there is no memory for them."""
    latest = Variable(NULL)
    with llvm.loop(0, count) as position:
        string = elements[position]
        llvm.branch(
            strings.repeats(elements, position),
            lambda: api("Py_IncRef", VOID, latest.get()),
            lambda: latest.set(api("PyBytes_FromStringAndSize", PTR, string.data, string.size)),
        )
        with llvm.when(latest.get().eq(NULL), rarely=True):
            api("Py_DecRef", VOID, array)
            llvm.return_(NULL)
        array_of(array).data.at(position, PTR).store(latest.get())
    return array


@routine(I32, PTR, PTR)
def python_strings(array: Reg, address: Reg) -> Reg:
    """Make a slot own a self-contained copy of a dense array of `bytes`, whose shape it has already.

    Another thread might drop the objects once the GIL is released, so they cannot be borrowed.
    """
    slot, objects = Record(Slot, address), array_of(array).data
    count = lists.byte_count(slot.dims, slot.rank, 1)
    with llvm.loop(0, count) as position:
        thing = objects.at(position, PTR).load(PTR)
        return_if(thing.eq(NULL), const(NOT_BYTES, I32))
        return_if(array_of(thing).type.ne(table().bytes_type), const(NOT_BYTES, I32))
    slot.owner = block = heap.allocate(count * strings.SIZE)
    with llvm.when(block.ne(NULL)):
        slot.data = heap.data_of(block)
        with llvm.loop(0, count) as position:
            thing, string = objects.at(position, PTR).load(PTR), Record(String, slot.data)[position]
            string.data, string.size = thing.at(table().bytes_offset), api("PyBytes_Size", I64, thing)
        return_if(strings.contain(address), const(COPIED, I32))
    return no_memory()


def no_memory() -> Reg:
    api("PyErr_NoMemory", PTR)
    return const(NO_MEMORY, I32)
