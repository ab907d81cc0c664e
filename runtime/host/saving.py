"""The ops of a Saver, and tensors as protos."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from tflower.runtime.dtypes import Array, DType, as_dtype
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.formats.checkpoint_paths import checkpoint_files
from tflower.runtime.formats.checkpoints import read_checkpoint, write_checkpoint
from tflower.runtime.formats.slices import SlicedTensor, join_slices, parse_slice, shape_of, whole
from tflower.runtime.formats.tensors import parse_tensor, serialize_tensor
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.os import folders


def _texts(strings: Array) -> list[str]:
    return [os.fsdecode(item) for item in strings.flat]


def _slice(name: str, specification: str, values: Array, is_quantized: bool) -> SlicedTensor:
    shape, region = parse_slice(name, specification) if specification else (values.shape, whole(values.shape))
    if shape_of(region) != values.shape:
        raise InvalidArgumentError(f"The slice '{specification}' of '{name}' is given the shape {list(values.shape)}")
    return SlicedTensor(as_dtype(values.dtype), shape, [(region, partial(np.asarray, values))], is_quantized)


@host_op("Save")
def save(
    host: Host, prefix: Array, names: Array, slices: Array, *tensors: Array, quantized: Sequence[int] = ()
) -> None:
    parts = map(_slice, _texts(names), _texts(slices), tensors, (i in quantized for i in range(len(tensors))))
    write_checkpoint(os.fsdecode(prefix.item()), join_slices(zip(_texts(names), parts)))


@host_op("Restore")
def restore(host: Host, prefix: Array, names: Array, slices: Array, *, dtypes: tuple[DType, ...]) -> tuple[Array, ...]:
    checkpoint = read_checkpoint(os.fsdecode(prefix.item()))
    for name, dtype in zip(_texts(names), dtypes):
        if (stored := checkpoint.dtype(name)) is not dtype:
            raise InvalidArgumentError(f"The checkpoint's '{name}' is {stored.name}, but {dtype.name} is expected")
    return tuple(np.array(checkpoint.read(name, part)) for name, part in zip(_texts(names), _texts(slices)))


@host_op("MergeCheckpoints")
def merge(host: Host, prefixes: Array, destination: Array, *, tidy: bool, skip_missing: bool) -> None:
    """The parts are moved, not copied. With `tidy` a folder that they leave empty goes too."""
    parts = [prefix for prefix in _texts(prefixes) if not skip_missing or checkpoint_files(prefix)]
    (target,) = _texts(destination)
    tensors = ((name, part.sliced(name)) for part in map(read_checkpoint, parts) for name in part)
    write_checkpoint(target, join_slices(tensors))
    for part in (part for part in parts if os.path.realpath(part) != os.path.realpath(target)):
        with suppress(OpError):
            for path in checkpoint_files(part):
                folders.remove(path)
            if tidy:
                folders.remove_folder(os.path.dirname(part))


@host_op("SerializeTensor")
def serialize(host: Host, x: Array, *, quantized: bool = False) -> bytes:
    return serialize_tensor(x, quantized)


@host_op("ParseTensor")
def parse(host: Host, serialized: Array, *, dtype: DType) -> Array:
    x = parse_tensor(serialized.item())
    if as_dtype(x.dtype) is not dtype:
        raise InvalidArgumentError(f"The parsed tensor is {as_dtype(x.dtype).name}, but {dtype.name} is expected")
    return x
