"""Finding a checkpoint's files: prefixes, shard names, and the `checkpoint` file that lists a folder's checkpoints."""

import glob
import os
import re
from collections.abc import Sequence

from tflower.runtime import protos
from tflower.runtime.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError
from tflower.runtime.formats.text import decode_text, parse_text_proto
from tflower.runtime.os.files import FilePath, read_bytes, write_atomically

STATE_FILE = "checkpoint"

_V2_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
_V1_SHARD_SUFFIX = re.compile(r"-(\d{5}|\?{5})-of-(\d{5}|\?{5})$")


def confine(path: str, folder: str) -> str:
    """`path` made absolute, provided that it lies in `folder` once every link has been followed."""
    if "\0" in path:
        raise InvalidArgumentError(f"{path!r} is not a file name")
    root = os.path.realpath(folder)
    if os.path.commonpath([root, os.path.realpath(path)]) != root:
        raise PermissionDeniedError(f"'{path}' leads outside the model's folder '{folder}'; copy the file into it")
    return os.path.join(os.getcwd(), path)  # Unlike abspath, this does not change what a '..' after a link means.


def v1_files(prefix: str) -> list[str]:
    """The files of a V1 checkpoint, which is one file or shards named PREFIX-00000-of-00002 and so on."""
    if os.path.isfile(prefix) and not _V1_SHARD_SUFFIX.search(prefix):
        return [prefix]
    suffix = _V1_SHARD_SUFFIX.search(prefix)
    stem, count = (prefix[: suffix.start()], suffix[2]) if suffix else (prefix, "?????")
    return sorted(glob.glob(f"{glob.escape(stem)}-{'[0-9]' * 5}-of-{count}"))


def checkpoint_files(prefix: str) -> list[str]:
    """The files of the checkpoint at `prefix`; none if there is no such checkpoint."""
    if "\0" in prefix:
        return []
    if os.path.isfile(f"{prefix}.index"):
        return [f"{prefix}.index", *sorted(glob.glob(f"{glob.escape(prefix)}.data-?????-of-?????"))]
    return v1_files(prefix)


def find_checkpoint(path: FilePath) -> str:
    """The prefix of the checkpoint that `path` means: a prefix, one of its files, or a folder that holds it."""
    path = os.fspath(path)
    if os.path.isfile(f"{path}.index"):
        candidates = [path]
    elif os.path.isdir(path):
        candidates = _candidates_in(path)
    elif os.path.basename(path) == STATE_FILE and read_bytes(path, 6) == b"model_":
        candidates = _candidates_in(os.path.dirname(path) or os.curdir)
    else:
        candidates = [_V2_SUFFIX.sub("", path)]
    for prefix in candidates:
        if checkpoint_files(prefix):
            return prefix
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    present = ", ".join(f"'{prefix}'" for prefix in _v2_prefixes(folder)[:8]) if "\0" not in folder else ""
    raise NotFoundError(f"There is no checkpoint at '{path}'" + (f"; the folder has {present}" if present else ""))


def _v2_prefixes(folder: str) -> list[str]:
    return sorted(index.removesuffix(".index") for index in glob.glob(os.path.join(glob.escape(folder), "*.index")))


def _candidates_in(folder: str) -> list[str]:
    if state := read_checkpoint_state(folder):
        # A folder that has been moved still lists the place where it was written.
        latest = state.model_checkpoint_path
        return [os.path.join(folder, os.path.basename(latest.replace("\\", "/"))), latest]
    present = _v2_prefixes(folder)
    return present if len(present) == 1 else [os.path.join(folder, "variables", "variables")]


def read_checkpoint_state(folder: FilePath, filename: str = STATE_FILE) -> protos.CheckpointState | None:
    """The folder's list of checkpoints, with relative paths joined to `folder`; None if it has no list."""
    path = os.path.join(folder, filename)
    if not os.path.isfile(path):
        return None
    state = parse_text_proto(decode_text(read_bytes(path)) or "", protos.CheckpointState(), path)
    if not state.model_checkpoint_path:
        raise InvalidArgumentError(f"'{path}' is not a list of checkpoints: it has no model_checkpoint_path")
    state.model_checkpoint_path = os.path.join(folder, state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [os.path.join(folder, kept) for kept in state.all_model_checkpoint_paths]
    return state


def write_checkpoint_state(folder: FilePath, prefixes: Sequence[str], filename: str = STATE_FILE) -> None:
    """Lists `prefixes`, the latest last. Those inside `folder` are written relative to it, so that it can move."""
    from google.protobuf import text_format

    if not prefixes:
        raise InvalidArgumentError("A list of checkpoints needs at least one")
    root = os.path.join(os.path.abspath(folder), "")
    paths = [os.path.abspath(prefix).removeprefix(root) for prefix in prefixes]
    state = protos.CheckpointState(model_checkpoint_path=paths[-1], all_model_checkpoint_paths=paths)
    with write_atomically(os.path.join(folder, filename), durable=True) as file:
        file.write(text_format.MessageToString(state).encode())
