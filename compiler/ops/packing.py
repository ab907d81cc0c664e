"""A sparse tensor as one vector of three strings or variants, which is how datasets and queues carry it."""

from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.host_functions import host_type
from tflower.compiler.ops.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType


def _serialize(name: str, shape: tuple[int | None, ...], *parts: Value, out_type: DType = dtypes.string) -> Value:
    core.require(out_type in (dtypes.string, dtypes.variant), "out_type must be string or variant")
    return core.host_call(name, parts, [host_type(out_type, shape)], as_strings=out_type is dtypes.string)[0]


_SERIALIZE = "sparse_indices: int64, sparse_values: T, sparse_shape: int64 -> serialized_sparse: out_type"
_PARTS = "sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"
for _name, _shape in (("SerializeSparse", (3,)), ("SerializeManySparse", (None, 3))):
    op(_name, _SERIALIZE, traits=Trait.OPAQUE)(partial(_serialize, _name, _shape))


@op("DeserializeSparse", f"serialized_sparse: Tserialized -> {_PARTS}", defaults={"Tserialized": dtypes.string})
@op("DeserializeManySparse", f"serialized_sparse: string -> {_PARTS}", ranks=(2,))
def deserialize(packed: Value, *, dtype: DType) -> list[Value]:
    types = [Type(dtypes.int64, (None, None)), Type(dtype, (None,)), Type(dtypes.int64, (None,))]
    indices, values, shape = core.host_call("DeserializeSparse", [packed], types, dtype=dtype)
    return [indices, core.reshape(values, indices.shape[:1]), core.reshape(shape, indices.shape[1:])]
