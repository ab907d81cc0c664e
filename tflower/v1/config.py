"""`tf.config`, as far as late TensorFlow 1 programs ask it for their GPUs."""

from types import SimpleNamespace
from typing import NamedTuple

__all__ = ["experimental", "list_physical_devices"]


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


experimental = SimpleNamespace(list_physical_devices=list_physical_devices)
