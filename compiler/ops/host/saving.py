"""The ops of a Saver, and tensors as protos. Their host halves are here too, since the formats are the compiler's."""

import os
from contextlib import suppress

import numpy as np
from google.protobuf.message import DecodeError

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text import strings
from tflower.runtime import protos
from tflower.runtime.dtypes import Array, DType, as_dtype, string
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime.formats.checkpoint_paths import checkpoint_files
from tflower.runtime.formats.checkpoints import read_checkpoint, write_checkpoint
from tflower.runtime.formats.tensors import decode_tensor, encode_tensor
from tflower.runtime.host.common.table import Host, host_op


def _texts(strings: Array) -> list[str]:
    return [os.fsdecode(item) for item in strings.flat]


@op(
    "SaveV2",
    "prefix: string, tensor_names: string, shape_and_slices: string, tensors: *dtypes ->",
    ranks=(0,),
    traits=Trait.WRITES,
)
@op(
    "SaveSlices",
    "filename: string, tensor_names: string, shapes_and_slices: string, data: *T ->",
    ranks=(0,),
    traits=Trait.WRITES,
)
def save(prefix: Value, names: Value, slices: Value, tensors: list[Value]) -> None:
    """The older ops write today's format too."""
    listed = [core.refine(x, (len(tensors),)) for x in (names, slices)]
    core.host_call("Save", [prefix, *listed, *tensors], [], stateful=True)


@op("Save", "filename: string, tensor_names: string, data: *T ->", ranks=(0,), traits=Trait.WRITES)
def save_whole(prefix: Value, names: Value, tensors: list[Value]) -> None:
    save(prefix, names, core.zeros([len(tensors)], names.dtype), tensors)


@host_op("Save")
def write_tensors(host: Host, prefix: Array, names: Array, slices: Array, *tensors: Array) -> None:
    if any(slices.flat):
        raise UnimplementedError("Partitioned variables can be restored, but not saved")
    write_checkpoint(os.fsdecode(prefix.item()), dict(zip(_texts(names), tensors)))


@op(
    "RestoreV2",
    "prefix: string, tensor_names: string, shape_and_slices: string -> tensors: *dtypes",
    ranks=(0,),
    traits=Trait.READS,
)
def restore(prefix: Value, names: Value, slices: Value, *, dtypes: tuple[DType, ...]) -> list[Value]:
    operands = [prefix, *(core.refine(x, (len(dtypes),)) for x in (names, slices))]
    return core.host_call("Restore", operands, [Type(dtype, None) for dtype in dtypes], stateful=True, dtypes=dtypes)


@op("Restore", "file_pattern: string, tensor_name: string -> tensor: dt", ranks=(0, 0), traits=Trait.READS)
@op(
    "RestoreSlice",
    "file_pattern: string, tensor_name: string, shape_and_slice: string -> tensor: dt",
    ranks=(0, 0, 0),
    traits=Trait.READS,
)
def restore_one(prefix: Value, name: Value, part: Value | None = None, *, dt: DType) -> list[Value]:
    return restore(prefix, core.flatten(name), core.flatten(strings.text("") if part is None else part), dtypes=(dt,))


@host_op("Restore")
def read_tensors(
    host: Host, prefix: Array, names: Array, slices: Array, *, dtypes: tuple[DType, ...]
) -> tuple[Array, ...]:
    checkpoint = read_checkpoint(os.fsdecode(prefix.item()))
    for name, dtype in zip(_texts(names), dtypes):
        if (stored := checkpoint.dtype(name)) is not dtype:
            raise InvalidArgumentError(f"The checkpoint's '{name}' is {stored.name}, but {dtype.name} is expected")
    return tuple(np.array(checkpoint.read(name, part)) for name, part in zip(_texts(names), _texts(slices)))


@op("ShardedFilename", "basename: string, shard: int32, num_shards: int32 -> filename: string", ranks=(0, 0, 0))
def sharded_filename(base: Value, shard: Value, count: Value) -> Value:
    first, second = (strings.as_string(number, width=5, fill="0") for number in (shard, count))
    return strings.join([base, first, strings.text("of"), second], separator="-")


@op(
    "MergeV2Checkpoints",
    "checkpoint_prefixes: string, destination_prefix: string ->",
    ranks=(1, 0),
    traits=Trait.WRITES,
)
def merge(
    prefixes: Value, destination: Value, *, delete_old_dirs: bool = True, allow_missing_files: bool = False
) -> None:
    operands = [prefixes, destination]
    core.host_call("MergeCheckpoints", operands, [], True, tidy=delete_old_dirs, skip_missing=allow_missing_files)


@host_op("MergeCheckpoints")
def merge_files(host: Host, prefixes: Array, destination: Array, *, tidy: bool, skip_missing: bool) -> None:
    """The parts are moved, not copied. With `tidy` a folder that they leave empty goes too."""
    parts = [prefix for prefix in _texts(prefixes) if not skip_missing or checkpoint_files(prefix)]
    (target,) = _texts(destination)
    write_checkpoint(target, {name: x for part in parts for name, x in read_checkpoint(part).items()})
    for part in (part for part in parts if os.path.realpath(part) != os.path.realpath(target)):
        with suppress(OSError):
            for path in checkpoint_files(part):
                os.unlink(path)
            if tidy:
                os.rmdir(os.path.dirname(part))


@op("SerializeTensor", "tensor: T -> serialized: string")
def serialize(x: Value) -> Value:
    return core.host_call("SerializeTensor", [x], [Type(string, ())])[0]


@host_op("SerializeTensor")
def to_proto(host: Host, x: Array) -> bytes:
    return bytes(encode_tensor(x).SerializeToString())


@op("ParseTensor", "serialized: string -> output: out_type", ranks=(0,))
def parse(serialized: Value, *, out_type: DType) -> Value:
    return core.host_call("ParseTensor", [serialized], [Type(out_type, None)], dtype=out_type)[0]


@host_op("ParseTensor")
def from_proto(host: Host, serialized: Array, *, dtype: DType) -> Array:
    try:
        x = decode_tensor(protos.TensorProto.FromString(serialized.item()))
    except DecodeError:
        raise InvalidArgumentError("Could not parse `serialized` as a TensorProto") from None
    if as_dtype(x.dtype) is not dtype:
        raise InvalidArgumentError(f"The parsed tensor is {as_dtype(x.dtype).name}, but {dtype.name} is expected")
    return np.array(x)
