"""Variables that are split along one axis into several, and the partitioners that say into how many."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorLike, TensorShape, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops.arrays import split
from tflower.v1.state.variables import SaveSliceInfo, Variable

__all__ = ["fixed_size_partitioner", "min_max_variable_partitioner", "variable_axis_size_partitioner"]

Partitioner = Callable[..., list[int]]
"""Given `shape` and `dtype`, the number of parts along each axis."""


def _along(axis: int, count: Callable[[list[int], Any], float]) -> Partitioner:
    def partitioner(shape: Any, dtype: Any = None) -> list[int]:
        sizes = list(map(int, shape))
        counts = [1] * len(sizes)
        counts[axis] = max(1, min(math.ceil(count(sizes, dtype)), sizes[axis]))
        return counts

    return partitioner


def _bytes(sizes: list[int], dtype: Any, per_string: int) -> int:
    return math.prod(sizes) * (per_string if dtype is dtypes.string else int(dtype.size))


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _along(axis, lambda sizes, dtype: num_shards)


def min_max_variable_partitioner(
    max_partitions: int = 1, axis: int = 0, min_slice_size: int = 256 << 10, bytes_per_string_element: int = 16
) -> Partitioner:
    return _along(
        axis, lambda sizes, dtype: min(max_partitions, _bytes(sizes, dtype, bytes_per_string_element) / min_slice_size)
    )


def variable_axis_size_partitioner(
    max_shard_bytes: int, axis: int = 0, bytes_per_string_element: int = 16, max_shards: int | None = None
) -> Partitioner:
    if max_shard_bytes < 1 or (max_shards is not None and max_shards < 1):
        raise ValueError("max_shard_bytes and max_shards must be positive")

    def count(sizes: list[int], dtype: Any) -> float:
        rows = max(1, max_shard_bytes * sizes[axis] // _bytes(sizes, dtype, bytes_per_string_element))
        return min(sizes[axis] / rows, max_shards or math.inf)

    return _along(axis, count)


def plan_parts(name: str, whole: TensorShape, counts: Sequence[int]) -> list[SaveSliceInfo]:
    """Where each part lies. The first parts have a row more than the rest."""
    shape = list(map(int, whole))
    axes = [axis for axis, count in enumerate(counts) if count > 1] or [0]
    if len(counts) != len(shape) or len(axes) > 1 or min(counts) < 1:
        raise ValueError(f"A partitioner must split one axis of {name}, of shape {shape}, but gave {counts}")
    (axis,), parts = axes, []
    rows, longer = divmod(shape[axis], counts[axis])
    for number in range(counts[axis]):
        offset, sizes = [0] * len(shape), list(shape)
        offset[axis], sizes[axis] = number * rows + min(number, longer), rows + (number < longer)
        parts.append(SaveSliceInfo(name, shape, offset, sizes))
    return parts


@dataclass(eq=False)
class PartitionedVariable(TensorLike):
    """As a tensor it is its parts joined, and iterating gives the parts. A checkpoint holds it under its own name."""

    name: str
    shape: TensorShape
    parts: list[Variable]

    @property
    def dtype(self) -> Any:
        return self.parts[0].dtype.base_dtype

    @property
    def graph(self) -> Any:
        return self.parts[0].graph

    @property
    def trainable(self) -> bool:
        return self.parts[0].trainable

    def get_shape(self) -> TensorShape:
        return self.shape

    def _axis(self) -> int:
        return next((axis for axis, size in enumerate(self.parts[0].shape) if size != self.shape[axis]), 0)

    def as_tensor(self, as_ref: bool = False) -> Tensor:
        if as_ref:
            raise TypeError(f"The partitioned variable {self.name} has no one reference: use its parts, or `assign`")
        with name_scope(None, values=self.parts):
            whole = apply("ConcatV2", self.parts, self._axis()) if len(self.parts) > 1 else self.parts[0]
            return apply("Identity", whole, name=self.name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def _update(self, method: str, value: Any, read_value: bool) -> list[Any]:
        sizes = [part.shape.as_list()[self._axis()] for part in self.parts]
        pieces = value if isinstance(value, list | PartitionedVariable) else split(value, sizes, self._axis())
        return [getattr(part, method)(x, read_value=read_value) for part, x in zip(self.parts, pieces, strict=True)]

    def assign(self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True) -> list[Any]:
        return self._update("assign", value, read_value)

    def assign_add(self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True) -> list[Any]:
        return self._update("assign_add", value, read_value)

    def assign_sub(self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True) -> list[Any]:
        return self._update("assign_sub", value, read_value)


def by_stored_name(variables: Any) -> dict[str, list[Any]]:
    """Groups variables by their names in a checkpoint, where the parts of a partitioned one share a name."""
    groups: dict[str, list[Any]] = {}
    for item in dict.fromkeys(part for whole in variables for part in parts_of(whole)):
        place = getattr(item, "_save_slice_info", None)
        group = groups.setdefault(place.full_name if place else getattr(item, "op", item).name, [])
        if group and not place:
            raise ValueError(f"At least two variables have the same name: {item.name}")
        group.append(item)
    return groups


def parts_of(item: Any) -> list[Any]:
    return list(item) if isinstance(item, PartitionedVariable) else [item]


def slice_spec(item: Any) -> str:
    """How the ops of a Saver name a variable's place in a checkpoint's tensor; empty if it is the whole."""
    place: SaveSliceInfo | None = getattr(item, "_save_slice_info", None)
    return place.spec if place else ""
