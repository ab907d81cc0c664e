"""`tf.contrib.memory_stats`. Its ops measure a GPU's allocator; programs catch this error where there is none."""

from typing import NoReturn

from tflower.runtime.errors import NotFoundError

__all__ = ["BytesInUse", "BytesLimit", "MaxBytesInUse"]


def BytesInUse() -> NoReturn:
    raise NotFoundError("tflower has no ops that measure the memory of a device")


BytesLimit = MaxBytesInUse = BytesInUse
