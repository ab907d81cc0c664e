"""A library that `tflower compile` wrote, as a Python function."""

import ctypes
import hashlib
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import FailedPreconditionError, InvalidArgumentError
from tflower.runtime.native import callbacks, container
from tflower.runtime.native.calling import Named
from tflower.runtime.native.container import Container
from tflower.runtime.native.entry import Program
from tflower.runtime.native.feeds import as_feeds
from tflower.runtime.native.program import Manifest, Part, Placed, aligned_bytes
from tflower.runtime.native.state import NativeState
from tflower.runtime.native.support import Support
from tflower.runtime.os import system
from tflower.runtime.os.files import FilePath, read_bytes, translate_os_errors
from tflower.runtime.os.forking import awaited_lock


class _Code(NamedTuple):
    addresses: Mapping[str, int]
    support: Support


_LOADED: dict[bytes, _Code] = {}
"""By digest. Code stays loaded, as results point into its heap; libraries that differ only in weights share it."""
_LOCK = awaited_lock()


class Library(Named):
    """What `load_library` gives. `library(x, y)` takes the `inputs` in order, and gives one array or a tuple.

    It has variables of its own. Any number of threads may call it at once.
    """

    def __init__(self, program: Program) -> None:
        ports = program.description.inputs
        self.inputs = tuple(port.name for port in ports)
        self.outputs = tuple(port.name for port in program.description.outputs)
        strict = program.function(_never, unwrap=True)
        self._switch_to(program.function(lambda *values: strict(*as_feeds(values, ports)), unwrap=True))

    def __repr__(self) -> str:
        return f"<tflower.runtime.Library {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"


def _never(*values: Any) -> None:
    raise InvalidArgumentError("The library cannot take these inputs")


def load_library(
    path: FilePath, py_funcs: Mapping[str, Callable[..., Any]] | None = None, *, threads: int | None = None
) -> Library:
    """Open a shared library that `tflower compile` wrote. `py_funcs` binds the tokens of `PyFunc` nodes.

    A call uses at most `threads` threads. A library is native code: load only those that you trust.
    """
    file = Container(read_bytes(path), os.fspath(path))
    manifest, py_funcs = file.manifest(), callbacks.as_py_funcs(py_funcs)
    code = _load_code(file, manifest)
    tokens = [site.token for part in manifest.parts for site in part.description.callbacks]
    callbacks.require_bound(py_funcs, [token for token in tokens if not token.startswith(callbacks.HOST_PREFIX)])
    weights = file.data[file.sections[container.WEIGHTS]]

    def view(value: Placed | Array) -> Array:
        return np.ndarray(value.shape, value.dtype.numpy, weights, value.offset) if isinstance(value, Placed) else value

    variables = {name: view(value) for name, value in manifest.variables.items()}
    state = NativeState(lambda: code.support, py_funcs, variables, threads)

    def program(part: Part) -> Program:
        constants = aligned_bytes(*part.constants.shape)
        constants[:] = view(part.constants)
        kept = code, state  # A state that is dropped closes its tables.
        return Program(part.description, constants, code.addresses[part.symbol], kept, state)

    if manifest.initializer:
        program(manifest.initializer).function(_never)()
    return Library(program(manifest.main))


def _load_code(file: Container, manifest: Manifest) -> _Code:
    """The system's loader gets a private copy: it would take a rewritten file for the one that it has open.

    The copy's weights go unused. Python keeps its own, as the JIT does, and frees them with the model.
    """
    if not file.is_shared:
        raise InvalidArgumentError(f"'{file.name}' is an object file. Python loads a shared library")
    for needed, here in ((file.system, system.NAME), (file.architecture or "another machine", system.architecture())):
        if needed != here:
            raise FailedPreconditionError(f"'{file.name}' is compiled for {needed}, and this is {here}")
    hole = file.sections[container.WEIGHTS]
    key = hashlib.sha256(bytes(file.data[: hole.start]) + file.data[hole.stop :]).digest()
    with _LOCK, translate_os_errors("load", file.name):
        if key not in _LOADED:
            _LOADED[key] = _connect(system.load_copy(file.data, unused=hole), manifest, file.version)
        return _LOADED[key]


def _connect(loaded: ctypes.CDLL, manifest: Manifest, version: int) -> _Code:
    table = (ctypes.c_void_p * len(manifest.exports))()
    loaded[manifest.exporter](table)
    addresses = dict(zip(manifest.exports, table))
    if complaint := ctypes.CFUNCTYPE(ctypes.c_char_p)(addresses[container.COMPLAINT])():
        raise FailedPreconditionError(complaint.decode())
    return _Code(addresses, Support(lambda name: addresses[f"tflower_{name}"], version))
