"""Hints for XLA's optimiser and partitioner. On one device they change nothing."""

import math

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.xla.dimensions import decode
from tflower.runtime import dtypes, protos
from tflower.runtime.errors import UnimplementedError


@op("XlaOptimizationBarrier", "input: *T -> output: *T")
def xla_optimization_barrier(inputs: list[Value]) -> list[Value]:
    return inputs


@op("XlaSetBound", "input: int32, bound: int32 -> output: int32", ranks=(0, 0))
def xla_set_bound(x: Value, bound: Value) -> Value:
    return x


@op("XlaSpmdFullToShardShape XlaSpmdShardToFullShape", "input: T -> output: T")
def xla_manual_sharding(x: Value, *, manual_sharding: str) -> Value:
    """The ops between these two see one device's shard."""
    devices = math.prod(decode(protos.OpSharding, manual_sharding)["tiles"])
    core.require(devices == 1, "The code is partitioned by hand for {} devices", devices, error=UnimplementedError)
    return x


@op("XlaReplicaId", "-> id: int32")
def xla_replica_id() -> Value:
    return core.constant(0, dtypes.int32)
