"""The disk cache of compiled code. Whatever goes wrong with it only costs time. Internal.

An entry is written whole and carries a checksum, so processes can share the folder, and a damaged entry is a miss.
"""

import contextlib
import hashlib
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np

import tflower.compiler
import tflower.passes
import tflower.runtime
from tflower.compiler.ir.nodes import Module
from tflower.compiler.ir.printer import print_module
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import OpError
from tflower.runtime.formats.attributes import FunctionRef
from tflower.runtime.native.program import aligned_bytes
from tflower.runtime.os.files import write_atomically
from tflower.runtime.os.guard_pages import guarded_side
from tflower.runtime.os.spilling import put_back

MOST_BYTES = 2 << 30
_SUFFIX = ".tflc"
_HEADER = struct.Struct("<32sQQQI")  # The key, the three lengths and the checksum.
_TRIM_EVERY = 32
"""Looking through the folder is slow, so only about one small entry in so many does."""


class Entry(NamedTuple):
    code: bytes
    description: bytes = b""
    constants: Array = np.empty(0, np.uint8)


def folder() -> Path | None:
    """None if `TFLOWER_CACHE_DIR` is set and empty."""
    chosen = os.environ.get("TFLOWER_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tflower")


@cache
def _compiler_version() -> str:
    """Changes with any source file, so that a working copy never meets stale code."""
    roots = [
        os.path.dirname(str(package.__file__))
        for package in (tflower, tflower.compiler, tflower.passes, tflower.runtime)
    ]
    files = (os.path.join(top, name) for root in roots for top, _, names in os.walk(root) for name in names)
    stats = sorted((stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, (f for f in files if f.endswith(".py"))))
    return f"{tflower.__version__} {llvmlite.__version__} {guarded_side()} {hash(tuple(stats))}"


def key_of(facts: Iterable[object]) -> bytes:
    """Of arrays, modules, and other things by their `repr`."""
    digest = hashlib.sha256(_compiler_version().encode())
    for fact in facts:
        if isinstance(fact, Module):
            arrays = _arrays_in(value for op in fact.walk() for value in op.attrs.values())
            digest.update(key_of([print_module(fact, elide=True), *arrays]))
        elif isinstance(fact, np.ndarray):
            once = fact[(*(slice(1) if stride == 0 else slice(None) for stride in fact.strides), ...)]
            digest.update(repr((fact.dtype, fact.shape, once.shape)).encode())
            is_text = fact.dtype == object
            digest.update(repr(once.tolist()).encode() if is_text else np.ravel(once).view(np.uint8).data)
            put_back(fact)
        else:
            digest.update(ascii(fact).encode() + b"\0")
    return digest.digest()


def _arrays_in(values: Iterable[object]) -> Iterator[Array]:
    """Of attributes, all that a module's text may leave out."""
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, tuple | list | FunctionRef):
            yield from _arrays_in(value.attrs if isinstance(value, FunctionRef) else value)


def _checksum(entry: Entry) -> int:
    return zlib.crc32(entry.constants.data, zlib.crc32(entry.description, zlib.crc32(entry.code)))


def load(key: bytes) -> Entry | None:
    if (root := folder()) is None:
        return None
    with contextlib.suppress(OSError, struct.error), open(root / (key.hex() + _SUFFIX), "rb") as file:
        stored_key, *sizes, checksum = _HEADER.unpack(file.read(_HEADER.size))
        if stored_key == key and _HEADER.size + sum(sizes) == os.fstat(file.fileno()).st_size:
            entry = Entry(file.read(sizes[0]), file.read(sizes[1]), aligned_bytes(sizes[2]))
            file.readinto(entry.constants.data)
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
            return entry if _checksum(entry) == checksum else None
    return None


def store(key: bytes, entry: Entry) -> None:
    root, size = folder(), sum(map(len, entry))
    if root is None or size > MOST_BYTES // 2:
        return
    with contextlib.suppress(OSError, OpError):
        root.mkdir(0o700, parents=True, exist_ok=True)
        with write_atomically(root / (key.hex() + _SUFFIX), durable=False) as file:
            file.write(_HEADER.pack(key, *map(len, entry), _checksum(entry)) + entry.code + entry.description)
            file.write(entry.constants.data)
        if size > MOST_BYTES // 1024 or key[0] % _TRIM_EVERY == 0:
            _trim(root)


def _trim(root: Path) -> None:
    """Keep the entries that were used last."""
    entries = []
    for path in (*root.glob(f"*{_SUFFIX}"), *root.glob(".tflower-*.tmp")):  # A killed process leaves the latter.
        with contextlib.suppress(OSError):
            entries.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
