"""Object code to a shared or a static library, or to a WebAssembly module.

The `link` extra brings Zig, which links for every target. Without it, the system's own tools link for Linux and macOS.
"""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tflower.compiler.aot.windows_imports import imports_by_library
from tflower.compiler.codegen.llvm.target import Target
from tflower.runtime.errors import InvalidArgumentError, UnavailableError
from tflower.runtime.os.files import read_bytes, translate_os_errors


class _Formats(NamedTuple):
    """A system's suffixes, and how Zig spells its name."""

    shared: str
    static: str | None
    object: str | None
    zig_name: str


_FORMATS = {
    "linux": _Formats(".so", ".a", ".o", "linux-gnu.2.28"),
    "musl": _Formats(".so", ".a", ".o", "linux-musl"),
    "macos": _Formats(".dylib", ".a", ".o", "macos.11.0"),
    "windows": _Formats(".dll", ".lib", ".obj", "windows"),
    "web": _Formats(".wasm", None, None, "wasi"),
}
_IMPLIED_TARGETS = {".dylib": "aarch64-macos", ".wasm": "wasm32"} | dict.fromkeys(
    (".dll", ".lib", ".obj"), "x86_64-windows"
)
_WEB_STACK_BYTES = 1 << 20
_INSTALL = "Install tflower's link extra (pip install ziglang)"


def implied_target(suffix: str) -> str | None:
    """The target for a suffix that only another system uses, such as .dll on Linux."""
    return None if suffix in _FORMATS[Target.host().system] else _IMPLIED_TARGETS.get(suffix)


class Packager:
    """Makes the file of this name. A missing tool is found out here, before any time is spent compiling."""

    def __init__(self, name: str, target: Target) -> None:
        self._name, self._target, formats = name, target, _FORMATS[target.system]
        self._suffix, suffixes = Path(name).suffix, [suffix for suffix in formats[:3] if suffix]
        if self._suffix not in suffixes:
            raise InvalidArgumentError(
                f"The name of a library for {target.name} must end in {' or '.join(suffixes)}, not '{self._suffix}'"
            )
        self._is_shared, self._command = self._suffix == formats.shared, list[str]()
        if self._suffix == formats.static:
            self._command = (
                _chosen("AR") or _zig("ar") or _system_tool("archiver", [f"{target.name}-ar", "ar", "llvm-ar"])
            )
        elif self._is_shared:
            self._command = _linker(target)

    def package(self, stem: str, code: bytearray, exports: Sequence[str]) -> dict[str, bytes | bytearray]:
        """The files by name. The tools see no folder's name, so equal code gives equal bytes wherever it is written."""
        if not self._command:
            return {self._name: code}
        given, made = f"{stem}.o", f"{stem}{self._suffix}"
        with translate_os_errors("run", self._command[0]), tempfile.TemporaryDirectory(prefix="tflower-") as temporary:
            folder = Path(temporary)
            (folder / given).write_bytes(code)
            if not self._is_shared:
                _make(folder / made, *self._command, "rcsD", made, given)
            elif self._target.system == "windows":
                return self._link_dll(folder, given, code, exports)
            else:
                _make(folder / made, *self._command, given, "-o", made, *self._linker_flags(exports))
            return {self._name: read_bytes(folder / made)}

    def _link_dll(
        self, folder: Path, given: str, code: bytearray, exports: Sequence[str]
    ) -> dict[str, bytes | bytearray]:
        """It needs no start-up code. A program links with its import library, which comes second."""
        flags = ["/dll", "/noentry", "/nodefaultlib", "/brepro"]
        for library, names in imports_by_library(code).items():
            (folder / "imports.def").write_text("\n".join([f"LIBRARY {library}.dll", "EXPORTS", *names]))
            flags.append(made := f"{library}.lib")
            _make(folder / made, *_zig("dlltool", "-m", "i386:x86-64", "-d", "imports.def", "-l", made))
        names = [self._name, f"{self._name}.lib"]
        flags += [f"/out:{names[0]}", f"/implib:{names[1]}", *(f"/export:{name}" for name in exports)]
        _make(folder / names[0], *self._command, given, *flags)
        return {name: read_bytes(folder / name) for name in names}

    def _linker_flags(self, exports: Sequence[str]) -> list[str]:
        """A call of anything outside the C library is an error."""
        match self._target.system:
            case "web":
                exported = (f"-Wl,--export={name}" for name in exports)
                return ["-mexec-model=reactor", f"-Wl,-z,stack-size={_WEB_STACK_BYTES}", *exported]
            case "macos":
                return ["-shared", "-install_name", f"@rpath/{self._name}"]
        return ["-shared", "-Wl,-z,defs", "-Wl,--as-needed", "-lm", "-lpthread", "-lc"]


def _make(file: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=file.parent, capture_output=True, text=True, errors="replace")
    if done.returncode != 0 or not file.exists():
        said = done.stderr.strip() or f"status {done.returncode}"
        raise UnavailableError(f"{shlex.join(command[:4])} could not make {file.name}: {said}")


def _linker(target: Target) -> list[str]:
    host = Target.host()
    zig = _zig("cc", "-target", f"{target.architecture}-{_FORMATS[target.system].zig_name}", "-O2", "-s")
    if target.system in ("linux", "musl") or target.system == host.system == "macos":
        own = ["cc", "gcc", "clang"] if target.name == host.name else []
        return _chosen("CC") or zig or _system_tool("linker", [*own, f"{target.name}-gcc"])
    if target.system == "windows":
        zig = _zig("lld-link")
    if not zig:
        raise UnavailableError(f"Found no linker for {target.name}. {_INSTALL}")
    return zig


def _zig(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "ziglang", *arguments] if importlib.util.find_spec("ziglang") else []


def _chosen(variable: str) -> list[str]:
    try:
        command = shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise InvalidArgumentError(f"{variable} is no command: {error}") from None
    return command and [*_system_tool(f"tool that {variable} names", command[:1]), *command[1:]]


def _system_tool(role: str, names: Sequence[str]) -> list[str]:
    for name in names:
        if path := shutil.which(name):
            return [os.path.abspath(path)]
    raise UnavailableError(f"Found no {role}: looked for {', '.join(names)}. {_INSTALL}, or write a .o file")
