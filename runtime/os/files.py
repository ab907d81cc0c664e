"""Reading and writing files, with the operating system's failures as typed errors."""

import errno
import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from tflower.runtime import errors

FilePath: TypeAlias = str | os.PathLike[str]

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


@contextmanager
def translate_os_errors(action: str, path: FilePath) -> Iterator[None]:
    """Turns an OSError into the matching OpError, which says "Cannot `action` `path`" and why."""
    if "\0" in os.fspath(path):
        raise errors.InvalidArgumentError(f"Cannot {action} {os.fspath(path)!r}: a file name holds no zero byte")
    try:
        yield
    except OSError as error:
        kind = _ERROR_OF_ERRNO.get(error.errno, errors.UnknownError)
        raise kind(f"Cannot {action} '{os.fspath(path)}': {error.strerror or error}") from error


def read_bytes(path: FilePath, limit: int = -1) -> bytes:
    """The contents of a file, or their first `limit` bytes."""
    with translate_os_errors("read", path), open(path, "rb") as file:
        return file.read(limit)


class OpenFile:
    """A file to read from any thread. It stays the same file when another takes its name."""

    def __init__(self, path: str) -> None:
        self.path = path
        with translate_os_errors("read", path):
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a pipe must not wait.
            weakref.finalize(self, os.close, self._descriptor)
            self.size = os.fstat(self._descriptor).st_size

    def read(self, offset: int, count: int) -> bytes:
        """Fewer than `count` bytes come back only at the end of the file."""
        pieces, end = [], min(offset + count, self.size)
        with translate_os_errors("read", self.path):
            while offset < end and (piece := os.pread(self._descriptor, min(end - offset, _LONGEST_READ), offset)):
                pieces.append(piece)
                offset += len(piece)
        return b"".join(pieces)

    def has_lost_its_name(self) -> bool:
        return not _is_named(self._descriptor, self.path)


def _is_named(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


@contextmanager
def take_turns(lock_path: str) -> Iterator[None]:
    """Lets one thread of one process at a time into the block. The file at `lock_path` exists only meanwhile."""
    while True:
        with open(lock_path, "ab") as lock:
            with suppress(OSError):  # A file system without locks must still take writes.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_named(lock.fileno(), lock_path):
                continue  # The last holder has removed this one.
            try:
                yield
                return
            finally:
                with suppress(OSError):
                    os.unlink(lock_path)
                with suppress(OSError):  # Closing would not do, if a child has been forked with the descriptor.
                    fcntl.flock(lock, fcntl.LOCK_UN)


@contextmanager
def write_atomically(path: FilePath, *, durable: bool = False, permissions: int = 0o666) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended well, and is never seen otherwise.

    That holds if the process is killed. With `durable` it also holds if the machine stops, at the price of
    waiting for the disk. `permissions` are reduced by the umask.
    """
    with translate_os_errors("write", path):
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
            os.replace(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
