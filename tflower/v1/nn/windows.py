"""The many ways in which TensorFlow lets the window of a convolution or a pooling be spelt."""

from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops.arrays import (
    concat,
    expand_dims,
    squeeze,
)

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def spatial_sizes(values: Any, rank: int, what: str) -> list[int]:
    """One number for each spatial axis, from that or from a single one."""
    sizes = [int(size) for size in np.ravel(1 if values is None else values)]
    if len(sizes) not in (1, rank):
        raise ValueError(f"`{what}` must be an integer or {rank} of them, but is {values!r}")
    return sizes * (rank // len(sizes))


def _text(setting: Any) -> Any:
    """A gradient function has its op's settings from `get_attr`, as bytes."""
    return setting.decode() if isinstance(setting, bytes) else setting


def padding_attributes(padding: Any) -> dict[str, Any]:
    if isinstance(padding, list | tuple):
        return {"padding": "EXPLICIT", "explicit_paddings": [size for pair in padding for size in pair]}
    if _text(padding) not in ("SAME", "VALID"):
        raise ValueError(f"`padding` must be 'SAME', 'VALID' or a pair for each axis, but is {padding!r}")
    return {"padding": padding}


class Space:
    """The spatial axes of an op. TensorFlow has no ops for one axis, so it becomes the width of a single row."""

    def __init__(self, rank: int, data_format: str | None) -> None:
        if rank not in _FORMATS:
            raise ValueError(f"There must be 1, 2 or 3 spatial dimensions, but there are {rank}")
        data_format = _text(data_format)
        names = (*_FORMATS[rank], *_FORMATS[max(rank, 2)])
        if data_format is not None and data_format not in names:
            raise ValueError(f"`data_format` must be {names[0]} or {names[1]}, but is {data_format!r}")
        self.rank, self.channels_first = rank, data_format in names[1::2]
        self.data_format = names[2 + self.channels_first]
        self._row = [1 + self.channels_first] if rank == 1 else []

    def each_axis(self, values: Any, what: str) -> list[int]:
        """Strides, dilations or a window's sizes, with entries for the batch and the channels too."""
        sizes = np.ravel(1 if values is None else values).tolist()
        if len(sizes) != self.rank + 2:
            inner = spatial_sizes(values, self.rank, what)
            sizes = [1, 1, *inner] if self.channels_first else [1, *inner, 1]
        return self._with_row(sizes, 1)

    def _with_row(self, entries: list[Any], neutral: Any) -> list[Any]:
        return [*entries[: self._row[0]], neutral, *entries[self._row[0] :]] if self._row else entries

    def attributes(self, strides: Any, padding: Any, **more: Any) -> dict[str, Any]:
        """`more` are further attributes with a number for each axis."""
        attrs: dict[str, Any] = {key: self.each_axis(sizes, key) for key, sizes in {"strides": strides, **more}.items()}
        padding = self._with_row(list(padding), (0, 0)) if isinstance(padding, list | tuple) else padding
        return {**attrs, "data_format": self.data_format, **padding_attributes(padding)}

    def enter(self, x: Any) -> Any:
        return expand_dims(x, self._row[0]) if self._row else x

    def enter_filter(self, filter: Any) -> Any:
        return expand_dims(filter, 0) if self._row else filter

    def enter_sizes(self, sizes: Any) -> Any:
        sizes = convert_to_tensor(sizes, dtypes.int32, "output_shape")
        return concat([sizes[: self._row[0]], [1], sizes[self._row[0] :]], 0) if self._row else sizes

    def run(self, op_type: str, name: str, *inputs: Any, **attrs: Any) -> Tensor:
        if self._row:
            return squeeze(apply(op_type, *inputs, **attrs), self._row, name)
        return apply(op_type, *inputs, name=name, **attrs)
