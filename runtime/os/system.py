"""The calls that differ between Linux, macOS and Windows. The rest of the runtime uses only portable Python."""

import ctypes
import mmap
import os
import platform
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from tflower.runtime.errors import PermissionDeniedError

NAME = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)


def architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


def require_executable_memory() -> None:
    """LLVM aborts the process if it is refused, so ask first."""
    if not _allows_executable_memory():
        raise PermissionDeniedError(
            "This process may not make memory executable, which the JIT needs. Lift the ban (such as systemd's "
            "MemoryDenyWriteExecute, or SELinux's execmem), or use tflower compile and tflower.runtime.load_library"
        )


if sys.platform == "win32":
    import _winapi
    import msvcrt

    _SHARED_FOR_ALL_USES, _PAGE_EXECUTE_READ, _MEM_COMMIT = 7, 0x20, 0x1000
    _MEM_RELEASE = 0x8000
    _STALE_SECONDS = 60
    _SEEKING = threading.Lock()

    def open_for_reading(path: str) -> int:
        """The descriptor of a file that others may still delete or rename."""
        handle = _winapi.CreateFile(path, _winapi.GENERIC_READ, _SHARED_FOR_ALL_USES, 0, _winapi.OPEN_EXISTING, 0, 0)
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)

    def read_at(descriptor: int, count: int, offset: int) -> bytes:
        with _SEEKING:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, count)

    def replace(source: str, target: str) -> None:
        """A file that is open cannot be replaced, but it can be moved out of the way."""
        try:
            os.replace(source, target)
        except PermissionError:
            if not os.path.isfile(target):
                raise
            os.rename(target, aside := f"{target}.{os.urandom(8).hex()}.tmp")
            try:
                os.rename(source, target)
            except OSError:
                os.rename(aside, target)
                raise
            with suppress(OSError):
                os.unlink(aside)

    def drop_pages(mapping: mmap.mmap) -> None:
        """Windows trims the unused pages of a mapped file by itself."""

    def peak_memory() -> int:
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is the peak working set.
        process = ctypes.c_void_p(_winapi.GetCurrentProcess())
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(process, counters, ctypes.sizeof(counters))
        return int(counters[1])

    def _allows_executable_memory() -> bool:
        kernel = ctypes.WinDLL("kernel32")
        kernel.VirtualAlloc.restype = ctypes.c_void_p
        page = kernel.VirtualAlloc(None, ctypes.c_size_t(1), _MEM_COMMIT, _PAGE_EXECUTE_READ)
        return bool(page and kernel.VirtualFree(ctypes.c_void_p(page), ctypes.c_size_t(0), _MEM_RELEASE))

    def load_copy(library: memoryview, unused: slice) -> ctypes.CDLL:
        """A loaded file cannot be deleted, so each process removes the copies that ended processes have left."""
        folder = Path(tempfile.gettempdir(), "tflower-libraries")
        folder.mkdir(exist_ok=True)
        for earlier in folder.iterdir():
            with suppress(OSError):
                if earlier.stat().st_mtime < time.time() - _STALE_SECONDS:
                    earlier.unlink()
        (path := folder / f"{os.urandom(8).hex()}.dll").write_bytes(library)
        return ctypes.CDLL(str(path))

else:
    import resource

    def open_for_reading(path: str) -> int:
        """The descriptor of a file. Opening a pipe does not wait for its writer."""
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    read_at, replace = os.pread, os.replace

    def drop_pages(mapping: mmap.mmap) -> None:
        """Free the memory behind a read-only mapping of a file. It is read again when it is next touched."""
        mapping.madvise(mmap.MADV_DONTNEED)

    def peak_memory() -> int:
        """The most bytes that this process has had in memory."""
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if NAME == "macos" else 1024)

    def _allows_executable_memory() -> bool:
        with mmap.mmap(-1, mmap.PAGESIZE, access=mmap.ACCESS_COPY) as page:
            start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
            return not ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(len(page)), mmap.PROT_READ | mmap.PROT_EXEC)

    def load_copy(library: memoryview, unused: slice) -> ctypes.CDLL:
        """Load a shared library from a private file. Nothing will read its `unused` bytes."""
        if NAME == "macos":  # The library's signature covers every byte.
            with tempfile.NamedTemporaryFile(prefix="tflower-", suffix=".dylib") as named:
                named.write(library)
                named.flush()
                return ctypes.CDLL(named.name)
        # The descriptor stays open: the loader would take a path that it has seen before for the same library.
        with open(os.memfd_create("tflower"), "wb", closefd=False) as copy:
            copy.write(library[: unused.start])
            copy.seek(unused.stop)
            copy.write(library[unused.stop :])
            path = f"/proc/self/fd/{copy.fileno()}"
        return ctypes.CDLL(path)
