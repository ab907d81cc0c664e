"""Finding, listing, making and removing files and folders, on whichever file system a path names."""

import fnmatch
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tflower.runtime.errors import FailedPreconditionError, NotFoundError, PermissionDeniedError
from tflower.runtime.os.files import located, open_file, write_atomically
from tflower.runtime.os.schemes import FilePath, locate
from tflower.runtime.os.system import replace

_WILDCARD = re.compile(r"[*?[\\]" if os.sep == "/" else r"[*?[]")
_SEPARATOR = re.compile("/" if os.sep == "/" else r"[/\\]")
_PATTERN_PART = re.compile(r"\[[!^]?+(?:\[:\w+:\]|\\.|.)(?:\[:\w+:\]|\\.|[^]])*+\]|\\.", re.DOTALL)
_CLASS_MEMBER = re.compile(r"\[:(\w+):\]|\\(.)", re.DOTALL)
_NAMED_CLASSES = {"alnum": "0-9A-Za-z", "alpha": "A-Za-z", "digit": "0-9", "lower": "a-z", "upper": "A-Z"}
_NAMED_CLASSES |= {"blank": " \t", "punct": ":-@!-/[-`{-~", "space": " \t-\r", "xdigit": "0-9A-Fa-f"}


class Status(NamedTuple):
    """With the names of TensorFlow's FileStatistics."""

    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: FilePath) -> bool:
    system, name = locate(path)
    return bool(system.exists(name)) if system else os.path.exists(name)


def is_file(path: FilePath) -> bool:
    system, name = locate(path)
    return bool(system.isfile(name)) if system else os.path.isfile(name)


def is_folder(path: FilePath) -> bool:
    system, name = locate(path)
    return bool(system.isdir(name)) if system else os.path.isdir(name)


def status(path: FilePath) -> Status:
    with located("find", path) as (system, name):
        if not system:
            found = os.stat(name)
            return Status(found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))
        if system.isdir(name):  # Object stores keep nothing about a folder.
            return Status(0, 0, True)
        return Status(system.size(name), int(system.modified(name).timestamp() * 1e9), False)


def list_folder(path: FilePath) -> list[str]:
    """The names in a folder, sorted."""
    with located("list", path) as (system, name):
        if system:
            return sorted(entry.rstrip("/").rpartition("/")[2] for entry in system.ls(name, detail=False))
        return sorted(os.listdir(name))


def make_folders(path: FilePath) -> None:
    """A folder and its parents, unless they exist. The empty path is the current folder."""
    with located("create", path) as (system, name):
        (system or os).makedirs(name or os.curdir, exist_ok=True)


def remove(path: FilePath) -> None:
    with located("remove", path) as (system, name):
        (system.rm_file if system else os.unlink)(name)


def remove_folder(path: FilePath) -> None:
    """Only if it is empty."""
    with located("remove", path) as (system, name):
        (system or os).rmdir(name)


def remove_tree(path: FilePath) -> None:
    with located("remove", path) as (system, name):
        if system:
            system.rm(name, recursive=True)
        elif os.path.isdir(name) and not os.path.islink(name):
            shutil.rmtree(name)
        else:
            os.unlink(name)


@contextmanager
def temporary_folder(parent: str) -> Iterator[str]:
    """A new folder in `parent`, to fill and then move things out of. It goes when the block ends."""
    make_folders(path := os.path.join(parent, f"temp-{os.urandom(8).hex()}"))
    try:
        yield path
    finally:
        with suppress(NotFoundError):  # An object store has no empty folders.
            remove_tree(path)


def copy(source: FilePath, target: FilePath) -> None:
    with open_file(source) as original, write_atomically(target) as file:
        shutil.copyfileobj(original, file)


def rename(source: FilePath, target: FilePath) -> None:
    other, new_name = locate(target)
    with located("rename", source) as (system, name):
        if system is not other:
            raise FailedPreconditionError(f"Cannot rename '{source}' to '{target}', which is on another file system")
        if system:
            system.mv(name, new_name, recursive=True)
        else:
            replace(name, new_name)


def matching(pattern: str) -> list[str]:
    """The paths that fit a pattern of the C library's `fnmatch`, sorted. No wildcard stands for a slash.

    As in TensorFlow, hidden files count, and a wildcard in a relative pattern's first name gives paths in "./".
    """
    wildcard = _WILDCARD.search(pattern)
    if wildcard is None:
        return [pattern] if exists(pattern) else []
    start = max((slash.end() for slash in _SEPARATOR.finditer(pattern, 0, wildcard.start())), default=0)
    found = [pattern[:start] or os.curdir]
    for part in filter(None, _SEPARATOR.split(pattern[start:])):
        fits = re.compile(fnmatch.translate(_PATTERN_PART.sub(_as_python_spells_it, part))).match
        found = [os.path.join(folder, name) for folder in found for name in names_in(folder) if fits(name)]
    return sorted(found)


def names_in(path: str) -> list[str]:
    """As `list_folder`, but there are none in what is not a folder that can be read."""
    with suppress(NotFoundError, PermissionDeniedError):
        if is_folder(path):
            return list_folder(path)
    return []


def _as_python_spells_it(part: re.Match[str]) -> str:
    """An escaped character or a class. Python's patterns have no backslash, no caret and no named classes."""
    if part[0].startswith("\\"):
        return f"[{part[0][1]}]" if part[0][1] in "*?[" else part[0][1]
    members = re.sub(r"^\^", "!", part[0][1:-1])
    return f"[{_CLASS_MEMBER.sub(lambda member: member[2] or _NAMED_CLASSES.get(member[1], ''), members)}]"
