"""`tensorflow.python.layers.utils`, and `nn_ops.Convolution`: what libraries write their own layers with."""

from collections.abc import Callable, Iterable
from typing import Any

from tflower.v1 import nn


def conv_output_length(input_length: Any, filter_size: int, padding: str, stride: int, dilation: int = 1) -> Any:
    growth = (filter_size - 1) * dilation * {"same": 0, "causal": 0, "valid": -1, "full": 1}[padding]
    return None if input_length is None else -(-(input_length + growth) // stride)


def normalize_tuple(value: Any, n: int, name: str) -> tuple[int, ...]:
    sizes = tuple(map(int, value)) if isinstance(value, Iterable) else (int(value),) * n
    if len(sizes) != n:
        raise ValueError(f"The `{name}` argument must be a tuple of {n} integers. Received: {value!r}")
    return sizes


def _one_of(*choices: str) -> Callable[[str], str]:
    def normalize(value: str) -> str:
        if value.lower() not in choices:
            raise ValueError(f"Expected one of {choices}, but got {value!r}")
        return value.lower()

    return normalize


normalize_padding, normalize_data_format = _one_of("valid", "same"), _one_of("channels_first", "channels_last")


def convert_data_format(data_format: str, ndim: int) -> str:
    axes = "DHW"[2 - ndim :]
    return f"NC{axes}" if normalize_data_format(data_format) == "channels_first" else f"N{axes}C"


def Convolution(input_shape: Any, filter_shape: Any, *args: Any, **window: Any) -> Callable[[Any, Any], Any]:
    return lambda inp, filter: nn.convolution(inp, filter, *args, **window)
