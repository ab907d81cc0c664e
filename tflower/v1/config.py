"""`tf.config`, as far as late TensorFlow 1 programs ask it for their GPUs."""

from types import SimpleNamespace
from typing import Any, NamedTuple

__all__ = ["experimental", "experimental_list_devices", "list_physical_devices", "set_soft_device_placement"]


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def experimental_list_devices() -> list[str]:
    return ["/job:localhost/replica:0/task:0/device:CPU:0"]


def set_soft_device_placement(*args: Any, **keywords: Any) -> None:
    """Like every setting that places ops or rations a GPU, it has nothing to change."""


experimental = SimpleNamespace(
    **dict.fromkeys(("get_visible_devices", "list_logical_devices", "list_physical_devices"), list_physical_devices),
    **dict.fromkeys(("set_memory_growth", "set_visible_devices"), set_soft_device_placement),
)
