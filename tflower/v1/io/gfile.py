"""`tf.gfile` and `tf.io.gfile`. Failures are `tf.errors`, as TensorFlow's are."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Self

from tflower.runtime import errors
from tflower.runtime.formats.tensors import as_bytes
from tflower.runtime.os import files, folders
from tflower.runtime.os.files import FilePath
from tflower.v1.framework.wrapping import either

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory", "ListDirectory", "MakeDirs",
    "MkDir", "Open", "Remove", "Rename", "Stat", "Walk", "copy", "exists", "glob", "isdir", "join", "listdir",
    "makedirs", "mkdir", "remove", "rename", "rmtree", "stat", "walk",
]  # fmt: skip

Walked = Iterator[tuple[str, list[str], list[str]]]


class GFile:
    """A file of bytes, opened on first use. It takes `bytes` or `str` in any mode; without a "b" it gives `str`.

    Reading and writing have a position each, and as in TensorFlow "r+" writes the file anew.
    """

    def __init__(self, name: FilePath, mode: str = "r") -> None:
        self._reader: BinaryIO | None = None
        self._writer: BinaryIO | None = None
        self.name, self.mode = os.fsdecode(name), mode
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(f"The mode must be 'r', 'w' or 'a', with '+' or 'b', not '{mode}'")
        self._can_read, self._can_write = "r" in mode or "+" in mode, "r" not in mode or "+" in mode

    def _reading(self) -> BinaryIO:
        if not self._can_read:
            raise errors.PermissionDeniedError(f"'{self.name}' is not open for reading")
        self._reader = self._reader or files.open_file(self.name)
        return self._reader

    def _writing(self) -> BinaryIO:
        if not self._can_write:
            raise errors.PermissionDeniedError(f"'{self.name}' is not open for writing")
        self._writer = self._writer or files.open_file(self.name, "ab" if "a" in self.mode else "wb")
        return self._writer

    def _given(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int | None = -1) -> Any:
        """`n` counts bytes."""
        with files.translate_os_errors("read", self.name):
            return self._given(self._reading().read(-1 if n is None else n))

    def readline(self) -> Any:
        """A line ends at a line feed, and loses every carriage return."""
        with files.translate_os_errors("read", self.name):
            return self._given(self._reading().readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        data = as_bytes(file_content) if isinstance(file_content, str) else file_content
        with files.translate_os_errors("write", self.name):
            self._writing().write(data)

    def seek(self, offset: int | None = None, whence: int = os.SEEK_SET, position: int | None = None) -> None:
        if (offset := either(offset=offset, position=position)) is None:
            raise TypeError("seek() needs an offset")
        with files.translate_os_errors("read", self.name):
            self._reading().seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return (self._reading() if self._can_read else self._writing()).tell()

    def size(self) -> int:
        return folders.status(self.name).length

    def flush(self) -> None:
        if self._writer:
            with files.translate_os_errors("write", self.name):
                self._writer.flush()

    def close(self) -> None:
        opened, self._reader, self._writer = (self._reader, self._writer), None, None
        for file in filter(None, opened):
            with files.translate_os_errors("write", self.name):
                file.close()

    __del__ = close

    def __enter__(self) -> Self:
        if not self._can_read:
            self._writing()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


exists, isdir, stat = folders.exists, folders.is_folder, folders.status
remove, rmtree = folders.remove, folders.remove_tree


def join(path: FilePath, *paths: FilePath) -> str:
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def glob(pattern: FilePath | Iterable[FilePath]) -> list[str]:
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [path for each in patterns for path in folders.matching(os.fsdecode(each))]


def listdir(path: FilePath) -> list[str]:
    if not isdir(path):
        raise errors.NotFoundError(f"Could not find the folder '{os.fsdecode(path)}'")
    return folders.list_folder(path)


def walk(top: FilePath, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None) -> Walked:
    top = os.fsdecode(top)
    try:
        is_folder = {name: isdir(join(top, name)) for name in listdir(top)}
    except errors.NotFoundError as error:
        if onerror:
            onerror(error)
        return
    inner, others = ([name for name in is_folder if is_folder[name] == kind] for kind in (True, False))
    if topdown:
        yield top, inner, others
    for name in inner:
        yield from walk(join(top, name), topdown, onerror)
    if not topdown:
        yield top, inner, others


def makedirs(path: FilePath) -> None:
    folders.make_folders(path)


mkdir = makedirs


def _require_free(path: FilePath, overwrite: bool) -> None:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError(f"'{os.fsdecode(path)}' exists; pass overwrite=True to replace it")


def copy(src: FilePath, dst: FilePath, overwrite: bool = False) -> None:
    _require_free(dst, overwrite)
    folders.copy(src, dst)


def rename(src: FilePath, dst: FilePath, overwrite: bool = False) -> None:
    _require_free(dst, overwrite)
    folders.rename(src, dst)


# `tf.gfile` has the same functions under other names, for its parameters too.

Open = FastGFile = GFile


def _taking_filename(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda filename: function(filename)


def _taking_dirname(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda dirname: function(dirname)


Exists, Glob, Remove, Stat = map(_taking_filename, (exists, glob, remove, stat))
DeleteRecursively, IsDirectory, ListDirectory = map(_taking_dirname, (rmtree, isdir, listdir))
MakeDirs = MkDir = _taking_dirname(makedirs)


def Copy(oldpath: FilePath, newpath: FilePath, overwrite: bool = False) -> None:
    copy(oldpath, newpath, overwrite)


def Rename(oldname: FilePath, newname: FilePath, overwrite: bool = False) -> None:
    rename(oldname, newname, overwrite)


def Walk(top: FilePath, in_order: bool = True) -> Walked:
    return walk(top, in_order)
