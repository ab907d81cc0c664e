"""Which file system a path means. One with a scheme, such as gs://bucket/name, goes through fsspec."""

import os
import re
from typing import Any, TypeAlias

from tflower.runtime.errors import UnimplementedError
from tflower.runtime.packages import import_package

FilePath: TypeAlias = str | os.PathLike[str]

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9.+-]+)://[^/]*")  # With the host. A single letter is a Windows drive.


def has_scheme(path: FilePath) -> bool:
    return _SCHEME.match(os.fsdecode(path)) is not None


def locate(path: FilePath) -> tuple[Any, str]:
    """The fsspec file system of a path, or None for the local one, and the path as that file system takes it."""
    name = os.fsdecode(path)
    if (scheme := _SCHEME.match(name)) is None:
        return None, name
    if scheme[1] == "file":
        return None, name[scheme.end() :]
    fsspec = import_package("fsspec", f"The path '{name}'", "tflower[remote]")
    try:
        return fsspec.filesystem(scheme[1]), name
    except (ImportError, ValueError) as error:
        raise UnimplementedError(f"File system scheme '{scheme[1]}' not implemented, for '{name}': {error}") from None
