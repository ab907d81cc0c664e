"""V2 checkpoints, or bundles: PREFIX.index is a sorted table that locates each tensor in a data file.

Numbers are stored as they lie in memory. Strings are stored as all their lengths, a checksum of those, and then
all their bytes.
"""

import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, BinaryIO, Literal

import numpy as np

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError, InvalidArgumentError, OpError, UnimplementedError
from tflower.runtime.formats.attributes import encode_shape
from tflower.runtime.formats.checkpoint_base import Checkpoint
from tflower.runtime.formats.checkpoint_paths import checkpoint_files
from tflower.runtime.formats.checksums import masked_crc32c
from tflower.runtime.formats.foreign_files import reject_lfs_pointer
from tflower.runtime.formats.slices import (
    Piece,
    Shape,
    SlicedTensor,
    encode_region,
    shape_of,
    slice_key,
    stored_region,
    whole,
)
from tflower.runtime.formats.sorted_table import SortedTable, encode_table
from tflower.runtime.formats.tensors import as_bytes, encode_dtype, storable, string_array
from tflower.runtime.formats.text import HEAD_BYTES
from tflower.runtime.os import folders
from tflower.runtime.os.files import FilePath, OpenFile, file_lock, located, open_file, write_atomically
from tflower.runtime.os.schemes import has_scheme
from tflower.runtime.protos.wire import Cursor, encode_varint, from_raw_bytes

_VERSION = 1
_MAX_SHARDS = 99_999  # A shard's name has room for five digits.
_MAX_ATTEMPTS = 100  # To open a checkpoint between two saves.


