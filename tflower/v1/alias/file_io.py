"""`tensorflow.python.lib.io.file_io`: the private spellings of `tf.gfile`."""

from typing import Any

from tflower.runtime.os.files import FilePath, write_atomically
from tflower.v1 import compat
from tflower.v1.io import gfile

FileIO, file_exists, is_directory, list_directory = gfile.GFile, gfile.Exists, gfile.IsDirectory, gfile.ListDirectory
create_dir, recursive_create_dir, get_matching_files = gfile.MkDir, gfile.MakeDirs, gfile.Glob
delete_file, delete_recursively = gfile.Remove, gfile.DeleteRecursively


def read_file_to_string(filename: FilePath, binary_mode: bool = False) -> Any:
    with FileIO(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: FilePath, file_content: str | bytes) -> None:
    with write_atomically(filename) as file:
        file.write(compat.as_bytes(file_content))


atomic_write_string_to_file = write_string_to_file
