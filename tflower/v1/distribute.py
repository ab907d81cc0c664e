"""`tf.distribute`. Every strategy has one replica, on the CPU, so it leaves a program as it is."""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

from tflower.runtime.errors import UnimplementedError
from tflower.v1.framework.devices import OfClusters

__all__ = [
    "HierarchicalCopyAllReduce", "MirroredStrategy", "NcclAllReduce", "OneDeviceStrategy", "Strategy",
    "cluster_resolver", "get_strategy", "has_strategy", "in_cross_replica_context",
]  # fmt: skip


class Strategy:
    num_replicas_in_sync = 1

    def scope(self) -> AbstractContextManager["Strategy"]:
        return nullcontext(self)


class OneDeviceStrategy(Strategy):
    def __init__(self, device: str) -> None:
        self.device = device


class MirroredStrategy(Strategy):
    """It also takes the arguments of `tf.contrib.distribute`'s."""

    def __init__(
        self, devices: Any = None, cross_device_ops: Any = None, *, num_gpus: int | None = None, **reductions: Any
    ) -> None:
        if (count := max(len(devices or ()), num_gpus or 0, reductions.get("num_gpus_per_worker") or 0)) > 1:
            raise UnimplementedError(f"tflower runs one replica, not {count}: give the strategy one device, or none")


class NcclAllReduce:
    """How replicas add up their gradients."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        pass


HierarchicalCopyAllReduce = NcclAllReduce
cluster_resolver = SimpleNamespace(TPUClusterResolver=OfClusters)
get_strategy = Strategy


def has_strategy() -> bool:
    return False


in_cross_replica_context = has_strategy