def _shard_path(prefix: str, shard: int, shard_count: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{shard_count:05}"


def _lengths_as_checksummed(lengths: list[int], order: Literal["little", "big"] = "little") -> bytes:
    return b"".join(length.to_bytes(4 if length < 1 << 32 else 8, order) for length in lengths)


class CheckpointV2(Checkpoint):
    """Holds its first data file open, so a save over it does not change what is read. Ours have no second."""

    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        for _ in range(_MAX_ATTEMPTS):
            index = SortedTable(f"{prefix}.index")
            header = self._parse(protos.BundleHeaderProto, index.get(b""), "the header")
            self._first_shard: OpenFile | None = None
            with suppress(OpError):  # If it is missing, reading from it will say so.
                self._first_shard = OpenFile(_shard_path(prefix, 0, header.num_shards))
            if not index.file.has_lost_its_name():
                break  # No save came in between, so the two belong together.
        if header.version.min_consumer > _VERSION:
            raise UnimplementedError(f"The checkpoint '{prefix}' is of version {header.version.min_consumer}")
        self.shard_count: int = header.num_shards
        self._is_big_endian = header.endianness == protos.BundleHeaderProto.BIG
        self._entries = {
            key: self._parse(protos.BundleEntryProto, value, "an entry") for key, value in index.items() if key
        }
        for key, entry in self._entries.items():
            if not key.startswith(b"\0"):  # Those are the keys of slices.
                self._listing[key.decode("utf-8", "surrogateescape")] = (entry.dtype, entry.shape)

    def _pieces(self, name: str, dtype: DType, shape: Shape) -> Iterator[Piece]:
        entry = self._entries[as_bytes(name)]
        if not entry.slices:
            yield whole(shape), partial(self._read_entry, entry, name, dtype, shape)
        for part in entry.slices:
            region = stored_region(name, part, shape)
            if (slice_entry := self._entries.get(slice_key(name, part))) is None:
                raise self._damaged(f"it lacks a slice of '{name}'")
            yield region, partial(self._read_entry, slice_entry, name, dtype, shape_of(region))

    def _read_entry(self, entry: protos.BundleEntryProto, name: str, dtype: DType, shape: Shape) -> Array:
        count = math.prod(shape)
        if dtype is not dtypes.string and entry.size != count * dtype.size:
            raise self._damaged(f"'{name}' has {count} {dtype.name} values in {entry.size} bytes")
        if count == 0:
            return np.empty(shape, dtype.numpy)
        stored = self._stored_bytes(entry, name)
        if dtype is dtypes.string:
            cursor = Cursor(stored, f"The tensor '{name}' of the checkpoint '{self.prefix}'")
            lengths = [cursor.varint() for _ in range(count)]
            checksummed = _lengths_as_checksummed(lengths, "big" if self._is_big_endian else "little")
            checksum = masked_crc32c(checksummed, stored[cursor.position :])
            cursor.take(4)
            values = string_array([cursor.take(length) for length in lengths])
        else:
            checksum = masked_crc32c(stored)
            values = from_raw_bytes(stored, dtype)
            if self._is_big_endian:
                values = values.view(f"u{dtype.real_dtype.size}").byteswap().view(dtype.numpy)
        if checksum != entry.crc32c:
            raise self._damaged(f"'{name}' fails its checksum")
        return values.reshape(shape)

    def _stored_bytes(self, entry: protos.BundleEntryProto, name: str) -> bytes:
        if not 0 <= entry.shard_id < self.shard_count <= _MAX_SHARDS or entry.offset < 0 or entry.size <= 0:
            raise self._damaged(f"the place that it gives for '{name}' cannot exist")
        file = self._first_shard
        if entry.shard_id or file is None:
            file = OpenFile(_shard_path(self.prefix, entry.shard_id, self.shard_count))
        if 0 < file.size < HEAD_BYTES:
            reject_lfs_pointer(file.read(0, HEAD_BYTES), file.path)
        if len(stored := file.read(entry.offset, entry.size)) < entry.size:
            raise DataLossError(f"'{file.path}' is cut short: it has {file.size:,} bytes, and '{name}' lies past them")
        return stored


def write_checkpoint(prefix: FilePath, tensors: Mapping[str, Any]) -> None:
    """Writes a V2 checkpoint of arrays and SlicedTensors.

    Wherever this is interrupted, `prefix` holds the old checkpoint or the new one, whole.
    """
    with located("write", prefix) as (system, prefix):
        folder, name = os.path.split(prefix)
        folders.make_folders(folder)
        with nullcontext() if system else file_lock(os.path.join(folder, f".{name}.lock")):
            _replace_checkpoint(prefix, tensors)


def _replace_checkpoint(prefix: str, tensors: Mapping[str, Any]) -> None:
    """Keeps the index and the data that it names in step.

    The index and the data cannot be replaced in one step, but the index decides the data file's name through its
    count of shards. So while an old index refers to the usual name, the data goes under the name for two shards, and
    takes the usual name only after the index has been switched over.
    """
    usual_path = _shard_path(prefix, 0, 1)
    shard_count = 2 if _current_shard_count(prefix) == 1 else 1
    with write_atomically(path := _shard_path(prefix, 0, shard_count), durable=True) as file:
        entries = dict(entry for name in sorted(tensors) for entry in _write_pieces(file, name, tensors[name]))
    _write_index(prefix, entries, shard_count)
    if path != usual_path:
        _duplicate(path, usual_path)
        _write_index(prefix, entries, 1)
    for stale in set(checkpoint_files(prefix)[1:]) - {usual_path}:
        with suppress(OpError):
            folders.remove(stale)


def _current_shard_count(prefix: str) -> int | None:
    try:
        return CheckpointV2(prefix).shard_count
    except OpError:
        return None  # There is nothing to keep whole.


def _key(name: str) -> bytes:
    if not name or name.startswith("\0"):
        raise InvalidArgumentError(f"{name!r} cannot name a tensor in a checkpoint")
    return as_bytes(name)


def _write_pieces(file: BinaryIO, name: str, tensor: Any) -> Iterator[tuple[bytes, bytes]]:
    """Gives the index's keys and entries: one for each slice of a partitioned tensor, and one that lists those."""
    if not isinstance(tensor, SlicedTensor):
        yield _key(name), _write_tensor(file, tensor)
    elif [region for region, _ in tensor.pieces] == [whole(tensor.shape)]:
        yield _key(name), _write_tensor(file, tensor.pieces[0][1](), tensor.is_quantized)
    else:
        number = encode_dtype(tensor.dtype, tensor.is_quantized)
        listing = protos.BundleEntryProto(dtype=number, shape=encode_shape(tensor.shape))
        for region, read in tensor.pieces:
            listing.slices.append(part := encode_region(region))
            yield slice_key(name, part), _write_tensor(file, read(), tensor.is_quantized)
        yield _key(name), listing.SerializeToString()


def _write_tensor(file: BinaryIO, value: Any, is_quantized: bool = False) -> bytes:
    """Appends a tensor to a data file, and returns its entry for the index."""
    array, dtype = storable(value)
    offset = file.tell()
    if dtype is dtypes.string:
        strings = [as_bytes(element) for element in array.flat]
        lengths = [len(string) for string in strings]
        checksummed = _lengths_as_checksummed(lengths)
        rest = masked_crc32c(checksummed).to_bytes(4, "little") + b"".join(strings)
        checksum = masked_crc32c(checksummed, rest)
        file.write(b"".join(map(encode_varint, lengths)) + rest)
    else:
        content = array.tobytes()
        checksum = masked_crc32c(content)
        file.write(content)
    shape = encode_shape(array.shape)
    entry = protos.BundleEntryProto(
        dtype=encode_dtype(dtype, is_quantized), shape=shape, offset=offset, size=file.tell() - offset, crc32c=checksum
    )
    return bytes(entry.SerializeToString())


def _write_index(prefix: str, entries: dict[bytes, bytes], shard_count: int) -> None:
    header = protos.BundleHeaderProto(num_shards=shard_count, version={"producer": _VERSION})
    with write_atomically(f"{prefix}.index", durable=True) as file:
        file.write(encode_table({b"": header.SerializeToString(), **entries}))


def _duplicate(source: str, target: str) -> None:
    if not has_scheme(target):
        with suppress(OSError):  # Not every file system has hard links.
            os.unlink(target)
            return os.link(source, target)
    with write_atomically(target, durable=True) as copy, open_file(source) as original:
        shutil.copyfileobj(original, copy)
