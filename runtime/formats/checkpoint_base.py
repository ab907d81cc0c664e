"""What the two versions of checkpoint have in common."""

import bisect
import difflib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from tflower.runtime import protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError, NotFoundError, ResourceExhaustedError
from tflower.runtime.formats.slices import Piece, Shape, SlicedTensor, assemble, requested_region
from tflower.runtime.formats.tensors import decode_full_shape, decode_stored_dtype, is_quantized

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_NEIGHBOURS = 32


class MissingTensorError(NotFoundError, KeyError):
    """A checkpoint has no tensor of some name. It is a KeyError too, as a Mapping's callers expect."""


class Checkpoint(Mapping[str, Array]):
    """The tensors of a checkpoint by name. Each look-up reads one from disk, and the result may be read-only."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._listing: dict[str, tuple[int, Any]] = {}  # The DataType number and TensorShapeProto of each tensor.

    def dtype(self, name: str) -> DType:
        return decode_stored_dtype(self._describe(name)[0])

    def dtype_number(self, name: str) -> int:
        """The DataType as it is stored, which may be one whose values cannot be read."""
        return self._describe(name)[0]

    def shape(self, name: str) -> Shape:
        return decode_full_shape(self._describe(name)[1])

    def read(self, name: str, shape_and_slice: str = "") -> Array:
        """A tensor, or the part of it that a restore op's `shape_and_slice` names."""
        dtype, shape = self.dtype(name), self.shape(name)
        wanted = requested_region(name, shape_and_slice, shape)
        try:
            return assemble(name, dtype, wanted, self._pieces(name, dtype, shape))
        except MemoryError:
            raise ResourceExhaustedError(f"No memory for '{name}', of shape {list(shape)}") from None

    def sliced(self, name: str) -> SlicedTensor:
        """A tensor as it is stored, with nothing read yet."""
        dtype, shape = self.dtype(name), self.shape(name)
        return SlicedTensor(dtype, shape, list(self._pieces(name, dtype, shape)), is_quantized(self.dtype_number(name)))

    def objects(self) -> list[Any]:
        """The TrackableObjects of a checkpoint such as tf.train.Checkpoint writes; none for a Saver's."""
        if _OBJECT_GRAPH_KEY not in self:
            return []
        try:
            return list(protos.TrackableObjectGraph.FromString(self[_OBJECT_GRAPH_KEY].item()).nodes)
        except (DecodeError, TypeError, ValueError):
            raise DataLossError(f"The checkpoint '{self.prefix}' has a damaged graph of objects") from None

    def object_keys(self) -> dict[str, str]:
        """Among its objects, the key of each variable whose name is unique."""
        keys = defaultdict(list)
        for attribute in (attribute for saved in self.objects() for attribute in saved.attributes):
            keys[attribute.full_name].append(attribute.checkpoint_key)
        return {name: found[0] for name, found in keys.items() if len(found) == 1 and found[0] in self}

    @abstractmethod
    def _pieces(self, name: str, dtype: DType, shape: Shape) -> Iterable[Piece]:
        """The parts in which a tensor is stored."""

    def _describe(self, name: str) -> tuple[int, Any]:
        if name not in self._listing:
            names = sorted(self._listing)  # Only neighbours are compared: a program may try many names in turn.
            first = max(bisect.bisect(names, name) - _NEIGHBOURS // 2, 0)
            near = " or ".join(map(repr, difflib.get_close_matches(name, names[first : first + _NEIGHBOURS])))
            hint = f"; did you mean {near}?" if near else ""
            raise MissingTensorError(f"The checkpoint '{self.prefix}' has no tensor '{name}'{hint}")
        return self._listing[name]

    def _parse(self, message_class: Any, data: bytes | None, subject: str) -> Any:
        if data is None:
            raise self._damaged(f"it lacks {subject}")
        try:
            return message_class.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            raise self._damaged(f"{subject} cannot be parsed") from None

    def _damaged(self, reason: str) -> DataLossError:
        return DataLossError(f"The checkpoint '{self.prefix}' is damaged: {reason}")

    def __getitem__(self, name: str) -> Array:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._listing

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._listing))

    def __len__(self) -> int:
        return len(self._listing)
