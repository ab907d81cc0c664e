"""Slices of stored tensors: how a checkpoint holds a partitioned variable, and how a saver asks for a part of one."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from tflower.runtime import protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.formats.tensors import as_bytes

Shape: TypeAlias = tuple[int, ...]
Region: TypeAlias = tuple[range, ...]  # The indices covered along each axis.
Piece: TypeAlias = tuple[Region, Callable[[], Array]]  # A stored region, and what reads it.

_WHOLE_AXIS = -1  # In place of a length.
_SPECIFICATION = re.compile(r"((?:\d{1,18} )+)((?:(?:-|\d{1,18},\d{1,18})(?::(?!$)|$))+)")


class SlicedTensor(NamedTuple):
    """A tensor as the pieces in which a checkpoint holds it. Most have one piece."""

    dtype: DType
    shape: Shape
    pieces: list[Piece]
    is_quantized: bool = False


def join_slices(parts: Iterable[tuple[str, SlicedTensor]]) -> dict[str, SlicedTensor]:
    """Gathers the pieces that have one name."""
    tensors: dict[str, SlicedTensor] = {}
    for name, (dtype, shape, pieces, is_quantized) in parts:
        tensor = tensors.setdefault(name, SlicedTensor(dtype, shape, [], is_quantized))
        if (tensor.dtype, tensor.shape) != (dtype, shape):
            raise InvalidArgumentError(f"The slices of '{name}' disagree on its dtype or shape")
        if any(all(_overlap(new, old)) for new, _ in pieces for old, _ in tensor.pieces):
            raise InvalidArgumentError(f"'{name}', or a part of it, would be in the checkpoint twice")
        tensor.pieces.extend(pieces)
    return tensors


def _overlap(first: Region, second: Region) -> Region:
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second))


def whole(shape: Shape) -> Region:
    return tuple(map(range, shape))


def shape_of(region: Region) -> Shape:
    return tuple(map(len, region))


def _region(extents: list[tuple[int, int]], shape: Shape) -> Region | None:
    region = tuple(
        range(size) if length == _WHOLE_AXIS else range(start, start + length)
        for (start, length), size in zip(extents, shape)
    )
    fits = len(extents) == len(shape) and all(0 <= span.start <= span.stop <= n for span, n in zip(region, shape))
    return region if fits else None


def _extents(proto: protos.TensorSliceProto) -> list[tuple[int, int]]:
    return [(extent.start, extent.length if extent.HasField("length") else _WHOLE_AXIS) for extent in proto.extent]


def stored_region(name: str, proto: protos.TensorSliceProto, shape: Shape) -> Region:
    """The region that a checkpoint's slice of the tensor `name` covers."""
    region = _region(_extents(proto), shape)
    if region is None:
        raise DataLossError(f"The checkpoint holds a slice of '{name}' that lies outside its shape {list(shape)}")
    return region


def encode_region(region: Region) -> protos.TensorSliceProto:
    return protos.TensorSliceProto(extent=[{"start": span.start, "length": len(span)} for span in region])


def parse_slice(name: str, specification: str) -> tuple[Shape, Region]:
    """A slice as a saver spells it: "10 4 5,5:-" is rows 5 to 9 of a 10 by 4 matrix."""
    if match := _SPECIFICATION.fullmatch(specification):
        shape = tuple(map(int, match[1].split()))
        pairs = [axis.split(",") if "," in axis else (0, _WHOLE_AXIS) for axis in match[2].split(":")]
        if (region := _region([(int(start), int(length)) for start, length in pairs], shape)) is not None:
            return shape, region
    raise InvalidArgumentError(f"'{specification}' is not a slice of '{name}'")


def requested_region(name: str, specification: str, shape: Shape) -> Region:
    """The region of a stored tensor that a saver asks for; "" is everything."""
    claimed, region = parse_slice(name, specification) if specification else (shape, whole(shape))
    if claimed != shape:
        raise InvalidArgumentError(f"'{specification}' is not a slice of '{name}', whose stored shape is {list(shape)}")
    return region


def assemble(name: str, dtype: DType, wanted: Region, pieces: Iterable[Piece]) -> Array:
    """The `wanted` region of the tensor `name`, put together from the pieces that touch it."""
    parts = []
    for region, read in pieces:
        if region == wanted:
            return read()
        if all(common := _overlap(region, wanted)):
            parts.append((_index(common, wanted), read()[_index(common, region)]))
    # Counting first keeps a damaged shape from deciding how much is allocated.
    if sum(part.size for _, part in parts) >= math.prod(shape_of(wanted)):
        result, filled = np.empty(shape_of(wanted), dtype.numpy), np.zeros(shape_of(wanted), bool)
        for index, part in parts:
            result[index], filled[index] = part, True
        if filled.all():
            return result
    raise DataLossError(f"The checkpoint holds only a part of '{name}'; a shard may be missing")


def _index(part: Region, within: Region) -> tuple[slice, ...]:
    return tuple(slice(span.start - outer.start, span.stop - outer.start) for span, outer in zip(part, within))


def slice_key(name: str, proto: protos.TensorSliceProto) -> bytes:
    """The table key of one slice of a tensor, in an encoding whose bytes sort as its values do."""
    escaped = re.sub(rb"[\x00\xff]", lambda match: match[0] + bytes([match[0][0] ^ 0xFF]), as_bytes(name))
    rank = bytes([1, len(proto.extent)]) if proto.extent else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(_ordered(n) for extent in _extents(proto) for n in extent)


def _ordered(number: int) -> bytes:
    """Two's complement in as few bytes as leave room to flip one leading bit for each byte."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    marker = ((1 << size) - 1) << (7 * size)
    return ((number % (1 << 8 * size)) ^ marker).to_bytes(size, "big")
