"""Object code to a shared or a static library, with the system's linker and archiver."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tflower.compiler.codegen.llvm.target import Target
from tflower.runtime.errors import InvalidArgumentError, UnavailableError
from tflower.runtime.os.files import read_bytes, translate_os_errors

_LINKER_FLAGS = ("-shared", "-nodefaultlibs", "-Wl,-z,defs", "-Wl,--as-needed", "-lm", "-lpthread", "-lc")
"""A call of anything outside these three libraries is an error."""


class Packager:
    """Makes the file that `suffix` stands for. A missing tool is found out here, before any time is spent compiling."""

    def __init__(self, suffix: str, target: Target) -> None:
        if suffix not in (".so", ".a", ".o"):
            raise InvalidArgumentError(f"The name of a library must end in .so, .a or .o, not '{suffix}'")
        self._suffix, self._command = suffix, list[str]()
        prefix = f"{target.architecture}-linux-{target.triple.rpartition('-')[2]}"
        if suffix == ".a":
            self._command = _find("archiver", "AR", [f"{prefix}-ar", "ar", "llvm-ar"])
        elif suffix == ".so":
            own = ["cc", "gcc", "clang"] if target.architecture == Target.host().architecture else []
            self._command = _find("linker", "CC", [*own, f"{prefix}-gcc"])

    def package(self, stem: str, code: bytearray) -> bytes | bytearray:
        """The tools see no name but the stem, so that equal code gives equal bytes wherever it is written."""
        if self._suffix == ".o":
            return code
        given, made = f"{stem}.o", f"{stem}{self._suffix}"
        arguments = ["rcsD", made, given] if self._suffix == ".a" else [given, "-o", made, *_LINKER_FLAGS]
        with translate_os_errors("run", self._command[0]), tempfile.TemporaryDirectory(prefix="tflower-") as folder:
            Path(folder, given).write_bytes(code)
            done = subprocess.run(
                [*self._command, *arguments], cwd=folder, capture_output=True, text=True, errors="replace"
            )
            if done.returncode != 0 or not Path(folder, made).exists():
                said = done.stderr.strip() or f"status {done.returncode}"
                raise UnavailableError(f"{self._command[0]} could not make {made} (a .o file needs no tools): {said}")
            return read_bytes(Path(folder, made))


def _find(role: str, variable: str, usual: Sequence[str]) -> list[str]:
    try:
        chosen = shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise InvalidArgumentError(f"{variable} is no command: {error}") from None
    names = chosen[:1] or usual
    for name in names:
        if path := shutil.which(name):
            return [os.path.abspath(path), *chosen[1:]]
    raise UnavailableError(
        f"Found no {role}: looked for {', '.join(names)}. Install one, name it in {variable}, or write a .o file"
    )
