"""V1 checkpoints: each file is a sorted table with a listing under the empty key, and a message for each slice."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tflower.runtime import protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError
from tflower.runtime.formats.checkpoint_base import Checkpoint
from tflower.runtime.formats.checkpoint_paths import v1_files
from tflower.runtime.formats.slices import Piece, Shape, shape_of, slice_key, stored_region
from tflower.runtime.formats.sorted_table import SortedTable
from tflower.runtime.formats.tensors import listed_values


class CheckpointV1(Checkpoint):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self._slices: dict[str, list[tuple[SortedTable, protos.TensorSliceProto]]] = defaultdict(list)
        paths = v1_files(prefix)
        if paths != [prefix] and (expected := paths[0][-5:]) != f"{len(paths):05}":
            raise DataLossError(f"The checkpoint '{prefix}' has {len(paths)} of its {expected.lstrip('0')} shards")
        for table in map(SortedTable, paths):
            for tensor in self._parse(protos.SavedTensorSlices, table.get(b""), "the list of tensors").meta.tensor:
                description = (tensor.type, tensor.shape)
                if self._listing.setdefault(tensor.name, description) != description:
                    raise self._damaged(f"its shards disagree on the dtype or shape of '{tensor.name}'")
                self._slices[tensor.name] += [(table, part) for part in tensor.slice]

    def _pieces(self, name: str, dtype: DType, shape: Shape) -> Iterator[Piece]:
        for table, part in self._slices[name]:
            region = stored_region(name, part, shape)
            yield region, partial(self._read_slice, table, slice_key(name, part), name, dtype, shape_of(region))

    def _read_slice(self, table: SortedTable, key: bytes, name: str, dtype: DType, shape: Shape) -> Array:
        saved = self._parse(protos.SavedTensorSlices, table.get(key), f"a slice of '{name}'")
        values = listed_values(saved.data.data, dtype)
        if values.size != math.prod(shape):
            raise self._damaged(f"a slice of '{name}' has the shape {list(shape)} but {values.size} values")
        return values.reshape(shape)
