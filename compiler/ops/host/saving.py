"""The ops of a Saver, and tensors as protos."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.strings.scanning import text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text import strings
from tflower.compiler.ops.text.number_printing import as_string
from tflower.runtime.dtypes import DType, string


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
def save(prefix: Value, names: Value, slices: Value, tensors: list[Value], *, _quantized: tuple[int, ...] = ()) -> None:
    """The older ops write today's format too. `_quantized` has the positions of the tensors of quantised dtypes."""
    listed = [core.refine(x, (len(tensors),)) for x in (names, slices)]
    core.host_call("Save", [prefix, *listed, *tensors], [], stateful=True, quantized=_quantized)


@op("Save", "filename: string, tensor_names: string, data: *T ->", ranks=(0,), traits=Trait.WRITES)
def save_whole(prefix: Value, names: Value, tensors: list[Value], *, _quantized: tuple[int, ...] = ()) -> None:
    save(prefix, names, core.zeros([len(tensors)], names.dtype), tensors, _quantized=_quantized)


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
    return restore(prefix, core.flatten(name), core.flatten(text("") if part is None else part), dtypes=(dt,))


@op("ShardedFilename", "basename: string, shard: int32, num_shards: int32 -> filename: string", ranks=(0, 0, 0))
def sharded_filename(base: Value, shard: Value, count: Value) -> Value:
    first, second = (as_string(number, width=5, fill="0") for number in (shard, count))
    return strings.join([base, first, text("of"), second], separator="-")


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


@op("SerializeTensor", "tensor: T -> serialized: string")
def serialize(x: Value, *, _quantized: tuple[int, ...] = ()) -> Value:
    return core.host_call("SerializeTensor", [x], [Type(string, ())], quantized=bool(_quantized))[0]


@op("ParseTensor", "serialized: string -> output: out_type", ranks=(0,))
def parse(serialized: Value, *, out_type: DType) -> Value:
    return core.host_call("ParseTensor", [serialized], [Type(out_type, None)], dtype=out_type)[0]
