"""Keys that stand for modules and arrays. A large array is read once, however many versions and views it has."""

import hashlib
import os
import weakref
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np
import xxhash

import tflower.compiler
import tflower.passes
import tflower.runtime
from tflower.compiler.ir.nodes import Module
from tflower.compiler.ir.printer import print_module
from tflower.runtime.dtypes import Array
from tflower.runtime.formats.attributes import FunctionRef
from tflower.runtime.os.guard_pages import guarded_side
from tflower.runtime.os.spilling import evict

_SMALLEST_REMEMBERED = 1 << 16
_OF_BUFFERS: dict[int, bytes] = {}
"""By the identity of an array that is alive. The compiler's arrays never change."""


@cache
def compiler_version() -> bytes:
    """Of the sources' contents. Sizes and times would not do: many builds give all files one time."""
    digest = xxhash.xxh3_128(f"{tflower.__version__} {llvmlite.__version__} {guarded_side()}".encode())
    packages = (tflower.compiler.__file__, tflower.passes.__file__, tflower.runtime.__file__, __file__)
    for folder, inner, names in (found for file in packages for found in os.walk(os.path.dirname(str(file)))):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith((".py", ".pyc"))):
            digest.update(Path(folder, name).read_bytes() + name.encode())
    return digest.digest()


def key_of(facts: Iterable[object]) -> bytes:
    """Of arrays, modules, and other things by their `repr`, for this very compiler."""
    digest = hashlib.sha256(compiler_version())
    for fact in facts:
        if isinstance(fact, Module):
            digest.update(key_of([print_module(fact, elide=True), *_arrays_in([fact])]))
        else:
            digest.update(array_key(fact) if isinstance(fact, np.ndarray) else ascii(fact).encode() + b"\0")
    return digest.digest()


def _arrays_in(values: Iterable[object]) -> Iterator[Array]:
    """Of attributes, all that a module's text may leave out."""
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, Module):
            yield from _arrays_in(attribute for op in value.walk() for attribute in op.attrs.values())
        elif isinstance(value, tuple | list | FunctionRef):
            yield from _arrays_in(value.attrs if isinstance(value, FunctionRef) else value)


def array_key(array: Array) -> bytes:
    """Arrays with one key are equal. A large view is told by what it is a view of, so it need not be laid out."""
    form = f"{array.dtype} {array.shape}"
    if array.dtype == object or array.nbytes < _SMALLEST_REMEMBERED or (whole := _buffer_of(array)) is None:
        once = array[(*(slice(1) if stride == 0 else slice(None) for stride in array.strides), ...)]
        contents = repr(once.tolist()).encode() if array.dtype == object else once.tobytes()
        return xxhash.xxh3_128_digest(f"{form} {once.shape}".encode() + contents)
    if id(whole) not in _OF_BUFFERS:
        _OF_BUFFERS[id(whole)] = xxhash.xxh3_128_digest(whole.reshape(-1).view(np.uint8).data)
        weakref.finalize(whole, _OF_BUFFERS.pop, id(whole), None).atexit = False
        evict(whole)
    place = f"{form} {array.ctypes.data - whole.ctypes.data} {array.strides}"
    return xxhash.xxh3_128_digest(place.encode() + _OF_BUFFERS[id(whole)])


def _buffer_of(array: Array) -> Array | None:
    """The dense array whose memory this one lies in."""
    whole, owner = None, array
    while owner is not None:
        whole = owner if isinstance(owner, np.ndarray) and owner.flags.c_contiguous else whole
        owner = getattr(owner, "base", None)  # type: ignore[assignment]
    return whole
