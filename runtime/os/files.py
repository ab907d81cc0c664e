"""Reading and writing files on any file system, with the operating system's failures as typed errors."""

import errno
import logging
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from tflower.runtime import errors
from tflower.runtime.os.schemes import FilePath as FilePath
from tflower.runtime.os.schemes import locate
from tflower.runtime.os.system import open_for_reading, read_at, replace

_LONGEST_READ = 1 << 30  # Systems refuse 2 GiB at once.

_ERROR_OF_ERRNO: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EDQUOT: errors.ResourceExhaustedError,
    errno.EFBIG: errors.ResourceExhaustedError,
    errno.EMFILE: errors.ResourceExhaustedError,
}
# fsspec raises these without a number.
_ERRNO_OF_CLASS = {FileNotFoundError: errno.ENOENT, FileExistsError: errno.EEXIST, PermissionError: errno.EACCES}


@contextmanager
def translate_os_errors(action: str, path: FilePath) -> Iterator[None]:
    """Turns an OSError into the matching OpError, which says "Cannot `action` `path`" and why."""
    if "\0" in os.fsdecode(path):
        raise errors.InvalidArgumentError(f"Cannot {action} {os.fspath(path)!r}: a file name holds no zero byte")
    try:
        yield
    except OSError as error:
        kind = _ERROR_OF_ERRNO.get(error.errno or _ERRNO_OF_CLASS.get(type(error)), errors.UnknownError)
        raise kind(f"Cannot {action} '{os.fspath(path)}': {error.strerror or error}") from error


@contextmanager
def located(action: str, path: FilePath) -> Iterator[tuple[Any, str]]:
    """What `locate` gives, for a block whose failures are translated."""
    with translate_os_errors(action, path):
        yield locate(path)


def open_file(path: FilePath, mode: str = "rb") -> BinaryIO:
    with located("read" if mode == "rb" else "write", path) as (system, name):
        return cast(BinaryIO, (system.open if system else open)(name, mode))


def read_bytes(path: FilePath, limit: int = -1) -> bytes:
    """The contents of a file, or their first `limit` bytes."""
    with translate_os_errors("read", path), open_file(path) as file:
        return file.read(limit)


class OpenFile:
    """A file to read from any thread. A local one stays the same file when another takes its name."""

    def __init__(self, path: str) -> None:
        self.path = path
        with located("read", path) as (self._system, self._name):
            if self._system:
                self.size: int = self._system.size(path)
                return
            self._descriptor = open_for_reading(self._name)
            weakref.finalize(self, os.close, self._descriptor)
            self.size = os.fstat(self._descriptor).st_size

    def read(self, offset: int, count: int) -> bytes:
        """Fewer than `count` bytes come back only at the end of the file."""
        pieces, end = [], min(offset + count, self.size)
        with translate_os_errors("read", self.path):
            if self._system and offset < end:
                return bytes(self._system.cat_file(self.path, offset, end))
            while offset < end and (piece := read_at(self._descriptor, min(end - offset, _LONGEST_READ), offset)):
                pieces.append(piece)
                offset += len(piece)
        return b"".join(pieces)

    def has_lost_its_name(self) -> bool:
        try:
            return not self._system and not os.path.samestat(os.fstat(self._descriptor), os.stat(self._name))
        except OSError:
            return True


@contextmanager
def file_lock(lock_path: str) -> Iterator[None]:
    """Lets one thread of one process at a time into the block. The local file at `lock_path` exists only meanwhile."""
    from filelock import FileLock  # Slow to import.

    logging.getLogger("filelock").setLevel(logging.INFO)  # Or a program that logs at DEBUG hears of every lock.
    with FileLock(lock_path):
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(lock_path)  # Whoever then gets a lock on the nameless file tries again.


@contextmanager
def write_atomically(path: FilePath, *, durable: bool = False, permissions: int = 0o666) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended well, and is never seen otherwise.

    That holds if the process is killed. With `durable` it also holds if the machine stops, at the price of
    waiting for the disk. `permissions` are reduced by the umask.
    """
    with located("write", path) as (system, path):
        if system:  # An object appears when its upload ends, so only a whole file is uploaded.
            with tempfile.TemporaryDirectory() as folder:
                with open(copy := os.path.join(folder, "upload"), "wb") as file:
                    yield file
                system.put_file(copy, path)
            return
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)  # A link keeps pointing at the file.
        temporary = os.path.join(os.path.dirname(target), f".tflower-{os.urandom(8).hex()}.tmp")
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            replace(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
