"""LevelDB's table file, in which both versions of checkpoint keep their sorted keys.

The file is a run of blocks and a footer that locates the index block. The index has an entry for each other block:
a key no smaller than the block's last, and the block's offset and size. In a block, each key leaves out the bytes
that it shares with the one before.
"""

import bisect
import struct
from collections.abc import Iterator, Mapping

from tflower.runtime.errors import DataLossError
from tflower.runtime.formats.checksums import masked_crc32c
from tflower.runtime.formats.foreign_files import reject_foreign_file
from tflower.runtime.formats.text import HEAD_BYTES
from tflower.runtime.os.files import OpenFile
from tflower.runtime.protos.wire import Cursor, encode_varint

TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")  # Ends a V1 checkpoint and the index of a V2 one.
_FOOTER_BYTES = 48
_TRAILER = struct.Struct("<BI")  # After each block: how it is compressed, and its checksum.
_UNCOMPRESSED, _SNAPPY = 0, 1
_BLOCK_BYTES = 1 << 18

# Snappy expands data at most 22-fold, and TensorFlow spells out every sixteenth key. More is claimed only by a
# file made to exhaust memory.
_MAX_EXPANSION = 64


class SortedTable:
    """A table file, whose blocks are read and verified as they are needed."""

    def __init__(self, path: str) -> None:
        self.path, self.file = path, OpenFile(path)
        footer = self.file.read(max(self.file.size - _FOOTER_BYTES, 0), _FOOTER_BYTES)
        if len(footer) < _FOOTER_BYTES or not footer.endswith(TABLE_MAGIC):
            reject_foreign_file(self.file.read(0, HEAD_BYTES), path)
            raise DataLossError(f"'{path}' is not a checkpoint, or is cut short")
        cursor = self._cursor(footer)
        _unused_filter_block, index_block = _read_extent(cursor), _read_extent(cursor)
        index = self._block(index_block)
        self._last_keys = list(index)
        self._blocks = [_read_extent(self._cursor(value)) for value in index.values()]
        if any(offset + size > following for (offset, size), (following, _) in zip(self._blocks, self._blocks[1:])):
            raise self._damaged("its blocks overlap")

    def get(self, key: bytes) -> bytes | None:
        position = bisect.bisect_left(self._last_keys, key)
        return self._block(self._blocks[position]).get(key) if position < len(self._blocks) else None

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for extent in self._blocks:
            yield from self._block(extent).items()

    def _block(self, extent: tuple[int, int]) -> dict[bytes, bytes]:
        block = self._contents(*extent)
        # The block ends with the offsets of the keys that are spelled out, and their count; a scan needs neither.
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
        if end < 0:
            raise self._damaged("a block is malformed")
        cursor = self._cursor(block[:end])
        entries, key, budget = {}, b"", _MAX_EXPANSION * len(block)
        while cursor.remaining:
            shared, unshared, value_size = cursor.varint(), cursor.varint(), cursor.varint()
            budget -= shared
            if shared > len(key) or budget < 0:
                raise self._damaged("a key is malformed")
            key = key[:shared] + cursor.take(unshared)
            entries[key] = cursor.take(value_size)
        return entries

    def _contents(self, offset: int, size: int) -> bytes:
        stored = self._read(offset, size + _TRAILER.size)
        block, (compression, checksum) = stored[:size], _TRAILER.unpack(stored[size:])
        if masked_crc32c(block, bytes([compression])) != checksum:
            raise self._damaged(f"the block at offset {offset} fails its checksum")
        if compression == _UNCOMPRESSED:
            return block
        import cramjam  # Only V1 checkpoints are compressed.

        try:
            if compression == _SNAPPY and self._cursor(block).varint() <= _MAX_EXPANSION * size:
                return bytes(cramjam.snappy.decompress_raw(block))
        except cramjam.DecompressionError:
            pass
        raise self._damaged(f"the block at offset {offset} cannot be decompressed")

    def _read(self, offset: int, size: int) -> bytes:
        if len(data := self.file.read(offset, size)) < size:
            raise self._damaged("a block lies past its end")
        return data

    def _cursor(self, data: bytes) -> Cursor:
        return Cursor(data, f"'{self.path}'")

    def _damaged(self, reason: str) -> DataLossError:
        return DataLossError(f"'{self.path}' is damaged: {reason}")


def _read_extent(cursor: Cursor) -> tuple[int, int]:
    return cursor.varint(), cursor.varint()


def encode_table(entries: Mapping[bytes, bytes]) -> bytes:
    """The table file that holds `entries`, uncompressed and with every key spelled out."""
    file = bytearray()

    def append_block(pairs: list[tuple[bytes, bytes]]) -> bytes:
        block, starts = bytearray(), []
        for key, value in pairs:
            starts.append(len(block))
            block += b"\0" + encode_varint(len(key)) + encode_varint(len(value)) + key + value
        starts = starts or [0]
        block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
        extent = encode_varint(len(file)) + encode_varint(len(block))
        file.extend(block + _TRAILER.pack(_UNCOMPRESSED, masked_crc32c(bytes(block), bytes([_UNCOMPRESSED]))))
        return extent

    index, pending, pending_bytes = [], [], 0
    for count, (key, value) in enumerate(sorted(entries.items()), start=1):
        pending.append((key, value))
        pending_bytes += len(key) + len(value)
        if pending_bytes >= _BLOCK_BYTES or count == len(entries):
            index.append((key, append_block(pending)))
            pending, pending_bytes = [], 0
    footer = append_block([]) + append_block(index)
    return bytes(file) + footer.ljust(_FOOTER_BYTES - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC
