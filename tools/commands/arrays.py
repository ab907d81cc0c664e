"""Arrays on the command line and in NumPy's files. No file is ever unpickled."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tflower.compiler.ir.nodes import Type
from tflower.compiler.ir.printer import print_type
from tflower.runtime.dtypes import Array, as_dtype
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime.os.files import translate_os_errors, write_atomically


def type_of(array: Array) -> str:
    return print_type(Type(as_dtype(array.dtype), array.shape))


def read_inputs(texts: Iterable[str]) -> dict[str, Any]:
    """From `NAME`, `NAME=FILE.npy`, `NAME=JSON` and `FILE.npz`. A bare name has the value None."""
    found: dict[str, Any] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if text.endswith(".npz") and (not equals or os.path.exists(text)):
            pairs = _load(text, several=True)
        else:
            pairs = {name: _value(value) if equals else None}
        if repeated := found.keys() & pairs.keys():
            raise InvalidArgumentError(f"The input '{min(repeated)}' is given twice")
        found |= pairs
    return found


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.startswith(("[", '"')) and not os.path.exists(text):
            raise InvalidArgumentError(f"The value {text[:40]} is not JSON: {error}") from None
    return _load(text, several=False)


def _load(path: str, several: bool) -> Any:
    try:
        with translate_os_errors("read", path), open(path, "rb") as file:
            if not several:
                return np.lib.format.read_array(file, allow_pickle=False)
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
    except (ValueError, EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidArgumentError(f"Cannot read '{path}' as a {'.npz' if several else '.npy'} file: {error}") from None


def write_results(path: str, results: Mapping[str, Array]) -> None:
    """A .npy file takes the only result. Any other is an archive, with the results under their names."""
    arrays = {name: _storable(name, array) for name, array in results.items()}
    with write_atomically(path) as file:
        if path.endswith(".npy"):
            np.save(file, next(iter(arrays.values())))
            return
        with zipfile.ZipFile(file, "w") as archive:  # `np.savez` would take some names for its own parameters.
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def _storable(name: str, array: Array) -> Array:
    """NumPy's files have no bfloat16 or float8, and hold objects only as pickles."""
    if array.dtype != object:
        return array.astype(np.float32) if array.dtype.name.startswith(("bfloat16", "float8")) else array
    if not all(isinstance(item, bytes) for item in array.flat):
        raise UnimplementedError(f"'{name}' is a handle, which cannot be written to a file")
    if any(item.endswith(b"\0") for item in array.flat):
        message = f"A string in '{name}' ends in zero bytes, which NumPy's files drop. tflower.load gives it whole"
        raise UnimplementedError(message)
    return array.astype(bytes)
