"""The disk cache of compiled code and of packed weights. Whatever goes wrong with it only costs time.

A file is written whole and ends in a checksum, so processes can share the folder, and a damaged file is a miss.
"""

import contextlib
import mmap
import os
from pathlib import Path

import xxhash

from tflower.runtime.errors import OpError
from tflower.runtime.os.files import write_atomically

MOST_BYTES = 2 << 30
_SUFFIX = ".tflc"
_CHECKSUM_BYTES = 16
_SMALLEST_MAPPED = 1 << 16
_TRIM_EVERY = 32
"""Looking through the folder is slow, so only about one small file in so many does."""


def folder() -> Path | None:
    """None if `TFLOWER_CACHE_DIR` is set and empty."""
    chosen = os.environ.get("TFLOWER_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tflower")


def _checksum(key: bytes, data: bytes | memoryview) -> bytes:
    digest = xxhash.xxh3_128(key)
    digest.update(data)
    return digest.digest()


def load(key: bytes, is_trusted: bool = False) -> memoryview | None:
    """What was stored under `key`. A large file is mapped, so all the processes that load it share its pages.

    A file that this process has just written `is_trusted`, and is not read for its checksum.
    """
    if (root := folder()) is None:
        return None
    with contextlib.suppress(OSError), open(root / (key.hex() + _SUFFIX), "rb") as file:
        is_large = os.fstat(file.fileno()).st_size >= _SMALLEST_MAPPED
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read())
        with contextlib.suppress(OSError):
            os.utime(file.name)
        data = whole[:-_CHECKSUM_BYTES]
        return data if is_trusted or whole[-_CHECKSUM_BYTES:] == _checksum(key, data) else None
    return None


def store(key: bytes, data: bytes | memoryview) -> bool:
    """Whether it was written."""
    root = folder()
    if root is None or len(data) > MOST_BYTES // 2:
        return False
    with contextlib.suppress(OSError, OpError):
        root.mkdir(0o700, parents=True, exist_ok=True)
        with write_atomically(root / (key.hex() + _SUFFIX), durable=False) as file:
            file.write(data)
            file.write(_checksum(key, data))
        if len(data) > MOST_BYTES // 128 or key[0] % _TRIM_EVERY == 0:
            _trim(root)
        return True
    return False


def _trim(root: Path) -> None:
    """Keep the files that were used last."""
    entries = []
    for path in (*root.glob(f"*{_SUFFIX}"), *root.glob(".tflower-*.tmp")):  # A killed process leaves the latter.
        with contextlib.suppress(OSError):
            entries.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
