"""The records that Python and native code share. The code generator reads its offsets from here."""

from ctypes import Structure, c_char, c_int32, c_int64, c_void_p
from typing import Any

VERSION = 2
"""Of these records and of a program's description. Libraries of every earlier version load too."""
MAX_RANK = 12
"""Of a tensor that enters or leaves a function, a list or a callback."""
MAX_THREADS = 256
MESSAGE_SIZE = 1024
MOST_DETAILS = 24
"""Numbers in a failure's message."""
PYTHON_ERROR = -1
"""The status while a Python exception is pending."""


def _words(names: str) -> list[tuple[str, Any]]:
    """Fields of 64 bits; a star marks a pointer."""
    return [(name.lstrip("*"), c_void_p if name[0] == "*" else c_int64) for name in names.split()]


class Header(Structure):
    """Stands before the data of each counted block of memory. A list is a header alone."""

    _fields_ = _words("refs size_class capacity *next is_list size *slots lock")


class Slot(Structure):
    """A tensor. `owner` is the header of the block that holds the data; null if the data outlive the run anyway."""

    _fields_ = [*_words("*data *owner dtype rank"), ("dims", c_int64 * MAX_RANK)]


class Tensor(Structure):
    """`tflower_tensor` of the C interface."""

    _fields_ = [*_words("*data *shape"), ("rank", c_int32), ("dtype", c_int32)]


class String(Structure):
    """`tflower_string` of the C interface, and an element of any tensor of strings."""

    _fields_ = _words("*data size")


class Run(Structure):
    """One call of a program.

    `bindings` is the array of pointers that the program's description lays out.
    `poll` is asked now and then whether a loop must stop. `lock` is the one that `list_lock` took, or null.
    `kept` is a block that lists the `kept_count` blocks that the run's strings may point into.
    """

    _fields_ = [
        *_words("*bindings *pool *poll budget last_poll *stack_floor float_mode *held *lock *node status"),
        *_words("*kept kept_count"),
        ("details", c_int64 * MOST_DETAILS),
        ("message", c_char * MESSAGE_SIZE),
    ]


class Share(Structure):
    """A thread's mailbox, with its part of a job. One cache line has all that it takes to start on that."""

    _fields_ = [*_words("state next end count *function *arguments *pool *thread"), ("_padding", c_char * 64)]


class Pool(Structure):
    """Zeros, with `threads` and `cores` set, are a pool that has not started.

    `wakeups` counts the sleepers that were told to wake and have not yet done so. Workers read the first cache line,
    so what callers change for each job is on another.
    """

    _fields_ = [
        *_words("threads started sleepers cores wakeups _0 _1 _2"),
        ("mutex", c_char * 64),
        ("condition", c_char * 64),
        *_words("is_busy _3 _4 _5 _6 _7 _8 _9"),
        ("shares", Share * MAX_THREADS),
    ]


class Port(Structure):
    """What an input or output looks like to Python. A size of -1 is free.

    A size of -2 - n must equal word n of the input slots.
    """

    _fields_ = [*_words("*descriptor item_size rank"), ("dims", c_int64 * MAX_RANK)]


class Entry(Structure):
    """All that the Python entry knows of a program. Arguments that do not fit go to `miss`, a failure to `fail`."""

    _fields_ = _words(
        "*main *bindings *pool is_brief returns_tuple input_count *inputs output_count *outputs *miss *fail"
    )


class Binding(Structure):
    """The user data of the Python trampoline. `accept` turns any other result into a tuple of dense arrays."""

    _fields_ = _words("*function *accept takes_scalars")


class NumpyArray(Structure):
    """NumPy's `PyArrayObject`, from the last field of the object header on. `Python.type_offset` says where."""

    _fields_ = [
        *_words("*type *data"),
        ("rank", c_int32),
        *_words("*dims *strides *base *descriptor"),
        ("flags", c_int32),
    ]


CPYTHON_FUNCTIONS = [
    "Py_IncRef",
    "Py_DecRef",
    "PyObject_Vectorcall",
    "PyObject_CallFunction",
    "PyTuple_New",
    "PyTuple_SetItem",
    "PyTuple_GetItem",
    "PyCapsule_New",
    "PyCapsule_GetPointer",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyErr_CheckSignals",
    "PyErr_Fetch",
    "PyErr_NormalizeException",
]
STRING_FUNCTIONS = ["PyBytes_FromStringAndSize", "PyBytes_Size", "PyErr_NoMemory"]
NUMPY_FUNCTIONS = {"PyArray_Type": 2, "PyArray_Return": 76, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
"""With their places in NumPy's table."""


class Python(Structure):
    """Native code reaches CPython and NumPy only through this, so that it links without them."""

    _fields_ = [
        *((name, c_void_p) for name in (*CPYTHON_FUNCTIONS, *NUMPY_FUNCTIONS, "none")),
        ("descriptors", c_void_p * 32),  # By DataType number.
        ("type_offset", c_int64),  # Of an object's pointer to its type. The free-threaded build has a longer header.
        *_words("*bytes_type bytes_offset"),  # Where the contents of a `bytes` start.
        *((name, c_void_p) for name in STRING_FUNCTIONS),
    ]
