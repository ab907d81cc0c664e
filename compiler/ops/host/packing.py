"""Sparse and ragged tensors as strings or variants, which is how datasets, queues and `map_fn` carry them."""

from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.host_functions import host_type
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_GIVEN = "sparse_indices: int64, sparse_values: T, sparse_shape: int64"
_PARTS = "sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"


def _serialize(name: str, shape: tuple[int | None, ...], *parts: Value, out_type: DType = dtypes.string) -> Value:
    core.require(out_type in (dtypes.string, dtypes.variant), "out_type must be string or variant")
    return core.host_call(name, parts, [host_type(out_type, shape)], as_strings=out_type is dtypes.string)[0]


@op("DeserializeSparse", f"serialized_sparse: Tserialized -> {_PARTS}", defaults={"Tserialized": dtypes.string})
@op("DeserializeManySparse", f"serialized_sparse: string -> {_PARTS}", ranks=(2,))
def deserialize(packed: Value, *, dtype: DType) -> list[Value]:
    types = [Type(dtypes.int64, (None, None)), Type(dtype, (None,)), Type(dtypes.int64, (None,))]
    indices, values, shape = core.host_call("DeserializeSparse", [packed], types, dtype=dtype)
    return [indices, core.reshape(values, indices.shape[:1]), core.reshape(shape, indices.shape[1:])]


def _store(name: str, shape: tuple[int | None, ...], *parts: Value, shared_name: str = "") -> Value:
    """TensorFlow's `train.batch` queues the number that this gives in the sparse tensor's place."""
    packed, numbers = _serialize(name, shape, *parts, out_type=dtypes.variant), Type(dtypes.int64, shape[:-1])
    return core.host_call("StoreSparse", [packed], [numbers], stateful=True, name=shared_name or current().node)[0]


for _name, _shape, _output in (("Sparse", (3,), "sparse_handle"), ("ManySparse", (None, 3), "sparse_handles")):
    op(f"Serialize{_name}", f"{_GIVEN} -> serialized_sparse: out_type", traits=Trait.OPAQUE)(
        partial(_serialize, f"Serialize{_name}", _shape)
    )
    op(f"Add{_name}ToTensorsMap", f"{_GIVEN} -> {_output}: int64", traits=Trait.WRITES)(
        partial(_store, f"Serialize{_name}", _shape)
    )


@op("TakeManySparseFromTensorsMap", f"sparse_handles: int64 -> {_PARTS}", ranks=(1,), traits=Trait.WRITES)
def take(numbers: Value, *, dtype: DType, shared_name: str = "") -> list[Value]:
    types, name = [Type(dtypes.resource, (None, 3))], shared_name or current().node
    return deserialize(*core.host_call("TakeSparse", [numbers], types, stateful=True, name=name), dtype=dtype)


@op(
    "RaggedTensorToVariant",
    "rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: Tvalues -> encoded_ragged: variant",
    ranks=(1,),
    traits=Trait.OPAQUE,
    defaults={"Tsplits": dtypes.int64},
)
def pack_ragged(nested: list[Value], values: Value, *, batched_input: bool) -> Value:
    """One variant for the tensor, or one for each of its rows."""
    shape = (None,) if batched_input else ()
    return core.host_call("PackRagged", [values, *nested], [Type(dtypes.resource, shape)], by_row=batched_input)[0]


@op(
    "RaggedTensorFromVariant",
    "encoded_ragged: variant -> output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues",
    traits=Trait.OPAQUE,
)
def unpack_ragged(
    packed: Value, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType, Tsplits: DType = dtypes.int64
) -> list[Value]:
    """The axes of `packed` become the first ragged ones. Only the variants know the rank of their values."""
    core.require(packed.contents is None, "Expected ragged tensors, but got a list")
    inner = max(output_ragged_rank - packed.rank, 0) if input_ragged_rank == -1 else input_ragged_rank
    is_bare = output_ragged_rank == 0 and input_ragged_rank == -1
    message = "output_ragged_rank must be {} more than input_ragged_rank, but they are {} and {}"
    core.require(is_bare or inner + packed.rank == output_ragged_rank, message, packed.rank, output_ragged_rank, inner)
    types = [*[Type(dtypes.int64, (None,))] * output_ragged_rank, Type(Tvalues, None)]
    *nested, values = core.host_call("UnpackRagged", [packed], types, inner=inner, dtype=Tvalues, is_bare=is_bare)
    return [*(core.convert(splits, Tsplits) for splits in nested), values]
