"""`tf.contrib.nccl`: reductions across devices. All devices are the CPU here, so they are plain arithmetic."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from tflower.compiler.frontend.graph import raw

__all__ = ["all_max", "all_min", "all_prod", "all_sum", "broadcast", "reduce_sum"]


def _for_all(combine: Callable[[Any, Any], Any]) -> Callable[[Sequence[Any]], list[Any]]:
    return lambda tensors: [reduce(combine, tensors)] * len(tensors)


all_sum, all_prod, all_min, all_max = map(_for_all, (raw.AddV2, raw.Mul, raw.Minimum, raw.Maximum))
reduce_sum, broadcast = raw.AddN, raw.Identity
