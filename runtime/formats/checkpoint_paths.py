"""Finding a checkpoint's files: prefixes, shard names, and the `checkpoint` file that lists a folder's checkpoints."""

import os
import re
from collections.abc import Sequence

from tflower.runtime import protos
from tflower.runtime.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError
from tflower.runtime.formats.text import decode_text, parse_text_proto
from tflower.runtime.os.files import FilePath, read_bytes, write_atomically
from tflower.runtime.os.folders import is_file, is_folder, names_in
from tflower.runtime.os.schemes import has_scheme, locate

STATE_FILE = "checkpoint"

_V2_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
_V1_SHARD_SUFFIX = re.compile(r"-(\d{5}|\?{5})-of-(\d{5}|\?{5})$")


def confine(path: str, folder: str) -> str:
    """`path` made absolute, provided that it lies in `folder` once every link has been followed."""
    if "\0" in path:
        raise InvalidArgumentError(f"{path!r} is not a file name")
    (system, path), (_, folder) = locate(path), locate(folder)
    root = os.path.realpath(folder)
    if os.path.commonpath([root, os.path.realpath(path)]) != root:
        raise PermissionDeniedError(f"'{path}' leads outside the model's folder '{folder}'; copy the file into it")
    return path if system else os.path.join(os.getcwd(), path)  # abspath would change what '..' after a link means.


def _with_suffix(stem: str, suffix: str) -> list[str]:
    """The paths that consist of `stem` and a match of the regular expression `suffix`."""
    folder, start = os.path.split(stem)
    matches = map(re.compile(f"{re.escape(start)}({suffix})").fullmatch, names_in(folder or os.curdir))
    return [stem + match[1] for match in matches if match]


def v1_files(prefix: str) -> list[str]:
    """The files of a V1 checkpoint, which is one file or shards named PREFIX-00000-of-00002 and so on."""
    if is_file(prefix) and not _V1_SHARD_SUFFIX.search(prefix):
        return [prefix]
    suffix = _V1_SHARD_SUFFIX.search(prefix)
    stem, count = (prefix[: suffix.start()], suffix[2]) if suffix else (prefix, "?????")
    return _with_suffix(stem, r"-\d{5}-of-" + count.replace("?", r"\d"))


def checkpoint_files(prefix: str) -> list[str]:
    """The files of the checkpoint at `prefix`; none if there is no such checkpoint."""
    if "\0" in prefix:
        return []
    if is_file(f"{prefix}.index"):
        return [f"{prefix}.index", *_with_suffix(prefix, r"\.data-\d{5}-of-\d{5}")]
    return v1_files(prefix)


def find_checkpoint(path: FilePath) -> str:
    """The prefix of the checkpoint that `path` means: a prefix, one of its files, or a folder that holds it."""
    path = os.fsdecode(path)
    if is_file(f"{path}.index"):
        candidates = [path]
    elif is_folder(path):
        candidates = _candidates_in(path)
    elif os.path.basename(path) == STATE_FILE and read_bytes(path, 6) == b"model_":
        candidates = _candidates_in(os.path.dirname(path) or os.curdir)
    else:
        candidates = [_V2_SUFFIX.sub("", path)]
    for prefix in candidates:
        if checkpoint_files(prefix):
            return prefix
    folder = path if is_folder(path) else os.path.dirname(path)
    present = ", ".join(f"'{prefix}'" for prefix in _v2_prefixes(folder)[:8]) if "\0" not in folder else ""
    raise NotFoundError(f"There is no checkpoint at '{path}'" + (f"; the folder has {present}" if present else ""))


def _v2_prefixes(folder: str) -> list[str]:
    return [index.removesuffix(".index") for index in _with_suffix(os.path.join(folder, ""), r".+\.index")]


def _candidates_in(folder: str) -> list[str]:
    if state := read_checkpoint_state(folder):
        # The state file decides. Only if what it names is gone has the folder been moved since it was written.
        latest = state.model_checkpoint_path
        return [latest, os.path.join(folder, os.path.basename(latest.replace("\\", "/")))]
    present = _v2_prefixes(folder)
    return present if len(present) == 1 else [os.path.join(folder, "variables", "variables")]


def read_checkpoint_state(folder: FilePath, filename: str = STATE_FILE) -> protos.CheckpointState | None:
    """The folder's list of checkpoints, with relative paths joined to `folder`; None if it has no list."""
    path = os.path.join(folder, filename)
    if not is_file(path):
        return None
    state = parse_text_proto(decode_text(read_bytes(path)) or "", protos.CheckpointState(), path)
    if not state.model_checkpoint_path:
        raise InvalidArgumentError(f"'{path}' is not a list of checkpoints: it has no model_checkpoint_path")
    listed = [state.model_checkpoint_path, *state.all_model_checkpoint_paths]
    joined = [prefix if has_scheme(prefix) else os.path.join(folder, prefix) for prefix in listed]
    state.model_checkpoint_path, state.all_model_checkpoint_paths[:] = joined[0], joined[1:]
    return state


def write_checkpoint_state(folder: FilePath, prefixes: Sequence[str], filename: str = STATE_FILE) -> None:
    """Lists `prefixes`, the latest last. Those inside `folder` are written relative to it, so that it can move."""
    from google.protobuf import text_format

    if not prefixes:
        raise InvalidArgumentError("A list of checkpoints needs at least one")
    root = os.path.join(_absolute(folder), "")
    paths = [_absolute(prefix).removeprefix(root) for prefix in prefixes]
    state = protos.CheckpointState(model_checkpoint_path=paths[-1], all_model_checkpoint_paths=paths)
    with write_atomically(os.path.join(folder, filename), durable=True) as file:
        file.write(text_format.MessageToString(state).encode())


def is_same_prefix(a: FilePath, b: FilePath) -> bool:
    """A folder's list may spell a checkpoint otherwise than the program that goes on to write it again."""
    first, second = (name if system else os.path.realpath(name) for system, name in map(locate, (a, b)))
    return first == second


def _absolute(path: FilePath) -> str:
    system, name = locate(path)
    return name if system else os.path.abspath(name)
