"""Devices, whose names are only recorded, and the refusals of eager mode, clusters and op libraries."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

from tflower.compiler.frontend.graph.devices import parse_device
from tflower.runtime.errors import UnimplementedError


@dataclass
class DeviceSpec:
    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def to_string(self) -> str:
        parts = {"job": self.job, "replica": self.replica, "task": self.task}
        name = "".join(f"/{part}:{value}" for part, value in parts.items() if value is not None)
        index = "*" if self.device_index is None else self.device_index
        return f"{name}/device:{self.device_type.upper()}:{index}" if self.device_type else name

    __str__ = to_string

    @classmethod
    def from_string(cls, spec: str) -> Self:
        fields = parse_device(spec)
        replica, task, index = (int(fields[key]) if key in fields else None for key in ("replica", "task", "index"))
        return cls(fields.get("job"), replica, task, fields.get("type"), index)


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Any = None,
) -> Any:
    """What `tf.device` takes. Programs for one machine use it too, to keep the variables on the CPU."""
    if cluster or (ps_tasks and "job" in parse_device(ps_device)):
        _refuse_clusters()
    holders = ps_ops or ("Variable", "VariableV2", "VarHandleOp")
    holder, worker = (DeviceSpec.from_string(name).to_string() for name in (ps_device, worker_device))
    return (lambda op: op.device or (holder if op.type in holders else worker)) if ps_tasks else None


def _refuse_clusters(*args: Any, **keywords: Any) -> NoReturn:
    raise UnimplementedError("tflower runs in one process: it has no clusters, servers or replicas")


class OfClusters:
    """Programs name these classes on paths that they do not take, and in `isinstance`."""

    __init__ = _refuse_clusters


def enable_eager_execution(*args: Any, **keywords: Any) -> NoReturn:
    raise UnimplementedError("tflower has no eager mode: build a graph and run it in a Session, or use tflower.jit")


def load_op_library(library_filename: str) -> NoReturn:
    raise UnimplementedError(
        f"{library_filename} holds ops built for TensorFlow's own runtime, which tflower cannot load"
    )
