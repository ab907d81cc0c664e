"""Runs libraries and Python on the systems that x86-64 Linux can stand in for. `.ci/systems` installs them."""

import itertools
import os
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflower.runtime import dtypes, errors

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = Path(os.environ.get("TFLOWER_SYSTEMS") or CACHE / "tflower-systems")
OLD_GLIBC = HOME / "glibc/x86_64-conda-linux-gnu/sysroot/lib64"
WINE = {
    "WINEPREFIX": str(HOME / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",  # Or Wine offers to download them.
    "WINEPATH": f"Z:{HOME}/win;Z:{HOME}/win/Library/bin",
}


def with_old_glibc(*folders):
    return [OLD_GLIBC / "ld-2.28.so", "--library-path", ":".join(map(str, (OLD_GLIBC, *folders)))]


class System(NamedTuple):
    target: str
    suffix: str
    emulator: list
    c_flags: str = ""


SYSTEMS = {
    "glibc-2.28": System("x86_64-linux-gnu", ".so", with_old_glibc(), "-target x86_64-linux-gnu.2.28"),
    "musl": System("x86_64-linux-musl", ".so", [], "-target x86_64-linux-musl -dynamic"),
    "aarch64": System(
        "aarch64-linux-gnu", ".so", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"], "-target aarch64-linux-gnu.2.28"
    ),
    "windows": System("x86_64-windows", ".dll", ["wine"], "-target x86_64-windows-gnu"),
    "node": System("wasm32", ".wasm", ["node"]),
}


def execute(*command, cwd=None, timeout=600, **environment):
    """What the command printed."""
    settings = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    done = subprocess.run(command, cwd=cwd, env=os.environ | WINE | environment, timeout=timeout, **settings)
    assert done.returncode == 0, f"status {done.returncode}: {done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def zig(*arguments, cwd=None):
    return execute(sys.executable, "-m", "ziglang", *arguments, cwd=cwd)


def windows_python(*arguments, **settings):
    paths = {"PYTHONPATH": f"Z:{ROOT}", "PYTHONPYCACHEPREFIX": f"Z:{HOME}/bytecode", "TFLOWER_CACHE_DIR": "cache"}
    return execute("wine", HOME / "win/python.exe", *arguments, **paths, **settings)


@cache
def _runner(name):
    if name == "node":
        return ROOT / "tests/systems/run_modules.mjs"
    program = HOME / f"run-{name}.exe"
    zig("cc", "-O2", "-s", *SYSTEMS[name].c_flags.split(), ROOT / "tests/systems/run_libraries.c", "-o", program)
    return program


def run_libraries(name, calls):
    """Calls each library on two threads. For each, gives a list of arrays or an `OpError`.

    A call is the path of a library named net in a folder of its own, the inputs, and the number of outputs. The
    callback "twice" doubles one float32. tests/systems/run_libraries.c describes the files that carry the tensors.
    """
    for library, inputs, output_count in calls:
        tensors = b"".join(_packed(np.asarray(x)) for x in inputs)
        library.with_name("inputs").write_bytes(struct.pack("<2q", len(inputs), output_count) + tensors)
    execute(*SYSTEMS[name].emulator, _runner(name), *(library.parent for library, _, _ in calls))
    return [_results(library.with_name("outputs").read_bytes()) for library, _, _ in calls]


def _packed(x):
    words = np.array([dtypes.as_dtype(x.dtype).as_datatype_enum, x.ndim, *x.shape], np.int64)
    data = np.int64(list(map(len, x.flat))).tobytes() + b"".join(x.flat) if x.dtype == object else x.tobytes()
    return words.tobytes() + data + bytes(-len(data) % 8)


def _results(data):
    status, offset, arrays = int.from_bytes(data[:8], "little"), 8, []
    if status:
        return errors.error_class(status)(data[offset:].decode())
    while offset < len(data):
        number, rank = struct.unpack_from("<2q", data, offset)
        shape, offset = struct.unpack_from(f"<{rank}q", data, offset + 16), offset + 16 + 8 * rank
        is_text = dtypes.as_dtype(number) is dtypes.string
        array = np.ndarray(shape, np.int64 if is_text else dtypes.as_dtype(number).numpy, data, offset)
        offset += array.nbytes
        if is_text:
            ends = list(itertools.accumulate(array.ravel().tolist(), initial=offset))
            array = np.array([data[a:b] for a, b in itertools.pairwise(ends)], object).reshape(shape)
            offset = ends[-1]
        arrays.append(array)
        offset += -offset % 8
    return arrays
