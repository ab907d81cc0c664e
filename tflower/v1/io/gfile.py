"""`tf.gfile` and `tf.io.gfile`, for local files. Failures are `tf.errors`, as TensorFlow's are."""

import glob as _glob
import os
import shutil
from collections.abc import Callable
from typing import IO, Any

from tflower.runtime.errors import AlreadyExistsError
from tflower.runtime.os.files import FilePath, translate_os_errors

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory", "ListDirectory", "MakeDirs",
    "MkDir", "Open", "Remove", "Rename", "Walk", "copy", "exists", "glob", "isdir", "listdir", "makedirs", "mkdir",
    "remove", "rename", "rmtree", "walk",
]  # fmt: skip


def _translated(action: str, function: Callable[..., Any], **options: Any) -> Callable[[FilePath], Any]:
    def call(path: FilePath) -> Any:
        with translate_os_errors(action, path):
            return function(path, **options)

    return call


def _transferring(action: str, function: Callable[..., Any]) -> Callable[..., None]:
    def call(source: FilePath, target: FilePath, overwrite: bool = False) -> None:
        if os.path.exists(target) and not overwrite:
            raise AlreadyExistsError(f"Cannot {action} to {target}: it exists")
        with translate_os_errors(action, source):
            function(source, target)

    return call


def GFile(name: FilePath, mode: str = "r") -> IO[Any]:
    with translate_os_errors("open", name):
        return open(name, mode, encoding=None if "b" in mode else "utf-8")


def glob(pattern: FilePath | list[str]) -> list[str]:
    patterns = pattern if isinstance(pattern, list) else [os.fspath(pattern)]
    return [path for each in patterns for path in sorted(_glob.glob(each))]


Open = FastGFile = GFile
Glob = glob
Exists = exists = os.path.exists
IsDirectory = isdir = os.path.isdir
Walk = walk = os.walk
ListDirectory = listdir = _translated("list", os.listdir)
MakeDirs = makedirs = _translated("create", os.makedirs, exist_ok=True)
MkDir = mkdir = MakeDirs
Remove = remove = _translated("remove", os.remove)
DeleteRecursively = rmtree = _translated("remove", shutil.rmtree)
Copy = copy = _transferring("copy", shutil.copyfile)
Rename = rename = _transferring("rename", os.replace)
