"""Ops that read, write and list whole files."""

import os

from tflower.runtime.dtypes import Array
from tflower.runtime.host.common.operands import as_bytes, as_text, vector
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.os import files, folders


@host_op("ReadFile")
def read_file(host: Host, path: Array) -> bytes:
    return files.read_bytes(as_text(path.item()))


@host_op("WriteFile")
def write_file(host: Host, path: Array, contents: Array) -> None:
    name = as_text(path.item())
    folders.make_folders(os.path.dirname(name))
    with files.write_atomically(name) as file:
        file.write(contents.item())


@host_op("MatchingFiles")
def matching_files(host: Host, patterns: Array) -> Array:
    return vector(sorted(as_bytes(path) for pattern in patterns.flat for path in folders.matching(as_text(pattern))))
